"""Conversations and their items."""

import re

from pydantic import Field
from starlette.requests import Request

from ..emulator import Emulator
from ..errors import invalid
from ..items import accept, check_outputs_are_in_time, in_conversation, public
from ..store import Json, Store
from ..wire import Body, Metadata, listing, new_id, page, read
from . import Routes


class NewItems(Body):
    """A request to add items."""

    items: list[Json] = Field(default_factory=list, max_length=20)


class Changes(Body):
    """A request to replace a conversation's metadata."""

    metadata: Metadata = Field(default_factory=dict)


class NewConversation(NewItems, Changes):
    """A request to make a conversation."""


def find_conversation(store: Store, id: str) -> Json:
    """The conversation. Like the service, this tells an invented id from one that is gone."""
    if not re.fullmatch(r"conv_[A-Za-z0-9]{50}", id):
        raise invalid(f"Malformed conversation id {id[:80]!r}.", "conversation")
    return store.conversations.get(id)


def included(request: Request) -> list[str]:
    """The optional fields that a request's query asks for."""
    return request.query_params.getlist("include") + request.query_params.getlist("include[]")


async def _create(emulator: Emulator, request: Request) -> Json:
    given = await read(request, NewConversation)
    id = new_id("conv_")
    conversation = {
        "id": id,
        "object": "conversation",
        "metadata": given.metadata,
        "created_at": emulator.faults.now(),
    }
    with emulator.store.transaction():
        for item in accept(given.items):
            emulator.store.items(id).add(item)
        return emulator.store.conversations.add(conversation)


async def _get(emulator: Emulator, request: Request, id: str) -> Json:
    return find_conversation(emulator.store, id)


async def _update(emulator: Emulator, request: Request, id: str) -> Json:
    given = await read(request, Changes)
    conversation = find_conversation(emulator.store, id)
    return emulator.store.conversations.update(conversation | {"metadata": given.metadata})


async def _delete(emulator: Emulator, request: Request, id: str) -> Json:
    with emulator.store.transaction():
        find_conversation(emulator.store, id)
        emulator.store.conversations.delete(id)
        emulator.store.items(id).clear()
    return {"object": "conversation.deleted", "id": id, "deleted": True}


async def _add_items(emulator: Emulator, request: Request, id: str) -> Json:
    items = accept((await read(request, NewItems)).items)
    with emulator.store.transaction():
        find_conversation(emulator.store, id)
        check_outputs_are_in_time(
            emulator.store, emulator.faults, items, emulator.store.items(id).all
        )
        for item in items:
            emulator.store.items(id).add(item)
    return listing(items)


async def _list_items(emulator: Emulator, request: Request, id: str) -> Json:
    find_conversation(emulator.store, id)
    found = page(emulator.store.items(id), request)
    return found | {"data": [_shown(emulator, item, id, request) for item in found["data"]]}


async def _get_item(emulator: Emulator, request: Request, id: str, item_id: str) -> Json:
    return _shown(emulator, emulator.store.items(id).get(item_id), id, request)


async def _delete_item(emulator: Emulator, request: Request, id: str, item_id: str) -> Json:
    emulator.store.items(id).delete(item_id)
    return find_conversation(emulator.store, id)


def _shown(emulator: Emulator, item: Json, id: str, request: Request) -> Json:
    return in_conversation(public(item, included(request)), id, emulator.faults.item_origin)


ROUTES: Routes = {
    "POST /conversations": _create,
    "GET /conversations/{id}": _get,
    "POST /conversations/{id}": _update,
    "DELETE /conversations/{id}": _delete,
    "POST /conversations/{id}/items": _add_items,
    "GET /conversations/{id}/items": _list_items,
    "GET /conversations/{id}/items/{item_id}": _get_item,
    "DELETE /conversations/{id}/items/{item_id}": _delete_item,
}
