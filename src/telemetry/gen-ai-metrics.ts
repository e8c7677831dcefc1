/** The GenAI conventions' metrics of a model call. */
import type { Attributes, Meter } from '@opentelemetry/api'
import { ATTR, METRIC } from './names.js'
import { listFromEnv } from './settings.js'

/** The boundaries that the conventions advise. */
const SECONDS = Array.from({ length: 14 }, (_, power) => 0.01 * 2 ** power)
const TOKENS = Array.from({ length: 14 }, (_, power) => 4 ** power)

/** The conventions ask an instrumentation to keep its names until the user opts in to the latest. */
export function createGenAiInstruments(meter: Meter) {
  const isLatest = listFromEnv('OTEL_SEMCONV_STABILITY_OPT_IN').some(
    (item) => item.toLowerCase() === 'gen_ai_latest_experimental',
  )
  const histogram = (name: string, description: string, unit = '{token}') =>
    meter.createHistogram(name, {
      description,
      unit,
      advice: { explicitBucketBoundaries: unit === 's' ? SECONDS : TOKENS },
    })
  const both = isLatest ? undefined : histogram(METRIC.tokenUsage, 'Input and output tokens used')
  const tokens = {
    input: both ?? histogram(METRIC.inputTokens, 'Input tokens of a model call'),
    output: both ?? histogram(METRIC.outputTokens, 'Output tokens of a model call'),
  }
  return {
    clientDuration: isLatest
      ? histogram(METRIC.inferenceDuration, 'GenAI inference duration', 's')
      : histogram(METRIC.clientDuration, 'GenAI operation duration', 's'),
    recordTokens(type: 'input' | 'output', count: number, labels: Attributes): void {
      tokens[type].record(count, both ? { [ATTR.tokenType]: type, ...labels } : labels)
    },
  }
}
