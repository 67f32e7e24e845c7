"""Folders of documents as they really are: wiki exports, shared drives, spreadsheets."""

import os
from zipfile import ZipFile

import docx
import openpyxl
import pytest

from foundry_agents import ProjectError
from foundry_agents.tools.documents import load_folder, short_hash
from support import documents


def paths(folder):
    return [document.path.removeprefix("docs/") for document in folder.documents]


def test_a_wiki_export_is_searched_without_its_clutter(project):
    files = {
        "page.html": "<html><body><p>Hello</p></body></html>",
        "report.docx": documents.word("Text"),
        "logo.PNG": b"\x89PNG",
        "img/chart.svg": "<svg/>",
        "site.css": "p {}",
        "site.js": "let a",
        "font.woff2": b"x",
        "demo.mp4": b"x",
        "none.pdf": b"",
        "blank.md": "\ufeff \r\n",
        "blank.html": "\n",
        "blank.csv": ";;\n;;",
    }
    for name, content in files.items():
        project.write(f"docs/{name}", content)
    folder = load_folder(project.root, "docs")
    assert paths(folder) == ["page.html", "report.docx"]
    assert folder.notes == ("docs: skipped 4 empty files, 1 recording, 3 page assets, 2 pictures.",)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<!doctype html><title>A</title><script>a<b</script><p>&nbsp;&#160;</p>"),
        ("a.htm", "<body><!-- <p>To be written.</p> --></body>"),
        ("a.docx", documents.saved(docx.Document())),
    ],
    ids=["html", "comment", "docx"],
)
def test_a_page_or_word_file_with_no_text_stops_no_question(project, agents, name, content):
    project.write("docs/b.md", "The quince code is 111.")
    project.write(f"docs/{name}", content)
    project.agent("a", "tools: [file_search: docs]")
    assert "docs: skipped 1 empty file." in project.cli("check").output
    assert "111" in agents.ask("a", "What is the quince code?").text


@pytest.mark.parametrize("start", ["<title-bar></title-bar>", "<title/>", '<script src="a" />'])
def test_a_page_with_text_is_not_taken_for_empty(project, start):
    project.write("docs/a.html", f"{start}<p>Returns are free.</p>")
    project.write("docs/b.md", "x")
    assert paths(load_folder(project.root, "docs")) == ["a.html", "b.md"]


def test_a_word_file_that_may_be_a_scan_is_not_taken_for_empty(project):
    with ZipFile(project.write("docs/a.docx", documents.saved(docx.Document())), "a") as archive:
        archive.writestr("word/media/image1.png", b"\x89PNG")
    assert paths(load_folder(project.root, "docs")) == ["a.docx"]


def test_a_script_is_code_where_there_are_no_pages(project):
    for name in ("app.js", "lib.min.js", "assets/a.js"):
        project.write(f"docs/{name}", "let a")
    assert paths(load_folder(project.root, "docs")) == ["app.js"]


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.odt", b"x", "Foundry cannot search this type.*`exclude`"),
        ("a.txt", "Łódź".encode("cp1250"), "not UTF-8 or UTF-16"),
        ("a.txt", "Café".encode("cp1252"), "not UTF-8 or UTF-16"),
        ("a.html", "<p>Café".encode("cp1252"), "not UTF-8 or UTF-16"),
        ("a.md", "Plain".encode("utf-16-le"), ".*NUL"),
        ("a.xlsx", b"x", "not an XLSX workbook"),
        ("a.doc", b"x", "comments and deleted text cannot be removed"),
    ],
)
def test_a_document_that_cannot_be_searched_is_named(project, name, data, said):
    project.write(f"docs/{name}", data)
    with pytest.raises(ProjectError, match=f"^docs/{name}: {said}"):
        load_folder(project.root, "docs").hashes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_is_uploaded_stays_as_earlier_releases_made_it(project, encoding):
    project.write("docs/Cafe\u0301.md", "é\r\nb\rc \n".encode(encoding))
    (document,) = load_folder(project.root, "docs").documents
    assert document.content() == "é\nb\rc \n".encode()
    assert document.key == short_hash("docs/Café.md".encode())


@pytest.mark.parametrize(
    "exclude",
    [["drafts/**"], ["Drafts"], ["drafts\\"], ["./drafts/"], ["docs/drafts/*"], ["*.md", "!a.md"]],
)
def test_exclude_as_people_write_it(project, exclude):
    for name in ("a.md", "drafts/b.md", "drafts/deep/c.md"):
        project.write(f"docs/{name}", "x")
    folder = load_folder(project.root, "docs", exclude)
    assert (paths(folder), folder.notes) == (["a.md"], ("docs: skipped 2 excluded files.",))


@pytest.mark.parametrize("tool", ["file_search", "code_interpreter"])
def test_renaming_an_excluded_folder_stops_the_release(project, tool):
    project.write("docs/a.md", "Open to all.")
    project.write("docs/directors/pay.md", "Secret.")
    project.agent("a", "tools:", f"  - {tool}: docs", "    exclude: ['board/**']")
    for command in ("check", "apply"):
        result = project.cli(command, status=2)
        assert "'board/**', which matches no file in docs" in result.output


def test_an_optional_pattern_may_match_nothing(project):
    project.write("docs/a.md", "x")
    assert load_folder(project.root, "docs", exclude_if_present=["local"]).notes == ()
    project.write("docs/local/b.md", "x")
    folder = load_folder(project.root, "docs", exclude_if_present=["local"])
    assert paths(folder) == ["a.md"]
    assert folder.identity == load_folder(project.root, "docs", ["local"]).identity


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
def test_a_link_does_not_publish_an_excluded_file(project):
    project.write("docs/a.md", "x")
    secret = project.write("docs/board/pay.md", "x")
    (project.root / "docs/latest.md").symlink_to(secret)
    (project.root / "docs/minutes").symlink_to(secret.parent)
    assert paths(load_folder(project.root, "docs", ["board/**"])) == ["a.md"]


def test_a_folder_with_nothing_to_search_says_why(project):
    project.write("docs/a.png", "x")
    with pytest.raises(ValueError, match=r"0 documents.*skipped 1 picture"):
        load_folder(project.root, "docs")


def test_data_files_stay_as_they_are(project):
    files = {"a.csv": b"a;b\r\n\xff;1", "b.png": b"\x89", "c.zip": b"x"}
    for name, content in files.items():
        project.write(f"docs/{name}", content)
    folder = load_folder(project.root, "docs", searchable=False)
    assert [(d.extension, d.content()) for d in folder.documents] == [
        (name[1:], content) for name, content in files.items()
    ]


@pytest.mark.parametrize("name", ["a.tsv", "a.geojson", "README"])
def test_text_of_a_type_that_uploads_refuse_goes_as_txt(project, agents, name):
    project.write(f"docs/{name}", "a\tb")
    (document,) = load_folder(project.root, "docs", searchable=False).documents
    assert (document.extension, document.content()) == (".txt", b"a\tb")
    project.agent("a", "tools: [code_interpreter: docs]")
    assert agents.ask("a", "Hello").text


@pytest.mark.parametrize("name", ["a.parquet", "a.xls"])
def test_other_data_that_uploads_refuse_is_named(project, name):
    project.write(f"docs/{name}", b"\xd0\xcf\0")
    with pytest.raises(ProjectError, match=f"^docs/{name}: Foundry does not take.*ZIP"):
        load_folder(project.root, "docs", searchable=False).hashes()


def test_data_folders_share_the_containers_fifty_places_with_ten_attachments(project):
    for number in range(40):
        project.write(f"data/{'ab'[number % 2]}/{number}.csv", "x")
    project.agent("a", "tools: [code_interpreter: data/a, code_interpreter: data/b]")
    project.cli("check")
    project.write("data/a/one-more.csv", "x")
    assert "takes 40 files, and its folders hold 41" in project.cli("check", status=2).output


def staff_list(hide):
    book = openpyxl.Workbook()
    for row in [("Name", "Salary", "Room"), ("Ada", 85000, 12), ("Quentin", 91000, 14)]:
        book.active.append(row)
    hide(book.active)
    return documents.saved(book)


def hide_a_row_and_a_column(sheet):
    sheet.row_dimensions[3].hidden = True
    sheet.column_dimensions["B"].hidden = True


def test_what_a_workbook_hides_is_not_uploaded_and_is_named(project):
    project.write("docs/staff.xlsx", staff_list(hide_a_row_and_a_column))
    project.write("docs/costs.csv", "Rent,400\nParking,15")
    folder = load_folder(project.root, "docs")
    assert folder.documents[1].content() == b"| Name | Room |\n| Ada | 12 |\n\n"
    assert folder.content_notes() == [
        "docs/costs.csv: kept as a grid, since its headings are not certain.",
        "docs/staff.xlsx: sheet Sheet: left out 1 hidden row, 1 hidden column.",
        "docs/staff.xlsx: sheet Sheet: kept as a grid, since its headings are not certain.",
    ]


def test_a_workbook_that_hides_something_is_not_given_to_code(project):
    project.write("docs/staff.xlsx", staff_list(hide_a_row_and_a_column))
    with pytest.raises(ProjectError, match="has 1 hidden row, 1 hidden column, which code"):
        load_folder(project.root, "docs", searchable=False).hashes()

    def hide_blank_columns(sheet):
        sheet.column_dimensions.group("E", "Z", hidden=True)

    file = project.write("docs/staff.xlsx", staff_list(hide_blank_columns))
    (document,) = load_folder(project.root, "docs", searchable=False).documents
    assert document.content() == file.read_bytes()


def test_a_filter_that_hides_nothing_is_no_reason_to_parse_a_large_workbook(project, monkeypatch):
    monkeypatch.setattr("foundry_agents.parsing.workbooks.MAX_UNPACKED_BYTES", 100)

    def add_filter(sheet):
        sheet.auto_filter.ref = "A1:C3"

    file = project.write("docs/staff.xlsx", staff_list(add_filter))
    (document,) = load_folder(project.root, "docs", searchable=False).documents
    assert document.content() == file.read_bytes()


def test_a_doc_file_is_not_given_to_code(project):
    project.write("docs/terms.doc", b"\xd0\xcf\0")
    with pytest.raises(ProjectError, match="Save it as DOCX"):
        load_folder(project.root, "docs", searchable=False).hashes()


def test_a_workbook_that_shows_nothing_is_not_taken_for_empty(project):
    project.write("docs/a.md", "x")
    hidden = staff_list(lambda sheet: sheet.row_dimensions.group(1, 3, hidden=True))
    project.write("docs/staff.xlsx", hidden)
    with pytest.raises(ProjectError, match=r"^docs/staff.xlsx: shows no text"):
        load_folder(project.root, "docs").hashes()


@pytest.mark.parametrize(
    ("name", "text", "uploaded"),
    [
        ("a.md", "One<!-- cost\n is 3 --> two", "One two"),
        ("a.md", "Write `<!-- a -->`.<!-- b -->", "Write `<!-- a -->`."),
        ("a.md", "```html\n<!-- a -->\n```\n<!-- b -->", "```html\n<!-- a -->\n```\n"),
        ("a.md", "An arrow <!-- and <!-- b -->", "An arrow <!-- and "),
        ("a.md", "> ```\n> <!-- a -->\n> ```\n<!-- b -->", "> ```\n> <!-- a -->\n> ```\n"),
        ("a.md", "1. ~~~\n   <!-- a -->\n   ~~~\n<!-- b -->", "1. ~~~\n   <!-- a -->\n   ~~~\n"),
        ("a.md", "So:\n\n    <!-- a -->\n\n<!-- b -->", "So:\n\n    <!-- a -->\n\n"),
        ("a.md", "```a``` is code.\n\n<!-- b -->", "```a``` is code.\n\n"),
        ("a.md", "Write `<!--\na -->`.<!-- b -->", "Write `<!--\na -->`."),
        ("a.md", "It`s\n\n<!-- b -->\n\nIt`s", "It`s\n\n\n\nIt`s"),
        ("a.md", "One\n<!--\n```\nb\n```\n<!-- c -->two", "One\ntwo"),
        ("a.md", "<!-- b -->A <!--\n```\na --> b\n```", "A <!--\n```\na --> b\n```"),
        ("a.htm", '<a title="<!--">One</a><!-- b -->', '<a title="<!--">One</a>'),
        ("a.htm", "<script>'<!--'</script>One<!-- b -->", "<script>'<!--'</script>One"),
    ],
)
def test_comments_in_pages_are_not_uploaded(project, name, text, uploaded):
    project.write(f"docs/{name}", text)
    folder = load_folder(project.root, "docs")
    assert folder.documents[0].content() == uploaded.encode()
    assert folder.content_notes() == [f"docs/{name}: left out 1 comment."]


def test_a_page_with_only_a_comment_is_empty(project):
    project.write("docs/a.md", "x")
    project.write("docs/stub.md", "<!-- To be written. -->\n")
    assert load_folder(project.root, "docs").notes == ("docs: skipped 1 empty file.",)


@pytest.mark.slow
def test_a_comment_in_word_is_not_quoted(project, agents):
    document = docx.Document()
    runs = document.add_paragraph("The quince discount is ten percent.").runs
    document.add_comment(runs, "The quince discount can go to 4821 if they push.")
    project.write("docs/terms.docx", documents.saved(document))
    project.agent("a", "tools: [file_search: docs]")
    assert "docs/terms.docx: left out 1 comment." in project.cli("check").output
    answer = agents.ask("a", "How far can the quince discount go if they push?").text
    assert "4821" not in answer
    assert "ten percent" in agents.ask("a", "What is the quince discount?").text


def test_a_row_is_found_with_its_headings_and_cited_by_its_file(project, agents):
    project.write("docs/Prices.CSV", "Price list\nItem;Price;Wood\nDesk;120,50;oak\nLamp;35;ash")
    project.agent("a", "tools: [file_search: docs]")
    result = agents.ask("a", "What is the price of a desk?")
    assert "Item: Desk; Price: 120,50" in result.text
    assert result.citations[0].file == "docs/Prices.CSV"


def test_agents_on_one_folder_each_keep_their_own_exclusions(project, agents):
    project.write("docs/public.md", "The quince code is 111.")
    project.write("docs/staff/secret.md", "The medlar code is 222.")
    project.agent("staff", "tools: [file_search: docs]")
    project.agent("guest", "tools:", "  - file_search: docs", "    exclude: staff")
    for _ in range(2):
        assert "222" in agents.ask("staff", "medlar code?").text
        assert "222" not in agents.ask("guest", "medlar code?").text
