"""Chooses a folder in the desktop's own dialog."""

import os
import shutil
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from subprocess import DEVNULL, CompletedProcess

import anyio
from anyio.abc import ByteReceiveStream
from pydantic import Field
from typing_extensions import override

from dsh_directory_picker import DirectoryPicker, NativePicker
from dsh_kernel import Config, DshError, provider

__all__ = ["NativeConfig", "directory_picker_native"]

_TITLE = "Choose a workspace"
_WINDOWS_SCRIPT = (
    "Add-Type -AssemblyName System.Windows.Forms;"
    "[Console]::OutputEncoding = New-Object Text.UTF8Encoding $false;"
    "$dialog = New-Object Windows.Forms.FolderBrowserDialog;"
    "if ($dialog.ShowDialog() -eq 'OK') { $dialog.SelectedPath }"
)
# A dialog needs the desktop, and none of the user's keys.
_INHERITED = frozenset(
    {"PATH", "HOME", "USER", "LANG", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"}
    | {"DBUS_SESSION_BUS_ADDRESS", "SYSTEMROOT", "USERPROFILE", "TEMP"}
)
_INHERITED_PREFIXES = ("LC_", "XDG_", "GTK_", "GDK_", "QT_")
_REMEDY = 'Set [directory-picker] use = "directory-picker-browse".'


class NativeConfig(Config):
    command: list[str] | None = Field(default=None, min_length=1)
    """A dialog of your own. It prints the path, or exits with 1 if the person backs out."""
    timeout: float = Field(default=600, gt=0)
    """Seconds until the dialog is closed."""


class _Dialog(NativePicker):
    def __init__(self, command: Sequence[str], timeout: float) -> None:
        self._command, self._timeout = command, timeout

    @override
    async def pick(self) -> str | None:
        env = {
            name: value
            for name, value in os.environ.items()
            if name in _INHERITED or name.startswith(_INHERITED_PREFIXES)
        }
        try:
            with anyio.fail_after(self._timeout):
                done = await _run(self._command, env)
        except TimeoutError:
            return None
        except OSError as error:
            raise self._failure(str(error)) from None
        path = os.fsdecode(done.stdout).removesuffix(os.linesep)
        complaint = done.stderr.decode(errors="replace").strip()
        # GTK exits with 1 both when the person backs out and when it has no display.
        if done.returncode not in (0, 1) or (not path and "open display" in complaint):
            raise self._failure(complaint[-300:] or f"exit code {done.returncode}")
        if done.returncode or not path:
            return None
        if not os.path.isabs(path):
            raise self._failure(f"{path!r} is not an absolute path")
        return os.path.normpath(path)

    def _failure(self, why: str) -> DshError:
        return DshError("DIALOG_FAILED", f"{self._command[0]} failed: {why}. {_REMEDY}")


async def _run(command: Sequence[str], env: Mapping[str, str]) -> CompletedProcess[bytes]:
    """`anyio.run_process` does not wait for a program that is cancelled while it starts."""
    with anyio.CancelScope(shield=True):
        process = await anyio.open_process(command, stdin=DEVNULL, env=env)
    stdout, stderr = bytearray(), bytearray()

    async def drain(stream: ByteReceiveStream | None, into: bytearray) -> None:
        assert stream
        async for chunk in stream:
            into += chunk

    async with process, anyio.create_task_group() as tasks:
        tasks.start_soon(drain, process.stdout, stdout)
        tasks.start_soon(drain, process.stderr, stderr)
    return CompletedProcess(command, await process.wait(), bytes(stdout), bytes(stderr))


def _desktop_dialog() -> list[str]:
    dialogs = {
        "darwin": [["osascript", "-e", f'POSIX path of (choose folder with prompt "{_TITLE}")']],
        "win32": [["powershell", "-NoProfile", "-STA", "-Command", _WINDOWS_SCRIPT]],
    }.get(sys.platform, [])
    if not dialogs and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        dialogs = [
            ["zenity", "--file-selection", "--directory", f"--title={_TITLE}"],
            ["kdialog", "--title", _TITLE, "--getexistingdirectory"],
        ]
    for program, *arguments in dialogs:
        if path := shutil.which(program):
            return [path, *arguments]
    raise DshError("NO_DIALOG", f"A folder dialog needs a display and zenity or kdialog. {_REMEDY}")


@provider(DirectoryPicker)
async def directory_picker_native(config: NativeConfig) -> AsyncIterator[DirectoryPicker]:
    yield _Dialog(config.command or _desktop_dialog(), config.timeout)
