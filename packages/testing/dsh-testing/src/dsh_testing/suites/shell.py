"""What every `Shell` provider must do."""

import math
from dataclasses import replace

import anyio
import pytest

from dsh_shell import Command, Running, Shell
from dsh_subprocess import SpawnError
from dsh_testing.suites._former_names import FormerShellNames
from dsh_testing.suites._programs import LOCK_STATE, PRELUDE, stubborn_child, until_it_says

_WAIT_FOR_GO = "while not os.path.exists('go'): time.sleep(0.01)"


class ShellSuite(FormerShellNames):
    """Subclass this, and add a fixture `shell` that gives the provider.

    The world needs Python 3.8 or later, and `cwd` must be an empty directory that commands may
    write. Override `script` if the dialect does not pass on its last program's exit code.
    """

    pytestmark = pytest.mark.anyio
    python = "python3"

    def script(self, program: str) -> str:
        """A script in the shell's dialect that runs a Python program."""
        encoded = (PRELUDE + program).encode().hex()
        return f"""{self.python} -S -X utf8 -c "exec(bytes.fromhex('{encoded}'))\""""

    def command(self, program: str) -> Command:
        return Command(self.script(program))

    async def lock_state(self, shell: Shell) -> str:
        return (await shell.run(self.command(LOCK_STATE))).output.strip()

    async def test_resolve_fills_every_default_and_applies_the_caps(self, shell: Shell) -> None:
        config, request = shell.config, shell.resolve(Command("true"))
        assert (request.script, request.cwd, request.stdin) == ("true", shell.cwd, None)
        assert 0 < request.timeout <= config.max_timeout
        assert 0 < request.max_output_bytes <= config.max_output_bytes
        assert shell.resolve(Command("true", math.inf)).timeout <= config.max_timeout
        asked = shell.resolve(Command("true", 0.5, cwd="a", max_output_bytes=9))
        assert (asked.timeout, asked.cwd, asked.max_output_bytes) == (0.5, f"{shell.cwd}/a", 9)

    async def test_a_resolved_request_can_be_launched(self, shell: Shell) -> None:
        async with shell.launch(shell.resolve(self.command("print(os.getcwd())"))) as running:
            assert (await running.wait()).output == f"{shell.cwd}\n"

    async def test_a_failure_is_a_result(self, shell: Shell) -> None:
        done = await shell.run(self.command("print('é'); print('e', file=sys.stderr); sys.exit(3)"))
        assert (done.code, done.signal, done.timed_out) == (3, None, False)
        assert (done.stdout.text, done.stderr.text, done.output) == ("é\n", "e\n", "é\ne\n")

    @pytest.mark.parametrize("code", [1, 125, 126, 127, 255])
    async def test_no_output_imitates_a_broken_runner(self, shell: Shell, code: int) -> None:
        done = await shell.run(self.command(f"sys.stderr.write('bwrap: no'); sys.exit({code})"))
        assert done.code == code

    async def test_says_whether_it_confined(self, shell: Shell) -> None:
        done = await shell.run(self.command("pass"))
        expected = None if shell.sandbox_mode == "danger-full-access" else shell.sandbox_mode
        assert (done.sandbox and done.sandbox.mode) == expected

    async def test_each_command_gets_a_fresh_shell(self, shell: Shell) -> None:
        await shell.run(Command("cd .."))
        assert (await shell.run(self.command("print(os.getcwd())"))).output == f"{shell.cwd}\n"

    async def test_a_directory_is_relative_to_the_workspace(self, shell: Shell) -> None:
        await shell.run(self.command("os.mkdir('a b')"))
        where = self.command("print(os.getcwd())")
        for cwd in ("a b", f"{shell.cwd}/a b"):
            assert (await shell.run(replace(where, cwd=cwd))).output == f"{shell.cwd}/a b\n"
        with pytest.raises(SpawnError, match="missing"):
            await shell.run(replace(where, cwd="missing"))

    async def test_takes_input_and_variables(self, shell: Shell) -> None:
        command = self.command("print(sys.stdin.read(), os.environ['A_KEY'], os.environ['PAGER'])")
        done = await shell.run(replace(command, stdin=b"in", env={"A_KEY": "$x", "PAGER": "mine"}))
        assert done.output == "in $x mine\n"

    async def test_nothing_can_wait_for_a_person(self, shell: Shell) -> None:
        program = """
try:
    open("/dev/tty")
except OSError:
    print(repr(sys.stdin.read()), os.environ.get("GIT_PAGER"), os.environ.get("GIT_EDITOR"))"""
        assert (await shell.run(self.command(program))).output == "'' cat true\n"

    async def test_the_temp_directory_lasts_between_commands(self, shell: Shell) -> None:
        note = "os.path.join(os.environ['TMPDIR'], 'note')"
        await shell.run(self.command(f"with open({note}, 'w') as file: file.write('kept')"))
        assert (await shell.run(self.command(f"print(open({note}).read())"))).output == "kept\n"

    async def test_long_output_is_cut_and_spilled(self, shell: Shell) -> None:
        flood = self.command("print('BEGIN' + 'x' * 999992 + 'END', end='')")
        output = (await shell.run(replace(flood, max_output_bytes=10))).stdout
        assert (output.head, output.omitted, output.tail) == ("BEGIN", 999990, "xxEND")
        size = await shell.run(self.command(f"print(len(open({output.spill_path!r}).read()))"))
        assert size.output == "1000000\n"

    async def test_a_timeout_ends_the_tree_and_keeps_the_output(self, shell: Shell) -> None:
        # A loaded machine can use up a short timeout before the command has started.
        for timeout in (0.5, 3, 20):
            done = await shell.run(replace(self.command(stubborn_child()), timeout=timeout))
            assert done.timed_out
            if "started" in done.output:
                break
        assert "started" in done.output
        assert await self.lock_state(shell) == "free"

    async def test_dying_unasked_is_not_a_timeout(self, shell: Shell) -> None:
        done = await shell.run(self.command("os.kill(os.getpid(), signal.SIGTERM)"))
        assert done.code != 0
        assert not done.timed_out

    async def test_cancellation_ends_the_tree(self, shell: Shell) -> None:
        program = stubborn_child(parent="open('go', 'w').close(); time.sleep(60)")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(shell.run, self.command(program))
            await shell.run(self.command(_WAIT_FOR_GO))
            tasks.cancel_scope.cancel()
        assert await self.lock_state(shell) == "free"

    async def test_nothing_outlives_a_finished_command(self, shell: Shell) -> None:
        done = await shell.run(self.command(stubborn_child(parent="pass")))
        assert (done.code, done.output) == (0, "started\n")
        assert await self.lock_state(shell) == "free"

    async def test_a_started_command_is_read_bit_by_bit(self, shell: Shell) -> None:
        command = self.command(f"print('started', flush=True)\n{_WAIT_FOR_GO}\nprint('ended')")
        async with shell.start(replace(command, timeout=0.001)) as running:
            await _started(running)
            assert (await running.read()).stdout.text == "started\n"
            assert (await running.read()).stdout.text == ""
            await shell.run(self.command("open('go', 'w').close()"))
            done = await running.wait()
            assert (await running.read()).stdout.text == "ended\n"
        assert (done.code, done.output) == (0, "started\nended\n")

    async def test_a_started_command_can_be_ended(self, shell: Shell) -> None:
        async with shell.start(self.command(stubborn_child())) as running:
            await _started(running)
            assert await self.lock_state(shell) == "held"
            await running.terminate()
            assert await self.lock_state(shell) == "free"
            assert (await running.wait()).code != 0


async def _started(running: Running) -> None:
    async def so_far() -> str:
        return (await running.collected("stdout")).text

    await until_it_says("started\n", so_far)
