"""`agents check`: find every error that can be found without a connection."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import Problems, ProjectError, UnsetSettingError
from ..parsing.files import inside, read_text
from ..project import Project
from ..project.agent import Agent
from ..settings import ENDPOINT, is_loopback, read_settings
from ..tools.documents import BINARY, Document, Folder
from ..tools.skills import check_skills
from ..user_code import import_object
from .cases import YAML_SUFFIXES, Case, files_in, read_cases, unused_files
from .tool_names import misnamed_calls

IGNORE_FILE = ".funcignore"


@dataclass(frozen=True)
class Inspection:
    """What is wrong with a project's files, and what its agents leave out."""

    errors: list[str]
    notes: list[str]
    agents: dict[str, Agent]  # those that could be loaded


def find_errors(project: Project) -> list[str]:
    """Every error, each with its place."""
    return inspect(project).errors


def inspect(project: Project) -> Inspection:
    """Load everything that a run or a check would."""
    errors = Problems()
    agents = {}
    with errors.gather():
        read_settings(project.root).share(but=project.local_apps)  # modules read them on import
    for name in project.names():
        with errors.gather():
            agents[name] = project.agent(name)
    errors += project.misplaced()
    for name, reference in project.local_apps.items():
        with errors.gather(f"pyproject.toml: the local app {name}"):
            import_object(project.root, reference)
    with errors.gather():
        check_skills(project.root, [skill.path for skill in project.capabilities.skills])
    notes: list[str] = []
    with errors.gather():
        unusable, notes = _check_settings(project, agents)
        errors += unusable
    tools = [(name, tool) for name, agent in agents.items() for tool in agent.tools]
    folders = list(dict.fromkeys(folder for _, tool in tools for folder in tool.folders()))
    errors += _document_errors(folders)

    cases, case_errors = read_cases(project.root, project.names())
    errors += case_errors
    errors += missing_from_cases(project, agents, cases)

    notes += [f"{name}: {note}" for name, tool in tools for note in tool.notes()]
    notes += [note for agent in agents.values() for note in agent.file.notes]
    notes += [note for folder in folders for note in folder.content_notes()]
    notes += _unread_checks(project.root, cases)
    with errors.gather():
        notes += _undeployed_files(project.root, agents)
    return Inspection(tidy(project, errors), tidy(project, notes), agents)


def missing_from_cases(project: Project, agents: dict[str, Agent], cases: list[Case]) -> list[str]:
    """An error for each tool or attachment that a case names and that does not exist."""
    errors = Problems()
    for case in cases:
        for path in case.attachments:
            with errors.gather(case.place):
                inside(project.root, path)
        if agents.keys() >= set(case.agents):
            with suppress(ProjectError):  # a delegate that cannot load has its own error
                involved = project.with_delegates(agents[name] for name in case.agents)
                errors += misnamed_calls(case, involved)
    return errors


def _unread_checks(root: Path, cases: list[Case]) -> Iterator[str]:
    others = [
        path for path in files_in(root / "checks") if path.suffix.lower() not in YAML_SUFFIXES
    ]
    for path in unused_files(root, others, cases):
        name = path.relative_to(root).as_posix()
        yield f"{name}: not read, as checks are YAML. A table of questions belongs in evals/."


def _undeployed_files(root: Path, agents: dict[str, Agent]) -> Iterator[str]:
    """What an agent finds here, and would not find in the Function App."""
    if not (root / IGNORE_FILE).is_file():
        return
    from pathspec import GitIgnoreSpec

    rules = GitIgnoreSpec.from_lines(read_text(root / IGNORE_FILE, IGNORE_FILE).splitlines())
    for name, agent in agents.items():
        for path in filter(rules.match_file, _paths_of(agent)):
            yield f"{name}: needs {path}, which {IGNORE_FILE} leaves out of the Function App."


def _paths_of(agent: Agent) -> Iterator[str]:
    """What an agent's file names, from the project's root. A folder ends in a slash."""
    yield from (f"{folder.path}/" for tool in agent.tools for folder in tool.folders())
    references = [agent.file.front.output or ""]
    for kind, entry in agent.file.tools or ():
        if kind == "function":
            references.append(getattr(entry, kind))
        elif kind == "openapi":
            yield getattr(entry, kind).replace("\\", "/")
        approval = getattr(entry, "approval", None)
        references += approval.references if approval else []
    for reference in references:
        if ":" in reference:
            yield reference.partition(":")[0].replace(".", "/") + ".py"


def _check_settings(project: Project, agents: dict[str, Agent]) -> tuple[list[str], list[str]]:
    """The errors in the tools' settings, and a note on each that is unset, as in a fresh clone."""
    settings = read_settings(project.root)
    endpoint = settings.endpoint() if settings.get(ENDPOINT) else "local"
    on_azure = endpoint != "local" and not is_loopback(endpoint)
    if not on_azure:
        offline = dict.fromkeys(project.local_apps, "http://127.0.0.1") | project.local_settings
        defaults = {name: value for name, value in offline.items() if not settings.get(name)}
        settings = read_settings(project.root, defaults)
    errors = Problems()
    notes = []
    for name, agent in agents.items():
        for tool in agent.tools:
            try:
                tool.check_settings(settings, on_azure)
            except UnsetSettingError as error:
                notes += [f"{name} cannot run yet: {message}" for message in error.messages]
            except ProjectError as error:
                errors += error.messages
    return errors, notes


def _document_errors(folders: list[Folder]) -> list[str]:
    errors = Problems()
    for document in dict.fromkeys(document for folder in folders for document in folder.documents):
        with errors.gather(document.path):
            _check_document(document)
    return errors


def _check_document(document: Document) -> None:
    content = document.content()
    if not document.searchable or document.extension not in BINARY:
        return
    try:
        from foundry_emulator.extract import extract
    except ImportError:  # without the emulator, only Foundry can tell
        return
    try:
        extract(f"file{document.extension}", content)
    except ValueError as error:
        raise ValueError(f"cannot be indexed: {error}.") from error


def tidy(project: Project, lines: list[str]) -> list[str]:
    """Each line once, and with no secret that it quotes from a user's file or module."""
    with suppress(ProjectError):  # an unreadable .env is among the errors
        lines = list(map(read_settings(project.root).masker.error, lines))
    return list(dict.fromkeys(lines))
