"""List or revoke the approvals that you chose to keep."""

import json
from argparse import ArgumentParser, Namespace

from dsh_approval_memory._grants import Grant, grants_in
from dsh_command import (
    DONE,
    add_json_option,
    add_profile_options,
    blueprint_from,
    print_json,
    printable,
    run_until_signal,
)
from dsh_kernel import DshError, open_scope
from dsh_launch import Launch
from dsh_storage import Records, Storage


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "revoke"], default="list")
    parser.add_argument("ids", nargs="*", metavar="ID", help='which to revoke, or "all"')
    add_profile_options(parser)
    add_json_option(parser)


def main(options: Namespace) -> int:
    mounts = [m for m in blueprint_from(options).mounts() if m.plugin.provides in (Launch, Storage)]
    if not any(mount.plugin.provides is Storage for mount in mounts):
        message = f'"{options.profile}" keeps no approvals. Name the profile that does: --profile P'
        raise DshError("INVALID_USAGE", message)

    async def run() -> int:
        async with open_scope(*mounts) as scope:
            storage = scope.get(Storage)
            if options.action == "revoke":
                await _revoke(grants_in(storage), options.ids)
            else:
                _show(await grants_in(storage).load(), as_json=options.json)
        return DONE

    return run_until_signal(run)


async def _revoke(grants: Records[Grant], ids: list[str]) -> None:
    if not ids:
        raise DshError("INVALID_USAGE", 'Name the approvals to revoke, or say "all".')
    chosen = list(await grants.load()) if ids == ["all"] else dict.fromkeys(ids)
    if unknown := [each for each in chosen if not await grants.delete(each)]:
        message = f"There is no approval {', '.join(unknown)}. List them: dsh approvals --profile P"
        raise DshError("INVALID_ID", message)
    print(f"Revoked {len(chosen)}.")


def _show(grants: dict[str, Grant], *, as_json: bool) -> None:
    if as_json:
        print_json([{"id": key, **grant.model_dump()} for key, grant in grants.items()])
        return
    # Not a table: that would cut the arguments, and they are what was allowed.
    for key, grant in grants.items():
        print(printable(f"{key}  in {grant.workspace} ({grant.permission or 'no sandbox'})"))
        print(printable(f"  {grant.tool} {json.dumps(grant.arguments, ensure_ascii=False)}"))
    if not grants:
        print("No approval is kept.")
