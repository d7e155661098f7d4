"""Commands never wait for a person, and never outlive `dsh run`."""

import fcntl
import os
import select
import signal
import termios

import pytest

from dsh_testing.model_server import ModelServer, call

# The child holds a FIFO open for as long as it lives. Its pid means nothing outside a sandbox.
STUBBORN = "(trap '' TERM HUP INT; exec 9>lifeline; echo up >&9; touch up; exec sleep 100) &"

both_profiles = pytest.mark.parametrize("profile", ["local", "default"])


@pytest.fixture
def lifeline(dsh):
    """Gives what the child wrote, `b""` once it is dead, or `None` if it is still silent."""
    os.mkfifo(dsh.workspace / "lifeline")
    reader = os.open(dsh.workspace / "lifeline", os.O_RDONLY | os.O_NONBLOCK)

    def listen(seconds):
        return os.read(reader, 100) if select.select([reader], [], [], seconds)[0] else None

    yield listen
    os.close(reader)


def interrupt(dsh, lifeline, profile, number):
    """Signal a run whose command ignores signals."""
    with ModelServer([call("bash", command=f"{STUBBORN} wait")]) as server:
        run = dsh.start("run", "go", "--profile", profile, server=server)
        dsh.wait_until(lambda: (dsh.workspace / "up").exists() or run.poll() is not None)
        assert run.poll() is None, run.communicate()
        assert (lifeline(0), lifeline(0)) == (b"up\n", None)
        run.send_signal(number)
        return run


@both_profiles
def test_nothing_waits_for_the_users_terminal(dsh, profile):
    git = "git -c user.name=a -c user.email=a@example.invalid"
    commands = ["cat", "read x </dev/tty", f"git init -q a && {git} -C a commit --allow-empty"]
    script = [*(call("bash", command=each, timeout_ms=30_000) for each in commands), "done"]
    keyboard, terminal = os.openpty()
    with ModelServer(script) as server, open(keyboard), open(terminal):
        dsh(
            *("run", "go", "--profile", profile),
            server=server,
            env={"EDITOR": "vi"},
            stdin=terminal,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
    facts = [result["meta"] for result in dsh.events("tool/result")]
    assert [(each["exitCode"], each["timedOut"]) for each in facts] == [
        (0, False),
        (1, False),
        (1, False),
    ]
    assert "/dev/tty" in server.requests[-1].results[1]


@both_profiles
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_every_child_before_dsh_exits(dsh, lifeline, profile, number):
    run = interrupt(dsh, lifeline, profile, number)
    _, stderr = run.communicate(timeout=60)
    assert lifeline(0) == b""
    assert "Traceback" not in stderr
    assert dsh.events()[-1]["type"] == "turn/end"
    assert run.returncode == 128 + number


@both_profiles
def test_a_killed_harness_leaves_no_child(dsh, lifeline, profile):
    interrupt(dsh, lifeline, profile, signal.SIGKILL)
    assert lifeline(60) == b""


@both_profiles
def test_an_ordinary_exit_leaves_no_child_or_temp_file(dsh, lifeline, profile):
    command = f"{STUBBORN} until [ -e up ]; do sleep 0.01; done; echo $TMPDIR; touch $TMPDIR/a"
    with ModelServer([call("bash", command=command), "done"]) as server:
        dsh("run", "go", "--profile", profile, server=server)
    assert (lifeline(0), lifeline(0)) == (b"up\n", b"")
    temp = server.requests[-1].last_result
    assert os.path.isabs(temp)
    assert not os.path.exists(os.path.dirname(temp))


@both_profiles
def test_commands_do_not_get_the_models_key(dsh, profile):
    with ModelServer([call("bash", command="env"), "done"]) as server:
        dsh("run", "go", "--profile", profile, server=server)
    env = server.requests[-1].last_result
    assert "DSH_SESSION_ID=" in env
    assert server.key not in env
    assert server.url not in env
