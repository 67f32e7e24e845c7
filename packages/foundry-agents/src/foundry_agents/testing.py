"""A pytest plugin for testing your agents on the emulator. docs/testing.md shows how to use it."""

import asyncio
import re
import shlex
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from foundry_emulator import Call, Commentary, Emulator, Refusal, ScriptedModel, Server
from foundry_emulator.app import create_app
from foundry_emulator.emulator import PROJECT_PATH
from foundry_emulator.models.scripted import Turn

from .config import read_config
from .errors import ProjectError
from .project import Project
from .recordings.files import file_of_test
from .recordings.model import REPLAY_MISS, RecordedModel
from .recordings.prompts import Varies
from .results import Caller, PipelineResult, Result
from .settings import ENDPOINT, MODEL, OFFLINE_DATA, offline_folder, read_settings

if TYPE_CHECKING:
    from .session import Foundry

__all__ = ["Agents", "Call", "Caller", "Commentary", "Refusal"]

T = TypeVar("T")

PASSED = pytest.StashKey[bool]()
KEPT_SETTINGS = (
    "FOUNDRY_CONNECTION_",
    "FOUNDRY_EMULATOR_DEPLOYMENTS",
    "FOUNDRY_EMULATOR_EMBEDDINGS",
)


class Agents:
    """The project's agents on an empty emulator. It never reaches Azure, whatever `.env` says."""

    def __init__(self, root: Path, state: Path, model: Mapping[str, str] | None = None) -> None:
        from .client.local import sign_in  # it loads the SDK, which pytest need not wait for

        settings = _emulator_settings(root) | dict(model or {})
        self.root = root
        self.emulator = Emulator(state, settings, sign_in(root))
        self.emulator.store.db.sync_to_disk(False)
        self.faults = self.emulator.faults
        self.server = Server(create_app(self.emulator))
        self.settings = {ENDPOINT: self.server.url + PROJECT_PATH, MODEL: settings[MODEL]}
        self.scripts: list[ScriptedModel] = []

    def script(self, *turns: Turn) -> ScriptedModel:
        """Have the model play these turns. The test fails if it is asked for more, or fewer."""
        model = ScriptedModel(*turns)
        self.emulator.model = model
        self.scripts.append(model)
        return model

    def session(self, **options: Any) -> "Foundry":
        """For async tests: `async with agents.session() as foundry`."""
        from .session import Foundry

        return Foundry(self.root, local=True, settings=self.settings, **options)

    def ask(self, agent: str, question: str, **options: Any) -> Result:
        """`Foundry.ask`, for a test that is not async."""
        return self._run(lambda foundry: foundry.ask(agent, question, **options))

    def pipeline(self, question: str, agents: Sequence[str], **options: Any) -> PipelineResult:
        """`Foundry.pipeline`, for a test that is not async."""
        return self._run(lambda foundry: foundry.pipeline(question, agents, **options))

    def resume(self, conversation: str, **options: Any) -> Result | PipelineResult:
        """`Foundry.resume`, for a test that is not async."""
        return self._run(lambda foundry: foundry.resume(conversation, **options))

    def _run(self, request: Callable[["Foundry"], Awaitable[T]]) -> T:
        async def in_session() -> T:
            async with self.session() as foundry:
                return await request(foundry)

        return asyncio.run(in_session())


def _emulator_settings(root: Path) -> dict[str, str]:
    committed = read_config(root).local_settings if (root / "pyproject.toml").exists() else {}
    values = {**committed, **read_settings(root).values}
    kept = {name: value for name, value in values.items() if name.startswith(KEPT_SETTINGS)}
    return kept | {MODEL: "test-model", OFFLINE_DATA: str(offline_folder(root, values))}


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add --record."""
    help = "ask a real model in the tests marked `recorded`, and keep its turns in recordings/"
    parser.addoption("--record", action="store_true", help=help)


def pytest_configure(config: pytest.Config) -> None:
    """Add the mark `recorded`."""
    config.addinivalue_line("markers", "recorded(varies=[]): a real model's recording answers")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """While a test is recorded, it may reach a model that is not on this machine."""
    if config.getoption("--record") and config.pluginmanager.has_plugin("socket"):
        for item in items:
            if item.get_closest_marker("recorded"):
                item.add_marker(pytest.mark.enable_socket)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Note that a test passed, as only then is its recording kept."""
    yield
    item.stash[PASSED] = True


@pytest.fixture
def project_root(pytestconfig: pytest.Config) -> Path:
    """Override this to test agents in another folder."""
    return pytestconfig.rootpath


@pytest.fixture
def agents(
    project_root: Path, tmp_path_factory: pytest.TempPathFactory, request: pytest.FixtureRequest
) -> Iterator[Agents]:
    """The project's agents, on an emulator that lasts for one test."""
    mark = request.node.get_closest_marker("recorded")
    records = bool(mark and request.config.getoption("--record"))
    model = _model_to_record(project_root) if records else None
    harness = Agents(project_root, tmp_path_factory.mktemp("emulator"), model)
    recording = None
    if mark:
        recording = _use_recording(harness, request.node.nodeid, records, *mark.args, **mark.kwargs)
    with harness.server:
        yield harness
    harness.emulator.close()
    for script in harness.scripts:
        script.verify()
    if recording:
        _verify(recording)
        if records and request.node.stash.get(PASSED, False):
            recording.save()


def _model_to_record(root: Path) -> dict[str, str]:
    from .client.local import model_to_record

    try:
        return model_to_record(Project(root))
    except ProjectError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _use_recording(harness: Agents, test: str, records: bool, varies: Varies = ()) -> RecordedModel:
    emulator = harness.emulator
    settings = read_settings(harness.root, harness.settings)
    if isinstance(varies, str | re.Pattern):
        varies = [varies]
    real = emulator.model if records else None
    recording = RecordedModel(file_of_test(harness.root, test), varies, settings, real)
    emulator.model = recording
    emulator.make_search_repeatable()
    return recording


def _verify(recording: RecordedModel) -> None:
    """Fail a test that did not notice what went wrong, and tell one that did what to do."""
    if recording.miss:
        command = shlex.join(["uv", "run", "pytest", recording.file.case, "--record"])
        advice = f"If that is as it should be, record it: {command}"
        pytest.fail(f"{REPLAY_MISS}: {recording.miss}\n{advice}", pytrace=False)
    if recording.failure:
        pytest.fail(f"Not recorded. {recording.failure.message}", pytrace=False)
