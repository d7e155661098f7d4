"""Runs Claude Code's hooks, and shows them our tools under Claude Code's names."""

import re
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from pydantic import JsonValue
from typing_extensions import override

from dsh_fs import FileSystem
from dsh_hooks import Dialect, HooksConfig, ToolView, World, serve_hooks
from dsh_kernel import Events, Slot, plugin
from dsh_launch import Launch
from dsh_sandbox import SandboxPolicy
from dsh_session import SessionPersistence
from dsh_shell import Shell
from dsh_tools import Invocation, ToolResult

__all__ = ["ClaudeCodeConfig", "hooks_claude_code"]

_NAMES = {
    "bash": "Bash",
    "pwsh": "PowerShell",
    "read": "Read",
    "read_image": "Read",
    "write": "Write",
    "edit": "Edit",
    "glob": "Glob",
    "grep": "Grep",
    "skill": "Skill",
    "subagent": "Agent",
    "web_fetch": "WebFetch",
    "web_search": "WebSearch",
}
_STAND_INS = {"pwsh": "Bash", "subagent": "Task"}
_RENAMED = {
    "bash": {"timeout_ms": "timeout"},
    "pwsh": {"timeout_ms": "timeout"},
    "grep": {
        "include": "glob",
        "ignore_case": "-i",
        "limit": "head_limit",
        "before": "-B",
        "after": "-A",
        "mode": "output_mode",
    },
    "skill": {"name": "skill"},
}


class ClaudeCodeConfig(HooksConfig):
    plugin_root: Path | None = None
    """`$CLAUDE_PLUGIN_ROOT`, for the hooks file of a Claude Code plugin."""


class ClaudeCode(Dialect):
    def __init__(self, plugin_root: Path | None) -> None:
        self._plugin = {"CLAUDE_PLUGIN_ROOT": str(plugin_root)} if plugin_root else {}

    @override
    def view(self, call: Invocation) -> ToolView:
        if (kind := self.kind(call)) not in _NAMES:
            return ToolView(call.name, call.arguments)
        renamed = _RENAMED.get(call.name, {})
        given = {key: value for key, value in call.arguments.items() if key not in renamed}
        # Last, so that an argument with the product's name cannot stand in for the real one.
        given |= {renamed[key]: value for key, value in call.arguments.items() if key in renamed}
        for key in ("file_path", "path"):
            if isinstance(path := given.get(key), str):
                given[key] = self.absolute(call, path)
        if call.name == "grep" and given.get("output_mode") == "files":
            given["output_mode"] = "files_with_matches"
        if call.name == "web_search" and isinstance(queries := given.pop("queries", None), list):
            given["query"] = "\n".join(map(str, queries))
        return ToolView(_NAMES[kind], given, (call.name,), _STAND_INS.get(kind))

    @override
    def arguments(
        self, call: Invocation, updated: Mapping[str, JsonValue]
    ) -> Mapping[str, JsonValue]:
        ours = {theirs: key for key, theirs in _RENAMED.get(call.name, {}).items()}
        arguments = {ours.get(key, key): value for key, value in updated.items()}
        if call.name == "web_search" and isinstance(query := arguments.pop("query", None), str):
            arguments["queries"] = list(query.splitlines())
        return arguments

    @override
    def response(self, call: Invocation, result: ToolResult) -> JsonValue:
        facts = result.meta or {}
        if call.name in ("bash", "pwsh"):
            interrupted = facts.get("timedOut", False)
            return {**facts, "stdout": result.text, "stderr": "", "interrupted": interrupted}
        if call.name in ("write", "edit"):
            return {
                "filePath": facts.get("file") or self.view(call).input.get("file_path"),
                "success": True,
            }
        return result.text

    @override
    def matcher(self, text: str) -> re.Pattern[str]:
        if re.fullmatch(r"[\w|, -]+", text):
            return re.compile(f"^({'|'.join(re.split(r'[|, ]+', text))})$")
        return re.compile(text)

    @override
    def environment(self, workspace: str) -> Mapping[str, str]:
        return {"CLAUDE_PROJECT_DIR": workspace, **self._plugin}


@plugin
async def hooks_claude_code(
    config: ClaudeCodeConfig,
    slot: Slot,
    events: Events,
    shell: Shell,
    launch: Launch,
    fs: FileSystem | None,
    policies: SandboxPolicy | None,
    logs: SessionPersistence | None,
) -> AsyncIterator[None]:
    world = World(shell, launch, fs, policies, logs)
    async with serve_hooks(config, slot, ClaudeCode(config.plugin_root), world, events):
        yield
