"""A session with an MCP server, and its tools as functions. No failure names the server's URL."""

import asyncio
import base64
import logging
import re
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any

import httpx2
from mcp import Client
from mcp.client import ClientSession, MCPMessage, SendNext
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)
from mcp.types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
    Tool,
)
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from agent_bindings.text import decode

from ..errors import FoundryError, ProjectError, RunError, suggest
from ..json_values import Json, json_value
from ..parsing.schemas import describe
from ..web import http_client
from .approval import Approvals
from .base import CallContext, LocalTool
from .calls import CallFailedError
from .signatures import argument_types, validated

CONNECT_SECONDS = 30
CALL_SECONDS = 100
MAX_PAGES = 100
GATEWAY_ERRORS = (502, 504)  # the server behind the gateway may have run the call
LOGGERS_OF_URLS = ("httpx2", "mcp.client.streamable_http")
TEXT_TYPE = re.compile(r"text/|.*\b(json|xml|yaml)\b", re.IGNORECASE)

logger = logging.getLogger(__name__)


class Session:
    """One server, for the length of a run."""

    def __init__(self, name: str, url: str, headers: dict[str, str]) -> None:
        self.name = name
        self.tools: list[Tool] = []
        self.unusable: dict[str, str] = {}  # tools that break the protocol, and how
        self._url = url
        self._headers = headers
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._closing = asyncio.Event()
        self._refusal: int | None = None  # the status of the last answer, if it was no success
        self._tasks: list[asyncio.Task[None]] = []

    async def client(self) -> Client:
        """Connect and list the tools, unless that is done. A failure is a RunError."""
        async with self._connecting:
            if self._client is None:
                self._client = await self._connect()
            return self._client

    async def call(self, tool: str, arguments: Json) -> CallToolResult:
        """Call a tool by the server's own name for it."""
        try:
            client = await self.client()
            try:
                return await client.call_tool(tool, arguments)
            except SessionNotFoundError:  # the call has not run, and the protocol says to reconnect
                if self._client is client:
                    self._client = None
                client = await self.client()
                return await client.call_tool(tool, arguments)
        except (ConnectionClosedError, RequestTimeoutError, httpx2.HTTPError) as error:
            raise self._no_answer(type(error).__name__) from None
        except MCPError as error:
            if self._refusal in GATEWAY_ERRORS:
                raise self._no_answer(f"HTTP {self._refusal}") from None
            status = f" (HTTP {self._refusal})" if self._refusal else ""
            details = f" {error.data}" if error.data else ""
            raise RuntimeError(self.without_url(f"{error.message}{details}{status}")) from None
        except Exception as error:  # such as a result that does not fit the tool's own schema
            raise RuntimeError(self.without_url(str(error))) from None

    async def close(self) -> None:
        """End the session, and any that the server has forgotten."""
        self._closing.set()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def without_url(self, text: str) -> str:
        """The text with the server's name in place of its URL, which may hold a key."""
        for form in _forms(self._url):
            text = text.replace(form, f"<{self.name}>")
        return text

    async def _connect(self) -> Client:
        ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        # The client lives in a task of its own, as a network error cancels the task that opened it.
        task = asyncio.create_task(self._hold(ready))
        self._tasks.append(task)
        outcomes: list[asyncio.Future[Any]] = [ready, task]
        try:
            await asyncio.wait(
                outcomes, timeout=CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            if not ready.done():
                task.cancel()
        if ready.done():
            return ready.result()
        error = task.exception() if task.done() else None
        for cause in _causes(error):
            if isinstance(cause, FoundryError):
                raise cause
        raise self._unavailable(self._explain(error))

    async def _hold(self, ready: asyncio.Future[Client]) -> None:
        async with http_client(self._url, CALL_SECONDS, self._headers) as http:
            http.event_hooks["response"].append(self._note_status)
            transport = streamable_http_client(self._url, http_client=http)
            async with Client(transport, middleware=[self._leave_out_unusable]) as client:
                self.tools = await self._list_tools(client)
                ready.set_result(client)
                await self._closing.wait()

    async def _list_tools(self, client: Client) -> list[Tool]:
        tools = []
        cursors: list[str | None] = [None]
        while len(cursors) <= MAX_PAGES:
            page = await client.list_tools(cursor=cursors[-1])
            tools += page.tools
            if not page.next_cursor:
                return tools
            if page.next_cursor in cursors:
                raise self._unavailable("breaks the protocol: its list of tools repeats a cursor.")
            cursors.append(page.next_cursor)
        raise self._unavailable(f"lists more than {MAX_PAGES} pages of tools.")

    async def _leave_out_unusable(
        self, message: MCPMessage[ClientSession], call_next: SendNext
    ) -> Json:
        """The SDK would refuse a whole list for the sake of one tool."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        version = str(message.context.protocol_version)
        validate_server_result(message.method, version, result | {"tools": []})
        usable = []
        for tool in result["tools"]:
            try:
                validate_server_result(message.method, version, result | {"tools": [tool]})
            except ValidationError as error:
                name = tool.get("name") if isinstance(tool, dict) else tool
                self.unusable[str(name)] = describe(error).replace("tools.0.", "")
            else:
                usable.append(tool)
        return result | {"tools": usable}

    def _no_answer(self, cause: str) -> CallFailedError:
        message = f"The MCP server {self.name!r} gave no answer ({cause})."
        return CallFailedError(message, is_unknown=True)

    def _unavailable(self, reason: str) -> RunError:
        return RunError("mcp_unavailable", f"The MCP server {self.name!r} {reason}")

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._refusal = None if response.is_success else response.status_code

    def _explain(self, error: BaseException | None) -> str:
        causes = list(_causes(error))
        for cause in causes:
            if isinstance(cause, ssl.SSLCertVerificationError):
                return f"has a certificate that is not trusted here: {cause.verify_message}."
            if isinstance(cause, ssl.SSLError) and "WRONG_VERSION" in str(cause):
                return "does not speak HTTPS on that port."
            if isinstance(cause, socket.gaierror):
                return "has a host name that cannot be found."
            if isinstance(cause, httpx2.InvalidURL):
                return "has a url that is not valid."
            if isinstance(cause, ValidationError):
                return f"breaks the protocol: {describe(cause)}."
        if self._refusal:
            return f"answered HTTP {self._refusal}."
        for cause in causes:
            if type(cause) is MCPError:
                return f"answered: {self.without_url(cause.message)}"
        return "did not answer."


@asynccontextmanager
async def connect(name: str, url: str, headers: dict[str, str]) -> AsyncIterator[Session]:
    """A session whose tools are listed."""
    session = Session(name, url, headers)
    with _url_kept_out_of_logs(session):
        try:
            await session.client()
            yield session
        finally:
            await session.close()


@contextmanager
def _url_kept_out_of_logs(session: Session) -> Iterator[None]:
    """An app that logs at INFO would get the URL from the HTTP client. Its levels stay its own."""

    def redact(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if session.without_url(message) != message:
            record.msg = session.without_url(message)
            record.args = ()
        return True

    for name in LOGGERS_OF_URLS:
        logging.getLogger(name).addFilter(redact)
    try:
        yield
    finally:
        for name in LOGGERS_OF_URLS:
            logging.getLogger(name).removeFilter(redact)


def _forms(url: str) -> list[str]:
    """The URL as it was written and as it is sent, then its query and path, as after a redirect."""
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        return [url]
    parts = [parsed.query.decode(), parsed.path.rstrip("/")]
    return [url, str(parsed), *(part for part in parts if len(part) > len("/api/mcp"))]


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if error is None:
        return
    yield error
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _causes(member)
    else:
        yield from _causes(error.__cause__ or error.__context__)


def as_functions(
    session: Session, names: dict[str, str], listed: Sequence[str] | None, approvals: Approvals
) -> list[LocalTool]:
    """The tools that mcp.json lists, or else all of them, under the model's `names` for them."""
    offered = {tool.name: tool for tool in session.tools}
    for name, reason in session.unusable.items():
        problem = f"The tool {name!r} of the MCP server {session.name!r} breaks the protocol"
        if listed is None:
            logger.warning("%s, and is left out: %s.", problem, reason)
        elif name in listed:
            raise RunError("mcp_unavailable", f"{problem}: {reason}.")
    for name in listed or ():
        if name not in offered:
            raise ProjectError(
                f"mcp.json: server {session.name!r} has no tool {name!r}. {suggest(name, offered)}"
            )
    # Sorted, so that a new order on the server does not make a new version of the agent.
    chosen = sorted(offered) if listed is None else dict.fromkeys(listed)
    try:
        approvals.check(
            {names[name]: argument_types(offered[name].input_schema) for name in chosen}
        )
    except ValueError as error:
        raise ProjectError(f"The MCP server {session.name!r}: {error}") from None
    functions = []
    for name in chosen:
        tool = offered[name]
        may_change = not _is_read_only(tool)
        rule = approvals.rule_for(
            argument_types(tool.input_schema),
            partial(validated, tool.input_schema),
            may_change=may_change,
            waits_by_default=may_change and listed is None,
        )
        function = LocalTool(
            kind="mcp",
            name=names[name],
            description=tool.description or tool.title or "",
            parameters={"type": "object", "properties": {}, **tool.input_schema},
            run=partial(_run, session, name),
            strict=False,
            timeout=CALL_SECONDS,
            approval=rule,
            may_change=may_change,
        )
        functions.append(function)
    return functions


def _is_read_only(tool: Tool) -> bool:
    hints = tool.annotations
    return bool(hints and hints.read_only_hint and not hints.destructive_hint)


async def _run(session: Session, tool: str, arguments: Json, context: CallContext) -> Any:
    return _output(await session.call(tool, arguments))


def _output(result: CallToolResult) -> Any:
    text = "\n".join(_text(part) for part in result.content)
    structured = result.structured_content
    if result.is_error:
        raise RuntimeError(text or structured or "The tool failed, and gave no reason.")
    if structured is None or (text and not structured):
        return text
    if all(_repeats(part, structured) for part in result.content):
        return structured
    return {"content": text, "structured_content": structured}


def _repeats(part: ContentBlock, structured: Any) -> bool:
    """The protocol asks for the same data as text, but many servers say something else there."""
    if not isinstance(part, TextContent):
        return False
    same = [structured]
    if isinstance(structured, dict) and list(structured) == ["result"]:  # the Python SDK's wrapper
        same.append(structured["result"])
        if isinstance(structured["result"], list):
            same += structured["result"]
    return not part.text or part.text in same or json_value(part.text) in same


def _text(part: ContentBlock) -> str:
    if isinstance(part, TextContent):
        return part.text
    if isinstance(part, ResourceLink):
        return f"{part.title or part.name}: {part.uri} {part.description or ''}".strip()
    if not isinstance(part, EmbeddedResource):
        return f"({part.type} left out)"
    resource = part.resource
    if isinstance(resource, TextResourceContents):
        return resource.text
    if TEXT_TYPE.match(resource.mime_type or "text/plain"):
        with suppress(ValueError):
            return decode(base64.b64decode(resource.blob))
    return f"({resource.uri} left out, as it is not text)"
