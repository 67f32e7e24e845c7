"""A prompt as plain texts, which are the same in every run and hold no secret.

Whatever differs gets a placeholder: this machine's ids and paths, and the values that a case says
will vary, such as a time or an order number. A replay takes such a value from the tool's result,
and puts it wherever the model repeated it.
"""

import hashlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from foundry_emulator.models import Prompt

from ..json_values import Json
from ..masking import Masker
from .files import Texts

SETTINGS = ("temperature", "top_p", "reasoning")
PROJECT_FOLDER = "<project folder>"
LOCAL_VALUE = re.compile(
    r"(?:assistant-|(?:call|cfile|cntr|conv|fc|msg|resp|vs)_)[0-9a-f]{22,}"  # the emulator's ids
    r"|\.fa[12](?:-[0-9a-f]{8,})+"  # what an uploaded file's name says of its checkout
    r"|127\.0\.0\.1:\d{5}"  # the emulator and the local apps
)
PLACEHOLDER = re.compile(r"<varies: [^<>]+>")
MIN_TRACED = 4  # a shorter value may stand in another text by chance
# A text in quotes or a number, also in JSON that is itself quoted.
JSON_VALUE = r"""(?P<quote>\\*["'])(?P<text>.*?)(?<!\\)(?P=quote)|(?P<number>-?\d[\d.eE+-]*)"""

Varies = Sequence[str | re.Pattern[str]]  # the names of fields, and patterns
Place = tuple[str, str, str]  # the id of a call or "", a key of its message, and the text


class PortablePrompt:
    """A prompt's `setup` and `messages`, with a placeholder for whatever is only true here."""

    def __init__(self, prompt: Prompt, root: Path, masker: Masker) -> None:
        self._root = root
        self._masker = masker
        self._placeholders: dict[str, str] = {}  # by the value that each stands for
        self.setup = {key: self._portable(key, text) for key, text in _setup(prompt)}
        self.messages: list[Texts] = []
        self.call_ids: list[str] = []  # for each message, or "" if it is no call
        for call_id, message in _messages(prompt):
            self.messages.append({key: self._portable(key, text) for key, text in message.items()})
            self.call_ids.append(call_id)

    def hide(self, text: str) -> str:
        """What the model answered to this prompt, with the same placeholders."""
        text = self._hide_folder(self._masker.text(text))
        return LOCAL_VALUE.sub(lambda found: self._placeholders.get(found[0], found[0]), text)

    def restore(self, text: str) -> str:
        """A recorded answer, with this machine's values."""
        for value, placeholder in self._placeholders.items():
            text = text.replace(placeholder, value)
        return text.replace(PROJECT_FOLDER, self._root.as_posix())

    def _portable(self, key: str, text: str) -> str:
        # What the emulator fetched from an API has not passed the runtime's own masking.
        text = self._masker.error(text) if key == "result" else self._masker.text(text)
        text = text.replace("\r\n", "\n").replace(r"\r\n", r"\n")
        return LOCAL_VALUE.sub(self._placeholder, self._hide_folder(text))

    def _placeholder(self, found: re.Match[str]) -> str:
        return self._placeholders.setdefault(found[0], f"<local id {len(self._placeholders) + 1}>")

    def _hide_folder(self, text: str) -> str:
        """Paths in the project get forward slashes, however they were written or escaped."""
        if self._root.name not in text:
            return text
        root = r"(?:/|\\+)".join(map(re.escape, self._root.as_posix().split("/")))
        path = rf"(?<![\w.-]){root}(?![\w-])((?:(?:/|\\+)[\w.-]+)*)"
        return re.sub(path, lambda found: PROJECT_FOLDER + re.sub(r"\\+", "/", found[1]), text)


def changed(texts: Texts, change: Callable[[str], str]) -> Texts:
    """The texts, each after the change."""
    return {key: change(text) for key, text in texts.items()}


def _setup(prompt: Prompt) -> Iterator[tuple[str, str]]:
    yield "instructions", prompt.instructions
    for tool in prompt.tools:
        yield f"tool {tool.name}", tool.description
        yield f"parameters of {tool.name}", _json(tool.parameters)
    if prompt.format["type"] != "text":
        yield "output", _json(prompt.format)
    settings = {key: prompt.definition.get(key) for key in SETTINGS}
    settings["max_output_tokens"] = prompt.max_tokens
    settings["tool_required"] = prompt.tool_required or None
    yield from ((key, _json(value)) for key, value in settings.items() if value is not None)


def _messages(prompt: Prompt) -> Iterator[tuple[str, Texts]]:
    """Each message with the id of its call. A call and its result are one message."""
    calls: dict[str, Json] = {}
    for message in prompt.messages:
        if "tool_calls" in message:
            calls |= {call["id"]: call["function"] for call in message["tool_calls"]}
        elif message["role"] == "tool":
            call = calls[message["tool_call_id"]]
            texts = {"call": call["name"], "arguments": call["arguments"]}
            yield message["tool_call_id"], texts | {"result": message["content"]}
        else:
            yield "", {message["role"]: _content(message["content"])}


def _content(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(part["text"] if "text" in part else _image(part) for part in content)


def _image(part: Json) -> str:
    return f"<image {hashlib.sha256(part['image_url']['url'].encode()).hexdigest()[:16]}>"


def _json(value: Any) -> str:
    return to_json(value).decode()


class Variables:
    """The values of one run of a case. They are shared by its delegates, steps and judge."""

    def __init__(self, varies: Varies) -> None:
        self.values: dict[str, str] = {}  # by placeholder
        self._varies = varies
        # Each text gets its placeholders once, so a later value never changes an earlier message.
        self._blanked: dict[Place, str] = {}

    def new_in(self, prompt: PortablePrompt) -> list[tuple[str, str]]:
        """The label and the value of whatever varies, and was in no earlier prompt."""
        places = dict.fromkeys(
            (call_id, key, text)
            for call_id, message in zip(prompt.call_ids, prompt.messages, strict=True)
            for key, text in message.items()
            if _holds_results(key, text) and (call_id, key, text) not in self._blanked
        )
        return [
            (label, text[start:end])
            for *_, text in places
            for start, end, label in self._find(text)
        ]

    def free_names(self, labels: Sequence[str]) -> list[str]:
        """A placeholder for each label, which no other value of this run has."""
        names: list[str] = []
        for label in labels:
            numbered = (f"<varies: {label} {number}>" for number in itertools.count(2))
            candidates = itertools.chain([f"<varies: {label}>"], numbered)
            names.append(next(one for one in candidates if one not in [*self.values, *names]))
        return names

    def learn(self, prompt: PortablePrompt, names: Sequence[str]) -> list[Texts]:
        """Give these names to what is new in the prompt. Returns its messages with placeholders."""
        unused = iter(names)
        messages = []
        for call_id, message in zip(prompt.call_ids, prompt.messages, strict=True):
            for key, text in message.items():
                if (call_id, key, text) in self._blanked:
                    continue
                named = self._name_values(text, unused) if _holds_results(key, text) else text
                self._blanked[call_id, key, text] = self.blank(named)
            messages.append(
                {key: self._blanked[call_id, key, text] for key, text in message.items()}
            )
        return messages

    def blank(self, text: str) -> str:
        """The text with a placeholder wherever it repeats a value."""
        names = {value: name for name, value in self.values.items() if len(value) >= MIN_TRACED}
        if not names:
            return text
        values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        start = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))"  # in JSON, a line starts after an `n`
        whole = rf"{PLACEHOLDER.pattern}|{start}(?:{values})(?![A-Za-z0-9])"
        return re.sub(whole, lambda found: names.get(found[0], found[0]), text)

    def _name_values(self, text: str, names: Iterator[str]) -> str:
        pieces = []
        done = 0
        for (start, end, _), name in zip(self._find(text), names, strict=False):
            self.values[name] = text[start:end]
            pieces += [text[done:start], name]
            done = end
        return "".join(pieces) + text[done:]

    def _find(self, text: str) -> list[tuple[int, int, str]]:
        """The start, end and label of each value, in order. None overlaps another."""
        spans: list[tuple[int, int, str]] = []
        for span in sorted(span for one in self._varies for span in _spans(one, text)):
            if not spans or span[0] >= spans[-1][1]:
                spans.append(span)
        return spans


def fill(text: str, values: dict[str, str]) -> str:
    """The text with a value in place of each placeholder that has one."""
    return PLACEHOLDER.sub(lambda found: values.get(found[0], found[0]), text)


def _holds_results(key: str, text: str) -> bool:
    """A judge gets the tools' results as JSON in the user's message."""
    return key == "result" or (key == "user" and text.startswith('{"'))


def _spans(varying: str | re.Pattern[str], text: str) -> Iterator[tuple[int, int, str]]:
    if isinstance(varying, re.Pattern):
        yield from ((*found.span(), "text") for found in varying.finditer(text) if found[0])
        return
    field = rf"""["']{re.escape(varying)}\\*["']\s*:\s*(?:{JSON_VALUE})"""
    label = re.sub("[<>]", "_", varying)
    for found in re.finditer(field, text, re.IGNORECASE):
        yield (*found.span("number" if found["number"] else "text"), label)
