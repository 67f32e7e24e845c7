"""A project's settings, and what they may do to the process."""

import logging
import os
import threading

import pytest

from foundry_agents import Foundry, ProjectError, web
from foundry_agents.project import Project
from foundry_agents.settings import read_settings
from foundry_agents.testing import Call
from support.projects import AGENTS, LOCAL_ENV, Folder


@pytest.fixture
def team(wired):
    wired.agent("plain", "tools: []")
    return wired


@pytest.mark.anyio
async def test_projects_do_not_share_their_env_values(tmp_path):
    code = "import os\ndef get_colour() -> str:\n    return os.environ.get('COLOUR', 'none')"
    roots = []
    for name, line in (("red", "COLOUR=red"), ("blue", "COLOUR=blue"), ("none", "")):
        folder = Folder(tmp_path / name)
        folder.write("pyproject.toml", f'[project]\nname = "{name}"')
        folder.write(".env", LOCAL_ENV + line)
        folder.write("tools/paint.py", code)
        folder.agent("a", "tools: [function: 'tools.paint:get_colour']")
        roots.append(folder.root)
    for foundry in [Foundry(root) for root in roots]:
        async with foundry:
            result = await foundry.ask("a", "Which colour?")
        assert result.tool_calls[0].output == foundry.project.slug
    async with Foundry(roots[0]):
        with pytest.raises(ProjectError, match="COLOUR"):
            await Foundry(roots[1]).__aenter__()
        assert os.environ["COLOUR"] == "red"


def test_making_a_foundry_changes_nothing_in_the_process(samples):
    samples.write(".env", LOCAL_ENV + "COLOUR=red")
    before = dict(os.environ), threading.active_count()
    assert Foundry(samples.root).settings.get("WEATHER_API_URL") == ""
    assert (dict(os.environ), threading.active_count()) == before


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("project = 1", "project must be a table"),
        ("[project]\nname = 7", "needs a name as text"),
        ("[project]", "needs a name as text"),
        ("tool = []\n[project]\nname = 'a'", "tool must be a table"),
        ("[project]\nname = 'a'\n[tool.foundry]\nlocal-apps = 'x'", "local-apps must be a table"),
        ("[project]\nname = 'a'\n[tool.foundry.local-apps]\nX = 1", "X under"),
        ("[project]\nname = 'a'\n[tool.foundry.local-settings]\nX = true", "X under"),
        ("[project]\nname = 'a'\n[tool.foundry.local_apps]", "Did you mean 'local-apps'?"),
    ],
)
def test_a_wrong_key_or_type_in_pyproject_is_named(project, text, said):
    project.write("pyproject.toml", text)
    (line,) = project.cli("list", status=2).stderr.splitlines()
    assert said in line


def test_a_project_without_a_name_is_refused(project):
    (project.root / "pyproject.toml").unlink()
    with pytest.raises(ProjectError, match=r"no pyproject\.toml"):
        Project(project.root)


def test_a_nul_in_env_is_named(team):
    team.write(".env", LOCAL_ENV + "A=b\0c")
    (line,) = team.cli("ask", "plain", "Hi", status=2).stderr.splitlines()
    assert ".env" in line and "NUL" in line


def test_an_empty_variable_hides_a_value_in_env_from_neither_the_runtime_nor_a_function(project):
    project.write(".env", "COLOUR=red")
    os.environ["COLOUR"] = ""
    settings = read_settings(project.root)
    settings.share()
    assert settings.get("COLOUR") == os.environ["COLOUR"] == "red"


def test_a_variable_may_have_a_default(project):
    settings = read_settings(project.root, {"SET": "yes"})
    assert settings.expand("${SET:-no} ${UNSET:-no} [${UNSET:-}]", "here") == "yes no []"


def test_local_settings_hold_only_offline(project):
    table = '[tool.foundry.local-settings]\nFOUNDRY_CONNECTION_SHOP = "k"'
    project.write("pyproject.toml", project.read("pyproject.toml") + table)
    azure = {"FOUNDRY_PROJECT_ENDPOINT": "https://a.services.ai.azure.com/api/projects/p"}
    assert Foundry(project.root).settings.get("FOUNDRY_CONNECTION_SHOP") == "k"
    assert Foundry(project.root, settings=azure).settings.get("FOUNDRY_CONNECTION_SHOP") == ""


@pytest.mark.slow
@pytest.mark.parametrize("content", [None, "not a certificate"])
def test_a_bad_certificate_file_is_named_by_its_variable(team, content):
    if content:
        team.write("ca.pem", content)
    env = {"SSL_CERT_FILE": str(team.root / "ca.pem")}
    (line,) = team.run(*AGENTS, "ask", "plain", "Hi", env=env, status=2).stderr.splitlines()
    assert "SSL_CERT_FILE names" in line


def test_a_bad_proxy_is_named_by_its_variable():
    os.environ["HTTPS_PROXY"] = os.environ["https_proxy"] = "ftp://127.0.0.1:1"
    with pytest.raises(ProjectError, match="HTTPS_PROXY"):
        web.http_client("https://shop.test", 1)


@pytest.mark.slow
def test_an_mcp_server_as_a_local_app_is_quiet(project):
    server = """
        from mcp.server.mcpserver import MCPServer
        from mcp.types import ToolAnnotations

        server = MCPServer("shelf")

        @server.tool(annotations=ToolAnnotations(read_only_hint=True))
        def count_books() -> int:
            return 7

        app = server.streamable_http_app()
    """
    project.write("shelf.py", server)
    apps = '[tool.foundry.local-apps]\nSHELF = "shelf:app"'
    project.write("pyproject.toml", project.read("pyproject.toml") + apps)
    project.write("mcp.json", {"servers": {"shelf": {"url": "$SHELF/mcp"}}})
    project.agent("a")
    done = project.run(*AGENTS, "ask", "a", "Count the books")
    assert ("7" in done.stdout, done.stderr) == (True, "")


def test_the_library_leaves_the_process_alone(team, agents):
    import gc

    def state():
        return gc.get_threshold(), [logging.getLogger(n).level for n in ("azure", "httpx2", "")]

    before = state()
    agents.ask("plain", "Hi")
    team.cli("ask", "plain", "Hi")
    assert state() == before


def test_offline_a_function_finds_the_local_apps_and_settings(wired, agents):
    wired.write("people.py", "from starlette.applications import Starlette\napp = Starlette()")
    code = "import os\nSITE = os.environ['SITE']\ndef find() -> list:\n"
    wired.write("tools/people.py", code + "    return [SITE, os.environ['PEOPLE_URL']]")
    tables = "[tool.foundry.local-apps]\nPEOPLE_URL = 'people:app'\n"
    tables += "[tool.foundry.local-settings]\nSITE = 'Leeds'\n"
    wired.write("pyproject.toml", wired.read("pyproject.toml") + tables)
    wired.agent("a", "tools: [function: 'tools.people:find']")
    os.environ["PEOPLE_URL"] = "https://people.test"
    agents.script(Call("find"), "Done.")
    site, url = agents.ask("a", "Go").tool_calls[0].output
    assert (site, url.startswith("http://127.0.0.1:")) == ("Leeds", True)
    assert os.environ["PEOPLE_URL"] == "https://people.test"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("from starlette.responses import Response\napp = Response('Ada')", "Ada"),
        ("raise ValueError('no database')", "no database"),
    ],
)
def test_a_local_app_is_loaded_only_when_a_function_calls_it(wired, agents, code, said):
    wired.write("people.py", "open(__file__ + '.loaded', 'w').close()\n" + code)
    functions = """
        import os, httpx2

        def idle() -> str:
            return "Nothing."

        def find() -> str:
            return httpx2.get(os.environ["PEOPLE_URL"], trust_env=False).text
    """
    wired.write("tools/people.py", functions)
    table = "[tool.foundry.local-apps]\nPEOPLE_URL = 'people:app'\n"
    wired.write("pyproject.toml", wired.read("pyproject.toml") + table)
    wired.agent("a", "tools: [function: 'tools.people:idle', function: 'tools.people:find']")
    agents.script(Call("idle"), "Done.", Call("find"), "Done.")
    agents.ask("a", "Go")
    assert not (wired.root / "people.py.loaded").exists()
    assert said in agents.ask("a", "Go").tool_calls[0].output
