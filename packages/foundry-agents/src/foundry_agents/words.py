"""Wording that several reports share."""

from collections.abc import Mapping


def pluralize(count: int, noun: str) -> str:
    """A count with its noun, as in "1 case" and "2 cases"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("x") else "s"
    return f"{count:,} {noun}{ending}"


def list_counts(counts: Mapping[str, int]) -> str:
    """The counts that are not zero, as in "1 comment, 2 hidden rows"."""
    return ", ".join(pluralize(count, noun) for noun, count in counts.items() if count)
