"""What the page lists of a project: agents, suggested questions, errors and the target."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path, PurePath

from ..checks.cases import Case, read_cases
from ..client.connection import load_settings
from ..environment import environment
from ..errors import Problems
from ..json_values import Json
from ..masking import Masker, SecretNames, find_secrets
from ..project import Project
from ..project.agent import Agent
from ..settings import MODEL, is_loopback
from ..user_code import reload_changed

NOT_THE_USERS = ("__pycache__", "node_modules", "vendor", "venv")

Stamps = dict[PurePath, tuple[int, int]]  # the time and size of each file, by its path


class Overview:
    """The page asks for it often, so it is made again only when a file has changed."""

    def __init__(self, project: Project, local: bool) -> None:
        self._project = project
        self._local = local
        self._masker = Masker(find_secrets(environment(), {}, SecretNames()))
        self._at_start = _stamps(project.root)
        self._stamps: Stamps | None = None
        self._described: Json = {}

    async def current(self) -> Json:
        """The project as its files are now."""
        stamps = await asyncio.to_thread(_stamps, self._project.root)
        if stamps != self._stamps:
            self._described = self._describe(stamps)
            self._stamps = stamps
        return self._described

    def _describe(self, stamps: Stamps) -> Json:
        errors = Problems()
        reload_changed(self._project.root)
        target = ""
        model = ""
        with errors.gather():
            self._project = Project(self._project.root)
            settings = load_settings(self._project, self._local)
            settings.share()
            self._masker = settings.masker
            endpoint = settings.endpoint()
            target = "local" if endpoint == "local" or is_loopback(endpoint) else "azure"
            model = settings.get(MODEL)

        names = self._project.names()
        agents = [self._agent(name, errors) for name in names]
        cases, errors_of_checks = read_cases(self._project.root)
        errors += [*self._project.misplaced(), *errors_of_checks]
        if target == "local":
            errors += self._outdated_apps(stamps)
        return {
            "name": self._project.slug,
            "target": target,
            "model": model,
            "agents": agents,
            "suggestions": [self._suggestion(c) for c in cases if set(c.agents) <= set(names)],
            "errors": [self._masker.error(message) for message in dict.fromkeys(errors)],
        }

    def _agent(self, name: str, errors: Problems) -> Json:
        shown: Json = {"name": name, "description": "", "tools": [], "for": [], "broken": True}
        with errors.gather():
            agent = self._project.agent(name)
            shown["description"] = self._masker.text(agent.file.front.description or "")
            shown |= definition_of(agent, self._masker)
            shown["broken"] = False
        return shown

    def _suggestion(self, case: Case) -> Json:
        first = case.all_turns[0]
        caller = first.caller or case.caller
        return {
            "agents": case.agents,
            "question": self._masker.text(first.ask.strip()),
            "caller": caller.id if caller else "",
            "groups": caller.groups if caller else [],
            "attach": first.attach,
        }

    def _outdated_apps(self, stamps: Stamps) -> list[str]:
        """A local app is a running server, so unlike a function it cannot be loaded again."""
        edited = [path for path, stamp in stamps.items() if self._at_start.get(path) != stamp]
        outdated = []
        for name, reference in self._project.local_apps.items():
            module = reference.partition(":")[0].split(".")
            # The package `tools` also holds functions, which are no part of the app.
            own = module[-1] if module[0] == "tools" else module[0]
            if any(path.suffix == ".py" and own in path.with_suffix("").parts for path in edited):
                advice = "Restart the playground to run its new code."
                outdated.append(f"The local app {name} has been edited. {advice}")
        return outdated


def definition_of(agent: Agent, masker: Masker) -> Json:
    """What an agent is told, which tools it has, and which groups it is for."""
    return {
        "instructions": masker.text(agent.instructions.strip()),
        "tools": [
            {"kind": tool.kind, "names": [name for name in tool.names() if name != tool.kind]}
            for tool in agent.tools
        ],
        "for": agent.audience.lists,
    }


def _stamps(root: Path) -> Stamps:
    stamps: Stamps = {}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [n for n in subfolders if not n.startswith(".") and n not in NOT_THE_USERS]
        for name in names:
            file = Path(folder, name)
            with suppress(OSError):  # an editor may be replacing it just now
                status = file.stat()
                stamps[file.relative_to(root)] = (status.st_mtime_ns, status.st_size)
    return stamps
