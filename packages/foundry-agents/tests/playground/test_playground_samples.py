"""The samples as a new user meets them, and the files that go in and out of a run."""

from base64 import b64decode

import pytest
from playwright.sync_api import expect

from foundry_agents.playground.history import History
from foundry_agents.playground.turns import Setup, Source, Step, Turn

pytestmark = pytest.mark.slow

ONE_PIXEL = b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")


def test_the_sample_pipeline_in_dark_and_narrow_windows(samples, user):
    page = user.open()
    page.get_by_role("button", name="user-info → city-info").click()
    page.get_by_role("button", name="for Sally").click()
    expect(page.locator(".step[data-status=completed]")).to_have_count(4)
    expect(page.locator("#model")).to_have_text("stand-in")
    expect(page.locator("pre.answer").last).to_contain_text('\n  "jacket_needed": true')
    page.locator("summary", has_text="fetch_weather").click()
    expect(page.locator("details[open]")).to_contain_text('"umbrella_needed": true')
    expect(page.locator(".step > header").first).to_contain_text("tokens in")
    page.emulate_media(color_scheme="dark")
    user.shoot("dark")

    page.set_viewport_size({"width": 400, "height": 760})
    user.shoot("narrow")
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert page.locator("#scroll").evaluate("scroll => scroll.scrollWidth <= scroll.clientWidth")
    expect(page.locator("#target")).to_be_in_viewport()
    for step in page.locator("#steps select").all():
        expect(step).to_be_in_viewport(ratio=1)
    user.button("knowledge/cities/london.md").click()
    expect(user.dialog).to_contain_text("Crooked Kettle")
    page.keyboard.press("Escape")
    user.button("Agents and conversations").click()
    user.shoot("narrow-menu")
    page.keyboard.press("Escape")
    expect(user.button("Agents and conversations")).to_be_focused()
    page.keyboard.press("Enter")
    page.locator(".pick", has_text="tourist").click()
    expect(user.box).to_be_focused()


def test_a_suggestion_brings_its_attachment(project, user):
    project.agent("analyst", "tools: [code_interpreter]")
    project.write("checks/visits.csv", "day,visitors\nMon,1200\nTue,34\n")
    case = {"name": "total", "agent": "analyst", "attach": "checks/visits.csv"}
    project.write("checks/a.yaml", [case | {"ask": "Sum it up", "expect": {"answer": "1234"}}])
    page = user.open()
    page.get_by_role("button", name="Sum it up").dblclick()
    expect(page.locator(".answer")).to_contain_text("1234")
    expect(page.locator(".sent-with")).to_have_text("visits.csv")


def test_a_made_picture_is_shown_and_only_a_web_address_is_a_link(shop, user):
    addresses = {"Guide": "https://example.test/guide", "Trap": "javascript:alert(1)"}
    cited = [Source(file=url, url=url, title=title) for title, url in addresses.items()]
    step = Step(agent="plain", status="completed", citations=cited, files=["a.gif", "b.svg"])
    setup = Setup(agents=["plain"])
    endpoint = "https://account.test/api/projects/shop"
    turn = Turn(thread="t", question="Draw", setup=setup, endpoint=endpoint, steps=[step])
    turn.end("completed")
    history = History(shop.root)
    history.save(turn)
    shop.write(history.made_folder(turn) / "a.gif", ONE_PIXEL)
    page = user.open()
    expect(page.locator(".step img")).to_have_js_property("naturalWidth", 1)
    expect(page.get_by_role("link")).to_have_text(["Guide"])
    expect(page.get_by_role("link")).to_have_attribute("href", addresses["Guide"])


@pytest.mark.parametrize(
    ("agent", "question", "quoted"),
    [
        ("researcher", "Exactly how tall is Tokyo Tower?", "333"),
        ("attractions", "What does a ticket to the Lantern Museum cost?", "740"),
    ],
)
def test_offline_a_cited_page_opens_the_quoted_text(samples, user, agent, question, quoted):
    page = user.open(agent)
    user.ask(question)
    expect(page.locator("a.source")).to_have_count(0)
    page.locator("button.source").first.click()
    expect(user.dialog.locator("mark[data-kind=closest]")).to_contain_text(quoted)
