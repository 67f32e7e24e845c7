"""Every request to Foundry. Each is retried by one policy, and answers in plain JSON.

The openai package has no classes for Foundry's items, and its models are too slow for thousands
of files.
"""

import io
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import httpx2
import openai

from ..errors import RunError
from ..events import Listener, ignore
from ..json_values import Json
from .connection import Connection
from .failures import translated, with_retries

T = TypeVar("T")

# Foundry gives each request to a hosted agent an id, and wants it back on what that request causes.
hosted_call_id: ContextVar[str | None] = ContextVar("hosted_call_id", default=None)


@dataclass(frozen=True)
class Api:
    """A project's requests. `listener` hears of their retries."""

    connection: Connection
    listener: Listener = ignore

    @property
    def slug(self) -> str:
        """The project's name."""
        return self.connection.project.slug

    async def agent(self, name: str) -> Json | None:
        """An agent with its latest version, if there is one."""
        found = await unless_gone(self._sdk(self.connection.client.agents.get, name))
        return found.as_dict() if found else None

    async def agents(self) -> list[Json]:
        """Every agent of the Foundry project, ours or not."""
        return await self._sdk_list(self.connection.client.agents.list, limit=100)

    async def version(self, name: str, version: str) -> Json | None:
        """One version of an agent, if it is there."""
        get = self.connection.client.agents.get_version
        found = await unless_gone(self._sdk(get, name, version))
        return found.as_dict() if found else None

    async def versions(self, name: str) -> list[Json]:
        """An agent's versions, newest first."""
        listing = self._sdk_list(self.connection.client.agents.list_versions, name, limit=100)
        return await unless_gone(listing) or []

    async def add_version(
        self, name: str, definition: Json, description: str, metadata: dict[str, str]
    ) -> Json:
        """Make `definition` the agent's latest. Foundry adds no version if it is that already."""
        body = {"definition": definition, "description": description, "metadata": metadata}
        made = await self._sdk(self.connection.client.agents.create_version, name, body=body)
        return dict(made.as_dict())

    async def add_code_version(
        self, name: str, definition: Json, code: bytes, description: str, metadata: dict[str, str]
    ) -> None:
        """Add a version of a hosted agent, which Foundry then builds from the zip."""
        create = self.connection.client.agents.create_version_from_code
        details: Json = {"definition": definition, "description": description, "metadata": metadata}

        async def request() -> None:
            file = io.BytesIO(code)  # each attempt reads it from the start
            file.name = "code.zip"
            await create(name, code=file, retry_total=0, **details)

        await with_retries(request, self.listener)

    async def pin_version(self, name: str, version: str) -> None:
        """Have an agent's endpoint serve this version, if it is there."""
        rule = {"type": "FixedRatio", "agent_version": version, "traffic_percentage": 100}
        body = {"agent_endpoint": {"version_selector": {"version_selection_rules": [rule]}}}
        await unless_gone(self._sdk(self.connection.client.agents.update_details, name, body=body))

    async def delete_version(self, name: str, version: str) -> None:
        """Delete one version, if it is there. Without `force`, a hosted one's sessions keep it."""
        delete = self.connection.client.agents.delete_version
        await unless_gone(self._sdk(delete, name, version, force=True))

    async def delete_agent(self, name: str) -> None:
        """Delete an agent with all its versions, if it is there."""
        await unless_gone(self._sdk(self.connection.client.agents.delete, name, force=True))

    async def disable_agent(self, name: str) -> None:
        """Have Foundry refuse every question to an agent, if it is there."""
        await unless_gone(self._sdk(self.connection.client.agents.disable, name))

    async def enable_agent(self, name: str) -> None:
        """Have a disabled agent answer again."""
        await self._sdk(self.connection.client.agents.enable, name)

    async def ask_endpoint(self, name: str, question: str) -> Json:
        """The response of an agent's own endpoint. It is never retried, as the agent may act."""
        url = f"{self.connection.endpoint}/agents/{name}/endpoint/protocols/openai/responses"
        with translated():
            response = await self.connection.openai.post(
                url,
                body={"input": question},
                cast_to=object,
                options={"max_retries": 0, "params": {"api-version": "v1"}},
            )
        return cast(Json, response)

    async def deployments(self) -> list[Json]:
        """The project's model deployments."""
        return await self._sdk_list(self.connection.client.deployments.list)

    async def connection_id(self, name: str) -> str:
        """The full id of one of the project's connections."""
        try:
            return str((await self._sdk(self.connection.client.connections.get, name)).id)
        except RunError as error:
            if error.status != 404:
                raise
        raise RunError("connection_not_found", f"The project has no connection {name!r}.")

    async def get(self, path: str, **query: Any) -> Json:
        """An object of the OpenAI routes."""
        return await with_retries(partial(self._send, "get", path, query=query), self.listener)

    async def find(self, path: str) -> Json | None:
        """As `get`, or None if there is no such object."""
        return await unless_gone(self.get(path))

    async def get_all(self, path: str, **query: Any) -> list[Json]:
        """Every page of a list."""
        found: list[Json] = []
        while True:
            page = await self.get(path, **query)
            found += page["data"]
            if not (page.get("has_more") and page["data"]):
                return found
            query["after"] = page["data"][-1]["id"]

    async def post(self, path: str, **body: Any) -> Json:
        """Create or update an object of the OpenAI routes."""
        return await with_retries(partial(self._send, "post", path, body=body), self.listener)

    async def post_once(self, path: str, **body: Any) -> Json:
        """As `post`, with no retry, for a request that must not take effect twice."""
        with translated():
            return await self._send("post", path, body=body)

    async def delete(self, path: str) -> None:
        """Delete an object of the OpenAI routes, if it is there."""
        await unless_gone(with_retries(partial(self._send, "delete", path), self.listener))

    async def upload(self, name: str, content: bytes) -> str:
        """Upload a file, and return its id."""
        files = self.connection.openai_without_retries.files
        create = partial(files.create, file=(name, content), purpose="assistants")
        return (await with_retries(create, self.listener)).id

    async def download(self, path: str) -> bytes:
        """A file's content."""
        get = partial(self.connection.openai_without_retries.get, path, cast_to=bytes)
        return bytes(await with_retries(get, self.listener))

    async def stream(self, body: Json, headers: dict[str, str]) -> httpx2.Response:
        """A new response, as a stream. Only the caller can tell whether a retry is safe."""
        client = self.connection.openai
        with translated():
            stream = await client.post(
                f"{client.base_url}responses",
                body=body,
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
                options={"max_retries": 0, "headers": headers | _forwarded()},
            )
        return stream.response  # the SDK's own reader fails on a gateway's keep-alives

    async def _send(
        self, method: str, path: str, query: Json | None = None, **content: Json
    ) -> Json:
        client = self.connection.openai
        options: Json = {"max_retries": 0, "headers": _forwarded()}
        if query:
            options["params"] = query
        if path.startswith("/vector_stores"):  # the SDK's own methods send this header
            options["headers"]["OpenAI-Beta"] = "assistants=v2"
        # Joining a path to the base URL takes the client twice as long as parsing the whole.
        url = f"{client.base_url}{path.removeprefix('/')}"
        answer: Json = await getattr(client, method)(
            url, cast_to=object, options=options, **content
        )
        return answer

    async def _sdk(self, method: Callable[..., Awaitable[Any]], *names: str, **options: Any) -> Any:
        return await with_retries(partial(method, *names, retry_total=0, **options), self.listener)

    async def _sdk_list(self, method: Callable[..., Any], *names: str, **query: Any) -> list[Json]:
        async def request() -> list[Json]:
            return [item.as_dict() async for item in method(*names, retry_total=0, **query)]

        return await with_retries(request, self.listener)


def _forwarded() -> dict[str, str]:
    call_id = hosted_call_id.get()
    return {"x-agent-foundry-call-id": call_id} if call_id else {}


async def unless_gone(request: Awaitable[T]) -> T | None:
    """The request's answer, or None if what it is about does not exist."""
    try:
        return await request
    except RunError as error:
        # These two codes come from the gateway, when the whole project is not found.
        if error.status == 404 and error.code not in ("404", "ResourceNotFound"):
            return None
        raise
