"""Runs the command that decides whether work is done, for goals, Ralph and batches."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from dsh_sandbox import Policy
from dsh_session import Session
from dsh_shell import Command, Finished, Shell

__all__ = ["Verdict", "verify"]


class Verdict(NamedTuple):
    done: Finished

    @property
    def passed(self) -> bool:
        """A command that traps TERM can time out and still exit with 0."""
        return self.done.code == 0 and not self.done.timed_out

    @property
    def judged(self) -> bool:
        """False if it timed out, or the shell could not find or start a program."""
        return not self.done.timed_out and self.done.code not in (126, 127)

    @property
    def ending(self) -> str:
        """Such as `exit 1`, `SIGKILL` or `timed out`."""
        return "timed out" if self.done.timed_out else self.done.signal or f"exit {self.done.code}"

    @property
    def report(self) -> str:
        return f"{self.done.output}\n[{self.ending}]\n"


async def verify(
    shell: Shell,
    script: str,
    *,
    timeout: float = math.inf,
    session: Session | None = None,
    max_output_bytes: int | None = None,
    env: Mapping[str, str] | None = None,
    policy: Policy | None = None,
) -> Verdict:
    """Run it in the agent's world and sandbox, as the agent may have planted anything there.

    The shell's `max_timeout` caps `timeout`. It raises as `Shell.run` does if nothing ran.
    """
    command = Command(
        script,
        timeout,
        session=session,
        max_output_bytes=max_output_bytes,
        env=env or {},
        policy=policy,
    )
    return Verdict(await shell.run(command))
