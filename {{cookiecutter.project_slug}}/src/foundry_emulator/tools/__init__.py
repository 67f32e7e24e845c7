"""Tools that the service runs itself."""

import httpx2


def http_client(url: str, timeout: float, headers: dict[str, str] | None = None) -> httpx2.AsyncClient:
    """A client that follows no redirect, and keeps loopback traffic away from any proxy."""
    local = httpx2.URL(url).host in ("127.0.0.1", "localhost", "::1")
    transport = httpx2.AsyncHTTPTransport() if local else None  # with one given, proxy settings are not read
    return httpx2.AsyncClient(timeout=timeout, headers=headers, transport=transport)
