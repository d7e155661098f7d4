import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pydantic import JsonValue

from dsh_agent import Agent, AgentRegistry
from dsh_approval import Answer, Approval, ApprovalRequest, KeptQuery, ground_of
from dsh_approval_memory._grants import Grant
from dsh_kernel import Next, Scope
from dsh_launch import NOTICE
from dsh_storage import Records, StorageError

_Arguments = Mapping[str, JsonValue]


@dataclass
class Memory:
    """It reads the store each time, so that another process's revocation holds at once."""

    grants: Records[Grant]
    scope: Scope
    profile: str
    _last_problem: str | None = None

    async def recall(self, request: ApprovalRequest, rest: Next[ApprovalRequest, Answer]) -> Answer:
        agent, tool, arguments = request.agent, request.tool_name, request.essential_arguments
        if (kept := await self._load(agent)) is None:
            return await rest(request)
        here = self._grant_here(agent, tool, arguments, portable=request.portable)
        anywhere = _grant_anywhere(tool, arguments) if request.portable else None
        for grant in filter(None, (here, anywhere)):
            if grant.id in kept and kept[grant.id].digest == grant.digest:
                undo = f"dsh approvals revoke {grant.id} --profile {shlex.quote(self.profile)}"
                agent.events.emit(NOTICE, f"You allowed this before. Undo: {undo}")
                return Answer("allowed-once")
        if here is None:
            return await rest(request)
        answer = await rest(replace(request, can_keep=True))
        if answer.keep and answer.outcome == "allowed-once":
            await self._keep(agent, anywhere if anywhere and answer.everywhere else here)
        return answer

    async def gather(
        self, query: KeptQuery, rest: Next[KeptQuery, list[_Arguments]]
    ) -> list[_Arguments]:
        agent, tool = query
        kept = await self._load(agent) or {}
        own = [
            g.arguments for key, g in kept.items() if g.tool == tool and self._holds(key, g, agent)
        ]
        return [*own, *await rest(query)]

    def _holds(self, key: str, grant: Grant, agent: Agent) -> bool:
        # A subagent may reach the hosts that its parent may. It repeats no other kept action.
        asker = _first_delegator(agent) if grant.portable else agent
        approval = asker.scope.find(Approval)
        if key != grant.id or approval is None or approval.policy(asker.session) == "never":
            return False
        here = self._grant_here(agent, grant.tool, grant.arguments, portable=grant.portable)
        return grant in (here, _grant_anywhere(grant.tool, grant.arguments))

    def _grant_here(
        self, agent: Agent, tool: str, arguments: _Arguments, *, portable: bool
    ) -> Grant | None:
        machine, workspace, mode = ground_of(agent)
        mounts = (*self.scope.mounts, *agent.scope.mounts)
        is_local = all(mount.plugin.world in (None, "local") for mount in mounts)
        # A path alone does not name a remote workspace: two machines may share it.
        if not (workspace and (is_local or machine)):
            return None
        return Grant(
            workspace=workspace,
            permission=None if portable else mode,
            tool=tool,
            arguments=dict(arguments),
            machine=machine,
            portable=portable,
        )

    async def _load(self, agent: Agent) -> dict[str, Grant] | None:
        try:
            kept = await self.grants.load()
        except StorageError as error:
            if str(error) != self._last_problem:  # Or it would be said before every command.
                agent.events.emit(NOTICE, f"Kept approvals are not used. {error}")
            self._last_problem = str(error)
            return None
        self._last_problem = None
        return kept

    async def _keep(self, agent: Agent, grant: Grant) -> None:
        try:
            await self.grants.put(grant.id, grant)
        except StorageError as error:
            agent.events.emit(NOTICE, f"The approval holds only this once. {error}")


def _grant_anywhere(tool: str, arguments: _Arguments) -> Grant:
    return Grant(
        workspace=None, permission=None, tool=tool, arguments=dict(arguments), portable=True
    )


def _first_delegator(agent: Agent) -> Agent:
    header, agents = agent.session.header, agent.scope.find(AgentRegistry)
    if agents and header.delegation_depth and (parent := agents.get(header.parent_session or "")):
        return _first_delegator(parent)
    return agent
