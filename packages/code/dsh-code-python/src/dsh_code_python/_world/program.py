"""Runs the model's code as the main module, and says what went wrong in the code's own terms."""

from __future__ import annotations

import ast
import asyncio
import io
import linecache
import os
import sys
import time
import traceback
from collections.abc import Awaitable
from types import ModuleType

from dsh_code_python._world.calls import Channel, ToolError, Tools

_FILE = "<program>"
_PATIENCE_SECONDS = 0.2
"""For a child that was killed a moment ago."""


def main(code: str) -> None:
    channel = Channel()
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    ours = sys.modules["__main__"]  # Python may empty a module that nothing holds.
    module = sys.modules["__main__"] = ModuleType(ours.__name__)
    vars(module).update(tools=Tools(channel), ToolError=ToolError, asyncio=asyncio)
    linecache.cache[_FILE] = len(code), None, code.splitlines(keepends=True), _FILE
    try:
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        # Code with no `await` at the top has run by now, and was free to start a loop of its own.
        rest = eval(compile(code, _FILE, "exec", flags, dont_inherit=True), vars(module))
        abandoned = asyncio.run(_finish(rest, channel)) if rest else 0
    except Exception as error:
        sys.exit(_report(error))
    if abandoned:
        sys.exit(f"{abandoned} of the calls had not ended, and were stopped. Await every call.")
    if _has_children():
        sys.exit("Processes that the program left running were ended. Wait for each one.")


async def _finish(rest: Awaitable[object], channel: Channel) -> int:
    """How many calls the program leaves behind."""
    await rest
    await asyncio.sleep(0)  # A task that was made last has yet to send its call.
    return sum(not future.done() for future in channel.waiting.copy().values())


def _report(error: Exception) -> str:
    """A traceback that starts in the program, and leaves out how a call travels."""
    report = traceback.TracebackException.from_exception(error)
    files = [frame.filename for frame in report.stack]
    start = files.index(_FILE) if _FILE in files else len(files)
    report.stack[:] = [frame for frame in report.stack[start:] if frame.filename != "<string>"]
    return "".join(report.format()).rstrip()


def _has_children() -> bool:
    # multiprocessing keeps helpers until the interpreter exits.
    if sys.platform == "win32" or "multiprocessing" in sys.modules:
        return False
    deadline = time.monotonic() + _PATIENCE_SECONDS
    try:
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.01)
    except ChildProcessError:
        return False
    return True
