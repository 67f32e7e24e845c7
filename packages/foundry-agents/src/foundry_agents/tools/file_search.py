"""`file_search: FOLDER` lets Foundry search a folder of documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..json_values import Json
from .base import CallUpdate, LoadContext, Resources, Tool
from .documents import Folder, FolderEntry


class FileSearchEntry(FolderEntry):
    """`- file_search: FOLDER`, with its options."""

    file_search: str


@dataclass(frozen=True)
class FileSearchTool(Tool):
    """One folder, in one vector store."""

    kind = "file_search"
    Entry = FileSearchEntry
    span_type = "datastore"
    include = ("file_search_call.results",)

    folder: Folder

    @classmethod
    def load(cls, entry: FileSearchEntry, context: LoadContext) -> Self:
        return cls(entry.load(context.root, entry.file_search, searchable=True))

    @classmethod
    def from_definition(cls, definition: Json) -> list[Self]:
        # The documents are in the release's store, so a deployed app needs none of its own.
        tools = definition.get("tools") or []
        return [cls(Folder("", ())) for tool in tools if tool["type"] == "file_search"][:1]

    @classmethod
    def combine(cls, tools: list[Self]) -> list[Self]:
        if len(tools) > 1:
            raise ValueError(
                "Foundry gives an agent one vector store. Use one folder, with subfolders."
            )
        return tools

    def names(self) -> list[str]:
        return ["file_search"]

    def notes(self) -> list[str]:
        return list(self.folder.notes)

    def folders(self) -> Sequence[Folder]:
        return [self.folder]

    async def definitions(self, resources: Resources) -> list[Json]:
        store = await resources.vector_store(self.folder)
        return [{"type": "file_search", "vector_store_ids": [store]}]

    def read(self, item: Json, done: bool) -> CallUpdate | None:
        if item["type"] != "file_search_call":
            return None
        if not done:
            return CallUpdate(item["id"], "file_search")
        passages = None
        if item.get("results") is not None:
            passages = [
                {"file": found["filename"], "text": found["text"], "score": found.get("score")}
                for found in item["results"]
            ]
        return CallUpdate(
            item["id"],
            "file_search",
            arguments={"queries": item.get("queries", [])},
            output=passages,
            finished=True,
            failed=item.get("status") == "failed",
        )
