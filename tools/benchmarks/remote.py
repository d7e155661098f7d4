#!/usr/bin/env python3
"""The ssh world beside OpenSSH's own tools, against one sshd on loopback."""

import os
import statistics
import subprocess
import time
import tracemalloc
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import anyio

import dsh_harness
from dsh_fs import FileSystem
from dsh_remote_testing import Machine, Relay, Sshd
from dsh_runtime import Harness
from dsh_sandbox import SandboxPolicy
from dsh_shell import Command, Shell
from dsh_subprocess import Spawn, Subprocess
from dsh_testing.model_server import ModelServer, Seen, Step, call
from dsh_tools import TOOL_RESULT

BIG_BYTES = 50_000_000
WINDOW_BYTES = 4 << 20
ROUND_TRIP = 0.05

Action = Callable[[], Awaitable[object]]


async def medians(rounds: int, *actions: Action) -> list[float]:
    """Seconds for each action. They take turns, so that all meet the same load."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds + 1):
        for action, taken in zip(actions, times, strict=True):
            began = time.perf_counter()
            await action()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken[1:]) for taken in times]


def report(what: str, ours: float, yardstick: str, theirs: float, unit: str) -> None:
    print(f"  {what:<28}{ours:8.1f} {unit:<6} {yardstick:<26}{theirs:7.1f}  x{ours / theirs:.2f}")


@contextmanager
def warm_master(sshd: Sshd, port: int) -> Iterator[list[str]]:
    """Options that send ssh and scp through a ControlMaster."""
    socket = sshd.folder / "master"
    options = ["-F", sshd.config_file, f"-oPort={port}", f"-oControlPath={socket}"]
    with subprocess.Popen(["ssh", *options, "-M", "-N", "box"]) as master:
        try:
            while not socket.exists() and master.poll() is None:
                time.sleep(0.01)
            yield options
        finally:
            master.terminate()


@asynccontextmanager
async def world(sshd: Sshd, use: str, cwd: str, port: int) -> AsyncIterator[Harness]:
    slot = {"use": use, "host": "box", "port": port, "config_file": sshd.config_file, "cwd": cwd}
    async with dsh_harness.open("ssh", set={f"ssh.{k}": v for k, v in slot.items()}) as harness:
        yield harness


def program(*argv: str) -> Action:
    async def run() -> None:
        subprocess.run(argv, stdin=subprocess.DEVNULL, check=True)  # noqa: ASYNC221

    return run


async def commands(harness: Harness, openssh: list[str], far: str) -> None:
    shell = harness.get(Shell)
    unconfined = await harness.get(SandboxPolicy).resolve(mode="danger-full-access")
    bare, confined, yardstick = await medians(
        40 if far == "loopback" else 8,
        partial(shell.run, Command("true", policy=unconfined)),
        partial(shell.run, Command("true")),
        program("ssh", *openssh, "box", "true"),
    )
    report(f"bash, {far}", bare * 1000, "ssh true, warm master", yardstick * 1000, "ms")
    report(
        f"sandboxed bash, {far}", confined * 1000, "ssh true, warm master", yardstick * 1000, "ms"
    )


async def big_file(harness: Harness, openssh: list[str], copy: str) -> None:
    fs, processes = harness.get(FileSystem), harness.get(Subprocess)

    async def in_windows() -> None:
        offset = 0
        while size := len(await fs.read_range("big", offset, WINDOW_BYTES)):
            offset += size
        assert offset == BIG_BYTES

    async def through_a_pipe() -> None:
        async with processes.spawn(Spawn(("cat", "big"), fs.cwd, 1, stdout="pipe")) as cat:
            assert sum([len(chunk) async for chunk in cat.stdout]) == BIG_BYTES

    scp = program("scp", "-q", *openssh, f"box:{fs.cwd}/big", copy)
    *ours, yardstick = await medians(5, in_windows, through_a_pipe, scp)
    for read, seconds in zip((in_windows, through_a_pipe), ours, strict=True):
        what = f"50 MB {read.__name__.replace('_', ' ')}"
        report(
            what, BIG_BYTES / seconds / 1e6, "scp, warm master", BIG_BYTES / yardstick / 1e6, "MB/s"
        )
        tracemalloc.start()
        await read()
        report("  peak memory", tracemalloc.get_traced_memory()[1] / 1e6, "the file", 50, "MB")
        tracemalloc.stop()


async def file_tools(sshd: Sshd, use: str, cwd: str, port: int) -> list[float]:
    """Seconds from the model's call of `read`, and of `edit`, to its result."""
    moments: list[float] = []
    ends: list[float] = []

    def script(seen: Seen) -> Step:
        assert not any(message.is_error for message in seen.messages), seen.last_result
        moments.append(time.perf_counter())
        if len(moments) > 20:
            return "done"
        if len(moments) % 2:
            return call("read", file_path="small")
        return call("edit", file_path="small", old_string="end", new_string="more end")

    with ModelServer(script) as server:
        os.environ.update(server.env)
        async with world(sshd, use, cwd, port) as harness:
            with harness.scope.events.on(TOOL_RESULT, lambda _: ends.append(time.perf_counter())):
                await harness.run("go")
    steps = [end - start for start, end in zip(moments, ends, strict=False)]
    return [statistics.median(steps[0::2]), statistics.median(steps[1::2])]


async def main() -> None:
    with Machine() as machine, Sshd(machine) as sshd, Relay(sshd.port, ROUND_TRIP) as relay:
        os.environ["DSH_HOME"] = str(machine.folder / "dsh")
        cwd = machine.workspace()
        machine.peek(f"{cwd}/big").write_bytes(os.urandom(BIG_BYTES))
        machine.peek(f"{cwd}/small").write_text("end\n")
        for use in ("ssh-paramiko", "ssh-command"):
            print(use)
            with warm_master(sshd, sshd.port) as openssh:
                async with world(sshd, use, cwd, sshd.port) as harness:
                    await commands(harness, openssh, "loopback")
                    await big_file(harness, openssh, str(machine.folder / "copy"))
            with warm_master(sshd, relay.port) as openssh:
                async with world(sshd, use, cwd, relay.port) as harness:
                    await commands(harness, openssh, "50 ms away")
            near = await file_tools(sshd, use, cwd, sshd.port)
            far = await file_tools(sshd, use, cwd, relay.port)
            for tool, here, there in zip(("read", "edit"), near, far, strict=True):
                report(f"{tool}, 50 ms away", (there - here) / ROUND_TRIP, "the limit", 2, "trips")


if __name__ == "__main__":
    anyio.run(main)
