"""`--record` and `--replay`: give each case its recording as the model."""

import re
import shlex
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..client.local import answering, private_emulator
from ..errors import ProjectError
from ..hints import hint
from ..masking import Masker
from ..recordings.model import REPLAY_MISS, RecordedModel
from ..session import Foundry
from ..settings import JUDGE_MODEL, Settings
from .cases import Case
from .expectations import Miss
from .outcomes import Attempt
from .recordings import Kind, file_of_case

if TYPE_CHECKING:
    from foundry_emulator import Emulator

# A check has to pass, while a wrong answer is as much an eval's result as a right one.
WORTH_KEEPING = {"checks": ("passed",), "evals": ("passed", "failed", "not_judged")}


@dataclass
class Recorder:
    """Records the cases that it runs, or else replays them."""

    kind: Kind
    records: bool
    options: Sequence[str] = ()  # those that a command to record a case again has to repeat
    emulator: "Emulator | None" = None  # by default, the project's private one
    counts: Counter[str] = field(default_factory=Counter)

    async def run(
        self, foundry: Foundry, case: Case, run: Callable[[], Awaitable[Attempt]]
    ) -> Attempt:
        """Run a case with its recording as the model."""
        settings = foundry.settings
        emulator = self.emulator or private_emulator(foundry.project, settings)
        judge = settings.get(JUDGE_MODEL)
        if judge and judge not in emulator.deployments:
            emulator.deployments.append(judge)
        file = file_of_case(foundry.project.root, self.kind, case, settings.masker)
        varies = [one if isinstance(one, str) else re.compile(one.pattern) for one in case.varies]
        real = emulator.model if self.records else None
        masker = _masker_for(case, settings)
        model = RecordedModel(file, varies, settings, real, masker)
        with answering(emulator, model):
            attempt = await run()

        # The run may not have noticed these, as when they struck a delegate.
        mask = masker.error
        if model.miss:
            self.counts["missed"] += 1
            advice = f"If that is as it should be, record it: {self._command(case)}"
            _fail(attempt, Miss(f"{REPLAY_MISS}: {model.miss}", mask(advice)))
        elif model.failure:
            detail = f"{model.failure.code}: {model.failure.message}"
            _fail(attempt, Miss(mask(detail), hint(detail)))
        if self.records:
            self.counts[self._save(model, attempt)] += 1
        return attempt

    @property
    def is_out_of_date(self) -> bool:
        """Whether some case is left with no recording that fits it."""
        return self.counts["missed"] + self.counts["not recorded"] > 0

    def summary(self) -> str:
        """What became of the files."""
        counts = ", ".join(f"{count:,} {what}" for what, count in sorted(self.counts.items()))
        return f"Recordings in recordings/{self.kind}: {counts or 'none'}."

    def _save(self, model: RecordedModel, attempt: Attempt) -> str:
        if attempt.status in WORTH_KEEPING[self.kind]:
            try:
                return "written" if model.save() else "unchanged"
            except (ProjectError, OSError) as error:
                _fail(attempt, Miss(f"The recording was not written. {error}", ""))
        elif model.has_replayed and attempt.status == "failed":
            detail = "Where the prompt was the same, the recording answered."
            advice = f"To ask the model anew, delete {model.file.name}."
            attempt.misses.append(Miss(detail, advice))
        return "not recorded"

    def _command(self, case: Case) -> str:
        """An eval's file stands for its case, since the others in it are not asked again."""
        words = ["scripts/smoke_test.py", case.name]
        if self.kind == "evals":
            words = ["agents", "eval", re.sub(r"(\.\w+):[^/]*$", r"\1", case.place)]
        return shlex.join(["uv", "run", *words, *self.options, "--record"])


def _masker_for(case: Case, settings: Settings) -> Masker:
    """One that also knows the tokens of the case's people."""
    masker = settings.masker
    for person in case.people:
        with suppress(ProjectError):  # the run reports a setting that is unset
            masker = masker.including(settings.expand(person.token or "", case.place))
    return masker


def _fail(attempt: Attempt, cause: Miss) -> None:
    attempt.status = "error"
    attempt.misses = [cause]
