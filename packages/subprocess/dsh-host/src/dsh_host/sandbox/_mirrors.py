"""Copies of hidden settings files that name a tool's registries, and hold none of its secrets.

Only settings that are known to be harmless are copied. Whatever is not understood is left out.
"""

from __future__ import annotations

import os
import re
import stat
from binascii import crc32
from contextlib import suppress
from typing import Callable, Iterator

from dsh_disk.places import reach
from dsh_host.sandbox._path_policy import HIDDEN, PathPolicy, access_at
from dsh_portable.errors import HostError
from dsh_secrets import looks_secret

_MAX_BYTES = 1 << 18
_ADDRESSES = (
    r"(@[\w.-]+:)?registry|(extra[-_])?index([-_]url)?|find[-_]links|url|GOPROXY|npmRegistryServer"
)
_WORDS = (
    r"trusted[-_]host|allow-insecure-host|name|default|replace-with|protocol|index-strategy"
    r"|cafile|cert|save-prefix|node-?linker|GO(SUMDB|PRIVATE|NOPROXY|NOSUMDB|INSECURE|TOOLCHAIN)"
    r"|before|exclude-newer|min(imum)?-?release-?age|npmMinimalAgeGate"
)
_SETTING = r"""(\s*)["']?([@\w.:/-]*?[\w-])["']?(?:\s*=\s*|:\s+|\s+(?=["\w]))(.*)"""
_SWITCH = r"""["']?(true|false)["']?"""
_URL = r"""(?<=://)[^\s"',|\]]+"""
# Some registries keep an account's token in the path, with no name to know it by.
_TOKEN = (
    r"(?=[a-z]*\d)[a-z\d]{16,}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"
    r"|(?=[\w=-]*[A-Z])[\w=-]{16,}"
)
_HOST = r"(\[[\da-fA-F:]+\]|[\w.-]+)(:\d{1,5})?"
# With no address at all, a tool would look for private packages in the public registry.
_WITHHELD = "withheld.invalid/this-address-may-hold-a-token-so-it-needs-allow_read/"


def _lines(text: str) -> str:
    """For the formats with a setting on each line: INI, TOML, YAML and Go's."""
    kept: list[str] = []
    headings: list[tuple[int, str]] = []
    is_free = False  # In a table of variables, any name may hold a secret.
    for line in _whole_lines(text):
        depth = len(line) - len(line.lstrip())
        if re.fullmatch(r"""\[\[?[\w.@"' -]+\]\]?""", line.strip()):
            headings, is_free = [(-1, line)], line.strip("[] ").startswith("env")
            continue
        headings = [each for each in headings if each[0] < depth]
        if re.fullmatch(r"""\s*["']?[\w.@-]+["']?:""", line):
            headings.append((depth, line))
        elif not is_free and (setting := _harmless(line, text)):
            kept += [*(heading for _, heading in headings), setting]
            headings = []
    return "".join(f"{line}\n" for line in kept)


def _whole_lines(text: str) -> Iterator[str]:
    """Without comments, and with each list of addresses on the line of its name."""
    text = re.sub(r"(?m)^[ \t]*[#;].*|[ \t][#;][^@\n]*$", "", text.replace("\r", ""))
    text = re.sub(r"= *\[[^][]*\]", lambda found: " ".join(found[0].split()), text)
    text = re.sub(r"\n[ \t]+(?=\w+://)", " ", text)
    return (line.rstrip() for line in text.split("\n") if line.strip())


def _harmless(line: str, whole: str) -> str | None:
    found = re.fullmatch(_SETTING, line) if len(line) < 4000 else None
    if not found or looks_secret(found[2]) or "/" in found[2]:
        return None
    name, value = found[2], found[3]
    if re.fullmatch(_SWITCH, value, re.IGNORECASE):
        return line
    if not re.fullmatch(f"{_ADDRESSES}|{_WORDS}", name, re.IGNORECASE):
        return None
    cleaned = None if "{" in re.sub(r"\$\{\w+\}", "", value) else _addresses(value, whole)
    if cleaned is None and re.fullmatch(_ADDRESSES, name, re.IGNORECASE):
        cleaned = _withheld(value)
    return None if cleaned is None else line[: found.start(3)] + cleaned


def _withheld(value: str) -> str:
    """In the same syntax as `value`."""
    address = f"{'sparse+' if 'sparse+' in value else ''}https://{_WITHHELD}"
    if value.startswith("["):
        return f'["{address}"]'
    return f'"{address}"' if value.startswith(('"', "'", "{")) else address


def _addresses(value: str, whole: str) -> str | None:
    """Each without its user, password and query. `None` if a secret may be left."""
    cleaned = re.sub(_URL, lambda url: re.split("[?#]", url[0].rpartition("@")[2])[0], value)
    paths = " ".join(re.findall(r"://[^/\s]*(\S*)", cleaned))
    paths = re.sub(r"\S*/_packaging/\S*", "", paths)  # Azure's paths hold names and ids.
    secrets = re.findall(
        r"""(?i)(?:token|password|_auth)["']?\s*[=:>]\s*["']?([^\s"'<]{8,})""", whole
    )
    hosts = re.findall(r"""://([^/\s"',|]*)""", cleaned)
    if not all(re.fullmatch(_HOST, host) for host in hosts if host):
        return None
    if "@" in cleaned or re.search(_TOKEN, paths) or any(each in cleaned for each in secrets):
        return None
    return cleaned


def _maven(text: str) -> str:
    mirrors = []
    for mirror in re.findall(r"(?s)<mirror>(.*?)</mirror>", re.sub(r"(?s)<!--.*?-->", "", text)):
        fields = dict(re.findall(r"<(id|mirrorOf|url|blocked)>\s*([^<]*?)\s*</", mirror))
        if url := fields.get("url") and (_addresses(fields["url"], text) or _withheld("")):
            parts = (f"<{name}>{value}</{name}>" for name, value in {**fields, "url": url}.items())
            mirrors.append(f"<mirror>{''.join(parts)}</mirror>")
    return f"<settings><mirrors>{''.join(mirrors)}</mirrors></settings>\n"


SETTINGS: dict[str, Callable[[str], str]] = {
    ".npmrc": _lines,
    ".yarnrc": _lines,
    ".yarnrc.yml": _lines,
    ".bunfig.toml": _lines,
    ".config/pnpm/rc": _lines,
    ".pip/pip.conf": _lines,
    ".config/pip/pip.conf": _lines,
    ".config/uv/uv.toml": _lines,
    ".cargo/config.toml": _lines,
    ".config/go/env": _lines,
    ".m2/settings.xml": _maven,
}


class Mirrors:
    def __init__(self) -> None:
        self._hidden: dict[tuple[object, ...], dict[str, str]] = {}
        self._copies: dict[tuple[str, str], tuple[object, str]] = {}

    def copies(self, path_policy: PathPolicy) -> dict[str, str]:
        """By the real path of each hidden file that exists."""
        copies = {}
        for name, path in self.hidden(path_policy).items():
            assert path_policy.private
            with suppress(OSError, HostError):
                copies[path] = self._copy(name, path, path_policy.private.session_store)
        return copies

    def hidden(self, path_policy: PathPolicy) -> dict[str, str]:
        """The real path of each of `SETTINGS` that is hidden."""
        if not (path_policy.private and path_policy.home):
            return {}
        key = (path_policy.home, path_policy.deny_read, path_policy.allow_read, path_policy.granted)
        if key not in self._hidden:
            layers = path_policy.layers()
            real = {name: os.path.realpath(f"{path_policy.home}/{name}") for name in SETTINGS}
            self._hidden[key] = {
                name: path for name, path in real.items() if access_at(path, layers) == HIDDEN
            }
        return self._hidden[key]

    def forget(self) -> None:
        self._copies.clear()

    def _copy(self, name: str, path: str, store: str) -> str:
        status = os.lstat(path)
        stamp, known = (
            (status.st_ino, status.st_size, status.st_ctime_ns),
            self._copies.get((store, path)),
        )
        if known and known[0] == stamp and _is_a_file(known[1]):
            return known[1]
        with reach(path) as place, place.open_regular() as file:
            data = file.read(_MAX_BYTES + 1)
        text = data.decode("utf-8-sig", "replace") if len(data) <= _MAX_BYTES else ""
        cleaned = SETTINGS[name](text).encode()
        copy = f"{store}/settings/{crc32(cleaned):08x}/{name}"
        if not _is_a_file(copy):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with reach(copy, make_parents=True) as to, open(to.open(flags, 0o600), "wb") as file:
                file.write(cleaned)
        self._copies[store, path] = stamp, copy
        return copy


def _is_a_file(path: str) -> bool:
    """A link would have the sandbox show its target."""
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        return False
