"""Making any profile, and any agent, fit for a person to talk to."""

from collections.abc import AsyncIterator
from dataclasses import replace

from dsh_agent import Agent, Setup
from dsh_kernel import Mount, provider
from dsh_permissions import CUSTOM, Permissions
from dsh_profile import load_profile
from dsh_question import Respondent
from dsh_runtime import Blueprint


def interactive(blueprint: Blueprint) -> Blueprint:
    """Add the slots of bundles/interactive.toml. One that the profile names is left as it is."""
    path = blueprint.folders.shipped / "bundles" / "interactive.toml"
    bundle, profile = load_profile(str(path), blueprint.folders), blueprint.profile
    added = {name: slot for name, slot in bundle.slots.items() if name not in profile.slots}
    return replace(blueprint, profile=replace(profile, slots=profile.slots | added))


def carried_permission(agent: Agent, otherwise: str | None) -> str | None:
    """The mode goes with the person, so that no switch of session widens it."""
    permissions = agent.scope.find(Permissions)
    current = permissions.current(agent.session) if permissions else CUSTOM
    return otherwise if current == CUSTOM else current


def answered_by(person: Respondent) -> Setup:
    """For `Harness.start_agent(setup=...)`. The agent then has the question tool."""

    @provider(Respondent)
    async def respondent() -> AsyncIterator[Respondent]:
        yield person

    return lambda scope: scope.mount(Mount("respondent", respondent))
