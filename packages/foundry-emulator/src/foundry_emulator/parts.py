"""The parts of a message: text, images and PDFs."""

import base64
import re
from typing import Literal

from pydantic import Field

from .errors import invalid, refused_input, unsupported
from .extract import extract
from .store import Json, Store
from .tools.base import Item
from .wire import validate

ATTACHED = "Attached file "  # opens the text that stands for a PDF
IMAGE_SIGNATURES = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}


class _Text(Item):
    text: str = Field(max_length=1_500_000)


class _Refusal(Item):
    refusal: str


class _Image(Item):
    image_url: str | None = Field(default=None, max_length=20_971_520)
    file_id: str | None = None
    detail: Literal["low", "high", "auto", "original"] | None = None


class _File(Item):
    filename: str | None = None
    file_data: str | None = None
    file_id: str | None = None


def accept_parts(content: str | list[Json], role: str) -> list[Json]:
    """A message's content as the service stores it."""
    if isinstance(content, str):
        own_type = "output_text" if role == "assistant" else "input_text"
        content = [{"type": own_type, "text": content}]
    for part in content:
        if part.get("type") in ("input_text", "output_text"):
            validate(_Text, part, "content")
        elif part.get("type") == "refusal" and role == "assistant":
            validate(_Refusal, part, "content")
        elif part.get("type") == "input_image" and role == "user":
            if not validate(_Image, part, "content").file_id:
                _image_type(_decode(part.get("image_url")))
        elif part.get("type") == "input_file" and role == "user":
            if not validate(_File, part, "content").file_id:
                _check_inline_pdf(part)
        else:
            raise unsupported(f"the content part {part.get('type')} in a message of the {role}")
    return content


def chat_content(parts: list[Json], store: Store) -> str | list[Json]:
    """The content of a chat message. A PDF becomes its text, which any chat server takes."""
    texts = [part["text"] for part in parts if part["type"].endswith("_text")]
    texts += [part["refusal"] for part in parts if part["type"] == "refusal"]
    attached = [_image(part, store) for part in parts if part["type"] == "input_image"]
    attached += [_pdf(part, store) for part in parts if part["type"] == "input_file"]
    if not attached:
        return "\n".join(texts)
    return [{"type": "text", "text": "\n".join(texts)}, *attached]


def _image(part: Json, store: Store) -> Json:
    url = part.get("image_url")
    if part.get("file_id"):
        data = _uploaded(part["file_id"], store)
        url = f"data:{_image_type(data)};base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _pdf(part: Json, store: Store) -> Json:
    if part.get("file_id"):
        name = store.files.get(part["file_id"])["filename"]
        data = _uploaded(part["file_id"], store)
    else:
        name = part["filename"]
        data = _decode(part["file_data"])
    _check_pdf(data)
    try:
        text = extract("attached.pdf", data)
    except ValueError as error:  # a scan is no error: Azure's model would see its pages
        text = f"The emulator cannot read it: {error}."
    return {"type": "text", "text": f"{ATTACHED}{name}:\n{text}"}


def _uploaded(file_id: str, store: Store) -> bytes:
    store.files.get(file_id)
    return store.content(file_id)


def _decode(uri: str | None) -> bytes:
    found = re.fullmatch(r"data:[\w/+.-]+;base64,(.*)", uri or "", re.DOTALL)
    if not found:
        raise unsupported("an image or file that is neither a base64 data URI nor a file id")
    try:
        return base64.b64decode(found[1], validate=True)
    except ValueError:
        raise invalid("The data URI is not valid base64.", "input") from None


def _image_type(data: bytes) -> str:
    for media_type, signature in IMAGE_SIGNATURES.items():
        if data.startswith(signature):
            return media_type
    raise refused_input("The image data is not a PNG, JPEG, GIF or WebP image.", "invalid_value")


def _check_inline_pdf(part: Json) -> None:
    _check_pdf(_decode(part.get("file_data")))
    if not part.get("filename"):
        raise invalid("file_data needs a filename.", "input")


def _check_pdf(data: bytes) -> None:
    if b"%PDF-" not in data[:1024]:
        raise refused_input("Only a PDF can be sent as input_file.", "unsupported_file")
