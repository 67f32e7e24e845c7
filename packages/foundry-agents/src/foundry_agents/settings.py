"""Settings, from `.env` and the environment, resolved once into a value."""

import io
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from dotenv.parser import Binding, parse_stream

from .config import read_config
from .environment import environment, lend, lend_urls
from .errors import ProjectError, UnsetSettingError
from .masking import Masker, SecretNames, find_secrets
from .parsing.files import read_text

ENDPOINT = "FOUNDRY_PROJECT_ENDPOINT"
MODEL = "FOUNDRY_MODEL_NAME"
JUDGE_MODEL = "FOUNDRY_JUDGE_MODEL_NAME"
LOCAL_MODEL = "local-model"  # the emulator's deployment, where no name is set
OFFLINE_DATA = "FOUNDRY_EMULATOR_OFFLINE_DATA"
STORE = "STATE_STORE_URL"
TENANT = "AZURE_TENANT_ID"
INSIGHTS = "APPLICATIONINSIGHTS_CONNECTION_STRING"

# $NAME, ${NAME}, ${env:NAME}, ${NAME:-default} and %NAME%, but not the %C3% of an encoded URL.
VARIABLE = re.compile(
    r"\$([A-Za-z_]\w*)"
    r"|\$\{(?:env:)?([A-Za-z_]\w*)(?::-[^}]*)?\}"
    r"|%(?![0-9A-Fa-f]{2}%)([A-Z_][A-Z0-9_]*)%"
)
ENDPOINT_FORM = "https://ACCOUNT.services.ai.azure.com/api/projects/PROJECT"
STORE_FORM = "https://ACCOUNT.blob.core.windows.net/CONTAINER"
WRONG_ENDPOINTS = {
    r"[^;]+;[^;]+;[^;]+;[^;]+": (
        "is a connection string of the classic SDK, which today's service does not take"
    ),
    r"https://(ai|portal)\.azure\.com.*": "is the address of a page in the portal",
    r"https://[^/]+\.openai\.azure\.com.*|.*/openai(/v1)?": "is an Azure OpenAI endpoint",
    r"https://[^/]+\.(cognitiveservices|services\.ai)\.azure\.com": (
        "is the account's endpoint, with no project"
    ),
}


@dataclass(frozen=True)
class Settings:
    """A project's settings. Names are in upper case, and an empty value counts as unset."""

    root: Path
    values: Mapping[str, str] = field(repr=False)
    from_file: Mapping[str, str] = field(repr=False)
    shadowed: list[str]  # names whose value in .env loses to another in the environment
    own: Mapping[str, str] = field(repr=False)  # the user's own keys in .env, as they are spelt
    local_apps: Collection[str] = ()  # offline, the names of the settings that an app stands for

    def get(self, name: str) -> str:
        """The value, or "" if it is unset."""
        return self.values.get(name.upper(), "").strip()

    def require(self, name: str) -> str:
        """The value of one of the settings that every project needs."""
        value = self.get(name)
        if not value:
            raise ProjectError(
                f"{name} is not set. Run `uv run scripts/write_env.py --local` to work offline, "
                "or `uv run azd up` for Azure."
            )
        return value

    def expand(self, text: str, place: str) -> str:
        """The text with its $VARIABLES filled in."""

        def value(match: re.Match[str]) -> str:
            name = match[1] or match[2] or match[3]
            _, has_default, default = match[0].removesuffix("}").partition(":-")
            found = self.get(name) or default
            if not found and not has_default:
                advice = "Add it to .env or the environment."
                raise UnsetSettingError(f"{place}: {name} is not set. {advice}")
            if text[match.end() :].startswith("/"):
                return found.rstrip("/")
            return found

        return VARIABLE.sub(value, text)

    def endpoint(self) -> str:
        """`local`, or the URL of a project."""
        given = self.require(ENDPOINT).rstrip("/")
        if given.lower() == "local":
            return "local"
        for pattern, problem in WRONG_ENDPOINTS.items():
            if re.fullmatch(pattern, given, re.IGNORECASE):
                raise ProjectError(f"{ENDPOINT} {problem}. It should look like {ENDPOINT_FORM}.")
        scheme = "https?" if is_loopback(given) else "https"
        form = rf"(?i:{scheme})://([\w.-]+|\[::1\])(:\d{{1,5}})?/api/projects/[\w.-]+"
        if not re.fullmatch(form, given) or has_bad_port(given):
            raise ProjectError(f"{ENDPOINT} should be `local`, or look like {ENDPOINT_FORM}.")
        return given

    def store_url(self) -> str:
        """The address of the state store's container, or "" if it is unset."""
        given = self.get(STORE).rstrip("/")
        # A query would be a key in a setting that is printed. Only a test server may have one.
        form = r"(?i:https?)://\S+/\S+" if is_loopback(given) else r"(?i:https)://[\w.-]+/[\w-]+"
        if given and (not re.fullmatch(form, given) or has_bad_port(given)):
            raise ProjectError(f"{STORE} should look like {STORE_FORM}.")
        return given

    def share(self, but: Collection[str] = ()) -> None:
        """Let the user's functions and apps find the user's own settings in os.environ."""
        lend(self.root, self.without(but).own)

    def without(self, names: Collection[str]) -> "Settings":
        """These settings, with some of the user's own kept out of os.environ."""
        own = {name: value for name, value in self.own.items() if name.upper() not in names}
        return replace(self, own=own)

    def share_local_apps(self) -> None:
        """Offline, let a function find the URLs of the project's apps in os.environ."""
        lend_urls({name: self.get(name) for name in self.local_apps})

    @cached_property
    def secret_names(self) -> SecretNames:
        """The settings that the project says are secrets, or are not."""
        try:
            return read_config(self.root).secret_names
        except ProjectError:  # loading the project reports this, and that report is masked too
            return SecretNames()

    @cached_property
    def masker(self) -> Masker:
        """Knows the secrets among these settings."""
        return Masker(find_secrets(self.values, self.from_file, self.secret_names))


def read_settings(root: Path, overrides: Mapping[str, str] | None = None) -> Settings:
    """The environment wins over `.env`, and `overrides` over both."""
    written = {line.key: line.value for line in env_lines(root) if line.key and line.value}
    from_file = {name.upper(): value for name, value in written.items()}
    given = environment()
    taken = {TENANT, INSIGHTS, STORE, *given}
    return Settings(
        root=root,
        values=from_file | given | {name.upper(): v for name, v in (overrides or {}).items()},
        from_file=from_file,
        shadowed=[name for name, value in from_file.items() if given.get(name, value) != value],
        own={
            name: value
            for name, value in written.items()
            if name.upper() not in taken and not name.upper().startswith("FOUNDRY_")
        },
    )


def env_lines(root: Path) -> list[Binding]:
    """The lines of `.env`, parsed. There are none if the file is missing."""
    path = root / ".env"
    if not path.exists():
        return []
    lines = list(parse_stream(io.StringIO(read_text(path, ".env"))))
    for line in lines:
        if line.error or "=" in (line.key or ""):
            original = line.original.string
            blank_lines = original.removesuffix(original.lstrip()).count("\n")
            number = line.original.line + blank_lines
            raise ProjectError(f".env:{number}: expected NAME=value, with any quotes closed.")
    return lines


def offline_folder(root: Path, values: Mapping[str, str]) -> Path:
    """Where the emulator finds its web pages and search indexes."""
    return root / (values.get(OFFLINE_DATA, "").strip() or "offline")


def is_loopback(url: str) -> bool:
    """Whether a URL points at this machine."""
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        return False
    return bool(re.fullmatch(r"localhost\.?|127(\.\d+){1,3}|::1|0\.0\.0\.0", host))


def has_bad_port(url: str) -> bool:
    """Whether its port is no number up to 65535, which HTTP clients notice only as they connect."""
    try:
        _ = urlsplit(url).port
    except ValueError:
        return True
    return False
