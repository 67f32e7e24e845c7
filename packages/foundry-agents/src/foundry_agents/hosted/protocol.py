"""The Responses protocol: input items as a question or a decision, and a reply as events."""

import base64
import json
import mimetypes
import re
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from azure.ai.agentserver.responses import ResponseEventStream
from pydantic import ValidationError

from ..hosting import Message, Reply
from ..json_values import Json
from ..replies import MAX_QUESTION, MAX_REASON
from ..run.files import save
from .threads import Refusal, Thread

DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
PARTITION_KEY_LENGTH = 18  # Foundry's storage wants an item's id to begin like its response's


def read_input(items: Sequence[Json], thread: Thread, folder: Path) -> tuple[Message, list[Path]]:
    """The message, and its attachments, which are saved in `folder`."""
    decisions = [item for item in items if item.get("type") == "mcp_approval_response"]
    messages = [item for item in items if item.get("role") == "user"]
    if len(decisions) + len(messages) < len(items):
        raise _invalid(
            "Send only the user's new message, or approval responses. The agent keeps the history "
            "itself: name it with `previous_response_id` or `conversation`."
        )
    if decisions and messages:
        raise _invalid("Send the approval responses first, and the message in a later request.")
    try:
        if decisions:
            return _decision(decisions, thread), []
        return _question(messages, thread, folder)
    except ValidationError as error:
        if error.errors()[0]["type"] == "string_unicode":  # as after a cut through an emoji
            raise _invalid("The text has half of a surrogate pair. Send valid Unicode.") from None
        limits = f"{MAX_QUESTION:,} characters, and a reason {MAX_REASON:,}"
        raise _invalid(f"A question may have {limits}.") from None


def _question(messages: list[Json], thread: Thread, folder: Path) -> tuple[Message, list[Path]]:
    parts = [part for message in messages for part in message["content"]]
    question = "\n\n".join(part["text"] for part in parts if part["type"] == "input_text")
    if not question.strip():
        raise _invalid("The input has no text. Send a question.")
    message = Message(question=question, conversation=thread.conversation)
    files = [part for part in parts if part["type"] != "input_text"]
    return message, [_saved(part, folder) for part in files]


def _decision(responses: list[Json], thread: Thread) -> Message:
    answered = {response["approval_request_id"] for response in responses}
    if answered - thread.calls.keys():
        raise Refusal(
            "nothing_pending",
            "No such approval request waits in this conversation. It may have been decided.",
        )
    verdicts = {response["approve"] for response in responses}
    if answered != thread.calls.keys() or len(verdicts) > 1:
        raise _invalid(
            "The approval requests of one response are decided together. Approve all of them, or "
            "deny all and then ask for what you want."
        )
    reasons = dict.fromkeys(filter(None, (response.get("reason") for response in responses)))
    return Message(
        conversation=thread.conversation,
        approve=verdicts.pop(),
        calls=list(thread.calls.values()),
        reason=" ".join(reasons) or None,
    )


def _saved(part: Json, folder: Path) -> Path:
    """Only content that comes with the request is taken. Nothing is fetched for a user."""
    data = part.get("file_data") or part.get("image_url") or ""
    header = DATA_URL.match(data)
    if not header and not part.get("file_data"):
        raise _invalid("Send an attachment's content as a data URL, and not its id or address.")
    extension = mimetypes.guess_extension(header[1]) if header else None
    lines = (data[header.end() :] if header else data).split()  # `base64` wraps its output
    try:
        content = base64.b64decode("".join(lines), validate=True)
    except ValueError:
        raise _invalid("An attachment's content must be in base64.") from None
    return save(folder, part.get("filename") or f"attachment{extension or ''}", content)


def _invalid(message: str) -> Refusal:
    return Refusal("invalid_request", message)


class Output:
    """The events of one response, in the order in which the methods are called.

    Microsoft's builder for messages drops annotations, so messages are built here as plain items.

    Attributes:
        calls: The id of each call that waits, by the id of the approval request made for it.
    """

    def __init__(self, response_id: str, request: Any) -> None:
        self.calls: dict[str, str] = {}
        self._response_id = response_id
        self._stream = ResponseEventStream(response_id=response_id, request=request)
        self._message: Any = None
        self._said = ""

    def start(self) -> Iterator[Any]:
        """The response begins."""
        yield self._stream.emit_created()
        yield self._stream.emit_in_progress()

    def say(self, text: str) -> Iterator[Any]:
        """More of the answer."""
        if not self._message:
            self._message = self._stream.add_output_item(self._new_id("msg"))
            yield self._message.emit_added(self._message_item("in_progress", []))
            yield self._text_event("content_part.added", part=_text_part("", []))
        self._said += text
        yield self._text_event("output_text.delta", delta=text, logprobs=[])

    def take_back(self) -> Iterator[Any]:
        """No event can unsay text. So its message ends as incomplete, and empty."""
        if self._message:
            yield from self._end_message("incomplete", "", [])

    def items(self, reply: Reply) -> Iterator[Any]:
        """The rest of the answer, and a request for each call that waits."""
        if reply.error:
            yield from self.take_back()
            return
        text = _whole_text(reply)
        if text.startswith(self._said) and text != self._said:
            yield from self.say(text.removeprefix(self._said))
        if self._message:  # what is streamed may also have the words before a tool's call
            annotations = [_annotation(citation, len(reply.text)) for citation in reply.citations]
            yield from self._end_message("completed", text or self._said, annotations)
        for call in reply.pending:
            item: Any = {
                "type": "mcp_approval_request",
                "id": self._new_id("mcpr"),
                "server_label": call.kind,
                "name": call.name,
                "arguments": json.dumps(call.arguments, ensure_ascii=False),
            }
            self.calls[item["id"]] = call.id
            builder = self._stream.add_output_item(item["id"])
            yield builder.emit_added(item)
            yield builder.emit_done(item)

    def end(self, reply: Reply) -> Any:
        """The last event."""
        # Our results do not tell cached or reasoning tokens apart, and the protocol needs both.
        details = {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        usage = cast(Any, vars(reply.usage) | details)
        if reply.error:
            return self._stream.emit_failed(**reply.error.model_dump(), usage=usage)
        return self._stream.emit_completed(usage=usage)

    def _end_message(self, status: str, text: str, annotations: list[Json]) -> Iterator[Any]:
        for index, annotation in enumerate(annotations):
            yield self._text_event(
                "output_text.annotation.added", annotation_index=index, annotation=annotation
            )
        part = _text_part(text, annotations)
        yield self._text_event("output_text.done", text=text, logprobs=[])
        yield self._text_event("content_part.done", part=part)
        yield self._message.emit_done(self._message_item(status, [part]))
        self._message = None
        self._said = ""

    def _message_item(self, status: str, content: list[Json]) -> Json:
        item = {"type": "message", "id": self._message.item_id, "role": "assistant"}
        return item | {"status": status, "content": content}

    def _text_event(self, kind: str, **fields: Any) -> Json:
        place = {"item_id": self._message.item_id, "output_index": self._message.output_index}
        return {"type": f"response.{kind}", **place, "content_index": 0, **fields}

    def _new_id(self, prefix: str) -> str:
        partition_key = self._response_id.partition("_")[2][:PARTITION_KEY_LENGTH]
        return f"{prefix}_{partition_key}{secrets.token_hex(16)}"


def _whole_text(reply: Reply) -> str:
    """The protocol has no item for the files that the agent made, so the text names them."""
    if not reply.files or reply.output is not None:  # words after JSON would spoil it
        return reply.text
    names = ", ".join(file.name for file in reply.files)
    return f"{reply.text}\n\nFiles cannot be downloaded here: {names}.".lstrip()


def _text_part(text: str, annotations: list[Json]) -> Json:
    return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}


def _annotation(citation: dict[str, str], index: int) -> Json:
    """A reply's citations belong to the whole answer, so they stand at its end."""
    if "url" in citation:
        source = {"url": citation["url"], "title": citation["title"]}
        return {"type": "url_citation", **source, "start_index": index, "end_index": index}
    path = citation["file"]
    return {"type": "file_citation", "file_id": path, "filename": path, "index": index}
