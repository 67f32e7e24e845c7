"""Chat completions: a response without an agent, in the older API's shape."""

from functools import partial
from typing import Annotated, Literal

from pydantic import ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response

from ..emulator import Emulator
from ..errors import ApiError
from ..store import Json, dump
from ..streaming import EventStream
from ..wire import Body, json_response, read, validate, without_nulls
from . import Routes
from .responses import ModelRequest, NewResponse, ResponseRun

Stop = Annotated[str, Field(min_length=1)]


class Function(Body):
    """The function that a call names."""

    model_config = ConfigDict(extra="ignore")  # the openai package adds `parsed_arguments`

    name: str
    arguments: str


class ToolCall(Body):
    """A call in an earlier message of the assistant."""

    model_config = ConfigDict(extra="ignore")  # one that was streamed keeps its `index`

    id: str
    function: Function


class Part(Body):
    """A piece of a message's content."""

    type: Literal["text", "refusal", "image_url", "file"]
    text: str = ""
    refusal: str = ""
    image_url: dict[str, str] = Field(default_factory=dict)
    file: dict[str, str] = Field(default_factory=dict)


class Message(Body):
    """One message of the chat so far."""

    model_config = ConfigDict(extra="ignore")  # clients send answers back whole

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None


class Tool(Body):
    """A function that the model may call, or in `tool_choice` the one that it must."""

    type: Literal["function"]
    function: Json


class Format(Body):
    """The form of the answer."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: Json | None = None


class NewCompletion(ModelRequest):
    """A request for a chat completion."""

    model: str
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] = Field(default_factory=list)
    tool_choice: Literal["auto", "none", "required"] | Tool = "auto"
    response_format: Format = Field(default_factory=lambda: Format(type="text"))
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    stop: Stop | Annotated[list[Stop], Field(max_length=4)] = Field(default_factory=list)
    n: Literal[1] = 1
    seed: int | None = None
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    logprobs: bool = False
    logit_bias: dict[str, int] = Field(default_factory=dict, max_length=0)
    modalities: list[Literal["text"]] | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    store: bool = False

    def sampling(self) -> Json:
        """The settings that the model is told of, and that a response has no place for."""
        given = self.model_dump(include={"seed", "frequency_penalty", "presence_penalty"})
        stops = [self.stop] if isinstance(self.stop, str) else self.stop
        return without_nulls(given) | {"stop": stops}


def _as_response_request(given: NewCompletion) -> NewResponse:
    """The same request, in the terms that the engine knows."""
    format = {**without_nulls(given.response_format.json_schema or {})}
    format["type"] = given.response_format.type
    if format["type"] == "json_schema":
        format.setdefault("strict", False)  # a response's default is the opposite
    if format["type"] == "json_object":
        _require_the_word_json(given.messages)
    tool_choice: str | Json
    if isinstance(given.tool_choice, Tool):
        tool_choice = {"type": "function", "name": given.tool_choice.function.get("name")}
    else:
        tool_choice = given.tool_choice
    fields = {
        **given.model_dump(include={"model", "temperature", "top_p", "parallel_tool_calls"}),
        "input": [item for message in given.messages for item in _items(message)],
        "tools": [{**tool.function, "type": "function"} for tool in given.tools],
        "tool_choice": tool_choice,
        "text": {"format": format},
        "store": False,
    }
    request = validate(NewResponse, without_nulls(fields))
    # Set afterwards, as a response may not ask for fewer than 16.
    request.max_output_tokens = given.max_completion_tokens or given.max_tokens
    return request


def _require_the_word_json(messages: list[Message]) -> None:
    if not any("json" in part.text.lower() for message in messages for part in _parts(message)):
        reason = "With the format json_object, a message must contain the word 'json'."
        raise ApiError(400, None, reason, "messages", openai=True)


def _parts(message: Message) -> list[Part]:
    if isinstance(message.content, list):
        return message.content
    if message.content or message.role == "user":
        return [Part(type="text", text=message.content or "")]
    return []


def _items(message: Message) -> list[Json]:
    content = _parts(message)
    if message.role == "tool":
        output = "\n".join(part.text for part in content)
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": output}]

    items: list[Json] = []
    if content:
        parts = [_content_part(part, message.role) for part in content]
        items.append({"role": message.role, "content": parts})
    for call in message.tool_calls or []:
        items.append({"type": "function_call", "call_id": call.id, **call.function.model_dump()})
    return items


def _content_part(part: Part, role: str) -> Json:
    if part.type == "image_url":
        detail = part.image_url.get("detail", "auto")
        return {"type": "input_image", "image_url": part.image_url.get("url"), "detail": detail}
    if part.type == "file":
        return {**part.file, "type": "input_file"}
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": kind, "text": part.text or part.refusal}


async def _create(emulator: Emulator, request: Request, deployment: str | None = None) -> Response:
    given = await read(request, NewCompletion, deployment)
    model = emulator.model_for(request.headers)
    run = ResponseRun(emulator, model, _as_response_request(given), version=None)
    run.definition.update(given.sampling())
    fault = emulator.faults.take("context_length", "no_capacity", "throttled_stream")
    if fault:
        raise fault.error()
    if given.stream:
        with_usage = (given.stream_options or {}).get("include_usage", False)
        return EventStream(partial(_stream, run, with_usage), run.headers())

    await run.finish()
    response = run.output.body()
    choice = {
        "index": 0,
        "message": _message(response),
        "finish_reason": _finish_reason(response),
        "logprobs": None,
    }
    body = _envelope(response, "chat.completion") | {"choices": [choice], "usage": _usage(response)}
    return json_response(body, headers=run.headers())


async def _stream(run: ResponseRun, with_usage: bool, stream: EventStream) -> None:
    envelope = _envelope(run.output.response, "chat.completion.chunk")

    def write(delta: Json, finish_reason: str | None = None) -> None:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason, "logprobs": None}
        stream.write(dump(envelope | {"choices": [choice]}))

    def write_text(event: Json) -> None:
        if event["type"] == "response.output_text.delta":
            write({"content": event["delta"]})
        elif event["type"] == "response.refusal.delta":
            write({"refusal": event["delta"]})

    write({"role": "assistant", "content": ""})
    run.output.listener = write_text
    try:
        await run.finish()
    except ApiError as error:
        stream.write(dump(error.body()))
        return
    response = run.output.body()
    for index, call in enumerate(_tool_calls(response)):
        write({"tool_calls": [{"index": index, **call}]})
    write({}, _finish_reason(response))
    if with_usage:
        stream.write(dump(envelope | {"choices": [], "usage": _usage(response)}))
    stream.write("[DONE]")


def _envelope(response: Json, kind: str) -> Json:
    return {
        "id": response["id"].replace("resp_", "chatcmpl-"),
        "object": kind,
        "created": response["created_at"],
        "model": response["model"],
    }


def _message(response: Json) -> Json:
    parts = [part for item in response["output"] for part in item.get("content", [])]
    message: Json = {
        "role": "assistant",
        "content": "".join(part.get("text", "") for part in parts) or None,
        "refusal": "".join(part.get("refusal", "") for part in parts) or None,
        "annotations": [],
    }
    calls = _tool_calls(response)
    if calls:
        message["tool_calls"] = calls
    return message


def _tool_calls(response: Json) -> list[Json]:
    return [
        {
            "id": item["call_id"],
            "type": "function",
            "function": {"name": item["name"], "arguments": item["arguments"]},
        }
        for item in response["output"]
        if item["type"] == "function_call"
    ]


def _finish_reason(response: Json) -> str:
    if response["status"] == "incomplete":
        return "length"
    if _tool_calls(response):
        return "tool_calls"
    return "stop"


def _usage(response: Json) -> Json:
    usage = response["usage"]
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
    }


ROUTES: Routes = {"POST /chat/completions": _create}
