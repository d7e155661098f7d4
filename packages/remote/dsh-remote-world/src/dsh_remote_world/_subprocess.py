import weakref
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import count

import anyio
from typing_extensions import override

from dsh_host.remote.deferred import OUTDATED
from dsh_launch import Finding
from dsh_remote import Channel, Remote, RemoteError
from dsh_remote_world._calls import answer
from dsh_remote_world._confining import Confining
from dsh_remote_world._process import RemoteProcess
from dsh_remote_world._streams import Address
from dsh_sandbox import SandboxOutdatedError, SandboxUnavailableError
from dsh_subprocess import (
    Collect,
    ExecutableNotFoundError,
    Process,
    Spawn,
    SpawnError,
    Subprocess,
    Terminal,
)

_NEVER_STARTED = ("INVALID_CWD", "INVALID_EXECUTABLE", "INVALID_SIZE", "SPAWN_FAILED")


class RemoteSubprocess(Subprocess):
    def __init__(self, remote: Remote, pass_env: Collection[str] = ()) -> None:
        self.cwd, self.machine = remote.cwd, remote.machine
        self.confining = Confining()
        self._remote = remote
        self._pass_env = list(pass_env)
        self._numbers = count()
        self._unreachable: list[int] = []
        self._temp = weakref.WeakKeyDictionary[Channel, dict[str, str]]()

    @override
    async def resolve_executable(self, command: str, env: Mapping[str, str] | None = None) -> str:
        channel = await self._remote.channel()
        arguments = {"command": command, "env": dict(env or {})}
        try:
            return str(await answer(channel.request("processes.resolve_executable", arguments)))
        except RemoteError as error:
            raise _spawn_error(error, command) from None

    @override
    def spawn(self, spawn: Spawn) -> AbstractAsyncContextManager[Process]:
        return self._owned(spawn, _fields(spawn))

    @override
    def spawn_terminal(
        self, spawn: Spawn, rows: int, columns: int
    ) -> AbstractAsyncContextManager[Terminal]:
        streams = {"stdin": "pipe", "stdout": "pipe", "stderr": "ignore"}
        return self._owned(spawn, {**_fields(spawn), **streams, "terminal": [rows, columns]})

    @override
    async def temp_directory(self, session_id: str) -> str:
        channel = await self._remote.channel()
        known, arguments = self._temp.setdefault(channel, {}), {"session_id": session_id}
        if session_id in known:
            channel.tell("processes.temp_directory", arguments)  # In case a command removed it.
        else:
            known[session_id] = await answer(channel.request("processes.temp_directory", arguments))
        return known[session_id]

    async def examine(self) -> list[Finding]:
        """The environment of the far side's commands, for `dsh doctor`."""
        channel, arguments = await self._remote.channel(), {"pass_env": self._pass_env}
        facts = await answer(channel.request("processes.environment", arguments))
        findings = [Finding("ok", "remote PATH", _shown(facts["path"]))]
        if names := _shown(", ".join(facts["withheld"])):
            detail = f"Commands get these only if [subprocess] pass_env names them: {names}"
            findings.append(Finding("ok", "remote environment", detail))
        return findings

    @asynccontextmanager
    async def _owned(self, spawn: Spawn, fields: Mapping[str, object]) -> AsyncIterator[Terminal]:
        address = Address(await self._remote.channel(), next(self._numbers))
        await anyio.lowlevel.checkpoint_if_cancelled()
        # Output stays readable after the block, so the helper keeps it while anyone here could ask.
        weakref.finalize(address, self._unreachable.append, address.number)
        forget = [self._unreachable.pop() for _ in range(len(self._unreachable))]
        body = spawn.stdin if isinstance(spawn.stdin, bytes) else b""
        try:
            started = address.request(
                "spawn", body, spawn=fields, forget=forget, pass_env=self._pass_env
            )
            piped = [name for name in ("stdin", "stdout", "stderr") if fields[name] == "pipe"]
            process = RemoteProcess(address, piped, spawn.grace)
        except RemoteError as error:
            raise _spawn_error(error, "") from None
        try:
            try:
                await answer(started, shield=True)
            except RemoteError as error:
                self.confining.forget()
                raise _spawn_error(error, "".join(spawn.argv[:1])) from None
            yield process
        finally:
            await process.close()


def _shown(text: str) -> str:
    """The far side's words must not drive a terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)


def _fields(spawn: Spawn) -> dict[str, object]:
    stdout, stderr = (
        [output.max_bytes, output.spill_directory, output.spill_max_bytes]
        if isinstance(output, Collect)
        else output
        for output in (spawn.stdout, spawn.stderr)
    )
    return {
        "argv": spawn.argv,
        "cwd": spawn.cwd,
        "grace": spawn.grace,
        "stdin": "body" if isinstance(spawn.stdin, bytes) else spawn.stdin,
        "stdout": stdout,
        "stderr": stderr,
        "env": dict(spawn.env),
        "report": spawn.report,
        "terminal": None,
        "runner": spawn.runner,
    }


def _spawn_error(error: RemoteError, command: str) -> Exception:
    """A lost connection stays what it is: the command may well have started."""
    if error.code == "EXECUTABLE_NOT_FOUND":
        return ExecutableNotFoundError(command)
    if error.code in (OUTDATED, "SANDBOX_UNAVAILABLE"):
        kind = SandboxOutdatedError if error.code == OUTDATED else SandboxUnavailableError
        return kind(str(error))
    if error.code == "REMOTE_TOO_LARGE":
        return SpawnError("SPAWN_FAILED", str(error))
    return SpawnError(error.code, str(error)) if error.code in _NEVER_STARTED else error
