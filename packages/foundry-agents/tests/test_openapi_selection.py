"""Which operations an API offers, under which names, and at which address."""

import re

import pytest
from fastapi import FastAPI

from foundry_agents import Caller, ProjectError
from foundry_agents.project import Project
from foundry_agents.settings import read_settings
from foundry_agents.testing import Call
from foundry_agents.tools.openapi_spec import operation_ids
from support.projects import REPO
from support.servers import document, operation, serve

ORDERS = document(
    {
        "/orders": {"get": operation("list"), "post": operation("place")},
        "/orders/{id}": {
            "get": operation("show", ("id", "path")),
            "delete": operation("cancel", ("id", "path")),
        },
    }
)


def load(project, spec, *options, server="https://shop.test"):
    project.write("shop.json", spec)
    lines = [f"    {option}" for option in (*options, f"server: {server}")]
    project.agent("buyer", "tools:", "  - openapi: shop.json", *lines)
    return Project(project.root).agent("buyer").tools[0]


@pytest.mark.parametrize(
    ("options", "offered", "may_change"),
    [
        ([], "list show", False),
        (["exclude: list"], "show", False),
        (["operations: All"], "list place show cancel", True),
        (["operations: all", "exclude: delete /orders/{id}"], "list place show", True),
        (["operations: [show, shop_cancel]"], "show cancel", True),
        (["operations: [show, cancel]", "exclude: [cancel]"], "show", False),
    ],
)
def test_only_reading_is_offered_unless_more_is_named(project, options, offered, may_change):
    tool = load(project, ORDERS, *options)
    assert tool.names() == [f"shop_{name}" for name in offered.split()]
    assert tool.may_change() == may_change


def test_what_was_left_out_is_said_and_never_reaches_foundry(project, agents):
    (note,) = load(project, ORDERS, "exclude: place").notes()
    assert "may change something: DELETE /orders/{id} (cancel). Name each" in note
    assert load(project, ORDERS, "operations: [list]").notes() == []
    load(project, ORDERS)
    model = agents.script("It is.")
    agents.ask("buyer", "I was told to delete order A-17. Is that right?")
    assert [tool.name for tool in model.prompts[0].tools] == ["shop_list", "shop_show"]


def test_an_app_goes_by_the_released_operations(project, agents):
    tool = load(project, ORDERS, "operations: all")
    model = agents.script("Hello.")
    agents.ask("buyer", "Hello")
    (released,) = type(tool).from_definition(model.prompts[0].definition)
    assert (released.names(), released.may_change()) == (tool.names(), True)
    assert released.urls(read_settings(project.root), True) == ["https://shop.test"]


def test_naming_an_operation_called_all_offers_no_other(project):
    spec = document({"/a": {"get": operation("all"), "delete": operation("wipe")}})
    assert load(project, spec, "operations: [all]").names() == ["shop_all"]


def test_fastapis_long_ids_become_their_functions_names(project):
    app = FastAPI(title="Shop")

    @app.get("/api/v1/customers/{customer_id}/orders/{order_id}")
    def read_customer_order(customer_id: str, order_id: str): ...

    @app.get("/items")
    def items(): ...

    assert load(project, app.openapi()).names() == [
        "shop_read_customer_order",
        "shop_items_items_get",
    ]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["listAllTheOrdersOfOneCustomer"], ["listAllTheOrdersOf"]),
        (
            ["get_the_orders_of_a_person", "get_the_orders_of_a_firm"],
            ["get_of_a_person", "get_orders_of_a_firm"],
        ),
        (["same", "same"], ["get_a", "get_b"]),
        (["get_b", ""], ["get_b", "get_b_lqctsl"]),
    ],
)
def test_a_name_that_does_not_fit_stays_readable(ids, expected):
    given = dict(zip(["GET /a", "GET /b"], ids, strict=False))
    assert list(operation_ids(given, room=20).values()) == expected


@pytest.mark.parametrize(
    "server",
    [
        "https://shop.test/$SHOP_KEY",
        "https://shop.test/%SHOP_PASSWORD%",
        "https://${env:SHOP_KEY}.shop.test",
        "$SHOP_KEY",
        "$SHOP_URL",
        "https://shop.test/opensesame",
    ],
)
def test_a_secret_in_the_server_is_refused_and_not_shown(project, agents, server):
    secrets = "SHOP_KEY=opensesame\nSHOP_PASSWORD=abc\nSHOP_URL=https://shop.test/opensesame"
    project.write(".env", project.read(".env") + secrets)
    load(project, ORDERS, server=server)
    with pytest.raises(ProjectError, match="would be stored in Foundry") as raised:
        agents.ask("buyer", "Go")
    assert "opensesame" not in str(raised.value)
    assert not agents.emulator.requests


@pytest.mark.parametrize("name", ["HOCKEY_API_URL", "TOKEN_SERVICE_URL", "PASSWORD_RESET_URL"])
def test_an_address_is_no_secret_for_having_such_a_word_in_its_name(project, name):
    load(project, ORDERS, server=f"${name}")
    settings = read_settings(project.root, {name: "https://shop.test"})
    (tool,) = Project(project.root).agent("buyer").tools
    assert tool.urls(settings, on_azure=True) == ["https://shop.test"]


def test_the_manuals_operation_for_one_person(project, agents):
    page = (REPO / "docs/apis.md").read_text("utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    project.write("tools/orders.py", blocks["python"])
    project.write("agents/a.agent.md", blocks["markdown"])
    paths = {
        "/customers/{id}/orders": {"get": operation("orders", ("id", "path"))},
        "/stock": {"get": operation("stock")},
    }
    project.write("orders/openapi.yaml", document(paths))
    model = agents.script(Call("list_my_orders"), "Done.")
    with serve(lambda request, body: [request.url.path]) as api:
        project.write(".env", f"ORDERS_API_URL={api.url}\nORDERS_API_KEY=opensesame")
        result = agents.ask("a", "My orders?", caller=Caller(id="ada"))
    assert result.tool_calls[0].output == ["/customers/ada/orders"]
    assert {tool.name for tool in model.prompts[0].tools} == {"list_my_orders", "shop_stock"}
