"""Keeps a turn going until the session's goal is met, and adds /goal."""

from collections.abc import AsyncIterator
from contextlib import ExitStack
from functools import partial

from pydantic import Field

from dsh_agent import PRE_STEP, TURN, TURN_STOPPING
from dsh_goal import Goals
from dsh_goal_keeper._command import goal_command
from dsh_goal_keeper._keeper import Keeper
from dsh_kernel import Config, Events, provider
from dsh_slash import SlashCommand, SlashCommands
from dsh_system_prompt import SystemPrompt

__all__ = ["GoalConfig", "goal_keeper"]


class GoalConfig(Config):
    stall_after: int = Field(default=3, ge=1)
    """Failed checks in a row, with no tool call before any of them, that end the turn."""


@provider(Goals)
async def goal_keeper(
    config: GoalConfig, prompt: SystemPrompt, events: Events, commands: SlashCommands | None
) -> AsyncIterator[Goals]:
    keeper = Keeper(config.stall_after)
    with ExitStack() as held:
        held.enter_context(prompt.context("goal-keeper", keeper.describe))
        held.enter_context(events.around(TURN, keeper.around_turn))
        held.enter_context(events.around(PRE_STEP, keeper.before_step))
        held.enter_context(events.around(TURN_STOPPING, keeper.before_stop))
        if commands:
            run, summary = partial(goal_command, keeper), "keep working until a command succeeds"
            command = SlashCommand("goal", summary, run, "[COMMAND|resume|off]", gives_way=True)
            held.enter_context(commands.register(command))
        yield keeper
