"""A runner that is started ahead of its command, so that its set-up overlaps the model's thinking.

It runs one command, and only if that would have started the very same runner.
"""

from __future__ import annotations

import asyncio
import os
import re
import threading
from collections.abc import Callable, Mapping

from dsh_portable.errors import HostError
from dsh_process_tree import _procfs
from dsh_process_tree._process import Process, Spawn

IDLE_SECONDS = 60.0
MOST_WAITING = 2
"""In this whole process. A batch has hundreds of harnesses, and no idle time to gain from."""
# A shell reads a line byte by byte, so a longer one would take longer than a new runner.
_MAX_LINE_BYTES = 4096
# Shells differ in how they read anything else, depending on the locale.
_PLAIN = re.compile(r"[\t -~]*")
_places = threading.BoundedSemaphore(MOST_WAITING)


class Waiting:
    """At most one runner. It is started once two spawns in a row have asked for the same."""

    def __init__(self, begin: Callable[[Spawn, Mapping[str, str]], Process]) -> None:
        self._begin = begin
        self._last_wanted: object = None
        self._held: tuple[object, Process, asyncio.TimerHandle] | None = None
        self._leaving: set[asyncio.Task[None]] = set()

    def start(self, spawn: Spawn, env: Mapping[str, str]) -> Process:
        """Start `spawn`, in the waiting runner if that is the same. `env` is all that it gets."""
        if not (asked := _as_runner_and_line(spawn, env)):
            return self._begin(spawn, env)
        runner, line = asked
        wanted = (runner, env, _procfs.inheritance())
        is_repeated, self._last_wanted = wanted == self._last_wanted, wanted
        process = self._take() if self._held and self._held[0] == wanted else None
        if process and process.give(line):
            is_repeated = True
        else:
            if process:
                self._end(process)
            process = self._begin(spawn, env)
        if is_repeated:
            self._start_next(wanted, runner, env)
        return process

    def dismiss(self) -> None:
        if process := self._take():
            self._end(process)

    async def close(self) -> None:
        self.dismiss()
        await asyncio.gather(*self._leaving)

    def _start_next(self, wanted: object, runner: Spawn, env: Mapping[str, str]) -> None:
        self.dismiss()
        if not _places.acquire(blocking=False):
            return
        try:
            process = self._begin(runner, env)
        except HostError:  # The next command meets the same trouble, and reports it.
            _places.release()
            return
        expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.dismiss)
        self._held = wanted, process, expiry

    def _take(self) -> Process | None:
        if self._held is None:
            return None
        (_, process, expiry), self._held = self._held, None
        expiry.cancel()
        _places.release()
        return process

    def _end(self, process: Process) -> None:
        process.give_nothing()  # While it sets up, it would ignore a signal.
        task = asyncio.get_running_loop().create_task(process.close())
        self._leaving.add(task)
        task.add_done_callback(self._leaving.discard)


def _as_runner_and_line(spawn: Spawn, env: Mapping[str, str]) -> tuple[Spawn, bytes] | None:
    """The runner with no command, and the line that gives it this one. `None` if none can."""
    if not (spawn.runner and spawn.report) or spawn.stdin != "ignore" or spawn.terminal:
        return None
    runner = spawn.runner.argv
    if not (words := spawn.argv[len(runner) :]):
        return None
    # The directory is entered only now, as the last command may have replaced it.
    line = (
        f"cd {_quoted(os.path.abspath(spawn.cwd))} || exit 1; "
        + (f"OLDPWD={_quoted(env['OLDPWD'])}" if "OLDPWD" in env else "unset OLDPWD")
        + f"; set -- {' '.join(map(_quoted, words))}"
    )
    if len(line) >= _MAX_LINE_BYTES or not _PLAIN.fullmatch(line):
        return None
    return spawn._replace(argv=runner, cwd="/"), f"{line}\n".encode()


def _quoted(word: str) -> str:
    return "'" + word.replace("'", "'\\''").replace("\n", "'\"$1\"'") + "'"
