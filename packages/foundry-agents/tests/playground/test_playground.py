"""The page: conversations that stay, answers that can be read, and a project that changes."""

import pytest
from playwright.sync_api import expect

from foundry_agents.testing import Call

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>'
MARKDOWN = f"""\
| City | Price |
|---|--:|
| Oslo | 12 |

- **one**
- two

```python
print("<b>")
```

[good](https://example.test/a) [bad](javascript:alert(1)) ![pixel](https://example.test/p.png)

{MARKUP}
"""


def test_conversations_outlive_a_reload_and_a_restart(shop, user, site, agents):
    model = agents.script("Other.", "One.", "Two.", "Three.")
    page = user.open("clerk")
    user.ask("Earlier")
    page.locator(".pick", has_text="plain").click()
    user.ask("First")
    user.ask("Second")

    page.reload()
    expect(page.locator(".answer")).to_have_text(["One.", "Two."])
    site.stop()
    site.start()
    user.open()
    expect(page.locator(".question")).to_have_text(["First", "Second"])
    expect(page.get_by_label("Step 1")).to_have_value("plain")
    expect(page.locator(".thread b")).to_have_text(["First", "Earlier"])
    user.ask("Third")
    assert "One." in str(model.prompts[-1])


def test_no_click_on_an_agent_erases_a_conversation(shop, user, agents):
    agents.script("Kept.")
    page = user.open("plain")
    user.ask("Keep this")
    answer = page.locator(".answer")
    page.locator(".pick", has_text="plain").click()
    expect(answer).to_have_text("Kept.")
    user.button("Add clerk to the pipeline").click()
    expect(page.get_by_label("Step 2")).to_have_value("clerk")
    expect(answer).to_have_text("Kept.")

    page.locator(".pick", has_text="clerk").click()
    expect(answer).to_have_count(0)
    page.go_back()
    expect(answer).to_have_text("Kept.")
    user.button("New conversation").click()
    expect(answer).to_have_count(0)
    page.locator(".thread", has_text="Keep this").click()
    expect(answer).to_have_text("Kept.")


def test_deleting_a_conversation_deletes_it_in_foundry_too(shop, user, agents):
    agents.script("Gone soon.")
    page = user.open("plain")
    user.ask("Forget this")
    assert agents.emulator.store.conversations.count() == 1
    user.button("Delete “Forget this”").click()
    user.button("Delete").click()
    expect(page.locator(".thread, .turn")).to_have_count(0)
    assert agents.emulator.store.conversations.count() == 0
    assert b"Forget this" not in shop.files()[".foundry/playground/history.db"]


def test_markdown_is_rendered_and_markup_stays_text(shop, user, agents):
    shop.write("knowledge/x.md", f"Quince {MARKUP}")
    agents.script([Call("file_search", {"query": "quince"}), Call(MARKUP)], f"{MARKDOWN}[doc1]")
    page = user.open("librarian")
    user.ask(MARKUP)
    answer = page.locator(".answer")
    expect(answer.locator("td[align=right]")).to_have_text("12")
    expect(answer.locator("li strong")).to_have_text("one")
    expect(answer.locator("pre code")).to_have_text('print("<b>")')
    expect(answer.locator("a")).to_have_text(["good", "pixel"])
    expect(answer.locator("p").last).to_have_text(MARKUP)
    expect(page.locator(".question")).to_have_text(MARKUP)
    user.shoot("markdown")
    user.button("knowledge/x.md").press("Enter")
    expect(user.dialog).to_contain_text(MARKUP)
    expect(page.locator("body img, body script")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(user.button("knowledge/x.md")).to_be_focused()


def test_the_view_moves_to_the_new_turn(shop, user, agents):
    agents.script("Line\n\n" * 60 + "First end.", "Second end.")
    page = user.open("plain")
    user.ask("A long question.\n" * 200)
    expect(page.get_by_text("First end.")).to_be_in_viewport()
    page.locator("#scroll").evaluate("scroll => scroll.scrollTop = 0")
    user.ask("Another")
    expect(page.get_by_text("Second end.")).to_be_in_viewport()


def test_a_search_shows_its_passages_and_a_citation_marks_them(shop, user, agents):
    filler = "".join(f"Shelf {number} holds plain boxes.\r\n\r\n" for number in range(1500))
    shop.write("knowledge/long.md", f"{filler}The quince jam is in the cellar.\r\n".encode())
    agents.script(Call("file_search", {"query": "quince jam cellar"}), "In the cellar.[doc1]")
    page = user.open("librarian")
    user.ask("Where is the jam?")
    page.locator("summary", has_text="file_search").click()
    expect(page.locator(".passage").first).to_contain_text("knowledge/long.md")
    expect(page.locator(".passage").first).to_contain_text("The quince jam")

    user.button("knowledge/long.md").click()
    closest = page.locator("mark[data-kind=closest]")
    expect(closest).to_have_text("The quince jam is in the cellar.")
    expect(closest).to_be_in_viewport()
    expect(page.locator("mark", has_text="Shelf 1499 holds")).to_have_count(1)
    expect(user.dialog).to_contain_text("Shelf 0 holds")
    user.shoot("source")
    page.keyboard.press("Escape")

    shop.write("knowledge/long.md", "Rewritten.")
    user.button("knowledge/long.md").click()
    expect(user.dialog).to_contain_text("Your copy no longer has this text")
    expect(closest).to_contain_text("The quince jam")


def test_the_page_follows_the_agent_files(shop, user, agents):
    model = agents.script("Arr.")
    page = user.open("plain")
    shop.agent("plain", "tols: []")
    shop.agent("newcomer", "description: Just arrived.")
    expect(page.locator(".pick", has_text="newcomer")).to_contain_text("Just arrived.")
    expect(page.locator("#errors")).to_contain_text("Did you mean 'tools'")
    user.ask("Kept", "refused")
    expect(page.locator(".turn .error")).to_contain_text("Did you mean 'tools'")
    expect(user.box).to_have_value("Kept")
    user.shoot("errors")

    shop.agent("plain", "tools: []", body="You are a pirate.")
    expect(page.get_by_role("alert")).to_have_count(0)
    user.ask("Kept")
    assert "pirate" in model.prompts[-1].instructions


def test_a_broken_check_leaves_the_other_suggestions(shop, user, agents):
    long = "Tell me all.\n" * 100
    cases = [{"name": ask[:4], "agent": "plain", "ask": ask} for ask in ("Hello", long)]
    shop.write("checks/good.yaml", [case | {"expect": {"answer": "Hi"}} for case in cases])
    shop.write("checks/bad.yaml", "- name: [")
    agents.script("Hi.")
    page = user.open()
    expect(page.locator("#errors")).to_contain_text("checks/bad.yaml")
    suggestions = page.locator("#suggestions button")
    expect(suggestions).to_have_count(2)
    assert suggestions.last.bounding_box()["height"] < 80
    suggestions.first.click()
    expect(page.locator(".answer")).to_have_text("Hi.")


def test_the_question_box_has_the_focus_and_grows(shop, user):
    page = user.open("plain")
    expect(user.box).to_be_focused()
    one_line = user.box.bounding_box()["height"]
    for key in ["a", "Shift+Enter"] * 3:
        page.keyboard.press(key)
    assert user.box.bounding_box()["height"] > 2 * one_line
    user.box.fill("line\n" * 500)
    assert user.box.bounding_box()["height"] < page.viewport_size["height"] / 2


def test_a_pipeline_is_built_by_keyboard(shop, user):
    page = user.open("plain")
    page.locator(".pick", has_text="front").press("Enter")
    expect(user.box).to_be_focused()
    page.locator(".pick", has_text="librarian").focus()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#steps li")).to_have_count(2)
    user.button("Remove front").press("Enter")
    expect(page.get_by_label("Step 1")).to_have_value("librarian")
    page.keyboard.press("/")
    expect(user.box).to_be_focused()
    expect(user.box).to_have_value("")


def test_the_page_says_that_the_server_has_stopped(shop, user, site):
    page = user.open("plain")
    user.box.fill("Unsent")
    site.stop()
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("has stopped.Start it with uv run agents playground")
    user.box.press("Enter")
    user.shoot("stopped")
    site.start()
    expect(alert).to_contain_text("lacks the right token")
    user.open("plain")
    expect(alert).to_have_count(0)
    expect(user.box).to_have_value("Unsent")


def test_the_address_without_its_token_and_then_with_it(shop, user, site, agents):
    agents.script("It works.")
    user.page.goto(site.url)
    expect(user.page.get_by_role("alert")).to_contain_text("Open the whole address")
    page = user.open()
    expect(page.get_by_role("alert")).to_have_count(0)
    user.ask("Now?")
    expect(page.locator(".answer")).to_have_text("It works.")


@pytest.mark.parametrize("width", [1180, 1120, 400])
def test_the_timeline_leaves_send_in_reach_and_can_be_closed(shop, user, agents, width):
    agents.script(Call("stock", {"item": "tea"}), "One.", "Two.")
    user.page.set_viewport_size({"width": width, "height": 760})
    page = user.open("clerk")
    user.ask("First")
    user.button("Timeline").click()
    user.box.fill("Second")
    user.shoot(f"timeline-{width}")
    user.button("Send").click()
    expect(page.locator(".answer")).to_have_text(["One.", "Two."])
    user.button("Close the details").click()
    expect(page.get_by_role("complementary")).to_be_hidden()
