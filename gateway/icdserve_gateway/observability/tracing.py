"""Export one OpenTelemetry span for each request, as the parent of Triton's spans."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator


class Trace:
    def __init__(self, span: Span) -> None:
        self._span = span
        context = span.get_span_context()
        self.id = f"{context.trace_id:032x}"
        self.traceparent = f"00-{self.id}-{context.span_id:016x}-01"

    def end_span(self, fields: Mapping[str, Any]) -> None:
        """End the span, with `fields` as its `icdserve.*` attributes."""
        self._span.set_attributes({f"icdserve.{name}": value for name, value in fields.items()})
        if fields["status"] != "OK":
            self._span.set_status(StatusCode.ERROR)
        self._span.end()


class Tracer:
    """Exports spans to the OTLP/HTTP `url`, sampling the fraction `ratio` of new traces."""

    def __init__(self, url: str, ratio: float) -> None:
        self._provider = TracerProvider(
            ParentBasedTraceIdRatio(ratio),
            Resource.create({"service.name": "icdserve"}),
            shutdown_on_exit=False,
        )
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=2)))
        self._tracer = self._provider.get_tracer("icdserve")

    def start_trace(self, name: str, headers: Mapping[str, str]) -> Trace | None:
        """Start the span `name` under the traceparent in `headers`; None if it is not sampled."""
        # tracestate and baggage are dropped: they are free text, and could hold patient data.
        carrier = {"traceparent": headers.get("traceparent", "")}
        parent = TraceContextTextMapPropagator().extract(carrier)
        span = self._tracer.start_span(name, parent, SpanKind.SERVER)
        return Trace(span) if span.is_recording() else None

    def close(self) -> None:
        self._provider.shutdown()
