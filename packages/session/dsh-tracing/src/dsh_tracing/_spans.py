"""The SDK's tracer, set up so that it neither reads nor changes what the process shares."""

import hashlib
import os
from collections.abc import Mapping
from importlib.metadata import version

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from typing_extensions import override

from dsh_tracing._config import TracingConfig

Attributes = Mapping[str, str | bool | int | float | list[str] | None]
"""`None` leaves one out."""


class _Ids(IdGenerator):
    """Those of the next span. `random` would repeat them in a program that seeds it."""

    digest = b""

    @override
    def generate_trace_id(self) -> int:
        return int.from_bytes(self.digest[:16])

    @override
    def generate_span_id(self) -> int:
        return int.from_bytes(self.digest[16:24])


class Spans:
    def __init__(self, config: TracingConfig, processor: SpanProcessor) -> None:
        self._ids, ours = _Ids(), version("dsh-tracing")
        provider = TracerProvider(
            ALWAYS_ON,
            Resource({**config.attributes, "service.name": config.service_name}),
            shutdown_on_exit=False,
            id_generator=self._ids,
            span_limits=SpanLimits(*[128] * 6, *[SpanLimits.UNSET] * 2),
        )
        provider.add_span_processor(processor)
        self._tracer = provider.get_tracer("dsh", ours)

    def start(
        self,
        operation: str,
        subject: str,
        parent: Span | None,
        attributes: Attributes,
        *,
        kind: SpanKind = SpanKind.INTERNAL,
        identity: str | None = None,
        time: int | None = None,
    ) -> Span:
        """The same `identity` gives the same ids, also in a later process."""
        self._ids.digest = hashlib.sha256(
            identity.encode() if identity else os.urandom(24)
        ).digest()
        # An empty context, since the embedding program's current span is not ours to join.
        context = set_span_in_context(parent, Context()) if parent else Context()
        span = self._tracer.start_span(f"{operation} {subject}", context, kind, start_time=time)
        add(span, {"gen_ai.operation.name": operation, **attributes})
        return span


def add(span: Span, attributes: Attributes) -> None:
    span.set_attributes({name: value for name, value in attributes.items() if value is not None})


def fail(span: Span, code: str, message: str | None = None) -> None:
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR, message)
