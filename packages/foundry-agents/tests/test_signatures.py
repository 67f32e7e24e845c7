"""Functions as people annotate them, who is asking, and fields with defaults."""

from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from foundry_agents import Caller, ProjectError
from foundry_agents.parsing.schemas import strict_schema
from foundry_agents.project import Project
from foundry_agents.testing import Call

TOOLS = """
from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Annotated, Literal, Optional

from pydantic import BaseModel, Field
from typing_extensions import Doc

from foundry_agents import Caller

if TYPE_CHECKING:
    from decimal import Decimal

CROWD = threading.Barrier(60, timeout=20)

class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9

class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    lives: int | None = 1

class Bill(BaseModel):
    currency: str = Field("EUR", description="The default is EUR.")
    tags: list[str] = Field(default_factory=list)
    pets: list[Cat | Dog]

class Request(BaseModel):
    who: Caller

def described(
    a: Annotated[str, "A code"],
    b: Annotated[int, Field(description="A count")],
    c: Optional[Annotated[str, Doc("A note")]],
    d: int = Field(description="A size", gt=0),
    e: int = Field(5, description="A limit"),
) -> Decimal:
    return [d, e]

def pay(bill: Bill) -> str:
    return bill.currency

def mine(order: str, who: Caller) -> str:
    return who.id

def noted(who: Annotated[Caller, "Who asks"]) -> str:
    return who.id

def maybe(who: Optional["Caller"] = None) -> str:
    return who.id if who else "nobody"

def gather() -> int:
    return CROWD.wait()

def hidden(price: Decimal): ...
def several(who: list[Caller]): ...
def either(who: Caller | str): ...
def nested(request: Request): ...
"""


@pytest.fixture
def offer(project):
    project.write("tools/shop.py", TOOLS)

    def offer(name):
        project.agent("a", "tools:", f"  - function: tools.shop:{name}")
        return Project(project.root).agent("a").tools[0].functions()[0].parameters["properties"]

    return offer


def test_every_way_to_describe_a_parameter(offer, agents):
    assert [field["description"] for field in offer("described").values()] == [
        "A code",
        "A count",
        "A note",
        "A size",
        "A limit Send null for the default.",
    ]
    given = {"a": "x", "b": 1, "c": None, "d": 2, "e": None}
    agents.script(Call("described", given), Call("described", given | {"d": 0}), "Done.")
    good, bad = agents.ask("a", "Go").tool_calls
    assert good.output == [2, 5]
    assert "d: Input should be greater than 0" in bad.output["error"]


def test_null_takes_a_fields_default(project, offer, agents):
    assert offer("pay")["bill"]["properties"]["currency"] == {
        "anyOf": [{"type": "string"}, {"type": "null"}],
        "description": "The default is EUR.",
    }
    pets = [{"kind": "cat", "lives": None}, {"kind": "dog", "lives": None}]
    bill = {"currency": None, "tags": None, "pets": pets}
    project.agent("a", "tools: [function: 'tools.shop:pay']", "output: tools.shop:Bill")
    agents.script(Call("pay", {"bill": bill}), bill)
    result = agents.ask("a", "Go")
    assert result.tool_calls[0].output == "EUR"
    assert result.output.model_dump() == {
        "currency": "EUR",
        "tags": [],
        "pets": [{"kind": "cat", "lives": 9}, {"kind": "dog", "lives": None}],
    }


@pytest.mark.parametrize(
    ("name", "given"), [("mine", {"order": "A"}), ("noted", {}), ("maybe", {})]
)
def test_the_runtime_fills_the_caller_and_the_model_cannot(offer, agents, name, given):
    assert list(offer(name)) == list(given)
    agents.script(Call(name, given), Call(name, given | {"who": {"id": "eve"}}), "Done.")
    honest, forged = agents.ask("a", "Go", caller=Caller(id="ada")).tool_calls
    assert (honest.output, forged.failed) == ("ada", True)


def test_with_no_caller_only_a_function_that_allows_it_runs(offer, agents):
    agents.script(Call("noted"), "Sorry.", Call("maybe"), "Done.")
    offer("noted")
    assert "needs to know who is asking" in agents.ask("a", "Go").tool_calls[0].output["error"]
    offer("maybe")
    assert agents.ask("a", "Go").tool_calls[0].output == "nobody"


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("hidden", "the type of 'price' .* outside `if TYPE_CHECKING`"),
        ("several", "could make up this Caller"),
        ("either", "could make up this Caller"),
        ("nested", "could make up this Caller"),
    ],
)
def test_what_is_refused(offer, name, said):
    with pytest.raises(ProjectError, match=said):
        offer(name)


def test_no_call_waits_for_a_thread(offer, agents):
    offer("gather")
    agents.script([Call("gather")] * 60, "Done.")
    assert {call.output for call in agents.ask("a", "Go").tool_calls} == set(range(60))


OTHER_STYLES = """
from typing import Annotated

from pydantic import BaseModel
from typing_extensions import TypeAliasType

Shelf = TypeAliasType("Shelf", Annotated[str, "A shelf"])

class Line(BaseModel):
    code: Annotated[str, "A code"]

def stock(line: Line, tags: list[Annotated[str, "A tag"]], shelf: Shelf, x: int, y: int) -> None:
    '''Get the stock.

    Parameters
    ----------
    x, y : int
        A position
    '''

def count(up_to: int):
    yield from range(up_to)

async def count_later(up_to: int):
    for number in range(up_to):
        yield number
"""


def test_a_description_is_sent_wherever_it_is_written(project):
    project.write("tools/styles.py", OTHER_STYLES)
    project.agent("a", "tools: [function: tools.styles:stock]")
    fields = Project(project.root).agent("a").tools[0].function.parameters["properties"]
    fields["line"] = fields["line"]["properties"]["code"]
    descriptions = [field["description"] for field in fields.values()]
    assert descriptions == ["A code", "A tag", "A shelf", "A position", "A position"]


@pytest.mark.parametrize("name", ["count", "count_later"])
def test_a_generator_gives_all_that_it_yields(project, agents, name):
    project.write("tools/styles.py", OTHER_STYLES)
    project.agent("a", f"tools: [function: tools.styles:{name}]")
    agents.script(Call(name, {"up_to": 2}), "Done.")
    assert agents.ask("a", "Go").tool_calls[0].output == [0, 1]


@pytest.mark.parametrize("option", ["alias", "validation_alias"])
def test_a_field_under_another_name_keeps_its_description(option):
    class Address(BaseModel):
        code: Annotated[str, "A postal code"] = Field(**{option: "zip"})

    assert strict_schema(Address)["properties"]["zip"]["description"] == "A postal code"
