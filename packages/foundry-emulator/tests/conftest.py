"""An emulator and a client for it, for the tests that need no project and no runtime."""

import socket

import httpx2
import pytest

from foundry_emulator import Emulator, ScriptedModel, Server
from foundry_emulator.app import create_app
from foundry_emulator.emulator import PROJECT_PATH

SETTINGS = {"FOUNDRY_MODEL_NAME": "test-model", "FOUNDRY_EMULATOR_EMBEDDINGS": "off"}


class Api(httpx2.Client):
    """A project's HTTP API, with short forms of the requests that tests make most."""

    def __init__(self, url):
        super().__init__(
            base_url=url,
            headers={"Authorization": "Bearer test"},
            params={"api-version": "v1"},
            timeout=60,
            trust_env=False,
        )

    def respond(self, **body):
        return self.post("/openai/v1/responses", json={"model": "test-model", **body})

    def add_version(self, name, description="", **definition):
        definition = {"kind": "prompt", "model": "test-model", **definition}
        body = {"definition": definition, "description": description}
        return self.post(f"/agents/{name}/versions", json=body).raise_for_status().json()

    def upload(self, name, data=b"Text."):
        form = {"data": {"purpose": "assistants"}, "files": {"file": (name, data)}}
        return self.post("/openai/v1/files", **form).raise_for_status().json()["id"]

    def new_store(self, **body):
        """The path of a new vector store, which nobody has polled."""
        created = self.post("/openai/v1/vector_stores", json=body).raise_for_status().json()
        return f"/openai/v1/vector_stores/{created['id']}"

    def indexed_store(self, **texts):
        """The id of a vector store that holds NAME.md for each text, ready to be searched."""
        ids = [self.upload(f"{name}.md", text.encode()) for name, text in texts.items()]
        return self.get(self.new_store(file_ids=ids)).json()["id"]

    def search(self, store_path, query):
        found = self.post(f"{store_path}/search", json={"query": query}).raise_for_status()
        return [result["filename"] for result in found.json()["data"]]


@pytest.fixture
def emulator(tmp_path):
    emulator = Emulator(tmp_path / "state", SETTINGS)
    emulator.store.db.sync_to_disk(False)
    yield emulator
    emulator.close()


@pytest.fixture
def connect():
    """Makes a client for the project at an address."""
    clients = []

    def connect(url):
        clients.append(Api(url))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def api(emulator, connect):
    with Server(create_app(emulator)) as server:
        yield connect(server.url + PROJECT_PATH)


@pytest.fixture
def sdk(api):
    """The openai package's client, which does not retry."""
    import openai

    return openai.OpenAI(
        base_url=f"{api.base_url}openai/v1", api_key="test", http_client=api, max_retries=0
    )


@pytest.fixture
def script(emulator):
    """Has the model play the given turns, all of which the test must use."""
    models = []

    def script(*turns):
        emulator.model = ScriptedModel(*turns)
        models.append(emulator.model)
        return emulator.model

    yield script
    for model in models:
        model.verify()


@pytest.fixture
def closed_url():
    """An address where nothing listens. The port is held, so that no other program takes it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
