"""What every provider of `Terminals` must do."""

import shlex

import anyio
import pytest

from dsh_agent import Agent, AgentRegistry
from dsh_kernel import DshError
from dsh_session import SessionHeader
from dsh_subprocess import SpawnError
from dsh_terminal import Input, Pause, TerminalBackend, Terminals, TerminalSession
from dsh_testing.suites._former_names import FormerTerminalsNames
from dsh_testing.suites._programs import LOCK_STATE, PRELUDE, stubborn_child

_PATIENCE = 60


async def enter(session: TerminalSession, text: str = "", *keys: str) -> Pause:
    """Submit a line, or press `keys` after it, and wait however slow the machine is."""
    return await session.send(Input(text, keys or ["enter"]), _PATIENCE, patient=True)


async def until_shown(session: TerminalSession, line: str) -> None:
    with anyio.fail_after(_PATIENCE):
        while line not in session.screen().lines:  # noqa: ASYNC110 - the seam has no event
            await anyio.sleep(0.02)


async def until_prompt(session: TerminalSession) -> Pause:
    with anyio.fail_after(_PATIENCE):
        while (pause := await session.send(Input(), _PATIENCE)).reason != "prompt":
            pass
    return pause


class TerminalsSuite(FormerTerminalsNames):
    """Give it an `agent` fixture: a live agent whose scope has your provider.

    The shell must speak bash. The world needs Python, `less`, and an empty, writable workspace.
    """

    pytestmark = pytest.mark.anyio
    python = "python3"

    @pytest.fixture
    def terminals(self, agent: Agent) -> Terminals:
        return agent.scope.get(Terminals)

    @pytest.fixture
    async def session(self, terminals: Terminals, agent: Agent) -> TerminalSession:
        return await terminals.open(agent)

    def script(self, program: str) -> str:
        return f"{self.python} -S -c {shlex.quote(f'exec({PRELUDE + program!r})')}"

    async def start(self, session: TerminalSession, program: str) -> None:
        """Leave a program running in front, once it has said `started`."""
        assert (await session.send(Input(self.script(program), ["enter"]), 0.2)).reason != "prompt"
        await until_shown(session, "started")

    async def test_state_lasts_and_output_is_plain_and_read_once(
        self, session: TerminalSession
    ) -> None:
        await enter(session, "word=hé!llo")
        session.unread()
        command = r"printf '10%%\r\033[1m%s\033[0m\n' $word; (exit 7)"
        assert await enter(session, command) == Pause("prompt", 7)
        assert session.unread()[1:-1] == ["hé!llo"]
        assert not session.unread()
        assert "hé!llo" in session.scrollback()

    async def test_lines_and_tabs_arrive_as_written(self, session: TerminalSession) -> None:
        await enter(session, "cat >file <<E\n\tone\nE\nsleep 0.1; tr '\\t' T <file")
        await until_shown(session, "Tone")

    @pytest.mark.parametrize("text", ["cat <<E\nx\n  E", 'echo "a', "PS1=", "unset PROMPT_COMMAND"])
    async def test_no_text_wedges_the_shell(self, session: TerminalSession, text: str) -> None:
        for typed in (Input(text, ["enter"]), Input("echo ok", ["enter"]), Input("", ["ctrl-c"])):
            assert (await session.send(typed, _PATIENCE)).reason != "timeout"
        await enter(session, "echo fine")
        await until_shown(session, "fine")

    @pytest.mark.parametrize(("text", "code"), [("set -eu; false", 1), ("exit 3", 3)])
    async def test_the_shells_death_is_reported(
        self, session: TerminalSession, text: str, code: int
    ) -> None:
        assert (await enter(session, text)).reason == "session_exit"
        assert session.exit
        assert session.exit.code == code
        with pytest.raises(DshError, match=f"code {code}"):
            await enter(session, "echo ok")

    async def test_a_repl_is_driven_line_by_line(self, session: TerminalSession) -> None:
        await session.send(Input(f"{self.python} -q -i", ["enter"]), _PATIENCE)
        await until_shown(session, ">>>")
        await session.send(Input("6 * 7", ["enter"]), _PATIENCE)
        await until_shown(session, "42")
        assert await enter(session, "", "ctrl-d") == Pause("prompt", 0)

    async def test_ctrl_c_and_job_control(self, session: TerminalSession) -> None:
        program = "signal.signal(signal.SIGCONT, lambda *_: print('again')); print('started')"
        await self.start(session, f"{program}; time.sleep(600)")
        assert (await enter(session, "", "ctrl-z")).reason == "prompt"
        await session.send(Input("fg", ["enter"]), 0.2)
        await until_shown(session, "again")
        assert await enter(session, "", "ctrl-c") == Pause("prompt", 130)

    async def test_signals_reach_the_program_but_never_kill_the_shell(
        self, session: TerminalSession
    ) -> None:
        with pytest.raises(DshError, match="close"):
            await session.signal("SIGKILL")
        await self.start(session, "print('started'); time.sleep(600)")
        await session.signal("SIGKILL")
        assert await until_prompt(session) == Pause("prompt", 137)

    async def test_one_send_at_a_time_and_cancelling_interrupts_even_raw_mode(
        self, session: TerminalSession
    ) -> None:
        program = "import tty; tty.setraw(0); print('started'); time.sleep(600)"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(enter, session, self.script(program))
            await until_shown(session, "started")
            with pytest.raises(DshError, match="busy"):
                await enter(session, "true")
            tasks.cancel_scope.cancel()
        assert await until_prompt(session) == Pause("prompt", 130)

    async def test_a_full_screen_program_is_drawn_and_resized(
        self, session: TerminalSession
    ) -> None:
        await session.resize(10, 40)
        await session.send(Input("seq 100 >numbers; LESS= less numbers", ["enter"]), _PATIENCE)
        await until_shown(session, "numbers")
        assert session.full_screen
        assert session.screen() == ([*map(str, range(1, 10)), "numbers"], (10, 8))
        await session.send(Input("", ["pagedown", "down"]), _PATIENCE)
        await until_shown(session, "19")
        assert session.screen().lines[0] == "11"
        await session.resize(20, None)
        await until_shown(session, "29")
        assert (await session.send(Input("q"), _PATIENCE, patient=True)).reason == "prompt"
        assert not session.full_screen
        assert "19" not in session.scrollback()

    async def test_terminals_are_private_and_end_with_their_owner(
        self, terminals: Terminals, agent: Agent
    ) -> None:
        header = SessionHeader(cwd=agent.session.cwd)
        other = await agent.scope.get(AgentRegistry).create(agent.options, header)
        theirs, ours = await terminals.open(other.agent, name="a"), await terminals.open(agent)
        assert (terminals.get(other.agent, "a"), [*terminals.list(agent)]) == (theirs, [ours])
        with pytest.raises(DshError, match="no terminal"):
            terminals.get(agent, theirs.id)
        await self.start(theirs, stubborn_child())
        await enter(ours, self.script(LOCK_STATE))
        await other.dispose()
        await enter(ours, self.script(LOCK_STATE))
        assert [line for line in ours.unread() if line in ("held", "free")] == ["held", "free"]

    async def test_a_failed_or_closed_terminal_frees_its_name(
        self, terminals: Terminals, agent: Agent
    ) -> None:
        with pytest.raises(SpawnError, match="missing"):
            await terminals.open(agent, name="a", cwd="missing")
        for _ in range(2):
            session = await terminals.open(agent, name="a")
            with pytest.raises(DshError, match="already"):
                await terminals.open(agent, name="a")
            await session.close()
            await session.close()
        assert not terminals.list(agent)

    async def test_a_registered_kind_opens_or_the_provider_refuses_it(
        self, terminals: Terminals, agent: Agent
    ) -> None:
        repl = TerminalBackend("repl", "Python", (self.python, "-q", "-i"), {"WORD": "given"})
        if not (before := [*terminals.list_backends()]):
            with pytest.raises(DshError, match="repl"), terminals.register_backend(repl):
                pass
            return
        with terminals.register_backend(repl):
            assert {each.type for each in terminals.list_backends()[1:]} >= {"repl"}
            with pytest.raises(DshError, match="already"), terminals.register_backend(repl):
                pass
            session = await terminals.open(agent, name="a", type="repl")
        assert [*terminals.list_backends()] == before
        with pytest.raises(DshError, match="repl"):
            await terminals.open(agent, type="repl")
        assert terminals.get(agent, "a") is session
        await until_shown(session, ">>>")
        await session.send(Input("import os; os.environ['WORD']", ["enter"]), _PATIENCE)
        await until_shown(session, "'given'")
