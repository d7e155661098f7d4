"""What a race is asked to do, and whether it can, before anything is spent."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dsh_agent import Agent, Limits
from dsh_checkpoint import Checkpoints
from dsh_kernel import DshError
from dsh_llm import CallConfig, Llm
from dsh_plan import PlanMode
from dsh_runtime import Harness
from dsh_sandbox import SandboxPolicy
from dsh_shell import Shell
from dsh_subagent import External, Subagents

MOST_ATTEMPTS = 16
_USUAL_ATTEMPTS = 3
_WORLDS = {None, "local", "ssh"}
"""Where a second harness reaches the same files."""


class Race(NamedTuple):
    attempts: int | None = None
    """By default one for each of several `entrants`, or else three."""
    verify: str | None = None
    entrants: Sequence[str] = ()
    """Models, or names of external subagents. They take turns. By default, the agent's model."""

    def field(self, agent: Agent) -> tuple[str, ...]:
        """Who makes each attempt."""
        names = list(self.entrants) or [agent.options.model.route]
        count = self.attempts or (len(names) if names[1:] else _USUAL_ATTEMPTS)
        if not 2 <= count <= MOST_ATTEMPTS or self.attempts == 0:
            raise _refused(f"A race has 2 to {MOST_ATTEMPTS} attempts, not {self.attempts}.")
        if count < len(names):
            raise _refused(f"--with names {len(names)} entrants, for only {count} attempts.")
        return tuple(names[index % len(names)] for index in range(count))


def is_external(entrant: str) -> bool:
    return "/" not in entrant


def limits_of(harness: Harness, agent: Agent) -> Limits:
    """The agent's limits, with the profile's for the two that attempts share."""
    loop = next((each.config for each in harness.scope.mounts if each.slot == "agent-loop"), None)
    own = agent.options.limits
    return replace(
        own,
        max_cost=own.max_cost or getattr(loop, "max_cost", None),
        max_tokens_total=own.max_tokens_total or getattr(loop, "max_tokens_total", None),
    )


def require_writable(harness: Harness, agent: Agent) -> None:
    """For whatever applies an attempt."""
    scope, session = agent.scope, agent.session
    if not scope.find(Checkpoints):
        raise _refused("A race needs checkpoints. Use a profile that has them, such as default.")
    if (plan := scope.find(PlanMode)) and plan.is_on(session):
        raise _refused("A race changes files, and plan mode is on. Leave plan mode first.")
    if (policy := scope.find(SandboxPolicy)) and policy.mode(session) == "read-only":
        raise _refused("A race changes files, and this session is read-only. Allow writes first.")
    if harness.blueprint.launch.isolated:
        raise _refused("An isolated harness cannot race: attempts work outside its workspace.")


def require_possible(harness: Harness, agent: Agent, race: Race) -> None:
    require_writable(harness, agent)
    if foreign := {mount.plugin.world for mount in harness.scope.mounts} - _WORLDS:
        raise _refused(f"A race runs on this machine or over SSH, and not in {foreign.pop()}.")
    if (project := harness.blueprint.project) and project.is_in_force:
        now = harness.blueprint.setup_in(project.workspace)
        if not (now and now.is_trusted):  # Each attempt would start its programs anew.
            raise _refused("This workspace's set-up has changed. Review it with `dsh trust` first.")
    if race.verify is not None:
        if not race.verify.strip() or "\0" in race.verify:
            raise _refused('--verify needs a command, such as "make test".')
        if not agent.scope.find(Shell):
            raise _refused("--verify needs a shell. Add [shell] to the profile.")
    for entrant in dict.fromkeys(race.field(agent)):
        if is_external(entrant):
            _require_program(harness, agent, entrant)
        else:
            llm, provider = agent.scope.get(Llm), CallConfig.parse(entrant).provider
            llm.adapter(provider)
            if problem := llm.problem(provider):
                raise _refused(f"{entrant} cannot be used yet. {problem}")


def _require_program(harness: Harness, agent: Agent, name: str) -> None:
    subagents = agent.scope.find(Subagents)
    if not (subagents and isinstance(subagents.providers.get(name), External)):
        raise _refused(
            f'"{name}" is neither a model, written PROVIDER/MODEL, nor an external subagent of '
            "this profile. --profile full has codex and claude-code."
        )
    limits = limits_of(harness, agent)
    if limits.max_cost or limits.max_tokens_total:
        raise _refused(
            f"dsh cannot hold {name} to a limit on cost or tokens. Leave it out, or use "
            "--max-seconds instead."
        )


def _refused(message: str) -> DshError:
    return DshError("INVALID_USAGE", message)
