"""The storage seam: small records that outlast a session."""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel, JsonValue, ValidationError

from dsh_kernel import Config, DshError, Registry, Service

__all__ = ["Records", "Storage", "StorageChoice", "StorageError", "Unit", "encode"]

M = TypeVar("M", bound=BaseModel)

_MAX_RECORD_BYTES = 1 << 20


class StorageError(DshError):
    """`VERSION_MISMATCH`, `MALFORMED_MEDIUM` and `STORAGE_FAILED` leave what is stored as it is.

    `INVALID_UNIT` and `INVALID_RECORD` are for a name or a value that cannot be stored.
    """


class Unit(NamedTuple):
    """The records of one plugin. Raise the version when their shape changes."""

    name: str
    version: int = 1

    def check_name(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", self.name):
            message = f'The unit "{self.name}" must be named in lower case letters, digits and _.'
            raise StorageError("INVALID_UNIT", message)

    def check_version(self, stored: object, where: object) -> None:
        if stored != self.version:
            message = (
                f'{where} holds version {stored!r} of "{self.name}", and this dsh reads version '
                f"{self.version}. Use the dsh that wrote it, or move the file away."
            )
            raise StorageError("VERSION_MISMATCH", message)


def encode(key: str, value: JsonValue) -> str:
    """For providers: the value as JSON. Raises `INVALID_RECORD`."""
    try:
        key.encode()
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise StorageError("INVALID_RECORD", f"The record is not JSON: {error}.") from None
    if len(key) + len(text) > _MAX_RECORD_BYTES:
        raise StorageError("INVALID_RECORD", "The record is over 1 MiB. Store less in it.")
    return text


class Storage(Service):
    """On the harness's machine, owner-only, and shared by every harness of one home.

    A write is atomic, durable on return, and never undoes another process's write of another key.
    Nothing is cached. Every method raises `StorageError`.
    """

    @abstractmethod
    async def load(self, unit: Unit) -> Mapping[str, JsonValue]:
        """Every record. A unit that was never written is empty."""

    @abstractmethod
    async def put(self, unit: Unit, key: str, value: JsonValue) -> None: ...

    @abstractmethod
    async def delete(self, unit: Unit, key: str) -> bool:
        """Whether the record was there."""

    def register_backend(self, name: str, backend: "Storage") -> AbstractContextManager[None]:
        """Offer another store beside this one. Raises `DUPLICATE_BACKEND`.

        Do it in a `@wrapper(Storage)` that yields what it was given, so that it starts before
        every consumer.
        """
        return self._backends.add(name, backend)

    def backend(self, name: str | None) -> "Storage":
        """The store of that name, or for `None` this one. Raises `BACKEND_NOT_FOUND`."""
        if name is None:
            return self
        if name not in self._backends:
            known = ", ".join(sorted(self._backends)) or "none"
            message = (
                f'No storage backend is named "{name}". Add its slot. The profile has: {known}.'
            )
            raise StorageError("BACKEND_NOT_FOUND", message)
        return self._backends[name]

    @cached_property
    def _backends(self) -> Registry["Storage"]:
        return Registry("DUPLICATE_BACKEND")


class StorageChoice(Config):
    """A base for the settings of a plugin that keeps records."""

    backend: str | None = None
    """The named storage backend that holds its records, if not the one under `[storage]`."""


class Records(Generic[M]):
    """A unit whose records are of one model."""

    def __init__(self, storage: Storage, unit: Unit, model: type[M]) -> None:
        self._storage = storage
        self._unit = unit
        self._model = model

    async def load(self) -> dict[str, M]:
        records = {}
        for key, value in (await self._storage.load(self._unit)).items():
            try:
                records[key] = self._model.model_validate(value)
            except ValidationError as invalid:
                error = invalid.errors()[0]
                problem = ": ".join([*map(str, error["loc"]), error["msg"]])
                message = f'The stored record "{key}" of {self._unit.name} is damaged ({problem}).'
                raise StorageError("MALFORMED_MEDIUM", f"{message} Correct or delete it.") from None
        return records

    async def put(self, key: str, record: M) -> None:
        await self._storage.put(self._unit, key, record.model_dump(mode="json"))

    async def delete(self, key: str) -> bool:
        return await self._storage.delete(self._unit, key)
