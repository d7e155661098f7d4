"""Settings of the whole process, which the command may choose and a library must not."""

import dataclasses
import gc
import io
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_OBJECTS_OF_A_LAUNCH = 150_000
# Nothing reads the signatures of these modules' dataclasses.
_NEVER_INTROSPECTED = ("dsh_", "anyio.", "annotated_types", "pydantic.", "h11.")


def prepare_process() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    _put_off_the_first_collection()
    _load_no_pydantic_plugins()
    if sys.version_info < (3, 13):
        _compile_dataclass_methods_when_called()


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


def _compile_dataclass_methods_when_called() -> None:
    """Before 3.13 each method is compiled apart: a sixth of a launch, and most never run."""
    compile_method: Callable[..., Callable[..., object]] = vars(dataclasses)["_create_fn"]

    def when_called(name: str, *source: Any, **namespaces: Any) -> Callable[..., object]:
        module = (namespaces.get("globals") or {}).get("__name__", "")
        if name == "__init__" and not module.startswith(_NEVER_INTROSPECTED):
            return compile_method(name, *source, **namespaces)
        compiled = None

        def method(*arguments: object, **named: object) -> object:
            nonlocal compiled
            compiled = compiled or compile_method(name, *source, **namespaces)
            return compiled(*arguments, **named)

        method.__name__ = name
        return method

    vars(dataclasses)["_create_fn"] = when_called
