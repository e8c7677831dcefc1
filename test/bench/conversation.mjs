// An agent's long conversation through guardFetch, with an instant provider in this process.
import assert from 'node:assert/strict'
import {
  allow,
  createRails,
  piiRail,
  RailsInstrumentation,
  secretsRail,
  withConversation,
} from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { interleave, report, startTracing } from './measure.mjs'

const shapeOf = startTracing()
new RailsInstrumentation()
const TARGETS = { guardFetch: 3, 'with a new engine': 40 }
const REPLY = JSON.stringify({
  choices: [{ message: { content: 'Done.' }, finish_reason: 'stop' }],
})
const PROSE =
  'The order was packed on Tuesday and left the warehouse the next morning, as planned. '

/** Every third result has an address. */
function toStep(at) {
  const id = `call-${at}`
  const call = {
    id,
    type: 'function',
    function: { name: 'read', arguments: JSON.stringify({ order: at }) },
  }
  const order = {
    order: at,
    owner: at % 3 ? 'nobody' : `owner${at}@example.com`,
    notes: PROSE.repeat(17),
  }
  return [
    { role: 'assistant', content: null, tool_calls: [call] },
    { role: 'tool', tool_call_id: id, content: JSON.stringify(order) },
  ]
}
const history = [
  { role: 'user', content: 'Go through the orders.' },
  ...Array.from({ length: 299 }, (_, at) => toStep(at)).flat(),
]
let count = 299
const head = JSON.stringify({ model: 'fake', messages: history }).slice(0, -2)
/** Each has the same history, and a new last step. */
const toBody = () => `${head},${JSON.stringify(toStep(count++)).slice(1)}}`

const RAILS = { input: [piiRail({ restore: true }), secretsRail()], output: [secretsRail()] }
const rails = createRails(RAILS)
const guard = (engine) => guardFetch(engine, { fetch: async () => new Response(REPLY) })
const fetch = guard(rails)
const ask = async (body, through = fetch) =>
  (await through('http://127.0.0.1/v1/chat/completions', { method: 'POST', body })).text()

const first = toBody()
const start = performance.now()
await ask(first)
const cold = performance.now() - start
console.log(`Turn 300 of a tool loop, ${Math.round(first.length / 1000)} KB`)
const results = await interleave(
  {
    'parsing and writing': async () => {
      for (let left = 5; left > 0; left--) assert.ok(JSON.stringify(JSON.parse(toBody())))
    },
    guardFetch: async () => {
      for (let left = 5; left > 0; left--) await ask(toBody())
    },
    'with a new engine': async () => {
      for (let left = 5; left > 0; left--) await ask(toBody(), guard(createRails(RAILS)))
    },
  },
  { rounds: 31, warmUp: 8 },
)
for (const { name, ms, ratio } of results)
  report(name, `${(ms / 5).toFixed(1)} ms`, ratio, { atMost: TARGETS[name] })
report('in a new process', `${cold.toFixed(0)} ms`, cold / (results[0].ms / 5), { atMost: 40 })
report('spans', '', (await shapeOf(() => ask(toBody()))).length, { atMost: 10 })

let read = 0
async function* source() {
  for (const piece of PROSE.repeat(9).match(/.{1,4}/g)) yield (read += piece.length) && piece
}
const output = [piiRail({ mask: true }), secretsRail()]
for await (const _ of createRails({ output }).stream({
  messages: history.slice(0, 1),
  source: source(),
}))
  break
report('characters before the first leaves', '', read, { atMost: 100 })

function measureHeap() {
  // The first may only finish a collection that was under way, which keeps newer garbage.
  globalThis.gc()
  globalThis.gc()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return (heapUsed + arrayBuffers) / 2 ** 20
}
const model = {
  name: 'instant',
  generate: async ({ messages }) => ({
    message: { role: 'assistant', content: messages[0].content.slice(0, 20) },
  }),
}
const many = createRails({
  model,
  input: [piiRail({ restore: true }), secretsRail(), { name: 'own', check: () => allow() }],
})
const before = measureHeap()
for (let at = 0; at < 100_000; at++) {
  const messages = [{ role: 'user', content: `I am user${at}@example.com. ${PROSE.repeat(3)}` }]
  await withConversation(`chat-${at}`, () => many.generate({ messages }))
  if (at % 100 === 0) await new Promise(setImmediate)
}
report('megabytes held after 100,000 conversations', '', measureHeap() - before, { atMost: 48 })
await many.close()
