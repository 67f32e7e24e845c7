"""Foundry: agents and their versions, conversations, responses, files and vector stores."""

import json
from typing import Any
from uuid import uuid4

import openai
import pytest
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError

from ..json_values import Json
from ..project.agent import as_template
from .harness import CITY, FUNCTION, Service

# What a service might drop or round: false, an empty text, a fraction.
ECHOED: dict[str, Json] = {
    "function": {"tools": [FUNCTION]},
    "temperature": {"temperature": 0.1, "top_p": 0.3},
    "output": {"text": {"format": {"type": "json_schema", "name": "Place", "schema": CITY}}},
    "web search": {
        "tools": [{"type": "web_search", "filters": {"allowed_domains": ["a.example"]}}]
    },
    "code interpreter": {
        "tools": [
            {"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["{{a}}"]}}
        ],
        "structured_inputs": {"a": {"required": False, "default_value": ""}},
    },
}


# Agents, their versions, and deployments


async def test_only_a_changed_definition_makes_a_version(service: Service) -> None:
    assert await service.version() == "1"
    assert await service.version() == "1"
    assert await service.version(instructions="Other.") == "2"
    listed = service.project.agents.list_versions(service.name, limit=1)
    assert [found.version async for found in listed] == ["2", "1"]
    await service.project.agents.delete_version(service.name, "2")
    assert (await service.project.agents.get(service.name)).versions.latest.version == "1"


async def test_an_earlier_definition_makes_a_new_version(service: Service) -> None:
    await service.version()
    await service.version(instructions="Other.")
    assert await service.version() == "3"
    assert (await service.respond(input="Hello")).agent_reference["version"] == "3"


async def test_a_reference_gets_the_version_that_it_names(service: Service) -> None:
    await service.version()
    await service.version(instructions="Other.")
    reference = {"type": "agent_reference", "name": service.name, "version": "1"}
    response = await service.respond({"agent_reference": reference}, input="Hello")
    assert (response.agent_reference["version"], response.instructions) == ("1", "Be brief.")


async def test_a_disabled_agent_refuses_a_reference_and_keeps_all_else(service: Service) -> None:
    await service.version()
    before = (await service.project.agents.get(service.name)).as_dict()
    for _ in range(2):  # a request may be repeated
        await service.project.agents.disable(service.name)
    assert (await service.project.agents.get(service.name)).as_dict()["state"] == "disabled"
    with pytest.raises(openai.PermissionDeniedError) as refusal:
        await service.respond(input="Hello")
    assert refusal.value.code == "AgentDisabled"
    assert await service.version(instructions="Other.") == "2"

    for _ in range(2):
        await service.project.agents.enable(service.name)
    after = (await service.project.agents.get(service.name)).as_dict()
    assert after["instance_identity"] == before["instance_identity"]
    assert (await service.respond(input="Hello")).agent_reference["version"] == "2"


async def test_a_version_keeps_its_metadata(service: Service) -> None:
    definition = {"kind": "prompt", "model": service.model}
    body = {"definition": definition, "metadata": {"digest": "a" * 64}}
    await service.project.agents.create_version(service.name, body=body)
    version = await service.project.agents.get_version(service.name, "1")
    assert version.metadata == body["metadata"]


@pytest.mark.parametrize("settings", ECHOED.values(), ids=ECHOED.keys())
async def test_a_definition_comes_back_as_sent(service: Service, settings: Json) -> None:
    await service.version(**settings)
    agent = (await service.project.agents.get(service.name)).as_dict()
    sent = {"kind": "prompt", "model": service.model, "instructions": "Be brief.", **settings}
    assert agent["versions"]["latest"]["definition"] == sent
    assert await service.version(**settings) == "1"


async def test_bad_and_unknown_names(service: Service) -> None:
    with pytest.raises(ResourceNotFoundError):
        await service.project.agents.get(service.name)
    with pytest.raises(HttpResponseError, match="invalid_parameters"):
        await service.project.agents.create_version(
            "a_b", body={"definition": {"kind": "prompt", "model": service.model}}
        )


async def test_the_endpoint_follows_its_pin_and_its_switch(service: Service) -> None:
    await service.version()
    await service.version(instructions="Other.")
    rule = {"type": "FixedRatio", "agent_version": "1", "traffic_percentage": 100}
    async with service.project.get_openai_client(agent_name=service.name) as endpoint:
        assert (await endpoint.responses.create(input="Hello")).agent_reference["version"] == "2"
        pin = {"agent_endpoint": {"version_selector": {"version_selection_rules": [rule]}}}
        await service.project.agents.update_details(service.name, body=pin)
        raw = await endpoint.responses.with_raw_response.create(input="Hello")
        assert raw.headers["x-agent-version-resolution"] == "pinned"
        assert raw.headers["x-agent-version-resolved"] == "1"
        await service.project.agents.disable(service.name)
        with pytest.raises(
            openai.PermissionDeniedError, check=lambda error: error.code == "AgentDisabled"
        ):
            await endpoint.responses.create(input="Hello")
        await service.project.agents.enable(service.name)
        assert (await endpoint.responses.create(input="Hello")).status == "completed"


async def test_a_loose_schema_and_an_unknown_deployment_are_refused(service: Service) -> None:
    # Whether the service objects on creation or on first use is not known, so either passes.
    loose = FUNCTION | {"parameters": CITY | {"additionalProperties": True}}
    definitions: dict[str, Json] = {
        "invalid_function_parameters": {"tools": [loose]},
        "DeploymentNotFound": {"model": "no-such-deployment"},
    }
    for code, definition in definitions.items():
        with pytest.raises((HttpResponseError, openai.APIStatusError)) as refusal:
            await service.version(**definition)
            await service.respond(input="Hello")
        error: Any = refusal.value
        assert error.response.json()["error"]["code"] == code


async def test_the_deployment_is_listed(service: Service) -> None:
    assert service.model in [
        deployment.name async for deployment in service.project.deployments.list()
    ]
    assert (await service.project.deployments.get(service.model)).type == "ModelDeployment"


# Conversations and responses


async def test_conversation_items_list_newest_first_in_pages(service: Service) -> None:
    id = await service.conversation("one", "two", "three")
    items = [item async for item in service.openai.conversations.items.list(id, limit=2)]
    assert [item.content[0].text for item in items] == ["three", "two", "one"]
    await service.openai.conversations.items.delete(items[0].id, conversation_id=id)
    assert len((await service.openai.conversations.items.list(id)).data) == 2


async def test_a_response_needs_no_input_and_joins_its_conversation(service: Service) -> None:
    await service.version()
    id = await service.conversation("Hello")
    response = await service.respond(conversation=id)
    newest = (await service.openai.conversations.items.list(id)).data[0]
    assert (newest.role, newest.id) == ("assistant", response.output[-1].id)


async def test_a_listed_item_names_its_response(service: Service) -> None:
    await service.version()
    id = await service.conversation("Hello")
    response = await service.respond(conversation=id)
    *_, question = listed = (await service.openai.conversations.items.list(id)).data
    assert _response_of(listed[0].to_dict(warnings=False)) == response.id
    assert _response_of(question.to_dict(warnings=False)) is None


def _response_of(item: Json) -> Any:
    """The spec has the first form, and recordings the second. Either will do."""
    author = item.get("created_by")
    return item.get("response_id") or (
        author.get("response_id") if isinstance(author, dict) else None
    )


async def test_a_conversation_keeps_the_metadata_of_its_creation(service: Service) -> None:
    made = await service.openai.conversations.create(metadata={"owner": "a" * 64})
    found = await service.openai.conversations.retrieve(made.id)
    await service.openai.conversations.delete(made.id)
    assert found.metadata == {"owner": "a" * 64}
    with pytest.raises(openai.NotFoundError):
        await service.openai.conversations.retrieve(made.id)


async def test_a_response_has_a_time_and_can_be_deleted_with_its_input(service: Service) -> None:
    await service.version()
    id = await service.conversation()
    response = await service.respond(conversation=id, input="Hello")
    started = (await service.openai.conversations.retrieve(id)).created_at
    found = await service.openai.responses.retrieve(response.id)
    assert found.created_at == pytest.approx(started, abs=120)
    await service.openai.responses.delete(response.id)
    with pytest.raises(openai.NotFoundError):
        await service.openai.responses.retrieve(response.id)
    with pytest.raises(openai.NotFoundError):
        await service.openai.responses.input_items.list(response.id)


@pytest.mark.parametrize(
    "setting", [{"tools": [FUNCTION]}, {"instructions": "No."}, {"temperature": 1}, {"top_p": 1}]
)
async def test_settings_are_refused_beside_an_agent(service: Service, setting: Json) -> None:
    await service.version()
    with pytest.raises(openai.BadRequestError) as refusal:
        await service.respond(input="Hello", **setting)
    assert (refusal.value.code, refusal.value.param) == ("invalid_payload", *setting)


async def _open_call(service: Service) -> tuple[str, Any]:
    """A conversation that ends in a call without an output, and that call."""
    await service.version(tools=[FUNCTION])
    id = await service.conversation("What is the population in Oslo?")
    call = (await service.respond(conversation=id, tool_choice="required")).output[-1]
    assert json.loads(call.arguments)["city"].startswith("Oslo")
    return id, call


def _output(call_id: str, text: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": text}


async def test_an_open_call_blocks_its_conversation(service: Service) -> None:
    id, _ = await _open_call(service)
    with pytest.raises(openai.BadRequestError, match="No tool output found"):
        await service.respond(conversation=id, input="Well?")


async def test_an_open_call_can_be_answered_by_adding_an_item(service: Service) -> None:
    id, call = await _open_call(service)
    await service.openai.conversations.items.create(id, items=[_output(call.call_id, "717")])
    assert "717" in (await service.respond(conversation=id)).output_text


async def test_an_open_call_can_be_deleted_with_the_rest_of_its_response(service: Service) -> None:
    id, _ = await _open_call(service)
    *made, _ = (await service.openai.conversations.items.list(id)).data
    for item in made:
        await service.openai.conversations.items.delete(item.id, conversation_id=id)
    assert (await service.respond(conversation=id)).status == "completed"


async def test_a_clients_own_call_and_output_can_be_added_later(service: Service) -> None:
    id, call = await _open_call(service)
    waiting = _output(call.call_id, "The call waits for a person's approval.")
    await service.openai.conversations.items.create(id, items=[waiting])
    own_id = f"call_{uuid4().hex[:24]}"
    own = {
        "type": "function_call",
        "call_id": own_id,
        "name": call.name,
        "arguments": call.arguments,
    }
    await service.openai.conversations.items.create(id, items=[own, _output(own_id, "717")])
    response = await service.respond(conversation=id)
    assert "717" in response.output_text
    listed = (await service.openai.conversations.items.list(id, order="asc")).data
    kept = [item.type for item in listed if item.to_dict(warnings=False).get("call_id") == own_id]
    assert kept == ["function_call", "function_call_output"]


async def test_tool_choice_none(service: Service) -> None:
    await service.version(tools=[FUNCTION])
    response = await service.respond(input="What is the population in Oslo?", tool_choice="none")
    assert response.output[-1].type == "message"


async def test_structured_inputs_and_output(service: Service) -> None:
    text = {"format": {"type": "json_schema", "name": "Place", "schema": CITY}}
    await service.version(
        instructions="City: {{city}}", structured_inputs={"city": {"required": True}}, text=text
    )
    response = await service.respond(
        {"structured_inputs": {"city": "Bergen"}}, input="Which city were you given?"
    )
    assert json.loads(response.output_text) == {"city": "Bergen"}
    assert response.text.format.strict is True


async def test_braces_reach_the_model_through_the_defaults_of_inputs(service: Service) -> None:
    written = r"Greet {{customer}}. Keep {{#if a}}, {{{b}}}, \{{c}} and {{} as they are."
    instructions, inputs = as_template(written)
    await service.version(instructions=instructions, structured_inputs=inputs)
    assert (await service.respond(input="Hello")).instructions == written


# Files, vector stores and file search


async def test_file_search_streams_and_cites(service: Service) -> None:
    store = await service.store()
    file = await service.upload("codes.md", b"The code for quince is 673.")
    batch = await service.openai.vector_stores.file_batches.create_and_poll(store, file_ids=[file])
    assert batch.file_counts.completed == 1
    await service.version(tools=[{"type": "file_search", "vector_store_ids": [store]}])
    stream = await service.respond(
        input="What is the code for quince?", tool_choice="required", stream=True
    )
    events = [event async for event in stream]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [events[n].type for n in (0, 1, -1)] == [
        "response.created",
        "response.in_progress",
        "response.completed",
    ]
    (part,) = events[-1].response.output[-1].content
    assert part.text == "".join(
        event.delta for event in events if event.type == "response.output_text.delta"
    )
    assert "673" in part.text
    assert part.annotations[0].filename == "codes.md"


async def test_a_store_keeps_its_metadata_and_refuses_csv(service: Service) -> None:
    store = await service.store()
    await service.openai.vector_stores.update(store, metadata={"owner": "tests", "digest": "1"})
    assert (await service.openai.vector_stores.retrieve(store)).metadata == {
        "owner": "tests",
        "digest": "1",
    }
    file = await service.upload("table.csv", b"a,b\n1,2\n")
    assert file in [listed.id async for listed in service.openai.files.list(order="asc")]
    with pytest.raises(
        openai.BadRequestError, check=lambda error: error.code == "unsupported_file"
    ):
        await service.openai.vector_stores.files.create(store, file_id=file)
