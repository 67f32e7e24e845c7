"""What a case may say, and how a folder of them is read."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    StrictBool,
    Tag,
    field_validator,
    model_validator,
)

from ..errors import Problems, ProjectError, suggest
from ..parsing.files import Source, StrictModel, read_text
from .matching import check_contains, names_source

YAML_SUFFIXES = (".yaml", ".yml")
SEPARATOR = re.compile(r"[;\n]|,(?!\d{1,3}(?!\d))")  # but not the comma in 85,000


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_text(value: Any) -> Any:
    if value is None:
        return ""
    return str(value).lower() if isinstance(value, bool) else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("this is blank. Fill it in, or remove it")
    return text


Text = Annotated[str, BeforeValidator(_as_text), AfterValidator(_not_blank)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]


class Person(StrictModel):
    """Who asks or decides. Bare text is an id."""

    id: Text
    name: Text | None = None
    groups: Texts = Field(default_factory=list)
    token: Text | None = Field(None, repr=False)  # may be a $SETTING

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, data: Any) -> Any:
        return data if isinstance(data, dict | Person) else {"id": data}


class Pattern(StrictModel):
    """A regular expression for a part of a tool's result."""

    pattern: Text

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return self


def _field_or_pattern(value: Any) -> str:
    return "pattern" if isinstance(value, dict | Pattern) else "field"


Varying = Annotated[
    Annotated[Text, Tag("field")] | Annotated[Pattern, Tag("pattern")],
    Discriminator(_field_or_pattern),
]


class ExpectedCall(StrictModel):
    """A call of a tool. A bare name stands for any call of that tool."""

    name: Text
    kind: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    output: Any = None
    failed: bool = False
    denied: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


Calls = Annotated[list[ExpectedCall], BeforeValidator(_as_list)]


class Criteria(StrictModel):
    """What a model grades the answer by. Bare text is a rubric."""

    rubric: Text | None = None
    expected: Text | None = None
    grounded: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_rubric(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        if data.strip().lower() == "grounded":
            return {"grounded": True}
        return {"rubric": data}

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.rubric or self.expected or self.grounded):
            raise ValueError("give at least one of rubric, expected and `grounded: true`")
        return self


class Expect(StrictModel):
    """What must hold after a turn. An empty `calls` or `cites` expects none."""

    calls: Calls | None = None
    not_calls: Calls = Field(default_factory=list)
    answer: Texts = Field(default_factory=list)
    lacks: Texts = Field(default_factory=list)
    cites: Texts | None = None
    files: Texts = Field(default_factory=list)
    output: dict[str, Any] = Field(default_factory=dict)
    waits: StrictBool | Text | None = None  # true for the caller, or else the name of a group
    error: Text | None = None
    judge: Criteria | None = None
    _parts_of_lacks: list[str] = PrivateAttr(default_factory=list)

    @field_validator("not_calls")
    @classmethod
    def _can_match(cls, calls: list[ExpectedCall]) -> list[ExpectedCall]:
        """Under `calls` such a slip fails the case. Here it would pass for ever."""
        for call in calls:
            check_contains([call.arguments, call.output])
        return calls

    @model_validator(mode="wrap")
    @classmethod
    def _keep_parts(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        expect = validate(data)
        lacks = data.get("lacks") if isinstance(data, dict) else None
        if isinstance(lacks, str) and SEPARATOR.search(lacks.strip()):
            expect._parts_of_lacks = list(filter(None, map(str.strip, SEPARATOR.split(lacks))))
        return expect

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        expects_none = self.calls == [] or self.cites == [] or self.waits is False
        if not expects_none and not any(vars(self).values()):
            raise ValueError(f"give at least one of {', '.join(vars(self))}")
        return self

    @property
    def parts_of_lacks(self) -> list[str]:
        """What `lacks: refund, voucher` may have been meant to list. It is one text."""
        return self._parts_of_lacks


class Turn(StrictModel):
    """One question, with the decision on any call that then waits."""

    ask: Text
    expect: Expect
    attach: Texts = Field(default_factory=list)
    approve: bool | None = None
    live: bool = False
    caller: Person | None = None
    approver: Person | None = None


class Case(StrictModel):
    """A conversation with an agent or a pipeline. A single turn may be written in place."""

    name: Text
    agent: Text | None = None
    pipeline: list[Text] = Field(default_factory=list)
    caller: Person | None = None
    approver: Person | None = None
    ask: Text | None = None
    expect: Expect | None = None
    attach: Texts = Field(default_factory=list)
    approve: bool | None = None
    live: bool = False  # it may approve calls outside the emulator too
    varies: Annotated[list[Varying], BeforeValidator(_as_list)] = Field(default_factory=list)
    turns: list[Turn] = Field(default_factory=list)
    _place: str = PrivateAttr("")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.agent) == bool(self.pipeline):
            raise ValueError("a case needs either `agent` or `pipeline`")
        if not self.turns and not (self.ask and self.expect):
            raise ValueError("a case needs either `ask` and `expect`, or `turns`")
        if self.turns and (self.ask or self.expect or self.attach or self.approve is not None):
            raise ValueError("with `turns`, put ask, expect, attach and approve in each turn")
        return self

    @property
    def agents(self) -> list[str]:
        """The agent, or the steps of the pipeline."""
        return [self.agent] if self.agent else self.pipeline

    @property
    def all_turns(self) -> list[Turn]:
        """The turns, however they were written."""
        if self.ask and self.expect:
            return [
                Turn(ask=self.ask, expect=self.expect, attach=self.attach, approve=self.approve)
            ]
        return self.turns

    @property
    def people(self) -> list[Person]:
        """Everyone who asks or decides."""
        people = [self.caller, self.approver]
        for turn in self.turns:
            people += [turn.caller, turn.approver]
        return [person for person in people if person]

    @property
    def attachments(self) -> list[str]:
        """The paths that its turns attach."""
        return [path for turn in self.all_turns for path in turn.attach]

    @property
    def needs_passages(self) -> bool:
        """Whether it looks at what a file search found, which Foundry sends only on request."""
        for turn in self.all_turns:
            if turn.expect.judge and turn.expect.judge.grounded:
                return True
            for call in [*(turn.expect.calls or []), *turn.expect.not_calls]:
                if call.name == "file_search" and call.output is not None:
                    return True
        return False

    @property
    def place(self) -> str:
        """Where the case is written, as `file:line`."""
        return self._place

    def written_at(self, place: str) -> Self:
        """This case, with the place that its messages will name."""
        self._place = place
        return self


Reading = tuple[list[Case], list[str]]  # the good cases, and the errors of the others


def load_cases(root: Path) -> list[Case]:
    """Every case in checks/, or a ProjectError with every error."""
    cases, errors = read_cases(root)
    if errors:
        raise ProjectError(*errors)
    return cases


def read_cases(root: Path, agents: list[str] | None = None) -> Reading:
    """The cases in checks/. Given `agents`, a case that names another is an error."""
    cases: list[Case] = []
    errors = Problems()
    for path in files_in(root / "checks"):
        if path.suffix.lower() not in YAML_SUFFIXES:
            continue
        name = path.relative_to(root).as_posix()
        with errors.gather():
            found, problems = parse_cases(name, read_text(path, name))
            cases += found
            errors += problems
    errors += clashing_names(cases)
    if agents is not None:
        errors += unknown_agents(cases, agents)
    return cases, errors


def select(cases: list[Case], names: tuple[str, ...]) -> list[Case]:
    """The cases with these names, or in the files with these names. With none, all of them."""
    if not cases:
        raise ProjectError("There are no checks in checks/. `agents new NAME` starts one.")
    chosen = {}
    errors = Problems()
    for name in names:
        found = [case for case in cases if case.name.lower() == name.lower()]
        found = found or [case for case in cases if _is_in_file(case, name)]
        if not found:
            advice = suggest(name, (case.name for case in cases))
            errors.append(f"There is no check {name!r}. {advice}")
        chosen.update({case.name: case for case in found})
    errors.raise_any()
    return list(chosen.values()) or cases


def _is_in_file(case: Case, name: str) -> bool:
    """A file is named by the end of its path, with or without its suffix."""
    file = case.place.rpartition(":")[0]
    return names_source(name, file) or names_source(name, file.rpartition(".")[0])


def files_in(folder: Path) -> Iterator[Path]:
    """The files, without hidden ones and an editor's lock files."""
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden:
            yield path


def attached_files(root: Path, cases: list[Case]) -> set[Path]:
    """The files that these cases attach."""
    given = (path.strip().replace("\\", "/") for case in cases for path in case.attachments)
    return {(root / path).resolve() for path in given}


def unused_files(root: Path, files: Iterable[Path], cases: list[Case]) -> list[Path]:
    """Those of the files that no case attaches. Markdown is for people to read."""
    attached = attached_files(root, cases)
    return [
        path for path in files if path.suffix.lower() != ".md" and path.resolve() not in attached
    ]


def parse_cases(name: str, text: str) -> Reading:
    """The cases in one YAML text, which holds a list of them or a single one."""
    source = Source(name, text, decimals_as_text=True, refuse_cuts=True)
    cases = []
    errors = Problems()
    if source.data is not None:
        for number, data in enumerate(_as_list(source.data)):
            with errors.gather():
                cases.append(source.validate(Case, data, number).written_at(source.place(number)))
    return cases, errors


def as_yaml(data: Any) -> str:
    """Cases as a person would write them."""
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=100)


def names_in_use(cases: list[Case], folder: Path) -> set[str]:
    """In lower case, the names that a new case and its file in this folder cannot have."""
    return {case.name.lower() for case in cases} | {path.stem.lower() for path in folder.glob("*")}


def clashing_names(cases: list[Case]) -> Iterator[str]:
    """An error for each case whose name an earlier one has."""
    by_name: dict[str, Case] = {}
    for case in cases:
        first = by_name.setdefault(case.name.lower(), case)
        if first is not case:
            yield f"{case.place}: the name {case.name!r} is taken, at {first.place}."


def unknown_agents(cases: list[Case], known: list[str]) -> Iterator[str]:
    """An error for each agent that a case names and the project lacks."""
    for case in cases:
        for agent in case.agents:
            if agent not in known:
                yield f"{case.place}: there is no agent {agent!r}. {suggest(agent, known)}"
