"""What a world must do: its files and its processes are on one machine, under one policy."""

from contextlib import suppress
from dataclasses import replace

import pytest

from dsh_fs import FileSystem, FsError
from dsh_sandbox import Policy, Sandbox, SandboxMode
from dsh_subprocess import Subprocess
from dsh_testing.suites._arena import Arena
from dsh_testing.suites._former_names import FormerWorldNames

__all__ = ["ConfinedWorldSuite", "WorldSuite"]

_CHANGEABLE: list[tuple[SandboxMode, str, bool]] = [
    ("workspace-write", "ws/new", True),
    ("workspace-write", "extra/file", True),
    ("workspace-write", "outside/file", False),
    ("workspace-write", "ws/../outside/new", False),
    ("workspace-write", "ws-other/file", False),
    ("workspace-write", "ws/link/file", False),
    ("workspace-write", "secret/public/file", False),
    ("read-only", "ws/new", False),
    ("read-only", "extra/file", False),
]
_READABLE = [
    ("outside/file", True),
    ("secret/public/file", True),
    ("secret/key", False),
    ("token", False),
]


class WorldSuite(FormerWorldNames):
    """Subclass this, and add the fixtures `fs` and `processes`.

    The world needs Python 3.8 or later, and `cwd` must be an empty directory that it may write.
    """

    pytestmark = pytest.mark.anyio
    python = "python3"

    @pytest.fixture
    async def arena(self, processes: Subprocess) -> Arena:
        return await Arena(processes, self.python).build()

    async def test_files_and_processes_share_a_workspace(
        self, fs: FileSystem, arena: Arena
    ) -> None:
        assert (await arena.unconfined("print(os.getcwd())")).strip() == fs.cwd

    async def test_a_process_sees_a_written_file(self, fs: FileSystem, arena: Arena) -> None:
        await fs.write_text("ws/a b/note", "from fs", policy=arena.policy)
        assert (await arena.files("ws")).get("a b/note") == "from fs"

    async def test_what_a_process_writes_can_be_read(self, fs: FileSystem, arena: Arena) -> None:
        await arena.unconfined("open('ws/all', 'wb').write(bytes(range(256)))")
        assert await fs.read_bytes("ws/all", 256, policy=arena.policy) == bytes(range(256))

    async def test_a_change_by_a_process_is_a_new_version(
        self, fs: FileSystem, arena: Arena
    ) -> None:
        before = await fs.stat("extra/file", policy=arena.policy)
        await arena.unconfined("open('extra/file', 'a').write('more')")
        assert (await fs.stat("extra/file", policy=arena.policy)).version != before.version

    async def test_the_temp_directory_is_shared(self, fs: FileSystem, arena: Arena) -> None:
        policy = replace(arena.policy, mode="read-only")
        await fs.write_text(f"{policy.temp_directory}/note", "from fs", policy=policy)
        assert await arena.files(policy.temp_directory) == {"note": "from fs"}

    async def test_both_have_one_home(self, fs: FileSystem, arena: Arena) -> None:
        home = await arena.unconfined("print(os.path.realpath(os.path.expanduser('~')))")
        assert (await fs.stat("~", policy=arena.policy)).path == home.strip()


class ConfinedWorldSuite(WorldSuite):
    """For a world that confines. Add the fixture `sandbox` too."""

    @pytest.mark.parametrize(("mode", "path", "allowed"), _CHANGEABLE)
    async def test_both_allow_the_same_writes(
        self,
        fs: FileSystem,
        sandbox: Sandbox,
        arena: Arena,
        mode: SandboxMode,
        path: str,
        allowed: bool,
    ) -> None:
        await arena.unconfined("os.symlink('../outside', 'ws/link')")
        arena.sandbox, policy = sandbox, replace(arena.policy, mode=mode)
        with suppress(FsError):
            await fs.write_text(path, "by fs", policy=policy)
        assert ("by fs" in (await arena.files()).values()) == allowed
        await arena.run(f"open({arena.path(path)!r}, 'w').write('by a process')", policy)
        assert ("by a process" in (await arena.files()).values()) == allowed

    @pytest.mark.parametrize(("path", "allowed"), _READABLE)
    async def test_both_allow_the_same_reads(
        self, fs: FileSystem, sandbox: Sandbox, arena: Arena, path: str, allowed: bool
    ) -> None:
        arena.sandbox, text = sandbox, (await arena.files())[path]
        assert (await _read(fs, path, arena.policy) == text) == allowed
        assert (text in (await arena.run(f"print(*open({arena.path(path)!r}))")).output) == allowed


async def _read(fs: FileSystem, path: str, policy: Policy) -> str | None:
    try:
        return (await fs.read_text(path, 100, policy=policy)).text
    except FsError:
        return None
