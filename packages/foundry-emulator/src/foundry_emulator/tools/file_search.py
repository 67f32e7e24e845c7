"""The file search tool, over a vector store."""

from collections.abc import Collection
from typing import ClassVar

from pydantic import Field

from ..errors import invalid
from ..models import Call, Tool
from ..store import Json, dump
from ..wire import Body
from .base import (
    Entry,
    Exchange,
    Fill,
    Item,
    ItemType,
    Kind,
    Passage,
    Run,
    arguments_of,
    fill_ids,
    search_tool,
    without,
)


class _Ranking(Body):
    ranker: str = "auto"
    score_threshold: float = Field(default=0, ge=0, le=1)


class _Entry(Entry):
    vector_store_ids: list[str] = Field(min_length=1, max_length=1)
    max_num_results: int = Field(default=20, ge=1, le=50)
    ranking_options: _Ranking = Field(default_factory=_Ranking)


class FileSearch(Kind):
    """Results are kept with their call, for the model, but shown only on request."""

    entry = _Entry
    items: ClassVar = {"file_search_call": ItemType("fs_", Item)}
    only_one = "vector store"

    def resolve(self, entry: Json, fill: Fill) -> Json:
        store_ids = fill_ids(entry["vector_store_ids"], fill)
        if not store_ids:
            raise invalid("File search needs a vector store.", "tools")
        return _Entry.model_validate(entry).model_dump() | {"vector_store_ids": store_ids}

    async def offer(self, run: Run, entry: Json) -> list[Tool]:
        return [search_tool(entry, "the documents", name="file_search")]

    async def call(self, run: Run, tool: Tool, call: Call) -> None:
        query = str(arguments_of(call).get("query", ""))
        run.output.start("file_search_call", queries=[])
        run.output.progress("file_search_call.in_progress")
        run.output.progress("file_search_call.searching")
        store_id = tool.source["vector_store_ids"][0]
        limit = tool.source["max_num_results"]
        results = await run.services.vector_stores.search(store_id, query, limit)
        threshold = tool.source["ranking_options"]["score_threshold"]
        results = [result for result in results if result["score"] >= threshold]
        run.output.progress("file_search_call.completed")
        run.output.finish(queries=[query], results=results)

    def recall(self, item: Json, answer: Json) -> Exchange | None:
        if "results" not in item:
            return None
        passages = [_passage(result) for result in item["results"]]
        return Exchange("file_search", dump({"query": item["queries"][0]}), passages)

    def public(self, item: Json, include: Collection[str]) -> Json:
        if "file_search_call.results" in include:
            return item
        return without(item, "results")


def _passage(result: Json) -> Passage:
    file = {"file_id": result["file_id"], "filename": result["filename"]}
    return Passage(result["text"], {"type": "file_citation", **file})
