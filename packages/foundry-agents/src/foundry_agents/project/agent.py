"""An agent as a value: its file, with every tool loaded and checked."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_json

from agent_bindings import AgentCapabilities

from ..errors import Problems, RunError
from ..json_values import Json
from ..parsing.files import StrictModel
from ..parsing.schemas import describe, parse_strict, strict_schema
from ..results import Caller
from ..settings import Settings
from ..tools.base import LoadContext, Tool
from ..tools.delegate import DelegateTool
from ..tools.documents import Folder
from ..tools.file_search import FileSearchTool
from ..tools.mcp import McpEntry
from ..tools.registry import TOOLS, class_of
from ..tools.skills import SkillEntry
from ..tools.toolbox import name_problems
from ..user_code import import_object
from .agent_file import AgentFile


@dataclass(frozen=True)
class Audience:
    """Who may ask an agent. A file and a release may each have a `for`, and all of them count."""

    lists: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, lists: Iterable[Sequence[str] | None]) -> Self:
        """None stands for a file or a release with no `for`."""
        return cls(tuple(tuple(groups) for groups in lists if groups is not None))

    def includes(self, caller: Caller | None) -> bool:
        """Whether the caller is in a group of each list."""
        if caller is None:
            return not self.lists
        return all(any(map(caller.is_in, groups)) for groups in self.lists)


@dataclass(frozen=True)
class AgentListing:
    """What a front end shows of an agent before anyone asks it."""

    name: str
    title: str
    description: str
    takes_tables: bool
    audience: Audience

    def is_for(self, caller: Caller | None) -> bool:
        """Whether this caller may ask it."""
        return self.audience.includes(caller)


@dataclass(frozen=True)
class Output:
    """An agent's `output`. With no model, any JSON object will do."""

    format: Json
    model: type[BaseModel] | None

    def parse(self, text: str) -> Any:
        """The answer as an instance of the model, or as a dict."""
        try:
            if self.model is None:
                return TypeAdapter(Json).validate_json(text)
            answer = parse_strict(self.model, text)
            to_json(answer, serialize_unknown=True)  # a computed field runs only when it is shown
        except ValidationError as error:
            raise RunError(
                "invalid_output", f"The answer does not fit the output: {describe(error)}"
            ) from None
        except Exception as error:  # pydantic lets most errors of the user's own code through
            reason = f"{type(error).__name__}: {error}"
            raise RunError("invalid_output", f"The output's own code failed: {reason}") from None
        return answer


def load_output(root: Path, reference: str) -> Output:
    """Load `json`, or a pydantic model that is named as `module:Class`."""
    if reference.lower() == "json":
        return Output(_format("Output", {"type": "object"}, strict=False), None)
    model = import_object(root, reference)
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise ValueError(f"{reference} is not a pydantic model. `output` takes one, or `json`.")
    name = re.sub(r"[^A-Za-z0-9_-]", "_", model.__name__)[:64]
    return Output(_format(name, strict_schema(model), strict=True), model)


def _format(name: str, schema: Json, strict: bool) -> Json:
    return {"type": "json_schema", "name": name, "schema": schema, "strict": strict}


@dataclass(frozen=True)
class Agent:
    """An agent that is ready to run. It holds nothing live, so it can be kept and shared."""

    file: AgentFile
    remote_name: str
    instructions: str
    tools: tuple[Tool, ...]
    output: Output | None
    audience: Audience

    @property
    def name(self) -> str:
        """The name of its file, without `.agent.md`."""
        return self.file.name

    @property
    def folder(self) -> Folder | None:
        """The documents that it searches."""
        return next((t.folder for t in self.tools if isinstance(t, FileSearchTool)), None)

    @property
    def delegates(self) -> list[str]:
        """The agents that it has as tools."""
        return [tool.agent for tool in self.tools if isinstance(tool, DelegateTool)]

    @property
    def max_output_tokens(self) -> int | None:
        """The most tokens that one response may have."""
        return self.file.front.max_output_tokens

    def is_for(self, caller: Caller | None) -> bool:
        """Whether this caller may ask it."""
        return self.audience.includes(caller)

    def tool_names(self) -> list[str]:
        """The names of its calls, as far as they are known offline."""
        return [name for tool in self.tools for name in tool.names()]

    def check_settings(self, settings: Settings, on_azure: bool) -> None:
        """Raise ProjectError if a setting that one of its tools needs is unset or unusable."""
        for tool in self.tools:
            tool.check_settings(settings, on_azure)


def load_agent(file: AgentFile, remote_name: str, context: LoadContext) -> Agent:
    """Load every tool and the output model. All errors are raised together."""
    problems = Problems()
    entries = _entries(file, context)
    tools: list[Tool] = []
    for kind in TOOLS:
        own = [(place, entry) for place, entry in entries if class_of(entry) is kind]
        loaded = []
        for place, entry in own:
            with problems.gather(place):
                loaded.append(kind.load(entry, replace(context, place=place)))
        if loaded:
            with problems.gather(place):
                tools += kind.combine(loaded)

    output = None
    if file.front.output:
        with problems.gather(file.source.place("output")):
            output = load_output(context.root, file.front.output)

    instructions = file.instructions + "".join(tool.instructions() for tool in tools)
    agent = Agent(
        file, remote_name, instructions, tuple(tools), output, Audience.of([file.front.groups])
    )
    problems += name_problems(agent.tool_names(), context.place)
    problems.raise_any()
    return agent


def as_template(instructions: str) -> tuple[str, Json]:
    """The `instructions` and `structured_inputs` of a definition whose model reads this very text.

    Foundry takes instructions for a Handlebars template, and documents no way to escape `{{`.
    So such braces become the default value of an input, which it puts back.
    """
    names: dict[str, str] = {}

    def placeholder(signs: re.Match[str]) -> str:
        if "{{" not in signs[0]:
            return signs[0]
        name = names.setdefault(signs[0], f"braces_{len(names) + 1}")
        return "{{" + name + "}}"

    # A brace or a backslash beside a placeholder would change its meaning, so it goes along.
    template = re.sub(r"[\\{}]+", placeholder, instructions)
    inputs = {
        name: {"required": False, "default_value": signs, "schema": {"type": "string"}}
        for signs, name in names.items()
    }
    return template, inputs


def default_entries(capabilities: AgentCapabilities) -> list[StrictModel]:
    """What an agent with no `tools` key gets: every skill and MCP server."""
    skills = [SkillEntry(skill=skill.path.name) for skill in capabilities.skills]
    servers = [McpEntry(mcp=server.name) for server in capabilities.mcp_servers]
    return [*skills, *servers]


def _entries(file: AgentFile, context: LoadContext) -> list[tuple[str, StrictModel]]:
    """The agent's entries, each with its place."""
    if file.tools is None:
        return [(context.place, entry) for entry in default_entries(context.capabilities())]
    return [
        (file.source.place("tools", number), entry) for number, (_, entry) in enumerate(file.tools)
    ]
