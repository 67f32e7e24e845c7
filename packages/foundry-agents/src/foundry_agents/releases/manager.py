"""The Python API for releases, `foundry.releases`. Each method reads, plans, asks and then acts."""

import asyncio
import getpass
import secrets
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from ..client.api import Api
from ..client.connection import Connection
from ..config import IDENTITY_FILE
from ..errors import ProjectError, RunError
from ..events import Listener, ignore
from . import rollout
from .cleanup import remove_sandboxes
from .drafts import Selection
from .ledger import Ledger, Release, create_ledger, read_ledger
from .objects import timestamp
from .plan import Plan, plan_apply, plan_destroy, plan_rollback
from .reports import Change, ReleaseSummary, Report
from .resolver import forget_releases
from .sandbox import checkout_id
from .state import RemoteState

# Whether to go on: yes, no, or a function that is given the changes and decides.
Consent = bool | Callable[[list[Change]], bool]
# The same, for a function that is also given the release that those changes may undo.
OverwriteConsent = bool | Callable[[ReleaseSummary, list[Change]], bool]


class Releases:
    """Only `apply`, `rollback` and `destroy` change what other people get.

    Each method's `on_event` is a plain function, which gets `indexing` and `retry` events.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    async def plan(self, names: Sequence[str] = (), *, on_event: Listener = ignore) -> Report:
        """What `apply` would change, removals included. It writes nothing."""
        state, plan, report = await self._plan(names, on_event, to_change=False)
        report.changes += plan.removals
        missed = await self._missed_release(state.ledger, plan)
        if missed:
            report.warnings.append(describe_missed(missed))
        return report

    async def apply(
        self,
        names: Sequence[str] = (),
        *,
        remove: Consent = False,
        overwrite: OverwriteConsent = False,
        keep: int | None = None,
        on_event: Listener = ignore,
    ) -> Report:
        """Make a release of the working copy and serve it, unless that is served already.

        Args:
            names: The agents to release. The others stay as they are. By default, all.
            remove: Whether to remove the agents that the project no longer has.
            overwrite: Whether to go on if this checkout lacks the served release's commit.
            keep: How many releases to keep, from now on.
        """
        if keep is not None and keep < 1:
            raise ProjectError("At least one release has to be kept.")
        state, plan, report = await self._plan(names, on_event, to_change=True)
        missed = await self._missed_release(state.ledger, plan)
        if missed:
            changes = plan.changes + plan.removals
            if not (overwrite(missed, changes) if callable(overwrite) else overwrite):
                raise RunError("checkout_behind", f"{describe_missed(missed)} Nothing was changed.")
        if _is_given(remove, plan.removals):
            report.changes += plan.removals
            report.pins = [pin for pin in report.pins if pin.agent not in plan.gone]
        else:
            report.kept = plan.removals
            plan = replace(plan, gone=set(), removals=[])

        if not report.changes and _is_recorded(state.ledger, plan, keep):
            await rollout.finish_clean_up(state, report)
            return report
        release = state.ledger.served
        if not release or plan.changes or plan.gone:
            release = await self._new_release(state.ledger)
        async with self._changing(state, report):
            await rollout.apply(state, plan, release, keep or state.ledger.keep, report)
        return report

    async def rollback(
        self, number: int | None = None, *, remove: Consent = False, on_event: Listener = ignore
    ) -> Report:
        """Serve a kept release again: by default, the one that the served one replaced.

        Args:
            remove: Whether to remove the agents that it lacks. If not, nothing is changed.
        """
        state = await self._read_to_change(on_event)
        release = _release_to_return_to(state.ledger, number)
        plan = await plan_rollback(state, release)
        report = self._report(state)
        if plan.removals and not _is_given(remove, plan.removals):
            report.kept = plan.removals
            return report
        report.changes = plan.changes + plan.repairs + plan.removals
        if release.number == report.release and not report.changes:
            return report
        report.pins = [pin for pin in report.pins if pin.agent in release.agents]
        async with self._changing(state, report):
            await rollout.roll_back(state, plan, release, report)
        return report

    async def history(self, *, on_event: Listener = ignore) -> list[ReleaseSummary]:
        """The kept releases, newest first."""
        ledger = await read_ledger(Api(self.connection, on_event))
        releases = sorted(ledger.releases, key=lambda release: -release.number)
        return [_summary(ledger, release) for release in releases]

    async def destroy(self, *, remove: Consent = False, on_event: Listener = ignore) -> Report:
        """Remove every release and sandbox of the project, if `remove` agrees."""
        state = await self._read_to_change(on_event)
        removals = await plan_destroy(state)
        if not _is_given(remove, removals):
            return replace(self._report(state), kept=removals)
        report = Report(self.connection.target, changes=removals)
        async with self._changing(state, report):
            await rollout.destroy(state)
        return report

    async def clean(self, *, everyone: bool = False, on_event: Listener = ignore) -> Report:
        """Remove this checkout's sandbox, or with `everyone` those of all checkouts."""
        api = Api(self.connection, on_event)
        state = await RemoteState.read(api, to_write=everyone, needs_store=False)
        checkouts = None if everyone else {checkout_id(self.connection.project.root)}
        return replace(self._report(state), changes=await remove_sandboxes(state, checkouts))

    async def _plan(
        self, names: Sequence[str], listener: Listener, *, to_change: bool
    ) -> tuple[RemoteState, Plan, Report]:
        """The report has all but the removals. An error in a file stops this before any request."""
        api = Api(self.connection, listener)
        with self.connection.settings.masker.errors():
            selection = await Selection.read(api, names)
        state = await (self._read_to_change(listener) if to_change else RemoteState.read(api))
        narrowed = selection.narrowed(set(state.ledger.served_agents))
        plan = await plan_apply(state, narrowed)
        report = self._report(state)
        report.changes = plan.changes + plan.repairs
        report.left_out = sorted(narrowed.left_out.values(), key=lambda each: each.agent)
        report.notes = selection.notes
        return state, plan, report

    async def _read_to_change(self, listener: Listener) -> RemoteState:
        self.connection.require_store()
        return await RemoteState.read(Api(self.connection, listener))

    def _report(self, state: RemoteState) -> Report:
        return Report(self.connection.target, state.ledger.served_number, pins=state.pins())

    @asynccontextmanager
    async def _changing(self, state: RemoteState, report: Report) -> AsyncIterator[None]:
        """The first change of all gives the project its identity, its marker and its ledger."""
        project = self.connection.project
        if not project.identity:
            (project.root / IDENTITY_FILE).write_bytes(f"{secrets.token_hex(16)}\n".encode())
            message = f"Wrote {IDENTITY_FILE}. Commit it: other clones need it to apply."
            report.warnings.append(message)
        try:
            if not state.ledger.etag:
                state.ledger = await create_ledger(state.api, state.ledger)
            yield
        finally:
            forget_releases()

    async def _missed_release(self, ledger: Ledger, plan: Plan) -> ReleaseSummary | None:
        """The served release, if the plan changes it and this checkout lacks its commit."""
        served = ledger.served
        if not served or not served.commit or not (plan.changes or plan.gone):
            return None
        arguments = ["merge-base", "--is-ancestor", "--end-of-options", served.commit, "HEAD"]
        return _summary(ledger, served) if await self._git(*arguments) is None else None

    async def _new_release(self, ledger: Ledger) -> Release:
        """The next release, with the served agents so far."""
        author = self.connection.settings.get("GITHUB_ACTOR")
        author = author or await self._git("config", "user.name") or ""
        with suppress(OSError, KeyError, ImportError):  # a container's user may have no name
            author = author or getpass.getuser()
        commit = await self._git("rev-parse", "HEAD")
        return Release(
            number=ledger.last_number + 1,
            time=timestamp(time.time()),
            author=author or None,
            commit=commit,
            dirty=bool(commit and await self._git("status", "--porcelain", "--", ".")),
            previous=ledger.served_number,
            agents=ledger.served_agents,
        )

    async def _git(self, *arguments: str) -> str | None:
        """What git prints, or None if it fails, as it does with no repository or no commit."""
        command = ["git", "--no-optional-locks", *arguments]
        root = self.connection.project.root
        try:
            done = await asyncio.to_thread(
                subprocess.run, command, cwd=root, capture_output=True, check=True, timeout=30
            )
        except (OSError, subprocess.SubprocessError):
            return None
        return str(done.stdout.decode(errors="replace")).strip()


def describe_missed(release: ReleaseSummary) -> str:
    """Whose work an apply from a checkout that is behind may undo."""
    return (
        f"{release.author or 'Someone'} made release {release.number} at {release.time}, from "
        f"the commit {(release.commit or '')[:10]}, which is not in this checkout's history. "
        "An apply from here may undo that work."
    )


def _is_given(consent: Consent, removals: list[Change]) -> bool:
    if not removals:
        return False
    return consent(removals) if callable(consent) else consent


def _is_recorded(ledger: Ledger, plan: Plan, keep: int | None) -> bool:
    """Whether the stored ledger says all that a plan with no change would have it say."""
    if keep not in (None, ledger.keep) or (ledger.served and not ledger.etag):
        return False
    return all(
        ledger.served_agents[name].fingerprint == agent.draft.fingerprint
        for name, agent in plan.agents.items()
    )


def _release_to_return_to(ledger: Ledger, number: int | None) -> Release:
    served = ledger.served
    if not served:
        raise ProjectError("There is no release to go back to. `agents apply` makes the first.")
    numbers = sorted(release.number for release in ledger.releases)
    if number is None:
        earlier = [other for other in numbers if other < served.number]
        release = ledger.release(served.previous) or ledger.release(max(earlier, default=None))
        if not release:
            raise ProjectError(f"No release before {served.number} is kept.")
        return release
    release = ledger.release(number)
    if not release:
        kept = ", ".join(map(str, numbers))
        raise ProjectError(f"There is no release {number}. These are kept: {kept}.")
    return release


def _summary(ledger: Ledger, release: Release) -> ReleaseSummary:
    return ReleaseSummary(
        number=release.number,
        served=release.number == ledger.served_number,
        time=release.time,
        author=release.author,
        commit=release.commit,
        dirty=release.dirty,
        agents=sorted(release.agents),
    )
