"""The default model: a few rules. It proves that an agent is wired up, not that it is good."""

import re
from collections.abc import AsyncIterator

from ...store import dump
from .. import Piece, Prompt, Refusal
from .answer import quote
from .calls import next_step
from .facts import NoEvidence, fill
from .scene import LABEL, Scene


class StandIn:
    """Calls the tools that fit the question, then quotes what they returned."""

    def name(self, deployment: str) -> str:
        """The same for every deployment."""
        return "stand-in"

    async def respond(self, prompt: Prompt) -> AsyncIterator[Piece]:
        """One turn: calls or, once there are none left to make, the answer."""
        for piece in _turn(prompt):
            yield piece


def _turn(prompt: Prompt) -> list[Piece]:
    scene = Scene.of(prompt)
    step = next_step(prompt, scene)
    if step.calls:
        return [*step.calls]
    if prompt.tools:
        scene = scene.without_earlier_answers()
    answer = quote(scene, step.remarks)
    if prompt.format["type"] == "text":
        return re.findall(r"\s*\S+", f"{LABEL} {answer}")
    schema = prompt.format.get("schema") or {}
    if not schema.get("properties"):
        return [dump({"answered_by": "stand-in", "answer": answer})]
    try:
        return [dump(fill(schema, schema, scene.facts(answer), answer))]
    except NoEvidence as error:
        reason = f"{LABEL} I have no evidence for {error}, and will not guess."
        return [Refusal(" ".join([reason, *step.remarks]))]
