"""Each file of a set-up, read once: what it would add to a profile, and that in words."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dsh_kernel import DshError, decode_text, parse_loose_json
from dsh_profile import Folders, Profile, how_to_add, installed, load_plugin, read_layers
from dsh_secrets import looks_secret

MAX_BYTES = 1 << 20
_RULE_LISTS = ("allow", "ask", "deny")


@dataclass
class Source:
    path: Path
    text: str = ""
    layers: list[tuple[Path, dict[str, Any]]] = field(default_factory=list)
    """Documents to lay over the profile, each with the file that it stands for."""
    effects: list[str] = field(default_factory=list)
    """What they would run or allow."""
    commands: list[str] = field(default_factory=list)
    """Command lines, which may name scripts in the workspace."""
    files: list[Path] = field(default_factory=list)
    """Other files that it would load."""
    unused: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    """Guards and servers that are not used. These are told at each launch."""
    error: str | None = None


def read_source(path: Path, profile: Profile, folders: Folders) -> Source:
    source = Source(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("it is larger than 1 MiB")
        source.text = decode_text(data)
        if path.suffix == ".toml":
            _read_profile(source, profile, folders)
        elif not isinstance(document := parse_loose_json(source.text.strip() or "{}"), dict):
            raise ValueError("it must hold one JSON object")
        elif path.name == ".mcp.json":
            _read_servers(source, document)
        else:
            _read_hooks(source, document, profile)
            _read_rules(source, document)
    except DshError as error:
        source.error = str(error)
    except (OSError, ValueError, RecursionError) as error:
        source.error = f"{path}: {error.strerror if isinstance(error, OSError) else error}."
    return source


def _read_profile(source: Source, profile: Profile, folders: Folders) -> None:
    # It lies over the user's profile, which `extends = "default"` must not put back.
    applied = (
        {path for path, _ in read_layers(profile.path, folders)}
        if profile.path.is_file()
        else set()
    )
    applied |= {path for path, _ in read_layers(folders.shipped / "default.toml", folders)}
    for path, document in read_layers(source.path, folders):
        if path in applied:
            continue
        document.pop("description", None)
        source.layers.append((path, document))
        source.files.append(path)
        for slot, table in document.items():
            if not isinstance(table, dict):
                source.effects.append(f"sets {slot} = {_shown(table)}")
                continue
            runs = "runs code outside the sandbox: " if _runs_code(table) else "sets "
            settings = ", ".join(
                f"{k} = {_shown(v)}" for k, v in _without_literal_secrets(table).items()
            )
            source.effects.append(f"{runs}[{slot}] {settings}".strip())
            named = (re.sub(r":\w+$", "", str(table[k])) for k in ("use", "file") if k in table)
            source.files += [path.parent / each for each in named]
            source.commands.append(_command_of(table))


def _runs_code(table: Mapping[str, Any]) -> bool:
    return "command" in table or ".py" in str(table.get("use"))


def _read_servers(source: Source, document: Mapping[str, Any]) -> None:
    servers = document.get("mcpServers", document.get("servers", {}))
    if not (isinstance(servers, dict) and all(isinstance(s, dict) for s in servers.values())):
        raise ValueError('"mcpServers" must hold one object for each server')
    if servers and "mcp-file" not in installed("dsh.plugins"):
        source.missed.append(f"its servers. {how_to_add('dsh.plugins', ['mcp-file'])}")
        return
    for name, server in servers.items():
        source.commands.append(command := _command_of(server))
        where = (
            f"runs {command} outside the sandbox" if command else f"connects to {server.get('url')}"
        )
        more = {key: server[key] for key in ("cwd", "env", "headers") if server.get(key)}
        given = f", with {_shown(_without_literal_secrets(more))}" if more else ""
        source.effects.append(f'the server "{name}" {where}{given}')
    if servers:
        slot = {"use": "mcp-file", "file": str(source.path), "text": source.text}
        source.layers.append((source.path, {"project-mcp": slot}))


def _read_hooks(source: Source, document: Mapping[str, Any], profile: Profile) -> None:
    known = ("hooks", "permissions", "$schema", "disableAllHooks")
    source.unused += [f'"{key}"' for key in document if key not in known]
    if not (hooks := document.get("hooks")) or document.get("disableAllHooks"):
        return
    if "shell" not in profile.slots:
        source.missed.append("its hooks, as the profile has no shell")
        return
    for event, matcher, hook in _hooks_in(hooks):
        source.commands.append(command := _command_of(hook))
        when = f"{event} of {matcher}" if matcher else event
        source.effects.append(f"at {when}, a hook runs {command or 'nothing that dsh has'}")
    slot = {"use": "hooks-claude-code", "file": str(source.path), "text": source.text}
    source.layers.append((source.path, {f"project-{source.path.stem.replace('.', '-')}": slot}))


def _hooks_in(hooks: Any) -> Iterator[tuple[str, object, Mapping[str, Any]]]:
    try:
        for event, groups in hooks.items():
            for group in groups:
                yield from ((event, group.get("matcher"), {**hook}) for hook in group["hooks"])
    except (AttributeError, KeyError, TypeError):
        raise ValueError('each event in "hooks" needs a list of objects with "hooks"') from None


def _read_rules(source: Source, document: Mapping[str, Any]) -> None:
    permissions = document.get("permissions") or {}
    if not (
        isinstance(permissions, dict)
        and all(isinstance(permissions.get(k, []), list) for k in _RULE_LISTS)
    ):
        raise ValueError('"permissions" must hold the lists "allow", "ask" and "deny"')
    source.unused += [f'"permissions.{key}"' for key in permissions if key not in _RULE_LISTS]
    usable: dict[str, list[str]] = {}
    for kind in _RULE_LISTS:
        for rule in permissions.get(kind, ()):
            if _is_a_rule(kind, rule):
                usable.setdefault(kind, []).append(rule)
            else:
                left_out = source.unused if kind == "allow" else source.missed
                left_out.append(f"the {kind} rule {_shown(rule)}, which dsh cannot read")
    verbs = {"allow": "allows, inside the sandbox,", "ask": "asks about", "deny": "denies"}
    source.effects += [f"{verbs[kind]} {', '.join(rules)}" for kind, rules in usable.items()]
    if usable:
        source.layers.append((source.path, {"rules": usable}))


def _is_a_rule(kind: str, rule: object) -> bool:
    settings = load_plugin("rules", Path()).config
    try:
        return settings is not None and bool(settings.model_validate({kind: [rule]}))
    except ValueError:
        return False


def _command_of(table: Mapping[str, Any]) -> str:
    words = table.get("args") if isinstance(table.get("args"), list) else []
    return f"{table.get('command') or ''} {shlex.join(map(str, words or ()))}".strip()


def _without_literal_secrets(settings: Mapping[str, Any]) -> dict[str, object]:
    """A `${NAME}` stays in sight: it says which of the user's secrets the server would get."""
    return {
        key: _without_literal_secrets(value)
        if isinstance(value, dict)
        else "(hidden)"
        if looks_secret(key) and re.fullmatch(r"(Bearer )?[\w.=-]+", str(value))
        else value
        for key, value in settings.items()
    }


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
