"""Small Python programs that the process and shell suites run inside the world under test.

A file lock shows whether a process lives. Unlike a pid, it means the same in every namespace.
"""

from collections.abc import Awaitable, Callable

import anyio

PATIENCE = 30.0
"""Seconds to wait for something that must happen. Only a broken provider uses them up."""

PRELUDE = "import os, signal, sys, time\n"

LOCK_STATE = """
import fcntl
try:
    fcntl.flock(os.open("lock", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    print("free")
except BlockingIOError:
    print("held")
"""


def stubborn_child(*, child: str = "pass", parent: str = "time.sleep(60)") -> str:
    """Forks a child that ignores TERM, holds the output pipes and locks the file `lock`.

    Once it does, the parent prints `started` and goes on with `parent`.
    """
    return f"""
import fcntl
ready, tell = os.pipe()
if os.fork() == 0:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    {child}
    fcntl.flock(os.open("lock", os.O_CREAT | os.O_RDONLY), fcntl.LOCK_EX)
    os.write(tell, b"x")
    time.sleep(60)
    os._exit(0)
os.read(ready, 1)
print("started", flush=True)
{parent}
"""


async def until_it_says(text: str, read: Callable[[], Awaitable[str]]) -> None:
    with anyio.move_on_after(PATIENCE):
        while text not in await read():  # noqa: ASYNC110 - the seams announce no output
            await anyio.sleep(0.01)
        return
    raise AssertionError(f"the command never printed {text!r}")
