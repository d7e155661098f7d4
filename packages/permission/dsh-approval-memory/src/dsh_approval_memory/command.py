"""List or revoke the approvals that you chose to keep."""

import json
from argparse import ArgumentParser, Namespace

from dsh_approval_memory import ApprovalMemoryConfig
from dsh_approval_memory._grants import Grant, grants_in
from dsh_command import (
    DONE,
    add_json_option,
    add_profile_options,
    print_json,
    printable,
    run_until_signal,
    service_from,
    settings_from,
)
from dsh_kernel import DshError
from dsh_storage import Records, Storage


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "revoke"], default="list")
    parser.add_argument("ids", nargs="*", metavar="ID", help='which to revoke, or "all"')
    add_profile_options(parser)
    add_json_option(parser)


def main(options: Namespace) -> int:
    async def run() -> int:
        async with service_from(options, Storage, slot="storage") as storage:
            backend = settings_from(options, ApprovalMemoryConfig).backend
            grants = grants_in(storage.backend(backend))
            if options.action == "revoke":
                await _revoke(grants, options.ids)
            else:
                _show(await grants.load(), as_json=options.json)
        return DONE

    return run_until_signal(run)


async def _revoke(grants: Records[Grant], ids: list[str]) -> None:
    if not ids:
        raise DshError("INVALID_USAGE", 'Name the approvals to revoke, or say "all".')
    chosen = list(await grants.load()) if ids == ["all"] else dict.fromkeys(ids)
    if unknown := [each for each in chosen if not await grants.delete(each)]:
        message = f"There is no approval {', '.join(unknown)}. List them: dsh approvals"
        raise DshError("INVALID_ID", message)
    print(f"Revoked {len(chosen)}.")


def _show(grants: dict[str, Grant], *, as_json: bool) -> None:
    if as_json:
        print_json([{"id": key, **grant.model_dump()} for key, grant in grants.items()])
        return
    # Not a table: that would cut the arguments, and they are what was allowed.
    for key, grant in grants.items():
        print(printable(f"{key}  {_where(grant)}"))
        what = f"{grant.tool}({grant.prefix} *) with" if grant.prefix else grant.tool
        print(printable(f"  {what} {json.dumps(grant.arguments, ensure_ascii=False)}"))
        if grant.cause:
            print(printable(f"  in answer to: {grant.cause}"))
    if not grants:
        print("No approval is kept.")


def _where(grant: Grant) -> str:
    if grant.workspace is None:
        return "in every project"
    machine = f" on {grant.machine}" if grant.machine else ""
    mode = "any mode" if grant.portable else grant.permission or "no sandbox"
    return f"in {grant.workspace}{machine} ({mode})"
