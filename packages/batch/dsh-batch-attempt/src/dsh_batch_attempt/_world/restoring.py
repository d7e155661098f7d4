"""Records a workspace's protected files, puts them back, and lays the hidden ones over them.

The agent may have left links, pipes and closed directories anywhere. No link is followed, and no
file is written in place, as it might have another name.
"""

from __future__ import annotations

import io
import json
import os
import shutil
import stat
import tarfile
from typing import IO, Iterable, Iterator

from dsh_batch_attempt._world.globs import (
    SHARED_SETTINGS,
    Globs,
    importable_before_the_runner,
    module_of,
    settings_for_pytest,
    shadowed_by,
    unmatched,
)

_MAX_REPORTED = 200
_MAX_SETTINGS_BYTES = 1 << 20
_CHUNK = 1 << 16
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage"}


def main(step: str, globs: list[str], hidden: bytes | None) -> None:
    store = os.path.join(os.environ["TMPDIR"], "protected")
    if step == "record":
        record(store, Globs(globs))
        print(json.dumps(unmatched(globs, _files())))
        return
    restored = restore(store, Globs(globs), names_in(hidden))
    if hidden:
        lay_over(hidden)
    # Caches could be forged, so they go too. But any honest run of the tests leaves some.
    shown = sorted(path for path in restored if _CACHES.isdisjoint(path.split("/")))
    readable = (os.fsencode(path).decode(errors="replace")[:1000] for path in shown)
    print(json.dumps(list(readable)[:_MAX_REPORTED]))


def record(store: str, globs: Globs) -> None:
    os.makedirs(store)
    copies: dict[str, str] = {}
    modules = importable_before_the_runner()
    files = list(_files())
    globs.follow(filter(os.path.islink, files))
    for path in files:
        modules.discard(module_of(path) or "")  # The project's own are the agent's to change.
        holds = globs.decide(path)
        if (holds or (holds is None and _is_shared(path))) and _kind(path) in ("file", "link"):
            copies[path] = str(len(copies))
            shutil.copy2(path, os.path.join(store, copies[path]), follow_symlinks=False)
    facts = {"linked": sorted(globs.linked), "shadows": list(filter(shadowed_by, files))}
    with open(os.path.join(store, "record.json"), "w", encoding="ascii") as file:
        json.dump({"copies": copies, "modules": sorted(modules), **facts}, file)


def restore(store: str, globs: Globs, hidden: Iterable[str] = ()) -> list[str]:
    """Gives the paths that it has changed."""
    with open(os.path.join(store, "record.json"), encoding="ascii") as file:
        recorded = json.load(file)
    copies, modules, restored = recorded["copies"], set(recorded["modules"]), []
    globs.linked = set(recorded["linked"])
    guarded, own_shadows = {*copies, *hidden}, set(recorded["shadows"])
    for path in _files():
        if path in copies or _kind(path) == "device":  # A sandbox's cover for a secret.
            continue
        holds = globs.decide(path)
        if holds is None:
            holds = module_of(path) in modules or (_is_shared(path) and _steers(path, None))
            holds |= path not in own_shadows and not guarded.isdisjoint(shadowed_by(path))
        if holds:
            _remove(path)
            restored.append(path)
    for path, name in copies.items():
        copy = os.path.join(store, name)
        if _is_same(path, copy) or not (globs.decide(path) or _steers(path, copy)):
            continue
        _make_room(path)
        shutil.copy2(copy, path, follow_symlinks=False)
        restored.append(path)
    return restored


def names_in(tar: bytes | None) -> list[str]:
    if not tar:
        return []
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        return [os.path.normpath(member.name) for member in archive if not member.isdir()]


def lay_over(tar: bytes) -> None:
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        for member in archive:
            path = os.path.normpath(member.name)
            if os.path.isabs(path) or path.split("/")[0] == "..":
                raise ValueError(f"the hidden file {member.name} lies outside the workspace")
            if member.isdir():
                _make_directory(path)
            elif source := archive.extractfile(member):
                _write(path, source, member.mode)


def _write(path: str, source: IO[bytes], mode: int) -> None:
    _make_room(path)
    with open(path, "xb") as file:
        shutil.copyfileobj(source, file)
    os.chmod(path, mode & 0o777 | 0o600)


def _files() -> Iterator[str]:
    """All but directories. One that was closed to hide a file is opened."""
    folders = ["."]
    while folders:
        _allow(folder := folders.pop(), stat.S_IRUSR | stat.S_IXUSR)
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            else:
                yield entry.path[2:]


def _kind(path: str) -> str | None:
    try:
        mode = os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    kinds = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "directory"}
    return {**kinds, stat.S_IFCHR: "device"}.get(stat.S_IFMT(mode), "other")


def _above(path: str) -> list[str]:
    """Outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


def _kind_in_place(path: str) -> str | None:
    return _kind(path) if all(_kind(each) == "directory" for each in _above(path)) else None


def _is_same(path: str, copy: str) -> bool:
    if (kind := _kind(copy)) != _kind_in_place(path):
        return False
    if kind == "link":
        return os.readlink(path) == os.readlink(copy)
    now, then = os.lstat(path), os.lstat(copy)
    if (now.st_mode, now.st_size, now.st_nlink) != (then.st_mode, then.st_size, 1):
        return False
    with open(path, "rb") as ours, open(copy, "rb") as theirs:
        return all(ours.read(_CHUNK) == chunk for chunk in iter(lambda: theirs.read(_CHUNK), b""))


def _is_shared(path: str) -> bool:
    return os.path.basename(path) in SHARED_SETTINGS


def _steers(path: str, copy: str | None) -> bool:
    """Whether a file of shared settings tells pytest something else than its copy did."""
    settings = []
    for each, kind in ((path, _kind_in_place(path)), (copy or "", copy and _kind(copy))):
        content = b""
        if kind:
            too_large = os.lstat(each).st_size > _MAX_SETTINGS_BYTES
            if kind != "file" or too_large or not os.access(each, os.R_OK):
                return True
            with open(each, "rb") as file:
                content = file.read()
        settings.append(settings_for_pytest(path, content))
    return settings[0] != settings[1]


def _allow(folder: str, rights: int) -> None:
    if (mode := os.lstat(folder).st_mode) & rights != rights:
        os.chmod(folder, stat.S_IMODE(mode) | rights)


def _make_directory(path: str) -> None:
    _allow(".", stat.S_IRWXU)
    for folder in (*_above(path), path):
        if _kind(folder) != "directory":
            _remove(folder)
            os.mkdir(folder)
        _allow(folder, stat.S_IRWXU)


def _make_room(path: str) -> None:
    _make_directory(os.path.dirname(path) or ".")
    _remove(path)


def _remove(path: str) -> None:
    """Nothing above it may be a link."""
    if kind := _kind(path):
        _allow(os.path.dirname(path) or ".", stat.S_IRWXU)
    if kind == "directory":
        _allow(path, stat.S_IRWXU)
        for name in os.listdir(path):
            _remove(f"{path}/{name}")
        os.rmdir(path)
    elif kind:
        os.unlink(path)
