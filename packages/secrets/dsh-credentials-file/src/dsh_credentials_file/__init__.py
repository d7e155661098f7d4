"""Keys in a file that only its owner can read, or from a command that prints them."""

from collections.abc import AsyncIterator, Mapping

import anyio
from pydantic import Field
from typing_extensions import override

from dsh_credentials import Credentials, StoredKey, checked_key
from dsh_credentials_file._file import Entry, read_entries, replace_entry
from dsh_kernel import Config, provider
from dsh_launch import Launch

__all__ = ["CredentialsConfig", "FileCredentials", "credentials_file"]


class CredentialsConfig(Config):
    command_timeout: float = Field(default=120, gt=0)
    """Seconds for a command that prints a key, which may wait for you to unlock it."""


class FileCredentials(Credentials):
    def __init__(self, config: CredentialsConfig, launch: Launch) -> None:
        self._config = config
        self._launch = launch
        self._path = launch.home / "credentials.json"

    @override
    def list(self) -> Mapping[str, StoredKey]:
        return {name: self._described(entry) for name, entry in read_entries(self._path).items()}

    @override
    async def key(self, name: str, address: str, *, fresh: bool = False) -> str | None:
        entry = read_entries(self._path).get(name)
        if not (entry and self._described(entry).is_for(address)):
            return None
        return await self._run(entry.command, entry.path, fresh) if entry.command else entry.key

    @override
    async def store(self, name: str, address: str, key: str) -> None:
        await self._replace(name, Entry(address, key=checked_key(key)))

    @override
    async def store_command(self, name: str, address: str, command: str) -> None:
        from dsh_credentials_file._command import safe_path

        # The PATH is kept, so that no project that is entered later can come first on it.
        await self._run(command, path := safe_path(self._launch), fresh=True)
        await self._replace(name, Entry(address, command=command, path=path))

    @override
    async def remove(self, name: str) -> bool:
        if was_stored := name in self.list():
            await self._replace(name, None)
        return was_stored

    @override
    async def swap(self, name: str, address: str, expected: str | None, key: str | None) -> bool:
        def is_expected(old: Entry | None) -> bool:
            if old and self._described(old).is_for(address):
                return not old.command and old.key == expected
            return expected is None

        entry = None if key is None else Entry(address, key=checked_key(key))
        return await anyio.to_thread.run_sync(replace_entry, self._path, name, entry, is_expected)

    def _described(self, entry: Entry) -> StoredKey:
        runs = bool(entry.command)
        return StoredKey(entry.address, f"{'a command in ' * runs}{self._path}", runs)

    async def _replace(self, name: str, entry: Entry | None) -> None:
        await anyio.to_thread.run_sync(replace_entry, self._path, name, entry)

    async def _run(self, command: str, path: str | None, fresh: bool) -> str:
        from dsh_credentials_file._command import printed_key

        timeout = self._config.command_timeout
        return await printed_key(command, path, self._launch, timeout, fresh=fresh)


@provider(Credentials)
async def credentials_file(config: CredentialsConfig, launch: Launch) -> AsyncIterator[Credentials]:
    yield FileCredentials(config, launch)
