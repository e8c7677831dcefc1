// One traceRail check with two evidence values, under a conversation and a round trip.
import assert from 'node:assert/strict'
import { traceGuardrail } from '@arizeai/openinference-core'
import { observe } from '@langfuse/tracing'
import { metrics } from '@opentelemetry/api'
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { AlwaysOffSampler } from '@opentelemetry/sdk-trace'
import { block, RailsInstrumentation, traceRail, withConversation, withRoundTrip } from 'railtrace'
import { asyncRail, syncRail } from './by-hand.mjs'
import { interleave, report, startTracing } from './measure.mjs'

const CALLS = 5000
const mode = process.argv[2] ?? 'async'
const plain = mode === 'async' || mode === 'sync'

class IdleReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

const shapeOf =
  mode !== 'no-sdk' && startTracing(mode === 'unsampled' ? new AlwaysOffSampler() : undefined)
if (mode === 'metrics')
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [new IdleReader()] }))
if (shapeOf) new RailsInstrumentation()

const verdict =
  mode === 'list'
    ? () => block({ metadata: { score: 0.9, categories: ['hate', 'violence'] } })
    : () => block({ metadata: { score: 0.9, category: 'hate' } })
const check = mode === 'sync' ? verdict : async () => verdict()
const contenders = {
  'by hand': (mode === 'sync' ? syncRail : asyncRail)('toxicity', 'input', check),
  traceRail: traceRail({ name: 'toxicity', type: 'input' }, check),
  ...(plain && {
    'Langfuse (records content)': observe(check, { name: 'toxicity', asType: 'guardrail' }),
    'OpenInference (records content)': traceGuardrail(check, { name: 'toxicity' }),
  }),
}

const repeated = (call) => async () => {
  if (mode === 'sync') for (let count = 0; count < CALLS; count++) call('some text to check')
  else for (let count = 0; count < CALLS; count++) await call('some text to check')
}

await withConversation('c1', () =>
  withRoundTrip(async () => {
    if (shapeOf)
      assert.deepEqual(await shapeOf(contenders.traceRail), await shapeOf(contenders['by hand']))
    console.log(`One check: ${mode}`)
    const runs = Object.entries(contenders).map(([name, call]) => [name, repeated(call)])
    for (const { name, ms, ratio } of await interleave(Object.fromEntries(runs))) {
      report(
        name,
        `${((ms * 1000) / CALLS).toFixed(2)} µs`,
        ratio,
        name === 'traceRail' ? { atMost: { async: 1.2, sync: 1.2, list: 1.3 }[mode] } : {},
      )
    }
  }),
)
