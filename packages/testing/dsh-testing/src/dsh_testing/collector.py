"""An OTLP/HTTP receiver on loopback. It decodes with OpenTelemetry's own protobuf classes.

It needs the extra `otlp`.
"""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from typing_extensions import override

__all__ = ["Collector", "ReceivedSpan"]


@dataclass(frozen=True)
class ReceivedSpan:
    name: str
    id: bytes
    parent_id: bytes
    """Empty for a root."""
    trace_id: bytes
    kind: str
    attributes: dict[str, Any]
    resource: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]]
    error: str | None
    """The status message, which may be empty, if the status is an error."""
    start: int
    end: int


class Collector:
    """A context manager. Give `url` to `[tracing] endpoint`."""

    def __init__(self) -> None:
        self.spans: list[ReceivedSpan] = []
        self.requests: list[tuple[dict[str, str], bytes]] = []
        """The headers, with names in lower case, and the body of each, accepted or not."""
        self.status: int | None = 200
        """What it answers. With `None` it never does."""
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                collector._receive(self)

            @override
            def log_message(self, format: str, *args: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def named(self, start: str) -> list[ReceivedSpan]:
        """The spans whose names start so, in the order in which they began."""
        return sorted((s for s in self.spans if s.name.startswith(start)), key=lambda s: s.start)

    def outline(self) -> list[str]:
        """Every name, indented under its parent. A span whose parent never came ends in ` ?`."""
        spans = self.named("")
        known = {(span.trace_id, span.id) for span in spans}

        def lines(span: ReceivedSpan, mark: str = "") -> Iterator[str]:
            yield span.name + mark
            for child in spans:
                if (child.trace_id, child.parent_id) == (span.trace_id, span.id):
                    yield from (f"  {line}" for line in lines(child))

        tops = (span for span in spans if (span.trace_id, span.parent_id) not in known)
        return [line for top in tops for line in lines(top, " ?" if top.parent_id else "")]

    def _receive(self, request: BaseHTTPRequestHandler) -> None:
        headers = {name.lower(): value for name, value in request.headers.items()}
        body, status = request.rfile.read(int(headers["content-length"])), self.status
        self.requests.append((headers, body))
        if status is None:
            self._closing.wait()
            return
        if request.path.partition("?")[0] != "/v1/traces":
            status = 404
        elif headers.get("content-type") != "application/x-protobuf":
            status = 415
        elif status == 200:
            self.spans += list(_decoded(body))
        request.send_response(status)
        request.send_header("Content-Length", "0")
        request.end_headers()


def _decoded(body: bytes) -> Iterator[ReceivedSpan]:
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield ReceivedSpan(
                span.name,
                span.span_id,
                span.parent_span_id,
                span.trace_id,
                Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
                _table(span.attributes),
                _table(group.resource.attributes),
                [(event.name, _table(event.attributes)) for event in span.events],
                span.status.message if span.status.code == Status.STATUS_CODE_ERROR else None,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
            )


def _table(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _plain(pair.value) for pair in pairs}


def _plain(value: AnyValue) -> object:
    if value.HasField("array_value"):
        return [_plain(each) for each in value.array_value.values]
    return getattr(value, value.WhichOneof("value") or "string_value")
