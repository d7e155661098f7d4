"""What an agent's file says."""

import re
from typing import NamedTuple

from dsh_markdown_files import Document, DocumentError

_KEYS = ("name", "description", "tools", "disallowedTools", "model")
_NAME = r"\w[\w .:-]{0,63}"
_TOOL = r"[\w*][\w*.-]*(?:\([^()]*\))?"


class Definition(NamedTuple):
    name: str
    description: str
    persona: str
    location: str
    model: str
    tools: tuple[str, ...] | None
    disallowed: tuple[str, ...]
    unused_keys: tuple[str, ...]


def as_definition(file: Document) -> Definition:
    """Raises `DocumentError`."""
    if not file.header:
        raise DocumentError(1, "an agent starts with ---, a description, and --- again")
    names = (file.plain("name"), file.path.stem)
    if not (name := next((each for each in names if re.fullmatch(_NAME, each)), None)):
        raise file.fault("name", "must be up to 64 letters, digits and hyphens")
    if not (description := file.line("description")):
        raise file.fault("description", "is missing. Say when the agent should be used")
    return Definition(
        name,
        description,
        file.body,
        str(file.path),
        file.plain("model").strip("\"'"),
        _tools(file, "tools") if file.plain("tools") else None,
        _tools(file, "disallowedTools"),
        file.keys_besides(*_KEYS),
    )


def _tools(file: Document, key: str) -> tuple[str, ...]:
    """A list that is not understood is a fault, since a guess could leave the agent too much."""
    text = file.plain(key)
    if re.sub(rf"{_TOOL}|[-\s,\[\]\"']", "", text):
        raise file.fault(key, "must be a list of names, such as Read, Grep, Glob")
    return tuple(re.findall(_TOOL, text))
