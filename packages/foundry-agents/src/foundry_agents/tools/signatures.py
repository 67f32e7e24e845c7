"""A tool's parameters, from a Python signature or a JSON Schema, and the check of arguments."""

import inspect
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Optional, Self, Union, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json
from typing_extensions import is_typeddict

from ..json_values import Json
from ..parsing.schemas import describe, description_of, parse_strict, strict_schema
from ..results import Caller
from ..user_code import import_object

Parameter = inspect.Parameter

JSON_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}
# The words with which the styles of docstring introduce parameters.
MARKUP = {"arg", "args", "arguments", "optional", "param", "parameters", "params", "type"}


@dataclass(frozen=True)
class Parameters:
    """A function's parameters: those that the model fills in, and those that get the caller."""

    function_name: str
    for_model: tuple[Parameter, ...]
    for_caller: tuple[Parameter, ...]

    @classmethod
    def read(cls, function: Callable[..., Any], name: str) -> Self:
        """A parameter that has no name or no type is a `ValueError`."""
        every = [_evaluated(function, name, parameter) for parameter in _parameters(function)]
        for_model = tuple(p for p in every if not _is_caller(p.annotation))
        for_caller = tuple(p for p in every if _is_caller(p.annotation))
        return cls(name, for_model, for_caller)

    def with_caller(self, caller: Caller | None) -> dict[str, Caller | None]:
        """The keyword arguments that pass on the caller."""
        if caller is None and any(NoneType not in _members(p.annotation) for p in self.for_caller):
            raise PermissionError(
                f"{self.function_name} needs to know who is asking, and no caller is set. "
                "Give one with --caller or `caller=`."
            )
        return {parameter.name: caller for parameter in self.for_caller}


@dataclass(frozen=True)
class Signature:
    """What the model is told of a function, and how its arguments become Python values."""

    description: str
    schema: Json
    model: type[BaseModel]
    parameters: Parameters

    def bind(self, arguments: Json) -> dict[str, Any]:
        """The keyword arguments for what the model sent."""
        try:
            values = parse_strict(self.model, to_json(arguments))
        except ValidationError as error:
            raise ValueError(f"Invalid arguments: {describe(error)}") from None
        given = {}
        for parameter, (_, value) in zip(self.parameters.for_model, values, strict=True):
            if value is not None or not _has_default(parameter):
                given[parameter.name] = value
            elif isinstance(parameter.default, FieldInfo):
                given[parameter.name] = parameter.default.get_default(call_default_factory=True)
        return given

    def values(self, arguments: Json) -> dict[str, Any]:
        """The value that each of the model's parameters has in the function's body."""
        defaults = {p.name: p.default for p in self.parameters.for_model if _has_default(p)}
        return defaults | self.bind(arguments)


def import_function(root: Path, reference: str) -> Callable[..., Any]:
    """The function that a file names as MODULE:NAME, or a `ValueError`."""
    function: Callable[..., Any] = import_object(root, reference)
    if not inspect.isroutine(inspect.unwrap(function)):
        raise ValueError(f"{reference} is not a function.")
    return function


def read_signature(function: Callable[..., Any], name: str) -> Signature:
    """Read a function's types and docstring. What cannot be a tool is a `ValueError`."""
    parameters = Parameters.read(function, name)
    names = [p.name for p in (*parameters.for_model, *parameters.for_caller)]
    description, described = _read_docstring(function, names)
    # Fields are numbered and aliased, since a parameter may have a name that pydantic reserves.
    fields: Json = {
        f"p{number}": _field(parameter, described.get(parameter.name))
        for number, parameter in enumerate(parameters.for_model)
    }
    try:
        model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
    except PydanticUserError as error:
        reason = error.message.splitlines()[0].split(". ")[0].rstrip(".")
        raise ValueError(f"{name} has a type that cannot be sent as JSON: {reason}.") from error
    schema = strict_schema(model)
    if _holds_caller(model.__pydantic_core_schema__):
        raise ValueError(f"{name}: the model could make up this Caller. Give it its own parameter.")
    return Signature(description, schema, model, parameters)


def _read_docstring(
    function: Callable[..., Any], parameters: Collection[str]
) -> tuple[str, dict[str, str]]:
    """What describes the function, and what describes each of these parameters.

    The parser drops what it does not recognise. If the parts lack any word of the docstring,
    the function is described by all of it.
    """
    text = (inspect.getdoc(function) or "").strip()
    try:
        parsed = docstring_parser.parse(text)
    except (docstring_parser.ParseError, IndexError):  # the second, on a line such as `:: a`
        return text, {}
    summary = (parsed.description or "").strip()
    described: dict[str, str] = {}
    types = []
    for entry in parsed.params:
        # Names may stand in a list, in backticks, or several together, as in `x, y : int`.
        names = [name for name in _words(entry.arg_name) if name in parameters]
        if names and entry.description:
            described |= dict.fromkeys(names, entry.description)
            types.append(entry.type_name or "")
    kept = [summary, *described.values(), *types]
    lost = Counter(_words(text)) - Counter(_words(" ".join(kept)))
    if all(word in described or word.lower() in MARKUP for word in lost):
        return summary, described
    return text, described


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    if sys.version_info >= (3, 14):  # it would evaluate the return type, which may not exist
        from annotationlib import Format

        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    else:
        signature = inspect.signature(function)
    return list(signature.parameters.values())


def _evaluated(function: Callable[..., Any], name: str, parameter: Parameter) -> Parameter:
    """The parameter with a real type in place of any text. The return type is never needed."""
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ValueError(f"{name} may only have named parameters: no *args, **kwargs or /.")
    if parameter.annotation is parameter.empty:
        raise ValueError(f"{name} needs a type on its parameter {parameter.name!r}.")
    known = {"Caller": Caller} | getattr(inspect.unwrap(function), "__globals__", {})
    holder = SimpleNamespace(__annotations__={"type": parameter.annotation})
    try:
        # With locals of its own, typing does not reuse what a name meant in another module.
        hints = get_type_hints(holder, known, {}, include_extras=True)
    except Exception as error:  # an annotation is an expression, and may raise anything
        raise ValueError(
            f"{name}: the type of {parameter.name!r} is not known when the code runs ({error}). "
            "Import it outside `if TYPE_CHECKING`."
        ) from error
    return parameter.replace(annotation=hints["type"])


def _members(annotation: Any) -> list[Any]:
    """The types that an annotation allows, without `Annotated`."""
    if get_origin(annotation) is Annotated:
        return _members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [member for option in get_args(annotation) for member in _members(option)]
    return [annotation]


def can_take(wanted: Any, given: Any) -> bool:
    """False if a value of the type `given` is never a `wanted`, as far as their classes tell."""
    takes, gives = _classes(wanted), _classes(given)
    if not takes or not gives:
        return True
    if float in takes:
        takes += (int,)
    return any(issubclass(kind, takes) for kind in gives)


def _classes(annotation: Any) -> tuple[type, ...]:
    """The classes of an annotation's values other than None. Empty if they are not known."""
    kinds = [get_origin(m) or m for m in _members(annotation) if m is not NoneType]
    for kind in kinds:
        is_structural = is_typeddict(kind) or getattr(kind, "_is_protocol", False)
        if kind is Any or is_structural or not isinstance(kind, type):
            return ()
    return tuple(kinds)


def _is_caller(annotation: Any) -> bool:
    return [member for member in _members(annotation) if member is not NoneType] == [Caller]


def _holds_caller(part: Any) -> bool:
    """Whether a part of pydantic's own schema builds a `Caller`."""
    if isinstance(part, list | tuple):
        return any(_holds_caller(item) for item in part)
    if not isinstance(part, dict):
        return False
    if part.get("type") == "dataclass" and issubclass(part["cls"], Caller):
        return True
    return _holds_caller(list(part.values()))


def _has_default(parameter: Parameter) -> bool:
    if isinstance(parameter.default, FieldInfo):
        return not parameter.default.is_required()
    return parameter.default is not parameter.empty


def _field(parameter: Parameter, from_docstring: str | None) -> tuple[Any, Any]:
    annotation = parameter.annotation
    description = description_of(annotation) or from_docstring
    if isinstance(parameter.default, FieldInfo):
        description = parameter.default.description or description
        if parameter.default.metadata:
            annotation = Annotated[annotation, *parameter.default.metadata]
    if not _has_default(parameter):
        return annotation, Field(alias=parameter.name, description=description)
    # A strict schema has no optional fields, so null stands for the default.
    description = f"{description or ''} Send null for the default.".strip()
    return Optional[annotation], Field(None, alias=parameter.name, description=description)  # noqa: UP045


def argument_types(schema: Json) -> dict[str, Any]:
    """Each argument's Python type, or `Any` unless the schema gives a single one."""
    return {
        name: JSON_TYPES.get(str(part.get("type")), Any) for name, part in _parts(schema).items()
    }


def validated(schema: Json, arguments: Json) -> Json:
    """The arguments, with the schema's defaults for those that are left out, or a ValueError."""
    from jsonschema import Draft202012Validator, exceptions, validators  # slow to import
    from referencing import Registry

    kind = _with_exact_multiples(validators.validator_for(schema, default=Draft202012Validator))
    validator = kind(schema, registry=Registry())  # without one, it fetches any URL in a $ref
    error = exceptions.best_match(validator.iter_errors(arguments))
    if error:
        raise ValueError(f"Invalid arguments: {error.json_path}: {error.message}")
    parts = _parts(schema)
    return {name: part["default"] for name, part in parts.items() if "default" in part} | arguments


@cache  # making a class takes longer than most calls
def _with_exact_multiples(kind: Any) -> Any:
    """A kind of validator that goes by the decimals. With floats, 19.99 is no multiple of 0.01."""
    from jsonschema import ValidationError, validators

    def multiple_of(validator: Any, step: float, value: Any, schema: Json) -> Iterator[Exception]:
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield ValidationError(f"{value} is not a multiple of {step}")

    return validators.extend(kind, {"multipleOf": multiple_of})  # type: ignore[no-untyped-call]


def check_schema(schema: Json) -> None:
    """Raise ValueError unless arguments can be validated against the schema."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        where = error.json_path.removeprefix("$.properties.")
        raise ValueError(f"the schema of {where} is not valid: {error.message[:200]}.") from None


def _parts(schema: Json) -> dict[str, Json]:
    properties = schema.get("properties") or {}
    return {name: part if isinstance(part, dict) else {} for name, part in properties.items()}
