"""Strict host keys. paramiko's own reader misses wildcards, and fails on `@revoked`."""

import base64
import hmac
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import paramiko

from dsh_remote import RemoteError
from dsh_ssh_paramiko._hops import Hop

_USE_OPENSSH = 'Set use = "ssh-command" in [ssh], so that OpenSSH checks it.'


class _Entry(NamedTuple):
    marker: str
    kind: str
    key: str
    path: str
    line: int


class KnownKeys:
    def __init__(self, hop: Hop) -> None:
        self._hop = hop
        name = hop.key_name.lower()
        self._entries = [entry for path in hop.known_hosts for entry in _entries(path, name)]

    def preferred(self, algorithms: Sequence[str]) -> list[str]:
        """Those first for which a key is known, or a server would show another of its keys."""
        known = {entry.kind for entry in self._entries if not entry.marker}
        return sorted(algorithms, key=lambda name: re.sub("^rsa-.*", "ssh-rsa", name) not in known)

    def require(self, key: paramiko.PKey) -> None:
        hop, shown = self._hop, f"{key.get_name()} {key.fingerprint}"
        if hop.revoked_keys:
            raise RemoteError("SSH_CONFIG", f"{hop.alias} has RevokedHostKeys. {_USE_OPENSSH}")
        same = {entry.marker: entry for entry in self._entries if entry.key == key.get_base64()}
        if revoked := same.get("@revoked"):
            raise RemoteError(
                "SSH_HOST_KEY_CHANGED",
                f"The host key of {hop.alias} ({shown}) is revoked in "
                f"{revoked.path}:{revoked.line}. Ask the host's owner for its new key.",
            )
        if "" in same:
            return
        if old := next((entry for entry in self._entries if not entry.marker), None):
            forget = shlex.join(["ssh-keygen", "-f", old.path, "-R", hop.key_name])
            raise RemoteError(
                "SSH_HOST_KEY_CHANGED",
                f"The host key of {hop.alias} has changed: it is now {shown}, unlike "
                f"{old.path}:{old.line}. Someone may be intercepting the connection. "
                f"If you know why it changed, run `{forget}` and connect once with ssh.",
            )
        remedy = "Connect once with ssh, and check the fingerprint before you accept it."
        if any(entry.marker == "@cert-authority" for entry in self._entries):
            remedy = f"It is vouched for only by a certificate authority. {_USE_OPENSSH}"
        message = f"The host key of {hop.alias} ({shown}) is not in known_hosts. {remedy}"
        raise RemoteError("SSH_HOST_KEY_UNKNOWN", message)


def _entries(path: str, name: str) -> Iterator[_Entry]:
    try:
        text = Path(path).read_text("utf-8-sig", errors="replace")
    except FileNotFoundError:
        return
    except OSError as error:  # It may hold a revocation.
        message = f"Cannot read {path}: {error.strerror}. Make it readable."
        raise RemoteError("SSH_CONFIG", message) from None
    for number, line in enumerate(text.split("\n"), 1):
        words = line.split()
        marker = words.pop(0) if words and words[0].startswith("@") else ""
        if len(words) >= 3 and not words[0].startswith("#") and _names(words[0], name):
            yield _Entry(marker, words[1], words[2], path, number)


def _names(hosts: str, name: str) -> bool:
    if hosts.startswith("|1|"):
        try:
            salt, digest = map(base64.b64decode, hosts[3:].split("|"))
        except ValueError:
            return False
        return hmac.digest(salt, name.encode(), "sha1") == digest
    matching = [each for each in hosts.lower().split(",") if _matches(each.lstrip("!"), name)]
    return bool(matching) and not any(each.startswith("!") for each in matching)


def _matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))
