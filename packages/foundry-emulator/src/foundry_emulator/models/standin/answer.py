"""An answer made only of quotations."""

import re
from collections.abc import Iterator
from typing import Any

from ...language import paragraphs, stems
from ...store import dump
from .arguments import mentions
from .scene import LABEL, Result, Scene

MAX_LINES = 60
MAX_QUOTE = 700
NO_EVIDENCE = (
    "I have no evidence to answer from. I only quote tools, documents and what I was told."
)


def quote(scene: Scene, remarks: list[str]) -> str:
    """What this turn's tools returned and the attachments say, then the remarks."""
    parts = [
        _quote_passage(scene, result.output) if result.role == "search" else _quote_output(result)
        for result in scene.results
    ]
    for name, text in scene.documents.items():
        parts.append(f"The attached {name} says:\n{_best_paragraph(scene, text, set())}")
    if scene.images:
        parts.append(f"I was sent {scene.images} image(s), and cannot see.")
    if not parts:
        recalled = _recall(scene)
        if recalled:
            parts.append(recalled)
    return "\n\n".join(parts + remarks) or NO_EVIDENCE


def _quote_output(result: Result) -> str:
    """What a tool returned, with a line for each value."""
    lines = list(_lines(result.output))
    if len(lines) > MAX_LINES and result.role != "code":  # the program's link comes last
        lines[MAX_LINES:] = [f"(and {len(lines) - MAX_LINES} more lines)"]
    return "\n".join([f"{result.tool} returned:", *lines])


def _lines(value: Any, label: str = "") -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _lines(item, f"{label}.{key}".removeprefix("."))
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for number, item in enumerate(value):
            yield from _lines(item, f"{label or 'item'}[{number}]")
    else:
        text = value if isinstance(value, str) else dump(value)
        if label:
            yield f"- {label}: {text}"
        else:
            yield from text.splitlines()


def _quote_passage(scene: Scene, passages: dict[str, str]) -> str:
    """The best paragraph of the best passage that is about what was asked."""
    names = [one.text for one in mentions(scene.question) if one.kind in ("name", "id")]
    named = [stems(subject) for subject in scene.subjects() or names]
    topic = stems(scene.question).difference(*named)
    found = {marker: stems(text) for marker, text in passages.items()}
    fitting = [marker for marker in found if any(name <= found[marker] for name in named)]
    if not named:
        fitting = list(found)
    elif topic and not fitting:
        # A passage that lacks every name must make up for it with most of the other words.
        fitting = [marker for marker in found if len(topic & found[marker]) >= len(topic) * 2 / 3]
    if not fitting:
        return "I found nothing about that in the documents."

    best = _best_paragraph(scene, passages[fitting[0]], topic)
    opening = "The documents say:"
    if not named and len(topic & stems(best)) <= len(topic) / 2:
        opening = "No passage clearly answers that. The closest is:"
    body = re.sub(r"^#+ .*\n", "", best, flags=re.MULTILINE).strip()
    return f"{opening}\n{body} {fitting[0]}"


def _best_paragraph(scene: Scene, text: str, topic: set[str]) -> str:
    asked = stems(scene.question)

    def score(paragraph: str) -> tuple[int, int]:
        return len(topic & stems(paragraph)), len(asked & stems(paragraph))

    return max(paragraphs(text), key=score)


def _recall(scene: Scene) -> str | None:
    asked = stems(scene.question)
    texts = (*scene.notes, *scene.earlier, scene.instructions)
    lines = [line.strip() for text in texts for line in text.splitlines()]
    statements = [line for line in lines if not line.endswith("?") and not line.startswith(LABEL)]
    best = max(statements, key=lambda line: len(asked & stems(line)), default="")
    if not asked & stems(best):
        return None
    return f"The closest thing that I was told:\n{best[:MAX_QUOTE]}"
