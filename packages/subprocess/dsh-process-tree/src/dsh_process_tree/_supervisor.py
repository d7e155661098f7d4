"""The owner of every process tree and temp directory of one harness."""

from __future__ import annotations

import asyncio
import errno
import itertools
import os
from collections.abc import Callable, Collection, Mapping

from dsh_portable.errors import HostError
from dsh_process_tree import _procfs
from dsh_process_tree._collector import FinishedSpills
from dsh_process_tree._executable import SEARCH_VARIABLES, find_executable
from dsh_process_tree._launch import Launch
from dsh_process_tree._process import Process, Spawn, Tree
from dsh_process_tree._standby import Waiting
from dsh_process_tree._temp import TempDirectories
from dsh_process_tree._watchdog import Watchdog
from dsh_secrets import child_environment, withheld_names


class Supervisor:
    """Nothing that it starts outlives `close`, or this process. Failures are `HostError`s."""

    def __init__(
        self,
        secret_names: Collection[str],
        warn: Callable[[str], None],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """Children inherit from `environment`, or else from this process."""
        self._environment = environment
        self._secret_names = secret_names
        self._warn = warn
        prefix = os.urandom(12).hex()
        self._marks = (f"{prefix}.{number}" for number in itertools.count())
        self._temp = TempDirectories()
        self._spills = FinishedSpills()
        self._watchdog = Watchdog(prefix, self._temp.root)
        self._living: dict[int, Process] = {}
        self._waiting = Waiting(self._begin)
        self._closed = False

    @property
    def follows_daemons(self) -> bool:
        """Whether a descendant that starts its own session is still ended."""
        return os.name == "nt" or _procfs.available()

    def resolve_executable(self, command: str, env: Mapping[str, str] | None = None) -> str:
        """Raises `EXECUTABLE_NOT_FOUND`, or `INVALID_EXECUTABLE` for a relative path."""
        parent = os.environ if self._environment is None else self._environment
        searched = {name: parent[name] for name in SEARCH_VARIABLES if name in parent}
        inherited = child_environment(self._secret_names, env or {}, (), searched)
        return find_executable(command, inherited)

    def withheld_names(self, pass_env: Collection[str] = ()) -> list[str]:
        """The variables of this process that a command does not inherit."""
        return withheld_names(self._secret_names, pass_env, self._environment)

    def temp_directory(self, session_id: str) -> str:
        self._require_open()
        self._ensure_watched()
        return self._temp.get(session_id)

    async def spawn(self, spawn: Spawn, pass_env: Collection[str] = ()) -> Process:
        """Raises `EXECUTABLE_NOT_FOUND`, `INVALID_CWD` or `SPAWN_FAILED` if nothing started."""
        self._require_open()
        if not spawn.argv:
            raise HostError("SPAWN_FAILED", "There is no program to start: argv is empty.")
        if not os.path.isdir(spawn.cwd):
            message = f"The working directory {spawn.cwd} does not exist. Choose one that does."
            raise HostError("INVALID_CWD", message)
        if spawn.runner and [*spawn.argv[: len(spawn.runner.argv)]] != [*spawn.runner.argv]:
            spawn = spawn._replace(runner=None)
        env = child_environment(self._secret_names, spawn.env or {}, pass_env, self._environment)
        process = self._waiting.start(spawn, env)
        try:
            await process.connected()
        except BaseException:
            await process.close()
            raise
        return process

    async def dismiss_runners(self) -> None:
        """Return once no runner waits. Cancelled, this still lets it end."""
        self._waiting.dismiss()
        await asyncio.shield(self._waiting.close())

    async def close(self) -> None:
        self._closed = True
        await self._waiting.close()
        await asyncio.gather(*(process.close() for process in self._living.values()))
        if self._temp.used:
            await asyncio.get_running_loop().run_in_executor(None, self._temp.remove)
        self._watchdog.dismiss()

    def _begin(self, spawn: Spawn, env: Mapping[str, str]) -> Process:
        tree = self._start(spawn, {**env, _procfs.MARK: next(self._marks)})
        process = self._living[tree.pid] = Process(
            tree, spawn, self._spills, lambda gone: self._forget(tree.pid, spawn.argv[0], gone)
        )
        self._tell_watchdog()
        return process

    def _start(self, spawn: Spawn, env: Mapping[str, str]) -> Tree:
        name, cwd = spawn.argv[0], os.path.abspath(spawn.cwd)
        program = find_executable(os.path.join(cwd, name) if os.path.dirname(name) else name, env)
        streams = (spawn.stdin, spawn.stdout, spawn.stderr, "pipe" if spawn.report else "ignore")
        piped = [number for number, wanted in enumerate(streams) if wanted != "ignore"]
        self._ensure_watched()
        try:
            is_runner = spawn.runner is not None
            return Tree(Launch(program, spawn.argv, cwd, env, piped, spawn.terminal, is_runner))
        except (OSError, ValueError) as error:
            raise HostError("SPAWN_FAILED", f"{name} did not start: {_reason(error)}.") from None

    def _forget(self, leader: int, name: str, gone: bool) -> None:
        del self._living[leader]
        self._tell_watchdog()
        if not gone:
            self._warn(f"Part of {name} (process {leader}) survived SIGKILL. End it by hand.")

    def _ensure_watched(self) -> None:
        if not self._watchdog.started:
            self._tell_watchdog()

    def _tell_watchdog(self) -> None:
        try:
            self._watchdog.watch(self._living)
        except OSError as error:
            self._warn(f"Commands would outlive a crash of dsh: no watchdog ({_reason(error)}).")

    def _require_open(self) -> None:
        if self._closed:
            raise HostError("SUBPROCESS_CLOSED", "The process service has stopped.")


def _reason(error: OSError | ValueError) -> str:
    if isinstance(error, ValueError):
        return f"an argument or variable cannot be passed to a program ({error})"
    if error.errno == errno.E2BIG:
        return "its arguments are too long. Put long text in a file"
    return error.strerror or str(error)
