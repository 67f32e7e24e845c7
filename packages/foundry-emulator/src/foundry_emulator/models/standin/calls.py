"""Which tools to call next."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from ...language import stems
from .. import Call, Prompt, Tool
from .arguments import describe_member, fill_arguments
from .consent import is_delegate, naming_sentence, only_reads
from .facts import NoEvidence, fill, key_of, members, properties
from .profile import PROGRAM, is_table
from .scene import Scene, role_of

ANSWER_TOOL = "final_result"  # some clients take a structured answer as a call to this


@dataclass
class Step:
    """Calls to make now, and what to tell the user about those that are not made."""

    calls: list[Call] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def next_step(prompt: Prompt, scene: Scene) -> Step:
    """Each tool that fits the question is called once in a turn."""
    done = {result.tool for result in scene.results}
    step = Step()
    for tool in prompt.tools:
        if role_of(tool) and tool.name not in done:
            step.calls += _service_calls(tool, scene, prompt.tool_required)

    ordinary = [tool for tool in prompt.tools if not role_of(tool) and tool.name != ANSWER_TOOL]
    # A `tool_choice` that leaves one tool is the program's way to name it.
    is_chosen = prompt.tool_required and len(prompt.tools) == 1
    allowed = [tool for tool in ordinary if is_chosen or only_reads(tool) or _is_named(tool, scene)]
    unused = [tool for tool in allowed if tool.name not in done]
    for tool in _relevant(allowed, scene, is_forced=prompt.tool_required and not step.calls):
        if tool not in unused:
            continue
        try:
            calls = _calls(tool, scene)
        except NoEvidence as error:
            calls = _calls_to_learn(str(error), unused, scene)
            step.remarks.append(
                f"I have no evidence for `{error}` of {tool.name}, so I did not call it. "
                "Ask again, and add a line with that name, a colon and the value."
            )
        step.calls += [call for call in calls if call not in step.calls]

    held_back = [tool for tool in ordinary if tool not in allowed and tool.name not in done]
    step.remarks += _explain(held_back, scene, is_idle=not done)
    if not step.calls and ANSWER_TOOL not in done:
        step.calls = _answer_as_call(prompt.tools, scene)
    return step


def _calls_to_learn(argument: str, tools: list[Tool], scene: Scene) -> list[Call]:
    """An `employee_id` can come from the tool that looks up an employee."""
    wanted = stems(argument) - {"id"}
    helpers = [tool for tool in _usable_reads(tools, scene) if wanted & stems(tool.name)]
    return _calls(helpers[0], scene) if helpers else []


def _answer_as_call(tools: list[Tool], scene: Scene) -> list[Call]:
    for tool in tools:
        if tool.name == ANSWER_TOOL:
            facts = scene.without_earlier_answers().facts()
            with suppress(NoEvidence):
                return [Call(tool.name, fill(tool.parameters, tool.parameters, facts))]
    return []


def _service_calls(tool: Tool, scene: Scene, is_required: bool) -> list[Call]:
    if role_of(tool) == "search":
        return [Call(tool.name, {"query": " ".join([*scene.subjects(), scene.question.strip()])})]
    if is_required or any(map(is_table, tool.source["files"])):
        return [Call(tool.name, {"code": PROGRAM})]
    return []


def _is_named(tool: Tool, scene: Scene) -> bool:
    return naming_sentence(tool, scene.question) is not None


def _explain(held_back: list[Tool], scene: Scene, is_idle: bool) -> list[str]:
    """Name what the question touches on or, if nothing was called, all that was held back."""
    asked = stems(scene.question)
    names = [tool.name for tool in held_back if asked & stems(tool.name)]
    if is_idle and not names:
        names = [tool.name for tool in held_back]
    if not names:
        return []
    return [
        f"I held back {', '.join(names)}. I call only what I know to read, "
        f'or what you name, as in "Run {names[0]}".'
    ]


def _relevant(tools: list[Tool], scene: Scene, is_forced: bool) -> list[Tool]:
    """The fewest tools that cover the question's words, or else the best one for its context."""
    picked = []
    wanted = stems(scene.question)
    while True:
        tool = _best(tools, wanted, scene)
        if tool is None:
            break
        picked.append(tool)
        wanted -= _vocabulary(tool, scene.instructions)
    if picked:
        return picked
    for context in (*scene.recent_questions, scene.instructions):
        tool = _best(tools, stems(context), scene)
        if tool:
            return [tool]
    if is_forced or len(tools) == 1:
        return tools[:1]
    usable = _usable_reads(tools, scene)  # "Who is Maria?" has no tool's words, but an argument
    return usable if len(usable) == 1 else []


def _best(tools: list[Tool], wanted: set[str], scene: Scene) -> Tool | None:
    def score(tool: Tool) -> tuple[bool, int, bool, int, int]:
        named = stems(tool.name)
        is_named = not only_reads(tool) and _is_named(tool, scene)
        overlap = len(wanted & _vocabulary(tool, scene.instructions)) + len(wanted & named)
        asked_for = wanted & stems(" ".join(properties(tool.parameters)))
        return is_named, overlap, _is_ready(tool, scene), len(asked_for), -len(named)

    fitting = [tool for tool in tools if wanted & _vocabulary(tool, scene.instructions)]
    return max(fitting, key=score, default=None)


def _calls(tool: Tool, scene: Scene) -> list[Call]:
    if is_delegate(tool):
        return [Call(tool.name, {"question": scene.question})]
    may_change = not only_reads(tool)
    if may_change:
        scene = _without_other_values(tool, scene)
    return [Call(tool.name, arguments) for arguments in fill_arguments(tool, scene, may_change)]


def _without_other_values(tool: Tool, scene: Scene) -> Scene:
    """What to change comes from the sentence that names the tool, and from labelled lines."""
    question = scene.question
    sentence = naming_sentence(tool, question)
    if sentence:
        labels = [key_of(name) for name in properties(tool.parameters)]
        lines = question.strip().splitlines()[1:]
        labelled = [line for line in lines if key_of(line.partition(":")[0]) in labels]
        question = "\n".join([sentence, *labelled])
    return replace(scene, question=question, earlier=[], questions=[], results=[], documents={})


def _is_ready(tool: Tool, scene: Scene) -> bool:
    try:
        return bool(_calls(tool, scene))
    except NoEvidence:
        return False


def _usable_reads(tools: list[Tool], scene: Scene) -> list[Tool]:
    """Tools that only read, that need arguments, and for which the conversation has them."""
    reads = [tool for tool in tools if only_reads(tool) and tool.parameters.get("required")]
    return [tool for tool in reads if _is_ready(tool, scene)]


def _vocabulary(tool: Tool, instructions: str) -> set[str]:
    texts = [tool.name, tool.description]
    for name, schema in properties(tool.parameters).items():
        texts += [name, str(schema.get("description", ""))]
        texts += [
            describe_member(member, instructions) for member in members(schema, tool.parameters)
        ]
    return stems(" ".join(texts))
