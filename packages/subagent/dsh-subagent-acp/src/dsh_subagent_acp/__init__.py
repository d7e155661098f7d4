"""Subagents that speak the Agent Client Protocol."""

from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import Literal

from pydantic import JsonValue
from typing_extensions import override

from dsh_jsonrpc import Peer, RpcError
from dsh_kernel import DshError, Events, Slot, plugin
from dsh_sandbox import Sandbox, SandboxPolicy
from dsh_subagent import Result, StopReason, Subagents
from dsh_subagent_external import Program, ProgramConfig, Run, World, offer, unexpected, usage_of
from dsh_subprocess import Subprocess

__all__ = ["AcpConfig", "subagent_acp"]

_VERSION = 1
_MAX_OUTPUT_CHARACTERS = 200_000
_STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "completed",
    "max_tokens": "max-tokens",
    "refusal": "refusal",
    "cancelled": "aborted",
}


class AcpConfig(ProgramConfig):
    permissions: Literal["reject", "allow"] = "reject"
    """The answer whenever the agent asks. The sandbox binds it either way."""


class AcpAgent(Program):
    def __init__(self, slot: str, config: AcpConfig, world: World) -> None:
        super().__init__(slot, config, world)
        self._choice = f"{config.permissions}_once"

    @override
    def environment(self, run: Run) -> Mapping[str, str]:
        return {"XDG_CONFIG_HOME": f"{run.home}/config"}

    @override
    async def converse(self, run: Run) -> Result:
        async with run.connect(partial(_hear, run), self._answer) as peer:
            session_id = await _open_session(run, peer)
            # The agent takes a leading slash for its user's command, and a model wrote this.
            text = " " * run.task.prompt.startswith("/") + run.task.prompt
            prompt: JsonValue = [{"type": "text", "text": text}]
            reply = await peer.request(
                "session/prompt", {"sessionId": session_id, "prompt": prompt}
            )
        if not (isinstance(reply, dict) and isinstance(reason := reply.get("stopReason"), str)):
            raise unexpected("session/prompt", reply)
        run.output = run.output.strip()
        run.usage = usage_of(
            reply.get("usage"),
            input_tokens="inputTokens",
            output_tokens="outputTokens",
            cache_read_tokens="cachedReadTokens",
            cache_write_tokens="cachedWriteTokens",
        )
        if reason in _STOP_REASONS:
            return run.result(_STOP_REASONS[reason])
        return run.result("error", f"It stopped with {reason}.")

    async def _answer(self, method: str, params: JsonValue) -> JsonValue:
        if method != "session/request_permission":
            raise RpcError.no_method(method)
        options = params.get("options") if isinstance(params, dict) else None
        for option in options if isinstance(options, list) else ():
            # Never "always", which an agent may store beyond this task.
            if isinstance(option, dict) and option.get("kind") == self._choice:
                return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
        return {"outcome": {"outcome": "cancelled"}}


async def _open_session(run: Run, peer: Peer) -> str:
    hello = await peer.request(
        "initialize", {"protocolVersion": _VERSION, "clientCapabilities": {}}
    )
    if not isinstance(hello, dict):
        raise unexpected("initialize", hello)
    if (version := hello.get("protocolVersion")) != _VERSION:
        raise DshError("BAD_REPLY", f"It speaks version {version} of ACP, and dsh {_VERSION}.")
    match session := await peer.request("session/new", {"cwd": run.cwd, "mcpServers": []}):
        case {"sessionId": str(session_id)}:
            run.started()
            return session_id
        case _:
            raise unexpected("session/new", session)


async def _hear(run: Run, method: str, params: JsonValue) -> None:
    match params if method == "session/update" else None:
        case {"update": {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}}:
            run.output = (run.output + text)[-_MAX_OUTPUT_CHARACTERS:]
        case {"update": {"sessionUpdate": "tool_call"}} if run.output[-1:].strip():
            run.output += "\n\n"


@plugin
async def subagent_acp(
    config: AcpConfig,
    subagents: Subagents,
    processes: Subprocess,
    sandbox: Sandbox | None,
    policy: SandboxPolicy | None,
    events: Events,
    slot: Slot,
) -> AsyncIterator[None]:
    with offer(AcpAgent(slot, config, World(processes, sandbox, policy)), subagents, events):
        yield
