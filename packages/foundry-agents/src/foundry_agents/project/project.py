"""A project's folder: its name, its agents, and the skills and servers that they may use."""

import re
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import agent_bindings
from agent_bindings import AgentCapabilities

from ..config import read_config, read_identity
from ..environment import environment
from ..errors import Problems, ProjectError, suggest
from ..tools.base import LoadContext, Outline
from .agent import Agent, default_entries, load_agent
from .agent_file import AgentFile, parse_agent

MAX_REMOTE_NAME = 63
HOSTED_SUFFIX = "-hosted"


def find_root() -> Path:
    """The Function App's root, or the project around the working directory or the script."""
    if environment().get("AZUREWEBJOBSSCRIPTROOT"):
        return agent_bindings.resolve_root()
    for start in (Path.cwd(), Path(sys.argv[0]).absolute().parent):
        for folder in (start, *start.parents):
            if (folder / "agents").is_dir() and (folder / "pyproject.toml").is_file():
                return folder.resolve()
    return agent_bindings.resolve_root()


class Project:
    """The files under one root. They are read when asked for, so an edit takes effect at once."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root).resolve() if root else find_root()
        config = read_config(self.root)
        self.slug = config.slug
        self.local_apps = config.local_apps
        self.local_settings = config.local_settings
        self.daily_tokens_per_caller = config.daily_tokens_per_caller
        self.chat_agents = config.chat_agents

    @property
    def identity(self) -> str | None:
        """What tells this project from others with the same slug."""
        return read_identity(self.root)

    @property
    def capabilities(self) -> AgentCapabilities:
        """Every skill and MCP server."""
        try:
            return agent_bindings.discover_capabilities(self.root)
        except (OSError, ValueError) as error:
            raise ProjectError(*str(error).splitlines()) from None

    def names(self) -> list[str]:
        """The names of the agents."""
        return agent_bindings.agent_names(self.root)

    def misplaced(self) -> list[str]:
        """Signs that an agent is there but is not found, and would be taken for a removed one."""
        if not self.names() and not (self.root / "agents").is_dir():
            advice = "Run this in the project, or restore the folder."
            return [f"agents: there is no such folder in {self.root}. {advice}"]
        problems = []
        for file in sorted(self.root.glob("agents/**/*")):
            name = file.name.lower()
            looks_like_one = re.fullmatch(r"(?!\.|readme\.md).*\.(md|markdown|agent|md\.txt)", name)
            is_one = file.parent == self.root / "agents" and name.endswith(".agent.md")
            if looks_like_one and not is_one:
                path = file.relative_to(self.root).as_posix()
                advice = "An agent's file is agents/NAME.agent.md."
                problems.append(f"{path}:1: not found as an agent. {advice}")
        return problems

    def remote_name(self, name: str) -> str:
        """What a released agent is called in Foundry."""
        remote = f"{self.slug}-{name}"
        is_legal = re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?", name)
        if not is_legal or len(remote) > MAX_REMOTE_NAME:
            room = MAX_REMOTE_NAME - len(self.slug) - 1
            raise ProjectError(
                f"{name!r} cannot be an agent's name in Foundry. Use at most {room} letters "
                "(a to z), digits and inner hyphens."
            )
        return remote

    def agent_file(self, name: str) -> AgentFile:
        """An agent's file, parsed. None of its tools is loaded."""
        try:
            path = agent_bindings.find_agent(self.root, name).relative_to(self.root)
            return parse_agent(name, path.as_posix(), agent_bindings.read_agent(self.root, name))
        except FileNotFoundError as error:
            raise ProjectError(f"{error} {suggest(name, self.names())}") from None
        except (OSError, ValueError) as error:
            raise ProjectError(str(error)) from None

    def tool_entries(self, file: AgentFile) -> list[Any]:
        """A file's `tools` as JSON. With no such key, that is all that the project has now."""
        if file.front.tools is not None:
            return file.front.tools
        entries = default_entries(self.capabilities)
        return [entry.model_dump(mode="json", exclude_unset=True) for entry in entries]

    def load(self, file: AgentFile, capabilities: AgentCapabilities | None = None) -> Agent:
        """Load a parsed file. Without `capabilities`, it may use all that the project has."""
        context = LoadContext(
            root=self.root,
            agent=file.name,
            place=file.source.place("tools"),
            capabilities=cache(lambda: capabilities or self.capabilities),
            outline=self._outline,
        )
        if file.front.hosted:
            self._check_hosted_name(file)
        return load_agent(file, self.remote_name(file.name), context)

    def agent(self, name: str) -> Agent:
        """One agent, as its file is now."""
        return self.load(self.agent_file(name))

    def agents(self, names: Iterable[str]) -> list[Agent]:
        """Several agents. The errors of all of them are raised together."""
        problems = Problems()
        agents = []
        for name in names:
            with problems.gather():
                agents.append(self.agent(name))
        problems.raise_any()
        return agents

    def with_delegates(self, agents: Iterable[Agent]) -> list[Agent]:
        """These agents, and all that they reach by delegating."""
        found = {agent.name: agent for agent in agents}
        waiting = list(found.values())
        while waiting:
            for name in waiting.pop().delegates:
                if name not in found:
                    found[name] = self.agent(name)
                    waiting.append(found[name])
        return list(found.values())

    def _check_hosted_name(self, file: AgentFile) -> None:
        name = file.name + HOSTED_SUFFIX
        needs = f"{file.source.place('hosted')}: its hosted agent is called {self.slug}-{name}"
        if len(f"{self.slug}-{name}") > MAX_REMOTE_NAME:
            limit = f"Foundry allows {MAX_REMOTE_NAME} characters"
            raise ProjectError(f"{needs}, and {limit}. Give the file a shorter name.")
        if name in self.names():
            raise ProjectError(f"{needs}, and so is the agent {name}. Rename one of the files.")

    def _outline(self, name: str) -> Outline:
        if name not in self.names():
            raise ValueError(f"there is no agent {name!r}. {suggest(name, self.names())}")
        file = self.agent_file(name)
        return Outline(file.front.description or "", [entry for _, entry in file.tools or ()])
