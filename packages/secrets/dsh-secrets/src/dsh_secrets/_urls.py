"""Where the URLs in a text hold credentials, as spans of that text.

`urlsplit` would not do: a password is often written unescaped, and a URL is seldom alone.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote, unquote_plus

from dsh_secrets._names import looks_secret

SHORTEST_SECRET = 8
"""A shorter value is too likely to occur in a text by chance."""

_SHORTEST_TOKEN = 16
# Under these schemes, the user is always an account's name and never a token.
_BY_ACCOUNT = ("ssh://", "sftp://", "postgres://", "postgresql://", "mysql://", "mongodb://")
_AFTER_SCHEME = r'(?<=://)(?:(?!://)[^\s"<>])+'
_HOST_AND_PORT = r"(\[[^]]*\]|[^:]*)(:\d*)?"
_PARAMETER = r"[?&#;]([\w.%-]+)="


def user_info(text: str) -> Iterator[tuple[int, int]]:
    for url in re.finditer(_AFTER_SCHEME, text):
        authority = re.split("[/?#]", url[0], maxsplit=1)[0]
        # What is not a host and a port is the start of a password with a slash in it.
        is_whole = "@" in authority or re.fullmatch(_HOST_AND_PORT, authority)
        if (end := (authority if is_whole else url[0]).rfind("@")) > 0:
            yield url.start(), url.start() + end


def secret_parameters(text: str) -> Iterator[tuple[int, int]]:
    for url in re.finditer(_AFTER_SCHEME, text):
        end = 0
        for parameter in re.compile(_PARAMETER).finditer(text, *url.span()):
            name, start = parameter[1], parameter.end()
            if start > end and (looks_secret(name) or name.lower().endswith(("sig", "signature"))):
                found = text.find(";" if parameter[0][0] == ";" else "&", start, url.end())
                if (end := url.end() if found < 0 else found) > start:
                    yield start, end


def long_tokens(text: str) -> Iterator[tuple[int, int]]:
    """A gateway may keep an account's token in its path, with no name to know it by."""
    for url in re.finditer(r"https?://[^/?\s]*([^?\s]*)(\S*)", text):
        for part, letters in ((1, r"[\w%=-]"), (2, r"[\w%-]")):
            token = re.compile(f"{letters}{{{_SHORTEST_TOKEN},}}")
            yield from (found.span() for found in token.finditer(text, *url.span(part)))


def url_credentials(text: str) -> list[str]:
    """Passwords and keys. A user's name alone is neither, unless it is as long as a token."""
    found = [text[start:end] for start, end in secret_parameters(text)]
    for start, end in user_info(text):
        user, _, password = text[start:end].partition(":")
        is_token = len(user) >= _SHORTEST_TOKEN and not text.endswith(_BY_ACCOUNT, 0, start)
        found += filter(None, [password, user if is_token else ""])
    return found


def url_secrets(url: str) -> set[str]:
    """Every part of an address that may be a secret, in each form that its server might repeat."""
    found = url_credentials(url) + [url[start:end] for start, end in long_tokens(url)]
    values = (pair.partition("=")[2] for pair in url.partition("?")[2].split("&"))
    found += [value for value in values if len(value) >= SHORTEST_SECRET]
    return {form for each in found for form in (each, unquote(each), unquote_plus(each))}
