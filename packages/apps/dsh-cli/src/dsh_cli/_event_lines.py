"""The session's events on stdout, for `dsh run --json`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from dsh_cli._process import discard
from dsh_kernel import DshError, Events
from dsh_session import SESSION_EVENT, Appended


@contextmanager
def printing_events(events: Events) -> Iterator[None]:
    """Once nobody reads them, the block stops as a command in a pipeline does, but in order."""
    failures: list[OSError] = []

    def write(appended: Appended) -> None:
        if appended.session.header.delegation_depth:
            return
        try:
            sys.stdout.buffer.write(appended.event.to_json() + b"\n")
            sys.stdout.buffer.flush()
        except OSError as error:
            discard(sys.stdout)
            failures.append(error)
            work.cancel()

    with anyio.CancelScope() as work, events.on(SESSION_EVENT, write):
        yield
    if failures:
        raise DshError(
            "OUTPUT_FAILED",
            f"The run was stopped, as its output cannot be written: {failures[0].strerror}. "
            "To go on with the session, pass --continue.",
        )
