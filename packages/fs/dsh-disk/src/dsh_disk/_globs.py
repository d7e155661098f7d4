"""Glob patterns, and the rules of `.gitignore` files. Paths here use `/` on every system."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple, Pattern, Sequence

_TOKEN = re.compile(r"\\.|\[[!^]?\]?[^\]]*\]|(?<![^/{,])\*\*/|\*+|.", re.DOTALL)
_MAX_RULE_CHARS = 4096
_ANY_NAME, _ANY_FOLDERS = "[^/]*?", "(?:[^/]*/)*?"
_WILDCARDS = {"**/": _ANY_FOLDERS, "?": "[^/]"}
_BRACES = {"{": "(?:", ",": "|", "}": ")"}


def compile_glob(glob: str, *, braces: bool = True) -> Pattern[str]:
    """For `fullmatch` on a relative path. Without `/`, a glob matches names at any depth."""
    parts, depth = ["" if "/" in glob else "(?:.*/)?"], 0
    for match in _TOKEN.finditer(glob.lstrip("/")):
        token = match[0]
        if braces and (token == "{" or (depth and token in _BRACES)):
            depth += {"{": 1, "}": -1}.get(token, 0)
            parts.append(_BRACES[token])
        elif token == "**" and match.end() == len(match.string) and glob.endswith("/**"):
            parts.append(".+")
        elif braces and token.startswith("[") and len(token) > 2:
            parts.append(_class_or_name(token))
        else:
            parts.append(_translated(token))
    _commit_between(parts, _ANY_NAME, {*_BRACES.values(), "/", _ANY_FOLDERS}, "n")
    _commit_between(parts, _ANY_FOLDERS, set(_BRACES.values()), "f")
    return re.compile("".join(parts), re.DOTALL)


def _commit_between(parts: list[str], wildcard: str, barriers: set[str], prefix: str) -> None:
    """What lies between two wildcards may as well match at its first place, and stay there.

    Trying every place takes exponential time. Python 3.8 has no atomic group, but a
    lookahead is one.
    """
    start = None
    for index, part in enumerate(parts):
        if part == wildcard and start is not None:
            name = f"{prefix}{start}"
            parts[start] = f"(?=(?P<{name}>{wildcard}"
            parts[index - 1] += f"))(?P={name})"
        if part == wildcard or part in barriers:
            start = index if part == wildcard else None


def _class_or_name(token: str) -> str:
    """Web frameworks name folders `[slug]` and `[...rest]`, and a model copies such a name."""
    try:
        re.compile(_translated(token))
    except re.error:
        if not re.fullmatch(r"\[+[\w.-]{4,}\]", token):
            raise
        return re.escape(token)  # Like [post-id], whose t-i is no range.
    return f"(?:{re.escape(token)}|{_translated(token)})"


def _translated(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if token.startswith("*"):
        return _ANY_NAME
    if token.startswith("[") and len(token) > 2:
        negated = token[1] in "!^"
        members = re.sub(r"(?<!\\-)\\-", "-", re.escape(token[1 + negated : -1]))
        return f"(?!/)[{'^' * negated}{members}]"
    return re.escape(token[1:] if token.startswith("\\") and len(token) == 2 else token)


class Rule(NamedTuple):
    directory: str
    """Where its file is, with a final separator."""
    pattern: Pattern[str]
    ignores: bool
    directories_only: bool
    literal: str
    """Every path that it matches holds this, which is far cheaper to check."""


def parse_rules(text: str, directory: str) -> list[Rule]:
    rules = []
    for raw in re.split(r"\r\n?|\n", text):
        line = raw.rstrip(" ")
        line += " " * (line != raw and line.endswith("\\"))
        negated = line.startswith("!")
        glob = line[negated:].rstrip("/")
        if 0 < len(glob) <= _MAX_RULE_CHARS and not line.startswith("#"):
            with suppress(re.error):
                pattern = compile_glob(glob, braces=False)
                rules.append(
                    Rule(directory, pattern, not negated, line.endswith("/"), _literal(glob))
                )
    return rules


def _literal(glob: str) -> str:
    plain = (
        token if len(token) == 1 and token not in "*?" else "/" for token in _TOKEN.findall(glob)
    )
    return max("".join(plain).split("/"), key=len)


def is_ignored(rules: Sequence[Rule], path: str, is_directory: bool) -> bool:
    for rule in reversed(rules):
        if (
            rule.literal in path
            and (is_directory or not rule.directories_only)
            and rule.pattern.fullmatch(path, len(rule.directory))
        ):
            return rule.ignores
    return False
