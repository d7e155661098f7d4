"""Storage in JSON files, one for each unit."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from anyio import to_thread
from pydantic import JsonValue
from typing_extensions import override

from dsh_kernel import BlockingCalls, decode_text, provider, wrapper
from dsh_launch import Launch
from dsh_private_file import locked, write_whole
from dsh_storage import Storage, StorageError, Unit, encode

__all__ = ["JsonStorage", "storage_json", "storage_json_backend"]

T = TypeVar("T")


class JsonStorage(Storage):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._loading = BlockingCalls()  # Kept approvals are read before every command.

    @override
    async def load(self, unit: Unit) -> Mapping[str, JsonValue]:
        return await self._on_file(unit, lambda path: _read(path, unit), self._loading.run)

    @override
    async def put(self, unit: Unit, key: str, value: JsonValue) -> None:
        snapshot = json.loads(encode(key, value))

        def put(path: Path) -> None:
            with _changing(path, unit) as records:
                records[key] = snapshot

        await self._on_file(unit, put)

    @override
    async def delete(self, unit: Unit, key: str) -> bool:
        def delete(path: Path) -> bool:
            with _changing(path, unit) as records:
                return records.pop(key, ...) is not ...

        return await self._on_file(unit, delete)

    async def _on_file(
        self,
        unit: Unit,
        work: Callable[[Path], T],
        run: Callable[[Callable[[], T]], Awaitable[T]] = to_thread.run_sync,
    ) -> T:
        unit.check_name()
        path = self._folder / f"{unit.name}.json"
        try:
            return await run(lambda: work(path))
        except OSError as error:
            reason = error.strerror or "another process holds its lock"
            raise StorageError("STORAGE_FAILED", f"{path} cannot be used: {reason}.") from None


def _read(path: Path, unit: Unit) -> dict[str, JsonValue]:
    try:
        match json.loads(decode_text(path.read_bytes())):
            case {"version": version, "records": dict(records)}:
                unit.check_version(version, path)
                return records
        reason = 'it lacks "version" or "records"'
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        reason = str(error)
    message = f"{path} is damaged: {reason}. Correct it, or move it away."
    raise StorageError("MALFORMED_MEDIUM", message)


@contextmanager
def _changing(path: Path, unit: Unit) -> Iterator[dict[str, JsonValue]]:
    with locked(path):
        records = _read(path, unit)
        yield records
        write_whole(path, json.dumps({"version": unit.version, "records": records}, indent=2))


def _opened(launch: Launch) -> Storage:
    return JsonStorage(launch.home / "storage")


@provider(Storage)
async def storage_json(launch: Launch) -> AsyncIterator[Storage]:
    yield _opened(launch)


@wrapper(Storage)
async def storage_json_backend(storage: Storage, launch: Launch) -> AsyncIterator[Storage]:
    with storage.register_backend("json", _opened(launch)):
        yield storage
