"""A tasks file, checked as a whole. Tasks wait on disk, so that their number costs no memory."""

import json
import pickle
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, NamedTuple

import anyio

from dsh_batch import Checkout, Folder
from dsh_batch_command._concealment import Concealment
from dsh_batch_command._entries import entries
from dsh_batch_command._hidden import places_of
from dsh_batch_command._history import in_histories
from dsh_batch_command._provenance import Setup, digest_of
from dsh_batch_command._tasks import Entry, parse_entry
from dsh_fs import FileSystem
from dsh_kernel import DshError, Mount
from dsh_profile import Profile, ProfileError, parse_assignment
from dsh_remote import RemoteConfig
from dsh_runtime import Blueprint, open_models
from dsh_sandbox import SandboxPolicy
from dsh_shell import Shell

MAX_PROBLEMS = 20
_SLOT = "batch"


class Planned(NamedTuple):
    line: int
    digest: str
    """Changes with the task or its model, so that a resumed batch never mixes two versions."""
    is_verified: bool
    is_instance: bool
    model: str | None
    setup: Setup
    tags: tuple[str, ...]
    task: str
    """A digest of the task alone, whatever its id, model and settings."""
    hidden: Path | None


class _Checked(NamedTuple):
    profile: Profile
    setup: Setup
    can_hide: bool


class Plan:
    def __init__(self, options: Namespace, spool: IO[bytes]) -> None:
        self._options = options
        self._spool = spool
        self._profile = lru_cache(32)(self._checked_profile)
        self.tasks: dict[str, Planned] = {}
        self._places = cache(places_of)
        self._sources: dict[Path, int] = {}
        self._folders: set[Path] = set()
        self._hidden: dict[Path, int] = {}
        self._unconfined: list[int] = []
        self._profile("{}")
        try:
            problems = self._read() or self._leaks()
        except (OSError, UnicodeError) as error:
            problems = [f"{options.tasks} cannot be read: {error}"]
        if problems or not self.tasks:
            raise DshError("INVALID_TASKS", "\n".join(problems) or f"{options.tasks} has no tasks.")
        named = [options.tasks.resolve(), *self._sources]
        self.concealment = Concealment(named, self._hidden, options.out.resolve())

    def __iter__(self) -> Iterator[tuple[Entry, Profile]]:
        self._spool.seek(0)
        for _ in self.tasks:
            entry, settings = pickle.load(self._spool)
            yield entry, self._profile(settings).profile

    def runner(self) -> list[Mount]:
        """Only the runner's slot: the others start once for each attempt."""
        profile = self._blueprint({}).with_defaults("batch").profile
        return Profile(profile.path, slots={_SLOT: profile.slots[_SLOT]}).mounts()

    def _read(self) -> list[str]:
        path, problems = self._options.tasks, list[str]()
        for line, text in entries(path):
            try:
                self._add(line, text)
            except (DshError, OSError, RuntimeError, ValueError) as error:
                problems.append(f"{path}:{line}: {error}")
            if len(problems) == MAX_PROBLEMS:
                return [*problems, "The lines after that were not checked."]
        return problems

    def _add(self, line: int, text: str) -> None:
        entry = parse_entry(text, self._options.tasks.parent, self._options.repos)
        task, workspace = entry.task, entry.task.workspace
        if earlier := self.tasks.get(task.id):
            raise ValueError(f"the id {task.id!r} is already used on line {earlier.line}.")
        self._note_places(line, entry)
        settings = json.dumps(entry.settings, sort_keys=True)
        profile, setup, can_hide = self._profile(settings)
        if not can_hide:
            self._unconfined.append(line)
        # No path is part of it, so that a batch can move to another machine and go on.
        commit = workspace.commit if isinstance(workspace, Checkout) else None
        facts = [task.prompt, task.setup, task.verify, commit]
        # A task with neither has the digest that earlier releases gave it.
        guards = [bool(entry.hidden), task.protect] if entry.hidden or task.protect else []
        folder = workspace.path.name if isinstance(workspace, Folder) else None
        self.tasks[task.id] = Planned(
            line,
            digest_of([*facts, settings, profile.model, *guards]),
            bool(task.verify),
            bool(commit),
            profile.model,
            setup,
            entry.tags,
            digest_of([*facts, folder, *guards]),
            entry.hidden,
        )
        pickle.dump((entry, settings), self._spool)

    def _note_places(self, line: int, entry: Entry) -> None:
        out, tasks = self._options.out.resolve(), self._options.tasks.resolve()
        if isinstance(workspace := entry.task.workspace, Checkout):
            self._sources.setdefault(workspace.clone, line)
        elif isinstance(workspace, Folder):
            if out.is_relative_to(workspace.path):
                raise ValueError(
                    "the workspace holds --out, so attempts would read each other's work."
                )
            if (entry.hidden or entry.task.protect) and tasks.is_relative_to(workspace.path):
                raise ValueError("the workspace holds the tasks file, which the agent would read.")
            self._sources.setdefault(workspace.path, line)
            self._folders.add(workspace.path)
        if entry.hidden:
            if out.is_relative_to(entry.hidden) or tasks.is_relative_to(entry.hidden):
                raise ValueError(
                    "hidden: it holds --out or the tasks file. Give it its own folder."
                )
            for place in self._places(entry.hidden):
                self._hidden.setdefault(place, line)

    def _leaks(self) -> list[str]:
        """Any agent of the batch could pass on any task's hidden files."""
        problems = [
            (line, f"hidden: the workspace {copied} holds {place}. Move that out of it.")
            for place, line in self._hidden.items()
            for copied in (place, *place.parents)
            if copied in self._sources
        ]
        problems += [(self._hidden[p], why) for p, why in in_histories(self._hidden, self._folders)]
        if self._hidden and self._unconfined:
            problem = (
                "its agent could read the hidden files, as its profile has no sandbox or gives "
                "full access. Use a sandboxed profile, such as default or ssh, or use protect."
            )
            problems.append((self._unconfined[0], problem))
        return [f"{self._options.tasks}:{n}: {what}" for n, what in sorted(problems)][:MAX_PROBLEMS]

    def _checked_profile(self, settings: str) -> _Checked:
        blueprint = self._blueprint(json.loads(settings))
        if blueprint.model_origin == "shipped":  # Chosen once, so that every attempt has the same.
            route = anyio.run(_default_route, blueprint)
            blueprint = replace(blueprint, profile=blueprint.profile.overridden({"model": route}))
        # Nobody undoes anything in a copy that is thrown away.
        profile = blueprint.profile.without(blueprint.bundle("batch"))
        profile = profile.without(blueprint.bundle("undo"))
        mounts = replace(blueprint, profile=profile).mounts()
        foreign = {mount.plugin.world for mount in mounts} - {None, "local"}
        if foreign and not any(isinstance(mount.config, RemoteConfig) for mount in mounts):
            raise ProfileError(
                f"A batch cannot give each attempt its own workspace in {foreign.pop()}. "
                "Use a local world, SSH or E2B."
            )
        setup = Setup.of(profile, mounts, self._options.shipped_profiles)
        return _Checked(profile, setup, _can_hide(mounts))

    def _blueprint(self, settings: dict[str, object]) -> Blueprint:
        options = self._options
        return Blueprint.load(
            options.profile,
            shipped=options.shipped_profiles,
            model=None if "model" in settings else options.model,
            overrides=dict(map(parse_assignment, options.set)) | settings,
            project=False,
        )


def _can_hide(mounts: list[Mount]) -> bool:
    """As far as the plan shows. Each attempt also tries whether its sandbox really does."""
    policies = [mount for mount in mounts if mount.plugin.provides is SandboxPolicy]
    if not policies or getattr(policies[0].config, "mode", None) == "danger-full-access":
        return False
    return all(
        any(need.key is SandboxPolicy for need in mount.plugin.needs)
        for mount in mounts
        if mount.plugin.provides in (FileSystem, Shell)
    )


async def _default_route(blueprint: Blueprint) -> str:
    async with open_models(blueprint) as harness:
        return harness.model().route
