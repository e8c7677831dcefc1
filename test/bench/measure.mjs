import { context, propagation, trace } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import { TracerProvider } from '@opentelemetry/sdk-trace'

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]

/**
 * Runs every contender once per round, in rotating order, so that drift hits all alike. Gives each
 * one's median time for a run in ms, and the median of its ratios to the first in the same round.
 */
export async function interleave(contenders, { rounds = 41, warmUp = 10 } = {}) {
  const entries = Object.entries(contenders).map(([name, run]) => ({ name, run, times: [] }))
  for (let round = -warmUp; round < rounds; round++) {
    for (const index of entries.keys()) {
      const { run, times } = entries[(index + round + warmUp) % entries.length]
      const start = performance.now()
      await run()
      if (round >= 0) times.push(performance.now() - start)
    }
  }
  return entries.map(({ name, times }) => ({
    name,
    ms: median(times),
    ratio: median(times.map((time, round) => time / entries[0].times[round])),
  }))
}

export function report(label, figure, ratio, { atMost, atLeast } = {}) {
  const met = atMost ? ratio <= atMost : ratio >= atLeast
  const target =
    (atMost ?? atLeast) ? `  target ${atMost ?? atLeast}: ${met ? 'met' : 'MISSED'}` : ''
  console.log(`  ${label.padEnd(60)}${figure.padStart(24)}  ×${ratio.toFixed(2)}${target}`)
}

/** The real SDK with a processor that exports nothing, so that no shared cost hides a difference. */
export function startTracing(sampler) {
  let kept
  const processor = {
    onStart() {},
    onEnd: (span) => void kept?.push(span),
    async forceFlush() {},
    async shutdown() {},
  }
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
  trace.setGlobalTracerProvider(new TracerProvider({ sampler, spanProcessors: [processor] }))
  /** The name and attribute keys of each span that `run` ends. */
  return async function shapeOf(run) {
    const spans = []
    kept = spans
    await run()
    kept = undefined
    return spans.map(({ name, attributes }) => [name, Object.keys(attributes).sort()])
  }
}

export const baggageValue = (key) => propagation.getActiveBaggage()?.getEntry(key)?.value
