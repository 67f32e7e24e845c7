"""A playground, and a real Chromium on it. PLAYGROUND_SCREENSHOTS names a folder for pictures."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE

import httpx2
import pytest
from playwright.sync_api import expect

from foundry_agents.playground import Playground
from foundry_emulator import Server
from support.browser import chromium
from support.projects import AGENTS

TOOLS = """
import asyncio
import os
import pathlib

from foundry_agents import Caller

HERE = pathlib.Path(__file__).parent


def stock(item: str) -> str:
    return f"7 of {item}"


def broken() -> str:
    raise ValueError(f"No stock at https://shop.test/?key={os.environ.get('SHOP_KEY')}")


async def slow() -> str:
    while not (HERE / "go").exists():
        await asyncio.sleep(0.02)
    return "At last."


def refund(order: int) -> str:
    with (HERE / "refunds").open("a") as log:
        log.write(f"{order}\\n")
    return "Refunded."


def whoami(caller: Caller) -> str:
    return caller.id


def credentials(caller: Caller) -> str:
    return f"In {' and '.join(caller.groups)}, with a token of {len(caller.token)} characters."
"""


class Site:
    """The playground of a project, which can be stopped and started again on its port."""

    def __init__(self, project):
        self.project = project
        self.port = 0
        self.start()

    def start(self, released=False):
        self.playground = Playground(self.project.root, local=False, released=released)
        self.token = self.playground.token
        self.server = Server(self.playground, [self.port])
        self.url = self.server.url
        self.port = int(self.url.rpartition(":")[2])

    def stop(self):
        self.playground.finish_runs()
        self.server.__exit__()

    def request(self, method, path, headers=None, **options):
        headers = {"X-Token": self.token} | (headers or {})
        url = f"{self.url}/{path}"
        return httpx2.request(method, url, headers=headers, trust_env=False, timeout=60, **options)


class Process(Site):
    """`agents playground` in a process of its own, perhaps with another release's source."""

    def __init__(self, project, source=None):
        paths = [str(source)] if source else []
        env = os.environ | {"PYTHONPATH": os.pathsep.join([*paths, os.environ["PYTHONPATH"]])}
        # A background job inherits an ignored SIGINT.
        program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        command = [sys.executable, "-c", program + AGENTS[-1], "playground", "--no-browser"]
        self.project = project
        self.process = subprocess.Popen(
            command, cwd=project.root, env=env, stdout=PIPE, stderr=PIPE, encoding="utf-8"
        )
        self.url, _, self.token = self.process.stdout.readline().strip().partition("/#")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


class User:
    """What a person does on the page."""

    def __init__(self, page, site):
        self.page = page
        self.site = site
        self.box = page.get_by_label("Question", exact=True)
        self.turns = page.locator(".turn")
        self.dialog = page.get_by_role("dialog")

    def open(self, agents=""):
        query = f"?agents={agents}" if agents else ""
        self.page.goto(f"{self.site.url}/{query}#{self.site.token}")
        expect(self.page.locator("#target")).to_have_text("local")
        expect(self.page.get_by_label("Step 1")).to_be_visible()
        return self.page

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def send(self, question):
        count = self.turns.count()
        self.box.fill(question)
        expect(self.button("Send")).to_be_enabled()
        self.box.press("Enter")
        expect(self.turns).to_have_count(count + 1)

    def ask(self, question, status="completed"):
        self.send(question)
        self.sees(status)

    def decide(self, label, status="completed"):
        count = self.turns.count()
        self.button(label).click()
        expect(self.turns).to_have_count(count + 1)
        self.sees(status)

    def sign_in(self, caller, groups="", token=""):
        self.page.get_by_label("Caller").fill(caller)
        self.page.get_by_label("Groups", exact=True).fill(groups)
        self.page.get_by_label("Token").fill(token)

    def sees(self, status):
        expect(self.turns.last).not_to_have_attribute("data-status", "running")
        assert self.turns.last.get_attribute("data-status") == status, self.turns.last.inner_text()

    def save_check(self, turn=-1):
        self.turns.nth(turn).get_by_role("button", name="Save as a check").click()
        self.button("Save").click()
        file = self.dialog.get_by_role("status").inner_text().removeprefix("Saved ")
        self.button("Done").click()
        return file

    def cli(self, *arguments):
        with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
            return pool.submit(self.site.project.cli, *arguments).result().stdout

    def shoot(self, name):
        folder = os.environ.get("PLAYGROUND_SCREENSHOTS")
        if folder:
            self.page.screenshot(path=Path(folder, f"{name}.png"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def shop(wired):
    """A small project on the `agents` fixture's emulator."""
    wired.write("tools/shop.py", TOOLS)
    wired.write("knowledge/returns.md", "Returns are free for 30 days.")
    wired.agent(
        "clerk",
        "description: Looks after orders.",
        "tools:",
        *(f"  - function: tools.shop:{name}" for name in ("stock", "broken", "slow", "whoami")),
        "  - {function: 'tools.shop:refund', approval: always}",
    )
    wired.agent(
        "purchaser",
        "for: [staff]",
        "tools:",
        "  - function: tools.shop:credentials",
        "  - {function: 'tools.shop:slow', approval: always}",
        "  - {function: 'tools.shop:refund', approval: {by: managers}}",
    )
    wired.agent("front", "tools: [agent: clerk]")
    wired.agent("librarian", "tools: [file_search: knowledge]")
    wired.agent("plain", "tools: []")
    return wired


@pytest.fixture
def site(project):
    site = Site(project)
    yield site
    site.stop()


@pytest.fixture
def start_process(project):
    with ExitStack() as stack:
        yield lambda source=None: stack.enter_context(Process(project, source))


@pytest.fixture
def user(browser, site):
    """Every test also proves that no script failed, and that nothing left for another site."""
    problems = []

    def watch(request):
        if not request.url.removeprefix("blob:").startswith(user.site.url):
            problems.append(request.url)

    def listen(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    with browser.new_context(viewport={"width": 1180, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", watch)
        page.on("console", listen)
        user = User(page, site)
        yield user
        assert problems == []
        assert page.title() == "Playground"
