import gc
import os
import re
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import httpx2
import pytest
from hypothesis import settings

from support.azure_double import Azure
from support.projects import LOCAL_ENV, REPO, TEMPLATED, Folder, copy_template, generate

GUARD = Path(__file__).parent / "tests" / "support" / "guard"
runpy.run_path(str(GUARD / "sitecustomize.py"))

SETTINGS = re.compile(
    r"FOUNDRY_|AZURE_(?!REFERENCE|SDK_SAMPLES)|WEATHER_|APPLICATIONINSIGHTS|OTEL_|IDENTITY_"
    r"|AzureWebJobs|VIRTUAL_ENV|UV_PROJECT_ENVIRONMENT|PYTHONDONTWRITEBYTECODE"
)
for name in list(os.environ):
    if SETTINGS.match(name):
        del os.environ[name]
os.environ |= {
    "PYTHONPATH": str(GUARD),
    "FOUNDRY_EMULATOR_EMBEDDINGS": "off",
    "ORT_DISABLE_TELEMETRY": "1",
}
# Child processes start three times as fast with bytecode, and this keeps it out of the template.
os.environ.setdefault(
    "PYTHONPYCACHEPREFIX", str(Path(tempfile.gettempdir(), "foundry-agents-bytecode"))
)

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=50)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=150)
settings.load_profile("quick")


def pytest_collection_modifyitems(config, items):
    """Slow tests run when `-m` chooses them, or when their file is named."""
    if config.option.markexpr:
        return
    named = {Path(argument.partition("::")[0]).resolve() for argument in config.args}
    slow = {item for item in items if item.get_closest_marker("slow") and item.path not in named}
    config.hook.pytest_deselected(items=list(slow))
    items[:] = [item for item in items if item not in slow]


def pytest_collection_finish():
    """Spare the garbage collector from searching all that was imported, time after time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def isolated():
    """Tests set variables, and their projects add to the path."""
    path, environ = list(sys.path), dict(os.environ)
    yield
    sys.path[:] = path
    os.environ.clear()
    os.environ.update(environ)


@pytest.fixture(scope="session", autouse=True)
def cookiecutter_home(tmp_path_factory):
    home = Folder(tmp_path_factory.mktemp("cookiecutter"))
    config = {
        "cookiecutters_dir": str(home.root / "clones"),
        "replay_dir": str(home.root / "replay"),
    }
    os.environ["COOKIECUTTER_CONFIG"] = str(home.write("config.json", config))


@pytest.fixture
def project_root(tmp_path):
    (tmp_path / "project" / "agents").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def project(project_root):
    """An empty project, called shop."""
    folder = Folder(project_root)
    folder.write("pyproject.toml", '[project]\nname = "shop"\n')
    folder.write(".env", LOCAL_ENV)
    return folder


@pytest.fixture
def samples(project):
    """The sample project."""
    left_out = shutil.ignore_patterns(".[!f]*", ".foundry", "src", "__pycache__", "uv.lock")
    shutil.copytree(TEMPLATED, project.root, ignore=left_out, dirs_exist_ok=True)
    shutil.copytree(REPO / "infra", project.root / "infra")
    return project


@pytest.fixture
def wired(project, agents):
    """The project's commands use the `agents` fixture's emulator."""
    project.write(".env", "".join(f"{name}={value}\n" for name, value in agents.settings.items()))
    return project


@pytest.fixture
def http(agents):
    options = {
        "headers": {"Authorization": "Bearer test"},
        "params": {"api-version": "v1"},
        "trust_env": False,
    }
    with httpx2.Client(
        base_url=agents.settings["FOUNDRY_PROJECT_ENDPOINT"], timeout=60, **options
    ) as client:
        yield client


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    return copy_template(tmp_path_factory.mktemp("template"))


@pytest.fixture
def generated(template, tmp_path):
    """A generated project, not yet installed."""
    generate(template.root, tmp_path / "out", "project_slug=acme")
    return Folder(tmp_path / "out" / "acme")


@pytest.fixture
def azure(tmp_path, monkeypatch):
    if os.name == "nt":
        pytest.skip("the azd double is started by a shell script")
    double = Azure(tmp_path / "azure")
    os.environ.update(double.env)
    double.trust_in_this_process(monkeypatch)
    with double.server:
        yield double
    writes = [one.url.path for one in double.server.seen if one.method not in ("GET", "HEAD")]
    assert all(path.endswith("/connections/app-insights") for path in writes)
