"""Runs Codex's hooks, and shows them our tools as Codex's."""

from collections.abc import AsyncIterator, Mapping

from pydantic import JsonValue
from typing_extensions import override

from dsh_agent import Agent
from dsh_fs import FileSystem
from dsh_hooks import Dialect, HooksConfig, ToolView, World, serve_hooks
from dsh_kernel import Events, Slot, plugin
from dsh_launch import Launch
from dsh_sandbox import SandboxPolicy
from dsh_session import POSITION, SessionPersistence
from dsh_shell import Shell
from dsh_tools import Invocation

__all__ = ["HooksConfig", "hooks_codex"]


class Codex(Dialect):
    block_replaces_result = True
    shared_tools = ("apply_patch",)

    @override
    def view(self, call: Invocation) -> ToolView:
        match self.kind(call):
            case "bash" | "pwsh":
                return ToolView("Bash", {"command": call.arguments.get("command")}, (call.name,))
            case "write" | "edit":
                patch = self._as_patch(call)
                return ToolView("apply_patch", {"command": patch}, ("Edit", "Write", call.name))
            case "apply_patch":
                return ToolView(
                    call.name, {"command": call.arguments.get("input")}, ("Edit", "Write")
                )
            case "subagent":
                return ToolView("spawn_agent", call.arguments, ("Agent", call.name))
            case "read":
                return ToolView(call.name, call.arguments, ("Read",))
        return ToolView(call.name, call.arguments)

    @override
    def arguments(
        self, call: Invocation, updated: Mapping[str, JsonValue]
    ) -> Mapping[str, JsonValue] | None:
        if call.name == "apply_patch":
            return {**call.arguments, "input": updated.get("command")}
        if call.name in ("write", "edit"):
            return call.arguments if updated == self.view(call).input else None
        return {**call.arguments, **updated} if call.name in ("bash", "pwsh") else updated

    @override
    def fields(self, agent: Agent) -> Mapping[str, JsonValue]:
        turn = agent.session.project(POSITION).turn
        return {"model": agent.options.model.model, "turn_id": str(turn)}

    def _as_patch(self, call: Invocation) -> str:
        def marked(sign: str, key: str) -> list[str]:
            return [sign + line for line in str(call.arguments.get(key, "")).splitlines()]

        path = self.absolute(call, str(call.arguments.get("file_path", "")))
        if call.name == "write":
            lines = [f"*** Add File: {path}", *marked("+", "content")]
        else:
            changes = [*marked("-", "old_string"), *marked("+", "new_string")]
            lines = [f"*** Update File: {path}", "@@", *changes]
        return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


@plugin
async def hooks_codex(
    config: HooksConfig,
    slot: Slot,
    events: Events,
    shell: Shell,
    launch: Launch,
    fs: FileSystem | None,
    policies: SandboxPolicy | None,
    logs: SessionPersistence | None,
) -> AsyncIterator[None]:
    world = World(shell, launch, fs, policies, logs)
    async with serve_hooks(config, slot, Codex(), world, events):
        yield
