"""The command and its state: what survives a kill or an upgrade, and what a bad disk gives."""

import os
import shutil
import socket
import sqlite3
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import pytest

from foundry_emulator import Emulator, EmulatorError
from support.first_release import FIRST_SOURCE, check_out

COMMAND = [shutil.which("foundry-emulator", path=Path(sys.executable).parent), "--port", "0"]
SERVE_FIRST_RELEASE = """
from pathlib import Path
from foundry_emulator import Emulator, Server
from foundry_emulator.app import create_app

assert Path.cwd() in Path(create_app.__code__.co_filename).parents
settings = {"FOUNDRY_MODEL_NAME": "test-model", "FOUNDRY_EMULATOR_EMBEDDINGS": "off"}
server = Server(create_app(Emulator(Path(".foundry"), settings)))
print(f"FOUNDRY_PROJECT_ENDPOINT={server.url}/api/projects/local", flush=True)
server.wait()
"""


@contextmanager
def running(command, folder, **settings):
    """Start an emulator, and yield it with the first setting that it prints: its endpoint."""
    env = os.environ | {"FOUNDRY_MODEL_NAME": "test-model", **settings}
    options = {"cwd": folder, "env": env, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process, process.stdout.readline().strip().partition("=")[2]
        finally:
            process.kill()


@pytest.mark.slow
def test_the_command_starts_in_an_empty_folder_and_prints_its_settings(tmp_path):
    with running([*COMMAND, "--tls"], tmp_path, FOUNDRY_MODEL_NAME="") as (process, endpoint):
        shown = dict(process.stdout.readline().strip().split("=") for _ in range(7))
        bundle = shown["SSL_CERT_FILE"]
        assert shown["NODE_EXTRA_CA_CERTS"] == shown["REQUESTS_CA_BUNDLE"] == bundle
        assert shown["OPENAI_BASE_URL"] == f"{endpoint}/openai/v1"
        answer = httpx2.post(
            f"{shown['OPENAI_BASE_URL']}/responses",
            json={"model": shown["FOUNDRY_MODEL_NAME"], "input": "Hi"},
            headers={"Authorization": f"Bearer {shown['OPENAI_API_KEY']}"},
            verify=ssl.create_default_context(cafile=bundle),
            trust_env=False,
        )
        assert answer.json()["status"] == "completed"
        if os.name != "nt":  # there, a terminated process runs no more code
            process.terminate()
            assert process.wait() == 0
            assert not Path(bundle).exists()
    assert [path.name for path in tmp_path.iterdir()] == [".foundry"]


@pytest.mark.slow
def test_on_a_fixed_port_the_settings_outlast_a_restart(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    printed = set()
    for _ in range(2):
        with running([*COMMAND, "--tls", "--port", str(port)], tmp_path) as (process, endpoint):
            lines = tuple(process.stdout.readline().strip() for _ in range(7))
            trust = ssl.create_default_context(cafile=lines[-1].partition("=")[2])
            assert (
                httpx2.get(f"{endpoint}/agents", verify=trust, trust_env=False).status_code == 401
            )
            printed.add(lines)
            process.terminate()
            process.wait()
    assert len(printed) == 1


@pytest.mark.slow
def test_what_was_acknowledged_survives_kill(tmp_path, connect):
    acknowledged = []

    def write(api):
        body = {"items": [{"role": "user", "content": "Hi"}]}
        for _ in range(2000):
            acknowledged.append(api.post("/openai/v1/conversations", json=body).json()["id"])

    with running(COMMAND, tmp_path) as (process, endpoint), ThreadPoolExecutor() as pool:
        api = connect(endpoint)
        unindexed = api.new_store(file_ids=[api.upload("fruit.md", b"Quince jam.")])
        writer = pool.submit(write, api)
        while len(acknowledged) < 50 and not writer.done():
            time.sleep(0.01)
        process.kill()

    with running(COMMAND, tmp_path) as (_, endpoint):
        api = connect(endpoint)
        pages = [api.get(f"/openai/v1/conversations/{id}/items").json() for id in acknowledged]
        assert [len(page["data"]) for page in pages] == [1] * max(len(acknowledged), 50)
        assert api.get(unindexed).json()["status"] == "completed"
        assert api.search(unindexed, "quince") == ["fruit.md"]


@pytest.mark.slow
def test_the_state_of_the_first_release_opens_whole(tmp_path, connect):
    check_out(FIRST_SOURCE, tmp_path)
    with running([sys.executable, "-c", SERVE_FIRST_RELEASE], tmp_path) as (_, endpoint):
        api = connect(endpoint)
        store = api.new_store(name="docs", metadata={"owner": "shop"})
        file = api.upload("fruit.md", b"The quince code is 111.")
        batch = api.post(f"{store}/file_batches", json={"file_ids": [file]}).json()
        tools = [{"type": "file_search", "vector_store_ids": [batch["vector_store_id"]]}]
        api.add_version("a")
        api.add_version("a", tools=tools)
        conversation = api.post("/openai/v1/conversations", json={}).json()["id"]
        ask = {
            "agent_reference": {"type": "agent_reference", "name": "a"},
            "conversation": conversation,
            "input": "What is the quince code?",
        }
        response = api.respond(**ask).json()["id"]
        paths = [
            *("/agents", "/agents/a/versions", "/openai/v1/files", "/openai/v1/vector_stores"),
            f"{store}/files",
            f"{store}/file_batches/{batch['id']}",
            f"/openai/v1/conversations/{conversation}/items",
            f"/openai/v1/responses/{response}",
            f"/openai/v1/responses/{response}/input_items",
        ]
        before = [api.get(path).raise_for_status().json() for path in paths]

    # What a response made is now listed with two more keys.
    reference = {"type": "agent_reference", "name": "a", "version": "2"}
    for item in before[paths.index(f"/openai/v1/conversations/{conversation}/items")]["data"]:
        if "created_by" in item:
            item |= {"response_id": response, "agent_reference": reference}

    with running(COMMAND, tmp_path) as (_, endpoint):
        api = connect(endpoint)
        assert [api.get(path).json() for path in paths] == before
        assert api.get(f"/openai/v1/files/{file}/content").text == "The quince code is 111."
        assert "111" in api.respond(**ask).json()["output"][-1]["content"][0]["text"]
        assert api.add_version("a")["version"] == "3"


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["not a database", "cut short", "from a later release"])
def test_a_file_that_cannot_be_opened_gives_one_line_and_is_left_alone(tmp_path, damage):
    Emulator(tmp_path / ".foundry", {}).close()
    path = tmp_path / ".foundry" / "emulator.db"
    if damage == "not a database":
        path.write_text("Notes\n" * 100)
    elif damage == "cut short":
        path.write_bytes(path.read_bytes()[:5000])
    else:
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()

    done = subprocess.run(COMMAND, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "emulator.db" in line
    assert ("format 99" if damage == "from a later release" else "damaged") in line
    assert path.read_bytes() == before


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "state").write_text("A file.")
    with pytest.raises(EmulatorError, match=r"Cannot open .*emulator\.db"):
        Emulator(tmp_path / "state", {})


@pytest.mark.parametrize("damage", ["UPDATE objects SET body = '{'", "DROP TABLE objects"])
def test_damage_that_shows_later_gives_one_line(api, emulator, damage):
    api.add_version("a")
    emulator.store.db.run(damage)
    error = api.get("/agents").json()["error"]
    assert error["code"] == "emulator_storage_failed"
    assert "emulator.db: it is damaged" in error["message"]


@pytest.mark.slow
def test_a_full_disk_gives_one_line_and_loses_nothing(api, emulator):
    kept = api.upload("kept.md")
    emulator.store.db.run("PRAGMA max_page_count = 1")  # SQLite then reports a full disk
    large = "word " * 100_000
    form = {"data": {"purpose": "assistants"}, "files": {"file": ("a.md", large.encode())}}
    for refused in (api.post("/openai/v1/files", **form), api.respond(input=large)):
        assert refused.status_code == 424
        assert "emulator.db: the disk is full" in refused.json()["error"]["message"]
    last_event = api.respond(input=large, stream=True).text.rpartition("event: ")[2]
    assert last_event.startswith("response.failed")
    assert "the disk is full" in last_event

    emulator.store.db.run("PRAGMA max_page_count = 100000")
    added = api.upload("a.md", large.encode())
    assert [file["id"] for file in emulator.store.files.all()] == [kept, added]
