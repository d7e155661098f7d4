import pytest

from dsh_approval import Approval
from dsh_approval_broker import approval_broker
from dsh_bash_local import bash_local
from dsh_bash_sandbox import bash_sandbox
from dsh_fs_local import fs_local
from dsh_fs_sandbox import fs_sandbox
from dsh_kernel import DshError, Mount
from dsh_permission_presets import PresetsConfig, permission_presets
from dsh_permissions import Permissions
from dsh_sandbox import SandboxPolicy
from dsh_sandbox_local import sandbox_local
from dsh_sandbox_policy import sandbox_policy
from dsh_subprocess_local import subprocess_local

UNATTENDED = {"unattended": {"mode": "workspace-write", "approval": "never"}}


def mounts(shell=bash_sandbox, fs=fs_sandbox, **settings):
    return [
        Mount("subprocess", subprocess_local),
        Mount("sandbox", sandbox_local),
        Mount("sandbox-policy", sandbox_policy),
        Mount("approval", approval_broker),
        Mount("shell", shell),
        Mount("fs", fs),
        Mount("permissions", permission_presets, PresetsConfig(**settings)),
    ]


async def test_a_preset_logs_itself_and_what_changes(bench):
    async with bench(*mounts(presets=UNATTENDED)) as b:
        permissions, session = b.scope.get(Permissions), b.agent.session

        def logged_by(name):
            before = len(session.events)
            permissions.set(session, name)
            assert permissions.current(session) == name
            return [event.type for event in session.events[before:]]

        assert permissions.current(session) == "read-only"
        assert logged_by("workspace-write") == ["permission/preset", "sandbox/mode"]
        assert logged_by("workspace-write") == []
        assert logged_by("unattended") == ["permission/preset", "approval/policy"]
        assert b.scope.get(Approval).policy(session) == "never"
        b.scope.get(SandboxPolicy).set_mode(session, "read-only")
        assert permissions.current(session) == "custom"
        with pytest.raises(DshError, match="Choose one of read-only, workspace-write"):
            permissions.set(session, "custom")


@pytest.mark.parametrize("unconfined", [{"shell": bash_local}, {"fs": fs_local}])
async def test_a_preset_that_would_be_ignored_is_refused(bench, unconfined):
    async with bench(*mounts(**unconfined)) as b:
        permissions, session = b.scope.get(Permissions), b.agent.session
        with pytest.raises(DshError, match=rf"\[{next(iter(unconfined))}\] is unconfined"):
            permissions.set(session, "read-only")
        assert permissions.current(session) == "custom"
        permissions.set(session, "danger-full-access")
        assert permissions.current(session) == "danger-full-access"


async def test_a_wider_preset_can_wait_for_a_turn_and_a_narrower_never_does(bench):
    async with bench(*mounts()) as b:
        permissions, session = b.scope.get(Permissions), b.agent.session

        def state():
            return permissions.current(session), b.scope.get(SandboxPolicy).mode(session)

        permissions.set_on_use(session, "workspace-write")
        assert state() == ("workspace-write", "read-only")
        await b.say("hello", "hi")
        assert state() == ("workspace-write", "workspace-write")
        permissions.set_on_use(session, "read-only")
        assert state() == ("read-only", "read-only")
        permissions.set_on_use(session, "danger-full-access")
        permissions.set(session, "read-only")
        await b.say("hello", "hi")
        assert state() == ("read-only", "read-only")


async def test_the_default_is_for_new_sessions_only(bench):
    async with bench(*mounts(presets=UNATTENDED, default_preset="unattended")) as b:
        await b.say("hello", "hi")
    async with bench(*mounts(default_preset="danger-full-access"), resume=b.agent.id) as b:
        assert b.scope.get(SandboxPolicy).mode(b.agent.session) == "workspace-write"


@pytest.mark.parametrize(
    "settings", [{"default_preset": "nope"}, {"presets": {"custom": {"mode": "read-only"}}}]
)
def test_bad_settings(settings):
    with pytest.raises(ValueError, match=r"one of|reserved"):
        PresetsConfig(**settings)
