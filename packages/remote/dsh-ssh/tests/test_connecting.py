"""What both providers do on the way in, against a real sshd."""

import os
import shutil
import socket
import subprocess
import sys

import anyio
import pytest

from dsh_kernel import task_group
from dsh_remote_testing import Machine, Sshd, make_key
from dsh_ssh import SshConfig
from dsh_subprocess import Spawn

pytestmark = pytest.mark.only_on("linux")


async def test_the_workspace_is_only_on_the_far_side(connect, workspace, files):
    async with connect() as world:
        await world.fs.write_text("note", "far")
        assert (await world.run("pwd; cat note")).output == f"{workspace}\nfar"
        assert world.fs.process_path_from_host_path(sys.executable) is None
        temp = await world.processes.temp_directory("a")
    assert (files / "note").read_text() == "far"
    assert not os.path.exists(workspace)
    assert not (files.parent / "tmp" / temp.split("/")[-2]).exists()


async def test_explicit_settings_need_no_alias(connect, sshd, tmp_path):
    folder = tmp_path / 'a "b" 100%'
    folder.mkdir()
    identity, known = (shutil.copy(each, folder) for each in (sshd.identity, sshd.known_hosts))
    config = sshd.client_config("Port 1", "IdentityFile none", "UserKnownHostsFile /dev/null")
    settings = {"port": sshd.port, "identity_file": identity, "known_hosts": known}
    async with connect(host="127.0.0.1", config_file=config, **settings) as world:
        assert (await world.run("echo in")).output == "in\n"


async def test_a_directory_is_text_and_may_start_at_home(connect, machine, use):
    name = f"{use} $(touch x) 'é\n*"
    machine.peek(f"{machine.env['HOME']}/{name}").mkdir()
    async with connect(cwd=f"~/{name}") as world:
        assert world.fs.cwd == f"{machine.env['HOME']}/{name}"


@pytest.mark.parametrize("host", ["-oProxyCommand=x", "a@-b", "a b", "$(x)", "a;b", "", "@a"])
def test_a_host_cannot_be_an_option_or_a_script(host):
    with pytest.raises(ValueError, match="user@host"):
        SshConfig(host=host)


async def test_an_unknown_host_key(refusal, sshd, tmp_path):
    known = tmp_path / "known"
    lax = sshd.client_config("StrictHostKeyChecking no")
    message = await refusal("SSH_HOST_KEY_UNKNOWN", known_hosts=str(known), config_file=lax)
    assert "Connect once with ssh" in message
    assert not known.exists()


async def test_a_changed_host_key(refusal, sshd, tmp_path):
    (known := tmp_path / "known").write_text(
        f"[127.0.0.1]:{sshd.port} {make_key(tmp_path / 'k')}\n"
    )
    assert "ssh-keygen" in await refusal("SSH_HOST_KEY_CHANGED", known_hosts=str(known))


async def test_a_revoked_host_key(refusal, sshd, tmp_path):
    (known := tmp_path / "known").write_text(f"* {sshd.host_key}\n@revoked * {sshd.host_key}\n")
    assert "revoked" in await refusal("SSH_HOST_KEY_CHANGED", known_hosts=str(known))


async def test_a_failed_login(refusal, sshd, tmp_path):
    make_key(tmp_path / "stranger")
    config = sshd.client_config(f"IdentityFile {tmp_path}/stranger")
    assert "ssh-add" in await refusal("SSH_LOGIN_FAILED", config_file=config)


async def test_a_missing_directory(refusal, workspace):
    message = await refusal("REMOTE_NO_DIRECTORY", cwd=f"{workspace}/none")
    assert f"{workspace}/none is not a directory" in message


async def test_a_missing_python(refusal):
    assert "Install Python 3.8" in await refusal("REMOTE_NO_PYTHON", python="python-none")


async def test_a_closed_port_and_a_silent_one(refusal):
    with socket.socket() as mine:
        mine.bind(("127.0.0.1", 0))
        port = mine.getsockname()[1]
        assert "Connection refused" in await refusal("SSH_UNREACHABLE", port=port)
        mine.listen()
        assert "connect_timeout" in await refusal("REMOTE_TIMEOUT", port=port, connect_timeout=0.5)


async def test_a_broken_config(refusal, sshd, use):
    code = {"paramiko": "SSH_CONFIG", "command": "SSH_UNREACHABLE"}[use]
    assert "nonsense" in await refusal(code, config_file=sshd.client_config("Nonsense yes"))


async def test_a_key_in_an_agent(connect, sshd, machine, tmp_path, use):
    address = machine.folder / f"agent-{use}"
    argv = ["ssh-agent", "-D", "-a", address]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as agent:
        try:
            agent.stdout.readline()
            env = {"PATH": os.environ["PATH"], "SSH_AUTH_SOCK": str(address)}
            subprocess.run(["ssh-add", "-q", sshd.identity], env=env, check=True)
            lines = [f"IdentityAgent {address}", "IdentityFile none", "ForwardAgent yes"]
            async with connect(config_file=sshd.client_config(*lines)) as world:
                assert (await world.run("echo ${SSH_AUTH_SOCK-unshared}")).output == "unshared\n"
        finally:
            agent.terminate()


async def test_include_and_proxy_jump(connect, refusal, machine, sshd, tmp_path):
    with Sshd(machine, "LogLevel DEBUG") as jump:
        hop = [f"Port {jump.port}", f"IdentityFile {jump.identity}"]
        hop += [f"UserKnownHostsFile {jump.known_hosts}"]
        hosts = sshd.client_config("Host box", "ProxyJump jump", "Host jump", *hop)
        (config := tmp_path / "config").write_text(f"Include {hosts}\n")
        async with connect(config_file=str(config)) as world:
            assert (await world.run("echo $SSH_CONNECTION")).output.split()[3] == str(sshd.port)
        assert "direct-tcpip" in (jump.folder / "log").read_text()
        jump.known_hosts.write_text("")
        await refusal("SSH_HOST_KEY_UNKNOWN", config_file=str(config))


async def test_a_proxy_command(connect, sshd, tmp_path):
    proxy = f"ProxyCommand sh -c ': >{tmp_path}/used; exec ssh -F {sshd.config_file} -W %h:%p box'"
    async with connect(config_file=sshd.client_config(proxy)) as world:
        assert (await world.run("echo in")).output == "in\n"
    assert (tmp_path / "used").exists()


async def test_one_session_serves_everything(connect, machine, files):
    (files / "big").write_bytes(bytes(1 << 20))
    sizes = []

    async def read(fs):
        sizes.append(len(await fs.read_bytes("big", 1 << 20)))

    with Sshd(machine, "MaxSessions 1") as narrow:
        async with connect(config_file=narrow.config_file) as world:
            flood = Spawn(("yes",), world.fs.cwd, 0.2)
            async with world.processes.spawn_terminal(flood, 24, 80) as terminal:
                await terminal.stdout.receive()
                async with anyio.create_task_group() as tasks:
                    for _ in range(12):
                        tasks.start_soon(read, world.fs)
                await terminal.terminate()
                assert (await terminal.wait()).signal
    assert sizes == [1 << 20] * 12


async def test_a_login_that_prints(connect, machine, files):
    (files / "all").write_bytes(bytes(range(256)))
    wrapper = """ForceCommand printf 'hi {'; echo oops >&2; exec "$SSH_ORIGINAL_COMMAND" """
    with Sshd(machine, wrapper) as noisy:
        async with connect(config_file=noisy.config_file) as world:
            assert await world.fs.read_bytes("all", 256) == bytes(range(256))


@pytest.mark.parametrize(
    ("forced", "code", "words"),
    [
        ("yes", "REMOTE_PROTOCOL", "prints without end"),
        ("echo Only git here >&2", "SSH_UNREACHABLE", "Only git here"),
    ],
)
async def test_a_login_that_gives_no_shell(refusal, machine, forced, code, words):
    with Sshd(machine, f"ForceCommand {forced}") as odd:
        assert words in await refusal(code, config_file=odd.config_file)


async def test_long_names_need_no_socket(connect, monkeypatch, tmp_path):
    (long := tmp_path / ("t" * 120)).mkdir()
    for name in ("TMPDIR", "DSH_HOME"):
        monkeypatch.setenv(name, str(long))
    async with connect(host="h" * 60) as world:
        assert (await world.run("echo in")).output == "in\n"


async def test_secrets_of_neither_side_reach_a_command(connect, monkeypatch):
    monkeypatch.setenv("NEAR_TOKEN", "near")
    env = {"NAMED": "far", "FAR_KEY": "far", "PLAIN": "kept"}
    with Machine(env=env) as machine, Sshd(machine, "AcceptEnv *") as sshd:
        config = sshd.client_config("SendEnv *_TOKEN")
        async with connect(config_file=config, cwd=machine.workspace()) as world:
            assert (await world.run("echo $NEAR_TOKEN$NAMED$FAR_KEY$PLAIN")).output == "kept\n"


async def test_an_unread_stream_stops_its_writer_and_nothing_else(connect, files):
    script = "while head -c 1000000 /dev/zero; do echo >> count; done"
    async with connect() as world, task_group() as tasks:
        spawn = Spawn(("sh", "-c", script), world.fs.cwd, 0.2, stdin="pipe", stdout="pipe")
        async with world.processes.spawn(spawn) as process:
            tasks.start_soon(process.stdin.send, bytes(50_000_000))
            await process.stdout.receive()
            for _ in range(20):
                assert (await world.run("touch count; sleep 0.01")).code == 0
            tasks.cancel_scope.cancel()
    assert len((files / "count").read_text()) <= 2
