"""Finding plugins. Only those that a profile names are imported."""

import os
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from dsh_kernel import Plugin, describe
from dsh_launch import current_directory
from dsh_profile._extras import HOW_TO_INSTALL, NotInstalledError, is_ours
from dsh_profile._layers import ProfileError
from dsh_profile._suggestions import suggestion


class EntryPoint:
    def __init__(self, point: metadata.EntryPoint, owner: metadata.Distribution) -> None:
        self.target = point.value
        self.load = point.load
        self._owner = owner

    @property
    def distribution(self) -> str:
        return self._owner.name.replace("_", "-")

    @property
    def summary(self) -> str:
        """What its distribution says of itself, which is known without running any of it."""
        return "".join(self._owner.metadata.get_all("Summary", []))


def installed(group: str) -> dict[str, EntryPoint]:
    """The entry points of a group, by name."""
    return _groups().get(group, {})


@cache
def _groups() -> dict[str, dict[str, EntryPoint]]:
    # `python -m` puts the workspace on the path, and a cloned repository must not plant plugins.
    if here := current_directory():
        path = [entry for entry in sys.path if os.path.abspath(entry) != str(here)]
    else:
        path = list(filter(os.path.isabs, sys.path))
    groups: dict[str, dict[str, EntryPoint]] = {}
    for owner in metadata.distributions(path=path):
        for point in owner.entry_points:
            groups.setdefault(point.group, {}).setdefault(point.name, EntryPoint(point, owner))
    return groups


def load_plugin(use: str, base: Path, slots: Iterable[str] = ()) -> Plugin:
    """`use` is a plugin's name, its distribution's name, or `FILE.py[:FUNCTION]`.

    It may also be a misspelling of one of `slots`.
    """
    file, _, function = use.rpartition(":") if ".py:" in use else (use, "", "")
    try:
        if file.endswith(".py"):
            return _plugin_in_file((base / os.path.expanduser(file)).resolve(), function)
        found = _entry_point(use, slots).load()
    except ProfileError:
        raise
    except Exception as error:
        raise ProfileError(f'"{use}" cannot be imported: {describe(error)}') from error
    if not isinstance(found, Plugin):
        raise ProfileError(f'"{use}" is not a plugin. Mark it with @plugin, @provider or @wrapper.')
    return found


def installed_plugins() -> dict[str, Plugin | ProfileError]:
    """Import every plugin, for a listing or a hint. None is started."""
    plugins: dict[str, Plugin | ProfileError] = {}
    for name in sorted(installed("dsh.plugins")):
        try:
            plugins[name] = load_plugin(name, Path())
        except ProfileError as error:
            plugins[name] = error
    return plugins


def _entry_point(use: str, slots: Iterable[str]) -> EntryPoint:
    known, name = installed("dsh.plugins"), use.removeprefix("dsh-")
    if found := known.get(use) or known.get(name):
        return found
    if is_ours(name):
        raise NotInstalledError([name])
    hint = suggestion(name, {*known, *slots})
    if not hint.startswith("Did"):
        hint = f"`dsh plugins` lists those that are. {HOW_TO_INSTALL}"
    raise ProfileError(f'The plugin "{name}" is not installed; it would be in dsh-{name}. {hint}')


def _plugin_in_file(path: Path, function: str) -> Plugin:
    if not path.is_file():
        raise ProfileError(f"There is no plugin file at {path}.")
    members = vars(_import_file(path))
    plugins = {name: value for name, value in members.items() if isinstance(value, Plugin)}
    if function in plugins:
        return plugins[function]
    if not function and len(plugins) == 1:
        return plugins.popitem()[1]
    if not plugins:
        raise ProfileError(f"{path} has no function marked with @plugin, @provider or @wrapper.")
    raise ProfileError(f'Choose one of {", ".join(plugins)}, as "{path.name}:FUNCTION".')


@cache
def _import_file(path: Path) -> ModuleType:
    spec = spec_from_file_location(f"dsh_file_plugin_{abs(hash(path))}", path)
    assert spec and spec.loader  # noqa: PT018 - both hold for any path that ends in .py
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
