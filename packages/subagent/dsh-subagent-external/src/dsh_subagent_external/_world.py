"""A slot's settings, and the sandbox policy that follows from them and from the parent's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Annotated, NamedTuple

from pydantic import Field

from dsh_kernel import Config, DshError, Secret
from dsh_sandbox import Confined, Policy, Sandbox, SandboxMode, SandboxPolicy
from dsh_session import Session
from dsh_subprocess import Spawn, Subprocess


class ProgramConfig(Config):
    """The settings of every external provider. Times are in seconds."""

    command: str = Field(min_length=1)
    """A name on PATH that does not lead into a writable path, or an absolute path."""
    args: list[str] = Field(default_factory=list)
    """For `command`."""
    env: dict[str, Secret] = Field(default_factory=dict)
    """The only keys that the program gets. They are blanked out of its answer and its errors."""
    timeout: float = Field(default=1800, gt=0)
    """Seconds for the task."""
    start_timeout: float = Field(default=60, gt=0)
    """Seconds for its first sensible answer."""
    confine: bool = True
    """`false` trusts the program with all of the user's rights."""
    network: bool | None = None
    """By default, as the parent. The program needs it to reach its model."""
    writable_roots: list[Annotated[str, Field(pattern="^(/|~/)")]] = Field(default_factory=list)
    """Beside the parent's, and only while the parent may write."""


class World(NamedTuple):
    processes: Subprocess
    sandbox: Sandbox | None
    policy: SandboxPolicy | None

    def mode(self, session: Session) -> SandboxMode:
        return self.policy.mode(session) if self.policy else "danger-full-access"

    async def sandbox_policy(
        self, slot: str, config: ProgramConfig, parent: Session, home: str
    ) -> Policy | None:
        """The parent's policy as the slot widens it, or `None` if nothing is to be confined."""
        if not (self.policy and config.confine) or self.mode(parent) == "danger-full-access":
            return None
        policy = await self.policy.resolve(parent)
        if config.network is None and not policy.network:
            message = (
                "The sandbox has no network, so the program could not reach its model. "
                f"The user can allow it with network = true under [{slot}]."
            )
            raise DshError("NO_NETWORK", message)
        granted = await self._granted(policy, config.writable_roots)
        return replace(
            policy,
            # Not the parent's, or the parent could plant settings for a program that has keys.
            temp_directory=home,
            private=None,
            writable_roots=(*policy.writable_roots, *granted),
            network=config.network is not False,
        )

    async def walls(
        self, slot: str, config: ProgramConfig, parent: Session, home: str
    ) -> Policy | None:
        """The released name of `sandbox_policy`."""
        return await self.sandbox_policy(slot, config, parent, home)

    async def confine(self, spawn: Spawn, walls: Policy) -> Confined:
        return await self._sandbox().confine(spawn, walls)

    async def _granted(self, policy: Policy, roots: Sequence[str]) -> list[str]:
        """Real paths. A root below a writable one is dropped: it is needless, or a planted link."""
        above = {root: [str(each) for each in PurePosixPath(root).parents] for root in roots}
        named = [*roots, *(path for paths in above.values() for path in paths if path != ".")]
        survey = await self._sandbox().survey(policy.workspace_root, named)
        real = dict(zip(named, survey.paths, strict=True))
        writable = [policy.workspace_root, *policy.writable_roots, *(real[root] for root in roots)]

        def is_writable(path: str) -> bool:
            return path != "." and any(
                PurePosixPath(real[path]).is_relative_to(w) for w in writable
            )

        return [real[root] for root in roots if not any(map(is_writable, above[root]))]

    def _sandbox(self) -> Sandbox:
        if self.sandbox is None:
            raise DshError("SANDBOX_UNAVAILABLE", "The profile has a policy but no [sandbox].")
        return self.sandbox
