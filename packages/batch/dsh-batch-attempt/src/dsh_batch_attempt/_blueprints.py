"""The plugins of one attempt. Attempts share a profile's plan, which is immutable, and no more."""

import posixpath
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from typing_extensions import override

from dsh_kernel import Mount, provided
from dsh_launch import Launch
from dsh_profile import Folders, Profile, load_profile
from dsh_remote import RemoteConfig
from dsh_runtime import Blueprint, dsh_home

_LOGS = "session-persistence"
_recent = deque[tuple[Profile, Sequence[Mount]]](maxlen=8)


@dataclass(frozen=True)
class Planned(Blueprint):
    plan: Sequence[Mount]

    @override
    def mounts(self) -> list[Mount]:
        return list(self.plan)

    @property
    def is_remote(self) -> bool:
        return self.remote is not None

    @property
    def remote(self) -> RemoteConfig | None:
        return next((m.config for m in self.plan if isinstance(m.config, RemoteConfig)), None)


def planned(profile: object, workspace: Path, logs: Path, remote: str | None = None) -> Planned:
    """A remote workspace is at `remote`, or has the name of the directory above `workspace`."""
    assert isinstance(profile, Profile)
    home = dsh_home()
    launch = Launch(home, workspace, profile.model, profile.secret_names, str(profile.path))
    blueprint = Blueprint(profile, launch, Folders(home / "profiles", profile.path.parent))
    own = _made_own(_shared_plan(blueprint), remote or workspace.parent.name, logs)
    mounts = [Mount("launch", provided(Launch, launch)), *own]
    return Planned(profile, launch, blueprint.folders, mounts)


def _shared_plan(blueprint: Blueprint) -> Sequence[Mount]:
    for profile, plan in _recent:
        if profile == blueprint.profile:
            return plan
    bundle = load_profile(str(Path(__file__).with_name("attempt.toml")), blueprint.folders)
    mounts = replace(blueprint, profile=blueprint.profile.under(bundle)).mounts()
    plan = [mount for mount in mounts if mount.plugin.provides is not Launch]
    _recent.appendleft((blueprint.profile, plan))
    return plan


def _made_own(plan: Sequence[Mount], name: str, logs: Path) -> Iterator[Mount]:
    for mount in plan:
        if isinstance(config := mount.config, RemoteConfig):
            place = {"cwd": posixpath.join(config.cwd, name), "create_cwd": True}
            yield replace(mount, config=config.model_copy(update=place))
        elif config and mount.slot == _LOGS:
            yield replace(mount, config=config.model_copy(update={"directory": str(logs)}))
        else:
            yield mount
