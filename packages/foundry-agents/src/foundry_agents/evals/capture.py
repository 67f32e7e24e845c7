"""Turn a real conversation into an eval case."""

import itertools
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..checks.cases import as_yaml, names_in_use
from ..client.api import Api
from ..errors import ProjectError, RunError
from ..history import Transcript, Turn
from ..json_values import Json
from ..masking import Masker
from ..project import Project
from ..recordings.files import stem
from ..run.files import TABLES, save
from ..run.items import Items
from ..session import Foundry
from .datasets import read_data_sets

HEADING = """\
# Captured from a real conversation, so it holds a person's words. Read it before you commit it.
# Under `judge`, say what a good answer does.
"""
RUBRIC = "It gives the user what they asked for."


@dataclass(frozen=True)
class Captured:
    """The files of a new case."""

    case: Path
    attachments: list[Path]
    missing: list[Path]  # attachments that the case names, and that Foundry did not give back


@dataclass
class _Question:
    """A question, with the steps of a pipeline and the decisions that followed it."""

    turns: list[Turn]

    @property
    def text(self) -> str:
        return self.turns[0].question

    @property
    def attachments(self) -> Sequence[str]:
        return self.turns[0].attachments

    @property
    def agents(self) -> list[str]:
        return [agent for agent, _ in itertools.groupby(turn.agent for turn in self.turns)]

    @property
    def feedback(self) -> str | None:
        return next((turn.feedback for turn in reversed(self.turns) if turn.feedback), None)


async def capture(foundry: Foundry, id: str, name: str | None = None) -> Captured:
    """Write a conversation to evals/, up to its last thumb down. No file is overwritten."""
    conversation = await foundry.records.open(id)
    transcript = foundry.records.transcript(conversation)
    questions = _questions(transcript)
    root = foundry.project.root
    name = _free_name(foundry.project, name, questions[0].agents[0])
    contents = await _attachments(
        Api(foundry.connection), id, conversation.record.tables, questions
    )

    folder = root / "evals" / name
    attachments: list[Path] = []
    missing: list[Path] = []
    turns = []
    for number, (question, files) in enumerate(zip(questions, contents, strict=True), 1):
        paths = []
        for file_name, content in files:
            if content:
                paths.append(save(folder / str(number), file_name, content))
                attachments.append(paths[-1])
            else:
                paths.append(folder / str(number) / file_name)
                missing.append(paths[-1])
        attach = [path.relative_to(root).as_posix() for path in paths]
        turns.append(_turn(question, attach, is_last=question is questions[-1]))

    case = foundry.settings.masker.value(_case(name, transcript, questions[0].agents, turns))
    text = HEADING + as_yaml([case])
    return Captured(save(folder.parent, f"{name}.yaml", text.encode()), attachments, missing)


def _questions(transcript: Transcript) -> list[_Question]:
    questions: list[_Question] = []
    for turn in transcript.turns:
        if turn.question:
            questions.append(_Question([turn]))
        elif questions:
            questions[-1].turns.append(turn)
    if not questions:
        raise ProjectError("This conversation holds no question.")
    disliked = [number for number, one in enumerate(questions, 1) if one.feedback == "down"]
    questions = questions[: max(disliked, default=len(questions))]
    if any(question.agents != questions[0].agents for question in questions):
        raise ProjectError("Different agents were asked here, and a case has one or one pipeline.")
    return questions


def _free_name(project: Project, wanted: str | None, agent: str) -> str:
    taken = names_in_use(read_data_sets(project).cases, project.root / "evals")
    if wanted is None:
        numbered = (f"{agent}-{number}" for number in itertools.count(1))
        return next(name for name in numbered if name.lower() not in taken)
    if stem(wanted) != wanted.lower():
        raise ProjectError("A case's name may have up to 50 letters, digits and hyphens.")
    if wanted.lower() in taken:
        raise ProjectError(f"The name {wanted!r} is taken in evals/.")
    return wanted


def _case(name: str, transcript: Transcript, agents: list[str], turns: list[Json]) -> Json:
    case: Json = {"name": name}
    case |= {"agent": agents[0]} if len(agents) == 1 else {"pipeline": agents}
    if transcript.caller and transcript.caller_groups:
        case["caller"] = {"id": transcript.caller, "groups": list(transcript.caller_groups)}
    elif transcript.caller:
        case["caller"] = transcript.caller
    return case | (turns[0] if len(turns) == 1 else {"turns": turns})


def _turn(question: _Question, attach: list[str], is_last: bool) -> Json:
    """An earlier turn only has to go as it went. The last is judged."""
    turn: Json = {"ask": question.text}
    if attach:
        turn["attach"] = attach
    expect: Json = {}
    call = next((call for one in question.turns for call in one.calls), None)
    if call:
        expect["waits"] = call.by or True
        if call.state != "waiting":
            turn["approve"] = call.state != "denied"
    answer = question.turns[-1].text
    is_answered = not call or call.state != "waiting"
    if is_last and question.feedback == "up" and is_answered and answer.strip():
        expect["judge"] = {"expected": answer}
    elif is_last and is_answered:
        expect["judge"] = {"rubric": RUBRIC}
    return turn | {"expect": expect or {"waits": False}}


async def _attachments(
    api: Api, conversation: str, table_ids: list[str], questions: list[_Question]
) -> list[list[tuple[str, bytes | None]]]:
    """For each question, the name of each of its files, and the content if Foundry has it."""
    if not any(question.attachments for question in questions):
        return [[] for _ in questions]
    items = reversed(await Items(api, conversation).all())
    messages = [item["content"] for item in items if item.get("role") == "user"]
    tables = [await api.find(f"/files/{id}") or {} for id in table_ids]
    found = []
    for question in questions:
        parts = iter(_take_parts(messages, question.text, api.connection.settings.masker))
        files = []
        for name in question.attachments:
            if PurePosixPath(name).suffix.lower() in TABLES:
                files.append((name, await _take_table(api, tables, name)))
            else:
                files.append((name, _inline_content(next(parts, {}))))
        found.append(files)
    return found


def _take_parts(messages: list[list[Json]], question: str, masker: Masker) -> list[Json]:
    """The pictures and PDFs of the next message with this question. A failed one has none."""
    for parts in messages:
        if any(masker.text(part.get("text", "")) == question for part in parts):
            messages.remove(parts)
            return [part for part in parts if "text" not in part]
    return []


async def _take_table(api: Api, tables: list[Json], name: str) -> bytes | None:
    for table in tables:
        if table.get("filename") == name:
            tables.remove(table)
            with suppress(RunError):  # Foundry may not hand out a file that is for agents
                return await api.download(f"/files/{table['id']}/content")
            break
    return None


def _inline_content(part: Json) -> bytes | None:
    uri = part.get("file_data") or part.get("image_url") or ""
    return b64decode(uri.partition(";base64,")[2]) or None
