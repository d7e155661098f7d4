import os
import subprocess

import anyio
import pytest

from dsh_directory_picker import DirectoryPicker
from dsh_directory_picker_native import NativeConfig, _Dialog, directory_picker_native
from dsh_kernel import DshError, Mount, open_scope, task_group
from dsh_testing.suites.directory_picker import NativePickerSuite


async def pick(script=None, **settings):
    config = NativeConfig(command=script and ["sh", "-c", script], **settings)
    async with open_scope(Mount("directory-picker", directory_picker_native, config)) as scope:
        return await scope.get(DirectoryPicker).pick()


class TestNative(NativePickerSuite):
    @pytest.fixture
    async def picker_where(self):
        async def picker_where(person):
            ways = {"backs out": "exit 1", "never answers": "exec sleep 600", "breaks": "exit 3"}
            config = NativeConfig(command=["sh", "-c", ways.get(person, 'echo "$0"'), person])
            await scope.mount(Mount("directory-picker", directory_picker_native, config))
            return scope.get(DirectoryPicker)

        async with open_scope() as scope:
            yield picker_where


async def test_the_printed_path_is_given_and_keys_are_withheld(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "secret")
    assert await pick('echo "/a b /$DEEPSEEK_API_KEY"') == "/a b "


async def test_never_answering_gives_nothing():
    assert await pick("exec sleep 600", timeout=0.1) is None


@pytest.mark.parametrize(
    "script", ["exit 3", "echo relative", "echo cannot open display >&2; exit 1"]
)
async def test_a_failure_names_the_remedy(script):
    with pytest.raises(DshError, match="directory-picker-browse") as caught:
        await pick(script)
    assert caught.value.code == "DIALOG_FAILED"


async def test_cancellation_closes_the_dialog(tmp_path):
    file = tmp_path / "pid"
    with anyio.fail_after(30):
        async with task_group() as tasks:
            tasks.start_soon(pick, f"echo $$ > {file}.new; mv {file}.new {file}; exec sleep 600")
            while not file.exists():  # noqa: ASYNC110 - another process writes it
                await anyio.sleep(0.01)
    with pytest.raises(ProcessLookupError):
        os.kill(int(file.read_text()), 0)


async def test_a_dialog_that_is_cancelled_as_it_starts_is_waited_for(monkeypatch):
    started, popen = [], subprocess.Popen

    def start_then_cancel(*arguments, **options):
        started.append(popen(*arguments, **options))
        picking.cancel()
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", start_then_cancel)
    with anyio.CancelScope() as picking:
        await _Dialog(["sleep", "600"], 600).pick()
    assert started[0].returncode is not None


@pytest.mark.only_on("linux")
async def test_it_does_not_start_without_a_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(DshError) as caught:
        await pick()
    assert caught.value.code == "NO_DIALOG"
