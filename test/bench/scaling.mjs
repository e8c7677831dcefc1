// Ten times the work should cost at most twelve times the time.
import { createRails, patternRail, RailsInstrumentation } from 'railtrace'
import { interleave, report, startTracing } from './measure.mjs'

startTracing()
new RailsInstrumentation()

const pii = patternRail({ name: 'pii', patterns: { email: /\w{1,64}@\w+\.\w+/ }, mask: true })
const words = patternRail({ name: 'words', patterns: { banned: ['forbidden'] } })
const rails = createRails({
  model: {
    name: 'instant',
    generate: async () => ({ message: { role: 'assistant', content: 'Hello.' } }),
  },
  input: [pii, words],
  output: [pii, words],
  toolResult: [pii, words],
  queue: { concurrency: 8, maxWaiting: Infinity },
})
const messages = [{ role: 'user', content: 'Hi.' }]

const JOBS = {
  'reply, in characters': [
    20_000,
    (size) => async () => {
      async function* source() {
        for (let sent = 0; sent < size; sent += 5) yield sent % 1000 ? 'word ' : 'a@b.c'
      }
      for await (const _ of rails.stream({ messages, source: source() }));
    },
  ],
  'JSON tool result, in values': [
    2000,
    (size) => {
      const content = JSON.stringify(Array(size / 4).fill({ to: 'Mail:\na@b.c', paid: 12.5 }))
      return () => rails.check({ messages: [{ role: 'tool', content }] })
    },
  ],
  'streamed JSON, in characters': [
    20_000,
    (size) => async () => {
      async function* source() {
        yield '['
        for (let sent = 0; sent < size; sent += 25) yield* ['{"to":"Mail:\\n', 'a@b.c"}, 1,']
        yield '0]'
      }
      for await (const _ of rails.stream({ messages, source: source() }));
    },
  ],
  'history, in messages': [
    1000,
    (size) => {
      const history = Array.from({ length: size }, (_, index) => ({
        role: index % 2 ? 'user' : 'assistant',
        content: 'Mail a@b.c today.',
      }))
      return () => rails.generate({ messages: history })
    },
  ],
  'queued calls': [
    256,
    (size) => () => Promise.all(Array.from({ length: size }, () => rails.generate({ messages }))),
  ],
}

console.log('Ten times the work')
for (const [name, [size, job]] of Object.entries(JOBS)) {
  const once = job(size)
  // Ten small runs against one large: both then meet as many collections of the young heap.
  const tenSmall = async () => {
    for (let count = 0; count < 10; count++) await once()
  }
  const [small, large] = await interleave(
    { tenSmall, large: job(size * 10) },
    { rounds: 15, warmUp: 3 },
  )
  report(
    `${name}: ${size} to ${size * 10}`,
    `${(small.ms / 10).toFixed(1)} to ${large.ms.toFixed(1)} ms`,
    large.ratio * 10,
    { atMost: 12 },
  )
}
