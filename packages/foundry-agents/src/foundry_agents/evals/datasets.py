"""The cases in evals/: YAML as in checks/, or rows of questions in a table or in JSON Lines.

Headings match exactly, but for letter case and spacing. Nothing is taken for a heading that it
resembles, and whatever could drop an expectation, and so raise the pass rate, is refused.
"""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..checks.cases import (
    YAML_SUFFIXES,
    Case,
    attached_files,
    clashing_names,
    files_in,
    parse_cases,
    unknown_agents,
    unused_files,
)
from ..checks.validate import tidy
from ..errors import Problems, ProjectError
from ..json_values import Json
from ..parsing import tables
from ..parsing.files import read_text
from ..project import Project

SUFFIXES = (*YAML_SUFFIXES, *sorted(tables.EXTENSIONS), ".jsonl")
# A data set in one of these forms is an error. Any other file that is not read gets a note.
UNREADABLE_SUFFIXES = (".json", ".ndjson", ".numbers", ".ods", ".parquet", ".xls", ".xlsb", ".xlsm")
MAX_ROWS = 10_000
EXPECTED_JSON = "expected one JSON object on each line"

HEADINGS = {
    "question": "question, questions, question text, user question, ask, query, user query, "
    "input, user input, prompt",
    "expected": "expected, expected answer, expected answers, expected output, expected response, "
    "correct answer, reference answer, ground truth, ground truth answer, truth",
    "rubric": "rubric, expected behavior, expected behaviour",
    "contains": "contains, must contain",
    "lacks": "lacks, must not contain",
    "cites": "cites, must cite",
    "attach": "attach, attachment, attachments",
    "agent": "agent",
    "caller": "caller",
    "approve": "approve",
    "live": "live",
    "name": "name",
}
EXPECTATIONS = ("expected", "rubric", "contains", "lacks", "cites")
CASE_KEYS = ("name", "agent", "caller", "approve", "live")  # which a case takes as they are
# Beside a column of expected answers, this one holds what some earlier model said.
BARE_ANSWER = ("answer", "answers")
# Without the turns that came before, the question is another question.
EARLIER_TURNS = ("chathistory", "conversationhistory", "conversationnumber", "history", "messages")
# To skip a column with one of these words in its heading would raise the pass rate.
EXPECTS = re.compile(
    r"\b(must\w*|should\w*|expect\w*|require[sd]?|forbid\w*|banned|prohibited|disallowed|avoid"
    r"|contain(s|ing)?|includes?|excludes?|mentions?|says?|lacks?|cites?|keywords?|never|not"
    r"|cannot|\w+n ?t (have|use)|criteri\w+|assert\w*|rubrics?|truths?|(block|deny) ?list)\b"
    r"|^(calls|judge)$"
)
BULLET = re.compile(r"^([-*\u2022\u2013\u00b7](\s+|$|(?=[^\W\d]))|(\d\d?|[a-z])\)\s+)")
NUMBERING = re.compile(r"^\d\d?\.\s+")
QUOTED = re.compile(r"\"[^\"]+\"|'[^']+'|\u201c[^\u201d]+\u201d|\u2018[^\u2019]+\u2019")
# What a spreadsheet has in place of a value: a formula that was never computed, or its error.
NO_VALUE = re.compile(r"=.+|#(N/A|NAME\?|[A-Z/0]+!)", re.DOTALL)
SEPARATOR = re.compile(r"[;\uff1b\n]")
OTHER_SEPARATOR = re.compile(r"[,\uff0c\u3001](?!\d{1,3}(?!\d))|\|| / | or ", re.IGNORECASE)


@dataclass
class DataSets:
    """The good cases of some files, and the errors of the others."""

    cases: list[Case] = field(default_factory=list)
    errors: Problems = field(default_factory=Problems)
    notes: list[str] = field(default_factory=list)  # what was used for what, and what was not used


@dataclass(frozen=True)
class Row:
    """A row's filled cells, each with its heading."""

    place: str
    cells: list[tuple[str, Any]]


@dataclass(frozen=True)
class Table:
    """The rows under one line of headings, or all lines of a JSON Lines file."""

    place: str
    headings: list[str]
    rows: list[Row] = field(default_factory=list)


def load_data_sets(project: Project, paths: Sequence[Path], agent: str | None) -> DataSets:
    """The cases to run, or a ProjectError with every error."""
    data = read_data_sets(project, paths, agent)
    data.errors.raise_any()
    if not data.cases:
        where = ", ".join(map(str, paths)) or "evals/"
        advice = "docs/evals.md shows how to write some."
        raise ProjectError(f"There are no cases in {where}. {advice}", *data.notes)
    return data


def read_data_sets(
    project: Project, paths: Sequence[Path] = (), agent: str | None = None
) -> DataSets:
    """The cases in these files and folders, or in evals/. `agent` is for rows that name none."""
    reader = _Reader(project, agent)
    data = reader.data
    given = [path.resolve() for path in paths or [project.root / "evals"]]
    files = [file for path in given for file in ([path] if path.is_file() else _top_down(path))]
    others = []
    for path in dict.fromkeys(files):
        if path in reader.attached and path not in given:
            continue
        if path in given or path.suffix.lower() in SUFFIXES:
            with data.errors.gather():
                reader.read(path)
        else:
            others.append(path)
    for path in unused_files(project.root, others, data.cases):
        is_data_set = path.suffix.lower() in UNREADABLE_SUFFIXES
        (data.errors if is_data_set else data.notes).append(_not_read(reader.name_of(path)))
    data.errors += clashing_names(data.cases)
    data.errors += unknown_agents(data.cases, project.names())
    return DataSets(data.cases, Problems(tidy(project, data.errors)), tidy(project, data.notes))


def _top_down(folder: Path) -> list[Path]:
    """A case is read before a table that it attaches from a folder below, which is no data set."""
    return sorted(files_in(folder), key=lambda path: len(path.parts))


def _not_read(name: str) -> str:
    return f"{name}: not a data set that can be read. Save it as one of {', '.join(SUFFIXES)}."


class _Reader:
    """Gathers the cases, errors and notes of one file after another."""

    def __init__(self, project: Project, agent: str | None) -> None:
        self.data = DataSets()
        self.attached: set[Path] = set()  # by the cases in YAML
        self._root = project.root
        self._agent = agent
        self._agents = {name.lower(): name for name in project.names()}

    def name_of(self, path: Path) -> str:
        return path.as_posix().removeprefix(f"{self._root.as_posix()}/")

    def read(self, path: Path) -> None:
        name = self.name_of(path)
        suffix = path.suffix.lower()
        if suffix not in SUFFIXES:
            raise ProjectError(_not_read(name))
        if suffix in YAML_SUFFIXES:
            cases, errors = parse_cases(name, read_text(path, name))
            self.data.cases += cases
            self.attached |= attached_files(self._root, cases)
            self.data.errors += errors
            if not cases and not errors:
                self.data.notes.append(f"{name}: has no cases.")
            return
        found = [_json_table(path, name)] if suffix == ".jsonl" else self._tables(path, name)
        size = sum(len(table.rows) for table in found)
        if not size:  # as a failed export leaves it; the other files alone would give a wrong rate
            raise ProjectError(f"{name}: has no rows of questions. Fill it in, or remove it.")
        if size > MAX_ROWS:
            raise ProjectError(f"{name}: has more than the limit of {MAX_ROWS:,} rows. Split it.")
        for table in found:
            with self.data.errors.gather(table.place):
                self._read_table(table, self._default_agent(path))

    def _default_agent(self, path: Path) -> str | None:
        """The one that was asked for, or that the file is named after, or the only one."""
        only = next(iter(self._agents.values())) if len(self._agents) == 1 else None
        return self._agent or self._agents.get(path.stem.lower()) or only

    def _tables(self, path: Path, name: str) -> list[Table]:
        sheets = tables.read_grids(path, name)
        found = []
        for sheet, lines in sheets.items():
            place = f"{name}:{sheet}" if len(sheets) > 1 else name
            on_sheet = _split_at_headings(lines, place, is_typed=not sheet)
            if not on_sheet:
                reason = "it has no row of known headings" if lines else "it is hidden"
                self.data.notes.append(f"{place}: not used, as {reason}.")
            found += on_sheet
        rows = [row for lines in sheets.values() for row in lines.items()]
        if rows and not found:
            line, cells = max(rows[:20], key=lambda row: len(row[1]))  # the first as wide as any
            raise _no_headings(f"{name}:{line}", cells)
        return found

    def _read_table(self, table: Table, agent: str | None) -> None:
        plain_rows = [row for row in table.rows if not _is_whole_case(row)]
        filled = dict.fromkeys(heading for row in plain_rows for heading, _ in row.cells)
        meaning_of = _meanings(table.headings)
        unused = [heading for heading in filled if heading not in meaning_of]
        for heading in unused:
            _refuse_to_skip(heading)
        uses = [
            f"{heading!r} as {meaning_of[heading]}" for heading in filled if heading in meaning_of
        ]
        if uses:
            self.data.notes.append(f"{table.place}: uses {', '.join(uses)}.")
        if unused:
            self.data.notes.append(f"{table.place}: does not use {', '.join(map(repr, unused))}.")

        for row in table.rows:
            with self.data.errors.gather(row.place):
                if _is_whole_case(row):
                    self._add_case(dict(row.cells), row.place, agent)
                elif values := _by_meaning(table, row, meaning_of):
                    self._add_case(_case_data(values), row.place, agent)
                else:
                    self.data.notes.append(f"{row.place}: not used, as it holds only notes.")

    def _add_case(self, data: Json, place: str, default_agent: str | None) -> None:
        data = {"name": place.removeprefix("evals/"), **data}
        if "pipeline" not in data:
            agent = data.get("agent") or default_agent
            if not agent:
                file = place.rpartition(":")[0]  # so that a thousand such rows are one error
                advice = "Fill in a column `agent`, name the file after one, or give eval --agent."
                raise ProjectError(f"{file}: has rows that name no agent. {advice}")
            data["agent"] = self._agents.get(str(agent).lower(), agent)
        try:
            self.data.cases.append(Case.model_validate(data).written_at(place))
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            message = first["msg"].removeprefix("Value error, ")
            raise ValueError(f"{key}: {message}." if key else f"{message}.") from None


def _is_whole_case(row: Row) -> bool:
    """A line of JSON may hold a case as checks/ would."""
    return any(
        key in ("expect", "turns") and isinstance(value, dict | list) for key, value in row.cells
    )


def _by_meaning(table: Table, row: Row, meaning_of: dict[str, str]) -> Json:
    values = {}
    heading_of: dict[str, str] = {}
    for heading, value in row.cells:
        meaning = meaning_of.get(heading)
        if meaning in heading_of:
            both = f"{heading_of[meaning]!r} and {heading!r}"
            raise ProjectError(f"{table.place}: {both} could both be `{meaning}`. Rename one.")
        if meaning:
            heading_of[meaning] = heading
            values[meaning] = value
    return values


def _key(heading: str) -> str:
    return re.sub(r"[\s_-]+|[:*?]+\s*$", "", heading).casefold()


MEANING_OF = {
    _key(heading): meaning for meaning, known in HEADINGS.items() for heading in known.split(",")
}


def _is_question(heading: str) -> bool:
    """Whether this heading stands over questions."""
    return MEANING_OF.get(_key(heading)) == "question"


def _is_expectation(heading: str) -> bool:
    """Whether this is a known heading that says what an answer should be."""
    return MEANING_OF.get(_key(heading)) in EXPECTATIONS or _key(heading) in BARE_ANSWER


def _meanings(headings: Sequence[str]) -> dict[str, str]:
    """What the known headings mean. The other columns are their author's own."""
    found = {one: MEANING_OF[_key(one)] for one in headings if _key(one) in MEANING_OF}
    if "expected" not in found.values():
        found |= {one: "expected" for one in headings if _key(one) in BARE_ANSWER}
    return found


def _refuse_to_skip(heading: str) -> None:
    """Raise ValueError if a column that is not used would change what a run means."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))).lower()
    advice = "If it is only a note, start its heading with `note`."
    if _key(heading) in EARLIER_TURNS:
        raise ValueError(
            f"a row is one question, so {heading!r} would not reach the agent. Write a "
            f"conversation as a case with `turns`. {advice}"
        )
    if EXPECTS.search(words) and not words.startswith(("note", "comment")):
        raise ValueError(
            f"nothing would check what {heading!r} holds. Call it expected, rubric, contains, "
            f"lacks or cites. {advice}"
        )


def _case_data(values: Json) -> Json:
    """A row's filled cells, by their meaning, in the form of a case in checks/."""
    if "question" not in values:
        raise ValueError("the question is missing.")
    for cell in (values["question"], values.get("lacks")):  # with either, the row would pass
        if isinstance(cell, str) and NO_VALUE.fullmatch(cell):
            raise ValueError(
                f"{cell[:40]!r} is a formula or its error. Type the value, or put quotes around it."
            )
    _refuse_other_separators(values.get("lacks"))
    expect = {
        "answer": _several(values.get("contains")),
        "lacks": _several(values.get("lacks")),
        "cites": _several(values.get("cites")),
        "judge": {key: values[key] for key in ("expected", "rubric") if key in values},
    }
    expect = {key: value for key, value in expect.items() if value}
    if not expect:
        raise ValueError("nothing is expected. Fill in expected, rubric, contains, lacks or cites.")
    case: Json = {key: values[key] for key in CASE_KEYS if key in values}
    attach = _several(values.get("attach"))
    return {**case, "ask": values["question"], "attach": attach, "expect": expect}


def _refuse_other_separators(cell: Any) -> None:
    """Read as one text, a list would never be found, and the row would always pass."""
    if not isinstance(cell, str) or _as_written_list(cell) is not None:
        return
    for part in _parts(cell):
        found = OTHER_SEPARATOR.search(part)
        if found and not QUOTED.fullmatch(part):
            raise ValueError(
                f"what the answer must not contain has {found[0].strip()!r} in it. Put semicolons "
                "between several texts, or quotes around a single one."
            )


def _several(cell: Any) -> list[Any]:
    """The texts of a cell, without the bullets and quotes that people put around them."""
    if cell is None:
        return []
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else [cell]
    written = _as_written_list(cell)
    if written is not None:
        return written
    return [part[1:-1] if QUOTED.fullmatch(part) else part for part in _parts(cell)]


def _parts(cell: str) -> list[str]:
    if QUOTED.fullmatch(cell) and SEPARATOR.search(cell):
        cell = cell[1:-1]
    parts = [part.strip() for part in SEPARATOR.split(cell) if part.strip()]
    if len(parts) > 1 and all(map(NUMBERING.match, parts)):  # "1. Mai" alone is a date
        return [NUMBERING.sub("", part) for part in parts]
    return list(filter(None, (BULLET.sub("", part) for part in parts)))


def _as_written_list(cell: str) -> list[Any] | None:
    """A script that exports a list to a cell writes `["a", "b"]` or `['a', 'b']`."""
    if re.fullmatch(r"\[\s*([\"'].*)?\]", cell, re.DOTALL):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return list(ast.literal_eval(cell))
    return None


def _split_at_headings(lines: tables.Lines, place: str, *, is_typed: bool) -> list[Table]:
    """A table starts at each row that has a heading for questions and one for an expectation."""
    starts = {
        line
        for line, cells in lines.items()
        if any(map(_is_question, cells)) and any(map(_is_expectation, cells))
    }
    _refuse_half_known_headings(lines, place, min(starts, default=None))
    found: list[Table] = []
    for line, cells in lines.items():
        is_after_gap = line - 1 not in lines
        if line in starts and (not found or is_after_gap or not _asks(found[-1], cells)):
            found.append(Table(f"{place}:{line}", cells))
        elif found:
            headings = found[-1].headings
            if is_after_gap and _renames_columns(headings, cells):
                raise _no_headings(f"{place}:{line}", cells)
            if len(cells) > len(headings) and is_typed:
                # In a typed file, a comma with no quotes around it pushes cells to the right.
                raise ProjectError(
                    f"{place}:{line}: has more cells than there are headings. Put quotes around "
                    "a cell that holds the separator, or give the last column a heading."
                )
            pairs = enumerate(zip_longest(headings, cells), start=1)
            filled = [(heading or f"column {n}", cell) for n, (heading, cell) in pairs if cell]
            found[-1].rows.append(Row(f"{place}:{line}", filled))
    return found


def _asks(table: Table, cells: list[str]) -> bool:
    """Whether a row has a real question, whatever words such as "Query" its other cells hold."""
    pairs = zip(table.headings, cells, strict=False)
    return any(_is_question(heading) and cell and not _meanings([cell]) for heading, cell in pairs)


def _renames_columns(headings: list[str], cells: list[str]) -> bool:
    """Whether a row has a known heading where a question or an expectation should be."""
    used = _meanings(headings)
    pairs = zip(headings, cells, strict=False)
    return any(
        _is_question(cell) if _is_question(heading) else heading in used and _is_expectation(cell)
        for heading, cell in pairs
    )


def _refuse_half_known_headings(lines: tables.Lines, place: str, start: int | None) -> None:
    """Cases under headings that are only partly known must not pass for a title or for notes."""
    above = [line for line in lines if start is None or line < start]
    if start is not None:
        above = above[:-1]  # the row over the headings may name groups of them
    for line in above:
        cells = list(filter(None, lines[line]))
        if len(cells) < 2 or cells[0].endswith(":"):
            continue  # a title, or a note such as `Owner:` beside a name
        if any(map(_is_question, cells)) or any(map(_is_expectation, cells)):
            raise _no_headings(f"{place}:{line}", cells)
        return


def _no_headings(place: str, cells: list[str]) -> ProjectError:
    found = ", ".join(repr(cell[:40]) for cell in cells[:10] if cell)
    return ProjectError(
        f"{place}: needs one column headed `question`, and one headed expected, rubric, contains, "
        f"lacks or cites. This row has {found}."
    )


def _json_table(path: Path, name: str) -> Table:
    rows = []
    headings: dict[str, None] = {}
    for number, line in enumerate(read_text(path, name, tables.MAX_BYTES).split("\n"), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line, parse_float=str, object_pairs_hook=_unique)  # 19.90 stays so
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise ProjectError(f"{name}:{number}: {EXPECTED_JSON}: {cause}.") from None
        if not isinstance(value, dict):
            raise ProjectError(f"{name}:{number}: {EXPECTED_JSON}.")
        headings |= dict.fromkeys(value)
        cells = [
            (key, cell.strip() if isinstance(cell, str) else cell) for key, cell in value.items()
        ]
        filled = [(key, cell) for key, cell in cells if cell not in (None, "", [], {})]
        rows.append(Row(f"{name}:{number}", filled))
    return Table(name, list(headings), rows)


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("a key is given twice")
    return value
