"""`code_interpreter` lets Foundry run Python, over a folder of files and any attached tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..json_values import Json
from .base import CallUpdate, LoadContext, Resources, Tool
from .documents import Folder, FolderEntry

# Placeholders among the container's files. Foundry drops those that a request leaves empty.
SLOTS = tuple(f"attachment_{number}" for number in range(1, 11))
MAX_FILES = 50 - len(SLOTS)  # a container lists 50, placeholders included


class CodeInterpreterEntry(FolderEntry):
    """`- code_interpreter`, or `- code_interpreter: FOLDER` with its options."""

    code_interpreter: str | None


@dataclass(frozen=True)
class CodeInterpreterTool(Tool):
    """One container for each conversation, with the files of any number of folders."""

    kind = "code_interpreter"
    Entry = CodeInterpreterEntry
    span_type = "extension"

    data: tuple[Folder, ...]

    @classmethod
    def load(cls, entry: CodeInterpreterEntry, context: LoadContext) -> Self:
        if entry.code_interpreter is None:
            if entry.exclude or entry.exclude_if_present:
                raise ValueError("`exclude` needs a folder: `- code_interpreter: FOLDER`.")
            return cls(())
        return cls((entry.load(context.root, entry.code_interpreter, searchable=False),))

    @classmethod
    def from_definition(cls, definition: Json) -> list[Self]:
        # The files belong to the release, so a deployed app needs none of its own.
        if SLOTS[0] in (definition.get("structured_inputs") or {}):
            return [cls(())]
        return []

    @classmethod
    def combine(cls, tools: list[Self]) -> list[Self]:
        folders = tuple(dict.fromkeys(folder for tool in tools for folder in tool.data))
        count = len({(folder.path, one.path) for folder in folders for one in folder.documents})
        if count > MAX_FILES:
            raise ValueError(
                f"the code interpreter takes {MAX_FILES} files, and its folders hold {count:,}. "
                "Put them in a ZIP file, or leave some out with `exclude`."
            )
        return [cls(folders)]

    def names(self) -> list[str]:
        return [self.kind]

    def notes(self) -> list[str]:
        return [note for folder in self.data for note in folder.notes]

    def folders(self) -> Sequence[Folder]:
        return self.data

    def attachment_slots(self) -> Sequence[str]:
        return SLOTS

    async def definitions(self, resources: Resources) -> list[Json]:
        file_ids = []
        for folder in self.data:
            file_ids += await resources.files(folder)
        file_ids += ["{{" + slot + "}}" for slot in SLOTS]
        container = {"type": "auto", "file_ids": list(dict.fromkeys(file_ids))}
        return [{"type": "code_interpreter", "container": container}]

    def read(self, item: Json, done: bool) -> CallUpdate | None:
        if item["type"] != "code_interpreter_call":
            return None
        if not done:
            return CallUpdate(item["id"], self.kind)
        return CallUpdate(
            item["id"],
            self.kind,
            arguments={"code": item.get("code") or ""},
            output=item.get("outputs"),
            finished=True,
            failed=item.get("status") in ("failed", "incomplete"),
        )
