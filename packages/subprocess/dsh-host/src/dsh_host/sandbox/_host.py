"""Serves the operations, with the backend that suits each policy."""

from __future__ import annotations

import os
import threading
from contextlib import contextmanager
from functools import lru_cache
from typing import Iterator, Mapping, Sequence

from dsh_disk.private import view_of
from dsh_host.sandbox._backend import Backend, UnusableError, reason, required, trusted_pythons
from dsh_host.sandbox._backends import Trial, first_usable
from dsh_host.sandbox._named import mount_named
from dsh_host.sandbox._path_policy import PathPolicy, inside, inside_any, is_real, links_followed
from dsh_host.sandbox._repository import git_paths
from dsh_host.sandbox._sessions import Sessions
from dsh_host.sandbox._stores import make_store
from dsh_host.sandbox._toolchains import private_folders
from dsh_portable.errors import HostError


class SandboxHost:
    """A policy is a dict with the fields of `dsh_sandbox.Policy`."""

    def __init__(
        self,
        backend: str = "auto",
        runner_command: Sequence[str] = (),
        dsh_home: str = "~/.dsh",
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """`dsh_home` is empty on the harness's own machine, where the harness knows it.

        `environment` is what runners inherit, if that is not this process's.
        """
        self._environment = environment
        self._dsh_home = dsh_home and os.path.realpath(os.path.expanduser(dsh_home))
        self._wanted = "custom" if runner_command else backend
        self._runner_command = tuple(runner_command)
        self._chosen: dict[tuple[str, ...], tuple[Backend, list[str]]] = {}
        self._absent: dict[str, list[str]] = {}
        self._lock = threading.Lock()
        self._sessions = Sessions()

    def survey(self, workspace: str, paths: Sequence[str]) -> dict[str, object]:
        """Real paths, with `~` and relative ones resolved, and where git keeps its data."""
        root = os.path.realpath(workspace)
        named = [os.path.join(root, os.path.expanduser(path)) for path in paths]
        directories, protected = git_paths(root)
        is_link = lru_cache(maxsize=None)(os.path.islink)  # Most of the paths share their parents.
        return {
            "workspace": root,
            "paths": [os.path.realpath(path) for path in named],
            "links": [links_followed(path, is_link) for path in named],
            "git_roots": directories,
            "git_files": protected,
            "missing": [path for path, full in zip(paths, named) if not os.path.exists(full)],
            "private": private_folders(root, is_link),
            "dsh_home": self._dsh_home,
        }

    def inspect(self, policy: Mapping[str, object]) -> dict[str, object]:
        """The backend for this policy, its gaps, and why stronger ones were passed over."""
        with self._working():
            path_policy = self._opened(policy)
            backend, skipped = self._choose(path_policy)
            return {
                "backend": backend.name,
                "gaps": _gaps(backend, path_policy),
                "skipped": skipped,
            }

    def confine(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        policy: Mapping[str, object],
        cwd: str = "",
        terminal: bool = True,
    ) -> dict[str, object]:
        """The `argv`, added `env` and `cwd` to start instead. Raises `SANDBOX_UNAVAILABLE`."""
        with self._working():
            path_policy = self._opened(policy)._replace(terminal=terminal)
            backend, _ = self._choose(path_policy)
            if path_policy.temp_directory not in self._absent:
                absent = [path for path in path_policy.protected if not os.path.lexists(path)]
                self._absent[path_policy.temp_directory] = absent
            checked = _checked(path_policy)
            if checked.private and backend.makes_private:
                mount_named(self._sessions.stand_ins, checked, argv, cwd)
            if cwd and _is_private(cwd, path_policy):
                argv, cwd = ["/bin/sh", "-c", 'cd -- "$0" && exec "$@"', cwd, *argv], "/"
            if checked.private and not backend.makes_private:
                checked, env = self._sessions.redirects.apply(checked, env)
            wrapped, outer_env = self._wrap(backend, argv, env, checked)
            return {
                "cwd": cwd,
                "argv": wrapped,
                "env": outer_env,
                "report": backend.reports,
                "runner": [len(wrapped) - len(argv), backend.state] if backend.state else None,
                "backend": backend.name,
                "gaps": _gaps(backend, path_policy),
                "denial_signatures": list(backend.denial_signatures),
                "outdated_signatures": list(backend.outdated_signatures),
            }

    def network_entry(self, policy: Mapping[str, object]) -> dict[str, object]:
        """How the proxy gets into the session's network. Raises `SANDBOX_UNAVAILABLE`.

        `python` runs an interpreter there, or is `None` if commands use the machine's loopback.
        `gaps` are those that a command would have with a port open to the proxy.
        """
        with self._working():
            path_policy = self._opened(policy)
            backend, _ = self._choose(path_policy)
            python = entry = backend.network_entry(path_policy)
            if entry is not None:
                found = next(iter(trusted_pythons(path_policy.untrusted)), None)
                python = [*entry, required(found, "python3")]
            return {"python": python, "gaps": _gaps(backend, path_policy)}

    def release(self, temp_directory: str) -> dict[str, object]:
        """End a session. `appeared` lists protected paths that did not exist when it began.

        Guarding a missing path would mean creating it, so the user is told of these instead.
        `notices` say where the work that was left in the private home is kept.
        """
        with self._lock:
            self._sessions.release(temp_directory)
            return {
                "appeared": list(filter(os.path.lexists, self._absent.pop(temp_directory, ()))),
                "notices": self._sessions.session_stores.release(temp_directory),
            }

    def left(self, temp_directory: str) -> dict[str, object]:
        """The `names` that commands have added to the private home since this was last asked."""
        with self._working():
            return {"names": self._sessions.session_stores.newly_left(temp_directory)}

    def close(self) -> None:
        with self._lock:
            self._sessions.close()

    def _wrap(
        self, backend: Backend, argv: Sequence[str], env: Mapping[str, str], path_policy: PathPolicy
    ) -> tuple[list[str], dict[str, str]]:
        if path_policy.isolated:  # Only here, since a program outside must not obey what is there.
            env = {"HOME": path_policy.home, **env}
        if self._environment is None:
            return backend.wrap(argv, env, path_policy)
        from dsh_host.sandbox._entry import loader_variables  # It loads with the backend.

        # A backend would carry this process's into the sandbox, and leave the others on the runner.
        given = loader_variables(self._environment)
        env = {**dict.fromkeys(loader_variables(os.environ), ""), **given, **env}
        wrapped, outer_env = backend.wrap(argv, env, path_policy)
        return wrapped, {**dict.fromkeys(given, ""), **outer_env}

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except HostError:
            raise
        # A backend that fails once it is chosen does not give way: a command may have broken it.
        except Exception as error:
            message = f"The sandbox cannot start: {reason(error)}"
            raise HostError("SANDBOX_UNAVAILABLE", message) from None

    def _opened(self, policy: Mapping[str, object]) -> PathPolicy:
        """With the stores out of reach. Anywhere else they would not be, so it is there or none."""
        path_policy = PathPolicy.of(policy)
        if not (layout := path_policy.private):
            return path_policy
        for path in path_policy.untrusted:
            if inside(path, layout.root):
                raise UnusableError(f"{path} is among sessions' private folders, so it stays shut")
        path_policy = path_policy._replace(
            deny_read=(*dict.fromkeys((*path_policy.deny_read, layout.root)),),
            allow_read=tuple(p for p in path_policy.allow_read if not inside(p, layout.root)),
        )
        if self._sessions.session_stores.open(path_policy):
            return path_policy
        return path_policy._replace(private=None, unmade=layout.root)

    def _choose(self, path_policy: PathPolicy) -> tuple[Backend, list[str]]:
        # A runner starts unconfined, so the choice depends on where commands can write.
        key = path_policy.untrusted[1:]
        self._sessions.stores.open(path_policy)
        # A trial with no private folders says nothing about them.
        key += ("",) if path_policy.private else ()
        if key not in self._chosen:
            self._chosen[key] = self._first_usable(_checked(path_policy))
        if path_policy.isolated:
            _require_no_gaps(*self._chosen[key], path_policy)
        if path_policy.private and self._chosen[key][0].makes_private:
            make_store(path_policy.private.marker)
        return self._chosen[key]

    def _first_usable(self, path_policy: PathPolicy) -> tuple[Backend, list[str]]:
        if inside_any(os.path.abspath(os.sep), path_policy.untrusted):
            raise UnusableError("the whole disk would be writable. Start in a project's directory.")
        return first_usable(self._wanted, Trial(path_policy, self._runner_command, self._sessions))


def _checked(path_policy: PathPolicy) -> PathPolicy:
    """Paths were real when the policy was made, but one may have become a link since."""
    for root in path_policy.writable:
        if not is_real(root) and os.path.realpath(root) != root:
            raise UnusableError(f"{root} has become a link. Restore it, or start a new session.")
    return path_policy._replace(allow_read=tuple(filter(is_real, path_policy.allow_read)))


def _is_private(directory: str, path_policy: PathPolicy) -> bool:
    """Whether it exists only inside the sandbox, where the runner cannot be started."""
    if os.path.isdir(directory):
        return False
    view = view_of(path_policy._asdict())
    return os.path.isdir(view.stored(view.resolve(directory)))


def _gaps(backend: Backend, path_policy: PathPolicy) -> dict[str, str]:
    gaps = backend.gaps(path_policy)
    if (layout := path_policy.private) and not backend.makes_private:
        gaps["private"] = "/tmp and the home are read-only, except for the usual caches"
    if path_policy.unmade:
        gaps["private"] = f"/tmp and the home are read-only, as {path_policy.unmade} cannot be made"
    if layout and os.path.isdir(layout.spare):
        gaps["caches"] = f"caches end with the session, as {layout.project_store} cannot be made"
    if inside_any(_own_source(), path_policy.writable):
        gaps["harness"] = "commands can change dsh's own code, so install it outside the workspace"
    return gaps


def _require_no_gaps(backend: Backend, skipped: Sequence[str], path_policy: PathPolicy) -> None:
    if path_policy.network:
        raise UnusableError("an isolated harness never shares the machine's network.")
    if gaps := _gaps(backend, path_policy):
        raise UnusableError(
            f"under {backend.name} {'; '.join([*gaps.values(), *skipped])}. To keep users apart, "
            "install bubblewrap and util-linux, and allow user namespaces."
        )


@lru_cache(maxsize=None)
def _own_source() -> str:
    # Served from memory, this module has no file.
    source = globals().get("__file__") or ""
    return os.path.realpath(source) if os.path.isabs(source) else ""
