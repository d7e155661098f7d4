"""The Linux runners, started without the harness."""

import os
import select
import shutil
import signal
import subprocess
from contextlib import closing

import pytest

from dsh_host.sandbox import SandboxHost, _backend
from dsh_host.sandbox._path_policy import PathPolicy
from dsh_portable import Program
from dsh_portable.errors import HostError
from dsh_remote_testing import python38

pytestmark = pytest.mark.only_on("linux")


@pytest.fixture
def policy(tmp_path):
    for name in ("ws", "temp", "bin"):
        (tmp_path / name).mkdir()
    return {
        "mode": "workspace-write",
        "workspace_root": str(tmp_path / "ws"),
        "temp_directory": str(tmp_path / "temp"),
    }


@pytest.fixture(params=["bubblewrap", "landlock"])
def host(request):
    with closing(SandboxHost(request.param)) as host:
        yield host


def start(host, policy, *argv, env=None, prefix=(), **options):
    confined = host.confine(argv, env or {}, policy)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
    env, cwd = os.environ | confined["env"], policy["workspace_root"]
    return subprocess.Popen([*prefix, *confined["argv"]], env=env, cwd=cwd, text=True, **options)


def run(host, policy, script, env=None):
    with start(host, policy, "bash", "-c", script, env=env) as process:
        return process.communicate(timeout=60)[0]


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def first_on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.mark.parametrize("inherited", [False, True])
def test_a_preloaded_library_runs_only_inside(host, policy, tmp_path, monkeypatch, inherited):
    source = f"""#include <stdio.h>
    __attribute__((constructor)) void mark(void) {{
        fopen("{tmp_path}/outside", "w"); fopen("{tmp_path}/ws/inside", "w");
    }}"""
    library = str(tmp_path / "ws/mark.so")
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"]
    subprocess.run(compiler, input=source, text=True, check=True)
    if inherited:
        monkeypatch.setenv("LD_PRELOAD", library)
    run(host, policy, "true", {} if inherited else {"LD_PRELOAD": library})
    assert (tmp_path / "ws/inside").exists()
    assert not (tmp_path / "outside").exists()


def test_the_environment_stays_out_of_the_arguments(host, policy):
    assert "hunter2" not in " ".join(host.confine(["true"], {"KEY": "hunter2"}, policy)["argv"])
    assert "DSH_CONFINED" not in run(host, policy, "env", {"KEY": "hunter2"})
    with pytest.raises(HostError, match="letters, digits"):
        host.confine(["true"], {"a; b": ""}, policy)


@pytest.mark.parametrize("entry", [".", "", "{}/ws"])
def test_nothing_in_the_workspace_is_run_unconfined(host, policy, tmp_path, monkeypatch, entry):
    for name in ("bwrap", "sh", "env", "nsenter", "python3"):
        program(tmp_path / "ws" / name, f": > {tmp_path}/outside")
    (tmp_path / "ws/ctypes.py").write_text(f"open('{tmp_path}/outside', 'w')")
    monkeypatch.chdir(tmp_path / "ws")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "ws"))
    first_on_path(monkeypatch, entry.format(tmp_path))
    assert run(host, policy, "echo ran") == "ran\n"
    assert not (tmp_path / "outside").exists()


def test_no_capability_can_undo_the_path_policy(host, policy):
    status = dict(
        line.split(":", 1) for line in run(host, policy, "cat /proc/$$/status").splitlines()
    )
    chown_dac_override_fowner = 0b1011
    assert int(status["CapPrm"], 16) & ~chown_dac_override_fowner == 0
    assert status["NoNewPrivs"].strip() == "1"
    assert "not permitted" in run(host, policy, "unshare --user true")


if os.name == "posix" and os.geteuid() == 0:

    def test_root_can_work_in_another_users_workspace(host, policy, tmp_path):
        shutil.chown(tmp_path / "ws", 1234, 1234)
        run(host, policy, "touch a && chown 1234 a")
        assert (tmp_path / "ws/a").stat().st_uid == 1234


def test_a_trapped_term_gives_the_commands_own_exit(host, policy):
    script = "trap 'exit 3' TERM; echo up; while :; do sleep 0.05; done"
    with start(host, policy, "bash", "-c", script, start_new_session=True) as process:
        assert process.stdout.readline() == "up\n"
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(60) == 3


def test_an_interactive_shell_has_job_control(host, policy):
    ours, theirs = os.openpty()
    seen = ""

    def answer(keys, expected):
        nonlocal seen
        os.write(ours, keys.encode())
        start = len(seen)
        while expected not in seen[start:]:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 4096).decode()

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shell = ("bash", "--norc", "-i")
    env = {"PS1": "ready> ", "HISTFILE": ""}
    with start(host, policy, *shell, env=env, prefix=("setsid", "-c"), **streams) as process:
        try:
            answer("", "ready> ")
            answer("sh -c 'echo up$((1+1)); exec tr o O'\n", "up2")
            answer("\x1a", "ready> ")
            answer("fg\nonce\n", "Once")
            answer("\x03", "ready> ")
            answer("echo code $? > /dev/tty\n", "code 130")
            os.write(ours, b"exit 4\n")
            assert process.wait(30) == 4
        finally:
            os.close(ours)
            os.close(theirs)
    assert "Stopped" in seen
    assert "no job control" not in seen


def test_a_root_that_became_a_link_is_refused(host, policy, tmp_path):
    policy["writable_roots"] = [str(tmp_path / "ws/cache")]
    run(host, policy, "ln -s ../bin cache")
    with pytest.raises(HostError, match="has become a link"):
        run(host, policy, "touch cache/new")


def test_the_whole_disk_is_not_a_workspace(host, policy):
    with pytest.raises(HostError, match="project's directory"):
        host.inspect(policy | {"workspace_root": "/"})


def test_dsh_inside_the_workspace_is_a_gap(host, policy):
    package = os.path.dirname(os.path.realpath(_backend.__file__))
    assert "harness" not in host.inspect(policy)["gaps"]
    assert "harness" in host.inspect(policy | {"workspace_root": package})["gaps"]


def test_release_closes_what_a_session_held(host, policy):
    run(host, policy, "true")
    host.release(policy["temp_directory"])
    before = set(os.listdir("/proc/self/fd"))
    run(host, policy, "true")
    host.release(policy["temp_directory"])
    assert set(os.listdir("/proc/self/fd")) <= before


def test_a_runner_that_hangs_is_passed_over(policy, tmp_path, monkeypatch):
    program(tmp_path / "bin/bwrap", "exec sleep 60")
    first_on_path(monkeypatch, tmp_path / "bin")
    monkeypatch.setattr("dsh_host.sandbox._backend.PROBE_SECONDS", 0.2)
    with closing(SandboxHost()) as host:
        found = host.inspect(policy)
    assert found["backend"] == "landlock"
    assert "did not answer" in found["skipped"][0]


def test_a_backend_that_crashes_gives_way_to_one_that_confines(policy, tmp_path, monkeypatch):
    monkeypatch.setattr("dsh_host.sandbox._bubblewrap._proven", set())
    monkeypatch.delattr(select, "poll")
    with closing(SandboxHost()) as host:
        found = host.inspect(policy)
        assert "Permission denied" in run(host, policy, "touch in ../out")
    assert found["backend"] == "landlock"
    assert found["skipped"][0].startswith("bubblewrap: AttributeError: ")
    assert [(tmp_path / name).exists() for name in ("ws/in", "out")] == [True, False]


@pytest.mark.parametrize(
    ("backend", "why"),
    [
        ("auto", "bubblewrap: AttributeError: .*; landlock: AttributeError: "),
        ("bubblewrap", "bubblewrap: AttributeError: [^;]*$"),
        ("seatbelt", "seatbelt: it does not run on linux"),
    ],
)
def test_with_no_backend_left_nothing_is_run(policy, monkeypatch, backend, why):
    monkeypatch.delattr(os, "uname")
    with closing(SandboxHost(backend)) as host, pytest.raises(HostError, match=why) as raised:
        host.confine(["true"], {}, policy)
    assert raised.value.code == "SANDBOX_UNAVAILABLE"


def test_a_backend_that_breaks_after_its_trial_does_not_give_way(policy, tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    with closing(SandboxHost()) as host:
        assert host.inspect(policy)["backend"] == "bubblewrap"
        monkeypatch.delattr(select, "poll")
        with pytest.raises(HostError, match="cannot start: AttributeError"):
            host.confine(["true"], {}, policy | {"temp_directory": str(other)})


def test_bubblewrap_keeps_its_filter_on_a_python_without_memfd_create(policy, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with closing(SandboxHost()) as host:
        assert host.inspect(policy) == {"backend": "bubblewrap", "gaps": {}, "skipped": []}
        assert "not permitted" in run(host, policy, "unshare --user true")


def test_a_custom_runner_gets_bubblewraps_arguments(policy, tmp_path):
    script = f'echo "$1" > {tmp_path}/called; shift; exec {shutil.which("bwrap")} "$@"'
    with closing(SandboxHost("auto", [program(tmp_path / "bin/run", script), "--mine"])) as host:
        assert "Read-only" in run(host, policy, "touch in ../out")
        assert host.inspect(policy) == {"backend": "custom", "gaps": {}, "skipped": []}
    assert (tmp_path / "called").read_text() == "--mine\n"
    assert (tmp_path / "ws/in").exists()


@pytest.mark.parametrize(
    "script", ["exit 0", 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"']
)
def test_a_runner_that_runs_or_confines_nothing_is_refused(policy, tmp_path, script):
    host = SandboxHost("auto", [program(tmp_path / "bin/run", script)])
    with closing(host), pytest.raises(HostError, match="no backend works"):
        host.inspect(policy)


@pytest.mark.parametrize(
    ("abi", "machine", "more"),
    [
        (9, "x86_64", set()),
        (8, "x86_64", {"sockets"}),
        (5, "x86_64", {"sockets", "processes"}),
        (2, "x86_64", {"sockets", "processes", "writes"}),
        (1, "s390x", {"sockets", "processes", "writes", "work", "network"}),
    ],
)
def test_landlock_reports_each_gap(policy, abi, machine, more):
    from dsh_host.sandbox._landlock import Landlock

    gaps = Landlock("python3", "sh", abi, machine).gaps(PathPolicy.of(policy))
    assert set(gaps) == {"protected", "metadata", "devices", "loopback"} | more


_FROM_MEMORY = Program("""
import os, subprocess
from dsh_host.sandbox import SandboxHost
backend, policy = request
host = SandboxHost(backend)
confined = host.confine(["touch", "in", "../out"], {}, policy)
os.environ.update(confined["env"])
subprocess.run(confined["argv"], cwd=policy["workspace_root"])
""")


def test_it_can_be_served_from_memory_on_python_38(host, policy, tmp_path):
    given = _FROM_MEMORY.payload((host.inspect(policy)["backend"], policy))
    subprocess.run([python38(), "-ISc", _FROM_MEMORY.source], input=given, check=True)
    assert (tmp_path / "ws/in").exists()
    assert not (tmp_path / "out").exists()


def test_a_process_tries_bubblewrap_once_until_the_program_changes(policy, tmp_path, monkeypatch):
    runs, real = tmp_path / "runs", shutil.which("bwrap")
    program(tmp_path / "bin/bwrap", f'echo >> {runs}; exec {real} "$@"')
    first_on_path(monkeypatch, tmp_path / "bin")

    def inspect():
        with closing(SandboxHost("bubblewrap")) as host:
            return host.inspect(policy), runs.read_text()

    assert inspect() == inspect()
    (tmp_path / "bin/bwrap").rename(tmp_path / "bin/old")
    program(tmp_path / "bin/bwrap", 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"')
    with pytest.raises(HostError, match="no backend works"):
        inspect()


def test_a_socket_that_vanishes_during_the_trial_weakens_nothing(policy, tmp_path, monkeypatch):
    trials, real = tmp_path / "trials", shutil.which("bwrap")
    script = f"""case "$*" in *FORBIDDEN*)
        echo "$1 $2 $3" >> {trials}
        [ "$(wc -l < {trials})" = 1 ] && echo "bwrap: Can't create file /gone" >&2 && exit 1
    esac; exec {real} "$@"
    """
    program(tmp_path / "bin/bwrap", script)
    first_on_path(monkeypatch, tmp_path / "bin")
    with closing(SandboxHost("bubblewrap")) as host:
        host.inspect(policy)
    first, second = trials.read_text().splitlines()
    assert second == first


def test_a_backend_that_cannot_write_in_the_workspace_gives_way(policy, tmp_path, monkeypatch):
    script = f"""for word; do
        shift; [ "$word" = --bind ] && word=--ro-bind; set -- "$@" "$word"
    done; exec {shutil.which("bwrap")} "$@"
    """
    program(tmp_path / "bin/bwrap", script)
    first_on_path(monkeypatch, tmp_path / "bin")
    with closing(SandboxHost()) as host:
        found = host.inspect(policy)
        assert run(host, policy, "touch a") == ""
    assert found["backend"] == "landlock"
    assert f"commands cannot write in {tmp_path}/ws" in found["skipped"][0]


@pytest.mark.parametrize(("mode", "verb"), [("read-only", "read"), ("workspace-write", "write")])
def test_landlock_is_refused_where_its_grants_do_not_match(
    policy, tmp_path, monkeypatch, mode, verb
):
    """As on a drive that Docker Desktop shares, where a rule has no effect."""
    from dsh_host.sandbox import _landlock

    def rules(path_policy, real=_landlock._rules):
        lost = {"deny_read": [f"{tmp_path}/ws"]} if verb == "read" else {"mode": "read-only"}
        return real(path_policy._replace(**lost))

    (tmp_path / "ws/a").write_text("a")
    monkeypatch.setattr(_landlock, "_rules", rules)
    with closing(SandboxHost("landlock")) as host, pytest.raises(HostError, match=f"not {verb} in"):
        host.inspect(policy | {"mode": mode})


def test_the_trial_leaves_the_workspace_as_it_was(host, policy, tmp_path):
    (tmp_path / "ws/a").write_text("a")
    before = [(tmp_path / name).stat().st_ctime_ns for name in ("ws", "ws/a")]
    host.inspect(policy)
    assert [(tmp_path / name).stat().st_ctime_ns for name in ("ws", "ws/a")] == before


@pytest.mark.parametrize("restricted", ["0", "1"])
def test_the_remedy_names_apparmor_only_where_it_is_the_cause(
    policy, tmp_path, monkeypatch, restricted
):
    (switch := tmp_path / "switch").write_text(f"{restricted}\n")
    monkeypatch.setattr("dsh_host.sandbox._bubblewrap._APPARMOR_SWITCH", str(switch))
    program(tmp_path / "bin/bwrap", "echo 'setting up uid map: Permission denied' >&2; exit 1")
    first_on_path(monkeypatch, tmp_path / "bin")
    with closing(SandboxHost()) as host:
        [why] = host.inspect(policy)["skipped"]
    assert ("bwrap-userns-restrict" in why) == (restricted == "1")


def test_a_runner_that_makes_namespaces_outlives_its_child_and_so_reaps_it(tmp_path):
    runner = ["/bin/sh", "-c", 'shift; "$@"; touch "$0"', str(tmp_path / "reaped")]
    with _backend.waiting_in(runner, "/bin/sh") as process:
        assert os.path.isdir(process)
    assert (tmp_path / "reaped").exists()
