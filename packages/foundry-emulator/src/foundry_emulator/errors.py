"""The emulator's exceptions, and the service's two error envelopes: Foundry's and OpenAI's."""

from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4


class EmulatorError(Exception):
    """The base of every error that the emulator raises on purpose."""


class SetupError(EmulatorError, ValueError):
    """A setting, a port or the state's folder keeps the emulator from starting."""


@dataclass
class ApiError(EmulatorError):
    """A request's failure. Errors of models, tools and files take the `openai` envelope."""

    status: int
    code: str | None
    message: str
    param: str | None = None
    openai: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.message

    def body(self) -> dict[str, Any]:
        """The JSON that the caller gets."""
        request_id = uuid4().hex
        error: dict[str, Any] = {"code": self.code, "message": self.message, "type": "error"}
        if self.openai or self.status == 400:
            error["type"] = "invalid_request_error"
        if self.openai or self.param:
            error["param"] = self.param
        if self.code == "tool_user_error":
            error["request_id"] = request_id
        if not self.openai:
            error["additionalInfo"] = {"request_id": request_id}
            if self.status == 429:
                error["additionalInfo"]["rate_limit_source"] = "emulator"
            else:
                error["details"] = []
        return {"error": error | self.extra}


class StorageError(ApiError):
    """The state's file is damaged, or its disk is full."""

    def __init__(self, message: str) -> None:
        # Clients retry a 5xx, and trying again cannot help.
        super().__init__(424, "emulator_storage_failed", message)


def invalid(message: str, param: str | None = None) -> ApiError:
    """A request that the service would refuse too."""
    return ApiError(400, "invalid_payload", message, param)


def refused_input(message: str, code: str | None = None) -> ApiError:
    """The error for input that the model's side of the service does not take."""
    return ApiError(400, code, message, "input", openai=True)


def not_found(what: str) -> ApiError:
    """An object that does not exist."""
    return ApiError(404, "not_found", f"{what} not found")


def unsupported(what: str) -> ApiError:
    """A request that the service may accept, but the emulator cannot serve."""
    return ApiError(400, "unsupported_by_emulator", f"The emulator does not support {what}.")


def tool_failed() -> ApiError:
    """Like the service's, this names neither the tool nor the cause."""
    message = "A user error occurred while executing a tool call."
    return ApiError(400, "tool_user_error", message, openai=True)
