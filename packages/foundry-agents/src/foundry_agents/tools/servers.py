"""Where a tool's calls go, and what this process sends there to say who it is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from agent_bindings import MCPAuthConfig

from ..errors import ProjectError, UnsetSettingError
from ..settings import VARIABLE, Settings, has_bad_port, is_loopback
from .base import OpenContext

ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/\S*)?", re.IGNORECASE)
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
PLACEHOLDER = re.compile(
    r"[<>{}]|//(your-|placeholder\b|change-?me\b|replace-?me\b|(todo|xxx+)(/|$))"
    r"|//([^/]*\.)?(example(\.(com|org|net))?|invalid)(:\d+)?(/|$)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class BaseUrl:
    """An API's address as it was written."""

    written: str
    place: str
    has_variables: bool = False  # only an agent's own `server:` may; a document could leak settings
    sends_key: bool = False

    def expand(self, settings: Settings) -> str:
        """The address with its variables filled in, but not checked."""
        url = settings.expand(self.written, self.place) if self.has_variables else self.written
        return url.rstrip("/")

    def resolve(self, settings: Settings) -> str:
        """The address to call. One that cannot work, or would leak, is a `ProjectError`."""
        url = self.expand(settings)
        problem = self.problem(url)
        if problem:
            raise ProjectError(settings.masker.error(f"{self.place}: the server URL {problem}."))
        return url

    def problem(self, url: str) -> str:
        """What is wrong with an address whatever the settings, or nothing."""
        if re.search(r"[@?#]", url):
            advice = "A key belongs in `connection` or `headers`"
            return f"holds a password or a query, which would be stored or logged. {advice}"
        if PLACEHOLDER.search(url):
            return f"{url} is a placeholder. Give the real one with `server:`"
        if not ADDRESS.fullmatch(url) or has_bad_port(url):
            return f"{url!r} is not a full http(s) address. Give one with `server:`"
        if self.sends_key and is_exposed(url):
            return f"{url} is plain HTTP, which would expose the key. Use https"
        return ""


@dataclass(frozen=True)
class SignIn:
    """`headers` and `auth`, as they were written. They may hold $VARIABLES."""

    place: str
    headers: tuple[tuple[str, str], ...]
    auth: MCPAuthConfig | None

    def check(self, settings: Settings, url: str) -> None:
        """Raise ProjectError for a bad header, or with every setting that it or `url` lacks."""
        identity = [self.auth.scope, self.auth.client_id or ""] if self.auth else []
        _require_variables([url, *self._sent_headers().values(), *identity], settings, self.place)
        self.fixed_headers(settings)

    def fixed_headers(self, settings: Settings) -> dict[str, str]:
        """The headers with their variables filled in."""
        written = self._sent_headers().items()
        headers = {name: settings.expand(value, self.place).strip() for name, value in written}
        for name, value in headers.items():
            if not HEADER_NAME.fullmatch(name):
                advice = "Use letters (a to z), digits and hyphens."
                raise ProjectError(f"{self.place}: {name!r} cannot be a header's name. {advice}")
            if not fits_header(value):
                raise ProjectError(f"{self.place}: a header may only hold printable ASCII.")
        return headers

    async def token(self, context: OpenContext) -> str | None:
        """A token of this process's identity, if `auth` asks for one."""
        if not self.auth:
            return None
        scope = context.settings.expand(self.auth.scope, self.place)
        client_id = context.settings.expand(self.auth.client_id or "", self.place)
        return await context.get_token(scope, client_id)

    def _sent_headers(self) -> dict[str, str]:
        """A token replaces any `Authorization`."""
        return {
            name: value
            for name, value in self.headers
            if not (self.auth and name.lower() == "authorization")
        }


def _require_variables(texts: Iterable[str], settings: Settings, place: str) -> None:
    unset = []
    for text in texts:
        for variable in VARIABLE.finditer(text):
            try:
                settings.expand(variable[0], place)
            except UnsetSettingError as error:
                unset += error.messages
    if unset:
        raise UnsetSettingError(*unset)


def is_exposed(url: str) -> bool:
    """Whether a request to it would leave this machine unencrypted."""
    return url.lower().startswith("http:") and not is_loopback(url)


def bearer(token: str | None) -> dict[str, str]:
    """The header that carries a token, if there is one."""
    return {"Authorization": f"Bearer {token}"} if token else {}


def fits_header(text: str) -> bool:
    """Whether a header can carry the text as it is."""
    return text.isascii() and text.isprintable()
