"""What every `SkillProvider` must do."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import pytest

from dsh_skill import Broken, Skill, SkillProvider


class Shelf(NamedTuple):
    provider: SkillProvider
    put: Callable[[str, str], Awaitable[object]]
    """Stores the text of a SKILL.md under a name, in place of any earlier one."""

    async def skills(self) -> list[tuple[str, str, str]]:
        found = await self.provider.list(None)
        return [(s.name, s.description, s.body) for s in found if isinstance(s, Skill)]


def _text(name: str, body: str, more: str = "") -> str:
    return f"---\nname: {name}\ndescription: About {name}\n{more}---\n{body}\n"


class SkillProviderSuite:
    """Subclass this, and add a fixture `shelf`: a `Shelf` with no skills yet."""

    pytestmark = pytest.mark.anyio

    async def test_lists_skills_as_they_are_now(self, shelf: Shelf) -> None:
        assert await shelf.skills() == []
        await shelf.put("ship", _text("ship", "Old."))
        assert await shelf.skills() == [("ship", "About ship", "Old.")]
        await shelf.put("ship", _text("ship", "Newer, é."))
        assert await shelf.skills() == [("ship", "About ship", "Newer, é.")]

    async def test_a_broken_skill_is_named_and_spares_the_rest(self, shelf: Shelf) -> None:
        await shelf.put("faulty", "---\nname: faulty\n")
        await shelf.put("ship", _text("ship", "Go."))
        found = await shelf.provider.list(None)
        assert ["faulty" in each.location for each in found if isinstance(each, Broken)] == [True]
        assert await shelf.skills() == [("ship", "About ship", "Go.")]

    async def test_keeps_who_may_load_a_skill(self, shelf: Shelf) -> None:
        await shelf.put("mine", _text("mine", "", "disable-model-invocation: true\n"))
        await shelf.put("its", _text("its", "", "user-invocable: false\n"))
        found = await shelf.provider.list(None)
        rights = {s.name: (s.for_model, s.for_user) for s in found if isinstance(s, Skill)}
        assert rights == {"mine": (False, True), "its": (True, False)}
