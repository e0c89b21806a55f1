"""Sends a span, a log record and three metrics with the OpenTelemetry SDK."""

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

resource = Resource({"service.name": "shop", "host.name": "web1"})

traces = TracerProvider(resource=resource)
traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
attributes = {"n": -3, "ok": False, "ids": [1.5, 2.5]}
span = traces.get_tracer("lib").start_span(
    "pay", kind=SpanKind.SERVER, attributes=attributes, start_time=10**18
)
span.add_event("retry", timestamp=10**18 + 5)
span.set_status(StatusCode.ERROR, "declined")
span.end(10**18 + 250)

logs = LoggerProvider(resource=resource)
logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter()))
logs.get_logger("lib").emit(
    timestamp=10**18,
    context=set_span_in_context(span),
    severity_number=SeverityNumber.WARN,
    severity_text="WARN",
    body={"said": ["é"]},
)

view = View(instrument_name="size", aggregation=ExponentialBucketHistogramAggregation(max_scale=0))
reader = PeriodicExportingMetricReader(OTLPMetricExporter())
metrics = MeterProvider([reader], resource, views=[view])
meter = metrics.get_meter("lib")
meter.create_up_down_counter("stock").add(-2, {"item": "x"})
meter.create_histogram("delay", "s", explicit_bucket_boundaries_advisory=[1, 2]).record(1.5)
meter.create_histogram("size").record(0.2)
metrics.shutdown()
