"""Process trees of an E2B sandbox."""

from collections.abc import AsyncIterator

from dsh_kernel import provider
from dsh_remote import Remote
from dsh_remote_world import RemoteSubprocess
from dsh_subprocess import Subprocess, SubprocessConfig

__all__ = ["subprocess_e2b"]

_DEFAULTS = SubprocessConfig()


@provider(Subprocess, world="e2b")
async def subprocess_e2b(
    remote: Remote, config: SubprocessConfig = _DEFAULTS
) -> AsyncIterator[Subprocess]:
    yield RemoteSubprocess(remote, config.pass_env)
