"""The files of this machine, under the sandbox policy."""

from collections.abc import AsyncIterator

from dsh_fs import FileSystem
from dsh_fs_host import LocalFileSystem
from dsh_kernel import provider
from dsh_launch import Launch
from dsh_sandbox import SandboxPolicy

__all__ = ["fs_sandbox"]


@provider(FileSystem, world="local")
async def fs_sandbox(launch: Launch, policy: SandboxPolicy) -> AsyncIterator[FileSystem]:
    yield LocalFileSystem(str(launch.cwd), policy)
