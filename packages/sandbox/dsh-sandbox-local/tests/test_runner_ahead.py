"""A command whose runner was started ahead is as any other, and as confined."""

import os
import random
import signal
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from dsh_kernel import Mount
from dsh_process_tree import _standby
from dsh_sandbox import Policy, Sandbox, SandboxPolicy
from dsh_sandbox_local import SandboxConfig, sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_subprocess import Collect, Spawn, Subprocess
from dsh_subprocess_local import subprocess_local

pytestmark = pytest.mark.only_on("linux")
# The first process of a runner that was started for this command has it among its arguments.
TELL = "grep -q told-by /proc/1/cmdline || echo ahead >&2 # told-by\n"
KILLED_OWNER = """
import anyio, os, sys, dsh_harness
from dsh_shell import Command, Shell

async def main():
    async with dsh_harness.open("default", cwd=sys.argv[1]) as harness:
        for _ in range(200):
            command = Command(sys.argv[2], env={"OWNER": sys.argv[1]})
            if (await harness.get(Shell).run(command)).stderr.text:
                os.kill(os.getpid(), 9)

anyio.run(main)
"""


class Box:
    def __init__(self, scope, policy: Policy):
        self.sandbox, self.processes = scope.get(Sandbox), scope.get(Subprocess)
        self.policy = policy
        self.workspace = Path(policy.workspace_root)
        self.confined = None

    async def confine(self, policy=None, **env):
        out, env = Collect(1 << 16), {"OWNER": str(self.workspace), **env}
        spawn = Spawn(("true",), str(self.workspace), 0.2, stdout=out, stderr=out, env=env)
        self.confined = await self.sandbox.confine(spawn, policy or self.policy)

    def spawn(self, script, *words, **changes):
        """In the last view: other programs' sockets and files could have it made anew."""
        spawn = self.confined.spawn
        argv = (*spawn.runner.argv, "bash", "-c", TELL + script, "bash", *words)
        return self.processes.spawn(replace(spawn, argv=argv, **changes))

    async def run(self, script, *words, ahead=None, **changes):
        async with self.spawn(script, *words, **changes) as process:
            self.ended = await process.wait()
            self.errors = (await process.collected("stderr")).text
            assert ahead in (None, self.errors.startswith("ahead"))
            return (await process.collected("stdout")).text

    async def warm(self, policy=None, **env):
        await self.confine(policy, **env)
        await self.run("")
        await self.run("")
        await self.run("", ahead=True)
        await until(lambda: len(living(self.workspace)) == 3)  # The next one has set up.


def living(owner):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if b"=%s\0" % bytes(owner) in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(int(pid))
    return [pid for pid in found if pid != os.getpid()]


async def until(condition):
    with anyio.fail_after(60):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.02)


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path.resolve()
    monkeypatch.setenv("HOME", str(home))
    subprocess.run(["git", "init", "-q", home / "ws"], check=True)
    (home / "ws/secret").write_text("hunter2")
    return home


@pytest.fixture
async def new_box(bench, home):
    async def make():
        config = PolicyConfig(mode="workspace-write", deny_read=["secret", "~/later"])
        mounts = [
            Mount("subprocess", subprocess_local),
            Mount("sandbox", sandbox_local, SandboxConfig(backend="bubblewrap")),
            Mount("sandbox-policy", sandbox_policy, config),
        ]
        b = await stack.enter_async_context(bench(*mounts, cwd=home / "ws"))
        return Box(b.scope, await b.scope.get(SandboxPolicy).resolve())

    return make, (stack := AsyncExitStack())


@pytest.fixture
async def box(new_box):
    make, stack = new_box
    async with stack:
        yield (box := await make())
    assert not living(box.workspace)


@pytest.mark.parametrize("before", [None, "/usr"])
async def test_it_starts_in_the_same_state(box, monkeypatch, before):
    monkeypatch.setenv("OLDPWD", before) if before else monkeypatch.delenv("OLDPWD", raising=False)
    script = (
        "env | grep -v ^DSH_PROCESS_TREE | sort; pwd; umask; readlink /proc/self/fd/0; "
        "echo $$; ls /proc/self/fd; grep -E '^(Sig[IB]|Cap|NoNew|Seccomp)' /proc/self/status"
    )
    await box.confine(LINES="a\n'b'")
    usual = await box.run(script, ahead=False)
    await box.run("", ahead=False)
    assert await box.run(script, ahead=True) == usual


async def test_words_arrive_as_they_are(box):
    await box.warm()
    chance, pieces = random.Random(1), [*"'\"\\$`\n\t *;#!-a", "$1", "$(id)", "'\"$1\"'"]
    words = ["".join(chance.choices(pieces, k=chance.randrange(12))) for _ in range(60)]
    for more, ahead in (([], True), (["é\x01"], False), (["x" * 5000], False), ([], True)):
        shown = await box.run('printf "%s|" "$@"', *words, *more, ahead=ahead)
        assert shown.split("|")[:-1] == words + more


async def test_exits_signals_and_each_command_runs_once(box):
    await box.warm()
    for ending, code in (("exit 7", 7), ("kill -9 $$", 137), ("kill $$", 143), ("nothing", 127)):
        await box.run(f"echo >> count; {ending}", ahead=True)
        assert (box.ended.code, box.confined.runner_failed(box.ended)) == (code, False)
    assert (box.workspace / "count").read_text() == "\n" * 4


async def test_it_ends_with_all_that_it_started(box):
    await box.warm()
    daemon = "(trap '' TERM; exec setsid env -i OWNER=$PWD/d sleep 600) >/dev/null 2>&1 & "
    for rest in ("", "trap '' TERM; sleep 600"):
        async with box.spawn(daemon + rest) as process:
            await until(lambda: living(box.workspace / "d"))
            await (anyio.lowlevel.checkpoint() if rest else process.wait())
        assert not living(box.workspace / "d")


async def test_a_command_can_reach_neither_the_waiting_runner_nor_another_command(box):
    await box.warm()
    async with box.spawn("until [ -e go ]; do sleep 0.02; done") as job:
        assert await box.run("kill -9 -1; echo /proc/[0-9]*", ahead=True) == "/proc/1 /proc/2\n"
        await box.run("touch go", ahead=True)
        assert (await job.wait()).code == 0


async def test_the_directory_is_entered_when_the_command_starts(box):
    await box.warm()
    (inner := box.workspace / "it's").mkdir()
    await box.run('touch old; mv "$PWD" ../moved; mkdir "$PWD"', cwd=str(inner), ahead=True)
    assert await box.run("ls; pwd", cwd=str(inner), ahead=True) == f"{inner}\n"
    (box.workspace.parent / "later/in").mkdir(parents=True)
    await box.warm()
    await box.run("echo ran", cwd=str(box.workspace.parent / "later/in"))
    assert box.confined.runner_failed(box.ended)


async def test_a_narrower_policy_and_the_end_of_a_grant_hold_at_once(box, home):
    (home / "outside").mkdir()
    await box.warm(replace(box.policy, granted=(str(home / "outside"),)))
    await box.confine()
    assert await box.run("touch ~/outside/x || echo refused") == "refused\n"
    await box.warm()
    await box.confine(replace(box.policy, mode="read-only"))
    assert await box.run("touch x || echo refused") == "refused\n"


@pytest.mark.parametrize("path", ["ws/secret", "later", "ws/.git/config"])
async def test_a_path_that_appears_or_is_replaced_while_it_waits_is_guarded(box, home, path):
    await box.warm()
    (home / "new").write_text("hunter2")
    (home / "new").rename(home / path)
    await box.confine()
    shown = await box.run(f"echo changed >> ~/{path}; cat ~/{path}")
    assert (home / path).read_text() == "hunter2"
    assert ("hunter2" in shown) == path.endswith("config")


async def test_a_socket_that_appears_while_it_waits_is_hidden(box, home):
    (home / "s").mkdir()
    await box.warm()
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(home / "s/s"))
        await box.confine()
        assert await box.run("test -S ~/s/s || echo hidden") == "hidden\n"


async def test_what_a_child_inherits_is_as_of_the_command(box):
    await box.warm(WORD="old")
    await box.confine(WORD="new")
    assert await box.run("echo $WORD") == "new\n"
    await box.warm()
    before = os.umask(0o123)
    try:
        assert await box.run("umask") == "0123\n"
    finally:
        os.umask(before)


async def test_a_runner_that_died_while_it_waited_is_replaced(box):
    await box.warm()
    for pid in living(box.workspace):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    await until(lambda: not living(box.workspace))
    assert await box.run("echo ran", ahead=False) == "ran\n"


async def test_an_argv_that_a_wrapper_changed_runs_as_it_is(box):
    await box.warm()
    spawn = box.confined.spawn
    argv = ("env", "WRAPPED=yes", *spawn.runner.argv, "printenv", "WRAPPED")
    for _ in range(3):
        async with box.processes.spawn(replace(spawn, argv=argv)) as process:
            await process.wait()
            assert (await process.collected("stdout")).text == "yes\n"


async def test_one_that_is_not_used_goes(box, monkeypatch):
    await box.warm()
    monkeypatch.setattr(_standby, "IDLE_SECONDS", 0.05)
    await box.run("", ahead=True)
    await until(lambda: not living(box.workspace))


async def test_it_goes_when_its_session_is_released(box):
    await box.warm()
    await box.sandbox.release(box.policy.temp_directory)
    assert not living(box.workspace)


async def test_many_harnesses_keep_few_waiting(new_box, home):
    make, stack = new_box
    async with stack:
        for _ in range(_standby.MOST_WAITING + 1):
            await (box := await make()).confine()
            for _ in range(3):
                await box.run("")
        await until(lambda: len(living(home / "ws")) == 3 * _standby.MOST_WAITING)


async def test_an_ignored_signal_reaches_no_command(box):
    await box.confine()
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        for _ in range(3):
            await box.run("kill -HUP $$")
            assert box.ended.code == 128 + signal.SIGHUP
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.slow
async def test_it_goes_when_dsh_is_killed(home):
    argv = [sys.executable, "-c", KILLED_OWNER, str(home / "ws"), TELL]
    assert (await anyio.run_process(argv, check=False)).returncode == -signal.SIGKILL
    await until(lambda: not living(home / "ws"))
