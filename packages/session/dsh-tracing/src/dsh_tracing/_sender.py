"""Posts finished spans to the collector, in a task that no turn ever waits for."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager

import anyio
from anyio import to_thread
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from typing_extensions import override

from dsh_http import Client, HttpError, Wording
from dsh_kernel import DshError, reveal
from dsh_secrets import url_secrets
from dsh_tracing._config import TracingConfig

MAX_WAITING = 2048
_BATCH = 64
_GATHER_SECONDS, _REQUEST_SECONDS, _LONGEST_REST_SECONDS = 0.2, 10.0, 30.0
_WORTH_REPEATING = (429, 502, 503, 504)


class Sender(SpanProcessor):
    def __init__(self, config: TracingConfig, client: Client, warn: Callable[[str], None]) -> None:
        self._url, self._client, self._warn = config.url, client, warn
        self._headers = {
            name.lower(): reveal(each).strip() for name, each in config.headers.items()
        }
        if not all(text.isascii() and text.isprintable() for text in self._headers.values()):
            message = "A header holds a line break or a character outside ASCII. Copy it again."
            raise DshError("INVALID_CREDENTIAL", message)
        secrets = (*self._headers.values(), *url_secrets(config.endpoint))
        self._wording = Wording(self._url.netloc, "the endpoint under [tracing]", secrets)
        self._headers["content-type"] = "application/x-protobuf"
        self._waiting: deque[ReadableSpan] = deque()
        self._woken, self._closing = anyio.Event(), anyio.Event()
        self._has_warned = False
        self.unsent = 0
        """Spans that the collector has not accepted, whether they still wait or were dropped."""

    @override
    def on_end(self, span: ReadableSpan) -> None:
        self.unsent += 1
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(span)
            self._woken.set()

    def close(self) -> None:
        self._closing.set()
        self._woken.set()

    async def run(self) -> None:
        rest = _GATHER_SECONDS
        while self._waiting or not self._closing.is_set():
            await self._woken.wait()
            with anyio.move_on_after(rest):
                await self._closing.wait()
            if await self._send_all():
                self._woken, rest = anyio.Event(), _GATHER_SECONDS
            elif self._closing.is_set():
                return
            else:
                rest = min(max(2 * rest, 1.0), _LONGEST_REST_SECONDS)

    async def _send_all(self) -> bool:
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(_BATCH, len(self._waiting)))]
            if not await self._settled(batch):
                self._waiting.extendleft(reversed(batch))
                return False
        return True

    async def _settled(self, batch: Sequence[ReadableSpan]) -> bool:
        """False if it is worth sending again."""
        try:
            body = await to_thread.run_sync(lambda: encode_spans(batch).SerializeToString())
            with anyio.fail_after(_REQUEST_SECONDS):
                async with self._client.send(self._url, self._headers, body, self._wording) as sent:
                    status = sent.status
        except TimeoutError:
            self._report(f"{self._url.netloc} does not answer.")
            return False
        except HttpError as error:
            self._report(str(error))
            return False
        except Exception as error:  # A plugin that crashes stops every tool.
            self._report(f"They cannot be sent: {type(error).__name__}.")
            return True
        if 200 <= status < 300:
            self.unsent -= len(batch)
        else:
            self._report(f"{self._url.netloc} answers HTTP {status}. Check [tracing].")
        return status not in _WORTH_REPEATING

    def _report(self, why: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._warn(f"Spans are not reaching the collector. {why}")


@asynccontextmanager
async def sending(config: TracingConfig, warn: Callable[[str], None]) -> AsyncIterator[Sender]:
    async with aclosing(Client(_REQUEST_SECONDS)) as client:
        sender = Sender(config, client, warn)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(sender.run)
            yield sender
            sender.close()
            tasks.cancel_scope.deadline = anyio.current_time() + config.exit_timeout
    if sender.unsent:
        warn(f"The collector did not accept {sender.unsent:,} of this run's spans.")
