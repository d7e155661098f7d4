"""The `read`, `write`, `edit` and `apply_patch` tools."""

from collections.abc import AsyncIterator
from contextlib import ExitStack

from dsh_approval import Approval
from dsh_escalation import Escalation
from dsh_fs import FileSystem
from dsh_kernel import Config, Events, plugin
from dsh_sandbox import SandboxPolicy
from dsh_tool_fs._apply_patch import patch_tool
from dsh_tool_fs._change import Changer
from dsh_tool_fs._offer import PatchOffer
from dsh_tool_fs._read import Reader
from dsh_tools import Tools, ToolTraits, tool

__all__ = ["FileToolsConfig", "tool_fs"]

_READS = ToolTraits(kind="read", read_only=True, subject="file_path")
_EDITS = ToolTraits(kind="edit", subject="file_path")


class FileToolsConfig(Config):
    apply_patch: bool | None = None
    """Whether to offer that tool. By default only OpenAI's models get it."""


_DEFAULTS = FileToolsConfig.model_construct()


@plugin
async def tool_fs(
    tools: Tools,
    fs: FileSystem,
    policy: SandboxPolicy | None,
    approval: Approval | None,
    config: FileToolsConfig = _DEFAULTS,
    events: Events | None = None,
) -> AsyncIterator[None]:
    escalation = Escalation(fs.sandbox_mode is not None, policy, approval)
    reader, changer = Reader(fs, escalation), Changer(fs, escalation)
    with (
        tools.register(tool(reader.read, concurrent=True, traits=_READS)),
        tools.register(tool(changer.write, without=escalation.hidden_arguments, traits=_EDITS)),
        tools.register(tool(changer.edit, without=escalation.hidden_arguments, traits=_EDITS)),
        ExitStack() as patches,
    ):
        if fs.has_snapshots and config.apply_patch is not False:
            patch = patch_tool(fs, escalation)
            offer = PatchOffer(patch.spec, to_all=bool(config.apply_patch))
            patches.enter_context(tools.register(patch))
            patches.enter_context(offer.listening(events or Events()))
        yield
