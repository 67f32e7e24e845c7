"""The question box, the dialog and the focus, which both pages share, tried in the playground."""

import pytest
from playwright.sync_api import expect

from foundry_agents.run.files import MAX_BYTES
from foundry_agents.testing import Call
from support.browser import reload_once_saved

pytestmark = pytest.mark.slow

NAMES = ["हिंदी.pdf", f"{'a' * 60}1.pdf", f"{'a' * 60}2.pdf"]


def attach(page, *names):
    files = [{"name": name, "mimeType": "application/pdf", "buffer": b"%PDF-1"} for name in names]
    page.locator("#files").set_input_files(files)
    return page.locator(".attached span")


def test_a_draft_and_its_files_outlive_a_reload_and_a_suggestion(shop, user, agents):
    case = {"name": "hi", "agent": "plain", "ask": "Hello", "expect": {"answer": "Hi"}}
    shop.write("checks/good.yaml", [case])
    agents.script("Hi.", "Read.")
    page = user.open("plain")
    user.box.fill("Unsent")
    chips = attach(page, *NAMES)
    expect(chips).to_have_text(NAMES)
    reload_once_saved(page)
    page.locator("#suggestions button").click()
    expect(page.locator(".answer")).to_have_text("Hi.")
    expect(user.box).to_have_value("Unsent")
    expect(chips).to_have_text(NAMES)
    user.ask("Read them")
    expect(page.locator(".sent-with")).to_have_text(" · ".join(NAMES))


def test_a_question_is_offered_again_with_its_file(shop, user, agents):
    agents.faults.inject("unauthorized")
    page = user.open("plain")
    chips = attach(page, NAMES[0])
    user.ask("Read it", "failed")
    page.reload()
    expect(user.turns).to_have_count(1)
    for offer in (lambda: user.box.press("ArrowUp"), user.button("Ask again").click):
        expect(chips).to_have_count(0)
        offer()
        expect(user.box).to_have_value("Read it")
        user.button(f"Remove {NAMES[0]}").click()
        user.box.fill("")
    user.button("Release").click()
    expect(chips).to_have_text(NAMES[:1])


def test_an_oversized_file_leaves_the_others_and_its_banner_returns_the_focus(shop, user, tmp_path):
    (tmp_path / "small.pdf").write_bytes(b"%PDF-1")
    with (tmp_path / "large.pdf").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    page = user.open("plain")
    page.locator("#files").set_input_files([tmp_path / "large.pdf", tmp_path / "small.pdf"])
    expect(page.locator(".attached span")).to_have_text(["small.pdf"])
    expect(page.get_by_role("alert")).to_contain_text("large.pdf is over the limit")
    user.button("Dismiss").press("Enter")
    expect(user.box).to_be_focused()


def test_escape_in_another_field_does_not_stop_the_run(shop, user, agents):
    agents.script(Call("slow"), "Done.")
    page = user.open("clerk")
    user.send("Wait")
    expect(page.locator(".call .status")).to_have_text("running")
    page.get_by_label("Caller").press("Escape")
    page.get_by_placeholder("Filter").press("Escape")
    shop.write("tools/go", "")
    user.sees("completed")


def test_a_closed_dialog_stays_closed_and_a_slow_one_replaces_nothing(shop, user, agents):
    agents.script(Call("file_search", {"query": "returns"}), "Free.[doc1]")
    page = user.open("librarian")
    user.ask("Returns?")
    held = []
    page.route("**/citations/*", lambda route: held.append(route))
    user.button("knowledge/returns.md").click()
    expect(user.dialog).to_contain_text("Opening")
    page.evaluate("dialog.close(); document.querySelector('#header .panel').click()")
    expect(user.dialog).to_have_count(0)

    user.button("Save as a check").click()
    check = page.get_by_label("The check, as YAML")
    check.fill("Mine")
    with page.expect_request_finished(lambda request: "/citations/" in request.url):
        held[0].continue_()
    check.press("!")
    expect(check).to_have_value("Mine!")


def test_each_language_has_its_direction_and_deleting_keeps_the_focus_near(shop, user, agents):
    agents.script("One.", "مرحبا\n\nHello")
    page = user.open("plain")
    user.ask("First")
    user.button("New conversation").click()
    user.ask("שלום")
    expect(page.locator(".question")).to_have_css("direction", "rtl")
    expect(page.locator(".answer p").first).to_have_css("direction", "rtl")
    expect(page.locator(".answer p").last).to_have_css("direction", "ltr")
    user.button("Delete “First”").press("Enter")
    user.button("Delete").press("Enter")
    expect(page.locator(".thread", has_text="שלום")).to_be_focused()
