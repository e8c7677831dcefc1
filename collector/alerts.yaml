# Prometheus alert rules over railtrace's metrics. The thresholds are a start: tune them to your traffic.
groups:
  - name: railtrace
    rules:
      - alert: RailBroken
        expr: sum by (job, rail_name, rail_type, rail_mode) (increase(guardrails_rail_verdicts_total{rail_verdict="error"}[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.rail_type }} rail {{ $labels.rail_name }} is failing
          description: Unless it is a monitor or has onError allow, each failure refuses a request.

      # A configured rail has series from the start, so they vanish with it. A rail that ran on a quarter of the requests may also fall silent.
      - alert: RailStoppedRunning
        expr: |
          (
            sum by (job, guardrails_config, rail_name, rail_type) (increase(guardrails_rail_verdicts_total{rail_mode="enforce"}[1h])) > 0
            unless sum by (job, guardrails_config, rail_name, rail_type) (guardrails_rail_verdicts_total{rail_mode="enforce"})
            or
            sum by (job, guardrails_config, rail_name, rail_type) (increase(guardrails_rail_verdicts_total{rail_mode="enforce", rail_type=~"input|output"}[1h] offset 5m))
            > on (job, guardrails_config) group_left () sum by (job, guardrails_config) (increase(guardrails_requests_total[1h] offset 5m)) / 4
            unless sum by (job, guardrails_config, rail_name, rail_type) (increase(guardrails_rail_verdicts_total{rail_mode="enforce"}[5m])) > 0
          )
          and on (job, guardrails_config) sum by (job, guardrails_config) (increase(guardrails_requests_total{guardrails_status=~"passed|modified"}[5m])) >= 10
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.rail_type }} rail {{ $labels.rail_name }} has stopped running, and requests still pass
          description: railtrace report --require {{ $labels.rail_name }} lists the calls that it missed.

      # A provider says nothing of these three on a call that passes, so their share is of all the job's requests.
      - record: rail:block_share:10m
        expr: |
          sum by (job, rail_name, rail_type) (rate(guardrails_rail_verdicts_total{rail_name=~"refusal|content_filter|usage_policy", rail_mode="enforce", rail_verdict="block"}[10m]))
          / on (job) group_left () (sum by (job) (rate(guardrails_requests_total[10m])) > 0)
          or
          sum by (job, rail_name, rail_type) (rate(guardrails_rail_verdicts_total{rail_mode="enforce", rail_verdict="block"}[10m]))
          / (sum by (job, rail_name, rail_type) (rate(guardrails_rail_verdicts_total{rail_mode="enforce"}[10m])) > 0)

      - alert: RailBlockRateJumped
        expr: |
          rail:block_share:10m > 0.05
          and rail:block_share:10m > 3 * avg_over_time(rail:block_share:10m[1d] offset 30m)
          and sum by (job, rail_name, rail_type) (increase(guardrails_rail_verdicts_total{rail_mode="enforce", rail_verdict="block"}[10m])) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.rail_type }} rail {{ $labels.rail_name }} blocks {{ $value | humanizePercentage }} of requests
          description: That is more than three times its share of the last day.

      # A new rail has no last day to be compared with.
      - alert: RailBlocksMostRequests
        expr: |
          rail:block_share:10m > 0.5
          and sum by (job, rail_name, rail_type) (increase(guardrails_rail_verdicts_total{rail_mode="enforce", rail_verdict="block"}[10m])) >= 10
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.rail_type }} rail {{ $labels.rail_name }} blocks {{ $value | humanizePercentage }} of requests

      # The SDK's Prometheus exporter leaves the unit out of the name. OTLP ingestion adds it.
      - alert: RailSlow
        expr: |
          histogram_quantile(0.95, sum by (job, rail_name, rail_type, le) (
            rate(guardrails_rail_duration_bucket[5m]) or rate(guardrails_rail_duration_seconds_bucket[5m])
          )) > 2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One check in twenty of the {{ $labels.rail_type }} rail {{ $labels.rail_name }} takes {{ $value | humanizeDuration }} or more
