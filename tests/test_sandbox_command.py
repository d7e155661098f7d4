"""The sandbox, through the real command."""

import os
import shlex
import sys

import pytest

from dsh_testing.model_server import ModelServer, call

pytestmark = pytest.mark.only_on("linux")


@pytest.mark.parametrize(
    ("options", "written"),
    [
        ([], {"inside"}),
        (["--permission", "read-only"], set()),
        (["--permission", "danger-full-access"], {"inside", "outside"}),
    ],
)
def test_permission_decides_what_a_command_writes(dsh, options, written):
    with ModelServer([call("bash", command="touch inside ../outside"), "done"]) as server:
        dsh("run", "go", *options, server=server)
    assert {path.name for path in dsh.workspace.parent.rglob("*side")} == written


def test_a_weaker_backend_is_announced_even_if_no_command_runs(dsh, tmp_path):
    (fake := tmp_path / "bin/bwrap").parent.mkdir()
    fake.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    fake.chmod(0o755)
    with ModelServer(["done"]) as server:
        done = dsh("run", "go", server=server, env={"PATH": f"{fake.parent}:{os.environ['PATH']}"})
    assert "landlock" in done.stderr
    assert "hooks and config are writable" in done.stderr


def test_a_guarded_path_that_appears_is_announced(dsh):
    (dsh.workspace / ".git").mkdir()
    with ModelServer([call("bash", command="echo . > .git/commondir"), "done"]) as server:
        assert "commondir appeared" in dsh("run", "go", server=server).stderr


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_nothing_in_the_sandbox_outlives_a_killed_harness(dsh, backend):
    daemon = (
        "import fcntl, signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); "
        "fcntl.flock(lock := open('lock', 'w'), fcntl.LOCK_EX); open('up', 'w'); time.sleep(90)"
    )
    command = f"setsid {shlex.join([sys.executable, '-c', daemon])} & sleep 90"

    def gone():
        import fcntl

        with open(dsh.workspace / "lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    with ModelServer([call("bash", command=command), "done"]) as server:
        harness = dsh.start("run", "go", "--set", f"sandbox.backend={backend}", server=server)
        dsh.wait_until((dsh.workspace / "up").exists)
        assert not gone()
        harness.kill()
        dsh.wait_until(gone, 30)
