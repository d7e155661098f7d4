"""Each test starts an owner of its own, as the state of signals belongs to a whole process."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.only_on("linux")

OWNER = """
import asyncio, os, signal, sys
from dsh_process_tree import Collect, Size, Spawn, Supervisor

async def status(supervisor):
    argv = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    process = await supervisor.spawn(Spawn(argv, "/", 1, stdout=Collect(999), report=True))
    await process.wait()
    print(*process.collected("stdout").head.split()[1::2])

async def interrupt(supervisor):
    argv = ["sh", "-c", "echo ready; exec sleep 600"]
    process = await supervisor.spawn(Spawn(argv, "/", 1, "pipe", "pipe", terminal=Size(24, 80)))
    await process.readers["stdout"].read(99)
    await process.stdin.write(b"\\x03")
    print((await process.wait()).signal)

def state():
    return signal.getsignal(signal.SIGHUP), signal.pthread_sigmask(signal.SIG_BLOCK, ())

async def main():
    supervisor, before = Supervisor((), print), state()
    try:
        await asyncio.wait_for(globals()[sys.argv[2]](supervisor), 60)
    finally:
        await supervisor.close()
    assert state() == before

exec(sys.argv[1])
asyncio.run(main())
"""
CHOSEN = "(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGRTMIN + 1)"
STARTS = {
    "ignored": f"for number in {CHOSEN}: signal.signal(number, signal.SIG_IGN)",
    "blocked": f"signal.pthread_sigmask(signal.SIG_BLOCK, {CHOSEN})",
}
ORDINARY = """
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE}:
    signal.signal(number, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_SETMASK, ())
"""
REPORT_FORKS = "\nos.register_at_fork(before=lambda: print('forked'))"


def owner(start, action):
    argv = [sys.executable, "-c", OWNER, start, action]
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


@pytest.mark.parametrize("start", STARTS)
def test_a_command_has_no_ignored_or_blocked_signal(start):
    kept_by_libc = 0b11 << 31
    assert [int(mask, 16) & ~kept_by_libc for mask in owner(STARTS[start], "status")] == [0, 0]


@pytest.mark.parametrize("start", STARTS)
def test_ctrl_c_works_in_a_terminal(start):
    assert owner(STARTS[start], "interrupt") == ["SIGINT"]


def test_only_an_owner_that_needs_it_runs_python_in_the_child():
    assert "forked" not in owner(ORDINARY + REPORT_FORKS, "status")
    assert "forked" in owner(STARTS["ignored"] + REPORT_FORKS, "status")
