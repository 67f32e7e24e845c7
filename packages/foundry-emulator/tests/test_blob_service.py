"""What is the emulator's own in its Blob service. tests/test_state_store.py compares the rest."""

import sqlite3
import threading
from contextlib import closing

import pytest
from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError, ResourceModifiedError
from azure.storage.blob import ContainerClient
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foundry_emulator import Emulator
from foundry_emulator.emulator import STORE_PATH
from foundry_emulator.store import Blob


@pytest.fixture
def container(api):
    url = str(api.base_url.join(STORE_PATH))
    options = {"max_single_get_size": 4, "max_chunk_get_size": 4, "retry_total": 0}
    with ContainerClient.from_container_url(url, use_env_settings=False, **options) as client:
        yield client


def fill(emulator, names):
    with emulator.store.transaction():
        for name in names:
            emulator.store.blobs.put(Blob(name, "0x1", 0, 0, "text/plain", {}, 0), b"")


def test_a_read_in_ranges_never_mixes_two_versions(container):
    container.upload_blob("a", b"0123456789")
    assert container.download_blob("a").readall() == b"0123456789"
    download = container.download_blob("a")
    container.upload_blob("a", b"abcdefghij", overwrite=True)
    with pytest.raises(ResourceModifiedError):
        download.readall()


@pytest.mark.slow
@pytest.mark.parametrize("change", ["put", "delete"])
def test_a_condition_is_checked_after_another_writer_of_the_file_ends(container, emulator, change):
    blob = container.get_blob_client("a")
    etag = blob.upload_blob(b"first")["etag"]
    condition = {"etag": etag, "match_condition": MatchConditions.IfNotModified}
    with closing(sqlite3.connect(emulator.store.db.path, check_same_thread=False)) as other:
        other.execute("UPDATE blobs SET etag = '0x2'")
        commit = threading.Timer(0.3, other.commit)
        commit.start()
        with pytest.raises(ResourceModifiedError):
            if change == "put":
                blob.upload_blob(b"stale", overwrite=True, **condition)
            else:
                blob.delete_blob(**condition)
        commit.join()


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        (lambda c: c.delete_container(), "DELETE '/state' with {'restype': 'container'}"),
        (lambda c: c.get_blob_client("a").stage_block("1", b"x"), "'comp': 'block'"),
        (lambda c: c.get_blob_client("a").acquire_lease(), "x-ms-lease-"),
        (lambda c: c.get_blob_client("a").create_append_blob(), "other than block blobs"),
        (lambda c: c.upload_blob("a", b"x", tags={"a": "b"}), "x-ms-tags"),
        (lambda c: list(c.list_blobs(include=["snapshots"])), "include='snapshots'"),
        (lambda c: c.upload_blob("a" * 1025, b"x"), "at most 1,024"),
        (lambda c: c.upload_blob("a\t", b"x"), "control character"),
        (lambda c: c.upload_blob("a", b"x", metadata={"a": "b" * 8192}), "MetadataTooLarge"),
        (lambda c: next(c.list_blobs().by_page("not a marker")), "marker is not valid"),
    ],
)
def test_all_else_is_refused_by_name(container, request_, named):
    with pytest.raises(HttpResponseError) as refusal:
        request_(container)
    assert refusal.value.status_code == 400
    assert named in refusal.value.message
    assert not list(container.list_blob_names())


def test_a_page_on_another_site_cannot_read_the_store(container):
    with pytest.raises(HttpResponseError, match="foreign Host or Origin"):
        container.download_blob("a", headers={"Origin": "https://site.example"})


def test_only_a_fault_that_names_the_store_strikes_it(api, container, emulator):
    emulator.faults.inject("server_error", path="")
    emulator.faults.inject("rate_limit", path="PUT /state/b")
    container.upload_blob("a", b"x")
    with pytest.raises(HttpResponseError, match="ServerBusy"):
        container.upload_blob("b", b"x")
    assert api.get("/agents").status_code == 500
    assert list(emulator.store_requests) == ["PUT /state/a", "PUT /state/b"]
    assert list(emulator.requests) == ["GET /agents"]


NAMES = st.text("a/0é\U0001f600", max_size=4)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(names=st.sets(NAMES.filter(bool)), prefix=NAMES, delimiter=st.sampled_from(["", "/", "a/"]))
def test_a_listing_is_the_sorted_names_cut_at_the_delimiter(emulator, names, prefix, delimiter):
    emulator.store.db.run("DELETE FROM blobs")
    fill(emulator, names)
    expected = {name for name in names if name.startswith(prefix)}
    if delimiter:
        parts = (name.removeprefix(prefix).partition(delimiter) for name in expected)
        expected = {prefix + start + cut for start, cut, _ in parts}
    listed = emulator.store.blobs.list(prefix, delimiter, "")
    assert [getattr(entry, "name", entry) for entry in listed] == sorted(expected)


def test_a_listing_does_not_read_past_other_blobs(emulator):
    def steps():
        taken = []
        emulator.store.db._connection.set_progress_handler(lambda: taken.append(1), 1)
        assert len(list(emulator.store.blobs.list("m/", "", ""))) == 150
        assert list(emulator.store.blobs.list("", "/", "")) == ["a/", "m/", "z/"]
        emulator.store.db._connection.set_progress_handler(None, 1)
        return len(taken)

    fill(emulator, (f"{folder}/{n}" for folder in "amz" for n in range(150)))
    steps()  # newer versions of SQLite also count the preparing of a statement
    among_few = steps()
    fill(emulator, (f"{folder}/{n}" for folder in "az" for n in range(5000)))
    assert steps() == among_few


def test_a_file_from_before_the_store_gains_it(api, emulator):
    api.add_version("kept")
    with closing(sqlite3.connect(emulator.store.db.path)) as file:
        file.execute("DROP TABLE blobs")
    with closing(Emulator(emulator.store.db.path.parent, emulator.settings)) as again:
        fill(again, ["a"])
        assert again.store.blobs.find("a") and again.store.agents.find("kept")
