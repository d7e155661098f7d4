"""Real terminals, unconfined and inside each sandbox, and the tools that drive them."""

import time
import tracemalloc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from dsh_jobs import Jobs
from dsh_jobs_local import jobs_local
from dsh_kernel import DshError, Mount, Wrapper, wrapper
from dsh_sandbox import SandboxPolicy
from dsh_sandbox_local import SandboxConfig, sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_subprocess_local import subprocess_local
from dsh_subprocess_local._process import LocalTerminal
from dsh_terminal import Input, TerminalBackend, Terminals
from dsh_terminal_bash import BashTerminals, TerminalConfig, terminal_bash
from dsh_testing.suites.terminal import TerminalsSuite, enter, until_prompt, until_shown
from dsh_tool_jobs import tool_jobs
from dsh_tool_terminal import tool_terminal
from dsh_tools import Tools

pytestmark = pytest.mark.only_on("linux")

BACKENDS = ["bubblewrap", "landlock"]
REPL = TerminalBackend("python", "A Python prompt", ("/usr/bin/python3", "-q", "-i"))


@pytest.fixture
def world(bench, tmp_path):
    @asynccontextmanager
    async def open_world(backend=None, *more, **settings):
        (workspace := tmp_path / "workspace").mkdir()
        mounts = [
            Mount("subprocess", subprocess_local),
            Mount("terminals", terminal_bash, TerminalConfig(grace=0.1, **settings)),
            Mount("tool-terminal", tool_terminal),
            Mount("jobs", jobs_local),
            Mount("tool-jobs", tool_jobs),
        ]
        if backend:
            mounts.append(Mount("sandbox", sandbox_local, SandboxConfig(backend=backend)))
            mounts.append(Mount("policy", sandbox_policy, PolicyConfig(mode="workspace-write")))
        async with bench(*mounts, *more, cwd=workspace) as b:
            yield b

    return open_world


@pytest.mark.parametrize("backend", [None, *BACKENDS])
class TestTerminalBash(TerminalsSuite):
    python = "/usr/bin/python3"

    @pytest.fixture
    async def agent(self, world, backend):
        async with world(backend) as b:
            yield b.agent


async def opened(b):
    assert (await b.call("terminal_open")).text == "started terminal session pty-1\n$"
    return b.scope.get(Terminals).get(b.agent, "pty-1")


async def send(b, text="", **arguments):
    return (await b.call("terminal_send", session_id="pty-1", text=text, **arguments)).text


async def offered_types(b):
    specs = await b.agent.scope.get(Tools).schemas()
    (spec,) = (spec for spec in specs if spec.name == "terminal_open")
    return spec.parameters["properties"].get("type", {}).get("enum")


async def test_the_model_is_offered_a_type_only_while_there_is_a_choice(world):
    async with world() as b:
        assert await offered_types(b) is None
        with b.scope.get(Terminals).register_backend(REPL):
            assert await offered_types(b) == ["shell", "python"]
            assert (await b.call("terminal_open", type="python")).error_code is None
        assert await offered_types(b) is None
        await until_shown(b.scope.get(Terminals).get(b.agent, "pty-1"), ">>>")
        refused = await b.call("terminal_open", type="python")
        assert (refused.error_code, "The types are: shell" in refused.text) == ("NO_BACKEND", True)


@pytest.mark.parametrize("backend", BACKENDS)
async def test_a_registered_kind_is_confined(world, backend, tmp_path):
    async with world(backend) as b:
        with (terminals := b.scope.get(Terminals)).register_backend(REPL):
            session = await terminals.open(b.agent, type="python")
        await until_shown(session, ">>>")
        for path in ("inside", tmp_path / "outside"):
            await enter(session, f"open({str(path)!r}, 'w').close()", "enter")
        await enter(session, "6 * 7000", "enter")
        await until_shown(session, "42000")
    assert (tmp_path / "workspace/inside").exists()
    assert not (tmp_path / "outside").exists()


async def test_a_wrapper_of_open_guards_every_kind(world):
    class Closed(Wrapper[Terminals]):
        async def open(self, owner, **_):
            raise DshError("CLOSED", "No terminals today.")

    @wrapper(Terminals)
    async def closed(inner: Terminals) -> AsyncIterator[Closed]:
        yield Closed(inner)

    async with world(None, Mount("closed", closed)) as b:
        with b.scope.get(Terminals).register_backend(REPL):
            assert await offered_types(b) == ["shell", "python"]
            for kind in ({}, {"type": "shell"}, {"type": "python"}):
                assert (await b.call("terminal_open", **kind)).error_code == "CLOSED"


async def test_a_provider_that_knows_nothing_of_kinds_still_serves(world, monkeypatch):
    async def without_type(self, owner, *, name=None, cwd=None):
        return await self._open(self._bash, owner, name, cwd)

    async with world() as b:
        monkeypatch.setattr(BashTerminals, "open", without_type)
        for name in ("register_backend", "list_backends"):
            monkeypatch.delattr(BashTerminals, name)
        await opened(b)
        assert (await b.call("terminal_open", type="shell")).error_code is None
        assert (await b.call("terminal_open", type="python")).error_code == "NO_BACKEND"
        with pytest.raises(DshError, match="terminal-bash"):
            b.scope.get(Terminals).register_backend(REPL)


@pytest.mark.parametrize(("name", "argv"), [("", ("sh",)), ("sh", ()), ("sh", "sh -i")])
def test_a_kind_needs_a_type_and_an_argv(name, argv):
    with pytest.raises(DshError, match="needs a type"):
        TerminalBackend(name, "A shell", argv)


async def test_ctrl_c_at_a_fresh_prompt_costs_the_next_command_no_key(world):
    async with world(None) as b:
        session = await opened(b)
        for _ in range(300):
            await enter(session, "", "ctrl-c")
            assert (await enter(session, "true")).code == 0


@pytest.mark.parametrize("backend", BACKENDS)
async def test_a_terminal_obeys_the_policy_also_once_it_narrows(world, backend, tmp_path):
    async with world(backend) as b:
        session = await opened(b)
        assert (await enter(session, "touch inside")).code == 0
        assert (await enter(session, "touch ../outside")).code == 1
        b.scope.get(SandboxPolicy).set_mode(b.agent.session, "read-only")
        assert "you now have read-only" in await send(b, "touch later")
        narrow = await b.scope.get(Terminals).open(b.agent)
        assert (await enter(narrow, "touch later")).code == 1
    assert {path.name for path in tmp_path.rglob("*")} == {"workspace", "inside"}


async def test_the_tools_words(world):
    async with world(silence=60) as b:
        await opened(b)
        assert (
            await send(b, "echo a; false") == "$ echo a; false\na\n$\n[wait: prompt, exit code: 1]"
        )
        assert await send(b, "read x\n") == "$ read x\n[wait: stdin_read]"
        assert await send(b, "y", keys=["Enter"]) == "y\n$\n[wait: prompt]"
        assert await send(b) == "(no new output)\n[wait: prompt]"
        read = await b.call("terminal_read", session_id="pty-1", offset=2, count=2)
        assert read.text == "a\n$ read x\n[lines: 2-3 of 5]"
        assert "ctrl-a to ctrl-z" in await send(b, "rm x", keys=["any"])
        assert "2 to 200 rows" in await send(b, rows=10**9)
        assert "\n12 50\n" in await send(b, "stty size", rows=12, columns=50)
        long = f"echo {'x' * 120}"
        assert await send(b, long) == f"$ {long}\n{long[5:]}\n$\n[wait: prompt]"
        assert await send(b, "echo 1\necho 2") == "$ echo 1\necho 2\n1\n2\n$\n[wait: prompt]"
        assert (await send(b, "echo page | LESS= less")).count("[screen: cursor at row") == 1
        await send(b, "q", submit=False)
        assert (await send(b, "exit 3")).endswith("[session: exited code=3]")
        assert (await b.call("terminal_list")).text == "pty-1 exited code=3"
        await b.call("terminal_close", session_id="pty-1")
        assert (await b.call("terminal_list")).text == "(no terminal sessions)"


async def test_silence_and_chatter_each_end_the_wait(world):
    async with world(silence=0.2) as b:
        await opened(b)
        assert (await send(b, "sleep 60")).endswith("[wait: inferred_idle]")
        assert (await send(b, timeout_ms=10)).endswith("[wait: timeout]")


async def test_a_background_send_stops_asking_and_is_interrupted_by_job_kill(world, monkeypatch):
    asked, foreground = [time.monotonic()], LocalTerminal.foreground
    monkeypatch.setattr(
        LocalTerminal, "foreground", lambda self: asked.append(time.monotonic()) or foreground(self)
    )
    async with world(silence=0.1) as b:
        session = await opened(b)
        started = await send(b, "sh -c 'echo up; exec sleep 600'", run_in_background=True)
        assert started == "started background job terminal-1"
        await until_shown(session, "up")
        with anyio.fail_after(30):
            while time.monotonic() - asked[-1] < 1:  # noqa: ASYNC110
                await anyio.sleep(0.1)
        assert b.scope.get(Jobs).get(b.agent, "terminal-1").status == "running"
        assert "\nup" in (await b.call("job_kill", job_id="terminal-1")).text
        assert (await until_prompt(session)).code == 130


async def test_a_terminal_that_takes_no_input_costs_one_error(world):
    async with world() as b:
        session = await opened(b)
        await send(b, "stty raw -echo; echo deaf; sleep 600", timeout_ms=100)
        await until_shown(session, "deaf")
        with pytest.raises(DshError, match="takes no more input"):
            await session.send(Input("x" * 10**6), 0.2)
        await b.call("terminal_close", session_id="pty-1")
        assert session.exit


async def test_a_flood_keeps_memory_flat(world):
    async with world() as b:
        session = await opened(b)
        tracemalloc.start()
        try:
            await enter(session, r"head -c 40000000 /dev/zero | tr '\0' x; echo; echo end")
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        text = await send(b)
    assert peak < 10 * 2**20
    assert len(text) < 61_000
    assert "lines dropped" in text
    assert text.endswith("\nend\n$\n[wait: prompt]")


@pytest.mark.parametrize("body", ["echo broken; exit 1", "echo broken; exec sleep 600"])
async def test_a_shell_that_never_prompts_leaves_nothing(world, tmp_path, body):
    (program := tmp_path / "shell").write_text(f"#!/bin/sh\necho $$ >{tmp_path}/pid\n{body}")
    program.chmod(0o755)
    async with world(program=str(program), start_timeout=2) as b:
        failed = await b.call("terminal_open")
        assert (failed.error_code, failed.text[-6:]) == ("TERMINAL_FAILED", "broken")
        assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()
