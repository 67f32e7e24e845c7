"""The cells of an Excel workbook, as a reader sees them.

calamine reads values and merged ranges. It tells nothing of number formats or of hidden rows
and columns, so those come from the XML.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, time
from typing import TYPE_CHECKING
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import BadZipFile, ZipFile

from .cell_formats import BUILT_IN, may_hide, shown
from .office import is_on, linked_parts, local_name

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_UNPACKED_BYTES = 64 * 2**20
MAX_CELLS = 10_000_000  # from A1 to the last filled one, since calamine keeps the blank ones too
MAX_COLUMNS = 16_384
HIDDEN_SHEET = "hidden sheet"
# By the part's name. A filter's own range is "hidden" in the workbook part, and hides nothing.
SIGNS_OF_HIDING = {
    r"workbook\.xml$": re.compile(rb"""[hH]idden["']"""),
    r"sheets/[^/]*\.xml$": re.compile(rb"""hidden=["'][1to]| (ht|width)=["']0[.0]*["']"""),
}

Place = tuple[int, int]  # a row and a column, from 0


class _LimitError(ValueError):
    """The workbook is sound, but too large."""


@dataclass
class Worksheet:
    """A sheet's visible rows by their numbers, blank ones too, and a count of what is not there."""

    rows: dict[int, list[str]] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)


@dataclass
class _Layout:
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    formats: dict[Place, str] = field(default_factory=dict)  # of each cell that holds something
    formulas: dict[Place, str] = field(default_factory=dict)  # those with no saved result
    negatives: dict[Place, str] = field(default_factory=dict)  # calamine makes up a date for one


def read_workbook(data: bytes, with_hidden_lines: bool = False) -> dict[str, Worksheet]:
    """Each sheet by its name. An unreadable workbook is a `ValueError`."""
    with _opened(data) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise _LimitError(f"unpacks past the limit of {MAX_UNPACKED_BYTES >> 20} MB. Split it.")
        return dict(_worksheets(data, archive, with_hidden_lines))


def hidden_in_workbook(data: bytes) -> Counter[str]:
    """What code could read in the file and a reader does not see. Most files need no parsing."""
    with _opened(data) as archive:
        is_suspect = any(_may_hide(archive, name) for name in archive.namelist())
    sheets = read_workbook(data).values() if is_suspect else ()
    found = sum((sheet.left_out for sheet in sheets), Counter[str]())
    del found["text box"]
    return found


@contextmanager
def _opened(data: bytes) -> Iterator[ZipFile]:
    """The workbook's parts. There are as many errors in the block as ways to damage a file."""
    try:
        archive = ZipFile(io.BytesIO(data))
    except (BadZipFile, NotImplementedError, ValueError):
        raise ValueError("not an XLSX workbook, or one with a password. Save it again.") from None
    try:
        yield archive
    except (_LimitError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in calamine is no Exception
        raise ValueError(f"a damaged workbook ({error}). Save it again.") from error


def _may_hide(archive: ZipFile, name: str) -> bool:
    if "comments" in name.lower():
        return True
    if name.endswith("styles.xml"):
        return any(map(may_hide, set(_number_formats(archive, name).values())))
    signs = next((signs for part, signs in SIGNS_OF_HIDING.items() if re.search(part, name)), None)
    if not signs:
        return False
    with archive.open(name) as part:
        tail = b""
        while chunk := part.read(2**20):
            if signs.search(tail + chunk):
                return True
            tail = chunk[-32:]
    return False


def _worksheets(
    data: bytes, archive: ZipFile, with_hidden_lines: bool
) -> Iterator[tuple[str, Worksheet]]:
    from python_calamine import CalamineWorkbook

    (main,) = [
        part for kind, part in linked_parts(archive, "").values() if kind == "officeDocument"
    ]
    links = linked_parts(archive, main)
    formats = _number_formats(archive, dict(links.values()).get("styles"))
    book = ElementTree.fromstring(archive.read(main))
    is_stale = any(is_on(calc.get("fullCalcOnLoad")) for calc in book.iterfind("{*}calcPr"))
    values = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for entry in book.iterfind("{*}sheets/{*}sheet"):
        name = entry.attrib["name"]
        link = next((id for key, id in entry.items() if local_name(key) == "id"), "")
        if entry.get("state", "visible") != "visible":
            yield name, Worksheet(left_out=Counter([HIDDEN_SHEET]))
        elif links[link][0] == "worksheet":
            part = links[link][1]
            layout = _layout(archive.read(part), formats, is_stale)
            _check_extent(name, layout)
            if with_hidden_lines:
                layout.hidden_rows.clear()
                layout.hidden_columns.clear()
            sheet = _as_seen(values.get_sheet_by_name(name, load_merged_cells=True), layout)
            sheet.left_out += _beside_the_cells(archive, part)
            yield name, sheet


def _number_formats(archive: ZipFile, part: str | None) -> dict[str, str]:
    """The number format of each style, by the index that cells give."""
    if part is None or part not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read(part))
    codes = BUILT_IN | {
        int(own.attrib["numFmtId"]): own.get("formatCode", "")
        for own in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        str(index): codes.get(int(style.get("numFmtId", 0)), "")
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    }


def _layout(xml: bytes, formats: dict[str, str], is_stale: bool) -> _Layout:
    layout = _Layout()
    formulas = {}
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        tag = local_name(element.tag)
        if tag == "col" and _is_hidden(element, "width"):
            last = min(int(element.attrib["max"]), MAX_COLUMNS)
            layout.hidden_columns.update(range(max(int(element.attrib["min"]) - 1, 0), last))
        elif tag == "row" and not element.tag.endswith("spreadsheetDrawing}row"):
            row = int(element.get("r", row + 2)) - 1
            if _is_hidden(element, "ht"):
                layout.hidden_rows.add(row)
            for place, cell in _filled_cells(element, row):
                layout.formats[place] = formats.get(cell.get("s", "0"), "")
                inside = {local_name(child.tag): child.text or "" for child in cell}
                if inside.get("v", "").startswith("-"):
                    layout.negatives[place] = inside["v"]
                if "f" in inside:
                    has_result = bool(inside.get("v")) or cell.get("t") == "str"
                    formulas[place] = inside["f"], inside.get("v") if has_result else None
            element.clear()
    # A script cannot calculate. It saves no result, or 0 with a request to calculate on opening.
    is_made_up = is_stale and all(result == "0" for _, result in formulas.values())
    for place, (formula, result) in formulas.items():
        if result is None or is_made_up:
            layout.formulas[place] = f"={formula}"
    return layout


def _is_hidden(element: Element, size: str) -> bool:
    return is_on(element.get("hidden")) or float(element.get(size, 1)) == 0


def _filled_cells(cells: Element, row: int) -> Iterator[tuple[Place, Element]]:
    """A cell with no address follows the one before it."""
    column = -1
    for cell in cells.iterfind("{*}c"):
        address = re.fullmatch(r"([A-Z]*)(\d+)", cell.get("r", "").upper())
        if address:
            letters = enumerate(reversed(address[1]))
            column = sum((ord(letter) - 64) * 26**power for power, letter in letters) - 1
            row = int(address[2]) - 1
        else:
            column += 1
        if len(cell):
            yield (row, column), cell


def _check_extent(name: str, layout: _Layout) -> None:
    height = 1 + max((row for row, _ in layout.formats), default=0)
    width = 1 + max((column for _, column in layout.formats), default=0)
    if height * width > MAX_CELLS:
        raise _LimitError(
            f"the sheet {name} spans {height:,} rows and {width:,} columns, past the limit of "
            f"{MAX_CELLS:,} cells. Split it, or delete its stray cells."
        )


def _as_seen(sheet: "CalamineSheet", layout: _Layout) -> Worksheet:
    from python_calamine import CellError

    left_out: Counter[str] = Counter()
    texts = dict(layout.formulas)
    values: Sequence[Sequence[object]] = sheet.to_python(
        skip_empty_area=False, preserve_errors=True
    )
    for row, cells in enumerate(values):
        for column, cell in enumerate(cells):
            if cell == "" or (row, column) in texts:
                continue
            value = cell.value if isinstance(cell, CellError) else cell
            if isinstance(value, date | time) and (row, column) in layout.negatives:
                value = float(layout.negatives[row, column])
            text = shown(value, layout.formats.get((row, column), ""))
            if text.strip():
                texts[row, column] = text
            elif value and str(value).strip():  # a format such as ;;; hides it
                left_out["hidden cell"] += 1
    left_out["hidden row"] = len(layout.hidden_rows & {row for row, _ in texts})
    left_out["hidden column"] = len(layout.hidden_columns & {column for _, column in texts})

    texts = _with_merged_cells(texts, sheet.merged_cell_ranges)
    height = 1 + max((row for row, _ in texts), default=-1)
    width = 1 + max((column for _, column in texts), default=-1)
    columns = [column for column in range(width) if column not in layout.hidden_columns]
    rows = {
        row + 1: [texts.get((row, column), "") for column in columns]
        for row in range(height)
        if row not in layout.hidden_rows
    }
    return Worksheet(rows, +left_out)


def _with_merged_cells(
    texts: dict[Place, str], ranges: list[tuple[Place, Place]]
) -> dict[Place, str]:
    """A merged cell stands in each place that it covers, but one at the far left once a row."""
    merged = dict(texts)
    rows = {row for row, _ in texts}
    columns = {column for _, column in texts}
    last_row, first_column = max(rows, default=0), min(columns, default=0)
    for (top, left), (bottom, right) in ranges:
        for row in rows.intersection(range(top, min(bottom, last_row) + 1)):
            for column in columns.intersection(range(left, min(right, MAX_COLUMNS) + 1)):
                is_repeated = column == left or left > first_column
                merged[row, column] = texts.get((top, left), "") if is_repeated else ""
    return merged


def _beside_the_cells(archive: ZipFile, part: str) -> Counter[str]:
    found: Counter[str] = Counter()
    kinds = {"comments": ("comment", "comment"), "drawing": ("txBody", "text box")}
    for kind, linked in linked_parts(archive, part).values():
        if kind in kinds and linked in archive.namelist():
            tag, name = kinds[kind]
            elements = ElementTree.fromstring(archive.read(linked)).iterfind(f".//{{*}}{tag}")
            found[name] += sum(bool("".join(one.itertext()).strip()) for one in elements)
    return found
