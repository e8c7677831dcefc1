// npm run soak:blocks -- [--rate 1000] [--blocked 0.1]
// Steady traffic while the backend is slow, and then away. Every block has to arrive, with its request's span.
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { createRails, patternRail } from 'railtrace'
import { startTelemetry } from 'railtrace/node'
import { startFlakyReceiver } from './receiver.mjs'

const PHASES = [
  ['up', 3],
  ['slow', 15],
  ['dead', 30],
  ['up', 5],
]

const { values } = parseArgs({
  options: {
    rate: { type: 'string', default: '1000' },
    blocked: { type: 'string', default: '0.1' },
  },
})
const receiver = await startFlakyReceiver('FORBIDDEN')
const telemetry = startTelemetry()

const words = patternRail({ name: 'words', patterns: { banned: 'FORBIDDEN' } })
const pii = patternRail({ name: 'pii', patterns: { email: /\w{1,64}@\w+\.\w+/ }, mask: true })
const model = { name: 'instant', generate: async () => ({ message: { content: 'Hello.' } }) }
const rails = createRails({ model, input: [pii, words], output: [pii, words] })

let [calls, made, heap, end] = [0, 0, 0, 0]
const begun = performance.now()
const seconds = () => (performance.now() - begun) / 1000
for (const [state, duration] of PHASES) {
  receiver.become(state)
  for (end += duration; seconds() < end; await sleep(1)) {
    for (let burst = 0; burst < 100 && calls < values.rate * seconds(); burst++) {
      const content = made < ++calls * values.blocked ? 'FORBIDDEN' : 'Hi.'
      const { status } = await rails.generate({ messages: [{ role: 'user', content }] })
      made += Number(status === 'blocked')
    }
  }
  globalThis.gc()
  heap = Math.max(heap, process.memoryUsage().heapUsed / 2 ** 20)
}
const rate = calls / seconds()
await telemetry.shutdown()
receiver.become('dead')

const { blocks, blockedRequests } = receiver.counts
console.log(`${calls} calls at ${rate.toFixed(0)} a second; largest heap ${heap.toFixed(0)} MB`)
console.log(
  `blocks made: ${made}; delivered: ${blocks.size}; their requests delivered: ${blockedRequests.size}`,
)
process.exitCode = made > 0 && blocks.size === made && blockedRequests.size === made ? 0 : 1
