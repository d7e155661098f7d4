"""What every `Subprocess` provider must do."""

from collections.abc import Mapping
from dataclasses import replace

import anyio
import pytest
from anyio.abc import ByteReceiveStream

from dsh_subprocess import (
    Collect,
    Collected,
    ExecutableNotFoundError,
    Exit,
    Process,
    Spawn,
    SpawnError,
    Subprocess,
    Terminal,
)
from dsh_testing.suites._programs import (
    LOCK_STATE,
    PATIENCE,
    PRELUDE,
    stubborn_child,
    until_it_says,
)

_COUNT = "sys.stdout.write(''.join('%05d\\n' % n for n in range(20000)))"
_COUNTED = "".join(f"{n:05}\n" for n in range(20000))


class SubprocessSuite:
    """Subclass this, and add a fixture `processes` that gives the provider.

    The world needs Python 3.8 or later, and `cwd` must be an empty directory that it may write.
    To test scrubbing, start the world with `SubprocessSuite.environment` set.
    """

    pytestmark = pytest.mark.anyio
    python = "python3"
    environment: Mapping[str, str] = {
        "SUITE_PLAIN": "kept",
        "SUITE_API_KEY": "dropped",
        "suite_token": "dropped",
        "DSH_SUITE": "dropped",
    }

    def spawn(self, processes: Subprocess, program: str, *arguments: str) -> Spawn:
        argv = (self.python, "-S", "-X", "utf8", "-c", PRELUDE + program, *arguments)
        return Spawn(argv, processes.cwd, 0.2, stdout=Collect(4096), stderr=Collect(4096))

    async def lock_state(self, processes: Subprocess) -> str:
        return (await _finish(processes, self.spawn(processes, LOCK_STATE)))[1].text.strip()

    async def test_exit_code_and_both_streams(self, processes: Subprocess) -> None:
        program = "print('out'); print('err', file=sys.stderr); sys.exit(3)"
        async with processes.spawn(self.spawn(processes, program)) as process:
            assert await process.wait() == await process.wait() == Exit(3)
            assert await process.collected("stdout") == Collected("out\n", 0, "", 4)
            assert await process.collected("stderr") == Collected("err\n", 0, "", 4)

    async def test_a_signal_is_not_an_exit_code(self, processes: Subprocess) -> None:
        killed, _ = await _finish(processes, self.spawn(processes, "os.kill(os.getpid(), 9)"))
        exited, _ = await _finish(processes, self.spawn(processes, "sys.exit(137)"))
        assert (killed, exited) == (Exit(None, "SIGKILL"), Exit(137))

    @pytest.mark.parametrize("report", [False, True])
    async def test_arguments_stay_text(self, processes: Subprocess, report: bool) -> None:
        arguments = ["", "a b", "$HOME", "`id`", "'\"", "*", "é\n", "--"]
        spawn = replace(self.spawn(processes, "print(sys.argv[1:])", *arguments), report=report)
        assert (await _finish(processes, spawn))[1].text == f"{arguments}\n"

    async def test_runs_in_the_given_directory(self, processes: Subprocess) -> None:
        directory = await processes.temp_directory("elsewhere")
        spawn = replace(self.spawn(processes, "print(os.getcwd())"), cwd=directory)
        assert (await _finish(processes, spawn))[1].text == f"{directory}\n"

    async def test_secrets_are_scrubbed_unless_given(self, processes: Subprocess) -> None:
        names = (*self.environment, "GIVEN_TOKEN")
        spawn = self.spawn(processes, "print(*map(os.environ.get, sys.argv[1:]))", *names)
        _, output = await _finish(processes, replace(spawn, env={"GIVEN_TOKEN": "given"}))
        assert output.text == "kept None None None given\n"

    async def test_leads_a_session_with_empty_input(self, processes: Subprocess) -> None:
        program = "print(os.getsid(0) == os.getpid(), repr(sys.stdin.read()))"
        assert (await _finish(processes, self.spawn(processes, program)))[1].text == "True ''\n"

    @pytest.mark.parametrize("report", [False, True])
    async def test_input_is_written_then_closed(self, processes: Subprocess, report: bool) -> None:
        spawn = self.spawn(processes, "print(len(sys.stdin.buffer.read()))")
        _, output = await _finish(processes, replace(spawn, stdin=bytes(10**6), report=report))
        assert output.text == "1000000\n"

    async def test_unread_input_is_no_error(self, processes: Subprocess) -> None:
        spawn = replace(self.spawn(processes, "pass"), stdin=bytes(10**6))
        assert (await _finish(processes, spawn))[0] == Exit(0)

    async def test_pipes_carry_every_byte(self, processes: Subprocess) -> None:
        program = "import shutil; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)"
        spawn = replace(self.spawn(processes, program), stdin="pipe", stdout="pipe")
        data = bytes(range(256)) * 8192

        async def send(process: Process) -> None:
            await process.stdin.send(data)
            await process.stdin.aclose()

        async with processes.spawn(spawn) as process, anyio.create_task_group() as tasks:
            tasks.start_soon(send, process)
            received = await _read_all(process.stdout)
        assert received == data

    async def test_a_pipe_is_readable_after_the_exit(self, processes: Subprocess) -> None:
        spawn = replace(self.spawn(processes, "sys.stderr.write('last')"), stderr="pipe")
        async with processes.spawn(spawn) as process:
            await process.wait()
            assert await _read_all(process.stderr) == b"last"

    async def test_writing_to_the_dead_is_an_error(self, processes: Subprocess) -> None:
        async def flood(process: Process) -> None:
            for _ in range(1000):
                await process.stdin.send(bytes(65536))

        async with processes.spawn(replace(self.spawn(processes, "pass"), stdin="pipe")) as process:
            await process.wait()
            with pytest.raises(anyio.BrokenResourceError):
                await flood(process)

    async def test_an_unread_pipe_does_not_block_the_end(self, processes: Subprocess) -> None:
        spawn = self.spawn(processes, "while True: os.write(1, bytes(65536))")
        async with processes.spawn(replace(spawn, stdout="pipe")) as process:
            await process.stdout.receive()
            await process.terminate()
            assert await process.wait() == Exit(None, "SIGTERM")

    async def test_report_is_descriptor_3_and_bounded(self, processes: Subprocess) -> None:
        spawn = self.spawn(processes, "os.write(3, b'ready' + bytes(200000))")
        reported, _ = await _finish(processes, replace(spawn, report=True))
        assert reported == Exit(0, None, b"ready" + bytes(4091))
        assert (await _finish(processes, spawn))[0] == Exit(1)

    async def test_long_output_keeps_head_and_tail(self, processes: Subprocess) -> None:
        _, output = await _finish(processes, self.spawn(processes, _COUNT))
        assert output.head.startswith("00000\n")
        assert output.tail.endswith("19999\n")
        assert len(output.head + output.tail) <= 4096
        assert len(output.head + output.tail) + output.omitted == output.next_offset == 120000
        assert output.spill_path is None

    async def test_offsets_count_the_whole_stream(self, processes: Subprocess) -> None:
        async with processes.spawn(self.spawn(processes, _COUNT)) as process:
            await process.wait()
            assert await process.collected("stdout", 119994) == Collected("19999\n", 0, "", 120000)
            behind = await process.collected("stdout", 60000)
            assert (behind.head, behind.omitted + len(behind.tail)) == ("", 60000)
            assert await process.collected("stdout", 60000) == behind

    async def test_cuts_fall_between_characters(self, processes: Subprocess) -> None:
        spawn = self.spawn(processes, "os.write(1, '€'.encode() * 5000)")
        _, output = await _finish(processes, spawn)
        assert set(output.head + output.tail) == {"€"}

    async def test_a_spill_is_whole_and_private_or_absent(self, processes: Subprocess) -> None:
        directory, spawn = await processes.temp_directory("spill"), self.spawn(processes, _COUNT)
        _, cut = await _finish(processes, replace(spawn, stdout=Collect(100, directory, 119999)))
        _, whole = await _finish(processes, replace(spawn, stdout=Collect(100, directory, 120000)))
        assert cut.spill_path is None
        assert whole.spill_path
        program = """
[path] = [entry.path for entry in os.scandir(sys.argv[1])]
print(path, oct(os.stat(path).st_mode & 0o777), open(path).read(), end="")"""
        look = replace(self.spawn(processes, program, directory), stdout=Collect(200000))
        assert (await _finish(processes, look))[1].text == f"{whole.spill_path} 0o600 {_COUNTED}"

    async def test_terminate_asks_before_it_kills(self, processes: Subprocess) -> None:
        program = """
signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
print("started", flush=True)
time.sleep(60)"""
        async with processes.spawn(replace(self.spawn(processes, program), grace=20)) as process:
            await _started(process)
            await process.terminate()
            await process.terminate()
            assert await process.wait() == Exit(7)

    async def test_terminate_reaches_a_stubborn_grandchild(self, processes: Subprocess) -> None:
        async with processes.spawn(self.spawn(processes, stubborn_child())) as process:
            await _started(process)
            assert await self.lock_state(processes) == "held"
            await process.terminate()
            assert await self.lock_state(processes) == "free"

    async def test_the_tree_ends_with_the_block_not_the_leader(self, processes: Subprocess) -> None:
        spawn = self.spawn(processes, stubborn_child(parent="pass"))
        async with processes.spawn(spawn) as process:
            with anyio.fail_after(PATIENCE):
                assert await process.wait() == Exit(0)
            assert await self.lock_state(processes) == "held"
        assert await self.lock_state(processes) == "free"

    async def test_cancellation_ends_the_tree(self, processes: Subprocess) -> None:
        with anyio.CancelScope() as scope:
            async with processes.spawn(self.spawn(processes, stubborn_child())) as process:
                await _started(process)
                scope.cancel()
                await process.wait()
        assert await self.lock_state(processes) == "free"

    async def test_a_cancelled_wait_leaves_the_process_alone(self, processes: Subprocess) -> None:
        spawn = replace(self.spawn(processes, "sys.exit(int(input()))"), stdin="pipe")
        async with processes.spawn(spawn) as process:
            with anyio.move_on_after(0.05):
                await process.wait()
            await process.stdin.send(b"5\n")
            assert await process.wait() == Exit(5)

    async def test_finds_programs(self, processes: Subprocess) -> None:
        path = await processes.resolve_executable(self.python)
        assert path.startswith("/")
        assert await processes.resolve_executable(path) == path
        with pytest.raises(ExecutableNotFoundError):
            await processes.resolve_executable("sh", {"PATH": processes.cwd})
        with pytest.raises(SpawnError, match="relative"):
            await processes.resolve_executable("./sh")

    @pytest.mark.parametrize("report", [False, True])
    async def test_failures_to_start_say_why(self, processes: Subprocess, report: bool) -> None:
        good = replace(self.spawn(processes, "pass"), report=report)
        with pytest.raises(ExecutableNotFoundError, match="no-such-program"):
            await _finish(processes, replace(good, argv=("no-such-program",)))
        for code, bad in [
            ("INVALID_CWD", replace(good, cwd=f"{processes.cwd}/missing")),
            ("SPAWN_FAILED", replace(good, argv=(*good.argv, "a\0b"))),
            ("SPAWN_FAILED", replace(good, argv=(*good.argv, "x" * 3_000_000))),
        ]:
            with pytest.raises(SpawnError) as raised:
                await _finish(processes, bad)
            assert raised.value.code == code

    async def test_each_session_has_one_private_directory(self, processes: Subprocess) -> None:
        first, second = await processes.temp_directory("a"), await processes.temp_directory("../a")
        assert first == await processes.temp_directory("a") != second
        program = "print(oct(os.stat(sys.argv[1]).st_mode & 0o777), os.path.realpath(sys.argv[1]))"
        _, output = await _finish(processes, self.spawn(processes, program, second))
        assert output.text == f"0o700 {second}\n"

    @pytest.mark.parametrize("report", [False, True])
    async def test_a_terminal_controls_its_process(
        self, processes: Subprocess, report: bool
    ) -> None:
        program = f"""
if {report}: os.write(3, b"ready")
print(*map(os.isatty, range(3)), *os.get_terminal_size(), file=open("/dev/tty", "w"), flush=True)
print(input().upper(), *os.get_terminal_size(), file=sys.stderr)
sys.exit(4)"""
        spawn = replace(self.spawn(processes, program), report=report)
        async with processes.spawn_terminal(spawn, 40, 160) as terminal:
            await _shown(terminal, b"True True True 160 40\r\n")
            await terminal.resize(10, 20)
            await terminal.stdin.send(b"typed\n")
            assert await _read_all(terminal.stdout) == b"typed\r\nTYPED 20 10\r\n"
            assert await terminal.wait() == Exit(4, None, b"ready" if report else b"")
            assert await terminal.foreground() is None
            assert not await terminal.signal_foreground("SIGINT")

    async def test_a_signal_reaches_only_the_foreground(self, processes: Subprocess) -> None:
        program = """
print("shell", flush=True)
input()
if os.fork() == 0:
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.tcsetpgrp(0, os.getpid())
    print("job", flush=True)
    time.sleep(60)
sys.exit(os.WTERMSIG(os.wait()[1]))"""
        async with processes.spawn_terminal(self.spawn(processes, program), 24, 80) as terminal:
            await _shown(terminal, b"shell")
            shell = await terminal.foreground()
            await terminal.stdin.send(b"\n")
            await _shown(terminal, b"job")
            job = await terminal.foreground()
            assert shell
            assert job
            assert (job.group == shell.group, job.input_waiting) == (False, False)
            assert await terminal.signal_foreground("SIGTERM")
            assert await terminal.wait() == Exit(15)

    async def test_a_terminal_ends_with_its_block(self, processes: Subprocess) -> None:
        program = stubborn_child(child="signal.signal(signal.SIGHUP, signal.SIG_IGN)")
        async with processes.spawn_terminal(self.spawn(processes, program), 24, 80) as terminal:
            await _shown(terminal, b"started")
        assert await self.lock_state(processes) == "free"


async def _shown(terminal: Terminal, text: bytes) -> None:
    seen = b""
    with anyio.move_on_after(PATIENCE):
        async for chunk in terminal.stdout:
            if text in (seen := seen + chunk):
                break
    assert text in seen


async def _finish(processes: Subprocess, spawn: Spawn) -> tuple[Exit, Collected]:
    async with processes.spawn(spawn) as process:
        with anyio.fail_after(PATIENCE):
            return await process.wait(), await process.collected("stdout")


async def _started(process: Process) -> None:
    async def so_far() -> str:
        return (await process.collected("stdout")).text

    await until_it_says("started", so_far)


async def _read_all(stream: ByteReceiveStream) -> bytes:
    with anyio.fail_after(PATIENCE):
        return b"".join([chunk async for chunk in stream])
