import shutil
import subprocess
from pathlib import Path

import pytest

from dsh_kernel import FromEnv
from dsh_remote_testing import Sshd, make_key

pytestmark = pytest.mark.only_on("linux")


@pytest.fixture
def use():
    return "paramiko"


@pytest.fixture
def stranger(tmp_path):
    return make_key(tmp_path / "stranger")


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
async def test_an_encrypted_key(connect, refusal, sshd, tmp_path, monkeypatch, kind):
    with sshd.authorized_keys.open("a") as keys:
        print(make_key(tmp_path / "key", kind, "open sesame"), file=keys)
    config = sshd.client_config(f"IdentityFile {tmp_path}/key")
    assert "passphrase is not set" in await refusal("SSH_LOGIN_FAILED", config_file=config)
    wrong = await refusal("SSH_LOGIN_FAILED", config_file=config, passphrase="guess")
    assert "passphrase is wrong" in wrong
    monkeypatch.setenv("PHRASE", "open sesame")
    async with connect(config_file=config, passphrase=FromEnv(env="PHRASE")) as world:
        assert (await world.run("echo in")).output == "in\n"


async def test_a_refused_key_is_followed_by_the_next(connect, sshd, tmp_path, stranger):
    (tmp_path / "junk").write_text("not a key")
    keys = (tmp_path / "junk", tmp_path / "stranger", sshd.identity)
    async with connect(
        config_file=sshd.client_config(*(f"IdentityFile {k}" for k in keys))
    ) as world:
        assert (await world.run("echo in")).output == "in\n"


async def test_known_hosts_as_people_keep_them(connect, sshd, tmp_path, stranger):
    (known := tmp_path / "known").write_text(f"[127.0.0.1]:{sshd.port} {sshd.host_key}\n")
    subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
    others = [f"@cert-authority * {stranger}", f"@revoked * {stranger}", "|1|x y z", "# é", "junk"]
    known.write_text("\r\n".join([known.read_text().strip(), *others]), encoding="utf-8-sig")
    async with connect(known_hosts=str(known)) as world:
        assert (await world.run("echo in")).output == "in\n"


@pytest.mark.parametrize("hosts", ["127.0.0.1", "*,![127.0.0.1]:*", "#*", "@cert-authority *"])
async def test_lines_that_do_not_vouch_for_the_host(refusal, sshd, tmp_path, hosts):
    (known := tmp_path / "known").write_text(f"{hosts} {sshd.host_key}\n")
    await refusal("SSH_HOST_KEY_UNKNOWN", known_hosts=str(known))


async def test_the_known_kind_of_key_is_asked_for(connect, machine, tmp_path):
    (known := tmp_path / "known").write_text(f"named {make_key(tmp_path / 'rsa', 'rsa')}\n")
    with Sshd(machine, f"HostKey {tmp_path}/rsa") as sshd:
        config = sshd.client_config("HostKeyAlias named")
        async with connect(config_file=config, known_hosts=str(known)) as world:
            assert (await world.run("echo in")).output == "in\n"


async def test_a_circle_of_jumps(refusal, sshd):
    config = sshd.client_config("Host box", "ProxyJump a", "Host a", "ProxyJump box")
    assert "circle" in await refusal("SSH_CONFIG", config_file=config)


async def test_without_openssh(connect, refusal, sshd, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not shutil.which("ssh")
    config = tmp_path / "config"
    config.write_bytes(
        b"\xef\xbb\xbf" + Path(sshd.config_file).read_bytes().replace(b"\n", b"\r\n")
    )
    async with connect(config_file=str(config)) as world:
        assert (await world.run("echo in")).output == "in\n"
    config.write_text(f"Include {sshd.config_file}\n")
    assert "needs OpenSSH" in await refusal("SSH_CONFIG", config_file=str(config))
