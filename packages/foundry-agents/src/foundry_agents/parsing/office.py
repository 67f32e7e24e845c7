"""Word and PowerPoint files without what a reader of the finished document does not see.

Foundry does not say which parts of a file it indexes, so those parts are never uploaded.
"""

import io
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat
from zipfile import ZipFile, ZipInfo, is_zipfile

MAX_UNPACKED_BYTES = 2**30
COMMENT_PARTS = re.compile(r"word/(glossary/)?comments\w*\.xml|ppt/comments/[^/]+\.xml")
COMMENT_MARKS = {"commentRangeStart", "commentRangeEnd", "commentReference"}
SHAPES = {"sp", "pic", "grpSp", "graphicFrame", "cxnSp"}
# The kinds of part that hold text for one slide alone.
SLIDE_PARTS = {"notesSlide", "chart", "chartEx", "diagramData", "diagramDrawing"}
# Parsing takes long, and a part with none of these hides nothing. NUL is a sign of UTF-16.
SIGNS_OF_HIDING = re.compile(rb"""[<:](del|moveFrom|vanish|comment\w+)\b|(show|hidden)=|\0""")
SIGNS_OF_TEXT = re.compile(rb"[<:]t[\s>]|\0")

Cut = tuple[Element, str]  # what to remove, and what to count it as, if anything


def local_name(name: str) -> str:
    """An XML name without its namespace, which differs between Strict and ordinary files."""
    return name.rpartition("}")[2].rpartition(":")[2]


def is_on(value: str | None) -> bool:
    """Whether an attribute says yes."""
    return value in ("1", "true", "on")


def linked_parts(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """The kind and name of each part that `part` refers to, by the id of the reference."""
    folder, name = posixpath.split(part)
    listing = posixpath.join(folder, "_rels", f"{name}.rels")
    if listing not in archive.namelist():
        return {}
    links = {}
    for link in ElementTree.fromstring(archive.read(listing)):
        target = posixpath.join("/", folder, unquote(link.attrib["Target"]).replace("\\", "/"))
        kind = link.attrib["Type"].rpartition("/")[2]
        links[link.attrib["Id"]] = kind, posixpath.normpath(target).lstrip("/")
    return links


def without_hidden_content(data: bytes) -> tuple[bytes, Counter[str]]:
    """The file, and a count of what was removed. One that hides nothing keeps its bytes."""
    if not is_zipfile(io.BytesIO(data)):  # nothing can read it, and indexing will say so
        return data, Counter()
    try:
        archive = ZipFile(io.BytesIO(data))
        if sum(member.file_size for member in archive.infolist()) <= MAX_UNPACKED_BYTES:
            changed, removed = _cleaned_parts(archive)
            return (_repacked(archive, changed) if removed else data), removed
    except Exception as error:  # there are as many errors as ways to damage a file
        raise ValueError(f"a damaged file ({error}). Save it again.") from error
    raise ValueError("unpacks to more than 1 GB. Split it.")


def is_blank_word_file(data: bytes) -> bool:
    """Whether a DOCX file has neither text nor pictures. One with only pictures may be a scan."""
    try:
        archive = ZipFile(io.BytesIO(data))
        parts = [part for part in archive.infolist() if part.filename.startswith("word/")]
        return bool(parts) and not any(_may_have_content(archive, part) for part in parts)
    except Exception:  # a damaged file is named when it is read
        return False


def _may_have_content(archive: ZipFile, part: ZipInfo) -> bool:
    if not part.filename.endswith((".xml", ".rels", "/")) or part.file_size > 2**20:
        return True
    return SIGNS_OF_TEXT.search(archive.read(part)) is not None


class _Part:
    """An XML part that knows where each element lies, so that a cut leaves all other bytes alone.

    ElementTree would rename the namespaces, and Word refuses a file in which that was done.
    """

    def __init__(self, xml: bytes) -> None:
        self._xml = xml
        self._builder = ElementTree.TreeBuilder()
        self._starts: dict[Element, int] = {}
        self._ends: dict[Element, int] = {}
        self._just_closed: Element | None = None
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.DefaultHandler = lambda _: self._advance()
        self._parser.Parse(xml, True)
        self.root = self._builder.close()

    def without(self, elements: list[Element]) -> bytes:
        kept = []
        position = 0
        for element in sorted(elements, key=self._starts.__getitem__):
            kept.append(self._xml[position : self._starts[element]])
            position = max(position, self._ends[element])
        return b"".join(kept) + self._xml[position:]

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._advance()
        # A prefix stays on `r:id`, which refers to another part and may stand beside `id`.
        plain = {k if k.startswith("r:") else local_name(k): v for k, v in attributes.items()}
        self._starts[self._builder.start(local_name(name), plain)] = self._parser.CurrentByteIndex

    def _end(self, name: str) -> None:
        self._advance()
        self._just_closed = self._builder.end(local_name(name))

    def _advance(self) -> None:
        """An element ends where the next thing starts."""
        if self._just_closed is not None:
            self._ends[self._just_closed] = self._parser.CurrentByteIndex
            self._just_closed = None


def _cleaned_parts(archive: ZipFile) -> tuple[dict[str, bytes], Counter[str]]:
    names = [name for name in archive.namelist() if re.fullmatch(r"(word|ppt)/.*\.xml", name)]
    hidden_styles = _hidden_styles(archive)
    parts: dict[str, _Part] = {}
    cuts: dict[str, list[Cut]] = {}
    for name in names:
        xml = archive.read(name)
        is_comments = COMMENT_PARTS.fullmatch(name)
        if is_comments or hidden_styles or SIGNS_OF_HIDING.search(xml):
            parts[name] = _Part(xml)
            root = parts[name].root
            if is_comments:
                cuts[name] = [(c, "comment" if c.tag in ("comment", "cm") else "") for c in root]
            elif name.startswith("word/"):
                cuts[name] = list(_hidden_in_word(root, hidden_styles))
            elif root.tag == "sld":
                cuts[name] = list(_hidden_on_slide(root))

    embedded = []
    for name, path in list(_orphans(archive, cuts)):
        if name in names:
            if name not in parts:
                parts[name] = _Part(archive.read(name))
            cuts.setdefault(name, []).extend((one, "") for one in parts[name].root.iterfind(path))
            # A chart keeps a copy of its numbers in a workbook of its own.
            embedded += [
                part for kind, part in linked_parts(archive, name).values() if kind == "package"
            ]
    changed = {name: parts[name].without([one for one, _ in cuts[name]]) for name in cuts}
    changed |= dict.fromkeys(embedded, b"")
    return changed, Counter(kind for found in cuts.values() for _, kind in found if kind)


def _hidden_styles(archive: ZipFile) -> set[str]:
    xml = archive.read("word/styles.xml") if "word/styles.xml" in archive.namelist() else b""
    if b"vanish" not in xml:
        return set()
    styles = {style.get("styleId", ""): style for style in _Part(xml).root.iterfind("style")}
    hidden = set()
    for name, style in styles.items():
        for _ in styles:  # styles may be based on each other in a circle
            base = _value(style, "basedOn")
            if _value(style, "rPr/vanish") or base not in styles:
                break
            style = styles[base]
        if is_on(_value(style, "rPr/vanish")):
            hidden.add(name)
    return hidden


def _value(element: Element, path: str) -> str:
    """A Word property. One that is there with no value is on."""
    found = element.find(path)
    return "" if found is None else found.get("val", "on")


def _hidden_in_word(parent: Element, styles: set[str], paragraph_style: str = "") -> Iterator[Cut]:
    for element in parent:
        is_deleted = element.tag in ("del", "moveFrom") and len(element) > 0
        if is_deleted or element.find("trPr/del") is not None:
            yield element, "tracked deletion"
        elif element.tag in COMMENT_MARKS:
            yield element, ""
        elif element.tag == "r" and _is_hidden_run(element, styles, paragraph_style):
            yield element, "hidden passage"
        else:
            style = _value(element, "pPr/pStyle") if element.tag == "p" else paragraph_style
            yield from _hidden_in_word(element, styles, style)


def _is_hidden_run(run: Element, styles: set[str], paragraph_style: str) -> bool:
    own = _value(run, "rPr/vanish")
    by_style = paragraph_style in styles or _value(run, "rPr/rStyle") in styles
    has_text = any(one.tag in ("t", "footnoteReference", "endnoteReference") for one in run.iter())
    return has_text and (is_on(own) if own else by_style)


def _hidden_on_slide(slide: Element) -> Iterator[Cut]:
    shapes = [element for element in slide.iter() if element.tag in SHAPES]
    if not is_on(slide.get("show", "1")):
        yield from ((one, "") for one in [*shapes, *slide.iterfind("timing")])
        yield from ((one, "hidden slide") for one in shapes[:1])
        return
    for shape in shapes:
        if any(is_on(one.get("hidden")) for one in shape.iterfind("*/cNvPr")):
            yield shape, "hidden shape"


def _orphans(archive: ZipFile, cuts: dict[str, list[Cut]]) -> Iterator[tuple[str, str]]:
    """The text in other parts that belongs to what is cut, as a part's name and a path in it."""
    for name, found in cuts.items():
        inside = [one for element, _ in found for one in element.iter()]
        for one in inside:
            if one.tag in ("footnoteReference", "endnoteReference"):
                note = one.tag.removesuffix("Reference")
                yield f"word/{note}s.xml", f"{note}[@id='{int(one.attrib['id'])}']"
        used = {value for one in inside for key, value in one.items() if key.startswith("r:")}
        is_whole_slide = any(kind == "hidden slide" for _, kind in found)
        for id, (kind, part) in linked_parts(archive, name).items():
            if kind in SLIDE_PARTS and (is_whole_slide or id in used):
                yield from ((part, path) for path in (".//r", ".//pt[v]"))


def _repacked(archive: ZipFile, changed: dict[str, bytes]) -> bytes:
    """With no dates and no compression, so that every machine makes the same bytes."""
    file = io.BytesIO()
    with ZipFile(file, "w") as packed:
        for name in dict.fromkeys(archive.namelist()):
            member = ZipInfo(name)
            member.create_system = 0
            packed.writestr(member, changed[name] if name in changed else archive.read(name))
    return file.getvalue()
