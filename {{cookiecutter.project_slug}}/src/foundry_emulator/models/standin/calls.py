"""Which tools to call next, and with what."""

import re
from typing import Any

from ...language import stem, stems, words
from ...store import Json
from .. import Call, Prompt, Tool
from .evidence import NoEvidence, Scene, choices, coerce, lookup, members, properties
from .mentions import Mention, mentions

READS = {"get", "fetch", "find", "search", "list", "read", "query", "lookup", "look", "check", "calculate"}
WRITES = frozenset(
    """add approve book buy cancel charge close create delete drop edit issue make pay place post publish
    purge refund remove reset save send set submit transfer update upload write""".split()  # noqa: SIM905
)
PLACES = stems("location city place country region town destination")
FREE_TEXT = {"query", "q", "question", "text", "search", "prompt", "message", "keywords", "topic"}


def next_calls(prompt: Prompt, scene: Scene) -> tuple[list[Call], list[str]]:
    """Calls to make now, and the arguments for which there is no evidence."""
    done = {name for name, _ in scene.results}
    calls, lacking = [], []
    for tool in _relevant(prompt, scene):
        if tool.name in done:
            continue
        if tool.name == "file_search":
            calls.append(Call(tool.name, {"query": " ".join([*subjects(scene), scene.question.strip()])}))
            continue
        try:
            calls += [Call(tool.name, arguments) for arguments in _arguments(tool, scene)]
        except NoEvidence as error:
            lacking.append(f"`{error}` of {tool.name}")
    return calls, lacking


def subjects(scene: Scene) -> list[str]:
    """Stated values that the instructions refer to by their label, such as an earlier agent's finding."""
    wanted = stems(scene.instructions)
    facts = (fact for facts in scene.stated_facts() for fact in facts if fact.key and set(fact.key) <= wanted)
    return list(dict.fromkeys(f.value for f in facts if isinstance(f.value, str) and len(f.value) < 60))


def _relevant(prompt: Prompt, scene: Scene) -> list[Tool]:
    """The fewest tools that cover the question's words; failing that, the best one for its context."""
    chosen = [tool for tool in prompt.tools if tool.name == "file_search"]
    others = [t for t in prompt.tools if t not in chosen and (prompt.tool_required or _allowed(t, scene.question))]
    vocabulary = {tool.name: _vocabulary(tool, scene.instructions) for tool in others}

    def best(wanted: set[str]) -> Tool | None:
        def score(tool: Tool) -> tuple[int, bool, int, int]:
            named, asks_for = stems(tool.name), stems(" ".join(properties(tool.parameters)))
            overlap = len(wanted & vocabulary[tool.name]) + len(wanted & named)
            return overlap, _is_ready(tool, scene), len(wanted & asks_for), -len(named)

        return max((tool for tool in others if wanted & vocabulary[tool.name]), key=score, default=None)

    picked, wanted = [], stems(scene.question)
    while tool := best(wanted):
        picked.append(tool)
        wanted -= vocabulary[tool.name]
    if not picked:
        contexts = (best(stems(text)) for text in (*scene.questions[:3], scene.instructions))
        picked = [tool for tool in contexts if tool][:1]
    if not picked and (len(others) == 1 or prompt.tool_required):
        picked = others[:1]
    return chosen + picked


def _is_ready(tool: Tool, scene: Scene) -> bool:
    try:
        return bool(_arguments(tool, scene))
    except NoEvidence:
        return False


def _allowed(tool: Tool, question: str) -> bool:
    """A tool that changes something is called only when the question orders it by its verb."""
    named = words(tool.name)
    verbs = set(named) & WRITES
    if set(named) & READS or not (verbs or tool.source.get("method", "get") != "get"):
        return True
    if re.search(r"\b(not|never|how|what|why|when|did|should)\b|n['’]t\b", question, re.IGNORECASE):
        return False
    return bool(set(words(question)) & (verbs or set(named[1:2])))


def _vocabulary(tool: Tool, instructions: str) -> set[str]:
    text = [tool.name, tool.description]
    for name, schema in properties(tool.parameters).items():
        text += [name, str(schema.get("description", ""))]
        text += [_about(member, instructions) for member in members(schema)]
    return stems(" ".join(text))


def _about(member: Any, instructions: str) -> str:
    """A choice, with the line of the instructions that lists it."""
    listed = re.findall(rf"^[-* ]*{re.escape(str(member))}: .*", instructions, re.MULTILINE)
    return " ".join([str(member), *listed])


def _arguments(tool: Tool, scene: Scene) -> list[Json]:
    """One set of arguments, or several where the question lists values: "in Oslo and Rome"."""
    root, required = tool.parameters, tool.parameters.get("required")
    own = stems(f"{tool.name} {tool.description}")
    unused = [
        [m for m in mentions(question) if m.kind != "phrase" or not stems(m.text) <= own]
        for question in (scene.question, *scene.questions[:3])
    ]
    calls: list[Json] = [{}]
    for name, schema in properties(root).items():
        nullable = any(choice["type"] == "null" for choice in choices(schema, root))
        optional = not isinstance(required, list) or name not in required
        try:
            values = _values(name, schema, root, scene, unused, cued_only=optional or nullable)
        except NoEvidence:
            if optional:
                continue
            if not nullable:
                raise
            values = [None]
        calls = [call | {name: value} for call in calls for value in (values if len(calls) == 1 else values[:1])]
    return calls


def _values(
    name: str, schema: Json, root: Json, scene: Scene, unused: list[list[Mention]], cued_only: bool
) -> list[Any]:
    hints = "" if cued_only else str(schema.get("description", ""))
    try:
        return [lookup(scene.fresh_facts(), name, schema, root, hints)]
    except NoEvidence:
        pass
    options = choices(schema, root)
    if allowed := [member for option in options for member in members(option)]:
        scores = [len(stems(scene.question) & stems(_about(m, scene.instructions))) for m in allowed]
        if max(scores) or (len(allowed) == 1 and not cued_only):
            return [allowed[scores.index(max(scores))]]
        raise NoEvidence(name)
    for candidates in unused[:1] if cued_only else unused:
        if found := _mentioned(name, options, candidates, cued_only):
            for mention in found:
                candidates.remove(mention)
            texts = [mention.text for mention in found]
            is_list = any(option["type"] == "array" for option in options)
            try:
                return [coerce(value, schema, root) for value in ([texts] if is_list else texts)]
            except NoEvidence:
                break
        if name.lower() in FREE_TEXT and not cued_only:
            return [scene.question]
    return [lookup([] if cued_only else scene.facts(), name, schema, root)]


def _mentioned(name: str, options: list[Json], candidates: list[Mention], cued_only: bool) -> list[Mention]:
    formats = stems(" ".join(str(option.get("format", "")) for option in options))
    about = stems(name) | (formats & stems("email date"))
    if any(option["type"] in ("integer", "number") for option in options):
        kinds = ["number"]
    elif special := [kind for kind in ("email", "date", "path") if stem(kind) in about]:
        kinds = special
    elif about & stems("id number code sku reference key"):
        kinds = ["id", "number", "quoted"]
    elif name.lower() in FREE_TEXT:
        kinds = ["quoted"]
    else:
        kinds = ["quoted", "name", "id", "phrase"]
    cues = about | ({"in", "at", "near"} if about & PLACES else set())
    fitting = sorted((m for m in candidates if m.kind in kinds), key=lambda m: kinds.index(m.kind))
    cued = [mention for mention in fitting if stem(mention.cue) in cues]
    if not (fitting := cued if cued_only else cued or fitting):
        return []
    listed = [fitting[0]]
    for mention in candidates:
        gap = mention.start - listed[-1].end  # ", ", " and " or ", and "
        joined = gap == 2 or (0 < gap <= 6 and mention.cue in ("and", "or"))
        if joined and mention.kind == listed[0].kind and (mention.kind != "number" or "id" in about):
            listed.append(mention)
    return listed
