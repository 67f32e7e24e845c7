"""What follows `azd provision`: .env, the deployed code, and the agents."""

import asyncio
import json
import time
from collections.abc import Callable

from ..diagnoses import hint
from ..errors import ProjectError, RunError, UnsetSetting
from ..failures import translated
from ..lifecycle import reconcile
from ..project import Project
from ..results import Listener
from ..session import Foundry
from ..settings import ENDPOINT, MODEL, Settings
from ..versions import resolve_settings
from .azd import azd_values, run_azd, with_defaults
from .env_file import from_outputs, write_env
from .preflight import is_on

RESUME = "To go on from here: uv run scripts/postprovision.py"


async def finish(project: Project, wait: float, tell: Callable[[str], None], listener: Listener) -> None:
    """Every step can be repeated, so resuming is running it again."""
    done = ["Azure's resources exist"]
    try:
        outputs = azd_values(project.root, hook_has=ENDPOINT)
        write_env(project.root, values := from_outputs(outputs, project.local_apps))
        done.append(".env is written")
        tell("[1/3] Wrote .env.")

        outputs = with_defaults(project.root, outputs)
        if not is_on(outputs, "ASSIGN_ROLES"):
            tell("No roles were assigned. Unless they exist already, have an administrator run:")
            for grant in json.loads(outputs.get("ROLE_ASSIGNMENTS", "[]")):
                tell(
                    f"  az role assignment create --role {grant['role']} --assignee-object-id {grant['principalId']} "
                    f"--assignee-principal-type {grant['principalType']} --scope {grant['scope']}"
                )
        if is_on(outputs, "DEPLOY_API") or is_on(outputs, "DEPLOY_AGENT_HOST"):
            tell("[2/3] Deploying the code.")
            status, printed = run_azd(project.root, "deploy", "--all", "--no-prompt")
            if status:
                advice = hint(printed[-4000:]) or "The app's new role on its storage can take minutes to apply."
                raise RunError("deploy_failed", f"`azd deploy` failed. {advice}")
            done.append("the code is deployed")
        else:
            tell("[2/3] There is no code to deploy.")

        tell("[3/3] Applying the agents.")
        with translated():
            async with Foundry(project.root, settings=values) as foundry:
                await _apply(foundry, wait, tell, listener)
    except RunError as error:
        raise RunError(error.code, f"{error.message}\nDone so far: {', '.join(done)}. {RESUME}") from error
    except ProjectError as error:
        raise ProjectError(*error.faults, f"Done so far: {', '.join(done)}. {RESUME}") from error
    for name in Settings(project.root).shadowed:
        tell(f"Note: the environment's {name} wins over the one in .env.")
    tell("Done. Next: uv run scripts/smoke_test.py")


async def _apply(foundry: Foundry, wait: float, tell: Callable[[str], None], listener: Listener) -> None:
    connection, agents = foundry.connection, []
    for agent in foundry.project.agents(foundry.project.names()):
        try:
            resolve_settings(connection, agent)
            agents.append(agent)
        except UnsetSetting as error:
            tell(f"Left out {agent.name}: {error}")

    started, pause = time.monotonic(), 1.0
    while True:
        try:
            with translated():
                await connection.client.deployments.get(connection.settings.require(MODEL))
                changes = await reconcile(connection, agents, write=True, listener=listener)
            return tell(f"{len(agents)} agent(s) are up to date, after {len(changes)} change(s).")
        except RunError as error:
            # New roles, projects, deployments and apps all take minutes to answer.
            is_early = error.status in (401, 403, 404, 429) or error.code in ("unreachable", "mcp_unavailable")
            waited = time.monotonic() - started
            if not is_early or waited >= wait:
                raise
            tell(f"Waiting for roles, the model and the API ({waited:.0f} of {wait:.0f} s): {error.code}")
            await asyncio.sleep(min(pause := min(pause * 2, 20), wait - waited))
