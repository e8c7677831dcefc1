// npm run soak -- [--calls 1000000] [--seed 1] [--counts-only]
import { parseArgs } from 'node:util'
import { trace } from '@opentelemetry/api'
import { RailsInstrumentation } from 'railtrace'
import { startTelemetry } from 'railtrace/node'
import { createCalls, PLANTED } from './calls.mjs'
import { startFlakyReceiver } from './receiver.mjs'

const AT_A_TIME = 1000
/** The engine remembers each blocked text, in up to 16 MB for one caller. */
const MAX_GROWTH_MB = 10 + 16
/** The receiver's state in each tenth of the run. */
const STATES = ['up', 'up', 'stalled', 'up', 'dead', 'up', 'stalled', 'dead', 'up', 'up']

const { values } = parseArgs({
  options: {
    calls: { type: 'string', default: '1000000' },
    seed: { type: 'string', default: '1' },
    'counts-only': { type: 'boolean' },
  },
})
const total = Number(values.calls)
let seed = Number(values.seed)
function random() {
  seed = (seed * 48_271) % 2_147_483_647
  return seed / 2_147_483_647
}

const counts = { crossed: 0, started: 0, ended: 0, blocks: 0, leaks: 0, unhandled: 0, reported: 0 }
process.on('unhandledRejection', () => counts.unhandled++)
const { error: print } = console
console.error = (line) => {
  counts.reported += Number(/^railtrace: dropped (\d+) span/.exec(line)?.[1] ?? 0)
  print(line)
}

const receiver = await startFlakyReceiver(PLANTED)
const telemetry = startTelemetry()

/** Looks at every span, also those that are dropped on the way to the receiver. */
function watched(span, parent) {
  counts.started++
  const differs = (key) => parent && parent.attributes[key] !== span.attributes[key]
  if (differs('gen_ai.conversation.id') || differs('guardrails.roundtrip.id')) counts.crossed++
  const { end } = span
  span.end = (time) => {
    counts.ended++
    if (span.attributes['rail.stop']) counts.blocks++
    if (JSON.stringify([span.attributes, span.events, span.status]).includes(PLANTED))
      counts.leaks++
    end.call(span, time)
  }
  return span
}
new RailsInstrumentation().setTracerProvider({
  getTracer(...scope) {
    const tracer = trace.getTracer(...scope)
    return {
      startSpan: (name, options, parent) =>
        watched(tracer.startSpan(name, options, parent), trace.getSpan(parent)),
    }
  },
})

const { call, close } = createCalls(random, () => counts.crossed++)
const endings = {}
const heaps = []
let made = 0

function atTenth() {
  globalThis.gc()
  heaps.push(process.memoryUsage().heapUsed / 2 ** 20)
  receiver.become(STATES[heaps.length] ?? 'up')
}

async function caller() {
  while (made < total) {
    if (++made % Math.ceil(total / 10) === 0) atTenth()
    const ending = await call(`c${made}`)
    endings[ending] = (endings[ending] ?? 0) + 1
  }
}

const begun = performance.now()
await Promise.all(Array.from({ length: AT_A_TIME }, caller))
await close()
await telemetry.shutdown()
receiver.become('dead')

const { received } = receiver.counts
const mustBeZero = {
  'crossed IDs': counts.crossed,
  'spans left open, or ended twice': Math.abs(counts.started - counts.ended),
  'planted text in spans or exports': counts.leaks + receiver.counts.leaks,
  'unhandled rejections': counts.unhandled,
  'spans lost with no warning': Math.max(0, counts.ended - received - counts.reported),
}
// The export queue is full in some tenths and empty in others, so the last is compared with the first.
const growth = heaps.at(-1) - heaps[0]
console.log(`${total} calls in ${((performance.now() - begun) / 1000).toFixed(0)} s`, endings)
console.log(`${counts.ended} spans: ${received} received, ${counts.reported} reported as dropped`)
console.log(`blocks made: ${counts.blocks}; delivered: ${receiver.counts.blocks.size}`)
for (const [name, count] of Object.entries(mustBeZero)) console.log(`${name}: ${count}`)
if (!values['counts-only']) {
  console.log(`heap after each tenth, in MB: ${heaps.map((heap) => heap.toFixed(1)).join(' ')}`)
  console.log(`growth: ${growth.toFixed(1)} MB, of ${MAX_GROWTH_MB} allowed`)
}
const grew = !values['counts-only'] && growth > MAX_GROWTH_MB
process.exitCode = grew || received === 0 || Object.values(mustBeZero).some(Boolean) ? 1 : 0
