"""Run agents in order on one conversation."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from ..errors import RunError
from ..hints import hint
from ..project.agent import Agent
from ..results import Outcome, PipelineResult, Result
from .record import PipelineState
from .request import Request
from .run import Run, Work


async def start(
    request: Request, agents: Sequence[str | Agent], state: PipelineState, attach: Sequence[Path]
) -> PipelineResult:
    """Run a pipeline from its first step."""
    with request.tracer.pipeline() as span:
        result = _conclude(await _run_steps(request, agents, state, attach=attach))
        span.concluded(result)
    return result


async def resume(
    request: Request, run: Run, decide: Work, later: Sequence[str | Agent]
) -> PipelineResult:
    """Decide the step that waits, and run those after it."""
    with request.tracer.pipeline() as span:
        step = await run.execute(decide)
        steps = [step]
        state = run.pipeline
        # Otherwise the step still waits, or another decision has gone on with the pipeline.
        if state and run.has_resumed and _may_go_on(step, state):
            steps += await _run_steps(request, later, _after(step, state), step.may_have_changed)
        result = _conclude(steps)
        span.concluded(result)
    return result


async def _run_steps(
    request: Request,
    agents: Sequence[str | Agent],
    state: PipelineState,
    may_have_changed: bool = False,
    attach: Sequence[Path] = (),
) -> list[Result]:
    """Run `agents`, which are the state's later ones, until one waits or ends the pipeline."""
    steps: list[Result] = []
    for agent in agents:
        state = state.model_copy(update={"later_agents": state.later_agents[1:]})
        # A model that finds another agent's answer at the end of the history often says nothing,
        # or repeats it. So each step gets a question of its own, with the answers so far.
        question = "\n\n".join([state.question, *state.answers])
        run = Run(request, agent, pipeline=state, may_have_changed=may_have_changed)
        step = await run.ask(question, attach, again=bool(steps))
        steps.append(step)
        if not _may_go_on(step, state):
            break
        state = _after(step, state)
        may_have_changed = step.may_have_changed
        # A table stays with the conversation once uploaded, and a picture once it is answered.
        uploaded = request.conversation.uploaded
        attach = [] if request.has_answered else [path for path in attach if path not in uploaded]
    return steps


def _may_go_on(step: Result, state: PipelineState) -> bool:
    """Whether the step after this one should run."""
    if step.last_error and step.last_error.code in ("not_allowed", "over_limit"):
        return False
    return step.status == "completed" or (step.status == "failed" and state.keep_going)


def _after(step: Result, state: PipelineState) -> PipelineState:
    """The state with the step's answer in it, if it gave one."""
    if step.status != "completed":
        return state
    return state.model_copy(update={"answers": [*state.answers, step.text]})


def _conclude(steps: list[Result]) -> PipelineResult:
    """A step that waits decides the outcome, else the first that failed, else the last."""
    deciding = steps[-1]
    if not deciding.pending:
        deciding = next((step for step in steps if step.last_error), deciding)
    shared = {field.name: getattr(deciding, field.name) for field in fields(Outcome)}
    shared["conversation_id"] = steps[-1].conversation_id
    shared["files"] = [file for step in steps for file in step.files]
    shared["may_have_changed"] = any(step.may_have_changed for step in steps)
    if deciding.last_error and shared["may_have_changed"]:  # with keep_going, by a later step
        error = RunError(deciding.last_error.code, deciding.last_error.message)
        shared["hint"] = hint(error, may_have_changed=True)
    if any(step.release != deciding.release for step in steps):
        shared["release"] = None
    return PipelineResult(steps=steps, **shared)
