"""A released named tuple may gain fields without breaking the programs that unpack it."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=type[tuple[Any, ...]])


def unpacks_first(count: int) -> Callable[[T], T]:
    """Unpacking gives the first `count` fields. The later ones are read by name."""

    def replace(self: Any, **changes: object) -> Any:
        return type(self)(**self._asdict() | changes)

    # A named tuple copies itself by iterating, which would now lose the later fields.
    methods: dict[str, Callable[..., object]] = {
        "__iter__": lambda self: iter(self[:count]),
        "__getnewargs__": lambda self: self[:],
        "_asdict": lambda self: dict(zip(self._fields, self[:], strict=True)),
        "_replace": replace,
        "__replace__": replace,
    }

    def decorate(named_tuple: T) -> T:
        for name, method in methods.items():
            setattr(named_tuple, name, method)
        return named_tuple

    return decorate
