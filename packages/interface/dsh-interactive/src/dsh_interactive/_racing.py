"""`/race` needs the harness, which only an interface has."""

from collections.abc import Callable

from dsh_runtime import Harness
from dsh_slash import Frontend, SlashCommand


def race_command(harness_of: Callable[[Frontend], Harness]) -> SlashCommand:
    async def run(frontend: Frontend, text: str) -> None:
        from dsh_race import run_command

        await run_command(harness_of(frontend), frontend, text)

    summary = "try a task several times at once, and apply the best"
    arguments = '[N] [--verify "COMMAND"] [TASK]'
    return SlashCommand("race", summary, run, arguments, needs_idle=True, gives_way=True)
