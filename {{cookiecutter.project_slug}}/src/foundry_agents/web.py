"""Plain HTTP to users' own servers."""

import httpx2

from .settings import is_loopback


def http_client(url: str, timeout: float, headers: dict[str, str] | None = None) -> httpx2.AsyncClient:
    # With a transport given, proxy settings are not read: loopback traffic must not go to a proxy.
    direct = httpx2.AsyncHTTPTransport() if is_loopback(url) else None
    return httpx2.AsyncClient(timeout=timeout, headers=headers, transport=direct)


async def probe(url: str) -> str:
    """What is wrong with the server at `url`, or "" if it is up. Any answer below 500 shows that it is."""
    try:
        async with http_client(url, 10) as client, client.stream("GET", url) as response:
            return f"{url} answers HTTP {response.status_code}." if response.is_server_error else ""
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"{url} cannot be reached from here ({type(error).__name__})."
