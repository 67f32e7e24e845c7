"""MCP servers as others write them: results, errors, names, and what waits for approval."""

import base64
import json
import logging

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import JSONResponse, Response

from foundry_agents.errors import UnsetSettingError
from foundry_agents.project import Project
from foundry_agents.settings import read_settings
from foundry_agents.testing import Call
from foundry_agents.tools.mcp import function_names
from support.projects import AGENTS
from support.servers import serve

LONG = "the_very_long_name_of_a_thing_" * 3
HINTS = {
    "look": {"readOnlyHint": True},
    "wipe": {"destructiveHint": True},
    "plain": {},
    "both": {"readOnlyHint": True, "destructiveHint": True},
    f"get_{LONG}": {"readOnlyHint": True},
    f"put_{LONG}": {"readOnlyHint": True},
}
GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "desk", "version": "1"},
}


def text(content):
    return {"type": "text", "text": content}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


@pytest.fixture
def desk(project):
    """A server that answers each call with `desk.reply`, and lists them in `desk.called`."""
    tools = [
        {"name": name, "inputSchema": {"type": "object"}, "annotations": hints}
        for name, hints in HINTS.items()
    ]

    def answer(request, body):
        message = json.loads(body or "{}")
        if "id" not in message:
            return Response(status_code=202 if body else 405)
        if message["method"] == "initialize":
            server.sessions += 1
            greeting = {"jsonrpc": "2.0", "id": message["id"], "result": GREETING}
            return JSONResponse(greeting, headers={"Mcp-Session-Id": str(server.sessions)})
        session = request.headers.get("Mcp-Session-Id")
        if session in server.forgotten:
            return Response("Session not found", 404)
        reply = {"error": {"code": -32601, "message": "Unknown"}}
        if message["method"] == "tools/list":
            server.listings += 1
            reply = {"result": server.listing()}
        if message["method"] == "tools/call":
            server.called.append(message["params"]["name"])
            reply = server.reply
            if server.forgets:
                server.forgotten.add(session)
        if isinstance(reply, Response):
            return reply
        return {"jsonrpc": "2.0", "id": message["id"], **reply}

    with serve(answer) as server:
        server.called = []
        server.tools = tools
        server.listing = lambda: {"tools": tools}
        server.sessions = server.listings = 0
        server.forgets = False
        server.forgotten = set()
        server.reply = {"result": {"content": [text("Fine")]}}
        project.write("mcp.json", {"mcpServers": {"desk": {"url": server.url}}})
        project.agent("a")
        yield server


@pytest.mark.parametrize(
    ("tool", "listed", "approval", "waits"),
    [
        ("look", False, None, False),
        ("wipe", False, None, True),
        ("plain", False, None, True),
        ("both", False, None, True),
        ("wipe", True, None, False),
        ("wipe", False, "Never", False),
        ("look", True, "always", True),
    ],
)
def test_what_waits_for_approval(project, agents, desk, tool, listed, approval, waits):
    if listed:
        project.write("mcp.json", {"servers": {"desk": {"url": desk.url, "tools": [tool]}}})
    if approval:
        project.agent("a", "tools:", "  - mcp: desk", f"    approval: {approval}")
    agents.script(Call(f"desk_{tool}"), "Done.")
    result = agents.ask("a", "Go")
    if waits:
        assert (result.status, desk.called) == ("needs_approval", [])
        result = agents.resume(result.conversation_id, approve=True)
    assert (result.status, desk.called) == ("completed", [tool])
    assert result.may_have_changed == (tool != "look")


@pytest.mark.parametrize(
    ("result", "output"),
    [
        ({"content": [text("A"), resource(text="B")]}, "A\nB"),
        (
            {"content": [resource(blob=base64.b64encode(b"a,b").decode(), mimeType="text/csv")]},
            "a,b",
        ),
        ({"content": [resource(blob="AAAA")]}, "(file:///a left out, as it is not text)"),
        ({"content": [{"type": "resource_link", "name": "A", "uri": "file:///a"}]}, "A: file:///a"),
        ({"content": [text('{"n": 1}')], "structuredContent": {"n": 1}}, {"n": 1}),
        ({"content": [text("A")], "structuredContent": {}}, "A"),
        (
            {"content": [text("A"), text("1")], "structuredContent": {"result": ["A", 1]}},
            {"result": ["A", 1]},
        ),
        (
            {"content": [text("Only part was searched.")], "structuredContent": {"n": 1}},
            {"content": "Only part was searched.", "structured_content": {"n": 1}},
        ),
        ({"content": [resource(blob=base64.b64encode(b"No type").decode())]}, "No type"),
        (
            {"content": [resource(text="B")], "structuredContent": {"n": 1}},
            {"content": "B", "structured_content": {"n": 1}},
        ),
    ],
)
def test_the_model_gets_all_the_text_of_a_result(agents, desk, result, output):
    desk.reply = {"result": result}
    agents.script(Call("desk_look"), "Done.")
    assert agents.ask("a", "Go").tool_calls[0].output == output


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ({"error": {"code": -32602, "message": "Give a shelf number."}}, "Give a shelf number."),
        ({"error": {"code": -32000, "message": "No.", "data": "Shelf 9"}}, "No. Shelf 9"),
        ({"result": {"content": [resource(text="Locked")], "isError": True}}, "Locked"),
        ({"result": {"content": [], "isError": True}}, "gave no reason"),
        (Response("Sign in", 403), "HTTP 403"),
    ],
)
def test_the_model_hears_the_servers_error(agents, desk, reply, said):
    desk.reply = reply
    agents.script(Call("desk_look"), "Sorry.")
    (call,) = agents.ask("a", "Go").tool_calls
    assert call.failed
    assert said in call.output["error"]


@pytest.mark.parametrize("reply", [Response(media_type="text/event-stream"), Response("Late", 504)])
def test_an_approved_call_with_no_answer_has_an_unknown_outcome(wired, agents, desk, reply):
    desk.reply = reply
    agents.script(Call("desk_wipe"), "Sorry.")
    result = agents.resume(agents.ask("a", "Go").conversation_id, approve=True)
    assert "outcome is unknown" in result.tool_calls[0].output["error"]
    assert "unknown" in wired.json("audit")["entries"][-1]["reason"]


def test_check_knows_a_name_in_which_the_servers_is_cut_short(project):
    server = "the-support-desk-of-the-shop"
    (name,) = function_names(server, [LONG]).values()
    project.write("mcp.json", {"servers": {server: {"url": "https://mcp.test"}}})
    project.agent("a")
    case = {"name": "a", "agent": "a", "ask": "Hi", "expect": {"calls": [name]}}
    project.write("checks/a.yaml", [case])
    project.cli("check")


@pytest.mark.parametrize("rest", ["80800/mcp", "80800?v=1", "PORT/mcp"])
def test_check_finds_a_port_that_cannot_be(project, rest):
    project.write("mcp.json", {"servers": {"desk": {"url": f"https://mcp.test:{rest}"}}})
    project.agent("a")
    assert "up to 65535" in project.cli("check", status=2).output


def test_an_untrusted_certificate_is_named(project, agents, tmp_path):
    pem = tmp_path / "server.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(str(pem))
    project.agent("a")
    with serve(lambda request, body: {}, certificate=pem) as server:
        project.write("mcp.json", {"servers": {"desk": {"url": server.url}}})
        result = agents.ask("a", "Go")
    assert "'desk' has a certificate that is not trusted" in result.last_error.message
    assert "Start the server" not in result.hint


def test_long_names_stay_apart(agents, desk):
    names = function_names("desk", HINTS)
    get, put = names[f"get_{LONG}"], names[f"put_{LONG}"]
    assert (get[:12], put[:12]) == ("desk_get_the", "desk_put_the")
    agents.script(Call(get), Call(put), "Done.")
    agents.ask("a", "Go")
    assert desk.called == [f"get_{LONG}", f"put_{LONG}"]


@given(st.sets(st.lists(st.sampled_from(["a", ".", "_", "é", LONG]), min_size=1).map("".join)))
def test_every_tool_gets_a_legal_name_of_its_own(tools):
    names = set(function_names("my.server", tools).values())
    assert len(names) == len(tools)
    assert all(len(name) <= 64 and name.isascii() and name.isidentifier() for name in names)


@pytest.mark.parametrize(
    "entry",
    [{"headers": {"K": "$UNSET"}}, {"auth": {"scope": "$UNSET"}}, {"url": "https://$UNSET"}],
)
def test_an_unset_variable_is_found_before_connecting(project, entry):
    project.write("mcp.json", {"servers": {"desk": {"url": "https://mcp.test", **entry}}})
    project.agent("a")
    with pytest.raises(UnsetSettingError, match="UNSET is not set"):
        Project(project.root).agent("a").check_settings(read_settings(project.root), False)


def test_an_apps_logs_keep_their_level_and_get_no_key(project, agents, desk, caplog):
    project.write("mcp.json", {"servers": {"desk": {"url": f"{desk.url}/?code=opensesame"}}})
    caplog.set_level(logging.INFO, "httpx2")
    agents.script(Call("desk_look"), "Done.")
    agents.ask("a", "Go")
    logged = [record.getMessage() for record in caplog.records if record.name == "httpx2"]
    assert any("POST <desk>" in line for line in logged)
    assert "opensesame" not in str(logged)


def test_a_session_that_the_server_forgot_is_replaced(agents, desk):
    desk.forgets = True
    agents.script(*[Call("desk_look")] * 3, "Done.")
    assert [call.output for call in agents.ask("a", "Go").tool_calls] == ["Fine"] * 3
    assert desk.called == ["look"] * 3


@pytest.mark.parametrize(
    ("listing", "said", "requests"),
    [
        (lambda number: {"tools": [], "nextCursor": "same"}, "repeats a cursor", 2),
        (lambda number: {"tools": [], "nextCursor": str(number)}, "more than 100 pages", 100),
        (lambda number: {"tools": "none"}, "breaks the protocol: tools", 1),
    ],
)
def test_a_broken_list_of_tools_gets_a_quick_and_true_error(agents, desk, listing, said, requests):
    desk.listing = lambda: listing(desk.listings)
    result = agents.ask("a", "Go")
    assert said in result.last_error.message
    assert "Start the server" not in result.hint
    assert desk.listings == requests


@pytest.mark.parametrize("flaw", [{"outputSchema": {"type": "array"}}, {"inputSchema": None}])
def test_a_tool_that_breaks_the_protocol_is_named_and_the_others_work(
    project, agents, desk, caplog, flaw
):
    desk.tools.append({"name": "odd", "inputSchema": {"type": "object"}, **flaw})
    agents.script(Call("desk_look"), "Done.")
    assert agents.ask("a", "Go").tool_calls[0].output == "Fine"
    assert "The tool 'odd' of the MCP server 'desk' breaks the protocol" in caplog.text

    project.write("mcp.json", {"servers": {"desk": {"url": desk.url, "tools": ["odd"]}}})
    assert next(iter(flaw)) in agents.ask("a", "Go").last_error.message


@pytest.mark.slow
def test_a_command_shows_the_tool_that_was_left_out(project, desk):
    desk.tools.append({"name": "odd", "inputSchema": {"type": "object"}, "outputSchema": {}})
    done = project.run(*AGENTS, "ask", "a", "Hello", "--local", "--json")
    assert "The tool 'odd' of the MCP server 'desk' breaks the protocol" in done.stderr
