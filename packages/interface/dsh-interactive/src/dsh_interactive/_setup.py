"""Making any profile, and any agent, fit for a person to talk to."""

from dsh_agent import Agent, Setup
from dsh_kernel import Mount, provided
from dsh_permissions import CUSTOM, Permissions
from dsh_plan import PlanMode
from dsh_question import Respondent
from dsh_runtime import Blueprint


def interactive(blueprint: Blueprint) -> Blueprint:
    """Add the slots of bundles/interactive.toml. One that the profile names is left as it is."""
    return blueprint.with_defaults("interactive")


def carried_permission(agent: Agent, otherwise: str | None) -> str | None:
    """The mode goes with the person, so that no switch of session widens it."""
    permissions = agent.scope.find(Permissions)
    current = permissions.after_plan(agent.session) if permissions else CUSTOM
    return otherwise if current == CUSTOM else current


def is_planning(agent: Agent) -> bool:
    """Plan mode goes with the person too, over the mode that is carried."""
    plan = agent.scope.find(PlanMode)
    return plan is not None and plan.is_on(agent.session)


def answered_by(person: Respondent) -> Setup:
    """For `Harness.start_agent(setup=...)`. The agent then has the question tool."""
    return lambda scope: scope.mount(Mount("respondent", provided(Respondent, person)))
