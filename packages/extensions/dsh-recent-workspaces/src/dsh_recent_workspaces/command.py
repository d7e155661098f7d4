"""List the workspaces where you last started or resumed a session."""

from argparse import ArgumentParser, Namespace

import anyio

from dsh_command import (
    DONE,
    add_json_option,
    add_profile_options,
    blueprint_from,
    print_json,
    print_table,
)
from dsh_kernel import Mount, open_scope
from dsh_launch import Launch
from dsh_recent_workspaces import Visit, recent_visits
from dsh_storage import Storage


def add_arguments(parser: ArgumentParser) -> None:
    add_profile_options(parser)
    add_json_option(parser)


def main(options: Namespace) -> int:
    visits = anyio.run(_visits, blueprint_from(options).mounts())
    if options.json:
        print_json([visit.model_dump(mode="json") for visit in visits])
    else:
        rows = [[f"{v.time.astimezone():%F %R}", v.session_id, v.workspace] for v in visits]
        print_table(["WHEN", "SESSION", "WORKSPACE"], rows)
    return DONE


async def _visits(mounts: list[Mount]) -> list[Visit]:
    async with open_scope(*(m for m in mounts if m.plugin.provides in (Launch, Storage))) as scope:
        return await recent_visits(scope.get(Storage))
