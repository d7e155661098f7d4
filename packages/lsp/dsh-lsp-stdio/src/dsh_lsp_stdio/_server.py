"""The life of one server process."""

import math
from typing import NamedTuple

import anyio

from dsh_fs import FileSystem
from dsh_jsonrpc import ConnectionLostError, Dialect, connect
from dsh_kernel import task_group
from dsh_lsp import LspError
from dsh_lsp_stdio._client import Client, workspace_folders
from dsh_lsp_stdio._inbox import Inbox
from dsh_lsp_stdio._settings import LspConfig, ServerConfig
from dsh_lsp_stdio._tree import Tree
from dsh_sandbox import Confined, Policy, Sandbox, SandboxUnavailableError
from dsh_subprocess import Collect, Process, Spawn, Subprocess

_DIALECT = Dialect("content-length", max_bytes=16_000_000, cancel_method="$/cancelRequest")
_STDERR = Collect(max_bytes=1_000)


class World(NamedTuple):
    fs: FileSystem
    processes: Subprocess
    sandbox: Sandbox | None


class Workspace(NamedTuple):
    root: str
    policy: Policy | None


class Server:
    """`run` owns the process, and ends when that dies, idles too long or is told to stop."""

    def __init__(
        self, world: World, workspace: Workspace, settings: ServerConfig, config: LspConfig
    ) -> None:
        self._world = world
        self._workspace = workspace
        self._settings = settings
        self._config = config
        self._client: Client | None = None
        self._failure: Exception = LspError("LSP_SERVER_FAILED", "was stopped. Ask again.")
        self._life = anyio.CancelScope()
        self._started = anyio.Event()
        self._ended = anyio.Event()
        self._polite = True
        self.tree = Tree(world.fs, workspace.root, settings.extension_to_language, workspace.policy)

    @property
    def usable(self) -> bool:
        return not self._life.cancel_called

    async def client(self) -> Client:
        """Wait for the handshake, and keep the server until `rest`."""
        self._life.deadline = math.inf
        await self._started.wait()
        if self._client is None:
            raise await self.failure()
        return self._client

    def rest(self) -> None:
        self._life.deadline = anyio.current_time() + self._config.idle_timeout

    def stop(self) -> None:
        self._life.cancel()

    async def stop_unless_it_responds(self) -> bool:
        if self._client and await self._client.responds(self._config.grace):
            return False
        self._polite = False
        self.stop()
        return True

    async def failure(self) -> Exception:
        """Wait until the process is gone, and say why it went."""
        await self._ended.wait()
        return self._failure

    async def run(self) -> None:
        try:
            # Before the server reads anything, so that no change can fall in between.
            await self.tree.look()
            spawn, confined = await self._spawn()
            async with self._world.processes.spawn(spawn) as process:
                if lost := await self._talk(process):
                    self._failure = await self._post_mortem(process, confined, lost)
        except Exception as error:
            self._failure = error
        finally:
            self.stop()
            self._started.set()
            self._ended.set()

    async def _spawn(self) -> tuple[Spawn, Confined | None]:
        root, policy = self._workspace
        argv = (self._settings.command, *self._settings.args)
        env = self._settings.environment()
        walled = policy if policy and policy.mode != "danger-full-access" else None
        if walled:
            # The usual places for scratch files and caches are read-only in the sandbox.
            names = ("TMPDIR", "TMP", "TEMP", "XDG_CACHE_HOME")
            env = dict.fromkeys(names, walled.temp_directory) | env
        spawn = Spawn(argv, root, self._config.grace, "pipe", "pipe", _STDERR, env)
        if walled is None:
            return spawn, None
        if self._world.sandbox is None:
            raise SandboxUnavailableError("The profile has a policy but no [sandbox] to apply it.")
        confined = await self._world.sandbox.confine(spawn, walled)
        return confined.spawn, confined

    async def _talk(self, process: Process) -> ConnectionLostError | None:
        fs, root = self._world.fs, self._workspace.root
        inbox = Inbox(self._settings.configuration, workspace_folders(fs, root))
        async with (
            connect(
                process.stdout,
                process.stdin,
                _DIALECT,
                on_request=inbox.answer,
                on_notification=inbox.hear,
            ) as peer,
            task_group() as tasks,
        ):
            tasks.start_soon(self._end_with, process)
            client = Client(peer, inbox, fs, self._settings)
            with self._life:
                try:
                    await client.initialize(root)
                except ConnectionLostError as lost:
                    return lost
                self._client = client
                self._started.set()
                return await peer.wait_closed()
            if self._client and self._polite:
                with anyio.move_on_after(self._config.grace):
                    await client.shut_down()
        return None

    async def _end_with(self, process: Process) -> None:
        """A child that outlives the server would hold its pipes open, and hide its death."""
        await process.wait()
        await process.terminate()

    async def _post_mortem(
        self, process: Process, confined: Confined | None, lost: ConnectionLostError
    ) -> Exception:
        self.stop()
        cause, ended = f"broke the protocol. {lost}", None
        if lost.code == "RPC_CLOSED":
            with anyio.move_on_after(self._config.grace):
                ended = await process.wait()
        said = (await process.collected("stderr")).text.strip()
        if ended and confined and confined.runner_failed(ended):
            return confined.failure("the language server", said)
        if ended:
            cause = f"died of {ended.signal}." if ended.signal else f"exited with {ended.code}."
        message = f"{cause} The next call starts it again; if that fails, search the text instead."
        return LspError("LSP_SERVER_FAILED", f"{message}\nIt said: {said}" if said else message)
