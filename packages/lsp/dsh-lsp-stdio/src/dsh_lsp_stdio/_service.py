from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from anyio.abc import TaskGroup
from pydantic import JsonValue
from typing_extensions import override

from dsh_fs import Target, Text
from dsh_lsp import Answer, Diagnostic, Location, Lsp, LspError, Position, Relation, Source, Symbol
from dsh_lsp_stdio import _wire
from dsh_lsp_stdio._client import Client
from dsh_lsp_stdio._connection import Connection
from dsh_lsp_stdio._server import Server, Workspace, World
from dsh_lsp_stdio._settings import LspConfig, ServerConfig, find_server
from dsh_sandbox import Policy, SandboxPolicy

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 4_000_000
_UNVERSIONED = "This server does not say which text it checked; confirm with the project's checks."


@dataclass
class _Connections:
    """The servers of one session, all under one policy."""

    workspace: Workspace
    by_name: dict[str, Connection] = field(default_factory=dict)
    by_extension: dict[str, Connection] = field(default_factory=dict)


class _Routed(NamedTuple):
    connection: Connection
    document: Text
    policy: Policy | None

    async def ask(
        self, method: str, params: dict[str, JsonValue], read: Callable[[JsonValue], Sequence[T]]
    ) -> Answer[T]:
        async def question(client: Client) -> Answer[T]:
            return Answer(read(await client.ask(self.document, method, params)))

        return await self.connection.ask(question)


class StdioLsp(Lsp):
    def __init__(
        self, config: LspConfig, world: World, policies: SandboxPolicy | None, tasks: TaskGroup
    ) -> None:
        self._config = config
        self._world = world
        self._policies = policies
        self._tasks = tasks
        self._sessions: dict[str | None, _Connections] = {}
        self._running: set[Server] = set()

    @override
    def is_running(self, source: Source) -> bool:
        connections = self._sessions.get(source.session.id if source.session else None)
        extension = self._world.fs.pure_path(source.path).suffix.lower()
        connection = connections.by_extension.get(extension) if connections else None
        return bool(connection and connection.server and connection.server.usable)

    @override
    async def locate(self, source: Source, at: Position, relation: Relation) -> Answer[Location]:
        routed = await self._route(source)
        params: dict[str, JsonValue] = {"position": at._asdict()}
        if relation == "references":
            params["context"] = {"includeDeclaration": True}
        found, doubts = await routed.ask(f"textDocument/{relation}", params, _wire.locations)
        shown = await self._readable(found, routed.policy)
        return Answer(list(shown.values()), doubts)

    @override
    async def hover(self, source: Source, at: Position) -> Answer[str]:
        routed = await self._route(source)
        return await routed.ask("textDocument/hover", {"position": at._asdict()}, _wire.hover)

    @override
    async def diagnostics(self, source: Source) -> Answer[Diagnostic]:
        connection, document, _ = await self._route(source)

        async def question(client: Client) -> Answer[Diagnostic]:
            report, certain = await client.diagnose(document, self._config.diagnostics_wait)
            found = _wire.diagnostics(report, document.path)
            return Answer(found, () if certain else (_UNVERSIONED,))

        return await connection.ask(question)

    @override
    async def symbols(self, source: Source, query: str | None = None) -> Answer[Symbol]:
        routed = await self._route(source)
        read = partial(_wire.symbols, path=routed.document.path)
        if query is None:
            found, doubts = await routed.ask("textDocument/documentSymbol", {}, read)
        else:
            found, doubts = await routed.ask("workspace/symbol", {"query": query}, read)
        shown = await self._readable([symbol.location for symbol in found], routed.policy)
        kept = [s._replace(location=shown[s.location]) for s in found if s.location in shown]
        return Answer(kept, doubts)

    def forget(self, session_id: str | None) -> None:
        if connections := self._sessions.pop(session_id, None):
            for connection in connections.by_name.values():
                connection.close()

    async def aclose(self) -> None:
        for session_id in list(self._sessions):
            self.forget(session_id)
        for server in list(self._running):
            await server.failure()

    async def _route(self, source: Source) -> _Routed:
        fs, session = self._world.fs, source.session
        policy = await self._policies.resolve(session) if self._policies else None
        directory = (session and session.header.cwd) or fs.cwd
        root = fs.process_path(await fs.resolve(directory, policy=policy))
        connections = self._connections(session.id if session else None, Workspace(root, policy))
        path = fs.absolute(source.path, session.cwd if session else None)
        document = await fs.read_text(path, MAX_DOCUMENT_BYTES, policy=policy)
        target = Target(fs.key_of(document.path), document.path, path, "file")
        document = document._replace(path=fs.process_path(target))
        real = fs.pure_path(document.path)
        if not real.is_relative_to(root):
            message = f"{real} is outside the workspace {root}. Read or search it instead."
            raise LspError("LSP_OUTSIDE_WORKSPACE", message)
        extension = real.suffix.lower()
        if extension not in connections.by_extension:
            name, settings = await find_server(self._config, self._world.processes, extension)
            connection = Connection(
                name, partial(self._start, connections.workspace, settings), self._config.timeout
            )
            connections.by_extension[extension] = connections.by_name.setdefault(name, connection)
        return _Routed(connections.by_extension[extension], document, policy)

    def _connections(self, session_id: str | None, workspace: Workspace) -> _Connections:
        """A server keeps the sandbox that it started with, so a new policy needs new servers."""
        if (connections := self._sessions.get(session_id)) and connections.workspace != workspace:
            self.forget(session_id)
        return self._sessions.setdefault(session_id, _Connections(workspace))

    def _start(self, workspace: Workspace, settings: ServerConfig) -> Server:
        server = Server(self._world, workspace, settings, self._config)
        self._running.add(server)
        self._tasks.start_soon(self._run, server)
        return server

    async def _run(self, server: Server) -> None:
        await server.run()
        self._running.remove(server)

    async def _readable(
        self, locations: Sequence[Location], policy: Policy | None
    ) -> dict[Location, Location]:
        """Those that the policy allows, each with its real path. An index may name the others."""
        fs = self._world.fs
        named = {location.path for location in locations}
        paths = [path for path in named if fs.pure_path(path).is_absolute()]
        entries = dict(zip(paths, await fs.stat_all(paths, policy=policy), strict=True))
        return {
            location: location._replace(path=entry.path) if entry else location
            for location in locations
            if (entry := entries.get(location.path)) is None or entry.type != "denied"
        }
