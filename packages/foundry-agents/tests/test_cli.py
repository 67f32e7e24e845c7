"""The commands, on the samples."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from foundry_emulator import Call, Emulator
from support.projects import AGENTS, REPO, Folder
from support.servers import closed_port_url

CHILD = """
    import subprocess, sys

    def get() -> int:
        return subprocess.call([sys.executable, "-c", "print(1)"])
"""


@pytest.mark.slow
def test_a_child_process_stays_out_of_json(project):
    project.write("tools/child.py", CHILD)
    project.agent("a", "tools: [function: 'tools.child:get']")
    result = json.loads(project.run(*AGENTS, "ask", "a", "Go", "--json").stdout)
    assert result["tool_calls"][0]["output"] == 0
    assert project.json("ask", "a", "too", "many", status=2)["last_error"]["code"] == "bad_usage"


@pytest.mark.slow
def test_later_commands_reuse_everything(samples):
    def ask(*arguments):
        return json.loads(samples.run(*AGENTS, "ask", "tourist", *arguments, "--json").stdout)

    first = ask("Will I need a jacket in London?")
    assert first.keys() >= {"target", "status", "text", "output", "tool_calls", "citations"}
    assert first.keys() >= {"usage", "last_error"}
    assert first["model"] == "stand-in"
    assert first["text"].startswith("(stand-in model)")
    second = ask("And in Tokyo?", "--conversation", first["conversation_id"])
    assert second["tool_calls"][-1]["arguments"] == {"location": "Tokyo"}
    assert second["citations"] == [{"file": "knowledge/cities/tokyo.md"}]

    state = Emulator(samples.root / ".foundry", {}).store
    assert state.agents.count() == 1
    (sandbox,) = state.agents.all()
    assert state.versions(sandbox["name"]).count() == 1
    assert state.files.count() == 3


def test_a_question_takes_at_most_five_requests_and_one_a_round(samples, agents):
    for agent, expected in (("tourist", 5), ("umbrella", 4 + 1)):
        agents.ask(agent, "Do I need a jacket in London?")
        agents.emulator.requests.clear()
        assert agents.ask(agent, "Do I need a jacket in London?").status == "completed"
        assert len(agents.emulator.requests) == expected


@pytest.mark.slow
@pytest.mark.parametrize("command", ["--help", "list", "check"])
def test_offline_commands_do_not_load_the_sdk(samples, command):
    imported = samples.run(AGENTS[0], "-X", "importtime", *AGENTS[1:], command).stderr
    assert "foundry_agents.cli" in imported
    assert " azure" not in imported
    assert " openai" not in imported


def test_list_shows_the_names_that_a_check_must_spell(samples):
    samples.edit("agents/tourist.agent.md", "description:", "name: Tourist guide\ndescription:")
    listed = {agent["name"]: agent for agent in samples.json("list")}
    assert listed["tourist"]["display_name"] == "Tourist guide"
    assert set(listed["tourist"]["tools"]) == {"file_search", "openapi"}
    assert set(listed["tourist"]["tool_names"]) == {"file_search", "weather_get_weather"}
    assert listed["concierge"]["tool_names"] == ["weather_*"]

    samples.edit("agents/umbrella.agent.md", "fetch_weather", "fetch_wether")
    shown = samples.cli("list", status=2)
    assert "(Tourist guide) Suggests" in shown.stdout
    assert "Tools: load_skill, read_skill_resource" in shown.stdout
    assert "\numbrella " in shown.stdout
    assert "fetch_wether" in shown.stderr


def test_bad_usage_exits_2_with_one_json_value(samples):
    misspelt = samples.json("ask", "umbrela", "Hi", status=2)
    assert "Did you mean 'umbrella'" in misspelt["last_error"]["message"]
    assert "valid text" in samples.cli("ask", "umbrella", " ", status=2).stderr
    go_on = ("ask", "umbrella", "Hi", "--conversation")
    assert "conv_" in samples.cli(*go_on, "../x", status=2).stderr
    assert samples.json(*go_on, "conv_" + "0" * 50, status=1)["status"] == "failed"

    (samples.root / ".env").unlink()
    unset = samples.cli("ask", "umbrella", "Hi", status=2)
    assert "FOUNDRY_PROJECT_ENDPOINT is not set" in unset.stderr
    assert samples.json("ask", "umbrella", "Hi", "--local")["target"] == "local"


def test_the_local_flag_sets_azure_aside(samples):
    azure = "FOUNDRY_PROJECT_ENDPOINT=https://a.services.ai.azure.com/api/projects/p\n"
    samples.write(".env", f"{azure}WEATHER_API_URL=https://weather.azurewebsites.net")
    result = samples.json("ask", "forecaster", "Is it wet in Tokyo?", "--local")
    assert result["tool_calls"][0]["output"]["umbrella_needed"]


def test_approvals_gives_each_decider_a_command_that_works(wired, agents):
    wired.write("tools/shop.py", "".join(f"def {name}(): return 1\n" for name in "abc"))
    wired.agent(
        "buyer",
        "for: [staff]",
        "tools:",
        "  - {function: 'tools.shop:a', approval: {by: managers}}",
        "  - {function: 'tools.shop:b', approval: {by: finance}}",
        "  - {function: 'tools.shop:c', approval: always}",
    )
    agents.script([Call("a"), Call("b"), Call("c")], "Done.")
    wired.cli("ask", "buyer", "Order it", "--caller", "ada", "--group", "staff", status=3)

    shown = wired.cli("approvals").stdout.splitlines()
    commands = [line.removeprefix("uv run agents ") for line in shown if line.startswith("uv run")]
    assert len(commands) == 3
    for command in commands:
        wired.cli(*shlex.split(command.replace("YOUR_ID", "mia")))
    ran = [entry for entry in wired.json("audit")["entries"] if entry["event"] == "ran"]
    assert {entry["name"]: entry["by"] for entry in ran} == {"a": "mia", "b": "mia", "c": "ada"}


def test_a_proxy_is_not_used_for_loopback(samples):
    os.environ.update(dict.fromkeys(["HTTP_PROXY", "http_proxy", "ALL_PROXY"], closed_port_url()))
    os.environ.update(NO_PROXY="", no_proxy="")
    assert "3 of 3 passed" in samples.cli("smoke_test", "function", "openapi", "mcp").stdout


def test_an_unknown_user_fails_the_pipeline(samples):
    steps = ("user-info", "city-info", "weather-info", "summary")
    result = samples.json("pipeline", "Plan a day for Zed", *steps, status=1)
    assert result["status"] == "failed"
    assert result["output"] is None
    assert "no evidence for user_id" in result["steps"][-1]["last_error"]["message"]


def test_chat_keeps_one_conversation(samples):
    typed = "Rain in London?\n\nAnd in Tokyo?\nexit\nRain in New York?\n"
    shown = samples.cli("chat", "umbrella", input=typed).stdout
    assert "11°C" in shown
    assert "22°C" in shown
    assert "25°C" not in shown
    assert shown.count("conv_") == 1


@pytest.mark.slow
def test_piped_questions_are_utf_8_on_every_system(wired, agents):
    wired.agent("a")
    model = agents.script("Yes.")
    as_on_windows = {"PYTHONIOENCODING": "cp1252"}
    wired.run(*AGENTS, "chat", "a", input="\ufeffIs Łódź open?\r\n", env=as_on_windows)
    assert model.prompts[0].messages[-1]["content"] == "Is Łódź open?"


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_calls_and_text_as_they_happen(samples):
    ours, theirs = os.openpty()
    command = [*AGENTS, "ask", "umbrella", "Rain in Tokyo?"]
    subprocess.run(command, cwd=samples.root, stdout=theirs, check=True)
    shown = os.read(ours, 65536).decode()
    assert "\x1b[36m-> fetch_weather" in shown
    assert shown.index("-> fetch_weather") < shown.index("<- ") < shown.index("(stand-in")


def test_new_writes_an_agent_that_passes_and_overwrites_nothing(project):
    project.write("checks/help.yaml", "# mine\n")
    assert "smoke_test.py help-2" in project.cli("new", "help").stdout
    assert project.json("smoke_test")["checks"][0]["status"] == "passed"
    before = project.read("agents/help.agent.md")
    for name in ("help", "HELP", "../x", "a_b"):
        project.cli("new", name, status=2)
    assert project.read("agents/help.agent.md") == before
    assert project.read("checks/help.yaml") == "# mine\n"
    project.edit("agents/help.agent.md", "7:45", "9:00")
    project.cli("smoke_test", status=1)


@pytest.mark.slow
def test_a_script_finds_its_project_from_elsewhere(samples, tmp_path):
    shutil.copytree(REPO / "scripts", samples.root / "scripts")
    script = samples.root / "scripts/smoke_test.py"
    assert "1 of 1 passed" in Folder(tmp_path).run(sys.executable, script, "skill").stdout
