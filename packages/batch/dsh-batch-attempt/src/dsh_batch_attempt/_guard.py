"""What a task with `hidden` or `protect` adds: before the agent starts, and after it stops."""

import json
import sys
from dataclasses import replace

from dsh_batch import Task
from dsh_batch_attempt._commands import Commands
from dsh_batch_attempt._enclosure import AGENTS_STORE, Enclosure
from dsh_batch_attempt._shipping import run_sh
from dsh_batch_attempt._world.globs import unmatched
from dsh_batch_attempt._world.restoring import names_in
from dsh_kernel import DshError
from dsh_launch import NOTICE
from dsh_portable import Program
from dsh_remote import RemoteConfig
from dsh_runtime import Harness
from dsh_sandbox import Sandbox
from dsh_shell import Command
from dsh_subprocess import Spawn, Subprocess
from dsh_verifier import Verdict

_PROGRAM = Program("from dsh_batch_attempt._world.restoring import main\nmain(**request)")
_COPY_STORE = f'[ ! -d "$1" ] || cp -a "$1" "$1{AGENTS_STORE}"'
_COPY_SECONDS = 600
_MAX_REPORT_BYTES = 4 << 20
_WITH_PROCESS_NAMESPACES = ("bubblewrap", "custom")


class Guard:
    def __init__(
        self, task: Task, harness: Harness, commands: Commands, remote: RemoteConfig | None
    ) -> None:
        self._task = task
        self._harness = harness
        self._enclosure = harness.get(Enclosure)
        self._commands = commands
        self._python = remote.python if remote else sys.executable

    async def prepare(self) -> tuple[str, ...]:
        """Gives the globs that match no file, not even a hidden one."""
        idle = json.loads(await self._in_the_world("record"))
        if hidden := self._task.hidden:
            idle = idle and unmatched(idle, names_in(hidden.tar))
            await self._prove_hiding()
        policy = self._commands.policy
        if self._task.setup and policy and policy.private:
            # The agent gets a copy of what `setup` has cached, and the grader keeps the original.
            processes = self._harness.get(Subprocess)
            await run_sh(processes, _COPY_SECONDS, _COPY_STORE, policy.private.project_store)
        return tuple(idle)

    async def restore(self) -> tuple[str, ...]:
        """Gives the first of the paths at which the agent's changes were taken back."""
        hidden = self._task.hidden
        return tuple(json.loads(await self._in_the_world("restore", hidden and hidden.tar)))

    def grader(self) -> Commands:
        """It runs the agent's code, which must not find the answers then either."""
        policy = self._commands.policy
        return self._commands._replace(policy=policy and self._enclosure.concealing(policy))

    async def _prove_hiding(self) -> None:
        """The record lies among what is concealed, so an agent's command must not open it."""
        policy, shell = self._commands.policy, self._commands.shell
        if policy and policy.mode != "danger-full-access" and shell.sandbox_mode:
            temp = await self._harness.get(Subprocess).temp_directory("trial")
            trial = self._enclosure.concealing(replace(policy, temp_directory=temp))
            env = {"RECORD": f"{policy.temp_directory}/protected/record.json"}
            done = await shell.run(Command(': <"$RECORD" || echo hidden', policy=trial, env=env))
            if done.stdout.text.strip() == "hidden":
                spawn = Spawn(("true",), policy.workspace_root, grace=1)
                backend = (await self._harness.get(Sandbox).confine(spawn, trial)).backend
                if backend not in _WITH_PROCESS_NAMESPACES:
                    gap = "a daemon that clears its environment can live on into verify"
                    self._harness.scope.events.emit(NOTICE, f"Under {backend} {gap}.")
                return
        raise DshError(
            "CANNOT_HIDE",
            "The task has hidden files, and nothing here keeps the agent from reading them. "
            "Use a sandboxed profile; `dsh doctor` shows what this machine enforces.",
        )

    async def _in_the_world(self, step: str, hidden: bytes | None = None) -> str:
        """Confined to the workspace, but not by the agent's limits there."""
        if (policy := self._commands.policy) and policy.mode != "danger-full-access":
            policy = replace(policy, mode="workspace-write", protected=(), deny_write=())
        command = Command(
            'exec "$DSH_PYTHON" -I -S -c "$DSH_PROGRAM"',
            float("inf"),
            stdin=_PROGRAM.payload({"step": step, "globs": self._task.protect, "hidden": hidden}),
            env={"DSH_PYTHON": self._python, "DSH_PROGRAM": _PROGRAM.source},
            policy=policy,
            max_output_bytes=_MAX_REPORT_BYTES,
        )
        if not (verdict := Verdict(await self._commands.shell.run(command))).passed:
            said = verdict.done.stderr.text.strip().rpartition("\n")[2]
            problem = f"Could not {step} the protected files ({verdict.ending}): {said}"
            raise DshError("PROTECT_FAILED", problem)
        return verdict.done.stdout.text
