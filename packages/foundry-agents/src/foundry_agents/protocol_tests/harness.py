"""The fixtures that the protocol tests share."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import pytest
from azure.core.exceptions import ResourceNotFoundError
from azure.storage.blob.aio import BlobClient, ContainerClient
from openai import NotFoundError

from ..client.connection import Connection
from ..json_values import Json
from ..session import Foundry
from ..settings import MODEL, is_loopback
from ..testing import Agents

CITY: Json = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
FUNCTION: Json = {"type": "function", "name": "get_population", "parameters": CITY, "strict": True}


class Service:
    """The SDK's clients, and one agent's name. What is made through it is removed afterwards."""

    def __init__(self, connection: Connection, cleanup: AsyncExitStack) -> None:
        # The tests read fields that the service sends and the SDKs' types do not declare.
        self.project: Any = connection.client
        self.openai: Any = connection.openai
        self.connection = connection
        self.cleanup = cleanup
        self.model = connection.settings.require(MODEL)
        self.name = f"protocol-test-{uuid4().hex[:8]}"

    async def version(self, **changes: Any) -> str:
        """Make a version of the agent, and return its number."""
        definition = {"kind": "prompt", "model": self.model, "instructions": "Be brief.", **changes}
        made = await self.project.agents.create_version(self.name, body={"definition": definition})
        return str(made.version)

    async def conversation(self, *texts: str) -> str:
        """Make a conversation of the user's messages."""
        items = [{"type": "message", "role": "user", "content": text} for text in texts]
        made = await self.openai.conversations.create(items=items)
        self.cleanup.push_async_callback(self.openai.conversations.delete, made.id)
        return str(made.id)

    async def respond(self, extra: Json | None = None, **request: Any) -> Any:
        """Ask the agent. `extra` holds fields that the OpenAI SDK does not know."""
        reference = {"agent_reference": {"type": "agent_reference", "name": self.name}}
        made = await self.openai.responses.create(extra_body=reference | (extra or {}), **request)
        if not request.get("stream"):
            self.cleanup.push_async_callback(self._discard_response, made.id)
        return made

    async def _discard_response(self, id: str) -> None:
        with suppress(NotFoundError):
            await self.openai.responses.delete(id)

    async def upload(self, name: str, content: bytes) -> str:
        """Upload a file."""
        file = await self.openai.files.create(file=(name, content), purpose="assistants")
        self.cleanup.push_async_callback(self.openai.files.delete, file.id)
        return str(file.id)

    async def store(self) -> str:
        """Make an empty vector store."""
        store = await self.openai.vector_stores.create(name=self.name, metadata={"owner": "tests"})
        self.cleanup.push_async_callback(self.openai.vector_stores.delete, store.id)
        return str(store.id)


@pytest.fixture
async def service(request: pytest.FixtureRequest, agents: Agents) -> AsyncIterator[Service]:
    """The emulator, or with `--azure` the project that .env names."""
    if request.config.getoption("--azure"):
        session = Foundry(agents.root)
        target = "azure"
    else:
        session = agents.session()
        target = "local"
    async with session as foundry, AsyncExitStack() as cleanup:
        assert foundry.connection.target == target, ".env does not point at Azure"
        made = Service(foundry.connection, cleanup)
        yield made
        with suppress(ResourceNotFoundError):
            await made.project.agents.delete(made.name)


@dataclass(frozen=True)
class BlobFolder:
    """The part of a container that one test may write to."""

    container: ContainerClient
    prefix: str

    def blob(self, name: str) -> BlobClient:
        """The client for a blob in this folder."""
        return self.container.get_blob_client(self.prefix + name)


@asynccontextmanager
async def temporary_folder(url: str, identity: Any = None) -> AsyncIterator[BlobFolder]:
    """A new prefix in the container at `url`. Its blobs are deleted afterwards."""
    options: Json = {"use_env_settings": False} if is_loopback(url) else {"credential": identity}
    prefix = f"protocol-tests/{uuid4().hex}/"
    async with ContainerClient.from_container_url(url, **options) as container:
        try:
            yield BlobFolder(container, prefix)
        finally:
            for name in [name async for name in container.list_blob_names(name_starts_with=prefix)]:
                await container.delete_blob(name)


@pytest.fixture
async def blob_folder(service: Service) -> AsyncIterator[BlobFolder]:
    """A folder in the state store of the same project."""
    connection = service.connection
    connection.require_store()
    async with temporary_folder(connection.store_url, connection.identity) as folder:
        yield folder
