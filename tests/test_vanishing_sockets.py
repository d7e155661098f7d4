"""Another program's socket may go after the sandbox has listed it, and before it is hidden."""

import socket

import pytest

import dsh_harness
from dsh_host.sandbox._backend import UnusableError
from dsh_host.sandbox._mounts import Mount
from dsh_host.sandbox._views import _verify
from dsh_sandbox import Sandbox
from dsh_shell import Command, Shell
from dsh_testing.model_server import ModelServer, call

MARK = "echo once >> runs"
PROGRAM = f'command = "sh"\nargs = ["-c", "{MARK}"]'
STARTERS = {
    "job": ("", [call("bash", command=MARK)]),
    "command": (
        "[jobs]\nenabled = false\n[tool-jobs]\nenabled = false",
        [call("bash", command=MARK)],
    ),
    "terminal": (
        '[terminals]\nuse = "terminal-bash"\n[tool-terminal]',
        [call("terminal_open", name="t"), call("terminal_send", session_id="t", text=MARK)],
    ),
    "language server": (
        f'[tool-lsp]\n[lsp]\nuse = "lsp-stdio"\n[lsp.servers.s]\n{PROGRAM}\n'
        'extension_to_language = { ".py" = "python" }',
        [call("lsp", operation="symbols", file_path="a.py")],
    ),
    "subagent": (
        f'[other]\nuse = "subagent-acp"\nnetwork = false\n{PROGRAM}\n'
        '[tool-other]\nuse = "tool-subagent"\nprovider = "other"',
        [call("subagent_other", description="Work", prompt="Work")],
    ),
}


@pytest.mark.only_on("linux")
@pytest.mark.parametrize("starter", STARTERS)
async def test_the_process_is_confined_anew_and_runs_once(tmp_path, monkeypatch, starter):
    slots, steps = STARTERS[starter]
    (workspace := tmp_path / "workspace").mkdir()
    (workspace / "a.py").touch()
    (profile := tmp_path / "profile.toml").write_text(f'extends = "default"\n{slots}')
    # A custom runner makes its mounts as each command starts, and not before.
    settings, listings = {"sandbox.runner_command": ["bwrap"]}, []
    with ModelServer([*steps, "ok"]) as server, socket.socket(socket.AF_UNIX) as listener:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        async with dsh_harness.open(profile, cwd=workspace, set=settings) as harness:
            await harness.get(Shell).run(Command("true"))
            confine = harness.get(Sandbox).confine
            listener.bind(str(path := tmp_path / "s"))

            async def confine_then_close(spawn, policy):
                confined = await confine(spawn, policy)
                listings.append(str(path) in confined.spawn.argv)
                listener.close()
                path.unlink(missing_ok=True)
                return confined

            monkeypatch.setattr(harness.get(Sandbox), "confine", confine_then_close)
            await harness.run("go")
    # Another test's socket may go too, and cost a third try.
    assert (listings[:2], (workspace / "runs").read_text()) == ([True, False], "once\n")


@pytest.mark.only_on("linux")
async def test_a_socket_that_comes_and_goes_is_hidden_from_the_sessions_mounts(tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    connect = Command(f"curl -sS --max-time 5 --unix-socket {tmp_path}/s http://localhost")
    async with dsh_harness.open("default", cwd=workspace) as harness:
        for _ in range(2):
            assert (await harness.get(Shell).run(Command("true"))).code == 0
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(tmp_path / "s"))
                listener.listen()
                assert (await harness.get(Shell).run(connect)).code == 7
            (tmp_path / "s").unlink()


@pytest.mark.only_on("linux")
def test_only_a_mount_that_guards_nothing_may_be_missing(tmp_path):
    gone, here = str(tmp_path / "gone"), str(tmp_path)
    _verify([Mount("--ro-bind-try", gone, gone)], b"", "")
    for mount in (Mount("--ro-bind", gone, gone), Mount("--ro-bind-try", here, here)):
        with pytest.raises(UnusableError, match="changed while"):
            _verify([mount], b"", "")
