"""Settings of the whole process, which the command may choose and a library must not."""

import gc
import io
import os
import sys

_OBJECTS_OF_A_LAUNCH = 150_000


def prepare_process() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    _put_off_the_first_collection()
    _load_no_pydantic_plugins()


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
