"""The OpenAPI tool: each operation is a function for the model, and a real HTTP request."""

import asyncio
import re
from collections import defaultdict
from typing import Any, ClassVar, Literal
from urllib.parse import quote

import httpx2
from pydantic import Field

from ..errors import ApiError, invalid, tool_failed
from ..models import Call, Tool
from ..store import Json, dump
from ..wire import Body, new_id
from . import http_client
from .base import (
    CallItem,
    Entry,
    Exchange,
    ItemType,
    Kind,
    Name,
    OutputItem,
    Run,
    arguments_of,
    failed_because,
)

MAX_ANSWER_BYTES = 5 * 2**20
METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
BODY_TYPES = ("application/json", "application/json-patch+json")
# A POST may be a search or a purchase, so it is missing here.
READ_ONLY = {"get": True, "head": True, "put": False, "patch": False, "delete": False}
DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
PLACEHOLDER = re.compile(r"\{([^}]*)\}")

Pairs = list[tuple[str, str]]


class _Auth(Body):
    type: Literal["anonymous", "project_connection"]
    security_scheme: dict[str, str] = Field(default_factory=dict)


class _Api(Body):
    name: Name
    description: str | None = None
    spec: Json
    auth: _Auth


class _Entry(Entry):
    openapi: _Api


class OpenApi(Kind):
    """Any failure of the API fails the whole response, as on Foundry."""

    entry = _Entry
    items: ClassVar = {
        "openapi_call": ItemType("fc_", CallItem),
        "openapi_call_output": ItemType("fco_", OutputItem),
    }

    def check(self, entry: Json, at: str) -> None:
        operations(entry["openapi"])

    async def offer(self, run: Run, entry: Json) -> list[Tool]:
        return operations(entry["openapi"])

    async def call(self, run: Run, tool: Tool, call: Call) -> None:
        names = {"call_id": new_id("call_", 32), "name": tool.name}
        run.output.start("openapi_call", **names, arguments="")
        run.output.finish(arguments=call.text)
        run.output.start("openapi_call_output", **names, output="[]")
        try:
            body = await _send(run, build_request(tool, arguments_of(call), _secret(run, tool)))
        except httpx2.HTTPStatusError as error:
            raise failed_because(f"{tool.name} gave HTTP {error.response.status_code}.") from error
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError) as error:
            raise failed_because(f"{tool.name} gave {type(error).__name__}.") from error
        run.output.finish(output=dump({"response": body}))

    def recall(self, item: Json, answer: Json) -> Exchange | None:
        if item["type"] != "openapi_call":
            return None
        return Exchange(item["name"], item["arguments"], str(answer["output"]))


def _secret(run: Run, tool: Tool) -> str | None:
    auth = tool.source["auth"]
    if auth["type"] == "anonymous":
        return None
    connection = auth.get("security_scheme", {}).get("project_connection_id", "")
    secret = run.services.connection_secret(connection)
    if secret is None:
        raise tool_failed()
    return secret


async def _send(run: Run, request: httpx2.Request) -> str:
    async with (
        asyncio.timeout(run.services.tool_timeout),
        http_client(str(request.url), 600) as client,
    ):
        if run.services.faults.take("hung_api"):
            await asyncio.Event().wait()
        response = await client.send(request, stream=True)
        response.raise_for_status()
        text = ""
        async for piece in response.aiter_text():
            text += piece
            if len(text) > MAX_ANSWER_BYTES:
                raise tool_failed()
        return text


def operations(api: Json) -> list[Tool]:
    """A tool for each operation. Raises the service's error for a document that it refuses."""
    spec = api["spec"]
    if not re.match(r"3\.[01]\b", str(spec.get("openapi"))):
        raise _refused("The OpenAPI document must be of version 3.0 or 3.1.")
    if '"$ref":"' in dump(spec):
        raise _refused("Inline every $ref first: Foundry is not known to resolve them.")
    try:
        return [
            _operation(api, path, method)
            for path, item in spec["paths"].items()
            for method in METHODS
            if method in item
        ]
    except (AttributeError, LookupError, TypeError, ValueError, httpx2.InvalidURL) as error:
        raise _refused(f"The OpenAPI document is malformed: {error!r}.") from error


def _operation(api: Json, path: str, method: str) -> Tool:
    spec = api["spec"]
    item = spec["paths"][path]
    operation = item[method]
    where = f"{method} {path}"
    if not re.fullmatch(r"[A-Za-z_-]+", operation.get("operationId", "")):
        raise _refused(f"{where} needs an operationId of letters, - and _.")
    server = (operation.get("servers") or item.get("servers") or spec["servers"])[0]["url"]
    if httpx2.URL(server).scheme not in ("http", "https") or not path.startswith("/"):
        raise _refused(f"{server}{path} is not an absolute URL.")

    parameters = _parameters([*item.get("parameters", []), *operation.get("parameters", [])], where)
    body = _body(operation, where)
    source = {
        "type": "openapi",
        "name": operation["operationId"],
        "read_only": READ_ONLY.get(method),
        "method": method,
        "url": server.rstrip("/"),
        "path": path,
        "parameters": parameters,
        "body": body,
        "auth": api["auth"],
        "keys": _key_places(spec, operation),
    }
    description = f"{operation.get('summary', '')} {operation.get('description', '')}".strip()
    name = f"{api['name']}_{operation['operationId']}"
    return Tool(name, description, _arguments_schema(parameters, body), source)


def _parameters(declared: list[Json], where: str) -> list[Json]:
    """An operation's parameter takes the place of its path's."""
    found = {}
    for parameter in declared:
        key = (parameter["name"], parameter["in"])
        if not all(isinstance(part, str) for part in key):
            raise _refused(f"{where} has a parameter whose name or place is not text.")
        found[key] = parameter
    return list(found.values())


def _body(operation: Json, where: str) -> Json | None:
    """The body's media type and arguments: its fields or, if it has none, the whole of it."""
    if "requestBody" not in operation:
        return None
    content = operation["requestBody"]["content"]
    media_types = [media_type for media_type in BODY_TYPES if media_type in content]
    if not media_types:
        raise _refused(f"{where} has a body that is not JSON.")
    schema = content[media_types[0]].get("schema", {})
    fields, required = _fields(schema)
    if not fields and operation["requestBody"].get("required"):
        required = ["body"]
    return {
        "type": media_types[0],
        "fields": list(fields),
        "properties": fields or {"body": schema},
        "required": required,
    }


def _fields(schema: Json) -> tuple[Json, list[str]]:
    """The fields that a client may write, and the required ones among them."""
    fields = dict(schema.get("properties", {}))
    required = list(schema.get("required", []))
    for part in schema.get("allOf", []):
        more_fields, more_required = _fields(part)
        fields |= more_fields
        required += more_required
    writable = {
        name: field
        for name, field in fields.items()
        if not (isinstance(field, dict) and field.get("readOnly"))
    }
    return writable, [name for name in required if name in writable]


def _arguments_schema(parameters: list[Json], body: Json | None) -> Json:
    """Parameters and the body's fields share one flat object."""
    properties = {}
    required = []
    for parameter in parameters:
        description = {"description": parameter.get("description", "")}
        properties[parameter["name"]] = description | parameter.get("schema", {})
        if parameter.get("required"):
            required.append(parameter["name"])
    if body:
        properties = body["properties"] | properties
        required += body["required"]
    return {"type": "object", "properties": properties, "required": list(dict.fromkeys(required))}


def _key_places(spec: Json, operation: Json) -> list[tuple[str, str]]:
    schemes = spec.get("components", {}).get("securitySchemes", {})
    choices = operation.get("security", spec.get("security")) or []
    used = [schemes[name] for choice in choices for name in choice]
    return [(scheme["in"], str(scheme["name"])) for scheme in used if scheme["type"] == "apiKey"]


def _refused(message: str) -> ApiError:
    return invalid(message, "openapi.spec")


def build_request(tool: Tool, arguments: Json, secret: str | None = None) -> httpx2.Request:
    """Raises ValueError for arguments that would leave the operation's path."""
    source = tool.source
    sent: dict[str, Pairs] = defaultdict(list)
    for parameter in source["parameters"]:
        value = arguments.get(parameter["name"])
        if value is not None:
            sent[parameter["in"]] += _pairs(parameter, value)
    if secret and source["keys"]:
        place, key_name = source["keys"][0]
        others = [pair for pair in sent[place] if pair[0].lower() != key_name.lower()]
        sent[place] = [*others, (key_name, secret)]

    headers = {name: value for name, value in sent["header"] if name.lower() != "host"}
    if sent["cookie"]:
        cookies = [f"{name}={quote(value, safe='')}" for name, value in sent["cookie"]]
        headers["Cookie"] = "; ".join(cookies)
    content = _content(source["body"], arguments)
    if content is not None:
        headers["Content-Type"] = source["body"]["type"]
    return httpx2.Request(
        source["method"],
        source["url"] + _path(source["path"], dict(sent["path"])),
        params=tuple(sent["query"]) or None,
        headers={name.encode(): value.encode() for name, value in headers.items()},
        content=content,
    )


def _path(template: str, values: dict[str, str]) -> str:
    if not all(values.get(name) for name in PLACEHOLDER.findall(template)):
        raise ValueError("A path argument is missing.")
    path = PLACEHOLDER.sub(lambda match: quote(values[match[1]], safe=","), template)
    # Servers and proxies may decode a slash, so dot segments are refused inside an argument too.
    if {".", ".."} & set(re.split("/|%2F|%5C", path)):
        raise ValueError("An argument would climb the path.")
    return path


def _content(body: Json | None, arguments: Json) -> str | None:
    if body is None:
        return None
    if body["fields"]:
        return dump({name: arguments[name] for name in body["fields"] if name in arguments})
    if arguments.get("body") is None:
        return None
    return dump(arguments["body"])


def _pairs(parameter: Json, value: Any) -> Pairs:
    """A value in its parameter's OpenAPI style."""
    name = parameter["name"]
    if "content" in parameter or not isinstance(value, list | dict):
        return [(name, _text(value))]
    default_style = "form" if parameter["in"] in ("query", "cookie") else "simple"
    style = str(parameter.get("style", default_style))
    explode = parameter.get("explode", style == "form")
    if isinstance(value, dict):
        if style == "deepObject":
            return [(f"{name}[{key}]", _text(item)) for key, item in value.items()]
        if explode and style == "form":
            return [(key, _text(item)) for key, item in value.items()]
        separator = "=" if explode else ","
        value = [f"{key}{separator}{_text(item)}" for key, item in value.items()]
    elif explode and style != "simple":
        return [(name, _text(item)) for item in value]
    return [(name, DELIMITERS.get(style, ",").join(map(_text, value)))]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else dump(value)
