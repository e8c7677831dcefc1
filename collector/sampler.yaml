# The second of two tiers, merged over gateway.yaml. A trace is kept if any policy says so.
processors:
  tail_sampling:
    # Counted from a trace's first span, so it has to outlast the slowest generation.
    decision_wait: 60s
    num_traces: 20000
    # So that a span which comes after the decision follows a trace that was kept.
    decision_cache:
      sampled_cache_size: 100000
    policies:
      - name: rail-blocked-or-broke
        type: string_attribute
        string_attribute:
          key: rail.verdict
          values: [block, error, ask]
      - name: a-person-answered
        type: string_attribute
        string_attribute:
          key: guardrails.approval.decision
          values: [approved, denied]
      - name: request-failed
        type: string_attribute
        string_attribute:
          key: guardrails.status
          values: [error, rejected]
      # 26 of the 256 values of a hash's first byte: a tenth of the conversations, each with all its turns.
      - name: share-of-conversations
        type: ottl_condition
        ottl_condition:
          error_mode: ignore
          span:
            - span.attributes["gen_ai.conversation.id"] != nil and SHA256(span.attributes["gen_ai.conversation.id"]) < "1a"
      - name: share-of-traces-with-no-conversation
        type: and
        and:
          and_sub_policy:
            - name: no-conversation
              type: not
              not:
                not_sub_policy:
                  name: has-conversation
                  type: ottl_condition
                  ottl_condition:
                    span:
                      - span.attributes["gen_ai.conversation.id"] != nil
            - name: share
              type: probabilistic
              probabilistic:
                sampling_percentage: 10

exporters:
  # A sampler gets no metrics, so it keeps the gateway's port free.
  prometheus:
    endpoint: 127.0.0.1:0

service:
  pipelines:
    traces:
      processors: [memory_limiter, tail_sampling, transform/service_tag, transform/verdict_names]
