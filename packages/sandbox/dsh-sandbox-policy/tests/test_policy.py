from dsh_agent import AgentRegistry
from dsh_kernel import Mount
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
    monkeypatch.setenv("HOME", str(home))
    (home / "link").symlink_to("cache")
    settings = {"writable_roots": ["~/link"], "deny_read": [".env"], "allow_read": ["~/.npmrc"]}
    async with bench(*mounts(**settings)) as b:
        policy = await b.scope.get(SandboxPolicy).resolve(b.agent.session)
        (home / "link").unlink()
        (home / "link").symlink_to("/")
        assert await b.scope.get(SandboxPolicy).resolve(b.agent.session) == policy
    assert policy.writable_roots == (str(home / "cache"),)
    assert {str(home / ".env"), str(home / ".ssh")} <= set(policy.deny_read)
    assert str(home / ".npmrc") in set(policy.protected) - set(policy.deny_read)
