"""What a server says or asks of its own accord. Only a bounded part of it is kept."""

import anyio
from pydantic import JsonValue

from dsh_jsonrpc import RpcError
from dsh_lsp_stdio._wire import path_of

_MAX_TASKS = 64
_ACKNOWLEDGED = (
    "client/registerCapability",
    "client/unregisterCapability",
    "window/showMessageRequest",
    "window/workDoneProgress/create",
    "workspace/diagnostic/refresh",
)
# Some servers publish syntax errors first, and the rest a moment later.
_QUIET_WITH_VERSIONS = 0.2
_QUIET_WITHOUT_VERSIONS = 1.5


class Inbox:
    def __init__(self, configuration: dict[str, JsonValue], folders: JsonValue) -> None:
        self._configuration = configuration
        self._folders = folders
        self._awaited: tuple[str, int] | None = None
        self._report: JsonValue = None
        self._arrived = anyio.Event()
        self._closing: set[str] = set()
        self.gives_versions = False
        self.tasks: set[int] = set()
        """Work, such as indexing, that the server has begun and not ended."""

    def opened(self, path: str, version: int) -> None:
        self._awaited, self._report = (path, version), None

    def closed(self, path: str) -> None:
        self._closing.add(path)
        self._awaited, self._report = None, None

    async def published(self) -> JsonValue:
        """The open document's diagnostics, once the server has stopped revising them."""
        while True:
            self._arrived = anyio.Event()
            quiet = _QUIET_WITH_VERSIONS if self.gives_versions else _QUIET_WITHOUT_VERSIONS
            with anyio.move_on_after(None if self._report is None else quiet):
                await self._arrived.wait()
            if self._report is not None and not self._arrived.is_set():
                return self._report

    async def hear(self, method: str, params: JsonValue) -> None:
        if not isinstance(params, dict):
            return
        uri, token, value = params.get("uri"), params.get("token"), params.get("value")
        if method == "textDocument/publishDiagnostics" and isinstance(uri, str):
            self._publish(path_of(uri), params)
        elif method == "$/progress" and isinstance(token, str | int) and isinstance(value, dict):
            if value.get("kind") == "end":
                self.tasks.discard(hash(token))
            elif value.get("kind") == "begin" and len(self.tasks) < _MAX_TASKS:
                self.tasks.add(hash(token))

    async def answer(self, method: str, params: JsonValue) -> JsonValue:
        items = params.get("items") if isinstance(params, dict) else None
        if method == "workspace/configuration" and isinstance(items, list):
            return [self._section(item) for item in items]
        if method == "workspace/workspaceFolders":
            return self._folders
        if method == "workspace/applyEdit":
            return {"applied": False, "failureReason": "This client only reads."}
        if method in _ACKNOWLEDGED:
            return None
        raise RpcError.no_method(method)

    def _publish(self, path: str, report: dict[str, JsonValue]) -> None:
        version = report.get("version")
        open_path, open_version = self._awaited or (None, None)
        if version is None and path in self._closing and report.get("diagnostics") == []:
            # Servers wipe a closed file's diagnostics. That is no verdict on the text opened since.
            self._closing.remove(path)
            if not self.gives_versions and path == open_path:
                self._report = None
            return
        if version is not None and not self.gives_versions:
            self.gives_versions, self._report = True, None
        if path == open_path and (version == open_version or not self.gives_versions):
            self._report = report
            self._arrived.set()

    def _section(self, item: JsonValue) -> JsonValue:
        section = item.get("section") if isinstance(item, dict) else None
        value: JsonValue = self._configuration
        for key in str(section).split(".") if section else ():
            value = value.get(key) if isinstance(value, dict) else None
        return value
