"""Decides what each request gets."""

import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Self
from urllib.parse import unquote

import anyio
from pydantic_core import from_json

from dsh_testing.model_server import _refusals, _responses, _rules, _wires
from dsh_testing.model_server._http import Listener
from dsh_testing.model_server._metadata import OLLAMA_POSTS, Metadata
from dsh_testing.model_server._official import check_official
from dsh_testing.model_server._seen import RefusedError, Seen, Wire, require
from dsh_testing.model_server._steps import (
    Answer,
    Raw,
    Script,
    encode_event,
    http_error,
    raw_sse,
    say,
)


class ModelServer:
    """Plays `script`: a list with one step for each request, or a function of the request.

    `window` is in tokens of four bytes. `key=None` lets anyone in. Chat Completions demands past
    reasoning from models named `deepseek…`, as DeepSeek's Messages wire does from all.
    Models named `…-pro` or `…-blind` refuse images, and a real model's name brings its rules.
    `local` makes OpenAI's address tell its window as that program does. `official` also holds each
    request to the types of the vendor's SDK, which must be installed.
    An exception in the script, such as a failed assertion, is raised when the block ends.
    """

    def __init__(
        self,
        script: Script,
        *,
        key: str | None = "sk-scripted-0123456789",
        window: int | None = None,
        tls: ssl.SSLContext | None = None,
        local: _refusals.Local | None = None,
        official: bool = False,
    ) -> None:
        self.key = key
        self.requests: list[Seen] = []
        """Those that were accepted. Each used one step."""
        self.refusals: list[str] = []
        """Why the others were not."""
        self.truncated: list[Seen] = []
        """The requests that Ollama accepted although they were longer than `window`."""
        self.lookups: list[str] = []
        """The path of each request for metadata. These use no step and are never refusals."""
        self._script = script
        self._local = local
        self._official = official
        self._metadata = Metadata(window, local)
        self._window = window
        self._tls = tls
        self._lock = threading.Lock()
        self._errors: list[BaseException] = []
        self._reasoning: defaultdict[tuple[Wire, str], dict[str, str]] = defaultdict(dict)

    def __enter__(self) -> Self:
        self._listener = Listener(self._respond, self._tls)
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.stop()
        if self._errors:
            raise self._errors[0]

    @property
    def url(self) -> str:
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self._listener.server_address[1]}"

    @property
    def env(self) -> dict[str, str]:
        """The variables that point every vendor's adapter here."""
        keys = {f"{name}_API_KEY": self.key for name in _wires.BASES if self.key}
        return keys | {f"{name}_BASE_URL": self.url + base for name, base in _wires.BASES.items()}

    @property
    def stalled(self) -> int:
        """How many streams are paused with their client still connected."""
        return len(self._listener.stalled)

    def wait_for(self, condition: Callable[[], object], timeout: float = 60) -> None:
        """Block until, say, `lambda: server.stalled`. Raises `TimeoutError`."""
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{len(self.requests)} requests; refused: {self.refusals}")
            time.sleep(0.005)

    async def until(self, condition: Callable[[], object], timeout: float = 60) -> None:
        """`wait_for`, in an async test."""
        await anyio.to_thread.run_sync(self.wait_for, condition, timeout)

    def _respond(
        self, method: str, path: str, headers: Mapping[str, str], raw: bytes, port: int
    ) -> Raw:
        if method == "GET" or path in OLLAMA_POSTS:
            self.lookups.append(path := unquote(path.partition("?")[0]))
            if method == "GET":
                return self._metadata.get(path, headers, self.key)
            return self._metadata.post(path, raw)
        try:
            seen = self._accept(path, headers, raw, port)
        except RefusedError as refusal:
            self.refusals.append(str(refusal))
            is_too_long = refusal.fields.get("code") == _refusals.TOO_LONG
            if _wires.PATHS.get(path) == "responses" and is_too_long:
                # OpenAI finds this out only after it has begun to stream.
                seen = self._read(path, headers, raw, port)
                return raw_sse(*_responses.fail(_refusals.error_object(refusal), seen))
            return _refusals.refuse(_wires.PATHS.get(path, "anthropic"), refusal)
        except ImportError as error:  # An SDK that `official` needs.
            self._errors.append(error)
            return http_error(400, f"The server failed: {error!r}")
        return self._play(seen)

    def _play(self, seen: Seen) -> Raw:
        with self._lock:
            number = len(self.requests)
            self.requests.append(seen)
        if not callable(self._script) and number >= len(self._script):
            return http_error(400, f"The script has no step {number + 1}")
        try:
            step = self._script if callable(self._script) else self._script[number]
            while callable(step):
                step = step(seen)
            if isinstance(step, Raw):
                return step
            return self._write(say(step) if isinstance(step, str) else step, seen)
        except BaseException as error:  # pytest.fail raises one that is not an Exception
            self._errors.append(error)
            return http_error(400, f"The script failed: {error!r}")

    def _accept(self, path: str, headers: Mapping[str, str], raw: bytes, port: int) -> Seen:
        self._check(seen := self._read(path, headers, raw, port))
        return seen

    def _check_headers(self, wire: Wire, headers: Mapping[str, str]) -> None:
        _refusals.check_key(wire, headers, self.key)
        require(headers.get("content-type") == "application/json", "the body must be JSON")

    def _read(self, path: str, headers: Mapping[str, str], raw: bytes, port: int) -> Seen:
        if not (wire := _wires.PATHS.get(path)):
            raise RefusedError(f"nothing is served at {path}", 404)
        self._check_headers(wire, headers)
        try:
            body = from_json(raw, allow_inf_nan=False)
            require(body.get("stream") is True, "this server only streams")
            system, messages, tools = _wires.read(wire, body)
            return Seen(
                wire, body["model"], system, (*messages,), (*tools,), body, raw, headers, port
            )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise RefusedError(f"malformed request: {error!r}") from error

    def _check(self, seen: Seen) -> None:
        wire = seen.wire
        _rules.check_tools(seen)
        _rules.check_pairs(seen)
        thinks = wire == "deepseek" or (wire == "openai" and seen.model.startswith("deepseek"))
        if thinks and seen.body.get("thinking") != {"type": "disabled"}:
            _rules.check_reasoning(seen, self._reasoning[wire, seen.model])
        _rules.check_images(seen)
        if self._official:
            check_official(seen)
        if wire == "ollama":
            self._metadata.loaded.add(seen.model)
        if self._window and (tokens := len(seen.raw) // 4) > self._window:
            if wire != "ollama":
                speaker = self._local if self._local and wire == "openai" else wire
                raise _refusals.too_long(speaker, tokens, self._window)
            self.truncated.append(seen)

    def _write(self, answer: Answer, seen: Seen) -> Raw:
        ids = [_wires.new_call_id(seen.wire) for _ in answer.calls]
        self._reasoning[seen.wire, seen.model].update(dict.fromkeys(ids, answer.reasoning))
        content, ending = _wires.write(answer, ids, seen)
        fault = answer.fault
        if fault and fault.after is None:
            fault = fault._replace(after=len(content))
        pieces = [encode_event(event) for event in content + ending]
        return Raw(pieces, fault=fault)
