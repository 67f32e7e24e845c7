"""Several clones of one project on one emulator, and what each kind of reader gets from it."""

import asyncio
import json
import re
import shutil
import time
from contextlib import contextmanager
from urllib.parse import urljoin

from foundry_agents import Foundry
from foundry_agents.releases.ledger import ledger_path
from foundry_agents.releases.resolver import forget_releases
from foundry_emulator import Call

from .instances import Command
from .projects import Folder
from .proxy import Proxy, at

IDENTITY = "0123456789abcdef" * 2
QUESTION = "What are the codes?"


class Parrot:
    """A model that answers with its instructions, and every `code-WORD` in its documents."""

    def name(self, deployment):
        return deployment

    async def respond(self, prompt):
        last = prompt.messages[-1]
        if last["role"] == "user" and any(tool.name == "file_search" for tool in prompt.tools):
            yield Call("file_search", {"query": "code"})
            return
        found = last["content"] if last["role"] == "tool" else ""
        yield " ".join([prompt.instructions, *sorted(set(re.findall(r"code-\w+", found)))])


def make_shop(project, agents):
    """Give a project an identity, an agent with two documents, and one with none."""
    agents.emulator.model = Parrot()
    project.write("foundry-project.id", f"{IDENTITY}\n")
    project.agent("plain", body="Plain.")
    project.write("knowledge/fixed.md", "The code-fixed.")
    edit(project, 1)
    return project


def edit(project, number):
    """Change the reader's instructions and one of its documents."""
    project.agent("reader", "tools: [file_search: knowledge]", body=f"Edition {number}.")
    project.write("knowledge/moving.md", f"The code-{number}.")


def edition(number):
    """What the reader answers after `edit(project, number)`."""
    return f"Edition {number}. code-{number} code-fixed"


def clone(project, name, slug="shop"):
    """Another checkout."""
    leave_out = shutil.ignore_patterns(".foundry")
    copy = Folder(shutil.copytree(project.root, project.root.parent / name, ignore=leave_out))
    copy.write("pyproject.toml", f'[project]\nname = "{slug}"')
    return copy


def ask(project, agent="reader", question=QUESTION, **options):
    """Ask through a new `Foundry`, in a process that may know the release already."""

    async def run():
        async with Foundry(project.root, **options) as foundry:
            return await foundry.ask(agent, question)

    return asyncio.run(run())


def ask_new_app(project, agent="reader", **options):
    """Ask the release, as a host that has just started does."""
    forget_releases()
    return ask(project, agent, released=True, **options)


def by_name(http, agent="reader"):
    """The answer to another program that names the agent, or None if it is gone or disabled."""
    reference = {"type": "agent_reference", "name": f"shop-{agent}"}
    body = {"agent_reference": reference, "input": QUESTION}
    return _answer(http.post("/openai/v1/responses", json=body))


def by_endpoint(http, agent="reader"):
    """The answer at the agent's own endpoint."""
    path = f"/agents/shop-{agent}/endpoint/protocols/openai/responses"
    return _answer(http.post(path, json={"input": QUESTION}))


def _answer(response):
    if response.status_code == 404 or "AgentDisabled" in response.text:
        return None
    assert response.status_code == 200, response.text
    return response.json()["output"][-1]["content"][0]["text"]


def served(project, http, agent="reader"):
    """The one answer that callers by name, by endpoint and through a host all get."""
    answers = {by_name(http, agent), by_endpoint(http, agent), ask_new_app(project, agent).text}
    assert len(answers) == 1, answers
    return answers.pop()


def pin(http, version, agent="reader"):
    """Pin the agent's endpoint, as the portal does."""
    rule = {"type": "FixedRatio", "agent_version": version, "traffic_percentage": 100}
    body = {"agent_endpoint": {"version_selector": {"version_selection_rules": [rule]}}}
    http.patch(f"/agents/shop-{agent}", json=body).raise_for_status()


def in_store(project, work):
    """Run `await work(store)` on the project's state store."""

    async def run():
        async with Foundry(project.root) as foundry:
            return await work(foundry.connection.store)

    return asyncio.run(run())


def stored_ledger(project):
    """The ledger as JSON, or None if the store has none."""
    blob = in_store(project, lambda store: store.read(ledger_path("shop")))
    return blob and blob.value


@contextmanager
def behind_proxy(project, agents, rule=None, hold=0.3):
    """Send a checkout's requests, to Foundry and to the store, through a proxy."""
    origin = urljoin(agents.settings["FOUNDRY_PROJECT_ENDPOINT"], "/").rstrip("/")
    direct = project.read(".env")
    with Proxy(origin, rule, hold) as proxy:
        project.edit(".env", origin, proxy.url)
        try:
            yield proxy
        finally:
            project.write(".env", direct)


def start(project, *arguments, prelude=""):
    """Start `agents ... --json` as a process of its own, after the code in `prelude`."""
    return Command(project.root, [*arguments, "--json"], prelude)


def outcome(process):
    """The number of the release that a started command left served, or else why it failed."""
    printed, said = process.output()
    assert "Traceback" not in said, said
    if not printed:
        return "killed"
    report = json.loads(printed)
    return report["last_error"]["code"] if "last_error" in report else report["release"]


def killed_at(number, project, agents, *arguments, lands=True):
    """Run a command, and kill it when it makes that request. Returns its outcome."""

    def kill():
        process.kill()
        return None if lands else "drop"

    with behind_proxy(project, agents, at(number, kill)) as proxy:
        process = start(project, *arguments)
        result = outcome(process)
        wait_until(lambda: all(request.status or request.fault for request in proxy.log[-1:]))
    return result


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def listed(report):
    """A report's changes, as they are printed."""
    return [f"{change['action']} {change['kind']} {change['name']}" for change in report["changes"]]


def kept_releases(project):
    """The numbers that `agents releases` lists, with a star after the served one."""
    releases = project.json("releases")["releases"]
    return [f"{each['number']}*" if each["served"] else str(each["number"]) for each in releases]


def everything(agents):
    """The emulator's agents, stores and files. A search changes a store's time, so that is cut."""
    store = agents.emulator.store
    return {
        "agents": store.agents.all(),
        "stores": [each | {"last_active_at": 0} for each in store.vector_stores.all()],
        "files": store.files.all(),
    }


def uploaded_texts(agents):
    """The content of every file in the emulator."""
    store = agents.emulator.store
    return sorted(store.content(file["id"]).decode() for file in store.files.all())


def writes(agents):
    """The requests so far that changed an agent, a store or a file. It then forgets them all."""
    requests = list(agents.emulator.requests)
    agents.emulator.requests.clear()
    return [line for line in requests if not re.match(r"GET|.*/(responses|conversations)", line)]


def uploads(requests):
    """How many of these requests are uploads."""
    return sum(bool(re.fullmatch(r"POST .*/v1/files", request)) for request in requests)
