"""Write new agents and checks. Nothing that exists is overwritten."""

import itertools
import re
from pathlib import Path
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from ..errors import ProjectError
from ..json_values import Json
from ..masking import Masker
from ..parsing.files import Source
from ..project import Project
from ..results import Outcome, ToolCall
from ..settings import read_settings
from .cases import as_yaml, clashing_names, names_in_use, parse_cases, read_cases, unknown_agents
from .expectations import Evidence, broke
from .matching import contains

AGENT = """\
---
description: Say here what this agent is for.
tools:
  # - file_search: knowledge/faq
  # - function: tools.orders:find_order
---
You are a helpful assistant. Answer briefly.
The help desk opens at 7:45.
"""
# Other kinds take a query or a program, which a model words anew each time.
KINDS_WITH_STABLE_ARGUMENTS = ("function", "openapi", "mcp", "skill")
MAX_OUTPUT = 2000  # characters of a call's output that a draft repeats
MAX_NUMBERS = 20
MAX_NAMES = 3
LAST_WORDS = 8
# What the next run will not repeat: a timestamp, a UUID, or a secret that was masked.
NEW_EACH_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|[\da-f]{8}-[\da-f]{4}-|\*\*\*", re.I)
REFERENCE = re.compile(r"[\da-f]{6}|[a-z]-?\d", re.I)  # as an approved call makes anew
NUMBER = re.compile(r"(?<![\w-])[\w-]*\d[\w-]*(?:[.,:]\d+)*")  # or a code, such as QX-7294
NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")  # not at a sentence's start
LINKS_AND_LIST_NUMBERS = re.compile(r"\]\([^)]*\)|\w+://\S+|^\s*\d+[.)] ", re.MULTILINE)


def new_agent(project: Project, name: str) -> list[Path]:
    """Write an agent and its first check."""
    project.remote_name(name)
    if name.lower() in map(str.lower, project.names()):
        raise ProjectError(f"There is already an agent called {name!r}.")
    path = project.root / "agents" / f"{name}.agent.md"
    case = {"agent": name, "ask": "When does the help desk open?", "expect": {"answer": ["7:45"]}}
    text = draft_case(project, name, case)  # it reads .env, which may fail
    _write_new(path, AGENT)
    return [path, save_case_text(project, text)]


def draft_expect(question: str, result: Outcome, *, approved: bool = False) -> Json:
    """The `expect` of a turn that went well. It fails once a tool gives other values."""
    evidence = Evidence([result], Masker())
    if result.last_error:
        raise ProjectError("This run failed, so a check of it would prove nothing.")
    if result.status == "needs_approval":
        raise ProjectError("A call still waits. Approve or deny it first.")
    for call in evidence.calls:
        if broke(call):
            raise ProjectError(
                f"The call of {call.name} failed, so a check of this run would fail."
            )
    calls = [_expected_call(call, approved) for call in evidence.calls]
    output = _repeatable(to_jsonable_python(result.output), approved)
    expect = {"calls": calls, "cites": evidence.cited, "files": evidence.files, "output": output}
    # What code computed or a search found shows only in the answer.
    is_in_calls = calls and all("output" in call or "denied" in call for call in calls)
    if not is_in_calls and not output:
        expect["answer"] = _facts(question, result.text, approved)
    return {key: value for key, value in expect.items() if value}


def draft_case(project: Project, stem: str, case: Json) -> str:
    """A case as YAML with no secret in it, named `stem` or the first free `stem-N`."""
    masker = read_settings(project.root).masker
    return as_yaml([{"name": _free_name(project, stem), **masker.value(case)}])


def save_case_text(project: Project, text: str) -> Path:
    """Check a case that a person may have edited, and save it in a new file with no secret."""
    masker = read_settings(project.root).masker
    data = Source("the check", text, decimals_as_text=True).data
    if masker.value(data) != data:
        text = as_yaml(masker.value(data))  # YAML's escapes can hide a secret from a search
    text = masker.text(text)

    cases, errors = parse_cases("the check", text)
    errors += unknown_agents(cases, project.names())
    others = {case.name.lower(): case for case in read_cases(project.root)[0]}
    errors += clashing_names([*others.values(), *cases])
    if errors or not cases:
        raise ProjectError(*errors or ["There is no case in this text."])

    stem = "-".join(re.findall(r"[a-z0-9]+", cases[0].name.lower()))[:80] or "check"
    path = project.root / "checks" / f"{_free_name(project, stem)}.yaml"
    _write_new(path, text)
    return path


def _expected_call(call: ToolCall, approved: bool) -> Json:
    expected: Json = {"name": call.name}
    if call.kind in KINDS_WITH_STABLE_ARGUMENTS:
        if call.arguments:
            expected["arguments"] = call.arguments
        output = _repeatable(to_jsonable_python(call.output), approved)
        if output is not None and not call.denied and len(to_json(output)) <= MAX_OUTPUT:
            expected["output"] = output
    if call.denied:
        expected["denied"] = True
    return expected


def _repeatable(value: Any, approved: bool) -> Any:
    """As much of a value as the next run should give again. None if that is nothing."""
    if isinstance(value, dict) and value:
        kept = {key: _repeatable(item, approved) for key, item in value.items()}
        return {key: item for key, item in kept.items() if item is not None} or None
    if isinstance(value, list):
        items = [_repeatable(item, approved) for item in value]
        return None if None in items else items
    if isinstance(value, str) and NEW_EACH_TIME.search(value):
        return None
    if isinstance(value, str) and approved and REFERENCE.search(value):
        return None
    return value


def _facts(question: str, answer: str, approved: bool) -> list[str]:
    """The numbers and names that an answer adds to its question, or else its last words."""
    words = [word for word in answer.split(" ") if _repeatable(word, approved) is not None]
    prose = LINKS_AND_LIST_NUMBERS.sub(" ", " ".join(words)).replace("**", "")

    def added(pattern: re.Pattern[str]) -> list[str]:
        found = dict.fromkeys(pattern.findall(prose))
        return [fact for fact in found if contains(answer, fact) and not contains(question, fact)]

    facts = added(NUMBER)[:MAX_NUMBERS] + added(NAME)[:MAX_NAMES]
    ending = " ".join(answer.split()[-LAST_WORDS:])
    if facts or _repeatable(ending, approved) is None:
        return facts
    return [ending]


def _free_name(project: Project, stem: str) -> str:
    taken = names_in_use(read_cases(project.root)[0], project.root / "checks")
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem], numbered) if name.lower() not in taken)


def _write_new(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("x", encoding="utf-8", newline="\n") as file:
        file.write(text)
