"""The entries `code_interpreter`, `web_search`, `ai_search` and `raw`."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from foundry_agents.errors import NotSetUpError, ProjectError
from foundry_agents.project import Project
from foundry_agents.settings import read_settings
from foundry_agents.testing import Call
from foundry_agents.tools.raw import RawTool
from foundry_emulator import Server
from support.projects import reference
from weather_api.app import app as weather


def load(project, *entries):
    project.agent("a", "tools:", *(f"  {line}" for line in entries))
    return Project(project.root).agent("a")


def definitions(project, *entries, on_azure=False):
    async def connection_id(name):
        return f"/connections/{name}"

    (tool,) = load(project, *entries).tools
    settings = read_settings(project.root)
    resources = SimpleNamespace(settings=settings, on_azure=on_azure, connection_id=connection_id)
    return asyncio.run(tool.definitions(resources))


def test_code_runs_over_folders_and_its_file_is_saved_beside_the_users(project, agents, tmp_path):
    project.write("data/a/one.csv", "n\n1\n2\n")
    project.write("data/a/old.csv", "n\n100\n")
    project.write("data/b/two.csv", "m\n5\n")
    load(project, "- {code_interpreter: data/a, exclude: old.csv}", "- code_interpreter: data/b")
    (tmp_path / "summary.md").write_text("Mine.")
    events = []
    result = agents.ask("a", "Totals?", save=tmp_path, on_event=events.append)

    assert "\none.csv:\n- rows: 2\n- total n: 3" in result.text
    assert "total m: 5" in result.text
    assert "100" not in result.text
    (call,) = result.tool_calls
    assert (call.kind, call.failed) == ("code_interpreter", False)
    assert "import csv" in call.arguments["code"]
    assert [e.type for e in events if e.type.startswith("tool")] == [
        "tool_started",
        "tool_finished",
    ]
    assert (tmp_path / "summary.md").read_text() == "Mine."
    assert "total n: 3" in (tmp_path / result.files[0].path).read_text()
    assert not result.may_have_changed


@pytest.mark.slow
def test_a_rollback_brings_back_the_data(wired, agents):
    wired.agent("a", "tools: [code_interpreter: data]")
    for number in (1, 2):
        wired.write("data/one.csv", f"n\n{number}\n")
        wired.cli("apply", "--yes")
    assert "total n: 2" in wired.json("ask", "a", "Total?", "--released")["text"]
    wired.cli("rollback", "--yes")
    assert "total n: 1" in wired.json("ask", "a", "Total?", "--released")["text"]


@pytest.mark.parametrize(
    "written",
    ["[a.test, b.test]", "a.test, B.test", '["https://A.test/", "*.b.test", a.test]'],
)
def test_domains_as_people_write_them(project, written):
    (sent,) = definitions(project, f"- web_search: {written}")
    assert sent == {"type": "web_search", "filters": {"allowed_domains": ["a.test", "b.test"]}}


def test_web_search_shows_its_query_and_cites_the_page(project, agents):
    project.write("offline/web/a.test/hats.md", "# Hats\n\nA hat costs 9.")
    load(project, "- web_search")
    result = agents.ask("a", "What does a hat cost?")
    assert result.tool_calls[0].arguments["query"] == "What does a hat cost?"
    assert [(c.url, c.title) for c in result.citations] == [("https://a.test/hats", "Hats")]


def test_ai_search_shows_its_documents_and_cites_each_by_title(project, agents):
    documents = [{"id": name, "title": name, "content": "A hat."} for name in ("Red", "Blue")]
    project.write("offline/search/search/hats.json", {"value": documents})
    load(project, "- ai_search: hats")
    agents.script(Call("azure_ai_search", {"query": "hat"}), "Red[doc1] and blue[doc2].")
    result = agents.ask("a", "Hats?")
    (call,) = result.tool_calls
    assert (call.name, call.arguments) == ("ai_search", {"query": "hat"})
    assert [document["id"] for document in call.output] == ["Red", "Blue"]
    assert result.text == "Red and blue."
    assert [citation.title for citation in result.citations] == ["Red", "Blue"]


def test_the_options_of_an_index_are_sent(project):
    project.write(".env", "INDEX=Hats\n")
    entry = "- {ai_search: $INDEX, connection: c, query_type: Semantic, top_k: 2, filter: a gt 1}"
    (index,) = definitions(project, entry)[0]["azure_ai_search"]["indexes"]
    assert index == {
        "project_connection_id": "/connections/c",
        "index_name": "hats",
        "query_type": "semantic",
        "top_k": 2,
        "filter": "a gt 1",
    }


@pytest.mark.parametrize("entry", ["- web_search: all", "- ai_search: hats"])
def test_an_opt_in_tool_is_not_sent_to_azure_until_it_is_turned_on(project, entry):
    lines = (entry, "  opt_in: $USE_IT")
    assert definitions(project, *lines)
    for off in ("", "USE_IT=", "USE_IT=False", "USE_IT=0"):
        project.write(".env", off)
        with pytest.raises(NotSetUpError, match="set USE_IT=true"):
            definitions(project, *lines, on_azure=True)
    project.write(".env", "USE_IT=perhaps")
    with pytest.raises(ProjectError, match="must be true or false"):
        definitions(project, *lines, on_azure=True)
    project.write(".env", 'use_it="True"')
    assert definitions(project, *lines, on_azure=True)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["- code_interpreter: nowhere"], "does not exist"),
        (["- {code_interpreter: null, exclude: a}"], "needs a folder"),
        (["- web_search:", "  # - a.test"], "list from 1 to 100 domains"),
        (["- web_search: []"], "list from 1 to 100 domains"),
        (['- web_search: ""'], "list from 1 to 100 domains"),
        (["- web_search: a.test/docs"], "not a domain"),
        (["- web_search: a.test", "- web_search"], "one web search"),
        (["- {web_search: a.test, opt_in: a b}"], "names a setting"),
        (["- {web_search: a.test, opt_in: true}"], "opt_in"),
        (["- ai_search"], "needs a value"),
        (["- ai_search: a", "- ai_search: b"], "one index"),
        (["- raw"], "raw"),
        (["- raw: {name: a}"], "needs its `type`"),
        (["- raw: {type: function}"], "nothing would run"),
        (["- raw: {type: mcp}"], "cannot wait for a person"),
    ],
)
def test_a_faulty_entry_is_named_with_its_line(project, entries, message):
    with pytest.raises(ProjectError, match=rf"agents/a.agent.md:\d.*{message}"):
        load(project, *entries)


def test_a_raw_tool_is_sent_as_written(project):
    tool = {"type": "a2a", "a2a_version": "1.0", "Inner": {"count": 5, "on": True, "at": "$HOME"}}
    assert definitions(project, f"- raw: {json.dumps(tool)}") == [tool]


def test_a_raw_tool_runs_and_counts_as_a_change(project, agents):
    with Server(weather) as server:
        tool = {"type": "mcp", "server_label": "w", "server_url": f"{server.url}/mcp"}
        load(project, f"- raw: {json.dumps(tool | {'require_approval': 'never'})}")
        result = agents.ask("a", "Which city is the warmest?")
    (call,) = result.tool_calls
    assert (call.kind, call.name, call.output["city"]) == ("raw", "warmest_city", "New York")
    assert result.may_have_changed


def test_the_emulator_names_the_raw_tool_that_it_lacks(project, agents):
    load(project, "- raw: {type: bing_grounding}")
    assert "does not support the tool bing_grounding" in agents.ask("a", "Go").last_error.message


def test_a_recorded_pair_of_items_is_one_raw_call():
    recording = json.loads((reference("recordings-2") / "ai_search.json").read_text("utf-8"))
    call, output, _ = recording["exchanges"][1]["response"]["output"]
    started = RawTool({}).read(call, done=True)
    ended = RawTool({}).read(output, done=True)
    assert (started.id, started.name, started.finished) == (ended.id, "azure_ai_search", False)
    assert "sleeping bag" in started.arguments["query"]
    assert ended.finished
    assert ended.output["documents"][0]["title"] == "product_info_7.md"
