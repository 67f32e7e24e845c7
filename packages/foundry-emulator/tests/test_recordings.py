"""Replay traffic recorded from Azure, and compare status, keys, types and event order.

Where a recording lacks its request, a request is written here from the recording's note.
"""

import pytest

from foundry_emulator import Call, Server
from support.replay import Replay, differences
from support.servers import document, operation, serve
from weather_api.app import app as weather

RATE_LIMITS = [
    f"x-ratelimit-{what}-{unit}"
    for what in ("limit", "remaining", "renewalperiod", "reset")
    for unit in ("requests", "tokens")
]
# The emulator has no quota to report.
MISSING_HEADERS = [
    f"header {name} is missing"
    for name in ("api-supported-versions", "openai-processing-ms", *RATE_LIMITS)
]


@pytest.fixture(autouse=True)
def recorded_deployments(emulator):
    emulator.deployments += ["sanitized-model-deployment-name", "gpt-4.1", "gpt-4o"]


def replay_agents(replay):
    replay.agent("MyAgent1", 2)
    replay.agent("MyAgent2")
    unchanged = replay.file["agents"][7]["request"]
    replay.http.post("/agents/TestPromptAgentFromDotnet/versions", json=unchanged)
    answers = [replay.send("agents", number) for number in range(8)]
    assert answers[7]["version"] == "1"
    replay.send("deployments", 0)


def replay_errors(replay, emulator, script, openapi):
    api = replay.http
    replay.send("errors", 0)
    replay.send("errors", 1)
    replay.agent("DisableEnableTestAgent")
    api.post("/agents/DisableEnableTestAgent:disable")
    replay.send("errors", 2)
    replay.send("errors", 3)
    replay.send("errors", 4, [api.indexed_store(), api.upload("a.csv")])

    ask = replay.agent("api", tools=[openapi])
    script(Call("api_get"), Call("api_get"))
    emulator.faults.inject("rate_limit_after_tool")
    replay.send("errors", 5, json=ask)
    emulator.faults.inject("hung_api")
    emulator.tool_timeout = 0.1
    replay.send("errors", 6, json=ask)
    emulator.tool_timeout = 30


def replay_conversations(replay, script):
    replay.agent("MyAgent")
    replay.agent("PromptAgentEndpointTestAgent")
    script("Paris.", "6")
    id = replay.send("conversations", 0)["id"]
    replay.send("conversations", 1, [id])
    replay.send("conversations", 2, [id])
    replay.send("conversations", 4, [replay.send("conversations", 3)["id"]])
    id = replay.conversation("first", "second")
    item = replay.send("conversations", 5, [id])["data"][0]
    replay.send("conversations", 6, [id, item["id"]])
    replay.send("conversations", 7, [id])


def replay_file_search(replay, script):
    store = replay.send("file_search", 0)["id"]
    form = {"data": {"purpose": "assistants"}, "files": {"file": ("a.md", b"Contoso")}}
    file = replay.send("file_search", 1, **form)["id"]
    replay.send("file_search", 2, [store, file])
    replay.send("file_search", 3, [store, file])
    ask = replay.agent("MyAgent", tools=[{"type": "file_search", "vector_store_ids": [store]}])
    search = Call("file_search", {"query": "Contoso"})
    script(search, "It is[doc1].", search, "It is[doc1].")
    id = replay.conversation()
    replay.send("file_search", 4, [id])
    replay.send("file_search", 5, [id], pick=lambda page: {"data": page["data"][1:2]})
    replay.send("streams", 0, json=ask | {"stream": True, "tool_choice": "required"})


def replay_tools(replay, script, openapi, mcp):
    get = Call("api_get")
    script(get, get, "Done.", get, "Done.", get, "Done.", Call("f"))
    ask = replay.agent("api", tools=[openapi])
    replay.send("tools", 0, json=ask)
    replay.send("tools", 1, json=ask)
    replay.send("streams", 2, json=ask | {"stream": True})
    ask = replay.agent("f", tools=[{"type": "function", "name": "f"}])
    replay.send("streams", 1, json=ask | {"stream": True})

    event = {"name": "Fair", "date": "2025-11-07", "participants": []}
    script(Call("w_warmest_city"), "Done.", event)
    first = replay.send("tools", 2, json=replay.agent("cs-e2e-tests-client", tools=[mcp]))
    replay.send("tools", 3, [first["id"], first["output"][1]["id"]])
    replay.agent("TestPromptAgentFromDotnet")
    replay.send("tools", 4)
    replay.send("tools", 5, [replay.conversation("A fair")])


@pytest.mark.slow
def test_the_emulator_answers_as_azure_did(api, emulator, script):
    replay = Replay(api, "recordings")
    with serve(lambda request, body: {"ok": True}) as service, Server(weather) as mcp_server:
        spec = document({"/a": {"get": operation("get")}}, servers=[{"url": service.url}])
        described = {"name": "api", "spec": spec, "auth": {"type": "anonymous"}}
        openapi = {"type": "openapi", "openapi": described}
        mcp = {"type": "mcp", "server_label": "w", "server_url": f"{mcp_server.url}/mcp"}
        replay_agents(replay)
        replay_errors(replay, emulator, script, openapi)
        replay_conversations(replay, script)
        replay_file_search(replay, script)
        replay_tools(replay, script, openapi, mcp)

    assert len(replay.compared) == sum(map(len, replay.file.values())) == 39
    assert replay.unexplained() == {"conversations 4": MISSING_HEADERS}
    assert list(replay.compared.values()).count([]) == 30


def test_pins_metadata_and_batches_are_as_on_azure(api, script):
    replay = Replay(api, "recordings-2")
    script("6", "Done.", "No news.")
    replay.agent("PromptAgentEndpointTestAgent", 2)
    replay.send("releasing", 0)
    answer = replay.send("releasing", 1, [replay.conversation("2 + 2")])
    assert answer["agent_reference"]["version"] == "1"

    assert replay.send("releasing", 2)["metadata"] == {"test_metadata": "yes"}
    changed = replay.send("releasing", 3, [replay.conversation()])
    assert changed["metadata"] == {"new_test_value": "yes"}

    store, _ = (api.get(api.new_store(name="same")).json()["id"] for _ in range(2))
    assert replay.send("releasing", 4, [store])["metadata"] == {"environment": "test"}
    assert replay.send("releasing", 5)["data"][-1]["metadata"] == {"environment": "test"}
    replay.send("releasing", 6, [store, api.upload("a.md")])

    # Of these two, what only a real model gives is left out: reasoning, and computer use.
    image, news = (exchange["response"] for exchange in replay.file["releasing"][7:])
    image |= {"output": [], "tools": []}
    news["output"] = [item for item in news["output"] if item["type"] != "reasoning"]
    replay.agent("MyAgent")
    assert replay.send("releasing", 7)["truncation"] == "auto"
    replay.agent("sdk-test-agent")
    assert replay.send("releasing", 8)["output"][-1]["phase"] == "final_answer"

    assert len(replay.compared) == len(replay.file["releasing"])
    assert replay.unexplained() == {
        # A later recording of an agent lacks this key.
        "releasing 0": [".agent_endpoint.authorization_schemes[].isolation_key_source is missing"],
        "releasing 1": MISSING_HEADERS,
    }
    assert list(replay.compared.values()).count([]) == 7


@pytest.mark.parametrize("ours", [{"id": 1}, {}, {"id": "a", "more": 1}, {"id": None}])
def test_the_comparison_can_fail(ours):
    assert differences({"id": "a"}, ours, partial=False)
