"""Ask each hosted agent one question, because a version that is active may still not start."""

import asyncio
import time

from ..checks.expectations import Miss
from ..checks.outcomes import Attempt
from ..client.api import Api
from ..client.failures import from_body
from ..concurrency import for_each
from ..errors import RunError
from ..json_values import Json
from ..releases import hosted
from ..releases.state import RemoteState
from ..session import Foundry

QUESTION = "Hello. In one sentence, what can you help with?"
START_PAUSES = (5, 10, 20)  # a new session takes some seconds to start


async def ask_hosted_agents(foundry: Foundry) -> dict[str, Attempt]:
    """How each hosted agent of the release did. An emulator runs no code, so it has none."""
    if not foundry.connection.on_azure:
        return {}
    state = await RemoteState.read(Api(foundry.connection), to_write=False)
    names = sorted(name for name, record in state.ledger.served_agents.items() if record.hosted)
    attempts = await for_each(names, lambda name: _attempt(state, name))
    return {f"hosted/{name}": attempt for name, attempt in zip(names, attempts, strict=True)}


async def _attempt(state: RemoteState, name: str) -> Attempt:
    remote_name = hosted.hosted_name(state, name)
    code = state.ledger.served_agents[name].hosted
    started = time.monotonic()
    version = code and await hosted.version_with(state, name, code)
    misses = []
    tokens = 0
    if not version or not hosted.is_served(state, version):
        misses = [Miss(f"{remote_name} does not run the release's code.", "Run `agents apply`.")]
    else:
        try:
            response = await _ask(state.api, remote_name)
            tokens = (response.get("usage") or {}).get("total_tokens", 0)
        except RunError as error:
            hint = f"Its log is in the portal. {hosted.role_commands(state.api, version)}"
            misses = [Miss(str(error), hint)]
    return Attempt(
        status="failed" if misses else "passed",
        misses=misses,
        seconds=time.monotonic() - started,
        tokens=tokens,
        releases=[state.ledger.served_number],
    )


async def _ask(api: Api, remote_name: str) -> Json:
    pauses = list(START_PAUSES)
    while True:
        try:
            response = await api.ask_endpoint(remote_name, QUESTION)
            break
        except RunError as error:
            if error.code != "session_not_ready" or not pauses:
                raise
        await asyncio.sleep(pauses.pop(0))
    if response.get("status") != "completed" or not response.get("output"):
        raise from_body(response.get("error") or "The response has no answer.")
    return response
