"""The code interpreter tool, and the containers that keep its files. Code really runs."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import ClassVar, Literal, Self

from pydantic import Field

from ..errors import unsupported
from ..models import Call, Tool
from ..sandbox import DATA_FOLDER, run_code
from ..store import Json, Store, dump
from ..wire import Body, new_id
from .base import Entry, Exchange, Fill, Item, ItemType, Kind, Run, arguments_of, fill_ids, without

MAX_FILES = 50
MAX_NAME_BYTES = 210  # leaves room for the file's id, where a system allows 255
DESCRIPTION = f"""\
Run Python, and get what it prints. Variables are kept between calls. Only csv, json, math, \
statistics, decimal, datetime, re, random, collections, itertools and pathlib can be imported: \
there is no pandas, numpy or matplotlib. To give the user a file, write it to {DATA_FOLDER} and \
link to it in your answer, as [NAME](sandbox:{DATA_FOLDER}/NAME)."""
PARAMETERS = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
MAX_CONTAINER_SECONDS = 3600
MAX_IDLE_SECONDS = 1800

Clock = Callable[[], int]


class _NewContainer(Body):
    type: Literal["auto"]
    file_ids: list[str] = Field(default_factory=list, max_length=MAX_FILES)
    memory_limit: Literal["1g", "4g", "16g", "64g"] | None = None


class _Entry(Entry):
    container: _NewContainer | str | None = None


class _Logs(Item):
    logs: str = ""


class _CallItem(Item):
    container_id: str
    code: str
    outputs: list[_Logs] | None = None


class Container:
    """The files and variables that a conversation's code has made.

    Like Foundry's, it lasts for an hour, or until it has been idle for half an hour.
    """

    def __init__(self, store: Store, clock: Clock, id: str) -> None:
        self.id = id
        self.files = store.collection("container file", id)  # each has `id` and `name`
        self._store = store
        self._records = store.collection("container")
        self._now = clock

    @classmethod
    def create(cls, store: Store, clock: Clock) -> Self:
        """Make a container, and remove those that have expired."""
        new = cls(store, clock, new_id("cntr_", 48))
        now = clock()
        with store.transaction():
            for record in new._records.all():
                if _has_expired(record, now):
                    cls(store, clock, record["id"]).remove()
            new._records.add({"id": new.id, "created_at": now, "used_at": now})
            store.put_content(new.id, b"")
        return new

    @classmethod
    def find(cls, store: Store, clock: Clock, id: str) -> Self | None:
        """The container of this id, unless it has expired."""
        container = cls(store, clock, id)
        record = container._records.find(id)
        if record is None or _has_expired(record, clock()):
            return None
        return container

    def read_files(self) -> dict[str, bytes]:
        """The content of each file that code has written, under its name."""
        return {file["name"]: self._store.content(file["id"]) for file in self.files.all()}

    def variables(self) -> bytes:
        """The sandbox's state after the last call."""
        return self._store.content(self.id)

    def keep(self, written: dict[str, bytes], variables: bytes) -> None:
        """Store what a call left. A file that is written again keeps its id."""
        with self._store.transaction():
            ids = {file["name"]: file["id"] for file in self.files.all()}
            for name, data in written.items():
                file_id = ids.get(name) or new_id("cfile_", 32)
                self.files.add({"id": file_id, "name": name})
                self._store.put_content(file_id, data)
            self._store.put_content(self.id, variables)
            self._records.update(self._records.get(self.id) | {"used_at": self._now()})

    def remove(self) -> None:
        """Delete it, with its files."""
        for file in self.files.all():
            self._store.delete_content(file["id"])
        self.files.clear()
        self._store.delete_content(self.id)
        self._records.discard(self.id)


def _has_expired(record: Json, now: int) -> bool:
    ends_at = min(
        record["created_at"] + MAX_CONTAINER_SECONDS, record["used_at"] + MAX_IDLE_SECONDS
    )
    return bool(now >= ends_at)


class CodeInterpreter(Kind):
    """What the code printed is kept with its call, for the model, but shown only on request."""

    entry = _Entry
    items: ClassVar = {"code_interpreter_call": ItemType("ci_", _CallItem)}
    only_one = "code interpreter"

    def check(self, entry: Json, at: str) -> None:
        if isinstance(entry.get("container"), str):
            raise unsupported("a container that is named by its id")

    def resolve(self, entry: Json, fill: Fill) -> Json:
        given = entry.get("container") or {"type": "auto"}
        container = without(given, "file_ids")
        file_ids = fill_ids(given.get("file_ids", []), fill)
        if file_ids:
            container["file_ids"] = file_ids
        return entry | {"container": container}

    async def offer(self, run: Run, entry: Json) -> list[Tool]:
        uploads = {}
        for file_id in entry["container"].get("file_ids", []):
            name = run.services.store.files.get(file_id)["filename"]
            # The name becomes that of a real file, on any system.
            name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name)
            name = name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore")
            uploads[f"{file_id}-{name}"] = file_id
        description = DESCRIPTION + "".join(f"\nFile: {DATA_FOLDER}/{name}" for name in uploads)
        source = entry | {"role": "code", "files": uploads}
        return [Tool("code_interpreter", description, PARAMETERS, source)]

    async def call(self, run: Run, tool: Tool, call: Call) -> None:
        code = str(arguments_of(call).get("code", ""))
        store = run.services.store
        container = _container_in_use(run) or Container.create(store, run.services.faults.now)
        run.output.start("code_interpreter_call", container_id=container.id, code="", outputs=None)
        run.output.progress("code_interpreter_call.in_progress")
        run.output.progress("code_interpreter_call_code.delta", delta=code)
        run.output.progress("code_interpreter_call_code.done", code=code)
        run.output.progress("code_interpreter_call.interpreting")

        uploads = {name: store.content(id) for name, id in tool.source["files"].items()}
        outcome = await run_code(code, uploads | container.read_files(), container.variables())
        container.keep(outcome.written, outcome.variables)
        run.output.progress("code_interpreter_call.completed")
        run.output.finish(code=code, outputs=[{"type": "logs", "logs": outcome.logs}])

    def recall(self, item: Json, answer: Json) -> Exchange | None:
        logs = "".join(output.get("logs", "") for output in item.get("outputs") or [])
        return Exchange("code_interpreter", dump({"code": item["code"]}), logs)

    def annotate(self, run: Run, text: str) -> list[Json]:
        container = _container_in_use(run) if "sandbox:" in text else None
        if container is None:
            return []
        annotations = []
        for file in container.files.all():
            for link in _links_to(file["name"], text):
                annotations.append(
                    {
                        "type": "container_file_citation",
                        "container_id": container.id,
                        "file_id": file["id"],
                        "start_index": link.start(1),
                        "end_index": link.end(1),
                        "filename": file["name"].rpartition("/")[2],
                    }
                )
        return sorted(annotations, key=lambda annotation: annotation["start_index"])

    def public(self, item: Json, include: Collection[str]) -> Json:
        if "code_interpreter_call.outputs" in include:
            return item
        return item | {"outputs": None}


def _links_to(name: str, text: str) -> Iterator[re.Match[str]]:
    """The Markdown links to a file. Each character of its name may be escaped, or not."""
    spellings = ""
    for character in name:
        encoded = "".join(f"%{byte:02x}" for byte in character.encode())
        spellings += rf"(?:\\?{re.escape(character)}|(?i:{encoded}))"
    return re.finditer(rf'\]\(\s*<?(sandbox:{DATA_FOLDER}/{spellings})>?\s*(?:"[^"]*")?\)', text)


def _container_in_use(run: Run) -> Container | None:
    """A conversation keeps its container, until that expires."""
    for item in reversed(run.items):
        if item["type"] == "code_interpreter_call":
            return Container.find(run.services.store, run.services.faults.now, item["container_id"])
    return None
