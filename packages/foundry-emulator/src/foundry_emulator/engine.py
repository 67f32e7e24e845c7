"""One response: ask the model and run the service's own tools, until it is the caller's turn."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from .emulator import Emulator
from .errors import ApiError, invalid
from .models import Call, Commentary, Model, Piece, Prompt, Refusal, Tool, Usage
from .models.scripted import ScriptedModel
from .models.standin import StandIn
from .output import MessageWriter, Output
from .passages import CHARACTERS_PER_TOKEN
from .store import Json, dump
from .tools.base import Passage, Run, Services
from .tools.registry import KINDS
from .transcript import transcribe

MAX_ROUNDS = 20
Pieces = AsyncIterator[Piece]


class Engine:
    """Produces one response into `output`, and counts its tokens in `usage`."""

    def __init__(
        self,
        emulator: Emulator,
        model: Model,
        definition: Json,
        history: list[Json],
        output: Output,
    ) -> None:
        self.emulator = emulator
        self.model = model
        self.definition = definition
        self.output = output
        self.usage = Usage(0, 0)
        self._run = Run(_services(emulator), history, output)
        self._tools: dict[str, Tool] = {}
        self._calls_left = output.response.get("max_tool_calls") or math.inf

    async def run(self) -> None:
        """Go on until the model has answered, or a call needs the caller."""
        for entry in self.definition["tools"]:
            for tool in await KINDS[entry["type"]].offer(self._run, entry):
                self._tools[tool.name] = tool
        for kind in KINDS.values():
            await kind.resume(self._run, self._tools)

        choice = self.output.response["tool_choice"]
        for _ in range(MAX_ROUNDS):
            calls = await self._ask_model(choice)
            if not calls:
                return
            needs_caller = await self._make_calls(calls)
            if needs_caller:
                return
            fault = self.emulator.faults.take("rate_limit_after_tool")
            if fault:
                raise fault.error()
            choice = "auto"
        message = f"The model made {MAX_ROUNDS} rounds of tool calls and no answer."
        raise ApiError(500, "model_error", message)

    async def _make_calls(self, calls: list[Call]) -> bool:
        """Run what the service can, then hand the rest over. True if the caller is needed."""
        waiting = []
        for call in calls:
            # A model can make up a name. The caller then gets it as a function call.
            tool = self._tools.get(call.name, Tool(call.name, "", {}, {"type": "function"}))
            kind = KINDS[tool.source["type"]]
            if kind.needs_caller(tool):
                waiting.append((kind, tool, call))
            elif self._calls_left > 0:
                self._calls_left -= 1
                await kind.call(self._run, tool, call)
        for kind, tool, call in waiting:
            await kind.call(self._run, tool, call)
        return bool(waiting)

    async def _ask_model(self, choice: str | Json) -> list[Call]:
        transcript = transcribe(self._run, self._tools)
        tools = list(self._tools.values())
        if self._calls_left == 0:  # the limit counts only the calls that the service runs
            tools = [tool for tool in tools if KINDS[tool.source["type"]].needs_caller(tool)]
        prompt = Prompt(
            self.definition,
            transcript.messages,
            _chosen_tools(tools, choice),
            tool_required=choice not in ("auto", "none"),
            max_tokens=self.output.response.get("max_output_tokens"),
        )
        passages = transcript.passages
        if prompt.format["type"] != "text":
            passages = [_as_cited_in_json(*numbered) for numbered in enumerate(passages)]
        pieces = await self._write_turn(prompt, passages)

        counts = [piece for piece in pieces if isinstance(piece, Usage)]
        usage = counts[-1] if counts else _estimate_usage(prompt, pieces)
        self.usage = Usage(
            self.usage.input + usage.input, self.usage.output + usage.output, usage.cut_short
        )
        if usage.cut_short:
            return []
        return [piece for piece in pieces if isinstance(piece, Call)]

    async def _write_turn(self, prompt: Prompt, passages: list[Passage]) -> list[Piece]:
        """Stream what the model says into messages, and return all its pieces."""
        pieces = []
        writer = None
        async for piece in self._respond(prompt):
            pieces.append(piece)
            if writer and isinstance(piece, Commentary | Refusal):
                self._close(writer)
                writer = None
            if isinstance(piece, Refusal):
                self.output.refuse(piece.reason)
            elif isinstance(piece, Commentary):
                aside = MessageWriter(self.output, passages, "commentary")
                aside.write(piece.text)
                self._close(aside)
            elif isinstance(piece, str):
                writer = writer or MessageWriter(self.output, passages, "final_answer")
                writer.write(piece)
        if writer and any(isinstance(piece, Call) for piece in pieces):
            self._close(writer, phase="commentary")  # a chat server does not say so beforehand
        elif writer:
            self._close(writer)
        return pieces

    async def _respond(self, prompt: Prompt) -> Pieces:
        """One turn of the model, within what the request and the injected faults allow."""
        if self.emulator.faults.model_latency:
            await asyncio.sleep(self.emulator.faults.model_latency)
        pieces = self.model.respond(prompt)
        if prompt.definition.get("parallel_tool_calls") is False:
            pieces = _first_call_only(pieces)
        if prompt.definition.get("stop"):
            pieces = _until_stop(pieces, prompt.definition["stop"])
        if prompt.max_tokens and isinstance(self.model, StandIn | ScriptedModel):
            pieces = _within_tokens(pieces, prompt, prompt.max_tokens)
        async for piece in pieces:
            yield piece

    def _close(self, writer: MessageWriter, **fields: str) -> None:
        annotations = []
        for kind in KINDS.values():
            annotations += kind.annotate(self._run, writer.text)
        writer.close(annotations, **fields)


def _services(emulator: Emulator) -> Services:
    return Services(
        emulator.store,
        emulator.vector_stores,
        emulator.faults,
        emulator.offline_data,
        emulator.tool_timeout,
        emulator.connection_secret,
    )


def _chosen_tools(tools: list[Tool], choice: str | Json) -> list[Tool]:
    if choice == "none":
        return []
    if isinstance(choice, dict):
        tools = [tool for tool in tools if tool.source["type"] == choice.get("type")]
        tools = [tool for tool in tools if choice.get("name") in (None, tool.name)]
    if choice != "auto" and not tools:
        raise invalid("tool_choice matches none of the tools.", "tool_choice")
    return tools


def _as_cited_in_json(number: int, passage: Passage) -> Passage:
    """In JSON, as users report, a citation leaves the marker that the model wrote."""
    return replace(passage, trace=passage.trace or f"\ue200filecite\ue202turn0file{number}\ue201")


def _estimate_usage(prompt: Prompt, pieces: list[Piece]) -> Usage:
    read = re.sub(r";base64,[\w+/=]+", "", prompt.instructions + dump(prompt.messages))
    written = "".join(piece if isinstance(piece, str) else dump(piece) for piece in pieces)
    return Usage(len(read) // CHARACTERS_PER_TOKEN, math.ceil(len(written) / CHARACTERS_PER_TOKEN))


async def _first_call_only(pieces: Pieces) -> Pieces:
    """For `parallel_tool_calls: false`. The model can make its other calls in later turns."""
    has_called = False
    async for piece in pieces:
        if not isinstance(piece, Call):
            yield piece
        elif not has_called:
            has_called = True
            yield piece


async def _until_stop(pieces: Pieces, stops: Sequence[str]) -> Pieces:
    """End the text before the first stop sequence, which may span pieces."""
    held = ""
    longest = max(len(stop) for stop in stops)
    async for piece in pieces:
        if not isinstance(piece, str):
            yield piece
            continue
        held += piece
        found = [held.index(stop) for stop in stops if stop in held]
        if found:
            yield held[: min(found)]
            return
        if len(held) > longest:
            yield held[:-longest]
            held = held[-longest:]
    if held:
        yield held


async def _within_tokens(pieces: Pieces, prompt: Prompt, limit: int) -> Pieces:
    """Cut the turn short at the limit, for a model that does not count tokens."""
    room = limit * CHARACTERS_PER_TOKEN
    async for piece in pieces:
        length = 0
        if isinstance(piece, str):
            length = len(piece)
        elif isinstance(piece, Call):
            length = len(piece.text)
        if length > room:
            if isinstance(piece, str):
                yield piece[:room]
            read = len(prompt.instructions + dump(prompt.messages)) // CHARACTERS_PER_TOKEN
            yield Usage(read, limit, cut_short=True)
            return
        room -= length
        yield piece
