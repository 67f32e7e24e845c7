"""`openapi: FILE` offers the operations of an API, which Foundry calls itself.

So each is cut down to what Foundry can call, at an address that it may store. It cannot wait for
approval, which is why only those that read are offered by default. An entry with `called_by: app`
is read here too, and `app_api` does the rest.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ..errors import ProjectError
from ..json_values import Json, json_value
from ..masking import MASK
from ..parsing.files import StrictModel, Texts, lower_case
from ..settings import VARIABLE, Settings, is_loopback
from .approval import ApprovalKey
from .base import CallUpdate, LoadContext, Resources, Tool
from .openapi_spec import HOW_TO_OFFER, METHODS, READING_METHODS, Api, Operation, read_document
from .servers import BaseUrl

APP_KEYS = ("approval", "auth", "headers", "timeout")
BODY_TYPES = re.compile(r"application/json(-patch\+json)?")  # those that Foundry sends
# Foundry knows only apiKey schemes. To it, a bearer, basic or OAuth token is a key in this header.
AUTHORIZATION = {"authorization": {"type": "apiKey", "in": "header", "name": "Authorization"}}
HOW_TO_SPLIT = "Split it in two with `operations:` and `name:`."
MAX_ROUTES_SHOWN = 10
MIN_SECRET = 8  # a shorter one, such as "test", may be part of an address by chance


class Auth(StrictModel):
    """Whose token is sent: that of this process for a `scope`, or else the caller's."""

    scope: str | None = Field(default=None, min_length=1)
    client_id: str | None = None


class OpenApiEntry(StrictModel):
    """`- openapi: FILE`, with its options."""

    openapi: str
    server: str | None = None
    operations: Texts | None = Field(default=None, min_length=1)
    exclude: Texts = Field(default_factory=list)
    connection: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")
    name: str | None = Field(default=None, pattern=r"^[A-Za-z][A-Za-z_]{0,23}$")
    called_by: Annotated[Literal["foundry", "app"], BeforeValidator(lower_case)] = "foundry"
    approval: ApprovalKey = None
    auth: Auth | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    timeout: float = Field(default=30, gt=0)

    @field_validator("auth", mode="before")
    @classmethod
    def _caller_or_scope(cls, given: Any) -> Any:
        if lower_case(given) == "caller":
            return Auth()
        if isinstance(given, dict) and any(k.lower() == "scope" and v for k, v in given.items()):
            return given
        raise ValueError("write `caller`, or {scope: ...} for the app's own identity")

    @field_validator("headers", mode="before")
    @classmethod
    def _no_decimals(cls, given: Any) -> Any:
        if isinstance(given, dict) and any(isinstance(value, float) for value in given.values()):
            raise ValueError("put quotes around a decimal, or 1.10 would be sent as 1.1")
        return given

    @model_validator(mode="after")
    def _fits_who_calls(self) -> Self:
        for key in APP_KEYS:
            if key in self.model_fields_set and self.called_by != "app":
                raise ValueError(f"`{key}` needs `called_by: app`, as Foundry cannot heed it")
        if self.connection and self.called_by == "app":
            raise ValueError("only Foundry can use a `connection`. Put the key under `headers`")
        if self.auth and "authorization" in map(str.lower, self.headers):
            raise ValueError("`auth` sets the Authorization header, so `headers` may not")
        return self

    @property
    def as_caller(self) -> bool:
        """Whether it says `auth: caller`."""
        return self.auth is not None and self.auth.scope is None


@contextmanager
def read_api(entry: OpenApiEntry, context: LoadContext) -> Iterator[Api]:
    """The operations that an entry selects. The document's errors in the block are explained."""
    with read_document(context.root, entry.openapi) as document:
        can_wait = entry.called_by == "app"
        yield Api.select(document, entry.name, entry.operations, entry.exclude, can_wait=can_wait)


def base_url(api: Api, entry: OpenApiEntry, place: str) -> BaseUrl:
    """The one server of all the operations."""
    urls = {entry.server or operation.server() for operation in api.operations.values()}
    if len(urls) > 1:
        raise ValueError(f"a tool has one server. {HOW_TO_SPLIT}")
    if (entry.auth or entry.headers) and not entry.server:  # a document may be anyone's
        raise ValueError("say with `server:` where the token or the headers may go.")
    has_variables = bool(VARIABLE.search(entry.server or ""))
    sends_key = bool(entry.connection or entry.auth or entry.headers)
    server = BaseUrl(urls.pop(), place, has_variables, sends_key)
    problem = server.problem(server.written)
    if problem and not has_variables:
        raise ValueError(f"the server URL {problem}.")
    return server


@dataclass(frozen=True)
class OpenApiTool(Tool):
    """One API, on one server, with at most one key."""

    kind = "openapi"
    Entry = OpenApiEntry
    span_type = "extension"

    name: str
    spec: Json  # as Foundry is told of it, but for its server
    server: BaseUrl
    connection: str | None = None
    held_back: tuple[str, ...] = ()

    @classmethod
    def load(cls, entry: OpenApiEntry, context: LoadContext) -> Self:
        with read_api(entry, context) as api:
            spec = _spec(api, has_connection=bool(entry.connection))
            server = base_url(api, entry, context.place)
        return cls(api.name, spec, server, entry.connection, api.held_back)

    @classmethod
    def from_definition(cls, definition: Json) -> list[Self]:
        apis = []
        for tool in definition.get("tools") or []:
            if tool["type"] == "openapi":
                name = tool["openapi"]["name"]
                spec = tool["openapi"]["spec"]
                url = (spec.get("servers") or [{"url": ""}])[0]["url"]
                apis.append(cls(name, spec, BaseUrl(url, place=name)))
        return apis

    def names(self) -> list[str]:
        return list(self._methods)

    def may_change(self) -> bool:
        return any(method not in READING_METHODS for method in self._methods.values())

    def notes(self) -> list[str]:
        if not self.held_back:
            return []
        shown = ", ".join(self.held_back[:MAX_ROUTES_SHOWN])
        if len(self.held_back) > MAX_ROUTES_SHOWN:
            shown += f" and {len(self.held_back) - MAX_ROUTES_SHOWN} more"
        place = self.server.place
        return [f"{place}: left out, as they may change something: {shown}. {HOW_TO_OFFER}"]

    def check_settings(self, settings: Settings, on_azure: bool) -> None:
        self._url(settings, on_azure)

    def urls(self, settings: Settings, on_azure: bool) -> list[str]:
        return [self._url(settings, on_azure)]

    async def definitions(self, resources: Resources) -> list[Json]:
        url = self._url(resources.settings, resources.on_azure)
        auth: Json = {"type": "anonymous"}
        if self.connection:
            scheme = {"project_connection_id": await resources.connection_id(self.connection)}
            auth = {"type": "project_connection", "security_scheme": scheme}
        definition = {
            "name": self.name,
            "description": self.spec["info"]["title"],
            "spec": self.spec | {"servers": [{"url": url}]},
            "auth": auth,
        }
        return [{"type": "openapi", "openapi": definition}]

    def read(self, item: Json, done: bool) -> CallUpdate | None:
        if not done or item.get("name") not in self._methods:
            return None
        if item["type"] == "openapi_call":
            return CallUpdate(item["call_id"], item["name"], json_value(item["arguments"]))
        if item["type"] != "openapi_call_output":
            return None
        output = json_value(item["output"])
        if isinstance(output, dict) and "response" in output:  # the API's body, as text in JSON
            output = json_value(output["response"])
        return CallUpdate(item["call_id"], item["name"], output=output, finished=True)

    @cached_property
    def _methods(self) -> dict[str, str]:
        """The method of each operation, by the model's name for it."""
        return {
            f"{self.name}_{item[method].get('operationId')}": method
            for item in self.spec["paths"].values()
            for method in item
            if method in METHODS
        }

    def _url(self, settings: Settings, on_azure: bool) -> str:
        _refuse_secrets(self.server, settings)
        url = self.server.resolve(settings)
        if on_azure and is_loopback(url):
            raise ProjectError(
                f"{self.server.place}: Foundry calls the API from the cloud, so it cannot reach "
                f"{url}. Deploy the API and use its address, or pass --local."
            )
        return url


def _refuse_secrets(server: BaseUrl, settings: Settings) -> None:
    url = server.expand(settings)
    holds = f"{server.place}: the server URL holds"
    stored = "which would be stored in Foundry. Use `connection:` for a key"
    for variable in VARIABLE.finditer(server.written if server.has_variables else ""):
        name = next(filter(None, variable.groups()))
        if settings.secret_names.is_secret(name):
            otherwise = "or list it in `not-secrets` under [tool.foundry]"
            raise ProjectError(f"{holds} {name}, a secret by its name, {stored}, {otherwise}.")
    if len(url) - len(settings.masker.error(url)) >= MIN_SECRET - len(MASK):
        raise ProjectError(f"{holds} the value of a secret setting, {stored}.")


def _spec(api: Api, has_connection: bool) -> Json:
    """A document with only the selected operations, and only what Foundry needs of them."""
    paths: Json = {}
    schemes: Json = {}
    for id, (cut, key) in api.convert(partial(_cut, has_connection=has_connection)).items():
        operation = api.operations[id]
        security: Json = {"security": [{name: [] for name in key}]} if key else {}
        item = paths.setdefault(operation.path, {})
        item[operation.method] = cut | {"operationId": id} | security
        schemes |= key
    _check_key(api.document.source.name, schemes, has_connection)
    info = {"title": api.document.title, "version": "1"}
    spec: Json = {"openapi": api.document.version, "info": info, "paths": paths}
    if schemes:
        spec["components"] = {"securitySchemes": schemes}
        spec["security"] = [{name: [] for name in schemes}]
    return spec


def _cut(operation: Operation, has_connection: bool) -> tuple[Json, Json]:
    """An operation with no references, which Foundry is not known to resolve, and its key."""
    cut = operation.texts()
    cut["parameters"] = operation.parameters()
    # The model reads the answer itself. Its schema would only cost tokens.
    cut["responses"] = {"200": {"description": "The answer."}}
    body = operation.body(BODY_TYPES)
    if body:
        content = {body.media_type: {"schema": body.schema}}
        cut["requestBody"] = {"required": body.required, "content": content}
    return cut, _key_scheme(operation, has_connection)


def _key_scheme(operation: Operation, has_connection: bool) -> Json:
    """The one apiKey scheme by which Foundry calls it, under its name, or nothing."""
    choices = operation.security()
    if not any(choices) or ({} in choices and not has_connection):
        return {}
    names = [next(iter(choice)) for choice in choices if len(choice) == 1]
    schemes = {name: operation.document.scheme(name) for name in names}
    if not schemes or not all(schemes.values()):
        raise ValueError(
            "Foundry sends one key, so `security` needs a choice of one scheme from "
            "securitySchemes."
        )
    for name, scheme in schemes.items():
        if scheme["type"] == "apiKey":
            return {name: scheme}
    return AUTHORIZATION


def _check_key(file: str, schemes: Json, has_connection: bool) -> None:
    if len(schemes) > 1:
        keys = " and ".join(map(repr, schemes))
        raise ValueError(f"its operations need the keys {keys}, and a tool has one. {HOW_TO_SPLIT}")
    if has_connection and not schemes:
        raise ValueError(f"no key would be sent: {file} needs a scheme, named under `security`.")
    if schemes and not has_connection:
        (scheme,) = schemes.values()
        advice = "Add `connection: NAME` to the tool."
        raise ValueError(f"{file} needs the key {scheme['name']!r}. {advice}")
