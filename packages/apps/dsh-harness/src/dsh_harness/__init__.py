"""dsh from Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, overload

import anyio
from pydantic import BaseModel

from dsh_agent import Limits
from dsh_approval import Answer, ApprovalRequest
from dsh_cli import SHIPPED_PROFILES
from dsh_harness._hosting import Approver, host_harness
from dsh_kernel import DshError
from dsh_runtime import Blueprint, Conversation, Harness, RunResult
from dsh_tools import Tool

__all__ = [
    "Answer",
    "ApprovalRequest",
    "Approver",
    "Conversation",
    "DshError",
    "Harness",
    "Limits",
    "RunResult",
    "open",
    "run_sync",
]

M = TypeVar("M", bound=BaseModel)
_Path = str | os.PathLike[str]


def open(  # noqa: A001 - used as dsh_harness.open
    profile: _Path = "default",
    *,
    cwd: _Path = ".",
    model: str | None = None,
    set: Mapping[str, object] | None = None,  # noqa: A002 - as in --set
    home: _Path | None = None,
    env: Mapping[str, str] | None = None,
    instructions: str = "",
    approve: Approver | None = None,
    isolated: bool | None = None,
) -> AbstractAsyncContextManager[Harness]:
    """Start a profile for the length of an `async with` block. Any task may leave that block.

    `set` overrides settings by `slot.key`. A bad profile raises `DshError` before anything starts.
    `home` takes the place of `$DSH_HOME`, and `env` that of this process's variables. With both,
    the harness is `isolated` from the machine's other files, or else refuses to start.
    `instructions` join the system prompt. `approve` answers each request for approval.
    """
    blueprint = Blueprint.load(
        profile,
        shipped=SHIPPED_PROFILES,
        cwd=cwd,
        model=model,
        overrides=set,
        home=home,
        env=env,
        isolated=(home is not None and env is not None) if isolated is None else isolated,
    )
    return host_harness(blueprint, instructions, approve)


@overload
def run_sync(
    task: str,
    *,
    profile: _Path = ...,
    cwd: _Path = ...,
    model: str | None = ...,
    set: Mapping[str, object] | None = ...,
    tools: Sequence[Tool | Callable[..., object]] = ...,
    limits: Limits | None = ...,
    output_type: None = ...,
    home: _Path | None = ...,
    env: Mapping[str, str] | None = ...,
    instructions: str = ...,
    approve: Approver | None = ...,
    isolated: bool | None = ...,
) -> RunResult[None]: ...
@overload
def run_sync(
    task: str,
    *,
    profile: _Path = ...,
    cwd: _Path = ...,
    model: str | None = ...,
    set: Mapping[str, object] | None = ...,
    tools: Sequence[Tool | Callable[..., object]] = ...,
    limits: Limits | None = ...,
    output_type: type[M],
    home: _Path | None = ...,
    env: Mapping[str, str] | None = ...,
    instructions: str = ...,
    approve: Approver | None = ...,
    isolated: bool | None = ...,
) -> RunResult[M]: ...
def run_sync(
    task: str,
    *,
    profile: _Path = "default",
    cwd: _Path = ".",
    model: str | None = None,
    set: Mapping[str, object] | None = None,  # noqa: A002 - as in --set
    tools: Sequence[Tool | Callable[..., object]] = (),
    limits: Limits | None = None,
    output_type: Any = None,
    home: _Path | None = None,
    env: Mapping[str, str] | None = None,
    instructions: str = "",
    approve: Approver | None = None,
    isolated: bool | None = None,
) -> RunResult[Any]:
    """Open a profile, do one task and close it, for code that has no event loop."""

    async def run() -> RunResult[Any]:
        async with open(
            profile,
            cwd=cwd,
            model=model,
            set=set,
            home=home,
            env=env,
            instructions=instructions,
            approve=approve,
            isolated=isolated,
        ) as harness:
            result: RunResult[Any] = await harness.run(
                task, tools=tools, limits=limits, output_type=output_type
            )
            return result

    return anyio.run(run)
