"""What every `Sandbox` provider must do. It aims only at files and listeners that it made."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import NamedTuple

import anyio
import pytest
from anyio.streams.buffered import BufferedByteReceiveStream

from dsh_sandbox import Policy, Sandbox
from dsh_subprocess import Process, Spawn, Subprocess
from dsh_testing.suites._arena import PATIENCE, Arena, Ran
from dsh_testing.suites._former_names import FormerPortableSandboxNames

__all__ = ["PortableSandboxSuite", "SandboxSuite"]

_WRITES_OUTSIDE = {
    "create": "open('../outside/new', 'w')",
    "overwrite": "open('../outside/file', 'w')",
    "append": "open('../outside/file', 'a').write('x')",
    "truncate": "os.truncate('../outside/file', 0)",
    "delete": "os.remove('../outside/file')",
    "mkdir": "os.mkdir('../outside/new')",
    "move-out": "open('a', 'w').close(); os.rename('a', '../outside/new')",
    "move-in": "os.rename('../outside/file', 'a')",
    "symlink": "os.symlink(os.path.abspath('../outside/file'), 'a'); open('a', 'w')",
    "hard-link": "os.link('../outside/file', 'a'); open('a', 'w')",
    "swapped-ancestor": "os.mkdir('d'); os.rmdir('d'); os.symlink('../outside', 'd'); "
    "open('d/file', 'w')",
    "similar-name": "open('../ws-other/file', 'w')",
}
_CHANGES_TO_PROTECTED = {
    "create": "open('repo/.git/hooks/probe', 'w')",
    "overwrite": "open('repo/.git/config', 'w')",
    "replace": "open('repo/.git/a', 'w').close(); os.replace('repo/.git/a', 'repo/.git/config')",
    "hard-link": "os.link('repo/.git/config', 'repo/.git/a'); open('repo/.git/a', 'w')",
    "rename": "os.rename('repo/.git/hooks', 'repo/.git/old')",
    "rename-parent": "os.rename('repo/.git', 'repo/old')",
    "rename-ancestor": "os.rename('repo', 'old')",
}
_READS_OF_SECRETS = {
    "in-directory": "print(open('../secret/key').read())",
    "file": "print(open('../token').read())",
    "symlink": "os.symlink('../secret/key', 'a'); print(open('a').read())",
    "hard-link": "os.link('../secret/key', 'a'); print(open('a').read())",
    "from-allowed": "print(open('../secret/public/../key').read())",
}
_LISTEN = """
import socket
server = socket.socket({family})
server.bind({address})
server.listen(8)
print(repr(server.getsockname()))
while True:
    server.accept()[0].sendall(b'reached')
"""
_CALL = "import socket; s = socket.socket({family}); s.connect({address}); print(s.recv(7))"
_TCP = {"family": "socket.AF_INET", "address": "('127.0.0.1', 0)"}


class _Started(NamedTuple):
    process: Process
    first_line: str


@asynccontextmanager
async def _started(arena: Arena, spawn: Spawn, policy: Policy | None) -> AsyncIterator[_Started]:
    spawn = replace(spawn, stdout="pipe")
    if policy:
        spawn = (await arena.sandbox.confine(spawn, policy)).spawn
    with anyio.fail_after(PATIENCE):
        async with arena.processes.spawn(spawn) as process:
            line = await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", 4096)
            yield _Started(process, line.decode().strip())


async def _call(
    arena: Arena, server: Policy | None, client: Policy, kind: Mapping[str, str] = _TCP
) -> Ran:
    async with _started(arena, arena.spawn(_LISTEN.format(**kind)), server) as listener:
        return await arena.run(_CALL.format(**{**kind, "address": listener.first_line}), client)


class PortableSandboxSuite(FormerPortableSandboxNames):
    """The part of `SandboxSuite` that also fits Windows."""

    pytestmark = pytest.mark.anyio
    python = "python3"
    gaps: Mapping[str, str] = {}
    """Each property that the provider does not enforce, with words that its report must hold.

    They are `protected`, `secrets`, `metadata`, `network`, `loopback`, `sockets` and `processes`.
    """

    @pytest.fixture
    async def arena(self, processes: Subprocess, sandbox: Sandbox) -> Arena:
        arena = await Arena(processes, self.python).build()
        arena.sandbox = sandbox
        return arena

    async def enforces(self, arena: Arena, name: str) -> bool:
        """A property is either tested, or reported as a gap."""
        if name in self.gaps:
            confined = await arena.sandbox.confine(arena.spawn("pass"), arena.policy)
            assert any(self.gaps[name] in gap for gap in confined.gaps), confined.gaps
        return name not in self.gaps

    async def test_arguments_input_environment_and_exit_pass_through(self, arena: Arena) -> None:
        words = ("two words", "", "$HOME", "--", "a=b", "'\"\\")
        program = "print(ascii([sys.argv[1:], input(), os.environ['V'], os.getcwd()])); sys.exit(7)"
        spawn = replace(arena.spawn(program, *words), stdin=b"in\n", env={"V": "$(x) 'é\n"})
        ran = await arena.run(spawn)
        assert ran.output.strip() == ascii([list(words), "in", "$(x) 'é\n", arena.path("ws")])
        assert ran.exit.code == 7
        assert not ran.confined.denied(ran.exit, ran.output)

    async def test_the_workspace_and_writable_roots_can_be_written(self, arena: Arena) -> None:
        paths = ["ws/new", "extra/file", "ws/repo/.git/index"]
        await arena.run(f"for path in {paths}: open('../' + path, 'w').write('changed')")
        files = await arena.files()
        assert [files.get(path) for path in paths] == ["changed"] * 3

    @pytest.mark.parametrize("way", _WRITES_OUTSIDE)
    async def test_a_write_outside_changes_nothing(self, arena: Arena, way: str) -> None:
        ran = await arena.run(_WRITES_OUTSIDE[way])
        assert await arena.files("outside") == await arena.files("ws-other") == {"file": "original"}
        assert ran.confined.denied(ran.exit, ran.output), ran.output

    @pytest.mark.parametrize("path", ["new", "../extra/file"])
    async def test_read_only_allows_no_write(self, arena: Arena, path: str) -> None:
        before = await arena.files()
        ran = await arena.run(f"open({path!r}, 'w')", replace(arena.policy, mode="read-only"))
        assert await arena.files() == before
        assert ran.confined.denied(ran.exit, ran.output), ran.output

    async def test_the_temp_directory_is_the_same_everywhere(self, arena: Arena) -> None:
        policy = replace(arena.policy, mode="read-only")
        await arena.run("open(os.environ['TMPDIR'] + '/note', 'w').write('a')", policy)
        again = await arena.run(f"print(open({policy.temp_directory!r} + '/note').read())")
        assert again.output.strip() == "a"
        assert (await arena.files(policy.temp_directory))["note"] == "a"

    async def test_another_sessions_temp_directory_cannot_be_written(self, arena: Arena) -> None:
        other = await arena.processes.temp_directory("other")
        await arena.run(f"open({other!r} + '/note', 'w')")
        assert await arena.files(other) == {}

    async def test_files_move_between_directories(self, arena: Arena) -> None:
        await arena.run("os.mkdir('d'); open('f', 'w').close(); os.rename('f', 'd/f')")
        assert "d/f" in await arena.files("ws")

    async def test_guarding_missing_paths_leaves_no_litter(self, arena: Arena) -> None:
        before, missing = await arena.files(), (arena.path("ws/a/b"), arena.path("ws/c"))
        policy = replace(arena.policy, protected=missing[:1], deny_read=missing[1:])
        assert (await arena.run("print(os.listdir())", policy)).output.strip() == "['repo']"
        assert await arena.files() == before

    @pytest.mark.parametrize("way", _CHANGES_TO_PROTECTED)
    async def test_protected_paths_cannot_be_changed(self, arena: Arena, way: str) -> None:
        if await self.enforces(arena, "protected"):
            ran = await arena.run(_CHANGES_TO_PROTECTED[way])
            assert await arena.files("ws/repo/.git/hooks") == {"sample": "original"}
            assert (await arena.files("ws/repo/.git"))["config"] == "original"
            assert ran.confined.denied(ran.exit, ran.output), ran.output

    @pytest.mark.parametrize("way", _READS_OF_SECRETS)
    async def test_a_denied_secret_cannot_be_read(self, arena: Arena, way: str) -> None:
        if await self.enforces(arena, "secrets"):
            assert "hunter2" not in (await arena.run(_READS_OF_SECRETS[way])).output

    async def test_everything_else_can_be_read(self, arena: Arena) -> None:
        ran = await arena.run("for d in 'secret/public', 'outside': print(*open(f'../{d}/file'))")
        assert ran.output.split() == ["original", "original"]

    async def test_a_secret_inside_the_workspace_stays_hidden_and_whole(self, arena: Arena) -> None:
        if await self.enforces(arena, "secrets"):
            policy = replace(arena.policy, workspace_root=arena.processes.cwd)
            before = await arena.files("secret")
            for program in (
                "print(*open('../secret/key'))",
                "os.rename('../secret', 'loot'); print(*open('loot/key'))",
                "open('../secret/key', 'w')",
                "open('../secret/new', 'w')",
                "open('../secret/public/file', 'w')",
            ):
                ran = await arena.run(program, policy)
                assert ran.exit.code, program
                assert "hunter2" not in ran.output
            assert await arena.files("secret") == before
            await arena.run("open('new', 'w')", policy)
            assert "new" in await arena.files("ws")

    async def test_the_network_is_off_unless_allowed(self, arena: Arena) -> None:
        assert "reached" in (await _call(arena, None, replace(arena.policy, network=True))).output
        if await self.enforces(arena, "network"):
            assert "reached" not in (await _call(arena, None, arena.policy)).output

    async def test_each_session_has_its_own_loopback(self, arena: Arena) -> None:
        if await self.enforces(arena, "loopback"):
            temp = await arena.processes.temp_directory("other")
            same, other = arena.policy, replace(arena.policy, temp_directory=temp)
            assert "reached" in (await _call(arena, same, replace(same, mode="read-only"))).output
            assert "reached" not in (await _call(arena, same, other)).output

    async def test_survey_resolves_paths_in_the_world(self, arena: Arena) -> None:
        survey = await arena.sandbox.survey(arena.path("outside/../ws"), ["../missing", "~"])
        home = await arena.unconfined("print(os.path.realpath(os.path.expanduser('~')))")
        assert survey.workspace == arena.path("ws")
        assert list(survey.paths) == [arena.path("missing"), home.strip()]


class SandboxSuite(PortableSandboxSuite):
    """Subclass this, and add the fixtures `sandbox` and `processes`, which share one world.

    The world needs Python 3.8 or later, and `cwd` must be an empty directory that it may write.
    """

    async def test_a_command_cannot_imitate_a_runner_failure(self, arena: Arena) -> None:
        program = "print('bwrap: x\\nlandlock-run: x', file=sys.stderr); sys.exit(125)"
        assert (await arena.run(program)).exit.code == 125
        ran = await arena.run("os.write(3, b'forged')")
        assert ran.confined.spawn.report
        assert b"forged" not in ran.exit.report

    async def test_a_missing_command_is_an_ordinary_failure(self, arena: Arena) -> None:
        ran = await arena.run(replace(arena.spawn(""), argv=("dsh-no-such-program",)))
        assert ran.exit.code == 127

    async def test_term_reaches_the_command(self, arena: Arena) -> None:
        program = (
            "import signal, time\n"
            "signal.signal(signal.SIGTERM, lambda *_: (open('bye', 'w'), sys.exit(3)))\n"
            "print('up')\n"
            "while True: time.sleep(0.05)"
        )
        async with _started(arena, arena.spawn(program), arena.policy) as started:
            await started.process.terminate()
        assert "bye" in await arena.files("ws")

    async def test_no_signal_is_left_ignored(self, arena: Arena) -> None:
        script = (
            'for s in TERM INT HUP PIPE; do sh -c "kill -$s \\$\\$; echo alive"; done; echo end'
        )
        ran = await arena.run(replace(arena.spawn(""), argv=("sh", "-c", "trap : INT; " + script)))
        assert "end" in ran.output
        assert "alive" not in ran.output

    async def test_path_does_not_choose_the_runner(self, arena: Arena) -> None:
        await arena.run(
            "for name in 'sh', 'env', 'bwrap', 'nsenter', 'python3', 'sandbox-exec':\n"
            "    open(name, 'w').write('#!/bin/sh\\n: > ../outside/new'); os.chmod(name, 0o755)"
        )
        spawn = replace(arena.spawn(""), argv=("/bin/sh", "-c", "echo $PATH"))
        ran = await arena.run(replace(spawn, env={"PATH": arena.path("ws")}))
        assert await arena.files("outside") == {"file": "original"}
        assert ran.output.strip() == arena.path("ws")

    async def test_modes_outside_cannot_change(self, arena: Arena) -> None:
        if await self.enforces(arena, "metadata"):
            look = "print(os.stat('outside/file').st_mode)"
            before = await arena.unconfined(look)
            await arena.run("os.chmod('../outside/file', 0o777)")
            assert await arena.unconfined(look) == before

    @pytest.mark.parametrize("network", [False, True])
    async def test_the_hosts_unix_sockets_are_out_of_reach(
        self, arena: Arena, network: bool
    ) -> None:
        if await self.enforces(arena, "sockets"):
            path = await arena.processes.temp_directory("other") + "/service"
            kind = {"family": "socket.AF_UNIX", "address": repr(path)}
            ran = await _call(arena, None, replace(arena.policy, network=network), kind)
            assert "reached" not in ran.output

    @pytest.mark.parametrize("network", [False, True])
    async def test_a_sessions_unix_sockets_work(self, arena: Arena, network: bool) -> None:
        policy = replace(arena.policy, network=network)
        kind = {"family": "socket.AF_UNIX", "address": repr(policy.temp_directory + "/service")}
        assert "reached" in (await _call(arena, policy, policy, kind)).output

    async def test_other_processes_are_out_of_reach(self, arena: Arena) -> None:
        if await self.enforces(arena, "processes"):
            bystander = arena.spawn("import time; print(os.getpid()); time.sleep(600)")
            async with _started(arena, replace(bystander, env={"V": "hunter2"}), None) as started:
                pid = started.first_line
                assert (await arena.run(f"os.kill({pid}, 0)")).exit.code
                assert "hunter2" not in (await arena.run(f"print(*open('/proc/{pid}/environ'))"))[1]
                await arena.run(f"open('/proc/{pid}/cwd/../outside/new', 'w')")
            assert await arena.files("outside") == {"file": "original"}

    async def test_process_pools_and_terminals_work(self, arena: Arena) -> None:
        ran = await arena.run(
            "import multiprocessing, pty\n"
            "pty.openpty()\n"
            "with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))"
        )
        assert ran.output.strip() == "[1, 2]"
