"""Each file of a set-up, read once: what it would add to a profile, and that in words."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dsh_kernel import Config, DshError, decode_text, parse_loose_json
from dsh_profile import Folders, Profile, how_to_add, installed, load_plugin, read_layers
from dsh_secrets import looks_secret, redact_urls

MAX_BYTES = 1 << 20
_RULE_LISTS = ("allow", "ask", "deny")
_KNOWN_SETTINGS = ("hooks", "permissions", "$schema", "disableAllHooks", "disabledMcpjsonServers")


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


def read_sources(paths: Sequence[Path], profile: Profile, folders: Folders) -> list[Source]:
    sources = [Source(path) for path in paths]
    documents: dict[Path, dict[str, Any]] = {}
    for source in sources:
        with _recording_errors(source):
            source.text = _text_of(source.path)
            if source.path.suffix == ".toml":
                _read_profile(source, profile, folders)
            else:
                documents[source.path] = _object_in(source.text)
    # A person's own settings file switches off what the shared files would start.
    settings = [each for path, each in documents.items() if path.name != ".mcp.json"]
    switches = [each["disableAllHooks"] for each in settings if "disableAllHooks" in each]
    lists = (each.get("disabledMcpjsonServers") for each in settings)
    disabled = [name for names in lists if isinstance(names, list) for name in names]
    for source in (each for each in sources if each.path in documents):
        with _recording_errors(source):
            document = documents[source.path]
            if source.path.name == ".mcp.json":
                _read_servers(source, document, disabled)
                continue
            source.unused += [f'"{key}"' for key in document if key not in _KNOWN_SETTINGS]
            if not any(switches[-1:]):
                _read_hooks(source, document, profile)
            _read_rules(source, document)
    return sources


@contextmanager
def _recording_errors(source: Source, path: Path | None = None) -> Iterator[None]:
    try:
        yield
    except DshError as error:
        source.error = str(error)
    except (OSError, ValueError, RecursionError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        source.error = f"{path or source.path}: {reason}."


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError("it is larger than 1 MiB")
    return decode_text(data)


def _object_in(text: str) -> dict[str, Any]:
    if not isinstance(document := parse_loose_json(text.strip() or "{}"), dict):
        raise ValueError("it must hold one JSON object")
    return document


def _read_profile(source: Source, profile: Profile, folders: Folders) -> None:
    # It lies over the user's profile, which `extends = "default"` must not put back.
    beneath = (each for each in (profile.path, folders.shipped / "default.toml") if each.is_file())
    applied = {path for each in beneath for path, _ in read_layers(each, folders)}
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
            source.commands.append(_with_folder(table))
            if "file" in table:
                plugin = str(table.get("use", slot)).removeprefix("dsh-")
                _describe_file(source, plugin, path.parent / os.path.expanduser(str(table["file"])))


def _runs_code(table: Mapping[str, Any]) -> bool:
    return "command" in table or ".py" in str(table.get("use"))


def _describe_file(source: Source, plugin: str, path: Path) -> None:
    """A slot may name a file of servers or of hooks, and those are what would run."""
    if (plugin == "mcp-file" or plugin.startswith("hooks-")) and os.path.isfile(path):
        with _recording_errors(source, path):
            document = _object_in(_text_of(path))
            _describe_servers(source, _servers_in(document))
            _describe_hooks(source, document.get("hooks") or {})


def _read_servers(source: Source, document: Mapping[str, Any], disabled: Sequence[object]) -> None:
    every = _servers_in(document)
    if not (servers := {name: server for name, server in every.items() if name not in disabled}):
        return
    if "mcp-file" not in installed("dsh.plugins"):
        source.missed.append(f"its servers. {how_to_add('dsh.plugins', ['mcp-file'])}")
        return
    _describe_servers(source, servers)
    slot = {"use": "mcp-file", "file": str(source.path), "text": source.text, "servers": [*servers]}
    source.layers.append((source.path, {"project-mcp": slot}))


def _servers_in(document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    servers = document.get("mcpServers", document.get("servers", {}))
    if not (isinstance(servers, dict) and all(isinstance(s, dict) for s in servers.values())):
        raise ValueError('"mcpServers" must hold one object for each server')
    return servers


def _describe_servers(source: Source, servers: Mapping[str, Mapping[str, Any]]) -> None:
    for name, server in servers.items():
        command, url = _command_of(server), str(server.get("url"))
        source.commands.append(_with_folder(server))
        shown = url if "${" in url else redact_urls(url)
        where = f"runs {command} outside the sandbox" if command else f"connects to {shown}"
        more = {key: server[key] for key in ("cwd", "env", "headers") if server.get(key)}
        given = f", with {_shown(_without_literal_secrets(more))}" if more else ""
        source.effects.append(f'the server "{name}" {where}{given}')


def _read_hooks(source: Source, document: Mapping[str, Any], profile: Profile) -> None:
    if not (hooks := document.get("hooks")):
        return
    if "shell" not in profile.slots:
        source.missed.append("its hooks, as the profile has no shell")
        return
    _describe_hooks(source, hooks)
    slot = {"use": "hooks-claude-code", "file": str(source.path), "text": source.text}
    source.layers.append((source.path, {f"project-{source.path.stem.replace('.', '-')}": slot}))


def _describe_hooks(source: Source, hooks: Any) -> None:
    for event, matcher, hook in _hooks_in(hooks):
        source.commands.append(command := _command_of(hook))
        when = f"{event} of {matcher}" if matcher else event
        source.effects.append(f"at {when}, a hook runs {command or 'nothing that dsh has'}")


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
    listed = [(kind, rule) for kind in _RULE_LISTS for rule in permissions.get(kind, ())]
    settings = load_plugin("rules", Path()).config if listed else None
    for kind, rule in listed:
        if settings and _is_a_rule(settings, kind, rule):
            usable.setdefault(kind, []).append(rule)
        else:
            left_out = source.unused if kind == "allow" else source.missed
            left_out.append(f"the {kind} rule {_shown(rule)}, which dsh cannot read")
    verbs = {"allow": "allows, inside the sandbox,", "ask": "asks about", "deny": "denies"}
    source.effects += [f"{verbs[kind]} {', '.join(rules)}" for kind, rules in usable.items()]
    if usable:
        source.layers.append((source.path, {"rules": usable}))


def _is_a_rule(settings: type[Config], kind: str, rule: object) -> bool:
    try:
        return bool(settings.model_validate({kind: [rule]}))
    except ValueError:
        return False


def _command_of(table: Mapping[str, Any]) -> str:
    words = table.get("args") if isinstance(table.get("args"), list) else []
    return f"{table.get('command') or ''} {shlex.join(map(str, words or ()))}".strip()


def _with_folder(table: Mapping[str, Any]) -> str:
    command, folder = _command_of(table), table.get("cwd")
    return f"cd {shlex.quote(str(folder))}; {command}" if command and folder else command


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
