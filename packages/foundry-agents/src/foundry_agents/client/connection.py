"""The SDKs' clients, for Azure or for an emulator."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast
from urllib.parse import urljoin

import httpx2
from azure.ai.projects.aio import AIProjectClient
from azure.core.credentials import AccessToken
from azure.core.credentials_async import AsyncTokenCredential
from azure.core.pipeline.policies import HeadersPolicy
from azure.identity.aio import get_bearer_token_provider
from openai import AsyncOpenAI, DefaultAioHttpClient

from ..environment import lent
from ..errors import RunError
from ..project import Project
from ..results import Target
from ..settings import ENDPOINT, INSIGHTS, STORE, Settings, is_loopback, read_settings
from ..tools.base import OpenContext
from ..tools.toolbox import Toolbox
from ..web import http_client
from .credentials import credential
from .store import Store

EMULATOR_STORE_PATH = "/devstoreaccount1/state"
# Cases run side by side on one connection, and each names its own recording to the emulator.
emulator_headers: ContextVar[Mapping[str, str] | None] = ContextVar("headers", default=None)


@dataclass(frozen=True)
class Connection:
    """A project, and the clients that reach its target."""

    project: Project
    settings: Settings
    target: Target
    endpoint: str
    identity: AsyncTokenCredential
    client: AIProjectClient
    openai: AsyncOpenAI
    store_url: str
    _closing: AsyncExitStack
    _given_identity: AsyncTokenCredential | None = None
    _tokens: dict[tuple[str, str], Callable[[], Awaitable[str]]] = field(default_factory=dict)

    @cached_property
    def openai_without_retries(self) -> AsyncOpenAI:
        """For the SDK's typed methods, which cannot be told so for one request."""
        return self.openai.with_options(max_retries=0)

    @cached_property
    def store(self) -> Store | None:
        """The state store, if there is one. Most questions need none, so it is made on demand."""
        if not self.store_url:
            return None
        store = Store(self.store_url, self.identity)
        self._closing.push_async_callback(store.close)
        return store

    def require_store(self) -> Store:
        """The state store, for what cannot be done without one."""
        if not self.store:
            raise RunError("no_state_store", f"This needs the state store, and {STORE} is not set.")
        return self.store

    @property
    def on_azure(self) -> bool:
        """False for an emulator."""
        return self.target == "azure"

    @property
    def open_context(self) -> OpenContext:
        """What a tool needs to reach its server."""
        return OpenContext(self.settings, self._get_token)

    def toolbox(self) -> Toolbox:
        """An empty toolbox, for `async with`."""
        return Toolbox(self.open_context)

    async def _get_token(self, scope: str, client_id: str) -> str:
        """A token for a tool's server. It is kept until it is about to expire."""
        if (scope, client_id) not in self._tokens:
            identity = self._given_identity
            if client_id or not identity:
                identity = credential(self.settings, client_id)
                self._closing.push_async_callback(identity.close)
            self._tokens[scope, client_id] = get_bearer_token_provider(identity, scope)
        return await self._tokens[scope, client_id]()


class EmulatorCredential:
    """The emulator accepts any token."""

    async def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        """A token that means nothing."""
        return AccessToken("local", int(time.time()) + 3600)


def load_settings(
    project: Project, local: bool, overrides: Mapping[str, str] | None = None
) -> Settings:
    """The settings of a run. With `local`, whatever points at Azure is ignored."""
    given = dict(overrides or {})
    if local:
        unset = dict.fromkeys([INSIGHTS, STORE, *project.local_apps], "")
        given = {ENDPOINT: "local", **unset, **given}
    settings = read_settings(project.root, given)
    if local:
        settings = settings.without(project.local_apps)
    if local or settings.endpoint() == "local":
        from .local import offline_settings

        settings = offline_settings(project, settings)
    return settings


@asynccontextmanager
async def connect(
    project: Project, settings: Settings, identity: AsyncTokenCredential | None = None
) -> AsyncIterator[Connection]:
    """Make the clients, and close them afterwards. No request is sent.

    Meanwhile the project's own settings are in os.environ. An `identity` that is given stays
    open, and is used for Azure and for tools with `auth`, never for an emulator.
    """
    if settings.local_apps:
        from .local import start_local_apps

        settings = start_local_apps(project, settings)
    endpoint = settings.endpoint()
    if endpoint == "local":
        from .local import emulator_url

        endpoint = emulator_url(project, settings)
    target: Target = "local" if is_loopback(endpoint) else "azure"
    store_url = settings.store_url()
    if target == "local" and not is_loopback(store_url):
        # Even if another is set, as an emulator's releases must never get into a real ledger.
        store_url = urljoin(endpoint, EMULATOR_STORE_PATH)
    given = identity
    options: dict[str, Any] = {}
    async with AsyncExitStack() as stack:
        stack.enter_context(lent(project.root, settings.own))
        if target == "azure":
            identity = identity or await stack.enter_async_context(credential(settings))
        else:
            identity = cast(AsyncTokenCredential, EmulatorCredential())
            # The SDK's own policy refuses plain HTTP, and proxies are not for loopback.
            options["authentication_policy"] = HeadersPolicy({"Authorization": "Bearer local"})
            options["use_env_settings"] = False
            options["retry_connect"] = 0
        client = AIProjectClient(endpoint, identity, **options)
        stack.push_async_callback(client.close)  # it opens its session when it is first used
        # The aiohttp transport takes far less CPU than the default one, above all under load.
        http = http_client(endpoint, 600, kind=DefaultAioHttpClient)
        if target == "local":
            http.event_hooks["request"].append(_add_emulator_headers)
        chat = client.get_openai_client(http_client=http)
        stack.push_async_callback(chat.close)
        yield Connection(
            project, settings, target, endpoint, identity, client, chat, store_url, stack, given
        )


async def _add_emulator_headers(request: httpx2.Request) -> None:
    request.headers.update(emulator_headers.get())
