"""One emulated Foundry project: its settings and its state."""

import asyncio
import re
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from . import embeddings
from .errors import ApiError, SetupError
from .fault_injection import FaultInjector
from .models import Model
from .models.chat import ChatModel
from .models.deployment import PROJECT_URL, DeploymentModel, GetToken
from .models.standin import StandIn
from .store import Store
from .vector_stores import VectorStores

PROJECT_PATH = "/api/projects/local"
# On loopback, Azure's SDK takes the first part of the path for the storage account's name.
STORE_PATH = "/devstoreaccount1/state"
CONNECTION_PREFIX = "FOUNDRY_CONNECTION_"
MODEL_HEADER = "x-emulator-model"  # names one of `Emulator.models`
DEFAULT_EMBEDDINGS = "Xenova/all-MiniLM-L6-v2"


class Emulator:
    """A project whose state is in `folder`. docs/emulator.md lists the settings.

    `get_token` signs in to Foundry, for a model that is a deployment there.
    """

    def __init__(
        self, folder: Path, settings: Mapping[str, str], get_token: GetToken | None = None
    ) -> None:
        self.settings = settings
        self.deployments = _deployments(settings)
        self.connections = _connections(settings)
        self.offline_data: Path | None = None
        if settings.get("FOUNDRY_EMULATOR_OFFLINE_DATA"):
            self.offline_data = Path(settings["FOUNDRY_EMULATOR_OFFLINE_DATA"])
        self.model = _model(settings, get_token)
        self.models: dict[str, Model] = {}  # others, for the requests that name them
        self.embedder = _embedder(settings)
        model_latency = _seconds(settings, "FOUNDRY_EMULATOR_MODEL_LATENCY")
        self.faults = FaultInjector(model_latency=model_latency)
        self.tool_timeout = 30.0
        self.requests: deque[str] = deque(maxlen=100_000)  # "METHOD /path", for tests to count
        self.store_requests: deque[str] = deque(maxlen=100_000)  # "METHOD /state/name"
        self.background: dict[str, asyncio.Task[None]] = {}

        self.store = Store(folder / "emulator.db")
        self.vector_stores = VectorStores(self.store, self.faults, self.embedder)

    def close(self) -> None:
        """Release the state's file."""
        self.store.db.close()

    def model_for(self, headers: Mapping[str, str]) -> Model:
        """The model that a request names, or else the usual one."""
        name = headers.get(MODEL_HEADER)
        if name is None:
            return self.model
        if name not in self.models:
            raise ApiError(400, "model_error", f"The emulator has no model {name!r}.")
        return self.models[name]

    def make_search_repeatable(self) -> None:
        """Search by meaning only if a setting asks for it, and not because it is installed."""
        if not self.settings.get("FOUNDRY_EMULATOR_EMBEDDINGS", "").strip():
            self.vector_stores.embedder = None

    def require_deployment(self, name: str) -> None:
        """Raise the service's 404 unless the settings name this deployment."""
        if name not in self.deployments:
            problem = f"The API deployment {name} does not exist."
            fix = "The emulator has those in FOUNDRY_MODEL_NAME and FOUNDRY_EMULATOR_DEPLOYMENTS."
            raise ApiError(404, "DeploymentNotFound", f"{problem} {fix}")

    def connection_secret(self, name_or_id: str) -> str | None:
        """The key of a connection, if there is such a connection."""
        return self.connections.get(connection_key(name_or_id.rpartition("/")[2]))

    def search_connections(self) -> list[str]:
        """The keyless connections to Azure AI Search: one for each folder of local indexes."""
        folders = self.offline_data.glob("search/*") if self.offline_data else []
        # With none, the service has no index yet: an agent can be stored, and its search fails.
        return sorted(path.name for path in folders if path.is_dir()) or ["search"]


def connection_key(name: str) -> str:
    """`shop-api` and FOUNDRY_CONNECTION_SHOP_API name the same connection."""
    return re.sub(r"[\W_]", "-", name).lower()


def _deployments(settings: Mapping[str, str]) -> list[str]:
    names = settings.get("FOUNDRY_MODEL_NAME", "").split()
    names += settings.get("FOUNDRY_EMULATOR_DEPLOYMENTS", "").replace(",", " ").split()
    return list(dict.fromkeys(names))


def _connections(settings: Mapping[str, str]) -> dict[str, str]:
    return {
        connection_key(name.removeprefix(CONNECTION_PREFIX)): key
        for name, key in settings.items()
        if name.startswith(CONNECTION_PREFIX) and key
    }


def _model(settings: Mapping[str, str], get_token: GetToken | None) -> Model:
    url = settings.get("FOUNDRY_EMULATOR_MODEL_URL")
    if not url:
        return StandIn()
    key = settings.get("FOUNDRY_EMULATOR_MODEL_KEY")
    if PROJECT_URL.match(url) and not key:
        if not get_token:
            raise SetupError("A model on Foundry needs a sign-in. Use `agents emulator` for that.")
        return DeploymentModel(url, get_token)
    try:
        return ChatModel(url, key)
    except ValueError as error:
        raise SetupError(str(error)) from error


def _embedder(settings: Mapping[str, str]) -> embeddings.Embedder | None:
    model = settings.get("FOUNDRY_EMULATOR_EMBEDDINGS", "").strip()
    if model.lower() == "off":
        return None
    if model or embeddings.is_installed():
        return embeddings.Embedder(model or DEFAULT_EMBEDDINGS)
    return None


def _seconds(settings: Mapping[str, str], name: str) -> float:
    text = settings.get(name, "").strip() or "0"
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text):
        raise SetupError(f"{name} must be a number of seconds, such as 1.5, and is {text!r}.")
    return float(text)
