"""Real office files, made by other libraries than those that read them where there is one."""

import io

import docx
import pptx
from reportlab.pdfgen.canvas import Canvas


def pdf(*lines):
    canvas = Canvas(file := io.BytesIO())
    for number, line in enumerate(lines):
        canvas.drawString(50, 700 - 20 * number, line)
    canvas.showPage()
    canvas.save()
    return file.getvalue()


def word(*cells):
    document = docx.Document()
    for cell, text in zip(document.add_table(1, len(cells)).rows[0].cells, cells, strict=True):
        cell.text = text
    document.save(file := io.BytesIO())
    return file.getvalue()


def slides(text):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = text
    deck.save(file := io.BytesIO())
    return file.getvalue()
