"""A `with` block that says so if nobody enters it."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any, ParamSpec

from typing_extensions import override

P = ParamSpec("P")


def registration(
    function: Callable[P, Iterator[None]],
) -> Callable[P, AbstractContextManager[None]]:
    """Like `contextmanager`, but a forgotten `with` is logged: it would leave a guard out."""
    make = contextmanager(function)

    @wraps(function)
    def register(*args: P.args, **kwargs: P.kwargs) -> AbstractContextManager[None]:
        return _Registration(make(*args, **kwargs))

    return register


class _Registration(AbstractContextManager[None]):
    def __init__(self, block: AbstractContextManager[None]) -> None:
        self._block = block
        self._entered = False

    @override
    def __enter__(self) -> None:
        self._entered = True
        self._block.__enter__()

    @override
    def __exit__(self, *details: Any) -> bool | None:
        return self._block.__exit__(*details)

    def __del__(self) -> None:
        if not self._entered:
            dropped = traceback.extract_stack(limit=2)[0]
            logging.getLogger("dsh").warning(
                "%s:%s: `%s` has no effect. Put it in a `with` block around the `yield`.",
                *(dropped.filename, dropped.lineno, dropped.line),
            )
