"""Lists and creates folders on this machine."""

import heapq
import os
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
from anyio import to_thread
from typing_extensions import override

from dsh_directory_picker import (
    MAX_ENTRIES,
    BrowsePicker,
    Directory,
    DirectoryError,
    DirectoryPicker,
    Listing,
)
from dsh_kernel import provider

__all__ = ["directory_picker_browse"]

_SECONDS = 30  # A network drive that has gone away never answers.


class _LocalFolders(BrowsePicker):
    @override
    async def list(self, path: str | None = None) -> Listing:
        path = str(Path.home()) if path is None else path
        try:
            with anyio.fail_after(_SECONDS):
                return await to_thread.run_sync(_list, _absolute(path), abandon_on_cancel=True)
        except (OSError, ValueError) as error:
            message = f"{path} cannot be listed: {_why(error)}. Choose another folder."
            raise DirectoryError("DIRECTORY_UNREADABLE", path, message) from None

    @override
    async def create_directory(self, path: str, name: str) -> str:
        target = str(Path(path, name))
        try:
            if not name.strip() or name == ".." or Path(name).name != name:
                raise ValueError("give one name, with no slash")
            with anyio.fail_after(_SECONDS):
                await to_thread.run_sync((_absolute(path) / name).mkdir, abandon_on_cancel=True)
        except FileExistsError:
            message = f"{target} exists. Open it, or choose another name."
            raise DirectoryError("DIRECTORY_EXISTS", target, message) from None
        except (OSError, ValueError) as error:
            message = f'"{name}" cannot be created in {path}: {_why(error)}.'
            raise DirectoryError("DIRECTORY_CREATE_FAILED", target, message) from None
        return target


def _absolute(path: str) -> Path:
    if not Path(path).is_absolute():
        raise ValueError("the path must be absolute")
    return Path(os.path.normpath(path))


def _list(folder: Path) -> Listing:
    with os.scandir(folder) as entries:
        folders = (entry.name for entry in entries if _is_folder(entry))
        names = heapq.nsmallest(MAX_ENTRIES + 1, folders, key=lambda name: (name.casefold(), name))
    trail = (*reversed(folder.parents), folder)
    return Listing(
        path=str(folder),
        home=str(Path.home()),
        crumbs=tuple(Directory(each.name or str(each), str(each)) for each in trail),
        entries=tuple(
            Directory(name, str(folder / name), name.startswith("."))
            for name in names[:MAX_ENTRIES]
        ),
        truncated=len(names) > MAX_ENTRIES,
    )


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # Such as a loop of links.
        return False


def _why(error: OSError | ValueError) -> str:
    return getattr(error, "strerror", None) or str(error) or "it did not answer"


@provider(DirectoryPicker)
async def directory_picker_browse() -> AsyncIterator[DirectoryPicker]:
    yield _LocalFolders()
