"""The process operations. The harness numbers each process, so it need not wait to hear of one."""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from typing import Any, Mapping, Sequence

from dsh_host.remote._login_path import LoginPath
from dsh_host.remote.deferred import Confine, confined
from dsh_portable.errors import HostError
from dsh_process_tree import Collect, Process, Runner, Size, Spawn, Supervisor


class _Place:
    """Requests for a process can overtake a long request to spawn it. They wait here."""

    def __init__(self) -> None:
        self.process: Process | None = None
        self.collects: list[str] = []
        self.decided = asyncio.Event()
        self.turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


class Processes:
    """Each public method is an operation."""

    def __init__(self, supervisor: Supervisor, login: LoginPath, confine: Confine) -> None:
        self._confine = confine
        self._login = login
        self._supervisor = supervisor
        self._places: dict[int, _Place] = defaultdict(_Place)

    async def resolve_executable(self, command: str, env: Mapping[str, str]) -> str:
        return self._supervisor.resolve_executable(command, await self._with_login(env))

    async def environment(self, pass_env: Sequence[str]) -> dict[str, object]:
        """What commands get, for `dsh doctor`."""
        path = (await self._login.variables()).get("PATH", os.environ.get("PATH", ""))
        return {"path": path, "withheld": self._supervisor.withheld_names(pass_env)}

    async def temp_directory(self, session_id: str) -> str:
        return self._supervisor.temp_directory(session_id)

    async def spawn(
        self,
        number: int,
        spawn: Mapping[str, Any],
        forget: Sequence[int],
        body: bytes = b"",
        pass_env: Sequence[str] = (),
    ) -> None:
        """`forget` names closed processes whose output the harness will never ask for again."""
        for old in forget:
            self._places.pop(old, None)
        place = self._places[number]
        place.collects = [name for name in ("stdout", "stderr") if isinstance(spawn[name], list)]
        try:
            fields = dict(await confined(spawn, self._confine))
            fields.update({name: Collect(*spawn[name]) for name in place.collects})
            fields["stdin"] = body if spawn["stdin"] == "body" else spawn["stdin"]
            fields["terminal"] = spawn["terminal"] and Size(*spawn["terminal"])
            fields["runner"] = Runner(*fields["runner"]) if fields.get("runner") else None
            fields["env"] = await self._with_login(fields["env"])
            place.process = await self._supervisor.spawn(Spawn(**fields), pass_env)
        finally:
            place.decided.set()

    async def wait(self, number: int) -> dict[str, object]:
        """If nothing is left to end or to read, `final` saves the harness from asking."""
        process = await self._get(number)
        code, signal, report = await process.wait()
        final = None
        if process.finished:
            await process.close()
            final = {name: process.collected(name) for name in self._places[number].collects}
        return {"code": code, "signal": signal, "report": report.hex(), "final": final}

    async def collected(self, number: int, stream: str, offset: int) -> object:
        return (await self._get(number)).collected(stream, offset)

    async def read(self, number: int, stream: str, max_bytes: int) -> bytes:
        """Output is sent only when asked for, so an unread stream holds up its own writer alone."""
        async with self._places[number].turns[stream]:
            return await (await self._get(number)).readers[stream].read(max_bytes)

    async def write(self, number: int, body: bytes = b"") -> bool:
        """False once the process has stopped reading."""
        async with self._places[number].turns["stdin"]:
            try:
                await (await self._get(number)).stdin.write(body)
            except BrokenPipeError:
                return False
            return True

    async def close_stream(self, number: int, stream: str) -> None:
        process = await self._get(number)
        if stream == "stdin":
            async with self._places[number].turns[stream]:
                process.stdin.finish()
        else:
            await process.readers[stream].close()

    async def resize(self, number: int, rows: int, columns: int) -> None:
        (await self._get(number)).resize(Size(rows, columns))

    async def foreground(self, number: int) -> object:
        return (await self._get(number)).foreground()

    async def signal_foreground(self, number: int, name: str) -> bool:
        return (await self._get(number)).signal_foreground(name)

    async def terminate(self, number: int) -> None:
        await (await self._get(number)).terminate()

    async def close(self, number: int) -> None:
        await (await self._get(number)).close()

    async def _with_login(self, env: Mapping[str, str]) -> dict[str, str]:
        return {**await self._login.variables(), **env}

    async def _get(self, number: int) -> Process:
        place = self._places[number]
        await place.decided.wait()
        if place.process is None:
            raise HostError("SPAWN_FAILED", "The process never started.")
        return place.process
