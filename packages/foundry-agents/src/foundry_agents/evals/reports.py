"""An eval for people to read: Markdown for a pull request, and a page with every answer."""

import re
from collections.abc import Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from pydantic_core import to_json

from ..checks.outcomes import AnsweredTurn, Attempt, CaseResult, Report
from ..json_values import Json
from .evaluation import STATUS_WORDS, Change, Evaluation, percent

MOST_LISTED = 15  # in each list of the Markdown; GitHub takes a comment of 65,536 characters
MOST_QUOTED = 300
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
MOST_SHOWN = 4000  # characters of a call's output
MOST_OPEN = 10  # cases that start unfolded


def _title(evaluation: Evaluation) -> str:
    return f"Eval: {percent(evaluation.measured.pass_rate)} passed"


def as_markdown(evaluation: Evaluation) -> str:
    """The cases that changed, the figures, and the cases that did not pass."""
    cases = evaluation.measured.cases
    questions = {case.name: case.question for case in cases}
    blocks = [f"## {_title(evaluation)}", " ".join(evaluation.remarks())]
    for title, changes in evaluation.changes.items():
        blocks += _section(title, [_change(one, questions[one.name]) for one in changes])
    blocks += ["### Figures", _markdown_table(evaluation.figures())]
    blocks += _section("Not passed", [_miss(case) for case in cases if case.status != "passed"])
    blocks += _section("Files", [f"- {_code(note)}" for note in evaluation.notes])
    return "\n\n".join(blocks) + "\n"


def _change(change: Change, question: str) -> str:
    return f"- {_code(change.name)}: {change.describe()}. Asked: {_code(question)}"


def _miss(case: CaseResult) -> str:
    status = case.status.replace("_", " ")
    lines = [f"- {_code(case.name)}: {status}", f"  - Asked: {_code(case.question)}"]
    if case.detail:
        lines.append(f"  - Why: {_code(case.detail)}")
    return "\n".join(lines)


def _section(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    shown = items[:MOST_LISTED]
    if len(items) > MOST_LISTED:
        shown.append(f"- and {len(items) - MOST_LISTED} more")
    return [f"### {title}", "\n".join(shown)]


def _markdown_table(rows: list[list[str]]) -> str:
    cells = [[re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", cell) for cell in row] for row in rows]
    cells.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _code(text: str) -> str:
    """In a code span nothing is markup, a link or a mention."""
    text = " ".join(text.split())
    if len(text) > MOST_QUOTED:
        text = f"{text[:MOST_QUOTED]}..."
    if "`" not in text:
        return f"`{text}`"
    fence = "`" + max(re.findall(r"`+", text), key=len)
    return f"{fence} {text} {fence}"


def as_page(evaluation: Evaluation) -> str:
    """One HTML page that needs nothing else, with each side's answers, calls and reasons.

    It is built as a tree, so that answers stay text.
    """
    title = _title(evaluation)
    policy = Element("meta", {"http-equiv": "Content-Security-Policy", "content": POLICY})
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        policy,
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", files(__package__).joinpath("page.css").read_text(encoding="utf-8")),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("p", " ".join(evaluation.remarks())),
        *(tag("p", note, css="aside") for note in evaluation.notes),
        tag("div", _chart(evaluation.sides), _table(evaluation.figures()), css="columns"),
        *_groups(evaluation),
    )
    page = tag("html", head, body, lang="en")
    return "<!doctype html>\n" + tostring(page, encoding="unicode", method="html")


def tag(kind: str, /, *children: Element | str, css: str = "", **attributes: str) -> Element:
    """An element. Texts among its children are never read as markup."""
    element = Element(kind, attributes)
    if css:
        element.set("class", css)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def _chart(sides: list[Report]) -> Element:
    """A bar for each side, divided by the status of its runs."""
    chart = tag("figure")
    seen = [status for status in STATUS_WORDS if any(side.counts[status] for side in sides)]
    for side in sides:
        counts = {status: side.counts[status] for status in seen if side.counts[status]}
        label = ", ".join(f"{STATUS_WORDS[status]}: {count}" for status, count in counts.items())
        bar = tag("svg", role="img", width="100%", height="32")
        bar.append(tag("title", label))
        start = 0.0
        for status, count in counts.items():
            share = 100 * count / side.counts.total()
            bar.append(tag("rect", css=status, x=f"{start}%", width=f"{share}%", height="32"))
            start += share
        chart.append(tag("p", tag("b", side.label), f" {percent(side.pass_rate)}"))
        chart.append(bar)
    keys = [tag("span", STATUS_WORDS[status], css=f"badge {status}") for status in seen]
    chart.append(tag("figcaption", *keys))
    return chart


def _table(rows: list[list[str]]) -> Element:
    table = tag("table", tag("tr", *(tag("th", cell, scope="col") for cell in rows[0])))
    for heading, *cells in rows[1:]:
        table.append(tag("tr", tag("th", heading, scope="row"), *(tag("td", c) for c in cells)))
    return table


def _groups(evaluation: Evaluation) -> list[Element]:
    """The cases under headings, with those that need a look first."""
    changes = {
        change.name: (title, change)
        for title, group in evaluation.changes.items()
        for change in group
    }
    groups: dict[str, list[Element]] = {"Worse": [], "Better": [], "Not passed": [], "Passed": []}
    for results in zip(*(side.cases for side in evaluation.sides), strict=True):
        unchanged = "Passed" if results[0].status == "passed" else "Not passed"
        title, change = changes.get(results[0].name, (unchanged, None))
        case = _case(evaluation.sides, results, change)
        if title != "Passed" and len(groups[title]) < MOST_OPEN:
            case.set("open", "")
        groups[title].append(case)
    return [
        tag("section", tag("h2", f"{title} ({len(cases)})"), *cases)
        for title, cases in groups.items()
        if cases
    ]


def _case(sides: list[Report], results: Sequence[CaseResult], change: Change | None) -> Element:
    first = results[0]
    aside = f"{first.name}: {change.describe()}" if change else first.name
    summary = tag("summary", _badge(first.status), first.question, tag("small", aside))
    columns = tag("div", css="columns")
    for side, result in zip(sides, results, strict=True):
        columns.append(tag("div", *(_attempt(side.label, run) for run in result.attempts)))
    return tag("details", summary, columns, css="case")


def _attempt(label: str, attempt: Attempt) -> Element:
    cost = tag("small", f"{attempt.seconds:.2f} s, {attempt.tokens:,} tokens")
    run = tag("article", tag("h3", _badge(attempt.status), label, cost))
    for number, turn in enumerate(attempt.turns):
        if number:
            run.append(tag("p", turn.question, css="question"))
        run.extend(_turn(turn))
    run.extend([tag("p", miss.detail, css="miss") for miss in attempt.misses])
    return run


def _turn(turn: AnsweredTurn) -> list[Element]:
    parts = [_call(call) for call in turn.calls]
    parts.append(tag("blockquote", turn.answer or "(no answer)"))
    if turn.cites:
        parts.append(tag("p", f"Cites {', '.join(turn.cites)}", css="aside"))
    for grade in turn.grades:
        if grade.verdict == "pass":  # any other is among the misses
            text = f"Model-judged ({grade.criterion}), passed: {grade.reason}"
            parts.append(tag("p", text, css="aside"))
    return parts


def _call(call: Json) -> Element:
    text = f"{call['name']}({to_json(call['arguments']).decode()})"
    if call["denied"]:
        text += " was denied"
    elif call["failed"]:
        text += " failed"
    output = to_json(call["output"], indent=2).decode()
    if len(output) > MOST_SHOWN:
        output = f"{output[:MOST_SHOWN]}\n(and {len(output) - MOST_SHOWN:,} more characters)"
    return tag("details", tag("summary", tag("code", text)), tag("pre", output))


def _badge(status: str) -> Element:
    return tag("span", status.replace("_", " "), css=f"badge {status}")
