"""What every backend is, and how one finds and tries the programs that it runs unconfined."""

from __future__ import annotations

import os
import select
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Iterator, Mapping, Protocol, Sequence

from dsh_host.sandbox._path_policy import HIDDEN, WRITE, PathPolicy, access_at, inside_any, is_real

PROBE_SECONDS = 5.0
_SYSTEM_DIRECTORIES = ("/usr/bin", "/bin", "/run/current-system/sw/bin")
# Each `echo` after the first names what a command could not do. A file may vanish meanwhile.
_TRIAL = """exec 2>/dev/null; echo ran; (: > "$FORBIDDEN")
[ -z "$FOLDER" ] || [ -w "$FOLDER" ] || echo write
[ ! -f "$READABLE" ] || (: < "$READABLE") || echo read
[ ! -f "$WRITABLE" ] || (: >> "$WRITABLE") || echo write"""


class UnusableError(Exception):
    """Why a backend cannot be used."""


class Backend(Protocol):
    name: str
    denial_signatures: tuple[str, ...]
    outdated_signatures: tuple[str, ...]
    """The fields of `dsh_sandbox.Confined` with these names."""
    reports: bool
    """Whether the runner writes `ready` on descriptor 3."""
    state: str
    """`dsh_subprocess.Runner.state` for the last `wrap`, or empty if it promises none of that."""

    @property
    def makes_private(self) -> bool:
        """Whether commands see a policy's private folders as `dsh_disk.private` describes them."""

    def gaps(self, path_policy: PathPolicy) -> dict[str, str]:
        """What is not enforced, by the name of the property."""

    def wrap(
        self, argv: Sequence[str], env: Mapping[str, str], path_policy: PathPolicy
    ) -> tuple[list[str], dict[str, str]]:
        """The argv and added environment to start instead."""

    def network_entry(self, path_policy: PathPolicy) -> list[str] | None:
        """What to put before a program to run it, unconfined, in the session's own network.

        `None` if there is no such network, and commands can be let through to one port of the
        machine's loopback instead. Raises `UnusableError` if neither can be done.
        """


def reason(error: Exception) -> str:
    """Why a backend failed, for the user."""
    if isinstance(error, subprocess.TimeoutExpired):
        return f"it did not answer in {error.timeout:g} s"
    if isinstance(error, (UnusableError, OSError)):
        return str(error)
    return f"{type(error).__name__}: {error}"


def on_path(name: str, untrusted: Sequence[str]) -> str | None:
    """A program from PATH that no agent can have put there."""
    return _first_trusted([os.path.join(each, name) for each in os.get_exec_path()], untrusted)


def system_program(name: str, untrusted: Sequence[str]) -> str | None:
    usual = [os.path.join(each, name) for each in _SYSTEM_DIRECTORIES]
    return _first_trusted(usual, untrusted) or on_path(name, untrusted)


def trusted_pythons(untrusted: Sequence[str]) -> list[str]:
    """Interpreters for a launcher. A virtual environment's is often inside the workspace."""
    own = os.path.realpath(getattr(sys, "_base_executable", None) or sys.executable)
    candidates = ["/usr/bin/python3"]
    if not inside_any(os.path.realpath(os.path.dirname(os.__file__)), untrusted):
        candidates.append(own)
    return [each for each in dict.fromkeys(candidates) if _first_trusted([each], untrusted)]


def _first_trusted(paths: Sequence[str], untrusted: Sequence[str]) -> str | None:
    for path in paths:
        if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK):
            # The name is kept, since programs such as busybox act on it.
            entry = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
            if not any(inside_any(p, untrusted) for p in (path, entry, os.path.realpath(path))):
                return entry
    return None


def required(program: str | None, name: str) -> str:
    if program is None:
        raise UnusableError(f"{name} is not installed outside the writable directories")
    return program


def output_of(argv: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    """Run a short trial. Raises `UnusableError` with its stderr, or `TimeoutExpired`."""
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    try:
        done = subprocess.run(
            argv,
            env={**kept, **(env or {})},
            cwd=os.path.abspath(os.sep),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PROBE_SECONDS,
            start_new_session=True,
        )
    except OSError as error:
        raise UnusableError(f"{argv[0]}: {error.strerror}") from None
    if done.returncode:
        raise UnusableError(last_line(done.stderr) or f"it exited with {done.returncode}")
    return done.stdout.decode(errors="replace")


@contextmanager
def waiting_in(runner: Sequence[str], sh: str) -> Iterator[str]:
    """The directory in /proc of a process that waits in the namespaces which `runner` makes."""
    assert sys.platform == "linux"
    argv, pipe = [*runner, "--", sh, "-c", "echo $$; read _"], subprocess.PIPE
    with subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=pipe, env={"PATH": os.defpath}, cwd="/"
    ) as maker:
        try:
            assert maker.stdout
            waiting = select.poll()
            waiting.register(maker.stdout, select.POLLIN)
            if not waiting.poll(PROBE_SECONDS * 1000):
                raise subprocess.TimeoutExpired(maker.args, PROBE_SECONDS)
            pid = os.read(maker.stdout.fileno(), 32).strip()
            if not pid.isdigit():
                raise UnusableError(last_line(maker.communicate(timeout=PROBE_SECONDS)[1]))
            yield f"/proc/{int(pid)}"
            # Killed, the runner would leave its child for PID 1, which in a container may not reap.
            with suppress(subprocess.TimeoutExpired):
                maker.communicate(b"\n", PROBE_SECONDS)
        finally:
            maker.kill()


def last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2][:300]


def prove(backend: Backend, path_policy: PathPolicy, shell: Sequence[str]) -> None:
    """Have a command use the workspace and try a forbidden write, under the real arguments.

    Raises `UnusableError`.
    """
    name = f"{os.path.basename(path_policy.temp_directory)}.probe"
    outside = os.path.join(os.path.dirname(path_policy.temp_directory), name)
    env = {"FORBIDDEN": outside, **_workspace_trial(path_policy)}
    script = "echo ran" if os.name == "nt" else _TRIAL
    said = output_of(*backend.wrap([*shell, script], env, path_policy)).split()
    if os.path.exists(outside):
        os.remove(outside)
        if not inside_any(outside, path_policy.writable):
            raise UnusableError("it does not stop a write")
    if "ran" not in said:
        raise UnusableError("it did not run the command")
    for verb in ("read", "write"):
        if verb in said:
            raise UnusableError(
                f"commands cannot {verb} in {path_policy.workspace_root}. If that is a drive "
                "shared by Docker Desktop or WSL, work on the Linux file system instead"
            )


def _workspace_trial(path_policy: PathPolicy) -> dict[str, str]:
    """What we may do there ourselves. A file is opened and not changed, so nothing is littered."""
    root, layers = path_policy.workspace_root, path_policy.layers()
    trial = dict.fromkeys(("READABLE", "WRITABLE", "FOLDER"), "")
    if access_at(root, layers) == WRITE and os.access(root, os.W_OK):
        trial["FOLDER"] = root
    with suppress(OSError), os.scandir(root) as entries:
        # Git's file comes first, as programs that watch a project ignore it.
        files = (each.path for each in entries if each.is_file(follow_symlinks=False))
        for path in chain([os.path.join(root, ".git", "description")], islice(files, 20)):
            access = access_at(path, layers)
            is_plain = is_real(path) and os.path.isfile(path)
            if is_plain and access != HIDDEN and os.access(path, os.R_OK):
                trial["READABLE"] = path
                # A program that is running cannot be opened for writing.
                if access == WRITE and os.access(path, os.W_OK) and not os.access(path, os.X_OK):
                    trial["WRITABLE"] = path
                break
    return trial
