"""The emulator's model for one case: it answers from the case's recording."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from difflib import SequenceMatcher
from functools import partial

from foundry_emulator.errors import ApiError
from foundry_emulator.models import Call, Commentary, Model, Piece, Prompt, Refusal, Usage

from ..errors import ProjectError
from ..masking import Masker
from ..settings import JUDGE_MODEL, MODEL, Settings
from .files import RecordingFile, Texts, Turn
from .prompts import PortablePrompt, Variables, Varies, changed, fill

REPLAY_MISS = "replay_miss"
ERRORS_THAT_ANSWER = ("content_filter", "context_length_exceeded")  # a case may expect these
MOST_DIFFERENCES = 3  # that a miss shows
EXCERPT_LENGTH = 110
EXCERPT_LEAD = 30  # characters that are shown before the first that differs


class RecordedModel:
    """Plays the turn whose prompt is exactly the one given.

    A prompt that was not recorded goes to the `real` model. Without one, it is a miss.
    `masker` stands in for that of the settings, where a case has secrets of its own.
    """

    def __init__(
        self,
        file: RecordingFile,
        varies: Varies,
        settings: Settings,
        real: Model | None = None,
        masker: Masker | None = None,
    ) -> None:
        self.file = file
        self.miss = ""  # the first, which is the cause of any later one
        self._settings = settings
        self._masker = masker or settings.masker
        self._real = real
        self._variables = Variables(varies)
        self._stored: list[Turn] = []
        self._played: list[Turn] = []
        self._failures: dict[str, ApiError] = {}  # of the real model, by prompt
        self._one_at_a_time = asyncio.Lock()  # delegates ask together, and share the variables
        self._damage = ""
        try:
            self._stored = file.read()
        except ProjectError as error:
            self._damage = str(error)

    @property
    def failure(self) -> ApiError | None:
        """An error of the real model that no retry made good."""
        return next(iter(self._failures.values()), None)

    @property
    def has_replayed(self) -> bool:
        """Whether any answer came from the file."""
        return any(turn in self._stored for turn in self._played)

    def name(self, deployment: str) -> str:
        """What results and reports show as the model."""
        if self._real:
            return self._real.name(deployment)
        turns = [turn for turn in self._stored if turn.deployment == deployment] or self._stored
        if not turns:
            return ""  # nothing can answer
        models = " and ".join(dict.fromkeys(turn.model for turn in turns))
        return f"a recording of {models} from {max(turn.recorded for turn in turns)}"

    async def respond(self, prompt: Prompt) -> AsyncIterator[Piece]:
        """One turn. One that was just recorded is played as a replay will play it."""
        portable = PortablePrompt(prompt, self._settings.root, self._masker)
        deployment = prompt.definition["model"]
        async with self._one_at_a_time:
            turn = self._find(portable, deployment)
            if turn is None and self._real:
                turn = await self._record(self._real, prompt, portable)
            if turn is None:
                self.miss = self.miss or self._explain_miss(portable, deployment)
                raise ApiError(400, REPLAY_MISS, self.miss)
            if turn not in self._played:
                self._played.append(turn)
        for texts in turn.answer:
            filled = changed(texts, partial(fill, values=self._variables.values))
            yield _as_piece(changed(filled, portable.restore))
        yield Usage(turn.input_tokens, turn.output_tokens, turn.cut_short)

    def save(self) -> bool:
        """Keep the turns of this run, and no others. False if the file has just those already."""
        is_same = len(self._played) == len(self._stored) and not self._damage
        if is_same and all(turn in self._stored for turn in self._played):
            return False
        self.file.write(self._played)
        return True

    def _find(self, prompt: PortablePrompt, deployment: str) -> Turn | None:
        new = [value for _, value in self._variables.new_in(prompt)]
        for turn in [*self._played, *self._stored]:
            if not self._is_from(turn, deployment) or turn.setup != prompt.setup:
                continue
            if new and len(new) != len(turn.varies):
                continue
            is_taken = any(name in self._variables.values for name in turn.varies)
            if is_taken and turn not in self._played:
                continue  # a turn that was recorded just now has its placeholders
            if self._filled(turn, new) == prompt.messages:
                self._variables.learn(prompt, turn.varies)
                return turn
        return None

    def _is_from(self, turn: Turn, deployment: str) -> bool:
        if self._real and turn.model != self._real.name(deployment):
            return False
        if deployment == turn.deployment:
            return True
        return not turn.chosen_by_agent and self._is_in_settings(deployment)

    def _is_in_settings(self, deployment: str) -> bool:
        return deployment in (self._settings.get(MODEL), self._settings.get(JUDGE_MODEL))

    def _filled(self, turn: Turn, new: list[str]) -> list[Texts]:
        values = self._variables.values | dict(zip(turn.varies, new, strict=False))
        return [changed(message, partial(fill, values=values)) for message in turn.messages]

    async def _record(self, real: Model, prompt: Prompt, portable: PortablePrompt) -> Turn:
        pieces: list[Piece] = []
        key = repr((portable.setup, portable.messages))
        try:
            pieces = [piece async for piece in real.respond(prompt)]
            answer = _as_texts(pieces)
        except ApiError as error:
            if error.code not in ERRORS_THAT_ANSWER:
                self._failures[key] = error
                raise
            answer = [{"error": str(error.code), "message": "The model's service refused this."}]
        self._failures.pop(key, None)

        variables = self._variables
        names = variables.free_names([label for label, _ in variables.new_in(portable)])
        messages = variables.learn(portable, names)
        usage = next((piece for piece in pieces if isinstance(piece, Usage)), Usage(0, 0))
        deployment = prompt.definition["model"]
        return Turn(
            model=real.name(deployment),
            deployment=deployment,
            chosen_by_agent=not self._is_in_settings(deployment),
            recorded=datetime.now(UTC).date(),
            setup=portable.setup,
            messages=messages,
            varies=names,
            answer=[changed(changed(texts, portable.hide), variables.blank) for texts in answer],
            input_tokens=usage.input,
            output_tokens=usage.output,
            cut_short=usage.cut_short,
        )

    def _explain_miss(self, prompt: PortablePrompt, deployment: str) -> str:
        if not self._stored:
            return self._damage or self._explain_missing_file(prompt)
        new = [value for _, value in self._variables.new_in(prompt)]
        recorded = []
        for turn in sorted(self._stored, key=lambda turn: turn in self._played):
            model = deployment if self._is_from(turn, deployment) else turn.deployment
            recorded.append(_labelled(turn.setup | {"model": model}, self._filled(turn, new)))
        now = _labelled(prompt.setup | {"model": deployment}, prompt.messages)
        difference = _diff(now, recorded) or "The case's `varies` is not what it was."
        return f"The prompt (+) is not the one in {self.file.name} (-).\n{difference}"

    def _explain_missing_file(self, prompt: PortablePrompt) -> str:
        """A row of a data set is known by its question, so an edit leaves it with no file."""
        missing = f"There is no recording, as {self.file.name} is missing."
        with suppress(ProjectError):
            nearest = self.file.nearest()
            if nearest and (turns := nearest.read()):
                recorded = _labelled(turns[0].setup, turns[0].messages)
                difference = _diff(_labelled(prompt.setup, prompt.messages), [recorded])
                return f"{missing} The nearest is {nearest.name} (-).\n{difference}".strip()
        return missing


def _as_texts(pieces: list[Piece]) -> list[Texts]:
    answer: list[Texts] = []
    for piece in pieces:
        if isinstance(piece, str) and answer and "text" in answer[-1]:
            answer[-1]["text"] += piece  # a secret or a value may span the pieces of a stream
        elif isinstance(piece, str):
            answer.append({"text": piece})
        elif isinstance(piece, Call):
            answer.append({"call": piece.name, "arguments": piece.text})
        elif isinstance(piece, Commentary):
            answer.append({"commentary": piece.text})
        elif isinstance(piece, Refusal):
            answer.append({"refusal": piece.reason})
    return answer


def _as_piece(texts: Texts) -> Piece:
    match texts:
        case {"text": text}:
            return text
        case {"call": name, "arguments": arguments}:
            return Call(name, arguments)
        case {"commentary": text}:
            return Commentary(text)
        case {"refusal": reason}:
            return Refusal(reason)
        case {"error": code, "message": message}:
            raise ApiError(400, code, message)
    raise ApiError(400, REPLAY_MISS, f"A recording cannot answer with {', '.join(texts)}.")


def _labelled(setup: Texts, messages: list[Texts]) -> Texts:
    """Every text of a prompt, under the words by which a diff names it."""
    parts = dict(setup)
    for number, message in enumerate(messages, 1):
        for key, text in message.items():
            what = f"{key} of {message['call']}" if key != "call" and "call" in message else key
            parts[f"message {number}, {what}"] = text
    return parts


def _diff(now: Texts, recorded: Sequence[Texts]) -> str:
    """What differs from the nearest of the recorded prompts, or the first if several are."""
    nearest = min(recorded, key=lambda one: _distance(now, one))
    labels = _differing(now, nearest)
    lines = []
    for label in labels[:MOST_DIFFERENCES]:
        same = _first_difference(nearest.get(label, ""), now.get(label, ""))
        lines.append(f"{label}:")
        for sign, parts in (("-", nearest), ("+", now)):
            if label in parts:
                lines.append(f"{sign} {_excerpt(parts[label], same)}")
    if len(labels) > MOST_DIFFERENCES:
        lines.append(f"And {len(labels) - MOST_DIFFERENCES} more.")
    return "\n".join(lines)


def _differing(one: Texts, other: Texts) -> list[str]:
    return [label for label in one | other if one.get(label) != other.get(label)]


def _distance(one: Texts, other: Texts) -> tuple[int, float]:
    """How many texts differ, and then how much."""
    labels = _differing(one, other)
    pairs = [(one.get(label, "").split(), other.get(label, "").split()) for label in labels]
    return len(labels), sum(1 - SequenceMatcher(None, a, b).quick_ratio() for a, b in pairs)


def _first_difference(one: str, other: str) -> int:
    places = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(places, min(len(one), len(other)))


def _excerpt(text: str, at: int) -> str:
    start = max(0, at - EXCERPT_LEAD)
    excerpt = text[start : start + EXCERPT_LENGTH].replace("\n", r"\n")
    if start:
        excerpt = f"...{excerpt}"
    if start + EXCERPT_LENGTH < len(text):
        excerpt += "..."
    return excerpt
