"""List the workspaces where you last started or resumed a session."""

from argparse import ArgumentParser, Namespace

import anyio

from dsh_command import (
    DONE,
    add_json_option,
    add_profile_options,
    print_json,
    print_table,
    service_from,
    settings_from,
)
from dsh_recent_workspaces import RecentConfig, Visit, recent_visits
from dsh_storage import Storage


def add_arguments(parser: ArgumentParser) -> None:
    add_profile_options(parser)
    add_json_option(parser)


def main(options: Namespace) -> int:
    visits = anyio.run(_visits, options)
    if options.json:
        print_json([visit.model_dump(mode="json") for visit in visits])
    else:
        rows = [[f"{v.time.astimezone():%F %R}", v.session_id, v.workspace] for v in visits]
        print_table(["WHEN", "SESSION", "WORKSPACE"], rows)
    return DONE


async def _visits(options: Namespace) -> list[Visit]:
    async with service_from(options, Storage, slot="storage") as storage:
        return await recent_visits(storage.backend(settings_from(options, RecentConfig).backend))
