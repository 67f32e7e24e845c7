"""The provider contract, sentence by sentence, with a provider that is not ours."""

import asyncio
import dataclasses
import inspect
import json
import os
import sys
from contextlib import asynccontextmanager, chdir, suppress
from functools import partial
from importlib import metadata
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agent_bindings as bindings
from agent_bindings.app import AgentFunctionApp

posix = pytest.mark.skipif(os.name == "nt", reason="makes symbolic links")
URL = "https://mcp.test/mcp"


class Echo:
    provider_id = "echo"
    distribution_name = "echo-dist"
    supported_capabilities = frozenset({"skills", "mcp"})

    def __init__(self):
        self.made = []
        self.compiled = []
        self.log = []

    def compile_binding(self, **given):
        self.compiled.append(SimpleNamespace(**given))
        return self

    @asynccontextmanager
    async def open_agent(self, invocation):
        self.log.append("open")
        try:
            yield SimpleNamespace(invocation=invocation)
        finally:
            self.log.append("close")


@pytest.fixture
def echo(project, monkeypatch):
    provider = Echo()

    def create():
        provider.made.append(1)
        return provider

    def entry_points(group, name):
        assert group == "azurefunctions.agents.extensions.providers"
        installed = {"echo": 1, "liar": 1, "twin": 2}.get(name, 0)
        return [SimpleNamespace(load=lambda: create)] * installed

    monkeypatch.setattr(metadata, "entry_points", entry_points)
    bindings.load_provider.cache_clear()
    project.write("agents/a.agent.md", b"\xef\xbb\xbf---\r\nx: [\r\n---\r\nHi")
    provider.app = partial(AgentFunctionApp, provider="echo", app_root=project.root)
    yield provider
    bindings.load_provider.cache_clear()


def bind(app, **options):
    @app.markdown_agent(arg_name="agent", agent_name="a", **options)
    async def handler(agent: int, action, context=None):
        await action()
        return agent

    return handler


def test_our_provider_is_registered():
    provider = bindings.load_provider("foundry")
    assert (provider.provider_id, provider.distribution_name) == (
        "foundry",
        "foundry-agents",
    )
    assert provider.supported_capabilities == frozenset({"skills", "mcp"})


def test_provider_discovery_is_cached_and_checked(echo):
    assert bindings.load_provider("echo") is bindings.load_provider("echo") is echo
    assert echo.made == [1]
    for name, error, said in [
        ("nobody", LookupError, "install"),
        ("twin", LookupError, "Several"),
        ("liar", ValueError, "another id"),
    ]:
        with pytest.raises(error, match=said):
            bindings.load_provider(name)


def test_compile_binding_gets_everything_untouched(echo, project):
    project.write("skills/group/x/SKILL.md", b"\xff not even text")
    project.write(
        "mcp.json",
        {"servers": {"s": {"url": "$UNSET", "headers": {"K": "%UNSET%"}, "auth": {"scope": "x"}}}},
    )
    app = echo.app()
    bind(app), bind(app)
    first, second = echo.compiled
    assert (first.instructions, first.agent_name, first.annotation) == (
        "\ufeff---\r\nx: [\r\n---\r\nHi",
        "a",
        int,
    )
    assert first.capabilities == second.capabilities
    assert first.capabilities.skills == (bindings.SkillDefinition(project.root / "skills/group/x"),)
    config = bindings.MCPHTTPConfig(
        "$UNSET", None, (("K", "%UNSET%"),), bindings.MCPAuthConfig("x")
    )
    assert first.capabilities.mcp_servers == (bindings.MCPServerDefinition("s", config),)
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.capabilities.skills = ()


def test_options_are_immutable_and_override_for_one_binding(echo):
    defaults = {"model": "a", "deep": {"list": [1]}}
    app = echo.app(provider_options=defaults)
    defaults["deep"]["list"].append(2)
    bind(app, model="b"), bind(app)
    assert [(given.options["model"], given.options["deep"]["list"]) for given in echo.compiled] == [
        ("b", (1,)),
        ("a", (1,)),
    ]
    for mapping in (echo.compiled[0].options, echo.compiled[0].options["deep"]):
        with pytest.raises(TypeError):
            mapping["x"] = 1


def test_a_capability_that_the_provider_lacks_is_refused(echo, project):
    echo.supported_capabilities = frozenset({"mcp"})
    project.write("skills/x/SKILL.md", "")
    with pytest.raises(TypeError, match="has skills"):
        echo.app()


@pytest.mark.parametrize("option", ["app_root", "provider"])
def test_a_binding_cannot_change_the_root_or_the_provider(echo, option):
    with pytest.raises(TypeError, match="set once"):
        bind(echo.app(), **{option: "x"})


def test_the_root_is_the_argument_then_the_variable_then_the_folder(
    echo, project, tmp_path, monkeypatch
):
    with chdir(tmp_path):
        app = AgentFunctionApp(provider="echo")
        monkeypatch.setenv("AzureWebJobsScriptRoot", str(project.root / "agents"))
        assert (app.app_root, AgentFunctionApp(provider="echo").app_root) == (
            tmp_path,
            project.root / "agents",
        )
        assert echo.app().app_root == project.root


@pytest.mark.anyio
async def test_each_invocation_opens_and_closes_its_own_agent(echo):
    handler = bind(echo.app())
    assert list(inspect.signature(handler).parameters) == ["action", "context"]
    context = SimpleNamespace(function_name="f", invocation_id="7")
    first, second = [await handler(lambda: asyncio.sleep(0), context) for _ in range(2)]
    assert first is not second
    assert first.invocation == bindings.InvocationMetadata("f", "7")
    with pytest.raises(ZeroDivisionError):
        await handler(lambda: 1 / 0)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(handler(asyncio.Event().wait), 0.01)
    assert echo.log == ["open", "close"] * 4


def test_a_handler_must_be_async_and_have_the_parameter(echo):
    decorate = echo.app().markdown_agent(arg_name="agent", agent_name="a")
    with pytest.raises(TypeError, match="async def"):
        decorate(lambda agent: None)
    with pytest.raises(TypeError, match="no parameter 'agent'"):
        decorate(asyncio.sleep)


def test_a_name_resolves_to_exactly_one_file(project):
    project.write("top one.agent.md", "Top")
    project.write("agents/inner.AGENT.MD", "Inner")
    assert [
        bindings.read_agent(project.root, name) for name in bindings.agent_names(project.root)
    ] == ["Inner", "Top"]
    with pytest.raises(FileNotFoundError):
        bindings.read_agent(project.root, "Inner")
    project.write("inner.agent.md", "Again")
    with pytest.raises(ValueError, match="defined twice"):
        bindings.read_agent(project.root, "inner")


@pytest.mark.parametrize("name", ["", "..", "../a", "/a", "agents/a", "agents\\a", "C:a", "a\0"])
def test_paths_are_not_names(project, name):
    with pytest.raises(ValueError, match="not an agent's name"):
        bindings.find_agent(project.root, name)


@posix
@pytest.mark.parametrize(
    "link", ["agents/a.agent.md", "skills", "skills/x", "skills/x/SKILL.md", "mcp.json"]
)
def test_links_may_not_leave_the_root(project, tmp_path, link):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/SKILL.md").write_text("{}")
    (project.root / link).parent.mkdir(parents=True, exist_ok=True)
    (project.root / link).symlink_to(tmp_path / ("outside/SKILL.md" if "." in link else "outside"))
    with pytest.raises(ValueError, match="outside"):
        bindings.discover_capabilities(project.root)
        bindings.read_agent(project.root, "a")


@posix
def test_a_link_inside_the_root_works(project):
    (project.root / "agents/a.agent.md").symlink_to(project.write("shared.md", "Shared"))
    assert bindings.read_agent(project.root, "a") == "Shared"


def test_mcp_json_as_vs_code_saves_it(project):
    text = """{ // mine
        "$schema": "x",
        "inputs": [],
        "servers": {"a/b": {"type": "HTTP", "url": "${env:U}", "tools": [], "gallery": true,},},
    }"""
    project.write("mcp.json", text)
    assert bindings.discover_mcp_servers(project.root) == (
        bindings.MCPServerDefinition("a/b", bindings.MCPHTTPConfig("${env:U}", ())),
    )


@pytest.mark.parametrize(
    "entry",
    [
        {"url": URL},
        {"type": "streamableHttp", "url": URL, "disabled": False, "autoApprove": ["a"]},
        {"httpUrl": URL, "timeout": 5000, "trust": True},
        {"serverUrl": URL, "disabledTools": []},
        {"transport": "streamable_http", "URL": URL, "description": "Mine", "env": {}},
        {"type": "http", "url": URL, "tools": "*"},
    ],
)
def test_mcp_json_as_other_clients_save_it(project, entry):
    off = {"off": {"url": URL, "disabled": True}, "npx": {"command": "npx", "enabled": False}}
    project.write("mcp.json", {"mcpServers": {"My server": entry, **off}})
    assert bindings.discover_mcp_servers(project.root) == (
        bindings.MCPServerDefinition("My server", bindings.MCPHTTPConfig(URL)),
    )


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"servers": {"s": {"command": "npx"}}}, "server 's': commands and stdio are refused"),
        (
            {"servers": {"s": {"type": "stdio", "url": URL}}},
            "server 's': commands and stdio are refused",
        ),
        ({"servers": {"s": {"type": "sse", "url": URL}}}, "server 's': type 'sse'"),
        ({"servers": {"s": {"url": "ftp://x"}}}, "server 's': 'url'"),
        ({"servers": {"s": {"url": URL, "tool": []}}}, "server 's': unknown key 'tool'"),
        (
            {"servers": {"s": {"url": URL, "headers": {"K": "${input:key}"}}}},
            "server 's': .*only VS Code",
        ),
        ({"servers": {"s": {"url": URL, "auth": {}}}}, "server 's': 'auth'"),
        ({"servers": {"s": {"url": URL, "disabled": "yes"}}}, "'disabled' must be true or false"),
        ({"servers": {"s": {"url": URL, "enabled": 0}}}, "'enabled' must be true or false"),
        ({"disabled": True, "servers": {"s": {"url": URL}}}, "unknown key 'disabled'"),
        ({"server": {}}, "Servers go under 'servers'"),
        ({"servers": {"s": {"url": URL}}, "mcpServers": {"s": {}}}, "'s' is given twice"),
        ({"servers": {"s": {"url": URL, "excludeTools": ["a"]}}}, "List the others under"),
        ({"servers": {"s": {"url": URL, "httpUrl": "$A"}}}, "'url' is given twice"),
        ('{"servers": {"s": {}, "s": {}}}', "Duplicate key"),
        ('{\n"servers": [}', "line 2"),
        ("[" * 5000, "nested too deeply|not valid JSON"),
        ("1" * 64_001, "larger than the limit"),
    ],
    ids=range(18),
)
def test_what_mcp_json_may_not_hold(project, content, said):
    project.write("mcp.json", content)
    with pytest.raises(ValueError, match=said):
        bindings.discover_mcp_servers(project.root)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from([URL, "http", "", "é"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["url", "type", "tools", "headers", "auth", "scope"]), inner
        )
    ),
    max_leaves=6,
)


@given(VALUES)
def test_any_server_entry_is_read_or_refused(tmp_path_factory, entry):
    root = tmp_path_factory.mktemp("mcp")
    (root / "mcp.json").write_text(json.dumps({"servers": {"s": entry}}))
    with suppress(ValueError):
        assert bindings.discover_mcp_servers(root)[0].config.url == URL


@pytest.mark.slow
def test_ordinary_imports_never_load_durable(project):
    code = "import sys; from foundry_agents import FoundryFunctionApp as App; App()\n"
    code += "print([m for m in sys.modules if m.startswith(('durabletask', 'azure.durable'))])"
    assert project.run(sys.executable, "-c", code).stdout.strip() == "[]"


def test_orchestrations_say_what_they_need(echo, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.durable_functions", None)
    with pytest.raises(ImportError, match="--extra durable"):
        echo.app().orchestration_trigger("context")
