"""The operations that change a file."""

from __future__ import annotations

import os
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from dsh_disk.access import Policy, require_readable, require_writable
from dsh_disk.formats import SAMPLE_BYTES, Format, format_of
from dsh_disk.places import explained, reach, real_path, version_of
from dsh_disk.private import View, view_of
from dsh_host.files._commit import CHANGING, MAX_EDIT_BYTES, commit, require_version
from dsh_host.files._diff import unified_diff
from dsh_host.files._splice import replace_lines, splice, with_lf
from dsh_portable.errors import HostError


class _Current(NamedTuple):
    path: str
    status: os.stat_result | None
    data: bytes
    """Only the start, if the file is too large."""

    @property
    def too_large(self) -> bool:
        return self.status is not None and self.status.st_size > MAX_EDIT_BYTES


class _Draft(NamedTuple):
    data: bytes
    format: Format
    before: str
    replacements: int = 0


def write_text(
    path: str, content: str, expected: str | None, policy: Policy, dry_run: bool = False
) -> dict[str, object]:
    return _change(path, lambda current: _written(current, content), expected, policy, dry_run)


def edit_text(
    path: str, edit: Mapping[str, Any], expected: str | None, policy: Policy, dry_run: bool = False
) -> dict[str, object]:
    return _change(path, lambda current: _edited(current, **edit), expected, policy, dry_run)


def _change(
    path: str,
    prepare: Callable[[_Current], _Draft],
    expected: str | None,
    policy: Policy,
    dry_run: bool,
) -> dict[str, object]:
    with explained(path), CHANGING:
        view = view_of(policy)
        real = real_path(path, view)
        require_readable(policy, real)
        if not dry_run and not view.may_change(real):
            require_writable(policy, real)
        if path.endswith("/"):
            raise HostError("FS_NOT_REGULAR_FILE", f"{path} names a directory")
        current = _load(real, view)
        previous = version = version_of(current.status)
        require_version(real, previous, expected)
        draft = prepare(current)
        after = with_lf(draft.format.shown(draft.data), draft.format.ending)
        before = with_lf(draft.before, draft.format.ending) if current.status else None
        diff = unified_diff(before, after, real)
        if not dry_run:
            with reach(real, make_parents=current.status is None, view=view) as place:
                version = commit(place, draft.data, current.status)
    change = {"path": real, "previous": previous, "version": version, "diff": diff}
    return {**change, "replacements": draft.replacements}


def _load(path: str, view: View) -> _Current:
    try:
        with reach(path, view=view) as place, place.open_regular() as file:
            current = _Current(path, os.fstat(file.fileno()), b"")
            return current._replace(data=file.read(SAMPLE_BYTES if current.too_large else -1))
    except FileNotFoundError:
        return _Current(path, None, b"")


def _written(current: _Current, content: str) -> _Draft:
    try:
        found = format_of(current.data, current.path)
        before = (
            "(a file too large to compare)\n" if current.too_large else found.shown(current.data)
        )
    except HostError:
        found, before = Format(), "(a binary file)\n"
    if found.mark and content.startswith("\ufeff"):
        content = content[1:]
    if "\r" not in content:
        content = content.replace("\n", found.ending)
    found.require_encodable(content, current.path)
    return _Draft(found.encode(content), found, before)


def _edited(
    current: _Current,
    old: str = "",
    new: str = "",
    replace_all: bool = False,
    spans: Sequence[Any] = (),
) -> _Draft:
    path = current.path
    if current.status is None:
        raise HostError("FS_STALE_VERSION", f"{path} does not exist")
    too_large = HostError("FS_TOO_LARGE", f"an edit is limited to {MAX_EDIT_BYTES >> 20} MiB")
    if current.too_large:
        raise too_large
    found = format_of(current.data, path)
    text = found.decode(current.data, path)
    if "\0" in text:
        raise HostError("FS_NOT_TEXT", f"{path} is a binary file")
    found.require_encodable(new + "".join(line for span in spans for line in span[2]), path)
    if replace_all and old and text.count(old) * (len(new) - len(old)) > MAX_EDIT_BYTES:
        raise too_large
    if spans:
        edited, count = replace_lines(text, spans, found.ending), len(spans)
    else:
        edited, count = splice(text, old, new, found.ending, replace_all)
    return _Draft(found.encode(edited), found, found.shown(current.data), count)
