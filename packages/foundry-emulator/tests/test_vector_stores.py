"""Files and vector stores: indexing, limits, expiry and search."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from foundry_emulator.extract import extract
from foundry_emulator.passages import split

DAY = 24 * 60 * 60
A_WEEK = {"anchor": "last_active_at", "days": 7}


def test_a_file_is_found_only_once_its_indexing_was_seen_to_end(api):
    store = api.new_store()
    file = api.upload("fruit.md", b"Quince jam.")
    assert api.post(f"{store}/files", json={"file_id": file}).json()["status"] == "in_progress"
    assert api.search(store, "quince") == []
    assert api.get(f"{store}/files/{file}").json()["status"] == "completed"
    assert api.search(store, "quince") == ["fruit.md"]


def test_indexing_can_be_made_to_outlast_a_poll(api, emulator):
    emulator.faults.indexing_latency = 600
    store = api.new_store(file_ids=[api.upload("a.md")])
    assert api.get(store).json()["status"] == "in_progress"
    emulator.faults.indexing_latency = 0
    assert api.get(store).json()["status"] == "completed"


@pytest.mark.parametrize("large_ones", [1, 101])
def test_small_files_do_not_wait_for_large_ones(api, monkeypatch, large_ones):
    monkeypatch.setattr("foundry_emulator.indexing.BYTES_AT_ONCE", 20)
    large = [api.upload("large.md", b"Medlar jelly. " * 2) for _ in range(large_ones)]
    store = api.new_store(file_ids=[api.upload("a.md"), *large, api.upload("b.md")])
    counts = api.get(store).json()["file_counts"]
    assert counts["completed"] == 2
    assert counts["in_progress"] == large_ones
    assert sorted(api.search(store, "text")) == ["a.md", "b.md"]
    assert api.search(store, "medlar") == []
    assert api.get(store).json()["status"] == "completed"
    assert api.search(store, "medlar")[0] == "large.md"


def test_a_small_file_is_indexed_while_a_large_one_is_being_read(api, monkeypatch):
    is_reading, may_end = threading.Event(), threading.Event()

    def read_slowly(name, data):
        if name == "large.md":
            is_reading.set()
            may_end.wait(30)
        return extract(name, data)

    monkeypatch.setattr("foundry_emulator.indexing.BYTES_AT_ONCE", 20)
    monkeypatch.setattr("foundry_emulator.indexing.extract", read_slowly)
    store = api.new_store(file_ids=[api.upload("large.md", b"Medlar jelly. " * 2)])
    with ThreadPoolExecutor() as pool:
        pool.submit(api.get, store)
        assert is_reading.wait(30)
        api.post(f"{store}/files", json={"file_id": api.upload("small.md")})
        counts = api.get(store).json()["file_counts"]
        may_end.set()
    assert counts["completed"] == 1
    assert counts["in_progress"] == 1


def test_files_of_any_size_that_nobody_polls_are_found_after_a_while(api, monkeypatch):
    monkeypatch.setattr("foundry_emulator.indexing.BYTES_AT_ONCE", 20)
    files = [api.upload("large.md", b"Quince jelly. " * 2), api.upload("small.md", b"Quince jam.")]
    store = api.new_store(file_ids=files)
    assert api.search(store, "quince") == []
    monkeypatch.setattr("foundry_emulator.indexing.UNPOLLED_SECONDS", 0)
    assert sorted(api.search(store, "quince")) == ["large.md", "small.md"]


def test_a_batch_counts_its_own_files(api, emulator):
    store = api.new_store(file_ids=[api.upload("before.md")])
    files = [api.upload(name) for name in ("fails.md", "stuck.md", "damaged.pdf", "fine.md")]
    emulator.faults.inject("failed_indexing")
    emulator.faults.inject("stuck_indexing")
    batch = api.post(f"{store}/file_batches", json={"file_ids": files}).json()
    assert batch["file_counts"]["in_progress"] == 4

    path = f"{store}/file_batches/{batch['id']}"
    counts = {"in_progress": 1, "completed": 1, "failed": 2, "cancelled": 0, "total": 4}
    assert api.get(path).json()["file_counts"] == counts
    failed = api.get(f"{path}/files", params={"filter": "failed"}).json()["data"]
    assert [file["last_error"]["code"] for file in failed] == ["invalid_file", "server_error"]


def test_each_file_of_a_batch_may_have_its_own_attributes(api):
    store = api.new_store()
    files = [{"file_id": api.upload("a.md"), "attributes": {"n": n}} for n in ("one", "two")]
    api.post(f"{store}/file_batches", json={"files": files}).raise_for_status()
    attached = api.get(f"{store}/files").json()["data"]
    assert [file["attributes"]["n"] for file in attached] == ["two", "one"]


def test_a_refused_batch_attaches_nothing(api):
    store = api.new_store()
    good = api.upload("a.md")
    for ids in ([good, api.upload("table.csv")], [good] * 501, []):
        assert api.post(f"{store}/file_batches", json={"file_ids": ids}).status_code == 400
    assert api.get(store).json()["file_counts"]["total"] == 0


def test_a_file_deleted_before_it_is_indexed_leaves_nothing(api):
    file = api.upload("fruit.md", b"Quince jam.")
    store = api.new_store(file_ids=[file])
    api.delete(f"/openai/v1/files/{file}")
    assert api.get(store).json()["file_counts"]["total"] == 0
    assert api.search(store, "quince") == []


@pytest.mark.slow
def test_attach_requests_are_throttled_for_each_store(api, emulator):
    store = api.new_store()
    body = {"file_id": api.upload("a.md")}
    statuses = {api.post(f"{store}/files", json=body).status_code for _ in range(300)}
    assert statuses == {200}
    refused = api.post(f"{store}/file_batches", json={"file_ids": [body["file_id"]]})
    assert refused.status_code == 429
    assert 1 <= int(refused.headers["Retry-After"]) <= 60
    assert api.post(f"{api.new_store()}/files", json=body).status_code == 200
    emulator.faults.attach_window = 0
    assert api.post(f"{store}/files", json=body).status_code == 200


def test_a_store_has_a_limit(api, monkeypatch):
    monkeypatch.setattr("foundry_emulator.vector_stores.MAX_FILES", 2)
    first, second, third = (api.upload("a.md") for _ in range(3))
    files = f"{api.new_store(file_ids=[first, second])}/files"
    assert api.post(files, json={"file_id": third}).status_code == 400
    api.delete(f"{files}/{second}")
    assert api.post(files, json={"file_id": third}).status_code == 200
    assert api.post(files, json={"file_id": second}).status_code == 400


@pytest.mark.slow
def test_the_list_of_files_comes_in_pages_of_200(api, sdk):
    ids = [api.upload("a.md") for _ in range(201)]
    first = sdk.files.list(limit=10_000)
    assert (len(first.data), first.has_more) == (200, True)
    assert [file.id for file in first] == ids[::-1]


def test_a_store_expires_unless_it_is_used(api, emulator):
    file = api.upload("fruit.md", b"Quince jam.")
    store = api.new_store(file_ids=[file], expires_after=A_WEEK)
    shown = api.get(store).json()
    assert shown["expires_at"] == shown["last_active_at"] + 7 * DAY

    emulator.faults.clock_offset = 6 * DAY
    assert api.search(store, "quince") == ["fruit.md"]
    emulator.faults.clock_offset = 12 * DAY
    assert api.get(store).json()["status"] == "completed"

    emulator.faults.clock_offset = 14 * DAY
    assert api.get(store).json()["status"] == "expired"
    tools = [{"type": "file_search", "vector_store_ids": [shown["id"]]}]
    for refused in (
        api.respond(input="quince?", tools=tools),
        api.post(f"{store}/files", json={"file_id": file}),
        api.post(store, json={"expires_after": None}),
    ):
        assert "is expired" in refused.json()["error"]["message"]
    assert api.delete(store).status_code == 200


def test_null_lifts_an_expiry_and_other_changes_keep_it(api, emulator):
    store = api.new_store(expires_after=A_WEEK, metadata={"owner": "shop"})
    renamed = api.post(store, json={"name": "new"}).json()
    assert (renamed["expires_after"], renamed["metadata"]) == (A_WEEK, {"owner": "shop"})
    assert api.post(store, json={"expires_after": None}).json()["expires_at"] is None
    emulator.faults.clock_offset = 400 * DAY
    assert api.get(store).json()["status"] == "completed"


@pytest.mark.parametrize(
    "query", ['"quince', "quince AND NOT (x OR", "text:quince*", "NEAR(quince) -^'; --"]
)
def test_quotes_and_operators_are_just_text(api, query):
    id = api.indexed_store(fruit="Quince jam.", other="Medlar.")
    assert api.search(f"/openai/v1/vector_stores/{id}", query) == ["fruit.md"]


def test_search_results_are_shown_only_on_request(api):
    tools = [{"type": "file_search", "vector_store_ids": [api.indexed_store(fruit="Quince jam.")]}]
    assert "results" not in api.respond(input="quince?", tools=tools).json()["output"][0]
    response = api.respond(input="quince?", tools=tools, include=["file_search_call.results"])
    (result,) = response.json()["output"][0]["results"]
    assert result.keys() == {"file_id", "filename", "score", "text", "attributes"}


@pytest.mark.parametrize("seed", range(10))
def test_passages_lose_no_word(seed):
    rng = random.Random(seed)
    words = [f"w{number}" for number in range(rng.randrange(1, 2000))]
    text = "".join(word + rng.choice("   \n") for word in words)
    passages = split(text, 100, rng.choice([0, 25, 50]))
    assert {word for passage in passages for word in passage.split()} == set(words)
    assert max(map(len, passages)) <= 400


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_the_order_of_uploads_does_not_settle_a_tie(emulator, names):
    passages = emulator.store.passages("vs_1")
    for name in names:
        emulator.store.files.add({"id": name, "filename": f"{name}.md"})
        passages.add(name, ["Pens."])
    assert [passages.find(id).file_id for id in passages.with_words(["pens"], 2)] == ["a", "b"]


def test_line_endings_do_not_change_a_files_text():
    assert extract("a.md", b"Pens.\r\nInk.") == extract("a.md", b"Pens.\nInk.")
