"""APIs that this process calls: `called_by: app`."""

import asyncio
import gzip
import json
import random
import threading
import time
from urllib.parse import unquote

import pytest
from azure.core.credentials import AccessToken
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from foundry_agents import Caller, Foundry, ProjectError
from foundry_agents.project import Project
from foundry_agents.releases.resolver import forget_releases
from foundry_agents.testing import Call
from foundry_agents.tools.app_api import MAX_ANSWER_BYTES
from support.servers import closed_port_url, document, operation, serve
from support.teams import ask_new_app

ADA = Caller("ada", token="token-of-ada-0123")
ORDER = {
    "type": "object",
    "required": ["id", "amount"],
    "properties": {
        "id": {"type": "string", "readOnly": True},
        "amount": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        "note": {"type": "string", "nullable": True, "pattern": r"^\p{L}*$"},
        "rush": {"type": "boolean", "default": False},
    },
}
READ = operation("read", ("id", "path"), ("q", "query"), ("X-Tag", "header"), ("Host", "header"))
SHOP = document(
    {
        "/orders/{id}": {"get": READ, "delete": operation("cancel", ("id", "path"))},
        "/orders": {
            "post": operation(
                "order", requestBody={"content": {"application/json": {"schema": ORDER}}}
            )
        },
    }
)


@pytest.fixture
def api(project):
    project.write("api.json", SHOP)
    with serve(lambda request, body: server.answer(request)) as server:
        server.answer = lambda request: {"state": "open"}
        yield server


def clerk(project, server, *options):
    keys = ["openapi: api.json", "called_by: app", f"server: '{server}'", *options]
    project.agent("clerk", f"tools: [{{{', '.join(keys)}}}]")


def call(agents, name, arguments, caller=ADA):
    agents.script(Call(f"shop_{name}", arguments), "Done.")
    return agents.ask("clerk", "Go.", caller=caller)


def call_released(project, agents, name, *later):
    agents.script(Call(f"shop_{name}", {"id": "7"}), *later)
    forget_releases()

    async def ask():
        async with Foundry(project.root, released=True) as foundry:
            return await foundry.ask("clerk", "Go.", caller=ADA)

    return asyncio.run(ask())


def endpoint(project, paths):
    project.write("api.json", document(paths))
    clerk(project, "https://shop.test")
    (tool,) = Project(project.root).agent("clerk").tools
    return next(iter(tool.endpoints.values()))


def test_a_read_carries_the_callers_token_which_the_model_never_sees(project, agents, api):
    api.answer = lambda request: {"you_sent": request.headers["authorization"]}
    clerk(project, f"{api.url}/v1", "auth: Caller")
    model = agents.script(Call("shop_read", {"id": "7", "q": None}), "Done.")
    result = agents.ask("clerk", "Go.", caller=ADA)
    (request,) = api.seen
    assert str(request.url) == f"{api.url}/v1/orders/7"
    assert request.headers["authorization"] == f"Bearer {ADA.token}"
    assert (result.tool_calls[0].kind, result.may_have_changed) == ("openapi", False)
    assert "Bearer ***" in model.prompts[-1].messages[-1]["content"]
    assert ADA.token not in f"{model.prompts} {result.to_dict()}"


@pytest.mark.parametrize("caller", [None, Caller("ada"), Caller("ada", token="two\nlines")])
def test_nothing_is_sent_without_a_usable_token(project, agents, api, caller):
    clerk(project, api.url, "auth: caller")
    assert "token" in call(agents, "read", {"id": "7"}, caller).tool_calls[0].output["error"]
    assert api.seen == []


def test_the_apps_identity_and_headers(project, agents, api, monkeypatch):
    async def fixed_token(connection, scope, client_id):
        return f"{scope}-{client_id}"

    monkeypatch.setattr("foundry_agents.client.connection.Connection._get_token", fixed_token)
    agents.settings["SHOP_KEY"] = "key-0123456789"
    clerk(project, api.url, "auth: {scope: shop, client_id: app}", "headers: {x-tag: $SHOP_KEY}")
    assert call(agents, "read", {"id": "7", "X-Tag": "mine"}).tool_calls[0].failed
    call(agents, "read", {"id": "7"})
    (request,) = api.seen
    assert request.headers["authorization"] == "Bearer shop-app"
    assert request.headers["x-tag"] == "key-0123456789"


@pytest.mark.parametrize("options", [(), ("operations: all",), ("operations: [order]",)])
def test_a_write_waits_and_then_runs_once(project, agents, api, options):
    clerk(project, api.url, "auth: caller", *options)
    waiting = call(agents, "order", {"amount": 5, "note": None})
    assert (waiting.status, api.seen) == ("needs_approval", [])
    assert agents.resume(waiting.conversation_id, approve=True, caller=ADA).may_have_changed
    (request,) = api.seen
    assert json.loads(request.state.body) == {"amount": 5, "note": None}
    assert request.headers["content-type"] == "application/json"


def test_what_a_manager_approves_is_sent_with_the_requesters_next_token(project, agents, api):
    clerk(project, api.url, "auth: caller", "approval: {when: default, by: managers}")
    conversation = call(agents, "order", {"amount": 5}).conversation_id
    manager = Caller("max", groups=["managers"], token="token-of-max-0123")
    agents.resume(conversation, approve=True, caller=manager)
    assert api.seen == []
    returning = Caller("ada", token="fresh-token-of-ada")
    agents.ask("clerk", "And now?", caller=returning, conversation=conversation).raise_for_status()
    (request,) = api.seen
    assert request.headers["authorization"] == f"Bearer {returning.token}"


@pytest.mark.parametrize(
    ("name", "arguments", "status", "is_unknown"),
    [
        ("read", {"id": "7"}, 404, False),
        ("read", {"id": "7"}, 503, False),
        ("order", {"amount": 5}, 422, False),
        ("order", {"amount": 5}, 429, False),
        ("order", {"amount": 5}, 503, True),
    ],
)
def test_a_refusal_goes_to_the_model_and_is_not_retried(
    project, agents, api, name, arguments, status, is_unknown
):
    api.answer = lambda request: PlainTextResponse("No.", status, {"Retry-After": "0"})
    clerk(project, api.url, "approval: never")
    result = call(agents, name, arguments)
    (made,) = result.tool_calls
    assert (result.text, made.failed, len(api.seen)) == ("Done.", True, 1)
    assert (made.output["status"], made.output["body"]) == (status, "No.")
    assert ("unknown" in made.output["error"]) == is_unknown


def test_a_redirect_is_not_followed(project, agents, api):
    with serve(lambda request, body: {}) as other:
        api.answer = lambda request: RedirectResponse(other.url)
        clerk(project, api.url, "auth: caller")
        assert call(agents, "read", {"id": "7"}).tool_calls[0].output["status"] == 307
    assert other.seen == []


def test_limits_of_size_and_time(project, agents, api):
    clerk(project, api.url, "approval: never")
    api.answer = lambda request: Response(b"x" * (MAX_ANSWER_BYTES + 1))
    assert "Ask for less" in call(agents, "read", {"id": "7"}).tool_calls[0].output["error"]
    (write,) = call(agents, "order", {"amount": 5}).tool_calls
    assert not write.failed
    assert "left out" in write.output
    clerk(project, api.url, "timeout: 0.05")
    given_up = threading.Event()
    api.answer = lambda request: given_up.wait(10)
    assert "Timeout" in call(agents, "read", {"id": "7"}).tool_calls[0].output["error"]
    given_up.set()


@pytest.mark.parametrize(
    ("content", "encoding", "output"),
    [
        (gzip.compress(b"x" * 20_000_000), "gzip", "Ask for less"),
        (gzip.compress(ADA.token.encode()), "gzip", "***"),
        ('{"a": 1}'.encode("utf-8-sig"), "identity", "{'a': 1}"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "identity", "binary data"),
    ],
    ids=["huge", "echo", "bom", "picture"],
)
def test_an_answer_that_is_not_plain_text(project, agents, api, content, encoding, output):
    clerk(project, api.url, "auth: caller")
    api.answer = lambda request: Response(content, headers={"Content-Encoding": encoding})
    assert output in str(call(agents, "read", {"id": "7"}).tool_calls[0].output)


@pytest.mark.parametrize("text", ["%2e%2e", "a?b=c", "a#b", "a\r\nX-Tag: b", "..;"])
def test_the_server_gets_an_argument_as_it_was_given(project, agents, api, text):
    clerk(project, api.url)
    call(agents, "read", {"id": text, "q": text})
    (request,) = api.seen
    assert request.scope["path"] == f"/orders/{text}"
    assert dict(request.query_params) == {"q": text}
    assert "x-tag" not in request.headers


@pytest.mark.anyio
async def test_a_given_credential_is_asked_once_for_many_calls(project, agents, api):
    scopes = []

    class Credential:
        async def get_token(self, scope):
            scopes.append(scope)
            return AccessToken("token-of-the-app", int(time.time()) + 3600)

    clerk(project, api.url, "auth: {scope: shop}")
    agents.script(Call("shop_read", {"id": "7"}), Call("shop_read", {"id": "8"}), "Done.")
    async with agents.session(credential=Credential()) as foundry:
        await foundry.ask("clerk", "Go.")
    assert [one.headers["authorization"] for one in api.seen] == ["Bearer token-of-the-app"] * 2
    assert scopes == ["shop"]


def test_a_group_that_would_decide_nothing_is_refused(project):
    project.write("orders.py", "def order(amount: int): ...")
    project.agent("clerk", "tools: [{function: 'orders:order', approval: {when: default, by: a}}]")
    with pytest.raises(ProjectError, match="would decide nothing"):
        Project(project.root).agent("clerk")


@pytest.mark.parametrize("name", ["X Tenant", "X-Tenant:", "X-Größe"])
def test_check_finds_a_header_that_cannot_be_sent(project, name):
    project.write("api.json", SHOP)
    clerk(project, "https://shop.test", f"headers: {{'{name}': a}}")
    assert f"'{name}' cannot be a header's name" in project.cli("check", status=2).output


def test_a_server_that_is_down(project, agents, api):
    clerk(project, closed_port_url(), "approval: never")
    assert "Nothing was sent" in call(agents, "order", {"amount": 5}).tool_calls[0].output["error"]


@pytest.mark.parametrize(
    "arguments",
    [
        *({"id": id} for id in ("", ".", "..", "7/cancel", "7\\x", 7, None)),
        {"id": "7", "X-Tag": "two\r\nlines"},
        {"id": "7", "Host": "other.test"},
    ],
)
def test_an_argument_that_would_stray_is_refused(project, arguments):
    with pytest.raises(ValueError, match="Invalid arguments"):
        endpoint(project, {"/orders/{id}": {"get": READ}}).request(arguments)


def test_any_other_text_stays_in_its_place(project):
    read = endpoint(project, {"/orders/{id}": {"get": READ}})
    choose = random.Random(1).choices
    for _ in range(300):
        id, q = ("a" + "".join(choose([*"?#&=%;,+ .{}@:é東", "%2F", "{id}"], k=6)) for _ in "12")
        path, query = read.request({"id": id, "q": q}).target.split("?")
        assert [unquote(part) for part in path.split("/")] == ["", "orders", id]
        assert [unquote(part) for part in query.split("=")] == ["q", q]
        assert not set(" #&;+") & set(path + query)


@pytest.mark.parametrize(
    ("declared", "value", "query"),
    [
        ({}, True, "f=true"),
        ({}, 0, "f=0"),
        ({}, ["a,b", 2], "f=a%2Cb&f=2"),
        ({"explode": False}, ["a,b", 2], "f=a%2Cb,2"),
        ({"style": "pipeDelimited"}, ["a", "b"], "f=a%7Cb"),
        ({"style": "deepObject"}, {"k&": 1}, "f%5Bk%26%5D=1"),
        ({}, {"k": 1, "a": 2}, "k=1&a=2"),
        ({"name": "$filter[a]:*"}, "x", "%24filter%5Ba%5D%3A%2A=x"),
        ({"content": {"application/json": {}}}, [1], "f=%5B1%5D"),
    ],
)
def test_query_styles(project, declared, value, query):
    parameter = {"name": "f", "in": "query"} | declared
    find = endpoint(project, {"/": {"get": {"parameters": [parameter]}}})
    assert find.request({parameter["name"]: value}).target == f"/?{query}"


def test_an_object_cannot_set_another_parameter(project):
    parameters = [{"name": name, "in": "query"} for name in ("filter", "limit")]
    find = endpoint(project, {"/": {"get": {"parameters": parameters}}})
    with pytest.raises(ValueError, match="Invalid arguments"):
        find.request({"filter": {"limit": 1}})


PET = {"required": ["kind"], "properties": {"kind": {"type": "string"}}}
STORED = {"properties": {"id": {"readOnly": True}}}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"type": "number", "multipleOf": 0.01}, 19.99, 19.999),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"allOf": [PET], "nullable": True, "type": "object"}, None, {}),
        ({"oneOf": [{"type": "string"}], "nullable": True}, None, 1),
        ({"allOf": [STORED, {"required": ["id", "name"]}]}, {"name": "a"}, {}),
        ({"allOf": [STORED], "required": ["id", "name"]}, {"name": "a"}, {}),
        ({"allOf": [STORED, {"properties": {"a": {"required": ["id"]}}}]}, {}, {"a": {}}),
        ({"oneOf": [PET, PET], "discriminator": {"propertyName": "kind"}}, {"kind": "cat"}, {}),
    ],
)
def test_what_the_api_would_take_is_sent(project, schema, valid, invalid):
    body = {"content": {"application/json": {"schema": {"properties": {"field": schema}}}}}
    post = endpoint(project, {"/": {"post": operation("post", requestBody=body)}})
    assert json.loads(post.request({"field": valid}).content) == {"field": valid}
    with pytest.raises(ValueError, match="Invalid arguments"):
        post.request({"field": invalid})


def test_a_body_whose_field_is_also_a_parameter_is_one_argument(project):
    body = {"content": {"application/json": {"schema": {"properties": {"id": {}}}}}}
    put = endpoint(project, {"/{id}": {"put": operation("put", ("id", "path"), requestBody=body)}})
    request = put.request({"id": "7", "body": {"id": "8"}})
    assert (request.target, request.content) == ("/7", b'{"id":"8"}')


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("auth: caller", "`auth` needs `called_by: app`"),
        ("approval: always", "`approval` needs `called_by: app`"),
        ("called_by: app, connection: shop", "only Foundry"),
        ("called_by: app, auth: {}", "write `caller`"),
        ("called_by: app, auth: {scope: }", "write `caller`"),
        ("called_by: app, auth: caller, headers: {authorization: x}", "`headers` may not"),
        ("called_by: app, headers: {X-Version: 1.10}", "put quotes around"),
        ("called_by: app, auth: caller", "say with `server:`"),
        ("called_by: app, auth: caller, server: 'http://shop.test'", "plain HTTP"),
        ("called_by: app, auth: caller, server: 'https://shop.test:80800'", "not a full"),
        ("called_by: app, server: 'https://shop.test'", "needs a key or a token"),
    ],
)
def test_errors_in_an_entry(project, keys, said):
    project.write("api.json", SHOP | {"security": [{"oauth": []}]})
    project.agent("clerk", f"tools: [{{openapi: api.json, {keys}}}]")
    with pytest.raises(ProjectError, match=rf"clerk.agent.md:2: .*{said}"):
        Project(project.root).agent("clerk")


@pytest.mark.parametrize(
    "header",
    [
        "X-API-Key: abc",
        "Authorization: Basic abc",
        "X-Key: '${KEY:-abc}'",
        "X-Routing-Key: 9f86d081884c7d659a2feaa0c55ad015",
        "X-Who: Bearer abcdef",
        "X-Login: ada",
    ],
)
def test_a_key_that_is_written_out_is_refused(project, header):
    config = project.read("pyproject.toml")
    project.write("pyproject.toml", f'{config}[tool.foundry]\nsecrets = ["X-Login"]')
    project.write("api.json", SHOP)
    clerk(project, "https://shop.test", f"headers: {{{header}}}")
    name = header.partition(":")[0]
    with pytest.raises(ProjectError, match=f"clerk.agent.md:2: .*would store the header {name}"):
        Project(project.root).agent("clerk")


@pytest.mark.parametrize(
    ("header", "listed"),
    [("X-Routing-Key", []), ("X-Region-Key", ["x-region-key"]), ("X-Region-Key", ["X_REGION_KEY"])],
)
def test_a_header_that_is_no_secret_may_be_written_out(wired, agents, api, header, listed):
    config = wired.read("pyproject.toml")
    wired.write("pyproject.toml", f"{config}[tool.foundry]\nnot-secrets = {listed}")
    clerk(wired, api.url, f"headers: {{{header}: eu}}")
    wired.cli("apply")
    call_released(wired, agents, "read", "Done.")
    assert api.seen[0].headers[header] == "eu"


@pytest.mark.anyio
async def test_a_rule_decides_the_operations_that_it_fits(project):
    project.write("api.json", SHOP)
    project.write("rules.py", "def large(amount: float, rush: bool):\n return rush or amount > 9")
    clerk(project, "https://shop.test", "approval: {when: 'rules:large', by: managers}")
    (tool,) = Project(project.root).agent("clerk").tools
    rules = {function.name: function.approval for function in tool.functions()}
    assert rules["shop_read"] is None
    assert await rules["shop_cancel"].applies({"id": "7"}, ADA)
    waits = [await rules["shop_order"].applies({"amount": n}, ADA) for n in (0.5, 10, 0, "1")]
    assert waits == [False, True, True, True]


def test_a_release_sends_tokens_only_where_the_apps_own_file_says(wired, agents, api):
    clerk(wired, closed_port_url(), "auth: caller")
    wired.cli("apply")
    clerk(wired, api.url, "auth: caller")
    result = call_released(wired, agents, "read", "Done.")
    assert (result.release, result.tool_calls[0].output) == (1, {"state": "open"})
    assert call_released(wired, agents, "cancel").status == "needs_approval"


def test_a_release_cannot_have_foundry_make_calls_that_the_apps_file_guards(wired, agents, api):
    wired.write("api.json", document({"/orders": {"post": operation("order")}}))
    wired.agent("clerk", f"tools: [{{openapi: api.json, server: '{api.url}', operations: all}}]")
    wired.cli("apply")
    clerk(wired, api.url)
    assert "cannot wait for the approval" in ask_new_app(wired, "clerk").last_error.message
    clerk(wired, api.url, "approval: never")
    assert ask_new_app(wired, "clerk").status == "completed"


@pytest.mark.parametrize("own", ["no tool", "its own identity", "fewer operations"])
def test_an_app_that_cannot_make_the_released_call_refuses(wired, agents, api, own):
    clerk(wired, api.url, "auth: caller")
    wired.cli("apply")
    if own == "no tool":
        wired.agent("clerk", "tools: []")
    elif own == "its own identity":
        clerk(wired, api.url, "headers: {X-Tag: fixed}")
    else:
        wired.write("api.json", document({"/orders/{id}": {"get": READ}}))
    assert ask_new_app(wired, "clerk").last_error.code == "code_mismatch"
