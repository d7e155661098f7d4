import pytest

from dsh_agent import AgentRegistry
from dsh_disk.access import write_refusal
from dsh_host.sandbox._path_policy import READ, PathPolicy, access_at
from dsh_kernel import Mount
from dsh_launch import NOTICE
from dsh_sandbox import SandboxPolicy
from dsh_sandbox_local import sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_session import SessionHeader
from dsh_subprocess_local import subprocess_local


def mounts(**settings):
    return [
        Mount("subprocess", subprocess_local),
        Mount("sandbox", sandbox_local),
        Mount("sandbox-policy", sandbox_policy, PolicyConfig(**settings)),
    ]


async def test_an_approved_mode_beats_the_log_which_beats_the_profile(bench):
    async with bench(*mounts()) as b:
        policies, session = b.scope.get(SandboxPolicy), b.agent.session
        assert (await policies.resolve(session)).mode == "read-only"
        policies.set_mode(session, "workspace-write")
        assert (await policies.resolve(session, "danger-full-access")).mode == "danger-full-access"
        assert (await policies.resolve()).mode == "read-only"
        await b.say("hello", "hi")
    async with bench(*mounts(), resume=session.id) as b:
        assert b.scope.get(SandboxPolicy).mode(b.agent.session) == "workspace-write"


async def test_the_model_hears_of_a_change_once_and_the_prefix_stays(bench):
    async with bench(*mounts()) as b:
        await b.say("one", "ok")
        b.scope.get(SandboxPolicy).set_mode(b.agent.session, "workspace-write")
        await b.say("two", "ok")
        await b.say("three", "ok")
        first, _, last = b.model.requests
        told = [each.text for each in last.messages if "Sandbox:" in each.text]
        assert len(told) == 2
        assert "Sandbox: read-only" in told[0]
        assert "Sandbox: workspace-write" in told[1]
        assert last.system == first.system


async def test_a_subagent_is_never_wider_than_its_parent(bench):
    async with bench(*mounts(mode="workspace-write")) as b:
        policies = b.scope.get(SandboxPolicy)
        header = SessionHeader(parent_session=b.agent.id, delegation_depth=1)
        child = (await b.scope.get(AgentRegistry).create(b.agent.options, header)).agent.session
        policies.set_mode(b.agent.session, "read-only")
        assert policies.mode(child) == "read-only"
        policies.set_mode(child, "danger-full-access")
        assert policies.mode(child) == "read-only"


async def test_paths_are_real_and_resolved_once(bench, tmp_path, monkeypatch):
    home = tmp_path.resolve()
    (home / "ws").mkdir()
    monkeypatch.setenv("HOME", str(home))
    (home / "link").symlink_to("cache")
    settings = {"writable_roots": ["~/link"], "deny_read": [".env"], "allow_read": ["~/.npmrc"]}
    async with bench(*mounts(**settings), cwd=home / "ws") as b:
        policy = await b.scope.get(SandboxPolicy).resolve(b.agent.session)
        (home / "link").unlink()
        (home / "link").symlink_to("/")
        assert await b.scope.get(SandboxPolicy).resolve(b.agent.session) == policy
    assert policy.writable_roots == (str(home / "cache"),)
    assert {str(home / "ws/.env"), str(home / ".ssh")} <= set(policy.deny_read)
    assert str(home / ".npmrc") not in policy.deny_read


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path.resolve()
    monkeypatch.setenv("HOME", str(home))
    for name in ("ws/.git/hooks", "ws/sub", "cache", "out", ".ssh"):
        (home / name).mkdir(parents=True)
    return home


@pytest.fixture
def resolved(bench, home):
    async def resolve(cwd=home / "ws", **settings):
        notices = []
        async with bench(*mounts(**settings), cwd=cwd) as b:
            with (
                b.agent.events.on(NOTICE, notices.append),
                b.scope.events.on(NOTICE, notices.append),
            ):
                return await b.scope.get(SandboxPolicy).resolve(b.agent.session), "".join(notices)

    return resolve


async def test_a_secret_that_was_made_readable_stays_read_only(resolved, home):
    policy, _ = await resolved(home, allow_read=["~/.npmrc"])
    assert str(home / ".npmrc") in set(policy.protected) - set(policy.deny_read)


@pytest.mark.parametrize("setting", ["writable_roots", "allow_read"])
@pytest.mark.parametrize(
    ("entry", "link", "target"),
    [
        ("build", "ws/build", "out"),
        ("build/", "ws/build", ".ssh"),
        ("build", "ws/build", "ws/.git/hooks"),
        ("./sub/../build/.ssh", "ws/build", ""),
        ("build/../.ssh", "ws/build", "out"),
        ("~/ws/sub/build", "ws/sub/build", ".ssh"),
        ("{home}/cache/build", "cache/build", ".ssh"),
    ],
)
async def test_a_planted_link_widens_no_later_session(resolved, home, setting, entry, link, target):
    entry, settings = entry.format(home=home), {"writable_roots": ["~/cache"], "allow_read": []}
    before, _ = await resolved(**settings)
    settings[setting].append(entry)
    assert (await resolved(**settings))[1] == ""
    (home / link).symlink_to(home / target)
    after, notices = await resolved(**settings)
    for field in ("writable_roots", "protected", "deny_read", "allow_read"):
        assert getattr(after, field) == getattr(before, field)
    assert f"ignores {entry} in {setting}" in notices


async def test_a_link_planted_behind_the_users_own_link_widens_nothing(resolved, home):
    (home / "shortcut").symlink_to(home / "ws/build")
    policy, notices = await resolved(writable_roots=["~/shortcut"])
    assert (policy.writable_roots, notices) == ((str(home / "ws/build"),), "")
    (home / "ws/build").symlink_to(home / "out")
    policy, notices = await resolved(writable_roots=["~/shortcut"])
    assert policy.writable_roots == ()
    assert "ws/build is a link" in notices


async def test_a_secret_behind_a_replaceable_link_is_hidden_with_a_warning(resolved, home):
    (home / "ws/.env").symlink_to(home / "out")
    policy, notices = await resolved(deny_read=[".env"])
    assert str(home / "out") in policy.deny_read
    assert "Add the real path to deny_read" in notices
    assert (await resolved(deny_read=[".env", "~/out"]))[1] == ""


async def test_a_subagent_has_its_parents_paths_and_its_own_temp_directory(bench, home):
    (home / "ws/.env").symlink_to(home / "out")
    async with bench(*mounts(deny_read=[".env"]), cwd=home / "ws") as b:
        policies = b.scope.get(SandboxPolicy)
        theirs = await policies.resolve(b.agent.session)
        (home / "ws/.env").unlink()
        header = SessionHeader(cwd=str(home / "ws"), parent_session=b.agent.id, delegation_depth=1)
        child = await b.scope.get(AgentRegistry).create(b.agent.options, header)
        own = await policies.resolve(child.agent.session)
    assert own.deny_read == theirs.deny_read
    assert own.temp_directory != theirs.temp_directory


async def test_a_linked_git_directory_in_the_workspace_is_guarded(resolved, home):
    (home / "ws/.git").rename(home / "ws/data")
    (home / "ws/.git").symlink_to("data")
    assert str(home / "ws/data/hooks") in (await resolved())[0].protected


async def test_a_planted_link_does_not_send_the_search_for_submodules_outside(resolved, home):
    (home / "out/other/objects").mkdir(parents=True)
    (home / "out/other/HEAD").touch()
    (home / "ws/.git/modules").symlink_to(home / "out")
    await resolved()
    assert not (home / "out/other/hooks").exists()


@pytest.mark.parametrize("setting", ["writable_roots", "deny_read", "allow_read"])
@pytest.mark.parametrize("entry", ["*.pem", "**/.env", "$HOME/keys", "%APPDATA%/k", "", "a\0b"])
def test_an_entry_that_would_match_nothing_is_refused(setting, entry):
    with pytest.raises(ValueError, match="is not a path"):
        PolicyConfig(**{setting: [entry]})


def test_file_tools_and_shell_agree_on_a_root_that_is_also_protected():
    path_policy = PathPolicy("workspace-write", "/ws", "/temp", ("/keys",), protected=("/keys",))
    assert access_at("/keys/a", path_policy.layers()) == READ
    assert "read-only" in write_refusal(path_policy._asdict(), "/keys/a")


async def test_a_link_in_place_of_its_workspace_stops_a_stored_session(bench, home):
    async with bench(*mounts(), cwd=home / "ws/sub") as b:
        await b.say("hello", "hi")
    async with bench(*mounts(), cwd=home / "ws", resume=b.agent.id) as b:
        assert (await b.say("still there", "hi")).kind == "completed"
    (home / "ws/sub").rmdir()
    (home / "ws/sub").symlink_to(home / "out")
    async with bench(*mounts(), cwd=home / "ws", resume=b.agent.id) as b:
        assert (await b.say("go on", "never")).error.code == "WORKSPACE_MOVED"
