"""List profiles, show one's effective settings with their origins, or check one."""

import json
import re
from argparse import ArgumentParser, Namespace

from dsh_cli._review import review_plan
from dsh_command import (
    DONE,
    add_json_option,
    add_profile_options,
    blueprint_from,
    note,
    print_json,
    print_table,
    printable,
)
from dsh_kernel import Mount
from dsh_profile import Folders, ProfileError, Setting, load_profile, plain, values_of
from dsh_runtime import Blueprint, dsh_home
from dsh_secrets import redact_settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["list", "show", "check"])
    parser.add_argument("name", nargs="?", metavar="PROFILE", help="the same as --profile")
    add_profile_options(parser)
    add_json_option(parser)


def main(options: Namespace) -> int:
    options.profile = options.name or options.profile
    if options.action == "list":
        _list(options)
        return DONE
    blueprint = blueprint_from(options)
    (_show if options.action == "show" else _check)(blueprint, blueprint.mounts(), options.json)
    return DONE


def _list(options: Namespace) -> None:
    folders = Folders(dsh_home() / "profiles", options.shipped_profiles)
    rows = []
    for name, path in folders.named().items():
        try:
            description = load_profile(name, folders).description
        except ProfileError as error:
            description = f"BROKEN: {error}"
        rows.append({"name": name, "description": description, "path": str(path)})
    if options.json:
        print_json(rows)
    else:
        print_table(["PROFILE", "DESCRIPTION"], [[row["name"], row["description"]] for row in rows])


def _check(blueprint: Blueprint, mounts: list[Mount], as_json: bool) -> None:
    warnings = [f"{finding.detail} {finding.remedy}" for finding in review_plan(mounts)]
    order = [mount.slot for mount in mounts if mount.slot in blueprint.profile.slots]
    if as_json:
        print_json({"path": blueprint.profile.path, "order": order, "warnings": warnings})
        return
    for warning in warnings:
        note(f"warning: {warning}", "yellow")
    print(f"{blueprint.profile.path} is valid: {len(order)} plugins.")


def _show(blueprint: Blueprint, mounts: list[Mount], as_json: bool) -> None:
    profile = blueprint.profile
    configs = {mount.slot: mount.config for mount in mounts}
    top = {key: _entry(key, setting) for key, setting in profile.top.items()}
    slots: dict[str, dict[str, dict[str, object]]] = {}
    for slot, settings in profile.slots.items():
        entries = {k: _entry(k, s) for k, s in settings.items() if k in ("use", "enabled")}
        for key, value in values_of(configs.get(slot)).items():
            origin = settings[key].origin if key in settings else "default"
            entries[key] = {"value": redact_settings(key, value), "origin": origin}
        slots[slot] = entries
    if as_json:
        print_json(top | {"slots": slots})
        return
    for heading, entries in {"": top, **{f"\n[{slot}]": slots[slot] for slot in slots}}.items():
        lines = [heading] if heading else []
        lines += [
            f"{_assignment(key, e['value']):<50}  # {e['origin']}" for key, e in entries.items()
        ]
        print(printable("\n".join(lines)))


def _entry(key: str, setting: Setting) -> dict[str, object]:
    return {"value": redact_settings(key, plain(setting.value)), "origin": setting.origin}


def _assignment(key: str, value: object) -> str:
    return f"# {key} is not set" if value is None else f"{key} = {_toml(value)}"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        members = [f"{_toml_key(k)} = {_toml(v)}" for k, v in value.items() if v is not None]
        return f"{{ {', '.join(members)} }}" if members else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key)
