"""The one shell runner. A provider chooses its dialect, and whether it confines."""

from dsh_shell_runner._dialects import BashConfig, Dialect, bash
from dsh_shell_runner._pwsh import PwshConfig, pwsh
from dsh_shell_runner._runner import Sandboxing, ShellRunner
from dsh_shell_runner._runner import Sandboxing as Walls  # Its released name.

__all__ = [
    "BashConfig",
    "Dialect",
    "PwshConfig",
    "Sandboxing",
    "ShellRunner",
    "Walls",
    "bash",
    "pwsh",
]
