"""Cleans up after an owner that died without the chance to, as under SIGKILL."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress

from dsh_process_tree import _procfs

# It is sh and not Python, because it has to be small, and a remote world has no file to run.
# Each line of input lists the living leaders. The input ends when the owner does.
_SCRIPT = r"""
mark=$1 temp=$2 leaders=
while read -r line; do leaders=$line; done

members() {
    grep -lsz "^$mark" /proc/[0-9]*/environ | cut -d/ -f3
    for file in /proc/[0-9]*/stat; do
        read -r line <"$file" || continue
        set -- ${line##*) }
        case "$1: $leaders " in [!Z]:*" $4 "*) echo "${line%% *}" ;; esac
    done
}

for leader in $leaders; do kill -s KILL -- "-$leader"; done
for attempt in 1 2 3 4 5; do
    [ -n "$mark" ] && pids=$(members) && [ -n "$pids" ] || break
    kill -s KILL $pids
done
rm -rf "$temp" || { find "$temp" -type d -exec chmod u+rwx {} \; ; rm -rf "$temp"; }
"""


class Watchdog:
    """One sleeping process, started on first use. On Windows, Job objects do its work."""

    def __init__(self, mark_prefix: str, temp_root: str) -> None:
        self._mark = f"{_procfs.MARK}={mark_prefix}"
        self._temp_root = temp_root
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def started(self) -> bool:
        return self._process is not None

    def watch(self, leaders: Iterable[int]) -> None:
        """Name the sessions to end. A watchdog that has died or stalled is replaced."""
        if os.name == "nt":
            return
        line = " ".join(map(str, leaders)).encode() + b"\n"
        if not self._send(line):
            self.dismiss()
            self._start()
            self._send(line)

    def dismiss(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None

    def _start(self) -> None:
        mark = self._mark if _procfs.available() else ""
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "dsh-watchdog", mark, self._temp_root],
            bufsize=0,
            cwd="/",
            env={"PATH": "/usr/bin:/bin:/run/current-system/sw/bin"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdin
        os.set_blocking(self._process.stdin.fileno(), False)

    def _send(self, line: bytes) -> bool:
        if self._process and self._process.stdin:
            with suppress(OSError):
                return self._process.stdin.write(line) == len(line)
        return False
