# One Collector for all three signals: traces go to Jaeger, logs to a file, and metrics are scraped.
extensions:
  health_check:
    endpoint: 0.0.0.0:13133

receivers:
  otlp:
    protocols:
      # Every interface of the container. Compose publishes the ports on 127.0.0.1 only.
      grpc:
        endpoint: 0.0.0.0:4317
        # Other SDKs batch by count, so captured content can take them past the default of 4.
        max_recv_msg_size_mib: 32
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

  # A Jaeger search needs a service, and the links in jaeger-ui.json can read only a span's tags.
  transform/service_tag:
    error_mode: ignore
    trace_statements:
      - set(span.attributes["service.name"], resource.attributes["service.name"]) where span.attributes["request.id"] != nil

  # Jaeger's timeline shows a span's name and none of its attributes. These are the names that
  # RAILTRACE_SPAN_NAMES=verdict gives. A name that has its verdict already is left alone.
  transform/verdict_names:
    error_mode: ignore
    trace_statements:
      - conditions:
          - span.attributes["rail.verdict"] != nil and span.attributes["rail.verdict"] != "allow" and span.name == Concat(["guardrails.", span.attributes["rail.type"], " ", span.attributes["rail.name"]], "")
        statements:
          - set(span.cache["said"], span.attributes["rail.verdict"])
          - set(span.cache["said"], Concat(["would", span.attributes["rail.verdict"]], " ")) where span.attributes["rail.mode"] == "monitor" and IsMatch(span.attributes["rail.verdict"], "^(block|transform|ask)$")
          - 'set(span.name, Concat([span.name, span.cache["said"]], ": "))'
      - conditions:
          - span.name == "guardrails.approval" and span.attributes["guardrails.approval.decision"] != nil
        statements:
          - 'set(span.name, Concat([span.name, span.attributes["guardrails.approval.decision"]], ": "))'
      - conditions:
          - (span.name == "guardrails.request" or span.name == "guardrails.roundtrip") and span.attributes["guardrails.status"] != nil and span.attributes["guardrails.status"] != "passed"
        statements:
          - set(span.cache["said"], span.attributes["guardrails.status"])
          - set(span.cache["said"], Concat(["blocked by", span.attributes["guardrails.triggered_rail"]], " ")) where span.attributes["guardrails.triggered_rail"] != nil
          - set(span.cache["said"], Concat(["failed in", span.attributes["guardrails.triggered_rail"]], " ")) where span.attributes["guardrails.failed"] == true
          - 'set(span.name, Concat([span.name, span.cache["said"]], ": "))'

exporters:
  otlp_grpc/jaeger:
    endpoint: jaeger:4317
    tls:
      insecure: true
    retry_on_failure:
      enabled: true
      initial_interval: 1s
      max_elapsed_time: 5m
    sending_queue:
      sizer: bytes
      queue_size: 100000000
      # Below gRPC's limit of 4 MiB a message, however large the spans are.
      batch:
        sizer: bytes
        min_size: 250000
        max_size: 3000000
        flush_timeout: 200ms

  # OTLP JSON lines. Compose makes this the container's standard output, which Docker keeps and rotates.
  file/logs:
    path: ${env:LOGS_FILE:-/tmp/railtrace-logs.jsonl}
    append: true

  prometheus:
    endpoint: 0.0.0.0:8889

service:
  extensions: [health_check]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, transform/service_tag, transform/verdict_names]
      exporters: [otlp_grpc/jaeger]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [file/logs]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [prometheus]
