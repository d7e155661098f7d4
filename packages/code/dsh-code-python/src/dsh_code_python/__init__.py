"""Runs programs with the world's own Python, confined as the shell's commands are."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from pydantic import Field
from typing_extensions import override

from dsh_code import CodeRunner, Ended, Program
from dsh_kernel import Config, provider
from dsh_network import Network
from dsh_sandbox import Sandbox, SandboxPolicy, SandboxUnavailableError
from dsh_shell import Shell
from dsh_shell_runner import Sandboxing
from dsh_subprocess import Subprocess

__all__ = ["PythonConfig", "code_python"]


class PythonConfig(Config):
    program: str = Field(default="python3", min_length=1)
    """Python 3.8 or later: a name on the world's PATH, or an absolute path."""


@dataclass(frozen=True)
class PythonRunner(CodeRunner):
    python: str
    processes: Subprocess
    sandboxing: Sandboxing | None
    must_confine: bool

    @override
    async def run(self, program: Program) -> Ended:
        from dsh_code_python._running import run

        if self.must_confine and self.sandboxing is None:
            raise SandboxUnavailableError(
                "Commands are confined here, and a program cannot be, so it did not run. "
                "Give the profile both a [sandbox] and a [sandbox-policy] slot."
            )
        return await run(program, self.python, self.processes, self.sandboxing)


@provider(CodeRunner)
async def code_python(
    config: PythonConfig,
    processes: Subprocess,
    sandbox: Sandbox | None,
    policy: SandboxPolicy | None,
    network: Network | None,
    shell: Shell | None,
) -> AsyncIterator[CodeRunner]:
    sandboxing = Sandboxing(sandbox, policy, network) if sandbox and policy else None
    must_confine = shell.sandbox_mode is not None if shell else bool(sandbox or policy)
    yield PythonRunner(config.program, processes, sandboxing, must_confine)
