"""Write our keys into `.env`, and leave everything else in it as it is.

python-dotenv parses the file and replaces it in one step. Its `set_key` is not used, as that drops
the comment after a setting and the blank lines above it.
"""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv.main import rewrite
from dotenv.parser import Binding, parse_stream

from ..errors import ProjectError
from ..settings import (
    ENDPOINT,
    INSIGHTS,
    LOCAL_MODEL,
    MODEL,
    STORE,
    TENANT,
    env_lines,
    read_settings,
)

UNUSED = "# not used while local: "
OF_ONE_PROJECT = (STORE, INSIGHTS)  # never kept for later, when the project may be another
OPT_INS = ("ENABLE_WEB_SEARCH", "ENABLE_AI_SEARCH")  # set with azd, but read from .env


def from_outputs(outputs: Mapping[str, str], apps: Mapping[str, str]) -> dict[str, str]:
    """The settings for Azure, out of the values of the azd environment."""
    lacking = [name for name in (ENDPOINT, MODEL) if not outputs.get(name)]
    if lacking:
        raise ProjectError(
            f"azd has no {' or '.join(lacking)}, so .env is unchanged. Run `uv run azd up` first, "
            "or pass --resource-group for an existing project, or --local."
        )
    wanted = [ENDPOINT, MODEL, TENANT, INSIGHTS, *apps, *OPT_INS]
    values = {name: outputs[name] for name in wanted if name in outputs}
    return values | {STORE: outputs.get(STORE, "")}


def for_local(root: Path, apps: Mapping[str, str]) -> dict[str, str]:
    """The settings for the emulator."""
    model = read_settings(root).from_file.get(MODEL, LOCAL_MODEL)
    return {ENDPOINT: "local", MODEL: model, **dict.fromkeys([STORE, INSIGHTS, *apps], "")}


def write_env(root: Path, values: Mapping[str, str]) -> None:
    """Set each key, and unset those whose value is empty. No reader sees half of the change."""
    is_local = read_settings(root, values).endpoint() == "local"
    lines = env_lines(root)
    if not is_local:
        lines = _parse(_with_addresses_restored(lines))
    text = _merge(lines, values)
    path = root / ".env"
    with rewrite(path, encoding="utf-8", follow_symlinks=True) as (_, new_file):
        new_file.write(text)
        new_file.flush()
        os.fsync(new_file.fileno())
    path.chmod(0o600)


def _merge(lines: list[Binding], values: Mapping[str, str]) -> str:
    text = ""
    last = {_name(line): line for line in lines}  # where a name is given twice, this one counts
    for line in lines:
        name = _name(line)
        if name not in values:
            text += line.original.string
        elif line is last[name]:
            text += _with_value(line, values[name])
        else:
            text += _without_setting(line)
    if text and not text.endswith("\n"):
        text += "\n"
    for name, value in values.items():
        if value and name not in last:
            text += f"{name}={_quoted(value)}\n"
    return text


def _with_value(line: Binding, value: str) -> str:
    if value and value == line.value:
        return line.original.string
    if value:
        return f"{_space_before(line)}{_setting(line, value)}\n"
    if line.value and _name(line) not in OF_ONE_PROJECT:
        # Only the user may know an app's address, so it is kept for the way back to Azure.
        return f"{_space_before(line)}{UNUSED}{_setting(line, line.value)}\n"
    return _without_setting(line)


def _with_addresses_restored(lines: list[Binding]) -> str:
    """The text, with the settings that working offline turned into comments."""
    present = {_name(line) for line in lines}
    text = ""
    for line in lines:
        original = line.original.string
        if not original.lstrip().startswith(UNUSED):
            text += original
            continue
        restored = _parse(original.replace(UNUSED, "", 1))
        if len(restored) != 1 or not restored[0].value:  # someone has edited the comment
            text += original
        elif _name(restored[0]) in present:
            text += _without_setting(restored[0])
        else:
            text += restored[0].original.string
    return text


def _setting(line: Binding, value: str) -> str:
    setting = f"{_name(line)}={_quoted(value)}{_comment(line)}"
    if line.original.string.split()[0] == "export":
        return f"export {setting}"
    return setting


def _without_setting(line: Binding) -> str:
    comment = _comment(line).lstrip()
    if comment:
        return f"{_space_before(line)}{comment}\n"
    return _space_before(line).rstrip(" \t")


def _comment(line: Binding) -> str:
    """The comment after a setting, which starts at the first `#` that the value does not need."""
    text = line.original.string.strip()
    for mark in re.finditer(r"(?<![ \t])([ \t]*)#", text):
        before = _parse(text[: mark.start()])[0]
        if not before.error and before.value == line.value:
            return f"{mark[1] or ' '}#{text[mark.end() :]}"
    return ""


def _space_before(line: Binding) -> str:
    """The blank lines and the indent that the parser hands over with a line."""
    original = line.original.string
    return original.removesuffix(original.lstrip())


def _name(line: Binding) -> str:
    return (line.key or "").upper()


def _parse(text: str) -> list[Binding]:
    return list(parse_stream(io.StringIO(text)))


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w./:@-]+", value):
        return value
    escaped = value.replace("\\", "\\\\")
    if "\n" in value:  # it stays on one line, so that it can become a comment
        return '"' + escaped.replace('"', '\\"').replace("\n", "\\n") + '"'
    return "'" + escaped.replace("'", "\\'") + "'"
