"""What the next helper will be started from. A command that changed it could pose as the helper."""

from __future__ import annotations

import os
import sys
from typing import Any, Mapping, Sequence

from dsh_host.remote._login_path import is_outside, login_shell
from dsh_host.sandbox._path_policy import PathPolicy, inside_any

# What sshd obeys before it runs a command.
_SSH_FILES = ("~/.ssh", "~/.pam_environment")
_ZSH_FILES = (".zshenv", ".zprofile", ".zlogin")
# What a shell obeys, when sshd starts it or when the helper asks it for the login PATH.
_SHELL_FILES = (
    *("/etc/profile", "/etc/profile.d", "~/.profile"),
    *("~/.bashrc", "~/.bash_profile", "~/.bash_login", "~/.bash_logout"),
    *(f"~/{name}" for name in _ZSH_FILES),
    *("~/.cshrc", "~/.tcshrc", "~/.login", "~/.logout"),
    *("~/.config/fish", "~/.local/share/fish"),
)


class StartupPaths:
    def __init__(self, searched: Sequence[str]) -> None:
        """`searched` are the places where the interpreter was looked for."""
        paths = [*searched, sys.executable, os.path.dirname(os.__file__), login_shell()]
        paths += map(os.path.expanduser, _SHELL_FILES)
        if "SSH_CONNECTION" in os.environ:
            paths += map(os.path.expanduser, _SSH_FILES)
        if zsh_folder := os.environ.get("ZDOTDIR"):
            paths += [os.path.join(zsh_folder, name) for name in _ZSH_FILES]
        self._paths = sorted({os.path.realpath(path) for path in paths})
        # A link can be replaced, however well its target is guarded.
        self._links = sorted(
            os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
            for path in set(filter(os.path.islink, paths))
        )

    def guard(self, policy: Mapping[str, Any]) -> Mapping[str, Any]:
        """The policy, with these paths read-only."""
        return {**policy, "protected": [*policy["protected"], *_writable(self._paths, policy)]}

    def gaps(
        self, policy: Mapping[str, Any], known: Mapping[str, str], login_path: Sequence[str]
    ) -> Mapping[str, str]:
        """The `known` gaps of a backend, and those of these paths that it cannot guard.

        `login_path` is what the profile adds to PATH, where its later lines look for programs. It
        stays writable, as installing into a project's own `bin` is everyday work.
        """
        exposed = _writable(self._links, policy) + [
            path
            for path in _writable(self._paths, policy)
            if "protected" in known or not os.path.lexists(path)
        ]
        roots = PathPolicy.of(policy).writable
        exposed += [each for each in login_path if not is_outside(each, roots)]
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
