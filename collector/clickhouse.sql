-- What railtrace's commands need in ClickHouse. Run it in the database that the Collector writes to:
--   clickhouse-client --queries-file clickhouse.sql
-- It can be run again. On a table that has spans already, stop the Collector while it runs: the round trips are
-- filled from that table, and would miss what arrives meanwhile. Both tables keep 30 whole days.

-- The columns are those that the exporter inserts.
CREATE TABLE IF NOT EXISTS otel_traces (
  Timestamp DateTime64(9) CODEC(Delta, ZSTD),
  Duration UInt64 CODEC(T64, ZSTD),
  TraceId String CODEC(ZSTD),
  SpanId String CODEC(ZSTD),
  ParentSpanId String CODEC(ZSTD),
  TraceState String CODEC(ZSTD),
  ServiceName LowCardinality(String),
  ScopeName String CODEC(ZSTD),
  ScopeVersion String CODEC(ZSTD),
  SpanName LowCardinality(String) CODEC(ZSTD),
  SpanKind LowCardinality(String),
  StatusCode LowCardinality(String),
  StatusMessage String CODEC(ZSTD),
  SpanAttributes Map(LowCardinality(String), String) CODEC(ZSTD),
  ResourceAttributes Map(LowCardinality(String), String) CODEC(ZSTD),
  Events Nested(Timestamp DateTime64(9), Name LowCardinality(String), Attributes Map(LowCardinality(String), String)) CODEC(ZSTD),
  Links Nested(TraceId String, SpanId String, TraceState String, Attributes Map(LowCardinality(String), String)) CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(Timestamp)
-- The spans of a trace lie together, so its IDs are stored once and read at once.
ORDER BY (toDateTime(Timestamp), TraceId)
TTL toDate(Timestamp) + INTERVAL 31 DAY
SETTINGS ttl_only_drop_parts = 1, index_granularity = 2048;

ALTER TABLE otel_traces
  -- What `railtrace show` searches. With SpanAttributes['…'] here, a query would be rewritten, and miss the index.
  ADD COLUMN IF NOT EXISTS RailtraceIds Array(String)
    ALIAS arrayPushBack(mapValues(mapExtractKeyLike(SpanAttributes, '%.id')), TraceId),
  ADD INDEX IF NOT EXISTS railtrace_ids RailtraceIds TYPE bloom_filter(0.0001) GRANULARITY 1,
  -- Spans of one kind count alike: they differ only in IDs, times, labels and evidence.
  ADD COLUMN IF NOT EXISTS RailtraceKind UInt64 MATERIALIZED cityHash64(
    ServiceName,
    SpanName = 'guardrails.roundtrip',
    ParentSpanId = '',
    arraySort(arrayFilter((key) -> key IN (
      'gen_ai.conversation.id', 'gen_ai.tool.name', 'guardrails.rails.name', 'guardrails.unchecked', 'mcp.method.name',
      'rail.check_count', 'rail.earlier', 'rail.evidence.flows', 'rail.input_tokens', 'rail.message.index',
      'rail.window.index', 'user.id'
    ), mapKeys(SpanAttributes))),
    mapSort(mapFilter((key, _) -> key IN (
      'error.type', 'gen_ai.request.model', 'guardrails.approval.decision', 'guardrails.checked', 'guardrails.config',
      'guardrails.failed', 'guardrails.idle_rails', 'guardrails.model', 'guardrails.operation', 'guardrails.status',
      'guardrails.triggered_rail', 'rail.mode', 'rail.name', 'rail.stop', 'rail.type', 'rail.verdict', 'rail.version'
    ), SpanAttributes))
  ) CODEC(ZSTD);

-- For the spans that are there already. It runs in the background.
ALTER TABLE otel_traces MATERIALIZE INDEX railtrace_ids;

-- A row for each round trip, with no more than the commands count. Its spans may come in any order, and twice.
CREATE MATERIALIZED VIEW IF NOT EXISTS railtrace_round_trips (
  -- Questions and answers have rows of their own, since an answer can come days later.
  HasQuestion Bool,
  Hour DateTime('UTC') CODEC(ZSTD),
  Id String CODEC(ZSTD),
  -- In nanoseconds.
  Start SimpleAggregateFunction(min, Int64) CODEC(T64, ZSTD),
  Conversation SimpleAggregateFunction(max, String) CODEC(ZSTD),
  User SimpleAggregateFunction(max, String) CODEC(ZSTD),
  FirstKind AggregateFunction(argMin, UInt64, Int64) CODEC(ZSTD),
  FirstParent AggregateFunction(argMin, UInt64, Int64) CODEC(ZSTD),
  -- Each as `attribute=value`, with the time at which it was first seen.
  Slices SimpleAggregateFunction(minMap, Tuple(Array(String), Array(Int64))) CODEC(ZSTD),
  -- When its spans began, by which they are found in otel_traces.
  Seconds SimpleAggregateFunction(groupUniqArrayArray, Array(UInt32)) CODEC(ZSTD),
  -- These lists have an item for each span.
  Spans SimpleAggregateFunction(groupArrayArray, Array(UInt32)) CODEC(ZSTD),
  Kinds SimpleAggregateFunction(groupArrayArray, Array(UInt64)) CODEC(ZSTD),
  Micros SimpleAggregateFunction(groupArrayArray, Array(UInt64)) CODEC(T64, ZSTD),
  InputTokens SimpleAggregateFunction(groupArrayArray, Array(UInt32)) CODEC(ZSTD),
  OutputTokens SimpleAggregateFunction(groupArrayArray, Array(UInt32)) CODEC(ZSTD),
  -- The spans that say how it ended.
  Summaries SimpleAggregateFunction(groupUniqArrayArray, Array(UInt32)) CODEC(ZSTD),
  -- The spans whose meaning depends on their parent: blocks, rewrites and model calls.
  ChildKinds SimpleAggregateFunction(groupArrayArray, Array(UInt64)) CODEC(ZSTD),
  Parents SimpleAggregateFunction(groupArrayArray, Array(UInt32)) CODEC(ZSTD),
  -- The calls that its questions and answers are about.
  Asked SimpleAggregateFunction(groupArrayArray, Array(UInt64)) CODEC(ZSTD),
  AskedKinds SimpleAggregateFunction(groupArrayArray, Array(UInt64)) CODEC(ZSTD),
  -- Its answers, and its checks with flows.
  Calls SimpleAggregateFunction(groupUniqArrayArray, Array(Tuple(
    span UInt32, call String, said String, flows String, targets String, missing String
  ))) CODEC(ZSTD)
)
ENGINE = AggregatingMergeTree
PARTITION BY toDate(Hour)
ORDER BY (HasQuestion, Hour, Id)
TTL toDate(Hour) + INTERVAL 31 DAY
SETTINGS ttl_only_drop_parts = 1
POPULATE AS
WITH
  SpanAttributes AS own,
  toUnixTimestamp64Nano(Timestamp) AS nanos,
  xxHash32(SpanId) AS span,
  concat(own['rail.verdict'], own['guardrails.approval.decision']) AS said,
  mapContains(own, 'guardrails.status') OR SpanName = 'guardrails.roundtrip' AS isSummary,
  own['rail.stop'] = 'true' OR said = 'transform' OR (said = '' AND NOT isSummary) AS isChild,
  mapFilter((key, _) -> key = 'user.id' OR startsWith(key, 'guardrails.label.'), own) AS slices
SELECT
  said IN ('ask', 'approved', 'denied') AS HasQuestion,
  toStartOfHour(Timestamp, 'UTC') AS Hour,
  own['guardrails.roundtrip.id'] AS Id,
  min(nanos) AS Start,
  max(own['gen_ai.conversation.id']) AS Conversation,
  max(own['user.id']) AS User,
  argMinState(RailtraceKind, nanos) AS FirstKind,
  argMinState(if(isSummary, 0, xxHash64(ParentSpanId)), nanos) AS FirstParent,
  minMap(
    arrayMap((key, value) -> concat(key, '=', value), mapKeys(slices), mapValues(slices)),
    arrayWithConstant(length(slices), nanos)
  ) AS Slices,
  groupUniqArray(toUnixTimestamp(Timestamp)) AS Seconds,
  groupArray(span) AS Spans,
  groupArray(RailtraceKind) AS Kinds,
  groupArray(intDiv(Duration + 500, 1000)) AS Micros,
  groupArray(toUInt32OrZero(own['rail.input_tokens'])) AS InputTokens,
  groupArray(toUInt32OrZero(own['rail.output_tokens'])) AS OutputTokens,
  groupUniqArrayIf(span, isSummary) AS Summaries,
  groupArrayIf(RailtraceKind, isChild) AS ChildKinds,
  groupArrayIf(xxHash32(ParentSpanId), isChild) AS Parents,
  groupArrayIf(xxHash64(own['gen_ai.tool.call.id']), HasQuestion) AS Asked,
  groupArrayIf(RailtraceKind, HasQuestion) AS AskedKinds,
  groupUniqArrayIf(
    (span, own['gen_ai.tool.call.id'], said, own['rail.evidence.flows'], own['rail.evidence.targets'], own['rail.evidence.missing']),
    said IN ('approved', 'denied') OR mapContains(own, 'rail.evidence.flows')
  ) AS Calls
FROM otel_traces
WHERE ScopeName IN ('railtrace', '') AND Id != '' AND (isSummary OR said != '' OR mapContains(own, 'gen_ai.request.model'))
GROUP BY HasQuestion, Hour, Id;

-- For queries of your own: a row for each request's span. An exporter that retries can write one twice.
CREATE OR REPLACE VIEW railtrace_requests AS
WITH SpanAttributes AS own, (key) -> JSONExtract(own[key], 'Array(String)') AS list
SELECT
  Timestamp,
  ServiceName,
  TraceId,
  RailtraceIds AS Ids,
  own['guardrails.roundtrip.id'] AS RoundTrip,
  own['gen_ai.conversation.id'] AS Conversation,
  own['user.id'] AS User,
  own['guardrails.model'] AS Model,
  own['guardrails.operation'] AS Operation,
  own['guardrails.status'] AS Status,
  own['guardrails.triggered_rail'] AS TriggeredRail,
  mapApply((key, value) -> (substring(key, 18), value), mapFilter((key, _) -> startsWith(key, 'guardrails.label.'), own)) AS Labels,
  CAST(
    arrayZip(list('guardrails.rails.name'), list('guardrails.rails.type'), list('guardrails.rails.mode'), list('guardrails.rails.verdict'), list('guardrails.rails.version')),
    'Array(Tuple(name String, type String, mode String, verdict String, version String))'
  ) AS Rails,
  list('guardrails.idle_rails') AS IdleRails
FROM otel_traces
WHERE ScopeName = 'railtrace' AND mapContains(own, 'guardrails.status');
