"""Asks the helper to confine a command, or has it do so when it starts the command."""

import json
import weakref
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from dsh_host.remote.deferred import deferred, told
from dsh_remote import Channel

_MOST_KNOWN = 64


class Confining:
    """The helper checks all the same things either way, and at no earlier time."""

    def __init__(self) -> None:
        self._known = weakref.WeakKeyDictionary[Channel, dict[str, Mapping[str, Any]]]()

    async def answer(
        self, channel: Channel, arguments: Mapping[str, Any], ask: Callable[[], Awaitable[Any]]
    ) -> object:
        """The first command of a kind is asked about, and shows what to expect of the others."""
        known = self._known.setdefault(channel, {})
        kind = json.dumps([arguments["settings"], arguments["policy"], sorted(arguments["env"])])
        if arguments["terminal"]:
            return await ask()
        if kind in known:
            return deferred(arguments, known[kind])
        answer = await ask()
        if len(known) >= _MOST_KNOWN:
            known.clear()
        known[kind] = told(answer)
        return answer

    def forget(self) -> None:
        self._known.clear()
