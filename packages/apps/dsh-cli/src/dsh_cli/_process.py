"""Settings of the whole process, which the command may choose and a library must not."""

import gc
import io
import os
import sys
from typing import TextIO

_OBJECTS_OF_A_LAUNCH = 110_000
"""A little over what `default` makes. The rest of the margin fills with the steps' garbage."""


def prepare_process() -> None:
    _fill_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    _put_off_the_first_collection()
    _load_no_pydantic_plugins()


def discard(stream: TextIO) -> None:
    """Send a broken stream to the null device, so that nothing more fails on it."""
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), stream.fileno())


def settle_streams() -> None:
    """If its own last flush fails, Python prints an exception and exits with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            discard(stream)


def _fill_closed_streams() -> None:
    """Or the next file to be opened, such as a log, would get what is meant for the stream."""
    # In this order, each gets its own number, as that is the lowest one free.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            os.set_inheritable(null := os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, os.fdopen(null, mode, encoding="utf-8", closefd=False))


def _put_off_the_first_collection() -> None:
    """Launch makes many lasting objects and little garbage, so collecting then is wasted."""
    usual = gc.get_threshold()

    def back_to_usual(phase: str, _: object) -> None:
        if phase == "stop":
            gc.callbacks.remove(back_to_usual)
            gc.freeze()
            gc.set_threshold(*usual)

    gc.set_threshold(_OBJECTS_OF_A_LAUNCH)
    gc.callbacks.append(back_to_usual)


def _load_no_pydantic_plugins() -> None:
    """They would see every setting and message. The agent's commands do not inherit this."""
    if "PYDANTIC_DISABLE_PLUGINS" not in os.environ:
        os.environ.update(PYDANTIC_DISABLE_PLUGINS="1", DSH_OWN_VARIABLE="PYDANTIC_DISABLE_PLUGINS")
