import stat
import subprocess
import sys

import pytest

from dsh_storage import StorageError, Unit
from dsh_storage_json import JsonStorage
from dsh_storage_sqlite import SqliteStorage
from dsh_testing.suites.storage import StorageSuite

UNIT = Unit("notes")
WRITER = """
import anyio, importlib, itertools, pathlib, sys
from dsh_storage import Unit
module, kind, path, name = sys.argv[1:]
async def main():
    storage = getattr(importlib.import_module(module), kind)(pathlib.Path(path))
    for number in itertools.count():
        await storage.put(Unit("notes"), f"{name}{number}", number)
        print(f"{name}{number}", flush=True)
        await anyio.sleep(0.02)
anyio.run(main)
"""


class ProviderTests(StorageSuite):
    @pytest.fixture
    def open_storage(self, tmp_path):
        return lambda: self.kind(tmp_path / self.place)

    async def test_files_are_owner_only(self, open_storage, tmp_path):
        await open_storage().put(UNIT, "key", 1)
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}

    async def test_a_damaged_file_is_named_and_left_alone(self, open_storage, tmp_path):
        await open_storage().put(UNIT, "key", 1)
        (file := tmp_path / self.file).write_text(damage := "Something else entirely. " * 99)
        with pytest.raises(StorageError, match=f"{file} is damaged"):
            await open_storage().put(UNIT, "key", 2)
        assert file.read_text() == damage

    async def test_an_unusable_folder_is_named(self, open_storage, tmp_path):
        (tmp_path / "storage").touch()
        with pytest.raises(StorageError, match="cannot be used"):
            await open_storage().put(UNIT, "key", 1)

    async def test_killed_processes_lose_no_finished_write(self, open_storage, tmp_path):
        assert set(self.written_until_killed(tmp_path)) <= set(await open_storage().load(UNIT))
        await open_storage().put(UNIT, "no lock is left", 1)

    def written_until_killed(self, tmp_path):
        argv = [sys.executable, "-c", WRITER, self.kind.__module__, self.kind.__name__]
        writers = [
            subprocess.Popen(
                [*argv, tmp_path / self.place, name], stdout=subprocess.PIPE, text=True
            )
            for name in "abc"
        ]
        try:
            return [writer.stdout.readline().strip() for writer in writers for _ in range(8)]
        finally:
            for writer in writers:
                with writer:
                    writer.kill()


class TestJson(ProviderTests):
    kind, place, file = JsonStorage, "storage", "storage/notes.json"

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
    async def test_a_file_saved_by_an_editor_is_read(self, tmp_path, encoding):
        (tmp_path / "notes.json").write_text('{"version": 1,\r\n"records": {"é": 1}}', encoding)
        assert await JsonStorage(tmp_path).load(UNIT) == {"é": 1}


class TestSqlite(ProviderTests):
    kind, place, file = SqliteStorage, "storage/db", "storage/db"


class Caching(JsonStorage):
    seen = None

    async def load(self, unit):
        self.seen = self.seen or await super().load(unit)
        return self.seen


class Versionless(JsonStorage):
    async def _on_file(self, *arguments):
        try:
            return await super()._on_file(*arguments)
        except StorageError:
            return {}


@pytest.mark.parametrize(
    ("broken", "check"),
    [
        (Caching, StorageSuite.test_changes_are_seen_by_others_at_once),
        (Versionless, StorageSuite.test_another_version_is_refused_and_kept),
    ],
)
async def test_the_suite_catches_a_broken_provider(tmp_path, broken, check):
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        await check(StorageSuite(), lambda: broken(tmp_path))
