"""How to turn on what was just installed. The installer runs this in the changed environment."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dsh_cli._main import SHIPPED_PROFILES
from dsh_installer import Environment
from dsh_kernel import Plugin, describe
from dsh_profile import Folders, ProfileError, load_plugin, load_profile
from dsh_runtime import dsh_home


def report(names: Sequence[str]) -> None:
    """Each is `DISTRIBUTION[:PLUGIN]` or `dsh-harness[EXTRA]`. Exits with 1 if one is broken."""
    environment = Environment(Path(sys.prefix))
    try:
        print("\n\n".join("\n".join(_advice(name, environment)) for name in names))
    except Exception as error:
        sys.exit(describe(error))


def _advice(name: str, environment: Environment) -> Iterator[str]:
    name, _, only = name.partition(":")
    extras = re.findall(r"[\w-]+", name)[1:]
    members = {member for extra in extras for member in environment.members(extra)} or {name}
    points = [p for member in sorted(members) for p in environment.installed[member].entry_points]
    plugins = {p.name: load_plugin(p.name, Path()) for p in points if p.group == "dsh.plugins"}
    plugins = {only: plugins[only]} if only in plugins else plugins
    yield f"Installed {(label := ','.join(extras) or name)}."
    for point in points:
        if point.group == "dsh.commands":
            point.load()
            yield f"It adds the command `dsh {point.name}`."
    profile = f"a profile, such as {dsh_home() / 'profiles/default.toml'}"
    if extras and (SHIPPED_PROFILES / f"{label}.toml").exists():
        yield f'To use it, pass `--profile {label}`, or write `extends = "{label}"` in {profile}.'
    elif extras and (SHIPPED_PROFILES / f"bundles/{label}.toml").exists():
        yield f"To turn all of it on, start {profile}, with this line:\n"
        yield f'extends = ["default", "bundles/{label}.toml"]'
    elif label == "all":
        yield "`dsh profile list` shows the profiles that you can now use."
    elif plugins:
        yield f"To turn it on, put these lines in {profile}:\n"
        yield 'extends = "default"'
        yield from _slots(plugins)


def _slots(plugins: Mapping[str, Plugin]) -> Iterator[str]:
    """A provider takes the slot of the one that it replaces."""
    default = load_profile("default", Folders(SHIPPED_PROFILES, SHIPPED_PROFILES))
    held: dict[object, str] = {}
    for slot, settings in default.slots.items():
        with suppress(ProfileError):
            held[load_plugin(settings["use"].value, Path()).provides or slot] = slot
    choices: dict[str, list[str]] = {}
    for name, plugin in plugins.items():
        choices.setdefault(held.setdefault(plugin.provides or name, name), []).append(name)
    for slot, (name, *others) in choices.items():
        yield f"\n[{slot}]" if re.fullmatch(r"[\w-]+", slot) else f'\n["{slot}"]'
        if name != slot or others:
            yield f'use = "{name}"' + (f"  # or {', '.join(others)}" if others else "")
