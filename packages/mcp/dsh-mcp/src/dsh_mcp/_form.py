"""The fields of a server's form: how each is asked for, and how its answer is read."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

SKIP = "Leave it out"

_MAX_FIELDS = 50
_KINDS = ("string", "integer", "number", "boolean", "array")
_TRUTHS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_BOUNDS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    required: bool
    choices: Mapping[str, object]
    """The values that it may have, by their labels. With none, it may have any."""
    schema: Mapping[str, Any]

    @property
    def default(self) -> object:
        return self.schema.get("default")

    @property
    def text(self) -> str:
        parts = (self.schema.get("title") or self.name, self.schema.get("description"))
        text = ": ".join(str(part)[:500] for part in parts if part)
        return text + " (separate several with commas)" * (self.kind == "array")

    @property
    def options(self) -> list[str]:
        """The default comes first, so that Enter takes it."""
        first = [] if self.default is None else [self._label(self.default)]
        return list(
            dict.fromkeys(filter(None, [*first, *self.choices, SKIP * (not self.required)]))
        )

    def read(self, said: str) -> object:
        """`None` leaves the field out. Raises `ValueError`, in words for the person."""
        said = said.strip()
        if said == SKIP and not self.required:
            return None
        if not said and (self.default is not None or not self.required):
            return self.default
        if self.kind == "array" and said not in self.choices:
            return self._bounded([self._one(part.strip()) for part in said.split(",")])
        return self._bounded([self._one(said)] if self.kind == "array" else self._one(said))

    def _label(self, value: object) -> str:
        if isinstance(value, list):
            return ", ".join(map(self._label, value))
        return next((label for label, each in self.choices.items() if each == value), str(value))

    def _one(self, said: str) -> object:
        if self.choices:
            words = {str(value).lower(): value for value in self.choices.values()}
            words |= _TRUTHS if self.kind == "boolean" else {}
            words |= {label.lower(): value for label, value in self.choices.items()}
            if said.lower() not in words:
                raise ValueError(f"choose from {', '.join(self.choices)}")
            return self.choices.get(said, words[said.lower()])
        if self.kind not in ("integer", "number"):
            return said
        with suppress(ValueError):
            return int(said)
        with suppress(ValueError):
            if self.kind == "number" and math.isfinite(number := float(said)):
                return number
        raise ValueError("give a whole number" if self.kind == "integer" else "give a number")

    def _bounded(self, value: object) -> object:
        from jsonschema import Draft202012Validator

        # Only the bounds are checked here, since a server's pattern could run without end.
        bounds = {key: self.schema.get(key) for key in _BOUNDS}
        usable = {key: bound for key, bound in bounds.items() if isinstance(bound, int | float)}
        for error in Draft202012Validator(usable).iter_errors(value):
            raise ValueError(error.message)
        return value


def fields_of(schema: Mapping[str, Any]) -> list[Field]:
    """Raises `ValueError` for a form that cannot be put to a person."""
    properties, required = schema.get("properties") or {}, schema.get("required") or []
    if not (isinstance(properties, dict) and isinstance(required, list)):
        raise ValueError("its form is not a schema")
    if len(properties) > _MAX_FIELDS:
        raise ValueError(f"its form has over {_MAX_FIELDS} fields")
    fields = []
    for name, each in properties.items():
        if not isinstance(each, dict) or (kind := each.get("type", "string")) not in _KINDS:
            raise ValueError(f'the field "{name[:80]}" is not text, a number or a choice')
        choices = _choices(each.get("items") if kind == "array" else each)
        fields.append(Field(name, kind, name in required, choices, each))
    return fields


def _choices(schema: object) -> dict[str, object]:
    match schema:
        case {"type": "boolean"}:
            return {"No": False, "Yes": True}
        case {"enum": list(values), "enumNames": list(labels)} if len(values) == len(labels):
            return dict(zip(map(str, labels), values, strict=True))
        case {"enum": list(values)}:
            return {str(value): value for value in values}
        case {"oneOf": list(options)} | {"anyOf": list(options)}:
            constants = [each for each in options if isinstance(each, dict) and "const" in each]
            return {str(each.get("title") or each["const"]): each["const"] for each in constants}
    return {}
