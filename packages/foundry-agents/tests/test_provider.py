"""Our provider: invocations, skills and MCP."""

import asyncio
import json
import logging
import os
from types import SimpleNamespace

import pytest
from mcp.server import MCPServer
from starlette.responses import Response

from foundry_agents import Caller, FoundryAgent, FoundryFunctionApp, ProjectError
from foundry_agents.project import Project
from foundry_agents.testing import Call
from foundry_emulator import Server
from support.ledger import add_booker
from support.servers import closed_port_url, serve


def bind(project, name, **options):
    @FoundryFunctionApp(app_root=project.root).markdown_agent(
        arg_name="agent", agent_name=name, **options
    )
    async def handler(question, agent: FoundryAgent):
        return await agent.ask(question), agent.foundry.connection.openai

    return handler


@pytest.mark.slow
@pytest.mark.anyio
async def test_many_instances_duplicate_nothing_and_upload_nothing(wired, agents):
    wired.agent("reader", "tools: [file_search: knowledge]")
    wired.write("knowledge/a.md", "Quince.")
    agents.emulator.deployments.append("other")
    assert (await bind(wired, "reader")("Quince?"))[0].last_error.code == "not_released"
    await asyncio.to_thread(wired.cli, "apply")
    stores = agents.emulator.store.vector_stores.count()
    wired.write("knowledge/b.md", "Medlar.")
    wired.agent("reader", "tools: [file_search: knowledge]", body="Changed.")
    handlers = [bind(wired, "reader"), bind(wired, "reader", model="other")]
    for handler in handlers * 2:
        answers = await asyncio.gather(*(handler("Quince?") for _ in range(8)))
        assert {result.citations[0].file for result, _ in answers} == {"knowledge/a.md"}
        assert {result.release for result, _ in answers} == {1}
    assert len({id(client) for _, client in answers}) == 8
    assert all(client.is_closed() for _, client in answers)
    state = agents.emulator.store
    assert state.files.count() == 1
    assert state.vector_stores.count() == stores
    (version,) = state.versions("shop-reader").all()
    assert version["definition"]["model"] == "test-model"
    assert "Changed" not in version["definition"]["instructions"]


@pytest.mark.anyio
async def test_a_bound_agent_streams_and_resumes_for_a_caller(wired, agents):
    booked = add_booker(wired)
    await asyncio.to_thread(wired.cli, "apply")
    agents.script(Call("book", {"city": "Rome"}), "Booked.")

    @FoundryFunctionApp(app_root=wired.root).markdown_agent(arg_name="agent", agent_name="booker")
    async def handler(caller, agent: FoundryAgent):
        events = [event async for event in agent.stream("Book.", caller=caller)]
        waiting = events[-1].result
        assert (waiting.status, booked()) == ("needs_approval", [])
        return await agent.resume(waiting.conversation_id, approve=True, caller=caller)

    assert (await handler(Caller(id="ann"))).text == "Booked."
    assert booked() == ["Rome ann"]


@pytest.mark.anyio
async def test_a_warm_worker_makes_one_request_before_the_models(wired, agents):
    wired.agent("reader", "tools: [file_search: knowledge]")
    wired.write("knowledge/a.md", "Quince.")
    await asyncio.to_thread(wired.cli, "apply")
    handler = bind(wired, "reader")
    await handler("Quince?")
    agents.emulator.requests.clear()
    await handler("Quince?")
    assert list(agents.emulator.requests).index("POST /openai/v1/responses") <= 1


def test_mistakes_show_when_the_app_starts(project):
    project.agent("a")
    project.agent("broken", "tools: [skill: none]")
    with pytest.raises(TypeError, match="Did you mean 'model'"):
        bind(project, "a", modle="x")
    with pytest.raises(ProjectError, match="no skill"):
        bind(project, "broken")


def test_front_matter_narrows_what_is_granted(samples):
    samples.agent("all", "description: Everything")
    found = {name: Project(samples.root).agent(name) for name in ("all", "packer", "summary")}
    assert [
        (sum(len(t.functions()) for t in a.tools), sum(t.kind == "mcp" for t in a.tools))
        for a in found.values()
    ] == [(2, 1), (2, 0), (0, 0)]
    assert "- packing: How to pack" in found["all"].instructions
    assert "Wren" not in found["all"].instructions


def test_a_skill_is_read_only_inside_its_folder(samples, agents):
    samples.write("skills/packing/scripts/run.py", "raise SystemExit")
    samples.write("skills/packing/.env", "SECRET")
    paths = [
        "references\\flights.md",
        "scripts/run.py",
        "../../.env",
        str(samples.root / ".env"),
        ".env",
        "a\0",
        ".",
    ]
    if os.name != "nt":
        (samples.root / "skills/packing/out.md").symlink_to(samples.root / ".env")
        paths.append("out.md")
    agents.script(
        [Call("read_skill_resource", {"name": "packing", "path": path}) for path in paths], "Done."
    )
    flights, script, *refused = agents.ask("packer", "Go").tool_calls
    assert ("Finch" in flights.output, script.output) == (True, "raise SystemExit")
    assert all(call.failed for call in refused)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Body", "'name' is missing"),
        ("---\nname: other\ndescription: x\n---", "its folder's"),
        ("---\nname: x\n---", "'description'"),
    ],
)
def test_a_bad_skill_is_named(project, text, said):
    project.write("skills/x/SKILL.md", text)
    assert any(
        f.startswith("skills/x/SKILL.md:") and said in f
        for f in project.json("check", status=2)["faults"]
    )


@pytest.fixture
def mcp():
    """A server that keeps sessions, unlike the sample."""
    server, seen = MCPServer("test", log_level="CRITICAL"), []

    @server.tool()
    def add(a: int, b: int = 1) -> str:
        return str(a + b)

    @server.tool(name="fail.hard")
    def fail() -> str:
        raise RuntimeError

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        seen.append(dict(scope.get("headers", [])))
        await inner(scope, receive, send)

    with Server(app) as running:
        yield SimpleNamespace(url=f"{running.url}/mcp", seen=seen)


def configure(project, **entry):
    project.write("mcp.json", {"servers": {"calc": entry}})
    project.agent("a", "description: Gets every server")


def test_secrets_are_resolved_each_time_and_kept_nowhere(project, agents, mcp, caplog, monkeypatch):
    def credential(settings, client_id):
        async def get_token(scope):
            return SimpleNamespace(token=f"s3cret-{client_id}-{scope}", expires_on=0)

        return SimpleNamespace(get_token=get_token, close=lambda: asyncio.sleep(0))

    monkeypatch.setattr("foundry_agents.client.connection.credential", credential)
    caplog.set_level(logging.INFO)
    configure(
        project,
        url=f"{mcp.url}?code=$KEY",
        headers={"X-Key": "${env:KEY}"},
        auth={"scope": "api", "client_id": "c"},
        tools=["add"],
    )
    for key in ("s3cret1", "s3cret2"):
        os.environ["KEY"] = key
        model = agents.script(Call("calc_add", {"a": 2}), "Done.")
        assert "3" in str(agents.ask("a", "Go").tool_calls[0].output)
        assert mcp.seen[-1][b"x-key"] == key.encode()
        assert mcp.seen[-1][b"authorization"] == b"Bearer s3cret-c-api"
    assert [tool.name for tool in model.prompts[0].tools] == ["calc_add"]
    (agent,) = agents.emulator.store.agents.all()
    (version,) = agents.emulator.store.versions(agent["name"]).all()
    # uvicorn's log is the server's own.
    logged = [record.getMessage() for record in caplog.records if record.name != "uvicorn.access"]
    assert "s3cret" not in json.dumps([version, logged])


def test_a_tools_error_goes_back_to_the_model(project, agents, mcp):
    configure(project, url=mcp.url, tools=["fail.hard"])
    agents.script(Call("calc_fail_hard"), "Sorry.")
    result = agents.ask("a", "Go")
    (call,) = result.tool_calls
    assert (result.status, call.failed, call.kind) == ("completed", True, "mcp")


@pytest.mark.parametrize("status", [None, 401, 200])
def test_a_server_that_is_down_is_named(project, agents, status):
    with serve(lambda request, body: Response("no", status)) as server:
        configure(project, url=f"{server.url if status else closed_port_url()}/?code=s3cret")
        error = agents.ask("a", "Go").last_error
    assert error.code == "mcp_unavailable"
    assert "'calc'" in error.message
    assert "s3cret" not in error.message
    assert ("HTTP 401" in error.message) == (status == 401)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"url": "http://mcp.test", "headers": {"K": "v"}}, "plain HTTP"),
        ({"url": "http://mcp.test", "auth": {"scope": "s"}}, "plain HTTP"),
        ({"url": "http://mcp.test/$FOUNDRY_MODEL_NAME"}, "plain HTTP"),
        ({"url": "https://mcp.test", "headers": {"K": "$UNSET"}}, "UNSET is not set"),
        ({"url": "$FOUNDRY_MODEL_NAME"}, "must start with http"),
    ],
)
def test_what_is_refused_before_connecting(project, agents, entry, said):
    configure(project, **entry)
    with pytest.raises(ProjectError, match=f"server 'calc': .*{said}"):
        agents.ask("a", "Go")
