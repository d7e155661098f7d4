"""The files of an E2B sandbox."""

from collections.abc import AsyncIterator

from dsh_fs import FileSystem
from dsh_kernel import provider
from dsh_remote import Remote
from dsh_remote_world import remote_files
from dsh_sandbox import SandboxPolicy

__all__ = ["fs_e2b"]


@provider(FileSystem, world="e2b")
async def fs_e2b(remote: Remote, policy: SandboxPolicy | None) -> AsyncIterator[FileSystem]:
    yield remote_files(remote, policy)
