"""Word and PowerPoint files are uploaded without what their readers do not see."""

import io
import random
import zipfile

import docx
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from foundry_agents.parsing.office import without_hidden_content
from support.documents import saved, slides, word

BOX = (0, 0, 3_000_000, 1_000_000)
TRACKED = f'{nsdecls("w")} w:id="1" w:author="A"'


def everything_in(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [archive.read(name) for name in archive.namelist()]
    return b"".join(everything_in(part) if part.startswith(b"PK") else part for part in parts)


def comment(document, paragraph):
    document.add_comment(paragraph.runs, "SECRET")


def deletion(document, paragraph):
    paragraph._p.append(
        parse_xml(f"<w:del {TRACKED}><w:r><w:delText>SECRET</w:delText></w:r></w:del>")
    )


def move(document, paragraph):
    paragraph._p.append(
        parse_xml(f"<w:moveFrom {TRACKED}><w:r><w:t>SECRET</w:t></w:r></w:moveFrom>")
    )


def hidden_run(document, paragraph):
    paragraph.add_run("SECRET").font.hidden = True


def hidden_style(document, paragraph):
    base = document.styles.add_style("Internal", WD_STYLE_TYPE.CHARACTER)
    base.font.hidden = True
    document.styles.add_style("Aside", WD_STYLE_TYPE.CHARACTER).base_style = base
    paragraph.add_run("SECRET", "Aside")


def hidden_header(document, paragraph):
    hidden_run(document, document.sections[0].header.paragraphs[0])


def deleted_footnote(document, paragraph):
    note = '<w:footnote w:id="2"><w:p><w:r><w:t>SECRET</w:t></w:r></w:p></w:footnote>'
    xml = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), "application/xml", xml, document.part.package)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    reference = '<w:r><w:footnoteReference w:id="2"/></w:r>'
    paragraph._p.append(parse_xml(f"<w:del {TRACKED}>{reference}</w:del>"))


def report(hide):
    document = docx.Document()
    paragraph = document.add_paragraph("Prices & térms")
    hide(document, paragraph)
    paragraph.add_run(" hold.").font.hidden = False
    return saved(document)


@pytest.mark.parametrize(
    ("hide", "kind"),
    [
        (comment, "comment"),
        (deletion, "tracked deletion"),
        (move, "tracked deletion"),
        (deleted_footnote, "tracked deletion"),
        (hidden_run, "hidden passage"),
        (hidden_style, "hidden passage"),
        (hidden_header, "hidden passage"),
    ],
)
def test_what_word_does_not_show_is_nowhere_in_the_upload(hide, kind):
    data, removed = without_hidden_content(report(hide))
    assert b"SECRET" not in everything_in(data)
    assert removed == {kind: 1}
    assert [one.text for one in docx.Document(io.BytesIO(data)).paragraphs] == [
        "Prices & térms hold."
    ]


def test_hidden_slides_and_shapes_go_with_their_notes_and_charts():
    deck = pptx.Presentation()
    visible, hidden = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    visible.shapes.title.text = "Welcome"
    visible.notes_slide.notes_text_frame.text = "Say hello"
    box = visible.shapes.add_textbox(*BOX)
    box.text = "SECRET"
    box.element.nvSpPr.cNvPr.set("hidden", "1")
    hidden.element.set("show", "0")
    hidden.shapes.title.text = "SECRET"
    hidden.notes_slide.notes_text_frame.text = "SECRET"
    numbers = CategoryChartData()
    numbers.categories = ["SECRET"]
    numbers.add_series("SECRET", [1])
    hidden.shapes.add_chart(XL_CHART_TYPE.PIE, *BOX, numbers)
    comments = b"<cmLst><cm><text>SECRET</text></cm></cmLst>"
    name = pptx.opc.packuri.PackURI("/ppt/comments/comment1.xml")
    part = pptx.opc.package.Part(name, "application/xml", deck.part.package, comments)
    visible.part.relate_to(part, RELATIONSHIP_TYPE.COMMENTS)

    data, removed = without_hidden_content(saved(deck))
    assert b"SECRET" not in everything_in(data)
    assert removed == {"hidden slide": 1, "hidden shape": 1, "comment": 1}
    first = pptx.Presentation(io.BytesIO(data)).slides[0]
    assert first.shapes.title.text == "Welcome"
    assert first.notes_slide.notes_text_frame.text == "Say hello"


@pytest.mark.parametrize("make", [word, slides])
def test_a_file_that_hides_nothing_keeps_its_bytes_and_so_its_upload(make):
    data = make("A hidden comment, show=0")
    assert without_hidden_content(data) == (data, {})


@pytest.mark.slow
def test_a_damaged_file_is_cleaned_or_refused():
    chance = random.Random(0)
    data = report(comment)
    outcomes = set()
    for _ in range(40):
        start = chance.randrange(len(data))
        try:
            cleaned, _ = without_hidden_content(data[:start] + b"\0" + data[start + 1 :])
            outcomes.add(type(cleaned))
        except ValueError:
            outcomes.add(ValueError)
    assert outcomes == {bytes, ValueError}
