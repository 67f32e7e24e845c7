"""The hosted agents of a release, each a second agent in Foundry that runs the project's code.

A release names its code by an id, and a version carries that id in its definition. So the ledger
is written once, before any build, and whichever command runs next can finish the job. An id that
the ledger has dropped never comes back, so its version can be deleted at any time.
"""

import asyncio
import time
from collections.abc import Iterable, Mapping
from functools import partial
from urllib.parse import urlsplit

from ..client.api import Api
from ..concurrency import for_each
from ..errors import RunError
from ..events import Indexing
from ..json_values import Json
from ..project.project import HOSTED_SUFFIX
from .bundle import Bundle
from .ledger import HostedCode, Ledger, ReleasedAgent
from .objects import labels, not_ours, role_of
from .reports import Change, Report
from .state import RemoteState

CODE_ID = "HOSTED_CODE_ID"
BUILD_SECONDS = 15 * 60
LONGEST_PAUSE = 5.0
ROUNDS = 20
FOUNDRY_USER = "53ca6127-db72-4b80-b1b0-d745d6d5456d"
STORAGE_BLOB_DATA_CONTRIBUTOR = "ba92f5b4-2d11-453d-a403-e96b0029c9fe"


def hosted_name(state: RemoteState, name: str) -> str:
    """The name in Foundry of an agent's hosted one. Raises if something else has that name."""
    remote_name = state.remote_name(name) + HOSTED_SUFFIX
    if remote_name in state.agents and state.agents[remote_name].role != "hosted":
        raise not_ours(remote_name)
    return remote_name


def _answering(state: RemoteState) -> set[str]:
    """The agents whose hosted one is there and enabled, by their names in the project."""
    names = [agent.name for agent in state.with_role("hosted") if agent.is_enabled]
    return {name.removeprefix(f"{state.api.slug}-").removesuffix(HOSTED_SUFFIX) for name in names}


def _unwanted(state: RemoteState, wanted: Iterable[str]) -> set[str]:
    """Those of them to disable. That of an inherited agent stays for as long as the agent does."""
    return _answering(state) - state.inherited() - set(wanted)


async def version_with(state: RemoteState, name: str, code: HostedCode) -> Json | None:
    """The version that has this code. A request that landed twice may have made several."""
    agent = state.agents.get(hosted_name(state, name))
    if not agent:
        return None
    versions = await state.api.versions(agent.name)
    found = [version for version in versions if _code_id(version) == code.id]
    pinned = [version for version in found if version["version"] == agent.pin]
    active = [version for version in found if version["status"] == "active"]
    return next(iter([*pinned, *active, *found]), None)


def is_usable(version: Json) -> bool:
    """Whether a version is built, or may still be."""
    return version["status"] in ("creating", "active")


def is_served(state: RemoteState, version: Json) -> bool:
    """Whether the agent's endpoint answers with this version."""
    agent = state.agents[version["name"]]
    return agent.is_enabled and agent.pin == version["version"]


async def differences(state: RemoteState, records: Mapping[str, ReleasedAgent]) -> list[Change]:
    """What to pin, enable or disable, for the hosted agents to be as these records have them."""
    wanted = {name for name, record in records.items() if record.hosted}
    changes = removals(state, _unwanted(state, wanted))
    for name, record in sorted(records.items()):
        version = await version_with(state, name, record.hosted) if record.hosted else None
        if version and is_usable(version) and not is_served(state, version):
            detail = f"Version {version['version']} has the release's code, and is not served."
            changes.append(Change("update", "agent", version["name"], detail))
    return changes


def removals(state: RemoteState, names: Iterable[str]) -> list[Change]:
    """The removal of these agents' hosted ones, where they answer."""
    present = sorted(_answering(state).intersection(names))
    return [Change("delete", "agent", hosted_name(state, name)) for name in present]


async def old_versions(state: RemoteState, ledger: Ledger) -> list[tuple[str, str]]:
    """The versions whose code no kept release has. The pinned one and the latest stay."""
    kept = {record.hosted.id for record in ledger.kept_agents if record.hosted}
    return [
        (agent.name, version["version"])
        for agent in state.with_role("hosted")
        for version in (await state.api.versions(agent.name))[1:]
        if role_of(state.api.slug, version)
        and _code_id(version) not in kept
        and version["version"] != agent.pin
    ]


async def deploy(state: RemoteState, bundles: Mapping[str, Bundle], report: Report) -> None:
    """The last step of a command that has written the ledger. `state` is from before that."""
    was_any = state.with_role("hosted") or any(each.hosted for each in state.ledger.kept_agents)
    if bundles or was_any:
        await _Deployment(state.api, bundles, report).run()


class _Deployment:
    """Gives each hosted agent the code that the ledger serves, whoever wrote that ledger.

    It looks again after each of its writes, so whichever command writes last leaves them right.
    """

    def __init__(self, api: Api, bundles: Mapping[str, Bundle], report: Report) -> None:
        self._api = api
        self._bundles = dict(bundles)
        self._report = report
        self._uploaded: set[str] = set()
        self._pinned: set[str] = set()

    async def run(self) -> None:
        """Raises `build_failed` for code that this command uploaded and Foundry did not build."""
        for _ in range(ROUNDS):
            state = await RemoteState.read(self._api)
            served = state.ledger.served_agents
            wanted = {name: record.hosted for name, record in served.items() if record.hosted}
            unwanted = [hosted_name(state, name) for name in _unwanted(state, wanted)]
            await for_each(unwanted, self._api.disable_agent)
            steps = await for_each(wanted, partial(self._step, state, wanted))
            if not unwanted and not any(steps):
                await self._conclude(state, wanted)
                return
        raise RunError("conflict", "Someone keeps changing the hosted agents.")

    async def _step(self, state: RemoteState, wanted: dict[str, HostedCode], name: str) -> bool:
        """Do the next thing that the agent needs. Returns whether there was any."""
        version = await version_with(state, name, wanted[name])
        if not version:
            return await self._upload(state, name, wanted[name])
        if version["status"] == "creating":
            await self._wait_for_build(version)
        elif version["status"] != "active" or is_served(state, version):
            return False
        elif state.agents[version["name"]].pin != version["version"]:
            await self._api.pin_version(version["name"], version["version"])
            self._pinned.add(name)
        else:
            await self._api.enable_agent(version["name"])
        return True

    async def _upload(self, state: RemoteState, name: str, code: HostedCode) -> bool:
        bundle = self._bundles.get(name)
        if not bundle or bundle.digest != code.digest or code.id in self._uploaded:
            return False
        remote_name = hosted_name(state, name)
        agent = state.agents.get(remote_name)
        # With no pin, the endpoint would move to the new version even if that never builds.
        if agent and not agent.pin and agent.latest["status"] == "active":
            await self._api.pin_version(remote_name, agent.latest["version"])
        await self._api.add_code_version(
            remote_name,
            bundle.definition({CODE_ID: code.id}),
            bundle.code,
            state.ledger.served_agents[name].description,
            labels(self._api.slug, "hosted", release=str(state.ledger.served_number)),
        )
        self._uploaded.add(code.id)
        return True

    async def _wait_for_build(self, version: Json) -> None:
        name, number = version["name"], version["version"]
        self._api.listener(Indexing(text=f"Foundry is building {name}", progress=(0, 1)))
        deadline = time.monotonic() + BUILD_SECONDS
        pause = 0.1
        while time.monotonic() < deadline:
            current = await self._api.version(name, number)
            if not current or current["status"] != "creating":
                self._api.listener(Indexing(text=f"Foundry is building {name}", progress=(1, 1)))
                return
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        message = f"The release is served, but version {number} of {name} is still being built."
        raise RunError("build_timeout", message)

    async def _conclude(self, state: RemoteState, wanted: dict[str, HostedCode]) -> None:
        """Say what each agent still lacks."""
        failures = []
        for name, code in sorted(wanted.items()):
            version = await version_with(state, name, code)
            if version and is_served(state, version):
                if name in self._bundles and name in self._pinned:
                    self._say_what_is_next(name, version)
                continue
            problem = _describe_lack(state, name, version)
            if name in self._bundles and self._bundles[name].digest == code.digest:
                failures.append(problem)
            else:
                self._report.warnings.append(f"{problem} `agents apply` deploys the working copy.")
        if failures:
            raise RunError("build_failed", "\n".join(failures))

    def _say_what_is_next(self, name: str, version: Json) -> None:
        if self._api.connection.on_azure:
            self._report.warnings.append(role_commands(self._api, version))
        else:
            self._report.notes.append(
                f"The emulator keeps the code of {version['name']}, but never runs it. "
                f"`agents serve --hosted {name}` does."
            )


def role_commands(api: Api, version: Json) -> str:
    """How to give a hosted agent's own identity its roles. Foundry makes it with the agent."""
    project = urlsplit(api.connection.endpoint)
    store = urlsplit(api.connection.store_url)
    account = _resource_id(project.netloc, "Microsoft.CognitiveServices/accounts")
    storage = _resource_id(store.netloc, "Microsoft.Storage/storageAccounts")
    scopes = {
        FOUNDRY_USER: account + project.path.removeprefix("/api"),
        STORAGE_BLOB_DATA_CONTRIBUTOR: f"{storage}/blobServices/default/containers{store.path}",
    }
    principal = version["instance_identity"]["principal_id"]
    commands = [
        f"  az role assignment create --role {role} --assignee-object-id {principal} "
        f'--assignee-principal-type ServicePrincipal --scope "{scope}"'
        for role, scope in scopes.items()
    ]
    need = (
        f"{version['name']} has an identity of its own, which needs Foundry User on the project "
        "and Storage Blob Data Contributor on the state store. Unless it has them, run:"
    )
    return "\n".join([need, *commands])


def _resource_id(host: str, kind: str) -> str:
    """Both sh and PowerShell replace this with the id of the resource at that host."""
    name = host.partition(".")[0]
    return f"$(az resource list --name {name} --resource-type {kind} --query '[0].id' -o tsv)"


def _describe_lack(state: RemoteState, name: str, version: Json | None) -> str:
    remote_name = hosted_name(state, name)
    pin = state.agents[remote_name].pin if name in _answering(state) else None
    outcome = f"goes on running version {pin}" if pin else "does not answer"
    cause = "Foundry has no version with the release's code."
    if version:
        error = version.get("error") or {}
        reason = error.get("message") or "It gave no reason."
        cause = f"Foundry could not build version {version['version']}: {reason}"
    return f"Release {state.ledger.served_number} is served, but {remote_name} {outcome}. {cause}"


def _code_id(version: Json) -> str | None:
    variables = version["definition"].get("environment_variables") or {}
    return variables.get(CODE_ID)
