"""Run the cases of checks and of evals, the same way on either target."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING

from ..client.failures import translated
from ..concurrency import for_each
from ..errors import FoundryError, NotSetUpError, ProjectError, RunError, UnsetSettingError
from ..events import (
    AgentFinished,
    AgentStarted,
    Event,
    Listener,
    TextDelta,
    ToolStarted,
    ignore,
)
from ..hints import hint
from ..parsing.files import inside
from ..releases.resolver import Resolver
from ..results import Caller, Outcome, PendingCall
from ..session import Foundry
from ..settings import JUDGE_MODEL
from .cases import Case, Criteria, Person, Turn
from .expectations import Evidence, Miss, find_misses, find_misses_at_wait
from .judge import grade
from .outcomes import AnsweredTurn, Attempt, CaseResult, Report, Status, worst
from .pace import Pace
from .recordings import Kind, file_of_case
from .tool_names import misnamed_not_calls

if TYPE_CHECKING:  # a run on Azure needs no emulator
    from foundry_emulator import Emulator

    from .recorder import Recorder

MAX_DECISIONS = 10  # in one turn; a model may ask again for a call that was denied
CLEAN_UP_SECONDS = 15
CALL_KEYS = ("name", "arguments", "output", "failed", "denied")  # what reports and the judge see
# A run that fails in one of these ways gave a wrong answer. Any other failure is the service's.
WRONG_ANSWERS = {
    "content_filter",
    "context_length_exceeded",
    "empty_answer",
    "incomplete",
    "invalid_output",
    "not_allowed",
    "refusal",
    "too_many_rounds",
    "wrong_caller",
}
JUDGE_HINT = f"Judging needs a real model. {JUDGE_MODEL} names its deployment."


@dataclass(frozen=True)
class CaseRunner:
    """Runs each case `repeat` times, with up to `jobs` runs at once."""

    kind: Kind
    repeat: int = 1
    jobs: int = 1
    recorder: "Recorder | None" = None
    listener: Listener = ignore
    on_done: Callable[[str], None] | None = None  # gets the case's name after each run

    async def run(self, sides: list[Foundry], cases: list[Case]) -> list[Report]:
        """A report for each side. Ctrl-C ends the work, and leaves the rest as `not_run`."""
        for side in sides:
            # Stop before any case is paid for. The private emulator would serve the working copy.
            if side.released and not await side.releases.history():
                raise RunError("not_released", "There is no release to test.")
        reports = [
            Report(_label(side), side.connection.target, [self.start(side, case) for case in cases])
            for side in sides
        ]
        # The sides alternate, so that both meet the same load and an interrupted run compares.
        work = [
            (side, case, report.cases[number], runs)
            for runs in self._runs_in_a_row()
            for number, case in enumerate(cases)
            for side, report in zip(sides, reports, strict=True)
        ]
        try:
            if self.kind == "evals":
                agents = dict.fromkeys(name for case in cases for name in case.agents)
                await for_each(product(sides, agents), lambda job: self._upload(*job), self.jobs)
            await for_each(work, lambda job: self.fill_in(*job), self.jobs)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task:
                task.uncancel()  # the connections still have to close
        return reports

    def start(self, foundry: Foundry, case: Case) -> CaseResult:
        """The result of a case none of whose runs has been made."""
        foundry.passages |= case.needs_passages
        mask = foundry.settings.masker.text
        attempts = [Attempt() for _ in range(self.repeat)]
        return CaseResult(mask(case.name), mask(case.all_turns[0].ask), attempts)

    async def fill_in(
        self, foundry: Foundry, case: Case, result: CaseResult, runs: Sequence[int]
    ) -> None:
        """Make the case's runs that have these numbers, one after another."""
        for number in runs:
            async with self._pace.run(self.listener) as listener:
                run = _CaseRun(foundry, case, listener).run
                attempt = await (self.recorder.run(foundry, case, run) if self.recorder else run())
            if self.kind == "checks" and attempt.status == "error":
                attempt.status = "failed"  # a check proves wiring, and the service is part of it
            result.attempts[number] = attempt
            if self.on_done:
                self.on_done(result.name)

    @cached_property
    def _pace(self) -> Pace:
        return Pace(self.jobs)

    def _runs_in_a_row(self) -> list[Sequence[int]]:
        """The numbers of a case's runs, in groups that may go side by side.

        Every run of a check has to pass, so none may meet what another's tools are changing. An
        eval needs many runs for its figures, and would be slow if they waited for each other.
        """
        if self.kind == "checks":
            return [range(self.repeat)]
        return [[number] for number in range(self.repeat)]

    async def _upload(self, foundry: Foundry, name: str) -> None:
        """Upload what an agent needs before any clock starts, or its side would seem the slower."""
        connection = foundry.connection
        with suppress(FoundryError), translated():  # each of its cases will report the cause
            if not foundry.released:
                foundry.project.agent(name).check_settings(foundry.settings, connection.on_azure)
            async with connection.toolbox() as toolbox:
                resolver = Resolver(connection, released=foundry.released, model=foundry.model)
                await resolver.serve(name, toolbox, self.listener)


async def run_case(foundry: Foundry, case: Case, replay_on: "Emulator | None" = None) -> CaseResult:
    """Run one case as a check. A project's own tests call this.

    Given the emulator behind `foundry`, a case that has a recording is replayed.
    """
    recorder = None
    file = file_of_case(foundry.project.root, "checks", case, foundry.settings.masker)
    if replay_on and file.path.exists():
        from .recorder import Recorder

        recorder = Recorder("checks", records=False, emulator=replay_on)
    runner = CaseRunner("checks", recorder=recorder)
    result = runner.start(foundry, case)
    await runner.fill_in(foundry, case, result, [0])
    return result


def _label(side: Foundry) -> str:
    return side.model or ("released" if side.released else "working copy")


def _member_who_may_decide(pending: list[PendingCall]) -> Caller | None:
    """A made-up person in the groups that the calls wait for, if they wait for any."""
    groups = tuple(dict.fromkeys(call.by for call in pending if call.by))
    return Caller(f"member-of-{groups[0]}", groups=groups) if groups else None


class _CaseRun:
    """One run of one case, in a conversation that is deleted afterwards."""

    def __init__(self, foundry: Foundry, case: Case, listener: Listener) -> None:
        self._foundry = foundry
        self._case = case
        self._listener = listener
        self._conversation: str | None = None
        self._turn_number = 0
        self._streamed: dict[str, str] = {}  # in this turn, by agent
        self._is_left_waiting = False
        self._attempt = Attempt(status="passed")

    async def run(self) -> Attempt:
        """Play the turns, up to the first that goes wrong."""
        try:
            errors = await misnamed_not_calls(self._foundry.connection, self._case)
            if errors:
                raise ProjectError(*errors)
            for turn in self._case.all_turns:
                self._turn_number += 1
                await self._play(turn)
                if self._attempt.status in ("failed", "error") or self._is_left_waiting:
                    break
        except NotSetUpError as error:
            self._report("not_set_up", Miss(str(error), ""))
        except UnsetSettingError as error:
            self._report("skipped", Miss(str(error), "Set it, and run this case again."))
        except ProjectError as error:
            self._report("error", Miss(str(error), "Correct that. `agents check` may find more."))
        finally:
            await self._clean_up()
        return self._attempt

    async def _play(self, turn: Turn) -> None:
        started = time.perf_counter()
        self._streamed = {}
        outcomes = await self._converse(turn)
        evidence = Evidence(outcomes, self._foundry.settings.masker, list(self._streamed.values()))
        self._attempt.seconds = round(self._attempt.seconds + time.perf_counter() - started, 3)
        self._keep(turn, evidence)

        if evidence.last.status == "needs_approval" and self._withholds_approval(turn):
            self._stop_at_wait(turn, evidence)
            return
        error = evidence.last.last_error
        status: Status = "failed"
        if error and error.code not in (*WRONG_ANSWERS, turn.expect.error):
            status = "error"
            self._raise_if_not_set_up(error.code)
        for miss in find_misses(turn, evidence):
            self._report(status, miss)
        if turn.expect.judge and evidence.last.status == "completed":
            await self._judge(turn.expect.judge)
        elif turn.expect.judge and self._attempt.status == "passed":
            detail = "Not judged: the turn ended as expected, which leaves no answer to grade."
            self._report("not_judged", Miss(detail, "Take `judge` out of this turn."))

    def _withholds_approval(self, turn: Turn) -> bool:
        """On Azure an approved call acts on real systems, so the case has to ask for that."""
        is_live = turn.live or self._case.live
        return bool(turn.approve) and self._foundry.connection.on_azure and not is_live

    def _stop_at_wait(self, turn: Turn, evidence: Evidence) -> None:
        self._is_left_waiting = True
        for miss in find_misses_at_wait(turn, evidence):
            self._report("failed", miss)
        names = ", ".join(call.name for call in evidence.last.pending)
        detail = f"{names} was not approved, as it would run for real. The case stops here."
        self._report("not_set_up", Miss(detail, "If that is harmless, give the case `live: true`."))

    async def _converse(self, turn: Turn) -> list[Outcome]:
        """The result of the question, and of each decision after it."""
        caller = self._as_caller(turn.caller or self._case.caller)
        approver = self._as_caller(turn.approver or self._case.approver)
        outcomes = [await self._ask(turn, caller)]
        self._conversation = outcomes[0].conversation_id or self._conversation
        if turn.approve is None or self._withholds_approval(turn):
            return outcomes
        for _ in range(MAX_DECISIONS):
            if outcomes[-1].status != "needs_approval":
                break
            pending = outcomes[-1].pending
            decider = approver or _member_who_may_decide(pending) or caller
            outcomes.append(await self._decide(pending, turn.approve, decider))
            if turn.approve and self._waits_for_token(pending, outcomes[-1]):
                outcomes.append(await self._decide(pending, True, caller))
        return outcomes

    async def _decide(self, calls: list[PendingCall], approve: bool, who: Caller | None) -> Outcome:
        return await self._foundry.resume(
            str(self._conversation),
            approve=approve,
            calls=[call.id for call in calls],
            caller=who,
            whole_result=True,
            on_event=self._hear,
        )

    def _waits_for_token(self, approved: list[PendingCall], outcome: Outcome) -> bool:
        """A call that a group approved has not run, as it needs the caller to return."""
        ran = {call.id for call in Evidence([outcome], self._foundry.settings.masker).calls}
        is_left = any(call.by and call.id not in ran for call in approved)
        return is_left and outcome.status == "completed"

    def _as_caller(self, person: Person | None) -> Caller | None:
        if not person:
            return None
        token = person.token and self._foundry.settings.expand(person.token, self._case.place)
        return Caller(person.id, person.name, tuple(person.groups), token)

    async def _ask(self, turn: Turn, caller: Caller | None) -> Outcome:
        try:
            paths = [inside(self._foundry.project.root, path) for path in turn.attach]
        except ValueError as error:
            raise ProjectError(f"{self._case.place}: {error}") from None
        ask: Callable[..., Awaitable[Outcome]]
        if self._case.agent:
            ask = partial(self._foundry.ask, self._case.agent, turn.ask)
        else:
            ask = partial(self._foundry.pipeline, turn.ask, self._case.pipeline)
        return await ask(
            conversation=self._conversation, caller=caller, attach=paths, on_event=self._hear
        )

    def _hear(self, event: Event) -> object:
        # Known before the result, so that a run that is interrupted can be cleaned up too.
        if isinstance(event, AgentStarted) and not event.parent:
            self._conversation = self._conversation or event.conversation_id
        if isinstance(event, TextDelta) and not event.parent:
            self._streamed[event.agent] = self._streamed.get(event.agent, "") + event.text
        elif isinstance(event, ToolStarted | AgentFinished) and event.agent in self._streamed:
            self._streamed[event.agent] += "\n"  # what follows is another message
        return self._listener(event)

    def _keep(self, turn: Turn, evidence: Evidence) -> None:
        """Add a turn to the attempt. Results come masked, and the question does not."""
        attempt = self._attempt
        question = evidence.masker.text(turn.ask)
        calls = [{key: getattr(call, key) for key in CALL_KEYS} for call in evidence.calls]
        attempt.turns.append(AnsweredTurn(question, evidence.last.text, calls, evidence.cited))
        for step in evidence.steps:
            attempt.tokens += step.usage.total_tokens
            if not step.model:
                continue  # nothing answered
            if step.model not in attempt.models:
                attempt.models.append(step.model)
            if step.release not in attempt.releases:
                attempt.releases.append(step.release)

    def _raise_if_not_set_up(self, code: str) -> None:
        """`apply` leaves out an agent that nobody opted in to, and only its file tells that."""
        if code != "not_released":
            return
        project = self._foundry.project
        try:
            for agent in project.with_delegates(project.agents(self._case.agents)):
                agent.check_settings(self._foundry.settings, self._foundry.connection.on_azure)
        except NotSetUpError:
            raise
        except ProjectError:
            return  # the release lacks the agent, and that stays the cause to report

    async def _judge(self, criteria: Criteria) -> None:
        turns = self._attempt.turns
        try:
            grades = await grade(self._foundry.connection, criteria, turns, self._listener)
        except RunError as error:
            self._report("error", Miss(f"The judge failed. {error}", hint(error) or JUDGE_HINT))
            return
        turns[-1].grades.extend(grades)
        for one in grades:
            if one.verdict == "fail":
                self._report("failed", Miss(f"Model-judged ({one.criterion}): {one.reason}", ""))
            elif one.verdict == "not_judged":
                detail = f"Not judged ({one.criterion}): {one.reason}"
                self._report("not_judged", Miss(detail, JUDGE_HINT))

    def _report(self, status: Status, miss: Miss) -> None:
        detail = miss.detail
        if self._case.turns and self._turn_number:
            detail = f"Turn {self._turn_number}: {detail}"
        mask = self._foundry.settings.masker.error
        self._attempt.misses.append(Miss(mask(detail), mask(miss.hint)))
        self._attempt.status = worst([self._attempt.status, status])

    async def _clean_up(self) -> None:
        if self._conversation:
            with suppress(RunError, TimeoutError):
                async with asyncio.timeout(CLEAN_UP_SECONDS):
                    await self._foundry.delete_conversation(self._conversation)
