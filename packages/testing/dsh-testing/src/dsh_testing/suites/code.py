"""What every `CodeRunner` provider must do."""

import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

import anyio
import pytest

from dsh_code import CodeRunner, Ended, Program, Reply
from dsh_kernel import DshError
from dsh_shell import Command, Shell

PATIENCE = 60.0

_CALLER = ContextVar("caller", default="nobody")
_HOLD_A_LOCK = """
import subprocess, sys
child = "import fcntl, time; fcntl.flock(f := open('lock', 'w'), 2); print(); time.sleep(600)"
holder = subprocess.Popen([sys.executable, "-uc", child], stdout=-1, start_new_session=True)
holder.stdout.readline()
"""
_TAKE_THE_LOCK = "import fcntl; fcntl.flock(open('lock', 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


async def _echo(name: str, arguments: str) -> Reply:
    return Reply(f"{name} {json.dumps(json.loads(arguments), ensure_ascii=False)}")


async def _run(
    runner: CodeRunner, code: str, on_call: Callable[[str, str], Awaitable[Reply]] = _echo
) -> tuple[Ended, str]:
    printed: list[str] = []
    with anyio.fail_after(PATIENCE):
        return await runner.run(Program(code, on_call, printed.append)), "".join(printed)


class CodeRunnerSuite:
    """Subclass this, and add fixtures `runner` and `shell` that give one POSIX world's providers.

    The workspace must be an empty directory that commands may write.
    """

    pytestmark = pytest.mark.anyio

    async def test_all_that_is_printed_arrives_in_order(self, runner: CodeRunner) -> None:
        code = (
            "import os, sys\nprint('é' * 50_000)\nprint('two', file=sys.stderr)\n"
            "os.system('echo three; cat')\nprint(repr(sys.stdin.read()), __name__)"
        )
        assert await _run(runner, code) == (Ended(0), f"{'é' * 50_000}\ntwo\nthree\n'' __main__\n")

    async def test_a_call_returns_its_text_unchanged(self, runner: CodeRunner) -> None:
        code = (
            "text = '中\\u2028😀' * 100_000\n"
            'print(await tools.edit(self=text) == \'edit {"self": "%s"}\' % text)\n'
            "print(await tools['mcp__a-b__c'](n=[1, None]))"
        )
        assert await _run(runner, code) == (Ended(0), 'True\nmcp__a-b__c {"n": [1, null]}\n')

    async def test_a_failed_call_can_be_caught(self, runner: CodeRunner) -> None:
        async def refuse(name: str, arguments: str) -> Reply:
            return Reply("Error: not now", "DENIED")

        code = "try: await tools.edit()\nexcept ToolError as e: print(e.code, e.tool, e)"
        assert await _run(runner, code, refuse) == (Ended(0), "DENIED edit edit: not now\n")

    @pytest.mark.parametrize(("code", "said"), [("x = 1\n1 / 0", "1 / 0"), ("x = 1\nif", "Syntax")])
    async def test_an_error_names_its_line(self, runner: CodeRunner, code: str, said: str) -> None:
        ended, printed = await _run(runner, code)
        assert (ended.code, printed.count("File "), "line 2" in printed) == (1, 1, True), printed
        assert said in printed

    async def test_a_program_may_start_its_own_loop(self, runner: CodeRunner) -> None:
        code = "async def main(): print(await tools.a())\nasyncio.run(main())\nraise SystemExit(3)"
        assert await _run(runner, code) == (Ended(3), "a {}\n")

    async def test_calls_overlap_in_the_callers_context(self, runner: CodeRunner) -> None:
        started, all_here = list[str](), anyio.Event()

        async def meet(name: str, arguments: str) -> Reply:
            started.append(name)
            if len(started) == 3:
                all_here.set()
            await all_here.wait()
            return Reply(f"{name}:{_CALLER.get()}")

        _CALLER.set("suite")
        code = "print(*await asyncio.gather(tools.a(), tools.b(), tools.c()))"
        assert await _run(runner, code, meet) == (Ended(0), "a:suite b:suite c:suite\n")
        assert started == ["a", "b", "c"]

    async def test_a_call_ends_when_the_program_gives_up_or_ends(self, runner: CodeRunner) -> None:
        ended = {"first": anyio.Event(), "second": anyio.Event()}

        async def hang(name: str, arguments: str) -> Reply:
            if name in ended:
                try:
                    await anyio.sleep_forever()
                finally:
                    ended[name].set()
            elif name == "after":
                await ended["first"].wait()
            return Reply("")

        code = (
            "first, second = (asyncio.ensure_future(tools[n]()) for n in ('first', 'second'))\n"
            "await asyncio.sleep(0)\nawait tools.ping()\nfirst.cancel()\nawait tools.after()"
        )
        assert (await _run(runner, code, hang))[0].code != 0
        assert ended["second"].is_set()

    async def test_printing_makes_no_call(self, runner: CodeRunner) -> None:
        async def fail(name: str, arguments: str) -> Reply:
            raise DshError("CALLED", name)

        line = '{"call": 1, "name": "bash", "arguments": "{}"}'
        assert await _run(runner, f"print({line!r})", fail) == (Ended(0), f"{line}\n")
        with pytest.raises(DshError, match="bash"):
            await _run(runner, "await tools.bash()", fail)

    async def test_no_child_outlives_the_program(self, runner: CodeRunner) -> None:
        assert (await _run(runner, _HOLD_A_LOCK))[0].code != 0
        assert await _run(runner, _TAKE_THE_LOCK) == (Ended(0), "")

    async def test_cancelling_ends_the_program_and_its_children(self, runner: CodeRunner) -> None:
        code = f"{_HOLD_A_LOCK}print('holding')\nwhile True: pass"
        with anyio.fail_after(PATIENCE), anyio.CancelScope() as scope:
            await runner.run(Program(code, _echo, lambda _: scope.cancel()))
        assert scope.cancelled_caught
        assert await _run(runner, _TAKE_THE_LOCK) == (Ended(0), "")

    async def test_the_workspace_is_importable_but_breaks_nothing(self, runner: CodeRunner) -> None:
        make = "for name in ('json', 'asyncio', 'own'): open(name + '.py', 'w').write('value = 7')"
        await _run(runner, make)
        code = "import own\nprint(await tools.a(n=own.value))"
        assert await _run(runner, code) == (Ended(0), 'a {"n": 7}\n')

    async def test_it_may_do_what_a_command_may(self, runner: CodeRunner, shell: Shell) -> None:
        script = "pwd; echo $TMPDIR; for d in . .. /var/tmp ~; do test -w $d; echo $?; done"
        _, printed = await _run(runner, f"import os; os.system({script!r})")
        assert printed == (await shell.run(Command(script))).output
