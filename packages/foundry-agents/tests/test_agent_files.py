"""Agent files and skills, as people and other programs write them."""

from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from foundry_agents import ProjectError
from foundry_agents.project import Project
from foundry_agents.project.agent_file import FrontMatter, parse_agent
from foundry_agents.testing import Call

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a: b", "skill", "#", "é"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["skill", "a"]), inner)
    ),
    max_leaves=5,
)


def parse(text):
    return parse_agent("a", "a.md", text)


def front(*lines):
    return parse("\n".join(["---", *lines, "---", "Help."]))


@pytest.mark.parametrize("head", ["", "---\nname: A\n---\n"])
@pytest.mark.parametrize(
    "text",
    [
        "Output: one sentence.",
        "Output: JSON",
        "output: a table, with no commentary",
        "Description: you describe pictures.\nModel: any car made since 1990.",
        "Name: Ada\nRole: guide",
        "name: Ada\n---\nYou are a guide.",
        "Tools: use them sparingly.",
        "Tools:\n- file_search: use it for the handbook",
        "Reasoning: think first.\n---\nOutput: the answer.",
        "Write files like:\n```yaml\n---\ntools:\n  - function: a.b:c\n---\n```",
        "Like:\n````md\n```\ntools: []\n```\ntools: []\n````",
        "~~~\ntools: []\n~~~",
    ],
)
def test_instructions_may_look_like_keys(head, text):
    assert parse(head + text).instructions == text


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Write for the #releases channel.", "Write for the #releases channel."),
        ("Use when: it's late", "Use when: it's late"),
        ("[Beta] Finds the # of seats", "[Beta] Finds the # of seats"),
        ("`ls` for people", "`ls` for people"),
        ("One\n  and #two\n", "One and #two"),
        ("\n  Issue #1", "Issue #1"),
        ("Helps.  # to do", "Helps."),
        ("Helps # to do", "Helps"),
        ("Helps  #todo", "Helps"),
        ("Helps ## to do", "Helps"),
        ("Helps\n  #model: big", "Helps"),
        ("# to do", None),
        ("#1 in sales", "#1 in sales"),
        ("&text Helps", "Helps"),
        ("!!str 12", "12"),
        ("Fixes #1. # to do", "Fixes #1."),
        ("'a: #b' # note", "a: #b"),
        (">-\n  a: #b", "a: #b"),
        ("x" * 2000, "x" * 2000),
    ],
    ids=lambda text: str(text)[:20],
)
def test_a_description_is_taken_whole(written, meant):
    parsed = front(f"description: {written}", "tools: []")
    assert (parsed.front.description, parsed.tools) == (meant, ())


@pytest.mark.parametrize(
    ("written", "is_noted"),
    [
        ("Use # for headings", True),
        ("Write for the\n  #releases channel", True),
        ("Helps. # to do", False),
        ("Helps  # to do", False),
        ("'Use # for headings'", False),
    ],
)
def test_a_comment_that_may_be_the_rest_of_a_sentence_is_pointed_out(project, written, is_noted):
    project.write("skills/notes/SKILL.md", f"---\nname: notes\ndescription: {written}\n---\nWrite.")
    project.write("agents/a.agent.md", f"---\ndescription: {written}\n---\nHelp.")
    agent = Project(project.root).agent("a")
    for notes in (agent.file.notes, agent.tools[0].notes()):
        assert ("taken for a comment" in "".join(notes)) == is_noted


@pytest.mark.parametrize(
    "text", ["Output: JSON\n---\nHelp.", "Send this:\ntools: []", "model = big"]
)
def test_instructions_below_front_matter_may_look_like_settings(text):
    assert parse(f"---\ntools: []\n---\n{text}").instructions == text


def test_a_key_indented_by_mistake_does_not_become_description():
    with pytest.raises(ProjectError, match=r"a\.md:3: not valid YAML"):
        front("description: Helps", "  tools: []")


def test_other_programs_keys_are_noted_if_they_are_harmless():
    parsed = front("name: Helper", "model: Inherit", "argument-hint: [a] [b]", "tools: false")
    assert (parsed.front.name, parsed.front.model, parsed.tools) == ("Helper", None, ())
    assert parsed.notes == ("a.md:4: 'argument-hint' has no effect here.",)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("disallowedTools: [a]", "unknown key"),
        ("tool: []", "Did you mean 'tools'"),
        ("skills: false", "`- skill: NAME` under `tools`"),
        ("tools: Read, Bash", "no built-in tool 'Read', 'Bash'"),
        ("tools: [file_search]", "file_search needs a value"),
    ],
)
def test_what_may_hold_an_agent_back_is_never_ignored(line, said):
    with pytest.raises(ProjectError, match=rf"a\.md:2: .*{said}"):
        front(line)


def test_a_skill_as_others_write_it(project, agents):
    description = "Write for the #releases channel. Use when: asked. " + "x" * 1068
    body = "description: of the release\n\ntools:\n  - skill: a"
    head = f"name: Release Notes\ndescription: {description}\nallowed-tools: [Read]"
    project.write("skills/notes/SKILL.md", f"---\n{head}\n---\n{body}")
    project.agent("a", f"description: {description}")
    assert Project(project.root).agent("a").instructions.endswith(f"- notes: {description}")
    agents.script(Call("load_skill", {"name": "notes"}), "Done.")
    assert agents.ask("a", "Go").tool_calls[0].output == body


@pytest.mark.parametrize(
    "text",
    [
        "---\ntools: []\nHelp.",
        "tools: []\n---\nHelp.",
        "# Title\n---\ntools: []\n---\nHelp.",
        "— \ndescription: x\n—\nHelp.",
        "--\ntools: []\n--\nHelp.",
        "+++\ntools = []\n+++\nHelp.",
        "```markdown\n---\ntools: []\n---\nHelp.\n```",
        "---\ndescription: x\n---\ntools: []\n---\nHelp.",
        "Tools:\n  - skill: a\nHelp.",
        "Model: gpt-5\nTemperature: 0\n---\nHelp.",
        "output: tools.trip:Plan\n\nHelp.",
        "name: Helper\ndescription: Helps\n---\nHelp.",
        "```\nan example\n```\ntools:\n  - skill: a",
        "<!-- note -->\ntools:\n  - function: a.b:c\nHelp.",
    ],
)
def test_front_matter_is_never_taken_for_instructions(text):
    with pytest.raises(ProjectError, match=r"a\.md:\d+: .*front matter"):
        parse_agent("a", "a.md", text)


def test_what_the_front_matter_grants():
    assert parse("Help.\n\n---\n\nMore.").instructions == "Help.\n\n---\n\nMore."
    assert parse("---\n---\nHelp.").tools is None
    assert parse("---\ntools:\n---\nHelp.").tools == ()
    assert parse("---\nTools:\n- File-Search: k\n---\nHelp.").tools[0][1].file_search == "k"


PIECES = [
    "---",
    "tools:",
    "description: ",
    " #",
    "- ",
    "  ",
    "function: ",
    "a",
    ": ",
    "[",
    "]",
    "{",
    "}",
    "&x ",
    "*x",
    "<<: ",
    "!!int ",
    "? ",
    "\n",
    "\r\n",
    "'",
    "\x00",
    "é",
    "1",
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_agent_file_parses_or_is_refused(text):
    try:
        parsed = parse_agent("a", "a.md", f"---\n{text}\n---\nHelp.")
    except ProjectError as error:
        assert all(message.startswith("a.md:") for message in error.messages)
    else:
        assert parsed.instructions.endswith("Help.")


@given(st.dictionaries(st.sampled_from([*FrontMatter.model_fields, "x"]), VALUES))
def test_any_front_matter_parses_or_is_refused(data):
    with suppress(ProjectError):
        assert (
            parse_agent("a", "a.md", f"---\n{yaml.safe_dump(data)}---\nHelp.").instructions
            == "Help."
        )
