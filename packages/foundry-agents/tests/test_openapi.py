import json
import re
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import JSONResponse

from foundry_agents import ProjectError
from foundry_agents.project import Project
from foundry_agents.settings import read_settings
from foundry_agents.testing import Call
from foundry_agents.tools.openapi_spec import operation_ids
from foundry_emulator.tools.openapi import build_request, operations
from support.conversations import items
from support.servers import closed_port_url, document, operation, serve

ALL = "operations: all"
ITEM = {"/items/{id}": {"get": operation("getItem", ("id", "path"))}}
BEARER = {
    "security": [{"b": []}],
    "components": {"securitySchemes": {"b": {"type": "http", "scheme": "bearer"}}},
}
KEYED = {
    "security": [{"key": []}],
    "components": {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}},
}


def body(schema, kind="application/json"):
    return {"requestBody": {"content": {kind: {"schema": schema}}}}


def define(project, spec, *options, server="https://shop.test"):
    project.write("api/shop.json", spec)
    lines = [f"    {option}" for option in options]
    if server:
        lines.append(f"    server: {server}")
    project.agent("buyer", "tools:", "  - openapi: api/shop.json", *lines)


def load(project, *arguments, **options):
    define(project, *arguments, **options)
    return Project(project.root).agent("buyer").tools[-1]


@pytest.fixture
def api():
    def answer(request, body):
        status = int(request.query_params.get("status", 200))
        return JSONResponse({"ok": True}, status, {"Location": "/elsewhere"})

    with serve(answer) as server:
        yield server


def test_arguments_reach_their_places(project, agents, api):
    places = [
        ("id", "path"),
        ("q", "query"),
        ("tags", "query"),
        ("X-Trace", "header"),
        ("session", "cookie"),
    ]
    post = operation(
        "putItem",
        *places,
        **body({"allOf": [{"properties": {"name": {}}}, {"properties": {"n": {}}}]}),
    )
    define(project, document({"/items/{id}": {"post": post}}), ALL, server=f"{api.url}/v1/")
    arguments = {
        "id": "a/b ?#é",
        "q": "x&y=z",
        "tags": [1, True],
        "X-Trace": "t",
        "session": "a;b",
        "name": "é",
        "n": None,
    }
    agents.script(Call("shop_putItem", arguments), "Done.")
    assert agents.ask("buyer", "Go").tool_calls[0].output == {"ok": True}
    (request,) = api.seen
    assert request.scope["raw_path"] == b"/v1/items/a%2Fb%20%3F%23%C3%A9"
    assert request.query_params.multi_items() == [("q", "x&y=z"), ("tags", "1"), ("tags", "true")]
    assert (request.headers["x-trace"], request.headers["cookie"]) == ("t", "session=a%3Bb")
    assert json.loads(request.state.body) == {"name": "é", "n": None}


TOOL = operations(
    {"name": "s", "auth": {}, "spec": document(ITEM, servers=[{"url": "https://shop.test/v1"}])}
)[0]


@given(
    st.lists(
        st.sampled_from(["..", ".", "/", "\\", "%2e", "@", "//x.test", "?", "#", "a", "\n", "{id}"])
    ).map("".join)
)
def test_an_argument_cannot_change_the_host_or_climb(value):
    try:
        url = build_request(TOOL, {"id": value}).url
    except ValueError:
        assert not value or {".", ".."} & set(re.split(r"[/\\]", value))
    else:
        prefix, _, last = url.raw_path.decode().rpartition("/")
        assert (url.host, prefix, unquote(last)) == ("shop.test", "/v1/items", value)


def test_a_raw_tool_does_not_claim_the_calls_of_an_api(project, agents, api):
    project.write("api.json", document(ITEM))
    shop = f"{{openapi: api.json, server: '{api.url}'}}"
    project.agent("buyer", f"tools: [{shop}, raw: {{type: web_search}}]")
    agents.script(Call("shop_getItem", {"id": "7"}), "Done.")
    result = agents.ask("buyer", "Go")
    (call,) = result.tool_calls
    assert (call.kind, call.output) == ("openapi", {"ok": True})
    assert not result.may_have_changed


def test_a_header_cannot_be_split(project, agents, api):
    define(project, document({"/a": {"get": operation("get", ("X-A", "header"))}}), server=api.url)
    agents.script(Call("shop_get", {"X-A": "a\r\nX-B: b"}))
    assert agents.ask("buyer", "Go").last_error.code == "tool_user_error"
    assert not any("x-b" in request.headers for request in api.seen)


@pytest.mark.parametrize("status", [302, 404, 503, None])
def test_an_api_that_errs_or_is_down_fails_the_run(project, agents, http, api, status):
    define(
        project,
        document({"/a": {"get": operation("get", ("status", "query"))}}),
        server=api.url if status else closed_port_url(),
    )
    agents.script(Call("shop_get", {"status": status}))
    result = agents.ask("buyer", "Go")
    assert (result.status, result.last_error.code, result.tool_calls[0].failed) == (
        "failed",
        "tool_user_error",
        True,
    )
    assert ("is up" if status else "cannot be reached") in result.last_error.message
    assert ("roles are not the cause" if status else "Start the agent's API") in result.hint
    assert items(http, result.conversation_id) == []


@pytest.mark.parametrize(("security", "header"), [(KEYED, "x-key"), (BEARER, "authorization")])
def test_a_connection_sends_its_key_and_stores_it_nowhere(project, api, security, header):
    define(project, document(ITEM, **security), "connection: shop-api", server=api.url)
    assert (
        project.json("ask", "buyer", "Get item A-7", status=1)["last_error"]["code"]
        == "connection_not_found"
    )
    project.write(".env", project.read(".env") + "FOUNDRY_CONNECTION_SHOP_API=s3cret")
    shown = project.cli("ask", "buyer", "Get item A-7", "--json").output
    assert (api.seen[0].headers[header], api.seen[0].url.path) == ("s3cret", "/items/A-7")
    assert "s3cret" not in shown
    assert not any(b"s3cret" in data for name, data in project.files().items() if name != ".env")


def test_refs_are_written_out_across_files(project):
    project.write(
        "api/parts/pet.yaml",
        "Pet:\n  properties:\n    kids: {items: {$ref: '#/Pet'}}\n    tag: {$ref: '../a%20b.json'}",
    )
    project.write("api/a b.json", {"type": "string"})
    spec = document(
        {
            "/pets": {
                "post": operation(
                    "add", **body({"$ref": "parts/pet.yaml#/Pet", "description": "Mine"})
                )
            }
        }
    )
    schema = load(project, spec, ALL).spec["paths"]["/pets"]["post"]["requestBody"]["content"][
        "application/json"
    ]["schema"]
    inner = {"type": "object", "description": "Another Pet, of the same form."}
    assert schema == {
        "description": "Mine",
        "properties": {"kids": {"items": inner}, "tag": {"type": "string"}},
    }


def posting(schema, **extra):
    return document({"/a": {"post": operation("a", **body(schema))}}, **extra)


BOMB = {f"s{n}": {"allOf": [{"$ref": f"#/x/s{n + 1}"}] * 9} for n in range(20)} | {"s20": {}}


@pytest.mark.parametrize(
    ("spec", "option", "said"),
    [
        ({"swagger": "2.0"}, "", r"shop.json:2: this is Swagger 2.0. Convert"),
        ([1], "", "expected `openapi"),
        (document({"/a": []}), "", "0 operations"),
        (document({"/a": {"get": 3}}), "", "not laid out"),
        (
            document({"/a": {"post": operation("a", **body({}, "text/csv"))}}),
            ALL,
            r"shop.json:9: POST /a: .*only JSON.*`operations:`",
        ),
        (
            document({f"/{n}": {"get": operation(None)} for n in range(129)}),
            "",
            "129 operations.*`operations:`",
        ),
        (document({"/{id}": {"get": operation("a")}}), "", "declare 'id'"),
        (document(ITEM, **KEYED), "", "needs the key 'X-Key'. Add `connection: NAME`"),
        (document(ITEM), "connection: c", "no key would be sent"),
        (
            document(ITEM, **BEARER),
            "",
            "buyer.agent.md:3: api/shop.json needs the key 'Authorization'",
        ),
        (document(ITEM, security=[{"a": [], "b": []}]), "connection: c", "Foundry sends one key"),
        (document(ITEM), "operations: [getItme]", "Did you mean 'getItem'"),
        (posting({"$ref": "https://x.test/a.json"}), ALL, "is remote"),
        (posting({"$ref": "../../x.json"}), ALL, "outside the project"),
        (posting({"$ref": "#/nope"}), ALL, "points at nothing"),
        (posting({"$ref": "#/x"}, x={"$ref": "#/x"}), ALL, "leads back to itself"),
        (posting({"$ref": "#/x/s0"}, x=BOMB), ALL, "expand past"),
        (posting({}), "", r"every operation, such as POST /a \(a\), may change"),
        (document(ITEM), "exclude: getItme", "Did you mean 'getItem'"),
    ],
)
def test_an_error_is_named_with_its_place_and_fix(project, monkeypatch, spec, option, said):
    monkeypatch.setattr("foundry_agents.tools.openapi_spec.MAX_VALUES", 5000)
    with pytest.raises(ProjectError, match=said):
        load(project, spec, option)


def test_operations_selects_by_any_name(project):
    paths = {
        "/a": {"get": operation("pets.list v2"), "post": operation("up", **body({}, "text/csv"))},
        "/b/1": {"get": operation(None)},
    }
    api = load(project, document(paths), "operations: [pets.list v2, get /b/1]")
    assert api.names() == ["shop_pets_list_v_two", "shop_get_b_one"]


@given(
    st.dictionaries(
        st.text("GET /{}1a", min_size=1).map("GET /{}".format),
        st.text("ab._ 1é東", max_size=80),
        max_size=8,
    )
)
def test_operation_ids_are_legal_unique_and_stable(given_ids):
    ids = operation_ids(given_ids, room=40)
    assert all(re.fullmatch(r"[A-Za-z_-]{1,40}", id) for id in ids.values())
    assert len(set(ids.values())) == len(ids)
    assert operation_ids(dict(reversed(given_ids.items())), room=40) == ids


@pytest.mark.parametrize(
    ("server", "said"),
    [
        ("$SHOP_URL", "SHOP_URL is not set"),
        ("", "not a full http"),
        ("https://<your-app>.azurewebsites.net", "placeholder"),
        ("https://api.example.com", "placeholder"),
        ("https://YOUR-APP.azurewebsites.net", "placeholder"),
        ("https://shop.test?code=1", "would be stored"),
    ],
)
def test_a_bad_server_is_refused_before_the_agent_is_made(project, agents, server, said):
    define(project, document(ITEM), server=server)
    with pytest.raises(ProjectError, match=said):
        agents.ask("buyer", "Go")
    assert not agents.emulator.requests


@pytest.mark.parametrize(
    "server",
    ["https://todo-api.azurewebsites.net", "https://myapi.contoso.com", "https://yourls.org"],
)
def test_a_real_host_is_not_a_placeholder(project, server):
    tool = load(project, document(ITEM), server=server)
    assert tool.urls(read_settings(project.root), on_azure=True) == [server]


def test_loopback_is_refused_on_azure(project):
    define(project, document(ITEM), server="http://localhost:8000")
    project.write(
        ".env",
        "FOUNDRY_PROJECT_ENDPOINT=https://a.services.ai.azure.com/api/projects/p\nFOUNDRY_MODEL_NAME=m",
    )
    assert "from the cloud" in project.cli("ask", "buyer", "Go", status=2).stderr


def test_a_documents_own_server_cannot_read_settings(project):
    servers = [
        {
            "url": "https://{region}.shop.test/$FOUNDRY_MODEL_NAME/%FOUNDRY_MODEL_NAME%",
            "variables": {"region": {"default": "eu"}},
        }
    ]
    tool = load(project, document(ITEM, servers=servers), server="")
    (url,) = tool.urls(read_settings(project.root), on_azure=True)
    assert url.startswith("https://eu.shop.test/")
    assert "test-model" not in url
