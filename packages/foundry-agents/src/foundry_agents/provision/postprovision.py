"""What follows provisioning: `.env`, the deployed code, and a release of the agents."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from ..client.failures import translated
from ..errors import ProjectError, RunError
from ..events import Listener
from ..hints import TRANSIENT_DEPLOY_ERRORS, hint, is_blocked, is_closed_network
from ..project import Project
from ..session import Foundry
from ..settings import ENDPOINT, MODEL, read_settings
from ..words import pluralize
from .arm import open_arm
from .env_file import from_outputs, write_env
from .parameters import SUBSCRIPTION, Parameters, read_parameters
from .programs import azd_values, run_azd

T = TypeVar("T")

RESUME = "To go on from here: uv run scripts/postprovision.py"
SKIP_RELEASE = "SKIP_RELEASE"
APPS = ("DEPLOY_API", "DEPLOY_AGENT_HOST", "DEPLOY_CHAT")
FROM_INSIDE = (
    "The agents are not released: Foundry and the state store are private, and this machine is "
    "outside their network or does not use its DNS. All else is done. To release, connect to that "
    "network and run `uv run scripts/postprovision.py`, or give the workflow a runner there, as "
    "docs/network.md shows."
)
TRACES_CONNECTION = "app-insights"  # as infra/foundry.bicep names it
CONNECTIONS_API = "2025-04-01-preview"
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 20.0
# A status counts only where it is named as one, since a build's log is full of numbers.
STATUS = r"\b(response|status|code|answered|http)\W{0,3}"
DEPLOY_REFUSED = rf"{STATUS}403\b|InaccessibleStorage|not authorized|AuthorizationPermission"
DEPLOY_TOO_EARLY = rf"{STATUS}50[234]\b|Bad Gateway|Service Unavailable|{TRANSIENT_DEPLOY_ERRORS}"
EARLY_STATUSES = (401, 403, 404, 429, 500, 502, 503, 504)
EARLY_CODES = ("deploy_refused", "deploy_too_early", "unreachable", "mcp_unavailable")


@dataclass(frozen=True)
class Postprovision:
    """The three steps. Each can be repeated, so resuming is running them again."""

    project: Project
    wait: float  # the seconds for which a step is tried again
    tell: Callable[[str], None]
    listener: Listener

    async def run(self) -> bool:
        """Do every step. A failure says which ones are done.

        Returns False if the last one has to be done from inside a private network.
        """
        root = self.project.root
        outputs = azd_values(root, hook_has=ENDPOINT)
        settings = from_outputs(outputs, self.project.local_apps)
        done = "Azure's resources exist"
        try:
            write_env(root, settings)
            done += ", .env is written"
            self.tell("[1/3] Wrote .env.")

            parameters = read_parameters(root, outputs)
            self._list_unassigned_roles(parameters)
            if not parameters.is_on("CONNECT_FOUNDRY_TRACES"):
                await self._with_retries(lambda: self._disconnect_traces(parameters))
            if any(parameters.is_on(app) for app in APPS):
                self.tell("[2/3] Deploying the code.")
                await self._with_retries(self._deploy)
                done += ", the code is deployed"
            else:
                self.tell("[2/3] There is no code to deploy.")
            self._name_the_chat(parameters)

            async with Foundry(root, settings=settings) as foundry:
                return await self._last_step(foundry, parameters)
        except RunError as error:
            raise RunError(error.code, f"{error.message}\nDone so far: {done}. {RESUME}") from error
        except ProjectError as error:
            raise ProjectError(*error.messages, f"Done so far: {done}. {RESUME}") from error

    async def _last_step(self, foundry: Foundry, parameters: Parameters) -> bool:
        if parameters.is_on(SKIP_RELEASE):
            self.tell(f"[3/3] {SKIP_RELEASE} is true, so the agents are not released.")
        else:
            self.tell("[3/3] Releasing the agents.")
        try:
            await self._wait_for_access(foundry)
        except RunError as error:
            if not (parameters.is_private and is_closed_network(error)):
                raise
            self.tell(FROM_INSIDE)
            return False
        if parameters.is_on(SKIP_RELEASE):
            await self._with_retries(foundry.releases.plan)  # it reaches the MCP servers
        else:
            await self._release(foundry)
        return True

    def _name_the_chat(self, parameters: Parameters) -> None:
        url = parameters.get("CHAT_URL")
        if url and parameters.get("CHAT_CLIENT_ID"):
            self.tell(f"The chat app is at {url}")
        elif url:
            self.tell("The chat app lets nobody in yet. Run: uv run scripts/register_chat.py")

    def _list_unassigned_roles(self, parameters: Parameters) -> None:
        if parameters.is_on("ASSIGN_ROLES"):
            return
        self.tell("No roles were assigned. Unless they exist already, have an administrator run:")
        for grant in json.loads(parameters.get("ROLE_ASSIGNMENTS") or "[]"):
            self.tell(
                f"  az role assignment create --role {grant['role']} "
                f"--assignee-object-id {grant['principalId']} "
                f"--assignee-principal-type {grant['principalType']} --scope {grant['scope']}"
            )

    async def _disconnect_traces(self, parameters: Parameters) -> None:
        """ARM leaves what a template no longer declares, so Foundry would go on logging prompts."""
        project = parameters.get("FOUNDRY_PROJECT_ID")
        if not project:  # provisioned by an earlier release
            return
        settings = read_settings(self.project.root, parameters.values)
        async with open_arm(settings, parameters.get(SUBSCRIPTION)) as arm:
            connections = await arm.get_all(f"{project}/connections", CONNECTIONS_API)
            if any(one["name"] == TRACES_CONNECTION for one in connections):
                await arm.delete(f"{project}/connections/{TRACES_CONNECTION}", CONNECTIONS_API)
                self.tell(f"Deleted the connection {TRACES_CONNECTION}, so Foundry's traces stop.")

    async def _deploy(self) -> None:
        status, printed = run_azd(self.project.root, "deploy", "--all", "--no-prompt")
        if not status:
            return
        if re.search(DEPLOY_REFUSED, printed, re.IGNORECASE) and not is_blocked(printed):
            reason = "the app's role on its storage is missing or new"
            raise RunError("deploy_refused", f"`azd deploy` was refused: {reason}.")
        if re.search(DEPLOY_TOO_EARLY, printed, re.IGNORECASE):
            raise RunError("deploy_too_early", "The app does not accept code yet, as shown above.")
        advice = hint(printed)
        raise RunError("deploy_failed", f"`azd deploy` failed, for the reason above. {advice}")

    async def _wait_for_access(self, foundry: Foundry) -> None:
        model = foundry.settings.require(MODEL)
        await self._with_retries(lambda: foundry.connection.client.deployments.get(model))
        store = foundry.connection.require_store()
        await self._with_retries(lambda: store.names("doctor/"))  # any request shows the role

    async def _release(self, foundry: Foundry) -> None:
        report = await self._with_retries(lambda: foundry.releases.apply(on_event=self.listener))
        for left_out in report.left_out:
            self.tell(f"Left out {left_out.agent}: {left_out.reason}")
        for warning in report.warnings:
            self.tell(warning)
        for pin in report.pins:
            self.tell(f"{pin.agent} is pinned to version {pin.version} in the portal, which stays.")
        if report.release is None:
            self.tell("There is no agent to release.")
        else:
            changes = pluralize(len(report.changes), "change")
            self.tell(f"Release {report.release} is served, after {changes}.")

    async def _with_retries(self, step: Callable[[], Awaitable[T]]) -> T:
        """New roles, projects, deployments and apps all take minutes to answer."""
        started = time.monotonic()
        pause = FIRST_PAUSE
        while True:
            try:
                with translated():
                    return await step()
            except RunError as error:
                waited = time.monotonic() - started
                is_early = error.status in EARLY_STATUSES or error.code in EARLY_CODES
                if not is_early or is_blocked(error) or waited >= self.wait:
                    raise
                progress = f"{waited:.0f} of {self.wait:.0f} s"
                self.tell(f"Waiting for roles, the model and the API ({progress}): {error.code}")
            await asyncio.sleep(min(pause, self.wait - waited))
            pause = min(pause * 2, LONGEST_PAUSE)
