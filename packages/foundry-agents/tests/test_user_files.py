"""Files as people save them."""

import codecs
import json
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry_agents import ProjectError
from foundry_agents.checks.cases import load_cases
from foundry_agents.parsing.files import Source
from foundry_agents.project import Project
from foundry_agents.settings import read_settings

SAVED = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "blank first lines": lambda text: f"\n \n{text}".encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "all": lambda text: codecs.BOM_UTF8 + f"\n{text}".replace("\n", " \r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**9), 10**9)
    | st.text(st.characters(codec="utf-8", min_codepoint=32, max_codepoint=126)),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text("abc$:", max_size=4), inner, max_size=3)
    ),
    max_leaves=10,
)


def understood(root):
    project = Project(root)
    agent = project.agent("tourist")
    skill = project.agent("packer").instructions
    return (
        agent.instructions,
        agent.file.front,
        agent.tools[-1].spec,
        skill,
        project.capabilities,
        [case.model_dump() for case in load_cases(root)],
        read_settings(root).from_file,
    )


@pytest.mark.parametrize("how", SAVED)
def test_every_file_reads_the_same(samples, how):
    samples.edit("agents/tourist.agent.md", "Suggests", "東京 Привет é")
    samples.edit("checks/samples.yaml", "ask: |", "ask: >-")
    samples.write(
        "checks/samples.yaml",
        samples.read("checks/samples.yaml").partition("- name: structured")[0],
    )
    clean = understood(samples.root)
    names = [
        "checks/samples.yaml",
        "mcp.json",
        "api/weather_api/openapi.yaml",
        ".env",
        "skills/packing/SKILL.md",
        "agents/tourist.agent.md",
    ]
    for name in names:
        samples.write(name, SAVED[how](samples.read(name)))
    assert understood(samples.root) == clean


@pytest.mark.parametrize(
    "name", ["agents/a.agent.md", "mcp.json", "skills/a/SKILL.md", "checks/a.yaml", ".env"]
)
@pytest.mark.parametrize(
    ("encoding", "said"),
    [("cp1250", "not UTF-8"), ("utf-16-le", "NUL|not UTF-8"), ("utf-32", "NUL")],
)
def test_a_file_in_another_encoding_is_told_so(project, name, encoding, said):
    project.write(name, "# Łódź".encode(encoding))
    assert re.search(f"{name}:.*({said})", project.cli("check", status=2).output)


def test_the_users_own_settings_reach_their_code_and_stay_editable(project):
    for value in "12":
        project.write(".env", f"My_Token={value}\nAZURE_SEARCH_KEY={value}\nFOUNDRY_CONNECTION_A=1")
        settings = read_settings(project.root)
        settings.share(but={})
        assert os.environ["My_Token"] == value  # noqa: SIM112
        assert os.environ["AZURE_SEARCH_KEY"] == value
        assert settings.get("MY_TOKEN") == value
    assert "FOUNDRY_CONNECTION_A" not in os.environ


def test_env_forms(project, monkeypatch):
    project.write(
        ".env", "export A=1\nB='x # y'\nC = \"q\" # note\nd=lower\nE=${A}$x\nF=file\nG=file\nH=\n"
    )
    monkeypatch.setenv("F", "shell")
    monkeypatch.setenv("G", "")
    settings = read_settings(project.root)
    assert [settings.get(name) for name in "ABCDEFGH"] == [
        "1",
        "x # y",
        "q",
        "lower",
        "${A}$x",
        "shell",
        "file",
        "",
    ]
    assert settings.shadowed == ["F"]
    assert settings.expand("$A ${A} ${env:A} %A% %C3%A9", "here") == "1 1 1 1 %C3%A9"
    project.write(".env", "A=1\n\nB='secret\n")
    with pytest.raises(
        ProjectError, match=r"^\.env:3: expected NAME=value, with any quotes closed\.$"
    ):
        read_settings(project.root)


@pytest.mark.parametrize(
    ("endpoint", "said"),
    [
        ("https://a.cognitiveservices.azure.com/", "account's endpoint"),
        ("https://a.services.ai.azure.com", "account's endpoint"),
        ("https://a.openai.azure.com/", "Azure OpenAI endpoint"),
        ("https://ai.azure.com/foundryProject/overview?x=1", "portal"),
        ("eastus.api.azureml.ms;sub;rg;project", "connection string"),
        ("http://a.services.ai.azure.com/api/projects/p", "should be `local`"),
        ("http://127.0.0.1:80800/api/projects/p", "should be `local`"),
    ],
)
def test_wrong_endpoints_are_recognised_offline(project, endpoint, said):
    with pytest.raises(ProjectError, match=said):
        read_settings(project.root, {"FOUNDRY_PROJECT_ENDPOINT": endpoint}).endpoint()


def test_check_reports_every_error_with_its_line(project):
    project.agent(
        "a",
        "descripton: x",
        "temperature: 9",
        "tools:",
        "  - fiel_search: k",
        "  - openapi: x",
        "    sever: y",
    )
    project.agent("b", "tools:", "  - file_search: knowlege", "  - skill: none")
    project.write("agents/c.md", "Help.")
    project.write("knowledge/a.md", "x")
    project.write(
        "checks/a.yaml",
        "- name: x\n  agent: a\n  ask: Hi\n  expect: {}\n"
        "- name: y\n  agent: z\n  ask: Hi\n  expect: {answer: x}",
    )
    faults = "\n".join(project.json("check", status=2)["faults"])
    for expected in [
        "agents/a.agent.md:2: unknown key 'descripton'. Did you mean 'description'?",
        "agents/a.agent.md:3: temperature: Input should be less than or equal to 2",
        "agents/a.agent.md:5: unknown kind of tool 'fiel_search'. Did you mean 'file_search'?",
        "agents/a.agent.md:7: unknown key 'sever'. Did you mean 'server'?",
        "agents/b.agent.md:3: knowlege does not exist. Did you mean 'knowledge'?",
        "agents/b.agent.md:4: there is no skill",
        "agents/c.md:1: not found as an agent",
        "checks/a.yaml:4: expect: give at least one",
        "checks/a.yaml:5: there is no agent 'z'",
    ]:
        assert expected in faults


def test_scalars_stay_what_they_look_like():
    assert Source("a.yaml", "[no, 10:40, 007, 2027-01-02, 1.5, true, ~]").data == [
        "no",
        "10:40",
        "007",
        "2027-01-02",
        1.5,
        True,
        None,
    ]


def test_digits_of_another_script_stay_text():
    assert Source("a.yaml", "[1\u0662, 1.\u0665]").data == ["1\u0662", "1.\u0665"]


def test_a_decimal_can_stay_as_it_was_written():
    assert Source("a.yaml", "[19.90, 2]", decimals_as_text=True).data == ["19.90", 2]


def test_text_is_not_cut_at_a_hash_unnoticed():
    text = "é: 'a #1'\nb: c # note\nd: |\n  e #2\n"
    assert Source("a.yaml", text, refuse_cuts=True).data == {"é": "a #1", "b": "c", "d": "e #2\n"}
    with pytest.raises(ProjectError, match=r"a.yaml:5: YAML takes '#12\?' for a comment"):
        Source("a.yaml", f"{text}ask: Où est order #12?", refuse_cuts=True)


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.yaml", BOMB, "aliases expand"),
        ("a.yaml", "[" * 101 + "]" * 101, "nested deeper"),
        ("a.yaml", "[" * 100_000, "nest"),
        ("a.json", "[" * 100_000, "recursion limit"),
        ("a.yaml", "a: &a [*a]", "cannot be parsed"),
        ("a.yaml", "a: 1\na: 2", ":2: the key 'a' is given twice"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a.yaml", "a:\n\tb: 1", ":2: not valid YAML"),
        ("a.yaml", "a:\xa01\nb: 2", "no-break spaces"),
    ],
    ids=range(9),
)
def test_limits(name, text, said):
    with pytest.raises(ProjectError, match=said):
        Source(name, text)


def test_an_oversized_file_is_refused(project):
    project.write("checks/a.yaml", "#" * 1_000_001)
    project.write("agents/a.agent.md", "x" * 1_000_001)
    assert project.cli("check", status=2).stdout.count("larger than the limit") == 2


@given(JSON)
def test_json_reads_the_same_as_yaml(value):
    assert (
        Source("a.yaml", json.dumps(value)).data
        == Source("a.json", json.dumps(value)).data
        == value
    )
