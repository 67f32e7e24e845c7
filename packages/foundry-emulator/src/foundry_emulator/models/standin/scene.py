"""A conversation as the stand-in sees it."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ...language import stems
from ...parts import ATTACHED
from ...passages import read_passages
from ...store import Json
from .. import Prompt, Tool
from .facts import Evidence, decode, facts_in

LABEL = "(stand-in model)"
MAX_EARLIER_MESSAGES = 20
MAX_EARLIER_QUESTIONS = 3
MAX_QUESTION = 4000
MAX_SUBJECT = 60


@dataclass(frozen=True)
class Result:
    """What a tool returned. A search's `output` has each passage under its marker."""

    tool: str
    role: str | None
    output: Any


@dataclass
class Scene:
    """The question, and what surrounds it. Lists of messages have the newest first."""

    instructions: str
    question: str = ""
    earlier: list[str] = field(default_factory=list)  # messages before the question
    questions: list[str] = field(default_factory=list)  # the user's among them
    notes: list[str] = field(default_factory=list)  # what other agents added to the question
    results: list[Result] = field(default_factory=list)  # of this turn, in their order
    documents: dict[str, str] = field(default_factory=dict)  # attached PDFs' texts, by name
    images: int = 0  # attached to the question

    @classmethod
    def of(cls, prompt: Prompt) -> Self:
        """Read a prompt's messages."""
        scene = cls(prompt.instructions)
        roles = {tool.name: role_of(tool) for tool in prompt.tools}
        call: Json = {}
        latest: dict[tuple[str, str], Result] = {}  # of each call since the question
        for message in prompt.messages:
            if message.get("tool_calls"):
                call = message["tool_calls"][0]["function"]
            elif message["role"] == "tool":
                name = call.get("name", "")
                read = read_passages if roles.get(name) == "search" else decode
                arguments = json.dumps(decode(call.get("arguments", "")), sort_keys=True)
                # A call that waited for approval comes again, with its real output.
                latest[name, arguments] = Result(name, roles.get(name), read(message["content"]))
                scene.results = list(latest.values())
            elif message["role"] == "user":
                scene._begin_turn(message["content"])
                latest = {}
            else:
                scene.notes.insert(0, message["content"])
                scene.results = []
        return scene

    def _begin_turn(self, content: str | list[Json]) -> None:
        self.earlier = [*self.notes, self.question, *self.earlier]
        self.questions.insert(0, self.question)
        self.results = []
        if isinstance(content, str):
            content = [{"type": "text", "text": content}]
        self.question, *notes = _split_turn(content[0]["text"], self.questions)
        self.notes = notes[::-1]
        self.images = sum(part["type"] == "image_url" for part in content)
        for part in content[1:]:
            if part["type"] == "text":
                name, _, text = part["text"].removeprefix(ATTACHED).partition(":\n")
                self.documents[name] = text

    @property
    def recent_questions(self) -> list[str]:
        """Those that a follow-up such as "And tomorrow?" may lean on."""
        return self.questions[:MAX_EARLIER_QUESTIONS]

    def without_earlier_answers(self) -> Self:
        """What a tool returned for another question is no answer to this one."""
        return replace(self, earlier=self.questions)

    def stated_facts(self) -> Evidence:
        """Facts in the question, and in what other agents added to it."""
        return [list(facts_in(decode(text), set())) for text in (*self.notes, self.question)]

    def subjects(self) -> list[str]:
        """Stated values that the instructions refer to by label, such as an agent's finding."""
        wanted = stems(self.instructions)
        values = [
            fact.value
            for facts in self.stated_facts()
            for fact in facts
            if fact.key and set(fact.key) <= wanted and isinstance(fact.value, str)
        ]
        return [value for value in dict.fromkeys(values) if len(value) < MAX_SUBJECT]

    def fresh_facts(self) -> Evidence:
        """Facts from the question onwards."""
        results = [result for result in reversed(self.results) if result.role != "search"]
        returned = [list(facts_in(result.output, stems(result.tool))) for result in results]
        return returned + self.stated_facts()

    def facts(self, answer: str = "") -> Evidence:
        """All facts, with those in the stand-in's own answer after the fresh ones."""
        earlier = self.earlier[:MAX_EARLIER_MESSAGES]
        texts = (answer, *self.documents.values(), *earlier, self.instructions)
        return self.fresh_facts() + [list(facts_in(decode(text), set())) for text in texts]


def role_of(tool: Tool) -> str | None:
    """What one of the tools of the service is for: "search" or "code"."""
    return tool.source.get("role")


def _split_turn(text: str, asked_before: list[str]) -> list[str]:
    """The question of a user's message, then each answer or JSON record that follows it."""
    repeated = [old for old in asked_before if old and text.startswith(f"{old}\n\n")]
    question = min(repeated, key=len, default=text.partition("\n\n")[0])
    parts = [question]
    starts_part = bool(repeated)
    for paragraph in text.removeprefix(question).split("\n\n")[1:]:
        is_record = not isinstance(decode(paragraph), str)
        if starts_part or is_record or paragraph.startswith(LABEL):
            parts.append(paragraph)
        else:
            parts[-1] += f"\n\n{paragraph}"
        starts_part = is_record
    return parts
