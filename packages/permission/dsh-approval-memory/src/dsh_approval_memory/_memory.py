import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from dsh_agent import Agent, AgentRegistry
from dsh_approval import Answer, Approval, ApprovalRequest, KeptQuery, ground_of
from dsh_approval_memory._grants import Grant
from dsh_approval_memory._prefixes import prefix_grants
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
        if request.only_once or (kept := await self._load(agent)) is None:
            return await rest(request)
        here = self._grant_here(agent, tool, arguments, portable=request.portable)
        if here and request.rule:
            here = here.model_copy(update={"cause": request.rule})
        anywhere = _grant_anywhere(tool, arguments) if request.portable else None
        if self._is_kept(agent, kept, [here]) or self._is_kept(agent, kept, [anywhere]):
            return Answer("allowed-once")
        if here is None:
            return await rest(request)
        by_prefix = prefix_grants(request, here)
        if self._is_kept(agent, kept, by_prefix):
            return Answer("allowed-once")
        missing = [grant for grant in by_prefix if kept.get(grant.id) != grant]
        offered = missing[0] if len(missing) == 1 else None
        prefix = offered.prefix if offered else None
        answer = await rest(replace(request, can_keep=True, prefix=prefix))
        if answer.keep and answer.outcome == "allowed-once":
            wider = offered if answer.as_prefix else anywhere if answer.everywhere else None
            await self._keep(agent, wider or here)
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

    def _is_kept(
        self, agent: Agent, kept: Mapping[str, Grant], wanted: Sequence[Grant | None]
    ) -> bool:
        """Whether all are. The user is then reminded of them."""
        ids = [g.id for g in wanted if g and g.id in kept and kept[g.id].digest == g.digest]
        if not ids or len(ids) < len(wanted):
            return False
        undo = f"dsh approvals revoke {' '.join(ids)} --profile {shlex.quote(self.profile)}"
        agent.events.emit(NOTICE, f"You allowed this before. Undo: {undo}")
        return True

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
        if portable and (origin := agent.session.header.worktree):
            workspace = origin.workspace  # A host serves the project, wherever its copy lies.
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
