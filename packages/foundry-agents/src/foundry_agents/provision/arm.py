"""Azure Resource Manager."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import compress
from typing import Any

from azure.core.credentials_async import AsyncTokenCredential
from azure.core.pipeline import policies
from azure.core.rest import HttpRequest
from azure.mgmt.cognitiveservices.aio import CognitiveServicesManagementClient
from azure.mgmt.resource.resources.aio import ResourceManagementClient

from ..client.credentials import credential
from ..json_values import Json
from ..settings import Settings

PUBLIC_CLOUD = "https://management.azure.com"


@dataclass(frozen=True)
class Arm:
    """The management clients for one subscription."""

    url: str
    subscription: str
    identity: AsyncTokenCredential
    resources: ResourceManagementClient
    cognitive: CognitiveServicesManagementClient

    async def has_group(self, name: str) -> bool:
        """Whether the resource group exists."""
        return await self.resources.resource_groups.check_existence(name)

    async def subscriptions(self) -> list[str]:
        """The id of each subscription that the person can see."""
        return [one["subscriptionId"] for one in await self.get_all("/subscriptions", "2022-12-01")]

    async def subscriptions_with(self, group: str, tag: str) -> list[str]:
        """Those of them in which the person can read a resource group with this name and tag."""

        async def has_it(subscription: str) -> bool:
            place = f"{self.url}/subscriptions/{subscription}/resourcegroups/{group}"
            request = HttpRequest("GET", f"{place}?api-version=2024-03-01")
            response = await self.resources.send_request(request)
            return response.status_code == 200 and tag in (response.json().get("tags") or {})

        ids = await self.subscriptions()
        return list(compress(ids, await asyncio.gather(*map(has_it, ids))))

    async def find(self, path: str, version: str) -> Json | None:
        """One resource, or None if there is no such."""
        request = HttpRequest("GET", f"{self.url}{path}?api-version={version}")
        response = await self.resources.send_request(request)
        if response.status_code == 404:
            return None
        response.raise_for_status()
        found: Json = response.json()
        return found

    async def list_in_group(self, group: str, kind: str, version: str) -> list[Json]:
        """The resources of one type in a resource group. A group that does not exist has none."""
        if not await self.has_group(group):
            return []
        place = f"/subscriptions/{self.subscription}/resourceGroups/{group}"
        return await self.get_all(f"{place}/providers/{kind}", version)

    async def get_all(self, path: str, version: str) -> list[Json]:
        """Every page of a listing that neither SDK offers."""
        found: list[Json] = []
        link = f"{self.url}{path}?api-version={version}"
        while link:
            response = await self.resources.send_request(HttpRequest("GET", link))
            response.raise_for_status()
            page = response.json()
            found += page.get("value") or []
            link = page.get("nextLink")
        return found

    async def delete(self, path: str, version: str) -> None:
        """Delete one resource."""
        request = HttpRequest("DELETE", f"{self.url}{path}?api-version={version}")
        (await self.resources.send_request(request)).raise_for_status()


@asynccontextmanager
async def open_arm(settings: Settings, subscription: str = "none") -> AsyncIterator[Arm]:
    """Clients that sign in as the person does. With no subscription, they can only look for one."""
    url = (settings.get("AZURE_RESOURCE_MANAGER_URL") or PUBLIC_CLOUD).rstrip("/")
    async with (
        credential(settings) as identity,
        ResourceManagementClient(identity, subscription, **_options(url, identity)) as resources,
        CognitiveServicesManagementClient(
            identity, subscription, **_options(url, identity)
        ) as cognitive,
    ):
        yield Arm(url, subscription, identity, resources, cognitive)


def _options(url: str, identity: AsyncTokenCredential) -> dict[str, Any]:
    """The default pipeline would register a missing provider, which is a change."""
    return {
        "base_url": url,
        "policies": [
            policies.ContentDecodePolicy(),
            policies.AsyncRetryPolicy(retry_total=2),
            policies.AsyncBearerTokenCredentialPolicy(identity, f"{url}/.default"),
        ],
    }
