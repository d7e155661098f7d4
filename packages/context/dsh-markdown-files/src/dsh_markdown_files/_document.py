"""Front matter as people write it: YAML where that works, and otherwise `key: value` lines."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

from dsh_kernel import well_formed

_MAX_HEADER_CHARS = 16_384
_MAX_BRACKETS = 200
"""PyYAML takes quadratic time in their depth."""
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NESTED = "{...}"
_ONLY_DESCRIBE = ("author", "category", "compatibility", "license", "metadata", "tags", "version")


class DocumentError(Exception):
    """A file that cannot be used, with the line at fault."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


class Document(NamedTuple):
    path: PurePath
    body: str
    fields: Mapping[str, str]
    """The front matter. A list reads `[a, b]`, and anything deeper `{...}`."""
    header: tuple[str, ...] = ()
    """The file's lines down to the end of the front matter, if it has any."""
    directory: str | None = None
    """The real folder that holds it."""

    def fault(self, key: str, reason: str) -> DocumentError:
        found = (n for n, line in enumerate(self.header) if line.startswith(key))
        return DocumentError(next(found, 0) + 1, f"`{key}` {reason}")

    def line(self, key: str) -> str:
        """A value on one line, or else empty."""
        return " ".join(self.fields.get(key, "").split())

    def plain(self, key: str) -> str:
        """Like `line`, for a value in which `#` can only start a comment."""
        return " ".join(re.sub(r"(?<!\S)#.*", "", self.fields.get(key, "")).split())

    def flag(self, key: str, *, default: bool) -> bool:
        said = self.fields.get(key, str(default)).partition("#")[0].strip().lower()
        if said not in _FLAGS:
            raise self.fault(key, "must be true or false")
        return _FLAGS[said]

    def keys_besides(self, *used: str) -> tuple[str, ...]:
        """The other keys that are meant to have an effect."""
        return tuple(key for key in self.fields if key not in (*used, *_ONLY_DESCRIBE))


def parse_document(text: str, path: PurePath) -> Document:
    """Raises `DocumentError`. The front matter is optional."""
    lines = re.split(r"\r\n?|\n", text)
    start = next((n for n, line in enumerate(lines) if line.strip()), 0)
    fences = [n for n, line in enumerate(lines) if line.rstrip() == "---"]
    if fences[:1] != [start]:
        return Document(path, "\n".join(lines).strip(), {})
    if len(fences) < 2:
        raise DocumentError(start + 1, "the front matter is never closed with ---")
    # Blank lines stand in for the opening, so that the line numbers stay true.
    header = [""] * (start + 1) + lines[start + 1 : fences[1]]
    if sum(map(len, header)) + len(header) > _MAX_HEADER_CHARS:
        raise DocumentError(start + 1, f"the front matter is over {_MAX_HEADER_CHARS} characters")
    found = _strictly("\n".join(header)) or _leniently("\n".join(header))
    fields = {well_formed(key): well_formed(value) for key, value in found.items()}
    return Document(path, "\n".join(lines[fences[1] + 1 :]).strip(), fields, tuple(header))


def _strictly(text: str) -> dict[str, str] | None:
    import yaml

    if text.count("[") + text.count("{") > _MAX_BRACKETS:
        return None
    try:
        # This loader makes only strings, lists and dicts, so `name: no` stays a name.
        loaded = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, OverflowError, RecursionError, ValueError):
        return None
    if not isinstance(loaded, dict):
        return None
    if not all(isinstance(loaded.get(key, ""), str) for key in ("name", "description")):
        return None
    return {key: _as_text(value) for key, value in loaded.items()}


def _as_text(value: object) -> str:
    is_flat = isinstance(value, list) and all(isinstance(each, str) for each in value)
    # Aliases could repeat one long text thousands of times.
    if isinstance(value, list) and is_flat and sum(map(len, value)) <= _MAX_HEADER_CHARS:
        return f"[{', '.join(value)}]"
    return value if isinstance(value, str) else _NESTED


def _leniently(text: str) -> dict[str, str]:
    # The descriptions that Claude Code writes hold dialogues, whose lines look like keys.
    text = re.sub(r"(?s)<example>.*?</example>", lambda each: each[0].replace("\n", "\n "), text)
    fields: dict[str, str] = {}
    key = None
    for number, line in enumerate(text.split("\n"), 1):
        if found := re.match(r"([\w-]+)[ \t]*:(.*)", line):
            key, value = found[1], found[2].strip()
            fields[key] = "" if re.fullmatch(r"[>|][-+]?", value) else value
        elif key and line.startswith((" ", "\t", "- ", "<example>")):
            fields[key] += f"\n{line.strip()}"
        elif line.strip() and not line.startswith("#"):
            raise DocumentError(number, "expected `key: value`")
    quoted = r"""(?s)^(["'])(.*)\1$"""
    return {key: re.sub(quoted, r"\2", value.strip()) for key, value in fields.items()}
