"""Who may call the emulator, what it refuses, and how it answers malformed requests."""

import copy
import json
import random

import pytest

PROMPT = {"kind": "prompt", "model": "test-model"}
ODD_VALUES = [
    *(None, True, -1, 2**70, 1.5, "", "x", "\x00", "[doc1]"),
    *([], [None], [[]], [{}], {}, {"type": []}, {"type": "x"}, {"$ref": 1}),
]
NOT_JSON = (b"{", b"\xff", b'{"input": "\\ud800"}', b"[" * 5000, b'{"input": NaN}')
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "enum": ["Oslo"]},
        "n": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/a"}}]},
    },
    "required": ["city"],
    "$defs": {"a": {"type": "integer"}},
}
ITEMS = [
    {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_text", "text": "City: Oslo, n: 3"}],
    },
    {"type": "function_call", "call_id": "c", "name": "file_search", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c", "output": '[{"a": 1}]'},
    {
        "type": "file_search_call",
        "queries": ["a"],
        "role": "x",
        "approve": False,
        "approval_request_id": [],
    },
]
CALL = {"id": "c", "type": "function", "function": {"name": "get_city", "arguments": "{}"}}
CHAT = {
    "model": "test-model",
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "City: Oslo, n: 3"}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "Oslo"},
    ],
    "tools": [{"type": "function", "function": {"name": "get_city"}}],
    "tool_choice": {"type": "function", "function": {"name": "get_city"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}},
    "stop": ["x"],
    "max_tokens": 5,
}


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        (
            "/agents/a/versions",
            {"definition": PROMPT | {"tools": [{"type": "bing_grounding"}]}},
            "bing_grounding",
        ),
        ("/agents/a/versions", {"definition": {"kind": "hosted"}}, "hosted agents"),
        ("/agents/a/versions", {"definition": PROMPT | {"skills": []}}, "skills"),
        (
            "/openai/v1/responses",
            {"model": "test-model", "tools": [{"type": "image_generation"}]},
            "image_generation",
        ),
        ("/openai/v1/responses", {"agent": {"name": "a"}}, "agent"),
        ("/openai/v1/chat/completions", CHAT | {"logit_bias": {"1": 1}}, "logit_bias"),
        ("/openai/v1/chat/completions", CHAT | {"n": 2}, "n: "),
        ("/toolboxes/t/versions", {}, "/toolboxes/t/versions"),
    ],
)
def test_the_rest_is_refused_by_name(api, path, body, named):
    response = api.post(path, json=body)
    assert response.status_code == 400
    assert named in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.test"}, 403),
        ({"Host": "localhost.rebound.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Authorization": ""}, 401),
    ],
)
def test_foreign_callers_are_refused(api, headers, status):
    assert api.get("/agents", headers=headers).status_code == status


@pytest.mark.slow
def test_bodies_have_a_limit(api):
    megabyte = b" " * 2**20
    assert api.post("/openai/v1/responses", content=iter([megabyte] * 71)).status_code == 413
    assert api.post("/openai/v1/responses", content=megabyte * 70 + b" ").status_code == 413


def mutations(value):
    """Every copy of `value` with one part replaced by something odd, or removed."""
    yield from ODD_VALUES
    keys = []
    if isinstance(value, dict):
        keys = list(value)
    elif isinstance(value, list):
        keys = range(len(value))
    for key in keys:
        for changed in mutations(value[key]):
            mutant = copy.copy(value)
            mutant[key] = changed
            yield mutant
        mutant = copy.copy(value)
        del mutant[key]
        yield mutant


def tools_of_each_kind(store, closed_url):
    parameter = {"name": "city", "in": "path", "required": True, "schema": {"type": "string"}}
    spec = {
        "openapi": "3.1.0",
        "info": {"title": "Cities", "version": "1"},
        "servers": [{"url": closed_url}],
        "paths": {"/a/{city}": {"get": {"operationId": "getCity", "parameters": [parameter]}}},
    }
    ranking = {"score_threshold": 0}
    return [
        {"type": "function", "name": "get_city", "parameters": SCHEMA, "strict": False},
        {"type": "file_search", "vector_store_ids": [store], "ranking_options": ranking},
        {"type": "openapi", "openapi": {"name": "a", "spec": spec, "auth": {"type": "anonymous"}}},
    ]


def sound_requests(store, file, conversation, closed_url):
    tools = tools_of_each_kind(store, closed_url)
    question = {"model": "test-model", "input": "Which city is in Oslo? n: 3"}
    text = {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA, "strict": False}}
    reference = {"type": "agent_reference", "name": "a"}
    responses = [
        *(question | {"tools": [tool]} for tool in tools),
        question | {"text": text, "tool_choice": "auto", "include": ["a"]},
        question | {"input": ITEMS, "tools": tools[1:2]},
        {"agent_reference": reference, "conversation": {"id": conversation}},
    ]
    definition = PROMPT | {"structured_inputs": {"a": {"required": True}}}
    rule = {"type": "FixedRatio", "agent_version": "1", "traffic_percentage": 100}
    pin = {"version_selector": {"version_selection_rules": [rule]}}
    stores = "/openai/v1/vector_stores"
    return [
        ("POST", "/agents/a/versions", {"definition": definition, "metadata": {"a": "b"}}),
        ("PATCH", "/agents/a", {"agent_endpoint": pin}),
        *(("POST", "/openai/v1/responses", body) for body in responses),
        ("POST", "/openai/v1/chat/completions", CHAT),
        ("POST", f"/openai/v1/conversations/{conversation}/items", {"items": ITEMS}),
        ("POST", f"{stores}/{store}/file_batches", {"file_ids": [file], "attributes": {"a": 1}}),
        ("POST", f"{stores}/{store}/search", {"query": ["a"], "max_num_results": 1}),
        ("POST", stores, {"expires_after": {"anchor": "last_active_at", "days": 1}}),
    ]


@pytest.mark.parametrize("tries", [40, pytest.param(450, marks=pytest.mark.slow)])
def test_a_malformed_request_gets_4xx_and_never_500(api, closed_url, tries):
    store = api.indexed_store(a="City text.")
    conversation = api.post("/openai/v1/conversations", json={}).json()["id"]
    broke = []
    statuses = set()
    for method, path, body in sound_requests(store, api.upload("b.md"), conversation, closed_url):
        mutants = list(mutations(body))
        for mutant in [body, *random.Random(0).sample(mutants, min(len(mutants), tries))]:
            response = api.request(method, path, json=mutant, headers={"Connection": "close"})
            statuses.add(response.status_code)
            if response.status_code >= 500:
                broke.append(json.dumps(mutant))
        for raw in NOT_JSON:
            assert api.request(method, path, content=raw).status_code == 400
    assert broke == [], "\n".join(broke)
    assert {200, 400, 404} <= statuses
    assert api.get(f"/openai/v1/conversations/{conversation}/items").status_code == 200


@pytest.mark.parametrize("query", [{"limit": 0}, {"limit": "x"}, {"order": "up"}, {"after": "no"}])
def test_a_malformed_query_is_refused(api, query):
    refused = api.get("/agents", params=query)
    assert refused.status_code == 400
    assert "api-version" not in refused.text


@pytest.mark.parametrize(
    "kind", ["multipart/form-data", "multipart/form-data; boundary=x", "text/plain"]
)
def test_a_malformed_upload_is_refused(api, kind):
    refused = api.post("/openai/v1/files", content=b"--x\r\njunk", headers={"Content-Type": kind})
    assert refused.status_code == 400


def test_paging_both_ways_past_a_deleted_cursor(api):
    for name in "abcde":
        api.add_version(name)
    api.delete("/agents/c")

    def page(**query):
        return "".join(agent["id"] for agent in api.get("/agents", params=query).json()["data"])

    assert page(after="c") == "ba"
    assert page(after="c", order="asc") == "de"
    assert page(before="b", limit=1) == "d"
    assert page(kind="hosted") == ""
