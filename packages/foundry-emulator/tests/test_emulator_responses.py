"""Agents and responses: which version answers, and what a request's parameters change."""

import asyncio
import json
import time

import httpx2
import pytest
from mcp.server import MCPServer

from foundry_emulator import Call, Server

FUNCTIONS = [{"type": "function", "name": name} for name in ("first", "second")]
BY_REFERENCE = {"agent_reference": {"type": "agent_reference", "name": "a"}}


def kinds(response):
    return [item["type"] for item in response["output"]]


def test_only_a_changed_definition_makes_a_version(api):
    first = api.add_version("a", "Old words.", instructions="Help.")
    assert api.add_version("a", "New words.", instructions="Help.") == first
    assert api.add_version("a", "New words.", instructions="Help more.")["version"] == "2"
    assert api.add_version("a", instructions="Help.")["version"] == "3"


def test_a_pin_holds_the_endpoint_but_not_a_reference(api):
    api.add_version("a", instructions="One.")
    rule = {"type": "FixedRatio", "agent_version": "1", "traffic_percentage": 100}
    pin = {"agent_endpoint": {"version_selector": {"version_selection_rules": [rule]}}}
    api.patch("/agents/a", json=pin).raise_for_status()
    api.add_version("a", instructions="Two.")
    pinned = api.post("/agents/a/endpoint/protocols/openai/responses", json={"input": "Hi"})
    assert pinned.json()["instructions"] == "One."
    assert api.respond(input="Hi", **BY_REFERENCE).json()["instructions"] == "Two."


@pytest.mark.parametrize(("model", "status"), [("", 200), ("test-model", 200), ("other", 400)])
def test_beside_an_agent_the_model_is_empty_or_the_agents(api, model, status):
    api.add_version("a")
    assert api.respond(input="Hi", model=model, **BY_REFERENCE).status_code == status


def test_the_parameters_of_other_clients_are_accepted_and_repeated(api):
    api.add_version("a")
    given = {
        "max_tool_calls": 3,
        "parallel_tool_calls": False,
        "prompt_cache_key": "k",
        "prompt_cache_retention": "24h",
        "safety_identifier": "s",
        "top_logprobs": 2,
        "truncation": "auto",
        "user": "ada",
    }
    response = api.respond(input="Hi", service_tier="auto", **given, **BY_REFERENCE).json()
    assert {key: response.get(key) for key in given} == given


@pytest.mark.parametrize(("parallel", "made"), [(True, ["first", "second"]), (False, ["first"])])
def test_parallel_calls_can_be_turned_off(api, script, parallel, made):
    script([Call("first"), Call("second")])
    response = api.respond(input="Go", tools=FUNCTIONS, parallel_tool_calls=parallel).json()
    assert [item["name"] for item in response["output"]] == made


def test_the_model_gets_only_the_allowed_tools(api, script):
    api.add_version("a", tools=FUNCTIONS)
    model = script(Call("second"), "Done.")
    choice = {"type": "allowed_tools", "mode": "required", "tools": FUNCTIONS[1:]}
    api.respond(input="Go", tool_choice=choice, **BY_REFERENCE).raise_for_status()
    api.respond(input="Go", **BY_REFERENCE).raise_for_status()
    offered = [([tool.name for tool in p.tools], p.tool_required) for p in model.prompts]
    assert offered == [(["second"], True), (["first", "second"], False)]


def test_the_services_calls_can_be_limited(api, script):
    search = Call("file_search", {"query": "jam"})
    script([search, search], "Done.")
    tools = [{"type": "file_search", "vector_store_ids": [api.indexed_store(a="Jam.")]}]
    response = api.respond(input="Go", tools=tools, max_tool_calls=1).json()
    assert kinds(response) == ["file_search_call", "message"]


def test_an_answer_is_cut_at_its_limit_of_tokens(api, script):
    script("word " * 100)
    response = api.respond(input="Go", max_output_tokens=16).json()
    assert response["status"] == "incomplete"
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}
    assert len(response["output"][0]["content"][0]["text"]) == 64


@pytest.mark.parametrize("approve", [True, False])
def test_the_service_side_mcp_tool_waits_for_approval(api, approve):
    weather = MCPServer("weather", log_level="CRITICAL")

    @weather.tool()
    def get_warmest_city() -> str:
        """The city that is warmest."""
        return "New York"

    with Server(weather.streamable_http_app()) as server:
        address = {"server_url": f"{server.url}/mcp", "authorization": "s3cret"}
        tools = [{"type": "mcp", "server_label": "w", **address}]
        first = api.respond(input="Which city is warmest?", tools=tools).json()
        assert kinds(first) == ["mcp_list_tools", "mcp_approval_request"]
        assert "s3cret" not in json.dumps(first)

        again = {"tools": tools, "previous_response_id": first["id"]}
        assert "do not have an approval" in api.respond(input="Well?", **again).text
        answer = {
            "type": "mcp_approval_response",
            "approval_request_id": first["output"][1]["id"],
            "approve": approve,
        }
        second = api.respond(input=[answer], **again).json()
        assert kinds(second) == (["mcp_call", "message"] if approve else ["message"])
        assert ("New York" in second["output"][-1]["content"][0]["text"]) == approve
    assert api.respond(input="Which city is warmest?", tools=tools).status_code == 424


def test_background_responses_finish_or_are_cancelled(api, emulator):
    path = "/openai/v1/responses/" + api.respond(input="Hi", background=True).json()["id"]
    while api.get(path).json()["status"] == "in_progress":
        time.sleep(0.01)
    assert api.get(path).json()["status"] == "completed"

    emulator.faults.model_latency = 600
    path = "/openai/v1/responses/" + api.respond(input="Hi", background=True).json()["id"]
    assert api.post(f"{path}/cancel").json()["status"] == "cancelled"


class Gate:
    """A model that answers nobody until a number of questions wait for it."""

    def __init__(self, expected):
        self.barrier = asyncio.Barrier(expected)

    def name(self, deployment):
        return "gate"

    async def respond(self, prompt):
        await self.barrier.wait()
        yield prompt.messages[-1]["content"]


@pytest.mark.slow
def test_200_streams_are_served_at_once(api, emulator):
    emulator.model = Gate(200)

    async def ask_all():
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        options = {"base_url": api.base_url, "headers": api.headers, "limits": limits}
        async with httpx2.AsyncClient(timeout=60, trust_env=False, **options) as client:
            bodies = [{"model": "test-model", "input": f"q{n}", "stream": True} for n in range(200)]
            asked = [client.post("/openai/v1/responses", json=body) for body in bodies]
            return await asyncio.gather(*asked)

    for number, stream in enumerate(asyncio.run(ask_all())):
        last = json.loads(stream.text.rpartition("data: ")[2])
        assert last["response"]["output"][0]["content"][0]["text"] == f"q{number}"


def test_hanging_up_on_a_stream_cancels_the_response(api, emulator):
    emulator.model = gate = Gate(2)
    body = {"model": "test-model", "input": "Hi", "stream": True}
    with api.stream("POST", "/openai/v1/responses", json=body):
        while gate.barrier.n_waiting == 0:
            time.sleep(0.01)
    while gate.barrier.n_waiting == 1:
        time.sleep(0.01)
    assert emulator.store.responses.count() == 0


def test_instructions_are_a_template(api):
    assert api.respond(input="Go", instructions="Dear {{name}},").json()["instructions"] == "Dear ,"
    assert api.respond(input="Go", instructions="Dear {{#if name}}").status_code == 400
