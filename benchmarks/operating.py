"""The commands that operate a project, each on a large project and on a small one."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from foundry_agents import Caller
from foundry_agents.testing import Agents, Call

from .chat import started
from .harness import BIN, Bench, Row, medians
from .people import ADA, MIA, add_copies, blobs, write_buyer
from .replay import record
from .scale import write_agents

RUNS = 3
CASES_EACH = 5  # an agent has this many checks, and as many evals
AS_MANAGER = ("--caller", MIA.id, "--group", *MIA.groups)
ABOUT_ONE = 1.5  # the target of a command about one person, conversation, check or server
ABOUT_ALL = 3  # and that of one which has to read something of everyone's


@dataclass
class Project:
    """A released project with people's conversations, and ways to run commands in it."""

    bench: Bench
    installed: Path  # the project whose environment and scripts it uses
    harness: Agents
    waiting: list[str]  # conversations, of which each run of `approve` uses one up
    leavers: list[str]  # callers, of whom each run of `forget` uses one up

    @property
    def programs(self) -> Path:
        return self.installed / ".venv" / BIN

    def agents(self, *arguments: str) -> None:
        harness = self.harness
        self.bench.run(self.programs / "agents", *arguments, cwd=harness.root, **harness.settings)

    def record(self) -> None:
        script = self.installed / "scripts/smoke_test.py"
        record(self.bench, self.harness.root, self.programs / "python", script, "a0-0")

    def replay(self) -> None:
        command = (self.programs / "python", self.installed / "scripts/smoke_test.py")
        self.bench.run(*command, "a0-0", "--replay", cwd=self.harness.root)

    def serve(self, path: str, *options: str) -> None:
        """Start a server, and stop it once `path` answers."""
        command: list[object] = [self.programs / "agents", "serve", "--port", "0", *options]
        with started(command, self.harness.root, self.bench.env | self.harness.settings) as server:
            (port,) = re.findall(r"127\.0\.0\.1:(\d+)", server.url)
            while not _answers(int(port), path):
                if server.process.status() == "zombie":
                    raise RuntimeError(f"{command} ended.")
                time.sleep(0.01)
            server.process.kill()  # its way out is not what is measured


def _answers(port: int, path: str) -> bool:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        try:
            connection.request("GET", path)
        except ConnectionRefusedError:
            return False
        if connection.getresponse().status != 200:
            raise RuntimeError(f"The server refuses {path}.")
        return True


COMMANDS: list[tuple[str, float, Callable[[Project], None]]] = [
    ("`approvals` of one manager", ABOUT_ONE, lambda p: p.agents("approvals", *AS_MANAGER)),
    ("`approvals` of everyone", ABOUT_ALL, lambda p: p.agents("approvals")),
    ("`capture`", ABOUT_ONE, lambda p: p.agents("capture", p.waiting[0])),
    ("`approve`", ABOUT_ONE, lambda p: p.agents("approve", p.waiting.pop(), *AS_MANAGER)),
    ("`audit`", ABOUT_ALL, lambda p: p.agents("audit")),
    ("`conversations`", ABOUT_ALL, lambda p: p.agents("conversations")),
    ("`usage`", ABOUT_ALL, lambda p: p.agents("usage")),
    (
        "`forget --caller`",
        ABOUT_ONE,
        lambda p: p.agents("forget", "--caller", p.leavers.pop(), "-y"),
    ),
    ("`forget --older-than`", ABOUT_ALL, lambda p: p.agents("forget", "--older-than", "90", "-y")),
    ("One check with `--record`", ABOUT_ONE, Project.record),
    ("One check with `--replay`", ABOUT_ONE, Project.replay),
    ("`serve` until ready", ABOUT_ONE, lambda p: p.serve("/")),
    (
        "`serve --hosted` until ready",
        ABOUT_ONE,
        lambda p: p.serve("/readiness", "--hosted", "buyer"),
    ),
]


def commands(bench: Bench) -> Iterator[Row]:
    """200 agents, 2,000 cases and 5,000 conversations, against a hundredth."""
    installed = bench.install("operating", "--extra", "hosted")
    large = _project(bench, installed, agents=200, people=500)
    small = _project(bench, installed, agents=2, people=5)
    with large.harness.server, small.harness.server:
        for what, limit, run in COMMANDS:
            ours, theirs = medians(partial(run, large), partial(run, small), runs=RUNS)
            yield Row(f"{what}, in a large project against a small one", ours, "s", theirs, limit)


def _project(bench: Bench, installed: Path, agents: int, people: int) -> Project:
    root = bench.empty_project(f"operating{agents}")
    write_buyer(root)
    write_agents(root, agents)
    for folder in ("checks", "evals"):
        (root / folder).mkdir()
        for number in range(agents):
            name = f"a{number}"
            case = {"agent": name, "ask": "What is order 7?", "expect": {"lacks": "refund"}}
            cases = [{"name": f"{name}-{index}", **case} for index in range(CASES_EACH)]
            (root / folder / f"{name}.yaml").write_text(json.dumps(cases))
    harness = Agents(root, bench.scratch / f"{root.name}-state")
    return Project(bench, installed, harness, *asyncio.run(_converse(harness, people)))


async def _converse(harness: Agents, people: int) -> tuple[list[str], list[str]]:
    """Each person has ten conversations: seven plain, two with an approved call, one that waits."""
    store = harness.emulator.store
    async with harness.session() as foundry:
        await foundry.releases.apply()
        released = blobs(store, "")

        async def order() -> str:
            harness.script(Call("place"))
            return str((await foundry.ask("buyer", "Place an order.", caller=ADA)).conversation_id)

        for _ in range(7):
            await foundry.ask("a0", "What is order 7?", caller=ADA)
        for _ in range(2):
            conversation = await order()
            harness.script("It is placed.")
            await foundry.resume(conversation, approve=True, caller=MIA)
        await order()
        adas = [blob for blob in blobs(store, "") if blob not in released]
        add_copies(store, adas, range(1, people))

        waiting = [await order() for _ in range(RUNS + 1)]
        leavers = [f"leaver-{number}" for number in range(RUNS + 1)]
        harness.script(*["It is placed."] * (len(leavers) + len(waiting)))
        for leaver in leavers:
            await foundry.ask("a0", "What is order 7?", caller=Caller(leaver))
    return waiting, leavers
