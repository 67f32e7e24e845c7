"""`openapi: FILE` with `called_by: app`. This process calls the API, and Foundry sees functions.

So a call can reach a private network, carry the caller's token, and wait for approval.
OpenAPI defines its parameters' styles by RFC 6570, so a library of URI templates writes them.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self
from urllib.parse import quote, unquote

from pydantic_core import to_json
from uritemplate import expand

from agent_bindings import MCPAuthConfig

from ..config import read_config
from ..json_values import Json, json_value
from ..masking import Masker, SecretNames, find_secrets
from ..results import Caller
from ..settings import VARIABLE, Settings
from .approval import Approvals
from .base import CallContext, LoadContext, LocalTool, Tool
from .calls import CallFailedError
from .openapi import OpenApiEntry, base_url, read_api
from .openapi_spec import READING_METHODS, Operation
from .servers import BaseUrl, SignIn, bearer, fits_header
from .signatures import argument_types, check_schema, validated

MAX_ANSWER_BYTES = 500_000
NOT_TEXT = "The answer is binary data, and is left out."
# For each place, the styles that we send, and their operators in a template. The first is usual.
OPERATORS = {
    "path": {"simple": "", "label": "."},
    "query": {"form": "&", "deepObject": "&", "spaceDelimited": "&", "pipeDelimited": "&"},
    "header": {"simple": ""},
}
DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
# These belong to HTTP or to signing in, so no argument sets them, whatever a document says.
OWN_HEADERS = {
    *("accept", "accept-encoding", "authorization", "connection", "content-length"),
    *("content-type", "cookie", "host", "proxy-authorization", "transfer-encoding"),
}
BODY_TYPES = re.compile(r"application/(json|[\w.-]+\+json)")
WHOLE_BODY = "body"
COMBINATIONS = ("allOf", "anyOf", "oneOf")


@dataclass(frozen=True)
class AppApiTool(Tool):
    """One API on one server. No call of it is ever repeated, or follows a redirect."""

    kind = "openapi"
    Entry = OpenApiEntry

    entry: OpenApiEntry
    endpoints: dict[str, "Endpoint"]  # by the model's names for them
    server: BaseUrl
    approvals: Approvals

    @classmethod
    def load(cls, entry: OpenApiEntry, context: LoadContext) -> Self:
        for header, value in entry.headers.items():
            _refuse_written_key(header, value, read_config(context.root).secret_names)
        fixed_headers = [name.lower() for name in entry.headers]
        with read_api(entry, context) as api:
            choices = [operation.security() for operation in api.operations.values()]
            needs_key = any(ways and {} not in ways for ways in choices)
            if needs_key and not (entry.auth or entry.headers):
                advice = "Add `auth: caller`, `auth: {scope: ...}` or `headers` to the tool."
                raise ValueError(f"{api.document.source.name} needs a key or a token. {advice}")
            by_id = api.convert(partial(Endpoint.read, fixed_headers=fixed_headers))
            server = base_url(api, entry, context.place)
        endpoints = {f"{api.name}_{id}": endpoint for id, endpoint in by_id.items()}
        approvals = Approvals.load(entry.approval, context.root)
        approvals.check({name: argument_types(one.schema) for name, one in endpoints.items()})
        return cls(entry, endpoints, server, approvals)

    def functions(self) -> Sequence[LocalTool]:
        return self._functions

    def check_settings(self, settings: Settings, on_azure: bool) -> None:
        self._sign_in.check(settings, self.entry.server or "")
        self.server.resolve(settings)

    def urls(self, settings: Settings, on_azure: bool) -> list[str]:
        return [self.server.resolve(settings)]

    @property
    def _sign_in(self) -> SignIn:
        auth = self.entry.auth
        identity = MCPAuthConfig(auth.scope, auth.client_id) if auth and auth.scope else None
        return SignIn(self.server.place, tuple(self.entry.headers.items()), identity)

    @cached_property
    def _functions(self) -> list[LocalTool]:
        return [self._function(name, endpoint) for name, endpoint in self.endpoints.items()]

    def _function(self, name: str, endpoint: "Endpoint") -> LocalTool:
        rule = self.approvals.rule_for(
            endpoint.schema["properties"],
            endpoint.values,
            may_change=endpoint.may_change,
            waits_by_default=endpoint.may_change,
        )
        return LocalTool(
            kind=self.kind,
            name=name,
            description=endpoint.description,
            parameters=endpoint.schema,
            run=partial(self._call, endpoint),
            strict=False,
            timeout=self.entry.timeout,
            approval=rule,
            needs_token=self.entry.as_caller,
            may_change=endpoint.may_change,
        )

    async def _call(self, endpoint: "Endpoint", arguments: Json, context: CallContext) -> Any:
        settings = context.open_context.settings
        request = endpoint.request(arguments)
        url = self.server.resolve(settings)
        if self.entry.as_caller:
            token: str | None = _token_of(context.caller)
        else:
            token = await self._sign_in.token(context.open_context)
        headers = self._sign_in.fixed_headers(settings) | bearer(token)
        status, text = await _send(url, request, headers, self.entry.timeout, endpoint.may_change)
        masker = Masker().including(token or "")  # an API may echo its headers
        body = masker.value(json_value(text))
        if 200 <= status < 300:
            return body if text else {"status": status}
        is_unknown = endpoint.may_change and (status >= 500 or 301 <= status <= 303)
        error = f"The API answered HTTP {status}."
        if 300 <= status < 400:
            error += " A redirect is never followed."
        raise CallFailedError(error, is_unknown=is_unknown, status=status, body=body)


def _refuse_written_key(header: str, value: str, names: SecretNames) -> None:
    """A release stores the entry. A header is a secret if a setting with its name would be."""
    name = header.upper().replace("-", "_")
    if not names.not_secrets.isdisjoint([name, header.upper()]):
        return
    is_named = names.is_secret(name) or header.upper() in names.secrets
    defaults = re.findall(r":-([^}]+)\}", value)
    for written in defaults if VARIABLE.search(value) else [value]:
        if is_named or find_secrets({name: written}, {name: written}, names):
            raise ValueError(
                f"a release would store the header {header}. Use a $SETTING with no default for "
                "it. If it is no secret, list it in `not-secrets` under [tool.foundry]."
            )


def _token_of(caller: Caller | None) -> str:
    token = (caller.token or "").strip() if caller else ""
    if not token:
        raise PermissionError(
            "This API acts as the person who is asking, and their token is not here. "
            "Give it as `Caller(..., token=...)`, or to a command as FOUNDRY_CALLER_TOKEN."
        )
    if not fits_header(token):
        raise PermissionError("The caller's token holds characters that no header can carry.")
    return token


async def _send(
    url: str, request: "Request", own_headers: dict[str, str], seconds: float, may_change: bool
) -> tuple[int, str]:
    """The status and the text of the answer."""
    import httpx2  # slow to import, and loading an agent does not need it

    from ..web import http_client

    headers = httpx2.Headers(request.headers)
    headers.update(own_headers)
    content = bytearray()
    try:
        async with (
            http_client(url, seconds) as client,
            client.stream(
                request.method, url + request.target, headers=headers, content=request.content
            ) as response,
        ):
            async for piece in response.aiter_bytes():  # it decompresses piece by piece
                content += piece
                if len(content) > MAX_ANSWER_BYTES:
                    too_long = f"The answer is over {MAX_ANSWER_BYTES:,} bytes, and is left out."
                    if not may_change:
                        raise CallFailedError(f"{too_long} Ask for less.")
                    return response.status_code, f"HTTP {response.status_code}. {too_long}"
            text = content.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
            return response.status_code, NOT_TEXT if "\0" in text else text
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.InvalidURL) as error:
        reason = f"The API cannot be reached ({type(error).__name__}). Nothing was sent."
        raise CallFailedError(reason) from None
    except httpx2.HTTPError as error:
        reason = f"The API gave no answer ({type(error).__name__})."
        raise CallFailedError(reason, is_unknown=may_change) from None


@dataclass(frozen=True)
class Parameter:
    """One value in a request's path, query or headers."""

    name: str
    place: str
    style: str
    explode: bool
    as_json: bool

    @classmethod
    def read(cls, declared: Json) -> Self:
        """From an entry of `parameters`. One that cannot be sent is a ValueError."""
        name, place = str(declared["name"]), declared["in"]
        if place not in OPERATORS:
            raise ValueError(f"the parameter {name!r} cannot be sent in a {place}.")
        style = declared.get("style", next(iter(OPERATORS[place])))
        if style not in OPERATORS[place]:
            raise ValueError(f"the parameter {name!r} cannot be sent in the style {style}.")
        explode = style == "deepObject" or declared.get("explode", style == "form")
        return cls(name, place, style, explode, as_json="content" in declared)

    def written(self, value: Any) -> str:
        """The value as it stands in a URL. In a query, that includes its name and an `&`."""
        texts: Any = _text(value)
        if isinstance(value, list) and not self.as_json:
            texts = [_text(item) for item in value]
        elif isinstance(value, dict) and not self.as_json:
            is_deep = self.style == "deepObject"
            # Pairs keep their order, which may have a meaning. The library would sort a dict.
            texts = [(f"{self.name}[{k}]" if is_deep else k, _text(v)) for k, v in value.items()]
        name = quote(self.name, safe="")
        operator = OPERATORS[self.place][self.style]
        text = expand("{" + operator + name + ("*}" if self.explode else "}"), {name: texts})
        return text.replace(",", DELIMITERS.get(self.style, ","))


@dataclass(frozen=True)
class Request:
    """What is sent, but for the server's address and for signing in."""

    method: str
    target: str  # the path and the query
    headers: dict[str, str]
    content: bytes | None


@dataclass(frozen=True)
class Endpoint:
    """One operation, ready to be called.

    Attributes:
        schema: Of the arguments, which are the parameters and the fields of the body.
        parameters: By the names of their arguments.
        body_type: The media type of the body, if it takes one.
        body_fields: The arguments that make up the body. With none, that is the argument `body`.
    """

    method: str
    path: str
    description: str
    schema: Json
    parameters: dict[str, Parameter]
    body_type: str | None
    body_fields: tuple[str, ...]

    @classmethod
    def read(cls, operation: Operation, fixed_headers: Collection[str]) -> Self:
        """From a document. An operation that cannot be called is a ValueError."""
        if not operation.path.startswith("/") or re.search("[?#]", operation.path):
            raise ValueError("a path starts with a slash, and holds no ? or #.")
        properties: Json = {}
        required = []
        parameters = {}
        offered = [p for p in operation.parameters() if _is_offered(p, fixed_headers)]
        for declared in offered:
            parameter = Parameter.read(declared)
            name = parameter.name
            if name in parameters or name == WHOLE_BODY:
                name = f"{name}_in_{parameter.place}"
            parameters[name] = parameter
            properties[name] = _parameter_schema(declared, parameter, offered)
            if declared.get("required") or parameter.place == "path":
                required.append(name)

        body = operation.body(BODY_TYPES)
        fields: Json = {}
        if body:
            whole = _json_schema(body.schema)
            fields = _fields(whole, taken=parameters)
            properties |= fields or {WHOLE_BODY: whole}
            if fields:
                required += [name for name in whole.get("required", []) if name in fields]
            elif body.required:
                required.append(WHOLE_BODY)
        schema = {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }
        check_schema(schema)
        return cls(
            method=operation.method,
            path=operation.path,
            description="\n".join(map(str, operation.texts().values())) or operation.route,
            schema=schema,
            parameters=parameters,
            body_type=body.media_type if body else None,
            body_fields=tuple(fields),
        )

    @property
    def may_change(self) -> bool:
        """Whether it does more than read."""
        return self.method not in READING_METHODS

    def values(self, arguments: Json) -> Json:
        """The arguments as the API will take them, with its defaults. Or else a ValueError."""
        given = {k: v for k, v in arguments.items() if v is not None or k not in self.parameters}
        return validated(self.schema, given)

    def request(self, arguments: Json) -> Request:
        """The request for a call. Arguments that are invalid, or would stray, are a ValueError."""
        self.values(arguments)  # defaults are not sent: in a PATCH, they would overwrite
        path = self.path
        query = ""
        headers = {}
        for name, parameter in self.parameters.items():
            if arguments.get(name) is None:
                continue
            text = parameter.written(arguments[name])
            if parameter.place == "query":
                query += text
            elif parameter.place == "path":
                path = path.replace(f"{{{parameter.name}}}", _in_segment(name, text))
            else:
                headers[parameter.name] = _in_header(name, unquote(text))
        content = self._content(arguments)
        if self.body_type and content is not None:
            headers["Content-Type"] = self.body_type
        return Request(self.method.upper(), path + query.replace("&", "?", 1), headers, content)

    def _content(self, arguments: Json) -> bytes | None:
        if self.body_fields:
            return to_json({k: v for k, v in arguments.items() if k in self.body_fields})
        return to_json(arguments[WHOLE_BODY]) if WHOLE_BODY in arguments else None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def _in_segment(name: str, text: str) -> str:
    """Many servers decode a slash before they route, so even an encoded one is refused."""
    if not text.strip(".") or re.search(r"[/\\]", unquote(text)):
        raise ValueError(f"Invalid arguments: {name} may not be empty, only dots, or hold a slash.")
    return text


def _in_header(name: str, text: str) -> str:
    if not fits_header(text):
        raise ValueError(f"Invalid arguments: {name} may only hold printable ASCII.")
    return text.strip()


def _is_offered(declared: Json, fixed_headers: Collection[str]) -> bool:
    if declared["in"] == "header":
        return str(declared["name"]).lower() not in {*OWN_HEADERS, *fixed_headers}
    if declared["in"] == "cookie":
        return bool(declared.get("required")) and "cookie" not in fixed_headers
    return True


def _parameter_schema(declared: Json, parameter: Parameter, offered: list[Json]) -> Json:
    holder = next(iter(declared["content"].values())) if parameter.as_json else declared
    schema: Json = _json_schema(holder.get("schema") or {})
    if "description" in declared:
        schema["description"] = declared["description"]
    if parameter.style == "form" and parameter.explode and not parameter.as_json:
        # Each key of an object becomes a name in the query, so it may not be just any.
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
        if schema.get("type") in ("object", None):
            schema["propertyNames"] = {"not": {"enum": [str(other["name"]) for other in offered]}}
    return schema


def _fields(body: Json, taken: Collection[str]) -> Json:
    """The fields of a plain object, if each can be an argument of its own."""
    fields: Json = body.get("properties") or {}
    is_plain = not any(body.get(k) for k in (*COMBINATIONS, "additionalProperties"))
    return fields if is_plain and fields.keys().isdisjoint(taken) else {}


def _json_schema(written: Any, unsent: Collection[str] = ()) -> Any:
    """A schema for a request, in JSON Schema. OpenAPI 3.0 has a dialect of its own."""
    if isinstance(written, list):
        return [_json_schema(item, unsent) for item in written]
    if not isinstance(written, dict):
        return written
    schema = dict(written)
    unsent = {*unsent, *_read_only(schema)}
    for key in ("items", "additionalProperties", "not", "prefixItems"):
        if key in schema:
            schema[key] = _json_schema(schema[key])
    for key in COMBINATIONS:  # their members describe the same value
        if key in schema:
            schema[key] = _json_schema(schema[key], unsent)
    if "properties" in schema:
        parts = schema["properties"]
        schema["properties"] = {k: _json_schema(v) for k, v in parts.items() if k not in unsent}
    if isinstance(schema.get("required"), list):
        schema["required"] = [name for name in schema["required"] if name not in unsent]
    if "discriminator" in schema and "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")  # several may fit, and the API tells them apart
    if schema.get("type") == "array":
        schema.setdefault("items", {})  # models' APIs refuse an array without
    if schema.pop("nullable", False):
        schema = _or_null(schema)
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool):
            is_exclusive = schema.pop(flag)
            if is_exclusive and bound in schema:
                schema[flag] = schema.pop(bound)
    pattern = schema.pop("pattern", None)
    if pattern:
        with suppress(re.error):  # Python lacks some of JavaScript's, which the API then checks
            schema["pattern"] = re.compile(pattern).pattern
    return schema


def _read_only(schema: Any) -> set[str]:
    """The fields that only an answer has, with those that `allOf` brings in."""
    if not isinstance(schema, dict):
        return set()
    parts = schema.get("properties", {})
    own = {name for name, part in parts.items() if isinstance(part, dict) and part.get("readOnly")}
    return own.union(*map(_read_only, schema.get("allOf", [])))


def _or_null(schema: Json) -> Json:
    """Generators write `nullable` beside an `enum` or an `allOf` too, which would refuse null."""
    widened = {key: value for key, value in schema.items() if key not in COMBINATIONS}
    if isinstance(schema.get("type"), str):
        widened["type"] = [schema["type"], "null"]
    if None not in schema.get("enum", [None]):
        widened["enum"] = [*schema["enum"], None]
    combined = {key: schema[key] for key in COMBINATIONS if key in schema}
    if combined:
        widened["anyOf"] = [combined, {"type": "null"}]
    return widened
