"""Settings of the whole process, which the command may choose and a library must not."""

import gc
import io
import sys
from types import ModuleType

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
    """They would see every setting and message, and looking for them slows each launch by 6%.

    PYDANTIC_DISABLE_PLUGINS saves none of that time, and the agent's commands would inherit it.
    """
    loader = ModuleType("pydantic.plugin._loader")
    vars(loader)["get_plugins"] = tuple
    sys.modules.setdefault(loader.__name__, loader)
