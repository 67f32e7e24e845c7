"""The page shows what the state store says of a call, wherever it was decided, and for whom."""

import json

import pytest
import yaml
from playwright.sync_api import expect

from foundry_agents.testing import Call
from support.first_release import check_out
from support.servers import document, operation, serve

pytestmark = pytest.mark.slow

ORDER = 2**53 + 1  # JavaScript would round it
REFUND = Call("refund", {"order": ORDER})
TOKEN = "eyJ.of-ada.0123456789"


def statuses(page):
    return page.locator(".step > header .status")


def approvals(page):
    return page.get_by_role("group", name="Approval")


def test_a_call_is_approved_after_a_restart_and_runs_once(shop, user, site, agents):
    agents.script(*["First.", REFUND, "Done.", "Last."] * 2)
    page = user.open("plain,clerk,plain")
    user.ask("Refund it", "needs_approval")
    expect(statuses(page)).to_have_text(["completed", "needs approval", "waiting"])
    expect(approvals(page)).to_contain_text(f'"order": {ORDER}')
    expect(page.locator(".thread")).to_contain_text("needs approval")
    user.shoot("approval")
    assert "tools/refunds" not in shop.files()

    site.stop()
    site.start()
    user.open()
    user.button("Approve").dblclick()
    expect(statuses(page)).to_have_text(["completed", "approved", "completed", "completed"])
    expect(page.locator(".thread em")).to_have_count(0)
    assert shop.read("tools/refunds") == f"{ORDER}\n"
    user.save_check()
    assert "1 of 1 passed" in user.cli("smoke_test", "plain")


def test_a_call_is_denied_by_the_button_or_by_a_new_question(shop, user, agents):
    agents.script(REFUND, "Then not.", REFUND, "Fine.")
    page = user.open("clerk")
    user.ask("Refund it", "needs_approval")
    user.decide("Deny")
    expect(page.locator(".call .status")).to_have_text("denied")
    user.ask("Do refund it", "needs_approval")
    user.ask("Never mind")
    expect(statuses(page)).to_have_text(["denied", "completed", "denied", "completed"])
    expect(user.button("Approve")).to_have_count(0)
    assert "tools/refunds" not in shop.files()


def test_a_decision_that_does_not_arrive_can_be_made_again(shop, user, agents):
    agents.script(REFUND, "Done.")
    page = user.open("clerk")
    user.ask("Refund it", "needs_approval")
    shop.edit("agents/clerk.agent.md", "tools:", "tols:")
    user.decide("Approve", "refused")
    expect(page.locator(".turn > .error")).to_contain_text("Did you mean 'tools'")
    shop.edit("agents/clerk.agent.md", "tols:", "tools:")
    agents.faults.inject("unauthorized", path="PUT /state")
    user.decide("Approve", "failed")
    user.decide("Approve")
    expect(statuses(page)).to_have_text(["approved", "failed", "completed"])
    assert shop.read("tools/refunds") == f"{ORDER}\n"


@pytest.mark.parametrize("place", ["terminal", "tab"])
def test_a_call_that_is_approved_elsewhere_shows_its_outcome(shop, user, site, agents, place):
    agents.script(REFUND, "It is refunded.", "You are welcome.")
    page = user.open("clerk")
    user.ask("Refund it", "needs_approval")
    if place == "terminal":
        user.button("Timeline").click()
        user.cli("approve", page.locator(".timeline code").inner_text())
    else:
        tab = page.context.new_page()
        tab.goto(page.url)
        tab.get_by_role("button", name="Approve").click()
        expect(tab.locator(".answer")).to_have_text("It is refunded.")
        tab.close()
    expect(page.locator(".answer")).to_have_text("It is refunded.")
    expect(approvals(page)).to_contain_text("Approved. It has run.")
    expect(page.locator("#announcement")).to_have_text("clerk: completed")
    expect(page.locator(".thread em")).to_have_count(0)
    user.ask("Thanks")
    page.reload()
    expect(statuses(page)).to_have_text(["approved", "completed", "completed"])
    user.shoot(f"approved-{place}")
    assert shop.read("tools/refunds") == f"{ORDER}\n"


def test_stop_does_not_hide_the_outcome_of_an_approved_call(shop, user, agents):
    agents.script(Call("slow"), "Done.")
    page = user.open("purchaser")
    user.sign_in("ada", "staff")
    user.ask("Go", "needs_approval")
    user.button("Approve").click()
    expect(page.locator(".call .status")).to_have_text("running")
    user.button("Stop").click()
    expect(page.get_by_text("A decision cannot be stopped")).to_be_visible()
    shop.write("tools/go", "")
    expect(statuses(page)).to_have_text(["approved", "completed"])
    expect(page.locator(".call")).to_contain_text("At last.")


def test_a_wait_on_another_target_is_not_said_to_wait(shop, user, agents):
    agents.script(REFUND)
    page = user.open("clerk")
    user.ask("Refund it", "needs_approval")
    shop.edit(".env", agents.settings["FOUNDRY_PROJECT_ENDPOINT"], "local")
    expect(statuses(page)).to_have_text("unknown")
    expect(page.locator(".error")).to_contain_text("another target")
    expect(user.button("Approve")).to_have_count(0)


def test_a_delegates_calls_are_nested_and_it_gets_the_caller(shop, user, agents):
    delegate = Call("ask_clerk", {"question": "Who am I? Refund me."})
    agents.script(*[delegate, Call("whoami"), REFUND, "Refunded.", "The clerk has done it."] * 2)
    page = user.open("front")
    page.get_by_label("Caller").fill("ada@example.com")
    user.ask("Refund me", "needs_approval")
    user.decide("Approve")
    expect(page.locator(".answer")).to_have_text("The clerk has done it.")
    expect(page.locator(".step > .calls > .call > details b")).to_have_text(["ask_clerk"] * 2)
    expect(page.locator(".call .call b")).to_have_text(["whoami", "refund"])
    expect(page.locator(".call .call").first).to_contain_text("ada@example.com")

    user.button("Timeline").click()
    expect(page.locator(".timeline li span")).to_have_text(["front", "ask_clerk", "refund"])
    user.shoot("delegate")
    user.save_check()
    assert "1 of 1 passed" in user.cli("smoke_test", "front")


def test_an_agent_answers_only_its_groups_and_a_token_is_never_stored(shop, user, agents):
    agents.script(Call("credentials"), "Noted.")
    page = user.open("purchaser")
    expect(page.locator(".tool-chips li").first).to_have_text("for staff")
    user.sign_in("eve")
    user.ask("Hello", "failed")
    expect(page.locator(".error")).to_contain_text("not_allowed")
    user.save_check()
    assert "1 of 1 passed" in user.cli("smoke_test", "purchaser")

    user.sign_in("ada", "Staff, oslo", TOKEN)
    user.ask("Who am I?")
    expect(page.locator(".call")).to_contain_text("In Staff and oslo, with a token of 21")
    assert [name for name, content in shop.files().items() if TOKEN.encode() in content] == []
    assert TOKEN not in page.evaluate("JSON.stringify([sessionStorage, localStorage, location])")
    page.reload()
    expect(page.get_by_label("Groups", exact=True)).to_have_value("Staff, oslo")
    expect(page.get_by_label("Token")).to_have_value("")


def test_a_manager_decides_and_the_requester_can_only_withdraw(shop, user, agents):
    agents.script(REFUND, "It waits.", "Denied.", REFUND, "Withdrawn.", REFUND, "Done.")
    page = user.open("purchaser")
    user.sign_in("ada", "staff, managers")
    user.ask("Refund it", "needs_approval")
    user.ask("Any news?")
    expect(approvals(page)).to_contain_text("This waits for managers")
    user.shoot("manager")
    page.set_viewport_size({"width": 400, "height": 760})
    page.emulate_media(color_scheme="dark")
    user.shoot("manager-narrow")
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    decider = page.get_by_label("Who in managers decides")
    decider.fill("ada")
    user.decide("Approve", "failed")
    expect(page.locator(".error")).to_contain_text("not_allowed")
    decider.fill("bob")
    page.get_by_label("Reason").fill("Over budget.")
    user.decide("Deny")
    expect(approvals(page)).to_contain_text("Denied by bob. Over budget.")

    user.ask("Refund it now", "needs_approval")
    user.decide("Withdraw as ada")
    expect(approvals(page).last).to_contain_text("withdrew it")
    assert "tools/refunds" not in shop.files()

    user.ask("Please", "needs_approval")
    user.decide("Approve")
    expect(approvals(page).last).to_contain_text("Approved by manager. It has run.")
    assert shop.read("tools/refunds") == f"{ORDER}\n"


def test_the_requester_decides_their_call_after_a_manager_has_approved_another(shop, user, agents):
    shop.write("tools/go", "")
    agents.script([Call("slow"), REFUND], "Both are done.")
    page = user.open("purchaser")
    user.sign_in("ada", "staff")
    user.ask("Do both", "needs_approval")
    page.locator(".row", has_text="Decide as").get_by_role("button", name="Approve").click()
    expect(approvals(page).first).to_contain_text("Approved by manager. It has not started")
    expect(user.button("Stop")).to_have_count(0)
    approvals(page).first.get_by_role("button", name="Approve").click()
    expect(page.locator(".answer")).to_have_text("Both are done.")
    assert shop.read("tools/refunds") == f"{ORDER}\n"


def test_an_approved_call_that_needs_the_token_runs_when_the_caller_continues(shop, user, agents):
    shop.write("api.json", document({"/orders": {"post": operation("order")}}))
    agents.script(Call("shop_order"), "Ordered.")
    with serve(lambda request, body: {"state": "open"}) as api:
        keys = f"called_by: app, server: '{api.url}', auth: caller, approval: {{by: managers}}"
        shop.agent("orderer", f"tools: [{{openapi: api.json, {keys}}}]")
        page = user.open("orderer")
        user.sign_in("ada", token=TOKEN)
        user.ask("Order it", "needs_approval")
        user.button("Approve").click()
        expect(approvals(page)).to_contain_text("Approved by manager. It has not started")
        user.shoot("held")
        assert api.seen == []
        user.decide("Continue")
    expect(approvals(page)).to_contain_text("Approved by manager. It has run.")
    expect(page.locator(".answer").last).to_have_text("Ordered.")
    assert [request.headers["authorization"] for request in api.seen] == [f"Bearer {TOKEN}"]


def test_a_managers_approval_is_saved_as_a_check(shop, user, agents):
    agents.script(*[REFUND, "Done."] * 2)
    user.open("purchaser")
    user.sign_in("ada", "staff")
    user.ask("Refund it", "needs_approval")
    user.decide("Approve")
    (case,) = yaml.safe_load(shop.read(user.save_check()))
    assert case["caller"] == {"id": "ada", "groups": ["staff"]}
    assert case["expect"]["waits"] == "managers"
    assert "1 of 1 passed" in user.cli("smoke_test", "purchaser")


def test_a_caller_over_the_limit_is_told_when_it_resets(shop, user, agents):
    limit = "[tool.foundry]\ndaily-tokens-per-caller = 1\n"
    shop.write("pyproject.toml", shop.read("pyproject.toml") + limit)
    agents.script("One.")
    page = user.open("plain")
    user.sign_in("ada")
    user.ask("First")
    user.ask("Second", "failed")
    expect(page.locator(".error")).to_contain_text("over_limit")
    expect(page.locator(".error")).to_contain_text("UTC")


def test_the_history_of_0_2_0_opens_whole(shop, user, agents, start_process, tmp_path):
    old = start_process(check_out("packages/foundry-agents/src", tmp_path / "old", "3b13aa0"))
    search = Call("file_search", {"query": "returns"})
    model = agents.script(search, "Free.[doc1]", REFUND, "Refunded.", REFUND, "Again.", "Bye.")

    def run(path, **body):
        id = old.request("POST", f"api/{path}", json=body).json()["id"]
        return json.loads(old.request("GET", f"api/turns/{id}/live").text.splitlines()[-1])

    upload = old.request("POST", "api/uploads?name=note.pdf", content=b"%PDF-1").json()["id"]
    run("turns", question="Returns?", setup={"agents": ["librarian"]}, uploads=[upload])
    setup = {"agents": ["clerk"], "caller": "ada"}
    first = run("turns", question="Refund it", setup=setup)
    calls = [call["id"] for call in first["steps"][0]["pending"]]
    run(f"turns/{first['id']}/decision", approve=True, calls=calls)
    run("turns", question="Once more", setup=setup, thread=first["thread"])
    old.process.kill()

    page = user.open()
    expect(statuses(page)).to_have_text(["completed", "needs approval"])
    expect(page.locator(".call")).to_contain_text("Refunded.")
    expect(page.get_by_label("Caller")).to_have_value("ada")
    user.decide("Approve")
    user.ask("Thanks")
    expect(page.locator(".answer")).to_have_text(["Refunded.", "Again.", "Bye."])
    assert "Refund it" in str(model.prompts[-1])
    assert shop.read("tools/refunds") == f"{ORDER}\n" * 2
    (case,) = yaml.safe_load(shop.read(user.save_check()))
    assert [turn.get("approve") for turn in case["turns"]] == [True, True, None]

    page.locator(".thread", has_text="Returns?").click()
    user.button("knowledge/returns.md").click()
    expect(user.dialog.locator("pre")).to_have_text("Returns are free for 30 days.")
    page.keyboard.press("Escape")
    user.button("Ask again").click()
    expect(page.locator(".attached span")).to_have_text("note.pdf")
