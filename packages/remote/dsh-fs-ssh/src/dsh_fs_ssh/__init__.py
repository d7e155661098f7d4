"""The files of an SSH host or a container."""

from collections.abc import AsyncIterator

from dsh_fs import FileSystem
from dsh_kernel import provider
from dsh_remote_world import remote_files
from dsh_sandbox import SandboxPolicy
from dsh_ssh import Ssh

__all__ = ["fs_ssh"]


@provider(FileSystem, world="ssh")
async def fs_ssh(remote: Ssh, policy: SandboxPolicy | None) -> AsyncIterator[FileSystem]:
    yield remote_files(remote, policy)
