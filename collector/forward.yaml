# Merged over gateway.yaml: also sends all three signals to another OTLP backend.
exporters:
  otlp_http/forward:
    endpoint: ${env:FORWARD_OTLP_ENDPOINT}
    headers:
      - name: ${env:FORWARD_OTLP_HEADER_NAME:-authorization}
        value: ${env:FORWARD_OTLP_HEADER_VALUE:-${env:FORWARD_OTLP_AUTHORIZATION:-none}}
    retry_on_failure:
      enabled: true
      initial_interval: 1s
    sending_queue:
      sizer: bytes
      queue_size: 100000000
      # Some backends take no more than 1 MB in a request.
      batch:
        sizer: bytes
        min_size: 250000
        max_size: 1000000
        flush_timeout: 200ms

service:
  pipelines:
    traces:
      exporters: [otlp_grpc/jaeger, otlp_http/forward]
    logs:
      exporters: [file/logs, otlp_http/forward]
    metrics:
      exporters: [prometheus, otlp_http/forward]
