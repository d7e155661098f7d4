"""Every event, waterfall and record type. What each means is its docstring."""

import ast
import inspect
import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any, get_args

from pydantic import BaseModel

from devtools.packages import Package
from dsh_kernel import Event, Waterfall
from dsh_session import Record
from surface.markdown import code, field_names, table

_INTRODUCTION = """\
<!-- Written by tools/reference. -->
# Events and records

[Writing plugins](plugins.md) shows how to use these. Import each name from the module beside it.

## Events

Observe one with `events.on(NAME, listener)`. The listener is a plain function of one value,
and its errors are only logged."""
_WATERFALLS = """\
## Waterfalls

Take part in one with `events.around(NAME, listener)`. The listener is
`async def listener(value, rest)`. It returns `await rest(value)`, or else its own answer.
Its errors reach the caller."""
_RECORDS = """\
## Records

These are the types of event in a [session log](log-format.md). Observe them with `SESSION_EVENT`.
A reader that does not know a type may skip it, unless it is marked as required."""


def page(packages: Sequence[Package]) -> str:
    product = [package for package in packages if package.folder.parent.name != "testing"]
    points = sorted((point for package in product for point in _points(package)), key=_name)
    events = [row for point, row in points if isinstance(point, Event)]
    waterfalls = [row for point, row in points if isinstance(point, Waterfall)]
    paragraphs = [
        _INTRODUCTION,
        *table(["Name", "Module", "Value", "When"], events),
        _WATERFALLS,
        *table(["Name", "Module", "Value", "Answer", "When"], waterfalls),
        _RECORDS,
        *table(["Type", "Class", "Data", "Meaning"], sorted(_records(product))),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _name(point: tuple[Any, list[str]]) -> str:
    return str(point[0].name)


def _points(package: Package) -> Iterator[tuple[Any, list[str]]]:
    """Those that the package exports. One that it keeps to itself is no extension point."""
    for module in (node for node in package.nodes if isinstance(node, ast.Module)):
        for statement, following in pairwise([*module.body, None]):
            match statement:
                case ast.Assign(
                    [ast.Name(name)],
                    ast.Call(ast.Subscript(ast.Name("Event" | "Waterfall"), written)),
                ) if not name.startswith("_"):
                    point = getattr(import_module(package.module), name)
                    spelt = written.elts if isinstance(written, ast.Tuple) else [written]
                    kinds = map(_kind, spelt, get_args(point.__orig_class__))
                    meaning = _sentence(name, _docstring(following))
                    yield point, [code(name), code(package.module), *kinds, meaning]


def _docstring(statement: ast.stmt | None) -> str | None:
    match statement:
        case ast.Expr(ast.Constant(str(text))):
            return text
    return None


def _kind(written: ast.expr, kind: Any) -> str:
    if members := get_args(kind):
        is_union = " | " in repr(kind) and isinstance(written, ast.Name)
        return code(*map(_short, members)) if is_union else code(ast.unparse(written))
    names = field_names(kind)
    return code(ast.unparse(written) + (f"({', '.join(names)})" if names else ""))


def _short(kind: Any) -> str:
    members = get_args(kind)
    inner = ", ".join("..." if member is ... else _short(member) for member in members)
    return str(kind.__name__) + (f"[{inner}]" if members else "")


def _records(packages: Sequence[Package]) -> Iterator[list[str]]:
    modules = {package.module for package in packages}
    for package in packages:  # A record type is registered when its module is imported.
        for path in (package.folder / "src").rglob("*.py"):
            if re.search(r'\n    type(: \S+)? = "', path.read_text(encoding="utf-8")):
                parts = path.relative_to(package.folder / "src").with_suffix("").parts
                import_module(".".join(parts).removesuffix(".__init__"))
    for kind in _descendants(Record):
        home = kind.__module__.partition(".")[0]
        if isinstance(name := vars(kind).get("type"), str) and home in modules:
            is_public = kind.__name__ in getattr(import_module(home), "__all__", ())
            meaning = _sentence(name, vars(kind).get("__doc__"))
            yield [
                code(name),
                code(f"{home}.{kind.__name__}") if is_public else f"private to {code(home)}",
                code(*_keys(kind)),
                meaning if kind.ignorable else f"Required. {meaning}",
            ]


def _descendants(kind: type[Record]) -> set[type[Record]]:
    return {each for child in kind.__subclasses__() for each in (child, *_descendants(child))}


def _keys(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _sentence(name: str, docstring: str | None) -> str:
    if not docstring:
        raise SystemExit(f"Give {name} a docstring, which docs/events.md prints.")
    return " ".join(inspect.cleandoc(docstring).split())
