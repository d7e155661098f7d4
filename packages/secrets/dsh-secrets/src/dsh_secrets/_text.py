"""Cutting secrets out of text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from dsh_secrets._urls import SHORTEST_SECRET, long_tokens, secret_parameters, user_info

HIDDEN = "[hidden]"


def redact(text: str, secrets: Iterable[str]) -> str:
    """Hide these values, and change nothing else."""
    return _hide(text, _occurrences(text, secrets))


def redact_urls(text: str) -> str:
    """Hide the user-info, the secret parameters and anything as long as a token in each URL."""
    return _hide(text, [*user_info(text), *secret_parameters(text), *long_tokens(text)])


def excerpt(text: str, secrets: Iterable[str], limit: int = 600, *, tail: bool = False) -> str:
    """Words from outside, made fit for a message: one printable line, with no secret in it.

    It is redacted before it is cut, since half a key would go unrecognised. The paths of URLs
    stay, since an error often links to its remedy.
    """
    spans = [*_occurrences(text, secrets), *user_info(text), *secret_parameters(text)]
    line = " ".join(_hide(text, spans).split())
    return "".join(filter(str.isprintable, line[-limit:] if tail else line[:limit]))


def _occurrences(text: str, secrets: Iterable[str]) -> Iterator[tuple[int, int]]:
    for secret in filter(None, {each.strip() for each in secrets}):
        pattern = re.escape(secret)
        if len(secret) < SHORTEST_SECRET and secret.isalnum():
            # A short secret, such as "x", would otherwise match inside every other word.
            pattern = f"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"
        yield from (found.span() for found in re.finditer(pattern, text))


def _hide(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Spans that overlap become one, so that hiding one secret leaves no part of another."""
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            kept.append(text[position:start])
        position = max(position, end)
    return HIDDEN.join([*kept, text[position:]])
