"""Find a project that already exists, with no azd."""

from collections.abc import Collection
from typing import Any, NamedTuple

from azure.core.exceptions import HttpResponseError

from ..client.credentials import claims
from ..errors import ProjectError, suggest
from ..settings import ENDPOINT, INSIGHTS, MODEL, STORE, TENANT, Settings
from .arm import Arm, open_arm
from .parameters import SUBSCRIPTION

STORE_TAG = "state-store-of"  # as infra/state-store.bicep sets it


class _Project(NamedTuple):
    name: str  # ACCOUNT/PROJECT
    account: str
    endpoint: str


async def find_project(
    settings: Settings, group: str, subscription: str, project: str, model: str
) -> dict[str, str]:
    """The settings for a project in the group. A name may be empty if there is only one."""
    subscription = subscription or settings.get(SUBSCRIPTION)
    if not subscription:
        async with open_arm(settings) as arm:
            subscription = _choose("subscription", "", await arm.subscriptions())
    async with open_arm(settings, subscription) as arm:
        found = _choose_project(project, await _projects(arm, group))
        deployments = await _chat_deployments(arm, group, found.account)
        store = await _store(arm, group, found.name)
        token = await arm.identity.get_token(f"{arm.url}/.default")
    if not model and settings.get(MODEL) in deployments:
        model = settings.get(MODEL)
    values = {ENDPOINT: found.endpoint, MODEL: _choose("model", model, deployments)}
    tenant = claims(token.token).get("tid")
    if tenant:
        values[TENANT] = tenant
    if settings.from_file.get(ENDPOINT) != found.endpoint:
        values[INSIGHTS] = ""  # it belongs to the earlier project
        values[STORE] = store
    else:
        values[STORE] = settings.from_file.get(STORE) or store
    return values


async def _projects(arm: Arm, group: str) -> dict[str, _Project]:
    """Each project in the group, under the name ACCOUNT/PROJECT."""
    found = {}
    async for account in arm.cognitive.accounts.list_by_resource_group(group):
        if account.kind != "AIServices" or not account.name:
            continue
        async for project in arm.cognitive.projects.list(group, account.name):
            endpoints = project.properties and project.properties.endpoints
            if endpoints and "AI Foundry API" in endpoints:
                name = f"{account.name}/{str(project.name).rpartition('/')[2]}"
                found[name] = _Project(name, account.name, endpoints["AI Foundry API"])
    return found


async def _chat_deployments(arm: Arm, group: str, account: str) -> list[str]:
    names = []
    deployment: Any
    async for deployment in arm.cognitive.deployments.list(group, account):
        model = deployment.properties and deployment.properties.model
        if not model or "embedding" not in str(model.name):
            names.append(str(deployment.name))
    return names


async def _store(arm: Arm, group: str, project: str) -> str:
    """The address of the project's state store, or "" if this person can see none."""
    place = f"/subscriptions/{arm.subscription}/resourceGroups/{group}"
    try:
        accounts = await arm.get_all(
            f"{place}/providers/Microsoft.Storage/storageAccounts", "2023-05-01"
        )
    except HttpResponseError as error:
        if error.status_code == 403:
            return ""
        raise
    stores = [
        f"{account['properties']['primaryEndpoints']['blob']}state"
        for account in accounts
        if (account.get("tags") or {}).get(STORE_TAG, "").lower() == project.lower()
    ]
    if len(stores) > 1:
        raise ProjectError(
            f"Each of {', '.join(stores)} has the tag {STORE_TAG}={project}. Leave it on the one "
            "in use; .env is unchanged."
        )
    return stores[0] if stores else ""


def _choose_project(given: str, projects: dict[str, _Project]) -> _Project:
    """The account's name may be left out where the project's own is unique."""
    matching = [name for name in projects if name.lower().endswith(f"/{given.lower()}")]
    if len(matching) == 1:
        return projects[matching[0]]
    return projects[_choose("project", given, projects)]


def _choose(what: str, given: str, known: Collection[str]) -> str:
    if not known:
        raise ProjectError(f"Found no {what} there, so .env is unchanged.")
    if given in known:
        return given
    if not given and len(known) == 1:
        return next(iter(known))
    raise ProjectError(
        f"Say which {what} with --{what}; .env is unchanged. {suggest(given, known)}"
    )
