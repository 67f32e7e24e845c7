"""`mcp: NAME` offers the tools of a server in mcp.json. They are called from this process."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

from agent_bindings import MCPServerDefinition

from ..errors import ProjectError, suggest
from ..parsing.files import StrictModel
from ..settings import VARIABLE, Settings, has_bad_port
from .approval import ApprovalEntry, Approvals
from .base import LoadContext, LocalTool, OpenContext, Tool
from .documents import short_hash
from .servers import SignIn, bearer, is_exposed

MAX_NAME = 64


class McpEntry(StrictModel):
    """`- mcp: NAME`, with its option."""

    mcp: str
    approval: ApprovalEntry | None = None  # a key with no value means the default, as in 0.2


@dataclass(frozen=True)
class McpTool(Tool):
    """One server. Foundry sees its tools as functions, and none of its secrets."""

    kind = "mcp"
    Entry = McpEntry

    server: MCPServerDefinition
    approvals: Approvals

    @classmethod
    def load(cls, entry: McpEntry, context: LoadContext) -> Self:
        known = {server.name: server for server in context.capabilities().mcp_servers}
        if entry.mcp not in known:
            raise ValueError(
                f"there is no server in mcp.json called {entry.mcp!r}, or it is switched off. "
                f"{suggest(entry.mcp, known)}"
            )
        return cls(known[entry.mcp], Approvals.load(entry.approval, context.root))

    def check_settings(self, settings: Settings, on_azure: bool) -> None:
        self._sign_in.check(settings, self.server.config.url)
        self._url(settings)

    @asynccontextmanager
    async def open(self, open_context: OpenContext) -> AsyncIterator[Sequence[LocalTool]]:
        from .mcp_client import as_functions, connect  # slow to import

        url = self._url(open_context.settings)
        headers = self._sign_in.fixed_headers(open_context.settings)
        headers |= bearer(await self._sign_in.token(open_context))
        async with connect(self.server.name, url, headers) as session:
            names = function_names(self.server.name, [tool.name for tool in session.tools])
            yield as_functions(session, names, self.server.config.allowed_tools, self.approvals)

    def may_offer(self, name: str) -> bool:
        """Only the server knows its tools, but their names start with its own."""
        return name.startswith((_legal(f"{self.server.name}_"), _short_prefix(self.server.name)))

    @property
    def _place(self) -> str:
        return f"mcp.json: server {self.server.name!r}"

    @property
    def _sign_in(self) -> SignIn:
        return SignIn(self._place, self.server.config.headers, self.server.config.auth)

    def _url(self, settings: Settings) -> str:
        config = self.server.config
        url = settings.expand(config.url, self._place)
        if not re.fullmatch(r"https?://[^\s/]+\S*", url, re.IGNORECASE):
            raise ProjectError(f"{self._place}: the url must start with http:// or https://.")
        if has_bad_port(url):
            raise ProjectError(f"{self._place}: the url's port must be a number up to 65535.")
        may_hold_secret = re.search("[@?]", url) or VARIABLE.search(config.url)
        if is_exposed(url) and (may_hold_secret or config.headers or config.auth):
            raise ProjectError(
                f"{self._place}: headers, auth and variables are not sent over plain HTTP. "
                "Use https."
            )
        return url


def function_names(server: str, tools: Collection[str]) -> dict[str, str]:
    """Each tool's name for the model: SERVER_TOOL, with a hash where that is too long or taken."""
    wanted = {tool: _legal(f"{server}_{tool}") for tool in tools}
    uses = Counter(wanted.values())
    names = {}
    for tool, name in wanted.items():
        loses_clash = uses[name] > 1 and _legal(tool) != tool
        if len(name) > MAX_NAME or loses_clash:
            suffix = short_hash(f"{server}/{tool}".encode(errors="replace"))[:6]
            stem = (_short_prefix(server) + _legal(tool))[: MAX_NAME - len(suffix) - 1]
            names[tool] = f"{stem}_{suffix}"
        else:
            names[tool] = name
    return names


def _short_prefix(server: str) -> str:
    """The server's name gives way first, since the tool's tells the model what it does."""
    return _legal(f"{server[:16]}_")


def _legal(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
