"""Approvals that the user chose to keep for a workspace."""

from collections.abc import AsyncIterator

from dsh_approval import APPROVAL_REQUEST, KEPT_APPROVALS
from dsh_approval_memory._grants import grants_in
from dsh_approval_memory._memory import Memory
from dsh_kernel import Events, Scope, plugin
from dsh_launch import Launch
from dsh_storage import Storage, StorageChoice

__all__ = ["ApprovalMemoryConfig", "approval_memory"]


class ApprovalMemoryConfig(StorageChoice):
    pass


_DEFAULTS = ApprovalMemoryConfig()


@plugin
async def approval_memory(
    storage: Storage,
    launch: Launch,
    scope: Scope,
    events: Events,
    config: ApprovalMemoryConfig = _DEFAULTS,
) -> AsyncIterator[None]:
    memory = Memory(grants_in(storage.backend(config.backend)), scope, launch.profile)
    with (
        events.around(APPROVAL_REQUEST, memory.recall),
        events.around(KEPT_APPROVALS, memory.gather),
    ):
        yield
