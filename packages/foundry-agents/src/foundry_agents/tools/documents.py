"""A folder of documents to search, or of data files, as it is on disk."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import Field

from agent_bindings.text import decode

from ..errors import Problems
from ..folders import Exclusions, portable, walk
from ..parsing import comments, office, tables, workbooks
from ..parsing.files import StrictModel, Texts, inside
from ..words import list_counts

BINARY = {".pdf", ".docx", ".pptx"}
TEXT = {
    *(".html", ".json", ".md", ".tex", ".txt"),
    *(".c", ".cpp", ".cs", ".go", ".java", ".js", ".php", ".py", ".rb", ".sh", ".ts"),
}
# Foundry goes by the extension, so these are uploaded under one that it knows.
UPLOADED_AS = {
    ".htm": ".html",
    ".markdown": ".md",
    ".mdx": ".md",
    ".adoc": ".txt",
    ".rst": ".txt",
    ".csv": ".txt",
    ".tsv": ".txt",
    ".xlsx": ".txt",
}
NOT_FOR_SEARCHING = {
    "picture": {
        *(".avif", ".bmp", ".emf", ".gif", ".heic", ".ico", ".jfif", ".jpeg", ".jpg"),
        *(".png", ".psd", ".svg", ".tif", ".tiff", ".webp", ".wmf"),
    },
    "recording": {".avi", ".m4a", ".mkv", ".mov", ".mp3", ".mp4", ".ogg", ".wav", ".webm", ".wmv"},
    "page asset": {
        *(".css", ".less", ".scss", ".map", ".webmanifest", ".download"),
        *(".eot", ".otf", ".ttf", ".woff", ".woff2"),
    },
}
SCRIPTS = {".js", ".mjs"}
ASSET_PATH = re.compile(r"[/_](assets|static|files)/|\.min\.js$", re.IGNORECASE)
MARKUP = re.compile(
    r"<(script|style|title)(\s[^<>]*)?(?<!/)>.*?(</\1\s*>|\Z)|<!--.*?(-->|\Z)"
    r"|<[!/?a-z][^<>]*>|&(nbsp|#160|#xa0);",
    re.IGNORECASE | re.DOTALL,
)
# What an upload takes for the code interpreter. Other text goes as .txt.
DATA = {
    *BINARY,
    *TEXT,
    *(".css", ".csv", ".gif", ".jpeg", ".jpg", ".pkl", ".png", ".tar", ".webp", ".xlsx"),
    *(".xml", ".zip"),
}
PLAIN_TEXT = TEXT - {".html"}
MAX_FILES = 10_000
MAX_BYTES = 512 * 2**20
MAX_TEXT_BYTES = 16 * 2**20
MAX_BLANK_BYTES = 64_000  # a larger file is not opened just to see whether it is empty


class FolderEntry(StrictModel):
    """The options of a tool that takes a folder."""

    exclude: Texts = Field(default_factory=list)
    exclude_if_present: Texts = Field(default_factory=list)

    def load(self, root: Path, given: str, searchable: bool) -> "Folder":
        """The folder that the entry names, without what it excludes."""
        return load_folder(root, given, self.exclude, searchable, self.exclude_if_present)


@dataclass(frozen=True)
class Document:
    """One file of a folder. One that is not `searchable` is data, for the code interpreter."""

    path: str  # from the project's root, as the user knows it
    file: Path
    searchable: bool = True

    @cached_property
    def suffix(self) -> str:
        """The file's own extension, in lower case."""
        return self.file.suffix.lower()

    @property
    def extension(self) -> str:
        """The extension of what is uploaded."""
        if self.searchable:
            return UPLOADED_AS.get(self.suffix, self.suffix)
        return self.suffix if self.suffix in DATA else ".txt"

    @property
    def key(self) -> str:
        """What stands for the path in the name of an upload."""
        return short_hash(self.path.encode())

    def content(self) -> bytes:
        """What is uploaded. Text becomes UTF-8 with LF, to be the same on every machine."""
        return self._upload()[0]

    def notes(self) -> list[str]:
        """How what is uploaded differs from the file."""
        return [f"{self.path}: {note}" for note in self._upload()[1]]

    def is_empty(self) -> bool:
        """Whether there is nothing in it to lose. A file that cannot be read is not empty.

        If a file with no text failed to index, that one blank page would stop the whole folder.
        """
        try:
            if self.suffix in PLAIN_TEXT and _starts_with_text(self.file):
                return False
            size = self.file.stat().st_size
            if size == 0:
                return True
            if not self.searchable:
                return False
            if self.extension == ".html":
                return _is_blank_page(decode(self._read(MAX_TEXT_BYTES)))
            if size > MAX_BLANK_BYTES:
                return False
            if self.extension == ".docx":
                return office.is_blank_word_file(self._read(MAX_BYTES))
            if self.suffix in tables.EXTENSIONS:
                return not tables.parse_sheets(self._read(MAX_TEXT_BYTES), self.suffix)
            return self.extension in TEXT and not self._text()[0].strip()
        except (OSError, ValueError):
            return False

    def _upload(self) -> tuple[bytes, list[str]]:
        if self.suffix in (".docx", ".pptx"):
            data, removed = office.without_hidden_content(self._read(MAX_BYTES))
            return data, _left_out(removed)
        if self.suffix == ".doc":
            raise ValueError(
                "comments and deleted text cannot be removed from a DOC file. Save it as DOCX, "
                "or leave it out with `exclude`."
            )
        if not self.searchable:
            return self._data(), []
        if self.suffix == ".pdf":
            return self._read(MAX_BYTES), []
        if self.extension not in TEXT:
            raise ValueError(
                "Foundry cannot search this type. Save it as PDF, DOCX, PPTX, XLSX, CSV, HTML, "
                "MD or TXT, or leave it out with `exclude`."
            )
        text, notes = self._text()
        data = text.encode()
        if len(data) > MAX_TEXT_BYTES:
            raise ValueError(f"its text is past the limit of {MAX_TEXT_BYTES >> 20} MB. Split it.")
        if not data.strip():
            raise ValueError("shows no text. Remove it, or leave it out with `exclude`.")
        return data, notes

    def _data(self) -> bytes:
        data = self._read(MAX_BYTES)
        if self.suffix == ".xlsx":
            # To cut cells out would change the sums and references that code relies on.
            hidden = list_counts(workbooks.hidden_in_workbook(data))
            if hidden:
                raise ValueError(
                    f"has {hidden}, which code could read and quote. Unhide or delete "
                    "what is hidden, and delete any comments."
                )
        elif self.suffix not in DATA:
            try:
                decode(data)
            except ValueError:
                raise ValueError(
                    "Foundry does not take this type, and it is not UTF-8 text. Put it in a ZIP "
                    "file, or leave it out with `exclude`."
                ) from None
        return data

    def _text(self) -> tuple[str, list[str]]:
        data = self._read(MAX_TEXT_BYTES)
        if self.suffix in tables.EXTENSIONS:
            sheets = tables.parse_sheets(data, self.suffix)
            return tables.as_text(sheets), [note for one in sheets for note in _sheet_notes(one)]
        text = decode(data).replace("\r\n", "\n")
        text, count = comments.without_comments(text, self.extension)
        return text, _left_out({"comment": count})

    def _read(self, limit: int) -> bytes:
        if self.file.stat().st_size > limit:
            raise ValueError(f"larger than the limit of {limit >> 20} MB. Split it.")
        with self.file.open("rb", buffering=0) as stream:
            return stream.readall()


@dataclass(frozen=True)
class Folder:
    """The documents that a tool takes from a folder and its subfolders."""

    path: str
    documents: tuple[Document, ...]
    exclude: tuple[str, ...] = ()
    searchable: bool = True
    notes: tuple[str, ...] = ()  # for the user: what was skipped, and why

    @property
    def identity(self) -> str:
        """Equal for folders that may share a store. Another `exclude` means other documents."""
        return "\n".join([self.path, *self.exclude])

    def hashes(self) -> dict[Document, str]:
        """Read every document. One that cannot be read is an error, so none is lost unnoticed."""
        problems = Problems()
        found = {}
        for document in self.documents:
            with problems.gather(document.path):
                found[document] = short_hash(document.content())
        problems.raise_any()
        return found

    def content_notes(self) -> list[str]:
        """Read every document, and say what is left out of it and which sheets stay a grid."""
        notes = []
        for document in self.documents:
            with suppress(OSError, ValueError):  # `hashes` reports these
                notes += document.notes()
        return notes


def load_folder(
    root: Path,
    given: str,
    exclude: Sequence[str] = (),
    searchable: bool = True,
    exclude_if_present: Sequence[str] = (),
) -> Folder:
    """List a folder that a user named. The patterns are like those of .gitignore."""
    folder = inside(root, given)
    if not folder.is_dir() or folder == root:
        raise ValueError(f"expected a folder inside the project, and {given} is not one.")
    path = portable(folder.relative_to(root).as_posix())
    files = dict(sorted(walk(root, folder, path)))
    unused = Exclusions(path, exclude).unused(files)
    if unused:
        raise ValueError(
            f"`exclude` has {', '.join(map(repr, unused))}, which matches no file in {path}. If "
            "the files were renamed, they would now be published. Correct the pattern, or move "
            "it to `exclude_if_present`."
        )
    exclusions = Exclusions(path, [*exclude, *exclude_if_present])
    listed = [
        Document(name, file, searchable)
        for name, file in files.items()
        if not exclusions.match(name) and not exclusions.match_target(root, name, file)
    ]
    among_pages = any(document.extension == ".html" for document in listed)
    reasons = [_reason_to_skip(document, among_pages) for document in listed]
    documents = [document for document, reason in zip(listed, reasons, strict=True) if not reason]

    counts = Counter(filter(None, reasons))
    counts["excluded file"] = len(files) - len(listed)
    skipped = list_counts(counts)
    notes = [f"{path}: skipped {skipped}."] if skipped else []
    if not 0 < len(documents) <= MAX_FILES:
        problem = f"{given} holds {len(documents):,} documents. It needs from 1 to {MAX_FILES:,}."
        raise ValueError(" ".join([problem, *notes]))
    return Folder(path, tuple(documents), exclusions.patterns, searchable, tuple(notes))


def short_hash(data: bytes) -> str:
    """Twelve hex digits that stand for `data` in names and metadata."""
    return hashlib.sha256(data).hexdigest()[:12]


def _left_out(counts: Mapping[str, int]) -> list[str]:
    listed = list_counts(counts)
    return [f"left out {listed}."] if listed else []


def _sheet_notes(sheet: tables.Sheet) -> list[str]:
    notes = _left_out(sheet.left_out)
    if tables.is_grid(sheet):
        notes.append("kept as a grid, since its headings are not certain.")
    return [f"sheet {sheet.name}: {note}" if sheet.name else note for note in notes]


def _reason_to_skip(document: Document, among_pages: bool) -> str | None:
    """What a file is, if nobody would miss it. A script counts as code unless a page uses it."""
    if document.searchable:
        for kind, suffixes in NOT_FOR_SEARCHING.items():
            if document.suffix in suffixes:
                return kind
        if document.suffix in SCRIPTS and (among_pages or ASSET_PATH.search(document.path)):
            return "page asset"
    return "empty file" if document.is_empty() else None


def _starts_with_text(file: Path) -> bool:
    """A quick look that settles nearly every file. A folder is listed on each question."""
    descriptor = os.open(file, os.O_RDONLY)
    try:
        start = os.read(descriptor, 64)
    finally:
        os.close(descriptor)
    return b"<" not in start and re.search(rb"[!-~]", start) is not None  # "<" may open a comment


def _is_blank_page(html: str) -> bool:
    """Whether a browser would show no text. Parsing every page of a wiki would take too long."""
    position = 0
    for markup in MARKUP.finditer(html):
        if html[position : markup.start()].strip():
            return False
        position = markup.end()
    return not html[position:].strip()
