"""A workspace's set-up as a whole. What is loaded is what was read, shown and hashed."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dsh_profile import Folders, Profile
from dsh_project import setup_files
from dsh_project._decisions import Decision, decision_on, record, revoke
from dsh_project._scripts import scripts_of
from dsh_project._sources import Source, read_sources

__all__ = ["ProjectSetup", "find_setup", "named_files", "revoke"]

_ADDING = ("rules", "sandbox-policy")
"""The lists of these slots add to the user's, so that a project cannot drop a guard by silence."""
_GUARDS = ("deny", "ask", "deny_read", "deny_write", "deny_hosts")


@dataclass(frozen=True)
class ProjectSetup:
    workspace: Path
    home: Path
    sources: Sequence[Source]

    @property
    def errors(self) -> list[str]:
        """With any, it cannot be trusted: the broken file may hold a guard."""
        return [source.error for source in self.sources if source.error]

    @property
    def is_trusted(self) -> bool:
        return not self.errors and self._decision == Decision(self._digest, True)

    @property
    def has_changed(self) -> bool:
        return self._decision is not None and self._decision.digest != self._digest

    @property
    def is_undecided(self) -> bool:
        has_effects = any(source.layers for source in self.sources)
        return has_effects and not self.errors and (self._decision is None or self.has_changed)

    def decide(self, *, trusted: bool) -> None:
        record(self.home, self.workspace, Decision(self._digest, trusted))

    def description(self) -> Iterator[str]:
        """Whole, and one line for each thing, so that nothing can hide or pass for another."""
        for source in self.sources:
            yield self._name(source.path)
            unused = [*source.missed, *source.unused]
            for line in (*source.effects, *([f"not used: {'; '.join(unused)}"] if unused else [])):
                yield "  " + line.replace("\n", "\\n")
        if scripts := ", ".join(self._name(path) for path in self._scripts).replace("\n", "\\n"):
            yield f"The trust also ends if one of these changes: {scripts}"
        if any(any(source.commands) for source in self.sources):
            yield "Any other code that these programs load can change without a new question."

    def notices(self) -> list[str]:
        """What a launch has to say about it."""
        names = ", ".join(self._name(s.path) for s in self.sources if s.layers or s.error)
        if self.errors:
            return [
                f"Not loaded: {names}. {' '.join(self.errors)} Correct it, then run `dsh trust`."
            ]
        if names and not self.is_trusted:
            was_trusted = self._decision is not None and self._decision.trusted
            why = "have changed since you trusted them" if was_trusted else "are not trusted"
            return [f"Not loaded, as they {why}: {names}. `dsh trust` shows what they would do."]
        return [
            f"{self._name(source.path)} is not used in full: {lost}."
            for source in self.sources
            for lost in source.missed
        ]

    @property
    def is_in_force(self) -> bool:
        return self.is_trusted and any(source.layers for source in self.sources)

    def over(self, profile: Profile, overrides: Mapping[str, object]) -> Profile:
        """The profile, this set-up if it is trusted, then overrides, which drop no guard of it."""
        merged = profile.overridden({})
        layers = [each for source in self.sources for each in source.layers if self.is_trusted]
        for path, document in layers:
            merged.merge(_added(document, merged), str(path), path.parent)
        merged = merged.overridden(overrides)
        for path, document in layers:
            for slot, _, key in (dotted.partition(".") for dotted in overrides):
                if slot in _ADDING and key in _GUARDS and key in document.get(slot, {}):
                    guard = {slot: {key: document[slot][key]}}
                    merged.merge(_added(guard, merged), str(path), path.parent)
        return merged

    @cached_property
    def _decision(self) -> Decision | None:
        return decision_on(self.home, self.workspace)

    @cached_property
    def _digest(self) -> str:
        facts: list[object] = [(str(s.path), s.text, repr(s.layers)) for s in self.sources]
        for path in self._scripts:
            with suppress(OSError), path.open("rb") as file:
                facts.append((str(path), hashlib.file_digest(file, "sha256").hexdigest()))
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    @cached_property
    def _scripts(self) -> list[Path]:
        """The workspace's files that the set-up would load or run. Data files may change."""
        lines = (line for source in self.sources for line in source.commands)
        scripts = [path for line in lines for path in scripts_of(line, self.workspace)]
        loaded = [path for source in self.sources for path in source.files if os.path.isfile(path)]
        paths = dict.fromkeys(Path(os.path.normpath(path)) for path in (*loaded, *scripts))
        own = {source.path for source in self.sources}
        return [path for path in paths if path.is_relative_to(self.workspace) and path not in own]

    def _name(self, path: Path) -> str:
        return path.relative_to(self.workspace).as_posix()


def find_setup(
    workspace: Path, home: Path, profile: Profile, folders: Folders
) -> ProjectSetup | None:
    """Nothing of it is run. A file that the user's profile names is theirs already."""
    theirs = named_files(profile)
    paths = [path for path in setup_files(workspace) if os.path.realpath(path) not in theirs]
    return ProjectSetup(workspace, home, read_sources(paths, profile, folders)) if paths else None


def named_files(profile: Profile) -> set[str]:
    """The real paths of its own file, and of those that its slots read."""
    named = (slot["file"] for slot in profile.slots.values() if "file" in slot)
    paths = (each.base / os.path.expanduser(str(each.value)) for each in named)
    return {os.path.realpath(path) for path in (profile.path, *paths)}


def _added(document: dict[str, Any], profile: Profile) -> dict[str, Any]:
    added = dict(document)
    for name in _ADDING:
        if isinstance(table := document.get(name), dict):
            added[name] = dict(table)
            for key, before in profile.slots.get(name, {}).items():
                if isinstance(before.value, list) and isinstance(table.get(key), list):
                    new = (each for each in table[key] if each not in before.value)
                    added[name][key] = [*before.value, *new]
    return added
