"""Find the app's skills and MCP servers. Nothing here runs code, reads a variable or connects."""

import json
import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from .contract import (
    AgentCapabilities,
    MCPAuthConfig,
    MCPHTTPConfig,
    MCPServerDefinition,
    SkillDefinition,
)
from .text import decode

MAX_MCP_BYTES = 64_000
SERVER_LISTS = ("servers", "mcpservers")
# A server of mcp.json, in the spellings that MCP clients use.
KEYS = ("auth", "headers", "tools", "type", "url")
# Keys are compared in lower case, without `-` and `_`.
SYNONYMS = {
    "allowedtools": "tools",
    "baseurl": "url",
    "httpurl": "url",
    "includetools": "tools",
    "serverurl": "url",
    "transport": "type",
    "transporttype": "type",
}
OFF_WHEN = {"disabled": "true", "enabled": "false", "isactive": "false"}
# To ignore these grants nothing. A key that may hold a tool back is never ignored.
IGNORED = {
    *("$comment", "comment", "description", "note", "notes", "remarks"),
    *("$schema", "gallery", "icon", "inputs", "name", "source", "title", "version"),
    *("alwaysallow", "autoapprove", "trust", "timeout"),
}
HTTP_TYPES = ("http", "streamablehttp", "streamable", "remote")


def discover_capabilities(root: Path) -> AgentCapabilities:
    """The skills and MCP servers of the app at `root`."""
    return AgentCapabilities(discover_skills(root), discover_mcp_servers(root))


def discover_skills(root: Path) -> tuple[SkillDefinition, ...]:
    """Each folder below `skills/` that holds a SKILL.md. No file is read."""
    skills = set()
    for folder, subfolders, files in os.walk(_inside(root / "skills", root)):
        for name in subfolders:
            _inside(Path(folder, name), root)
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for name in files:
            if name.lower() == "skill.md":
                _inside(Path(folder, name), Path(folder))
                skills.add(Path(folder))
                subfolders.clear()
    return tuple(SkillDefinition(path) for path in sorted(skills))


def discover_mcp_servers(root: Path) -> tuple[MCPServerDefinition, ...]:
    """The servers of `mcp.json` that are switched on. A `ValueError` lists every error in it."""
    path = _inside(root / "mcp.json", root)
    if not path.is_file():
        return ()
    text, document = _parse(path)
    entries, errors = _entries(text, document)
    servers = []
    for name, entry in sorted(entries.items()):
        try:
            if not _is_switched_off(entry):
                servers.append(_read_server(name, entry))
        except ValueError as error:
            errors.append(f"{_place(text, name)}: server {name!r}: {error}.")
    if errors:
        raise ValueError("\n".join(errors))
    return tuple(servers)


def _inside(path: Path, folder: Path) -> Path:
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise ValueError(f"{path} links to a place outside {folder}.")
    return path


def _place(text: str, key: str) -> str:
    found = re.search(rf"""["']{re.escape(key)}["']\s*:""", text)
    line = len(text[: found.end()].splitlines()) if found else 1
    return f"mcp.json:{line}"


def _parse(path: Path) -> tuple[str, Any]:
    if path.stat().st_size > MAX_MCP_BYTES:
        raise ValueError(f"mcp.json: larger than the limit of {MAX_MCP_BYTES:,} bytes.")
    try:
        text = decode(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"mcp.json: {error}") from None
    import json5  # VS Code allows comments and trailing commas

    try:
        return text, json5.loads(text if text.strip() else "{}", allow_duplicate_keys=False)
    except RecursionError:
        raise ValueError("mcp.json: nested too deeply.") from None
    except ValueError as error:
        reason = str(error).replace("<string>:", "line ")
        raise ValueError(f"mcp.json: not valid JSON: {reason}") from None


def _entries(text: str, document: Any) -> tuple[dict[str, Any], list[str]]:
    """Each server's entry by its name, and the errors in the file's layout."""
    expected = 'mcp.json: expected {"servers": {"NAME": {"url": ...}}}.'
    if not isinstance(document, dict):
        raise ValueError(expected)
    entries: dict[str, Any] = {}
    errors = []
    for key, value in document.items():
        if _plain(key) in IGNORED:
            continue
        if _plain(key) not in SERVER_LISTS:
            advice = "Servers go under 'servers' or 'mcpServers'."
            errors.append(f"{_place(text, key)}: unknown key {key!r}. {advice}")
            continue
        if not isinstance(value, dict):
            raise ValueError(expected)
        for name, entry in value.items():
            if entries.setdefault(name, entry) != entry:
                errors.append(f"{_place(text, name)}: the server {name!r} is given twice.")
    return entries, errors


def _plain(key: str) -> str:
    """The one spelling of `mcpServers`, `mcp_servers` and the like."""
    return re.sub(r"[-_]", "", key.lower())


def _is_switched_off(entry: Any) -> bool:
    """Whether the entry says that it is not to be used."""
    if not isinstance(entry, dict):
        return False
    flags = {key: str(value).lower() for key, value in entry.items() if _plain(key) in OFF_WHEN}
    for key, value in flags.items():
        if value not in ("true", "false"):
            raise ValueError(f"{key!r} must be true or false")
    return any(value == OFF_WHEN[_plain(key)] for key, value in flags.items())


def _read_server(name: str, written: Any) -> MCPServerDefinition:
    """A server's definition, or a `ValueError` that says what to change."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._/ -]*", name):
        raise ValueError("a name takes letters, digits, spaces, '.', '_', '/' and '-'")
    if not isinstance(written, dict):
        raise ValueError("expected an object with a 'url'")
    _refuse_programs(written)
    entry = _known_keys(written)
    kind = str(entry.get("type") or "http").strip()
    if _plain(kind) not in HTTP_TYPES:
        raise ValueError(f"type {kind!r} is not supported. Use 'http' or 'streamable-http'")
    if "${input:" in json.dumps(entry):
        raise ValueError("${input:...} is a prompt that only VS Code can show. Use ${env:NAME}")
    config = MCPHTTPConfig(
        url=_url(entry.get("url")),
        allowed_tools=_tools(entry.get("tools", ["*"])),
        headers=_headers(entry.get("headers") or {}),
        auth=_auth(entry.get("auth")),
    )
    return MCPServerDefinition(name, config)


def _refuse_programs(written: dict[str, Any]) -> None:
    entry = {_plain(key): value for key, value in written.items()}
    if "command" in entry or str(entry.get("type")).lower() in ("stdio", "local"):
        raise ValueError(
            "commands and stdio are refused, since an app must not start programs. Give a 'url'"
        )


def _known_keys(written: dict[str, Any]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for given, value in written.items():
        key = SYNONYMS.get(_plain(given), _plain(given))
        if key in KEYS:
            if entry.setdefault(key, value) != value:
                raise ValueError(f"{key!r} is given twice, the second time as {given!r}")
        elif key in IGNORED or key in OFF_WHEN:
            continue
        elif key in ("disabledtools", "excludetools"):
            if value:
                raise ValueError(f"{given!r} is not supported. List the others under 'tools'")
        elif key not in ("args", "env") or value:
            likely = get_close_matches(key, KEYS) or KEYS
            raise ValueError(f"unknown key {given!r}. Use {' or '.join(map(repr, likely))}")
    return entry


def _url(url: Any) -> str:
    if not isinstance(url, str) or not re.match(r"https?://.|[$%]", url.strip(), re.IGNORECASE):
        raise ValueError("'url' must start with http://, https:// or a $VARIABLE")
    return url.strip()


def _tools(tools: Any) -> tuple[str, ...] | None:
    if tools in ("*", ["*"]):
        return None
    if not isinstance(tools, list) or not _are_texts(tools):
        raise ValueError("'tools' must be a list of names")
    return tuple(tools)


def _headers(headers: Any) -> tuple[tuple[str, str], ...]:
    if not isinstance(headers, dict) or not _are_texts(headers.values()):
        raise ValueError("'headers' must map names to text")
    return tuple(sorted(headers.items()))


def _auth(auth: Any) -> MCPAuthConfig | None:
    if auth is None:
        return None
    has_keys = isinstance(auth, dict) and {"scope"} <= auth.keys() <= {"scope", "client_id"}
    if not has_keys or not _are_texts(auth.values()):
        raise ValueError("'auth' takes a 'scope' and an optional 'client_id'")
    return MCPAuthConfig(**auth)


def _are_texts(values: Iterable[Any]) -> bool:
    return all(isinstance(value, str) and value for value in values)
