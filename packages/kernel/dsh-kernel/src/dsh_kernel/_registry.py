from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

from typing_extensions import override

from dsh_kernel._errors import DshError
from dsh_kernel._registration import registration

T = TypeVar("T")


class Registry(Mapping[str, T], Generic[T]):
    """Named entries that last as long as a `with` block, over those of a parent.

    The nearest name wins. A second entry of one name in one layer raises `duplicate_code`.
    """

    def __init__(self, duplicate_code: str, parent: "Registry[T] | None" = None) -> None:
        self._duplicate_code = duplicate_code
        self._parent = parent
        self._own: dict[str, T] = {}

    def layer(self) -> "Registry[T]":
        return Registry(self._duplicate_code, self)

    def flattened(self) -> dict[str, T]:
        return (self._parent.flattened() if self._parent is not None else {}) | self._own

    @registration
    def add(self, name: str, entry: T) -> Iterator[None]:
        if name in self._own:
            raise DshError(self._duplicate_code, f'"{name}" is already registered')
        self._own[name] = entry
        try:
            yield
        finally:
            del self._own[name]

    @override
    def __getitem__(self, name: str) -> T:
        if name in self._own or self._parent is None:
            return self._own[name]
        return self._parent[name]

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self.flattened())

    @override
    def __len__(self) -> int:
        return len(self.flattened())
