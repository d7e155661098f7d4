"""Windows: a write-restricted token, whose identities are granted only the writable trees."""

from __future__ import annotations

import hashlib
import json
import ntpath
import os
import struct
import subprocess
from typing import Mapping, Sequence

from dsh_host.sandbox._backend import UnusableError, prove, required, trusted_pythons
from dsh_host.sandbox._path_policy import READ, WRITE, PathPolicy, access_at

GRANT, DENY = 1, 3
"""Values of ACCESS_MODE."""
_CHANGE = 0x10116  # write data, append, write attributes and extended attributes, delete
_READ_AND_RUN = 0x1200A9
_PLAN_VARIABLE = "DSH_CONFINED_PLAN"


class RestrictedToken:
    name = "windows"
    reports = False
    state = ""
    makes_private = False
    outdated_signatures: tuple[str, ...] = ()
    denial_signatures: tuple[str, ...] = (
        "access is denied",
        "access to the path",
        "permission denied",
        "operation not permitted",
    )

    def __init__(self, python: str, launcher: str) -> None:
        self._python = python
        self._launcher = launcher

    def gaps(self, path_policy: PathPolicy) -> dict[str, str]:
        gaps = {
            "writes": "files that Everyone may write, and FAT drives, stay writable",
            "protected": "git's directory can be renamed, and replaced by one that is not guarded",
            "secrets": "reads are not limited",
            "sockets": "the machine's named pipes and services can be reached",
            "processes": "your other processes can be seen",
            "devices": "shared memory is shared with the machine",
            "report": "a failure of the runner looks like a command's exit code 127",
        }
        if path_policy.deny_write:
            gaps["deny_write"] = "commands can make or replace the paths in deny_write"
        if not path_policy.network:
            gaps.update(network="the network stays open", loopback="loopback is the machine's")
        return gaps

    def wrap(
        self, argv: Sequence[str], env: Mapping[str, str], path_policy: PathPolicy
    ) -> tuple[list[str], dict[str, str]]:
        outer_env = {_PLAN_VARIABLE: json.dumps(launch_plan(argv, env, path_policy))}
        return [self._python, "-IS", "-c", self._launcher], outer_env

    def network_entry(self, path_policy: PathPolicy) -> list[str] | None:
        raise UnusableError("the windows sandbox cannot limit the network")


def probed_restricted_token(path_policy: PathPolicy) -> RestrictedToken:
    pythons = trusted_pythons(path_policy.untrusted)
    # Read now: the file may lie in a virtual environment that commands can write.
    with open(os.path.join(os.path.dirname(__file__), "_windows_launcher.py"), "rb") as file:
        backend = RestrictedToken(
            required(next(iter(pythons), None), "Python"), file.read().decode()
        )
    cmd = os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    prove(backend, path_policy._replace(mode="read-only"), (cmd, "/d", "/c"))
    return backend


def launch_plan(
    argv: Sequence[str], env: Mapping[str, str], path_policy: PathPolicy
) -> dict[str, object]:
    """All that the launcher needs. An entry is a path, a SID, an access mode and a mask."""
    if ntpath.splitext(ntpath.basename(argv[0]))[0].lower() in ("bash", "sh"):
        raise UnusableError("Git Bash dies under a write-restricted token. Use --profile pwsh.")
    temp, layers = path_policy.temp_directory, path_policy.layers()
    for root in path_policy.writable[1:]:
        if ntpath.normcase(temp).startswith(ntpath.normcase(root).rstrip("\\") + "\\"):
            raise UnusableError(f"{root} holds every session's temp directory. Use a narrower one")
    roots = [path for path, access in layers.items() if access == WRITE]
    entries = [(root, sid_of(root), GRANT, _CHANGE | _READ_AND_RUN) for root in roots]
    entries += [
        (path, sid_of(root), DENY, _CHANGE)
        for path, access in layers.items()
        for root in roots
        if access != WRITE and access_at(path, {root: WRITE}) != READ
    ]
    return {
        "command_line": subprocess.list2cmdline(argv),
        "env": {"TEMP": temp, "TMP": temp, "TMPDIR": temp, **env},
        "sids": [sid_of(root) for root in roots],
        "entries": entries,
    }


def sid_of(root: str) -> str:
    """An identity that no account has. It is stable, so a tree's ACL is changed only once."""
    digest = hashlib.sha256(ntpath.normcase(root).encode("utf-8", "surrogatepass")).digest()
    return "S-1-5-21-{}-{}-{}-{}".format(*struct.unpack("<4I", digest[:16]))
