"""macOS's Seatbelt, through `sandbox-exec`."""

from __future__ import annotations

import os
import re
import sys
from typing import Mapping, Sequence

from dsh_host.sandbox._backend import prove
from dsh_host.sandbox._entry import entry
from dsh_host.sandbox._path_policy import (
    HIDDEN,
    READ,
    WRITE,
    PathPolicy,
    access_at,
    ancestors,
    is_real,
)

_CS_DARWIN_USER_TEMP_DIR = 65537
# Without the rules on processes, a command could read the keys in dsh's own environment.
_OPENING = """(version 1)
(allow default)
(deny appleevent-send lsopen job-creation)
(deny signal)
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny file-write*)
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper"))
(allow file-write* (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
(deny network*)"""

_RULES = {
    WRITE: "(allow file-read-data file-write* (subpath {0}))",
    READ: "(allow file-read-data (subpath {0}))\n(deny file-write* (subpath {0}))",
    HIDDEN: "(deny file-read-data file-write* (subpath {0}))",
}


class Seatbelt:
    name = "seatbelt"
    reports = True
    state = ""
    makes_private = False
    outdated_signatures: tuple[str, ...] = ()
    denial_signatures: tuple[str, ...] = ("operation not permitted", "could not resolve host")

    def __init__(self, user_temp: str = "") -> None:
        self._user_temp = user_temp

    def gaps(self, path_policy: PathPolicy) -> dict[str, str]:
        gaps = {
            "sockets": "system services, such as the keychain, can be reached through Mach ports",
            "devices": "shared memory and your other terminals are shared with the machine",
        }
        if self._user_temp:
            gaps["writes"] = "files that mktemp made for your other programs are writable"
        if not path_policy.network:
            gaps["loopback"] = "there is no private loopback, so local servers cannot run"
        return gaps

    def wrap(
        self, argv: Sequence[str], env: Mapping[str, str], path_policy: PathPolicy
    ) -> tuple[list[str], dict[str, str]]:
        # The user's own xcrun would run whatever program its shared cache named.
        env = {"xcrun_db": f"{path_policy.temp_directory}/xcrun_db", **env}
        command, outer_env = entry("/bin/sh", argv, env, path_policy.temp_directory)
        rules = profile(path_policy, self._user_temp)
        return ["/usr/bin/sandbox-exec", "-p", rules, "--", *command], outer_env

    def network_entry(self, path_policy: PathPolicy) -> list[str] | None:
        return None


def probed_seatbelt(path_policy: PathPolicy) -> Seatbelt:
    backend = Seatbelt(_user_temp())
    prove(backend, path_policy, ("/bin/sh", "-c"))
    return backend


def _user_temp() -> str:
    """Where `mktemp` writes, whatever TMPDIR says."""
    assert sys.platform != "win32"
    try:
        path = os.confstr(_CS_DARWIN_USER_TEMP_DIR)
    except (OSError, ValueError):
        return ""
    return os.path.realpath(path) if path else ""


def profile(path_policy: PathPolicy, user_temp: str = "") -> str:
    """In a Seatbelt profile the last rule that matches decides."""
    layers, rules = path_policy.layers(), [_OPENING]
    if re.fullmatch(r"[\w/-]+", user_temp):
        rules.append(f'(allow file-write* (regex #"^{user_temp}/tmp[.]"))')
    rules += [_RULES[access].format(_quoted(path)) for path, access in layers.items()]
    # Rules name paths, so renaming a directory above a guarded one would shed its rule.
    above = {each for path in layers for each in (*ancestors(path), path)}
    rules += [
        f"(deny file-write-unlink (literal {_quoted(path)}))"
        for path in sorted(above)
        if access_at(path, layers) == WRITE
    ]
    # Nor may a directory that was filled elsewhere take the place of a missing one.
    missing = {p for path in path_policy.deny_write for p in ancestors(path) if not is_real(p)}
    rules += [f"(deny file-write-create (literal {_quoted(path)}))" for path in sorted(missing)]
    rules += [f"(allow network* (subpath {_quoted(path)}))" for path in path_policy.writable]
    if path_policy.network:
        rules += [
            '(allow network-bind network-inbound (local ip "*:*"))',
            '(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))',
        ]
    elif path_policy.proxy_port:
        rules.append(f'(allow network-outbound (remote tcp "localhost:{path_policy.proxy_port}"))')
    return "\n".join(rules)


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
