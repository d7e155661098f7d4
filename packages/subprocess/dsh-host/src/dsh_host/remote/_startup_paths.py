"""What the next helper will be started from. A command that changed it could pose as the helper."""

from __future__ import annotations

import os
import sys
from typing import Any, Mapping, Sequence

from dsh_host.sandbox._path_policy import PathPolicy, inside_any

# What sshd, and the shells that it may start, obey before they run a command.
_LOGIN_FILES = (
    ".ssh",
    ".pam_environment",
    ".bashrc",
    ".zshenv",
    ".cshrc",
    ".tcshrc",
    ".config/fish",
)


class StartupPaths:
    def __init__(self, searched: Sequence[str]) -> None:
        """`searched` are the places where the interpreter was looked for."""
        paths = [*searched, sys.executable, os.path.dirname(os.__file__)]
        if "SSH_CONNECTION" in os.environ:
            paths += [os.path.expanduser(f"~/{name}") for name in _LOGIN_FILES]
        self._paths = sorted({os.path.realpath(path) for path in paths})
        # A link can be replaced, however well its target is guarded.
        self._links = sorted(
            os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
            for path in set(filter(os.path.islink, paths))
        )

    def guard(self, policy: Mapping[str, Any]) -> Mapping[str, Any]:
        """The policy, with these paths read-only."""
        return {**policy, "protected": [*policy["protected"], *_writable(self._paths, policy)]}

    def gaps(self, policy: Mapping[str, Any], known: Mapping[str, str]) -> Mapping[str, str]:
        """The `known` gaps of a backend, and those of these paths that it cannot guard."""
        exposed = _writable(self._links, policy) + [
            path
            for path in _writable(self._paths, policy)
            if "protected" in known or not os.path.lexists(path)
        ]
        if not exposed:
            return known
        gap = (
            f"commands can write {exposed[0]}, which the next connection would run unconfined, "
            "so choose a workspace and writable roots that do not hold it"
        )
        return {**known, "harness": gap}


def _writable(paths: Sequence[str], policy: Mapping[str, Any]) -> list[str]:
    roots = PathPolicy.of(policy).writable
    return [path for path in paths if inside_any(path, roots)]
