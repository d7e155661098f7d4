"""The one shell runner. A provider chooses its dialect, and whether it confines."""

from dsh_shell_runner._dialects import BashConfig, Dialect, bash
from dsh_shell_runner._pwsh import PwshConfig, pwsh
from dsh_shell_runner._runner import ShellRunner, Walls

__all__ = ["BashConfig", "Dialect", "PwshConfig", "ShellRunner", "Walls", "bash", "pwsh"]
