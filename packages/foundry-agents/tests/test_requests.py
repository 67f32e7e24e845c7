"""How many requests a question makes, to whom and as whom, and what it does with no store."""

import copy
import pickle
import ssl
import sys
from dataclasses import replace

import httpx2
import pytest
from azure.core.credentials import AccessToken
from starlette.responses import JSONResponse, Response

from foundry_agents import Caller, Foundry, ProjectError, RunError, web
from foundry_agents.client import connection, failures
from foundry_agents.client.api import Api
from foundry_agents.errors import NotSetUpError
from foundry_emulator.emulator import PROJECT_PATH
from support.conversations import roles
from support.refund_desk import Desk
from support.servers import serve

pytestmark = pytest.mark.anyio

ADA = Caller("ada")
LOCAL_APP = "[project]\nname = 'shop'\n[tool.foundry.local-apps]\nSHOP_URL = 'shop:app'\n"
LIST_MODULES = """
import asyncio, sys
from foundry_agents import Foundry

async def main():
    async with Foundry():
        print(*sys.modules)

asyncio.run(main())
"""


@pytest.fixture
def desk(wired, agents):
    return Desk(wired.root, agents)


def before_the_model(proxy):
    """Where each request went, up to that for the response."""
    lines = [request.line for request in proxy.log]
    proxy.log.clear()
    first = next(index for index, line in enumerate(lines) if line.endswith("/responses"))
    return ["foundry" if PROJECT_PATH in line else "store" for line in lines[:first]]


@pytest.mark.slow
async def test_the_requests_before_the_model_hears_a_warm_question(desk):
    with desk.proxy() as proxy:
        async with Foundry(**desk.options(proxy, released=True)) as foundry:
            await foundry.releases.apply()
            await foundry.ask("plain", "Hi")
            proxy.log.clear()
            await foundry.ask("plain", "Hi")
            assert len(proxy.log) == 2
            assert before_the_model(proxy) == ["foundry"]
            id = (await foundry.ask("plain", "Hi", caller=ADA)).conversation_id
            assert before_the_model(proxy) == ["foundry", "store", "store"]  # both at once
            await foundry.ask("plain", "Hi", conversation=id, caller=ADA)
            assert before_the_model(proxy) == ["store", "store"]


ROUTES = {
    "agent": lambda api: api.agent("a"),
    "agents": lambda api: api.agents(),
    "version": lambda api: api.version("a", "1"),
    "versions": lambda api: api.versions("a"),
    "add_version": lambda api: api.add_version("a", {}, "", {}),
    "delete_version": lambda api: api.delete_version("a", "1"),
    "delete_agent": lambda api: api.delete_agent("a"),
    "disable_agent": lambda api: api.disable_agent("a"),
    "enable_agent": lambda api: api.enable_agent("a"),
    "deployments": lambda api: api.deployments(),
    "connection": lambda api: api.connection_id("a"),
    "get": lambda api: api.get("/conversations/conv_1"),
    "post": lambda api: api.post("/conversations"),
    "delete": lambda api: api.delete("/files/a"),
    "upload": lambda api: api.upload("a.csv", b"a"),
    "download": lambda api: api.download("/files/a/content"),
    "read a blob": lambda api: api.connection.store.read("a"),
    "write a blob": lambda api: api.connection.store.write("a", {}, replaces=None),
    "delete a blob": lambda api: api.connection.store.delete("a"),
    "list blobs": lambda api: api.connection.store.names("a"),
}


async def test_a_server_error_is_tried_four_times_on_every_route(project, monkeypatch):
    monkeypatch.setattr(failures, "SERVER_ERROR_PAUSES", [0] * len(failures.SERVER_ERROR_PAUSES))
    attempts = {}
    with serve(lambda request, body: JSONResponse({}, 500)) as server:
        settings = {"FOUNDRY_PROJECT_ENDPOINT": server.url + PROJECT_PATH}
        async with Foundry(project.root, settings=settings) as foundry:
            for name, request in ROUTES.items():
                server.seen.clear()
                with pytest.raises(RunError, match="server_error"):
                    await request(Api(foundry.connection))
                attempts[name] = len(server.seen)
    assert attempts == dict.fromkeys(ROUTES, 4)


@pytest.mark.parametrize(
    "error", [RunError("slow", "Wait.", 429, 2.5), ProjectError("a", "b"), NotSetUpError("a")]
)
async def test_an_error_can_be_pickled_and_copied(error):
    for same in (pickle.loads(pickle.dumps(error)), copy.copy(error), copy.deepcopy(error)):
        assert (type(same), str(same), vars(same)) == (type(error), str(error), vars(error))


@pytest.mark.slow
@pytest.mark.parametrize("extra", ["retry: 3000", "event: ping", "event: ping\ndata: 1", "data:"])
async def test_a_gateways_own_events_are_skipped(desk, agents, extra):
    def gateway(request, body):
        answer = httpx2.request(
            request.method,
            str(request.url.replace(port=httpx2.URL(agents.server.url).port)),
            headers={name: value for name, value in request.headers.items() if name != "host"},
            content=body,
            trust_env=False,
        )
        kind = answer.headers.get("content-type", "")
        text = answer.text
        if "event-stream" in kind:
            text = f"\n\n{text}".replace("\n\n", f"\n\n{extra}\n\n")
        return Response(text, answer.status_code, media_type=kind)

    with serve(gateway) as server:
        options = desk.options(server)
        options["settings"]["STATE_STORE_URL"] = agents.server.url + connection.EMULATOR_STORE_PATH
        async with Foundry(**options) as foundry:
            assert (await foundry.ask("plain", "Hi")).text == "Heard: Hi"


@pytest.mark.slow
async def test_a_given_credential_is_the_one_that_is_used(project, azure, monkeypatch):
    class Given:
        async def get_token(self, *scopes, **options):
            return AccessToken("given", 2**40)

    def no_other(*arguments):
        pytest.fail("Another credential was made.")

    monkeypatch.setattr(web, "_tls", lambda: ssl.create_default_context(cafile=azure.bundle))
    monkeypatch.setattr(connection, "credential", no_other)
    monkeypatch.setattr(connection, "is_loopback", lambda url: False)
    with serve(lambda request, body: {"data": []}, certificate=azure.certificate) as server:
        settings = {"FOUNDRY_PROJECT_ENDPOINT": server.url + PROJECT_PATH}
        async with Foundry(project.root, settings=settings, credential=Given()) as foundry:
            await Api(foundry.connection).agents()
            await Api(foundry.connection).get("/files")
    assert [request.headers["authorization"] for request in server.seen] == ["Bearer given"] * 2


@pytest.mark.slow
async def test_with_no_store_only_plain_questions_work(desk, agents, http):
    table = desk.write("pay.csv", "name,pay\nAda,1")
    async with agents.session() as foundry:
        owned = await foundry.ask("desk", "refund A1", caller=ADA)
    async with agents.session() as foundry:
        foundry._connection = replace(foundry.connection, store_url="")  # an emulator has one
        id = (await foundry.ask("front", "count B1")).conversation_id
        refused = [
            await foundry.ask("desk", "Hi", caller=ADA),
            await foundry.ask("desk", "Hi", conversation=id, caller=ADA),
            await foundry.ask("desk", "Hi", conversation=id, attach=[table]),
            await foundry.ask("desk", "refund B2", conversation=id),
            await foundry.ask("desk", "Hi", conversation=owned.conversation_id),
            await foundry.resume(owned.conversation_id, approve=True, caller=ADA),
        ]
        assert [result.last_error.code for result in refused] == ["no_state_store"] * 6
        assert "existing-project.bicep" in refused[0].hint
        assert (await foundry.ask("desk", "count B3", conversation=id)).text == "Heard: Counted."
        assert roles(http, id).count("user") == 3
        await foundry.delete_conversation(id)
    assert (desk.ran(), agents.emulator.store.files.count()) == (["B1", "B3"], 0)
    async with agents.session() as foundry:
        done = await foundry.resume(owned.conversation_id, approve=True, caller=ADA)
    assert done.text == "Heard: Refunded A1."


@pytest.mark.slow
async def test_what_is_imported_once_a_project_with_a_local_app_is_open(project):
    """An app's thread must not be the one to import httpx, which openai looks for meanwhile."""
    project.write("pyproject.toml", LOCAL_APP)
    modules = project.run(sys.executable, "-c", LIST_MODULES).stdout.split()
    assert "httpx" in modules
    assert "foundry_agents.releases.manager" not in modules
