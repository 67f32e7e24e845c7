"""Agents in Azure Functions: the app, what a bound function receives, and their provider."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from inspect import Signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import azure.functions as func

from agent_bindings import AgentCapabilities, InvocationMetadata, NoRetryError, resolve_root
from agent_bindings.app import AgentFunctionApp

from .errors import RunError, suggest
from .events import Event, Listener, ignore
from .history import ApprovalListener
from .hosting import Message, Reply, hosted_foundry, reply_to
from .project import Project
from .project.agent import Agent
from .project.agent_file import parse_agent
from .results import Caller, PipelineResult, Result
from .settings import read_settings

if TYPE_CHECKING:
    from .session import Foundry


OPTIONS = ("app_root", "model", "on_approval", "timeout")
TIMEOUT = 200  # less than the 230 seconds that Azure gives an HTTP function to answer


class FoundryFunctionApp(AgentFunctionApp):
    """`defaults` are `model`, `timeout` and `on_approval`. A binding may override each."""

    def __init__(
        self,
        *,
        app_root: str | Path | None = None,
        http_auth_level: func.AuthLevel | str = func.AuthLevel.FUNCTION,
        **defaults: Any,
    ) -> None:
        root = resolve_root(app_root)
        options = {**defaults, "app_root": root}
        super().__init__(
            provider="foundry",
            app_root=root,
            provider_options=options,
            http_auth_level=http_auth_level,
        )


@dataclass(frozen=True)
class FoundryAgent:
    """One agent, for one invocation. Its methods are Foundry's, without the agent's name."""

    foundry: "Foundry"
    agent: Agent

    async def ask(
        self,
        question: str,
        *,
        conversation: str | None = None,
        caller: Caller | None = None,
        attach: Sequence[str | Path] = (),
        on_event: Listener = ignore,
    ) -> Result:
        """Ask the agent. Pass a result's `conversation_id` to go on from there."""
        return await self.foundry.ask(
            self.agent,
            question,
            conversation=conversation,
            caller=caller,
            attach=attach,
            on_event=on_event,
        )

    def stream(
        self,
        question: str,
        *,
        conversation: str | None = None,
        caller: Caller | None = None,
        attach: Sequence[str | Path] = (),
    ) -> AsyncGenerator[Event, None]:
        """The events of `ask`. The last has the result."""
        return self.foundry.stream(
            self.agent, question, conversation=conversation, caller=caller, attach=attach
        )

    async def resume(
        self,
        conversation: str,
        *,
        approve: bool,
        calls: Sequence[str] | None = None,
        reason: str | None = None,
        caller: Caller | None = None,
        on_event: Listener = ignore,
    ) -> Result | PipelineResult:
        """Approve or deny this agent's calls that wait in a conversation, and go on."""
        return await self.foundry.resume(
            conversation,
            approve=approve,
            calls=calls,
            agent=self.agent.name,
            reason=reason,
            caller=caller,
            on_event=on_event,
        )

    async def reply_to(self, message: Message, *, caller: Caller | None = None) -> Reply:
        """Answer an end user's question or decision with only what they should see."""
        return await reply_to(self.foundry, self.agent, message, caller)


@dataclass(frozen=True)
class Recipe:
    """A loaded agent and a binding's options. A worker keeps it, so it holds nothing live."""

    root: Path
    agent: Agent
    timeout: float
    model: str | None
    on_approval: ApprovalListener | None

    @asynccontextmanager
    async def open_agent(self, invocation: InvocationMetadata) -> AsyncIterator[FoundryAgent]:
        """The agent with clients of its own, which are closed afterwards."""
        async with hosted_foundry(
            self.root, timeout=self.timeout, model=self.model, on_approval=self.on_approval
        ) as foundry:
            yield FoundryAgent(foundry, self.agent)

    async def run_agent(self, prompt: str, invocation: InvocationMetadata) -> str:
        """Run a Durable step. It may be retried only if it is known to have changed nothing."""
        try:
            result = await self._ask_once(prompt, invocation)
        except Exception as error:  # with no result, nothing says how far the run came
            raise NoRetryError(str(error)) from error
        if result.pending:
            names = ", ".join(call.name for call in result.pending)
            raise NoRetryError(
                f"A person must approve {names}, and call_agent cannot wait for that. "
                "docs/functions.md shows an orchestration that can."
            )
        try:
            result.raise_for_status()
        except RunError as error:
            if result.may_have_changed:
                reason = "The step may have changed something, so it was not retried."
                raise NoRetryError(f"{error} {reason}") from error
            raise
        return result.text

    async def _ask_once(self, prompt: str, invocation: InvocationMetadata) -> Result:
        """Each attempt has a conversation of its own, so a retry finds nothing half done."""
        async with self.open_agent(invocation) as agent:
            result = await agent.ask(prompt)
            if result.conversation_id:
                with suppress(RunError):  # the answer is good, even if its conversation stays
                    await agent.foundry.delete_conversation(result.conversation_id)
        return result


@dataclass(frozen=True)
class FoundryProvider:
    """Binds agent files to Microsoft Foundry."""

    distribution_name: str = "foundry-agents"
    provider_id: str = "foundry"
    supported_capabilities: frozenset[str] = frozenset({"skills", "mcp"})

    def compile_binding(
        self,
        *,
        instructions: str,
        agent_name: str,
        options: Mapping[str, Any],
        annotation: Any,
        capabilities: AgentCapabilities,
    ) -> Recipe:
        """Load the agent, so that a mistake in it shows when the app starts."""
        unknown = sorted(options.keys() - OPTIONS)
        if unknown:
            raise TypeError(f"Unknown option {unknown[0]!r}. {suggest(unknown[0], OPTIONS)}")
        if annotation not in (FoundryAgent, Signature.empty, Any, object, "FoundryAgent"):
            raise TypeError(f"The agent's parameter must be a FoundryAgent, not {annotation!r}.")
        project = Project(resolve_root(options.get("app_root")))
        file = parse_agent(agent_name, f"{agent_name}.agent.md", instructions)
        with read_settings(project.root).masker.errors():
            agent = project.load(file, capabilities)
        return Recipe(
            root=project.root,
            agent=agent,
            timeout=float(options.get("timeout", TIMEOUT)),
            model=options.get("model") or None,
            on_approval=options.get("on_approval"),
        )


def create_provider() -> FoundryProvider:
    """The factory that the entry point names."""
    return FoundryProvider()
