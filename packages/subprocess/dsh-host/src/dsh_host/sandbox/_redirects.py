"""For a backend that mounts nothing: variables that send tools to private caches and settings."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import Mapping, NamedTuple

from dsh_host.sandbox._mirrors import Mirrors
from dsh_host.sandbox._path_policy import HIDDEN, PathPolicy, access_at, inside, inside_any
from dsh_host.sandbox._seeds import seeds, sow
from dsh_host.sandbox._stand_ins import put_stand_in
from dsh_host.sandbox._stores import opened_store
from dsh_secrets import child_environment

_MAVEN = "maven.repo.local"
# Each with its place in the home, unless the user has set it.
_CACHES = {
    "XDG_CACHE_HOME": ".cache",
    "PIP_CACHE_DIR": ".cache/pip",
    "UV_CACHE_DIR": ".cache/uv",
    "GOCACHE": ".cache/go-build",
    "npm_config_cache": ".npm",
    "CARGO_HOME": ".cargo",
    "GRADLE_USER_HOME": ".gradle",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    _MAVEN: ".m2/repository",
}
_WITH_SETTINGS = ("XDG_CACHE_HOME", "CARGO_HOME", "GRADLE_USER_HOME")
_SETTINGS = {
    ".npmrc": "npm_config_userconfig",
    ".pip/pip.conf": "PIP_CONFIG_FILE",
    ".config/pip/pip.conf": "PIP_CONFIG_FILE",
    ".config/uv/uv.toml": "UV_CONFIG_FILE",
    ".config/go/env": "GOENV",
}


class Redirected(NamedTuple):
    path_policy: PathPolicy
    env: dict[str, str]


class Redirects:
    def __init__(self, mirrors: Mirrors) -> None:
        self._mirrors = mirrors
        self._known: dict[tuple[object, ...], dict[str, str]] = {}

    def apply(self, path_policy: PathPolicy, env: Mapping[str, str]) -> Redirected:
        """What `env` sets stays as it is."""
        assert path_policy.private
        store = f"{path_policy.private.store(path_policy.mode, lasting=True)}/redirected"
        copies = self._mirrors.copies(path_policy)
        key = (store, path_policy.untrusted, *copies.values())
        if key not in self._known or not os.path.isdir(store):
            self._known[key] = _caches(store, path_policy, copies)
        variables = dict(self._known[key])
        for name, path in self._mirrors.hidden(path_policy).items():
            variable = _SETTINGS.get(name, "")
            if variable and path in copies and not _users(variable):
                variables[variable] = copies[path]
        # Java reads neither TMPDIR nor a variable for Maven's cache.
        java = {"java.io.tmpdir": path_policy.temp_directory, _MAVEN: variables.pop(_MAVEN, "")}
        options = [f'"-D{name}={path}"' for name, path in java.items() if path and '"' not in path]
        name = "JAVA_TOOL_OPTIONS"
        # The last wins, so the user's own follow.
        options.append(env.get(name) or _inherited(name))
        wider = path_policy._replace(
            granted=(*path_policy.granted, store),
            allow_read=(*path_policy.allow_read, *copies.values()),
        )
        return Redirected(wider, {**variables, **env, name: " ".join(options).strip()})

    def forget(self) -> None:
        self._known.clear()


def _users(variable: str) -> str:
    return os.environ.get(variable) or os.environ.get(variable.upper(), "")


def _inherited(variable: str) -> str:
    return child_environment((), {}).get(variable, "") if variable in os.environ else ""


def _caches(store: str, path_policy: PathPolicy, copies: Mapping[str, str]) -> dict[str, str]:
    assert path_policy.private
    variables, places = {}, {}
    for variable, usual in _CACHES.items():
        named = _users(variable).partition(":")[0] or f"{path_policy.home}/{usual}"
        real = os.path.realpath(named)
        if not inside_any(real, path_policy.untrusted) and real not in path_policy.private.kept:
            variables[variable] = places[named] = f"{store}/{variable}"
            with opened_store(store) as directory:
                put_stand_in(directory, variable, stat.S_IFDIR)
            if variable in _WITH_SETTINGS:
                _link(real, variables[variable], path_policy, copies)
    for seed in seeds(path_policy.home):
        if named := max((each for each in places if inside(seed.cache, each)), key=len, default=""):
            sow(seed, places[named] + seed.cache[len(named) :], "", path_policy)
    return variables


def _link(real: str, private: str, path_policy: PathPolicy, copies: Mapping[str, str]) -> None:
    """The user's settings and programs that lie among a tool's caches."""
    assert path_policy.private
    layers, needed = path_policy.layers(), (*path_policy.untrusted, *path_policy.private.kept)
    with suppress(OSError), opened_store(private) as directory:
        for name in os.listdir(real):
            path = f"{real}/{name}"
            target = os.path.realpath(path)
            is_file = os.path.isfile(path) and not name.startswith(".")
            if target in copies:
                put_stand_in(directory, name, stat.S_IFLNK, copies[target])
            elif access_at(target, layers) != HIDDEN and (
                is_file or any(inside(each, path) for each in needed)
            ):
                put_stand_in(directory, name, stat.S_IFLNK, path)
