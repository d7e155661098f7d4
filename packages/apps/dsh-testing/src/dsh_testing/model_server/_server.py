"""Decides what each request gets."""

import os
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Self

import anyio
from pydantic_core import from_json

from dsh_llm import Usage
from dsh_testing.model_server import _chat, _messages, _rules
from dsh_testing.model_server._http import Listener
from dsh_testing.model_server._seen import RefusedError, Seen, Wire, require
from dsh_testing.model_server._steps import Answer, Raw, Script, encode_event, http_error, say

_WIRES: dict[str, Wire] = {
    "/deepseek/v1/messages": "deepseek",
    "/anthropic/v1/messages": "anthropic",
    "/openai/v1/chat/completions": "openai",
}


class ModelServer:
    """Plays `script`: a list with one step for each request, or a function of the request.

    `window` is in tokens of four bytes. `key=None` lets anyone in. Chat Completions demands past
    reasoning from models named `deepseek…`, as DeepSeek's Messages wire does from all.
    Models named `…-pro` or `…-blind` refuse images.
    An exception in the script, such as a failed assertion, is raised when the block ends.
    """

    def __init__(
        self,
        script: Script,
        *,
        key: str | None = "sk-scripted-0123456789",
        window: int | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.key = key
        self.requests: list[Seen] = []
        """Those that were accepted. Each used one step."""
        self.refusals: list[str] = []
        """Why the others were not."""
        self._script = script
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
        """The variables that point all three adapters here."""
        keys = {f"{wire.upper()}_API_KEY": self.key for wire in _WIRES.values() if self.key}
        return keys | {
            "DEEPSEEK_BASE_URL": f"{self.url}/deepseek",
            "ANTHROPIC_BASE_URL": f"{self.url}/anthropic",
            "OPENAI_BASE_URL": f"{self.url}/openai/v1",
        }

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

    def _respond(self, path: str, headers: Mapping[str, str], raw: bytes, port: int) -> Raw:
        try:
            seen = self._accept(path, headers, raw, port)
        except RefusedError as refusal:
            self.refusals.append(str(refusal))
            return http_error(refusal.status, str(refusal))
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
        if not (wire := _WIRES.get(path)):
            raise RefusedError(f"nothing is served at {path}", 404)
        self._check_headers(wire, headers)
        try:
            body = from_json(raw, allow_inf_nan=False)
            require(body.get("stream") is True, "this server only streams")
            system, messages, tools = (
                _chat.read(body) if wire == "openai" else _messages.read(body, wire)
            )
            seen = Seen(
                wire, body["model"], system, (*messages,), (*tools,), body, raw, headers, port
            )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise RefusedError(f"malformed request: {error!r}") from error
        _rules.check_tools(seen)
        _rules.check_pairs(seen)
        thinks = wire == "deepseek" or (wire == "openai" and seen.model.startswith("deepseek"))
        if thinks and body.get("thinking") != {"type": "disabled"}:
            _rules.check_reasoning(seen, self._reasoning[wire, seen.model])
        is_blind = seen.model.endswith(("-pro", "-blind"))
        require(not (is_blind and "<image image/" in seen.text), "this model takes no image input")
        if self._window:
            _rules.check_window(seen, self._window)
        return seen

    def _check_headers(self, wire: Wire, headers: Mapping[str, str]) -> None:
        name, prefix = ("authorization", "Bearer ") if wire == "openai" else ("x-api-key", "")
        if self.key and headers.get(name) != prefix + self.key:
            # Some vendors do repeat the key, and a client must not pass that on.
            raise RefusedError(f"Incorrect API key provided: {headers.get(name)}", 401)
        require(wire == "openai" or "anthropic-version" in headers, "anthropic-version is required")
        require(headers.get("content-type") == "application/json", "the body must be JSON")

    def _write(self, answer: Answer, seen: Seen) -> Raw:
        ids = [f"call_{os.urandom(6).hex()}" for _ in answer.calls]
        self._reasoning[seen.wire, seen.model].update(dict.fromkeys(ids, answer.reasoning))
        written = len(answer.text + answer.reasoning) + sum(len(text) for _, text in answer.calls)
        usage = answer.usage or Usage(
            input_tokens=len(seen.raw) // 4, output_tokens=written // 4 + 1
        )
        if seen.wire == "openai":
            wanted = seen.body.get("stream_options", {}).get("include_usage")
            content, ending = _chat.write(answer, ids, usage if wanted else None)
        else:
            content, ending = _messages.write(answer, ids, usage, seen.wire, seen.model)
        fault = answer.fault
        if fault and fault.after is None:
            fault = fault._replace(after=len(content))
        pieces = [encode_event(event) for event in content + ending]
        return Raw(pieces, fault=fault)
