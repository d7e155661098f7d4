"""The table of backends, and the choice of the first that works."""

from __future__ import annotations

import sys
from typing import Callable, NamedTuple

from dsh_host.sandbox._backend import Backend, UnusableError, reason
from dsh_host.sandbox._path_policy import PathPolicy
from dsh_host.sandbox._sessions import Sessions


class Trial(NamedTuple):
    """What a backend is tried with."""

    path_policy: PathPolicy
    runner_command: tuple[str, ...]
    sessions: Sessions


class Candidate(NamedTuple):
    platform: str
    probed: Callable[[Trial], Backend]
    """Gives the backend once a command has run under it. It imports its module only then."""
    automatic: bool = True


def _bubblewrap(trial: Trial) -> Backend:
    from dsh_host.sandbox._bubblewrap import probed_bubblewrap

    return probed_bubblewrap(trial.path_policy, trial.runner_command, trial.sessions)


def _landlock(trial: Trial) -> Backend:
    from dsh_host.sandbox._landlock import probed_landlock

    return probed_landlock(trial.path_policy)


def _seatbelt(trial: Trial) -> Backend:
    from dsh_host.sandbox._seatbelt import probed_seatbelt

    return probed_seatbelt(trial.path_policy)


def _windows(trial: Trial) -> Backend:
    from dsh_host.sandbox._windows import probed_restricted_token

    return probed_restricted_token(trial.path_policy)


BACKENDS = {
    "bubblewrap": Candidate("linux", _bubblewrap),
    "landlock": Candidate("linux", _landlock),
    "seatbelt": Candidate("darwin", _seatbelt),
    "windows": Candidate("win32", _windows),
    "custom": Candidate("linux", _bubblewrap, automatic=False),
}
"""Strongest first. Running unconfined is not among them."""

_REMEDY = (
    "On Linux, install bubblewrap and allow user namespaces, or use a kernel with Landlock. "
    "To run unconfined, pass --permission danger-full-access."
)


def first_usable(wanted: str, trial: Trial) -> tuple[Backend, list[str]]:
    """The backend, and why each one before it was passed over. Only `auto` tries several."""
    native = {name: each for name, each in BACKENDS.items() if each.platform == sys.platform}
    names = [name for name in native if native[name].automatic] if wanted == "auto" else [wanted]
    skipped: list[str] = []
    for name in names:
        try:
            if name not in native:
                raise UnusableError(f"it does not run on {sys.platform}")
            return native[name].probed(trial), skipped
        # Whatever broke it, such as a Python that was built without some call.
        except Exception as error:  # noqa: PERF203
            skipped.append(f"{name}: {reason(error)}")
    raise UnusableError(f"no backend works here ({'; '.join(skipped) or sys.platform}). {_REMEDY}")
