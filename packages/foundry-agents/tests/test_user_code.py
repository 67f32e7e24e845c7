"""Each project gets its own modules, whatever else the process has imported."""

import sys

import pytest

from foundry_agents.user_code import import_object, reload_changed
from support.projects import Folder

SHOP = """
import helpers
import tools.names
from tools import names
from tools.names import NAME

from . import names as relative


class Bill: ...


def who():
    import tools.late as late

    return {NAME, names.NAME, tools.names.NAME, relative.NAME, helpers.NAME, late.NAME}
"""
START = """
from pathlib import Path
from foundry_agents.user_code import import_object

def load(name, reference="tools.shop:who"):
    return import_object(Path.cwd().parent / name, reference)
"""


def make(tmp_path, name, is_package=True):
    folder = Folder(tmp_path / name)
    folder.write("tools/shop.py", SHOP)
    for module in ("tools/names.py", "tools/late.py", "helpers.py"):
        folder.write(module, f"NAME = {name!r}\n")
    if is_package:
        folder.write("tools/__init__.py", "")
    return folder


def run(folder, script):
    folder.write("main.py", START + script)
    return folder.run(sys.executable, "main.py").stdout.strip()


@pytest.mark.slow
@pytest.mark.parametrize("is_package", [True, False])
def test_two_projects_each_get_their_own(tmp_path, is_package):
    make(tmp_path, "a", is_package)
    make(tmp_path, "b", is_package)
    script = "a, b = load('a'), load('b')\nprint(b(), a(), load('a') is a, load('b') is b)"
    assert run(Folder(tmp_path / "host"), script) == "{'b'} {'a'} True True"


@pytest.mark.slow
@pytest.mark.parametrize("first", ["", "import tools.names"])
@pytest.mark.parametrize("is_package", [True, False])
def test_an_app_keeps_its_own_tools(tmp_path, first, is_package):
    make(tmp_path, "a")
    script = f"{first}\nprint(load('a')())\nfrom tools.shop import who\nprint(who())"
    assert run(make(tmp_path, "host", is_package), script).split() == ["{'a'}", "{'host'}"]


@pytest.mark.slow
@pytest.mark.parametrize("first", ["", "import tools.shop"])
@pytest.mark.parametrize("where", ["a", "elsewhere"])
def test_a_script_gets_the_same_classes(tmp_path, first, where):
    make(tmp_path, "a")
    if first and where != "a":
        first = f"import sys\nsys.path.insert(0, '../a')\n{first}"
    script = f"{first}\nBill = load('a', 'tools.shop:Bill')\nimport tools.shop\n"
    assert run(Folder(tmp_path / where), script + "print(Bill is tools.shop.Bill)") == "True"


def test_a_folder_without_code_hides_no_installed_package(project):
    project.write("yaml/notes.md", "x")
    project.write("tools/a.py", "from yaml import safe_load")
    assert import_object(project.root, "tools.a:safe_load")("1") == 1


def test_an_error_names_the_module_as_the_user_knows_it(project):
    project.write("json/a.py", "\nimport json.missing")
    with pytest.raises(ValueError, match=r"No module named 'json.missing' \(a.py, line 2\)"):
        import_object(project.root, "json.a:x")


@pytest.mark.parametrize("module", ["tools/names.py", "tools/late.py", "helpers.py"])
def test_edited_code_is_imported_again(tmp_path, module):
    project = make(tmp_path, "a")
    assert not reload_changed(project.root)
    who = import_object(project.root, "tools.shop:who")
    assert who() == {"a"}
    project.write("unused.py", "")
    assert not reload_changed(project.root)
    assert import_object(project.root, "tools.shop:who") is who
    project.edit(module, "'a'", "'b'")
    assert reload_changed(project.root)
    assert import_object(project.root, "tools.shop:who")() == {"a", "b"}
