"""Run Markdown agents on Microsoft Foundry, or on its local emulator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import FoundryError, ProjectError, RunError

if TYPE_CHECKING:
    from .events import (
        AgentFinished,
        AgentStarted,
        Event,
        Indexing,
        Retry,
        TextDelta,
        ToolFinished,
        ToolStarted,
    )
    from .functions import FoundryAgent, FoundryFunctionApp
    from .results import Caller, PipelineResult, Result
    from .session import Foundry

__all__ = [
    "AgentFinished",
    "AgentStarted",
    "Caller",
    "Event",
    "Foundry",
    "FoundryAgent",
    "FoundryError",
    "FoundryFunctionApp",
    "Indexing",
    "PipelineResult",
    "ProjectError",
    "Result",
    "Retry",
    "RunError",
    "TextDelta",
    "ToolFinished",
    "ToolStarted",
]

# Imported on first use: the Azure SDK takes a second to load, and `agents list` does not need it.
_MODULES = {
    "Caller": "results",
    "Foundry": "session",
    "FoundryAgent": "functions",
    "FoundryFunctionApp": "functions",
    "PipelineResult": "results",
    "Result": "results",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES.get(name, 'events')}", __name__), name)
