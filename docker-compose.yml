# docker compose up -d
# OTLP goes to localhost:4317 (gRPC) or localhost:4318 (HTTP). Jaeger is at http://localhost:16686.
name: railtrace

# This image has no shell or HTTP client, so compose cannot check its health. It answers on port 13133.
x-collector: &collector
  image: otel/opentelemetry-collector-contrib:0.166.0
  volumes:
    - ./collector:/etc/railtrace:ro
  # The configurations' memory limiters take their share of this.
  mem_limit: 512m
  environment:
    GOMEMLIMIT: 400MiB
  restart: unless-stopped

services:
  collector:
    <<: *collector
    command: [--config=/etc/railtrace/gateway.yaml]
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
      - 127.0.0.1:13133:13133
    depends_on: [jaeger]

  jaeger:
    image: jaegertracing/jaeger:2.23.0
    command: [--config=/etc/railtrace/jaeger.yaml]
    volumes:
      - ./collector:/etc/railtrace:ro
    ports:
      - 127.0.0.1:16686:16686
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, http://127.0.0.1:16686/api/v3/services]
      interval: 10s
    restart: unless-stopped

  # docker compose --profile two-tier up -d
  # OTLP for tail sampling goes to localhost:5317 (gRPC) or localhost:5318 (HTTP).
  router:
    <<: *collector
    profiles: [two-tier]
    command: [--config=/etc/railtrace/router.yaml]
    ports:
      - 127.0.0.1:5317:4317
      - 127.0.0.1:5318:4318
    depends_on: [sampler-1, sampler-2]

  sampler-1: &sampler
    <<: *collector
    profiles: [two-tier]
    command: [--config=/etc/railtrace/gateway.yaml, --config=/etc/railtrace/sampler.yaml]
    depends_on: [jaeger]

  sampler-2: *sampler
