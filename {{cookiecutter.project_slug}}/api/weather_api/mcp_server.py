"""A small MCP server over the same table."""

from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from .forecast import TABLE

server = MCPServer("weather", log_level="WARNING")


@server.tool()
def warmest_city() -> dict[str, str | int]:
    """Find the warmest city today, with its temperature."""
    city = max(TABLE, key=lambda name: TABLE[name][1])
    return {"city": city.title(), "celsius": TABLE[city][1]}


async def serve(scope: Scope, receive: Receive, send: Send) -> None:
    # Azure Functions may run an app's start-up several times and never its shutdown, so each request has
    # a session manager of its own. The data is public and the host name is not known, hence no host check.
    app = server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    async with server.session_manager.run():
        await app(scope, receive, send)
