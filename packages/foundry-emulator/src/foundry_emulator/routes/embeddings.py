"""Embeddings, from the model that also serves search by meaning."""

import base64
from typing import Annotated, Literal

from pydantic import Field
from starlette.requests import Request

from ..embeddings import HOW_TO_INSTALL, is_installed
from ..emulator import Emulator
from ..errors import ApiError, invalid, unsupported
from ..passages import CHARACTERS_PER_TOKEN
from ..store import Json
from ..wire import Body, read
from . import Routes

MAX_INPUTS = 2048
MAX_TOKENS = 8192  # of one input
Token = Annotated[int, Field(ge=0, lt=2**31)]


class NewEmbeddings(Body):
    """A request for embeddings of texts, or of their tokens."""

    model: str
    input: str | list[str] | list[Token] | list[list[Token]]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = Field(default=None, ge=1, le=3072)
    user: str | None = None


async def _create(emulator: Emulator, request: Request, deployment: str | None = None) -> Json:
    given = await read(request, NewEmbeddings, deployment)
    if not is_installed():
        raise unsupported(f"embeddings until you {HOW_TO_INSTALL}")
    if emulator.embedder is None:
        raise unsupported("embeddings while FOUNDRY_EMULATOR_EMBEDDINGS is off")
    emulator.require_deployment(given.model)
    texts = [_text(one) for one in _inputs(given)]

    import numpy

    data = []
    for index, vector in enumerate(await emulator.embedder.embed(texts)):
        if given.dimensions:
            # Zeros lengthen a vector without changing any similarity.
            shortened = vector[: given.dimensions]
            vector = numpy.pad(shortened, (0, given.dimensions - len(shortened)))
            vector /= numpy.linalg.norm(vector)
        embedding = vector.tolist()
        if given.encoding_format == "base64":
            embedding = base64.b64encode(vector.astype("<f4").tobytes()).decode()
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    tokens = sum(len(text) // CHARACTERS_PER_TOKEN + 1 for text in texts)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": given.model, "usage": usage}


def _inputs(given: NewEmbeddings) -> list[str | list[int]]:
    """The inputs as a list, whether one or several were sent."""
    if isinstance(given.input, str):
        return [given.input]
    tokens = [one for one in given.input if isinstance(one, int)]
    if tokens:
        return [tokens]
    inputs = [one for one in given.input if not isinstance(one, int)]
    if not 1 <= len(inputs) <= MAX_INPUTS:
        raise invalid(f"Give from 1 to {MAX_INPUTS:,} inputs.", "input")
    return inputs


def _text(one: str | list[int]) -> str:
    limit = MAX_TOKENS * CHARACTERS_PER_TOKEN if isinstance(one, str) else MAX_TOKENS
    if not 1 <= len(one) <= limit:
        raise invalid(f"An input must have from 1 to {MAX_TOKENS:,} tokens.", "input")
    if isinstance(one, str):
        return one

    # LangChain sends the tokens of OpenAI's embedding models, which mean nothing to ours.
    import tiktoken

    try:
        return tiktoken.get_encoding("cl100k_base").decode(one)
    except KeyError as error:
        raise invalid(f"Unknown token: {error}.", "input") from error
    except OSError as error:
        message = f"Cannot download the vocabulary to read tokens with. Send text. ({error})"
        raise ApiError(500, "model_error", message) from error


ROUTES: Routes = {"POST /embeddings": _create}
