"""A harness in a task of its own, so that one task may open it and another close it."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import anyio
from anyio import to_thread

from dsh_approval import APPROVAL_REQUEST, Answer, ApprovalRequest
from dsh_kernel import Next, well_formed
from dsh_runtime import Blueprint, Harness, open_harness
from dsh_system_prompt import ASSEMBLE, Prompt

Approver = Callable[[ApprovalRequest], bool | Answer | Awaitable[bool | Answer]]
"""Only `True`, or an `Answer` that allows, is a yes. A plain function runs in a thread."""

_hosts: set[asyncio.Task[None]] = set()
"""The event loop keeps only weak references, and a harness may still be closing."""


@asynccontextmanager
async def host_harness(
    blueprint: Blueprint, instructions: str = "", approve: Approver | None = None
) -> AsyncIterator[Harness]:
    """Like `open_harness`, whose cancel scopes tie it to the task that enters it."""
    started: asyncio.Future[Harness] = asyncio.get_running_loop().create_future()
    life, closing = anyio.CancelScope(), anyio.Event()

    async def live() -> None:
        with life:
            async with open_harness(blueprint) as harness:
                scope = harness.scope
                if instructions:
                    scope.hold(scope.events.around(ASSEMBLE, partial(_instruct, instructions)))
                if approve:
                    scope.hold(scope.events.around(APPROVAL_REQUEST, partial(_ask, approve)))
                started.set_result(harness)
                await closing.wait()

    _hosts.add(host := asyncio.create_task(live(), name="dsh"))
    host.add_done_callback(_hosts.discard)
    try:
        await asyncio.wait((started, host), return_when=asyncio.FIRST_COMPLETED)
        if started.done():
            yield started.result()
    finally:
        closing.set()
        if not started.done():
            life.cancel()
        await _outcome_of(host)


async def _outcome_of(host: asyncio.Task[None]) -> None:
    """However the caller is cancelled, the harness ends in order before that goes on."""
    cancelled = None
    with anyio.CancelScope(shield=True):
        while not host.done():
            try:
                await asyncio.wait([host])
            except asyncio.CancelledError as error:  # asyncio's own passes through a shield.
                cancelled = error
    host.result()
    if cancelled:
        raise cancelled


async def _instruct(text: str, prompt: Prompt, rest: Next[Prompt, Prompt]) -> Prompt:
    """Not as a section, which a swap of the prompt's provider would drop."""
    return await rest(replace(prompt, system=f"{prompt.system}\n\n{well_formed(text)}"))


async def _ask(
    approve: Approver, request: ApprovalRequest, _: Next[ApprovalRequest, Answer]
) -> Answer:
    answer: object
    if inspect.iscoroutinefunction(approve):
        answer = approve(request)
    else:
        # A person may take long, so it must not use up the threads that file tools share.
        alone = anyio.CapacityLimiter(1)
        answer = await to_thread.run_sync(approve, request, abandon_on_cancel=True, limiter=alone)
    if inspect.isawaitable(answer):
        answer = await answer
    if isinstance(answer, bool):
        return Answer("allowed-once" if answer else "rejected")
    if not isinstance(answer, Answer):
        raise TypeError(f"approve must return True, False or an Answer, not {answer!r:.80}")
    return answer
