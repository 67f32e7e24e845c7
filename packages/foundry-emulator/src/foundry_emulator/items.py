"""Conversation items: what the service accepts, what it asks of a history, and what it shows."""

from collections.abc import Callable, Collection
from typing import Literal

from .errors import refused_input, unsupported
from .fault_injection import FaultInjector
from .parts import accept_parts
from .store import Json, Store
from .tools.base import Item, ItemType
from .tools.registry import KIND_OF_ITEM, KINDS
from .wire import new_id, validate, without_nulls

OUTPUT_SECONDS = 600  # Microsoft documents that a function's output is due within 10 minutes


class _Message(Item):
    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[Json]


ITEM_TYPES = {
    "message": ItemType("msg_", _Message),
    "reasoning": ItemType("rs_", Item, has_status=False),
    **{name: kind.items[name] for name, kind in KIND_OF_ITEM.items()},
}


def accept(given: str | list[Json]) -> list[Json]:
    """Input as the service stores it: each item with an id and a status, and text in parts."""
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    return [_accept_item(item, f"input[{number}]") for number, item in enumerate(given)]


def _accept_item(given: Json, at: str) -> Json:
    given = without_nulls(given)
    name = str(given.get("type", "message"))
    if name not in ITEM_TYPES:
        raise unsupported(f"the input item {name}")
    validate(ITEM_TYPES[name].model, given, at)
    item = {"type": name, **given, "status": "completed"}
    if not isinstance(item.get("id"), str):
        item["id"] = new_id(ITEM_TYPES[name].id_prefix)
    item.pop("results", None)  # only a search that ran here can be cited
    if name == "message":
        item["content"] = accept_parts(item["content"], item["role"])
    return item


def public(item: Json, include: Collection[str] = ()) -> Json:
    """An item without what is kept for the model, unless `include` asks for that."""
    if item["type"] in KIND_OF_ITEM:
        return KIND_OF_ITEM[item["type"]].public(item, include)
    return item


def in_conversation(item: Json, conversation: str, origin: str) -> Json:
    """A listed item, which names its response in the way that `origin` chooses, or in both."""
    item = {**item, "partition_key": conversation[5:23]}
    if item.get("response_id") and origin != "response_id":
        item["created_by"] = {"response_id": item["response_id"]}
        if isinstance(item.get("agent_reference"), dict):
            item["created_by"]["agent"] = {**item["agent_reference"], "type": "agent_id"}
    if origin == "created_by":
        item.pop("response_id", None)
        item.pop("agent_reference", None)
    return item


def check_pairs(items: list[Json]) -> None:
    """Refuse a history in which a call lacks its answer, or an answer its call."""
    calls = set()
    outputs = set()
    for item in items:
        if item["type"].endswith("_call_output"):
            outputs.add(item["call_id"])
        elif f"{item['type']}_output" in ITEM_TYPES:
            calls.add(item["call_id"])
    if calls - outputs:
        raise refused_input(f"No tool output found for function call {min(calls - outputs)}.")
    if outputs - calls:
        call_id = min(outputs - calls)
        raise refused_input(f"No tool call found for function call output with call_id {call_id}.")
    for kind in KINDS.values():
        kind.check_history(items)


def check_outputs_are_in_time(
    store: Store, faults: FaultInjector, new_items: list[Json], earlier: Callable[[], list[Json]]
) -> None:
    """Refuse a late output for a call of a response. A client's own call has no time limit."""
    answered = {item["call_id"] for item in new_items if item["type"] == "function_call_output"}
    if not answered:
        return
    for item in earlier():
        if item["type"] == "function_call" and item["call_id"] in answered:
            response = _response_of(store, item)
            if response and faults.now() > response["created_at"] + OUTPUT_SECONDS:
                problem = f"The output for {item['call_id']} comes too late."
                raise refused_input(f"{problem} It was due within 10 minutes of its response.")


def check_reasoning(store: Store, faults: FaultInjector, items: list[Json]) -> None:
    """Refuse a call that has been parted from the reasoning which led to it."""
    if not faults.reasoning:
        return
    present = {item["id"] for item in items}
    for call in items:
        response = _response_of(store, call) if call["type"] == "function_call" else None
        if not response:
            continue
        for made in response["output"]:
            if made["type"] == "reasoning" and made["id"] not in present:
                problem = f"Item '{call['id']}' of type 'function_call' was provided without"
                raise refused_input(f"{problem} its required 'reasoning' item: '{made['id']}'.")


def check_containers(faults: FaultInjector, items: list[Json]) -> None:
    """Once the fault has struck a container, refuse every history that holds a call made in it."""
    used = {item["container_id"] for item in items if item["type"] == "code_interpreter_call"}
    if used and faults.take("expired_container"):
        faults.expired_containers |= used
    if used & faults.expired_containers:
        raise refused_input("Container is expired.")


def _response_of(store: Store, item: Json) -> Json | None:
    return store.responses.find(str(item.get("response_id")))
