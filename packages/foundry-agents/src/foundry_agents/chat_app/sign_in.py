"""Who is asking. On App Service the platform says, and on loopback a person may pretend."""

import re
from base64 import b64decode
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from ..environment import environment
from ..results import Caller

PLATFORM_VARIABLES = ("WEBSITE_SITE_NAME", "WEBSITE_INSTANCE_ID", "WEBSITE_HOSTNAME")
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
LOOPBACK_CLIENTS = ("127.0.0.1", "::1")
MAX_PATH = 2000
DEFAULT_PERSON = "you"
# A claim has a short name or a long one, depending on the platform's token store.
TENANT = ("tid", "http://schemas.microsoft.com/identity/claims/tenantid")
OBJECT = ("oid", "http://schemas.microsoft.com/identity/claims/objectidentifier")
ROLE = ("roles", "http://schemas.microsoft.com/ws/2008/06/identity/claims/role")


class Claim(BaseModel):
    """One fact about the person."""

    typ: str
    val: str


class Principal(BaseModel):
    """What the platform puts in X-MS-CLIENT-PRINCIPAL."""

    claims: list[Claim]

    def values(self, *names: str) -> list[str]:
        """The values of the claims with any of these names."""
        return [claim.val for claim in self.claims if claim.typ in names and claim.val]


@dataclass(frozen=True)
class SignIn:
    """How this process knows its users.

    Attributes:
        is_on: The platform signs everyone in, and so nobody else can set its headers.
        has_tokens: It also passes on each person's token for the project's own API.
    """

    is_deployed: bool
    is_on: bool
    has_tokens: bool

    @classmethod
    def from_environment(cls) -> Self:
        """Only the process's own variables count, so no file can say that sign-in is on."""
        given = environment()
        is_deployed = any(given.get(name) for name in PLATFORM_VARIABLES)
        is_on = is_deployed and given.get("WEBSITE_AUTH_ENABLED", "").lower() == "true"
        return cls(is_deployed, is_on, has_tokens=is_on and bool(given.get("CHAT_API_SCOPE")))

    def admit(self, scope: Scope) -> None:
        """Raise HTTPException, or let a request in with its caller as `request.user`."""
        # Another server than ours may run this app, and listen on any address.
        client, _ = scope.get("client") or (None, None)
        if not self.is_deployed and client not in LOOPBACK_CLIENTS:
            raise HTTPException(403, "Outside App Service, this app answers only its own machine.")
        if len(scope["path"]) > MAX_PATH:  # the router would raise on a number of that length
            raise HTTPException(414, "This address is too long.")
        headers = Headers(scope=scope)
        _check_site(scope["path"], headers)
        scope["user"] = self.caller(headers)

    def caller(self, headers: Headers) -> Caller:
        """Raises HTTPException unless the request is from someone."""
        if not self.is_deployed:
            return _pretended(headers)
        if not self.is_on:
            raise HTTPException(403, "Sign-in is not turned on for this app, so it is closed.")
        try:
            content = b64decode(headers.get("x-ms-client-principal", ""))
            principal = Principal.model_validate_json(content)
            (tenant,) = set(principal.values(*TENANT))
            (id,) = set(principal.values(*OBJECT))
        except ValueError:
            raise HTTPException(401, "You are not signed in.") from None
        names = principal.values("name") or principal.values("preferred_username")
        token = headers.get("x-ms-token-aad-access-token") if self.has_tokens else None
        groups = tuple(principal.values(*ROLE))
        return Caller(f"{tenant}:{id}", names[0] if names else None, groups, token)


def _pretended(headers: Headers) -> Caller:
    if not LOOPBACK_HOST.fullmatch(headers.get("host", "")):  # another site, by DNS rebinding
        raise _another_site()
    id = unquote(headers.get("x-pretend-caller", "")).strip() or DEFAULT_PERSON
    groups = [name.strip() for name in unquote(headers.get("x-pretend-groups", "")).split(",")]
    return Caller(id, id, tuple(filter(None, groups)))


def _check_site(path: str, headers: Headers) -> None:
    """Another site may link to the page, as the sign-in does, and that is all."""
    host = headers.get("host", "")
    if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
        raise _another_site()
    if path != "/" and headers.get("sec-fetch-site") not in (None, "same-origin", "none"):
        raise _another_site()


def _another_site() -> HTTPException:
    return HTTPException(403, "Other sites may not use this app.")
