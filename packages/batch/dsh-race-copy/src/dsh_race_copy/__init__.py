"""What a race adds to the profile of an attempt, which works in a copy of the workspace."""

from collections.abc import AsyncIterator
from dataclasses import replace

from dsh_kernel import Config, Wrapper, wrapper
from dsh_sandbox import Policy, SandboxMode, SandboxPolicy
from dsh_session import Session
from dsh_shell import Command, Request, Shell

__all__ = ["CachesConfig", "VariablesConfig", "race_caches", "race_variables"]


class VariablesConfig(Config):
    env: dict[str, str]
    """Set for every command, so that it finds the copy's code and not the original's."""


class CachesConfig(Config):
    store: str
    """Where the sandbox keeps the original's caches."""


@wrapper(Shell)
async def race_variables(config: VariablesConfig, shell: Shell) -> AsyncIterator[Wrapper[Shell]]:
    class WithVariables(Wrapper[Shell]):
        def resolve(self, command: Command) -> Request:
            request = self.inner.resolve(command)
            return request._replace(env={**config.env, **request.env})

    yield WithVariables(shell)


@wrapper(SandboxPolicy)
async def race_caches(
    config: CachesConfig, policies: SandboxPolicy
) -> AsyncIterator[Wrapper[SandboxPolicy]]:
    class WithCaches(Wrapper[SandboxPolicy]):
        async def resolve(
            self, session: Session | None = None, mode: SandboxMode | None = None
        ) -> Policy:
            policy = await self.inner.resolve(session, mode)
            own = policy.private and policy.private._replace(project_store=config.store)
            return replace(policy, private=own)

    yield WithCaches(policies)
