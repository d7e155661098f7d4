import pytest

from dsh_kernel import FromEnv
from dsh_ssh_command import CommandConfig

pytestmark = pytest.mark.only_on("linux")


@pytest.fixture
def use():
    return "command"


async def test_a_container_like_command(connect, machine, files):
    async with connect(command=machine.enter) as world:
        await world.run("echo far > note")
    assert (files / "note").read_text() == "far\n"


async def test_ssh_as_the_command(connect, sshd):
    async with connect(command=["ssh", "-F", sshd.config_file, "box"]) as world:
        assert (await world.run("echo $SSH_CONNECTION")).output.split()[3] == str(sshd.port)


async def test_the_program_gets_only_the_secrets_that_it_is_given(
    connect, machine, tmp_path, monkeypatch
):
    for name in ("MODEL_KEY", "NAMED", "CLUSTER_TOKEN"):
        monkeypatch.setenv(name, name)
    spy = ["sh", "-c", f'echo $MODEL_KEY$NAMED$TOKEN > {tmp_path}/seen; exec "$@"', "sh"]
    async with connect(command=spy + machine.enter, env={"TOKEN": FromEnv(env="CLUSTER_TOKEN")}):
        assert (tmp_path / "seen").read_text() == "CLUSTER_TOKEN\n"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["no-such-engine"], "no-such-engine was not found"),
        (["sh", "-c", "echo No such container: box >&2; exit 1"], "No such container: box"),
        (["sh", "-c", 'exec "$0" </dev/null'], "needs -i"),
    ],
)
async def test_a_program_that_fails(refusal, command, words):
    assert words in await refusal("SSH_UNREACHABLE", command=command)


async def test_a_program_that_gives_a_terminal(refusal):
    command = ["python3", "-c", "import pty, sys; pty.spawn(sys.argv[1])"]
    assert "Take -t out" in await refusal("REMOTE_PROTOCOL", command=command)


async def test_a_python_that_is_too_old(refusal, tmp_path):
    pretend = "import sys; sys.version_info = (3, 6); del sys.argv[:3]; exec(sys.argv[0])"
    (old := tmp_path / "old").write_text(
        f"#!/bin/sh\nexec /usr/bin/python3 -c '{pretend}' \"$@\"\n"
    )
    old.chmod(0o755)
    message = await refusal("REMOTE_NO_PYTHON", command=["env"], cwd="/", python=str(old))
    assert "is version 3.6" in message


@pytest.mark.parametrize(
    "settings", [{}, {"host": "a", "command": ["b"]}, {"command": ["docker"], "port": 22}]
)
def test_settings_that_would_be_ignored_are_errors(settings):
    with pytest.raises(ValueError, match=r"either|only for ssh"):
        CommandConfig(**settings)
