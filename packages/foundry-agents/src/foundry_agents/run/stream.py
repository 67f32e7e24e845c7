"""One response: stream it from Foundry, try again where that is safe, and read its answer."""

import re
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any

import httpx2
from pydantic_core import from_json, to_json

from ..client.api import Api
from ..client.failures import Retries, filtered_categories, from_body, is_transient
from ..errors import RunError
from ..json_values import Json, json_value
from ..releases.resolver import Served
from ..results import Citation, MadeFile, ToolCall, UrlCitation, Usage
from .files import safe_name, table_slots
from .items import MARKER
from .progress import Progress

PathOf = Callable[[str], str]  # from an uploaded file's name to its path in the project

UPLOADED_NAME = re.compile(r"(?<![\w-])[\w-]{1,80}\.fa\d(-[0-9a-f]+)+\.[a-z]+", re.ASCII)
# The end of a text that may yet turn into a marker, such a name, or a key that has to be masked.
UNFINISHED = re.compile(
    r" ?(\ue200[^\ue201]{0,400}|【[\d:]*(†[^】]{0,400})?|(?<![\w.+/=~-])[\w.+/=~-]{0,200})\Z",
    re.ASCII,
)


async def respond(progress: Progress, served: Served, inputs: list[Json]) -> list[Json]:
    """The items of a completed response.

    A retry never runs a function again, nor a tool of Foundry's that may change something.
    """
    result = progress.result
    body = _body(progress, served, inputs)
    foundry_may_change = any(tool.may_change() for tool in served.agent.tools)
    retries = Retries(progress.tell)
    progress.request.conversation.was_asked = True
    while True:
        earlier_calls = len(result.tool_calls)
        earlier_words = len(progress.words)
        attempt = _Attempt(progress, served)
        try:
            items = await attempt.read(body)
            progress.request.has_answered = True
            return items
        except RunError as error:
            progress.abandon_calls()
            # Without a stream to go by, these errors can come after Foundry has run a tool.
            is_unsure = error.code in ("stream_cut", "unreachable") or (
                is_transient(error) and not attempt.id
            )
            if attempt.may_have_changed or (foundry_may_change and is_unsure):
                result.may_have_changed = True
                reason = "Not retried: the API may already have made a change."
                raise RunError(error.code, f"{error.message} {reason}") from error
            if not is_transient(error):
                raise
            await retries.wait_or_raise(error)
            del result.tool_calls[earlier_calls:]
            del progress.words[earlier_words:]
        except BaseException:  # a time-out or a cancellation
            if foundry_may_change:
                result.may_have_changed = True
            raise


def _body(progress: Progress, served: Served, inputs: list[Json]) -> Json:
    request = progress.request
    conversation = progress.result.conversation_id
    reference = {"type": "agent_reference", "name": served.name, "version": served.version}
    body: Json = {"agent_reference": reference, "conversation": conversation, "stream": True}
    if served.agent.max_output_tokens:
        body["max_output_tokens"] = served.agent.max_output_tokens
    if inputs:
        body["input"] = inputs
    tables = [] if progress.parent else request.conversation.record.tables
    if tables and table_slots(served.agent):  # every request has to name them
        body["structured_inputs"] = dict(zip(table_slots(served.agent), tables, strict=False))
    include = [name for tool in served.agent.tools for name in tool.include]
    if include and request.passages:
        body["include"] = include
    return body


class _Attempt:
    """One request, and the reading of its stream."""

    def __init__(self, progress: Progress, served: Served) -> None:
        self.id = ""  # known once the response has begun
        self.may_have_changed = False  # Foundry began a call that may change something
        self._request = progress.request
        self._served = served
        self._progress = progress
        self._cleaner = TextCleaner(served.path_of)
        self._masker = progress.request.masker.stream()
        self._is_commentary = False
        self._response: Json | None = None

    async def read(self, body: Json) -> list[Json]:
        result = self._progress.result
        with self._request.tracer.model() as span:
            answer = await Api(self._request.connection).stream(body, span.headers)
            result.model = answer.headers.get("x-ms-served-model", result.model)
            with suppress(httpx2.TransportError):  # told below, if the end is missing
                async with aclosing(answer):
                    async for event in httpx2.EventSource(answer, max_event_size=None):
                        self._observe(_json_object(event.data), answer.headers)
            response = self._response
            if response is None:
                await self._count_what_was_cut()
                raise RunError("stream_cut", "The answer stopped before its end.")
            span.answered(result.model, self._count(response))
            _raise_unless_completed(response, answer.headers)
            return list(response["output"])

    def _count(self, response: Json) -> Usage:
        used = response.get("usage") or {}
        usage = Usage(*(used.get(f"{of}_tokens", 0) for of in ("input", "output", "total")))
        self._progress.count(usage)
        return usage

    async def _count_what_was_cut(self) -> None:
        """The model may have finished all the same."""
        if self.id:
            async with self._request.best_effort():
                self._count(await Api(self._request.connection).get(f"/responses/{self.id}"))

    def _observe(self, event: Json, headers: Mapping[str, str]) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                if not self._is_commentary:
                    self._progress.say(self._masker.feed(self._cleaner.feed(event["delta"])))
            case "response.output_item.added":
                self._is_commentary = event["item"].get("phase") == "commentary"
                self._follow(event["item"], done=False)
            case "response.output_item.done":
                self._progress.say(self._masker.feed(self._cleaner.flush()) + self._masker.flush())
                self._follow(event["item"], done=True)
            case "response.created":
                self.id = event["response"]["id"]
                self._progress.note_response(self.id)
            case "response.completed" | "response.failed" | "response.incomplete":
                self._response = event["response"]
            case kind if kind == "error" or event.get("error"):
                raise from_body(event, headers=headers)

    def _follow(self, item: Json, done: bool) -> None:
        """Report the calls that Foundry runs."""
        if item["type"] in ("message", "reasoning", "function_call"):
            return
        progress = self._progress
        for tool in self._served.agent.tools:
            update = tool.read(item, done)
            if not update:
                continue
            if tool.may_change():
                self.may_have_changed = True
                progress.result.may_have_changed = True
            call = progress.running(update.id)
            if not call:
                call = ToolCall(tool.kind, update.name, update.arguments or {}, id=update.id)
                call = progress.start(call, tool.span_type)
            elif update.arguments is not None:
                call.arguments = self._request.masker.value(update.arguments)
            if update.finished:
                output = _clean_value(update.output, self._served.path_of)
                progress.finish(call, output, update.failed)
            return


def _json_object(data: str) -> Json:
    """A gateway may add events of its own, such as pings, which hold anything or nothing."""
    try:
        value = from_json(data)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _raise_unless_completed(response: Json, headers: Mapping[str, str]) -> None:
    if response["status"] == "failed":
        failure = response.get("error")
        is_throttled = not failure and "retry-after" in headers
        raise from_body(failure or {}, 429 if is_throttled else 0, headers)
    if response["status"] == "incomplete":
        reason = (response.get("incomplete_details") or {}).get("reason")
        if reason != "content_filter":
            raise RunError("incomplete", f"The answer was cut: {reason}.")
        categories = ", ".join(filtered_categories(response)) or "not given"
        raise RunError("content_filter", f"The answer was cut. (category: {categories})")


def read_answer(progress: Progress, served: Served, items: list[Json]) -> None:
    """Complete a run with the answer in its last response, or raise if none can be used."""
    # Other messages are the model's comments on its way to the answer.
    messages = [i for i in items if i["type"] == "message" and i.get("phase") != "commentary"]
    parts = progress.request.masker.value(messages[-1]["content"]) if messages else []
    refusal = "".join(part.get("refusal", "") for part in parts)
    if refusal:
        raise RunError("refusal", refusal)
    text = "".join(part.get("text", "") for part in parts)
    schema = served.agent.output
    if schema:
        text = _clean_json(text, served.path_of)
    text = clean(text, served.path_of).strip()
    if not text:
        raise RunError("empty_answer", "The model finished without an answer.")

    notes = [note for part in parts for note in part.get("annotations") or []]
    citations = [_citation(note, served.path_of) for note in notes]
    made = {n["file_id"]: n for n in notes if n["type"] == "container_file_citation"}
    progress.complete(
        text,
        output=schema.parse(text) if schema else None,
        citations=filter(None, citations),
        files=[MadeFile(safe_name(n["filename"]), n["container_id"], id) for id, n in made.items()],
    )


def _citation(note: Json, path_of: PathOf) -> Citation | None:
    if note["type"] == "file_citation":
        return Citation(path_of(note["filename"]))
    if note["type"] == "url_citation":
        return UrlCitation(note["url"], note["url"], note.get("title") or "")
    return None


def clean(text: str, path_of: PathOf) -> str:
    """The text without citation markers, and with each document called by its path."""
    text = MARKER.sub("", text)
    if ".fa" in text:
        return UPLOADED_NAME.sub(lambda name: path_of(name[0]), text)
    return text


def _clean_value(value: Any, path_of: PathOf) -> Any:
    """`clean` for every text inside a JSON value."""
    if isinstance(value, str):
        return clean(value, path_of)
    if isinstance(value, list):
        return [_clean_value(item, path_of) for item in value]
    if isinstance(value, dict):
        return {key: _clean_value(item, path_of) for key, item in value.items()}
    return value


def _clean_json(text: str, path_of: PathOf) -> str:
    """Inside JSON, a marker may be written with escapes."""
    value = json_value(text)
    cleaned = _clean_value(value, path_of)
    if isinstance(value, str) or cleaned == value:
        return text
    return to_json(cleaned).decode()


class TextCleaner:
    """`clean` for a stream, where a marker or a name can be split between two pieces."""

    def __init__(self, path_of: PathOf) -> None:
        self._path_of = path_of
        self._held = ""

    def feed(self, piece: str) -> str:
        """As much of the text so far as is final."""
        text = self._held + piece
        unfinished = UNFINISHED.search(text)
        cut = unfinished.start() if unfinished else len(text)
        self._held = text[cut:]
        return clean(text[:cut], self._path_of)

    def flush(self) -> str:
        """The rest, at the end of a message."""
        rest = clean(self._held, self._path_of)
        self._held = ""
        return rest
