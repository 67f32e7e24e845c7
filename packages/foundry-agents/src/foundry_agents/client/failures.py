"""A failed request: its RunError, and whether and when to try again. The SDKs' retries are off."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import httpx2
import openai
from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError

from ..errors import RunError
from ..events import Listener, Retry, ignore

T = TypeVar("T")

STATUS_CODES = {401: "unauthorized", 403: "forbidden", 404: "not_found", 429: "rate_limit_exceeded"}

# Seconds before each retry, unless the service names a time.
RECONNECT_PAUSES = (0.1, 0.5, 1)
SERVER_ERROR_PAUSES = (0.5, 2, 8)
THROTTLE_PAUSES = (2, 8, 15, *[25] * 27)
MAX_THROTTLED_SECONDS = 190  # quotas are counted in windows of 60 seconds, and this covers three


@contextmanager
def translated() -> Iterator[None]:
    """Raise whatever either SDK raises in the block as a RunError."""
    try:
        yield
    except openai.APIStatusError as error:
        raise from_body(error.body, error.status_code, error.response.headers) from error
    except (openai.APIConnectionError, httpx2.TransportError) as error:
        raise _no_answer(error.__cause__ or error) from error
    except openai.APIError as error:  # an `error` event in a stream
        raise from_body(error.body) from error
    except AzureError as error:
        response: Any = getattr(error, "response", None)
        if not isinstance(error, HttpResponseError) or response is None:
            raise _no_answer(error) from error
        storage_code = response.headers.get("x-ms-error-code")
        if storage_code and hasattr(error, "additional_info"):  # an error of Blob Storage
            reason = f"The state store answered: {error.message.splitlines()[0]}"
            raise RunError(storage_code, reason, response.status_code) from error
        body = error.message
        with suppress(ValueError):
            body = response.json()
        raise from_body(body, response.status_code, response.headers) from error


def _no_answer(error: BaseException) -> RunError:
    if isinstance(error, ClientAuthenticationError):
        return RunError("not_signed_in", sign_in_failure(error))
    return RunError("unreachable", f"The connection failed: {str(error) or type(error).__name__}")


def sign_in_failure(error: BaseException) -> str:
    """Why a credential gave no token, on one line and without the SDK's link to its guide."""
    return " ".join(str(error).partition("To mitigate")[0].split())


def from_body(body: Any, status: int = 0, headers: Mapping[str, str] | None = None) -> RunError:
    """Either of the service's error envelopes, or the `error` of a failed response."""
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": str(error or f"HTTP {status}")[:500]}
    if error.get("type") == "too_many_requests":  # a stream is throttled under HTTP 200
        status = 429
    code = error.get("code") or STATUS_CODES.get(status)
    if not code:
        code = "server_error" if status >= 500 else "request_failed"

    message = str(error.get("message") or "The service gave no reason.")
    parts = [error, *_objects(error.get("details"))]
    parameters = [str(part["param"]) for part in parts if part.get("param")]
    if parameters:
        message += f" (parameter: {', '.join(parameters)})"
    categories = filtered_categories(error)
    if categories:
        message += f" (category: {', '.join(categories)})"
    return RunError(str(code), message, status, _retry_after(headers or {}, message))


def filtered_categories(holder: Mapping[str, Any]) -> list[str]:
    """What the content filter stopped, from an error or a response."""
    reports = [f.get("content_filter_results") for f in _objects(holder.get("content_filters"))]
    return [
        category
        for report in _objects(reports)
        for category, found in report.items()
        if isinstance(found, dict) and found.get("filtered")
    ]


def _objects(listed: Any) -> list[dict[str, Any]]:
    if not isinstance(listed, list):
        return []
    return [item for item in listed if isinstance(item, dict)]


def _retry_after(headers: Mapping[str, str], message: str) -> float | None:
    stated = re.search(r"(?:retry after|try again in) (\d+) second", message, re.IGNORECASE)
    for value, per_second in (
        (headers.get("retry-after-ms"), 1000),
        (headers.get("retry-after"), 1),
        (stated and stated[1], 1),
    ):
        if value and re.fullmatch(r"\d+(\.\d+)?", value):
            return float(value) / per_second
    return None


class Retries:
    """The retries that one request has left."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._throttles = 0
        self._errors = 0
        self._waited = 0.0

    async def wait_or_raise(self, error: RunError) -> None:
        """Wait for the next attempt. Raises `error` if it has lasted too long."""
        pauses: tuple[float, ...]
        if error.is_throttling:
            pauses = THROTTLE_PAUSES[self._throttles :]
            self._throttles += 1
        else:
            pauses = RECONNECT_PAUSES if error.code == "unreachable" else SERVER_ERROR_PAUSES
            pauses = pauses[self._errors :]
            self._errors += 1
        if not pauses:
            raise error
        pause = pauses[0] if error.retry_after is None else error.retry_after
        self._waited += pause
        if self._waited > MAX_THROTTLED_SECONDS:
            raise error
        text = f"{error.code}; trying again in {pause:g} s"
        self._listener(Retry(text=text, seconds=pause, throttled=error.is_throttling))
        await asyncio.sleep(pause)


def is_transient(error: RunError) -> bool:
    """Whether the service answered with an error that may well pass."""
    if error.is_throttling or error.code in ("server_error", "conflict"):
        return True
    return error.status in (500, 502, 503)


async def with_retries(request: Callable[[], Awaitable[T]], listener: Listener = ignore) -> T:
    """Make a request that is safe to repeat. Whatever an SDK raises becomes a RunError."""
    retries = Retries(listener)
    while True:
        try:
            with translated():
                return await request()
        except RunError as error:
            if not is_transient(error) and error.code != "unreachable":
                raise
            await retries.wait_or_raise(error)
