"""Claude Code as a subagent, through its JSON stream."""

from collections.abc import AsyncIterator, Mapping, Sequence

from pydantic import Field
from typing_extensions import override

from dsh_kernel import Events, Slot, plugin
from dsh_sandbox import Sandbox, SandboxMode, SandboxPolicy
from dsh_subagent import Result, Subagents
from dsh_subagent_claude_code._stream import query
from dsh_subagent_external import Program, ProgramConfig, Run, World, offer
from dsh_subprocess import Subprocess

__all__ = ["ClaudeCodeConfig", "subagent_claude_code"]

# Under `dontAsk` it reads the workspace freely, and whatever else is not listed is refused.
_ALLOWED: dict[SandboxMode, str] = {
    "read-only": "Read(./**)",
    "workspace-write": "Read(./**),Edit(./**)",
    "danger-full-access": "Bash,Edit,Glob,Grep,NotebookEdit,Read,Write",
}


class ClaudeCodeConfig(ProgramConfig):
    command: str = Field(default="claude", min_length=1)


class ClaudeCode(Program):
    capabilities = frozenset({"model"})

    @override
    def arguments(self, run: Run) -> Sequence[str]:
        return (
            "--print",
            "--verbose",
            "--output-format=stream-json",
            "--no-session-persistence",
            "--permission-mode=dontAsk",
            f"--allowedTools={_ALLOWED[run.own_mode]}",
            "--disallowedTools=AskUserQuestion",
            # A repository's settings and servers would run its code, and could redirect the key.
            "--setting-sources=user",
            "--strict-mcp-config",
            *([f"--model={run.task.model}"] if run.task.model else []),
        )

    @override
    def environment(self, run: Run) -> Mapping[str, str]:
        return {
            "CLAUDE_CONFIG_DIR": run.home,
            "CLAUDE_CODE_TMPDIR": run.home,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    @override
    async def converse(self, run: Run) -> Result:
        return await query(run)


@plugin
async def subagent_claude_code(
    config: ClaudeCodeConfig,
    subagents: Subagents,
    processes: Subprocess,
    sandbox: Sandbox | None,
    policy: SandboxPolicy | None,
    events: Events,
    slot: Slot,
) -> AsyncIterator[None]:
    with offer(ClaudeCode(slot, config, World(processes, sandbox, policy)), subagents, events):
        yield
