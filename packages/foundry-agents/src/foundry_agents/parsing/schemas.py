"""A pydantic model as the strict JSON schema that Foundry requires, and back."""

import inspect
from functools import lru_cache
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json, to_json
from pydantic_core.core_schema import ModelSchema

from ..json_values import Json

MAX_PROPERTIES = 100
MAX_LEVELS = 5
FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
# Strict mode refuses these. Pydantic still enforces them on what the model sends.
DROPPED = {"default", "title", "discriminator", "uniqueItems", "minLength", "maxLength", "examples"}
NULL = {"type": "null"}


def strict_schema(model: type[BaseModel]) -> Json:
    """The model's schema with every field required. One that has a default also takes null."""
    name = model.__name__
    try:
        root = model.model_json_schema(schema_generator=_DescribedSchema)
    except PydanticUserError as error:
        raise ValueError(f"{name} has no JSON schema: {error.message.splitlines()[0]}") from error
    try:
        schema = _Converter(name, root.pop("$defs", {})).convert(root, ())
    except RecursionError:
        raise ValueError(
            f"{name} contains itself, which goes past Foundry's {MAX_LEVELS} levels."
        ) from None
    if schema.get("type") != "object":
        raise ValueError(f"{name} must be an object with fields.")
    return schema


class _DescribedSchema(GenerateJsonSchema):
    """Describes a field that is written `Annotated[str, "A code"]`, which pydantic does not."""

    def model_schema(self, schema: ModelSchema) -> dict[str, Any]:
        described = super().model_schema(schema)
        properties = described.get("properties", {})
        for name, field in schema["cls"].model_fields.items():
            text = _last_text(field.metadata) or description_of(field.annotation)
            key = field.validation_alias if isinstance(field.validation_alias, str) else name
            if text and key in properties:
                properties[key].setdefault("description", text)
        return described


def description_of(annotation: Any) -> str | None:
    """What `Annotated` says of a type, or else of its members or items."""
    annotation = getattr(annotation, "__value__", annotation)  # a `type` statement's
    if get_origin(annotation) is Annotated:
        inner, *notes = get_args(annotation)
        return _last_text(notes) or description_of(inner)
    # An alias is not followed from here, since it may hold itself.
    inside = [member for member in get_args(annotation) if not hasattr(member, "__value__")]
    return next(filter(None, map(description_of, inside)), None)


def _last_text(notes: list[Any]) -> str | None:
    """A description may be plain text, or be in a `Field` or a `Doc`."""
    for note in reversed(notes):
        text = getattr(note, "description", None) or getattr(note, "documentation", note)
        if isinstance(text, str) and text:
            return inspect.cleandoc(text)
    return None


class _Converter:
    def __init__(self, name: str, definitions: Json) -> None:
        self._name = name
        self._definitions = definitions
        self._properties = 0

    def convert(self, schema: Json, path: tuple[str, ...]) -> Json:
        where = ".".join((self._name, *path))
        schema = _resolved(schema, self._definitions)
        strict = {key: value for key, value in schema.items() if key not in DROPPED}
        if strict.get("format") not in FORMATS:
            strict.pop("format", None)
        options = strict.pop("oneOf", None) or strict.get("anyOf")
        if options:
            strict["anyOf"] = [self.convert(option, path) for option in options]
        elif "prefixItems" in strict:
            raise ValueError(
                f"{where} is a tuple, which a strict schema cannot hold. Use a list or a model."
            )
        elif strict.get("type") == "array":
            strict["items"] = self.convert(strict.get("items", {}), path)
        elif strict.get("type") == "object":
            strict |= self._fields(strict, path, where)
        elif not strict.keys() & {"type", "enum", "const"}:
            raise ValueError(f"{where} needs a more exact type than Any.")
        return strict

    def _fields(self, schema: Json, path: tuple[str, ...], where: str) -> Json:
        if "properties" not in schema:
            raise ValueError(f"{where} is a dict, which a strict schema cannot hold. Use a model.")
        self._properties += len(schema["properties"])
        if len(path) >= MAX_LEVELS or self._properties > MAX_PROPERTIES:
            raise ValueError(
                f"{where} is past Foundry's {MAX_LEVELS} levels or {MAX_PROPERTIES} properties."
            )
        fields = {}
        for name, field in schema["properties"].items():
            fields[name] = self.convert(field, (*path, name))
            if _null_means_default(schema, name, self._definitions):
                fields[name] = _or_null(fields[name])
        return {"properties": fields, "required": list(fields), "additionalProperties": False}


def _resolved(schema: Json, definitions: Json) -> Json:
    if "$ref" not in schema:
        return schema
    beside = {key: value for key, value in schema.items() if key != "$ref"}
    return _resolved(definitions[schema["$ref"].rpartition("/")[2]] | beside, definitions)


def _options(schema: Json, definitions: Json) -> list[Json]:
    """The members of a union, or else the schema itself."""
    schema = _resolved(schema, definitions)
    members = schema.get("oneOf") or schema.get("anyOf")
    if not members:
        return [schema]
    return [option for member in members for option in _options(member, definitions)]


def _null_means_default(parent: Json, name: str, definitions: Json) -> bool:
    """A field that may be None keeps its null, and a constant has only one value to send."""
    field = parent["properties"].get(name)
    if field is None or name in parent.get("required", []) or "const" in field:
        return False
    return all(option.get("type") != "null" for option in _options(field, definitions))


def _or_null(field: Json) -> Json:
    bare = {key: value for key, value in field.items() if key != "description"}
    nullable: Json = {"anyOf": [*bare.get("anyOf", [bare]), NULL]}
    if "description" in field:
        nullable["description"] = field["description"]
    return nullable


def parse_strict(model: type[BaseModel], text: str | bytes) -> Any:
    """Validate JSON that was written to `strict_schema(model)`, where null takes a default."""
    try:
        data = from_json(text)
    except ValueError:
        return model.model_validate_json(text)  # fails in pydantic's own words
    schema = _own_schema(model)
    kept = _without_defaults(data, schema, schema.get("$defs", {}))
    return model.model_validate_json(text if kept == data else to_json(kept))


@lru_cache(maxsize=1024)  # pydantic makes it anew each time, which costs more than most calls
def _own_schema(model: type[BaseModel]) -> Json:
    return model.model_json_schema()


def _without_defaults(value: Any, schema: Json, definitions: Json) -> Any:
    """The value without the nulls that stand for defaults."""
    options = _options(schema, definitions)
    if isinstance(value, list):
        items = [option["items"] for option in options if "items" in option]
        return [_without_defaults(item, {"anyOf": items}, definitions) for item in value]
    if not isinstance(value, dict):
        return value
    fitting = [option for option in options if _fits(value, option)]
    if not fitting:
        return value
    parent = min(fitting, key=lambda option: len(option["properties"].keys() ^ value.keys()))
    return {
        name: _without_defaults(item, parent["properties"].get(name, {}), definitions)
        for name, item in value.items()
        if item is not None or not _null_means_default(parent, name, definitions)
    }


def _fits(value: Json, schema: Json) -> bool:
    """Whether an object may be of this member of a union, going by its constants."""
    if "properties" not in schema:
        return False
    return all(
        value.get(name, field["const"]) == field["const"]
        for name, field in schema["properties"].items()
        if "const" in field
    )


def describe(error: ValidationError) -> str:
    """The first few errors in a model's answer or arguments, on one line."""
    errors = []
    for found in error.errors()[:5]:
        path = ".".join(map(str, found["loc"]))
        errors.append(f"{path}: {found['msg']}" if path else found["msg"])
    return "; ".join(errors)
