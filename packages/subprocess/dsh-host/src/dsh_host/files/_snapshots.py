"""Exactly what is at a path, to remove it, copy it or put it back."""

from __future__ import annotations

import os
import stat
from base64 import b64decode, b64encode
from contextlib import suppress

from dsh_disk.access import Policy, require_readable, require_writable, write_refusal
from dsh_disk.places import ABSENT, Place, explained, reach, read_whole, real_path, version_of
from dsh_disk.private import View, view_of
from dsh_host.files._commit import (
    CHANGING,
    MAX_EDIT_BYTES,
    commit,
    require_changeable,
    require_version,
)
from dsh_portable.errors import HostError


def snapshot(path: str, policy: Policy) -> dict[str, object]:
    """`data` is in base64."""
    with explained(path):
        view = view_of(policy)
        real = _changeable(path, policy, view)
        with suppress(FileNotFoundError), reach(real, view=view) as place:
            status = place.status()
            if status and stat.S_ISLNK(status.st_mode):
                link = os.readlink(place.name, dir_fd=place.directory)
                return {"path": real, "version": version_of(status), "data": None, "link": link}
            with place.open_regular() as file:
                status = os.fstat(file.fileno())
                require_changeable(place, status)
                data = b64encode(read_whole(file, real, MAX_EDIT_BYTES)).decode()
            mode = stat.S_IMODE(status.st_mode)
            return {"path": real, "version": version_of(status), "data": data, "mode": mode}
        missing, above = 0, os.path.dirname(real)
        while above not in view.stores and not os.path.lexists(view.stored(above)):
            missing, above = missing + 1, os.path.dirname(above)
        return {"path": real, "data": None, "missing_parents": missing}


def put(
    path: str,
    data: str | None,
    mode: int,
    link: str | None,
    missing_parents: int,
    expected: str | None,
    policy: Policy,
) -> str:
    with explained(path), CHANGING:
        view = view_of(policy)
        real = _changeable(path, policy, view)
        is_removal = data is None and link is None
        if is_removal and not os.path.lexists(view.stored(real)):
            require_version(real, ABSENT, expected)
        else:
            with reach(real, make_parents=not is_removal, view=view) as place:
                version = _put(place, data, mode, link, expected)
            if not is_removal:
                return version
        _remove_parents(real, missing_parents, policy, view)
        return ABSENT


def _put(place: Place, data: str | None, mode: int, link: str | None, expected: str | None) -> str:
    old = place.status()
    require_version(place.path, version_of(old), expected)
    if old and not (stat.S_ISREG(old.st_mode) or stat.S_ISLNK(old.st_mode)):
        raise HostError("FS_NOT_REGULAR_FILE", f"{place.path} is not a file")
    if old and stat.S_ISREG(old.st_mode):
        if data is not None and stat.S_IMODE(old.st_mode) == mode:
            return commit(place, b64decode(data), old)
        require_changeable(place, old)
    if old:
        os.unlink(place.name, dir_fd=place.directory)
    if data is not None:
        return commit(place, b64decode(data), None, mode)
    if link is not None:
        os.symlink(link, place.name, dir_fd=place.directory)
    return version_of(place.status())


def _changeable(path: str, policy: Policy, view: View) -> str:
    directory, name = os.path.split(os.path.expanduser(path))
    if name in ("", ".", "..") or "\0" in name:
        raise HostError("FS_NOT_REGULAR_FILE", f"{path} does not name a file")
    real = os.path.join(real_path(directory, view), name)
    require_readable(policy, real)
    if not view.may_change(real):
        require_writable(policy, real)
    return real


def _remove_parents(path: str, count: int, policy: Policy, view: View) -> None:
    """Only empty ones go."""
    with suppress(OSError):
        for _ in range(count):
            path = os.path.dirname(path)
            if write_refusal(policy, path) and not view.may_change(path):
                return
            with reach(path, view=view) as place:
                os.rmdir(place.name, dir_fd=place.directory)
