"""One run of a program. Its standard input and output carry calls, and all else is printed."""

import codecs
import json
import math
from collections.abc import Callable
from functools import partial

import anyio
from anyio.abc import ByteSendStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream
from typing_extensions import override

import dsh_portable
from dsh_code import Ended, Program
from dsh_code_python._frames import Called, Cancelled, FrameReader
from dsh_kernel import DshError, task_group
from dsh_sandbox import anew_if_outdated
from dsh_shell import Command, Finished, Relay, ShellConfig
from dsh_shell_runner import Dialect, Sandboxing, ShellRunner
from dsh_subprocess import ExecutableNotFoundError, Subprocess

# The workspace is on the path for the program, but its `json.py` must not stand in for ours.
_STARTER = dsh_portable.Program("""
if sys.version_info < (3, 8):
    sys.exit("it is Python " + sys.version.split()[0])
path, sys.path = sys.path, [each for each in sys.path if each]
from dsh_code_python._world.program import main
sys.path = path
main(request)
""")
_MAX_EARLY_CHARS = 2000


async def run(
    program: Program, python: str, processes: Subprocess, sandboxing: Sandboxing | None
) -> Ended:
    try:
        found = await processes.resolve_executable(python)
    except ExecutableNotFoundError:
        raise _unavailable(f"{python} was not found") from None
    dialect = Dialect(lambda script: (found, "-c", script), {"TERM": "dumb"})
    runner = ShellRunner(ShellConfig(), dialect, processes, sandboxing)
    return await anew_if_outdated(partial(_attempt, program, runner, found))


async def _attempt(program: Program, runner: ShellRunner, python: str) -> Ended:
    to_program, for_program = anyio.create_memory_object_stream[bytes](math.inf)
    with to_program, for_program:
        to_program.send_nowait(_STARTER.payload(program.code))
        async with task_group() as calls:
            link = _Link(program, calls, to_program.send_nowait)
            streams = BufferedByteReceiveStream(for_program), _Sink(link.read), _Sink(link.show)
            relay = Relay(*streams, interactive=False)
            command = Command(_STARTER.source, session=program.session, relay=relay)
            try:
                async with runner.start(command) as running:
                    done = await running.wait()
            except DshError as error:
                if error.code == "PROGRAM_PROTOCOL" and not link.frames.is_ready:
                    raise _unavailable(f"{python} printed something as it started") from None
                raise
            return link.ending(done, python)


class _Link:
    def __init__(self, program: Program, tasks: TaskGroup, send: Callable[[bytes], None]) -> None:
        self._program, self._tasks, self._send = program, tasks, send
        self.frames = FrameReader()
        self._open: dict[int, anyio.CancelScope] = {}
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._early = ""
        """Printed before the program was known to start, so perhaps by a runner that failed."""

    def read(self, data: bytes) -> None:
        for frame in self.frames.feed(data):
            if isinstance(frame, Called):
                self._open[frame.id] = anyio.CancelScope()
                self._tasks.start_soon(self._answer, frame)
            elif not isinstance(frame, Cancelled):
                self.show(b"")
            elif frame.id in self._open:
                self._open[frame.id].cancel()

    def show(self, data: bytes, *, is_last: bool = False) -> None:
        self._early += self._decoder.decode(data, is_last)
        if self._early and (self.frames.is_ready or len(self._early) > _MAX_EARLY_CHARS):
            text, self._early = self._early, ""
            self._program.on_output(text)

    def ending(self, done: Finished, python: str) -> Ended:
        self.show(b"", is_last=True)
        if not self.frames.is_ready:
            said = self._early.strip().rpartition("\n")[2] or f"exit {done.signal or done.code}"
            raise _unavailable(f"{python} did not start ({said})")
        denied = done.sandbox is not None and (done.sandbox.denied or done.sandbox.offline)
        return Ended(done.code, done.signal, denied)

    async def _answer(self, call: Called) -> None:
        with self._open[call.id]:
            reply = await self._program.on_call(call.name, call.arguments)
            frame = {"id": call.id, "text": reply.text, "error": reply.error_code}
            self._send(f"{json.dumps(frame)}\n".encode())
        del self._open[call.id]


class _Sink(ByteSendStream):
    def __init__(self, take: Callable[[bytes], None]) -> None:
        self._take = take

    @override
    async def send(self, item: bytes) -> None:
        self._take(item)
        await anyio.lowlevel.checkpoint()  # A flood must let a limit take effect.

    @override
    async def aclose(self) -> None:
        pass


def _unavailable(why: str) -> DshError:
    return DshError(
        "PYTHON_UNAVAILABLE",
        f"{why}, so the program did not run. Install Python 3.8 or later where commands run, "
        "or name one in the setting code-runner.program. Until then, call the tools directly.",
    )
