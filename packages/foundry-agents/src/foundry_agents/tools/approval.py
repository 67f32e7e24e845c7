"""`approval:` says which calls of a tool wait for a person, and who that person is."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from ..errors import suggest
from ..json_values import Json
from ..parsing.files import StrictModel, Texts
from ..results import Caller
from .calls import call_user_code
from .signatures import Parameters, can_take, import_function

ALWAYS = "always"
NEVER = "never"
DEFAULT = "default"  # the calls that wait when an entry has no `approval`
WORDS = (ALWAYS, NEVER, DEFAULT)
DEFAULT_DAYS = 7
RULE_SECONDS = 10

Group = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
# From the model's arguments to those that the tool gets. It raises if they are not valid.
Validate = Callable[[Json], dict[str, Any]]

logger = logging.getLogger(__name__)


class ApprovalEntry(StrictModel):
    """The value of an `approval` key. A call waits if anything in `when` says so."""

    when: Texts = Field(default=[ALWAYS], min_length=1)
    by: Group | None = None
    days: float = Field(default=DEFAULT_DAYS, gt=0, le=365)

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return given
        if isinstance(given, str) and given.lower() in (ALWAYS, NEVER):
            return {"when": given}
        raise ValueError("write 'always' or 'never', or a rule such as {by: managers}")

    @field_validator("when")
    @classmethod
    def _words_in_lower_case(cls, when: list[str]) -> list[str]:
        return [text.lower() if text.lower() in WORDS else text.strip() for text in when]

    @field_validator("by", mode="before")
    @classmethod
    def _one_group(cls, by: Any) -> Any:
        if isinstance(by, list) and len(by) == 1:
            by = by[0]
        if isinstance(by, list) or by is None or (isinstance(by, str) and "," in by):
            raise ValueError("name one group, as in `by: managers`")
        return by

    @model_validator(mode="after")
    def _has_effect(self) -> Self:
        if self.by and self.when == [NEVER]:
            raise ValueError("with `when: never`, there is nothing for `by` to decide")
        if "days" in self.model_fields_set and not self.by:
            raise ValueError("`days` needs `by`. Without it, the next question ends the wait")
        return self

    @property
    def references(self) -> list[str]:
        """The functions that it names, each as MODULE:NAME."""
        return [text for text in self.when if text not in WORDS]


def _written(given: Any) -> Any:
    return "" if given is None else given  # a key that has lost its value must not mean `never`


# An entry's `approval`. It is None only where there is no such key.
ApprovalKey = Annotated[ApprovalEntry | None, BeforeValidator(_written)]


def stricter(first: ApprovalEntry | None, second: ApprovalEntry | None) -> ApprovalEntry | None:
    """What waits whenever either would. If both name a group, that of `first` decides."""
    if first == second:
        return first
    both = [entry or ApprovalEntry(when=[DEFAULT]) for entry in (first, second)]
    when = list(dict.fromkeys(text for entry in both for text in entry.when))
    with_group = [entry for entry in both if entry.by]
    if not with_group:
        return ApprovalEntry(when=when)
    return ApprovalEntry(when=when, by=with_group[0].by, days=min(e.days for e in with_group))


@dataclass(frozen=True)
class Condition:
    """The function that a `when` names."""

    reference: str
    function: Callable[..., Any]
    parameters: Parameters

    @classmethod
    def load(cls, root: Path, reference: str) -> Self:
        """Import it, or raise ValueError."""
        function = import_function(root, reference)
        return cls(reference, function, Parameters.read(function, reference))

    def fits(self, arguments: Collection[str]) -> bool:
        """Whether a tool with these arguments has all that it needs, and any that it takes."""
        names = [p.name for p in self.parameters.for_model]
        needed = [p.name for p in self.parameters.for_model if p.default is p.empty]
        has_any = not names or any(name in arguments for name in names)
        return has_any and all(name in arguments for name in needed)

    def check(self, tools: Mapping[str, Mapping[str, Any]]) -> None:
        """Raise ValueError unless it fits one of these tools, given as their arguments' types."""
        known = {name for arguments in tools.values() for name in arguments}
        for parameter in self.parameters.for_model:
            name = parameter.name
            takes = f"the rule {self.reference} takes {name!r}"
            if name not in known:
                raise ValueError(f"{takes}, which its tool does not. {suggest(name, known)}")
            for tool, arguments in tools.items():
                is_asked = name in arguments and self.fits(arguments)
                if is_asked and not can_take(parameter.annotation, arguments[name]):
                    raise ValueError(f"{takes} as another type than {tool} does. Use the same.")
        if not any(map(self.fits, tools.values())):
            raise ValueError(f"no one tool has all the arguments of the rule {self.reference}.")

    async def holds(self, values: dict[str, Any], caller: Caller | None) -> bool:
        """Its answer for one call. Any answer but a bool is a TypeError."""
        given = {p.name: values[p.name] for p in self.parameters.for_model if p.name in values}
        answer = await call_user_code(self.function, given | self.parameters.with_caller(caller))
        if not isinstance(answer, bool):
            raise TypeError(f"It returned a {type(answer).__name__}, and not True or False.")
        return answer


@dataclass(frozen=True)
class ApprovalRule:
    """Which calls of one function wait.

    Attributes:
        by: The group that decides. With None, the requester does.
        days: How long a request with `by` waits.
        conditions: A call waits if any of these holds. With none, every call waits.
    """

    by: str | None = None
    days: float = DEFAULT_DAYS
    conditions: tuple[Condition, ...] = ()
    validate: Validate = field(default=dict, compare=False)

    async def applies(self, arguments: Any, caller: Caller | None) -> bool:
        """Whether a call waits. It does whenever a condition gives no clear no."""
        if not self.conditions:
            return True
        for condition in self.conditions:
            try:
                values = self.validate(deepcopy(arguments))  # a rule cannot change the call
                async with asyncio.timeout(RULE_SECONDS):
                    if await condition.holds(values, caller):
                        return True
            except (Exception, SystemExit) as error:
                # Its message is left out, as it may quote an argument or a secret.
                kind = type(error).__name__
                logger.warning(
                    "A call waits, as %s gave no answer (%s).", condition.reference, kind
                )
                return True
        return False


@dataclass(frozen=True)
class Approvals:
    """An entry's `approval`, loaded. It gives each of the entry's functions its rule."""

    when: tuple[str, ...] = (DEFAULT,)
    rule: ApprovalRule = field(default_factory=ApprovalRule)

    @classmethod
    def load(cls, entry: ApprovalEntry | None, root: Path) -> Self:
        """Import what `when` names, or raise ValueError."""
        if not entry:
            return cls()
        conditions = tuple(Condition.load(root, reference) for reference in entry.references)
        return cls(tuple(entry.when), ApprovalRule(entry.by, entry.days, conditions))

    def check(self, tools: Mapping[str, Mapping[str, Any]]) -> None:
        """Raise ValueError unless each condition fits one of these tools."""
        for condition in self.rule.conditions:
            condition.check(tools)

    def rule_for(
        self,
        arguments: Collection[str],
        validate: Validate,
        *,
        may_change: bool,
        waits_by_default: bool,
    ) -> ApprovalRule | None:
        """The rule of one function, which has these arguments. None if its calls never wait."""
        fitting = tuple(c for c in self.rule.conditions if c.fits(arguments))
        if ALWAYS in self.when or (DEFAULT in self.when and waits_by_default):
            return replace(self.rule, conditions=())
        if may_change and fitting != self.rule.conditions:  # a condition cannot vouch for it
            return replace(self.rule, conditions=())
        return replace(self.rule, conditions=fitting, validate=validate) if fitting else None


NO_RULE = Approvals()
