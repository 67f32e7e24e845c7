"""What would stop provisioning, found before it starts. Nothing here changes Azure.

A rule fails only on what is certain. Whatever it cannot tell is a warning, and ARM decides.
"""

import asyncio
import re
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..client.failures import translated
from ..errors import RunError
from ..findings import Finding
from ..hints import hint
from ..settings import read_settings
from .arm import Arm, open_arm
from .models import check_models
from .network import check_changes, check_provider, check_subnet, check_zones
from .parameters import (
    MEANT_AS_TRUE,
    SUBNETS,
    SUBSCRIPTION,
    Parameters,
    check_settings,
    read_infra,
    read_parameters,
)
from .programs import ENV_NAME, azd_values
from .subscription import (
    check_deleted_accounts,
    check_group,
    check_roles,
    check_shared_settings,
    check_unchosen_subscription,
    keep_budget_start,
    keep_names,
)

SKIP = "SKIP_PREFLIGHT"
SECONDS_FOR_A_RULE = 90
ASKS_LATER = "`azd provision` asks for it after this check, and `azd up` before."


async def preflight(root: Path) -> list[Finding]:
    """Check the azd environment and its subscription, and keep the names of what exists."""
    parameters = read_parameters(root, azd_values(root))
    settings = read_settings(root, parameters.given)
    is_skipped = parameters.get(SKIP).strip().lower() in MEANT_AS_TRUE
    if is_skipped:
        findings = [Finding("preflight", "warning", f"{SKIP} is set, so nothing was checked.")]
    else:
        findings = [*check_settings(parameters), *_unchosen(parameters)]

    subscription = parameters.get(SUBSCRIPTION)
    if subscription:
        async with open_arm(settings, subscription) as arm:
            if not is_skipped:
                findings += await _check_azure(root, arm, parameters)
                findings = await _within_the_group(findings, arm, parameters)
            # Skipping the rules must not make each resource twice.
            findings += await _never_raising("names", keep_names(root, arm, parameters))
            findings += await _never_raising("budget", keep_budget_start(root, arm, parameters))
    elif parameters.get(ENV_NAME) and not is_skipped:
        async with open_arm(settings) as arm:
            rule = check_unchosen_subscription(arm, parameters)
            findings += await _never_raising("subscription", rule)
    return findings


def _unchosen(parameters: Parameters) -> Iterator[Finding]:
    if not parameters.location:
        detail = f"No region is chosen, so the models were not checked. {ASKS_LATER}"
        yield Finding("region", "warning", detail, "azd env set AZURE_LOCATION eastus2")
    if not parameters.get(SUBSCRIPTION):
        detail = f"None is chosen, so Azure was not checked. {ASKS_LATER}"
        yield Finding("subscription", "warning", detail, f"azd env set {SUBSCRIPTION} YOUR_ID")


async def _check_azure(root: Path, arm: Arm, parameters: Parameters) -> list[Finding]:
    versions = read_infra(root, "infra/models.json")
    rules = {
        "shared settings": check_shared_settings(root, arm, parameters),
        "roles": check_roles(arm, parameters),
        "network": check_changes(arm, parameters),
        "provider": check_provider(arm, parameters),
        "DNS zones": check_zones(arm, parameters),
        **{name: check_subnet(arm, parameters, name) for name in SUBNETS},
    }
    if parameters.location:
        rules["model"] = check_models(arm, parameters, versions)
        rules["deleted accounts"] = check_deleted_accounts(arm, parameters)
    results = await asyncio.gather(*(_never_raising(name, rule) for name, rule in rules.items()))
    return [finding for findings in results for finding in findings]


async def _within_the_group(
    findings: list[Finding], arm: Arm, parameters: Parameters
) -> list[Finding]:
    """A resource group cannot move, so once it exists, another region takes another environment."""
    with suppress(RunError), translated():
        if await arm.has_group(parameters.group):
            findings = [_in_a_new_environment(found, arm.subscription) for found in findings]
    return findings + await _never_raising("resource group", check_group(arm, parameters))


async def _never_raising(name: str, rule: Awaitable[list[Finding]]) -> list[Finding]:
    try:
        with translated():
            return await asyncio.wait_for(rule, SECONDS_FOR_A_RULE)
    except RunError as error:
        if error.code == "MissingSubscriptionRegistration":
            detail = f"Could not be checked yet ({error.code}). Provisioning registers the service."
            return [Finding(name, "warning", detail)]
        return [Finding(name, "warning", f"Could not be checked. {error}", _fix_for(error))]
    except Exception as error:  # an answer that we misread must not stop a good deployment
        return [Finding(name, "warning", f"Could not be checked. {error!r}")]


def _fix_for(error: RunError) -> str:
    """Most hints are about Foundry's own endpoint, and would mislead for an error from ARM."""
    if error.code == "not_signed_in":
        return "azd auth login"
    if "Tenant" in error.message:
        return hint(error)
    return ""


def _in_a_new_environment(finding: Finding, subscription: str) -> Finding:
    command = rf"azd env new \1 --location \1 --subscription {subscription}"
    return replace(finding, fix=re.sub(r"azd env set AZURE_LOCATION (\w+)", command, finding.fix))
