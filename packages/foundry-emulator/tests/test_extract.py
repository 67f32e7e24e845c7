"""All that a reader sees in a document is found, and nothing else."""

import io
import random
import sys
import zipfile

import pytest
from office_files import TRACKED, field, paragraph, pdf, run, slides, table, text_box, word
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfgen.canvas import Canvas

from foundry_emulator.extract import extract


def within(tag, text, attributes=TRACKED):
    return f"<w:{tag} {attributes}>{run(text)}</w:{tag}>"


def control(content):
    return f"<w:sdt><w:sdtContent>{content}</w:sdtContent></w:sdt>"


DELETED = f"<w:del {TRACKED}><w:r><w:delText>not </w:delText></w:r></w:del>"
HIDDEN = "<w:r><w:rPr><w:vanish/></w:rPr><w:t>not </w:t></w:r>"


@pytest.mark.parametrize(
    ("middle", "seen"),
    [
        (within("ins", "not "), "not "),
        (within("moveTo", "not "), "not "),
        (within("hyperlink", "not ", 'w:anchor="a"'), "not "),
        (within("smartTag", "not ", 'w:element="a"'), "not "),
        (within("customXml", "not ", 'w:element="a"'), "not "),
        (within("fldSimple", "not ", 'w:instr="REF a"'), "not "),
        (field("REF a", "not "), "not "),
        (control(run("not ")), "not "),
        ("<w:r><w:t>dis</w:t><w:softHyphen/></w:r>", "dis"),
        (DELETED, ""),
        (within("moveFrom", "not "), ""),
        (HIDDEN, ""),
    ],
)
def test_a_sentence_in_word_reads_as_it_is_shown(middle, seen):
    data = word(paragraph(run("Refunds are "), middle, run("allowed.")))
    assert extract("a.docx", data).strip() == f"Refunds are {seen}allowed."


def styled(text, style):
    return f"<w:r><w:rPr>{style}</w:rPr><w:t>{text}</w:t></w:r>"


def formula(kind, **parts):
    inner = [f"<m:{tag}><m:r><m:t>{text}</m:t></m:r></m:{tag}>" for tag, text in parts.items()]
    return f"<m:oMath><m:{kind}>{''.join(inner)}</m:{kind}></m:oMath>"


RAISED = '<w:vertAlign w:val="superscript"/>'
RUBY = f"<w:ruby><w:rt>{run('かん')}</w:rt><w:rubyBase>{run('漢')}</w:rubyBase></w:ruby>"


@pytest.mark.parametrize(
    ("xml", "seen"),
    [
        (run("10") + styled("6", RAISED), "10^6"),
        (run("1") + styled("st", RAISED), "1st"),
        (formula("sSup", e=10, sup=6), "10^6"),
        (formula("f", num=1, den=2), "(1)/(2)"),
        (f"<w:r>{RUBY}</w:r>", "漢"),
        (run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"), "5 μg"),
        (styled("³", '<w:rFonts w:ascii="Symbol"/>') + run("5"), "≥5"),
    ],
    ids=range(7),
)
def test_numbers_and_signs_in_word_keep_their_meaning(xml, seen):
    assert extract("a.docx", word(paragraph(xml))).strip() == seen


def test_every_part_of_a_word_document_is_read_once():
    inner = table([paragraph(run("In an inner table"))]) + paragraph()
    body = paragraph(text_box("In a box"))
    body += control(paragraph(run("In a control")))
    body += table([paragraph(run("In a cell")), paragraph(run("Beside it"))], [inner])
    body += paragraph("<m:oMath><m:r><m:t>x=42</m:t></m:r></m:oMath>")
    around = {place: f"In the {place}" for place in ("header", "footer", "footnote", "endnote")}
    text = extract("a.docx", word(body, **around))
    expected = ["In a box", "In a control", "In a cell\tBeside it", "In an inner table", "x=42"]
    assert [part for part in [*expected, *around.values()] if text.count(part) != 1] == []


def test_every_part_of_a_slide_is_read_once():
    text = extract("a.pptx", slides())
    expected = [
        "In the title",
        "Before a break\nAfter a break",
        "In the notes",
        "In a group",
        "In a cell\tBeside it",
        "Above a chart",
        "On an axis",
        "In a legend: 4711",
    ]
    assert [part for part in expected if text.count(part) != 1] == []


def test_a_pdf_is_found_by_its_words_however_they_are_typeset(api):
    lines = ["Bene$ts are ba%ing. Ask for reim-", "bursement unless it is non-", "refundable."]
    data = pdf(*lines, filled_in="Signed in Oslo")
    assert extract("a.pdf", data).startswith("Benefits are baffling. Ask for reimbursement unless")
    store = api.new_store(file_ids=[api.upload("a.pdf", data)])
    api.get(store)
    for query in ("benefits", "bene\ufb01ts", "baffling", "reimbursement", "refundable", "Oslo"):
        assert api.search(store, query) == ["a.pdf"], query


def test_a_field_is_found_though_the_pdf_holds_no_drawing_of_it():
    file = io.BytesIO()
    canvas = Canvas(file)
    canvas.acroForm.choice(name="a", value="NO", options=[("Norway", "NO"), ("Italy", "IT")], y=99)
    canvas.acroForm.textfield(name="b", value="Typed")
    canvas.showPage()
    canvas.save()
    data = file.getvalue().replace(b"/AP ", b"/XX ")
    assert extract("a.pdf", data).split() == ["Norway", "Typed"]


@pytest.mark.parametrize("name", ["a.geojson", "a.tsv", "a.parquet", "a.CSV", "README"])
def test_an_upload_of_an_unlisted_type_is_refused(api, name):
    form = {"data": {"purpose": "assistants"}, "files": {"file": (name, b"x")}}
    refused = api.post("/openai/v1/files", **form)
    assert refused.status_code == 400
    assert refused.json()["error"]["message"].startswith("Invalid extension")


def test_words_in_a_pdf_have_one_space_between_them():
    assert extract("a.pdf", pdf("One \xa0two", "three")) == "One two\nthree"


def test_a_code_that_a_line_end_splits_keeps_its_hyphen():
    assert extract("a.pdf", pdf("Order AB-", "17 now")) == "Order AB-17 now"


def test_a_pdf_that_only_forbids_changes_is_read():
    locked = StandardEncryption("", ownerPassword="owner", canModify=0)
    assert extract("a.pdf", pdf("Open to all", encrypt=locked)) == "Open to all"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_text_is_utf8_or_marked_as_utf16(encoding):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    assert extract("a.txt", f"{mark}Łódź".encode(encoding)) == "Łódź"


def test_typography_is_undone_and_meaning_is_kept():
    typeset = "Bene\ufb01ts re\u00adfund cafe\u0301 10⁶ ½ m²"
    assert extract("a.md", typeset.encode()) == "Benefits refund café 10⁶ ½ m²"


def test_what_only_steers_line_breaks_is_undone():
    assert extract("a.md", "non\u2011re\u200bfundable".encode()) == "non-refundable"


def test_a_page_does_not_run_words_or_numbers_together():
    page = b"<main>One</main><address>Two</address><button>Yes</button><button>No</button>"
    page += b"<p>10<sup>6</sup> on the 1<sup>st</sup>"
    assert " ".join(extract("a.html", page).split()) == "One Two Yes No 10^6 on the 1st"


def test_without_the_library_for_office_files_they_are_refused_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "office_oxide", None)
    with pytest.raises(ValueError, match="needs office-oxide"):
        extract("a.pptx", slides())


def test_a_page_gives_its_text_and_not_its_code():
    page = b"""<style>p {}</style><script>x()</script><!-- old -->
        <ul><li>One<li>T<b>wo</b></ul><table><tr><td>A<td>B &amp; C</table>End<br>Last"""
    assert extract("a.html", page).split() == ["One", "Two", "A", "B", "&", "C", "End", "Last"]


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.txt", "Łódź".encode("cp1250"), "not UTF-8 or UTF-16"),
        ("a.html", "café".encode("cp1252"), "not UTF-8 or UTF-16"),
        ("a.txt", "Text".encode("utf-16-le"), "not UTF-8 or UTF-16"),
        ("a.txt", "Text".encode("utf-32"), "not UTF-8 or UTF-16"),
        ("a.md", b" \n", "no text"),
        ("a.pdf", pdf(), "a scan needs OCR"),
        ("a.pdf", pdf("Secret", encrypt="password"), "password"),
        ("a.pdf", b"Text", "damaged"),
        ("a.docx", b"Text", "damaged"),
        ("a.doc", b"Text", "damaged"),
        ("a.txt", b"a" * 8_000_001, "more than 2,000,000 tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_the_reason(name, data, reason):
    with pytest.raises(ValueError, match=reason):
        extract(name, data)


def test_an_archive_is_measured_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr("foundry_emulator.extract.MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to more than"):
        extract("a.pptx", slides())


def with_damage(data, rng):
    start = rng.randrange(len(data))
    return data[:start] + rng.randbytes(rng.randrange(4)) + data[start + rng.randrange(40) :]


def with_damage_inside(data, member, rng):
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, with_damage(content, rng) if name == member else content)
    return changed.getvalue()


@pytest.mark.slow
def test_a_damaged_file_gives_text_or_a_reason():
    rng = random.Random(0)
    document = word(paragraph(run("Text"), text_box("Box")) + table([paragraph(run("Cell"))]))
    deck = slides()
    page = pdf("Text", filled_in="Field")
    outcomes = set()
    for _ in range(30):
        for name, data in [
            ("a.docx", with_damage(document, rng)),
            ("a.docx", with_damage_inside(document, "word/document.xml", rng)),
            ("a.pptx", with_damage_inside(deck, "ppt/slides/slide1.xml", rng)),
            ("a.pdf", with_damage(page, rng)),
            ("a.html", with_damage(b"<![CDATA[a]]><p>Text &#x41; <!DOCTYPE html></p>", rng)),
        ]:
            try:
                outcomes.add(type(extract(name, data)))
            except ValueError:
                outcomes.add(ValueError)
    assert outcomes == {str, ValueError}
