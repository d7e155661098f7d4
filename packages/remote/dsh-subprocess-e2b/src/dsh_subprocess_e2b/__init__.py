"""Process trees of an E2B sandbox."""

from collections.abc import AsyncIterator
from contextlib import nullcontext

from dsh_kernel import Events, provider
from dsh_launch import answer_checkup
from dsh_remote import Remote
from dsh_remote_world import RemoteSubprocess
from dsh_subprocess import Subprocess, SubprocessConfig

__all__ = ["subprocess_e2b"]

_DEFAULTS = SubprocessConfig()


@provider(Subprocess, world="e2b")
async def subprocess_e2b(
    remote: Remote, config: SubprocessConfig = _DEFAULTS, events: Events | None = None
) -> AsyncIterator[Subprocess]:
    processes = RemoteSubprocess(remote, config.pass_env)
    with answer_checkup(events, processes.examine) if events else nullcontext():
        yield processes
