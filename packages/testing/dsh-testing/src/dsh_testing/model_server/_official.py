"""Holds a request to the types of its vendor's own SDK.

The types are walked here because pydantic would let too much through: it leaves an `Iterable`
unread, and the SDKs' models ignore unknown keys and have a catch-all for unknown parts.
"""

import importlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
)

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from dsh_testing.model_server._gpt import gpt_named
from dsh_testing.model_server._seen import Json, RefusedError, Seen, Wire

_CHAT = "openai.types.chat.completion_create_params:CompletionCreateParamsStreaming"
_MESSAGES = "anthropic.types.message_create_params:MessageCreateParamsStreaming"
_TYPES: dict[Wire, str] = {
    "deepseek": _MESSAGES,
    "anthropic": _MESSAGES,
    "openai": _CHAT,
    "responses": "openai.types.responses.response_create_params:ResponseCreateParamsStreaming",
    "gemini": _CHAT,
    "openrouter": "openrouter.components.chatrequest:ChatRequest",
    "mistral": "mistralai.client.models.chatcompletionstreamrequest:ChatCompletionStreamRequest",
    "groq": "groq.types.chat.completion_create_params:CompletionCreateParams",
    "ollama": _CHAT,
}
# What a vendor documents beyond those types. At "openai", that vendor is DeepSeek or its like.
_EXTENSIONS: dict[Wire, tuple[str, ...]] = {
    "deepseek": ("thinking", "temperature", "top_p"),
    "openai": ("thinking", "messages.reasoning_content"),
    "gemini": ("extra_body", "messages.tool_calls.extra_content"),
    "groq": ("stream_options",),
    "ollama": ("reasoning", "messages.reasoning"),
}
# These let an SDK read what is newer than itself. They describe no request.
_CATCH_ALLS = ("Unknown", "Unrecognized", "Unset")
_SCALARS: dict[object, tuple[type, ...]] = {
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
    type(None): (type(None),),
}
_TAGS = (("type",), ("role",))
_IMPORTING = threading.Lock()

_Path = tuple[str | int, ...]


class _Problem(NamedTuple):
    path: _Path
    words: str


def check_official(seen: Seen) -> None:
    is_openais_own = seen.wire == "openai" and gpt_named(seen.model)
    extensions = () if is_openais_own else _EXTENSIONS.get(seen.wire, ())
    with _IMPORTING:  # Two threads that enter one package at different modules can deadlock.
        kind = _request_type(_TYPES[seen.wire])
    if problem := _Walk(extensions).check(seen.body, kind, ()):
        where = ".".join(map(str, problem.path))
        raise RefusedError(f"the official SDK's types refuse {where}: {problem.words}")


@cache
def _request_type(name: str) -> Any:
    module, attribute = name.split(":")
    return getattr(importlib.import_module(module), attribute)


@cache
def _fields(kind: Any) -> dict[str, tuple[Any, bool]]:
    """The type of each key, and whether it is required."""
    if not is_typeddict(kind):
        fields = kind.model_fields.items()
        return {each.alias or name: (each.annotation, each.is_required()) for name, each in fields}
    hints = get_type_hints(kind, include_extras=True)
    # `__required_keys__` does not see a `Required` in a postponed annotation.
    marks: dict[str, object] = {name: get_origin(hint) for name, hint in hints.items()}
    return {
        name: (hint, marks[name] is Required or name in kind.__required_keys__)
        for name, hint in hints.items()
    }


def _choices(kind: Any) -> list[Any]:
    """The plain types behind any aliases, annotations and unions."""
    origin = get_origin(kind)
    if origin in (Annotated, Required, NotRequired):
        return _choices(get_args(kind)[0])
    if origin in (Union, UnionType):
        return [choice for member in get_args(kind) for choice in _choices(member)]
    if hasattr(origin or kind, "__value__"):
        value = (origin or kind).__value__
        return _choices(value[get_args(kind)] if origin else value)
    return [] if isinstance(kind, type) and kind.__name__.startswith(_CATCH_ALLS) else [kind]


class _Walk(NamedTuple):
    extensions: tuple[str, ...]

    def check(self, value: Any, kind: Any, path: _Path) -> _Problem | None:
        problems = []
        for choice in _choices(kind):
            if not (problem := self._check_one(value, choice, path)):
                return None
            problems.append(problem)
        # The choice that was meant is the one that got past its tag, and then furthest.
        return max(problems, key=lambda p: (p.path[-1:] not in _TAGS, len(p.path)))

    def _check_one(self, value: Any, kind: Any, path: _Path) -> _Problem | None:
        origin, arguments = get_origin(kind), get_args(kind)
        wrong = _Problem(path, "this value is not allowed")
        if kind in (Any, object):
            return None
        if kind in _SCALARS:
            return None if type(value) in _SCALARS[kind] else wrong
        if origin is Literal:
            return None if (type(value), value) in [(type(a), a) for a in arguments] else wrong
        if origin in (list, Iterable, Sequence):
            is_list = isinstance(value, list)
            return self._check_each(enumerate(value), arguments[0], path) if is_list else wrong
        if not isinstance(value, dict):
            return wrong
        if origin in (dict, Mapping):
            return self._check_each(value.items(), arguments[1], path)
        if is_typeddict(kind) or (isinstance(kind, type) and issubclass(kind, BaseModel)):
            return self._check_object(value, _fields(kind), path)
        return wrong

    def _check_each(
        self, members: Iterable[tuple[str | int, Any]], kind: Any, path: _Path
    ) -> _Problem | None:
        problems = (self.check(member, kind, (*path, key)) for key, member in members)
        return next(filter(None, problems), None)

    def _check_object(
        self, value: Json, fields: dict[str, tuple[Any, bool]], path: _Path
    ) -> _Problem | None:
        names = [step for step in path if isinstance(step, str)]
        missing = [key for key, (_, required) in fields.items() if required and key not in value]
        if tags := [key for key in missing if (key,) in _TAGS]:
            return _Problem((*path, tags[0]), "this key is required")
        for key in sorted(value, key=lambda key: (key,) not in _TAGS):
            if ".".join([*names, key]) in self.extensions:
                continue
            if key not in fields:
                return _Problem((*path, key), "this key is unknown")
            if problem := self.check(value[key], fields[key][0], (*path, key)):
                return problem
        return _Problem((*path, missing[0]), "this key is required") if missing else None
