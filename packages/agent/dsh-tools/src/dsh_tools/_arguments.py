"""A pydantic model as a tool's parameters."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, ClassVar, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, from_json, to_json
from typing_extensions import override

from dsh_tools._spellings import Spelling, invalid, respell

M = TypeVar("M", bound=BaseModel)

_NAMED_SCHEMAS = ("properties", "$defs")
_NESTED_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


class ToolArgs(BaseModel):
    """A base for arguments that refuses unknown names, so that a misspelt option is not ignored.

    `class Args(ToolArgs, spellings={"path": "file_path"})` also takes `path`, without offering it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)
    _spellings: ClassVar[Mapping[str, Spelling]] = {}

    @override
    def __init_subclass__(
        cls, spellings: Mapping[str, Spelling] | None = None, **keywords: Any
    ) -> None:
        super().__init_subclass__(**keywords)
        cls._spellings = spellings or {}

    @model_validator(mode="before")
    @classmethod
    def _respelt(cls, given: object) -> object:
        return respell(cls, given) if isinstance(given, dict) else given


def parameters_of(model: type[BaseModel], without: Collection[str] = ()) -> dict[str, Any]:
    """The model's JSON Schema, less what would only cost tokens in every request."""
    schema: dict[str, Any] = from_json(_schema_text(model))
    schema.pop("description", None)
    for name in without:
        del schema["properties"][name]
    return schema


@lru_cache(maxsize=256)
def _schema_text(model: type[BaseModel]) -> bytes:
    """Kept as text, so that each harness of a batch gets a copy of its own."""
    return to_json(_trimmed(model.model_json_schema()))


def _trimmed(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_trimmed(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key != "title"}
    if kept.get("default", ...) is None:
        del kept["default"]
        match kept.get("anyOf"):
            case [only, {"type": "null"}]:
                del kept["anyOf"]
                return _trimmed(only | kept)
    for key in kept.keys() & _NAMED_SCHEMAS:
        kept[key] = {name: _trimmed(member) for name, member in kept[key].items()}
    for key in kept.keys() & _NESTED_SCHEMAS:
        kept[key] = _trimmed(kept[key])
    return kept


def parse_arguments(
    model: type[M], arguments: Mapping[str, object], without: Collection[str] = ()
) -> M:
    """Raises `INVALID_ARGS`, in words that tell a model what to change but name no `without`."""
    try:
        return model.model_validate(dict(arguments))
    except ValidationError as failure:
        errors = failure.errors()[:8]
    problems = "; ".join(map(_problem, errors))
    if unknown := next((each for each in errors if each["type"] == "extra_forbidden"), None):
        *parents, _ = unknown["loc"]
        names = [name for name in _names_at(model, parents) if parents or name not in without]
        problems += f". The valid names are: {', '.join(names) or 'none'}"
    raise invalid(problems)


def _problem(error: ErrorDetails) -> str:
    said = "unknown argument" if error["type"] == "extra_forbidden" else error["msg"]
    return f"{'.'.join(map(str, error['loc'])):.200}: {said}".removeprefix(": ")


def _names_at(annotation: Any, path: list[int | str]) -> list[str]:
    """The arguments of the model that this path into a value leads to."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [name for member in get_args(annotation) for name in _names_at(member, path)]
    fields = {each.alias or name: each for name, each in annotation.model_fields.items()}
    for index, step in enumerate(path):
        if isinstance(step, str) and step in fields:
            return _names_at(fields[step].annotation, path[index + 1 :])
    return list(fields)
