"""What an eval found: its figures, the cases that changed, and whether chance explains that."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from math import comb, floor

from ..checks.outcomes import STAND_IN, CaseResult, Report, Status
from ..json_values import Json
from ..words import pluralize

SIGNIFICANCE = 0.05
STATUS_WORDS: dict[Status, str] = {
    "passed": "Passed",
    "failed": "Wrong",
    "error": "Errors",
    "not_judged": "Not judged",
    "skipped": "Skipped",
    "not_run": "Not run",
    "not_set_up": "Not set up",
}


@dataclass(frozen=True)
class Score:
    """The runs of one case that passed, among those that passed or failed."""

    passed: int
    graded: int

    @classmethod
    def of(cls, case: CaseResult) -> "Score":
        """An error or a missing grade says nothing of the answer, so it does not count."""
        return cls(case.counts["passed"], case.counts["passed"] + case.counts["failed"])

    def __str__(self) -> str:
        return f"{self.passed} of {self.graded}"


@dataclass(frozen=True)
class Change:
    """A case on which the sides differ. `within_chance` is None if it ran once."""

    name: str
    score: Score
    against: Score
    within_chance: bool | None

    def describe(self) -> str:
        """How the score moved."""
        text = f"{self.score} passed, against {self.against}"
        return f"{text}; within chance" if self.within_chance else text


@dataclass(frozen=True)
class Comparison:
    """One side, held against another. There is no `p_value` if each case ran once."""

    worse: list[Change]
    better: list[Change]
    not_compared: list[str]
    p_value: float | None
    within_chance: bool | None


@dataclass(frozen=True)
class Evaluation:
    """The side that was measured comes first, and then any that it was held against."""

    sides: list[Report]
    notes: list[str]  # how the files were read

    @property
    def measured(self) -> Report:
        """The side whose pass rate this is about."""
        return self.sides[0]

    @property
    def repeat(self) -> int:
        """How often each case was to run."""
        return len(self.measured.cases[0].attempts)

    @cached_property
    def comparison(self) -> Comparison | None:
        """None unless there are two sides."""
        if len(self.sides) < 2:
            return None
        return _compare(self.measured, self.sides[1], is_repeated=self.repeat > 1)

    @property
    def changes(self) -> dict[str, list[Change]]:
        """The cases that got worse and better, each under its heading."""
        if not self.comparison:
            return {}
        return {"Worse": self.comparison.worse, "Better": self.comparison.better}

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C left some runs unmade."""
        return any(side.interrupted for side in self.sides)

    @property
    def compared_nothing(self) -> bool:
        """Whether there are two sides, and no case that both have a grade for."""
        if not self.comparison:
            return False
        return len(self.comparison.not_compared) == len(self.measured.cases)

    def figures(self) -> list[list[str]]:
        """A table with a column for each side. Its first row and column hold the headings."""
        rows = [["", *(side.label for side in self.sides)]]
        rows.append(["Pass rate", *(percent(side.pass_rate) for side in self.sides)])
        for status, words in STATUS_WORDS.items():
            counts = [side.counts[status] for side in self.sides]
            if any(counts) or status in ("passed", "failed", "error"):
                rows.append([words, *map(str, counts)])
        rows.append(["Tokens", *(f"{side.tokens:,}" for side in self.sides)])
        rows.append(["Median time", *(f"{side.median_seconds:.2f} s" for side in self.sides)])
        rows.append(["Slowest time", *(f"{side.slowest_seconds:.2f} s" for side in self.sides)])
        rows.append(["Model", *(", ".join(side.models) or "none" for side in self.sides)])
        rows.append(["Answered by", *(side.answered_by or "none" for side in self.sides)])
        return rows

    def remarks(self) -> list[str]:
        """What a reader must know to weigh the figures."""
        size = pluralize(len(self.measured.cases), "case")
        if self.repeat > 1:
            size += f", each run {self.repeat} times"
        remarks = [f"{size}. Target: {self.measured.target}."]
        if self.interrupted:
            remarks.append("The run was interrupted. What was not run counts as not passed.")
        if self.comparison:
            remarks += self._comparison_remarks(self.comparison)
        judged = sum(case.model_judged for case in self.measured.cases)
        if judged:
            remarks.append(f"Model-judged: {pluralize(judged, 'case')}.")
        if any(STAND_IN in side.models for side in self.sides):
            remarks.append("The stand-in only quotes. Its score says nothing about a real model.")
        return remarks

    def _comparison_remarks(self, comparison: Comparison) -> list[str]:
        if self.compared_nothing:
            return ["Nothing could be compared, as no case has a grade on both sides."]
        remarks = [f"{len(comparison.worse)} got worse, and {len(comparison.better)} got better."]
        if comparison.not_compared:
            left_out = pluralize(len(comparison.not_compared), "case")
            remarks.append(f"{left_out} could not be compared, as a side has no grade.")
        if not (comparison.worse or comparison.better):
            return remarks
        if comparison.p_value is None:
            remarks.append("Answers vary from run to run. --repeat tests whether that explains it.")
        else:
            verdict = "is within chance" if comparison.within_chance else "is beyond chance"
            remarks.append(f"The overall difference {verdict} (p = {comparison.p_value:.2g}).")
        return remarks

    def to_dict(self) -> Json:
        """What `--json` prints."""
        against = None
        if self.comparison:
            against = {**_as_json(self.sides[1]), **asdict(self.comparison)}
        return {
            "target": self.measured.target,
            "interrupted": self.interrupted,
            "notes": self.notes,
            **_as_json(self.measured),
            "against": against,
        }


def percent(rate: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{floor(round(rate * 1000, 6)) / 10:g}%"


def _as_json(side: Report) -> Json:
    cases = [
        {**case.to_dict(), "question": case.question, "attempts": list(map(asdict, case.attempts))}
        for case in side.cases
    ]
    return {
        "label": side.label,
        "pass_rate": side.pass_rate,
        "counts": {status: side.counts[status] for status in STATUS_WORDS},
        "tokens": side.tokens,
        "median_seconds": side.median_seconds,
        "slowest_seconds": side.slowest_seconds,
        "cases": cases,
    }


def _compare(side: Report, other: Report, *, is_repeated: bool) -> Comparison:
    worse = []
    better = []
    not_compared = []
    pairs = []
    for case, counterpart in zip(side.cases, other.cases, strict=True):
        ours, theirs = Score.of(case), Score.of(counterpart)
        if not ours.graded or not theirs.graded:
            not_compared.append(case.name)
            continue
        pairs.append((ours, theirs))
        is_chance = p_value([(ours, theirs)]) > SIGNIFICANCE if is_repeated else None
        gain = ours.passed * theirs.graded - theirs.passed * ours.graded
        if gain < 0:
            worse.append(Change(case.name, ours, theirs, is_chance))
        elif gain > 0:
            better.append(Change(case.name, ours, theirs, is_chance))
    if not is_repeated:
        return Comparison(worse, better, not_compared, None, None)
    overall = p_value(pairs)
    return Comparison(worse, better, not_compared, overall, overall > SIGNIFICANCE)


def p_value(pairs: Sequence[tuple[Score, Score]]) -> float:
    """How often equal sides would differ this much, if each case's runs were dealt out at random.

    This is Fisher's exact test, stratified by case. It doubles the smaller tail.
    """
    chances = {0: 1.0}  # of each total of passes on our side
    for ours, theirs in pairs:
        combined: dict[int, float] = defaultdict(float)
        for passes, chance in _chances(ours, theirs).items():
            for total, before in chances.items():
                combined[total + passes] += before * chance
        chances = combined
    seen = sum(ours.passed for ours, _ in pairs)
    at_most = sum(chance for total, chance in chances.items() if total <= seen)
    at_least = sum(chance for total, chance in chances.items() if total >= seen)
    return min(1.0, 2 * min(at_most, at_least))


def _chances(ours: Score, theirs: Score) -> dict[int, float]:
    """The chance of each number of one case's passes falling to our side."""
    passed = ours.passed + theirs.passed
    deals = comb(ours.graded + theirs.graded, passed)
    possible = range(max(0, passed - theirs.graded), min(passed, ours.graded) + 1)
    return {n: comb(ours.graded, n) * comb(theirs.graded, passed - n) / deals for n in possible}
