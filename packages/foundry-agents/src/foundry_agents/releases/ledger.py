"""The ledger of releases, which is one document in the state store.

Its forms are stored, so a new field needs a default.

The marker, an agent that nobody asks, tells which store has the ledger. Without it, a clone with
another store would start again at release 1, and delete what is served.
"""

import secrets
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..client.api import Api
from ..client.store import Blob
from ..config import IDENTITY_FILE
from ..errors import RunError
from ..json_values import Json
from ..settings import MODEL, STORE
from .migration import converted_ledger, relabel_stores
from .objects import RemoteAgent, derived_name, find_agent, hash_of, label, labels, role_of

DEFAULT_KEEP = 3
STORE_ID_PATH = "store-id.json"
REMEMBERED_WRITES = 20
MARKER_DESCRIPTION = "Names the store of this project's releases. Do not edit or delete it."


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def changed(self, **values: Any) -> Self:
        """A copy with other values."""
        return self.model_copy(update=values)


class AppNeeds(_Stored):
    """What tells an app how to run an agent. The definition does not say that."""

    tools: list[Any]
    output: str | None = None
    folders: list[str] = []
    groups: list[str] | None = None  # its `for`
    max_output_tokens: int | None = None


class HostedCode(_Stored):
    """The code that goes with a hosted agent."""

    digest: str  # of its zip and its settings
    id: str  # of one attempt to deploy it, which the version in Foundry carries too


class ReleasedAgent(_Stored):
    """One agent as a release has it."""

    remote_name: str  # the agent in Foundry that has the version
    version: str
    digest: str  # of the definition as Foundry returns it; an agent made again counts from 1 again
    description: str = ""
    stores: list[str] = []
    fingerprint: str = ""  # of the working copy that was released
    needs: AppNeeds | None = None  # if unknown, an app goes by its own agent file
    hosted: HostedCode | None = None

    def matches(self, version: Json) -> bool:
        """Whether a version has the released definition."""
        return hash_of(version["definition"]) == self.digest

    async def find_version(self, api: Api, agent: RemoteAgent | None = None) -> Json | None:
        """The released version, unless someone deleted it. Its `agent` may spare the request."""
        version = agent.latest if agent and agent.name == self.remote_name else None
        if not version or version["version"] != self.version:
            version = await api.version(self.remote_name, self.version)
        return version if version and self.matches(version) else None


class Release(_Stored):
    """The agents that one `apply` served, by their names in the project."""

    number: int
    time: str
    author: str | None = None
    commit: str | None = None
    dirty: bool = False
    previous: int | None = None  # the release that this one replaced
    agents: dict[str, ReleasedAgent]


class Trash(_Stored):
    """What no release uses or will use again, and so may be deleted at any time."""

    agents: list[str] = []
    versions: list[tuple[str, str]] = []
    stores: list[str] = []
    files: list[str] = []


class Ledger(_Stored):
    """Everything that a project's clones and apps must agree on."""

    identity: str | None = None
    store_id: str | None = None
    keep: int = DEFAULT_KEEP
    releases: list[Release] = []  # in the order in which they were last served
    last_number: int = 0
    inherited: list[str] = []  # the agents from before the first release that nobody has removed
    trash: Trash = Field(default_factory=Trash)
    writes: list[str] = []  # the ids of the last writes, by which a writer knows its own
    # The version of the document that was read. It is empty until `create_ledger` has finished.
    etag: str = Field(default="", exclude=True)

    @property
    def served(self) -> Release | None:
        """The release that apps serve."""
        return self.releases[-1] if self.releases else None

    @property
    def served_number(self) -> int | None:
        """The number of the served release."""
        return self.served.number if self.served else None

    @property
    def served_agents(self) -> dict[str, ReleasedAgent]:
        """The agents of the served release."""
        return self.served.agents if self.served else {}

    @property
    def kept_agents(self) -> list[ReleasedAgent]:
        """The agents of all kept releases."""
        return [record for release in self.releases for record in release.agents.values()]

    def release(self, number: int | None) -> Release | None:
        """The kept release with this number."""
        return next((release for release in self.releases if release.number == number), None)

    def release_with(self, name: str, version: Json) -> Release | None:
        """The last served release that has this version of an agent, or one with its definition."""
        for release in reversed(self.releases):
            if name in release.agents and release.agents[name].matches(version):
                return release
        return None

    def serving(self, release: Release) -> Self:
        """This ledger with `release` served. It replaces a release of the same number."""
        others = [other for other in self.releases if other.number != release.number]
        last_number = max(self.last_number, release.number)
        return self.changed(releases=[*others, release], last_number=last_number)


def ledger_path(slug: str) -> str:
    """The ledger's name in the state store."""
    return f"releases/{slug}.json"


def marker_name(slug: str) -> str:
    """The marker's name in Foundry."""
    return derived_name(slug, "releases")


async def read_ledger(
    api: Api, *, to_write: bool = False, needs_store: bool = True, may_list: bool = True
) -> Ledger:
    """Read the ledger, and refuse that of another project or another store.

    Args:
        to_write: Check all that a change depends on.
        needs_store: If false, a checkout with no state store sees no releases, instead of failing.
        may_list: If false, do without a release that only the list of all agents would show.
    """
    agent = await find_agent(api, marker_name(api.slug))
    marker = await _marker_in(api, agent)
    store = api.connection.store
    stored = await _read_stored(api) if store and (marker or to_write) else None
    if stored:
        ledger = stored
    elif marker and not store:
        ledger = Ledger()
    else:
        converted = await converted_ledger(api, agent, to_write=to_write, may_list=may_list)
        ledger = _parse(converted, f"What the agent {marker_name(api.slug)} holds")

    identity = ledger.identity or label(marker or {}, "identity")
    _check_identity(api, identity, to_write=to_write)
    if marker and (store or needs_store):
        _check_store(api, ledger.store_id or await _read_store_id(api), label(marker, "store_id"))
    elif stored:
        await _check_same_foundry(api, ledger)
    return ledger if marker else ledger.changed(etag="")


async def create_ledger(api: Api, earlier: Ledger) -> Ledger:
    """Write the marker, and then the ledger as it was read. After a kill, it can be done again."""
    store = api.connection.require_store()
    await store.write(STORE_ID_PATH, {"id": secrets.token_hex(16)}, replaces=None)
    store_id = await _read_store_id(api)
    if not await _marker_in(api, await find_agent(api, marker_name(api.slug))):
        await _write_marker(api, store_id)
    # Clones with older code stop at the marker, so what they have written is now final.
    ledger = await read_ledger(api, to_write=True)
    if not ledger.etag:
        await relabel_stores(api)
        ledger = ledger.changed(identity=api.connection.project.identity, store_id=store_id)
        await store.write(ledger_path(api.slug), ledger.model_dump(mode="json"), replaces=None)
        ledger = await read_ledger(api, to_write=True)
    if ledger.releases != earlier.releases:
        raise _superseded()
    return ledger


async def write_ledger(api: Api, ledger: Ledger) -> None:
    """Write a changed ledger, or raise `superseded` if anyone else has since it was read."""
    write_id = secrets.token_hex(8)
    writes = [*ledger.writes, write_id][-REMEMBERED_WRITES:]
    value = ledger.changed(writes=writes).model_dump(mode="json")
    store = api.connection.require_store()
    if await store.write(ledger_path(api.slug), value, replaces=Blob(None, ledger.etag)):
        return
    # The winner may be an earlier attempt of this very write, whose answer was lost.
    current = await _read_stored(api)
    if not current or write_id not in current.writes:
        raise _superseded()


async def check_unchanged(api: Api, ledger: Ledger) -> None:
    """Raise `superseded` if anyone has written the ledger since it was read."""
    current = await _read_stored(api)
    if not current or current.etag != ledger.etag:
        raise _superseded()


async def delete_ledger(api: Api) -> None:
    """Delete the marker and the ledger, which by now has no releases."""
    await api.delete_agent(marker_name(api.slug))
    await api.connection.require_store().delete(ledger_path(api.slug))


def _superseded() -> RunError:
    return RunError(
        "superseded", "Another apply, rollback or destroy finished first, so this one stopped."
    )


async def _read_stored(api: Api) -> Ledger | None:
    path = ledger_path(api.slug)
    blob = await api.connection.require_store().read(path)
    if not blob:
        return None
    return _parse(blob.value, f"{path} in the state store").changed(etag=blob.etag)


def _parse(value: Any, place: str) -> Ledger:
    try:
        return Ledger.model_validate(value)
    except ValidationError:
        raise RunError("other_store", f"{place} is not a ledger of releases.") from None


async def _marker_in(api: Api, agent: RemoteAgent | None) -> Json | None:
    """The marker is the agent's latest version, unless someone has saved another after it."""
    if not agent:
        return None
    if agent.role == "marker":
        return agent.latest
    versions = await api.versions(agent.name)
    return next((each for each in versions if role_of(api.slug, each) == "marker"), None)


async def _write_marker(api: Api, store_id: str) -> None:
    connection = api.connection
    definition = {
        "kind": "prompt",
        "model": connection.settings.get(MODEL) or "none",
        "instructions": f"The releases of {api.slug} are in the state store {store_id}.",
    }
    identity = connection.project.identity or ""
    metadata = labels(api.slug, "marker", identity=identity, store_id=store_id)
    await api.add_version(marker_name(api.slug), definition, MARKER_DESCRIPTION, metadata)


async def _read_store_id(api: Api) -> str:
    blob = await api.connection.require_store().read(STORE_ID_PATH)
    if not blob:
        return ""
    if not isinstance(blob.value, dict) or "id" not in blob.value:
        message = f"{STORE_ID_PATH} in the state store has no `id`. Restore it."
        raise RunError("store_damaged", message)
    return str(blob.value["id"])


def _check_identity(api: Api, identity: str, *, to_write: bool) -> None:
    """A checkout that has no identity yet may read, but not write."""
    own = api.connection.project.identity
    if not identity or identity == own or (own is None and not to_write):
        return
    raise RunError(
        "other_project",
        f"Foundry holds another project that is also called {api.slug}: its {IDENTITY_FILE} "
        f"is {identity}, and this one's is {own or 'missing'}. If they are one project, "
        "pull that file. If not, give this one another name in pyproject.toml.",
    )


def _check_store(api: Api, store_id: str, expected: str) -> None:
    if not store_id or store_id != expected:
        raise RunError(
            "other_store",
            f"The releases of {api.slug} are in the state store with the id {expected}, but "
            f"{STORE} names one whose {STORE_ID_PATH} is {store_id or 'missing'}. If that store "
            f"is lost for good, delete the agent {marker_name(api.slug)} and run `agents apply`.",
        )


async def _check_same_foundry(api: Api, ledger: Ledger) -> None:
    """With no marker, a ledger counts only if Foundry has what it serves."""
    for record in ledger.served_agents.values():
        if not await record.find_version(api):
            raise RunError(
                "other_store",
                f"{STORE} names a store with the releases of {api.slug} in another Foundry "
                f"project. If that project is gone for good, delete {ledger_path(api.slug)} there.",
            )
