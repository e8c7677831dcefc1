# Merged over router.yaml: also writes every span to ClickHouse, before the samplers get it.
exporters:
  clickhouse:
    endpoint: http://clickhouse:8123
    username: ${env:CLICKHOUSE_USER:-default}
    password: ${env:CLICKHOUSE_PASSWORD}
    # clickhouse.sql has the tables, and their retention.
    create_schema: false
    # The two containers share a host.
    compress: none
    timeout: 30s
    retry_on_failure:
      initial_interval: 1s
      # Until the queue is full. The router then refuses spans, and the applications send them again.
      max_elapsed_time: 0s
    sending_queue:
      sizer: items
      queue_size: 100000
      # ClickHouse wants few and large inserts.
      batch:
        min_size: 10000
        flush_timeout: 2s

service:
  pipelines:
    traces:
      exporters: [clickhouse, load_balancing]
