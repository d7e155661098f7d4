"""Linux namespaces, through bubblewrap or a runner that takes its arguments.

A command starts as `sh → nsenter → bwrap`, and inside the sandbox as `env → sh → command`.
"""

from __future__ import annotations

import os
import sys
from typing import Mapping, NamedTuple, Sequence

from dsh_host.sandbox import _seccomp
from dsh_host.sandbox._backend import (
    UnusableError,
    on_path,
    output_of,
    prove,
    required,
    system_program,
)
from dsh_host.sandbox._entry import entry
from dsh_host.sandbox._mounts import mount_arguments
from dsh_host.sandbox._path_policy import PathPolicy
from dsh_host.sandbox._sessions import Sessions

assert sys.platform == "linux"

_SIGNALS = ("TERM", "INT", "HUP", "QUIT")
_RESTORE_SIGNALS = "--default-signal=" + ",".join(_SIGNALS)
# Root needs these to work on files that others own. None of them can change a mount.
_FILE_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER")
_proven: set[object] = set()
"""Trials that passed in this process. A batch would repeat the same one for every attempt."""


class Features(NamedTuple):
    user_namespace: bool
    nsenter: str | None
    seccomp: bool


class Bubblewrap:
    reports = True
    # Another program's socket went before it could be hidden. That is no reason to settle for less.
    outdated_signatures: tuple[str, ...] = ("bwrap: Can't create file", "bwrap: Can't mkdir")
    denial_signatures: tuple[str, ...] = (
        "read-only file system",
        "device or resource busy",
        "invalid cross-device link",
        "network is unreachable",
        "temporary failure in name resolution",
        "could not resolve host",
    )

    def __init__(
        self, name: str, runner: Sequence[str], sessions: Sessions, untrusted: Sequence[str]
    ) -> None:
        self.name = name
        self._runner = list(runner)
        self._sessions = sessions
        self._sh = required(system_program("sh", untrusted), "sh")
        self._env = _env_that_restores_signals(untrusted)
        self._features = Features(True, system_program("nsenter", untrusted), False)

    def probe(self, path_policy: PathPolicy) -> None:
        """Settle on the strongest arrangement that works here."""
        arrangements = _arrangements(self._features.nsenter)
        failure, best = None, arrangements[0]
        for features in arrangements:
            self._features = features
            try:
                return self._prove(
                    path_policy, shared=self.name == "bubblewrap" and features is best
                )
            except UnusableError as error:
                failure = error
        raise UnusableError(str(failure))

    def _prove(self, path_policy: PathPolicy, *, shared: bool) -> None:
        """A weaker arrangement's proof is never shared, so that the next harness tries them all."""
        program = os.stat(self._runner[0])
        trial = (
            (program.st_dev, program.st_ino, program.st_ctime_ns, self._sh, self._features),
            (path_policy.mode, path_policy.writable_roots, path_policy.deny_read),
        )
        if not (shared and trial in _proven):
            try:
                prove(self, path_policy._replace(network=False), (self._sh, "-c"))
            except UnusableError as error:
                if not str(error).startswith(self.outdated_signatures):
                    raise
                prove(self, path_policy._replace(network=False), (self._sh, "-c"))
        if shared:
            _proven.add(trial)

    def gaps(self, path_policy: PathPolicy) -> dict[str, str]:
        gaps = {}
        if not self._features.nsenter and not path_policy.network:
            gaps["loopback"] = "commands cannot reach each other's servers, as nsenter is unusable"
        if not self._features.seccomp:
            gaps["protected"] = "without seccomp, a command can get round the guard on git's files"
        return gaps

    def wrap(
        self, argv: Sequence[str], env: Mapping[str, str], path_policy: PathPolicy
    ) -> tuple[list[str], dict[str, str]]:
        command, outer_env = entry(self._sh, argv, env, path_policy.temp_directory)
        runner = [*self._runner, *self._identity(), "--unshare-pid", "--unshare-ipc"]
        if not path_policy.network:
            nsenter = self._features.nsenter
            runner = (
                [*self._join(nsenter, path_policy), *runner]
                if nsenter
                else [*runner, "--unshare-net"]
            )
        runner += mount_arguments(path_policy, self._sessions.pinned(path_policy))
        script = 'exec "$@"'
        if self._features.seccomp:
            runner += ["--seccomp", "4"]
            script += f" 4<{self._sessions.filter_path()}"
        if self._env:
            # A signal goes to the whole group. The runner must outlive it to report the exit.
            script = f"trap '' {' '.join(_SIGNALS)}; {script}"
            command = [self._env, _RESTORE_SIGNALS, *command]
        return [self._sh, "-c", script, "sh", *runner, "--", *command], outer_env

    def network_entry(self, path_policy: PathPolicy) -> list[str] | None:
        if not self._features.nsenter:
            raise UnusableError("the session has no network of its own, as nsenter is unusable")
        return self._join(self._features.nsenter, path_policy)

    def _identity(self) -> list[str]:
        if self._features.user_namespace:
            return ["--unshare-user", "--cap-drop", "ALL"]
        kept = _FILE_CAPABILITIES if os.geteuid() == 0 else ()
        return ["--cap-drop", "ALL", *(word for each in kept for word in ("--cap-add", each))]

    def _join(self, nsenter: str, path_policy: PathPolicy) -> list[str]:
        spaces = self._sessions.namespaces(
            path_policy, [*self._runner, *self._identity()], self._sh
        )
        user = [f"--user={spaces['user']}", "--preserve-credentials"]
        return [nsenter, *(user if self._features.user_namespace else ()), f"--net={spaces['net']}"]


def probed_bubblewrap(
    path_policy: PathPolicy, runner_command: Sequence[str], sessions: Sessions
) -> Bubblewrap:
    program, *options = runner_command or ["bwrap"]
    runner = [required(on_path(program, path_policy.untrusted), program), *options]
    name = "custom" if runner_command else "bubblewrap"
    backend = Bubblewrap(name, runner, sessions, path_policy.untrusted)
    backend.probe(path_policy)
    return backend


def _arrangements(nsenter: str | None) -> list[Features]:
    # In a user namespace root would lose the files of other users, such as a mounted workspace.
    identities = (False, True) if os.geteuid() == 0 else (True, False)
    filters = (True, False) if _seccomp.supports(os.uname().machine) else (False,)
    return [
        Features(user_namespace, joiner, seccomp)
        for seccomp in filters
        for joiner in dict.fromkeys([nsenter, None])
        for user_namespace in identities
    ]


def _env_that_restores_signals(untrusted: Sequence[str]) -> str | None:
    try:
        env = required(system_program("env", untrusted), "env")
        if env not in _proven:
            output_of([env, _RESTORE_SIGNALS])
            _proven.add(env)
    except UnusableError:
        return None
    return env
