"""List the skills and Markdown commands, with any that are broken or shadowed."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import NamedTuple

from dsh_command import (
    DONE,
    add_json_option,
    add_profile_options,
    blueprint_from,
    note,
    one_line,
    print_json,
    print_table,
    run_until_signal,
)
from dsh_kernel import DshError
from dsh_runtime import open_harness
from dsh_skill import Catalog, Skills


class _Row(NamedTuple):
    name: str | None
    status: str
    location: str
    detail: str


def add_arguments(parser: ArgumentParser) -> None:
    add_profile_options(parser)
    add_json_option(parser)


def main(options: Namespace) -> int:
    async def show() -> int:
        async with open_harness(blueprint_from(options), on_notice=note) as harness:
            if not (skills := harness.scope.find(Skills)):
                remedy = 'Choose one that extends "bundles/skills.toml".'
                raise DshError("NO_PROVIDER", f"This profile has no skills. {remedy}")
            rows = list(_rows(await skills.catalog()))
        if options.json:
            print_json([row._asdict() for row in rows])
        elif rows:
            cells = [[r.name or "", r.status, r.location, one_line(r.detail, 160)] for r in rows]
            print_table(["NAME", "STATUS", "FROM", "DETAIL"], cells)
        else:
            note("There are no skills. Write one at .agents/skills/NAME/SKILL.md.")
        return DONE

    return run_until_signal(show)


def _rows(catalog: Catalog) -> Iterator[_Row]:
    for skill in catalog.skills.values():
        status = "ok" if skill.for_model else "user-only" if skill.for_user else "off"
        status = "command" if skill.command and skill.for_user else status
        yield _Row(skill.name, status, skill.location, skill.description)
    for skill in catalog.shadowed:
        winner = catalog.skills[skill.name].location
        yield _Row(skill.name, "shadowed", skill.location, f"by {winner}")
    for broken in catalog.broken:
        yield _Row(None, "broken", broken.location, broken.reason)
