"""What every `Storage` provider must do."""

from collections.abc import Callable

import anyio
import pytest
from pydantic import JsonValue

from dsh_kernel import DshError
from dsh_storage import Storage, StorageError, Unit

__all__ = ["StorageSuite"]

_UNIT = Unit("notes")
Opener = Callable[[], Storage]


class StorageSuite:
    """Give it a fixture `open_storage`: a function that opens one empty medium anew each time."""

    async def test_any_json_survives_reopening(self, open_storage: Opener) -> None:
        records: dict[str, JsonValue] = {
            "": None,
            "../a'; DROP--\n": {"é": [1, 2.5, True, "\0😀"]},
            "007": 2**70,
        }
        assert await open_storage().load(_UNIT) == {}
        for key, value in records.items():
            await open_storage().put(_UNIT, key, value)
        assert await open_storage().load(_UNIT) == records
        assert await open_storage().load(Unit("other")) == {}

    async def test_changes_are_seen_by_others_at_once(self, open_storage: Opener) -> None:
        writer, reader = open_storage(), open_storage()
        for value in (1, None):
            await writer.put(_UNIT, "key", value)
            assert await reader.load(_UNIT) == {"key": value}
        assert await writer.delete(_UNIT, "key")
        assert await reader.load(_UNIT) == {}
        assert not await reader.delete(_UNIT, "key")

    async def test_writers_do_not_undo_each_other(self, open_storage: Opener) -> None:
        async with anyio.create_task_group() as tasks:
            for number in range(12):
                tasks.start_soon(open_storage().put, _UNIT, str(number), number)
        assert len(await open_storage().load(_UNIT)) == 12

    async def test_another_version_is_refused_and_kept(self, open_storage: Opener) -> None:
        storage, newer = open_storage(), Unit(_UNIT.name, 2)
        await storage.put(newer, "key", 1)
        for attempt in (
            lambda: storage.load(_UNIT),
            lambda: storage.put(_UNIT, "key", 2),
            lambda: storage.delete(_UNIT, "key"),
        ):
            with pytest.raises(StorageError, check=lambda e: e.code == "VERSION_MISMATCH"):
                await attempt()
        assert await storage.load(newer) == {"key": 1}

    async def test_what_cannot_be_stored_is_refused(self, open_storage: Opener) -> None:
        storage = open_storage()
        for value in (float("nan"), "x" * (2 << 20)):
            with pytest.raises(StorageError, check=lambda e: e.code == "INVALID_RECORD"):
                await storage.put(_UNIT, "key", value)
        with pytest.raises(StorageError, check=lambda e: e.code == "INVALID_UNIT"):
            await storage.put(Unit("../up"), "key", 1)
        assert await storage.load(_UNIT) == {}

    async def test_named_backends_stand_side_by_side(self, open_storage: Opener) -> None:
        storage, first, second = open_storage(), open_storage(), open_storage()
        with storage.register_backend("a", first), storage.register_backend("b", second):
            assert [storage.backend(name) for name in (None, "a", "b")] == [storage, first, second]
            with pytest.raises(DshError, check=lambda e: e.code == "DUPLICATE_BACKEND"):
                storage.register_backend("a", second).__enter__()
        with pytest.raises(StorageError, check=lambda e: e.code == "BACKEND_NOT_FOUND"):
            storage.backend("a")
