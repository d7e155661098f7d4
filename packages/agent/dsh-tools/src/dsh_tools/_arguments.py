"""A pydantic model as a tool's parameters."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json, to_json

from dsh_kernel import DshError

M = TypeVar("M", bound=BaseModel)

_NAMED_SCHEMAS = ("properties", "$defs")
_NESTED_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


class ToolArgs(BaseModel):
    """A base for arguments that refuses unknown names, so that a misspelt option is not ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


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


def parse_arguments(model: type[M], arguments: Mapping[str, object]) -> M:
    """Raises `INVALID_ARGS`, in words that tell a model what to change."""
    try:
        return model.model_validate(dict(arguments))
    except ValidationError as invalid:
        problems = [
            f"{'.'.join(map(str, error['loc']))}: {error['msg']}".removeprefix(": ")
            for error in invalid.errors()[:8]
        ]
        raise DshError("INVALID_ARGS", f"invalid arguments: {'; '.join(problems)}") from None
