"""Keeps each session as a file of JSON lines that only its owner can read."""

import hashlib
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from urllib.parse import quote

from anyio import to_thread
from typing_extensions import override

from dsh_kernel import Config, DshError, provider
from dsh_launch import Launch
from dsh_session import LogSummary, LogWriter, SessionHeader, SessionPersistence, StoredLog
from dsh_session_persistence_jsonl._file import LogFile, explained
from dsh_session_persistence_jsonl._format import (
    MAX_HEADER_BYTES,
    header_line,
    parse_header,
    parse_log,
)


class JsonlConfig(Config):
    directory: str | None = None
    """Defaults to `$DSH_HOME/sessions`."""


class JsonlPersistence(SessionPersistence):
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    @override
    @asynccontextmanager
    async def create(self, header: SessionHeader) -> AsyncIterator[LogWriter]:
        with closing(LogFile.create(self._path(header.id), header_line(header))) as file:
            yield file

    @override
    @asynccontextmanager
    async def load(self, session_id: str) -> AsyncIterator[tuple[StoredLog, LogWriter]]:
        path = self._path(session_id)
        with closing(LogFile.open(path)) as file:
            data = await to_thread.run_sync(file.read)
            stored, length = parse_log(data, path)
            file.continue_after(length, ends_line=data[:length].endswith(b"\n"))
            del data
            yield stored, file

    @override
    async def inspect(self, session_id: str) -> StoredLog:
        path = self._path(session_id)
        with explained(path):
            return parse_log(await to_thread.run_sync(path.read_bytes), path)[0]

    @override
    async def list(self) -> Sequence[LogSummary]:
        return await to_thread.run_sync(self._summaries)

    @override
    async def delete(self, session_id: str) -> None:
        path = self._path(session_id)
        with closing(LogFile.open(path)) as file:
            # The folder is shared with another product, whose files are not ours to delete.
            parse_header(file.read(MAX_HEADER_BYTES).partition(b"\n")[0], path)
            file.delete()

    @override
    def location(self, session_id: str) -> str:
        return str(self._path(session_id))

    def _path(self, session_id: str) -> Path:
        name = quote(session_id, safe="", errors="surrogatepass")
        if len(name) > 200:
            name = f"{name[:100]}-{hashlib.sha256(name.encode()).hexdigest()}"
        return self._directory / f"{name}.jsonl"

    def _summaries(self) -> Sequence[LogSummary]:
        found = []
        for path in self._directory.glob("*.jsonl"):
            with suppress(OSError, DshError), path.open("rb") as file:
                header = parse_header(file.readline(MAX_HEADER_BYTES), path)
                found.append((os.fstat(file.fileno()).st_mtime_ns, header))
        found.sort(key=lambda each: (each[0], each[1].created_at), reverse=True)
        return [LogSummary(header, modified // 1_000_000) for modified, header in found]


@provider(SessionPersistence)
async def session_persistence_jsonl(
    config: JsonlConfig, launch: Launch
) -> AsyncIterator[SessionPersistence]:
    yield JsonlPersistence(launch.home / Path(config.directory or "sessions").expanduser())
