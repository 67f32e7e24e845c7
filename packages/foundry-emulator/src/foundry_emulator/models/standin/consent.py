"""Which tools the stand-in may call. They run for real, so it must know that a tool only reads,
or else the question must name it.
"""

import re

from ...language import STOP_WORDS, stem, words
from .. import Tool
from .facts import properties
from .scene import MAX_QUESTION, role_of

# These are never nouns, so they also count after a prefix, as in `crm_get_user`.
PURE_READS = {"get", "fetch", "find", "describe", "calculate"}
READS = PURE_READS | {"search", "list", "read", "query", "lookup", "look", "check", "count", "show"}
# One of these in a name outweighs a method or a description that promises to read.
WRITES = frozenset(
    """
    add approve buy cancel clear close create delete drop edit execute make merge pay publish purge
    remove reset revoke save send set submit update upload wipe write
    """.split()  # noqa: SIM905
)
JOINERS = {"and", "or", "then"}  # as in `get_or_create` and "Find a user and lock them"
DETERMINERS = {"a", "an", "the", "all", "any", "one", "every", "my", "our"}
PARTICLES = {"in", "out", "off"}  # to check a guest in or out is a change
SKILL_READERS = {"load_skill", "read_skill_resource"}

QUOTED = re.compile(r'"[^"]*"|“[^”]*”')
SENTENCE = re.compile(rf"(?:{QUOTED.pattern}|[^.!?]|[.!?](?=[^\s.!?]))+[.!?]*")
CONDITIONS = {"if", "unless", "not"}


def only_reads(tool: Tool) -> bool:
    """Whether the tool is known to change nothing."""
    if role_of(tool) or is_delegate(tool) or tool.name in SKILL_READERS:
        return True
    name = _name_words(tool)
    if tool.source.get("read_only") is False or not name or _may_also_change(name):
        return False
    if _is_described_as_a_change(tool):
        return False
    if name[0] in PURE_READS:
        return not {"delete", "remove", "rid"}.intersection(name)  # `get_pay_rate` only reads
    if WRITES.intersection(name):
        return False
    if name[0] in READS or tool.source.get("read_only") or PURE_READS.intersection(name[1:2]):
        return True
    summary = words(re.split(r"[.\n]", tool.description.strip())[0])
    if not summary or _may_also_change(summary):
        return False
    return stem(summary[0]) in map(stem, READS)


def is_delegate(tool: Tool) -> bool:
    """Whether the tool only passes a question to another agent, which has these rules too."""
    return tool.name.startswith("ask_") and list(properties(tool.parameters)) == ["question"]


def naming_sentence(tool: Tool, question: str) -> str | None:
    """The sentence of the first line that starts with the tool's verb and has the rest of its name.

    Only the first line counts, so that a text which is pasted below it calls nothing.
    """
    first_line = question.strip().partition("\n")[0][:MAX_QUESTION]
    for sentence in SENTENCE.findall(first_line):
        unquoted = QUOTED.sub(" ", sentence)
        said = words(unquoted)
        if "?" not in unquoted and not CONDITIONS.intersection(said) and _names(tool, said):
            return str(sentence).strip()
    return None


def _names(tool: Tool, said: list[str]) -> bool:
    is_polite = said[:1] == ["please"]
    if is_polite:
        said = said[1:]
    in_full = ["run", *words(tool.name)]
    if said[: len(in_full)] == in_full:
        return True
    name = _name_words(tool)
    # The verb may follow a prefix, as in `desk_create_ticket`, or come last, as in `order_cancel`.
    verbs = set(WRITES.intersection(name[:2]))
    # Another first word may be a noun, as in "Parcel P-1 will ship", so the sentence has to tell.
    if not verbs and (is_polite or _opening_verb(said) or said[: len(name)] == name):
        verbs.update(name[:1])
    verbs.add(_opening_verb(words(tool.description)))
    if not said or said[0] not in verbs.intersection(name):
        return False
    position = name.index(said[0])
    rest = set(name[position + 1 :] or name[:position]) - STOP_WORDS
    # Not by their stems, or "Parcel P-1 shipped" would name `parcel_ship`.
    return {word.removesuffix("s") for word in rest} <= {word.removesuffix("s") for word in said}


def _name_words(tool: Tool) -> list[str]:
    """The words of the name that the tool's author gave it."""
    return words(tool.source.get("name", tool.name))


def _opening_verb(phrase: list[str]) -> str:
    """The verb of "Open a ticket". "User deactivation" has none."""
    if DETERMINERS.intersection(phrase[1:2]):
        return phrase[0]
    return ""


def _is_described_as_a_change(tool: Tool) -> bool:
    """As `search_index_rebuild` is by "Rebuild the index": its name only starts like a reader's."""
    changing = WRITES.union(_name_words(tool)[1:]) - READS
    return stem(_opening_verb(words(tool.description))) in map(stem, changing)


def _may_also_change(phrase: list[str]) -> bool:
    if JOINERS.intersection(phrase):
        return True
    return phrase[0] == "check" and bool(PARTICLES.intersection([*phrase[1:2], phrase[-1]]))
