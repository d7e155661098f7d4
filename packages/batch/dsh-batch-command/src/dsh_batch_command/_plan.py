"""A tasks file, checked as a whole. Tasks wait on disk, so that their number costs no memory."""

import hashlib
import json
import pickle
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import IO, NamedTuple

import anyio

from dsh_batch import Checkout, Folder, Task
from dsh_batch_command._entries import entries
from dsh_batch_command._tasks import parse_entry
from dsh_kernel import DshError, Mount
from dsh_profile import Profile, ProfileError, parse_assignment
from dsh_remote import RemoteConfig
from dsh_runtime import Blueprint, open_models

MAX_PROBLEMS = 20
_SLOT = "batch"


class Planned(NamedTuple):
    line: int
    digest: str
    """Changes with the task or its model, so that a resumed batch never mixes two versions."""
    is_verified: bool
    is_instance: bool


class Plan:
    def __init__(self, options: Namespace, spool: IO[bytes]) -> None:
        self._options = options
        self._spool = spool
        self._profile = lru_cache(32)(self._checked_profile)
        self.tasks: dict[str, Planned] = {}
        self._profile("{}")
        try:
            problems = self._read()
        except (OSError, UnicodeError) as error:
            problems = [f"{options.tasks} cannot be read: {error}"]
        if problems or not self.tasks:
            raise DshError("INVALID_TASKS", "\n".join(problems) or f"{options.tasks} has no tasks.")

    def __iter__(self) -> Iterator[tuple[Task, Profile]]:
        self._spool.seek(0)
        for _ in self.tasks:
            task, settings = pickle.load(self._spool)
            yield task, self._profile(settings)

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
        options = self._options
        task, overrides = parse_entry(text, options.tasks.parent, options.repos)
        if earlier := self.tasks.get(task.id):
            raise ValueError(f"the id {task.id!r} is already used on line {earlier.line}.")
        workspace = task.workspace
        if isinstance(workspace, Folder) and options.out.resolve().is_relative_to(workspace.path):
            raise ValueError("the workspace holds --out, so attempts would read each other's work.")
        settings = json.dumps(overrides, sort_keys=True)
        # No path is part of it, so that a batch can move to another machine and go on.
        commit = workspace.commit if isinstance(workspace, Checkout) else None
        facts = [task.prompt, task.setup, task.verify, commit, settings]
        digest = hashlib.sha256(json.dumps([*facts, self._profile(settings).model]).encode())
        self.tasks[task.id] = Planned(
            line, digest.hexdigest()[:12], bool(task.verify), bool(commit)
        )
        pickle.dump((task, settings), self._spool)

    def _checked_profile(self, settings: str) -> Profile:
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
        return profile

    def _blueprint(self, settings: dict[str, object]) -> Blueprint:
        options = self._options
        return Blueprint.load(
            options.profile,
            shipped=options.shipped_profiles,
            model=None if "model" in settings else options.model,
            overrides=dict(map(parse_assignment, options.set)) | settings,
            project=False,
        )


async def _default_route(blueprint: Blueprint) -> str:
    async with open_models(blueprint) as harness:
        return harness.model().route
