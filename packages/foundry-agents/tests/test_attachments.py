"""Files that are sent with a question."""

import asyncio

import pytest

from foundry_agents.errors import ProjectError
from foundry_agents.testing import Call
from support.documents import pdf

JPEG = b"\xff\xd8\xff\xe0"


@pytest.fixture
def desk(project):
    project.agent("plain", "tools: []")
    project.agent("coder", "tools: [code_interpreter]")
    return project


def test_a_picture_goes_to_the_model_as_what_it_really_is(desk, agents):
    model = agents.script("Seen.")
    files = [desk.write("Shot.PNG", JPEG), desk.write("a.pdf", pdf("Code 71."))]
    agents.ask("plain", "Look.", attach=files)
    _, image, document = model.prompts[0].messages[0]["content"]
    assert image["image_url"]["url"] == "data:image/jpeg;base64,/9j/4A=="
    assert "Code 71." in document["text"]
    assert agents.emulator.store.files.all() == []


def test_a_table_belongs_to_its_conversation_and_goes_with_it(desk, agents):
    first = agents.ask("coder", "Total?", attach=str(desk.write("Größe 1.CSV", "n\n1\n2\n")))
    assert "total n: 3" in first.text
    assert "total n: 3" in agents.ask("coder", "Again?", conversation=first.conversation_id).text
    assert agents.ask("coder", "Total?").tool_calls == []

    async def delete():
        async with agents.session() as foundry:
            await foundry.delete_conversation(first.conversation_id)

    assert [file["filename"] for file in agents.emulator.store.files.all()] == ["Größe 1.csv"]
    asyncio.run(delete())
    assert agents.emulator.store.files.all() == []


@pytest.mark.parametrize("first_fails", [False, True])
def test_a_pipelines_later_step_has_each_file_once(desk, agents, first_fails):
    model = agents.script("Seen.") if first_fails else agents.script("First.", "Seen.")
    if first_fails:
        agents.faults.inject("unauthorized")
    files = [desk.write("a.jpg", JPEG), desk.write("a.csv", "71")]
    result = agents.pipeline("Look.", ["plain", "coder"], keep_going=True, attach=files)
    assert result.steps[-1].text == "Seen."
    assert str(model.prompts[-1].messages).count("data:image/jpeg") == 1
    assert len(agents.emulator.store.files.all()) == 1


@pytest.mark.parametrize(("last", "uploads"), [("coder", ["a.csv"]), ("plain", [])])
def test_a_table_whose_upload_failed_goes_to_a_later_step_that_reads_tables(
    desk, agents, last, uploads
):
    agents.script("Seen.")
    agents.faults.inject("unauthorized", path="POST /openai/v1/files")
    table = desk.write("a.csv", "71")
    result = agents.pipeline("Look.", ["coder", last], keep_going=True, attach=[table])
    assert [step.status for step in result.steps] == ["failed", "completed"]
    assert [file["filename"] for file in agents.emulator.store.files.all()] == uploads


def test_a_table_is_still_there_after_a_function_and_an_approval(desk, agents):
    desk.write("tools/go.py", "def go() -> str:\n    return 'Gone.'")
    desk.agent("both", "tools: [code_interpreter, {function: 'tools.go:go', approval: always}]")
    read = "from pathlib import Path\n[path.read_text() for path in Path('/mnt/data').iterdir()]"
    model = agents.script(Call("go"), Call("code_interpreter", {"code": read}), "Done.")
    waiting = agents.ask("both", "Go", attach=[desk.write("a.csv", "71")])
    agents.resume(waiting.conversation_id, approve=True)
    assert model.prompts[-1].messages[-1]["content"] == "['71']"


@pytest.mark.parametrize(
    ("agent", "files", "message"),
    [
        ("plain", {"a.csv": "a"}, "Add `- code_interpreter`"),
        ("coder", {"a.csv": "a", "b.exe": "a"}, "b.exe: this type cannot be attached"),
        ("coder", {"a.csv": ""}, "is empty"),
        ("plain", {"a.jpg": JPEG * 20}, "a.jpg: an image may have 50 bytes"),
        ("plain", {"a.png": "<html>"}, "its content is not a PNG"),
        ("coder", {"a.csv": "a" * 60, "b.csv": "b" * 60}, "100 bytes in all"),
        ("coder", {f"{number}.csv": "a" for number in range(11)}, "may have 10 tables"),
        ("plain", {f"{number}.jpg": JPEG for number in range(101)}, "may have 100 attachments"),
    ],
)
def test_what_cannot_be_used_is_refused_before_anything_is_sent(
    desk, agents, monkeypatch, agent, files, message
):
    monkeypatch.setattr("foundry_agents.run.files.MAX_BYTES", 100)
    monkeypatch.setattr("foundry_agents.run.files.MAX_IMAGE_BYTES", 50)
    paths = [desk.write(name, content) for name, content in files.items()]
    with pytest.raises(ProjectError, match=message):
        agents.ask(agent, "Look.", attach=paths)
    assert [line for line in agents.emulator.requests if line.startswith("POST")] == []


def test_the_limit_on_tables_covers_the_whole_conversation(desk, agents):
    *ten, last = (desk.write(f"{number}.csv", "n\n1\n") for number in range(11))
    conversation = agents.ask("coder", "Total?", attach=ten).conversation_id
    with pytest.raises(ProjectError, match="may have 10 tables"):
        agents.ask("coder", "More?", attach=[last], conversation=conversation)
    assert len(agents.emulator.store.files.all()) == 10


@pytest.mark.parametrize("name", ["रिपोर्ट.csv", "Q1 [R&D] #2 (50%).csv", "語" * 80 + ".csv"])
def test_a_name_works_on_the_way_in_and_out(desk, agents, tmp_path, name):
    made = name[-60:]
    code = f"""
from pathlib import Path
(table,) = Path('/mnt/data').iterdir()
Path('/mnt/data', {made!r}).write_text(table.read_text())
"""
    agents.script(Call("code_interpreter", {"code": code}), f"[It](<sandbox:/mnt/data/{made}>)")
    agents.ask("coder", "Copy it.", attach=[desk.write(name, "71")], save=tmp_path / "out")
    assert (tmp_path / "out" / made).read_text() == "71"
