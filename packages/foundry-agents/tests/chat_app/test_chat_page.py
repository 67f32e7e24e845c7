"""The page in a browser, against `agents serve`. CHAT_SCREENSHOTS is a folder for images."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from foundry_agents.testing import Call
from support.browser import chromium, reload_once_saved, watch
from support.chat import SIGNED_IN, Balancer, Instance, PausingModel, signed_in
from support.servers import document, operation, serve

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1">'
ORDER = Call("place_order", {"item": "Standing desk", "quantity": 2})
SEARCH = Call("file_search", {"query": "holiday"})
HOLIDAYS = """You have **25 days** of holiday a year.[doc1]

| Years here | Extra days |
|---|--:|
| 2 | 1 |
| 5 | 3 |

- Ask your manager two weeks ahead.
- Up to five days carry over."""


class Person:
    """What someone does on the page."""

    def __init__(self, page):
        self.page = page
        self.box = page.get_by_label("Question", exact=True)
        self.turns = page.locator(".turn")
        self.answers = page.locator(".turn .answer")
        self.dialog = page.get_by_role("dialog")

    def button(self, name):
        return self.page.get_by_role("button", name=name).last

    def send(self, question):
        self.box.fill(question)
        expect(self.button("Send")).to_be_enabled()
        self.box.press("Enter")

    def ask(self, question, status="completed"):
        count = self.turns.count()
        self.send(question)
        expect(self.turns.nth(count)).to_have_attribute("data-status", status)

    def attach(self, name, content):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.locator("#files").set_input_files(file)

    def shoot(self, name):
        if os.environ.get("CHAT_SCREENSHOTS"):
            self.page.screenshot(path=Path(os.environ["CHAT_SCREENSHOTS"], f"{name}.png"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def release(project):
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        pool.submit(project.cli, "apply", "--yes").result()


@pytest.fixture
def released(office):
    release(office)
    return office


@pytest.fixture
def app(released):
    with Instance(released) as instance:
        yield instance


@pytest.fixture
def visit(browser):
    """Every test also proves that no script failed, and that nothing left for another site."""
    problems = []
    with ExitStack() as stack:

        def visit(site, name, query="", **options):
            options.setdefault("viewport", {"width": 1180, "height": 760})
            headers = signed_in(name) if name else {}
            context = browser.new_context(extra_http_headers=headers, **options)
            page = stack.enter_context(context).new_page()
            watch(page, site.url, problems)
            page.goto(f"{site.url}/{query}")
            expect(page.locator("#log > *").first).to_be_visible()
            return Person(page)

        yield visit
    assert problems == []


def test_two_people_and_a_manager_on_two_instances(released, app, visit, agents):
    agents.script(ORDER, "Your desks are ordered.", ORDER, "I am sorry, it was denied.")
    with Instance(released) as second, Balancer(app, second) as site:
        ada = visit(site, "Ada")
        ada.shoot("welcome")
        ada.button("Purchasing").click()
        ada.ask("Please order two standing desks", "needs_approval")
        expect(ada.turns).to_contain_text("Waiting for managers")
        expect(ada.page.get_by_role("button", name="Approve")).to_have_count(0)
        spoken = ada.page.locator("#announcement")
        expect(spoken).to_have_text("Purchasing: Place order: Waiting for managers.")
        ada.shoot("waiting")

        bob = visit(site, "Bob", f"?{ada.page.url.partition('?')[2]}")
        expect(bob.page.get_by_role("alert")).to_have_text("There is no such conversation.")
        expect(bob.page.locator(".agent b")).to_have_text(["Writing help", "Analyst"])

        mia = visit(site, "Mia", color_scheme="dark")
        expect(mia.page).to_have_title("(1) shop")
        mia.button("Approvals").click()
        expect(mia.page.locator("#inbox")).to_contain_text("Ada asked Purchasing")
        mia.shoot("inbox")
        mia.button("Approve").dblclick()
        expect(mia.page.locator("#outcomes")).to_contain_text("Place order was approved, and has")
        assert released.read("tools/orders") == "Ada 2 Standing desk\n"
        expect(ada.answers).to_have_text("Your desks are ordered.")  # with no reload
        expect(spoken).to_have_text("Purchasing: Your desks are ordered.")
        expect(ada.turns.first).to_contain_text("Approved and done")

        ada.ask("Two more", "needs_approval")
        mia.button("Approvals").click()
        mia.button("Deny").click()
        mia.page.get_by_label("Reason").fill(MARKUP)
        mia.dialog.get_by_role("button", name="Deny").click()
        expect(mia.page.locator("#outcomes")).to_contain_text(
            f"Place order was not approved, and did not run. {MARKUP}"
        )
        ada.page.reload()
        expect(ada.page.locator(".call").last).to_contain_text("Not approved")
        expect(ada.page.locator(".call").last).to_contain_text(MARKUP)
        assert released.read("tools/orders").count("\n") == 1

        agents.emulator.model = PausingModel("So far. |Never.")
        ada.send("Go on")
        expect(ada.answers.last).to_have_text("So far.")
        ada.button("Stop").click()
        expect(ada.turns.last).to_contain_text(
            "So far. This answer was stopped", use_inner_text=True
        )


def test_citations_thumbs_and_history_by_keyboard(app, visit, agents):
    agents.script("مرحبا", SEARCH, HOLIDAYS)
    ada = visit(app, "Ada", "?agent=plain")
    expect(ada.box).to_be_focused()
    ada.ask(f"שלום {MARKUP}")
    expect(ada.page.locator(".question")).to_have_text(f"שלום {MARKUP}")
    for text in (".question", ".answer p"):
        expect(ada.page.locator(text)).to_have_css("direction", "rtl")
    ada.button("New chat").press("Enter")
    ada.button("Staff handbook Answers").press("Enter")
    ada.ask("How many days of holiday do I have?")
    expect(ada.page.locator("#announcement")).to_contain_text("25 days")
    ada.button("Good answer").press("Enter")
    expect(ada.button("Good answer")).to_have_attribute("aria-pressed", "true")
    ada.page.reload()
    expect(ada.button("Good answer")).to_have_attribute("aria-pressed", "true")
    ada.shoot("answer")

    ada.button("Holiday policy.md").press("Enter")
    expect(ada.dialog.locator("mark")).to_have_text("You have 25 days of holiday a year.")
    ada.shoot("citation")
    ada.page.keyboard.press("Escape")
    expect(ada.button("Holiday policy.md")).to_be_focused()
    ada.button("Delete “שלום").press("Enter")
    ada.dialog.get_by_role("button", name="Delete").press("Enter")
    expect(ada.page.locator(".conversation")).to_have_count(1)
    expect(ada.page.locator(".conversation")).to_be_focused()
    assert agents.emulator.store.conversations.count() == 1


def test_files_go_in_and_come_out(app, visit, agents):
    code = "open('/mnt/data/total.csv', 'w').write('total\\n3\\n')"
    model = agents.script(
        Call("code_interpreter", {"code": code}), "[Here](sandbox:/mnt/data/total.csv) it is."
    )
    bob = visit(app, "Bob", "?agent=plain")
    bob.attach("a.csv", b"n\n1\n")
    expect(bob.page.get_by_role("alert")).to_contain_text("a.csv cannot be attached")
    bob.attach("fake.pdf", b"Not one")
    bob.send("Read it")
    expect(bob.page.get_by_role("alert")).to_contain_text("A file cannot be attached")
    expect(bob.box).to_have_value("Read it")
    bob.button("Remove fake.pdf").click()

    bob.button("Analyst").click()
    bob.attach("हिंदी.csv", b"n\n1\n2\n")
    reload_once_saved(bob.page)
    expect(bob.page.locator("#composer .chip")).to_have_text("हिंदी.csv")
    expect(bob.box).to_have_value("Read it")
    bob.ask("Add them up")
    expect(bob.turns.locator(".chip")).to_have_text("हिंदी.csv")
    with bob.page.expect_download() as download:
        bob.button("Download total.csv").click()
    assert download.value.path().read_text() == "total\n3\n"
    bob.box.press("ArrowUp")
    expect(bob.page.locator("#composer .chip")).to_have_text("हिंदी.csv")
    assert "Add them up" in str(model.prompts[0])


def test_each_conversation_shows_its_own_picture_of_a_name(app, visit, agents):
    def drawing(width):
        gif = b"GIF89a%c\0\1\0\x80\0\0\0\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;" % width
        code = f"open('/mnt/data/chart.gif', 'wb').write({gif!r})"
        return Call("code_interpreter", {"code": code}), "[Here](sandbox:/mnt/data/chart.gif)"

    agents.script(*drawing(10), *drawing(20))
    bob = visit(app, "Bob", "?agent=sums")
    picture = bob.page.locator(".picture")
    bob.ask("Draw May")
    bob.button("New chat").click()
    bob.ask("Draw June")
    expect(picture).to_have_js_property("naturalWidth", 20)
    bob.page.locator(".conversation", has_text="Draw May").click()
    expect(picture).to_have_js_property("naturalWidth", 10)


@pytest.mark.skipif(os.name == "nt", reason="a process cannot be asked to end there")
def test_after_a_reload_or_a_restart_it_shows_what_happened(app, visit, agents):
    model = agents.emulator.model = PausingModel("One. |Two.", "Three. |Never.")
    bob = visit(app, "Bob", "?agent=plain")
    bob.send("Count")
    expect(bob.answers).to_have_text("One.")
    bob.page.reload()
    expect(bob.answers).to_have_text("One.")
    model.go_on.set()
    expect(bob.answers).to_have_text("One. Two.")

    model.go_on.clear()
    bob.send("Go on")
    expect(bob.answers.last).to_have_text("Three.")
    app.stop()
    expect(bob.page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(bob.answers.last).to_have_text("Three.")
    app.start()
    expect(bob.turns.last).to_have_attribute("data-status", "stopped")
    expect(bob.answers.last).to_have_text("Three.")
    expect(bob.page.get_by_role("alert")).to_have_count(0)
    bob.button("Ask again").click()
    expect(bob.box).to_have_value("Go on")

    bob.page.context.set_extra_http_headers({})
    bob.box.press("Enter")
    expect(bob.page.get_by_role("alert")).to_contain_text("Your sign-in has ended")
    expect(bob.box).to_have_value("Go on")


def test_a_killed_server_leaves_the_question_and_no_false_answer(app, visit, agents):
    agents.emulator.model = PausingModel("So far. |Never.")
    bob = visit(app, "Bob", "?agent=plain")
    bob.send("Count")
    expect(bob.answers).to_have_text("So far.")
    app.process.kill()
    app.stop()
    expect(bob.turns).to_contain_text("The connection was lost")
    expect(bob.answers).to_have_text("So far.")
    app.start()
    expect(bob.page.locator("#log")).to_contain_text("has ten minutes to finish this")
    expect(bob.page.locator(".question")).to_have_text("Count")


def test_a_broken_answer_keeps_its_words_and_a_limit_keeps_the_question(released, visit, agents):
    limit = "[tool.foundry]\ndaily-tokens-per-caller = 1\n"
    released.write("pyproject.toml", released.read("pyproject.toml") + limit)
    agents.script("Half of it.")
    with Instance(released) as app:
        bob = visit(app, "Bob", "?agent=plain")
        agents.faults.inject("cut_stream")
        bob.ask("First", "failed")
        expect(bob.answers).to_contain_text("Half of")
        expect(bob.page.get_by_role("alert")).to_have_text("The agent could not answer.")
        bob.send("Second")
        expect(bob.page.locator("#banners")).to_contain_text("You have reached today's limit")
        expect(bob.box).to_have_value("Second")


def test_a_call_that_needs_the_requesters_token_runs_when_they_continue(office, visit, agents):
    agents.script(Call("orders_place"), "Placed.")
    with serve(lambda request, body: {}) as api:
        office.write("orders.json", document({"/orders": {"post": operation("place")}}))
        entry = f"openapi: orders.json, name: orders, server: '{api.url}', operations: all"
        rules = "called_by: app, auth: caller, approval: {by: managers}"
        office.agent("clerk", f"tools: [{{{entry}, {rules}}}]")
        release(office)
        with Instance(office, SIGNED_IN | {"CHAT_API_SCOPE": "api://orders/use"}) as app:
            ada = visit(app, "Ada", "?agent=clerk")
            ada.page.set_extra_http_headers({"X-MS-TOKEN-AAD-ACCESS-TOKEN": "token-of-ada"})
            with ada.page.expect_request("**/.auth/refresh"):
                ada.ask("Order it", "needs_approval")
            mia = visit(app, "Mia", "?view=approvals")
            mia.button("Approve").click()
            expect(mia.page.locator("#outcomes")).to_contain_text("when the person who asked")
            assert api.seen == []
            ada.page.evaluate("dispatchEvent(new Event('focus'))")
            expect(ada.page.locator("#announcement")).to_contain_text("Approved, and not yet done")
            ada.page.reload()
            ada.button("Continue").click()
            expect(ada.answers).to_have_text("Placed.")
    assert [request.headers["authorization"] for request in api.seen] == ["Bearer token-of-ada"]


@pytest.mark.skipif(os.name == "nt", reason="a process cannot be asked to end there")
def test_a_restart_waits_for_an_approved_call(released, app, visit, agents):
    agents.script(Call("book_room", {"room": "Attic"}), "Booked.")
    released.write("tools/hold", "")
    ada = visit(app, "Ada", "?agent=buyer")
    ada.ask("A room", "needs_approval")
    ada.button("Approve").click()
    while "tools/orders" not in released.files():
        ada.page.wait_for_timeout(50)
    expect(ada.page.get_by_role("button", name="Stop")).to_have_count(0)
    app.process.terminate()
    expect(ada.page.get_by_role("alert")).to_contain_text("cannot be reached")
    (released.root / "tools/hold").unlink()
    app.process.communicate()
    app.start()
    expect(ada.answers).to_have_text("Booked.")
    expect(ada.turns.first).to_contain_text("Approved and done")


def test_on_a_phone_with_a_pretend_person_and_no_release(office, visit):
    office.write(".env", "FOUNDRY_PROJECT_ENDPOINT=local\nFOUNDRY_MODEL_NAME=test-model\n")
    with Instance(office, env={}) as app:
        phone = {"viewport": {"width": 400, "height": 740}, "has_touch": True, "is_mobile": True}
        ada = visit(app, None, **phone)
        expect(ada.page.locator(".agent")).to_have_count(2)
        ada.button("Menu").tap()
        ada.button("Switch person").tap()
        ada.page.get_by_label("Name").press_sequentially("Ada")
        ada.page.get_by_label("Groups").press_sequentially("staff")
        ada.shoot("phone-person")
        ada.page.keyboard.press("Enter")
        expect(ada.page.locator(".agent")).to_have_count(4)
        ada.shoot("phone-welcome")

        ada.ask("book_room with the room Attic", "needs_approval")
        ada.shoot("phone-approval")
        assert ada.page.evaluate("document.documentElement.scrollWidth") == 400
        ada.button("Approve").tap()
        expect(ada.turns.first).to_contain_text("Approved and done")

        ada.button("Menu").tap()
        ada.shoot("phone-menu")
        ada.button("New chat").tap()
        ada.button("Staff handbook").tap()
        ada.ask("How many days of holiday do I have?")
        ada.button("Holiday policy.md").tap()
        expect(ada.dialog).to_contain_text("The office opens at nine.")


def test_the_page_is_under_100_kb(app, visit):
    page = visit(app, "Ada").page
    sizes = page.evaluate("performance.getEntries().map((entry) => entry.transferSize ?? 0)")
    assert 10_000 < sum(sizes) < 100_000
