"""The lines of a .gitignore mean what they mean to git."""

import itertools
import os
import random
import shutil
import subprocess

import pytest

from foundry_agents.releases.ignore_files import IgnoreFiles

FOLDERS = ["", "app/", "app/a/", "app/b/", "app/a/b/", "app/a/a/", "app/b/app/"]
NAMES = ["x.md", "y.md", "x.csv", "#1", "!x", "x y", "[x]"]
PARTS = ["a", "b", "*", "**", "*.md", "x.*", "?.csv", "[xy].md", "[^x].md", "[!x]*", "x y"]
PARTS += [r"\#1", "#1", r"\!x", r"\[x\]", r"x\ y"]


def random_line(chance, folder):
    parts = chance.choices(PARTS, k=chance.choice([1, 1, 1, 2, 3]))
    start = chance.choice(["", "", "/", "" if folder else "app/"])
    return (
        chance.choice(["", "", "!"]) + start + "/".join(parts) + chance.choice(["", "", "/", " "])
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git"), reason="git is not on PATH")
def test_the_same_files_are_left_out_as_git_leaves_out(tmp_path):
    def git(*arguments):
        command = ["git", "-c", f"core.excludesFile={os.devnull}", *arguments]
        return subprocess.check_output(command, cwd=tmp_path / "app", text=True)

    files = [folder + name for folder, name in itertools.product(FOLDERS[1:], NAMES)]
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    names = {file.removeprefix("app/") for file in files}
    git("init", "--quiet", "..")
    chance = random.Random(1)
    for _ in range(30):
        written = {folder: [random_line(chance, folder) for _ in range(3)] for folder in FOLDERS}
        written[""].append("!/app/")  # a project counts even where git ignores its folder
        for folder, lines in written.items():
            (tmp_path / folder / ".gitignore").write_text("\n".join(lines))
        listed = git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
        ours = IgnoreFiles(tmp_path / "app")
        left_out = {name for name in names if ours.leaves_out(name, tmp_path / "app" / name)}
        assert left_out == names - set(listed), written


def test_a_folder_with_a_decomposed_accent_has_its_gitignore_read(tmp_path):
    folder = tmp_path / "cafe\u0301"
    folder.mkdir()
    (folder / ".gitignore").write_bytes(b"\xef\xbb\xbfstaff.csv\r\n")
    assert IgnoreFiles(tmp_path).leaves_out("caf\u00e9/staff.csv", folder / "staff.csv")
