"""Responses: what a request means, carrying it out, and what can be done with a stored one."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from ..definitions import check_definition, fill_inputs
from ..emulator import Emulator
from ..engine import Engine
from ..errors import ApiError, StorageError, invalid, unsupported
from ..fault_injection import Fault
from ..hosted import NEVER_RUN, is_hosted
from ..items import (
    accept,
    check_containers,
    check_outputs_are_in_time,
    check_pairs,
    check_reasoning,
    public,
)
from ..models import Model
from ..output import Output
from ..store import Json, Store, dump
from ..streaming import EventStream
from ..wire import Body, Metadata, json_response, new_id, page, read, without_nulls
from . import Routes
from .conversations import find_conversation, included

# An agent's definition holds these, so a request may give them only when it names no agent.
AGENT_SETTINGS = ("tools", "instructions", "temperature", "top_p", "text", "reasoning")
# A response repeats these as they were given.
ECHOED = {
    "background",
    "max_output_tokens",
    "max_tool_calls",
    "metadata",
    "parallel_tool_calls",
    "previous_response_id",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
    "top_logprobs",
    "truncation",
    "user",
}


class Reference(Body):
    """The agent to ask. Without a version, the latest answers."""

    type: Literal["agent_reference"]
    name: str
    version: str | None = None


class Conversation(Body):
    """The longer way to name a conversation."""

    id: str


class AllowedTools(Body):
    """A `tool_choice` that leaves the model some of its tools."""

    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"]
    tools: list[dict[str, str]]

    def allows(self, tool: Json) -> bool:
        """Whether an entry, such as a type with a function's name, describes this tool."""
        return any(entry.items() <= tool.items() for entry in self.tools)


class ModelRequest(Body):
    """What the requests for a response and for a chat completion have in common."""

    stream: bool = False
    stream_options: dict[Literal["include_usage", "include_obfuscation"], bool] | None = None
    metadata: Metadata = Field(default_factory=dict)
    parallel_tool_calls: bool = True
    service_tier: Literal["auto", "default", "flex", "scale", "priority"] = "auto"
    top_logprobs: int = Field(default=0, ge=0, le=20)
    prompt_cache_key: str | None = None
    prompt_cache_retention: Literal["in_memory", "in-memory", "24h"] = "in_memory"
    safety_identifier: str | None = None
    user: str | None = None
    # These are checked as part of a definition.
    temperature: Any = None
    top_p: Any = None


class NewResponse(ModelRequest):
    """A request for a response."""

    input: str | list[Json] = Field(default_factory=list)
    agent_reference: Reference | None = None
    conversation: str | Conversation | None = None
    previous_response_id: str | None = None
    structured_inputs: Json = Field(default_factory=dict)
    tool_choice: Literal["auto", "none", "required"] | AllowedTools | dict[str, str] | None = None
    include: list[str] = Field(default_factory=list)
    max_output_tokens: int | None = Field(default=None, ge=16)
    max_tool_calls: int | None = Field(default=None, ge=1)
    truncation: Literal["auto", "disabled"] = "disabled"
    background: bool = False
    store: bool = True
    model: str | None = None
    # These are checked as part of a definition.
    tools: Any = None
    instructions: Any = None
    text: Any = None
    reasoning: Any = None

    @property
    def conversation_id(self) -> str | None:
        """The conversation, in whichever way it was named."""
        if isinstance(self.conversation, Conversation):
            return self.conversation.id
        return self.conversation


@dataclass(frozen=True)
class Answerer:
    """The version of an agent that answers, and the headers that tell of it."""

    version: Json | None
    headers: dict[str, str]


def _resolve_agent(store: Store, given: NewResponse, endpoint_agent: str | None) -> Answerer:
    """Find who answers a request, which may have come to the endpoint of an agent."""
    reference = given.agent_reference
    if endpoint_agent:
        if reference and reference.name != endpoint_agent:
            raise invalid("The reference names another agent than the endpoint.", "agent_reference")
        selector = store.agents.get(endpoint_agent)["agent_endpoint"]["version_selector"]
        number = selector["version_selection_rules"][0]["agent_version"]
        version = _callable_version(store, given, endpoint_agent, number)
        headers = {
            "x-agent-version-resolution": "latest" if number == "@latest" else "pinned",
            "x-agent-version-resolved": version["version"],
        }
        return Answerer(version, headers)
    if reference:
        # A pin belongs to the endpoint, so a reference without a version gets the latest.
        number = reference.version or "@latest"
        return Answerer(_callable_version(store, given, reference.name, number), {})
    return Answerer(None, {})


def _callable_version(store: Store, given: NewResponse, name: str, number: str) -> Json:
    for setting in AGENT_SETTINGS:
        if setting in given.model_fields_set:
            raise invalid("Not allowed when agent is specified.", setting)
    if store.agents.get(name)["state"] == "disabled":
        raise ApiError(403, "AgentDisabled", "This agent is stopped and accepts no requests.")
    if number == "@latest":
        version = store.versions(name).newest()
    else:
        version = store.versions(name).get(f"{name}:{number}")
    if is_hosted(version):
        raise unsupported(NEVER_RUN)
    # Agent Framework sends an empty model with an agent.
    if given.model and given.model != version["definition"]["model"]:
        raise invalid("The model must match the agent's.", "model")
    return version


def _resolve_definition(emulator: Emulator, given: NewResponse, version: Json | None) -> Json:
    """The agent's definition, or one made of the request's settings, with defaults filled in."""
    if version:
        definition = version["definition"]
    else:
        settings = given.model_dump(include={"model", *AGENT_SETTINGS}, exclude_unset=True)
        definition = {"kind": "prompt", **settings}
        check_definition(definition)
    emulator.require_deployment(definition["model"])
    definition = fill_inputs(definition, given.structured_inputs)
    choice = given.tool_choice or definition.get("tool_choice", "auto")
    if isinstance(choice, AllowedTools):
        definition["tools"] = [tool for tool in definition["tools"] if choice.allows(tool)]
        choice = choice.mode
    definition["tool_choice"] = choice
    text = {"verbosity": "medium", **(definition.get("text") or {})}
    text["format"] = text.get("format") or {"type": "text"}
    if text["format"]["type"] == "json_schema":
        text["format"] = {"strict": True, **text["format"]}
    return definition | {"text": text, "parallel_tool_calls": given.parallel_tool_calls}


def _load_history(store: Store, given: NewResponse) -> list[Json]:
    """The items before this request's input, from its conversation or its earlier responses."""
    if given.conversation_id is not None:
        if given.previous_response_id:
            message = "Give either conversation or previous_response_id."
            raise invalid(message, "previous_response_id")
        find_conversation(store, given.conversation_id)
        return store.items(given.conversation_id).all()
    turns = []
    previous_id = given.previous_response_id
    while previous_id:
        response = store.responses.get(previous_id)
        turns.append(store.inputs(previous_id).all() + response["output"])
        previous_id = response.get("previous_response_id")
    return [item for turn in reversed(turns) for item in turn]


def _blank_response(given: NewResponse, definition: Json, version: Json | None, now: int) -> Json:
    """A response that has its settings, and no output yet."""
    response = {
        "id": new_id("resp_"),
        "object": "response",
        "status": "in_progress",
        "created_at": now,
        "completed_at": None,
        "error": None,
        "incomplete_details": None,
        "usage": None,
        "content_filters": None,
        "model": definition["model"],
        "instructions": definition["instructions"],
        "text": definition["text"],
        "tools": [_redacted(tool) for tool in definition["tools"]],
        "tool_choice": definition["tool_choice"],
        "temperature": definition.get("temperature", 1),
        "top_p": definition.get("top_p", 1),
        "reasoning": definition.get("reasoning") or {},
        "service_tier": "default",
        **without_nulls(given.model_dump(include=ECHOED)),
    }
    if version:
        reference = {"name": version["name"], "version": version["version"]}
        response["agent_reference"] = {"type": "agent_reference", **reference}
    if given.conversation_id:
        response["conversation"] = {"id": given.conversation_id}
    return response


def _redacted(tool: Json) -> Json:
    if "authorization" in tool:
        return tool | {"authorization": "<redacted>"}
    return tool


class ResponseRun:
    """One response, from its checked request until it is stored."""

    def __init__(
        self, emulator: Emulator, model: Model, given: NewResponse, version: Json | None
    ) -> None:
        self._emulator = emulator
        self._given = given
        self.definition = _resolve_definition(emulator, given, version)
        self._inputs = accept(given.input or [])
        earlier = _load_history(emulator.store, given)
        history = earlier + self._inputs
        if not history:
            raise invalid("Give an input, or a conversation that holds a message.", "input")
        check_pairs(history)
        check_outputs_are_in_time(emulator.store, emulator.faults, self._inputs, lambda: earlier)
        check_reasoning(emulator.store, emulator.faults, history)
        check_containers(emulator.faults, history)
        response = _blank_response(given, self.definition, version, emulator.faults.now())
        self.output = Output(response, given.include)
        self._engine = Engine(emulator, model, self.definition, history, self.output)

    def headers(self) -> dict[str, str]:
        """The header that names the model which answers."""
        name = self._engine.model.name(self.definition["model"])
        return {"x-ms-served-model": name.encode("ascii", "replace").decode()}

    async def finish(self) -> None:
        """Run to the end. A failure is recorded in the response, and raised."""
        self.output.announce("created")
        self.output.announce("in_progress")
        if self._emulator.faults.reasoning:
            self.output.start("reasoning", summary=[], content=[])
            self.output.finish()
        try:
            await self._engine.run()
            self.output.response |= self._outcome()
            self._save()
        except ApiError as error:
            self.output.response["status"] = "failed"
            self.output.response["error"] = {"code": error.code, "message": error.message}
            with suppress(StorageError):  # the first failure is the one to tell
                self._save()
            self.output.announce("failed")
            raise
        self.output.announce(self.output.response["status"])

    def start_in_background(self) -> None:
        """Store the response as in progress, and go on without the caller."""
        id = self._emulator.store.responses.add(self.output.body())["id"]
        running = self._emulator.background
        running[id] = asyncio.create_task(self._finish_quietly())
        running[id].add_done_callback(lambda _: running.pop(id))

    async def stream(self, stream: EventStream) -> None:
        """Run to the end, and write each event."""
        fault = self._emulator.faults.take("cut_stream", "dropped_stream")
        self.output.listener = lambda event: _write(stream, event, fault)
        await self._finish_quietly()

    async def stream_throttled(self, error: ApiError, stream: EventStream) -> None:
        """The status is 200 and the failed response has no error: only the last event tells why."""
        self.output.listener = lambda event: _write(stream, event)
        self.output.announce("created")
        self.output.response["status"] = "failed"
        self.output.announce("failed")
        _write(stream, {"type": "error", **error.body(), "sequence_number": 2})

    async def _finish_quietly(self) -> None:
        with suppress(ApiError):  # the response itself carries the failure
            await self.finish()

    def _outcome(self) -> Json:
        usage = self._engine.usage
        outcome = {
            "status": "completed",
            "completed_at": self._emulator.faults.now(),
            "content_filters": [],
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input + usage.output,
            },
        }
        if usage.cut_short:
            outcome["status"] = "incomplete"
            outcome["incomplete_details"] = {"reason": "max_output_tokens"}
        return outcome

    def _save(self) -> None:
        store = self._emulator.store
        response = self.output.response
        failed = response["status"] == "failed"
        items = [] if failed else self.output.items
        conversation_id = self._given.conversation_id
        with store.transaction():
            if self._given.store:
                store.responses.add(response | {"output": items})
                for item in self._inputs:
                    store.inputs(response["id"]).add(item)
            # Azure is reported not to keep a failed response's input.
            if conversation_id and not failed and store.conversations.find(conversation_id):
                for item in self._inputs + items:
                    store.items(conversation_id).add(item)


def _write(stream: EventStream, event: Json, fault: Fault | None = None) -> None:
    is_last = event["type"] == "response.completed"
    if not (fault and is_last):
        stream.write(dump(event), event["type"])
    if fault and fault.kind == "dropped_stream" and (is_last or event["type"].endswith(".delta")):
        stream.drop()


async def _create(emulator: Emulator, request: Request) -> Response:
    given = await read(request, NewResponse)
    answerer = _resolve_agent(emulator.store, given, request.path_params.get("agent"))
    run = ResponseRun(emulator, emulator.model_for(request.headers), given, answerer.version)
    if given.background and (given.stream or not given.store):
        raise unsupported("background together with stream, or without store")
    headers = answerer.headers | run.headers()

    too_long = emulator.faults.take("context_length")
    if too_long and given.truncation == "disabled":
        raise too_long.error()
    throttle = emulator.faults.take("throttled_stream", "no_capacity")
    if throttle:
        error = throttle.error()
        if not given.stream:
            raise error
        return EventStream(partial(run.stream_throttled, error), headers | error.headers)

    if given.stream:
        return EventStream(run.stream, headers)
    if given.background:
        run.start_in_background()
    else:
        await run.finish()
    return json_response(run.output.body(), headers=headers)


async def _get(emulator: Emulator, request: Request, id: str) -> Json:
    if request.query_params.get("stream") == "true":
        raise unsupported("streaming a stored response")
    response = emulator.store.responses.get(id)
    return response | {"output": [public(item, included(request)) for item in response["output"]]}


async def _delete(emulator: Emulator, request: Request, id: str) -> Json:
    with emulator.store.transaction():
        emulator.store.responses.delete(id)
        emulator.store.inputs(id).clear()
    if id in emulator.background:
        emulator.background[id].cancel()  # or its end would store it again
    return {"id": id, "object": "response.deleted", "deleted": True}


async def _list_inputs(emulator: Emulator, request: Request, id: str) -> Json:
    emulator.store.responses.get(id)
    return page(emulator.store.inputs(id), request)


async def _cancel(emulator: Emulator, request: Request, id: str) -> Json:
    response = emulator.store.responses.get(id)
    if not response["background"]:
        raise invalid("Only a background response can be cancelled.")
    if response["status"] == "in_progress":
        if id in emulator.background:
            emulator.background[id].cancel()
        emulator.store.responses.update(response | {"status": "cancelled"})
    return await _get(emulator, request, id)


ROUTES: Routes = {
    "POST /responses": _create,
    "GET /responses/{id}": _get,
    "DELETE /responses/{id}": _delete,
    "GET /responses/{id}/input_items": _list_inputs,
    "POST /responses/{id}/cancel": _cancel,
}
