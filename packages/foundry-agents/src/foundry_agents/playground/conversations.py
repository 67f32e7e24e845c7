"""What a person can do with conversations: list, read, ask, decide, watch, stop and delete."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import BaseModel, StrictBool

from ..errors import ProjectError, RunError
from ..events import Listener
from ..releases.resolver import forget_releases
from ..results import Caller, Outcome
from ..run.arguments import check_question
from ..run.files import save
from ..session import Foundry
from ..user_code import reload_changed
from .approvals import Approvals
from .history import History, Thread
from .runs import Run, Work
from .turns import Setup, Step, Trimmed, Turn, joined, last_questions, new_id

FRAME_SECONDS = 0.05


class Question(BaseModel):
    """What the page sends. With no `thread`, it starts one."""

    question: str
    setup: Setup
    token: Trimmed = ""
    thread: str | None = None


class Decision(BaseModel):
    """An answer to the calls with these ids. With no `decider`, it is the requester's."""

    approve: StrictBool
    calls: list[str]
    decider: Trimmed = ""
    groups: list[str] = []
    reason: Trimmed = ""
    token: Trimmed = ""  # the requester's


class Conversations:
    """Each run reads the project's files, code and settings anew."""

    def __init__(self, root: Path, local: bool, history: History) -> None:
        self._root = root
        self._local = local
        self._history = history
        self._approvals = Approvals(root, local)
        self._runs: dict[str, Run] = {}  # this process's, by the id of their turn

    async def threads(self) -> list[Thread]:
        """Every thread, the latest first."""
        unfinished = self._history.unfinished()
        running = {turn.thread for turn in unfinished if turn.status == "running"}
        waited = [turn for turn in unfinished if turn.pending]
        conversations = await self._approvals.waiting() if waited else set()
        waiting = {turn.thread for turn in waited if turn.conversation in conversations}
        threads = self._history.threads()
        for thread in threads:
            if thread.id in running:
                thread.status = "running"
            elif thread.id in waiting:
                thread.status = "needs_approval"
        return threads

    async def read(self, thread: str) -> list[Turn]:
        """A thread's turns, as they stand now."""
        turns = self._history.turns(thread)
        # A running turn may have more words than the history has yet.
        turns = [self._runs[turn.id].turn if turn.id in self._runs else turn for turn in turns]
        return await self._approvals.brought_up_to_date(turns)

    def ask(self, asked: Question, files: Sequence[tuple[str, bytes]]) -> Turn:
        """Start to answer a question. `files` has the name and content of each attachment."""
        check_question(asked.question)
        setup = asked.setup
        if not setup.caller and (setup.groups or asked.token):
            raise ProjectError("Groups and a token belong to a caller. Give the caller's id too.")
        foundry = self.foundry(setup.released)
        turn = Turn(
            thread=asked.thread or new_id(),
            question=foundry.settings.masker.text(asked.question),
            setup=setup,
            endpoint=foundry.settings.endpoint(),
            steps=[Step(agent=name) for name in setup.agents],
        )
        earlier = last_questions(self._idle_turns(turn.thread)) if asked.thread else []
        if earlier and _can_follow(earlier[-1], turn):
            turn.conversation = earlier[-1].conversation
        elif earlier:
            turn.starts_afresh = True
            earlier = []
        folder = self._history.attachments_folder(turn)
        turn.attachments = [save(folder, name, content).name for name, content in files]

        # A question that was stopped before it reached Foundry goes along with this one.
        unsent = list(takewhile(lambda one: not one.has_begun, reversed(earlier)))[::-1]
        question = joined([*(one.question for one in unsent), asked.question])
        attach = [path for one in [*unsent, turn] for path in self._history.attachments(one)]

        async def work(listener: Listener) -> Outcome:
            options: dict[str, Any] = {
                "conversation": turn.conversation,
                "caller": setup.as_caller(asked.token),
                "attach": attach,
                "save": self._history.made_folder(turn),
                "on_event": listener,
            }
            if len(setup.agents) > 1:
                return await foundry.pipeline(question, setup.agents, **options)
            return await foundry.ask(setup.agents[0], question, **options)

        return self._start(turn, foundry, work)

    async def decide(self, thread: str, decision: Decision) -> Turn:
        """Start to carry out a decision. The runtime alone says whether it counts."""
        asking = [
            turn
            for turn in await self.read(thread)
            if set(decision.calls) & {call.id for call in turn.pending}
        ]
        if not asking:
            raise ProjectError("No such call has waited in this conversation.")
        waited = asking[-1]
        self._idle_turns(thread)
        foundry = self.foundry(waited.setup.released)
        left = [step for step in waited.steps if step.status != "completed"]
        turn = Turn(
            thread=thread,
            decides=decision.calls,
            setup=waited.setup,
            endpoint=foundry.settings.endpoint(),
            conversation=waited.conversation,
            steps=[Step(agent=step.agent) for step in left],
        )
        caller = waited.setup.as_caller(decision.token)
        if decision.decider:
            caller = Caller(decision.decider, groups=decision.groups)

        async def work(listener: Listener) -> Outcome:
            return await foundry.resume(
                str(waited.conversation),
                approve=decision.approve,
                calls=decision.calls,
                caller=caller,
                reason=decision.reason or None,
                whole_result=True,
                save=self._history.made_folder(turn),
                on_event=listener,
            )

        return self._start(turn, foundry, work)

    async def watch(self, turn: Turn) -> AsyncIterator[Turn]:
        """The turn each time that it has changed, and last as it ended, whoever runs it."""
        run = self._runs.get(turn.id)
        seen = None
        while True:
            latest = run.turn if run else self._history.turn(turn.id)
            if latest != seen:
                seen = latest.model_copy(deep=True)
                yield seen
                if seen.status != "running":
                    return
            await asyncio.sleep(FRAME_SECONDS)

    async def stop(self, turn: Turn) -> None:
        """Stop a turn, if it runs and is a question."""
        if turn.id in self._runs:
            await self._runs[turn.id].stop()
        elif turn.status == "running":
            raise ProjectError("Another playground runs this. Stop it there.")

    async def finish_runs(self) -> None:
        """Stop every question, and let every decision come to its end."""
        runs = list(self._runs.values())
        await asyncio.gather(*(run.stop() for run in runs))
        await asyncio.gather(*(run.task for run in runs), return_exceptions=True)

    async def delete(self, thread: str) -> None:
        """Delete a thread, and those of its conversations that are on today's target."""
        for turn in self._history.turns(thread):
            await self.stop(turn)
        async with self.foundry() as foundry:
            endpoint = foundry.settings.endpoint()
            turns = [turn for turn in self._idle_turns(thread) if turn.endpoint == endpoint]
            for conversation in {turn.conversation for turn in turns if turn.conversation}:
                try:
                    await foundry.delete_conversation(conversation)
                except RunError as error:
                    if error.code != "not_found":
                        raise
        self._history.delete(thread)

    async def close(self) -> None:
        """Let go of the state store, as the server ends."""
        await self._approvals.close()

    def foundry(self, released: bool = False) -> Foundry:
        """The project as it is now, not yet open."""
        reload_changed(self._root)
        forget_releases()  # the user may just have applied or rolled back in a terminal
        return Foundry(self._root, local=self._local, released=released, passages=True)

    def _start(self, turn: Turn, foundry: Foundry, work: Work) -> Turn:
        run = self._runs[turn.id] = Run(turn, self._history, foundry, work)
        run.task.add_done_callback(lambda _: self._runs.pop(turn.id))
        return turn

    def _idle_turns(self, thread: str) -> list[Turn]:
        """Refuses a second run in one thread, as another tab or playground may ask for."""
        turns = self._history.turns(thread)
        if any(turn.status == "running" for turn in turns):
            raise ProjectError("This conversation is busy. Wait for its answer, or stop it.")
        return turns


def _can_follow(last: Turn, turn: Turn) -> bool:
    is_lost = last.has_begun and not last.conversation
    return not is_lost and last.setup == turn.setup and last.endpoint == turn.endpoint
