from dsh_remote_testing import Machine, Sshd, python38

WITHHELD = {"DB_PASS": "1", "GH_PAT": "1", "NAMED": "1", "DATABASE_URL": "postgres://me:PASS@db"}
KEPT = {"TOKENIZERS_PARALLELISM": "1", "KEYCLOAK_URL": "1"}


async def test_the_far_side_withholds_the_same_variables_as_this_one(connect):
    with Machine(python38(), WITHHELD | KEPT) as machine, Sshd(machine) as sshd:
        async with connect(config_file=sshd.config_file, cwd=machine.workspace()) as world:
            names = (await world.run("compgen -e")).stdout.text.split()
    assert set(names) & {*WITHHELD, *KEPT} == set(KEPT)
