"""A conversation's history in Foundry, and how to leave it usable after a failure.

Foundry refuses every response while a call in the history has no output.
"""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..client.api import Api, unless_gone
from ..client.failures import with_retries
from ..concurrency import for_each
from ..errors import RunError
from ..json_values import Json
from .record import Call, StoredTurn

ITEMS_PER_REQUEST = 20
# What the service puts in an answer's text where it cites something.
MARKER = re.compile(r" ?(\ue200[^\ue201]{0,400}\ue201|【\d+(:\d+)?†[^】]{0,400}】)")


@dataclass(frozen=True)
class Items:
    """The items of one conversation."""

    api: Api
    conversation: str

    @property
    def _path(self) -> str:
        return f"/conversations/{self.conversation}/items"

    async def newest(self) -> list[Json]:
        """The last 100, newest first."""
        return list((await self.api.get(self._path, limit=100, order="desc"))["data"])

    async def all(self) -> list[Json]:
        """Every item, newest first."""
        return await self.api.get_all(self._path, limit=100, order="desc")

    async def add(self, items: Sequence[Json]) -> None:
        """Append calls and outputs. Those that an earlier attempt added are not added again."""

        async def attempt() -> None:
            present = {(item["type"], item.get("call_id")) for item in await self.newest()}
            missing = [item for item in items if (item["type"], item["call_id"]) not in present]
            for start in range(0, len(missing), ITEMS_PER_REQUEST):
                part = missing[start : start + ITEMS_PER_REQUEST]
                await self.api.post_once(self._path, items=part)

        if items:
            await with_retries(attempt, self.api.listener)

    async def add_outcomes(self, calls: Sequence[Call]) -> None:
        """Tell the model what came of calls that waited."""
        items = []
        for call in calls:
            items += _retold(f"outcome {call.id}", call.name, call.arguments, call.output or "")
        await self.add(items)

    async def keep_question(self, message: Json, responses: Collection[str]) -> None:
        """Someone stopped the answer, and their next question may refer to this one.

        If one of the run's `responses` has an item here, the service has stored the question.
        """
        items = await self.newest()
        if not open_calls(items) and not any(response_of(item) in responses for item in items):
            await self.api.post_once(self._path, items=[message])

    async def repair(
        self, outputs: Mapping[str, str], otherwise: str, only: Collection[str] | None = None
    ) -> None:
        """Give open calls their `outputs`, or `otherwise`.

        `only` has the ids of a failed run's responses. Their answers are then removed too, and
        nothing else is touched.
        """
        items = await self.newest()
        own = [item for item in items if only is None or response_of(item) in only]
        calls = [call for call in open_calls(items) if call in own]
        functions = [call for call in calls if call["type"] == "function_call"]
        unwanted = [call for call in calls if call not in functions]  # Foundry's, cut in half
        if only is not None:
            unwanted += _answers([item for item in own if item not in unwanted])
        await self._remove(unwanted, items)
        await self._answer(functions, {c["call_id"]: otherwise for c in functions} | {**outputs})

    async def forget_code(self) -> None:
        """Remove the calls of the code interpreter, which tie the conversation to a container."""
        items = await self.all()
        await self._remove([i for i in items if i["type"] == "code_interpreter_call"], items)

    async def delete_all(self, responses: Collection[str] = ()) -> None:
        """Delete the conversation and its responses, which would outlive it by 30 days."""
        items = await unless_gone(self.all()) or []
        ids = {*responses, *filter(None, map(response_of, items))}
        await for_each(ids, lambda id: self.api.delete(f"/responses/{id}"))
        await for_each(
            {item.get("container_id") for item in items} - {None}, self._delete_container
        )
        await self.api.delete(f"/conversations/{self.conversation}")

    async def turns(self) -> list[StoredTurn]:
        """The questions and answers, for a conversation that has no record of them."""
        turns: list[StoredTurn] = []
        for item in reversed(await self.all()):
            parts = item.get("content") if item["type"] == "message" else None
            if not parts or item.get("phase") == "commentary":
                continue
            text = "".join(part.get("text", "") for part in parts)
            if item["role"] == "user":
                names = [p.get("filename", "picture") for p in parts if p["type"] != "input_text"]
                turns.append(StoredTurn(question=text, attachments=names, status="stopped"))
            elif item["role"] == "assistant" and turns:
                turns[-1].text = MARKER.sub("", text).strip()
                turns[-1].status = "completed"
        return turns

    async def _delete_container(self, id: object) -> None:
        """It holds the files that code made. If Foundry refuses, it expires within the hour."""
        try:
            await self.api.delete(f"/containers/{id}")
        except RunError as error:
            if error.status not in (400, 405):
                raise

    async def _answer(self, calls: list[Json], outputs: Mapping[str, str]) -> None:
        try:
            await self.add([function_output(c["call_id"], outputs[c["call_id"]]) for c in calls])
        except RunError as error:
            if error.status != 400:
                raise
            await self._answer_late({response_of(call) for call in calls}, outputs)

    async def _answer_late(self, responses: set[str | None], outputs: Mapping[str, str]) -> None:
        """A response takes no output after 10 minutes, so its calls are retold and removed.

        Those that have an output go too, as they share its reasoning.
        """
        items = await self.newest()
        calls = {
            item["call_id"]: item
            for item in reversed(items)
            if item["type"] == "function_call" and response_of(item) in responses - {None}
        }
        given = {i["call_id"]: i["output"] for i in items if i["type"] == "function_call_output"}
        for id, call in calls.items():
            output = given[id] if id in given else outputs[id]
            await self.add(_retold(f"late {id}", call["name"], call["arguments"], output))
        await self._remove([item for item in items if item.get("call_id") in calls], items)

    async def _remove(self, unwanted: list[Json], items: list[Json]) -> None:
        """Reasoning goes with the item that follows it. Foundry refuses either one alone."""
        ids = {item["id"] for item in unwanted}
        is_unwanted = False
        for item in items:
            if item["type"] != "reasoning":
                is_unwanted = item["id"] in ids
            if is_unwanted:
                await self.api.delete(f"{self._path}/{item['id']}")


def _answers(items: list[Json]) -> list[Json]:
    """The model's messages, but for those that lead up to a call of the same response."""
    answers = []
    with_calls = set()
    for item in items:  # newest first
        if item["type"].endswith("_call"):
            with_calls.add(response_of(item))
        elif item.get("role") == "assistant" and response_of(item) not in with_calls:
            answers.append(item)
    return answers


def open_calls(items: Sequence[Json]) -> list[Json]:
    """The calls that have no output."""
    answered = {item.get("call_id") for item in items if item["type"].endswith("_output")}
    return [item for item in items if item.get("call_id") and item["call_id"] not in answered]


def response_of(item: Json) -> str | None:
    """The id of the response that made a listed item. The spec and recordings differ on the key."""
    made_by = item.get("created_by")
    recorded = made_by.get("response_id") if isinstance(made_by, dict) else None
    return item.get("response_id") or recorded


def _retold(key: str, name: str, arguments: str, output: str) -> list[Json]:
    """A call and its output as a later exchange. Its id is new, and the same for the same key."""
    id = "call_" + hashlib.sha256(key.encode()).hexdigest()[:24]
    call = {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
    return [call, function_output(id, output)]


def function_output(call_id: str, output: str) -> Json:
    """The item that answers a function call."""
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def user_message(question: str, parts: Sequence[Json] = ()) -> Json:
    """The item that holds a question, with its pictures and PDFs."""
    content = [{"type": "input_text", "text": question}, *parts]
    return {"type": "message", "role": "user", "content": content}
