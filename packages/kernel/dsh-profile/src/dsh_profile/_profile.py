"""Merging a profile's layers, and checking the result as a whole."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from dsh_kernel import Mount, PlanError, Plugin, plan
from dsh_launch import current_directory
from dsh_profile._discovery import installed, installed_plugins, load_plugin
from dsh_profile._extras import NotInstalledError
from dsh_profile._layers import MAX_DEPTH, Folders, ProfileError, Setting, find_profile, read_layers
from dsh_profile._optional import IF_INSTALLED, is_optional, make_way, standing
from dsh_profile._settings import TOP_KEYS, build_config, plain
from dsh_profile._suggestions import suggestion

_MAX_PROBLEMS = 20


@dataclass
class Profile:
    """Merged settings, each with its origin. Nothing is imported until `mounts` is called."""

    path: Path
    top: dict[str, Setting] = field(default_factory=dict)
    slots: dict[str, dict[str, Setting]] = field(default_factory=dict)

    @property
    def model(self) -> str | None:
        return self.top["model"].value if "model" in self.top else None

    @property
    def description(self) -> str:
        return self.top["description"].value if "description" in self.top else ""

    @property
    def secret_names(self) -> set[str]:
        """The variables that are named by `{ env = ... }`."""
        settings = (setting for slot in self.slots.values() for setting in slot.values())
        return {name for setting in settings for name in _env_names(setting.value)}

    def overridden(self, values: Mapping[str, object], origin: str = "--set") -> "Profile":
        """A copy with `slot.key` values on top."""
        copy = Profile(self.path, dict(self.top), {k: dict(v) for k, v in self.slots.items()})
        # `use` first, so that the order of flags cannot make a misspelt key look inherited.
        for dotted in sorted(values, key=lambda dotted: not dotted.endswith(".use")):
            slot, *keys = dotted.split(".")
            if len(keys) >= MAX_DEPTH:
                raise ProfileError(f"{origin} {slot:.80}: it is nested more than {MAX_DEPTH} deep.")
            value = values[dotted]
            if keys:
                before = copy.slots.get(slot, {}).get(keys[0])
                value = {keys[0]: _with_nested(before and before.value, keys[1:], value)}
            copy.merge({slot: value}, origin, current_directory() or Path())
        return copy

    def with_defaults(self, bundle: "Profile") -> "Profile":
        """A copy with those of the bundle's slots that this profile does not name."""
        added = {name: slot for name, slot in bundle.slots.items() if name not in self.slots}
        return replace(self, slots=self.slots | added)

    def under(self, bundle: "Profile") -> "Profile":
        """A copy with the bundle's settings on top."""
        copy = self.overridden({})
        for name, settings in bundle.slots.items():
            copy.slots.setdefault(name, {"use": settings["use"]})
            copy._merge_slot(name, dict(settings))
        return copy

    def without(self, bundle: "Profile") -> "Profile":
        """A copy that has none of the bundle's slots, and none of its plugins in another slot."""
        plugins = {_short(slot["use"].value) for slot in bundle.slots.values()}
        kept = {
            name: slot
            for name, slot in self.slots.items()
            if name not in bundle.slots and _short(slot["use"].value) not in plugins
        }
        return replace(self, slots=kept)

    def merge(self, document: Mapping[str, Any], origin: str, base: Path) -> None:
        for name, value in make_way(self.slots, document).items():
            if name in ("description", "model"):
                if not isinstance(value, str):
                    raise ProfileError(f"{origin}: {name}: must be text in quotes.")
                self.top[name] = Setting(value, origin, base)
            elif isinstance(value, dict):
                self.slots.setdefault(name, {"use": Setting(name, origin, base)})
                self._merge_slot(name, {k: Setting(v, origin, base) for k, v in value.items()})
            else:
                hint = suggestion(name, TOP_KEYS)
                raise ProfileError(
                    f"{origin}: {name}: unknown key. {hint} A plugin's setting goes under its slot."
                )

    def _merge_slot(self, name: str, new: dict[str, Setting]) -> None:
        for key, kind, wanted in (("use", str, "text"), ("enabled", bool, "true or false")):
            if key in new:
                new[key] = new[key]._replace(value=plain(new[key].value))
                is_an_offer = key == "enabled" and new[key].value == IF_INSTALLED
                if not (isinstance(new[key].value, kind) or is_an_offer):
                    raise ProfileError(f"{new[key].origin}: [{name}] {key}: must be {wanted}.")
        old = self.slots[name]
        if "use" in new and _short(new["use"].value) != _short(old["use"].value):
            old = {key: setting._replace(carried=True) for key, setting in old.items()}
        self.slots[name] = old | new

    def mounts(self, given: Sequence[Mount] = ()) -> list[Mount]:
        """Import, configure and plan the enabled slots, after `given`. Nothing is started."""
        plugins, problems = self._imported()
        mounts = list(given)
        for slot, plugin in plugins.items():
            try:
                mounts.append(Mount(slot, plugin, build_config(slot, self.slots[slot], plugins)))
            except ProfileError as error:
                problems.append(str(error))
        if problems:
            raise ProfileError(*problems)
        try:
            return plan(mounts)
        except PlanError as error:
            lines = [f"{self.path}: {line}" for line in str(error).splitlines()]
            raise ProfileError(*lines, *_slots_to_add(error.missing, mounts)) from None

    def _imported(self) -> tuple[dict[str, Plugin], list[str]]:
        """The plugins of the enabled slots, and why any is missing."""
        plugins: dict[str, Plugin] = {}
        absent: list[str] = []
        problems = list(islice(self._misspelt_switches(), _MAX_PROBLEMS))
        for slot, settings in self.slots.items():
            if len(problems) >= _MAX_PROBLEMS:  # Each hint compares a name with every other.
                raise ProfileError(*problems)
            if "enabled" not in settings or settings["enabled"].value:
                use = settings["use"]
                try:
                    others = set(self.slots) - {slot} if use.value == slot else ()
                    plugins[slot] = load_plugin(use.value, use.base, others)
                except NotInstalledError as error:
                    if not is_optional(settings):
                        absent += [name for name in error.plugins if name not in absent]
                except ProfileError as error:
                    problems.append(f"{use.origin}: [{slot}] {error}")
        if absent:
            problems.append(f"{self.path}: {NotInstalledError(absent)}")
        return standing(self.slots, plugins), problems

    def _misspelt_switches(self) -> Iterator[str]:
        """`[tool-bsh] enabled = false` must not leave bash on in silence."""
        for slot, settings in self.slots.items():
            use, enabled = settings["use"], settings.get("enabled")
            born_off = enabled and not enabled.value and enabled.origin == use.origin
            if born_off and use.value == slot and slot not in installed("dsh.plugins"):
                hint = suggestion(slot, set(self.slots) - {slot})
                yield f"{use.origin}: [{slot}] there is no such slot to switch off. {hint}"


def load_profile(name: str, folders: Folders) -> Profile:
    """Read a profile by name or path, with everything that it extends."""
    profile = Profile(find_profile(name, folders))
    for path, document in read_layers(profile.path, folders):
        profile.merge(document, str(path), path.parent)
    return profile


def _short(use: str) -> str:
    return use.removeprefix("dsh-")


def _with_nested(table: object, keys: Sequence[str], value: object) -> object:
    if not keys:
        return value
    members = table if isinstance(table, dict) else {}
    return members | {keys[0]: _with_nested(members.get(keys[0]), keys[1:], value)}


def _env_names(value: object) -> Iterator[str]:
    match value:
        case {"env": str(name), **rest} if not rest:
            yield name
        case dict() | list():
            for member in value.values() if isinstance(value, dict) else value:
                yield from _env_names(member)


def _slots_to_add(missing: Sequence[type], mounts: Sequence[Mount]) -> Iterator[str]:
    if not missing:
        return
    worlds = {None, *(mount.plugin.world for mount in mounts)}
    usable = {n: p for n, p in installed_plugins().items() if isinstance(p, Plugin)}
    yield "Slots to add:"
    for key in missing:
        slot = re.sub(r"(?<!^)(?=[A-Z])", "-", key.__name__).lower().replace("file-system", "fs")
        names = [n for n, p in usable.items() if p.provides is key and p.world in worlds]
        others = f"  # or {', '.join(names[1:])}" if names[1:] else ""
        use = f'use = "{names[0]}"{others}' if names else f"# Install a provider of {key.__name__}."
        yield f"  [{slot}]\n  {use}"
