"""Codex as a subagent, through its app server."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence

from pydantic import Field, JsonValue
from typing_extensions import override

from dsh_kernel import Events, Slot, plugin
from dsh_sandbox import Sandbox, SandboxPolicy
from dsh_subagent import Result, Subagents
from dsh_subagent_codex._thread import Thread, decline
from dsh_subagent_external import Program, ProgramConfig, Run, World, offer
from dsh_subprocess import Subprocess

__all__ = ["CodexConfig", "subagent_codex"]

_KEEP_KEYS_PRIVATE = (
    "shell_environment_policy.ignore_default_excludes=false",
    "features.shell_snapshot=false",  # It writes the environment to a file.
)


class CodexConfig(ProgramConfig):
    command: str = Field(default="codex", min_length=1)


class Codex(Program):
    capabilities = frozenset({"model"})

    @override
    def arguments(self, run: Run) -> Sequence[str]:
        settings = (*_KEEP_KEYS_PRIVATE, *_model_provider(run.env))
        return ("app-server", "--stdio", *(word for each in settings for word in ("-c", each)))

    @override
    def environment(self, run: Run) -> Mapping[str, str]:
        return {"CODEX_HOME": run.home}

    @override
    async def converse(self, run: Run) -> Result:
        thread = Thread(run)
        async with run.connect(thread.hear, decline) as peer:
            client: JsonValue = {"name": "dsh", "version": "1"}
            await peer.request("initialize", {"clientInfo": client})
            await peer.notify("initialized")
            await thread.start(peer)
            return await run.finished(peer)


def _model_provider(env: Mapping[str, str]) -> Sequence[str]:
    """The app server reads a key from its environment only for a provider that names it."""
    if "OPENAI_API_KEY" not in env:
        return ()
    url = json.dumps(env.get("OPENAI_BASE_URL", "https://api.openai.com/v1"))
    return (
        'model_provider="dsh"',
        f'model_providers.dsh={{name="OpenAI API", base_url={url}, env_key="OPENAI_API_KEY"}}',
    )


@plugin
async def subagent_codex(
    config: CodexConfig,
    subagents: Subagents,
    processes: Subprocess,
    sandbox: Sandbox | None,
    policy: SandboxPolicy | None,
    events: Events,
    slot: Slot,
) -> AsyncIterator[None]:
    with offer(Codex(slot, config, World(processes, sandbox, policy)), subagents, events):
        yield
