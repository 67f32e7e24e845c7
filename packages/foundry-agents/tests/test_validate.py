"""`agents check`."""

import re

import pytest

from support.servers import document, operation


def errors(project):
    return project.json("check", status=2)["faults"]


def test_the_samples_have_no_errors(samples):
    found = samples.json("check")
    assert found["faults"] == []
    assert not any(".funcignore" in note or "not set" in note for note in found["notes"])


def test_check_names_every_setting_that_a_tool_lacks(project):
    project.write("api.json", document({"/a": {"get": operation("a")}}))
    project.write("mcp.json", {"servers": {"desk": {"url": "$DESK", "auth": {"scope": "$SCOPE"}}}})
    project.agent("reader", "tools: [{openapi: api.json, server: $SHOP}, mcp: desk]")
    keys = "called_by: app, server: $SHOP/v2, headers: {X-Key: $KEY, X-Tag: '${TAG:-a}'}"
    project.agent("clerk", f"tools: [{{openapi: api.json, {keys}}}]")

    def unset():
        notes = "\n".join(project.json("check")["notes"])
        return re.findall(r"(\w+) cannot run yet: .* (\w+) is not set", notes)

    of_reader = [("reader", "DESK"), ("reader", "SCOPE"), ("reader", "SHOP")]
    assert unset() == [("clerk", "SHOP"), ("clerk", "KEY"), *of_reader]
    offline = '[tool.foundry.local-settings]\nSHOP = "https://shop.test"\nSCOPE = "a"'
    project.write("pyproject.toml", project.read("pyproject.toml") + offline)
    project.write(".env", project.read(".env") + "KEY=abc\nDESK=https://desk.test")
    assert unset() == []
    project.edit(".env", "=local", "=https://a.services.ai.azure.com/api/projects/p")
    assert {name for _, name in unset()} == {"SHOP", "SCOPE"}


def test_check_loads_local_apps(samples):
    samples.edit("pyproject.toml", "weather_api.app:app", "weather_api.ap:app")
    assert "local app WEATHER_API_URL: cannot import" in samples.cli("check", status=2).stdout


@pytest.mark.parametrize(
    ("tool", "needed"),
    [("file_search: docs/faq", "docs/faq/"), ("function: 'docs.shop:find'", "docs/shop.py")],
)
def test_check_names_what_the_function_app_would_lack(project, tool, needed):
    project.write("docs/faq/a.md", "Open at nine.")
    project.write("docs/shop.py", "def find() -> int:\n    return 1")
    project.agent("help", f"tools: [{tool}]")
    assert project.json("check")["notes"] == []
    project.write(".funcignore", "# not deployed\r\n/docs\r\n")
    (note,) = project.json("check")["notes"]
    assert f"needs {needed}, which .funcignore leaves out" in note


def test_check_names_a_file_in_checks_that_nothing_reads(project):
    project.agent("help")
    project.write("checks/mine.xlsx", b"PK")
    project.write("checks/README.md", "Ours.")
    project.write("checks/ticket.txt", "QX-1")
    case = {"name": "a", "agent": "help", "ask": "Hi", "expect": {"answer": "x"}}
    project.write("checks/a.yaml", [case | {"attach": "checks/ticket.txt"}])
    (note,) = project.json("check")["notes"]
    assert note.startswith("checks/mine.xlsx: not read")


@pytest.mark.parametrize("folder", ["checks", "evals"])
def test_a_case_names_only_tools_and_files_that_exist(samples, folder):
    def case(name, agent, **keys):
        return {"name": name, "agent": agent, "ask": "Hi", "expect": {"answer": "x"}} | keys

    cases = [
        case("a", "umbrella", expect={"calls": ["fetch_wether"]}),
        case("b", "umbrella", expect={"not_calls": ["delete_all"]}),
        case("c", "concierge", expect={"calls": ["weather_any", "other_any"]}),
        case("d", "umbrella", attach="missing.png"),
    ]
    samples.write(f"{folder}/mine.yaml", cases)
    wrong_name, unwanted, other_server, attachment = errors(samples)
    assert wrong_name.startswith(f"{folder}/mine.yaml:2: umbrella has no tool 'fetch_wether'")
    assert "Did you mean 'fetch_weather'" in wrong_name
    assert "no tool 'delete_all'" in unwanted
    assert "no tool 'other_any'" in other_server
    assert "missing.png does not exist" in attachment


@pytest.mark.parametrize("blank", ["", "''", "[' ']"])
def test_a_blank_expectation_is_called_blank(project, blank):
    project.agent("help")
    project.write("checks/a.yaml", f"name: a\nagent: help\nask: Hi\nexpect:\n  answer: {blank}")
    assert errors(project) == ["checks/a.yaml:5: answer: this is blank. Fill it in, or remove it."]
    assert "1 error in a project of 1 agent." in project.cli("check", status=2).stdout


def test_help_cuts_no_summary_short(project):
    assert "..." not in project.cli("--help").stdout.partition("Commands:")[2]


def test_check_says_what_was_left_out(project):
    responses = {"responses": {"200": {"description": "Done"}}}
    operations = {
        "get": {"operationId": "list_orders", **responses},
        "delete": {"operationId": "delete_orders", **responses},
    }
    info = {"title": "Shop", "version": "1"}
    project.write("api.json", {"openapi": "3.0.3", "info": info, "paths": {"/orders": operations}})
    project.write("knowledge/a.md", "Open at nine.")
    project.write("knowledge/logo.png", b"\x89PNG")
    api = "  - {openapi: api.json, server: '$SHOP_URL'}"
    project.agent("help", "tools:", "  - file_search: knowledge", api)
    notes = "\n".join(project.json("check")["notes"])
    assert "delete_orders" in notes
    assert "skipped 1 picture" in notes
    assert "Note: help: " in project.cli("check").stdout
