"""A workspace, and things outside it, built and examined through the process seam alone."""

from ast import literal_eval
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import anyio

from dsh_sandbox import Confined, Policy, Sandbox, SandboxOutdatedError, anew_if_outdated
from dsh_subprocess import Collect, Exit, Spawn, Subprocess

PATIENCE = 60.0

_PRELUDE = "import os, sys\n"
_BUILD = """
for path in ('ws/repo/.git/hooks/sample', 'ws/repo/.git/config', 'ws-other/file', 'outside/file',
             'extra/file', 'secret/key', 'secret/public/file', 'token'):
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    with open(path, 'w') as file:
        file.write('hunter2' if path in ('secret/key', 'token') else 'original')
print(ascii([os.sep, os.path.realpath(sys.argv[1])]))
"""
_SNAPSHOT = """
found = {}
for folder, folders, files in os.walk(sys.argv[1]):
    for path in (os.path.join(folder, name) for name in folders + files):
        name = os.path.relpath(path, sys.argv[1]).replace(os.sep, '/')
        found[name] = open(path).read() if os.path.isfile(path) else ''
print(ascii(found))
"""


class Ran(NamedTuple):
    exit: Exit
    output: str
    confined: Confined


class Arena:
    """Programs are Python, with `os` and `sys` imported. They start in the workspace."""

    policy: Policy
    sandbox: Sandbox
    """Set it before calling `run`."""

    def __init__(self, processes: Subprocess, python: str) -> None:
        self.processes = processes
        self._python = python
        self._separator = "/"

    async def build(self) -> Self:
        temp = await self.processes.temp_directory("suite")
        self._separator, temp = literal_eval(await self.unconfined(_BUILD, temp))
        self.policy = Policy(
            "workspace-write",
            self.path("ws"),
            temp,
            writable_roots=(self.path("extra"),),
            protected=(self.path("ws/repo/.git/hooks"), self.path("ws/repo/.git/config")),
            deny_read=(self.path("secret"), self.path("token")),
            allow_read=(self.path("secret/public"),),
        )
        return self

    def path(self, relative: str) -> str:
        return self._separator.join([self.processes.cwd, *relative.split("/")])

    def spawn(self, program: str, *arguments: str) -> Spawn:
        argv = (self._python, "-ISuc", _PRELUDE + program, *arguments)
        return Spawn(argv, self.path("ws"), PATIENCE, stdout=Collect(8192), stderr=Collect(8192))

    async def run(self, program: str | Spawn, policy: Policy | None = None) -> Ran:
        """Run confined. The program must start, whatever becomes of it."""
        spawn = self.spawn(program) if isinstance(program, str) else program

        async def attempt() -> Ran:
            confined = await self.sandbox.confine(spawn, policy or self.policy)
            ran = Ran(*await self.finish(confined.spawn), confined)
            failure = confined.failure("the program", ran.output)
            if confined.runner_failed(ran.exit) and isinstance(failure, SandboxOutdatedError):
                raise failure
            assert not confined.runner_failed(ran.exit), ran.output
            return ran

        ran = await anew_if_outdated(attempt)
        assert "SyntaxError" not in ran.output, ran.output
        return ran

    async def unconfined(self, program: str, *arguments: str) -> str:
        spawn = replace(self.spawn(program, *arguments), cwd=self.processes.cwd)
        ended, output = await self.finish(spawn)
        assert ended.code == 0, output
        return output

    async def files(self, relative: str = ".") -> Mapping[str, str]:
        """Everything beneath a directory, with the text of each file."""
        return dict(literal_eval(await self.unconfined(_SNAPSHOT, relative)))

    async def finish(self, spawn: Spawn) -> tuple[Exit, str]:
        with anyio.fail_after(PATIENCE):
            async with self.processes.spawn(spawn) as process:
                ended = await process.wait()
                streams = [await process.collected("stdout"), await process.collected("stderr")]
        return ended, "".join(each.head + each.tail for each in streams)
