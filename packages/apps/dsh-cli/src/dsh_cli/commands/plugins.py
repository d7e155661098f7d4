"""List, add or remove plugins and extras. Installing one never activates it: a profile does."""

import sys
from argparse import ArgumentParser, Namespace

from dsh_command import DONE, add_json_option, print_json, print_table
from dsh_kernel import DshError, Plugin
from dsh_launch import Launch
from dsh_profile import ProfileError, installed, installed_plugins


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=["list", "add", "remove"], help="`list` if it is left out"
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="an extra, a plugin that dsh ships, a folder, a wheel, a git URL or PACKAGE==VERSION",
    )
    add_json_option(parser)


def main(options: Namespace) -> int:
    if options.action in ("add", "remove"):
        if options.json or not options.names:
            usage = f"Use: dsh plugins {options.action} NAME [NAME ...]. It takes no --json."
            raise DshError("INVALID_ARGS", usage)
        from dsh_cli._installing import change

        change(options.action, options.names)
        return DONE
    if options.names:
        raise DshError("INVALID_ARGS", "`dsh plugins list` takes no names.")
    rows = [_row(name, plugin) for name, plugin in installed_plugins().items()]
    rows.sort(key=lambda row: (row["seam"], row["role"] != "provider"))
    if options.json:
        print_json(rows)
    else:
        columns = ["seam", "name", "role", "summary"]
        print_table([c.upper() for c in columns], [[row[c] for c in columns] for row in rows])
    return DONE


def _row(name: str, plugin: Plugin | ProfileError) -> dict[str, str]:
    entry = installed("dsh.plugins")[name]
    row = {"name": name, "distribution": entry.distribution}
    if isinstance(plugin, ProfileError):
        return row | {"seam": "-", "role": "broken", "summary": str(plugin)}
    needs = [need.key for need in plugin.needs if need.key is not Launch]
    key = plugin.yields or next(iter(needs), None)
    module = sys.modules[entry.target.partition(":")[0]]
    return row | {
        "seam": key.__name__ if key else "-",
        "role": "provider" if plugin.provides else "wrapper" if plugin.wraps else "consumer",
        "summary": (module.__doc__ or "").partition("\n")[0],
    }
