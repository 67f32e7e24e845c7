"""Bringing a folder of documents to a vector store."""

import asyncio
import os
import shutil

import pytest

from foundry_agents import ProjectError
from foundry_agents.client import failures
from foundry_agents.client.api import Api
from foundry_agents.releases import stores
from support import documents
from support.teams import uploaded_texts, uploads, writes

ORIGINAL = ["The medlar code is 222.", "The quince code is 111."]


@pytest.fixture
def library(wired):
    wired.agent("reader", "tools: [file_search: knowledge]")
    wired.write("knowledge/a/notes.md", "The quince code is 111.")
    wired.write("knowledge/b/notes.md", "The medlar code is 222.")
    return wired


def changes(project, *arguments, **options):
    found = project.json(*arguments, **options)["changes"]
    return sorted((each["action"], each["name"]) for each in found if each["kind"] == "document")


def served_texts(agents):
    """Each text that the released agent can search."""
    state = agents.emulator.store
    (store_id,) = state.versions("shop-reader").newest()["definition"]["tools"][0][
        "vector_store_ids"
    ]
    attached = state.attached_files(store_id).all()
    assert {file["status"] for file in attached} == {"completed"}
    return sorted(state.content(file["id"]).decode() for file in attached)


def stored(agents):
    """Each uploaded text, after checking that every upload is in the one store."""
    assert agents.emulator.store.vector_stores.count() == 1
    assert served_texts(agents) == uploaded_texts(agents)
    return served_texts(agents)


def write_many(project, count, version=1):
    texts = [f"Text {number}.{version}" for number in range(count)]
    for number, text in enumerate(texts):
        project.write(f"knowledge/{number}.md", text)
    return texts


@pytest.mark.slow
def test_additions_edits_renames_and_deletions(library, agents):
    assert changes(library, "apply", "--keep", "1") == [
        ("create", "knowledge/a/notes.md"),
        ("create", "knowledge/b/notes.md"),
    ]
    assert agents.ask("reader", "medlar?").citations[0].file == "knowledge/b/notes.md"
    library.write("knowledge/a/notes.md", "The quince code is 333.")
    (library.root / "knowledge/b/notes.md").rename(library.root / "knowledge/b/Café menu.MD")
    expected = [
        ("create", "knowledge/b/Café menu.MD"),
        ("delete", "knowledge/notes.md"),
        ("update", "knowledge/a/notes.md"),
    ]
    assert changes(library, "plan") == changes(library, "apply") == expected
    assert library.json("plan")["changes"] == []
    assert agents.ask("reader", "medlar?").citations[0].file == "knowledge/b/Café menu.MD"
    shutil.rmtree(library.root / "knowledge/b")
    assert "333" in agents.ask("reader", "quince?").text
    library.cli("apply")
    library.cli("clean")
    assert stored(agents) == ["The quince code is 333."]


@pytest.mark.slow
def test_formats_and_encodings(library, agents):
    files = {
        "REPORT.PDF": documents.pdf("The alder price is 501."),
        "a b.docx": documents.word("The birch price is 502."),
        "deck.pptx": documents.slides("The cedar price is 503."),
        "page.htm": b"<script>var damson</script><p>The <b>damson</b> price is 504.</p>",
        "wide.txt": "The élm price is 505.".encode("utf-16"),
        "marked.txt": "The fir’s price is €506.".encode("utf-8-sig"),
    }
    for name, content in files.items():
        library.write(f"knowledge/{name}", content)
    quotes = [
        "alder price is 501",
        "birch price is 502",
        "cedar price is 503",
        "damson price is 504",
        "élm price is 505",
        "fir’s price is €506",
    ]
    for name, quote in zip(files, quotes, strict=True):
        result = agents.ask("reader", f"what about the {quote.split()[0]}?")
        assert quote in result.text
        assert result.citations[0].file == f"knowledge/{name}"


@pytest.mark.parametrize(
    "data",
    ["Возврат".encode("cp1251"), "返品は四十五日".encode("shift-jis"), "Café".encode() + b"\xa0"],
)
def test_text_is_refused_rather_than_garbled(library, data):
    library.write("knowledge/odd.txt", data)
    assert "odd.txt: not UTF-8" in library.cli("apply", status=2).stderr


def test_a_table_keeps_its_rows(library, agents):
    library.write("knowledge/budget.docx", documents.word("Monitor", "310 EUR"))
    assert "Monitor 310 EUR" in " ".join(agents.ask("reader", "What about a monitor?").text.split())


@pytest.mark.slow
def test_a_stores_count_may_lag_behind_its_files(library, agents, monkeypatch):
    real_get = Api.get

    async def lagging(service, path, **query):
        found = await real_get(service, path, **query)
        if found.get("object") == "vector_store":
            found["file_counts"] |= {"completed": 0, "in_progress": 2}
        return found

    monkeypatch.setattr(Api, "get", lagging)
    agents.faults.indexing_latency = 0.3
    library.cli("apply")
    assert stored(agents) == ORIGINAL


@pytest.mark.slow
def test_a_batch_is_polled_by_the_id_that_it_was_made_with(library, agents, monkeypatch):
    real_get = Api.get

    async def with_the_stores_id(api, path, **query):
        found = await real_get(api, path, **query)
        return found | {"id": found["vector_store_id"]} if "/file_batches/" in path else found

    monkeypatch.setattr(Api, "get", with_the_stores_id)
    agents.faults.indexing_latency = 0.3
    library.cli("apply")
    assert stored(agents) == ORIGINAL


def test_a_windows_checkout_has_the_same_plan(library):
    library.write("knowledge/c.md", "é\nb\n")
    library.cli("apply")
    library.write("knowledge/c.md", "é\r\nb\r\n".encode("utf-8-sig"))
    assert library.json("plan")["changes"] == []


@pytest.mark.skipif(os.name == "nt", reason="makes symbolic links")
def test_litter_and_links_out_are_skipped(library, tmp_path):
    for name in (".DS_Store", "Thumbs.db", "~$draft.docx", ".hidden/a.md"):
        library.write(f"knowledge/{name}", "x")
    (tmp_path / "secret.md").write_text("secret")
    links = {
        "out.md": tmp_path / "secret.md",
        "outside": tmp_path,
        "env.txt": "../.env",
        "loop": ".",
        "up": "..",
    }
    for name, target in links.items():
        (library.root / "knowledge" / name).symlink_to(target)
    assert len(changes(library, "plan")) == 2


def test_what_is_skipped_is_counted(library):
    library.write("knowledge/logo.png", b"\x89PNG")
    assert "knowledge: skipped 1 picture." in library.cli("apply").stderr


def test_files_that_cannot_be_searched_are_named_before_anything_is_made(library, agents):
    library.write("knowledge/letter.odt", "a,b")
    library.write("knowledge/huge.txt", b"x" * (16 * 2**20 + 1))
    library.write("knowledge/scan.pdf", documents.pdf())
    said = library.cli("apply", status=2).stderr
    assert "letter.odt: Foundry cannot search" in said
    assert "huge.txt: larger" in said
    assert not agents.emulator.requests
    assert "scan.pdf: cannot be indexed: it holds no text" in library.cli("check", status=2).stdout


@pytest.mark.parametrize("leave_folder", [False, True])
def test_a_missing_or_empty_folder_never_empties_the_store(library, agents, leave_folder):
    library.cli("apply")
    shutil.rmtree(library.root / "knowledge")
    if leave_folder:
        (library.root / "knowledge").mkdir()
    library.cli("apply", "--yes", status=2)
    with pytest.raises(ProjectError):
        agents.ask("reader", "quince?")
    assert stored(agents) == ORIGINAL


def test_the_old_version_stays_until_its_replacement_is_indexed(library, agents):
    library.cli("apply", "--keep", "1")
    library.write("knowledge/a/notes.md", "New.")
    agents.faults.inject("failed_indexing", times=2)
    error = library.json("apply", status=1)["last_error"]
    assert error["code"] == "indexing_failed"
    assert "knowledge/a/notes.md: Indexing failed" in error["message"]
    assert served_texts(agents) == uploaded_texts(agents) == ORIGINAL
    library.cli("apply")
    assert stored(agents) == ["New.", "The medlar code is 222."]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "skip"),
    [
        ("POST /openai/v1/files", 0),
        ("POST /openai/v1/files", 20),
        ("/files", 0),
        ("/files", 3),
        ("POST /openai/v1/vector_stores", 0),
        ("POST /openai/v1/vector_stores", 1),
        ("POST /openai/v1/vector_stores", 2),
        ("DELETE", 0),
        ("DELETE", 3),
        ("DELETE", 20),
    ],
)
def test_an_interrupted_sync_leaves_nothing_for_longer_than_a_day(library, agents, path, skip):
    write_many(library, 24)
    library.cli("apply", "--keep", "1")
    texts = write_many(library, 24, version=2)
    agents.faults.inject("unauthorized", path=path, skip=skip)
    if path == "DELETE":  # the release is served by then
        assert "finish the clean-up" in library.json("apply")["warnings"][0]
    else:
        library.cli("apply", status=1)
        agents.faults.clock_offset = 25 * 3600
    library.cli("apply")
    assert stored(agents) == sorted([*texts, *ORIGINAL])


@pytest.mark.slow
def test_indexing_has_a_deadline_and_a_stuck_file_can_be_replaced(library, agents, monkeypatch):
    agents.faults.inject("stuck_indexing", times=2)
    with monkeypatch.context() as patch:
        patch.setattr(stores, "INDEXING_SECONDS", 0.3)
        error = library.json("apply", status=1)["last_error"]
    assert error["code"] == "indexing_timeout"
    assert "knowledge/a/notes.md: not done" in error["message"]
    library.write("knowledge/a/notes.md", "A.")
    library.write("knowledge/b/notes.md", "B.")
    library.cli("apply")
    assert stored(agents) == ["A.", "B."]


@pytest.mark.slow
@pytest.mark.anyio
async def test_first_questions_at_once_make_one_of_everything(library, agents):
    events = []
    async with agents.session() as foundry:
        asks = [foundry.ask("reader", "quince?", on_event=events.append) for _ in range(8)]
        results = await asyncio.gather(*asks)
    assert {result.status for result in results} == {"completed"}
    state = agents.emulator.store
    (agent,) = state.agents.all()
    assert (state.vector_stores.count(), state.versions(agent["name"]).count()) == (1, 1)
    assert uploaded_texts(agents) == ORIGINAL
    indexing = [event for event in events if event.type == "indexing"]
    assert [each.progress for each in indexing if "Uploading" in each.text] == [(1, 2), (2, 2)]


@pytest.mark.slow
def test_what_vanished_from_foundry_is_put_back(library, agents, http):
    state = agents.emulator.store
    library.cli("apply", "--keep", "1")
    http.delete(f"/openai/v1/files/{state.files.all()[0]['id']}")
    assert len(changes(library, "apply")) == 1
    http.delete(f"/openai/v1/vector_stores/{state.vector_stores.all()[0]['id']}")
    assert "111" in agents.ask("reader", "quince?").text
    library.cli("clean")
    agents.faults.clock_offset = 25 * 3600  # the lost store's files are orphans
    library.cli("apply")
    assert stored(agents) == ORIGINAL


@pytest.mark.slow
def test_one_edit_uploads_one_file(library, agents, monkeypatch):
    """The 10 files are on three pages of a store's list."""
    monkeypatch.setattr(stores, "PAGE_SIZE", 4)
    texts = write_many(library, 8)
    library.cli("apply")
    for number in range(4):
        texts[number] = f"Edited {number}."
        library.write(f"knowledge/{number}.md", texts[number])
        writes(agents)
        library.cli("apply")
        assert uploads(writes(agents)) == 1
    assert served_texts(agents) == sorted([*texts, *ORIGINAL])
    state = agents.emulator.store
    assert (state.vector_stores.count(), state.files.count()) == (3, 12)


@pytest.mark.anyio
async def test_a_sync_attaches_in_batches_and_waits_out_throttling(library, agents, monkeypatch):
    waits = []

    async def no_sleep(seconds):
        waits.append(seconds)

    write_many(library, 8)
    monkeypatch.setattr(stores, "BATCH_SIZE", 4)
    monkeypatch.setattr(failures, "asyncio", type("Clock", (), {"sleep": no_sleep}))
    for path in ("/file_batches", "POST /openai/v1/files", "/versions"):
        agents.faults.inject("rate_limit", path=path, times=2, retry_after=60)
    events = []
    async with agents.session() as foundry:
        await foundry.releases.apply(on_event=events.append)
    assert waits == [event.seconds for event in events if event.type == "retry"] == [60] * 6
    assert len(stored(agents)) == 10
    (store,) = agents.emulator.store.vector_stores.all()
    assert agents.emulator.store.batches(store["id"]).count() == 3
