"""--record and --replay. A second emulator, which plays a script, is the real model."""

import asyncio
import json
import os
import re
import shlex
import shutil
import sys
from datetime import date
from pathlib import PureWindowsPath

import httpx2
import pytest
import yaml
from azure.core.credentials import AccessToken
from azure.core.exceptions import ClientAuthenticationError
from hypothesis import given
from hypothesis import strategies as st

from foundry_agents.checks.cases import load_cases
from foundry_agents.checks.runner import run_case
from foundry_agents.masking import Masker
from foundry_agents.recordings.files import RecordingFile, Turn, stem
from foundry_agents.recordings.prompts import PortablePrompt
from foundry_emulator import Call, Refusal
from foundry_emulator.models import Prompt
from foundry_emulator.models.standin import StandIn
from support.projects import LOCAL_ENV, Folder
from support.servers import closed_port_url

TOOLS = '''
    import os
    import secrets
    from pathlib import Path

    def stock(item: str) -> dict:
        """Count an item."""
        return {"item": item, "count": 12}

    def order(item: str) -> dict:
        number = f"N-{secrets.token_hex(4)}"
        with Path(__file__).with_name("orders.txt").open("a") as orders:
            print(number, file=orders)
        return {"note": f"Placed {number}.", "number": number, "queue": int(os.environ["QUEUE"])}

    def track(number: str) -> str:
        assert number in Path(__file__).with_name("orders.txt").read_text().split()[-2:]
        return f"On its way, at T{secrets.token_hex(3)}."

    def where() -> dict:
        return {"path": str(Path(__file__)), "key": os.environ["SHOP_API_KEY"]}
'''
CHECK = {
    "name": "stock",
    "agent": "shop",
    "ask": "How many pens?",
    "expect": {"calls": ["stock"], "answer": ["12"]},
}
STOCK = (Call("stock", {"item": "pen"}), "We have 12.")
PASS = {"reason": "It does.", "verdict": "pass"}
FILE = "recordings/checks/stock.yaml"
SECRET = "sk-0123456789abcdef"


@pytest.fixture
def shop(project, agents):
    os.environ["QUEUE"] = "7"
    project.write("tools/shop.py", TOOLS)
    names = ("stock", "order", "track", "where")
    project.agent("shop", "tools:", *(f"  - function: tools.shop:{name}" for name in names))
    project.write("checks/shop.yaml", [CHECK])
    url = f"{agents.settings['FOUNDRY_PROJECT_ENDPOINT']}/openai/v1#test-model"
    project.write(".env", f"{LOCAL_ENV}FOUNDRY_EMULATOR_MODEL_URL={url}\nSHOP_API_KEY={SECRET}\n")
    return project


@pytest.fixture
def recorded(shop, agents):
    agents.script(*STOCK)
    assert "1 written" in shop.cli("smoke_test", "--record").stderr
    return shop


def clone(project, env=""):
    """What another machine has: another folder, and neither the state nor the .env."""
    left_out = shutil.ignore_patterns(".env", ".foundry", "__pycache__")
    copy = Folder(shutil.copytree(project.root, project.root.parent / "other one", ignore=left_out))
    if env:
        copy.write(".env", env)
    return copy


def replay(project, status=0):
    return project.json("smoke_test", "--replay", status=status)["checks"][0]


class Clerk:
    """Orders, tracks the order and answers, each time with the number that the tools gave."""

    def name(self, deployment):
        return "clerk"

    async def respond(self, prompt):
        text = str(prompt.messages)
        numbers = re.findall(r"N-[0-9a-f]{8}", text)
        if prompt.format["type"] != "text":
            yield '{"reason": "It has the number.", "verdict": "pass"}'
        elif prompt.tools[0].name == "ask_shop" and not numbers:
            yield Call("ask_shop", {"question": "Order ink."})
            yield Call("ask_shop", {"question": "Order paper."})
        elif not numbers:
            yield Call("order", {"item": "pen"})
        elif prompt.tools[0].name != "ask_shop" and "On its way" not in text:
            yield Call("track", {"number": numbers[0]})
        else:
            yield f"Ordered: {', '.join(dict.fromkeys(numbers))}. You have waited 7 days."


def test_a_recording_reads_as_the_conversation(recorded):
    first, second = yaml.safe_load(recorded.read(FILE))["turns"]
    assert first["setup"]["instructions"] == "Help the user."
    assert first["setup"]["tool stock"] == "Count an item."
    assert first["messages"] == [{"user": "How many pens?"}]
    assert (second["continues"], "setup" in second) == (1, False)
    assert second["messages"][0]["result"] == '{"item":"pen","count":12}'
    assert second["answer"] == [{"text": "We have 12."}]


def test_it_replays_in_another_folder_and_says_so(recorded):
    other = clone(recorded)
    other.write(FILE, b"\xef\xbb\xbf" + other.read(FILE).replace("\n", "\r\n").encode())
    shown = other.cli("smoke_test", "--replay", "--junit", "j.xml").stdout
    for report in (shown, other.read("j.xml")):
        assert re.search(r"a recording of test-model on a chat server from \d{4}-\d\d-\d\d", report)


@pytest.mark.parametrize(
    ("file", "old", "new", "label"),
    [
        ("agents/shop.agent.md", "Help the", "Hinder the", "instructions"),
        ("agents/shop.agent.md", "tools:", "temperature: 0.25\ntools:", "temperature"),
        ("tools/shop.py", "Count an", "Weigh an", "tool stock"),
        ("tools/shop.py", "stock(item: str", "stock(item: str | int", "parameters of stock"),
        ("tools/shop.py", "12", "13", "message 2, result of stock"),
        ("tools/shop.py", "12", "1 / 0", "message 2, result of stock"),
        ("checks/shop.yaml", "pens", "nibs", "message 1, user"),
    ],
)
def test_a_change_is_a_miss_with_a_diff(recorded, file, old, new, label):
    other = clone(recorded)
    other.edit(file, old, new)
    check = replay(other, status=1)
    heading, what, *diff = check["detail"].splitlines()
    assert heading == f"replay_miss: The prompt (+) is not the one in {FILE} (-)."
    assert what == f"{label}:"
    assert len(diff) <= 2
    assert diff[-1].startswith("+ ")
    assert check["hint"].endswith("uv run scripts/smoke_test.py stock --record")


def test_another_model_in_the_agents_file_is_a_miss(recorded):
    other = clone(recorded, "FOUNDRY_EMULATOR_DEPLOYMENTS=large\n")
    other.edit("agents/shop.agent.md", "tools:", "model: large\ntools:")
    assert "model:\n- test-model\n+ large" in replay(other, status=1)["detail"]


@pytest.mark.slow
def test_recording_again_follows_a_change_of_model(recorded, agents):
    recorded.write(".env", recorded.read(".env") + "FOUNDRY_EMULATOR_DEPLOYMENTS=large\n")
    other = clone(recorded, recorded.read(".env"))
    other.edit("agents/shop.agent.md", "tools:", "model: large\ntools:")
    agents.script(*STOCK)
    assert "1 written" in other.cli("smoke_test", "--record").stderr
    replay(other)

    other.edit(".env", "#test-model", "#next-model")
    agents.emulator.deployments.append("next-model")
    agents.script(*STOCK)
    other.cli("smoke_test", "--record")
    assert replay(other)["models"][0].startswith("a recording of next-model on a chat server from")


def test_taking_the_model_out_of_the_agents_file_is_a_miss(shop, agents):
    shop.write(".env", shop.read(".env") + "FOUNDRY_EMULATOR_DEPLOYMENTS=large\n")
    shop.edit("agents/shop.agent.md", "tools:", "model: large\ntools:")
    agents.script(*STOCK)
    shop.cli("smoke_test", "--record")
    other = clone(shop)
    other.edit("agents/shop.agent.md", "model: large\n", "")
    assert "model:\n- large\n+ local-model" in replay(other, status=1)["detail"]


@pytest.mark.slow
def test_a_judge_that_only_env_names_is_replayed_without_it(shop, agents):
    shop.write(".env", shop.read(".env") + "FOUNDRY_JUDGE_MODEL_NAME=strict\n")
    shop.write("checks/shop.yaml", [CHECK | {"expect": {"judge": "It counts."}}])
    agents.script("12.", PASS)
    shop.cli("smoke_test", "--record")
    assert replay(clone(shop))["model_judged"]


def test_a_miss_fails_even_a_case_that_expects_it(shop):
    shop.write("checks/shop.yaml", [CHECK | {"expect": {"error": "replay_miss"}}])
    assert f"{FILE} is missing" in replay(shop, status=1)["detail"]


def test_a_missing_recording_is_not_among_the_models(recorded):
    recorded.write("checks/more.yaml", [CHECK | {"name": "more"}])
    missing, found = recorded.json("smoke_test", "--replay", status=1)["checks"]
    assert (missing["models"], missing["releases"]) == ([], [])
    assert found["models"][0].startswith("a recording of")
    assert (
        "Model: none answered." in recorded.cli("smoke_test", "more", "--replay", status=1).stdout
    )


@pytest.mark.slow
def test_a_damaged_recording_is_a_miss_and_is_recorded_again(recorded, agents):
    whole = recorded.read(FILE)
    for damaged in ("<<<<<<< HEAD\n" + whole, "", whole.replace("continues: 1", "continues: 9")):
        recorded.write(FILE, damaged.encode())
        assert "not a recording that can be read" in replay(recorded, status=1)["detail"]
    agents.script(*STOCK)
    recorded.cli("smoke_test", "--record")
    replay(recorded)


def test_recording_again_asks_only_what_changed(recorded, agents):
    recorded.write(FILE, re.sub("recorded: .*", "recorded: 2020-02-02", recorded.read(FILE)))
    before = recorded.read(FILE)
    agents.script()
    assert "1 unchanged" in recorded.cli("smoke_test", "--record").stderr
    assert recorded.read(FILE) == before

    other = clone(recorded, recorded.read(".env"))
    other.edit("tools/shop.py", '"count": 12', '"count": 12, "unit": "box"')
    agents.script("We have 12 boxes.")
    other.cli("smoke_test", "--record")
    first, second = yaml.safe_load(other.read(FILE))["turns"]
    assert first == yaml.safe_load(before)["turns"][0]
    assert second["answer"] == [{"text": "We have 12 boxes."}]


@pytest.mark.slow
def test_a_failed_recording_leaves_the_old_one(recorded, agents):
    before = Folder(recorded.root / "recordings").files()
    recorded.edit("checks/shop.yaml", '"12"', '"99"')
    assert f"delete {FILE}" in recorded.cli("smoke_test", "--record", status=1).stdout
    recorded.edit("agents/shop.agent.md", "Help", "Serve")
    agents.script("No idea.")
    assert "1 not recorded" in recorded.cli("smoke_test", "--record", status=1).stderr

    recorded.write("checks/shop.yaml", [CHECK | {"expect": {"error": "model_error"}}])
    os.environ["FOUNDRY_EMULATOR_MODEL_URL"] = closed_port_url()
    assert "The chat server" in recorded.cli("smoke_test", "--record", status=1).stdout
    assert Folder(recorded.root / "recordings").files() == before


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["shop", "desk"])
def test_what_varies_is_taken_from_this_run(shop, agents, agent):
    shop.agent("desk", "tools:", "  - agent: shop")
    case = {"name": "order", "agent": agent, "ask": "Order 7 pens."}
    case["expect"] = {"calls": ["order", "track"], "judge": "grounded"}
    case["varies"] = ["number", "queue", {"pattern": "T[0-9a-f]{6}"}]
    shop.write("evals/order.yaml", [case])
    agents.emulator.model = Clerk()
    shop.cli("eval", "--record", "--min-pass-rate", "1")
    assert "<varies: number>" in shop.read("recordings/evals/order.yaml")
    assert "1 unchanged" in shop.cli("eval", "--record").stderr

    other = clone(shop)
    os.environ["QUEUE"] = "1234"
    for _ in range(3):
        (result,) = other.json("eval", "--replay", "--min-pass-rate", "1")["cases"]
        (turn,) = result["attempts"][0]["turns"]
        assert other.read("tools/orders.txt").split()[-1] in turn["answer"]
        assert "7 days" in turn["answer"]
        assert turn["grades"][0]["model"].startswith("a recording of")

    other.write("evals/order.yaml", [case | {"varies": case["varies"][1:]}])
    assert "replay_miss" in other.cli("eval", "--replay", "--min-pass-rate", "0", status=1).stdout


def test_no_secret_and_no_path_is_recorded(shop, agents):
    case = {"ask": f"Is {SECRET} my key?", "expect": {"calls": ["where"], "answer": ["other one"]}}
    shop.write("checks/shop.yaml", [CHECK | case | {"expect": {"calls": ["where"]}}])
    agents.script(Call("where", {}), f"{SECRET} is in {shop.root}/tools/shop.py")
    shop.cli("smoke_test", "--record")
    assert SECRET not in shop.read(FILE)
    assert shop.root.parent.name not in shop.read(FILE)

    other = clone(shop, "SHOP_API_KEY=sk-another-key-42\n")
    other.write("checks/shop.yaml", [CHECK | case | {"ask": "Is sk-another-key-42 my key?"}])
    replay(other)


def test_windows_gives_the_same_prompt(tmp_path):
    def portable(root, text):
        definition = {"text": {"format": {"type": "text"}}}
        prompt = Prompt(definition, [{"role": "user", "content": text}], [])
        return PortablePrompt(prompt, root, Masker()).messages

    here = f'{tmp_path.as_posix()}/a/b.py\n{{"p": "{tmp_path.as_posix()}/c"}} 127.0.0.1:20001'
    there = 'C:\\My shop\\a\\b.py\r\n{"p": "C:\\\\My shop\\\\c"} 127.0.0.1:29999'
    assert portable(PureWindowsPath(r"C:\My shop"), there) == portable(tmp_path, here)
    assert tmp_path.name not in str(portable(tmp_path, here))


@pytest.mark.slow
def test_an_eval_keeps_wrong_answers_and_its_rows_may_move(shop, agents):
    shop.write("evals/my rows.csv", "question,contains\nIs it red?,yes\nIs it blue?,yes\n")
    agents.script("Yes.", Refusal("Not telling."))
    shop.cli("eval", "--record", "--jobs", "1")
    shop.write("evals/my rows.csv", "question,contains\n\nIs it blue?,yes\nIs it red?,yes\n")
    report = shop.json("eval", "--replay", "--markdown", "a.md", "--html", "a.html")
    assert [case["status"] for case in report["cases"]] == ["failed", "passed"]
    assert "a recording of test-model" in shop.read("a.md")
    assert "a recording of test-model" in shop.read("a.html")

    shop.edit("evals/my rows.csv", "red", "green")
    missed = shop.json("eval", "--replay", "--agent", "shop", status=1)["cases"][1]
    assert re.search(r"- Is it (red|blue)\?\n\+ Is it green\?", missed["detail"])
    agents.script("Yes.")
    command = shlex.split(missed["hint"].partition("uv run agents")[2])
    assert "1 unchanged, 1 written" in shop.cli(*command).stderr
    unused = [note for note in shop.json("check")["notes"] if "no case uses" in note]
    assert [note.rpartition("-")[0] for note in unused] == ["recordings/evals/is-it-red"]


def test_rows_that_differ_only_in_the_callers_groups_have_a_file_each(shop, agents):
    shop.agent("shop", "for: [staff]", "tools: []")
    asked = {"agent": "shop", "ask": "Hello"}
    rows = [
        asked | {"caller": {"id": "ada", "groups": ["staff"]}, "expect": {"answer": "Hi"}},
        asked | {"caller": "ada", "expect": {"error": "not_allowed"}},
    ]
    shop.write("evals/rows.jsonl", "\n".join(map(json.dumps, rows)))
    agents.script("Hi.")
    shop.cli("eval", "--record", "--jobs", "1")
    shop.cli("eval", "--replay", "--min-pass-rate", "1")


@pytest.mark.slow
def test_a_managers_approval_replays_and_no_token_is_recorded(shop, agents):
    token = "ada-0123456789-ada"
    shop.write("tools/pay.py", f"def pay() -> str:\n    return 'Paid with {token}.'\n")
    shop.agent("shop", "tools:", "  - function: tools.pay:pay", "    approval: {by: managers}")
    turns = [
        {"ask": f"Pay, with {token}.", "approve": True, "expect": {"waits": "managers"}},
        {"ask": "Pay again.", "expect": {"waits": "managers"}},
        {"ask": "Is it done?", "expect": {"answer": "Not yet"}},
    ]
    case = {"name": "stock", "agent": "shop", "caller": {"id": "ada", "token": token}}
    shop.write("checks/shop.yaml", [case | {"turns": turns}])
    agents.script(Call("pay", {}), "Paid.", Call("pay", {}), "Not yet.")
    shop.cli("smoke_test", "--record")
    assert token not in shop.read(FILE), shop.read(FILE)
    replay(clone(shop))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("smoke_test --record", "--record needs a real model"),
        ("smoke_test --record --replay", "either --record or --replay"),
        ("smoke_test --replay --repeat 2", "Leave out --repeat"),
        ("eval --replay --against large", "--against"),
    ],
)
def test_what_makes_no_sense_is_refused(shop, command, message):
    shop.write(".env", LOCAL_ENV)
    assert message in shop.cli(*command.split(), status=2).stderr


def test_a_pattern_that_is_none_is_an_error(shop):
    shop.write("checks/shop.yaml", [CHECK | {"varies": {"pattern": "(a"}}])
    assert "not a regular expression" in shop.cli("check", status=2).stdout


@pytest.fixture
def on_foundry(shop, agents, monkeypatch):
    """The project is on Azure, and what is sent there goes to the second emulator."""
    seen = []

    class Identity:
        async def get_token(self, *scopes, **options):
            assert scopes == ("https://ai.azure.com/.default",)
            if os.environ.get("SIGNED_OUT"):
                raise ClientAuthenticationError("Please run azd auth login.")
            return AccessToken("fixed-token", 2**40)

    class ToLoopback(httpx2.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            seen.append((str(request.url), request.headers["authorization"]))
            request.url = httpx2.URL(agents.server.url + request.url.path)
            request.headers["host"] = request.url.netloc.decode()
            return await super().handle_async_request(request)

    def client(url, timeout, headers):
        return httpx2.AsyncClient(headers=headers, transport=ToLoopback(), trust_env=False)

    monkeypatch.setattr("foundry_agents.client.local.credential", lambda settings: Identity())
    monkeypatch.setattr("foundry_emulator.models.deployment.http_client", client)
    endpoint = "https://shop.services.ai.azure.com/api/projects/local"
    shop.write(".env", LOCAL_ENV.replace("=local", f"={endpoint}"))
    yield shop
    assert set(seen) <= {(f"{endpoint}/openai/v1/responses", "Bearer fixed-token")}


def test_the_projects_deployment_is_recorded_with_a_sign_in(on_foundry, agents):
    assert (
        "leave out --local" in on_foundry.cli("smoke_test", "--record", "--local", status=2).stderr
    )
    model = agents.script(*STOCK)
    agents.faults.inject("rate_limit", retry_after=0)
    on_foundry.cli("smoke_test", "--record")
    assert model.prompts[1].instructions == "Help the user."
    assert model.prompts[1].messages[-1]["content"] == '{"item":"pen","count":12}'
    assert "fixed-token" not in on_foundry.read(FILE)
    assert replay(on_foundry)["models"][0].startswith("a recording of test-model on Foundry")


def test_the_content_filters_verdict_is_recorded(on_foundry, agents):
    on_foundry.write("checks/shop.yaml", [CHECK | {"expect": {"error": "content_filter"}}])
    agents.faults.inject("content_filter")
    on_foundry.cli("smoke_test", "--record")
    replay(on_foundry)


def test_recording_says_when_nobody_is_signed_in(on_foundry):
    os.environ["SIGNED_OUT"] = "yes"
    assert "not_signed_in" in on_foundry.cli("smoke_test", "--record", status=1).stdout


@pytest.mark.slow
def test_the_samples_replay_together_or_alone(samples, monkeypatch):
    monkeypatch.setattr("foundry_emulator.emulator.ChatModel", lambda url, key: StandIn())
    samples.write(".env", f"{LOCAL_ENV}FOUNDRY_EMULATOR_MODEL_URL=http://127.0.0.1:1/v1\n")
    samples.cli("smoke_test", "--record")
    other = clone(samples)
    for path in other.root.rglob("*"):
        if path.suffix in (".csv", ".html", ".json", ".md", ".py", ".yaml"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    other.cli("smoke_test", "--replay", "file-search")
    other.cli("smoke_test", "--replay")
    assert not [note for note in other.json("check")["notes"] if "recording" in note]


@pytest.mark.slow
def test_other_documents_on_this_machine_do_not_change_a_search(shop, agents):
    for name, text in {"a": "Pens.", "b": "Ink.", "c": "Paper.", "d": "Glue."}.items():
        shop.write(f"faq/{name}.md", text)
    for number in range(20):
        shop.write(f"notes/{number}.md", "Ink.")
    shop.agent("shop", "tools: [file_search: faq]")
    shop.agent("notes", "tools: [file_search: notes]")
    shop.write("checks/shop.yaml", [CHECK | {"expect": {"calls": ["file_search"]}}])
    agents.script(Call("file_search", {"query": "pens ink"}), "Both.")
    shop.cli("smoke_test", "--record")

    other = clone(shop)
    other.cli("ask", "notes", "Is there ink?", "--local")
    replay(other)
    other.edit("faq/a.md", "Pens.", "Pens, in blue.")
    assert "result of file_search" in replay(other, status=1)["detail"]


def test_line_endings_do_not_change_a_search(shop, agents):
    lines = "".join(f"Pen {number} is in stock.\n" for number in range(400))
    shop.write("faq/pens.md", lines.replace("\n", "\r\n").encode())
    shop.agent("shop", "tools: [file_search: faq]")
    shop.write("checks/shop.yaml", [CHECK | {"expect": {"calls": ["file_search"]}}])
    agents.script(Call("file_search", {"query": "pen"}), "Many.")
    shop.cli("smoke_test", "--record")
    other = clone(shop)
    other.write("faq/pens.md", lines.encode())
    replay(other)


def test_a_test_replays_a_check_whose_judge_saw_the_passages(shop, agents):
    shop.write("faq/a.md", "We have 12 pens.")
    shop.agent("shop", "tools: [file_search: faq]")
    shop.write("checks/shop.yaml", [CHECK | {"expect": {"judge": "grounded"}}])
    agents.script(Call("file_search", {"query": "pens"}), "12.", PASS)
    shop.cli("smoke_test", "--record")

    async def check():
        async with agents.session() as foundry:
            return await run_case(foundry, load_cases(shop.root)[0], agents.emulator)

    result = asyncio.run(check())
    assert result.status == "passed", result.detail


@pytest.mark.slow
def test_pytest_records_and_replays(shop, agents):
    test = """
        import pytest

        from foundry_agents.checks.cases import load_cases
        from foundry_agents.checks.runner import run_case

        @pytest.mark.recorded(varies=["count"])
        def test_pens(agents):
            assert "12" in agents.ask("shop", "How many pens?").text

        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio"])
        async def test_check(agents, anyio_backend):
            async with agents.session() as foundry:
                check = await run_case(foundry, load_cases(agents.root)[0], agents.emulator)
            assert check.status == "passed"
            assert check.models[0].startswith("a recording of")
    """
    shop.write("tests/test_shop.py", test)
    command = [sys.executable, "-m", "pytest", "-p", "foundry_agents.testing", "-q"]
    command += ["--disable-plugin-autoload", "-p", "anyio"]
    agents.script(*STOCK, STOCK[0], "None.", *STOCK)
    shop.cli("smoke_test", "--record")
    shop.run(*command, "--record", status=1)
    assert not (shop.root / "recordings/tests").exists()
    shop.run(*command, "--record")

    other = clone(shop)
    assert "2 passed" in other.run(*command).stdout
    assert other.json("check")["notes"] == []
    other.edit(
        "tests/test_shop.py", 'assert "12" in agents.ask("shop", "How', 'agents.ask("shop", "So'
    )
    shown = other.run(*command, status=1).stdout
    assert "+ So many pens?" in shown
    assert "uv run pytest tests/test_shop.py::test_pens --record" in shown
    other.edit("tests/test_shop.py", "test_pens", "test_nibs")
    assert other.json("check")["notes"][0].startswith("recordings/tests/test_pens-")


TEXTS = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\n\r\t :#-\x85\u2028"))


@given(texts=st.lists(TEXTS, min_size=1, max_size=3))
def test_any_text_is_read_back_as_it_was_written(tmp_path_factory, texts):
    file = RecordingFile(tmp_path_factory.getbasetemp(), "recordings/a.yaml", texts[0])
    turns = [
        Turn(
            model="m",
            deployment="d",
            recorded=date(2020, 2, 2),
            setup={"instructions": texts[0]},
            messages=[{"user": text} for text in texts[: number + 1]],
            answer=[{"text": texts[number]}],
        )
        for number in range(len(texts))
    ]
    file.write(turns)
    assert file.read() == turns


@given(st.lists(TEXTS | st.sampled_from(["a b", "a-b", "a/b", "con", "../a"]), unique_by=str.lower))
def test_each_case_has_a_plain_file_name_of_its_own(names):
    stems = {stem(name) for name in names}
    assert len(stems) == len(names)
    assert all(re.fullmatch(r"[a-z0-9_][a-z0-9_-]{0,60}", one) and one != "con" for one in stems)
