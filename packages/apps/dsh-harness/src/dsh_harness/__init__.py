"""dsh from Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, overload

import anyio
from pydantic import BaseModel

from dsh_agent import Limits
from dsh_cli import SHIPPED_PROFILES
from dsh_kernel import DshError
from dsh_runtime import Blueprint, Conversation, Harness, RunResult, open_harness
from dsh_tools import Tool

__all__ = ["Conversation", "DshError", "Harness", "Limits", "RunResult", "open", "run_sync"]

M = TypeVar("M", bound=BaseModel)
_Path = str | os.PathLike[str]


def open(  # noqa: A001 - used as dsh_harness.open
    profile: _Path = "default",
    *,
    cwd: _Path = ".",
    model: str | None = None,
    set: Mapping[str, object] | None = None,  # noqa: A002 - as in --set
) -> AbstractAsyncContextManager[Harness]:
    """Start a profile for the length of an `async with` block.

    `set` overrides settings by `slot.key`. A bad profile raises `DshError` before anything starts.
    """
    return open_harness(
        Blueprint.load(profile, shipped=SHIPPED_PROFILES, cwd=cwd, model=model, overrides=set)
    )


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
) -> RunResult[Any]:
    """Open a profile, do one task and close it, for code that has no event loop."""

    async def run() -> RunResult[Any]:
        async with open(profile, cwd=cwd, model=model, set=set) as harness:
            result: RunResult[Any] = await harness.run(
                task, tools=tools, limits=limits, output_type=output_type
            )
            return result

    return anyio.run(run)
