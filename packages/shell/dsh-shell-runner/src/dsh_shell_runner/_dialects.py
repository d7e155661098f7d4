from collections.abc import Callable, Mapping
from typing import NamedTuple

from dsh_shell import ShellConfig


class Dialect(NamedTuple):
    argv: Callable[[str], tuple[str, ...]]
    """The command line that runs a script."""
    env: Mapping[str, str]
    """A command's own `env` overrides these."""


class BashConfig(ShellConfig):
    program: str = "bash"
    """A name on the world's PATH, or an absolute path."""


def bash(config: BashConfig) -> Dialect:
    # Some builds read ~/.bashrc whenever sshd is an ancestor, unless told not to.
    return Dialect(lambda script: (config.program, "--norc", "-c", "--", script), {"TERM": "dumb"})
