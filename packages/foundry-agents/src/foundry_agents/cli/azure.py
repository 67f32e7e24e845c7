"""The scripts that azd runs as hooks, and those that connect a project to Azure and GitHub."""

from pathlib import Path

import click

from ..errors import ProjectError
from ..project import Project
from ..settings import ENDPOINT, STORE, read_settings
from .base import Command, json_option, note, run, say

IF_SEVERAL = "With --resource-group, if there are several."


@click.command(cls=Command)
@json_option
def preflight(as_json: bool) -> bool:
    """Check a subscription before azd provisions. It changes nothing in Azure."""
    from ..provision.preflight import SKIP, preflight
    from .display import show_findings

    passed = show_findings(run(preflight(Project().root)), as_json)
    if not passed:
        note(f"To provision all the same: azd env set {SKIP} true")
    return passed


@click.command(cls=Command)
@click.option("--local", is_flag=True, help="Switch to the emulator.")
@click.option(
    "--resource-group", "group", metavar="NAME", help="Find an existing project there, without azd."
)
@click.option("--subscription", default="", metavar="ID", help=IF_SEVERAL)
@click.option("--project", "name", default="", metavar="NAME", help=IF_SEVERAL)
@click.option("--model", default="", metavar="DEPLOYMENT", help=IF_SEVERAL)
def write_env(local: bool, group: str | None, subscription: str, name: str, model: str) -> None:
    """Write .env, by default from azd's outputs. Your own keys and comments stay.

    \b
    uv run scripts/write_env.py
    uv run scripts/write_env.py --resource-group rg-team
    uv run scripts/write_env.py --local
    """
    from ..hints import hint
    from ..provision import env_file
    from ..provision.programs import azd_values

    if (local and group) or (not group and (subscription or name or model)):
        raise ProjectError(
            "--subscription, --project and --model go with --resource-group, and --local with none."
        )
    project = Project()
    if local:
        values = env_file.for_local(project.root, project.local_apps)
    elif group:
        from ..provision.existing import find_project

        values = run(find_project(read_settings(project.root), group, subscription, name, model))
    else:
        outputs = azd_values(project.root, hook_has=ENDPOINT)
        values = env_file.from_outputs(outputs, project.local_apps)
    earlier_store = read_settings(project.root).from_file.get(STORE)
    env_file.write_env(project.root, values)
    say(f"Wrote .env, for {values[ENDPOINT]}.")
    if earlier_store and earlier_store != values[STORE]:
        say(f"It no longer names the state store {earlier_store}.")
    if not local and not values[STORE]:
        note(f"Note: found no state store. {hint('no_state_store')}", fg="yellow")
    _note_shadowed(project.root)


@click.command(cls=Command)
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=600,
    show_default=True,
    help="Seconds that each step waits for Azure.",
)
def postprovision(wait: float) -> None:
    """Write .env, deploy the code and release the agents. azd runs this; run it again to resume."""
    from ..provision.postprovision import Postprovision
    from .display import Progress

    project = Project()
    with Progress() as progress:
        is_done = run(Postprovision(project, wait, say, progress).run())
    _note_shadowed(project.root)
    if is_done:
        say("Done. Next: uv run scripts/smoke_test.py")


@click.command(cls=Command)
def postdown() -> None:
    """Give the next resources new names. azd runs this after `azd down`."""
    from ..provision.parameters import renew_names

    renew_names(Project().root)
    say("The next resources will get new names.")
    say("If GitHub Actions releases here, run scripts/connect_github.py again, so that it knows.")
    say("To work offline again: uv run scripts/write_env.py --local")


@click.command(cls=Command)
@click.argument("stage", type=click.Choice(["staging", "production"]))
@click.option("--no-reviewers", is_flag=True, help="Release to production with no approval.")
@click.option("--same-subscription", is_flag=True, help="Let both stages share a subscription.")
def connect_github(stage: str, no_reviewers: bool, same_subscription: bool) -> None:
    """Let GitHub Actions release to the selected azd environment. It needs az and gh.

    \b
    uv run scripts/connect_github.py staging
    uv run scripts/connect_github.py production
    """
    from ..provision.github import Pipeline

    if stage == "staging" and no_reviewers:
        raise ProjectError("--no-reviewers is for production.")
    pipeline = Pipeline(Project().root, say)
    if stage == "staging":
        pipeline.connect_staging(same_subscription)
    else:
        pipeline.connect_production(not no_reviewers, same_subscription)
    say("Done. To release: gh workflow run azure-dev.yml")


@click.command(cls=Command)
def register_chat() -> None:
    """Register the chat app in Microsoft Entra, with a role for each group that an agent names.

    Run it after provisioning with DEPLOY_CHAT, and again after `azd down` or for a new group. It
    completes the registration that CHAT_CLIENT_ID names, or else makes one.
    """
    from ..provision.registration import register

    run(register(Project(), say))


def _note_shadowed(root: Path) -> None:
    for name in read_settings(root).shadowed:
        note(f"Note: the environment's {name} wins over the one in .env.", fg="yellow")
