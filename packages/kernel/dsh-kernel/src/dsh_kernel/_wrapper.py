"""A service that passes on to another of its kind whatever it does not do itself."""

import copy
import inspect
from functools import cache
from typing import Any, Generic, Self, TypeVar

from typing_extensions import override

from dsh_kernel._service import Layered, Service

S = TypeVar("S", bound=Service)


class Wrapper(Generic[S]):
    """Subclass `Wrapper[FileSystem]`, override some methods, and call `super()` or `self.inner`.

    A method that the definition builds on others, as `Shell.run` is built on `launch`, runs on
    the wrapper. So an override of an abstract method sees every call that leads to it.
    """

    def __init__(self, inner: S) -> None:
        self.inner = inner

    def __class_getitem__(cls, key: Any) -> Any:
        return _base_for(key) if isinstance(key, type) and issubclass(key, Service) else cls

    @override
    def __init_subclass__(cls) -> None:
        # A misspelt override would leave the call unguarded without a word.
        super().__init_subclass__()
        for name, member in vars(cls).items():
            if inspect.isfunction(member) and not name.startswith("_"):
                _check_override(cls, name, member)

    def __getattr__(self, name: str) -> Any:
        if name == "inner" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    def _layer(self) -> Self:
        """Agents use a layer of the service, which must be wrapped as well."""
        layer = copy.copy(self)
        assert isinstance(self.inner, Layered)
        layer.inner = self.inner.layer()
        return layer


class _Forwarded:
    def __init__(self, name: str, default: object) -> None:
        self._name = name
        self._default = default

    def __get__(self, wrapper: Wrapper[Any] | None, owner: type) -> Any:
        if wrapper is None:
            return self
        if inspect.isfunction(self._default) and self._is_inherited_by(wrapper.inner):
            return self._default.__get__(wrapper, owner)
        return getattr(wrapper.inner, self._name)

    def _is_inherited_by(self, service: Any) -> bool:
        member = inspect.getattr_static(service, self._name)
        if isinstance(member, _Forwarded):
            return self._is_inherited_by(service.inner)
        return member is self._default


def _check_override(wrapper: type, name: str, method: object) -> None:
    originals = [vars(base)[name] for base in wrapper.__mro__[1:] if name in vars(base)]
    if not originals:
        raise TypeError(
            f"{wrapper.__name__}.{name} overrides nothing in the service that it wraps. "
            "Correct its name, or begin it with an underscore."
        )
    if inspect.isasyncgenfunction(method):
        raise TypeError(f"{wrapper.__name__}.{name} yields, so it needs @asynccontextmanager.")
    if inspect.iscoroutinefunction(method) and not inspect.iscoroutinefunction(originals[-1]):
        raise TypeError(f"{wrapper.__name__}.{name} cannot be async: its callers do not await it.")


@cache
def _base_for(key: type[Service]) -> type:
    members = {name: each for base in reversed(key.__mro__) for name, each in vars(base).items()}
    namespace: dict[str, object] = {
        name: _Forwarded(name, member)
        for name, member in members.items()
        if not name.startswith(("__", "_abc_"))
    }
    if issubclass(key, Layered):
        namespace["layer"] = Wrapper._layer
    return type(f"{key.__name__}Wrapper", (Wrapper, key), namespace)
