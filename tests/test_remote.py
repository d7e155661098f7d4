"""The ssh profile, through the real command."""

import fcntl
import json
import subprocess
import sys

import pytest

import dsh_harness
from dsh_cli import SHIPPED_PROFILES
from dsh_kernel import DshError
from dsh_remote_channel._channel import PipeChannel
from dsh_remote_testing import Machine, Relay, Sshd
from dsh_runtime import Blueprint
from dsh_testing.model_server import ModelServer, call
from dsh_tools import TOOL_RESULT

pytestmark = pytest.mark.only_on("linux")


@pytest.fixture(scope="module")
def sshd():
    with Machine() as machine, Sshd(machine) as sshd:
        yield sshd


@pytest.fixture
def cwd(sshd):
    return sshd.machine.workspace()


@pytest.fixture
def settings(sshd, cwd):
    return {"ssh.host": "box", "ssh.cwd": cwd, "ssh.config_file": sshd.config_file}


@pytest.fixture
def box(settings):
    return ["--profile", "ssh", *(f"--set={key}={value}" for key, value in settings.items())]


def test_the_far_side_enforces_the_policy_and_never_sees_the_key(dsh, sshd, cwd, box):
    home = sshd.machine.peek(sshd.machine.env["HOME"])
    (home / ".aws").mkdir()
    (home / ".aws/credentials").write_text("hunter2")
    script = [
        call("bash", command="touch in ~/out ~/.aws/out; cat ~/.aws/credentials; env"),
        call("write", file_path="~/out", content="x"),
        call("read", file_path="~/.aws/credentials"),
        call("grep", pattern="hunter", path="~"),
        "done",
    ]
    with ModelServer(script) as server:
        dsh("run", "go", *box, server=server)
    shell, write, read, _ = results = server.requests[-1].results
    assert "Read-only file system" in shell
    assert "sandbox" in write
    assert "deny_read" in read
    assert "hunter2" not in str(results)
    assert "API_KEY" not in shell
    assert (sshd.machine.peek(cwd) / "in").exists()
    assert not (home / "out").exists()
    assert json.dumps(cwd) in dsh.log().read_text()


def test_pass_env_gives_the_far_sides_variable_and_never_ours(dsh):
    with (
        Machine(env={"A_TOKEN": "far", "B_TOKEN": "far"}) as machine,
        Sshd(machine) as sshd,
        ModelServer([call("bash", command="env"), "done"]) as server,
    ):
        settings = {"host": "box", "cwd": machine.workspace(), "config_file": sshd.config_file}
        flags = [f"--set=ssh.{key}={value}" for key, value in settings.items()]
        flags.append('--set=subprocess.pass_env=["A_TOKEN", "C_TOKEN"]')
        ours = {"A_TOKEN": "near", "C_TOKEN": "near"}
        dsh("run", "go", "--profile", "ssh", *flags, env=server.env | ours)
    [listed] = server.requests[-1].results
    assert [line for line in listed.splitlines() if "_TOKEN=" in line] == ["A_TOKEN=far"]


def test_a_session_goes_on_after_a_drop(dsh, sshd, cwd, box):
    files = sshd.machine.peek(cwd)
    (files / "a.py").write_text("missing\n")
    languages = 'extension_to_language = {".py" = "python"}'
    ty = f'{{command = "{sys.prefix}/bin/ty", args = ["server"], {languages}}}'
    bundles = [str(SHIPPED_PROFILES / f"bundles/{name}.toml") for name in ("jobs", "lsp")]
    (profile := dsh.home / "more.toml").write_text(
        f"extends = {['ssh', *bundles]}\n[lsp]\nservers.ty = {ty}"
    )
    check = call("lsp", operation="diagnostics", file_path="a.py")
    script = [
        check,
        call("bash", command="sleep 100", run_in_background=True),
        call("bash", command="echo x >> n; touch up; sleep 100"),
        call("bash", command="cp n $TMPDIR && cat $TMPDIR/n"),
        call("job_output", job_id="bash-1"),
        check,
        "done",
    ]
    with Relay(sshd.port) as relay, ModelServer(script) as server:
        options = [*box, "--profile", profile, f"--set=ssh.port={relay.port}"]
        run = dsh.start("run", "go", *options, server=server)
        dsh.wait_until(lambda: (files / "up").exists() or run.poll() is not None)
        relay.cut()
        stdout, stderr = run.communicate(timeout=120)
    assert (run.returncode, stdout) == (0, "done\n"), stderr
    assert "Reconnected to box" in stderr
    before, _, dropped, again, job, after = server.requests[-1].results
    assert "outcome is unknown" in dropped
    assert again.strip() == "x"
    assert "was lost" in job
    assert "`missing`" in before
    assert "`missing`" in after


def test_a_killed_harness_leaves_nothing_on_the_far_side(dsh, sshd, cwd, box):
    files, temp = (sshd.machine.peek(path) for path in (cwd, sshd.machine.env["TMPDIR"]))
    hold = "trap '' TERM HUP; flock lock sh -c 'touch up; sleep 100'"
    with ModelServer([call("bash", command=hold)]) as server:
        run = dsh.start("run", "go", *box, server=server)
        dsh.wait_until((files / "up").exists)
        assert list(temp.iterdir())
        run.kill()
    dsh.wait_until(lambda: not list(temp.iterdir()))
    with open(files / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_doctor_examines_the_far_side(dsh, cwd, box):
    with ModelServer([]) as server:
        found = json.loads(dsh("doctor", "--json", *box, server=server).stdout)
    details = {each["subject"]: each["detail"] for each in found}
    assert details["remote workspace"] == cwd
    assert details["remote python"].startswith("Python 3.")
    assert "/usr/bin" in details["remote PATH"].split(":")
    assert details["Sandbox"] == "bubblewrap"


def test_a_failed_connection_is_one_line(dsh, box, tmp_path):
    with ModelServer([]) as server:
        options = [*box, f"--set=ssh.known_hosts={tmp_path}/none"]
        [line] = dsh("run", "go", *options, server=server, expect=1).stderr.splitlines()
    assert "is not in known_hosts. Connect once with ssh" in line


@pytest.mark.parametrize(
    ("use", "words"), [("ssh-paramiko", "--set ssh.host=HOST"), ("ssh-command", "command or host")]
)
def test_a_missing_host_is_found_before_anything_starts(use, words):
    with pytest.raises(DshError, match=words):
        Blueprint.load("ssh", shipped=SHIPPED_PROFILES, overrides={"ssh.use": use}).mounts()


@pytest.mark.parametrize(("slot", "use"), [("subprocess", "subprocess-local"), ("fs", "fs-e2b")])
def test_mixed_worlds_fail_at_load(dsh, box, slot, use):
    stderr = dsh("run", "go", *box, f"--set={slot}.use={use}", expect=2).stderr
    assert f"[{slot}] in {use.split('-')[1]}" in stderr
    assert "[sandbox]" in stderr


def test_a_local_profile_imports_nothing_remote(tmp_path):
    program = """
import anyio, sys, dsh_harness
async def main():
    async with dsh_harness.open("default"):
        print([name for name in sys.modules if name.startswith(("paramiko", "e2b", "dsh_remote"))])
anyio.run(main)"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"[]\n", done.stderr


async def test_read_and_edit_make_two_requests_at_most(settings, monkeypatch):
    requests, counts, request = [], [], PipeChannel.request

    def counted(channel, operation, *rest):
        if operation != "sandbox.inspect":  # The session's one probe, which runs beside its tools.
            requests.append(operation)
        return request(channel, operation, *rest)

    def noting(step):
        def answer(_):
            requests.clear()
            return step

        return answer

    monkeypatch.setattr(PipeChannel, "request", counted)
    steps = [
        call("write", file_path="a", content="one"),
        call("read", file_path="a"),
        call("edit", file_path="a", old_string="one", new_string="two"),
        "done",
    ]
    with ModelServer(list(map(noting, steps))) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        async with dsh_harness.open("ssh", set=settings) as harness:
            with harness.scope.events.on(TOOL_RESULT, lambda _: counts.append(requests[:])):
                await harness.run("go")
    _, read, edit = counts
    assert "files.read_lines" in read
    assert "files.edit_text" in edit
    assert max(len(read), len(edit)) <= 2, counts
