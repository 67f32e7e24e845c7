"""What `cruft update` makes of a pyproject.toml as people save it."""

import json

import pytest

from hooks.update import prepare_update

OLD = '[project]\nname = "a"\nneeds = ["x"]\n\n[tool.b]\nk = 1\n'
ANSWERS = {"project_slug": "a", "include_samples": "no"}


@pytest.fixture
def update(tmp_path, monkeypatch):
    """The user's file after an update in which the template needs `y` in place of `x`."""
    old, mine, new = (tmp_path / name for name in ("current_template", "mine", "new"))

    def run(saved, encoding="utf-8"):
        for folder, content in {old: OLD, new: OLD.replace('"x"', '"y"')}.items():
            folder.mkdir()
            (folder / "pyproject.toml").write_bytes(content.encode())
        mine.mkdir()
        (mine / "pyproject.toml").write_bytes(saved.encode(encoding))
        (mine / ".cruft.json").write_text(json.dumps({"context": {"cookiecutter": ANSWERS}}))
        monkeypatch.chdir(new)
        prepare_update(tmp_path / "template", mine, ANSWERS)
        return (new / "pyproject.toml").read_text("utf-8")

    return run


def test_a_byte_order_mark_and_crlf_lose_nothing(update):
    mine = OLD.replace("k = 1", "k = 2")
    assert update("\ufeff" + mine.replace("\n", "\r\n")) == mine.replace('"x"', '"y"')


@pytest.mark.parametrize(
    ("line", "commented"),
    [
        ('name = "a"', '# Why.\nname = "a"  # ours'),
        ("needs =", "# Ask Ann first.\nneeds ="),
        ("[tool.b]", "# About b.\n[tool.b]"),
        ("k = 1\n", "k = 1\n\n# [tool.c]\n# j = 3\n"),
    ],
)
def test_the_users_comments_stay(update, line, commented):
    mine = OLD.replace(line, commented)
    assert update(mine) == mine.replace('"x"', '"y"')


def test_a_file_with_an_error_is_refused(update):
    with pytest.raises(SystemExit, match=r"Nothing was updated.*line 2"):
        update(OLD.replace('"a"', '"a'))


def test_a_file_in_another_encoding_is_refused(update):
    with pytest.raises(SystemExit, match=r"Nothing was updated.*utf-8"):
        update(OLD, "utf-16")
