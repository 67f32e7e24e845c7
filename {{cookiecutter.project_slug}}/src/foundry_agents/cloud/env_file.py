"""Write our keys into `.env`, and leave everything else in it as it is."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..errors import ProjectError
from ..settings import ENDPOINT, INSIGHTS, MODEL, TENANT, Settings, env_lines


def from_outputs(outputs: Mapping[str, str], apps: Mapping[str, str]) -> dict[str, str]:
    if lacking := [name for name in (ENDPOINT, MODEL) if not outputs.get(name)]:
        raise ProjectError(
            f"azd has no {' or '.join(lacking)}, so .env is unchanged. Run `azd provision` first, or pass "
            "--resource-group for an existing project, or --local."
        )
    return {name: outputs[name] for name in (ENDPOINT, MODEL, TENANT, INSIGHTS, *apps) if name in outputs}


def for_local(root: Path, apps: Mapping[str, str]) -> dict[str, str]:
    model = Settings(root).from_file.get(MODEL, "local-model")
    return {ENDPOINT: "local", MODEL: model, **dict.fromkeys([INSIGHTS, *apps], "")}


def write_env(root: Path, values: Mapping[str, str]) -> None:
    """Set each key, and remove those whose value is empty. Readers see the old file or the new, never a part."""
    Settings(root, values).endpoint()
    pending, text = dict(values), ""
    for line in env_lines(root):
        name, original = (line.key or "").upper(), line.original.string
        if name not in values or (line.value == pending.get(name) and pending.pop(name)):
            text += original
            continue
        # Blank lines above the setting and a comment after it come with it.
        lead = re.match(r"\s*(export\s+)?", original)
        tail = re.search(r"""\s+#[^"'\n]*$""", original.rstrip("\n"))
        if value := pending.pop(name, ""):
            text += f"{lead[0] if lead else ''}{name}={_quoted(value)}{tail[0] if tail else ''}\n"
        else:
            text += "\n" * (lead[0] if lead else "").count("\n") + (f"{tail[0].strip()}\n" if tail else "")
    text += "\n" * bool(text and not text.endswith("\n"))
    text += "".join(f"{name}={_quoted(value)}\n" for name, value in pending.items() if value)

    path = (root / ".env").resolve()
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".env.")  # only its owner can read it
    try:
        with os.fdopen(handle, "w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(handle)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w./:@-]+", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
