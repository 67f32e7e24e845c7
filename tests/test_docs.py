"""A new user's path: the README, the generated project's own checks, and the manual."""

import asyncio
import json
import re
import runpy
import shlex
import sys
import textwrap
from contextlib import chdir

import azure.functions as func
import pytest
import yaml

from foundry_agents.cli import main
from support import documents
from support.projects import REPO, SCRIPTS, TEMPLATED, Folder, commit, copy_template, generate

DOCS = REPO / "docs"
PAGES = [REPO / "README.md", TEMPLATED / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.fixture(scope="module")
def installed(template, tmp_path_factory):
    into = tmp_path_factory.mktemp("installed")
    shown = generate(template.root, into, "run_smoke_test=yes").stdout
    return Folder(into / "my-foundry-agents"), shown


@pytest.mark.slow
def test_the_readme_shows_the_real_output(installed):
    def timeless(text):
        return re.sub(r" +\d+\.\d+ s", "", text)

    assert timeless(installed[1]) == timeless(blocks(REPO / "README.md", "text")[0])


def run_the_workflow(project):
    """Run the steps of the generated CI."""
    (job,) = yaml.safe_load(project.read(".github/workflows/checks.yml"))["jobs"].values()
    steps = [step for step in job["steps"] if "!=" not in step.get("if", "")]  # no recordings
    commands = [step["run"] for step in steps if "run" in step]
    assert len(commands) >= 5
    for command in commands:
        project.run(*command.split())


def fresh_clone(project, target):
    """What a teammate or CI gets."""
    commit(project)
    project.run("git", "clone", "-q", ".", target)
    assert not (target / ".env").exists()
    return Folder(target)


@pytest.mark.slow
def test_a_fresh_clone_passes_the_readmes_commands_and_its_workflow(installed, tmp_path):
    clone = fresh_clone(installed[0], tmp_path / "clone")
    smoke_test, ask, *_ = blocks(clone.root / "README.md", "sh")[0].splitlines()
    assert "Target: local" in clone.run(*shlex.split(smoke_test)).stdout
    assert "Sunny, 25" in clone.run(*shlex.split(ask)).stdout
    refusal = clone.run("uv", "run", "agents", "ask", "umbrella", "Hello", status=2).stderr
    assert "write_env.py --local" in refusal
    run_the_workflow(clone)


@pytest.mark.slow
def test_the_linter_and_the_type_checker_see_the_users_code_and_not_vendor(installed):
    project = installed[0]
    names = ["tools/wrong.py", "vendor/foundry-agents/src/foundry_agents/wrong.py"]
    paths = [project.write(name, 'import os\nnumber: int = "text"\n') for name in names]
    try:
        for command in (["ruff", "check"], ["mypy"]):
            shown = project.run("uv", "run", "--group", "lint", *command, status=1).stdout
            assert "wrong.py" in shown
            assert "vendor" not in shown
    finally:
        for path in paths:
            path.unlink()


@pytest.mark.slow
def test_any_script_can_import_tools(installed):
    installed[0].write(".foundry/script.py", "import tools.trip")
    installed[0].run("uv", "run", ".foundry/script.py")


@pytest.mark.slow
def test_each_sample_runs(installed):
    expected = {
        "function_tool": "Sunny, 25",
        "file_search": "Source: knowledge/cities/london.md",
        "openapi_tool": "Rainy, 22",
        "multi_tool": "Used weather_get_weather",
        "pipeline": "user_id='U-4817'",
        "structured_output": "Leave the jacket.",
        "code_interpreter": "16475",
        "attachment": "QX-7294",
        "delegation": "ask_umbrella fetch_weather",
        "approval": "TOUR-",
        "as_user": "TRIP-9046",
        "web_search": "333 metres",
        "ai_search": "09:35",
        "fastapi_app": "",  # it only defines an app, which test_chat_api.py serves
    }
    assert {path.stem for path in installed[0].root.glob("samples/*.py")} == expected.keys()
    for name, text in expected.items():
        assert text in installed[0].run("uv", "run", f"samples/{name}.py").stdout


@pytest.mark.slow
def test_the_tour_has_no_outputs_and_runs(installed):
    project = installed[0]

    def outputs_in(name):
        cells = json.loads(project.read(name))["cells"]
        return [json.dumps(cell["outputs"]) for cell in cells if cell.get("outputs")]

    assert not outputs_in("samples/tour.ipynb")
    execute = ["jupyter", "execute", "--output", "executed", "samples/tour.ipynb"]
    project.run("uv", "run", "--group", "notebook", *execute)
    outputs = outputs_in("samples/executed.ipynb")
    assert "TripPlan(user_id='U-4817'" in outputs[-2]
    assert "Rainy, 22" in outputs[-1]


@pytest.mark.slow
def test_the_manuals_examples_run(installed):
    project = installed[0]
    for page in ("python.md", "functions.md", "serving.md"):
        project.write(".foundry/example.py", blocks(DOCS / page, "python")[0])
        assert "Rainy, 22" in project.run("uv", "run", ".foundry/example.py").stdout
    project.write(".foundry/test_example.py", blocks(DOCS / "testing.md", "python")[0])
    assert "3 passed" in project.run("uv", "run", "pytest", ".foundry/test_example.py").stdout
    project.write("checks/example.yaml", blocks(DOCS / "checks.md", "yaml")[0])
    for page in ("checks.md", "troubleshooting.md"):
        for line in "".join(blocks(DOCS / page, "sh")).splitlines():
            project.run(*shlex.split(line))


@pytest.mark.slow
def test_the_python_pages_later_examples_run_inside_its_first(samples):
    first, *later = blocks(DOCS / "python.md", "python")
    inside = textwrap.indent("".join(later), " " * 8)
    samples.write("example.py", first.replace("\n\n\nasyncio.run", f"\n{inside}\nasyncio.run"))
    shown = samples.run(sys.executable, "example.py", env={"PYTHONPATH": "api"}).stdout
    assert "['completed', 'completed', 'completed']" in shown
    assert "\n[completed]" in shown


@pytest.mark.slow
def test_the_examples_of_injected_faults_pass(samples):
    samples.write("test_example.py", "".join(blocks(DOCS / "faults.md", "python")))
    assert "2 passed" in samples.run(sys.executable, "-m", "pytest", "test_example.py").stdout


@pytest.mark.slow
def test_a_stranger_builds_a_support_desk_from_a_git_url(tmp_path):
    source = copy_template(tmp_path / "source")
    commit(source)
    page = DOCS / "your-own-agents.md"
    answers = blocks(page, "console")[0].splitlines()[0].partition("TEMPLATE_URL")[2].split()
    generate(f"git+{source.root.as_uri()}", tmp_path, *answers, "run_smoke_test=yes")
    desk = Folder(tmp_path / "desk")
    desk.write(
        "knowledge/support/returns.pdf",
        documents.pdf("Damaged goods may be returned within 45 days."),
    )

    shown = ""
    first_versions = {}
    steps = re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for before, language, code in steps:
        named = re.findall("`(.*?)`", before)
        if language == "sh":
            shown += "".join(desk.run(*shlex.split(line)).stdout for line in code.splitlines())
        elif before.startswith("Add to"):
            file, heading = named
            desk.edit(file, f"{heading}\n", f"{heading}\n{code}")
        elif language != "console":
            desk.write(named[0], code)
            first_versions.setdefault(named[0], code)
    assert '"amount": 75' in shown
    assert "4 of 4 passed" in shown
    assert "1 got worse" in shown
    assert "45 days" in shown.rpartition("Release 1 is served")[2]
    desk.write("agents/support.agent.md", first_versions["agents/support.agent.md"])
    with chdir(desk.root):
        route = runpy.run_path("function_app.py")["app"].get_functions()[0].get_user_function()
    request = func.HttpRequest("POST", "/", body=b'{"question": "Can goods be returned?"}')
    assert b"45 days" in asyncio.run(route(request)).get_body()
    run_the_workflow(fresh_clone(desk, tmp_path / "clone"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(REPO).as_posix())
def test_commands_parse_and_links_lead_somewhere(page, monkeypatch):
    monkeypatch.chdir(TEMPLATED)
    text = page.read_text("utf-8")
    for line in re.findall(r"uv run ((?:agents|scripts/)[^`\n]*)", text):
        program, *arguments = shlex.split(line, comments=True)
        if program == "agents":
            main.commands[arguments[0]].make_context(program, arguments[1:])
        elif (name := program.removeprefix("scripts/").removesuffix(".py")) in SCRIPTS:
            SCRIPTS[name].make_context(program, arguments)
        assert program == "agents" or (REPO / program).exists()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = (REPO if page.parent == TEMPLATED else page.parent) / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
