"""Markers in streamed text, and the names of files that a model made."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry_agents.run.files import safe_name, save
from foundry_agents.run.stream import TextCleaner, clean
from foundry_emulator import Call
from foundry_emulator.streaming import EventStream

UPLOADED = "notes.fa1-0123456789ab-0123456789ab.md"
WORDS = [
    " \ue200cite\ue202turn0\ue201",
    "【4:0†a b】",
    "【注意】",
    f" {UPLOADED} ",
    "word",
    ". ",
    "語",
]


def path_of(name):
    return "knowledge/notes.md"


@given(st.lists(st.sampled_from(WORDS)), st.integers(1, 9))
def test_a_stream_is_cleaned_wherever_it_is_split(words, size):
    text = "".join(words)
    cleaner = TextCleaner(path_of)
    pieces = [cleaner.feed(text[start : start + size]) for start in range(0, len(text), size)]
    streamed = "".join(pieces) + cleaner.flush()
    assert streamed == clean(text, path_of)
    assert not {"\ue200", "†"} & set(streamed)
    assert streamed.count("【注意】") == words.count("【注意】")
    assert streamed.count("knowledge/notes.md") == text.count(UPLOADED)


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("résumé 1.csv", "résumé 1.csv"),
        ("../../.env", "env"),
        ("C:\\Users\\a.txt", "a.txt"),
        ("a.txt:ads", "a.txt_ads"),
        ("NUL.txt", "_NUL.txt"),
        ("..", "file"),
        ("a\x00\x1b.csv", "a__.csv"),
        ("x" * 300 + ".csv", "x" * 236 + ".csv"),
        ("語" * 100 + ".csv", "語" * 78 + ".csv"),
        ("रिपोर्ट.csv", "रिपोर्ट.csv"),
        ("Q1 [R&D] #2 – Ada's 50% 📈.csv", "Q1 [R&D] #2 – Ada's 50% 📈.csv"),
        ("a\u202efdp.exe", "a_fdp.exe"),
    ],
)
def test_a_made_file_gets_a_safe_name(name, safe):
    assert safe_name(name) == safe


def test_saving_overwrites_nothing(tmp_path):
    paths = [save(tmp_path / "out", "sum.csv", bytes([number])) for number in range(3)]
    assert [path.name for path in paths] == ["sum.csv", "sum-2.csv", "sum-3.csv"]
    assert [path.read_bytes() for path in paths] == [b"\0", b"\1", b"\2"]


@pytest.mark.parametrize(
    "extra", ["retry: 3000", "event: ping", "event: ping\ndata: 1", "data:", ": alive"]
)
def test_what_a_gateway_adds_to_a_stream_is_skipped(project, agents, monkeypatch, extra):
    write = EventStream.write

    def write_with_extra(stream, *arguments, **options):
        stream._unsent.append(f"{extra}\n\n")
        write(stream, *arguments, **options)

    monkeypatch.setattr(EventStream, "write", write_with_extra)
    project.agent("a")
    agents.script("At nine.")
    assert agents.ask("a", "When?").text == "At nine."


def test_ask_saves_a_file_under_the_name_that_code_gave_it(project, wired, agents):
    name = "रिपोर्ट (final).csv"
    project.agent("a", "tools: [code_interpreter]")
    code = f"open('/mnt/data/{name}', 'w').write('1,2')"
    link = f"[It](sandbox:/mnt/data/{name.replace(' ', '%20')})"
    agents.script(Call("code_interpreter", {"code": code}), link)
    project.cli("ask", "a", "Go", "--save", "out")
    assert project.read(f"out/{name}") == "1,2"
