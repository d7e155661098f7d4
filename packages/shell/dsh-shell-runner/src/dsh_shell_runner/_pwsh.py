import re
from contextlib import suppress

from dsh_shell import ShellConfig
from dsh_shell_runner._dialects import Dialect
from dsh_subprocess import ExecutableNotFoundError, Subprocess

_ON_WINDOWS = (r"C:\Program Files\PowerShell\7\pwsh.exe", "pwsh", "powershell")
_ENV = {
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    # Otherwise each command listens for other processes that want to attach to it.
    "POWERSHELL_DIAGNOSTICS_OPTOUT": "1",
}
_BEFORE = (
    "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false); "
    "$ProgressPreference = 'SilentlyContinue'; "
)
# PowerShell would turn every failure into 1. And `exit` would lose a table that is still held back.
_AFTER = "\n\nif (-not $?) { $host.SetShouldExit($(if ($LASTEXITCODE) {$LASTEXITCODE} else {1})) }"


class PwshConfig(ShellConfig):
    program: str | None = None
    """`pwsh`. On Windows: PowerShell 7's own directory, then PATH, then Windows PowerShell."""


async def pwsh(config: PwshConfig, processes: Subprocess) -> Dialect:
    program = config.program or await _default_program(processes)
    options = ("-NoLogo", "-NoProfile", "-NonInteractive", "-Command")
    return Dialect(lambda script: (program, *options, _wrapped(script)), _ENV)


async def _default_program(processes: Subprocess) -> str:
    for candidate in () if processes.cwd.startswith("/") else _ON_WINDOWS:
        with suppress(ExecutableNotFoundError):
            return await processes.resolve_executable(candidate)
    return "pwsh"


def _wrapped(script: str) -> str:
    """A script is parsed by itself, because `param` and `using` have to come first in it."""
    # Typographic single quotes end a string too.
    quoted = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", script + _AFTER)
    return f"{_BEFORE}. ([scriptblock]::Create('{quoted}'))"
