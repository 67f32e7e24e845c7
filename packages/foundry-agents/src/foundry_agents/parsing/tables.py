"""CSV and XLSX files as people save them: their cells, and their text for searching."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from agent_bindings.text import decode

from ..errors import ProjectError
from .files import read_bytes, with_line_feeds
from .workbooks import HIDDEN_SHEET, read_workbook

EXTENSIONS = {".csv", ".tsv", ".xlsx"}
MAX_BYTES = 16 * 2**20

# Of two that fit equally well the earlier wins, since commas also turn up in numbers and prose.
SEPARATORS = "\t;,|"
NO_SEPARATOR = "\x1f"
SEPARATING_COMMA = re.compile(r"(?<!\d),\S|,[^\d\s]")  # not as in "yes, please" or "12,5"
SAMPLE_ROWS = 200

# An amount, a date or a code, such as `$4,000`, `12.50 CHF`, `EUR 7` or `2026-03-14`.
FIGURE = re.compile(r"(?:[A-Z]{3}|kr)?\W*\d[\d\W]*[^\W\d]{0,4}\W?")
GRID_PART = 1000  # characters, which is well within a passage that a search returns
# With two, `Company,Acme` over `Founded,1999` looks just like `Item,Price` over `Desk,100`.
MIN_PLAIN_COLUMNS = 3

Lines = dict[int, list[str]]  # cells, by the number of the line or row that they start on


@dataclass(frozen=True)
class Sheet:
    """The rows that a reader sees, without blank ones. Lines count from 1, as editors do."""

    name: str  # empty for a CSV file
    rows: Lines
    after_blank: frozenset[int]  # the lines that have a blank row above them
    left_out: Counter[str]  # such as {"hidden row": 2}


class _PlainTable(NamedTuple):
    titles: list[str]
    headings: list[str]
    rows: list[list[str]]


def read_grids(path: Path, name: str) -> dict[str, Lines]:
    """The rows of each sheet, for a file in which a row that is filtered out still counts.

    Hidden rows and columns are included, and a hidden sheet has no rows. `name` is what an error
    calls the file.
    """
    data = read_bytes(path, name, MAX_BYTES)
    try:
        sheets = parse_sheets(data, path.suffix.lower(), with_hidden_lines=True)
    except ValueError as error:
        raise ProjectError(f"{name}: {error}") from None
    return {
        sheet.name: sheet.rows for sheet in sheets if sheet.rows or sheet.left_out[HIDDEN_SHEET]
    }


def parse_sheets(data: bytes, extension: str, with_hidden_lines: bool = False) -> list[Sheet]:
    """The sheets in a file's bytes, other than those that hold nothing at all."""
    if extension == ".xlsx":
        book = read_workbook(data, with_hidden_lines)
        sheets = [_sheet(name, sheet.rows, sheet.left_out) for name, sheet in book.items()]
    else:
        sheets = [_sheet("", _read_csv(with_line_feeds(decode(data))), Counter())]
    return [sheet for sheet in sheets if sheet.rows or sheet.left_out]


def as_text(sheets: list[Sheet]) -> str:
    """Rows under their headings where those are certain, and otherwise the grid as it stands."""
    filled_sheets = [sheet for sheet in sheets if sheet.rows]
    paragraphs = []
    size = 0
    for sheet in filled_sheets:
        prefix = f"{sheet.name} - " if len(filled_sheets) > 1 else ""
        table = _plain_table(sheet)
        for paragraph in _labelled_rows(table, prefix) if table else _grid(sheet, prefix):
            size += len(paragraph)
            if size > MAX_BYTES:  # headings are repeated, so a small file can make a vast text
                raise ValueError(f"its text is past the limit of {MAX_BYTES >> 20} MB. Split it.")
            paragraphs.append(paragraph + "\n\n")
    return "".join(paragraphs)


def is_grid(sheet: Sheet) -> bool:
    """Whether `as_text` keeps the sheet as it stands, with no label on any value."""
    return bool(sheet.rows) and _plain_table(sheet) is None


def _sheet(name: str, lines: Lines, left_out: Counter[str]) -> Sheet:
    rows = {}
    for line, cells in lines.items():
        row = [with_line_feeds(cell).strip() for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            rows[line] = row
    after_blank = {line for above, line in pairwise(lines) if line in rows and above not in rows}
    if after_blank.issuperset(list(rows)[1:]):  # some programs put a blank line after every row
        after_blank = set()
    return Sheet(name, rows, frozenset(after_blank), left_out)


def _aligned(sheet: Sheet) -> Lines:
    """The rows with each cell on one line, and with no blank columns at the left."""
    left = min(row.index(next(filter(None, row))) for row in sheet.rows.values())
    return {
        line: [" ".join(cell.split()) for cell in row[left:]] for line, row in sheet.rows.items()
    }


def _plain_table(sheet: Sheet) -> _PlainTable | None:
    """The sheet as one block of rows under headings, or None if it may be anything else."""
    rows = _aligned(sheet)
    lines = list(dropwhile(lambda line: sum(map(bool, rows[line])) == 1, rows))
    if len(lines) < 2 or sheet.after_blank.intersection(lines[1:]):  # a gap may start another table
        return None
    headings = rows[lines[0]]
    body = [rows[line] for line in lines[1:] if rows[line] != headings]
    if len(headings) < MIN_PLAIN_COLUMNS or len(set(headings)) < len(headings):
        return None
    if not all(headings) or any(map(FIGURE.fullmatch, headings)):
        return None
    # A short row may name a group, and one with no first cell may belong to one.
    if not all(row[0] and 1 < len(row) <= len(headings) for row in body):
        return None
    # Only a word over a full column of figures shows that the first row is unlike the others.
    columns = zip(headings, *body, strict=False)
    if not any(not top[0].isdigit() and all(map(FIGURE.fullmatch, rest)) for top, *rest in columns):
        return None
    titles = [row[-1] for line, row in rows.items() if line < lines[0]]
    return _PlainTable(titles, headings, body)


def _labelled_rows(table: _PlainTable, prefix: str) -> Iterator[str]:
    """A paragraph for each row, which keeps its meaning wherever a search cuts the text."""
    titles, headings, rows = table
    yield from titles
    if len({column for row in rows for column, cell in enumerate(row) if cell}) < len(headings):
        yield "; ".join(headings)  # or the heading of an empty column would be lost
    for row in rows:
        pairs = zip(headings, row, strict=False)
        yield prefix + "; ".join(f"{heading}: {cell}" for heading, cell in pairs if cell)


def _grid(sheet: Sheet, prefix: str) -> Iterator[str]:
    """A line for each row. A long block repeats its top row, which may hold its headings."""
    lines = [f"Sheet: {sheet.name}"] if prefix else []
    top: list[str] = []
    size = 0
    for line, row in _aligned(sheet).items():
        is_after_gap = line in sheet.after_blank
        if is_after_gap and not any(map(FIGURE.fullmatch, row)):  # another table may start here
            top = []
        if lines and (is_after_gap or size > GRID_PART):
            yield "\n".join(lines)
            lines = []
        if size > GRID_PART:
            lines = list(top)
            size = 0
        lines.append(_grid_row(row))
        size += len(lines[-1])
        if not top and sum(map(bool, row)) > 1:
            top = [f"{prefix}From line {line}: {lines[-1]}"]
    yield "\n".join(lines)


def _grid_row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _read_csv(text: str) -> Lines:
    """Split text that has LF line endings. Quotes that do not pair up are a `ValueError`."""
    declared = re.match(r'"?sep=(.)"?\s*?\n', text, re.IGNORECASE)  # Excel's own hint
    if declared:
        separator = declared[1]
        text = "\n" + text[declared.end() :]
    else:
        separator = _separator(text)
    with suppress(ValueError):
        return _split(text, separator)
    try:  # a typed file may have spaces after its last quote
        return _split(re.sub(r'" +$', '"', text, flags=re.MULTILINE), separator)
    except ValueError:
        if separator != "\t":
            raise
    # Many programs write tabs between cells and quote nothing, so a quote is ordinary text.
    return {number: line.split("\t") for number, line in enumerate(text.split("\n"), start=1)}


def _split(text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    lines: Lines = {}
    number = 1
    try:
        for cells in reader:
            lines[number] = cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {number} is not valid CSV ({error}). "
            'Close each quote, and write one inside a cell as "".'
        ) from None
    return lines


def _separator(text: str) -> str:
    widths = {separator: _widths(text, separator) for separator in SEPARATORS}
    even = [one for one in SEPARATORS if len(set(widths[one])) == 1 and widths[one][0] > 1]
    best = max(even or SEPARATORS, key=lambda separator: _fit(widths[separator]))
    if widths[best] and widths[best][0] > 1:
        return best
    # The first line is whole, so it is either a title or the heading of the only column.
    is_punctuation = best == "," and not SEPARATING_COMMA.search(text)
    if is_punctuation or _fit(widths[best])[0] < 2:
        return NO_SEPARATOR
    return best


def _widths(text: str, separator: str) -> list[int]:
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [len(row) for row in islice(rows, SAMPLE_ROWS) if row and row != [""]]
    except csv.Error:
        return []


def _fit(widths: list[int]) -> tuple[int, int]:
    """How many more rows are split than not, below any title; then how many are equally wide."""
    table = list(dropwhile(lambda width: width == 1, widths))
    split = [width for width in table if width > 1]
    if not split:
        return -SAMPLE_ROWS, 0
    return len(split) - table.count(1), max(Counter(split).values())
