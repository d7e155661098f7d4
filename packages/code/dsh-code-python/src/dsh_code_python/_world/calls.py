"""`tools`, as a program sees it. A thread takes the replies, so any event loop may call."""

from __future__ import annotations

import asyncio
import json
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any


class ToolError(Exception):
    """A call was refused, or failed. `code` says how, and `tool` which."""

    __module__ = "builtins"  # So that a traceback has the name by which a program catches it.

    def __init__(self, message: str, code: str = "", tool: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.tool = tool


class Channel:
    """Takes over standard input and output, so that nothing printed can pass for a call."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self.waiting: dict[int, Future[dict[str, Any]]] = {}
        self._calls = 0
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._send({"ready": True})
        threading.Thread(target=self._take_replies, daemon=True).start()

    async def call(self, name: str, arguments: dict[str, object]) -> str:
        if os.getpid() != self._process:
            raise RuntimeError("only the program's own process can call tools")
        text = json.dumps(arguments, default=_as_path)
        future: Future[dict[str, Any]] = Future()
        with self._lock:
            number = self._calls = self._calls + 1
            self.waiting[number] = future
            self._send({"call": number, "name": ascii(name)[1:-1][:200], "arguments": text})
        try:
            reply = await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self._send({"cancel": number})
            raise
        finally:
            del self.waiting[number]
        answer: str = reply["text"]
        if reply["error"]:
            said = answer.replace("Error: ", "", answer.startswith("Error: "))
            raise ToolError(f"{name}: {said}", reply["error"], name)
        return answer

    def _send(self, frame: dict[str, object]) -> None:
        with self._lock:
            self._outgoing.write(f"{json.dumps(frame)}\n".encode())
            self._outgoing.flush()

    def _take_replies(self) -> None:
        for line in self._incoming:
            reply = json.loads(line)
            future = self.waiting.get(reply["id"])
            if future and future.set_running_or_notify_cancel():
                future.set_result(reply)


class Tools:
    """`tools.NAME(...)`, or `tools["NAME"](...)` for a name that is no identifier."""

    __iter__ = None

    def __init__(self, channel: Channel) -> None:
        self.__channel = channel

    def __getattr__(self, name: str) -> Callable[..., Awaitable[str]]:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Callable[..., Awaitable[str]]:
        async def call(*unnamed: object, **arguments: object) -> str:
            if unnamed:
                raise TypeError(f"name each argument, as in tools.{name}(argument=value)")
            return await self.__channel.call(str(name), arguments)

        call.__qualname__ = f"tools.{name}"  # For Python's warning about a missing `await`.
        return call


def _as_path(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"an argument must be JSON, and a {type(value).__name__} is not")
