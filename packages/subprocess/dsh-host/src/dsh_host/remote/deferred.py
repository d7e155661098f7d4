"""A spawn that the helper confines as it starts it, which saves the harness a round trip.

Its `argv` has `STAND_IN` in place of the runner. No program has that name, so a spawn that reaches
anything but the helper runs nothing.
"""

from __future__ import annotations

import json
from typing import Any, Awaitable, Callable, Mapping

from dsh_portable.errors import HostError

STAND_IN = "/dev/null/dsh-sandbox"
OUTDATED = "SANDBOX_OUTDATED"
_REQUEST = "DSH_CONFINEMENT"
_TOLD = ("backend", "gaps", "report", "denial_signatures", "outdated_signatures")

Confine = Callable[[Mapping[str, Any]], Awaitable[Any]]


def told(answer: Mapping[str, Any]) -> dict[str, Any]:
    """The part of an answer to `confine` that the harness acts on before the command starts."""
    return {name: answer[name] for name in _TOLD}


def deferred(arguments: Mapping[str, Any], expected: Mapping[str, Any]) -> dict[str, Any]:
    """An answer to `confine`, which holds only if the real one tells what is `expected`."""
    later = {name: value for name, value in arguments.items() if name not in ("argv", "cwd")}
    return {
        **expected,
        "argv": [STAND_IN, *arguments["argv"]],
        "env": {_REQUEST: json.dumps([later, expected])},
    }


async def confined(spawn: Mapping[str, Any], confine: Confine) -> Mapping[str, Any]:
    """The fields of a spawn, with the real runner if it was deferred."""
    if _REQUEST not in spawn["env"] or STAND_IN not in spawn["argv"]:
        return spawn
    env, at = dict(spawn["env"]), spawn["argv"].index(STAND_IN)
    arguments, expected = json.loads(env.pop(_REQUEST))
    answer = await confine({**arguments, "argv": spawn["argv"][at + 1 :], "cwd": spawn["cwd"]})
    if told(answer) != expected:
        message = "What the sandbox enforces has changed, so the command never ran. Try again."
        raise HostError(OUTDATED, message)
    words, state = answer["runner"] or (0, "")
    return {
        **spawn,
        "argv": [*spawn["argv"][:at], *answer["argv"]],
        "cwd": answer["cwd"],
        "env": {**env, **answer["env"]},
        "runner": (answer["argv"][:words], state) if state else None,
    }
