"""One run of an agent: a response, its function calls, and so on to an answer or an approval.

However a run ends, it goes through `_leave`, which answers the calls that it left open, gives the
lock back and counts its tokens. If that fails too, or the process is killed, the lock expires and
the next request does the repair.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from ..client.api import Api
from ..concurrency import together
from ..errors import ProjectError, RunError
from ..events import Listener
from ..json_values import Json
from ..project.agent import Agent
from ..releases.resolver import Served
from ..results import MadeFile, Result, ToolCall
from ..settings import MODEL, Settings
from ..tools.base import LocalTool
from ..web import UNREACHABLE, probe
from . import files
from .calls import Calls
from .conversation import Conversation, busy
from .items import Items, open_calls, user_message
from .listeners import notify, to_the_end
from .progress import Progress
from .record import NOT_RUN, Approval, Call, PipelineState, Record, Requester, account_of
from .request import REPAIR_SECONDS, Request
from .stream import read_answer, respond
from .tracing import Span

MAX_ROUNDS = 10
MAX_DEPTH = 8

Work = Callable[[], Awaitable[None]]


class Run:
    """A run that fails returns a failed result, adds no answer, and leaves no call open.

    Only an error in the project that shows before anything has happened is raised.

    Args:
        parent: For a delegate, the id of the call that delegated.
        pipeline: What is left to do, if this run has to wait.
        may_have_changed: Whether an earlier step of the pipeline may have.
    """

    def __init__(
        self,
        request: Request,
        agent: str | Agent,
        *,
        parent: str | None = None,
        depth: int = 0,
        pipeline: PipelineState | None = None,
        may_have_changed: bool = False,
    ) -> None:
        self.progress = Progress(request, agent if isinstance(agent, str) else agent.name, parent)
        self.pipeline = pipeline
        self.has_resumed = False  # this run, and no other, went on after the decision
        self._request = request
        self._conversation = request.conversation
        self._agent = agent
        self._parent = parent
        self._depth = depth
        self._result = self.progress.result
        self._result.may_have_changed = may_have_changed
        self._api = Api(request.connection, self.progress.tell)
        self._calls = Calls(self.progress, self._function, self._delegate)
        self._toolbox = request.connection.toolbox()
        self._stack = AsyncExitStack()
        self._served: Served | None = None
        self._span: Span | None = None

    @property
    def _items(self) -> Items:
        """Those of the request's conversation or, for a delegate, of its own."""
        return Items(self._api, str(self._result.conversation_id))

    @property
    def _is_later_step(self) -> bool:
        """No person has asked such a step, so it is no sign that they have moved on."""
        return bool(self.pipeline and (self.pipeline.answers or self._request.is_decision))

    async def execute(self, work: Work, question: str | None = None) -> Result:
        """Do the run's work within the time limit, and make a result of however it ends."""
        request = self._request
        with request.masker.errors(), request.tracer.agent(self._result.agent, question) as span:
            self._span = span
            async with self._stack, self._toolbox:
                try:
                    async with request.time_limit():
                        await work()
                        await self._save_files()
                    await self._leave()
                except RunError as error:
                    await self._leave(error)
                    self.progress.fail(await _explained(error, request, self._served))
                except ProjectError as error:
                    failure = RunError("invalid_project", str(error))
                    await self._leave(failure)
                    if not (request.has_answered or self._result.may_have_changed):
                        await self._discard_if_new()
                        raise
                    # An exception would hide what has run, and in which conversation.
                    self.progress.fail(failure)
                except BaseException:  # Ctrl-C too
                    await self._leave(is_stopped=True)
                    raise
            span.concluded(self.progress.conclude())
        return self._result

    # A question

    async def ask(self, question: str, attach: Sequence[Path] = (), again: bool = False) -> Result:
        """Ask a question, with any files. `again` says that an earlier step failed to send them."""
        return await self.execute(partial(self._ask, question, attach, again), question)

    async def _ask(self, question: str, attach: Sequence[Path], again: bool) -> None:
        agents = await self._agents()  # it only reads, so a refusal leaves no conversation
        reader = next(filter(files.table_slots, agents), agents[0])
        if again and not files.table_slots(reader):  # the tables were for that step alone
            attach = [path for path in attach if not files.is_table(path)]
        attachments = files.read_attachments(attach, reader)
        turn = self.progress.turn
        if not self._is_later_step:
            turn.question = self._request.masker.text(question)
        turn.attachments = [attachment.name for attachment in attachments]
        await self._join_conversation()
        self.progress.announce()
        parts = [files.message_part(a) for a in attachments if a.media_type]
        message = user_message(question, parts)
        try:
            await self._serve()
            files.check_room_for_tables(attachments, reader, len(self._conversation.record.tables))
            for table in attachments:
                if not table.media_type:
                    await self._conversation.attach(table)
            if not (self._parent or self._is_later_step):
                await self._end_approvals()  # last, as a question that is refused denies nothing
            items = await self._respond([message])
        except asyncio.CancelledError:
            if self._request.seconds_left > 0:
                async with self._request.best_effort():
                    await self._items.keep_question(message, self.progress.responses)
            raise
        await self._go_on(items)

    async def _agents(self) -> list[Agent]:
        """This agent and a pipeline's later ones. Raises unless all of them are for the caller."""
        request = self._request
        agents = []
        for agent in [self._agent, *(self.pipeline.later_agents if self.pipeline else [])]:
            if request.released:
                served = await request.resolver.serve(agent, self._toolbox, self.progress.tell)
                agent = served.agent
            elif isinstance(agent, str):
                agent = request.connection.project.agent(agent)
            self._check_caller(agent)
            agents.append(agent)
        return agents

    def _check_caller(self, agent: Agent) -> None:
        if not agent.is_for(self._request.caller):
            raise RunError("not_allowed", f"The agent {agent.name} is not for this caller.")

    async def _join_conversation(self) -> None:
        conversation = self._conversation
        caller = self._request.caller
        meter = self._request.meter
        if self._parent:
            self._result.conversation_id = await conversation.create_for_delegate(caller)
            return
        if not conversation.id:
            await meter.check_limit(caller)
            await conversation.create(caller, self._result.agent)
            self._result.conversation_id = conversation.id
        await self._stack.enter_async_context(conversation.queue())
        if not conversation.is_new:
            await together(conversation.read(), meter.check_limit(caller))
            conversation.check_owner(caller)
            await conversation.adopt(caller)
            await self._catch_up()
        await conversation.lock(caller, self.progress.turn)
        await conversation.repair_if_abandoned()

    # The loop

    async def _go_on(self, items: list[Json]) -> None:
        """From a response's items, go on to an answer or to calls that wait."""
        for rounds in range(MAX_ROUNDS + 1):
            asked = [item for item in items if item["type"] == "function_call"]
            if not asked:
                return read_answer(self.progress, await self._serve(), items)
            if rounds == MAX_ROUNDS:
                break
            calls = [await self._calls.plan(i["call_id"], i["name"], i["arguments"]) for i in asked]
            needs_approval = any(call.needs_approval for call in calls)
            if not needs_approval:
                await self._calls.run(calls)
            if needs_approval or self._calls.waiting_delegates:
                return await self._wait(calls)
            items = await self._respond([self._calls.output_item(call) for call in calls])
        raise RunError("too_many_rounds", f"No answer after {MAX_ROUNDS} rounds of function calls.")

    async def _serve(self, *, fresh: bool = False) -> Served:
        """The version that answers."""
        request = self._request
        if fresh or not self._served:
            served = await request.resolver.serve(
                self._agent, self._toolbox, self.progress.tell, fresh=fresh
            )
            self._check_caller(served.agent)
            self._served = served
            self._result.release = served.release
            model = request.model or served.agent.file.front.model
            if self._span:
                name = f"{served.name}:{served.version}"
                self._span.serving(name, model or request.connection.settings.get(MODEL))
        return self._served

    async def _respond(self, inputs: list[Json]) -> list[Json]:
        """The items of a completed response. Some refusals have a cause that can be removed."""
        try:
            return await respond(self.progress, await self._serve(), inputs)
        except RunError as error:
            if not await self._remove_cause(error, inputs):
                raise
        return await respond(self.progress, await self._serve(), inputs)

    async def _remove_cause(self, error: RunError, inputs: list[Json]) -> bool:
        request = self._request
        if error.code in ("not_found", "AgentDisabled"):
            if request.released and request.has_answered:
                return False  # the rest of the question would come from another release
            await self._serve(fresh=True)  # a newer release has cleaned up
            return True
        if error.status != 400:
            return False
        if "container is expired" in error.message.lower():
            await self._items.forget_code()
            return True
        if self._parent or (self._conversation.is_new and not request.has_answered):
            return False
        # An open call of another run blocks the conversation. Foundry has no code for that.
        calls = open_calls([*inputs, *await self._items.newest()])
        if calls and self.progress.responses:
            raise busy()
        if calls:
            await self._conversation.unblock(calls[0])
        return bool(calls)

    async def _function(self, name: str) -> LocalTool | None:
        return await self._toolbox.find((await self._serve()).agent.tools, name)

    async def _delegate(self, call: Call, shown: ToolCall, agent: str, question: str) -> Result:
        """Ask another agent or, if it has waited for approval, go on with its run."""
        if self._depth >= MAX_DEPTH:
            raise ProjectError(f"Agents may delegate at most {MAX_DEPTH} levels deep.")
        run = Run(self._request, agent, parent=call.id, depth=self._depth + 1)
        record = self._conversation.record
        theirs = [approval for approval in record.approvals if approval.parent == call.id]
        if theirs and theirs[-1].closed:
            self._result.may_have_changed = True
            account = account_of(record.calls(theirs[-1]))
            raise RunError("interrupted", f"The answer of {agent} was lost. {account}")
        try:
            if theirs:
                shown.delegate = await run.execute(partial(run.resume, theirs[-1]))
            else:
                shown.delegate = await run.ask(question)
        finally:
            self._result.may_have_changed |= run._result.may_have_changed
        return shown.delegate

    async def _save_files(self) -> None:
        folder = self._request.save
        if folder:
            for file in self._result.files:
                content = await download(self._api, file)
                try:
                    file.path = str(files.save(folder, file.name, content))
                except OSError as error:
                    reason = f"{file.name} cannot be saved in {folder}: {error.strerror}."
                    raise RunError("save_failed", reason) from None

    # Calls that wait

    async def _wait(self, calls: list[Call]) -> None:
        """Store the calls that have not run, and answer them for now."""
        request = self._request
        request.connection.require_store()
        for call in calls:
            call.delegated = call.id in self._calls.waiting_delegates
        approval = Approval(
            agent=self._result.agent,
            released=request.released,
            conversation=self._items.conversation,
            calls=[call for call in calls if call.id not in self._calls.outputs],
            caller=Requester.of(request.caller) if request.caller else None,
            parent=self._parent,
            pipeline=self.pipeline,
            may_have_changed=self._result.may_have_changed,
        )
        self.progress.turn.approval = approval.id
        try:
            await self._items.add([self._calls.output_item(call) for call in calls])
            self._result.status = "needs_approval"
            self.progress.update_turn()
            if self._parent:
                await self._conversation.update(lambda record: record.add(approval))
            else:  # the same write lets its decision in
                await self._conversation.unlock(lambda record: record.add(approval))
        except BaseException:
            if not self._parent:  # so that the next question tells the model that nothing waits
                self._conversation.note(partial(_leave_behind, approval))
            raise
        request.has_new_wait = True
        await self.show_pending(approval)

    async def show_pending(self, approval: Approval) -> None:
        """End in the approval's calls that wait, and tell the app if they are new."""
        request = self._request
        waiting = self._conversation.record.calls(approval, "waiting")
        self._result.pending = [call.as_pending(request.masker) for call in waiting]
        self._result.status = "needs_approval"
        self._calls.waiting_delegates.clear()
        if request.on_approval and request.has_new_wait and waiting and not self._parent:
            await notify(request.on_approval, approval.as_request(waiting, request.masker))

    async def check_functions(self, approval: Approval) -> None:
        """Raise unless the agent still has the functions of the calls that wait."""
        for call in approval.calls:
            if not await self._function(call.name) and call.state == "waiting":
                raise RunError("missing_function", f"The agent no longer has the tool {call.name}.")

    async def resume(self, approval: Approval) -> None:
        """Run the decided calls, tell the model their outcomes, and return to the loop."""
        self._result.conversation_id = approval.conversation
        self.progress.announce()
        approval = await self._calls.carry_out(approval)
        if self._conversation.record.calls(approval, "waiting"):
            return await self.show_pending(approval)
        if any(call.is_open for call in approval.calls):  # a delegate has waited again, briefly
            reason = "A later call has been decided meanwhile, and that decision goes on from here."
            raise RunError("conversation_busy", reason)
        self.has_resumed = True
        if not self._parent:
            self._conversation.turn = self.progress.turn
        await self._conversation.repair_if_abandoned()  # only now can nobody take over
        await self._items.add_outcomes(approval.calls)
        items = await self._respond([])
        await self._close(approval)
        await self._go_on(items)

    async def _close(self, approval: Approval) -> None:
        """Record that it is over, and delete the conversations of delegates that never went on."""
        _, *delegates = self._conversation.record.family(approval)
        await self._conversation.save(lambda record: record.close(approval))
        for theirs in delegates:
            if not theirs.closed:
                async with self._request.best_effort():
                    await Items(self._api, theirs.conversation).delete_all()

    async def _catch_up(self) -> None:
        """Before a question, run the calls that were decided and never started."""
        request = self._request
        record = self._conversation.record
        has_token = bool(request.caller and request.caller.token)
        for approval in record.open_approvals():
            is_freed = record.awaits_only_requester(approval) and not self._is_later_step
            is_held = record.calls(approval, "waiting") and not is_freed
            if is_held or (record.needs_token(approval) and not has_token):
                continue
            if any(call.state == "decided" for call in approval.calls):
                self.progress.announce()
                work = partial(self._run_decided, approval, is_freed)
                await to_the_end(work, request.listener, request.tasks)
                await self._conversation.read()

    async def _run_decided(self, approval: Approval, moves_on: bool, listener: Listener) -> None:
        """It has a lock of its own, as it goes on if the question is stopped."""
        request = self._request
        api = Api(request.connection, listener)
        conversation = Conversation(api, self._conversation.id, request.seconds_left)
        released = request.released or approval.released
        request = replace(request, conversation=conversation, listener=listener, released=released)
        run = Run(request, approval.agent)
        try:
            async with request.time_limit(), run._toolbox:
                await conversation.read()
                take_lock = partial(conversation.take_lock, for_decision=True)
                if not await conversation.update(take_lock):
                    raise busy()
                if moves_on:
                    await conversation.update(Record.move_on)
                await run._calls.carry_out(approval)
                await run.show_pending(approval)  # a rule may have become stricter
        finally:
            await run._leave()
            self._result.tool_calls += run._result.tool_calls
            self._result.may_have_changed |= run._result.may_have_changed

    async def _end_approvals(self) -> None:
        """Before a question, deny what waits for the requester, and tell the model of outcomes."""
        conversation = self._conversation
        if any(map(conversation.record.awaits_requester, conversation.record.open_approvals())):
            await conversation.update(Record.move_on)
        for approval in conversation.record.open_approvals():
            if not any(call.is_open for call in approval.calls):
                await self._items.add_outcomes(approval.calls)
                await self._close(approval)

    # Leaving. Each step gets one short try, since the service may be what has failed.

    async def _leave(self, error: RunError | None = None, *, is_stopped: bool = False) -> None:
        failed = bool(error) or is_stopped
        self.progress.update_turn(error, is_stopped)
        try:
            if failed and self.progress.responses:
                await self._answer_open_calls()
            await self._drop_waiting_delegates()
        finally:  # a lock that stays would keep everyone out until the time limit
            if self._parent:
                await self._dismiss()
            else:
                await together(self._unlock(failed), self._request.count_usage())
        self.progress.abandon_calls()  # last, as the listener may raise

    async def _answer_open_calls(self) -> None:
        self._conversation.has_open_calls = True
        async with self._request.best_effort():
            await self._conversation.extend_lock(REPAIR_SECONDS)
            await self._items.repair(self._calls.outputs, NOT_RUN, only=self.progress.responses)
            self._conversation.has_open_calls = False

    async def _drop_waiting_delegates(self) -> None:
        """No approval of this run's leads to theirs, so nobody could decide them."""
        async with self._request.best_effort():
            for id in self._calls.waiting_delegates:
                for approval in self._conversation.record.open_approvals(id):
                    self._conversation.note(partial(_leave_behind, approval))
                    await self._close(approval)
                    await Items(self._api, approval.conversation).delete_all()

    async def _dismiss(self) -> None:
        """Delete a delegate's conversation, unless a later request may still need it."""
        id = self._result.conversation_id
        if not id:
            return
        waits = self._conversation.record.open_approvals(self._parent)
        has_files = any(not file.path for file in self.progress.files())
        async with self._request.best_effort():
            if waits or has_files or self._conversation.has_lost_lock:
                await self._conversation.keep_delegate(id)
            else:
                await self._items.delete_all(self.progress.responses)

    async def _unlock(self, failed: bool) -> None:
        conversation = self._conversation
        async with self._request.best_effort():
            await conversation.unlock(failed=failed)
        if conversation.is_new and conversation.id and not conversation.is_recorded:
            self._request.meter.note_unrecorded(conversation.id)

    async def _discard_if_new(self) -> None:
        """Nobody will get the conversation's id."""
        if self._conversation.is_new and self._conversation.id:
            async with self._request.best_effort():
                await self._conversation.delete()


async def download(api: Api, file: MadeFile) -> bytes:
    """A made file's content. Foundry keeps it for 30 minutes after the agent's last use of it."""
    container = quote(file.container_id, safe="")
    return await api.download(
        f"/containers/{container}/files/{quote(file.file_id, safe='')}/content"
    )


def _leave_behind(approval: Approval, record: Record) -> None:
    record.add(approval.model_copy(deep=True))
    record.cancel(approval, "Its run ended before anyone could decide.")


async def _explained(error: RunError, request: Request, served: Served | None) -> RunError:
    """The error with what the service leaves out of its message, if there is time."""
    connection = request.connection
    found = []
    with suppress(RunError, ProjectError):
        async with request.time_limit():
            if error.code in ("tool_user_error", "tool_server_error") and served:
                for tool in served.agent.tools:
                    for url in tool.urls(connection.settings, connection.on_azure):
                        found.append(await _state_of_api(url, connection.settings))
            elif error.code == "DeploymentNotFound":
                names = [known["name"] for known in await Api(connection).deployments()]
                found.append(f"The deployments are: {', '.join(names) or 'none'}.")
    if any(UNREACHABLE in text for text in found):  # "a user error" would only mislead
        return RunError(error.code, " ".join(found))
    return RunError(error.code, " ".join([error.message, *found]))


async def _state_of_api(url: str, settings: Settings) -> str:
    """Whether an API answers, and which setting has its address."""
    problem = await probe(url)
    if not problem:
        return f"{url} is up, so it may have refused the call."
    values = {name: settings.get(name).rstrip("/") for name in settings.values}
    names = [name for name, v in values.items() if "://" in v and f"{url}/".startswith(f"{v}/")]
    return f"{problem} That address is in {names[0]}." if names else problem
