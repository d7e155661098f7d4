"""Answers requests until the connection or its lease ends, then ends all that it started.

A request is `{id, operation, arguments}`, and one without `id` gets no reply. A reply is
`{id, value}`, `{id, code, message}`, or `{id}` with the value as its body. `{}` is a heartbeat.
"""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Callable, Mapping, NoReturn, Sequence

from dsh_host.files import OPERATIONS
from dsh_host.gateway import Gateways
from dsh_host.remote._login_path import LoginPath
from dsh_host.remote._processes import Processes
from dsh_host.remote._startup_paths import StartupPaths
from dsh_host.remote._wire import Wire
from dsh_host.remote.frames import Message
from dsh_host.sandbox import SandboxHost
from dsh_portable.errors import HostError
from dsh_process_tree import Supervisor

_THREADS = 16
_LAST_REPLIES_SECONDS = 5.0


def main(settings: Mapping[str, Any], workspace: str, searched: Sequence[str]) -> NoReturn:
    async def serve() -> None:
        await _Helper(settings, StartupPaths(searched)).serve(workspace)

    asyncio.new_event_loop().run_until_complete(serve())
    # A thread that is stuck on a dead mount would hold up an ordinary exit.
    os._exit(0)


class _Helper:
    def __init__(self, settings: Mapping[str, Any], startup_paths: StartupPaths) -> None:
        self._lease: float = settings["lease"]
        self._startup_paths = startup_paths
        self._loop = asyncio.get_running_loop()
        self._wire = Wire(self._accept, as_text=settings["as_text"], mark=settings["mark"])
        self._supervisor = Supervisor(settings["secret_names"], self._warn)
        self._login = LoginPath(self._supervisor, settings["login_timeout"], self._warn)
        self._processes = Processes(self._supervisor, self._login, self._confine)
        self._sandboxes: dict[tuple[str, ...], SandboxHost] = {}
        self._threads = ThreadPoolExecutor(_THREADS)
        self._gateways = Gateways()
        self._answering: set[asyncio.Task[None]] = set()

    async def serve(self, workspace: str) -> None:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            self._loop.add_signal_handler(number, self._wire.end)
        system = os.uname()
        greeting = {
            "cwd": workspace,
            "python": f"Python {sys.version.split()[0]} ({sys.executable})",
            "system": f"{system.sysname} {system.release} on {system.machine}",
            "follows_daemons": self._supervisor.follows_daemons,
        }
        self._wire.send({"id": 0, "value": greeting})
        self._beat()
        self._login.start(workspace)
        await self._wire.ended.wait()
        await self._supervisor.close()
        if self._answering:  # A change to a file that has begun is finished.
            await asyncio.wait(self._answering, timeout=_LAST_REPLIES_SECONDS)
        for sandbox in list(self._sandboxes.values()):
            await self._in_thread(sandbox.close, {})
        self._wire.close()

    def _warn(self, text: str) -> None:
        self._wire.send({"notice": text})

    def _beat(self) -> None:
        left = self._wire.heard_at + self._lease - self._loop.time()
        if left <= 0:
            self._wire.end()
            return
        self._wire.send({})
        self._loop.call_later(min(left, self._lease / 3), self._beat)

    def _accept(self, message: Message) -> None:
        if message.head.get("operation") == "quit":
            self._wire.end()
        elif message.head:
            task = self._loop.create_task(self._answer(message))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)

    async def _answer(self, request: Message) -> None:
        number = request.head.get("id")
        try:
            value = await self._run(request)
            if number is None:
                return
            if isinstance(value, bytes):
                self._wire.send({"id": number}, value)
            else:
                self._wire.send({"id": number, "value": value})
        except HostError as error:
            self._wire.send({"id": number, "code": error.code, "message": str(error)})
        except Exception as error:
            message = f"The remote helper failed: {type(error).__name__}: {error}"
            self._wire.send({"id": number, "code": "REMOTE_FAILED", "message": message})

    async def _run(self, request: Message) -> object:
        family, _, name = request.head["operation"].partition(".")
        arguments = request.head["arguments"]
        if request.body:
            arguments["body"] = request.body
        return await self._operate(family, name, arguments)

    async def _confine(self, arguments: Mapping[str, Any]) -> Any:
        return await self._operate("sandbox", "confine", dict(arguments))

    async def _operate(self, family: str, name: str, arguments: dict[str, Any]) -> object:
        if family == "processes":
            return await getattr(self._processes, name)(**arguments)
        if family == "gateway":
            return await getattr(self._gateways, name)(**arguments)
        if arguments.get("policy"):
            arguments["policy"] = self._startup_paths.guard(arguments["policy"])
        if family == "files":
            return await self._in_thread(OPERATIONS[name], arguments)
        if name == "release":
            await self._supervisor.dismiss_runners()
        sandbox = self._sandbox(**arguments.pop("settings"))
        answer = await self._in_thread(getattr(sandbox, name), arguments)
        if "gaps" in answer:
            added = await self._login.added()
            answer["gaps"] = self._startup_paths.gaps(arguments["policy"], answer["gaps"], added)
        return answer

    def _sandbox(self, backend: str, runner_command: Sequence[str]) -> SandboxHost:
        key = (backend, *runner_command)
        if key not in self._sandboxes:
            self._sandboxes[key] = SandboxHost(backend, runner_command)
        return self._sandboxes[key]

    async def _in_thread(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        return await self._loop.run_in_executor(self._threads, partial(function, **arguments))
