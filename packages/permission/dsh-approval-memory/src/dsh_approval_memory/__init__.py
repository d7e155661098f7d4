"""Approvals that the user chose to keep for a workspace."""

import shlex
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

from dsh_approval import APPROVAL_REQUEST, Answer, ApprovalRequest
from dsh_approval_memory._grants import Grant, grants_in
from dsh_kernel import Events, Next, Scope, plugin
from dsh_launch import NOTICE, Launch
from dsh_sandbox import SandboxPolicy
from dsh_storage import Storage, StorageChoice, StorageError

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
    grants = grants_in(storage.backend(config.backend))

    async def recall(request: ApprovalRequest, rest: Next[ApprovalRequest, Answer]) -> Answer:
        # A path names one workspace only on this machine: two remote ones may share it.
        mounts = (*scope.mounts, *request.agent.scope.mounts)
        is_local = all(mount.plugin.world in (None, "local") for mount in mounts)
        if not (is_local and (workspace := request.agent.session.cwd)):
            return await rest(request)
        grant, tell = _grant_for(request, workspace), partial(request.agent.events.emit, NOTICE)
        try:
            kept = (await grants.load()).get(grant.id)
        except StorageError as error:
            tell(f"Kept approvals are not used. {error}")
            return await rest(request)
        if kept and kept.digest == grant.digest:
            undo = f"dsh approvals revoke {grant.id} --profile {shlex.quote(launch.profile)}"
            tell(f"You allowed this before. Undo: {undo}")
            return Answer("allowed-once")
        answer = await rest(replace(request, can_keep=True))
        if answer.keep and answer.outcome == "allowed-once":
            try:
                await grants.put(grant.id, grant)
            except StorageError as error:
                tell(f"The approval holds only this once. {error}")
        return answer

    with events.around(APPROVAL_REQUEST, recall):
        yield


def _grant_for(request: ApprovalRequest, workspace: str) -> Grant:
    session, policy = request.agent.session, request.agent.scope.find(SandboxPolicy)
    return Grant(
        workspace=workspace,
        permission=policy.mode(session) if policy else None,
        tool=request.tool_name,
        arguments=request.essential_arguments,
    )
