"""Hosts, ports and `dsh sandbox`, through the real command, here and over SSH."""

import json
import os
import select
import socket
import subprocess
import urllib.request

import pytest

from dsh_remote_testing import Machine, Relay, Sshd
from dsh_testing.model_server import ModelServer, call

from .toolchains import PackageServer

pytestmark = pytest.mark.only_on("linux")
ssh_is_slow = pytest.mark.parametrize(
    "sandboxed_world", ["default", pytest.param("ssh", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture
def site():
    with PackageServer("127.0.0.2") as site:
        site.page = site.publish("/page", "hello\n")
        yield site


@pytest.fixture
def at_a_terminal(dsh):
    """Starts dsh, and gives the process and a function that awaits some text and then types."""
    ours, theirs = os.openpty()
    shown = bytearray()

    def expect(text, keys=""):
        while text.encode() not in shown:
            assert select.select([ours], [], [], 60)[0], shown.decode()
            shown.extend(os.read(ours, 4096))
        before, _, rest = bytes(shown).partition(text.encode())
        shown[:] = rest
        os.write(ours, keys.encode())
        return before.decode()

    yield lambda *arguments, **options: (
        dsh.start(*arguments, stdin=theirs, stderr=theirs, **options),
        expect,
    )
    os.close(ours)
    os.close(theirs)


def test_with_nobody_to_ask_the_result_and_the_closing_line_name_the_flag(
    dsh, sandboxed_world, site
):
    world, flag = sandboxed_world(), f"--allow-host {site.authority}"
    script = [call("bash", command=f"curl -sf {site.page} | tail"), "done"]
    with ModelServer(script) as server:
        done = dsh("run", "go", server=server, world=world)
    assert flag in server.requests[-1].results[0]
    assert flag in done.stderr.splitlines()[-1]
    assert site.requests == []
    assert [(each["host"], each["allowed"]) for each in dsh.events("network/host")] == [
        (site.authority, False)
    ]
    with ModelServer(script) as server:
        done = dsh("run", "go", *flag.split(), server=server, world=world)
    assert server.requests[-1].results == ["hello"]
    assert "--allow-host" not in done.stderr


def test_a_dev_server_answers_the_model_and_the_user(at_a_terminal, sandboxed_world):
    world = sandboxed_world()
    (world.workspace / "page").write_text("hello")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = [
        call("bash", command=f"python3 -m http.server {port}", run_in_background=True),
        call(
            "bash", command=f"until [ -e seen ]; do sleep 0.05; done; curl -s localhost:{port}/page"
        ),
        "done",
    ]
    with ModelServer(script) as server:
        process, expect = at_a_terminal("run", "go", server=server, world=world)
        assert f"A job listens on port {port}" in expect("type why not:", "y\n")
        expect(f"http://localhost:{port}")
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/page") as page:
            assert page.read() == b"hello"
        (world.workspace / "seen").touch()
        expect("done: ")
        assert process.wait(60) == 0
    assert server.requests[-1].results[1].startswith("hello")


@ssh_is_slow
def test_an_answer_kept_at_the_terminal_holds_unattended(dsh, at_a_terminal, sandboxed_world, site):
    world, curl = sandboxed_world(), ["sandbox", "--", "curl", "-sf", site.page]
    process, expect = at_a_terminal(*curl, world=world)
    assert f"waiting to reach {site.authority}" in expect("type why not:", "keep\n")
    assert process.communicate(timeout=60)[0] == "hello\n"
    assert dsh(*curl, world=world).stdout == "hello\n"


def test_a_subagent_has_its_parents_hosts_and_cannot_ask(at_a_terminal, site):
    with PackageServer("127.0.0.2") as other:
        fetch, stray = (call("bash", command=f"curl -sf {url}") for url in (site.page, other.url))
        delegate = call("subagent", description="Fetch", prompt="Child's task")
        with ModelServer([fetch, delegate, fetch, stray, "fetched", "done"]) as server:
            process, expect = at_a_terminal("run", "go", server=server)
            expect("type why not:", "a\n")
            assert "needs your approval" not in expect("done: ")
    inherited, refused = server.requests[-2].results
    assert inherited == "hello"
    assert f"{other.authority} is not allowed" in refused
    assert (process.wait(60), other.requests) == (0, [])


def test_a_terminal_uses_the_proxy(dsh, site):
    typed = call("terminal_send", session_id="pty-1", text=f"curl -sf {site.page} > got")
    wait = call("bash", command="until [ -s got ]; do sleep 0.05; done; cat got")
    with ModelServer([call("terminal_open"), typed, wait, "done"]) as server:
        dsh("run", "go", "--profile", "full", "--allow-host", site.authority, server=server)
    assert server.requests[-1].results[-1] == "hello"


def test_a_batchs_setup_reaches_the_listed_hosts(dsh, site):
    task = {
        "id": "one",
        "prompt": "go",
        "setup": f"curl -sf {site.page} > got",
        "verify": "grep hello got",
        "set": {"sandbox-policy.allow_hosts": [site.authority]},
    }
    (dsh.workspace / "tasks.jsonl").write_text(json.dumps(task))
    with ModelServer(["done"]) as server:
        dsh("batch", "tasks.jsonl", "--out", "out", server=server)
    assert json.loads((dsh.workspace / "out/results.jsonl").read_text())["verdict"] == "passed"


def test_the_proxy_comes_back_with_the_ssh_connection(dsh, site):
    fetch = call("bash", command=f"curl -sf {site.page}")
    script = [fetch, call("bash", command="touch up; sleep 100"), fetch, "done"]
    with (
        Machine() as machine,
        Sshd(machine) as sshd,
        Relay(sshd.port) as relay,
        ModelServer(script) as server,
    ):
        cwd = machine.workspace()
        settings = {"host": "box", "cwd": cwd, "config_file": sshd.config_file, "port": relay.port}
        flags = ["--profile", "ssh", *(f"--set=ssh.{k}={v}" for k, v in settings.items())]
        run = dsh.start("run", "go", *flags, "--allow-host", site.authority, server=server)
        dsh.wait_until(lambda: (machine.peek(cwd) / "up").exists() or run.poll() is not None)
        relay.cut()
        assert run.communicate(timeout=120)[0] == "done\n"
    before, _, after = server.requests[-1].results
    assert (before, after) == ("hello", "hello")


def test_sandbox_passes_streams_arguments_and_the_exit_code_through(dsh, sandboxed_world):
    world, data = sandboxed_world(), bytes(range(256)) * 4000
    script = 'cat; echo "$1" >&2; touch made; exit 7'
    command = ["sandbox", "--", "sh", "-c", script, "sh", "--help $(x) 'y"]
    process = dsh.start(*command, world=world, stdin=subprocess.PIPE, encoding=None)
    assert process.communicate(data, timeout=60) == (data, b"--help $(x) 'y\n")
    assert process.returncode == 7
    assert (world.workspace / "made").exists()
    assert not list(dsh.home.glob("sessions/*"))


@ssh_is_slow
def test_sandbox_explains_each_refusal(dsh, sandboxed_world, site):
    world = sandboxed_world()
    (world.home / ".ssh").mkdir(exist_ok=True)
    (world.home / ".ssh/id").write_text("hunter2")
    script = f"cat ~/.ssh/id; touch /etc/made; curl -sf {site.page}"
    done = dsh("sandbox", "--", "sh", "-c", script, world=world, expect=22)
    assert "hunter2" not in done.stdout
    assert ".ssh/id is hidden in the sandbox. allow_read" in done.stderr
    assert "/etc/made is read-only in the sandbox. writable_roots" in done.stderr
    assert f"To allow it, pass --allow-host {site.authority}" in done.stderr


def test_sandbox_takes_the_mode(dsh):
    dsh("sandbox", "--permission", "read-only", "touch", "made", expect=1)
    assert not (dsh.workspace / "made").exists()


def test_sandbox_ends_its_command_when_nobody_reads(dsh):
    process = dsh.start("sandbox", "--", "yes")
    assert process.stdout.readline() == "y\n"
    process.stdout.close()
    assert process.wait(60) == 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "Say what to run"),
        (["--profile", "local", "--", "touch", "made"], "has no sandbox"),
        (["--allow-host", "https://a.test/", "--", "touch", "made"], "Leave out the scheme"),
        (["--publish", "70000", "--", "touch", "made"], "publish_ports"),
        (["--profile", "local", "--allow-host", "a.test", "--", "true"], "needs a sandbox"),
    ],
)
def test_sandbox_refuses_bad_usage_and_runs_nothing(dsh, arguments, said):
    assert said in dsh("sandbox", *arguments, expect=2).stderr
    assert not (dsh.workspace / "made").exists()


@ssh_is_slow
def test_doctor_starts_the_proxy_and_lists_the_hosts(dsh, sandboxed_world):
    listed = '--set=sandbox-policy.allow_hosts=["a.test"]'
    report = dsh("doctor", listed, world=sandboxed_world()).stdout
    assert "a proxy asks about each new host; listed: a.test" in report


@ssh_is_slow
def test_sandbox_says_why_an_allowed_host_was_not_reached(dsh, sandboxed_world):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.2", 0))
        host = f"127.0.0.2:{deaf.getsockname()[1]}"
        command = ["sandbox", "--allow-host", host, "curl", "-sf", host]
        said = dsh(*command, world=sandboxed_world(), expect=22).stderr
    assert f"dsh: {host} is allowed, but was not reached" in said


def test_sandbox_names_the_flag_for_the_machines_service(dsh):
    with PackageServer() as own:
        said = dsh("sandbox", "curl", "-sS", f"localhost:{own.port}", expect=7).stderr
    assert f"pass --allow-host localhost:{own.port}" in said


@pytest.mark.parametrize("published", [False, True])
def test_sandbox_says_how_to_reach_its_server_though_the_port_is_taken(dsh, published):
    with PackageServer() as own:
        flags = ["--publish", own.port] if published else []
        process = dsh.start("sandbox", *flags, "python3", "-m", "http.server", own.port)
        said = f"as {own.port} is not free here" if published else f"pass --publish {own.port}"
        assert said in process.stderr.readline()


def test_a_proxy_in_gits_own_settings_gives_way(dsh, site, deaf_address):
    subprocess.run(["git", "init", "-q"], cwd=dsh.workspace, check=True)
    subprocess.run(["git", "config", "http.proxy", deaf_address], cwd=dsh.workspace, check=True)
    dsh("sandbox", "--allow-host", site.authority, "git", "fetch", site.url, expect=128)
    assert site.requests


def test_a_withheld_registry_is_explained_and_never_replaced_by_the_public_one(dsh, tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / ".npmrc").write_text("registry=https://example.com/Zx81kQ0pLm27aBc4/\n")
    done = dsh("sandbox", "npm", "view", "private", env={"HOME": str(home)}, expect=1)
    assert "allow_read for that file restores it" in done.stderr
    assert "--allow-host" not in done.stderr


def test_a_flag_is_refused_by_a_profile_with_no_proxy(dsh, tmp_path):
    slots = '[sandbox]\nuse = "sandbox-local"\n[sandbox-policy]\n[shell]\nuse = "bash-sandbox"'
    (profile := tmp_path / "old.toml").write_text(f'extends = "local"\n{slots}')
    done = dsh("sandbox", "--profile", profile, "--allow-host", "a.test", "true", expect=2)
    assert 'use = "network-proxy"' in done.stderr


def test_sandbox_obeys_the_rules(dsh):
    rule = '--set=rules.deny=["bash(touch *)"]'
    done = dsh("sandbox", rule, "--", "sh", "-c", "true && touch made", expect=126)
    assert "bash(touch *)" in done.stderr
    assert not (dsh.workspace / "made").exists()
    dsh("sandbox", rule, "--", "mkdir", "made")
