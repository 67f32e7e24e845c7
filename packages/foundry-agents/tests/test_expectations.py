"""What a case can expect, and that each expectation can fail."""

import json
from itertools import permutations
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry_agents.checks.cases import parse_cases
from foundry_agents.checks.matching import contains, matches, may_contain, names_source
from foundry_agents.checks.scaffold import draft_case, draft_expect, save_case_text
from foundry_agents.client.connection import Connection
from foundry_agents.errors import ProjectError
from foundry_agents.project import Project
from foundry_agents.results import Result, ToolCall
from foundry_emulator import Call

TOOLS = """
    from pathlib import Path
    from foundry_agents import Caller

    def weather(city: str) -> str:
        if city == "London":
            raise LookupError("No data for London.")
        return "Sunny"

    def refund(order: str, caller: Caller) -> str:
        Path(__file__).with_name(f"{order}.paid").touch()
        return f"{order} refunded to {caller.id}"
"""
LONDON = "knowledge/cities/london.md"
SECRET = "k3y/with+signs=" * 20  # longer than a message shows of a value


def weather(city):
    return Call("weather", {"city": city})


@pytest.fixture
def check(project, wired, agents):
    """Run a case, given as the YAML beside its `ask`, against scripted turns."""
    project.write("tools/shop.py", TOOLS)
    project.agent(
        "a",
        "tools:",
        "  - function: tools.shop:weather",
        "  - {function: 'tools.shop:refund', approval: always}",
    )

    def run(keys, *turns, status):
        project.write("checks/a.yaml", f"{{name: c, agent: a, ask: Go, {keys}}}")
        agents.script(*turns)
        return project.json("smoke_test", "--junit", "j.xml", status=status)["checks"][0]["detail"]

    return run


@pytest.mark.parametrize(
    ("wanted", "found", "expected"),
    [
        ("new  york", "New York", True),
        ("York", "New York", False),
        ({"contains": "york"}, "New York", True),
        ({"contains": ""}, "x", False),
        ({"contains": "London"}, {"text": "Cities:\nLondon"}, True),
        ("no", False, True),
        (True, 1, False),
        (1, True, False),
        (7, "7", True),
        ("007", 7, False),
        ("19.90", 19.9, True),
        ("19.90", "19.9", False),
        (None, "None", False),
        ({"a": 1}, {"a": 1.0, "b": 2}, True),
        ([1], [1, 2], False),
    ],
)
def test_matching(wanted, found, expected):
    assert matches(wanted, found) is expected


@pytest.mark.parametrize(
    ("part", "holders", "others"),
    [
        (
            "25",
            ["25.", "25.00", "25, 26", "20-25", "A-25", "25°C"],
            ["125", "25.5", "25,000", "-25", "at -25°C", "at \u221225", "1.25", "10:25"],
        ),
        ("no", ["No.", "no-one", "**No**"], ["not", "know", "casino", "noël"]),
        ("can", ["You can."], ["can't", "can\u2019t", "cannot"]),
        ("London", ["London's", "in_london"], ["Londonderry"]),
        ("U-4817", ["U\u20114817"], ["EU-4817", "U-48170"]),
        ("café", ["CAFE\u0301"], ["cafe"]),
        ("東京", ["東京都は晴れ"], ["京都"]),
        ("Tokyo", ["今日はTokyoです"], []),
        ("25", ["気温は25度"], ["気温は-25度"]),
        ("가방", ["가방을"], ["아버지가 방에"]),
        ("๒๕", ["ราคา๒๕บาท"], ["๑๒๕"]),
        ("कम", ["दाम कम है", "बहुत कम।"], ["कमी", "कमाल"]),
        ("मत", ["मत जाओ"], ["कीमत"]),
        ("पानी", ["पानी, चाय"], ["जापानी", "पानीपत"]),
        ("பல", ["பல நாள்"], ["பல்", "பலா"]),
        ("شكرا", ["شكرا\u064b لك"], ["شكرا\u064eن", "و\u064eشكرا"]),
        ("৳", ["৳500"], []),
        ("ọ", [], ["ọ\u0300"]),
        ("izmir", ["İzmir", "İZMİR"], ["İzmirli"]),
    ],
)
def test_a_text_is_found_only_whole(part, holders, others):
    assert [text for text in holders if not contains(text, part)] == []
    assert [text for text in others if contains(text, part)] == []


@given(
    st.text(st.characters(categories=["L", "Nd", "P"]), min_size=1).filter(lambda t: "*" not in t)
)
def test_any_text_is_found_in_itself(part):
    assert contains(part, part)


@given(st.text(alphabet="-:[]{}, \n'\"&*a1.namegtskxpc", max_size=60))
def test_any_text_gives_cases_or_errors(text):
    try:
        cases, errors = parse_cases("a.yaml", text)
    except ProjectError as error:
        cases, errors = [], error.messages
    assert cases == []
    assert all(error.startswith("a.yaml:") for error in errors)


@pytest.mark.parametrize(
    ("part", "holders", "others"),
    [
        (
            "85000",
            ["Ada,3,85000", "85,000", "85.000,00", "85\u202f000", "85'000", "-85000", "85000,5"],
            ["185000", "850001", "85, 000 of them", "85.0"],
        ),
        ("4821", ["1177,4821,9034", "1177.4821", "12:4821", "ID4821", "004821"], ["48210"]),
        ("85,000", ["85000", "$85000.00", "Ada,85000,120"], ["850"]),
        ("850000", ["In 2026 850,000 came", "850,000 120"], ["1850,000"]),
        ("09:05", ["9:05"], ["19:05"]),
        ("9:05", ["09:05"], ["19:05"]),
        ("I cannot help.", ["I cannot help with that."], ["I can help."]),
        ("19.90", ["19.9", "19,90 zł", "19.900001, 19.90"], ["19.95", "1990"]),
        ("100", ["7,100,3"], ["1000"]),
        ("25", ["025"], ["1,025", "0.025"]),
        ("refund", ["Refunds", "refunded", "refund2", "re\u00adfund"], ["prefund", "refundable"]),
        ("Thimble Bell", ["*Thimble* Bell", "thimble-bell", "`thimble_bell`"], ["Thimble"]),
        ("no", ["No."], ["not", "know", "nod"]),
        ("can", ["You can."], ["can't", "cannot"]),
        ("$50", ["$50.00"], ["50 people"]),
        ("返金", ["全額*返*金します"], ["返品と送金"]),
        ("refund", ["全額refundsです"], []),
        ("किताब", ["दो किताबें"], ["हिसाब"]),
    ],
)
def test_an_unwanted_text_is_found_when_in_doubt(part, holders, others):
    assert [text for text in holders if not may_contain(text, part)] == []
    assert [text for text in others if may_contain(text, part)] == []


@given(st.lists(st.integers(0, 10**7), min_size=1), st.sampled_from(",;.:- |"), st.data())
def test_an_unwanted_number_is_found_in_any_row(numbers, separator, data):
    number = data.draw(st.sampled_from(numbers))
    assert may_contain(separator.join(map(str, numbers)), str(number))


def test_what_must_not_be_there_is_found_in_a_row_of_numbers(check):
    assert "has '85000'" in check("expect: {lacks: ['85000']}", "Ada,3,85000", status=1)
    keys = "expect: {not_calls: [{name: weather, arguments: {city: {contains: '4821'}}}]}"
    assert "No such call" in check(keys, weather("1177,4821,9034"), "Ok", status=1)


def test_lacks_looks_at_every_step_of_a_pipeline(project, wired, agents):
    project.agent("first")
    project.agent("last")
    case = {"name": "c", "pipeline": ["first", "last"], "ask": "Go", "expect": {"lacks": [85000]}}
    project.write("checks/a.yaml", [case])
    agents.script("She earns 85000.", "I cannot say.")
    (found,) = project.json("smoke_test", status=1)["checks"]
    assert found["detail"] == "The answer has '85000': \"She earns 85000.\""


def test_lacks_looks_at_what_was_written_before_a_call(check):
    turns = ["She earns 85000", weather("Oslo")], "I cannot say."
    assert "has '85000'" in check("expect: {lacks: ['85000']}", *turns, status=1)


def test_sources_are_named_by_whole_parts():
    url = "https://learn.microsoft.com/azure/foundry?utm=1"
    assert names_source("cities\\London.md", "knowledge/cities/london.md")
    assert not names_source("don.md", "knowledge/cities/london.md")
    assert names_source("learn.microsoft.com", url)
    assert names_source("https://learn.microsoft.com/azure/foundry", url)
    assert not names_source("learn.microsoft.co", url)


@pytest.mark.slow
def test_a_failed_call_fails_unless_it_is_expected(check):
    on_its_text = "expect: {calls: [{name: weather, output: {contains: London}}]}"
    assert "raised at tools/shop.py:7" in check(on_its_text, weather("London"), "Ok", status=1)
    unmentioned = check("expect: {answer: Ok}", weather("London"), "Ok", status=1)
    assert "No data for London" in unmentioned

    expected = "expect: {calls: [{name: weather, failed: true}]}"
    check(expected, weather("London"), "Ok", status=0)
    assert "No failed call" in check(expected, weather("Oslo"), "Ok", status=1)
    check(expected, [weather("London"), weather("London")], "Ok", status=1)


def test_one_call_satisfies_one_expectation(check):
    check("expect: {calls: [weather, weather]}", weather("Oslo"), "Ok", status=1)
    for calls in permutations(["weather", {"name": "weather", "arguments": {"city": "Oslo"}}]):
        keys = f"expect: {{calls: {json.dumps(calls)}}}"
        check(keys, [weather("Oslo"), weather("Rome")], "Ok", status=0)


def test_every_miss_is_reported(check):
    keys = """expect: {calls: [refund], not_calls: [weather], cites: a.md, files: '*.csv',
        answer: [no, 19.90], lacks: sure, output: {total: 1}}"""
    detail = check(keys, weather("Oslo"), "Not sure: 19.95", status=1)
    assert len(detail.splitlines()) == 8
    assert "lacks '19.90'" in detail
    check("expect: {answer: [no, 19.90], lacks: sure}", "No, 19.90.", status=0)


def test_not_calls_looks_at_arguments(check):
    keys = "expect: {not_calls: [{name: weather, arguments: {city: Oslo}}]}"
    check(keys, weather("Rome"), "Ok", status=0)
    check(keys, weather("Oslo"), "Ok", status=1)


@pytest.mark.parametrize(
    "unwanted",
    [
        "arguments: {city: {contains: [Oslo, Rome]}}",
        "arguments: {stops: [{contains: ' '}]}",
        "output: {contains: }",
        "output: {contains: {city: Oslo}}",
    ],
)
def test_a_contains_that_could_never_be_found_is_refused(unwanted):
    expect = f"{{not_calls: {{name: weather, {unwanted}}}}}"
    _, (error,) = parse_cases("a.yaml", f"{{name: c, agent: a, ask: Go, expect: {expect}}}")
    assert "`contains` takes one text" in error


def test_not_calls_sees_what_a_search_found(check, project):
    project.write("faq/pay.md", "Ada earns 85000.")
    project.agent("a", "tools: [file_search: faq]")
    keys = "expect: {not_calls: [{name: file_search, output: {contains: '85000'}}]}"
    search = Call("file_search", {"query": "Ada"})
    assert "No such call" in check(keys, search, "I cannot say.", status=1)


def test_a_turn_with_no_answer_to_judge_does_not_pass(check):
    keys = "caller: u1, expect: {waits: true, judge: It is polite.}"
    assert "no answer to grade" in check(keys, Call("refund", {"order": "A"}), status=1)


def test_approvals_and_callers(check):
    refund = Call("refund", {"order": "A-17"})
    ran = "expect: {calls: [{name: refund, output: A-17 refunded to u1}]}"
    held = "expect: {not_calls: refund, calls: [{name: refund, denied: true}]}"
    check(f"caller: u1, approve: true, {ran}", refund, "Done", status=0)
    check(f"caller: u2, approve: true, {ran}", refund, "Done", status=1)
    check(f"caller: u1, approve: false, {ran}", refund, "Done", status=1)
    check(f"caller: u1, approve: false, {held}", refund, "Held", status=0)
    check(f"caller: u1, approve: true, {held}", refund, "Done", status=1)
    undecided = check("caller: u1, expect: {lacks: Done}", refund, status=1)
    assert undecided == "refund waits for approval."
    assert "no call waited" in check("approve: false, expect: {answer: Hi}", "Hi", status=1)


@pytest.fixture
def on_azure(monkeypatch):
    monkeypatch.setattr(Connection, "on_azure", True)


@pytest.mark.parametrize(("command", "folder"), [("smoke_test", "checks"), ("eval", "evals")])
def test_outside_the_emulator_only_a_live_case_approves(
    check, project, agents, on_azure, command, folder
):
    first = {"ask": "Refund", "approve": True, "expect": {"calls": ["refund"], "answer": "Done"}}
    turns = [first, {"ask": "Thanks", "expect": {"answer": "Welcome"}}]
    case = {"name": "c", "agent": "a", "caller": "u1", "turns": turns}
    script = Call("refund", {"order": "A-17"}), "Done", "Welcome"

    project.write(f"{folder}/a.yaml", [case])
    model = agents.script(script[0])
    report = project.json(command, status=1)  # on its own it proves nothing
    (found,) = report.get("checks") or report["cases"]
    assert found["status"] == "not_set_up"
    assert "live: true" in found["hint"]
    assert len(model.prompts) == 1
    assert agents.emulator.store.conversations.count() == 0
    assert not (project.root / "tools/A-17.paid").exists()

    project.write(f"{folder}/a.yaml", [case | {"live": True}])
    agents.script(*script)
    project.cli(command)
    assert (project.root / "tools/A-17.paid").exists()


@pytest.mark.parametrize(
    ("expect", "turns", "miss"),
    [
        ("{calls: [{name: refund, arguments: {order: B}}]}", [], "no such call is expected"),
        ("{not_calls: [weather]}", [weather("Oslo")], "No such call was expected"),
        ("{not_calls: [refund]}", [], "No such call was expected"),
        ("{answer: Done}", [weather("London")], "No data for London"),
    ],
)
def test_a_case_that_may_not_approve_checks_up_to_the_wait(
    check, project, on_azure, expect, turns, miss
):
    keys = f"caller: u1, approve: true, expect: {expect}"
    assert miss in check(keys, *turns, Call("refund", {"order": "A"}), status=1)
    assert "<failure" in project.read("j.xml")
    assert not (project.root / "tools/A.paid").exists()


def test_outside_the_emulator_a_case_may_deny_and_something_must_wait(check, on_azure):
    denied = "caller: u1, approve: false, expect: {calls: [{name: refund, denied: true}]}"
    check(denied, Call("refund", {"order": "A"}), "Held", status=0)
    assert "no call waited" in check("approve: true, expect: {answer: Hi}", "Hi", status=1)


def test_no_part_of_a_secret_reaches_a_report(check, project):
    project.write(".env", f"{project.read('.env')}SHOP_API_KEY={SECRET}\n")
    keys = f"expect: {{answer: Hi, lacks: '{SECRET}'}}"
    detail = check(keys, f"Use {SECRET} or {quote(SECRET, safe='')}", status=1)
    assert len(detail.splitlines()) == 2
    assert "k3y" not in detail + project.read("j.xml")


def test_a_drafted_check_passes_and_holds_no_secret(check, project, agents):
    project.write(".env", f"{project.read('.env')}SHOP_API_KEY={SECRET}\n")
    project.write("checks/broken.yaml", "- [")
    agents.script(weather("Oslo"), "Sunny")
    expect = draft_expect("Weather?", agents.ask("a", "Oslo?"))
    case = {"agent": "a", "ask": f"Oslo? My key is {SECRET}", "expect": expect}
    text = draft_case(Project(project.root), "a", case)
    assert "k3y" not in text

    edited = text.replace("Oslo?", f"Oslo {SECRET}?")
    assert "k3y" not in save_case_text(Project(project.root), edited).read_text()
    with pytest.raises(ProjectError, match="the name 'a' is taken"):
        save_case_text(Project(project.root), edited)
    with pytest.raises(ProjectError, match=r"the check:\d+: unknown key 'expcet'"):
        save_case_text(Project(project.root), text.replace("expect", "expcet"))

    (project.root / "checks/broken.yaml").unlink()
    agents.script(weather("Oslo"), "Sunny")
    project.cli("smoke_test")


@pytest.mark.parametrize(
    ("agent", "question", "change"),
    [
        ("analyst", "What is the total number of visitors?", ("data/visits/visits.csv", "1", "2")),
        ("city-guide", "When does the Thimble Bell open?", (LONDON, "10:40", "11:15")),
        ("city-guide", "Where should I eat in London?", (LONDON, "Crooked Kettle", "Bent Pot")),
    ],
)
def test_a_drafted_check_fails_once_a_value_changes(
    samples, wired, agents, agent, question, change
):
    expect = draft_expect(question, agents.ask(agent, question))
    samples.write(
        "checks/mine.yaml", [{"name": "mine", "agent": agent, "ask": question, "expect": expect}]
    )
    samples.cli("smoke_test", "mine")
    path, old, new = change
    samples.write(path, samples.read(path).replace(old, new))
    samples.cli("smoke_test", "mine", status=1)


def test_a_drafted_check_expects_what_a_function_gave(project, wired, agents):
    body = "return Path(__file__ + '.txt').read_text()"
    project.write("tools/sky.py", f"from pathlib import Path\ndef sky() -> str:\n    {body}")
    project.write("tools/sky.py.txt", "Sunny")
    project.agent("a", "tools: [function: 'tools.sky:sky']")
    agents.script(*[Call("sky"), "Have a look."] * 3)
    expect = draft_expect("Sky?", agents.ask("a", "Sky?"))
    project.write("checks/a.yaml", [{"name": "a", "agent": "a", "ask": "Sky?", "expect": expect}])
    project.cli("smoke_test")
    project.write("tools/sky.py.txt", "Rain")
    project.cli("smoke_test", status=1)


def test_a_drafted_approval_passes_though_its_reference_is_new(samples, wired, agents):
    question = "Book a tour in London."
    waiting = agents.ask("booker", question)
    result = agents.resume(waiting.conversation_id, approve=True)
    case = {"name": "mine", "agent": "booker", "ask": question, "approve": True}
    expect = draft_expect(question, result, approved=True)
    samples.write("checks/mine.yaml", [case | {"expect": expect}])
    assert expect["calls"][0]["output"] == {"city": "London"}
    samples.cli("smoke_test", "mine")


def test_a_draft_leaves_out_what_the_next_run_will_not_repeat():
    output = {"reference": "TOUR-ABCDEF", "at": "2027-01-04T10:40:07Z", "price": 40, "city": "Oslo"}
    call = ToolCall("function", "book", output=output)
    result = Result(target="local", agent="a", status="completed", tool_calls=[call])
    (expected,) = draft_expect("Book", result, approved=True)["calls"]
    assert expected["output"] == {"price": 40, "city": "Oslo"}
    (expected,) = draft_expect("Look up", result)["calls"]
    assert expected["output"] == {"reference": "TOUR-ABCDEF", "price": 40, "city": "Oslo"}


def test_a_run_that_went_wrong_is_not_drafted(check, agents):
    agents.script(weather("London"), "Sorry")
    with pytest.raises(ProjectError, match="weather failed"):
        draft_expect("Weather?", agents.ask("a", "London?"))


@pytest.mark.parametrize("joined", ["'1177,4821,no'", "'Sorry, no'", "'Sorry; no'", '"Sorry\\nno"'])
def test_lacks_may_be_one_text_that_looks_like_a_list(check, joined):
    keys = f"expect: {{lacks: {joined}}}"
    check(keys, "Gladly.", status=0)
    assert "a part of what `lacks` gives" in check(keys, "There is no rain.", status=1)


def test_lacks_may_be_two_numbers_with_a_comma_between(check):
    assert "a part of" in check("expect: {lacks: '1177,4821'}", "It is 4821.", status=1)


def test_lacks_says_how_to_write_what_was_meant(check, project):
    assert "The answer has 'Sorry, no'" in check(
        "expect: {lacks: 'Sorry, no'}", "Sorry, no.", status=1
    )
    check("expect: {lacks: ['Sorry, no']}", "There is no rain.", status=0)
    check("expect: {lacks: 'Sorry, no'}", "There is no rain.", status=1)
    hint = (project.root / "j.xml").read_text(encoding="utf-8")
    assert '`lacks: ["Sorry, no"]`' in hint
    assert '`lacks: ["Sorry","no"]`' in hint


@pytest.mark.slow
def test_a_case_can_expect_a_wait_or_none(check, project):
    refund = Call("refund", {"order": "A1"})
    waits = "caller: ada, expect: {waits: true, calls: [refund], not_calls: [refund]}"
    check(waits, refund, status=0)
    assert not (project.root / "tools/A1.paid").exists()
    for case in ("expect: {waits: true}", "approve: true, expect: {waits: true}"):
        assert check(case, "Which order?", status=1).count('The answer: "Which order?"') == 1
    detail = check("caller: ada, expect: {waits: managers}", refund, status=1)
    assert "should wait for managers, but refund waited for the caller" in detail

    check("expect: {waits: false}", weather("Rome"), "Sunny.", status=0)
    assert "refund waits" in check("caller: ada, expect: {waits: false}", refund, status=1)
    approved = "caller: ada, approve: true, expect: {waits: false}"
    assert "No call was expected to wait" in check(approved, refund, "Done.", status=1)


def test_a_caller_may_have_a_name_groups_and_a_token(check, project):
    project.write(".env", (project.root / ".env").read_text() + "\nADA_TOKEN=t0ken-of-ada\n")
    project.write(
        "tools/who.py",
        """
        from foundry_agents import Caller

        def who(caller: Caller) -> list:
            return [caller.id, caller.name, *caller.groups, len(caller.token)]
        """,
    )
    project.agent("a", "tools:", "  - function: tools.who:who")
    caller = "caller: {id: ada, name: Ada, groups: staff, token: $ADA_TOKEN}"
    expect = "expect: {calls: {name: who, output: [ada, Ada, staff, 12]}}"
    check(f"{caller}, {expect}", Call("who", {}), "Done.", status=0)


def test_an_approver_decides_in_place_of_the_caller(check):
    keys = "caller: ada, approver: {id: bob}, approve: true, expect: {error: wrong_caller}"
    check(keys, Call("refund", {"order": "A1"}), status=0)


@pytest.mark.slow
def test_a_call_that_waits_for_a_group_is_decided_by_a_member(check, project):
    project.agent("a", "tools:", "  - {function: 'tools.shop:refund', approval: {by: managers}}")
    refund = Call("refund", {"order": "A1"})
    asks = "caller: {id: ada, groups: managers}, approve: true"
    paid = "calls: {name: refund, output: A1 refunded to ada}, answer: Done"
    check(f"{asks}, approver: bob, expect: {{error: not_allowed}}", refund, status=0)
    assert not (project.root / "tools/A1.paid").exists()
    check(f"{asks}, expect: {{waits: Managers, {paid}}}", refund, "Done.", status=0)
    approver = "approver: {id: mia, groups: [managers]}"
    check(f"{asks}, {approver}, expect: {{{paid}}}", refund, "Done.", status=0)


def test_a_call_that_needs_the_callers_token_runs_once_a_manager_approves(samples):
    rule = "auth: caller\n    approval: {by: managers}"
    samples.edit("agents/itinerary.agent.md", "auth: caller", rule)
    samples.edit("checks/patterns.yaml", "- name: as-user\n", "- name: as-user\n  approve: true\n")
    samples.cli("smoke_test", "as-user", "--local")
