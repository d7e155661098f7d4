"""The protocol's many shapes, as the seam's values. A wrong shape raises `ValidationError`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Annotated, get_args
from urllib.parse import quote, unquote

from pydantic import AliasChoices, Field, JsonValue

from dsh_kernel import Value
from dsh_lsp import Diagnostic, Location, Position, Severity, Symbol

_Uri = Annotated[str, Field(min_length=1, max_length=4096)]
_SEVERITIES: dict[int | None, Severity] = dict(enumerate(get_args(Severity), 1))
_KIND_NAMES = (
    "file module namespace package class method property field constructor enum interface "
    "function variable constant string number boolean array object key null enum-member struct "
    "event operator type-parameter"
)
_KINDS = dict(enumerate(_KIND_NAMES.split(), 1))


class _Position(Value):
    line: int = Field(ge=0)
    character: int = Field(ge=0)


class _Range(Value):
    start: _Position

    def within(self, path: str) -> Location:
        return Location(path, Position(self.start.line, self.start.character))


class _Place(Value):
    """A `Location` or a `LocationLink`."""

    uri: _Uri = Field(validation_alias=AliasChoices("uri", "targetUri"))
    range: _Range = Field(validation_alias=AliasChoices("range", "targetSelectionRange"))

    def location(self) -> Location:
        return self.range.within(path_of(self.uri))


class _Markup(Value):
    value: str
    language: str | None = None


class _Hover(Value):
    contents: str | _Markup | list[str | _Markup]


class _Diagnostic(Value):
    range: _Range
    message: str
    severity: int | None = None
    code: str | int | None = None


class _Report(Value):
    items: list[_Diagnostic] = Field(validation_alias=AliasChoices("items", "diagnostics"))


class _FlatSymbol(Value):
    name: str
    kind: int
    location: _Place
    container_name: str | None = None


class _NestedSymbol(Value):
    name: str
    kind: int
    selection_range: _Range
    children: "list[_NestedSymbol] | None" = None


def uri_of(path: PurePath) -> str:
    """Of a path in the world, which need not be of this machine's kind."""
    text = path.as_posix()
    if re.match("[A-Za-z]:", path.drive):
        return f"file:///{text[:2]}{quote(text[2:], errors='surrogateescape')}"
    return f"file:{'' if path.drive else '//'}{quote(text, errors='surrogateescape')}"


def path_of(uri: str) -> str:
    """Servers escape URIs in different ways, so only paths can be compared."""
    if not (found := re.fullmatch(r"file:(?://(?:localhost)?)?(/.*)", uri)):
        return uri
    path = unquote(found[1], errors="surrogateescape").replace("\0", "%00")
    if re.match(r"/[A-Za-z]:/", path):
        return path[1].upper() + path[2:].replace("/", "\\")
    return path


def locations(result: JsonValue) -> list[Location]:
    return list(dict.fromkeys(_Place.model_validate(each).location() for each in _many(result)))


def hover(result: JsonValue) -> list[str]:
    contents = [] if result is None else _Hover.model_validate(result).contents
    blocks = map(_block, contents if isinstance(contents, list) else [contents])
    return [block for block in blocks if block.strip()]


def diagnostics(report: JsonValue, path: str) -> list[Diagnostic]:
    return [
        Diagnostic(
            each.range.within(path),
            _SEVERITIES.get(each.severity, "error"),
            each.message,
            None if each.code is None else str(each.code),
        )
        for each in _Report.model_validate(report).items
    ]


def symbols(result: JsonValue, path: str) -> list[Symbol]:
    found = []
    for each in _many(result):
        if isinstance(each, dict) and "location" in each:
            flat = _FlatSymbol.model_validate(each)
            kind = _KINDS.get(flat.kind, "symbol")
            container = flat.container_name or ""
            found.append(Symbol(flat.location.location(), flat.name, kind, container))
        else:
            found.extend(_flattened(_NestedSymbol.model_validate(each), path, ""))
    return found


def _many(result: JsonValue) -> Sequence[JsonValue]:
    if isinstance(result, list):
        return result
    return [] if result is None else [result]


def _block(content: str | _Markup) -> str:
    if isinstance(content, str):
        return content
    return f"```{content.language}\n{content.value}\n```" if content.language else content.value


def _flattened(symbol: _NestedSymbol, path: str, container: str) -> Iterator[Symbol]:
    kind = _KINDS.get(symbol.kind, "symbol")
    yield Symbol(symbol.selection_range.within(path), symbol.name, kind, container)
    for child in symbol.children or ():
        yield from _flattened(child, path, symbol.name)
