from dsh_kernel import Mount
from dsh_launch import CHECKUP
from dsh_remote_testing import Machine, Sshd, python38
from dsh_subprocess import SubprocessConfig
from dsh_subprocess_ssh import subprocess_ssh

WITHHELD = {"DB_PASS": "1", "GH_PAT": "1", "NAMED": "1", "DATABASE_URL": "postgres://me:PASS@db"}
KEPT = {"TOKENIZERS_PARALLELISM": "1", "KEYCLOAK_URL": "1"}


async def test_the_far_side_withholds_the_same_variables_as_this_one(connect):
    with Machine(python38(), WITHHELD | KEPT) as machine, Sshd(machine) as sshd:
        async with connect(config_file=sshd.config_file, cwd=machine.workspace()) as world:
            names = (await world.run("compgen -e")).stdout.text.split()
    assert set(names) & {*WITHHELD, *KEPT} == set(KEPT)


async def test_doctor_names_what_the_far_side_withholds(connect, monkeypatch):
    async def nothing(_):
        return []

    monkeypatch.setenv("NEAR_TOKEN", "near")
    passing = Mount("subprocess", subprocess_ssh, SubprocessConfig(pass_env=("GH_PAT",)))
    with Machine(python38(), WITHHELD | KEPT) as machine, Sshd(machine) as sshd:
        machine.peek(f"{machine.env['HOME']}/.profile").write_text("PATH=/mine:$PATH")
        async with connect(passing, config_file=sshd.config_file, cwd=machine.workspace()) as world:
            findings = await world.scope.events.run(CHECKUP, None, nothing)
    details = {each.subject: each.detail for each in findings}
    assert details["remote environment"].endswith(": DATABASE_URL, DB_PASS, NAMED")
    assert details["remote PATH"].startswith("/mine:")
