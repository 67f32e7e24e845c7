"""The public Python API. docs/python.md describes every argument."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from azure.core.credentials_async import AsyncTokenCredential

from .client.api import Api
from .client.connection import Connection, connect, load_settings
from .errors import ProjectError
from .events import Event, Listener, ignore
from .history import ApprovalListener
from .project import Project
from .project.agent import Agent, AgentListing
from .records import Records
from .results import Caller, MadeFile, PipelineResult, Result
from .run import arguments, pipeline
from .run.conversation import Conversation
from .run.decision import Decision, decide
from .run.listeners import events_of, stop, to_the_end, with_listener
from .run.record import PipelineState
from .run.request import Request
from .run.run import Run, download
from .run.tracing import Tracer
from .run.usage import Meter

if TYPE_CHECKING:
    from .releases.manager import Releases

Paths = Sequence[str | Path]


class Foundry:
    """The project's agents, on the target that its settings name. Open it with `async with`.

    An error in the project's files or settings raises ProjectError. A run that fails does not
    raise: its result has the status `failed` and a `last_error`.

    Args:
        root: The project's folder. By default, the one around the working directory.
        local: Use the emulator, whatever the settings say.
        settings: Values that win over `.env` and the environment.
        timeout: The longest that a whole question may take, in seconds.
        released: Answer from the release that is served, in place of the working copy.
        model: A deployment that answers in place of each agent's own.
        passages: Ask Foundry for what each file search found, as that call's output.
        credential: Who to be on Azure. By default, the app's identity or whoever is signed in.
        on_approval: A function that is told of each new request for approval.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        *,
        local: bool = False,
        settings: Mapping[str, str] | None = None,
        timeout: float = 600,
        released: bool = False,
        model: str | None = None,
        passages: bool = False,
        credential: AsyncTokenCredential | None = None,
        on_approval: ApprovalListener | None = None,
    ) -> None:
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise ProjectError("`timeout` is a number of seconds above 0.")
        self.project = Project(root)
        self.settings = load_settings(self.project, local, settings)
        self._given_settings = self.settings
        self._credential = credential
        self._on_approval = on_approval
        self.timeout = timeout
        self.released = released
        self.model = model
        self.passages = passages
        self._tracer = Tracer(self.settings)
        self._stack = AsyncExitStack()
        self._connection: Connection | None = None
        self._streams: set[asyncio.Task[object]] = set()
        self._decisions: set[asyncio.Task[object]] = set()

    async def __aenter__(self) -> Self:
        if self._connection:
            raise ProjectError("This Foundry is open already. Share it, or make another.")
        connecting = connect(self.project, self._given_settings, self._credential)
        self._connection = await self._stack.enter_async_context(connecting)
        self.settings = self._connection.settings
        self._meter = Meter(self._connection)
        self._stack.push_async_callback(self._meter.close)
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await stop(list(self._streams))
        finally:
            if self._decisions:  # they go on, even if this is cancelled again
                await asyncio.shield(self._close())
            else:
                await self._close()

    async def _close(self) -> None:
        if self._decisions:
            await asyncio.wait(self._decisions)
        self._connection = None
        await self._stack.aclose()

    def __enter__(self) -> Self:
        raise ProjectError("Foundry is async. Open it with `async with Foundry() as foundry:`.")

    def __exit__(self, *_: object) -> None:
        """Never reached. Without it, `with` would fail before `__enter__` could explain."""

    @property
    def connection(self) -> Connection:
        """The SDK's own clients, as `connection.client` and `connection.openai`."""
        if not self._connection:
            raise ProjectError("Foundry is not open. Use `async with Foundry() as foundry:`.")
        return self._connection

    @property
    def releases(self) -> "Releases":
        """Plan, apply, roll back and destroy."""
        from .releases.manager import Releases  # an app that only answers starts without it

        return Releases(self.connection)

    @property
    def records(self) -> Records:
        """Conversations, requests for approval, the audit trail and usage, whoever's they are."""
        return Records(self.connection, self.timeout)

    async def agents(self) -> list[AgentListing]:
        """The agents that can be asked."""
        return await self._request().resolver.agents(ignore)

    async def ask(
        self,
        agent: str | Agent,
        question: str,
        *,
        conversation: str | None = None,
        caller: Caller | None = None,
        attach: Paths = (),
        save: str | Path | None = None,
        on_event: Listener = ignore,
        link: str | None = None,
    ) -> Result:
        """Ask an agent. Pass a result's `conversation_id` to go on from there.

        `link` is a name of the caller's own, by which `records.linked` finds the conversation.
        """
        arguments.check_question(question)
        if link and not caller:
            raise ProjectError("A `link` belongs to a caller, so give `caller` too.")
        paths = arguments.as_paths(attach)

        async def work(listener: Listener) -> Result:
            request = self._request(conversation, caller, save, listener)
            if link and caller:
                request.conversation.link(caller, link)
            (ready,) = request.load([agent])
            return await Run(request, ready).ask(question, paths)

        return await with_listener(work, on_event)

    def stream(
        self,
        agent: str | Agent,
        question: str,
        *,
        conversation: str | None = None,
        caller: Caller | None = None,
        attach: Paths = (),
        save: str | Path | None = None,
    ) -> AsyncGenerator[Event, None]:
        """The events of `ask`. The last has the result, and leaving earlier cancels the run."""

        async def work(listener: Listener) -> Result:
            return await self.ask(
                agent,
                question,
                conversation=conversation,
                caller=caller,
                attach=attach,
                save=save,
                on_event=listener,
            )

        return events_of(work, self._streams)

    async def pipeline(
        self,
        question: str,
        agents: Sequence[str],
        *,
        keep_going: bool = False,
        conversation: str | None = None,
        caller: Caller | None = None,
        attach: Paths = (),
        save: str | Path | None = None,
        on_event: Listener = ignore,
    ) -> PipelineResult:
        """Run agents in order on one conversation. A failed step ends it, unless `keep_going`."""
        is_list = isinstance(agents, list | tuple)
        if not is_list or not agents or not all(isinstance(name, str) for name in agents):
            raise ProjectError("A pipeline needs a question, and then a list of agents' names.")
        arguments.check_question(question)
        paths = arguments.as_paths(attach)

        async def work(listener: Listener) -> PipelineResult:
            request = self._request(conversation, caller, save, listener)
            ready = request.load(agents)
            state = PipelineState(
                question=question, answers=[], later_agents=list(agents), keep_going=keep_going
            )
            return await pipeline.start(request, ready, state, paths)

        return await with_listener(work, on_event)

    async def resume(
        self,
        conversation: str,
        *,
        approve: bool,
        calls: Sequence[str] | None = None,
        agent: str | None = None,
        reason: str | None = None,
        whole_result: bool = False,
        caller: Caller | None = None,
        save: str | Path | None = None,
        on_event: Listener = ignore,
    ) -> Result | PipelineResult:
        """Approve or deny the calls that wait in a conversation, and go on with its run.

        With `calls`, the ids that the person was shown, a later wait is not decided unseen. With
        `agent`, only that agent's calls are. A decision runs to its end even if this is cancelled.

        Someone who decides on another's request learns only what became of those calls, unless
        `whole_result` is true.
        """
        arguments.check_conversation(conversation)
        arguments.check_calls(calls)
        arguments.check_reason(reason)
        if not isinstance(approve, bool):  # the text "false" must not approve anything
            raise ProjectError("`approve` is True or False.")

        async def work(listener: Listener) -> Result | PipelineResult:
            request = self._request(conversation, caller, save, listener)
            given = request.masker.text(reason).strip() if reason else None
            decision = Decision(approve, caller, given, calls, agent)
            return await decide(request, decision, whole_result)

        return await with_listener(partial(to_the_end, work, running=self._decisions), on_event)

    async def download(self, file: MadeFile) -> bytes:
        """The content of one of a result's `files`."""
        async with self._request().time_limit():
            return await download(Api(self.connection), file)

    async def delete_conversation(self, id: str) -> None:
        """Remove a conversation, with its responses, attachments, delegates and approvals."""
        arguments.check_conversation(id)
        request = self._request(id)
        async with request.time_limit():
            await request.conversation.read()
            await request.conversation.delete()

    def _request(
        self,
        conversation: str | None = None,
        caller: Caller | None = None,
        save: str | Path | None = None,
        listener: Listener = ignore,
    ) -> Request:
        if conversation is not None:
            arguments.check_conversation(conversation)
        arguments.check_caller(caller)
        return Request(
            connection=self.connection,
            conversation=Conversation(Api(self.connection, listener), conversation, self.timeout),
            tracer=self._tracer,
            listener=listener,
            caller=caller,
            released=self.released,
            model=self.model,
            passages=self.passages,
            save=arguments.as_folder(save),
            timeout=self.timeout,
            deadline=asyncio.get_running_loop().time() + self.timeout,
            tasks=self._decisions,
            meter=self._meter,
            on_approval=self._on_approval,
        )
