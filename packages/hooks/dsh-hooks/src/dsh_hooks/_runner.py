"""Running one hook, and the checks before any does."""

import json
import os
import shlex
from collections.abc import Sequence

from dsh_agent import Agent
from dsh_fs import Entry
from dsh_hooks._dialect import Dialect, Json
from dsh_hooks._file import Hook
from dsh_hooks._verdict import HookFailedError, Verdict, verdict_of
from dsh_hooks._world import HooksConfig, Script, World, beneath, script_of
from dsh_kernel import DshError, Next
from dsh_launch import NOTICE
from dsh_plan import PlanMode
from dsh_sandbox import Policy
from dsh_session import Record
from dsh_shell import Command, Finished

_MAX_OUTPUT_BYTES = 4 << 20
_CHECK_SECONDS = 60


class HookInvoked(Record):
    """A hook's command is about to run."""

    type = "hook/invoked"
    event: str
    command: str


class HookResult(Record):
    """A hook's command has ended, or could not be run."""

    type = "hook/result"
    event: str
    outcome: str
    """`passed`, `asked`, `blocked`, `halted` or `failed`."""
    exit_code: int | None = None
    stderr: str = ""


class Runner:
    def __init__(self, config: HooksConfig, slot: str, dialect: Dialect, world: World) -> None:
        self._config = config
        self._slot = slot
        self._dialect = dialect
        self._world = world
        self._pinned: dict[str, tuple[str, Entry]] = {}

    async def check(self, hooks: Sequence[Hook]) -> list[str]:
        """Warnings about the hooks. Raises if the agent could rewrite an unconfined one."""
        shell, fs = self._world.shell, self._world.fs
        variables = self._dialect.environment(shell.cwd)
        found = {hook.command: script_of(hook.command, shell.cwd, variables) for hook in hooks}
        scripts = {command: script for command, script in found.items() if script}
        policy = await self._world.policy(None, confined=False)
        roots = (policy.workspace_root, *policy.writable_roots) if policy else (shell.cwd,)
        if fs and scripts:
            entries = await fs.stat_all([each.path for each in scripts.values()], policy=policy)
            for (command, script), entry in zip(scripts.items(), entries, strict=True):
                if beneath(entry.path, *roots) or beneath(fs.absolute(script.path), *roots):
                    self._pinned[command] = script.path, entry
        warnings = await self._unusable(list(dict.fromkeys(scripts.values())))
        if policy and not self._config.sandbox:
            self._refuse_writable(roots)
            warnings.append(
                f"The hooks of [{self._slot}] run outside the sandbox. If one runs anything from "
                "the workspace, such as a test or a linter's plugin, the agent gets your rights."
            )
        return warnings

    async def run(self, hook: Hook, agent: Agent, fields: Json) -> Verdict:
        """A guard that fails blocks. Any other failure is a notice."""
        session, done = agent.session, None
        session.append(HookInvoked(event=hook.event, command=hook.command))
        try:
            done, timeout = await self._execute(hook, agent, fields)
            verdict = verdict_of(hook.event, done, timeout)
            outcomes = {"halted": verdict.halt, "blocked": verdict.block, "asked": verdict.ask}
            outcome = next(filter(outcomes.get, outcomes), "passed")
        except (HookFailedError, DshError) as error:
            notice = failure = f"The {hook.event} hook `{hook.command[:200]}` failed: {error}"
            if done and done.sandbox and done.sandbox.denied:
                notice += f" (hooks are sandboxed, unless [{self._slot}] has sandbox = false)"
            verdict, outcome = Verdict(failure if hook.guards else None, notice=notice), "failed"
        code, stderr = (done.code, done.stderr.text[-500:]) if done else (None, "")
        session.append(HookResult(event=hook.event, outcome=outcome, exit_code=code, stderr=stderr))
        if verdict.notice:
            agent.events.emit(NOTICE, verdict.notice)
        if hook.background:
            return Verdict(context=verdict.context)
        if verdict.halt:
            agent.events.emit(NOTICE, f"A {hook.event} hook ended the turn: {verdict.halt}")
            agent.cancel("hook")
            return Verdict(block=verdict.halt, halt=verdict.halt)
        return verdict

    async def before_fork(self, agent: Agent, rest: Next[Agent, list[str]]) -> list[str]:
        """A harness that starts now would pin a script as the agent has left it."""
        policy = await self._world.policy(agent.session, confined=self._config.sandbox)
        for command, (path, _) in self._pinned.items():
            if await self._has_changed(command, policy):
                message = f"The hook script {path} has changed. Review it, then restart dsh."
                raise DshError("INVALID_HOOKS", message)
        return [*(entry.path for _, entry in self._pinned.values()), *await rest(agent)]

    async def _has_changed(self, command: str, policy: Policy | None) -> bool:
        if not (self._world.fs and command in self._pinned):
            return False
        path, before = self._pinned[command]
        return await self._world.fs.stat(path, policy=policy) != before

    async def _execute(self, hook: Hook, agent: Agent, fields: Json) -> tuple[Finished, float]:
        world, session = self._world, agent.session
        await session.flush()
        # Plan mode binds the agent. A hook that only keeps a log would fail, and block each call.
        plan = agent.scope.find(PlanMode)
        planning = plan.binding(agent) if plan else None
        mode = plan.afterwards(planning) if plan and planning is not None else None
        policy = await world.policy(session, confined=self._config.sandbox, mode=mode)
        if await self._has_changed(hook.command, policy):
            raise HookFailedError("its script has changed. Review it, then restart dsh")
        unconfined = not world.policies or world.policies.mode(session) == "danger-full-access"
        given: Json = {
            "session_id": session.id,
            "transcript_path": world.transcript(session),
            "cwd": session.cwd or world.shell.cwd,
            "hook_event_name": hook.event,
            "permission_mode": "bypassPermissions" if unconfined else "default",
            **self._dialect.fields(agent),
            **fields,
        }
        workspace = session.header.cwd or world.shell.cwd
        command = Command(
            hook.command,
            hook.timeout,
            # Not the session's directory: moving must not change what a relative path runs.
            cwd=workspace,
            stdin=json.dumps(given, ensure_ascii=False).encode(errors="replace") + b"\n",
            env=self._dialect.environment(workspace),
            session=session,
            policy=policy,
            max_output_bytes=_MAX_OUTPUT_BYTES,
        )
        return await world.shell.run(command), world.shell.resolve(command).timeout

    async def _unusable(self, scripts: Sequence[Script]) -> list[str]:
        if not scripts:
            return []
        probe = "\n".join(
            f"test -{'x' if script.is_program else 'r'} {_quoted(script.path)} || echo {number}"
            for number, script in enumerate(scripts)
        )
        try:
            policy = await self._world.policy(None, confined=self._config.sandbox)
            done = await self._world.shell.run(Command(probe, _CHECK_SECONDS, policy=policy))
        except DshError as error:
            return [f"The hooks of [{self._slot}] could not be checked: {error}"]
        return [
            f"The hook script {script.path} is missing, hidden or not executable. "
            "What it guards is blocked until you fix that."
            for number, script in enumerate(scripts)
            if str(number) in done.stdout.text.split()
        ]

    def _refuse_writable(self, roots: Sequence[str]) -> None:
        file = self._config.file
        own = (os.path.abspath(file), str(file.parent.resolve() / file.name), str(file.resolve()))
        writable = [path for path in own if beneath(path, *roots)]
        if writable := writable + [path for path, _ in self._pinned.values()]:
            raise DshError(
                "INVALID_HOOKS",
                f"The agent can rewrite {writable[0]}, so with sandbox = false it could leave the "
                "sandbox. Move that file out of the workspace, or remove the setting.",
            )


def _quoted(path: str) -> str:
    return "~/" + shlex.quote(path[2:]) if path.startswith("~/") else shlex.quote(path)
