"""Work offline: the private emulator and the project's own apps, until the process ends."""

import logging
import zlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import uuid4

from azure.core.exceptions import ClientAuthenticationError
from azure.identity.aio import get_bearer_token_provider

from ..environment import environment
from ..errors import ProjectError
from ..project import Project
from ..settings import (
    ENDPOINT,
    LOCAL_MODEL,
    MODEL,
    OFFLINE_DATA,
    Settings,
    offline_folder,
    read_settings,
)
from ..user_code import import_object
from .connection import emulator_headers
from .credentials import credential
from .failures import sign_in_failure

try:
    from starlette.responses import PlainTextResponse

    from foundry_emulator import Emulator, EmulatorError, Server
    from foundry_emulator.app import create_app
    from foundry_emulator.emulator import MODEL_HEADER, PROJECT_PATH
    from foundry_emulator.errors import ApiError
    from foundry_emulator.models import Model
    from foundry_emulator.models.deployment import PROJECT_URL
    from foundry_emulator.server import serve_on_demand
except ImportError as error:
    raise ProjectError(
        f"The emulator is not installed here ({error}). Point the settings at a project."
    ) from error

__all__ = ["Server", "emulator_url", "offline_settings", "serve_until_stopped", "start_local_apps"]

MODEL_URL = "FOUNDRY_EMULATOR_MODEL_URL"
MODEL_KEY = "FOUNDRY_EMULATOR_MODEL_KEY"
EMULATOR_SETTINGS = ("FOUNDRY_MODEL_NAME", "FOUNDRY_EMULATOR_", "FOUNDRY_CONNECTION_")
FOUNDRY_SCOPE = "https://ai.azure.com/.default"


def emulator_url(project: Project, settings: Settings) -> str:
    """The endpoint of the project's private emulator, which starts on first use."""
    return _start(project.root, _emulator_settings(settings))[1]


def private_emulator(project: Project, settings: Settings) -> Emulator:
    """The emulator behind `emulator_url`."""
    return _start(project.root, _emulator_settings(settings))[0]


def _emulator_settings(settings: Settings) -> frozenset[tuple[str, str]]:
    values = settings.values.items()
    return frozenset((name, value) for name, value in values if name.startswith(EMULATOR_SETTINGS))


@cache
def _start(root: Path, settings: frozenset[tuple[str, str]]) -> tuple[Emulator, str]:
    try:
        emulator = Emulator(root / ".foundry", dict(settings), sign_in(root))
        return emulator, Server(create_app(emulator)).url + PROJECT_PATH
    except EmulatorError as error:
        raise ProjectError(str(error)) from error


def sign_in(root: Path) -> Callable[[], Awaitable[str]]:
    """Gives the emulator a token for a model on Foundry. Nobody is signed in until it asks."""

    @cache
    def provider() -> Callable[[], Awaitable[str]]:
        return get_bearer_token_provider(credential(read_settings(root)), FOUNDRY_SCOPE)

    async def get_token() -> str:
        try:
            return await provider()()
        except (ClientAuthenticationError, ProjectError) as error:
            raise ApiError(401, "not_signed_in", sign_in_failure(error)) from error

    return get_token


def model_to_record(project: Project, local: bool = False) -> dict[str, str]:
    """Settings that give the emulator a real model: its own, or else the project's on Foundry."""
    settings = offline_settings(project, read_settings(project.root))
    if settings.get(MODEL_URL):
        return {name: settings.get(name) for name in (MODEL, MODEL_URL, MODEL_KEY)}
    if not local and PROJECT_URL.match(settings.get(ENDPOINT)):
        return {MODEL: settings.get(MODEL), MODEL_URL: settings.endpoint(), MODEL_KEY: ""}
    raise ProjectError(
        f"--record needs a real model. Set {MODEL_URL} to a chat server, or point {ENDPOINT} at "
        "a project on Azure and leave out --local."
    )


@contextmanager
def answering(emulator: Emulator, model: Model) -> Iterator[None]:
    """Have a recording answer this task's requests, and those of the tasks that it starts."""
    name = uuid4().hex
    emulator.make_search_repeatable()
    emulator.models[name] = model
    token = emulator_headers.set({MODEL_HEADER: name})
    try:
        yield
    finally:
        emulator_headers.reset(token)
        del emulator.models[name]


def serve_until_stopped(project: Project, port: int, tls: bool) -> None:
    """Serve the project's emulator and local apps to other programs, until Ctrl-C."""
    from foundry_emulator.cli import serve

    settings = read_settings(project.root, dict.fromkeys(project.local_apps, ""))
    settings = offline_settings(project, settings)
    settings.share(but=project.local_apps)
    apps = {}
    for name, reference in project.local_apps.items():
        _import_app(project.root, name, reference)
        apps[name] = _app_url(project.root, name, reference)
    try:
        serve(
            project.root / ".foundry",
            settings.values,
            port=port,
            tls=tls,
            also_print=apps,
            get_token=sign_in(project.root),
        )
    except EmulatorError as error:
        raise ProjectError(str(error)) from error


def start_local_apps(project: Project, settings: Settings) -> Settings:
    """Listen for each local app whose setting is unset. Returns the settings with their URLs."""
    urls = {
        name.upper(): _app_url(project.root, name, reference)
        for name, reference in project.local_apps.items()
        if not settings.get(name)
    }
    return replace(settings, values={**settings.values, **urls})


def offline_settings(project: Project, settings: Settings) -> Settings:
    """The settings with the defaults that hold on the emulator."""
    defaults = {MODEL: LOCAL_MODEL, **project.local_settings}
    values = defaults | {name: value for name, value in settings.values.items() if value}
    values[OFFLINE_DATA] = str(offline_folder(project.root, values))
    given = environment()
    own = {
        name: value
        for name, value in project.local_settings.items()
        if name.upper() not in given and not name.upper().startswith("FOUNDRY_")
    }
    return replace(
        settings, values=values, local_apps=list(project.local_apps), own=own | {**settings.own}
    )


@cache
def _import_app(root: Path, setting: str, reference: str) -> Any:
    """The app of an entry of [tool.foundry.local-apps]."""
    logger = logging.getLogger()
    level = logger.level
    handlers = list(logger.handlers)
    try:
        return import_object(root, reference)
    except ValueError as error:
        raise ProjectError(f"pyproject.toml: the local app {setting}: {error}") from error
    finally:
        # An app may set up logging as if the process were its own, as the MCP SDK's server does.
        logger.setLevel(level)
        logger.handlers[:] = handlers


@cache
def _app_url(root: Path, setting: str, reference: str) -> str:
    """Where it listens. An app takes long to import, so that waits for its first request."""

    def load() -> Any:
        try:
            return _import_app(root, setting, reference)
        except ProjectError as error:  # only the function that called can be told
            return PlainTextResponse(str(error), 500)

    # The app loads in another thread, and may import httpx. Meanwhile openai would find that
    # module half made, as it looks in sys.modules at every request.
    with suppress(ImportError):
        import_module("httpx")

    # The URL is part of an agent's definition, so another port would make another version.
    first = 20_000 + zlib.crc32(f"{root}{setting}".encode(errors="replace")) % 10_000
    return serve_on_demand(load, [*range(first, first + 20), 0])
