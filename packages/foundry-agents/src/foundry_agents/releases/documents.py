"""From a file that Foundry cites back to the project's own, as it hands back no upload."""

import asyncio
import posixpath
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from pathlib import Path

from ..client.api import Api
from ..client.connection import Connection
from ..folders import walk
from ..history import Turn
from ..parsing.files import inside
from ..tools.documents import Document, short_hash
from .cache import Cache
from .ledger import read_ledger
from .stores import FileName, Inventory

# A release's store never changes, and listing a large one takes many requests.
_hashes = Cache[dict[str, str]]()


class ProjectPaths:
    """Turns the names of uploaded files back into the paths that the user knows."""

    def __init__(self, root: Path, folders: Sequence[str]) -> None:
        self._root = root
        self._folders = folders

    @cached_property
    def _by_hash(self) -> dict[str, str]:
        paths = []
        for folder in self._folders:
            place = (self._root / folder).resolve()
            if place.is_dir() and place.is_relative_to(self._root):
                paths += [path for path, _ in walk(self._root, place, folder)]
        return {short_hash(path.encode()): path for path in paths}

    def path_of(self, uploaded: str) -> str:
        """The path of an uploaded file, or as much of its name as is known."""
        name = FileName.parse(uploaded)
        if not name:
            return uploaded
        if name.path in self._by_hash:
            return self._by_hash[name.path]
        # A release may have a document that this checkout lacks. The hash can confirm a guess.
        for folder in {*self._folders, *map(posixpath.dirname, self._by_hash.values())}:
            guess = f"{folder}/{name.plain}"
            if short_hash(guess.encode()) == name.path:
                return guess
        return name.plain


async def cited_document(
    connection: Connection, turn: Turn, path: str, agents: Collection[str]
) -> Document | None:
    """A document of one of `agents`, as it was when an app gave this answer."""
    if turn.release is not None:
        return await released_document(Api(connection), turn.release, path, agents)
    if connection.settings.endpoint() != "local":
        return None
    # The private emulator answers from the project's files until it has a release.
    project = connection.project
    for agent in project.with_delegates([project.agent(turn.agent)]):
        if agent.folder and agent.name in agents:
            for document in agent.folder.documents:
                if document.path == path:
                    return document
    return None


async def released_document(
    api: Api, number: int, path: str, agents: Collection[str] | None = None
) -> Document | None:
    """The project's file at `path`, if it is just what that release searches.

    With `agents`, only their documents count. None also if the release is no longer kept.
    """
    release = (await read_ledger(api)).release(number)
    records = release.agents if release else {}
    for name, record in records.items():
        if agents is not None and name not in agents:
            continue
        for store in record.stores:
            key = (api.connection.endpoint, store)
            hashes = await _hashes.get(key, partial(_content_hashes, api, store))
            content = hashes.get(short_hash(path.encode()))
            if content:
                return await asyncio.to_thread(_on_disk, api, path, content)
    return None


async def _content_hashes(api: Api, store: str) -> dict[str, str]:
    """The hash of each document's content, by that of its path."""
    return {name.path: name.content for name in await Inventory(api).indexed(store)}


def _on_disk(api: Api, path: str, content: str) -> Document | None:
    try:
        document = Document(path, inside(api.connection.project.root, path))
        return document if short_hash(document.content()) == content else None
    except (OSError, ValueError):
        return None
