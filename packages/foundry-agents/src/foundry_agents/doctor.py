"""What stands between the project and a working answer. It leaves everything as it was."""

import secrets
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from .checks.validate import find_errors
from .client.connection import Connection, connect, load_settings
from .client.credentials import claims, describe
from .client.failures import translated
from .client.store import Store
from .errors import FoundryError, NotSetUpError, RunError, UnsetSettingError
from .findings import Finding
from .hints import NO_STORE_ROLE, hint, store_role_command
from .project import Project
from .project.agent import Agent
from .releases.manager import Releases
from .run import tracing
from .settings import INSIGHTS, MODEL, STORE, Settings
from .web import probe

MOST_CHANGES_SHOWN = 10


@dataclass(frozen=True)
class Diagnosis:
    """Everything that was found, with no secret in it."""

    target: str  # "unknown" if the settings do not say
    findings: list[Finding]


async def examine(project: Project, local: bool) -> Diagnosis:
    """Check the settings, and then everything that they lead to."""
    try:
        settings = load_settings(project, local)
    except FoundryError as error:
        return Diagnosis("unknown", [_from_error("settings", error)])
    target = "unknown"
    findings = []
    try:
        detail = f"Endpoint {settings.endpoint()}, model {settings.require(MODEL)}."
        findings += [Finding("settings", "ok", detail), *_warnings(settings)]
        async with connect(project, settings) as connection:
            target = connection.target
            findings += await _examine_project(connection)
    except FoundryError as error:
        findings.append(_from_error("connection" if findings else "settings", error))
    return Diagnosis(target, [_masked(finding, settings) for finding in findings])


def _masked(finding: Finding, settings: Settings) -> Finding:
    return replace(
        finding,
        detail=settings.masker.error(finding.detail),
        fix=settings.masker.error(finding.fix),
    )


def _warnings(settings: Settings) -> Iterator[Finding]:
    for name in settings.shadowed:
        detail = f"The environment's {name} wins over the one in .env."
        yield Finding("settings", "warning", detail, f"Unset {name}.")
    if (settings.get(INSIGHTS) or settings.get(tracing.OTLP)) and not tracing.is_installed():
        yield Finding("tracing", "warning", "No traces are sent.", "Run `uv sync --extra tracing`.")


async def _examine_project(connection: Connection) -> list[Finding]:
    findings = await _attempt("identity", _check_identity(connection))
    if _none_failed(findings):
        findings += await _attempt("roles", _check_roles(connection))
    is_reachable = _none_failed(findings)
    if findings[0].status == "ok":  # signed in; a teammate may lack both roles, and learns of both
        findings += await _attempt("state store", _check_store(connection))
    can_plan = _none_failed(findings) and connection.store is not None

    agents = []
    errors = find_errors(connection.project)
    if errors:
        findings.append(Finding("files", "failed", "\n".join(errors)))
    else:
        agents = connection.project.agents(connection.project.names())
    if is_reachable:
        findings += await _attempt("deployment", _check_deployments(connection, agents))
    for agent in agents:
        findings += await _attempt(f"agent {agent.name}", _check_tools(connection, agent))
    if can_plan and not errors:
        findings += await _attempt("release", _check_release(connection))
    return findings


async def _check_identity(connection: Connection) -> list[Finding]:
    if not connection.on_azure:
        return [Finding("identity", "ok", "The emulator needs no sign-in.")]
    token = await connection.identity.get_token("https://ai.azure.com/.default")
    return [Finding("identity", "ok", describe(token.token))]


async def _check_roles(connection: Connection) -> list[Finding]:
    await anext(aiter(connection.client.agents.list(limit=1)), None)
    return [Finding("roles", "ok", "This identity can read the project's agents.")]


async def _check_deployments(connection: Connection, agents: list[Agent]) -> list[Finding]:
    deployed = {deployment.name async for deployment in connection.client.deployments.list()}
    wanted = {agent.file.front.model for agent in agents if agent.file.front.model}
    wanted.add(connection.settings.require(MODEL))
    lacking = ", ".join(sorted(wanted - deployed))
    if lacking:
        there = ", ".join(sorted(deployed)) or "none"
        raise RunError("DeploymentNotFound", f"No deployment {lacking}. There are: {there}.")
    return [Finding("deployment", "ok", f"Deployed: {', '.join(sorted(wanted))}.")]


async def _check_tools(connection: Connection, agent: Agent) -> list[Finding]:
    agent.check_settings(connection.settings, connection.on_azure)
    if not any(tool.kind in ("openapi", "mcp") for tool in agent.tools):
        return []
    for tool in agent.tools:
        for url in tool.urls(connection.settings, connection.on_azure):
            problem = await probe(url)
            if problem:
                raise RunError("tool_user_error", problem)
    async with connection.toolbox() as toolbox:
        await toolbox.functions(agent.tools, agent.file.source.place("tools"))
    return [Finding(f"agent {agent.name}", "ok", "Its APIs and MCP servers answer.")]


async def _attempt(name: str, check: Awaitable[list[Finding]]) -> list[Finding]:
    try:
        with translated():
            return await check
    except FoundryError as error:
        return [_from_error(name, error)]


def _from_error(name: str, error: FoundryError) -> Finding:
    if isinstance(error, NotSetUpError):  # it is opt-in, so nothing is wrong
        return Finding(name, "ok", f"Not set up. {error}")
    if isinstance(error, UnsetSettingError):
        return Finding(name, "warning", str(error))
    return Finding(name, "failed", str(error), hint(error))


def _none_failed(findings: list[Finding]) -> bool:
    return all(finding.status != "failed" for finding in findings)


# The state store


async def _check_store(connection: Connection) -> list[Finding]:
    """Try the store on a document of its own, which is deleted again."""
    store = connection.store
    if store is None:
        detail = f"{STORE} is not set, so `apply`, callers, approvals and attachments will fail."
        return [Finding("state store", "warning", detail, hint("no_state_store"))]
    try:
        is_conditional = await _refuses_a_stale_write(store)
    except RunError as error:
        if error.code == NO_STORE_ROLE:
            return [
                Finding("state store", "failed", str(error), await _role_fix(connection, store))
            ]
        if error.code == "unreachable":
            return [
                Finding("state store", "failed", str(error), f"Check {STORE} and your network.")
            ]
        raise
    if not is_conditional:
        detail = f"{store.url} does not keep to the conditions of a write."
        return [
            Finding("state store", "failed", detail, f"Set {STORE} to a container of Blob Storage.")
        ]
    return [Finding("state store", "ok", f"{store.url} takes a read and a conditional write.")]


async def _refuses_a_stale_write(store: Store) -> bool:
    # What a write returns proves little, as a retry can lose to its own first attempt.
    name = f"doctor/{secrets.token_hex(8)}.json"
    await store.write(name, "first", replaces=None)
    try:
        first = await store.read(name)
        await store.write(name, "second", replaces=first)
        await store.write(name, "stale", replaces=first)
        last = await store.read(name)
    finally:
        await store.delete(name)
    return last is not None and last.value == "second"


async def _role_fix(connection: Connection, store: Store) -> str:
    token = await connection.identity.get_token("https://storage.azure.com/.default")
    address = urlsplit(store.url)
    command = store_role_command(
        who=claims(token.token).get("oid", "OBJECT_ID"),
        account=address.netloc.partition(".")[0],
        container=address.path.rpartition("/")[2],
    )
    return (
        f"A new role takes minutes. If you have none, ask an owner of the store to run: {command}"
    )


# The release


async def _check_release(connection: Connection) -> list[Finding]:
    """Say what is not released, and name each version that someone pinned in the portal."""
    plan = await Releases(connection).plan()
    changes = [f"{change.action} {change.kind} {change.name}" for change in plan.changes]
    if plan.release is None and connection.settings.endpoint() == "local":
        findings = [Finding("release", "ok", "There is none, and the private emulator needs none.")]
    elif plan.release is None:
        detail = "Nothing is released, so deployed apps and `--released` have nothing to serve."
        findings = [Finding("release", "warning", detail, "Run `agents apply`.")]
    elif changes:
        detail = f"Release {plan.release} is served. Not released: {_listed(changes)}."
        # After a rollback, the working copy may be just what was rolled back.
        fix = "`agents plan` shows the changes. If you want them served, run `agents apply`."
        findings = [Finding("release", "warning", detail, fix)]
    else:
        findings = [Finding("release", "ok", f"Release {plan.release} is served, and up to date.")]
    findings += [Finding("release", "warning", warning) for warning in plan.warnings]
    for pin in plan.pins:
        detail = (
            f"{pin.agent} is pinned to version {pin.version} in the portal, so that version is "
            "served whatever is released."
        )
        findings.append(Finding("pin", "warning", detail, "Set it to the latest in the portal."))
    return findings


def _listed(changes: list[str]) -> str:
    shown = ", ".join(changes[:MOST_CHANGES_SHOWN])
    if len(changes) > MOST_CHANGES_SHOWN:
        return f"{shown}, and {len(changes) - MOST_CHANGES_SHOWN} more that `agents plan` lists"
    return shown
