"""Arguments as models spell them for other harnesses, turned into a tool's own."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from dsh_kernel import DshError

Arguments = Mapping[str, Any]

Spelling = str | Callable[[Any, Arguments], Arguments] | None
"""What a key means: the argument of this name, or `None` for one that changes nothing.

A function gets the value and all of the arguments, and returns the arguments that the key stands
for. It may be for one of the tool's own keys, and then replaces what it returns. It raises
`ValueError` to refuse.
"""


def respell(model: type[BaseModel], given: Arguments) -> dict[str, Any]:
    """Doing it twice changes nothing more. Raises `INVALID_ARGS`."""
    spellings, fields = _spellings_of(model), model.model_fields
    foreign = spellings.keys() - fields.keys()
    own = {key: value for key, value in given.items() if key not in foreign}
    own = {key: value for key, value in own.items() if not _is_left_out(fields.get(key), value)}
    for key, value in given.items():
        if key in foreign and value is not None and value != "":
            for name, meant in _meaning(spellings[key], key, value, given).items():
                if own.setdefault(name, meant) != meant:
                    raise invalid(f"{key} and {name} mean the same, but differ. Give only {name}")
    for key in [key for key in own if key in spellings]:
        own |= _meaning(spellings[key], key, own[key], own)
    return {key: value for key, value in own.items() if not _is_left_out(fields.get(key), value)}


def invalid(problem: str) -> DshError:
    return DshError("INVALID_ARGS", f"invalid arguments: {problem}")


@lru_cache(maxsize=256)
def _spellings_of(model: type[BaseModel]) -> dict[str, Spelling]:
    tables = (vars(each).get("_spellings", {}) for each in reversed(model.__mro__))
    return {key: spelling for table in tables for key, spelling in table.items()}


def _meaning(spelling: Spelling, key: str, value: object, given: Arguments) -> Arguments:
    if not callable(spelling):
        return {spelling: value} if spelling else {}
    try:
        return spelling(value, given)
    except ValueError as error:
        raise invalid(f"{key}: {error}") from None


def _is_left_out(field: FieldInfo | None, value: object) -> bool:
    """Some models fill in every optional argument, with null or with nothing."""
    if field is None or field.is_required() or value not in (None, ""):
        return False
    types = {field.annotation, *get_args(field.annotation)}
    if types & {Any, object}:
        return False
    if value is None:
        return field.default is None or type(None) not in types
    return str not in types or any(getattr(each, "min_length", 0) for each in field.metadata)
