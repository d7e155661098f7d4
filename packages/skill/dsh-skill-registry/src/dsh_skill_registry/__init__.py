"""Merges the skills of every provider into one catalog."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager

import anyio
from typing_extensions import override

from dsh_kernel import Registry, describe, provider
from dsh_session import Session
from dsh_skill import Broken, Catalog, Skill, SkillProvider, Skills

__all__ = ["skill_registry"]

_PATIENCE_SECONDS = 30


class _Source:
    def __init__(self, name: str, skills: SkillProvider) -> None:
        self._name = name
        self._skills = skills
        self._last: dict[str | None, Sequence[Skill | Broken]] = {}

    async def list(self, session: Session | None) -> Sequence[Skill | Broken]:
        cwd, reason = session.cwd if session else None, f"no answer in {_PATIENCE_SECONDS} s"
        with anyio.move_on_after(_PATIENCE_SECONDS):
            try:
                self._last[cwd] = await self._skills.list(session)
                return self._last[cwd]
            except Exception as error:
                reason = describe(error)
        return [*self._last.get(cwd, ()), Broken(f"[{self._name}]", reason)]


class SkillRegistry(Skills):
    def __init__(self, outer: tuple[Registry[_Source], ...] = ()) -> None:
        self._layers = (Registry[_Source]("DUPLICATE_PROVIDER"), *outer)

    @override
    def layer(self) -> "SkillRegistry":
        return SkillRegistry(self._layers)

    @override
    @contextmanager
    def register(self, name: str, provider: SkillProvider) -> Iterator[None]:
        with self._layers[0].add(name, _Source(name, provider)):
            yield

    @override
    async def catalog(self, session: Session | None = None) -> Catalog:
        winners: dict[str, Skill] = {}
        shadowed, broken = [], []
        for layer in self._layers:
            found = [each for source in list(layer.values()) for each in await source.list(session)]
            broken += [each for each in found if isinstance(each, Broken)]
            skills = (each for each in found if isinstance(each, Skill))
            for skill in sorted(skills, key=lambda each: each.rank):
                winner = winners.setdefault(skill.name, skill)
                # With the home as the workspace, one file is found twice.
                is_one_file = skill.location and skill.location == winner.location
                if winner is not skill and not is_one_file:
                    shadowed.append(skill)
        return Catalog(dict(sorted(winners.items())), shadowed, broken)


@provider(Skills)
async def skill_registry() -> AsyncIterator[Skills]:
    yield SkillRegistry()
