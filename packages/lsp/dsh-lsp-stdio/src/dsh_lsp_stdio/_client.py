"""The conversation with one running server."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import count

import anyio
from pydantic import JsonValue

from dsh_fs import FileSystem, Text
from dsh_jsonrpc import ConnectionLostError, Peer, RpcError
from dsh_kernel import task_group
from dsh_lsp import LspError
from dsh_lsp_stdio._inbox import Inbox
from dsh_lsp_stdio._settings import ServerConfig
from dsh_lsp_stdio._wire import uri_of

_CAPABILITIES: JsonValue = {
    "general": {"positionEncodings": ["utf-16"]},
    "window": {"workDoneProgress": True},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
    },
    "textDocument": {
        "definition": {"linkSupport": True},
        "implementation": {"linkSupport": True},
        "hover": {"contentFormat": ["plaintext", "markdown"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
    },
}
_CAPABILITY_OF = {
    "textDocument/definition": "definitionProvider",
    "textDocument/references": "referencesProvider",
    "textDocument/implementation": "implementationProvider",
    "textDocument/hover": "hoverProvider",
    "textDocument/documentSymbol": "documentSymbolProvider",
    "textDocument/diagnostic": "diagnosticProvider",
    "workspace/symbol": "workspaceSymbolProvider",
}


class Client:
    """At most one document is open, so the server reads every other file from disk."""

    def __init__(self, peer: Peer, inbox: Inbox, fs: FileSystem, settings: ServerConfig) -> None:
        self._peer = peer
        self._inbox = inbox
        self._fs = fs
        self._settings = settings
        self._capabilities: dict[str, JsonValue] = {}
        self._open: Text | None = None
        self._versions = count(1)

    async def initialize(self, root: str) -> None:
        params: JsonValue = {
            # The harness's process id means nothing in a sandbox or on another machine.
            "processId": None,
            "clientInfo": {"name": "dsh"},
            "rootUri": self._uri(root),
            "workspaceFolders": workspace_folders(self._fs, root),
            "capabilities": _CAPABILITIES,
            "initializationOptions": self._settings.initialization_options,
        }
        result = await self._peer.request("initialize", params)
        capabilities = result.get("capabilities") if isinstance(result, dict) else None
        if not isinstance(capabilities, dict):
            raise LspError("LSP_MALFORMED_RESPONSE", "named no capabilities when it started.")
        if capabilities.get("positionEncoding") not in (None, "utf-16"):
            raise LspError("LSP_MALFORMED_RESPONSE", "does not count columns in UTF-16.")
        self._capabilities = capabilities
        await self._peer.notify("initialized", {})
        if configuration := self._settings.configuration:
            await self._peer.notify("workspace/didChangeConfiguration", {"settings": configuration})

    async def report_changes(self, files: Mapping[str, int]) -> None:
        changes: JsonValue = [{"uri": self._uri(p), "type": kind} for p, kind in files.items()]
        if changes:
            await self._peer.notify("workspace/didChangeWatchedFiles", {"changes": changes})
            await self._close()

    async def ask(self, document: Text, method: str, params: dict[str, JsonValue]) -> JsonValue:
        if not self._supports(method):
            message = f"does not offer {method}. Use another operation, or search the text."
            raise LspError("LSP_UNSUPPORTED_OPERATION", message)
        await self._show(document)
        if method.startswith("textDocument/"):
            params = {"textDocument": {"uri": self._uri(document.path)}, **params}
        return await self._peer.request(method, params)

    async def diagnose(self, document: Text, wait: float) -> tuple[JsonValue, bool]:
        """The server's report, and whether it is certain to be about this text."""
        if self._supports("textDocument/diagnostic"):
            return await self.ask(document, "textDocument/diagnostic", {}), True
        # Opening is the one event after which every server publishes.
        await self._close()
        await self._show(document)
        with anyio.move_on_after(wait) as waiting:
            async with task_group() as tasks:
                tasks.start_soon(self._cancel_when_lost, waiting)
                return await self._inbox.published(), self._inbox.gives_versions
        if lost := self._peer.lost:
            raise ConnectionLostError(lost.code, str(lost))
        raise LspError(
            "LSP_NOT_READY",
            f"is not ready: it has not checked the current text after {wait:g} seconds. "
            "That does not mean that the file is clean. Ask again, or run the project's checks.",
        )

    @property
    def busy(self) -> bool:
        return bool(self._inbox.tasks)

    async def responds(self, seconds: float) -> bool:
        """The protocol obliges a server to refuse an unknown request, which shows that it lives."""
        with anyio.move_on_after(seconds), suppress(ConnectionLostError):
            with suppress(RpcError):
                await self._peer.request("$/ping", {})
            return True
        return False

    async def shut_down(self) -> None:
        with suppress(RpcError, ConnectionLostError):
            await self._peer.request("shutdown")
            await self._peer.notify("exit")
            await self._peer.wait_closed()

    async def _show(self, document: Text) -> None:
        if document == self._open:
            return
        await self._close()
        self._open, version = document, next(self._versions)
        self._inbox.opened(document.path, version)
        extension = self._fs.pure_path(document.path).suffix.lower()
        item: JsonValue = {
            "uri": self._uri(document.path),
            "languageId": self._settings.extension_to_language[extension],
            "version": version,
            "text": document.text,
        }
        await self._peer.notify("textDocument/didOpen", {"textDocument": item})

    async def _close(self) -> None:
        if self._open:
            path, self._open = self._open.path, None
            self._inbox.closed(path)
            item: JsonValue = {"uri": self._uri(path)}
            await self._peer.notify("textDocument/didClose", {"textDocument": item})

    async def _cancel_when_lost(self, scope: anyio.CancelScope) -> None:
        await self._peer.wait_closed()
        scope.cancel()

    def _supports(self, method: str) -> bool:
        # An empty object of options means yes.
        return self._capabilities.get(_CAPABILITY_OF[method]) not in (None, False)

    def _uri(self, path: str) -> str:
        return uri_of(self._fs.pure_path(path))


def workspace_folders(fs: FileSystem, root: str) -> JsonValue:
    path = fs.pure_path(root)
    return [{"uri": uri_of(path), "name": path.name}]
