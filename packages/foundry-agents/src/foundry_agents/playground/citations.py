"""The text behind a citation, as the agent had it."""

import asyncio

from foundry_emulator.extract import extract

from ..client.api import Api
from ..errors import ProjectError
from ..json_values import Json
from ..pages.citations import GAP, Part, mark, mark_closest, offline_page
from ..project import Project
from ..releases.documents import released_document
from ..session import Foundry
from ..tools.documents import Document
from .turns import Source, Step, Turn

ONLY_PASSAGES = "Your copy no longer has this text. These are the passages that were found."
ONLY_RELEASED = "Your copy may differ from release {}. These are the passages that it found."
OFFLINE = "The emulator searched your offline data, and this is the text that it had."
NO_LINK = "This source has no web address. This is the text that the search found."


async def cited_text(foundry: Foundry, turn: Turn, step: Step, source: Source) -> Json:
    """What the page shows for a citation that is no link."""
    if source.url:
        parts = [Part(_found_text(foundry, turn, step, source), "passage")]
        note = OFFLINE if turn.is_offline else NO_LINK
    else:
        parts, note = await _document(foundry, turn, step, source.file)
    return {"parts": mark_closest(parts, step.text), "note": note}


async def _document(foundry: Foundry, turn: Turn, step: Step, file: str) -> tuple[list[Part], str]:
    found = [one for call in step.calls for one in call.passages]
    passages = list(dict.fromkeys(one["text"] for one in found if one["file"] == file))
    document = None
    if step.release is None:
        document = _working_copy(foundry.project, step.agent, file)
    elif foundry.settings.endpoint() == turn.endpoint:
        async with foundry:
            document = await released_document(Api(foundry.connection), step.release, file)
    if document:
        text = foundry.settings.masker.text(await asyncio.to_thread(_text_of, document))
        parts = await asyncio.to_thread(mark, text, passages)
        if not passages or any(part.kind == "passage" for part in parts):
            return parts, ""
    if not passages:
        raise ProjectError("You no longer have that document as the agent had it.")
    note = ONLY_PASSAGES if step.release is None else ONLY_RELEASED.format(step.release)
    return [Part(GAP.join(passages), "passage")], note


def _working_copy(project: Project, agent: str, file: str) -> Document | None:
    """Only a file that the agent or one of its delegates searches is ever read."""
    try:
        agents = project.with_delegates([project.agent(agent)])
    except ProjectError:
        return None
    documents = (document for one in agents if one.folder for document in one.folder.documents)
    return next((document for document in documents if document.path == file), None)


def _text_of(document: Document) -> str:
    try:
        return extract(f"file{document.extension}", document.content())
    except Exception as error:  # each extractor fails in its own ways
        raise ProjectError(f"{document.path} cannot be shown: {error}") from error


def _found_text(foundry: Foundry, turn: Turn, step: Step, source: Source) -> str:
    """An index gives its entries as the call's output. A web search gives nothing."""
    searches = [call for call in step.calls if call.kind == "ai_search"]
    entries = [one for call in searches if isinstance(call.output, list) for one in call.output]
    cited = [e for e in entries if (e.get("url"), e.get("title")) == (source.url, source.title)]
    text = GAP.join(dict.fromkeys(entry["content"] for entry in cited))
    if not text and turn.is_offline:
        text = offline_page(foundry, source.url)
    if not text:
        raise ProjectError(f"The text of {source.url} is not available here.")
    return foundry.settings.masker.text(text)
