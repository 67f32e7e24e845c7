"""What a project says about itself: its name, apps and secrets, and its identity."""

import re
import tomllib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from .errors import ProjectError, suggest
from .masking import SecretNames
from .parsing.files import read_text

IDENTITY_FILE = "foundry-project.id"
KEYS = (
    *("local-apps", "local-settings", "hosted-settings"),
    *("secrets", "not-secrets", "daily-tokens-per-caller", "chat-agents"),
)


@dataclass(frozen=True)
class Config:
    """The parts of pyproject.toml that the runtime reads."""

    slug: str
    local_apps: dict[str, str]
    local_settings: dict[str, str]
    hosted_settings: dict[str, str]
    secret_names: SecretNames
    daily_tokens_per_caller: int | None
    chat_agents: list[str] | None


def read_config(root: Path) -> Config:
    """Read and check pyproject.toml."""
    path = root / "pyproject.toml"
    if not path.exists():
        raise ProjectError(
            f"There is no pyproject.toml in {root}. Run this in a project, or write one with the "
            'lines `[project]` and `name = "my-agents"`. That name goes before each agent\'s.'
        )
    return _parse(read_text(path, path.name))


@lru_cache(maxsize=8)  # a Function App makes a Project for each invocation
def _parse(text: str) -> Config:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ProjectError(f"pyproject.toml: {error}") from None
    name = _table(document, "project").get("name")
    if not isinstance(name, str) or not name:
        raise ProjectError('pyproject.toml: [project] needs a name as text: name = "my-agents".')
    table = _table(document, "tool", "foundry")
    for key in table:
        if key not in KEYS:  # a slip would leave a secret unmasked, or lift a limit
            advice = suggest(key, KEYS)
            raise ProjectError(f"pyproject.toml: [tool.foundry] has no key {key!r}. {advice}")
    return Config(
        slug=re.sub(r"[-_.]+", "-", name).lower(),
        local_apps=_texts(document, "local-apps"),
        local_settings=_texts(document, "local-settings"),
        hosted_settings=_texts(document, "hosted-settings"),
        secret_names=_secret_names(table),
        daily_tokens_per_caller=_daily_tokens(table),
        chat_agents=_names(table, "chat-agents", "agents by their names", "helper"),
    )


def _daily_tokens(table: dict[str, Any]) -> int | None:
    limit = table.get("daily-tokens-per-caller")
    if limit is None or (type(limit) is int and limit > 0):
        return limit
    raise ProjectError(
        "pyproject.toml: daily-tokens-per-caller under [tool.foundry] must be a whole number "
        "above 0, without quotes. For no limit, remove the line."
    )


def _secret_names(table: dict[str, Any]) -> SecretNames:
    def settings(key: str) -> frozenset[str]:
        names = _names(table, key, "settings by their full names", "SHOP_LOGIN")
        return frozenset(name.upper() for name in names or ())

    secrets, not_secrets = settings("secrets"), settings("not-secrets")
    both = secrets & not_secrets
    if both:
        raise ProjectError(f"pyproject.toml: {min(both)} is in both secrets and not-secrets.")
    return SecretNames(secrets, not_secrets)


def _names(table: dict[str, Any], key: str, what: str, example: str) -> list[str] | None:
    names = table.get(key)
    if names is None or (isinstance(names, list) and all(map(_is_name, names))):
        return names
    raise ProjectError(
        f'pyproject.toml: {key} under [tool.foundry] must list {what}, as in {key} = ["{example}"].'
    )


def _is_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[\w.-]+", name) is not None


def _texts(document: dict[str, Any], table: str) -> dict[str, str]:
    values = _table(document, "tool", "foundry", table)
    for name, value in values.items():
        if not isinstance(value, str):
            place = f"pyproject.toml: {name} under [tool.foundry.{table}]"
            raise ProjectError(f"{place} must be text, in quotes.")
    return {name.upper(): value for name, value in values.items()}


def _table(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    for depth, key in enumerate(keys, 1):
        document = document.get(key, {})
        if not isinstance(document, dict):
            name = ".".join(keys[:depth])
            raise ProjectError(f"pyproject.toml: {name} must be a table, written [{name}].")
    return document


def read_identity(root: Path) -> str | None:
    """What tells this project from others of the same name. None if it has no identity yet."""
    path = root / IDENTITY_FILE
    if not path.exists():
        return None
    identity = read_text(path, IDENTITY_FILE).strip().lower()
    if not re.fullmatch(r"[0-9a-f]{32}", identity):
        raise ProjectError(f"{IDENTITY_FILE}: expected 32 hex digits. Restore the file from git.")
    return identity
