"""How a command ends."""

import os
import signal
import sys
from collections.abc import Awaitable, Callable

DONE, FAILED, USAGE, LIMIT, INTERRUPTED = 0, 1, 2, 3, 130

_USAGE_CODES = (
    "CANNOT_CONFINE",
    "NO_ADAPTER",
    "NO_FACTORY",
    "NO_PROVIDER",
    "EMPTY_TASK",
    "SESSION_NOT_FOUND",
    "WORKSPACE_GONE",
)


def exit_code_for(error_code: str) -> int:
    """For an error outside a turn: whether the command line or the profile is at fault."""
    misused = error_code in _USAGE_CODES or error_code.startswith(("INVALID_", "DUPLICATE_"))
    return USAGE if misused else FAILED


def run_until_signal(main: Callable[[], Awaitable[int]]) -> int:
    """Run `main`. A signal cancels it and lets it unwind; a second Ctrl-C does not wait."""
    import anyio

    from dsh_kernel import task_group

    if sys.platform == "win32":  # asyncio itself turns Ctrl-C into a cancellation there.
        return anyio.run(main)
    received: list[int] = []

    async def supervised() -> int:
        work = anyio.CancelScope()
        # Under nohup a hang-up is meant to be ignored.
        hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:

            async def watch() -> None:
                async for number in signals:
                    if received and number == signal.SIGINT:
                        os._exit(INTERRUPTED)
                    received.append(number)
                    work.cancel()

            async with task_group() as tasks:
                tasks.start_soon(watch)
                with work:
                    return await main()
        return 128 + received[0]

    return anyio.run(supervised)
