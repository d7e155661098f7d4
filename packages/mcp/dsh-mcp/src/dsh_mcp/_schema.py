"""A server's JSON Schema, reshaped into one that every model vendor accepts.

The result may admit more than the original. The server still checks each call.
"""

import json
import re
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft202012Validator, FormatChecker, SchemaError

Schema = dict[str, Any]

_MAX_PARTS = 5000
_MAX_DEPTH = 40
_MAX_CHARACTERS = 1_000_000
_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_UNIONS = ("allOf", "anyOf", "oneOf")
_LISTS = (*_UNIONS, "prefixItems")
_TABLES = ("properties", "patternProperties", "dependentSchemas")
_SINGLES = (
    "items",
    "additionalProperties",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
)
_DROPPED = ("$schema", "$id", "$defs", "definitions", "$ref", "$dynamicRef", "title")
_NOT_AT_THE_TOP = ("not", "enum", "const", "if", "then", "else")


def adapt(schema: object) -> Schema:
    """Raises `ValueError`, with the reason, for a schema that cannot be made acceptable."""
    if not isinstance(schema, dict | None):
        raise ValueError("its schema is not an object")
    adapted = _as_object(_Inliner(schema or {}).walk(schema or {}, (), 0))
    try:
        # No format checks: patterns are JavaScript's, which Python cannot always compile.
        Draft202012Validator.check_schema(adapted, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        raise ValueError(f"its schema is invalid at {error.json_path}") from None
    for name in adapted["properties"]:
        if not _PARAMETER.fullmatch(name):
            raise ValueError(f'model vendors refuse a parameter named "{name[:80]}"')
    json.dumps(adapted, allow_nan=False)
    return adapted


class _Inliner:
    """Replaces references by their targets. A recursive one ends in its bare type."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._parts = 0
        self._characters = 0

    def walk(self, node: Any, open_references: tuple[str, ...], depth: int) -> Any:
        self._parts += 1
        if self._parts > _MAX_PARTS or depth > _MAX_DEPTH:
            raise ValueError(f"its schema has over {_MAX_PARTS} parts or {_MAX_DEPTH} levels")
        if not isinstance(node, dict):
            self._weigh(node)
            return node
        own = _modernised({key: value for key, value in node.items() if key not in _DROPPED})
        for key, value in own.items():
            if key in _SINGLES:
                own[key] = self.walk(value, open_references, depth + 1)
            elif key in _LISTS and isinstance(value, list):
                own[key] = [self.walk(each, open_references, depth + 1) for each in value]
            elif key in _TABLES and isinstance(value, dict):
                own[key] = {k: self.walk(v, open_references, depth + 1) for k, v in value.items()}
                self._weigh(list(value))
            else:
                self._weigh({key: value})
        if isinstance(reference := node.get("$ref"), str):
            target = self._target(reference)
            if reference in open_references:
                target = {"type": target["type"]} if "type" in target else {}
            return self.walk(target, (*open_references, reference), depth + 1) | own
        return own

    def _weigh(self, value: object, depth: int = 0) -> None:
        """Descriptions, defaults and the like go into every request, once for each reference."""
        self._characters += len(value) + 1 if isinstance(value, str) else 1
        if self._characters > _MAX_CHARACTERS or depth > _MAX_DEPTH:
            raise ValueError(
                f"its schema has over {_MAX_CHARACTERS:,} characters or {_MAX_DEPTH} levels"
            )
        if isinstance(value, dict | list):
            for member in (*value, *value.values()) if isinstance(value, dict) else value:
                self._weigh(member, depth + 1)

    def _target(self, reference: str) -> Schema:
        """Anything, if it points nowhere or outside the schema. Nothing is ever fetched."""
        start, *path = unquote(reference).split("/")
        node: object = self._root if start == "#" else None
        for part in path:
            if isinstance(node, list):
                node = {str(index): member for index, member in enumerate(node)}
            key = part.replace("~1", "/").replace("~0", "~")
            node = node.get(key) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}


def _modernised(node: Schema) -> Schema:
    """Spellings of older drafts, and habits that vendors refuse."""
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    kinds = node.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        node.setdefault("items", {})
    for key in ("required", "exclusiveMinimum", "exclusiveMaximum", "description"):
        if isinstance(node.get(key), bool | None):
            node.pop(key, None)
    return node


def _as_object(schema: Schema) -> Schema:
    """Vendors want a plain object at the top, so alternatives are merged into one."""
    kinds = schema.get("type", "object")
    if "object" not in (kinds if isinstance(kinds, list) else [kinds]):
        raise ValueError("its arguments are not an object")
    properties = schema.get("properties") or {}
    if not isinstance(properties, dict):
        raise ValueError("its schema is invalid at $.properties")
    top = {key: value for key, value in schema.items() if key not in (*_UNIONS, *_NOT_AT_THE_TOP)}
    variants: dict[str, list[object]] = {}
    for union in _UNIONS:
        listed = schema.get(union)
        members = [m for m in listed if isinstance(m, dict)] if isinstance(listed, list) else []
        required = []
        for member in map(_as_object, members):
            names = member.get("required", [])
            required.append(list(map(str, names)) if isinstance(names, list) else [])
            for name, shape in (dict.fromkeys(required[-1], True) | member["properties"]).items():
                if shape not in variants.setdefault(name, []):
                    variants[name].append(shape)
        _require(top, union, required)
    merged = {name: _either(shapes) for name, shapes in variants.items()}
    return top | {"type": "object", "properties": merged | properties}


def _require(top: Schema, union: str, required: list[list[str]]) -> None:
    if union == "allOf" and any(required) and isinstance(own := top.get("required", []), list):
        top["required"] = sorted({*map(str, own)}.union(*required))
    elif required and all(required):
        choices = "; ".join(" and ".join(names) for names in required)
        top["description"] = f"{top.get('description', '')} Give one of: {choices}.".lstrip()


def _either(shapes: list[object]) -> object:
    known = [shape for shape in shapes if shape is not True]
    return {"anyOf": known} if len(known) > 1 else next(iter(known), {})
