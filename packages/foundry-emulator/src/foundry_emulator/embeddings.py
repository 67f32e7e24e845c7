"""Vectors for texts, from a sentence-embedding model that fastembed runs."""

import asyncio
import os
import re
import threading
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from .errors import ApiError, unsupported
from .passages import split
from .store import Passages

if TYPE_CHECKING:
    from fastembed import TextEmbedding
    from fastembed.common.types import NumpyArray

MODEL_FILES = ("tokenizer.json", "tokenizer_config.json", "onnx/model.onnx")
MIN_SIMILARITY = 0.2  # below this, all-MiniLM-L6-v2 finds any text a little like any other
# A passage gets a vector for each window of this many tokens, and its best one counts.
WINDOW = 128
WINDOW_OVERLAP = 32
HOW_TO_INSTALL = "install its extra `embeddings` (in a project: `uv sync --extra embeddings`)"

_loading = threading.Lock()


def is_installed() -> bool:
    """Whether the `embeddings` extra is there."""
    return find_spec("fastembed") is not None


class Embedder:
    """A model, by its folder or its name on Hugging Face. It is loaded on first use."""

    def __init__(self, model: str) -> None:
        self.model = model

    async def embed(self, texts: Sequence[str]) -> "NumpyArray":
        """One row of length 1 for each text."""
        if not is_installed():
            raise unsupported(f"embeddings until you {HOW_TO_INSTALL}")
        return await asyncio.to_thread(self._embed, texts)

    async def nearest(self, passages: Passages, query: str, limit: int) -> list[int]:
        """Passage ids, nearest first. Passages are embedded on the first search that needs them."""
        (wanted,) = await self.embed([query])
        for passage in passages.not_embedded(self.model):
            vectors = await self.embed(_windows(passage.text))
            passages.save_vectors(passage, self.model, vectors.tobytes())

        import numpy

        similarity = {}
        for id, saved in passages.vectors(self.model).items():
            windows = numpy.frombuffer(saved, numpy.float32).reshape(-1, len(wanted))
            similarity[id] = float((windows @ wanted).max(initial=0))
        near = [id for id in similarity if similarity[id] >= MIN_SIMILARITY]
        return sorted(near, key=lambda id: similarity[id], reverse=True)[:limit]

    def _embed(self, texts: Sequence[str]) -> "NumpyArray":
        import numpy

        with _loading:
            model = _load(self.model)
        return numpy.array(list(model.embed(texts)), numpy.float32)


def _windows(text: str) -> list[str]:
    """No window spans two paragraphs, as the other's subject would blur its meaning."""
    paragraphs = [part for part in re.split(r"\n\s*\n", text) if part.strip()]
    return [window for part in paragraphs for window in split(part, WINDOW, WINDOW_OVERLAP)]


def download(model: str) -> Path:
    """The model's folder. Files that the Hugging Face cache has are not asked for again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(model).is_dir():
        return Path(model)
    cached = [try_to_load_from_cache(model, name) for name in MODEL_FILES]
    if not all(isinstance(path, str) for path in cached):
        cached = [hf_hub_download(model, name) for name in MODEL_FILES]
    return Path(str(cached[0])).parent


@cache
def _load(model: str) -> "TextEmbedding":
    # Telemetry is on by default, and has to be off before onnxruntime is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = uuid4().hex  # fastembed refuses a name that it already knows
    try:
        folder = str(download(model))
        TextEmbedding.add_custom_model(
            name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=model), dim=0
        )
        return TextEmbedding(name, folder, cuda=False, specific_model_path=folder)
    except Exception as error:  # these libraries raise bare Exceptions
        message = f"Cannot load the embedding model {model}: {error}"
        raise ApiError(500, "model_error", message) from error
