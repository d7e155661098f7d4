"""Keeps each session as a file of JSON lines that only its owner can read."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from io import BytesIO
from pathlib import Path
from stat import S_ISREG
from urllib.parse import quote, unquote

from anyio import to_thread
from typing_extensions import override

from dsh_kernel import Config, DshError, provider
from dsh_launch import Launch
from dsh_private_file import write_whole
from dsh_session import (
    TITLE_BYTES,
    LogSummary,
    LogWriter,
    SessionHeader,
    SessionPersistence,
    StoredLog,
    plain_title,
    read_event_log,
    read_events,
    read_title,
)
from dsh_session_persistence_jsonl._file import LogFile, explained
from dsh_session_persistence_jsonl._format import (
    REMEDY,
    LogReader,
    as_utf8,
    parse_header,
    split_lines,
)


class JsonlConfig(Config):
    directory: str | None = None
    """Defaults to `$DSH_HOME/sessions`."""
    fsync: bool = True
    """Without it, logs survive a crash of dsh but not one of the machine."""


class JsonlPersistence(SessionPersistence):
    def __init__(self, directory: Path, *, fsync: bool = True) -> None:
        self._directory = directory
        self._fsync = fsync

    @override
    @asynccontextmanager
    async def create(self, header: SessionHeader) -> AsyncIterator[LogWriter]:
        with closing(LogFile.create(self._path(header.id), header.to_json() + b"\n")) as file:
            file.fsync = self._fsync
            yield file

    @override
    @asynccontextmanager
    async def load(self, session_id: str) -> AsyncIterator[tuple[StoredLog, LogWriter]]:
        path = self._path(session_id)
        with closing(LogFile.open(path)) as file:
            stored = await to_thread.run_sync(_read_to_continue, file, path, session_id)
            file.fsync = self._fsync
            yield stored, file

    @override
    async def inspect(self, session_id: str) -> StoredLog:
        path = self._path(session_id)
        with explained(path):
            data = await to_thread.run_sync(path.read_bytes)
        reader = LogReader(BytesIO(as_utf8(data)), path, session_id)
        return StoredLog(reader.header, read_events(reader.lines, str(path), REMEDY))

    @override
    async def list(self) -> Sequence[LogSummary]:
        return await to_thread.run_sync(self._summaries)

    @override
    async def delete(self, session_id: str) -> None:
        path = self._path(session_id)
        with closing(LogFile.open(path)) as file:
            # The folder is shared with another product, whose files are not ours to delete.
            parse_header(split_lines(as_utf8(file.read(TITLE_BYTES)), 1)[0], path)
            file.delete()
        path.with_suffix(".title").unlink(missing_ok=True)

    @override
    async def rename(self, session_id: str, title: str) -> None:
        """Beside the log, as a listing reads only its start, which cannot change while open."""
        path = self._path(session_id)
        with explained(path):
            path.stat()
            await to_thread.run_sync(write_whole, path.with_suffix(".title"), plain_title(title))

    @override
    async def replace_header(self, header: SessionHeader) -> None:
        path = self._path(header.id)
        with closing(LogFile.open(path)) as file:
            first, *rest = split_lines(as_utf8(await to_thread.run_sync(file.read)), 1)
            parse_header(first, path)
            await to_thread.run_sync(file.replace, b"\n".join([header.to_json(), *rest]))

    @override
    def location(self, session_id: str) -> str:
        return str(self._path(session_id))

    def _path(self, session_id: str) -> Path:
        return self._directory / _file_name(session_id)

    def _summaries(self) -> Sequence[LogSummary]:
        found = []
        for path in self._directory.glob("*.jsonl"):
            with suppress(OSError, DshError):
                if S_ISREG((status := path.stat()).st_mode):
                    found.append((status.st_mtime_ns, self._summary(path, status.st_mtime_ns)))
        found.sort(key=lambda each: (each[0], each[1].header.created_at), reverse=True)
        return [summary for _, summary in found]

    def _summary(self, path: Path, modified_ns: int) -> LogSummary:
        with path.open("rb", buffering=0) as file:
            first, *lines = split_lines(as_utf8(file.read(TITLE_BYTES)), 32)
        header = parse_header(first, path, allow_newer=True)
        if _file_name(header.id) != path.name:  # It was copied or renamed by hand.
            header = header.model_copy(update={"id": unquote(path.stem)})
        title = ""
        with suppress(OSError), path.with_suffix(".title").open("rb") as file:
            title = file.read(1000).decode(errors="replace").strip()
        return LogSummary(header, modified_ns // 1_000_000, title or read_title(lines))


def _read_to_continue(file: LogFile, path: Path, session_id: str) -> StoredLog:
    if as_utf8(start := file.read(2)) is not start:
        raise DshError(
            "SESSION_DAMAGED",
            f"{path}:1: the log was saved as UTF-16, so it cannot be added to. Save it as "
            f"UTF-8, or go on in a copy: dsh sessions fork {session_id}",
        )
    with file.reading() as data:
        reader = LogReader(data, path, session_id)
        events = read_event_log(reader.lines, str(path), REMEDY)
    file.continue_after(reader.length, ends_line=reader.ends_line)
    return StoredLog(reader.header, events)


def _file_name(session_id: str) -> str:
    name = quote(session_id, safe="", errors="surrogatepass")
    if len(name) > 200:
        name = f"{name[:100]}-{hashlib.sha256(name.encode()).hexdigest()}"
    return f"{name}.jsonl"


@provider(SessionPersistence)
async def session_persistence_jsonl(
    config: JsonlConfig, launch: Launch
) -> AsyncIterator[SessionPersistence]:
    directory = launch.home / Path(config.directory or "sessions").expanduser()
    yield JsonlPersistence(directory, fsync=config.fsync)
