"""The JSON Schema of arguments that are only scalars, read straight from their fields.

pydantic would first build each tool's validator, which adds a twentieth to every launch.
"""

from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_NUMBER_BOUNDS = {
    "Ge": ("ge", "minimum"),
    "Gt": ("gt", "exclusiveMinimum"),
    "Le": ("le", "maximum"),
}
_BOUNDS: dict[object, dict[str, tuple[str, str]]] = {
    "integer": _NUMBER_BOUNDS,
    "string": {"MinLen": ("min_length", "minLength")},
}
_UNSET = FieldInfo().asdict()["attributes"]


def flat_schema(model: type[BaseModel], base: type[BaseModel]) -> dict[str, Any] | None:
    """`None` unless `model` adds nothing to `base` but plain fields. `base` forbids extras."""
    added = [
        part for each in model.__mro__ if each not in base.__mro__ for part in vars(each).values()
    ]
    # Validators and hooks into the schema are class or static methods.
    if model.model_config != base.model_config or {*map(type, added)} & {classmethod, staticmethod}:
        return None
    properties = {name: _property(field) for name, field in model.model_fields.items()}
    if None in properties.values():
        return None
    schema: dict[str, Any] = {"additionalProperties": False, "properties": properties}
    if required := [name for name, field in model.model_fields.items() if field.is_required()]:
        schema["required"] = required
    return schema | {"type": "object"}


def _property(field: FieldInfo) -> dict[str, Any] | None:
    given = {k: v for k, v in field.asdict()["attributes"].items() if v is not _UNSET[k]}
    kind: Any = field.annotation
    if field.default is None:
        del given["default"]
        if get_origin(kind) in (Union, UnionType) and get_args(kind)[1:] == (NoneType,):
            kind = get_args(kind)[0]
    if given.keys() - {"default", "description"} or any(
        type(v) not in _TYPES for v in given.values()
    ):
        return None
    choices = get_args(kind)
    if get_origin(kind) is Literal and choices[1:] and {*map(type, choices)} == {str}:
        schema = given | {"enum": list(choices), "type": "string"}
    elif type(kind) is type and kind in _TYPES:
        schema = given | {"type": _TYPES[kind]}
    else:
        return None
    for bound in field.metadata:
        if not (names := _BOUNDS.get(schema["type"], {}).get(type(bound).__name__)):
            return None
        schema[names[1]] = getattr(bound, names[0])
    return schema
