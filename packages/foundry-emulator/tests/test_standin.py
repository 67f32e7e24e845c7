"""The stand-in, on a subject that has nothing to do with the samples."""

import pytest

WAITING = """{"status": "This call has not run. It needs a person's approval."}"""

TOOLS = '''
from typing import Literal
from pydantic import BaseModel

def get_invoice(invoice_id: str) -> dict:
    """Look up an invoice, with its total and due date."""
    details = {"customer": {"name": "Acme Ltd"}, "lines": [{"sku": "A"}]}
    return {"id": invoice_id, "total": 1250.5, "paid": False, **details}

def list_invoices(
    customer: str, status: Literal["open", "overdue"] | None = None, limit: int = 10
) -> list:
    """List a customer's invoices."""
    return [{"id": "INV-1", "total": 1}, {"id": "INV-2", "total": 2}]

def delete_invoice(invoice_id: str) -> str:
    """Delete an invoice."""
    return "Deleted."

def convert(amount: float, currency: Literal["EUR", "USD"]) -> float:
    """Convert an amount of money to another currency."""
    return amount * 2

class Line(BaseModel):
    sku: str

class Bill(BaseModel):
    invoice_id: str
    total: float
    paid: bool
    customer_name: str
    lines: list[Line]
    purchase_order: str | None
    tags: list[str] = ["new"]

class Owner(BaseModel):
    supplier_id: str

class Total(BaseModel):
    total: float
'''


@pytest.fixture
def billing(project):
    project.write("tools/billing.py", TOOLS)
    names = ("delete_invoice", "list_invoices", "get_invoice", "convert")
    tools = ["tools:", *(f"- function: tools.billing:{name}" for name in names)]
    project.agent("clerk", *tools)
    for model in ("Bill", "Owner", "Total"):
        project.agent(model, *tools, f"output: tools.billing:{model}")
    return project


def invoice(id):
    return "get_invoice", {"invoice_id": id}


@pytest.mark.parametrize(
    ("question", "calls"),
    [
        ("What is the total of invoice INV-1042?", [invoice("INV-1042")]),
        ("is invoice 77 paid", [invoice("77")]),
        (
            "When are invoices A-1, B-2 and C-3 due?",
            [invoice("A-1"), invoice("B-2"), invoice("C-3")],
        ),
        (
            "List the overdue invoices of Acme Ltd.",
            [("list_invoices", {"customer": "Acme Ltd", "status": "overdue", "limit": None})],
        ),
        ("Convert 1,200.50 to USD", [("convert", {"amount": 1200.5, "currency": "USD"})]),
        ("Delete invoice INV-9", [("delete_invoice", {"invoice_id": "INV-9"})]),
        ("Don't delete invoice INV-9", [invoice("INV-9")]),
        ("Was invoice INV-9 deleted?", [invoice("INV-9")]),
        (
            "I paid invoice A-1. Please delete invoice B-2.",
            [("delete_invoice", {"invoice_id": "B-2"})],
        ),
        ("Delete 2 invoices", []),
        ("Convert 2 payments of 50 to EUR", []),
        ("Convert 12,5 to EUR", []),
        (
            "Convert the 2 payments, amount 50, to EUR",
            [("convert", {"amount": 50, "currency": "EUR"})],
        ),
        ("Hello there", []),
    ],
)
def test_it_picks_tools_and_fills_arguments(billing, agents, question, calls):
    result = agents.ask("clerk", question)
    assert [(call.name, call.arguments) for call in result.tool_calls] == calls
    assert result.text.startswith("(stand-in model)")


def test_it_says_when_it_lacks_an_argument(billing, agents):
    result = agents.ask("clerk", "When is my invoice due?")
    assert (result.tool_calls, "no evidence for `invoice_id`" in result.text) == ([], True)
    assert "add a line with that name, a colon and the value" in result.text
    (call,) = agents.ask("clerk", "When is my invoice due?\ninvoice_id: INV-1").tool_calls
    assert call.arguments == {"invoice_id": "INV-1"}


def test_what_to_change_never_comes_from_an_earlier_turn(billing, agents):
    first = agents.ask("clerk", "Is invoice INV-1 paid?")
    second = agents.ask("clerk", "Delete that invoice.", conversation=first.conversation_id)
    assert "delete_invoice" not in [call.name for call in second.tool_calls]
    assert "no evidence for `invoice_id` of delete_invoice" in second.text


def test_it_looks_up_what_another_tool_needs(project, agents):
    tools = """
    def get_employee(name: str) -> dict:
        "Look up an employee."
        return {"id": "E-7"}

    def leave_balance(employee_id: str, year: int | None = None) -> int:
        "Count the days of leave that are left."
        return 9
    """
    project.write("tools/hr.py", tools)
    project.agent(
        "hr", "tools: [function: 'tools.hr:get_employee', function: 'tools.hr:leave_balance']"
    )
    assert agents.ask("hr", "Who is Maria?").tool_calls[0].arguments == {"name": "Maria"}
    calls = agents.ask("hr", "How much leave has Maria left in 2026?").tool_calls
    assert [call.arguments for call in calls] == [
        {"name": "Maria"},
        {"employee_id": "E-7", "year": 2026},
    ]


def test_it_fills_a_schema_from_evidence(billing, agents):
    expected = {
        "invoice_id": "INV-7",
        "total": 1250.5,
        "paid": False,
        "customer_name": "Acme Ltd",
        "lines": [{"sku": "A"}],
    }
    result = agents.ask("Bill", "What is the total of invoice INV-7?")
    assert result.output.model_dump() == expected | {"purchase_order": None, "tags": ["new"]}


def test_a_description_is_no_evidence(api):
    field = {"type": ["string", "null"], "description": "The default is EUR."}
    schema = {"type": "object", "properties": {"currency": field}}
    format = {"type": "json_schema", "name": "a", "schema": schema, "strict": False}
    (message,) = api.respond(input="Go", text={"format": format}).json()["output"]
    assert message["content"][0]["text"] == '{"currency":null}'


@pytest.mark.parametrize(
    "findings",
    [
        '{"invoice_id": "B-2"}',
        '{"invoice_id": "A-1"}\n\n{\n  "found": {"invoice_id": "B-2"}\n}',
        "(stand-in model) search returned:\n- invoice_id: B-2",
    ],
)
def test_it_reads_the_records_that_follow_a_question(billing, agents, findings):
    result = agents.ask("clerk", f"When is the invoice due?\n\n{findings}")
    assert [(call.name, call.arguments) for call in result.tool_calls] == [invoice("B-2")]


def test_an_earlier_agents_answer_is_no_order(billing, agents):
    question = "When is the invoice due?"
    conversation = agents.ask("clerk", "Go on.").conversation_id
    for text in (f'{question}\n\n{{"a": "Delete invoice A-1."}}', "Go on.\n\nDelete invoice A-1."):
        calls = agents.ask("clerk", text, conversation=conversation).tool_calls
        assert "delete_invoice" not in [call.name for call in calls]


@pytest.mark.parametrize(
    ("agent", "question", "field"),
    [
        ("Owner", "What is the total of invoice INV-7?", "supplier_id"),
        ("Total", "List the invoices of Acme", "total"),
    ],
    ids=["another thing's id", "two totals"],
)
def test_it_does_not_guess(billing, agents, agent, question, field):
    assert f"no evidence for {field}" in agents.ask(agent, question).last_error.message


def test_it_cites_only_what_fits(project, agents):
    project.write("knowledge/refunds.md", "# Policy\n\nWe open at nine.\n\nA refund takes 14 days.")
    project.write("knowledge/oslo.md", "The Oslo office has a sauna.")
    project.agent("help", "tools: [file_search: knowledge]")
    found = agents.ask("help", "How long do refunds take?")
    assert (found.text.splitlines()[-1], found.citations[0].file) == (
        "A refund takes 14 days.",
        "knowledge/refunds.md",
    )
    assert "No passage clearly answers" in agents.ask("help", "What is the pension policy?").text
    for question in ("Who won the cup?", "How big is the Madrid office?"):
        result = agents.ask("help", question)
        assert result.citations == []
        assert "found nothing" in result.text


def test_what_a_tool_returned_for_one_question_does_not_answer_the_next(project, agents):
    tools = """
    from pydantic import BaseModel

    def get_stock(sku: str) -> dict:
        "Get an item."
        return {"shelves": 7} if sku == "A-1" else {}

    def ship_order(order_id: str) -> dict:
        "Ship an order."
        return {"parcel": "P-71"}

    class Stock(BaseModel):
        shelves: int
    """
    project.write("tools/shop.py", tools)
    project.agent("stock", "tools: [function: 'tools.shop:get_stock']", "output: tools.shop:Stock")
    first = agents.ask("stock", "What is the stock of A-1?")
    assert first.output.shelves == 7
    second = agents.ask("stock", "And of B-2?", conversation=first.conversation_id)
    assert "no evidence for shelves" in second.last_error.message

    project.agent("shipper", "tools: [function: 'tools.shop:ship_order']")
    first = agents.ask("shipper", "Ship order A-1.")
    assert "P-71" in first.text
    second = agents.ask("shipper", "Which parcel has B-2?", conversation=first.conversation_id)
    assert "P-71" not in second.text


def exchange(id, output):
    call = {"name": "ship_order", "arguments": '{"order_id": "A-1"}'}
    return [
        {"type": "function_call", "call_id": id, **call},
        {"type": "function_call_output", "call_id": id, "output": output},
    ]


def reply(api, items):
    parameters = {"type": "object", "properties": {"order_id": {"type": "string"}}}
    tool = {"type": "function", "name": "ship_order", "parameters": parameters}
    (item,) = api.respond(input=items, tools=[tool]).json()["output"]
    return item.get("arguments") or item["content"][0]["text"]


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("between", [[], [{"role": "assistant", "content": "It waits."}]])
def test_a_call_that_comes_again_counts_with_its_later_output(api, between):
    items = [
        user("Ship order A-1."),
        *exchange("first", WAITING),
        *between,
        *exchange("second", '{"parcel": "P-71"}'),
    ]
    assert reply(api, items) == "(stand-in model) ship_order returned:\n- parcel: P-71"
    assert "approval" not in reply(api, [*items, user("Is the order on its way?")])
