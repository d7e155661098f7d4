"""Profiles, plugins and settings. A setting's meaning is the docstring under its field."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, JsonValue
from pydantic.fields import FieldInfo

from devtools.packages import Package
from dsh_cli import SHIPPED_PROFILES
from dsh_kernel import Config, FromEnv
from dsh_profile import Folders, load_plugin, load_profile
from surface.markdown import code, table

_TYPES: dict[object, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    Path: "path",
    FromEnv: "env",
    re.Pattern: "regex",
    object: "any",
    JsonValue: "any",
}
_BOUNDS = {"gt": "above", "ge": "from", "lt": "below", "le": "up to"}


def profiles() -> Iterator[str]:
    yield "## Profiles"
    yield "The shipped [profiles](profiles.md) and bundles, with the slots that each fills."
    rows = []
    for path in [*sorted(SHIPPED_PROFILES.glob("*.toml")), *sorted(SHIPPED_PROFILES.glob("*/*"))]:
        profile = load_profile(str(path), Folders(SHIPPED_PROFILES, SHIPPED_PROFILES))
        on = [
            s for s, keys in profile.slots.items() if "enabled" not in keys or keys["enabled"].value
        ]
        name = path.relative_to(SHIPPED_PROFILES).with_suffix("").as_posix()
        rows.append([code(name), profile.description, code(*sorted(on))])
    yield from table(["Name", "What it is", "Slots"], rows)


def extras(packages: Sequence[Package]) -> Iterator[str]:
    yield "## Extras"
    yield "Of `dsh-harness`. [Getting started](getting-started.md#extras) shows how to add one."
    (umbrella,) = (package for package in packages if package.role == "umbrella")
    declared = umbrella.project["optional-dependencies"]
    rows = [[code(e), code(*(r.partition("==")[0] for r in declared[e]))] for e in sorted(declared)]
    yield from table(["Extra", "Adds"], rows)


def chapter(packages: Sequence[Package]) -> Iterator[str]:
    yield "## Plugins"
    yield (
        "A heading is what a slot's `use` takes. "
        '`env` stands for `{ env = "NAME" }`, and `*` for a name of your own. '
        "The defaults are the plugin's; `dsh profile show` prints a profile's."
    )
    homes = {
        name: package
        for package in packages
        for name in package.project.get("entry-points", {}).get("dsh.plugins", ())
    }
    for name, package in sorted(homes.items()):
        plugin = load_plugin(name, Path())
        link = f"[{package.name}](../packages/{package.folder.parent.name}/{package.name})"
        facts = [f"{link}: {package.project['description']}"]
        if plugin.provides:
            facts.append(f"Provides {code(plugin.provides.__name__)}.")
        if plugin.wraps:
            facts.append(f"Wraps {code(plugin.wraps.__name__)}.")
        if needs := [need.key.__name__ for need in plugin.needs if not need.optional]:
            facts.append(f"Needs {code(*needs)}.")
        yield f"### {name}"
        yield " ".join(facts)
        if plugin.config:
            yield from table(["Setting", "Takes", "Default", "Meaning"], _rows(plugin.config))


def _rows(model: type[Config], prefix: str = "") -> Iterator[list[str]]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        limits = [
            f"{words} {getattr(rule, bound):,}"
            for rule in field.metadata
            for bound, words in _BOUNDS.items()
            if hasattr(rule, bound)
        ]
        takes = " ".join([code(*_spellings(field.annotation)), *limits])
        yield [code(key), takes, _default(field), _meanings(model).get(name, "")]
        for inner, path in _tables(field.annotation, f"{key}."):
            if issubclass(model, inner):  # Such as a model's own window.
                yield [code(*(path + each for each in inner.model_fields)), "", "", "As above."]
            else:
                yield from _rows(inner, path)


def _spellings(kind: Any) -> list[str]:
    origin, members = get_origin(kind) or kind, get_args(kind)
    if kind in _TYPES or origin in _TYPES:
        return [_TYPES.get(kind) or _TYPES[origin]]
    if origin is Annotated:
        return _spellings(members[0])
    if origin in (Union, UnionType):
        return [each for m in members if m is not NoneType for each in _spellings(m)]
    if origin is Literal:
        return [json.dumps(member) for member in members]
    if origin in (list, tuple, frozenset, set, Sequence):
        return [f"[{each}]" for each in _spellings(members[0])]
    if origin in (dict, Mapping):
        return [f"{{* = {each}}}" for each in _spellings(members[1])]
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return ["table"]
    raise SystemExit(f"Say in {__file__} how a profile spells {kind}.")


def _tables(kind: Any, path: str) -> Iterator[tuple[type[Config], str]]:
    if isinstance(kind, type) and issubclass(kind, Config) and kind is not FromEnv:
        yield kind, path
    for member in get_args(kind):
        yield from _tables(member, f"{path}*." if get_origin(kind) is dict else path)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, FromEnv):
        return code(f'{{ env = "{value.env}" }}')
    if isinstance(value, str) and len(value) > 80:
        return "built in"
    if isinstance(value, frozenset):
        value = sorted(value)
    return "" if value in (None, "", [], (), {}) else code(json.dumps(value))


@cache
def _meanings(model: type[Config]) -> dict[str, str]:
    found = {}
    for ancestor in reversed(model.__mro__[: model.__mro__.index(Config)]):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(ancestor))).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = text
    return found
