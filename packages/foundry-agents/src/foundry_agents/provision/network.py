"""The preflight's rules about subnets and DNS zones, and about changes to a private environment."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Network, ip_network
from typing import NamedTuple

from ..findings import Finding
from ..json_values import Json
from .arm import Arm
from .parameters import GROUP_ID, SUBNET_ID, SUBNETS, Parameters, region_name

ENDPOINTS, AGENT, APP, CHAT = SUBNETS
NETWORK_API = "2024-05-01"
ADDRESSES_THAT_AZURE_KEEPS = 5  # of every subnet
USED_BY_FOUNDRY = [IPv4Network(f"172.{second}.0.0/16") for second in (17, 30, 31)]
FOUNDRY_ZONES = ["services.ai.azure.com", "openai.azure.com", "cognitiveservices.azure.com"]


class _Need(NamedTuple):
    delegation: str
    longest_prefix: int


NEEDS = {
    AGENT: _Need("Microsoft.App/environments", 27),
    APP: _Need("Microsoft.App/environments", 27),
    CHAT: _Need("Microsoft.Web/serverFarms", 28),
}


async def check_subnet(arm: Arm, parameters: Parameters, name: str) -> list[Finding]:
    """Whether the subnet that this setting names can do its job."""
    subnet_id = parameters.get(name)
    if not re.fullmatch(SUBNET_ID, subnet_id, re.IGNORECASE):  # another rule names a wrong form
        return []
    network = await arm.find(_network_of(subnet_id), NETWORK_API)
    subnets = network["properties"]["subnets"] if network else []
    subnet = next((one for one in subnets if _same(one["id"], subnet_id)), None)
    if not network or not subnet:
        return [_use_another(name, f"There is no subnet {subnet_id}.")]

    findings = []
    region = region_name(network["location"])
    if parameters.location not in ("", region):
        detail = f"Its network is in {region}, and the environment in {parameters.location}."
        findings.append(Finding(name, "failed", detail, f"azd env set AZURE_LOCATION {region}"))
    if name == ENDPOINTS:
        findings += _for_endpoints(parameters, subnet, await _our_endpoints(arm, parameters))
    else:
        findings += _for_delegation(name, subnet)
        findings += _way_to_endpoints(parameters, name, network)
    if name == AGENT:
        findings += _for_agents(subnet, is_new=not await _our_accounts(arm, parameters))
    if name == APP and "_" in subnet["name"]:
        findings.append(_use_another(name, "Functions takes no subnet with a `_` in its name."))
    return findings or [Finding(name, "ok", f"{subnet['name']} will do.")]


async def check_provider(arm: Arm, parameters: Parameters) -> list[Finding]:
    """A deployment registers the providers of its own resources, and has none of this one."""
    if not parameters.get(AGENT) and not parameters.get(APP):
        return []
    provider = await arm.resources.providers.get("Microsoft.App")
    if provider.registration_state == "Registered":
        return [Finding("provider", "ok", "Microsoft.App is registered.")]
    detail = "The delegated subnets need the provider Microsoft.App, which is not registered."
    fix = f"az provider register --wait --namespace Microsoft.App --subscription {arm.subscription}"
    return [Finding("provider", "failed", detail, fix)]


async def check_zones(arm: Arm, parameters: Parameters) -> list[Finding]:
    """Whether the group that is to hold the DNS zones has each that the endpoints need."""
    group = parameters.get("PRIVATE_DNS_GROUP_ID")
    if not parameters.is_private or not re.fullmatch(GROUP_ID, group, re.IGNORECASE):
        return []
    storage = [f"{service}.core.windows.net" for service in storage_endpoints(parameters)]
    findings = []
    for domain in dict.fromkeys([*FOUNDRY_ZONES, *storage]):
        zone = f"{group}/providers/Microsoft.Network/privateDnsZones/privatelink.{domain}"
        if not await arm.find(zone, "2024-06-01"):
            detail = f"{group} has no zone privatelink.{domain}."
            fix = "Ask its owner to add that zone, and to link it to the network."
            findings.append(Finding("DNS zones", "failed", detail, fix))
    return findings or [Finding("DNS zones", "ok", "Each one exists.")]


async def check_changes(arm: Arm, parameters: Parameters) -> list[Finding]:
    """Changes that Azure cannot make in place, and the one that would open a private account."""
    findings = []
    for account in await _our_accounts(arm, parameters):
        injections = account.get("properties", {}).get("networkInjections") or []
        used = next((one.get("subnetArmId") or "" for one in injections), "")
        if not _same(used, parameters.get(AGENT)):
            findings.append(
                _keep(AGENT, used, "An account cannot gain, change or lose that subnet.")
            )
    for endpoint in await _our_endpoints(arm, parameters):
        used = endpoint["properties"]["subnet"]["id"]
        if not parameters.is_private:
            reason = "The environment is private, and this would open its account to the internet."
            return [*findings, _keep(ENDPOINTS, used, reason)]
        if not _same(used, parameters.get(ENDPOINTS)):
            return [*findings, _keep(ENDPOINTS, used, "A private endpoint cannot move.")]
    return findings


def _for_endpoints(parameters: Parameters, subnet: Json, ours: list[Json]) -> Iterator[Finding]:
    if delegations := _delegations(subnet):
        yield _use_another(
            ENDPOINTS, f"It is delegated to {delegations[0]}, so it takes no endpoint."
        )
    needed = len(FOUNDRY_ZONES) + len(storage_endpoints(parameters))  # an address for each
    our_addresses = tuple(f"/{endpoint['name']}.nic.".lower() for endpoint in ours)
    taken = [
        address
        for address in subnet["properties"].get("ipConfigurations", [])
        if not any(part in address["id"].lower() for part in our_addresses)
    ]
    size = sum(block.num_addresses - ADDRESSES_THAT_AZURE_KEEPS for block in _blocks(subnet))
    if size - len(taken) < needed:
        detail = f"It has {size - len(taken)} addresses free, and the endpoints take {needed}."
        yield _use_another(ENDPOINTS, detail)


def _for_delegation(name: str, subnet: Json) -> Iterator[Finding]:
    need = NEEDS[name]
    if not any(_same(service, need.delegation) for service in _delegations(subnet)):
        fix = f"az network vnet subnet update --ids {subnet['id']} --delegations {need.delegation}"
        yield Finding(name, "failed", f"It is not delegated to {need.delegation}.", fix)
    if all(block.prefixlen > need.longest_prefix for block in _blocks(subnet)):
        yield _use_another(name, f"It is too small. It must be a /{need.longest_prefix} or larger.")


def _for_agents(subnet: Json, is_new: bool) -> Iterator[Finding]:
    if is_new and subnet["properties"].get("serviceAssociationLinks"):
        detail = (
            "It is in use, and each account needs one of its own. A deleted account holds it until "
            "about 20 minutes after it is purged."
        )
        yield _use_another(AGENT, detail)
    for reserved in USED_BY_FOUNDRY:
        if any(block.overlaps(reserved) for block in _blocks(subnet)):
            yield Finding(AGENT, "warning", f"Microsoft says to keep it out of {reserved}.")


def _way_to_endpoints(parameters: Parameters, name: str, network: Json) -> Iterator[Finding]:
    """A route may also lead through a third network, which we cannot tell."""
    if name == AGENT or not parameters.is_private:
        return
    peerings = network["properties"].get("virtualNetworkPeerings", [])
    reached = [
        network["id"],
        *(one["properties"]["remoteVirtualNetwork"]["id"] for one in peerings),
    ]
    if not any(_same(one, _network_of(parameters.get(ENDPOINTS))) for one in reached):
        detail = "Its network is not that of the endpoints, nor peered with it. It needs a route."
        yield Finding(name, "warning", detail)


def storage_endpoints(parameters: Parameters) -> list[str]:
    """The service behind each endpoint that infra/main.bicep gives a storage account."""
    services = ["blob"]
    if parameters.is_on("DEPLOY_API"):
        services += ["blob"]
    if parameters.is_on("DEPLOY_AGENT_HOST"):
        services += ["blob", "queue", "table"]
    if parameters.is_on("DEPLOY_CLASSIC_HUB"):
        services += ["blob", "file"]
    return services


async def _our_accounts(arm: Arm, parameters: Parameters) -> list[Json]:
    kind = "Microsoft.CognitiveServices/accounts"
    accounts = await arm.list_in_group(parameters.group, kind, "2025-12-01")
    return [account for account in accounts if account["name"].startswith("aif-")]


async def _our_endpoints(arm: Arm, parameters: Parameters) -> list[Json]:
    kind = "Microsoft.Network/privateEndpoints"
    endpoints = await arm.list_in_group(parameters.group, kind, NETWORK_API)
    ours = r"pe-(aif-|st[a-z]+)\w{13}-[a-z]+"  # as infra/private-endpoints.bicep names them
    return [endpoint for endpoint in endpoints if re.fullmatch(ours, endpoint["name"])]


def _blocks(subnet: Json) -> list[IPv4Network]:
    properties = subnet["properties"]
    prefixes = properties.get("addressPrefixes") or [properties["addressPrefix"]]
    return [block for block in map(ip_network, prefixes) if isinstance(block, IPv4Network)]


def _delegations(subnet: Json) -> list[str]:
    return [one["properties"]["serviceName"] for one in subnet["properties"].get("delegations", [])]


def _network_of(subnet_id: str) -> str:
    return subnet_id.rsplit("/", 2)[0]


def _same(one: str, other: str) -> bool:
    return one.lower() == other.lower()


def _use_another(name: str, detail: str) -> Finding:
    return Finding(name, "failed", detail, f"azd env set {name} YOUR_SUBNET_ID")


def _keep(name: str, value: str, reason: str) -> Finding:
    detail = f"{reason} Keep it as it is, or start another environment with `azd env new`."
    return Finding(name, "failed", detail, f'azd env set {name} "{value}"')
