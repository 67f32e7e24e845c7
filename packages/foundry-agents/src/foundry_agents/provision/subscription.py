"""The preflight's rules about what the subscription holds already, and about your roles in it."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from ..errors import FoundryError
from ..findings import Finding
from ..json_values import Json
from .arm import Arm
from .parameters import SALT, SUBSCRIPTION, Parameters, region_name
from .programs import saved_values, set_value

ASSIGN_ROLES = "microsoft.authorization/roleassignments/write"
BUDGET_START = "BUDGET_START_DATE"
# As infra/main.bicep names the tags of the resource group.
SALT_TAG = "name-salt"
SETTING_TAG = "setting-{}"


async def check_group(arm: Arm, parameters: Parameters) -> list[Finding]:
    """Whether the region is that of a resource group that exists already."""
    if not await arm.has_group(parameters.group):
        return []
    group = await arm.resources.resource_groups.get(parameters.group)
    location = region_name(group.location)
    if parameters.location in ("", location):
        return []
    detail = f"{parameters.group} is in {location}, and a resource group cannot move."
    return [Finding("region", "failed", detail, f"azd env set AZURE_LOCATION {location}")]


async def check_shared_settings(root: Path, arm: Arm, parameters: Parameters) -> list[Finding]:
    """Whether a setting that the last provisioning had would fall back to its default.

    azd keeps settings on each machine, so a teammate or a workflow may never have heard of one.
    """
    tags = await _tags(arm, parameters.group)
    lacking = {}
    for name in parameters.shared_settings():
        value = tags.get(SETTING_TAG.format(name.lower()))
        if value and name not in parameters.given and not parameters.has(name, value):
            lacking[name] = value
    # Only azd tells a setting that was emptied on purpose, as GitHub gives an unset one as empty.
    emptied = saved_values(root) if lacking else {}
    findings = []
    for name, value in lacking.items():
        if name not in emptied:
            detail = (
                f"{parameters.group} was provisioned with {name}, which is not set here. The "
                "workflow gets it from scripts/connect_github.py. To go back to the default on "
                f'purpose, run `azd env set {name} ""` and provision.'
            )
            findings.append(Finding(name, "failed", detail, _set_command(name, value)))
    return findings


async def check_unchosen_subscription(arm: Arm, parameters: Parameters) -> list[Finding]:
    """`azd provision` asks too late for the rules that protect an environment that exists."""
    # The name alone proves nothing: many a subscription has an rg-dev.
    found = await arm.subscriptions_with(parameters.group, SALT_TAG)
    if not found:
        return []
    detail = (
        f"{parameters.group} exists in {', '.join(found)}. Choose a subscription first, and "
        "another one if that environment is not yours."
    )
    fix = f"azd env set {SUBSCRIPTION} {found[0]}"
    return [Finding("subscription", "failed", detail, fix)]


async def keep_names(root: Path, arm: Arm, parameters: Parameters) -> list[Finding]:
    """Take the salt of a resource group that exists. With another, all would be made twice."""
    tags = await _tags(arm, parameters.group)
    salt = tags.get(SALT_TAG, "")
    if "azd-env-name" not in tags or salt == parameters.get(SALT):
        return []
    try:
        set_value(root, SALT, salt)
    except FoundryError as error:
        detail = f"{parameters.group} has another {SALT}. {error}"
        return [Finding("names", "failed", detail, _set_command(SALT, salt))]
    return [Finding("names", "ok", f"Took {SALT} from {parameters.group}, so its names stay.")]


async def keep_budget_start(root: Path, arm: Arm, parameters: Parameters) -> list[Finding]:
    """A budget's start can never change, and a new budget cannot start in an earlier month."""
    if parameters.get("MONTHLY_BUDGET") in ("", "0"):
        return []
    start = ""  # for which the Bicep takes this month
    budgets = await arm.list_in_group(
        parameters.group, "Microsoft.Consumption/budgets", "2024-08-01"
    )
    for budget in budgets:
        if budget["name"] == "monthly":  # as infra/budget.bicep names it
            start = budget["properties"]["timePeriod"]["startDate"].partition("T")[0]
    if start != parameters.get(BUDGET_START):
        set_value(root, BUDGET_START, start)
    return [Finding("budget", "ok", f"It counts from {start or 'this month'}, and stops nothing.")]


async def check_deleted_accounts(arm: Arm, parameters: Parameters) -> list[Finding]:
    """Deleted accounts of this environment. Only ARM knows if the next one has the same name."""
    place = f"/locations/{parameters.location}/resourceGroups/{parameters.group}"
    findings = []
    async for account in arm.cognitive.deleted_accounts.list():
        if f"{place}/deletedAccounts/aif-".lower() in str(account.id).lower():
            detail = f"The deleted {account.name} still holds its name, and may hold quota."
            purge = (
                f"az cognitiveservices account purge --name {account.name} "
                f"--resource-group {parameters.group} --location {parameters.location} "
                f"--subscription {arm.subscription}"
            )
            findings.append(Finding("deleted accounts", "warning", detail, purge))
    return findings or [Finding("deleted accounts", "ok", "None is in the way.")]


async def check_roles(arm: Arm, parameters: Parameters) -> list[Finding]:
    """Whether roles may be assigned. The right may come from where we cannot see, so this warns."""
    if not parameters.is_on("ASSIGN_ROLES"):
        detail = "None will be assigned. Provisioning prints the commands for an administrator."
        return [Finding("roles", "ok", detail)]
    scope = f"/subscriptions/{arm.subscription}"
    if await arm.has_group(parameters.group):
        scope += f"/resourcegroups/{parameters.group}"
    path = f"{scope}/providers/Microsoft.Authorization/permissions"
    permissions = await arm.get_all(path, "2022-04-01")
    if not permissions:
        detail = "Azure listed no permissions, so the right to assign roles is unknown."
        return [Finding("roles", "warning", detail)]
    if any(_allows_assigning(permission) for permission in permissions):
        return [Finding("roles", "ok", "You may assign roles.")]
    detail = "Your permissions do not seem to cover assigning roles; a Contributor's do not."
    return [Finding("roles", "warning", detail, "azd env set ASSIGN_ROLES false")]


async def _tags(arm: Arm, group: str) -> dict[str, str]:
    """By their names in lower case, since Azure does not promise to keep the case."""
    if not await arm.has_group(group):
        return {}
    tags = (await arm.resources.resource_groups.get(group)).tags or {}
    return {name.lower(): value for name, value in tags.items()}


def _set_command(name: str, tag_value: str) -> str:
    """A tag may withhold its value, or hold text that a shell would act on."""
    value = tag_value if re.fullmatch(r"[\w.:/()-]*", tag_value) else "YOUR_VALUE"
    return f'azd env set {name} "{value}"'


def _allows_assigning(permission: Json) -> bool:
    def covers(key: str) -> bool:
        patterns = permission.get(key) or []
        return any(fnmatchcase(ASSIGN_ROLES, pattern.lower()) for pattern in patterns)

    return covers("actions") and not covers("notActions")
