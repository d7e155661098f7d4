"""Hiding the secrets that were written into settings."""

from __future__ import annotations

import re

from dsh_secrets._names import looks_secret
from dsh_secrets._text import HIDDEN, redact_urls

_TABLES_OF_SECRETS = ("env", "headers")
# `NAME=`, `Name: `, `"name":` or `--name `, but not within a URL or a path.
_LABEL = r"""(?<![^\s"'=;,{])(?:([\w.-]+)["']?(?:=|: *)|(-[\w.-]+) +)"""


def redact_settings(name: str, value: object) -> object:
    """A copy of a setting, of any depth, that is fit to show.

    `{ env = "NAME" }` stays, since it only says where a secret is.
    """
    return _redacted(value, _is_secret(name))


def _is_secret(name: str) -> bool:
    return name.lower() in _TABLES_OF_SECRETS or looks_secret(name)


def _redacted(value: object, is_secret: bool) -> object:
    if isinstance(value, dict) and list(value) != ["env"]:
        return {key: _redacted(each, is_secret or _is_secret(key)) for key, each in value.items()}
    if isinstance(value, dict):
        table = value["env"]
        return value if isinstance(table, str) else {"env": _redacted(table, True)}
    if isinstance(value, (list, tuple)):
        pairs = zip([None, *value], value)
        return [_redacted(each, is_secret or _is_secret_option(before)) for before, each in pairs]
    if isinstance(value, str):
        return HIDDEN if is_secret else _cut_at_secret_label(redact_urls(value))
    return value


def _is_secret_option(word: object) -> bool:
    return isinstance(word, str) and bool(re.fullmatch(r"-[\w.-]+", word)) and looks_secret(word)


def _cut_at_secret_label(text: str) -> str:
    """All the rest is hidden, since only the program that reads it knows where the value ends."""
    for label in re.finditer(_LABEL, text):
        if looks_secret(label[1] or label[2]):
            return text[: label.end()] + HIDDEN
    return text
