import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from dsh_kernel import Mount, open_scope, provider
from dsh_launch import CHECKUP, Launch
from dsh_subprocess import Collect, ExecutableNotFoundError, Exit, Spawn, SpawnError, Subprocess
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites.subprocess import SubprocessSuite


@asynccontextmanager
async def world(cwd):
    @provider(Launch)
    async def launch():
        yield Launch(cwd, cwd.resolve(), secret_names=frozenset({"DATABASE_URL"}))

    async with open_scope(Mount("launch", launch), Mount("subprocess", subprocess_local)) as scope:
        yield scope


@pytest.fixture
async def processes(tmp_path, monkeypatch):
    for name, value in SubprocessSuite.environment.items():
        monkeypatch.setenv(name, value)
    async with world(tmp_path) as scope:
        yield scope.get(Subprocess)


class TestLocal(SubprocessSuite):
    python = sys.executable


def bash(processes, script):
    return Spawn(("bash", "-c", script), processes.cwd, 0.1, stdout=Collect(100_000))


async def output_of(processes, script):
    async with processes.spawn(bash(processes, script)) as process:
        await process.wait()
        return (await process.collected("stdout")).text


def alive(pid):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listed.stdout.strip()[:1] not in ("", "Z")


async def until(condition):
    with anyio.fail_after(30):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.01)


async def test_model_settings_and_the_profiles_secrets_stay_here(processes, monkeypatch):
    names = ["DATABASE_URL", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "DEEPSEEK_BASE_URL"]
    for name in names:
        monkeypatch.setenv(name, "https://me:hunter2@example.invalid")
    monkeypatch.setenv("https_proxy", "http://proxy.invalid")
    env = await output_of(processes, "env")
    assert "hunter2" not in env
    assert "https_proxy=http://proxy.invalid" in env


async def test_git_settings_in_the_environment_stay_whole(processes, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "user.name", "VALUE_0": "Me"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert await output_of(processes, "git config user.name") == "Me\n"


async def test_a_relative_path_entry_cannot_supply_a_program(processes, tmp_path, monkeypatch):
    (tmp_path / "planted").write_text("#!/bin/sh\n")
    (tmp_path / "planted").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ExecutableNotFoundError):
        await processes.resolve_executable("planted", {"PATH": ".::"})
    async with processes.spawn(Spawn(("./planted",), processes.cwd, 1)) as process:
        assert await process.wait() == Exit(0)


NOTE_PID = "sh -c 'trap \"\" TERM; echo $$ >new; mv new pid; exec sleep 60' >/dev/null"
AWAIT_PID = "until [ -e pid ]; do sleep 0.01; done"
ESCAPES = {
    "session": f"(setsid {NOTE_PID} &); {AWAIT_PID}",
    "group and environment": f"set -m; env -i {NOTE_PID} & {AWAIT_PID}",
    "session, after a while": f"sleep 0.6; (setsid {NOTE_PID} &); {AWAIT_PID}",
}


@pytest.mark.only_on("linux")
@pytest.mark.parametrize("script", ESCAPES.values(), ids=ESCAPES)
async def test_an_orphan_that_left_is_ended(processes, tmp_path, script):
    await output_of(processes, script)
    assert not alive(int((tmp_path / "pid").read_text()))


@pytest.mark.only_on("linux")
async def test_a_child_with_no_mark_is_found_by_its_parent(processes, tmp_path):
    async with processes.spawn(bash(processes, f"env -i setsid {NOTE_PID} & wait")):
        await until((tmp_path / "pid").exists)
    assert not alive(int((tmp_path / "pid").read_text()))


@pytest.mark.only_on("linux")
async def test_a_daemon_caught_in_the_act_is_ended(processes):
    script = "setsid sleep 60 >/dev/null & echo $!"
    pids = [int(await output_of(processes, script)) for _ in range(30)]
    assert not list(filter(alive, pids))


async def test_neighbours_are_left_alone(processes):
    async with processes.spawn(bash(processes, "sleep 60")) as first:
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
            async with processes.spawn(replace(bash(processes, "cat"), stdin="pipe")) as second:
                await first.terminate()
                await second.stdin.aclose()
                assert await second.wait() == Exit(0)
        assert stranger.returncode == 0


async def test_a_stopped_process_hears_term(processes):
    spawn = replace(bash(processes, "trap 'exit 7' TERM; echo $$ >pid; kill -STOP $$"), grace=30)
    stopped = "until ps -o stat= -p $(cat pid) | grep -q T; do sleep 0.01; done"
    async with processes.spawn(spawn) as process:
        await output_of(processes, stopped)
        await process.terminate()
        assert await process.wait() == Exit(7)


@pytest.mark.only_on("linux")
async def test_an_interactive_shell_shows_its_waiting_and_ends_with_its_jobs(processes, tmp_path):
    async def front(wanted):
        with anyio.fail_after(30):
            while not ((found := await terminal.foreground()) and wanted(found)):  # noqa: ASYNC110
                await anyio.sleep(0.01)
        return found

    argv = ("bash", "--norc", "--noprofile", "-i")
    spawn = Spawn(argv, processes.cwd, 0.5, env={"HISTFILE": ""})
    async with processes.spawn_terminal(spawn, 24, 80) as terminal:
        shell = await front(lambda found: found.input_waiting)
        await terminal.stdin.send(f"nohup {NOTE_PID} & cat\n".encode())
        await front(lambda found: found.input_waiting and found.group != shell.group)
        await terminal.signal_foreground("SIGINT")
        await front(lambda found: found == shell)
        await until((tmp_path / "pid").exists)
        await terminal.terminate()
        assert await terminal.wait() == Exit(None, "SIGHUP")
        assert not alive(int((tmp_path / "pid").read_text()))


async def test_a_terminal_needs_a_size(processes):
    with pytest.raises(SpawnError, match="0 by 80"):
        async with processes.spawn_terminal(bash(processes, "true"), 0, 80):
            pass


async def test_no_descriptor_or_zombie_is_left(processes):
    async def use():
        spawn = replace(bash(processes, "echo $$"), stdin="pipe", stderr="pipe", report=True)
        async with processes.spawn(spawn) as process:
            await process.wait()
        async with processes.spawn_terminal(spawn, 24, 80) as terminal:
            await terminal.stdin.send(b"x")
        with pytest.raises(SpawnError):
            await output_of(processes, "\0")
        return int((await process.collected("stdout")).text)

    await use()
    before = len(os.listdir("/dev/fd"))
    with pytest.raises(ProcessLookupError):
        os.kill(await use(), 0)
    assert len(os.listdir("/dev/fd")) <= before


async def test_stopping_the_service_ends_trees_and_removes_temp_files(tmp_path):
    (tmp_path / "precious").mkdir(0o500)
    async with world(tmp_path) as scope:
        processes = scope.get(Subprocess)
        temp = await processes.temp_directory("s")
        litter = f"cd {temp}; mkdir -p a/b; ln -s {tmp_path}/precious a/link; chmod 500 a"
        await output_of(processes, litter)
        async with processes.spawn(bash(processes, "sleep 60")) as process:
            await scope.aclose()
            assert await process.wait() == Exit(None, "SIGTERM")
    assert not Path(temp).parent.exists()
    assert (tmp_path / "precious").stat().st_mode & 0o777 == 0o500
    with pytest.raises(SpawnError, match="stopped"):
        await output_of(processes, "true")


async def test_a_removed_temp_directory_returns(processes):
    temp = Path(await processes.temp_directory("s"))
    temp.rmdir()
    assert await processes.temp_directory("s") == str(temp)
    assert temp.is_dir()


async def test_doctor_hears_what_is_contained(tmp_path):
    async def nothing(_):
        return []

    async with world(tmp_path) as scope:
        findings = await scope.events.run(CHECKUP, None, nothing)
    [finding] = [each for each in findings if each.subject != "environment"]
    assert finding.status == ("warning" if sys.platform == "darwin" else "ok")


HARNESS = """
import asyncio, sys
from dsh_process_tree import Spawn, Supervisor

async def main():
    supervisor = Supervisor((), print)
    print(supervisor.temp_directory("s"), flush=True)
    await supervisor.spawn(Spawn(["bash", "-c", sys.argv[1]], ".", 1))
    await asyncio.sleep(60)

asyncio.run(main())
"""


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(f"{NOTE_PID} & wait", id="group"),
        pytest.param(ESCAPES["session"], id="session", marks=pytest.mark.only_on("linux")),
        pytest.param(
            f"sleep 0.2; {ESCAPES['group and environment']}",
            id="group and environment",
            marks=pytest.mark.only_on("linux"),
        ),
    ],
)
async def test_a_killed_harness_leaves_nothing(tmp_path, script):
    argv = [sys.executable, "-c", HARNESS, script]
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with (
        subprocess.Popen(argv, cwd=tmp_path, **options) as harness,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger,
    ):
        try:
            temp = Path(harness.stdout.readline().strip())
            await until((tmp_path / "pid").exists)
            pid = int((tmp_path / "pid").read_text())
            assert alive(pid)
            assert temp.is_dir()
        finally:
            os.killpg(harness.pid, signal.SIGKILL)
        await until(lambda: not alive(pid) and not temp.parent.exists())
    assert stranger.returncode == 0
