"""Everything that is decided before a plugin starts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from dsh_kernel import DshError, Mount, provided
from dsh_launch import Launch, current_directory
from dsh_llm import CallConfig
from dsh_profile import Folders, Profile, ProfileError, installed, load_profile
from dsh_project import repository_above, setup_files
from dsh_runtime._models import remembered_model

if TYPE_CHECKING:
    from dsh_project.trust import ProjectSetup
    from dsh_session import SessionHeader


def dsh_home() -> Path:
    return Path(os.environ.get("DSH_HOME") or "~/.dsh").expanduser().resolve()


@dataclass(frozen=True)
class Blueprint:
    profile: Profile
    launch: Launch
    folders: Folders
    project: "ProjectSetup | None" = field(default=None, kw_only=True)
    """The workspace's own set-up. It is in the profile only if the user trusts it."""

    @classmethod
    def load(
        cls,
        profile: str | os.PathLike[str],
        *,
        shipped: Path,
        cwd: str | os.PathLike[str] = ".",
        model: str | None = None,
        overrides: Mapping[str, object] | None = None,
        project: bool = True,
        home: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        isolated: bool = False,
    ) -> Self:
        """`project` lays the workspace's own set-up over the profile, if the user trusts it.

        The last three are those of `dsh_harness.open`.
        """
        if isolated or home is not None or env is not None:
            from dsh_runtime._embedding import checked

            home, env = checked(home, env, isolated=isolated)
        if not ((named := Path(cwd).expanduser()).is_absolute() or current_directory()):
            message = "The current directory has been deleted. Change to another, or pass --cwd."
            raise DshError("INVALID_CWD", message)
        workspace, home = named.resolve(), dsh_home() if home is None else Path(home)
        if not workspace.is_dir():
            raise DshError("INVALID_CWD", f"The workspace {workspace} is not a directory.")
        folders = Folders(home / "profiles", shipped)
        name = profile if isinstance(profile, str) else os.path.abspath(profile)
        base, setup = load_profile(name, folders), None
        loaded = base.overridden(overrides or {})
        if project and not isolated and (setup := _setup_in(workspace, home, loaded, folders)):
            loaded = setup.over(base, overrides or {})
        if model is not None:
            loaded = loaded.overridden({"model": model}, "--model")
        loaded = with_adapter(loaded)
        launch = Launch(home, workspace, loaded.model, loaded.secret_names, name, env, isolated)
        blueprint = cls(loaded, launch, folders, project=setup)
        if blueprint.model_origin == "shipped" and (remembered := remembered_model(home)):
            slot = adapter_slot(loaded, remembered.provider)
            return replace(blueprint, profile=loaded.overridden(slot, "the model last chosen"))
        return blueprint

    @property
    def model_origin(self) -> Literal["caller", "profile", "shipped"] | None:
        """Who named the profile's model: a flag or an argument, the user's file, or dsh's own."""
        if (setting := self.profile.top.get("model")) is None:
            return None
        if not (path := Path(setting.origin)).is_absolute():
            return "caller"
        return "shipped" if path.is_relative_to(self.folders.shipped.resolve()) else "profile"

    def mounts(self) -> list[Mount]:
        """The checked plan. Raises `ProfileError`."""
        try:
            mounts = self.profile.mounts([Mount("launch", provided(Launch, self.launch))])
        except ProfileError as error:
            if self.project and any(str(s.path) in str(error) for s in self.project.sources):
                remedy = "To start without this workspace's set-up, run `dsh trust --revoke`."
                raise ProfileError(str(error), remedy) from None
            raise
        if (env := self.launch.env) is None:
            return mounts
        from dsh_runtime._embedding import with_env
        from dsh_runtime._isolation import require_isolable

        if self.launch.isolated:
            require_isolable(mounts, self.profile.path)
        return [with_env(mount, env) for mount in mounts]

    def notices(self) -> list[str]:
        """What a launch has to say about the project's set-up."""
        if self.launch.isolated:
            names = ", ".join(map(str, setup_files(self.launch.cwd)))
            return [f"Not loaded, as this harness is isolated: {names}."] * bool(names)
        notices = self.project.notices() if self.project else []
        if (root := repository_above(self.launch.cwd)) and (above := self.setup_in(root)):
            names = ", ".join(str(s.path) for s in above.sources if s.layers or s.error)
            notices += [f"Not loaded, as dsh did not start in {root}: {names}."] * bool(names)
        return notices

    def setup_in(self, folder: Path) -> "ProjectSetup | None":
        return _setup_in(folder, self.launch.home, self.profile, self.folders)

    def other_project(self, header: "SessionHeader") -> Path | None:
        """A local session's workspace, if that is not this one and either has a set-up."""
        place = header.worktree.workspace if header.worktree else header.cwd
        if not (place and os.path.isdir(place)) or Path(place).resolve() == self.launch.cwd:
            return None
        return Path(place) if self.project or setup_files(Path(place)) else None

    def bundle(self, name: str) -> Profile:
        """A shipped bundle, such as "storage"."""
        return load_profile(str(self.folders.shipped / "bundles" / f"{name}.toml"), self.folders)

    def with_defaults(self, bundle: str) -> Self:
        """Add the slots of a shipped bundle. One that the profile names is left as it is."""
        return replace(self, profile=self.profile.with_defaults(self.bundle(bundle)))


def _setup_in(
    folder: Path, home: Path, profile: Profile, folders: Folders
) -> "ProjectSetup | None":
    if not setup_files(folder):
        return None
    from dsh_project.trust import find_setup

    return find_setup(folder, home, profile, folders)


def with_adapter(profile: Profile) -> Profile:
    """Naming a model asks for its adapter, so `replay/LOG` works on any profile."""
    if profile.model is None:
        return profile
    origin = profile.top["model"].origin
    try:
        provider = CallConfig.parse(profile.model).provider
    except DshError as error:
        raise ProfileError(f"{origin}: {error}") from None
    return profile.overridden(adapter_slot(profile, provider), origin)


def adapter_slot(profile: Profile, provider: str) -> dict[str, str]:
    """The setting that adds a provider's adapter, if that is installed and not yet named."""
    name = f"llm-{provider}"
    used = {slot["use"].value.removeprefix("dsh-") for slot in profile.slots.values()}
    if name in used or name in profile.slots or name not in installed("dsh.plugins"):
        return {}
    return {f"{name}.use": name}
