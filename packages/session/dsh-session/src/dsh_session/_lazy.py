"""A list whose items are made when they are read."""

import operator
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeVar, overload

from typing_extensions import override

T = TypeVar("T")

_LONGEST_COPY = 2000


class LazySequence(Sequence[T]):
    """It equals a list of the same items. A short slice is a list, and a long one is a view."""

    @abstractmethod
    def item(self, index: int) -> T:
        """`index` is in range, and not negative."""

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    @override
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self.item(chosen)
        return _View(self, chosen) if len(chosen) > _LONGEST_COPY else [*map(self.item, chosen)]

    @override
    def __iter__(self) -> Iterator[T]:
        index = 0
        while index < len(self):  # As with a list, what is added meanwhile comes too.
            yield self.item(index)
            index += 1

    @override
    def __reversed__(self) -> Iterator[T]:
        return map(self.item, reversed(range(len(self))))

    @override
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | LazySequence):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __add__(self, other: "list[T] | LazySequence[T]") -> list[T]:
        return [*self, *other] if isinstance(other, list | LazySequence) else NotImplemented

    def __radd__(self, other: list[T]) -> list[T]:
        """Python calls this for `a_list += self` too, which therefore makes a new list."""
        return [*other, *self] if isinstance(other, list) else NotImplemented

    def copy(self) -> list[T]:
        return [*self]

    @override
    def __reduce__(self) -> tuple[type[list[T]], tuple[list[T]]]:
        """A copy or a pickle is a plain list."""
        return list, ([*self],)


class _View(LazySequence[T]):
    def __init__(self, whole: LazySequence[T], indexes: range) -> None:
        self._whole = whole
        self._indexes = indexes

    @override
    def __len__(self) -> int:
        return len(self._indexes)

    @override
    def item(self, index: int) -> T:
        return self._whole.item(self._indexes[index])
