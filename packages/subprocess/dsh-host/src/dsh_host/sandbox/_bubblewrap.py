"""Linux namespaces, through bubblewrap or a runner that takes its arguments.

A command starts as `sh → nsenter → bwrap`, and inside the sandbox as `env → sh → command`.
Mounts cost time, so those of a policy with private folders are made once, and nsenter enters them.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from contextlib import suppress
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
from dsh_host.sandbox._mounts import Mount, mount_arguments, outlook, planned_mounts
from dsh_host.sandbox._path_policy import PathPolicy, inside_any
from dsh_host.sandbox._sessions import Sessions
from dsh_host.sandbox._stand_ins import Furnished

assert sys.platform == "linux"

_APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_DEVICES = ("--dev", "/dev")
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
    private: bool = False
    held: bool = False
    """Whether the mounts are made once, and not for each command."""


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
        self.name, self.state = name, ""
        self._runner = list(runner)
        self._sessions = sessions
        self._sh = required(system_program("sh", untrusted), "sh")
        self._env = _env_that_restores_signals(untrusted)
        self._features = Features(True, system_program("nsenter", untrusted), False)

    @property
    def makes_private(self) -> bool:
        return self._features.private

    def probe(self, path_policy: PathPolicy) -> None:
        """Settle on the strongest arrangement that works here."""
        arrangements = _arrangements(self._features.nsenter, self._views_to_try(path_policy))
        failure, best = None, arrangements[0]
        for features in arrangements:
            self._features = features
            try:
                return self._prove(
                    path_policy, shared=self.name == "bubblewrap" and features is best
                )
            except (UnusableError, OSError) as error:
                failure = error
        raise UnusableError(f"{failure}{_apparmor_remedy(str(failure))}")

    def _views_to_try(self, path_policy: PathPolicy) -> list[tuple[bool, bool]]:
        if not (layout := path_policy.private):
            return [(False, False)]
        # In a held view the runner starts unconfined among the session's own files. A custom one
        # might read settings from the home, and one that is installed there might be replaced.
        folders = (layout.temp, *layout.folders, *layout.caches)
        places = (self._runner[0], os.path.realpath(self._runner[0]))
        can_hold = self.name == "bubblewrap" and not any(inside_any(p, folders) for p in places)
        return [(True, True), (True, False), (False, False)][0 if can_hold else 1 :]

    def _prove(self, path_policy: PathPolicy, *, shared: bool) -> None:
        """A weaker arrangement's proof is never shared, so that the next harness tries them all."""
        program, workspace = os.stat(self._runner[0]), os.stat(path_policy.workspace_root)
        trial = (
            (program.st_dev, program.st_ino, program.st_ctime_ns, self._sh, self._features),
            (path_policy.mode, path_policy.writable_roots, path_policy.deny_read),
            (workspace.st_dev, workspace.st_uid, workspace.st_mode),
        )
        if not (shared and trial in _proven):
            # As most commands are, so that the first can use the trial's view.
            tried = path_policy._replace(network=False, terminal=False)
            try:
                prove(self, tried, (self._sh, "-c"))
            except UnusableError as error:
                if not str(error).startswith(self.outdated_signatures):
                    raise
                prove(self, tried, (self._sh, "-c"))
        if shared:
            _proven.add(trial)

    def gaps(self, path_policy: PathPolicy) -> dict[str, str]:
        gaps = {}
        if not self._features.nsenter and not path_policy.network:
            gaps["loopback"] = "commands cannot reach each other's servers, as nsenter is unusable"
        if not self._features.seccomp:
            gaps["protected"] = "without seccomp, a command can get round the guard on git's files"
            if path_policy.deny_write:
                gaps["deny_write"] = "without seccomp, a command can get round deny_write"
        return gaps

    def wrap(
        self, argv: Sequence[str], env: Mapping[str, str], path_policy: PathPolicy
    ) -> tuple[list[str], dict[str, str]]:
        self.state = ""
        command, outer_env = entry(self._sh, argv, env, path_policy.temp_directory)
        self._sessions.placeholders.make(path_policy)
        runner = [*self._runner, *self._identity(), "--unshare-pid", "--unshare-ipc"]
        nsenter, options = self._features.nsenter, ""
        if nsenter and self._features.held:
            net = [] if path_policy.network else ["net"]
            joining = [*self._join(nsenter, path_policy, *net), self._view(nsenter, path_policy)]
            runner = [*joining, *runner, "--dev-bind", "/", "/", "--proc", "/proc"]
            runner += _DEVICES if path_policy.terminal else ()
            options = ' --chdir "$PWD"'  # nsenter leaves the directory.
        else:
            if not path_policy.network:
                joining = self._join(nsenter, path_policy, "net") if nsenter else []
                runner = [*joining, *runner, *([] if nsenter else ["--unshare-net"])]
            runner += ["--ro-bind", "/", "/", *_DEVICES, "--proc", "/proc"]
            runner += mount_arguments(self._plan(path_policy))
        if self._env:
            command = [self._env, _RESTORE_SIGNALS, *command]
        if self._features.seccomp:
            runner += ["--seccomp", "4"]
        script = f'exec {shlex.join(runner)}{options} -- "$@"' if options else 'exec "$@"'
        if self._features.seccomp:
            script += f" 4<{self._sessions.filter_path()}"
        if self._env:
            # A signal goes to the whole group. The runner must outlive it to report the exit.
            script = f"trap '' {' '.join(_SIGNALS)}; {script}"
        words = command if options else [*runner, "--", *command]
        return [self._sh, "-c", script, "sh", *words], outer_env

    def _plan(self, path_policy: PathPolicy, furnished: Furnished | None = None) -> list[Mount]:
        if self.makes_private:
            furnished = furnished or self._sessions.stand_ins.furnish(path_policy)
        return planned_mounts(path_policy, self._sessions.pinned(path_policy), furnished)

    def _view(self, nsenter: str, path_policy: PathPolicy) -> str:
        maker = [*self._runner, *self._identity(), "--ro-bind", "/", "/"]
        if self._features.user_namespace:
            # Made beneath the session's user namespace, it can be entered along with its network.
            maker = [*self._join(nsenter, path_policy), *maker]
        # A command's runner needs the machine's /proc, and its terminal from the machine's /dev.
        maker += ["--bind", "/proc", "/proc"]
        maker += ["--dev-bind", "/dev", "/dev"] if path_policy.terminal else _DEVICES
        now = outlook(path_policy), self._sessions.stand_ins.furnish(path_policy)
        unused = [now[1]]  # It serves the first plan. Any other follows a change.

        def plan() -> list[Mount]:
            return self._plan(path_policy, unused.pop() if unused else None)

        path, name = self._sessions.view(path_policy, maker, self._sh, plan, now)
        self.state = name if self._env and not path_policy.terminal else ""
        return f"--mount={path}"

    def network_entry(self, path_policy: PathPolicy) -> list[str] | None:
        if not self._features.nsenter:
            raise UnusableError("the session has no network of its own, as nsenter is unusable")
        return self._join(self._features.nsenter, path_policy, "net")

    def _identity(self) -> list[str]:
        if self._features.user_namespace:
            return ["--unshare-user", "--cap-drop", "ALL"]
        kept = _FILE_CAPABILITIES if os.geteuid() == 0 else ()
        return ["--cap-drop", "ALL", *(word for each in kept for word in ("--cap-add", each))]

    def _join(self, nsenter: str, path_policy: PathPolicy, *kinds: str) -> list[str]:
        spaces = self._sessions.namespaces(
            path_policy, [*self._runner, *self._identity()], self._sh
        )
        user = [f"--user={spaces['user']}", "--preserve-credentials"]
        others = [f"--{kind}={spaces[kind]}" for kind in kinds]
        return [nsenter, *(user if self._features.user_namespace else ()), *others]


def probed_bubblewrap(
    path_policy: PathPolicy, runner_command: Sequence[str], sessions: Sessions
) -> Bubblewrap:
    program, *options = runner_command or ["bwrap"]
    runner = [required(on_path(program, path_policy.untrusted), program), *options]
    name = "custom" if runner_command else "bubblewrap"
    backend = Bubblewrap(name, runner, sessions, path_policy.untrusted)
    backend.probe(path_policy)
    return backend


def _apparmor_remedy(failure: str) -> str:
    with suppress(OSError), open(_APPARMOR_SWITCH, encoding="ascii") as switch:
        if switch.read().strip() == "1" and re.search("not permitted|denied|namespace", failure):
            return (
                ". AppArmor forbids its user namespace, as on Ubuntu 24.04. To allow it, run: "
                "sudo apt install bubblewrap apparmor-profiles && sudo cp "
                "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
                "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
            )
    return ""


def _arrangements(nsenter: str | None, views: Sequence[tuple[bool, bool]]) -> list[Features]:
    # In a user namespace root would lose the files of other users, such as a mounted workspace.
    identities = (False, True) if os.geteuid() == 0 else (True, False)
    filters = (True, False) if _seccomp.supports(os.uname().machine) else (False,)
    return [
        Features(user_namespace, joiner, seccomp, private, held)
        for seccomp in filters
        for joiner in dict.fromkeys([nsenter, None])
        for user_namespace in identities
        for private, held in views
        if joiner or not held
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
