import json
import os
import re
import shutil
import sys
import tomllib
from fnmatch import fnmatch

import pytest
import yaml

from support.projects import REPO, Folder, commit, copy_template, generate

TEMPLATED = "{{cookiecutter.project_slug}}"

OWN_TO_EACH_PROJECT = ("foundry-project.id", ".cruft.json")


def common_files(root):
    files = Folder(root).files()
    return {name: data for name, data in files.items() if name not in OWN_TO_EACH_PROJECT}


@pytest.mark.slow
def test_every_source_gives_the_same_project(generated, tmp_path):
    source = copy_template(tmp_path / "modèle dir")
    archive = shutil.make_archive(tmp_path / "template", "zip", tmp_path, "modèle dir")
    clone = copy_template(tmp_path / "repo")
    commit(clone)
    for name, given in {
        "relative": "../modèle dir",
        "zip": archive,
        "git": f"git+{clone.root.as_uri()}",
    }.items():
        generate(given, tmp_path / name, "project_slug=acme")
        assert common_files(tmp_path / name / "acme") == common_files(generated.root), name
    assert {
        "infra/main.bicep",
        "scripts/smoke_test.py",
        "docs/README.md",
        ".env",
    } <= generated.files().keys()
    assert source.files() == {
        name: data for name, data in clone.files().items() if not name.startswith(".git/")
    }


@pytest.mark.slow
def test_source_is_copied_untouched(generated, template):
    rendered = {"README.md", "pyproject.toml", "azure.yaml"}
    for name, data in Folder(template.root / TEMPLATED).files().items():
        assert (generated.root.joinpath(name).read_bytes() == data) == (name not in rendered), name
    # Windows allows 260, with the user's own folders.
    assert max(len(name) for name in template.files()) < 110


def test_no_copy_pattern_matches_a_folder(template):
    """Cookiecutter deletes such a folder before it copies, with whatever the user had in it."""
    patterns = json.loads(template.read("cookiecutter.json"))["_copy_without_render"]
    root = template.root / TEMPLATED
    folders = [path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_dir()]
    assert folders
    assert [folder for folder in folders for pattern in patterns if fnmatch(folder, pattern)] == []


@pytest.mark.slow
def test_prompts(template, tmp_path):
    answers = "Café Bots\n\nMine\nSweden Central\ngpt-5.2\nYes\nNo\n"
    command = [sys.executable, "-m", "cookiecutter", template.root]
    shown = Folder(tmp_path).run(*command, input=answers).stdout
    assert "It needs no Azure account" in shown
    assert "skipped, as you asked" in shown
    assert "cd cafe-bots\n  uv run scripts/smoke_test.py" in shown
    made = Folder(tmp_path / "cafe-bots")
    assert made.read(".env") == "FOUNDRY_PROJECT_ENDPOINT=local\nFOUNDRY_MODEL_NAME=gpt-5.2\n"
    parameters = json.loads(made.read("infra/main.parameters.json"))["parameters"]
    assert parameters["modelName"]["value"] == "${AZURE_MODEL_NAME=gpt-5.2}"
    assert parameters["modelVersion"]["value"] == "${AZURE_MODEL_VERSION}"
    assert "default: 'swedencentral'" in made.read("infra/main.bicep")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "slug"),
    [
        ('Zoë\'s "best" \\ bots 🚀', "zoe-s-best-bots"),
        ("2027", "2027"),
        ("🚀", "my-agents"),
        ("Агенты", "agenty"),
        ("OpenAI", "openai-agents"),
        ("Foundry Agents", "my-foundry-agents"),
        ("Foundry emulator", "foundry-emulator-agents"),
        ("CON", "con-agents"),
        ("Customer support and returns desk for Europe", "customer-support-and-returns"),
    ],
)
def test_awkward_answers_give_valid_files(template, tmp_path, name, slug):
    description = f'{name} """ \\n foundry-agents-project ${{HOME}}'
    generate(template.root, tmp_path, f"project_name={name}", f"description={description}")
    made = Folder(tmp_path / slug)
    project = tomllib.loads(made.read("pyproject.toml"))
    assert (project["project"]["name"], project["project"]["description"]) == (slug, description)
    assert yaml.safe_load(made.read("azure.yaml"))["name"] == slug
    assert made.read("README.md").startswith(f"# {name}\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "answer",
    [
        *(f"project_slug={slug}" for slug in ("a/b", "../up", "", "My_Bots", "click", "x" * 33)),
        "project_slug=foundry-agents",
        "project_slug=foundry-emulator",
        "include_samples=some",
        "description=two\nlines",
        "model_name=a b",
        "azure_location=$(x)",
        "run_smoke_test=maybe",
    ],
)
def test_a_bad_answer_is_named_and_makes_nothing(template, tmp_path, answer):
    refusal = generate(template.root, tmp_path / "out", answer, status=1).stderr
    assert refusal.startswith(f"Nothing was generated.\n{answer.partition('=')[0]} ")
    assert [path.name for path in tmp_path.rglob("*")] == ["out"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-f"], ["-f", "-s"]])
def test_an_existing_project_is_left_alone(generated, template, flags):
    generated.write("agents/umbrella.agent.md", "Mine")
    before = generated.files()
    generate(template.root, generated.root.parent, "project_slug=acme", *flags, status=1)
    assert generated.files() == before


@pytest.mark.slow
def test_with_the_hooks_off_no_folder_is_deleted(generated, template):
    generated.write("agents/own.agent.md", "Mine")
    flags = ["-f", "--accept-hooks", "no"]
    generate(template.root, generated.root.parent, "project_slug=acme", *flags)
    assert generated.read("agents/own.agent.md") == "Mine"


@pytest.mark.slow
def test_a_developers_files_stay_behind(generated, tmp_path):
    used = copy_template(tmp_path / "used")
    for name in (
        ".foundry/emulator.db",
        "tools/__pycache__/x.pyc",
        ".mypy_cache/3.11/x",
        ".pytest_cache/v/x",
        "uv.lock",
    ):
        used.write(f"{TEMPLATED}/{name}", "{{ broken")
    used.write("scripts/__pycache__/x.pyc", "x")
    used.write("infra/.env", "SECRET=1")
    generate(used.root, tmp_path / "a", "project_slug=acme")
    assert common_files(tmp_path / "a/acme") == common_files(generated.root)
    for name in (".env", "api/.env.local", ".venv/pyvenv.cfg"):
        path = used.write(f"{TEMPLATED}/{name}", "SECRET=1")
        assert "Move it out of the template" in generate(used.root, tmp_path / "b", status=1).stderr
        assert not any((tmp_path / "b").iterdir())
        path.unlink()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({"UV": "", "PATH": ""}, "uv is not installed"),
        ({"UV": sys.executable}, "The install failed"),
    ],
)
def test_the_project_survives_without_a_working_uv(template, tmp_path, env, said):
    shown = generate(template.root, tmp_path, "run_smoke_test=yes", env=env).stdout
    assert said in shown
    assert "uv run scripts/smoke_test.py" in shown
    assert (tmp_path / "my-foundry-agents/.env").exists()


@pytest.mark.slow
def test_the_project_survives_a_failed_smoke_test(tmp_path):
    broken = copy_template(tmp_path / "broken")
    broken.edit(f"{TEMPLATED}/knowledge/cities/london.md", "Thimble", "Other")
    shown = generate(broken.root, tmp_path / "out", "run_smoke_test=yes").stdout
    assert "The smoke test failed" in shown
    assert (tmp_path / "out/my-foundry-agents/pyproject.toml").exists()


@pytest.mark.slow
def test_each_project_has_an_identity_that_git_keeps(generated, template, tmp_path):
    generate(template.root, tmp_path / "other", "project_slug=acme")
    identity = generated.read("foundry-project.id")
    assert re.fullmatch(r"[0-9a-f]{32}\n", identity)
    assert identity != Folder(tmp_path / "other/acme").read("foundry-project.id")
    commit(generated)
    assert "foundry-project.id" in generated.run("git", "ls-files").stdout.splitlines()


@pytest.mark.slow
def test_git_ignores_copies_of_env_and_diffs_skip_vendor(generated):
    copies = [".env", "prod.env", ".env~", ".envrc", ".env.bak", "api/.env", ".env copy"]
    copies += ["prod.env.bak", "prod.env~", "#.env#", ".env.swp", "Copy of .env"]
    for name in [*copies, ".env.example", "tools/environment.py"]:
        generated.write(name, "KEY=1")
    commit(generated)
    tracked = set(generated.run("git", "ls-files").stdout.splitlines())
    assert tracked.isdisjoint(copies)
    assert {".env.example", "tools/environment.py"} <= tracked
    generated.write("vendor/foundry-agents/README.md", "A changed line")
    diff = generated.run("git", "diff").stdout
    assert "vendor/foundry-agents/README.md" in diff
    assert "A changed line" not in diff


@pytest.mark.slow
def test_users_own_under_1000_lines_of_python(generated):
    lines = 0
    for name, data in generated.files().items():
        if name.endswith(".py") and not name.startswith(("vendor/", "docs/", "infra/")):
            lines += data.count(b"\n")
    assert 0 < lines < 1000
    assert not list(generated.root.glob("vendor/*/tests"))


@pytest.mark.slow
def test_without_samples_nothing_of_them_is_left(tmp_path):
    source = copy_template(tmp_path / "source")
    source.write(f"{TEMPLATED}/tools/later_sample.py", "")
    source.write(f"{TEMPLATED}/later_samples/data.csv", "")
    generate(source.root, tmp_path, "project_slug=bare", "include_samples=No")
    made = Folder(tmp_path / "bare")
    shared = ("vendor/", "docs/", "infra/", "scripts/", ".")
    assert {name for name in made.files() if not name.startswith(shared)} == {
        "README.md",
        "agents/assistant.agent.md",
        "azure.yaml",
        "checks/assistant.yaml",
        "foundry-project.id",
        "host.json",
        "pyproject.toml",
        "tests/conftest.py",
        "tests/test_project.py",
        "tests/test_protocol.py",
        "tools/__init__.py",
    }
    declared = made.read("pyproject.toml").partition("constraint-dependencies")[0]
    assert not re.search("weather|connexion|fastapi|sample", declared, re.IGNORECASE)
    assert not re.search("umbrella|weather|samples/", made.read("README.md"))
    assert list(yaml.safe_load(made.read("azure.yaml"))["services"]) == ["agents", "chat"]
    assert "DEPLOY_API=false" in made.read("infra/main.parameters.json")
    assert "1 of 1 passed" in made.cli("smoke_test").output


def pins_of(folder):
    settings = tomllib.loads(Folder(folder).read("pyproject.toml"))
    return set(settings["tool"]["uv"]["constraint-dependencies"])


def test_the_pins_agree():
    ours = pins_of(REPO)
    theirs = pins_of(REPO / TEMPLATED)
    api = (REPO / TEMPLATED / "api/requirements.txt").read_text(encoding="utf-8").splitlines()
    assert len(theirs) > 100
    assert theirs <= ours
    assert {line.partition(" ;")[0] for line in api} <= {pin.partition(" ;")[0] for pin in ours}


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_env_is_private(generated):
    assert (generated.root / ".env").stat().st_mode & 0o077 == 0
