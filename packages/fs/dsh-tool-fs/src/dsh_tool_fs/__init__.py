"""The `read`, `write` and `edit` tools."""

from collections.abc import AsyncIterator

from dsh_approval import Approval
from dsh_escalation import Escalation
from dsh_fs import FileSystem
from dsh_kernel import plugin
from dsh_sandbox import SandboxPolicy
from dsh_tool_fs._change import Changer
from dsh_tool_fs._read import Reader
from dsh_tools import Tools, ToolTraits, tool

__all__ = ["tool_fs"]

_READS = ToolTraits(kind="read", read_only=True, subject="file_path")
_EDITS = ToolTraits(kind="edit", subject="file_path")


@plugin
async def tool_fs(
    tools: Tools, fs: FileSystem, policy: SandboxPolicy | None, approval: Approval | None
) -> AsyncIterator[None]:
    escalation = Escalation(fs.sandbox_mode is not None, policy, approval)
    reader, changer = Reader(fs, escalation), Changer(fs, escalation)
    with (
        tools.register(tool(reader.read, concurrent=True, traits=_READS)),
        tools.register(tool(changer.write, without=escalation.hidden_arguments, traits=_EDITS)),
        tools.register(tool(changer.edit, without=escalation.hidden_arguments, traits=_EDITS)),
    ):
        yield
