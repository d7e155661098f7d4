import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar, overload

from pydantic import BaseModel

from dsh_agent import Agent, AgentHandle, AgentOptions, AgentRegistry, Limits, Setup
from dsh_credentials import Credentials
from dsh_kernel import DshError, Mount, Scope, Service, Swap, open_scope, serving
from dsh_launch import NOTICE, Launch
from dsh_llm import CallConfig, Llm, Message
from dsh_permissions import Permissions
from dsh_profile import ProfileError
from dsh_runtime._blueprint import Blueprint, adapter_slot, with_adapter
from dsh_runtime._conversation import Conversation, RunResult
from dsh_runtime._functions import function_tool
from dsh_runtime._models import default_model, last_model, passed_over
from dsh_runtime._queue import reminder
from dsh_runtime._workspace import enter_workspace, is_local, real_directory
from dsh_session import (
    DirectoryChanged,
    ProfileChanged,
    Session,
    SessionHeader,
    SessionPersistence,
    Sessions,
)
from dsh_subprocess import Subprocess
from dsh_tools import Tool, Tools
from dsh_worktree import Worktree, Worktrees

S = TypeVar("S", bound=Service)
M = TypeVar("M", bound=BaseModel)
Offered = Sequence[Tool | Callable[..., object]]


class Harness:
    """A profile's plugins, running."""

    def __init__(self, scope: Scope, blueprint: Blueprint) -> None:
        self.scope = scope
        self.blueprint = blueprint

    def get(self, key: Callable[..., S]) -> S:
        """Any service of the profile, by its definition."""
        return self.scope.get(key)

    @property
    def cwd(self) -> str:
        """The workspace, as a path in the agent's world."""
        processes = self.scope.find(Subprocess)
        return processes.cwd if processes else str(self.blueprint.launch.cwd)

    @overload
    async def run(
        self,
        task: str | Message,
        *,
        output_type: None = None,
        tools: Offered = (),
        limits: Limits | None = None,
    ) -> RunResult[None]: ...
    @overload
    async def run(
        self,
        task: str | Message,
        *,
        output_type: type[M],
        tools: Offered = (),
        limits: Limits | None = None,
    ) -> RunResult[M]: ...
    async def run(
        self,
        task: str | Message,
        *,
        output_type: Any = None,
        tools: Offered = (),
        limits: Limits | None = None,
    ) -> RunResult[Any]:
        """One task in a new session."""
        async with self.agent(tools=tools, limits=limits) as conversation:
            result: RunResult[Any] = await conversation.run(task, output_type=output_type)
            return result

    @asynccontextmanager
    async def agent(
        self,
        *,
        resume: str | None = None,
        model: str | None = None,
        permission: str | None = None,
        tools: Offered = (),
        limits: Limits | None = None,
        same_workspace: bool = False,
        worktree: Worktree | None = None,
    ) -> AsyncIterator[Conversation]:
        """An agent on a new session, or on the stored one that `resume` names.

        A stored session keeps its workspace. With `same_workspace`, one that has another than
        this harness's raises `WRONG_WORKSPACE`. A new session works in `worktree`, if given.
        """
        handle = await self.start_agent(
            resume=resume,
            model=model,
            permission=permission,
            tools=tools,
            limits=limits,
            same_workspace=same_workspace,
            worktree=worktree,
        )
        try:
            yield Conversation(handle.agent)
        finally:
            await handle.dispose()

    async def start_agent(
        self,
        *,
        resume: str | None = None,
        model: str | CallConfig | None = None,
        permission: str | None = None,
        tools: Offered = (),
        limits: Limits | None = None,
        session_id: str | None = None,
        setup: Setup | None = None,
        same_workspace: bool = False,
        worktree: Worktree | None = None,
    ) -> AgentHandle:
        """Like `agent`, for a host whose agents do not nest. It ends with the harness at latest.

        A resumed session keeps its model, unless one is named here or on the command line.
        A `permission` that widens it takes hold with its next turn.
        `session_id` names a new session. An error in `setup` undoes the start.
        """
        config = model if isinstance(model, CallConfig) else self.model(model)
        options = AgentOptions(config, limits or Limits())
        permissions = self._permissions_for(permission)

        async def prepare(scope: Scope) -> None:
            await enter_workspace(self.scope, scope, self.cwd, only_here=same_workspace)
            if resume is not None and is_local(self.scope.mounts):
                self._require_its_setup(scope.get(Session).header)
            if setup:
                await setup(scope)
            if permissions and permission:
                choose = permissions.set if resume is None else permissions.set_on_use
                choose(scope.get(Session), permission)
            for each in tools:
                tool = each if isinstance(each, Tool) else function_tool(each)
                scope.hold(scope.get(Tools).register(tool))

        agents = self.scope.get(AgentRegistry)
        if resume is not None:
            handle = await agents.resume(options, resume, setup=prepare)
            is_named = model is not None or self.blueprint.model_origin == "caller"
            if not isinstance(model, CallConfig):
                await self._keep_model(handle.agent, unless_other=is_named)
            if notice := reminder(handle.agent.session):
                handle.agent.events.emit(NOTICE, notice)
            return handle
        is_default = model is None and self.blueprint.model_origin == "shipped"
        if is_default and (notice := passed_over(self.blueprint.launch.home, config)):
            self.scope.events.emit(NOTICE, notice)
        header = SessionHeader(
            id=session_id or SessionHeader().id,
            cwd=worktree.path if worktree else self.cwd,
            worktree=worktree.origin if worktree else None,
        )
        return await agents.create(options, header, setup=prepare)

    @asynccontextmanager
    async def worktrees(self) -> AsyncIterator[Worktrees]:
        """The profile's provider, or else dsh's own, which starts only for this block."""
        if worktrees := self.scope.find(Worktrees):
            yield worktrees
            return
        plan = self.blueprint.with_defaults("worktrees").mounts()
        if not (mounts := [mount for mount in plan if mount.plugin.provides is Worktrees]):
            raise ProfileError(f"{self.blueprint.profile.path} has switched [worktrees] off.")
        scope = self.scope.child()
        try:
            await scope.mount(*mounts)
            yield scope.get(Worktrees)
        finally:
            await scope.aclose()

    async def has_moved(self, header: SessionHeader) -> bool:
        """Whether a stored session's workspace is gone, or has become a link to another place."""
        if header.cwd is None or header.cwd == self.cwd:
            return False
        return await real_directory(self.scope, header.cwd) != header.cwd

    async def adopt(self, session_id: str) -> None:
        """Make this workspace that of a stored session, as after its folder was renamed."""
        await self.scope.get(Sessions).move(session_id, self.cwd)

    def model(self, route: str | None = None) -> CallConfig:
        """`route`, or else the model for a new session, if this harness has its provider."""
        is_default = not route and self.blueprint.model_origin == "shipped"
        if not (route := route or self.blueprint.profile.model):
            raise ProfileError('No model is chosen. Pass --model, or set model = "PROVIDER/MODEL".')
        config = CallConfig.parse(route)
        if llm := self.scope.find(Llm):
            if is_default:
                config = default_model(llm, self.blueprint.launch.home, config)
            llm.adapter(config.provider)
        return config

    async def latest_session(self) -> str:
        """The id of the newest session of this workspace that a person started and spoke in."""
        stored = await self.scope.get(SessionPersistence).list()
        here = [
            s for s in stored if s.header.belongs_to(self.cwd) and not s.header.delegation_depth
        ]
        if here:  # A server's client may open a session and leave it empty.
            return next((summary for summary in here if summary.title), here[0]).header.id
        raise DshError(
            "SESSION_NOT_FOUND",
            f"No session has run in {self.cwd}. Start a new one. If the folder was moved here, "
            "`dsh sessions list` has its sessions, and --resume ID --cwd . brings one along.",
        )

    async def swap(self, set: Mapping[str, object]) -> None:  # noqa: A002 - as in `open` and --set
        """Change settings or providers in place. Only the plugins that depend on them restart."""
        profile = with_adapter(self.blueprint.profile.overridden(set, "swap"))
        if unknown := profile.secret_names - self.blueprint.launch.secret_names:
            names = ", ".join(sorted(unknown))
            raise ProfileError(f"Running commands may have inherited {names}. Restart to use it.")
        blueprint, cwd = replace(self.blueprint, profile=profile), self.cwd
        wanted = {mount.slot: mount for mount in blueprint.mounts()}
        swap = Swap(
            [m for m in wanted.values() if m.slot != "launch" and m not in self.scope.mounts],
            [slot for slot in profile.slots if slot not in wanted],
        )
        before = self.scope.mounts
        await self.scope.swap(swap)
        self.blueprint = blueprint
        dropped = (mount.slot for mount in before if mount.slot in swap.remove)
        slots = (*(mount.slot for mount in swap.mounts), *dropped)
        for agent in agents.list() if (agents := self.scope.find(AgentRegistry)) else ():
            agent.session.append(ProfileChanged(slots=slots))
            if self.cwd != cwd:
                agent.session.append(DirectoryChanged(cwd=self.cwd))

    async def _keep_model(self, agent: Agent, *, unless_other: bool) -> None:
        last, planned = last_model(agent.session), agent.options.model
        if last is None or (unless_other and last.route != planned.route):
            return
        llm = agent.scope.get(Llm)
        is_recording = last.provider == "replay"
        if not (is_recording or last.provider in llm.list_providers()) and (
            slot := adapter_slot(self.blueprint.profile, last.provider)
        ):
            await self.swap(slot)
        if last.provider not in llm.list_providers():
            sequel = f"which this profile lacks. It goes on with {planned.route}."
        elif llm.problem(last.provider) and not llm.problem(planned.provider):
            sequel = f"which lacks its key or its address. It goes on with {planned.route}."
        else:
            agent.options = replace(agent.options, model=last)
            if self.blueprint.model_origin != "profile" or last.route == planned.route:
                return
            sequel = f"and goes on with it. For the profile's model, pass --model {planned.route}."
        agent.events.emit(NOTICE, f"This session last used {last.route}, {sequel}")

    def _require_its_setup(self, header: SessionHeader) -> None:
        """One project's hooks must not run in another, nor a project's guards be left behind."""
        if (place := self.blueprint.other_project(header)) is None:
            return
        theirs = self.blueprint.setup_in(place)
        if any(setup and setup.is_in_force for setup in (self.blueprint.project, theirs)):
            why = f"That session belongs to {place}, which has other settings than {self.cwd}."
            raise DshError("WRONG_WORKSPACE", f"{why} Open it there: dsh --resume {header.id}")
        for notice in theirs.notices() if theirs else ():
            self.scope.events.emit(NOTICE, notice)

    def _permissions_for(self, permission: str | None) -> Permissions | None:
        permissions = self.scope.find(Permissions)
        if permissions is None and permission not in (None, "danger-full-access"):
            raise ProfileError(
                f"{self.blueprint.profile.path} cannot confine the agent, so it cannot give "
                f"{permission}. Use a sandboxed profile, such as default."
            )
        return permissions


@asynccontextmanager
async def open_harness(
    blueprint: Blueprint, on_notice: Callable[[str], object] | None = None
) -> AsyncIterator[Harness]:
    """Start a blueprint's plugins. Notices go to the `dsh` logger unless `on_notice` takes them."""
    mounts = blueprint.mounts()
    async with open_scope() as scope:
        # First in and last out, as plugins also have things to say while they start and stop.
        scope.hold(scope.events.on(NOTICE, on_notice or logging.getLogger("dsh").warning))
        for notice in blueprint.notices():
            scope.events.emit(NOTICE, notice)
        await scope.mount(*mounts)
        if blueprint.launch.isolated:
            from dsh_runtime._isolation import prove_isolation

            await prove_isolation(scope)
        yield Harness(scope, blueprint)


@asynccontextmanager
async def open_models(blueprint: Blueprint) -> AsyncIterator[Harness]:
    """Start only the adapters and their keys, so that no sandbox, connection or server opens."""
    services = {Launch, Llm, Credentials}

    def is_adapter(mount: Mount) -> bool:
        needed = {need.key for need in mount.plugin.needs if not need.optional}
        return Llm in needed and needed <= services

    mounts = blueprint.mounts()
    providers = serving(services, mounts)
    async with open_scope(*(m for m in mounts if m in providers or is_adapter(m))) as scope:
        yield Harness(scope, blueprint)
