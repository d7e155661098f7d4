"""What an embedding program gives a harness: a home and variables."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar, cast

from pydantic import BaseModel, PrivateAttr
from typing_extensions import override

from dsh_kernel import DshError, FromEnv, Mount

T = TypeVar("T")

_PATH = "/usr/local/bin:/usr/bin:/bin"


def checked(
    home: str | os.PathLike[str] | None, env: Mapping[str, str] | None, *, isolated: bool
) -> tuple[Path | None, Mapping[str, str] | None]:
    if isolated and (home is None or env is None):
        raise DshError("CANNOT_ISOLATE", "An isolated harness needs its own home and env.")
    return None if home is None else _home(home), None if env is None else _env(env)


def _home(home: str | os.PathLike[str]) -> Path:
    # An empty name would be the current directory, and so the same for every user.
    if not os.fspath(home) or "\0" in os.fspath(home):
        raise DshError("INVALID_HOME", "home is not a path. Name a directory for dsh's data.")
    path = Path(home).expanduser().resolve()
    if os.path.exists(path) and not path.is_dir():
        raise DshError("INVALID_HOME", f"The home {path} is not a directory. Name one.")
    return path


def _env(env: Mapping[str, str]) -> Mapping[str, str]:
    """A copy, so that a caller may fill the same dict for the next user. No value is quoted."""
    pairs: Mapping[object, object] = dict(env.items())
    for name, value in pairs.items():
        if not (isinstance(name, str) and name and "=" not in name and "\0" not in name):
            raise DshError("INVALID_ENV", "Each name in env must be text, with no = or NUL in it.")
        if not isinstance(value, str) or "\0" in value:
            raise DshError("INVALID_ENV", f"env[{name!r}] must be text, with no NUL in it.")
    return MappingProxyType({"PATH": _PATH, **env})


def with_env(mount: Mount, env: Mapping[str, str]) -> Mount:
    """Have each `{ env = "NAME" }` of its settings look in `env`, whichever plugin reveals it."""
    return replace(mount, config=_bound(mount.config, env))


def _bound(value: T, env: Mapping[str, str]) -> T:
    new: object = value
    if isinstance(value, FromEnv):
        new = _FromGivenEnv(env=value.env).holding(env.get(value.env, ""))
    elif isinstance(value, BaseModel):
        changed = {key: each for key, old in value if (each := _bound(old, env)) != old}
        new = value.model_copy(update=changed) if changed else value
    elif isinstance(value, dict):
        new = {key: _bound(each, env) for key, each in value.items()}
    elif isinstance(value, list):
        new = [_bound(each, env) for each in value]
    elif isinstance(value, tuple):
        new = tuple(_bound(each, env) for each in value)
    return cast("T", new)


class _FromGivenEnv(FromEnv):
    _value: str = PrivateAttr("")

    def holding(self, value: str) -> "_FromGivenEnv":
        self._value = value
        return self

    @override
    def look_up(self) -> str:
        return self._value
