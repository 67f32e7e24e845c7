"""The settings that azd would pass to the Bicep, and the rules for them that need no Azure."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ..errors import ProjectError
from ..findings import Finding
from ..parsing.files import Source, read_text
from .programs import ENV_NAME, set_value

FILE = "infra/main.parameters.json"
SALT = "AZURE_NAME_SALT"
SUBSCRIPTION = "AZURE_SUBSCRIPTION_ID"
SUBNETS = ("PRIVATE_ENDPOINT_SUBNET_ID", "AGENT_SUBNET_ID", "APP_SUBNET_ID", "CHAT_SUBNET_ID")
PLACEHOLDER = re.compile(r"\$\{(\w+)(?:=([^}]*))?\}")  # ${NAME} or ${NAME=default}

# azd reads a switch in two ways: as a Bicep bool, and as the condition of a service. These are the
# spellings on which the two agree.
ON = ("true", "True", "TRUE", "1")
OFF = ("false", "False", "FALSE", "0")
MEANT_AS_TRUE = ("true", "t", "yes", "y", "on", "1")
SWITCHES = (
    "DEPLOY_API",
    "DEPLOY_AGENT_HOST",
    "DEPLOY_CHAT",
    "DEPLOY_CLASSIC_HUB",
    "DEPLOY_CAPABILITY_HOST",
    "STRICT_GUARDRAILS",
    "ASSIGN_ROLES",
    "CONNECT_FOUNDRY_TRACES",
    "SKIP_RELEASE",
)
GROUP_ID = r"/subscriptions/[^/\s]+/resourceGroups/[^/\s]+"
SEARCH_ID = rf"{GROUP_ID}/providers/Microsoft\.Search/searchServices/[\w-]+"
SUBNET_ID = rf"{GROUP_ID}/providers/Microsoft\.Network/virtualNetworks/[\w.-]+/subnets/[\w.-]+"
WHOLE_ID = "whole resource id, which starts with /subscriptions/"
# For each setting: the pattern that a value must have, that in words, and an example.
FORMS = {
    "AZURE_MODEL_CAPACITY": (r"[1-9][0-9]*", "a whole number", "50"),
    "AI_SEARCH_RESOURCE_ID": (SEARCH_ID, f"the service's {WHOLE_ID}", "YOUR_SEARCH_ID"),
    **dict.fromkeys(SUBNETS, (SUBNET_ID, f"the subnet's {WHOLE_ID}", "YOUR_SUBNET_ID")),
    "PRIVATE_DNS_GROUP_ID": (GROUP_ID, f"the resource group's {WHOLE_ID}", "YOUR_GROUP_ID"),
    "ALERT_EMAIL": (r'[^@\s,;<>"\\]+@[\w-]+(\.[\w-]+)+', "one address", "team@example.com"),
    "MONTHLY_BUDGET": (r"[0-9]{1,9}", "a whole number, with no currency or separator", "200"),
    "CHAT_CLIENT_ID": (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "a GUID", "YOUR_CLIENT_ID"),
    "CHAT_API_SCOPE": (r"[\w.:/-]+/[\w.-]+", "one scope in full", "api://orders/Orders.Read"),
}
REGIONS_LACKING = {
    "function tools": {"westus", "northcentralus", "southcentralus", "brazilsouth"},
    "file search": {"italynorth", "brazilsouth"},
}


class ExtraModel(BaseModel):
    """An entry of `extraModels`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    name: str
    format: str | None = None
    version: str | None = None
    sku: str | None = None
    capacity: int | None = None


@dataclass(frozen=True)
class Parameters:
    """The settings of one azd environment."""

    given: Mapping[str, str]
    file: Any  # the data of infra/main.parameters.json

    @cached_property
    def values(self) -> dict[str, str]:
        """With the file's defaults for those that are not given."""
        placeholders = PLACEHOLDER.findall(json.dumps(self.file))
        return {name: default for name, default in placeholders if default} | dict(self.given)

    def get(self, name: str) -> str:
        """A setting's value, which is empty if it is unset."""
        return self.values.get(name, "")

    def is_on(self, switch: str) -> bool:
        """Whether azd takes the switch as true."""
        return self.get(switch) in ON

    def has(self, name: str, value: str) -> bool:
        """Whether a setting has this value, in any spelling of true or false."""
        both = {self.get(name), value}
        return len(both) == 1 or both <= set(ON) or both <= set(OFF)

    @property
    def is_private(self) -> bool:
        """Whether Foundry and the storage accounts are reached through private endpoints alone."""
        return bool(self.get("PRIVATE_ENDPOINT_SUBNET_ID"))

    @property
    def group(self) -> str:
        """The resource group, as infra/main.bicep names it."""
        return f"rg-{self.get(ENV_NAME)}"

    @property
    def location(self) -> str:
        """The region, which is empty until azd has asked for it."""
        return region_name(self.get("AZURE_LOCATION"))

    def shared_settings(self) -> list[str]:
        """The names in `sharedSettings`."""
        return list(self._written("sharedSettings") or {})

    def extra_keys(self) -> list[str]:
        """The names of the settings that `extraApiKeys` takes keys from."""
        return [name for name, _ in PLACEHOLDER.findall(json.dumps(self._written("extraApiKeys")))]

    def extra_models(self) -> list[ExtraModel]:
        """The entries of `extraModels`, with their settings filled in."""
        written = self._written("extraModels") or []
        if not isinstance(written, str):  # azd also takes JSON text from a setting
            written = json.dumps(written)
        text = PLACEHOLDER.sub(lambda found: self.get(found[1]), written)
        try:
            return TypeAdapter(list[ExtraModel]).validate_json(text or "[]")
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(["extraModels", *map(str, first["loc"])])
            raise ProjectError(f"{FILE}: {place}: {first['msg']}.") from None

    def _written(self, parameter: str) -> Any:
        try:
            return self.file["parameters"][parameter]["value"]
        except (KeyError, TypeError):
            return None


def region_name(location: object) -> str:
    """`East US 2` as `eastus2`. Azure takes and gives both forms."""
    return str(location).replace(" ", "").lower()


def read_infra(root: Path, name: str) -> Any:
    """The data of a JSON file, given by its path in the project."""
    return Source(name, read_text(root / name, name)).data


def read_parameters(root: Path, given: Mapping[str, str]) -> Parameters:
    """The parameters for these values of the azd environment."""
    return Parameters(given, read_infra(root, FILE))


def renew_names(root: Path) -> None:
    """Set a new salt for the names. azd runs no hook after a `down` that failed or was declined.

    An account that is made under the name of a purged one has answered "Project not found", and
    azd never purges a classic hub.
    """
    set_value(root, SALT, secrets.token_hex(4))


def check_settings(parameters: Parameters) -> Iterator[Finding]:
    """Each setting that is wrong, with the command that corrects it."""
    parameters.extra_models()  # raises for an error in the file, which no command corrects
    yield from _switches(parameters)
    for name, (pattern, what, example) in FORMS.items():
        value = parameters.get(name)
        if value and not re.fullmatch(pattern, value, re.IGNORECASE):
            yield _wrong(name, what, example)
    yield from _subnets(parameters)
    if parameters.is_on("DEPLOY_CHAT") and not parameters.get("CHAT_CLIENT_ID"):
        detail = "CHAT_CLIENT_ID is not set, so the chat app will let nobody in."
        fix = "After provisioning: uv run scripts/register_chat.py"
        yield Finding("chat", "warning", detail, fix)
    yield from _keys(parameters)
    yield from _stale_addresses(parameters)
    for tool, regions in REGIONS_LACKING.items():
        if parameters.location in regions:
            detail = f"Microsoft lists {parameters.location} as lacking {tool}."
            yield Finding("region", "warning", detail, "azd env set AZURE_LOCATION eastus2")


def require_good_settings(parameters: Parameters) -> None:
    """Raise all that the preflight would stop for, as far as it needs no Azure."""
    wrong = [finding for finding in check_settings(parameters) if finding.status == "failed"]
    if wrong:
        raise ProjectError(*(f"{finding.detail} Run `{finding.fix}`." for finding in wrong))


def _wrong(name: str, what: str, example: str) -> Finding:
    return Finding("settings", "failed", f"{name} must be {what}.", f"azd env set {name} {example}")


def _switches(parameters: Parameters) -> Iterator[Finding]:
    for name in SWITCHES:
        value = parameters.get(name)
        if not value or value in ON or value in OFF:
            continue
        if value.strip().lower() in MEANT_AS_TRUE:
            yield _wrong(name, "true or false", "true")
        else:
            yield _wrong(name, "true or false", "false")


def _subnets(parameters: Parameters) -> Iterator[Finding]:
    users: dict[str, str] = {}
    for name in SUBNETS:
        subnet = parameters.get(name).lower()
        if subnet in users:
            yield _wrong(name, f"another subnet than {users[subnet]}", "YOUR_SUBNET_ID")
        elif subnet:
            users[subnet] = name
    if not parameters.is_private:
        if parameters.get("AGENT_SUBNET_ID"):
            detail = "Microsoft describes an agent subnet only together with private endpoints."
            fix = "azd env set PRIVATE_ENDPOINT_SUBNET_ID YOUR_SUBNET_ID"
            yield Finding("network", "warning", detail, fix)
        return
    for switch, subnet, needs in (
        ("DEPLOY_API", "APP_SUBNET_ID", "The API could not reach its own storage"),
        ("DEPLOY_AGENT_HOST", "APP_SUBNET_ID", "The agents' app could not reach Foundry"),
        ("DEPLOY_CHAT", "CHAT_SUBNET_ID", "The chat app could not reach Foundry"),
    ):
        if parameters.is_on(switch) and not parameters.get(subnet):
            detail = f"{needs}, which will be private. Give it a subnet, or turn {switch} off."
            yield Finding("network", "failed", detail, f"azd env set {subnet} YOUR_SUBNET_ID")
    if parameters.is_on("DEPLOY_CLASSIC_HUB"):
        detail = "The classic hub and its key vault stay public, and only its storage is closed."
        yield Finding("network", "warning", detail, "azd env set DEPLOY_CLASSIC_HUB false")


def _keys(parameters: Parameters) -> Iterator[Finding]:
    keys = parameters.extra_keys()
    connection = parameters.get("API_CONNECTION_NAME")
    if connection or parameters.get("API_CONNECTION_KEY"):
        keys.append("API_CONNECTION_KEY")
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{2,32}", connection, re.ASCII):
            yield _wrong("API_CONNECTION_NAME", "3 to 33 letters, digits or hyphens", "my-api")
    for name in keys:
        # An unset key would empty the one in Azure. azd pastes a key into JSON without escaping it.
        if not re.fullmatch(r'[^"\\]+', parameters.get(name)):
            yield _wrong(name, "set, and free of quotes and backslashes", "YOUR_KEY")


def _stale_addresses(parameters: Parameters) -> Iterator[Finding]:
    """The API's address is both an output and a setting, so it stays when hosting is turned off."""
    if parameters.is_on("DEPLOY_API"):
        return
    for name, value in parameters.values.items():
        if value.startswith("https://func-api-"):
            detail = (
                f"{name} names the app that is no longer deployed. If it does not work, remove it "
                "from .env too."
            )
            yield Finding("settings", "warning", detail, f'azd env set {name} ""')
