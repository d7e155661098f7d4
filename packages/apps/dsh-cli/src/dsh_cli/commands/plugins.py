"""List the installed plugins by seam. Installing one never activates it: a profile does."""

import sys
from argparse import ArgumentParser, Namespace

from dsh_command import DONE, add_json_option, print_json, print_table
from dsh_kernel import Plugin
from dsh_launch import Launch
from dsh_profile import ProfileError, installed, installed_plugins


def add_arguments(parser: ArgumentParser) -> None:
    add_json_option(parser)


def main(options: Namespace) -> int:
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
