"""Blocking file operations, for a provider to call here or over a connection.

Each takes an absolute path or one that starts with `~`, and `policy`: the fields of a sandbox
policy as a dict, or `None`. Arguments are JSON values. A result is a JSON value, or else plain
`bytes`. Failures are `HostError`.
"""

from __future__ import annotations

from typing import Callable

from dsh_host.files._changes import edit_text, write_text
from dsh_host.files._reads import (
    list_dir,
    read_bytes,
    read_lines,
    read_range,
    read_text,
    stat_all,
)
from dsh_host.files._snapshots import put, snapshot

__all__ = ["CHANGES", "OPERATIONS", "READS"]

READS: dict[str, Callable[..., object]] = {
    "stat_all": stat_all,
    "list_dir": list_dir,
    "read_bytes": read_bytes,
    "read_range": read_range,
    "read_text": read_text,
    "read_lines": read_lines,
    "snapshot": snapshot,
}
"""These are safe to abandon or repeat."""

CHANGES: dict[str, Callable[..., object]] = {
    "write_text": write_text,
    "edit_text": edit_text,
    "put": put,
}

OPERATIONS = {**READS, **CHANGES}
