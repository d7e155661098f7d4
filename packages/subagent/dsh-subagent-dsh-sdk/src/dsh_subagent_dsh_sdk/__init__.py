"""Another dsh as a subagent, over the SDK protocol."""

from collections.abc import AsyncIterator, Mapping, Sequence

from pydantic import Field, JsonValue
from typing_extensions import override

from dsh_kernel import Events, Slot, plugin
from dsh_llm import CallConfig
from dsh_sandbox import Sandbox, SandboxPolicy
from dsh_subagent import Result, Subagents
from dsh_subagent_dsh_sdk._follower import Follower
from dsh_subagent_external import Program, ProgramConfig, Run, World, offer
from dsh_subprocess import Subprocess

__all__ = ["DshSdkConfig", "subagent_dsh_sdk"]


class DshSdkConfig(ProgramConfig):
    command: str = Field(default="dsh", min_length=1)
    profile: str = "sdk"
    """The child's. It uses the parent's model unless the tool's slot names one."""


class OtherDsh(Program):
    capabilities = frozenset({"model"})

    def __init__(self, slot: str, config: DshSdkConfig, world: World) -> None:
        super().__init__(slot, config, world)
        self._profile = config.profile

    @override
    def arguments(self, run: Run) -> Sequence[str]:
        return ("--profile", self._profile, "--permission", run.own_mode)

    @override
    def environment(self, run: Run) -> Mapping[str, str]:
        return {"DSH_HOME": f"{run.home}/.dsh"}

    @override
    async def converse(self, run: Run) -> Result:
        task, follower = run.task, Follower(run)
        model = CallConfig.parse(task.model) if task.model else task.parent.options.model
        hello: JsonValue = {"cwd": run.cwd, "provider": model.provider, "model": model.model}
        blocks: JsonValue = [{"type": "text", "text": task.prompt}]
        async with run.connect(follower.hear) as peer:
            await peer.request("initialize", hello)
            run.started()
            await peer.request(
                "session/prompt", {"sessionId": follower.session_id, "contentBlocks": blocks}
            )
            return await run.finished(peer)


@plugin
async def subagent_dsh_sdk(
    config: DshSdkConfig,
    subagents: Subagents,
    processes: Subprocess,
    sandbox: Sandbox | None,
    policy: SandboxPolicy | None,
    events: Events,
    slot: Slot,
) -> AsyncIterator[None]:
    with offer(OtherDsh(slot, config, World(processes, sandbox, policy)), subagents, events):
        yield
