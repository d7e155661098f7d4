"""The files of this machine, unconfined."""

from collections.abc import AsyncIterator

from dsh_fs import FileSystem
from dsh_fs_host import LocalFileSystem
from dsh_kernel import provider
from dsh_launch import Launch

__all__ = ["fs_local"]


@provider(FileSystem, world="local")
async def fs_local(launch: Launch) -> AsyncIterator[FileSystem]:
    yield LocalFileSystem(str(launch.cwd))
