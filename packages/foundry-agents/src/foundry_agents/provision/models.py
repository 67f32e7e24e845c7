"""The preflight's rules about models: whether each can be deployed here, or what could instead."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from azure.core.exceptions import AzureError, ResourceNotFoundError

from ..findings import Finding
from .arm import Arm
from .parameters import FILE, Parameters, region_name

# The API's words for "closed to new customers" and for "retired".
CLOSED = "Deprecating"
RETIRED = "Deprecated"
SKUS = ("GlobalStandard", "DataZoneStandard", "Standard")  # those billed by the token
NOTICE_DAYS = 90
MIN_CAPACITY = 10

Versions = dict[str, str]  # infra/models.json: each model's version, the best model first


class Variant(NamedTuple):
    """A model in one version and SKU. An empty version is the region's default."""

    name: str
    version: str
    sku: str

    def __str__(self) -> str:
        return " ".join(part for part in self if part)


@dataclass(frozen=True)
class Choice:
    """A deployment that the Bicep would make."""

    variant: Variant
    capacity: int
    maker: str = "OpenAI"
    is_extra: bool = False  # from `extraModels`, not from the AZURE_MODEL settings


@dataclass(frozen=True)
class Offer:
    """One variant in the region's catalogue."""

    variant: Variant
    status: str
    retires: date | None
    free: int | None  # quota, in thousands of tokens a minute; None if unknown
    is_default: bool
    is_deployed: bool  # by this environment

    @property
    def days_left(self) -> int:
        """Days until it retires, which are negative once that date has passed."""
        return ((self.retires or date.max) - datetime.now(UTC).date()).days


async def check_models(arm: Arm, parameters: Parameters, versions: Versions) -> list[Finding]:
    """Judge each model by the region's catalogue and the subscription's quota."""
    offers = await _read_offers(arm, parameters.location, parameters.group)
    if not offers:
        detail = f"Azure listed no models for {parameters.location}, so they are unchecked."
        return [Finding("model", "warning", detail)]
    region = _Region(arm, parameters, offers, versions)
    findings = []
    for choice in _chosen_models(parameters, versions):
        findings += await region.judge(choice)
    return findings


def _chosen_models(parameters: Parameters, versions: Versions) -> list[Choice]:
    """The default model and then the others, filled in as infra/main.bicep does."""
    name = parameters.get("AZURE_MODEL_NAME")
    version = parameters.get("AZURE_MODEL_VERSION") or versions.get(name, "")
    sku = parameters.get("AZURE_MODEL_SKU")
    capacity = 1  # a capacity that is no number is reported with the other settings
    if parameters.get("AZURE_MODEL_CAPACITY").isdecimal():
        capacity = int(parameters.get("AZURE_MODEL_CAPACITY"))
    choices = [Choice(Variant(name, version, sku), capacity)]
    for extra in parameters.extra_models():
        if extra.name != name:
            version = extra.version or versions.get(extra.name, "")
            variant = Variant(extra.name, version, extra.sku or sku)
            maker = extra.format or "OpenAI"
            choices.append(Choice(variant, extra.capacity or capacity, maker, is_extra=True))
    return choices


# What a region offers


async def _read_offers(arm: Arm, location: str, group: str) -> list[Offer]:
    """The region's catalogue. Quota that the group's own deployments hold counts as free."""
    held = await _held_capacity(arm, location, group)
    quota = await _free_quota(arm, location)
    offers = []
    async for entry in arm.cognitive.models.list(location):
        if entry.model is None:
            continue
        for sku in entry.model.skus or []:
            # A SKU is listed again for fine-tuned models, under its name but with another quota.
            if not (sku.usage_name or "").lower().endswith("-finetune"):
                offers.append(_offer(entry.model, sku, quota, held))
    return offers


def _offer(model: Any, sku: Any, quota: dict[str, int], held: dict[Variant, int]) -> Offer:
    variant = Variant(model.name, model.version, sku.name)
    free = quota.get(sku.usage_name)
    if free is not None:
        for deployed, capacity in held.items():
            if (deployed.name, deployed.sku) == (model.name, sku.name):
                free += capacity
    ends = [sku.deprecation_date]
    if model.deprecation:
        ends.append(model.deprecation.inference)
    return Offer(
        variant=variant,
        status=getattr(model.lifecycle_status, "value", model.lifecycle_status) or "",
        retires=min((date.fromisoformat(str(end)[:10]) for end in ends if end), default=None),
        free=free,
        is_default=bool(model.is_default_version),
        is_deployed=variant in held,
    )


async def _held_capacity(arm: Arm, location: str, group: str) -> dict[Variant, int]:
    held = {}
    deployment: Any
    with suppress(ResourceNotFoundError):  # the group is not made yet
        async for account in arm.cognitive.accounts.list_by_resource_group(group):
            if region_name(account.location) != location:
                continue
            async for deployment in arm.cognitive.deployments.list(group, str(account.name)):
                model = deployment.properties.model
                if deployment.name == model.name and deployment.sku:
                    variant = Variant(model.name, model.version, deployment.sku.name)
                    held[variant] = deployment.sku.capacity or 0
    return held


async def _free_quota(arm: Arm, location: str) -> dict[str, int]:
    free = {}
    with suppress(AzureError):  # the quota is then unknown, which is reported
        async for usage in arm.cognitive.usages.list(location):
            if usage.name and usage.name.value and usage.limit is not None:
                free[usage.name.value] = int(usage.limit - (usage.current_value or 0))
    return free


async def _regions_with_room(arm: Arm, maker: str, variant: Variant, capacity: int) -> list[str]:
    """The regions that have this much capacity, starting with those that have every tool."""
    regions = set()
    with suppress(AzureError):
        listed = arm.cognitive.model_capacities.list(maker, variant.name, variant.version)
        async for entry in listed:
            room = entry.properties
            if room and room.sku_name == variant.sku and (room.available_capacity or 0) >= capacity:
                regions.add(region_name(entry.location))
    return sorted(regions, key=lambda name: (name not in ("eastus2", "swedencentral"), name))


# The verdict


@dataclass(frozen=True)
class _Region:
    arm: Arm
    parameters: Parameters
    offers: list[Offer]
    versions: Versions

    async def judge(self, choice: Choice) -> list[Finding]:
        location = self.parameters.location
        offer = self._offer_for(choice)
        another = _suggest_another(choice, self.offers, self.versions)
        look = f"az cognitiveservices model list --location {location} --output table"
        if offer is None:
            room, move = await self._elsewhere(choice)
            detail = f"{location} does not offer {choice.variant}.{room}"
            return [Finding("model", "failed", detail, move or another or look)]
        if offer.status == RETIRED:
            return [Finding("model", "failed", f"{choice.variant} is retired.", another or look)]
        if offer.free is not None and offer.free < choice.capacity:
            room, move = await self._elsewhere(choice)
            free = max(offer.free, 0)
            detail = f"{choice.variant} needs a quota of {choice.capacity}, and {free} is free."
            return [Finding("model", "failed", detail + room, another or move or look)]
        return _doubts(choice, offer, another) or [
            Finding("model", "ok", f"{choice.variant} is open in {location}.")
        ]

    def _offer_for(self, choice: Choice) -> Offer | None:
        name, version, sku = (part.lower() for part in choice.variant)
        matching = [
            offer
            for offer in self.offers
            if (offer.variant.name.lower(), offer.variant.sku.lower()) == (name, sku)
            and version in ("", offer.variant.version.lower())
        ]
        return max(matching, key=lambda offer: offer.is_default, default=None)

    async def _elsewhere(self, choice: Choice) -> tuple[str, str]:
        """A sentence that names other regions with room, and the command that moves there."""
        found = await _regions_with_room(self.arm, choice.maker, choice.variant, choice.capacity)
        regions = [name for name in found if name != self.parameters.location]
        if not regions:
            return "", ""
        sentence = f" It has room in {', '.join(regions[:8])}."
        return sentence, f"azd env set AZURE_LOCATION {regions[0]}"


def _doubts(choice: Choice, offer: Offer, another: str) -> list[Finding]:
    """What may stop the deployment but need not: dates move, and earlier customers keep a model."""
    findings = []
    if offer.status == CLOSED and not offer.is_deployed:
        detail = f"{choice.variant} is closed, unless this subscription has deployed it before."
        findings.append(Finding("model", "warning", detail, another))
    elif offer.days_left < 0:
        detail = f"{choice.variant} was to be retired on {offer.retires}."
        findings.append(Finding("model", "warning", detail, another))
    elif offer.days_left <= NOTICE_DAYS:
        detail = f"{choice.variant} retires on {offer.retires}."
        findings.append(Finding("model", "warning", detail, another))
    if offer.free is None:
        detail = f"Azure listed no quota for {choice.variant}, so it is unknown."
        findings.append(Finding("quota", "warning", detail))
    return findings


# The nearest choice that would work


def _suggest_another(choice: Choice, offers: list[Offer], versions: Versions) -> str:
    """How to get the nearest choice that works: another SKU, less capacity or another model."""
    names = [choice.variant.name]
    if not choice.is_extra:  # agents name an extra model, so no other can take its place
        names += versions
    usable = []
    for offer in sorted(offers, key=lambda offer: offer.variant.version, reverse=True):
        if not _lasts(offer) or offer.variant.name not in names or offer.variant.sku not in SKUS:
            continue
        other = replace(choice, variant=offer.variant)
        if offer.free is not None:
            other = replace(other, capacity=min(choice.capacity, offer.free))
        if other != choice and other.capacity >= min(MIN_CAPACITY, choice.capacity):
            usable.append(other)
    if not usable:
        return ""

    def distance(other: Choice) -> tuple[int, int, int]:
        return names.index(other.variant.name), -other.capacity, SKUS.index(other.variant.sku)

    best = min(usable, key=distance)
    if choice.is_extra:
        return (
            f"In {FILE}, give {best.variant.name} the version {best.variant.version}, the sku "
            f"{best.variant.sku} and the capacity {best.capacity}."
        )
    return _commands(choice, best, versions)


def _lasts(offer: Offer) -> bool:
    if offer.status == RETIRED or (offer.status == CLOSED and not offer.is_deployed):
        return False
    return offer.days_left > NOTICE_DAYS


def _commands(old: Choice, new: Choice, versions: Versions) -> str:
    """What turns one choice into the other. A version is set only where models.json has another."""
    changes = {}
    if new.variant.name != old.variant.name:
        changes["NAME"] = new.variant.name
    old_override = _version_override(old.variant, versions)
    new_override = _version_override(new.variant, versions)
    if new_override != old_override:
        changes["VERSION"] = new_override or '""'
    if new.variant.sku != old.variant.sku:
        changes["SKU"] = new.variant.sku
    if new.capacity != old.capacity:
        changes["CAPACITY"] = str(new.capacity)
    return "\n".join(f"azd env set AZURE_MODEL_{key} {value}" for key, value in changes.items())


def _version_override(variant: Variant, versions: Versions) -> str:
    if variant.version == versions.get(variant.name):
        return ""
    return variant.version
