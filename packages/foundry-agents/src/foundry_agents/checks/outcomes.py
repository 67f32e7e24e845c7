"""How cases went: an Attempt is one run, a CaseResult all runs of a case, a Report all cases.

Their texts are masked as they are stored, so whatever shows them needs no masker.
"""

import re
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args
from xml.etree import ElementTree

from ..json_values import Json
from ..results import Target
from .expectations import Miss

# From the worst to the best. A case that is run several times has the worst status of its runs.
Status = Literal["failed", "error", "skipped", "not_judged", "not_run", "not_set_up", "passed"]

STAND_IN = "stand-in"
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def worst(statuses: Iterable[Status]) -> Status:
    """The status that stands for all of these."""
    return min(statuses, key=get_args(Status).index)


@dataclass(frozen=True)
class Grade:
    """What the judge made of one criterion."""

    criterion: str  # rubric, expected or grounded
    verdict: Literal["pass", "fail", "not_judged"]
    reason: str
    model: str


@dataclass(frozen=True)
class AnsweredTurn:
    """One turn, as reports and the judge see it."""

    question: str
    answer: str
    calls: list[dict[str, Any]]
    cites: list[str]
    grades: list[Grade] = field(default_factory=list)


@dataclass
class Attempt:
    """How one run of a case went. Its time and tokens leave out the judge's."""

    status: Status = "not_run"
    misses: list[Miss] = field(default_factory=list)
    turns: list[AnsweredTurn] = field(default_factory=list)
    seconds: float = 0
    tokens: int = 0
    models: list[str] = field(default_factory=list)
    releases: list[int | None] = field(default_factory=list)  # None stands for the working copy


@dataclass(frozen=True)
class CaseResult:
    """How a case went, over all of its runs. It passes only if each of them does."""

    name: str
    question: str  # the first
    attempts: list[Attempt]

    @property
    def status(self) -> Status:
        """That of the worst run."""
        return worst(attempt.status for attempt in self.attempts)

    @property
    def detail(self) -> str:
        """Each miss of the worst run, on a line of its own."""
        return "\n".join(miss.detail for miss in self._misses)

    @property
    def hint(self) -> str:
        """What to do about those misses."""
        return " ".join(dict.fromkeys(miss.hint for miss in self._misses if miss.hint))

    @property
    def counts(self) -> Counter[Status]:
        """How many runs had each status."""
        return Counter(attempt.status for attempt in self.attempts)

    @property
    def pass_rate(self) -> float:
        """The share of its runs that passed."""
        return self.counts["passed"] / len(self.attempts)

    @property
    def seconds(self) -> float:
        """The median time of a run."""
        return round(statistics.median(attempt.seconds for attempt in self._asked), 3)

    @property
    def slowest_seconds(self) -> float:
        """The longest time of a run."""
        return max(attempt.seconds for attempt in self._asked)

    @property
    def tokens(self) -> int:
        """The mean of its runs."""
        return round(statistics.mean(attempt.tokens for attempt in self._asked))

    @property
    def models(self) -> list[str]:
        """The models that answered."""
        return sorted({model for attempt in self.attempts for model in attempt.models})

    @property
    def releases(self) -> list[int | None]:
        """The releases that answered. None stands for the working copy."""
        numbers = (number for attempt in self.attempts for number in attempt.releases)
        return list(dict.fromkeys(numbers))

    @property
    def model_judged(self) -> bool:
        """Whether a model gave a verdict."""
        turns = (turn for attempt in self.attempts for turn in attempt.turns)
        return any(grade.verdict != "not_judged" for turn in turns for grade in turn.grades)

    def to_dict(self) -> Json:
        """What `--json` says of every case."""
        return {
            "name": self.name,
            "status": self.status,
            "detail": self.detail,
            "hint": self.hint,
            "seconds": self.seconds,
            "slowest_seconds": self.slowest_seconds,
            "tokens": self.tokens,
            "runs": len(self.attempts),
            "pass_rate": self.pass_rate,
            "models": self.models,
            "releases": self.releases,
            "model_judged": self.model_judged,
        }

    @property
    def _misses(self) -> list[Miss]:
        status = self.status
        return next(attempt.misses for attempt in self.attempts if attempt.status == status)

    @property
    def _asked(self) -> list[Attempt]:
        """A run that never began would pull the time and the tokens towards zero."""
        return [attempt for attempt in self.attempts if attempt.turns] or self.attempts


@dataclass(frozen=True)
class Report:
    """How every case went on the working copy, the release or another model."""

    label: str
    target: Target
    cases: list[CaseResult]

    @property
    def counts(self) -> Counter[Status]:
        """How many runs had each status."""
        return Counter(attempt.status for attempt in self._attempts)

    @property
    def total(self) -> int:
        """The runs that count: all but those that nobody opted in to."""
        return len(self._attempts) - self.counts["not_set_up"]

    @property
    def pass_rate(self) -> float:
        """An error, or a run that was not judged or not made, is no pass and stays in the total."""
        return self.counts["passed"] / max(1, self.total)

    @property
    def is_green(self) -> bool:
        """Something passed, and everything else is a case that nobody opted in to."""
        return {case.status for case in self.cases} - {"not_set_up"} == {"passed"}

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C left some runs unmade."""
        return self.counts["not_run"] > 0

    @property
    def tokens(self) -> int:
        """The agents' tokens, over all runs."""
        return sum(attempt.tokens for attempt in self._attempts)

    @property
    def median_seconds(self) -> float:
        """The median time of the runs that were answered."""
        return round(statistics.median(self._times), 3)

    @property
    def slowest_seconds(self) -> float:
        """The longest time of the runs that were answered."""
        return max(self._times)

    @property
    def models(self) -> list[str]:
        """The models that answered."""
        return sorted({model for case in self.cases for model in case.models})

    @property
    def answered_by(self) -> str:
        """The releases that answered, and the working copy if it did."""
        numbers = {number for case in self.cases for number in case.releases}
        sources = [f"release {number}" for number in sorted(filter(None, numbers))]
        if None in numbers:
            sources.append("working copy")
        return ", ".join(sources)

    def to_junit(self, title: str) -> str:
        """One suite of JUnit XML, which most CI services display."""
        suite = ElementTree.Element("testsuite", name=f"{title} ({self.target})")
        suite.extend([_junit_case(case, self.target) for case in self.cases])
        suite.set("tests", str(len(suite)))
        for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(total, str(len(suite.findall(f"*/{tag}"))))
        text = ElementTree.tostring(suite, encoding="unicode")
        return '<?xml version="1.0" encoding="utf-8"?>\n' + NOT_IN_XML.sub("?", text)

    @property
    def _attempts(self) -> list[Attempt]:
        return [attempt for case in self.cases for attempt in case.attempts]

    @property
    def _times(self) -> list[float]:
        answered = ("passed", "failed", "not_judged")
        return [attempt.seconds for attempt in self._attempts if attempt.status in answered] or [0]


def _junit_case(case: CaseResult, target: Target) -> ElementTree.Element:
    test = ElementTree.Element("testcase", classname=target, name=case.name, time=str(case.seconds))
    if case.status != "passed":
        # A skip that is no success is still `skipped` here, and the exit status tells CI the rest.
        tag = {"failed": "failure", "error": "error"}.get(case.status, "skipped")
        ElementTree.SubElement(test, tag, message=case.detail, type=case.status).text = case.hint
    if case.models:
        ElementTree.SubElement(test, "system-out").text = f"Model: {', '.join(case.models)}"
    return test
