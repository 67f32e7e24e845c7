"""`skill: NAME` puts a skill's description in the prompt. Two functions read the rest."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from pydantic import ConfigDict, Field

from ..errors import Problems, suggest
from ..folders import portable, walk
from ..parsing.files import Markdown, StrictModel, read_text, split_front_matter
from .base import LoadContext, LocalTool, Tool
from .functions import function_tool

MAX_FILE_BYTES = 200_000
INTRODUCTION = "You have these skills. When one fits the request, call load_skill and follow it."


class SkillFront(StrictModel):
    """What a run needs of a SKILL.md. Other programs add keys, and none of them matters here."""

    model_config = ConfigDict(extra="ignore")

    description: str = Field(min_length=1)


class NamedSkillFront(SkillFront):
    """What the Agent Skills format requires."""

    name: str


@dataclass(frozen=True)
class Skill:
    """One skill. Its folder's name identifies it."""

    folder: Path
    description: str
    body: str
    notes: tuple[str, ...]


class SkillEntry(StrictModel):
    """`- skill: NAME`"""

    skill: str


@dataclass(frozen=True)
class SkillTool(Tool):
    """All of an agent's skills share two functions. No script is ever run."""

    kind = "skill"
    Entry = SkillEntry

    skills: dict[str, Skill]

    @classmethod
    def load(cls, entry: SkillEntry, context: LoadContext) -> Self:
        found = [skill.path for skill in context.capabilities().skills]
        folders = [folder for folder in found if folder.name == entry.skill]
        if not folders:
            advice = suggest(entry.skill, [folder.name for folder in found])
            raise ValueError(f"there is no skill in skills/ called {entry.skill!r}. {advice}")
        if len(folders) > 1:
            raise ValueError(f"two folders in skills/ are called {entry.skill!r}. Rename one.")
        markdown = _read(context.root, folders[0])
        front = markdown.front.validate(SkillFront, markdown.front.data or {})
        description = " ".join(front.description.split())
        skill = Skill(folders[0].resolve(), description, markdown.body.strip(), markdown.notes)
        return cls({entry.skill: skill})

    @classmethod
    def combine(cls, tools: list[Self]) -> list[Self]:
        return [cls({name: skill for tool in tools for name, skill in tool.skills.items()})]

    def functions(self) -> Sequence[LocalTool]:
        return self._functions

    def instructions(self) -> str:
        listed = [f"- {name}: {skill.description}" for name, skill in self.skills.items()]
        return "\n".join(["", "", INTRODUCTION, *listed])

    def notes(self) -> list[str]:
        return [note for skill in self.skills.values() for note in skill.notes]

    def load_skill(self, name: str) -> str:
        """Load a skill's instructions."""
        return self._find(name).body

    def read_skill_resource(self, name: str, path: str) -> str:
        """Read a text file that a loaded skill mentions, by its path inside the skill."""
        folder = self._find(name).folder
        files = _files(folder)
        found = _name_among(files, _plain_path(path)) or _name_among(files, _link_target(path))
        if not found:
            raise LookupError(f"The skill {name} has no file {path!r}.")
        return read_text(files[found], path, MAX_FILE_BYTES)

    def _find(self, name: str) -> Skill:
        if name not in self.skills:
            known = ", ".join(self.skills)
            raise LookupError(f"There is no skill {name!r}. The skills are {known}.")
        return self.skills[name]

    @cached_property
    def _functions(self) -> list[LocalTool]:
        names = {"name": {"type": "string", "enum": list(self.skills)}}
        functions = []
        for method in (self.load_skill, self.read_skill_resource):
            function = function_tool(method, method.__name__, self.kind)
            properties = function.parameters["properties"] | names
            parameters = function.parameters | {"properties": properties}
            functions.append(replace(function, parameters=parameters))
        return functions


def check_skills(root: Path, folders: list[Path]) -> None:
    """Hold each skill to the Agent Skills format, which asks for more than a run needs."""
    problems = Problems()
    seen = set()
    for folder in folders:
        with problems.gather():
            markdown = _read(root, folder)
            problems += _broken_links(root, folder, markdown.body)
            source = markdown.front
            front = source.validate(NamedSkillFront, source.data or {})
            if front.name != folder.name or front.name in seen:
                rule = "the name must be its folder's, and no other skill's."
                problems.append(f"{source.place('name')}: {rule}")
            seen.add(front.name)
    problems.raise_any()


def _broken_links(root: Path, folder: Path, body: str) -> Iterator[str]:
    """Links to files that the skill lacks, and paths that only work where case is ignored."""
    from markdown_it import MarkdownIt

    files = _files(folder.resolve())
    place = Path(os.path.relpath(folder, root)).as_posix()
    inline = [token for block in MarkdownIt().parse(body) for token in block.children or []]
    links = [str(token.attrs["href"]) for token in inline if token.type == "link_open"]
    linked = [_link_target(link) for link in links if not re.match(r"[a-zA-Z][\w+.-]+:|[#/]", link)]
    mentioned = [_plain_path(path) for path in re.findall(r"[\w./-]+/[\w.-]*\w", body)]
    for path in dict.fromkeys([*linked, *mentioned]):
        found = _name_among(files, path)
        is_folder = any(name.startswith(f"{path}/") for name in files)
        if found and found != path:
            yield f"{place}: SKILL.md names {path}, but the file is {found}. Use its letter case."
        elif not found and path in linked and not is_folder:
            yield f"{place}: SKILL.md links to {path}, and the skill has no such file."


def _files(folder: Path) -> dict[str, Path]:
    """What a model may read, by path. Nothing outside the folder is among it, nor hidden."""
    return {name.removeprefix("/"): file for name, file in walk(folder, folder, "")}


def _name_among(names: Collection[str], path: str) -> str | None:
    """The name that a path means. Letter case decides between two, the same on every system."""
    if path in names:
        return path
    return next((name for name in sorted(names) if name.casefold() == path.casefold()), None)


def _plain_path(path: str) -> str:
    return posixpath.normpath(portable(path).replace("\\", "/"))


def _link_target(link: str) -> str:
    return _plain_path(unquote(link.partition("#")[0]))


def _read(root: Path, folder: Path) -> Markdown:
    file = next(file for file in folder.iterdir() if file.name.lower() == "skill.md")
    name = Path(os.path.relpath(file, root)).as_posix()
    return split_front_matter(name, read_text(file, name, MAX_FILE_BYTES))
