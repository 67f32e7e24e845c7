"""Files that are attached to a question, and files that an agent made. No request is sent here."""

import itertools
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..errors import AttachmentError
from ..json_values import Json
from ..project.agent import Agent

MAX_BYTES = 50_000_000  # for one question
MAX_IMAGE_BYTES = 15_000_000  # as Base64, just under the length that an image's URL may have
MAX_NAME_BYTES = 240  # leaves room for a number, where a system allows 255
MAX_FILES = 100  # for one question
FOR_THE_MODEL = (".gif", ".jpeg", ".jpg", ".pdf", ".png", ".webp")
# By how the content starts, since a picture is often saved under another picture's extension.
MEDIA_TYPES = {
    "image/gif": re.compile(rb"GIF8"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/png": re.compile(rb"\x89PNG"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "application/pdf": re.compile(rb".{0,1024}?%PDF-", re.DOTALL),
}
TABLES = (".csv", ".xlsx", ".json", ".xml", ".txt")
# What some system refuses in a name, what controls a terminal, and what reverses the text after it.
UNSAFE = re.compile(r'[<>:"|?*\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]')
WINDOWS_DEVICE = re.compile(
    r"(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE
)


@dataclass(frozen=True)
class Attachment:
    """A file that has been read and checked."""

    path: Path
    name: str
    content: bytes
    media_type: str | None  # None for a table


def read_attachments(paths: Sequence[Path], agent: Agent) -> list[Attachment]:
    """Read the files. One that the agent cannot use is refused before anything is sent."""
    if len(paths) > MAX_FILES:
        raise AttachmentError(f"A question may have {MAX_FILES} attachments.")
    attachments = []
    room = MAX_BYTES
    for path in dict.fromkeys(paths):
        _check_type(path, agent)
        content = _read(path, room)
        room -= len(content)
        media_type = _media_type(path, content)
        if media_type and media_type.startswith("image/") and len(content) > MAX_IMAGE_BYTES:
            raise AttachmentError(f"{path}: an image may have {MAX_IMAGE_BYTES:,} bytes.")
        # The name goes into a request, and becomes that of a file in the container.
        name = safe_name(path.stem) + path.suffix
        attachments.append(Attachment(path, name, content, media_type))
    check_room_for_tables(attachments, agent, already_attached=0)
    return attachments


def is_table(path: Path) -> bool:
    """Whether the file is for the code interpreter, and not for the model itself."""
    return path.suffix.lower() in TABLES


def table_slots(agent: Agent) -> list[str]:
    """The agent's structured inputs that each take the id of an attached table."""
    return [slot for tool in agent.tools for slot in tool.attachment_slots()]


def check_room_for_tables(
    attachments: Sequence[Attachment], agent: Agent, already_attached: int
) -> None:
    """Raise AttachmentError if the conversation would have more tables than the agent has slots."""
    tables = [attachment for attachment in attachments if not attachment.media_type]
    if tables and already_attached + len(tables) > len(table_slots(agent)):
        raise AttachmentError(f"A conversation may have {len(table_slots(agent))} tables attached.")


def message_part(attachment: Attachment) -> Json:
    """An image or a PDF as a part of the user's message."""
    data = f"data:{attachment.media_type};base64,{b64encode(attachment.content).decode()}"
    if attachment.media_type == "application/pdf":
        return {"type": "input_file", "filename": attachment.name, "file_data": data}
    return {"type": "input_image", "image_url": data, "detail": "auto"}


def safe_name(given: str) -> str:
    """A plain file name that is legal on every system, and is not hidden."""
    name = re.split(r"[/\\]", given)[-1]
    name = UNSAFE.sub("_", name).lstrip(" .-").rstrip(" .") or "file"
    if len(name.encode()) > MAX_NAME_BYTES:
        suffix = PurePosixPath(name).suffix[:10]
        room = MAX_NAME_BYTES - len(suffix.encode())
        name = (name.encode()[:room].decode(errors="ignore") + suffix).rstrip(" .")
    if WINDOWS_DEVICE.match(name):
        return f"_{name}"
    return name


def save(folder: Path, name: str, content: bytes) -> Path:
    """Write under the name, or the first free NAME-2, NAME-3. No file is overwritten."""
    folder.mkdir(parents=True, exist_ok=True)
    first = folder / safe_name(name)
    path = first
    for number in itertools.count(2):
        try:
            with path.open("xb") as file:
                file.write(content)
            break
        except FileExistsError:
            path = first.with_stem(f"{first.stem}-{number}")
    return path


def _check_type(path: Path, agent: Agent) -> None:
    suffix = path.suffix.lower()
    if suffix not in (*FOR_THE_MODEL, *TABLES):
        known = ", ".join([*FOR_THE_MODEL, *TABLES])
        raise AttachmentError(f"{path}: this type cannot be attached. These can: {known}.")
    if is_table(path) and not table_slots(agent):
        advice = "Add `- code_interpreter` to its tools."
        raise AttachmentError(f"{path}: the agent {agent.name} cannot read a table. {advice}")


def _read(path: Path, room: int) -> bytes:
    try:
        if path.stat().st_size > room:
            raise AttachmentError(f"{path}: attachments may have {MAX_BYTES:,} bytes in all.")
        content = path.read_bytes()
    except OSError as error:
        raise AttachmentError(f"{path}: cannot be read: {error.strerror}.") from None
    if not content:
        raise AttachmentError(f"{path}: the file is empty.")
    return content


def _media_type(path: Path, content: bytes) -> str | None:
    if is_table(path):
        return None
    for media_type, start in MEDIA_TYPES.items():
        if start.match(content):
            return media_type
    raise AttachmentError(f"{path}: its content is not a PNG, JPEG, GIF, WebP or PDF.")
