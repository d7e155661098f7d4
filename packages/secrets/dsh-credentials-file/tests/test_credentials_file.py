import json
import os
import stat

import anyio
import pytest

from dsh_credentials import Credentials
from dsh_credentials_file import CredentialsConfig, FileCredentials
from dsh_kernel import DshError
from dsh_launch import Launch
from dsh_testing.suites.credentials import CredentialsSuite

ADDRESS = "https://example.com/v1"
GOOD = {"version": 1, "keys": {"v": {"address": ADDRESS, "key": "sk-secret"}}}


@pytest.fixture
def launch(tmp_path):
    (tmp_path / "project").mkdir()
    return Launch(tmp_path / "home", tmp_path / "project", secret_names={"TEAM_PASS"})


@pytest.fixture
def credentials(launch):
    return FileCredentials(CredentialsConfig(), launch)


@pytest.fixture
def path(launch):
    launch.home.mkdir()
    (path := launch.home / "credentials.json").touch(0o600)
    return path


class TestFile(CredentialsSuite):
    @pytest.fixture
    def credentials(self, launch):
        return FileCredentials(CredentialsConfig(), launch)


async def test_a_store_without_a_swap_of_its_own_inherits_one(credentials, monkeypatch):
    monkeypatch.setattr(FileCredentials, "swap", Credentials.swap)
    await CredentialsSuite().test_a_swap_needs_the_key_that_is_stored(credentials)


async def test_only_one_of_many_swaps_wins(credentials, launch):
    async def renew(key):
        if await FileCredentials(CredentialsConfig(), launch).swap("v", ADDRESS, "old", key):
            winners.append(key)

    winners = []
    await credentials.store("v", ADDRESS, "old")
    async with anyio.create_task_group() as tasks:
        for number in range(8):
            tasks.start_soon(renew, f"new-{number}")
    assert winners == [await credentials.key("v", ADDRESS)]


@pytest.mark.only_on("linux", "darwin")
async def test_only_the_owner_can_open_it(credentials, launch):
    usual = os.umask(0)
    try:
        await credentials.store("v", ADDRESS, "sk-secret")
    finally:
        os.umask(usual)
    modes = {stat.S_IMODE(each.stat().st_mode) for each in launch.home.iterdir()}
    assert (stat.S_IMODE(launch.home.stat().st_mode), modes) == (0o700, {0o600})
    (launch.home / "credentials.json").chmod(0o644)
    with pytest.raises(DshError, match="chmod 600"):
        await credentials.key("v", ADDRESS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_format_1_opens_as_editors_save_it(credentials, path, encoding):
    path.write_text(json.dumps(GOOD, indent=2), encoding, newline="\r\n")
    assert await credentials.key("v", ADDRESS + "/") == "sk-secret"


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(GOOD)[:-4].encode(),
        json.dumps(GOOD | {"version": 2}).encode(),
        b'{"version": 1, "keys": {"v": "sk-secret"}}',
        b'{"version": 1, "keys": {"v": {"address": "a", "key": "sk-secret\\nmore"}}}',
        b"sk-secret\xff",
        b"[" * 100_000,
        b" " * (2 << 20),
    ],
    ids=["cut", "newer", "shape", "two lines", "binary", "deep", "large"],
)
async def test_a_damaged_file_is_named_and_left_alone(credentials, path, data):
    path.write_bytes(data)
    for use in (
        lambda: credentials.key("v", ADDRESS),
        lambda: credentials.store("w", ADDRESS, "sk-new"),
        lambda: credentials.remove("v"),
    ):
        with pytest.raises(DshError, match=str(path)) as caught:
            await use()
        assert "sk-secret" not in str(caught.value)
    assert path.read_bytes() == data


async def test_logins_at_once_lose_no_key(launch):
    async with anyio.create_task_group() as tasks:
        for name in "abcdefgh":
            tasks.start_soon(
                FileCredentials(CredentialsConfig(), launch).store, name, ADDRESS, name
            )
    assert sorted(FileCredentials(CredentialsConfig(), launch).list()) == [*"abcdefgh"]


@pytest.mark.only_on("linux", "darwin")
async def test_a_command_runs_once_and_its_key_is_not_written(credentials, launch):
    await credentials.store_command("v", ADDRESS, "echo x >> runs; echo sk-$((6*7))")
    others = [FileCredentials(CredentialsConfig(), launch) for _ in range(3)]
    assert [await each.key("v", ADDRESS) for each in others] == ["sk-42"] * 3
    assert (launch.home / "runs").read_text() == "x\n"
    assert "sk-42" not in (launch.home / "credentials.json").read_text()


@pytest.mark.only_on("linux", "darwin")
async def test_a_command_gets_its_session_and_no_other_key(credentials, monkeypatch):
    for name in ("BW_SESSION", "VAULT_TOKEN", "GROQ_API_KEY", "TEAM_PASS"):
        monkeypatch.setenv(name, name[0])
    command = "echo $BW_SESSION$VAULT_TOKEN$GROQ_API_KEY$TEAM_PASS"
    await credentials.store_command("v", ADDRESS, command)
    assert await credentials.key("v", ADDRESS) == "BV"


@pytest.mark.only_on("linux", "darwin")
async def test_a_program_in_the_workspace_is_never_run(credentials, launch, monkeypatch):
    (planted := launch.cwd / "vault").write_text("#!/bin/sh\necho planted")
    planted.chmod(0o755)
    monkeypatch.setenv("PATH", f"{launch.cwd}:.:{os.environ['PATH']}")
    monkeypatch.chdir(launch.cwd)
    with pytest.raises(DshError, match="lies in the workspace"):
        await credentials.store_command("v", ADDRESS, "vault")


@pytest.mark.only_on("linux", "darwin")
@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("echo sk-secret; echo sk-secret >&2; exit 3", "exited with 3"),
        ("true", "printed no key"),
        ("exec yes sk-secret", "far more than a key"),
        ("exec sleep 100", "did not end"),
    ],
)
async def test_a_failing_command_is_explained_and_not_quoted(launch, command, words):
    config = CredentialsConfig(command_timeout=0.2 if "sleep" in command else 60)
    with pytest.raises(DshError, match=words) as caught:
        await FileCredentials(config, launch).store_command("v", ADDRESS, command)
    assert "sk-secret" not in str(caught.value)


@pytest.mark.only_on("linux", "darwin")
async def test_a_project_that_is_entered_later_cannot_supply_the_program(
    credentials, launch, tmp_path, monkeypatch
):
    for name in ("mine", "planted"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "vault").write_text(f"#!/bin/sh\necho {name}")
        (tmp_path / name / "vault").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'mine'}:{os.environ['PATH']}")
    await credentials.store_command("v", ADDRESS, "vault")
    monkeypatch.setenv("PATH", f"{tmp_path / 'planted'}:{os.environ['PATH']}")
    assert await credentials.key("v", ADDRESS, fresh=True) == "mine"


@pytest.mark.only_on("linux", "darwin")
async def test_a_command_may_leave_an_agent_running(credentials, launch):
    agent = "(until [ -e stop ]; do sleep 0.05; done) &"
    try:
        await credentials.store_command("v", ADDRESS, f"{agent} echo sk-1")
    finally:
        (launch.home / "stop").touch()
    assert await credentials.key("v", ADDRESS) == "sk-1"


@pytest.mark.only_on("linux", "darwin")
async def test_a_refused_password_is_not_asked_for_again_at_once(credentials, path, launch):
    entry = {"address": ADDRESS, "command": "echo x >> runs; false"}
    path.write_text(json.dumps({"version": 1, "keys": {"v": entry}}))
    for _ in range(2):
        with pytest.raises(DshError, match="exited with 1"):
            await credentials.key("v", ADDRESS)
    assert (launch.home / "runs").read_text() == "x\n"
