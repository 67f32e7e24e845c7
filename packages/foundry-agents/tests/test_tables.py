"""CSV and XLSX files, as people save them."""

import csv
import datetime
import io
import random
import re
import zipfile
from contextlib import suppress

import openpyxl
import pytest
import xlsxwriter
from hypothesis import example, given
from hypothesis import strategies as st

from foundry_agents import ProjectError
from foundry_agents.parsing import workbooks
from foundry_agents.parsing.cell_formats import shown
from foundry_agents.parsing.tables import as_text, parse_sheets, read_grids
from support.documents import saved


def text_of(content):
    is_workbook = isinstance(content, bytes) and content.startswith(b"PK")
    data = content if isinstance(content, bytes) else content.encode()
    return as_text(parse_sheets(data, ".xlsx" if is_workbook else ".csv"))


def rows(data, extension=".csv"):
    return [row for sheet in parse_sheets(data, extension) for row in sheet.rows.values()]


def workbook(fill):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        fill(book)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        'Item,Price\nDesk,"12,50"\nLamp; tall,7',
        'Item;Price\r\nDesk;12,50\r\n"Lamp; tall";7\r\n',
        "Item\tPrice\rDesk\t12,50\rLamp; tall\t7\r",
        "Item|Price\nDesk|12,50\nLamp; tall|7\n",
        '\ufeffsep=;\nItem;Price\nDesk;12,50\n"Lamp; tall";7',
        'Prices, 2027\n\nItem;Price\nDesk;12,50\n"Lamp; tall";7',
        'Prices;;\n;;\nItem;Price;\nDesk;12,50;\n"Lamp; tall";7;\n;;\n',
        ',Prices,\n,Item,Price\n,Desk,"12,50"\n,Lamp; tall,7',
        '\n Item , Price \nDesk, "12,50"  \nLamp; tall, 7 \n',
        'Item;Price\r\r\nDesk;12,50\r\r\n"Lamp; tall";7\r\r\n',
        "Item\tPrice\nDesk\t12,50\nLamp; tall\t7".encode("utf-16"),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(text):
    assert text_of(text).endswith("| Item | Price |\n| Desk | 12,50 |\n| Lamp; tall | 7 |\n\n")


@pytest.mark.parametrize(
    "lines",
    [
        "Item,Wood,Price/Desk,oak,100/Lamp,,7",
        "Prices/In euros//Item,Wood,Price/Desk,oak,100/Lamp,,7",
        ",Prices,,/,Item,Wood,Price/,Desk,oak,100/,Lamp,,7/,,,",
        "Item,Wood,Price//Desk,oak,100//Lamp,,7",
        "Item,Wood,Price/Desk,oak,100/Item,Wood,Price/Lamp,,7",
    ],
)
def test_each_row_of_a_plain_table_carries_its_headings(lines):
    text = text_of(lines.replace("/", "\n"))
    assert text.endswith("Item: Desk; Wood: oak; Price: 100\n\nItem: Lamp; Price: 7\n\n")


@pytest.mark.parametrize(
    "lines",
    [
        "Room,Summer,,Winter/,Weekday,Weekend,Weekday,Weekend/Atrium,200,350,140,190",
        "Furniture list,,Updated in March//Item,Colour,Supplier/Lamp,Brass,Lumo",
        "Item,Price/Desk,100/Lamp,80//City,Staff/Oslo,12/Rome,7",
        "Item,Price,Tax/Desk,100,9//City,1,2/Oslo,12,3",
        "Item,Price,Tax/Desk,100,9/City,Staff,Rooms/Oslo,12,3",
        "Company,Acme/Founded,1999/Staff,12",
        "Rent,400,monthly/Parking,15,20",
        "Ticket,Price,Note/Adults/Year pass,90,a/Children/Year pass,40,b",
        "Item,Price,Tax/Desk,100,9,sold",
        "Office costs/Rent,$4000/Parking,$150/Cleaning,$320",
        "Ticket,Price/Adults/Year pass,90/Children/Year pass,40",
        "Ticket,Price,Note/Adults,,from 18/Year pass,90/Children,,up to 17/Year pass,40",
        "Group,Ticket,Price/Adults,Day,9/,Year,90",
        "Ada,London,Sales/Bob,Paris,Legal",
        "Item,Price,Price/Desk,1,2",
        "Name/Ada",
    ],
)
def test_no_value_gets_a_label_unless_the_layout_is_certain(lines):
    grid = [f"| {line.replace(',', ' | ')} |" if line else "" for line in lines.split("/")]
    assert text_of(lines.replace("/", "\n")) == "\n".join(grid) + "\n\n"


def test_a_plain_table_keeps_the_text_that_earlier_releases_uploaded():
    assert text_of("Prices\n\nItem,Note,Price,Tax\nDesk,,120.50 €\nLamp,new,7 €") == (
        "Prices\n\nItem; Note; Price; Tax\n\nItem: Desk; Price: 120.50 €\n\n"
        "Item: Lamp; Note: new; Price: 7 €\n\n"
    )


def test_each_part_of_a_long_grid_shows_its_first_row():
    parts = text_of("Dish,Vegan,Nuts\n" + "Soup,yes,no\n" * 299 + "Soup").strip().split("\n\n")
    assert len(parts) > 3
    assert all("| Dish | Vegan | Nuts |" in part.partition("\n")[0] for part in parts)
    assert sum(part.count("Soup") for part in parts) == 300


def test_a_second_table_never_repeats_the_top_row_of_the_first():
    text = text_of("Item,Price\nDesk,100\n\nCity,Staff\n" + "Oslo,12\n" * 300)
    assert text.count("Item") == 1
    assert "From line 4: | City | Staff |" in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ask\nHi, you\nWhy, then", [["ask"], ["Hi, you"], ["Why, then"]]),
        ("ask,answer\nA,x; y\nB,z; w", [["ask", "answer"], ["A", "x; y"], ["B", "z; w"]]),
        ("Price\n12,5\n7,25", [["Price"], ["12,5"], ["7,25"]]),
        ('a\tb\n"Big" desk\t5" leg', [["a", "b"], ['"Big" desk', '5" leg']]),
        (";;\n;;\n", []),
    ],
)
def test_punctuation_is_not_taken_for_a_separator(text, expected):
    assert rows(text.encode()) == expected


def test_a_row_knows_its_line(project):
    file = project.write("a.csv", 'Title\n\na,b\n"1\n2",3\n4,5')
    assert read_grids(file, "a.csv") == {
        "": {1: ["Title"], 3: ["a", "b"], 4: ["1\n2", "3"], 6: ["4", "5"]}
    }


def test_a_workbook_reads_as_on_the_screen():
    def fill(book):
        sheet = book.add_worksheet("Prices")
        sheet.merge_range("A1:F1", "Price list")
        sheet.write_row("A3", ["Group", "Price", "Tax", "Since", "Code", "Total"])
        sheet.merge_range("A4:A5", "Desks")
        formats = ["#,##0.00 [$€-407]", "0%", "dd.mm.yyyy", "00000"]
        values = [19.9, 0.07, datetime.date(2027, 1, 2), 501]
        for column, (value, code) in enumerate(zip(values, formats, strict=True), start=1):
            sheet.write(3, column, value, book.add_format({"num_format": code}))
        sheet.write_formula("F4", "=B4*2", None, 39.8)
        sheet.write("B5", 25.0)
        book.add_worksheet("Blank")
        book.add_worksheet("Staff").write_column("A1", ["Name", "Ada"])
        hidden = book.add_worksheet("Salaries")
        hidden.write_column("A1", ["Salary", 1])
        hidden.hide()

    assert text_of(workbook(fill)).split("\n\n") == [
        "Price list",
        "Prices - Group: Desks; Price: 19.90 €; Tax: 7%; "
        "Since: 2027-01-02; Code: 00501; Total: 39.8",
        "Prices - Group: Desks; Price: 25",
        "Sheet: Staff\n| Name |\n| Ada |",
        "",
    ]


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (5, '0 "kg"', "5 kg"),
        (5, 'General" kg"', "5 kg"),
        (12.5, '#,##0.00\\ "CHF"', "12.50 CHF"),
        (12.5, '_-* #,##0.00\\ "zł"_-;\\-* #,##0.00', "12.50 zł"),
        (-5, '0.0" %";[Red]-0.0" %"', "-5.0 %"),
        (42, '"INV-"0000', "INV-0042"),
        (1234567, "00000\\-000", "01234-567"),
        (12000, '#,##0,"k"', "12k"),
        (2.5, '"$"0.0"M"', "$2.5M"),
        (-250, '0 "Dr";0 "Cr"', "250 Cr"),
        (-250, "0.00;[Red]0.00", "-250.00"),
        (-250, '"$"0_);[Red]"$"0', "-$250"),
        (-4000, '"$"#,##0', "-$4,000"),
        (-4000, '_("$"* #,##0_);_("$"* \\(#,##0\\);_("$"* "-"??_);_(@_)', "$(4,000)"),
        (0, '0;-0;"free"', "free"),
        (2.675, "0.00", "2.68"),
        (-3, "[Red][<0]0;0", "-3"),
        (-3, "[<0](0);0", "(3)"),
        (-3, "[Red][<0]0.00", "-3.00"),
        (-3000, "General;[Red]#,##0", "-3,000"),
        (0.3 - 0.1 - 0.2, "0.00", "0.00"),
        (0.5, "#.0#", ".5"),
        (0.1 + 0.2, "General", "0.3"),
        (0.1234, "0.0%", "12.3%"),
        (1500, '[>=1000000]0.0,,"M";[>=1000]0.0,"k";0', "1.5k"),
        (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
        (1.5, "# ?/?", "1 1/2"),
        (12345, "0.00E+00", "1.23E+04"),
        (640 / 1440, "h:mm", "10:40"),
        (640 / 1440, 20, "10:40"),
        (0.75, "h:mm AM/PM", "6:00 PM"),
        (90.5 / 86400, "mm:ss.0", "01:30.5"),
        (46095, 14, "2026-03-14"),
        (46095, "dddd, mmmm d, yyyy", "Saturday, 2026-03-14"),
        (46095.5, "m/d/yy h:mm", "2026-03-14 12:00"),
        (46095, "mmmm yyyy", "March 2026"),
        (1e9, "YYYY-MM-DD", "1000000000"),
        (-5, "yyyy-mm-dd", "-5"),
        (-0.0625, "[h]:mm", "-1:30"),
        (2958465.999999, "yyyy-mm-dd", "9999-12-31"),
        ("A1", '"Room "@', "Room A1"),
        ("=1/0", "0", "=1/0"),
        (0.00001, "General", "0.00001"),
        (1234567890123456, "0", "1234567890123456"),
        (1.5625, "[h]:mm", "37:30"),
        ("One\r\ntwo", "@", "One\ntwo"),
    ],
)
def test_a_cell_keeps_what_its_format_adds(value, number_format, text):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("A2", value, book.add_format({"num_format": number_format}))

    assert rows(workbook(fill), ".xlsx") == [["a"], [text]]


def test_a_cell_that_is_merged_across_stands_under_each_heading():
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["Place", "Mon", "Tue"])
        sheet.write("A2", "Cafe")
        sheet.merge_range("B2:C2", "closed")
        sheet.merge_range("A3:C3", "Subject to change")

    assert rows(workbook(fill), ".xlsx") == [
        ["Place", "Mon", "Tue"],
        ["Cafe", "closed", "closed"],
        ["Subject to change"],
    ]


def test_what_is_hidden_is_left_out_and_counted(project):
    def fill(book):
        sheet = book.add_worksheet("Staff")
        for number in range(4):
            sheet.write_row(number, 0, [f"{letter}{number + 1}" for letter in "abcd"])
        sheet.set_row(1, options={"hidden": True})
        sheet.set_row(2, 0)
        sheet.set_column("B:C", options={"hidden": True})
        sheet.write("D4", 85000, book.add_format({"num_format": ";;;"}))
        sheet.write_comment("A1", "Leaves in May")
        sheet.insert_textbox("F1", "Draft")
        book.add_worksheet("Pay").very_hidden()

    staff, pay = parse_sheets(workbook(fill), ".xlsx")
    assert staff.rows == {1: ["a1", "d1"], 4: ["a4"]}
    assert not staff.after_blank
    assert staff.left_out == {
        "comment": 1,
        "hidden cell": 1,
        "text box": 1,
        "hidden column": 2,
        "hidden row": 2,
    }
    assert (pay.rows, pay.left_out) == ({}, {"hidden sheet": 1})
    grids = read_grids(project.write("a.xlsx", workbook(fill)), "a.xlsx")
    assert (grids["Staff"][2], grids["Pay"]) == (["a2", "b2", "c2", "d2"], {})


def one_cell(value, number_format):
    def fill(book):
        book.add_worksheet().write("A1", value, book.add_format({"num_format": number_format}))

    return workbook(fill)


@pytest.mark.parametrize(
    ("value", "number_format"),
    [(1, ";;;"), (1, '""'), (1, '" "'), (-1, "0;;"), ("a", "0;0;0;"), (5000, '[>999]"";0')],
)
def test_the_quick_look_at_a_data_file_finds_a_cell_that_its_format_hides(value, number_format):
    assert workbooks.hidden_in_workbook(one_cell(value, number_format)) == {"hidden cell": 1}


def rewritten(data, change):
    """The workbook with `change(name, content)` for each part, or without it if that is None."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            content = change(name, source.read(name))
            if content is not None:
                target.writestr(name, content)
    return file.getvalue()


def as_strict(name, content):
    old, new = b"http://schemas.openxmlformats.org/", b"http://purl.oclc.org/ooxml/"
    content = content.replace(old + b"spreadsheetml/2006/", new + b"spreadsheetml/")
    return content.replace(old + b"officeDocument/2006/", new + b"officeDocument/")


@pytest.mark.parametrize(
    "change",
    [
        as_strict,
        lambda name, content: None if "sharedStrings" in name else content,
        lambda name, content: re.sub(rb' r="\w+"', b"", content),
        lambda name, content: content.replace(b'Target="worksheets', b'Target="/xl/worksheets'),
    ],
    ids=["strict", "lacks an unused part", "no addresses", "absolute names"],
)
def test_workbooks_of_other_programs_are_read(change):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_row("A1", [1, 2])
        sheet.write_row("A2", [3, 4])
        sheet.write("C1", "unused")
        sheet.write("C1", 0.5, book.add_format({"num_format": "0%"}))
        sheet.set_row(1, options={"hidden": True})

    assert rows(rewritten(workbook(fill), change), ".xlsx") == [["1", "2", "50%"]]


@pytest.mark.slow
def test_a_damaged_workbook_is_read_or_refused():
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["Item", 2, "=B1"])
        sheet.merge_range("A2:B3", 46095, book.add_format({"num_format": "d mmm"}))

    def damage(name, content):
        start = chance.randrange(len(content))
        put = chance.choice([b"", b"9", b"99999", b"-", b"Z"])
        return content[:start] + put + content[start + 1 :] if name == part else content

    chance = random.Random(0)
    data = workbook(fill)
    outcomes = set()
    for part in ["xl/workbook.xml", "xl/worksheets/sheet1.xml", "xl/styles.xml"] * 60:  # noqa: B007
        try:
            outcomes.add(type(text_of(rewritten(data, damage))))
        except ValueError:
            outcomes.add(ValueError)
    assert outcomes == {str, ValueError}


FORMAT_PIECES = [*'0#?.,%;/@ -E"\\_ymdhs', "[>5]", "[h]", "[$€-407]", "E+00", "AM/PM", "General"]


@given(
    st.floats(allow_nan=False, allow_infinity=False) | st.datetimes() | st.times(),
    st.lists(st.sampled_from(FORMAT_PIECES), max_size=8).map("".join),
)
def test_any_format_gives_text(value, number_format):
    assert isinstance(shown(value, number_format), str)


@given(st.integers(-(10**13), 10**13))
def test_an_amount_shows_as_python_would_write_it(cents):
    assert shown(cents / 100, "#,##0.00") == f"{cents / 100:,.2f}"


def test_a_formula_that_was_never_calculated_is_not_lost():
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active.append([2, "=A2*2"])
    assert rows(saved(book), ".xlsx") == [["a", "b"], ["2", "=A2*2"]]


def packed(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.xml", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.csv", b'a,b\n1,2\n"3,4\n5,6', "line 3 is not valid CSV"),
        ("a.csv", "a\nŁódź".encode("cp1250"), "not UTF-8"),
        ("a.XLSX", b"a,b", "not an XLSX workbook"),
        ("a.xlsx", packed("x"), "a damaged workbook"),
        ("a.xlsx", one_cell(-1e18, "h:mm"), "a damaged workbook"),
        ("a.xlsx", packed("x" * 200_000), "unpacks past the limit"),
        (
            "a.xlsx",
            workbook(lambda book: book.add_worksheet().write("XFD1048576", 1)),
            "the sheet Sheet1 spans 1,048,576 rows",
        ),
    ],
    ids=range(7),
)
def test_a_bad_table_is_named(project, monkeypatch, name, data, said):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(ProjectError, match=f"^{name}: {said}"):
        read_grids(project.write(name, data), name)


def test_repeated_headings_cannot_make_a_vast_text():
    tables = parse_sheets(b"a" * 100_000 + b",b,c" + b"\n1,x,y" * 1000, ".csv")
    with pytest.raises(ValueError, match="past the limit of 16 MB"):
        as_text(tables)


CELL = st.text('ab1 ,;"\né', min_size=1, max_size=6).map(lambda text: f"x{text}x")


@example([("x1x", "x1x", "x;\n;x"), ("x", "x", 'x" \nx')], ",")
@given(st.lists(st.tuples(CELL, CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_a_csv_writer_wrote_comes_back(cells, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("A", "B", "C"), *cells])
    assert rows(file.getvalue().encode()) == [list("ABC"), *map(list, cells)]


@given(st.text('a1 ,;"\n\r\t|', max_size=30))
def test_any_text_is_read_without_loss_or_refused(text):
    with suppress(ValueError):
        read = text_of(text)
        assert all(letter in read for letter in "a1" if letter in text)
