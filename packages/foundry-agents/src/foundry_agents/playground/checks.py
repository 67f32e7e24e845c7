"""A conversation in the playground, as a case for checks/."""

import shutil
from collections.abc import Sequence

from ..checks.cases import attached_files, parse_cases
from ..checks.scaffold import draft_case, draft_expect, save_case_text
from ..errors import ProjectError
from ..json_values import Json
from ..project import Project
from ..results import Citation, MadeFile, PipelineResult, Result, ToolCall
from .history import History
from .turns import Step, Turn, joined, last_questions

NOT_COMPLETED = {
    "running": "This run has not ended yet.",
    "needs_approval": "This run waits for a decision. Approve or deny it first.",
    "stopped": "This run was stopped, so it has no answer to check.",
}
FAILED = "This run failed, and a check of it would pass only while things are broken."
NOT_SEEN = "The playground did not see how this run went on, so it cannot draft a check of it."


def draft_check(project: Project, turns: Sequence[Turn], chosen: Turn) -> str:
    """The YAML of a check for a question and its decisions, after the sound ones that led to it."""
    questions = [turn for turn in turns if turn.question and not turn.is_from_store]
    runs = {turn.id: _with_decisions(turn, turns) for turn in questions}
    last = next((turn for turn in questions if chosen in runs[turn.id]), None)
    if not last:
        raise ProjectError(NOT_SEEN if chosen.is_from_store else FAILED)
    ending = runs[last.id][-1]
    if any(call.state == "decided" for turn in runs[last.id] for call in turn.pending):
        raise ProjectError(NOT_COMPLETED["running"])
    if ending.pending and ending.status != "needs_approval":
        raise ProjectError(NOT_SEEN)
    if ending.status != "completed" and not _was_not_allowed(ending):
        raise ProjectError(NOT_COMPLETED.get(ending.status, FAILED))
    asked = []
    unanswered: list[Turn] = []
    for turn in last_questions(questions[: questions.index(last) + 1]):
        # The agent saw a stopped question and the next one together, so the check asks them so.
        unanswered.append(turn)
        if turn.status == "stopped":
            continue
        if turn is last or _is_sound(runs[turn.id]):
            asked.append(_as_check_turn(unanswered, runs[turn.id]))
        unanswered = []

    agents = last.setup.agents
    case: Json = {"pipeline": agents} if len(agents) > 1 else {"agent": agents[0]}
    if last.setup.groups:
        case["caller"] = {"id": last.setup.caller, "groups": last.setup.groups}
    elif last.setup.caller:
        case["caller"] = last.setup.caller
    if len(asked) == 1:
        case.update(asked[0])
    else:
        case["turns"] = asked
    return draft_case(project, agents[-1], case)


def save_check(project: Project, history: History, thread: str, text: str) -> str:
    """Save a draft as the user left it, with the attachments that it names. Returns its path."""
    file = save_case_text(project, text)
    cases, _ = parse_cases(file.name, text)
    named = attached_files(project.root, cases)
    for turn in history.turns(thread):
        for attachment in history.attachments(turn):
            copy = (project.root / _attachment_path(turn, attachment.name)).resolve()
            if copy in named and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(attachment, copy)
    return file.relative_to(project.root).as_posix()


def _with_decisions(question: Turn, turns: Sequence[Turn]) -> list[Turn]:
    """A question's turn, and those in which its run went on."""
    run = [question]
    for turn in turns:
        has_counted = turn.status == "completed" or turn.pending
        if has_counted and set(turn.decides) & {call.id for one in run for call in one.pending}:
            run.append(turn)
    return run


def _was_not_allowed(turn: Turn) -> bool:
    """Unlike other failures, this one is worth a check."""
    errors = [step.error.code for step in turn.steps if step.error]
    return bool(turn.question) and errors == ["not_allowed"]


def _is_sound(run: Sequence[Turn]) -> bool:
    calls = [call for turn in run for step in turn.steps for call in step.calls]
    return run[-1].status == "completed" and all(call.status != "failed" for call in calls)


def _as_check_turn(questions: Sequence[Turn], run: Sequence[Turn]) -> Json:
    asked: Json = {"ask": joined([turn.question for turn in questions])}
    attach = [_attachment_path(turn, name) for turn in questions for name in turn.attachments]
    if attach:
        asked["attach"] = attach
    if _was_not_allowed(run[-1]):
        return asked | {"expect": {"error": "not_allowed"}}
    waited = [call for turn in run for call in turn.pending]
    decisions = {*run[0].decisions, *(call.state != "denied" for call in waited)}
    if len(decisions) > 1:
        raise ProjectError("A check either approves or denies a turn's calls, and you did both.")
    if decisions:
        asked["approve"] = any(decisions)
    steps = [_as_result(step) for turn in run for step in turn.steps if step.status != "waiting"]
    last = steps[-1]
    outcome = PipelineResult(
        target=last.target, status="completed", text=last.text, output=last.output, steps=steps
    )
    expect = draft_expect(asked["ask"], outcome, approved=any(decisions))
    group = next((call.by for call in waited if call.by), None)
    return asked | {"expect": {"waits": group, **expect} if group else expect}


def _attachment_path(turn: Turn, name: str) -> str:
    return f"checks/attachments/{turn.id[:8]}/{name}"


def _as_result(step: Step) -> Result:
    calls = [
        ToolCall(
            call.kind,
            call.name,
            call.arguments,
            call.output,
            id=call.id,
            failed=call.status != "completed",
            denied=call.status == "denied",
            raised_at=call.raised_at,
        )
        for call in step.calls
    ]
    return Result(
        target="local",  # a check expects the same of every target
        agent=step.agent,
        status="completed",
        text=step.text,
        output=step.output,
        tool_calls=calls,
        citations=[Citation(citation.file) for citation in step.citations],
        files=[MadeFile(name, "", "") for name in step.files],
    )
