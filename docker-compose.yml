# docker compose up -d
# OTLP goes to localhost:4317 (gRPC) or localhost:4318 (HTTP). Jaeger is at http://localhost:16686,
# metrics are at http://localhost:8889/metrics, and verdict events in `docker compose logs collector`.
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
    environment:
      GOMEMLIMIT: 400MiB
      LOGS_FILE: /dev/stdout
    logging:
      driver: local
      options:
        max-size: 100m
        max-file: "10"
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
      - 127.0.0.1:8889:8889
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

  # docker compose --profile store up -d
  # The store for replicas, at redis://localhost:6379. When it is full, it forgets what was used least recently.
  valkey:
    image: valkey/valkey:9.1.0
    profiles: [store]
    command: [--maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    ports:
      - 127.0.0.1:6379:6379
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
    depends_on: [collector, sampler-1, sampler-2]

  sampler-1: &sampler
    <<: *collector
    profiles: [two-tier, clickhouse]
    command: [--config=/etc/railtrace/gateway.yaml, --config=/etc/railtrace/sampler.yaml]
    depends_on: [jaeger]

  sampler-2: *sampler

  # CLICKHOUSE_PASSWORD=… docker compose --profile clickhouse up -d
  # OTLP goes to localhost:6317 (gRPC) or localhost:6318 (HTTP). ClickHouse keeps every span, and Jaeger gets a sample.
  archiver:
    <<: *collector
    profiles: [clickhouse]
    command: [--config=/etc/railtrace/router.yaml, --config=/etc/railtrace/clickhouse.yaml]
    environment:
      GOMEMLIMIT: 400MiB
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:-}
    ports:
      - 127.0.0.1:6317:4317
      - 127.0.0.1:6318:4318
    depends_on: [collector, sampler-1, sampler-2, clickhouse]

  clickhouse:
    image: clickhouse/clickhouse-server:26.7.2
    profiles: [clickhouse]
    # Compose would ask for a required variable in every profile. With no password, the image takes no connection.
    entrypoint: [sh, -c, ': "$${CLICKHOUSE_PASSWORD:?choose one}" && exec /entrypoint.sh']
    environment:
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:-}
    volumes:
      - ./collector/clickhouse.sql:/docker-entrypoint-initdb.d/railtrace.sql:ro
      - clickhouse:/var/lib/clickhouse
    ports:
      - 127.0.0.1:8123:8123
    ulimits:
      nofile: 262144
    restart: unless-stopped

volumes:
  clickhouse:
