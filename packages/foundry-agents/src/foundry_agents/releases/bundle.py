"""What is uploaded for a hosted agent: a zip of the project's code, and a definition.

The same files and settings give the same bytes on every machine. Nothing here asks Foundry.
"""

import hashlib
import io
import json
import re
import subprocess
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import agent_bindings

from ..client.connection import Connection
from ..config import IDENTITY_FILE, read_config
from ..errors import Problems, ProjectError, UnsetSettingError
from ..folders import walk
from ..json_values import Json
from ..masking import find_secrets
from ..parsing.files import read_text
from ..project import Project
from ..project.agent import Agent
from ..settings import STORE, VARIABLE, Settings
from ..tools.base import Tool
from .ignore_files import IGNORE_FILE, IgnoreFiles
from .objects import hash_of

MAX_BYTES = 250 * 10**6
ENTRY_FILE = "hosted_agent.py"
RUNTIME_FOLDER = "vendor/runtime"
SETTINGS_TABLE = "[tool.foundry.hosted-settings]"
RESERVED = ("FOUNDRY_", "AGENT_")  # the platform's own variables
CONNECTION_KEY = re.compile(r"\$\{\{connections\.[\w.-]+\}\}")  # which the platform fills in
EXTRA = 'hosted = ["foundry-agents[hosted] @ {root:uri}/vendor/foundry-agents"]'
EXPORT = (
    "export --quiet --no-default-groups --extra hosted --no-editable --no-emit-project "
    "--no-emit-package foundry-agents --no-hashes --no-header --no-annotate"
)
ENTRY = '''"""Serves one agent. `agents apply` wrote this file."""

import os
import sys
from pathlib import Path

root = Path(__file__).resolve().parent
os.chdir(root)
sys.path.insert(0, str(root / "{runtime}"))

from foundry_agents.hosted.server import serve

serve("{agent}")
'''


@dataclass(frozen=True)
class Bundle:
    """The code and the settings of one hosted agent."""

    code: bytes = field(repr=False)
    variables: dict[str, str]

    @cached_property
    def digest(self) -> str:
        """Changes whenever Foundry would need a new version."""
        return hash_of([hashlib.sha256(self.code).hexdigest(), self.definition({})])

    def definition(self, more_variables: dict[str, str]) -> Json:
        """The hosted agent as Foundry is told of it."""
        return {
            "kind": "hosted",
            "cpu": "0.5",
            "memory": "1Gi",
            # From this version on, the platform says who the user is.
            "protocol_versions": [{"protocol": "responses", "version": "2.0.0"}],
            "code_configuration": {
                "runtime": "python_3_13",
                "entry_point": ["python", ENTRY_FILE],
                "dependency_resolution": "remote_build",
            },
            "environment_variables": self.variables | more_variables,
        }


def make_bundles(connection: Connection, agents: list[Agent]) -> dict[str, Bundle]:
    """The bundle of each of these agents, by its name."""
    project = connection.project
    with connection.settings.masker.errors():
        variables = {agent.name: _variables(connection, agent) for agent in agents}
        files = _project_files(project)
        _check_whole(files, agents)
        files["requirements.txt"] = _requirements(project.root)
        _refuse_secrets(project, connection.settings, files)
    files |= dict(_runtime_files())
    bundles = {}
    for agent in agents:
        entry = ENTRY.format(runtime=RUNTIME_FOLDER, agent=agent.name).encode()
        bundles[agent.name] = Bundle(_zipped(files | {ENTRY_FILE: entry}), variables[agent.name])
    return bundles


def _zipped(files: dict[str, bytes]) -> bytes:
    """It has no dates, and is not compressed, because versions of zlib compress differently."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(files):
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Unix, wherever it is made
            member.external_attr = 0o100644 << 16
            archive.writestr(member, files[name])
    return content.getvalue()


def _project_files(project: Project) -> dict[str, bytes]:
    root = project.root
    listed = {name.removeprefix("/"): file for name, file in walk(root, root, "")}
    ignored = IgnoreFiles(root, _excluded_documents(project, listed))
    listed = {name: file for name, file in listed.items() if not ignored.leaves_out(name, file)}
    # The first apply may write the identity after its plan, and an app can read without one.
    listed.pop(IDENTITY_FILE, None)
    if ENTRY_FILE in listed:
        raise ProjectError(f"{ENTRY_FILE}: a hosted agent's zip needs this name. Rename the file.")
    try:
        _check_size(listed)
        return {name: file.read_bytes() for name, file in listed.items()}
    except OSError as error:
        raise ProjectError(
            f"{error.filename} cannot be read for the hosted agent's zip: {error.strerror}. "
            f"To leave it out, name it in {IGNORE_FILE}."
        ) from None


def _excluded_documents(project: Project, names: Iterable[str]) -> set[str]:
    """What `exclude` keeps from a search must not reach Foundry this way."""
    agents = project.agents(project.names())
    folders = [folder for agent in agents for tool in agent.tools for folder in tool.folders()]
    prefixes = tuple(f"{folder.path}/" for folder in folders)
    inside = {name for name in names if name.startswith(prefixes) and not name.endswith(".py")}
    return inside - {document.path for folder in folders for document in folder.documents}


def _check_whole(files: dict[str, bytes], agents: list[Agent]) -> None:
    for name in ("pyproject.toml", *(agent.file.source.name for agent in agents)):
        if name not in files:
            raise ProjectError(
                f"{name}: a hosted agent needs it, but {IGNORE_FILE} or a .gitignore, here or in "
                f"a folder above, keeps it out of the zip. Write !{name} in {IGNORE_FILE} or, if "
                "the whole project is ignored, run `git init` in it."
            )


def _check_size(files: dict[str, Path]) -> None:
    sizes = {name: file.stat().st_size for name, file in files.items()}
    if sum(sizes.values()) > MAX_BYTES:
        largest = max(sizes, key=lambda name: sizes[name])
        raise ProjectError(
            f"A hosted agent's zip may have {MAX_BYTES // 10**6} MB, and the project has more. "
            f"Its largest file is {largest}. Name what the code does not need in {IGNORE_FILE}."
        )


def _runtime_files() -> Iterator[tuple[str, bytes]]:
    """This very runtime goes along as source, so Foundry's build needs only a package index."""
    for package in (Path(__file__).parents[1], Path(agent_bindings.__file__).parent):
        folder = package.resolve()
        for name, file in walk(folder, folder, f"{RUNTIME_FOLDER}/{package.name}"):
            yield name, file.read_bytes()


def _requirements(root: Path) -> bytes:
    try:
        done = subprocess.run(
            ["uv", *EXPORT.split()], cwd=root, capture_output=True, encoding="utf-8"
        )
    except OSError:
        message = "uv lists a hosted agent's requirements, and it is not on PATH."
        raise ProjectError(message) from None
    if done.returncode and "`hosted` is not defined" in done.stderr:
        raise ProjectError(
            "pyproject.toml: a hosted agent needs the extra `hosted`: "
            f"under [project.optional-dependencies], write {EXTRA}"
        )
    if done.returncode:
        said = " ".join(done.stderr.split())
        raise ProjectError(f"uv could not list the hosted agent's requirements: {said}")
    return done.stdout.encode()


def _refuse_secrets(project: Project, settings: Settings, files: dict[str, bytes]) -> None:
    secrets = [
        secret
        for secret in find_secrets(settings.values, settings.from_file, settings.secret_names)
        if secret.value not in project.local_settings.values()  # those are for the emulator
        and settings.masker.text(secret.value) != secret.value  # or else it is a plain word
    ]
    errors = [
        f"{name}: it holds the secret in {secret.setting}, and would go into a hosted agent's "
        f"zip. Take the secret out, or name the file in {IGNORE_FILE}."
        for name, content in files.items()
        for secret in secrets
        if any(secret.value.encode(encoding) in content for encoding in ("utf-8", "utf-16-le"))
    ]
    Problems(errors).raise_any()


def _variables(connection: Connection, agent: Agent) -> dict[str, str]:
    """The store, the settings that the agent's files name, and those that the project lists."""
    project = connection.project
    settings = connection.settings
    agents = project.with_delegates([agent])
    texts = [json.dumps(each.file.front.tools) for each in agents]
    if (project.root / "mcp.json").is_file():
        texts.append(read_text(project.root / "mcp.json", "mcp.json"))
    named = {"".join(groups).upper() for text in texts for groups in VARIABLE.findall(text)}
    variables = {
        name: settings.get(name)
        for name in sorted({STORE, *named, *project.local_apps})
        if settings.get(name)
        and name not in settings.masker.names
        and not name.startswith(RESERVED)
    }
    for name, text in read_config(project.root).hosted_settings.items():
        variables[name] = _listed_value(settings, name, text)
    _check_needs(connection, agents, variables)
    # Offline, a local app has an address only for as long as this command runs.
    return {name: value for name, value in variables.items() if name not in settings.local_apps}


def _listed_value(settings: Settings, name: str, text: str) -> str:
    place = f"pyproject.toml: {name} under {SETTINGS_TABLE}"
    if name.startswith(RESERVED):
        raise ProjectError(f"{place}: Foundry keeps such names for itself. Choose another.")
    if CONNECTION_KEY.fullmatch(text):
        return text
    value = settings.expand(text, place)
    holds_secret = find_secrets({name: value}, {}, settings.secret_names)
    if holds_secret or settings.masker.text(value) != value:
        raise ProjectError(
            f"{place} is a secret, and Foundry shows a hosted agent's settings in clear. Keep it "
            'in a connection of the project, and write "${{connections.NAME.credentials.KEY}}".'
        )
    return value


def _check_needs(connection: Connection, agents: list[Agent], variables: dict[str, str]) -> None:
    """Refuse now what would fail at the first question: a tool of the app that lacks a setting."""
    hosted = replace(connection.settings, values=variables, from_file={})
    for tool in [tool for agent in agents for tool in agent.tools]:
        if not tool.functions() and type(tool).open is Tool.open:  # Foundry runs it
            continue
        try:
            tool.check_settings(hosted, connection.on_azure)
        except UnsetSettingError as error:
            raise ProjectError(
                f"{agents[0].name} is hosted, and no secret or .env goes along. In Foundry it "
                f'would fail with "{error}" Give it that setting under {SETTINGS_TABLE} in '
                "pyproject.toml, as docs/hosted.md shows."
            ) from None
