"""The environment that tools/install gives dsh, and the command that leads to it."""

import filecmp
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from devtools.bootstrap import run
from devtools.uv import BIN, SUPPORTED, TOOLS
from dsh_installer import Environment

_DSH = "dsh.exe" if sys.platform == "win32" else "dsh"


@contextmanager
def environment(prefix: Path, uv: str, like: Path | None = None) -> Iterator[None]:
    """Makes it if it is missing, as a copy of `like`, and takes that back if the block fails."""
    is_new, was_there = _is_vacant(prefix), prefix.exists()
    try:
        if like:
            receipt = shutil.ignore_patterns("uv-receipt.toml")
            shutil.copytree(like, prefix, symlinks=True, ignore=receipt, dirs_exist_ok=True)
            _move_scripts(like, prefix)
        has_lost_its_python = (prefix / BIN / "python").is_symlink() and not _python_in(prefix)
        if is_new or has_lost_its_python:
            options = ["--quiet", "--no-project", "--allow-existing"]
            run(uv, "venv", *options, "--python", _python_for(prefix), prefix)
        yield
    except BaseException:
        if is_new:
            shutil.rmtree(prefix, ignore_errors=True)
            if was_there:
                prefix.mkdir(exist_ok=True)
        raise
    if Path(uv).is_relative_to(TOOLS):  # `dsh plugins add` needs it, and the clone may go.
        _leave_uv(Path(uv), prefix)


def _move_scripts(old: Path, new: Path) -> None:
    """The copies still name the old Python. A `#!` line cannot hold every path, so sh runs it."""
    python = shlex.quote(str(new / BIN / "python"))
    start = os.fsencode(f"#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n' '''\n")
    for script in (new / BIN).iterdir():
        if script.is_symlink() or not script.is_file() or b"\0" in (text := script.read_bytes()):
            continue
        if text.startswith(b"#!" + bytes(old / BIN / "python")):
            script.write_bytes(start + text.partition(b"\n")[2])
        else:
            script.write_bytes(text.replace(bytes(old), bytes(new)))


def _leave_uv(uv: Path, prefix: Path) -> None:
    """It replaces only the copy that an earlier install left."""
    copy, record = prefix / BIN / uv.name, prefix / ".dsh-uv.sha256"
    if copy.exists() and not (record.exists() and record.read_text() == _digest(copy)):
        return
    copy.unlink(missing_ok=True)
    shutil.copy(uv, copy)
    record.write_text(_digest(copy))


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _is_vacant(prefix: Path) -> bool:
    return not prefix.exists() or (prefix.is_dir() and not any(prefix.iterdir()))


def _python_for(prefix: Path) -> str:
    """Packages that are there already need the same minor version."""
    if python := _python_in(prefix):
        return os.path.realpath(python)
    for library in prefix.glob("lib/python3.*"):
        return library.name.removeprefix("python")
    return os.environ.get("UV_PYTHON") or (
        sys.executable if sys.version_info < (3, 15) else SUPPORTED
    )


def _python_in(prefix: Path) -> str | None:
    return shutil.which("python", path=prefix / BIN) if sys.platform != "win32" else None


class Installation:
    """It is not one of uv's tools, as `uv tool upgrade` would drop the plugins added to it."""

    def __init__(self, uv: str) -> None:
        data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
        self._uv = uv
        self._place = Path(data, "dsh-harness")
        self._prefix = self._place.resolve()
        self._program = self._prefix / BIN / _DSH
        self._uv_tool = Path(_output(uv, "tool", "dir"), "dsh-harness")
        self._command = Path(os.path.abspath(_output(uv, "tool", "dir", "--bin")), _DSH)

    def make(self, fill: Callable[[Path], None]) -> str:
        """`fill` installs into an environment. Returns what to tell the user."""
        if os.path.lexists(self._command) and not self._is_ours():
            raise SystemExit(
                f"{self._command} is another program. Move it away, or choose another folder "
                "for the command with UV_TOOL_BIN_DIR."
            )
        if self._holds_something_else():
            raise SystemExit(
                f"{self._place} is not dsh's environment. Move it away, and run this again."
            )
        takes_over = _is_vacant(self._prefix) and (self._uv_tool / "pyvenv.cfg").exists()
        with environment(self._prefix, self._uv, self._uv_tool if takes_over else None):
            fill(self._prefix)
        if takes_over:
            run(self._uv, "tool", "uninstall", "--quiet", "dsh-harness")
            print("It replaces the one from `uv tool install`, with the same extras and plugins.")
        self._link()
        return f"Installed {_output(self._program, '--version')}.\n{self._how_to_run()}"

    def remove(self) -> str:
        if self._place.is_symlink():
            raise SystemExit(
                f"{self._place} is a link to {self._prefix}, which may hold more than dsh. "
                f"Nothing was removed. If it does not, delete both, and {self._command}."
            )
        if self._holds_something_else():
            raise SystemExit(f"{self._place} is not dsh's environment. Nothing was removed.")
        if self._uv_tool.exists():
            run(self._uv, "tool", "uninstall", "--quiet", "dsh-harness")
        elif not self._prefix.exists():
            return f"dsh is not installed in {self._prefix}."
        if self._is_ours():
            self._command.unlink()
        if self._prefix.exists():
            shutil.rmtree(self._prefix)
        return "Removed dsh. Your profiles, keys and sessions are still in ~/.dsh, or $DSH_HOME."

    def _holds_something_else(self) -> bool:
        return not (_is_vacant(self._prefix) or Environment(self._prefix).is_for_dsh)

    def _is_ours(self) -> bool:
        programs = (self._program, self._uv_tool / BIN / _DSH)
        if sys.platform == "win32":
            return any(
                each.exists() and self._command.exists() and filecmp.cmp(each, self._command)
                for each in programs
            )
        return os.path.realpath(self._command) in map(os.path.realpath, programs)

    def _link(self) -> None:
        self._command.parent.mkdir(parents=True, exist_ok=True)
        self._command.unlink(missing_ok=True)
        if sys.platform == "win32":  # A link needs a privilege there.
            shutil.copy(self._program, self._command)
        else:
            self._command.symlink_to(self._program)

    def _how_to_run(self) -> str:
        found, folder = shutil.which("dsh"), self._command.parent
        if found and os.path.samefile(found, self._command):
            return "Try it with: dsh demo"
        problem = f"{found} comes first on your PATH" if found else f"{folder} is not on your PATH"
        return (
            f"{problem}. Add this line to your shell's start-up file, such as ~/.bashrc, "
            f'and run it now:\n\n    export PATH="{folder}:$PATH"'
        )


def _output(*argv: str | Path) -> str:
    return subprocess.check_output(argv, text=True, env={**os.environ, "NO_COLOR": "1"}).strip()
