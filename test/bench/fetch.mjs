// guardFetch with two pattern rails each way, beside the same client with no guard, on loopback.
import { once } from 'node:events'
import { createServer } from 'node:http'
import OpenAI from 'openai'
import { createRails, patternRail, RailsInstrumentation } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { interleave, report, startTracing } from './measure.mjs'

const chunk = (fields) => JSON.stringify({ id: 'r1', choices: [{ index: 0, ...fields }] })
const WORD = `data: ${chunk({ delta: { content: 'word ' } })}\n\n`
const END = `data: ${chunk({ delta: {}, finish_reason: 'stop' })}\n\ndata: [DONE]\n\n`
const WHOLE = chunk({
  message: { role: 'assistant', content: 'word '.repeat(50) },
  finish_reason: 'stop',
})

const server = createServer(async (request, response) => {
  await once(request.resume(), 'end')
  const words = Number(request.headers['x-words'])
  response.setHeader('content-type', words ? 'text/event-stream' : 'application/json')
  for (let left = words; left > 0; left -= 50)
    if (!response.write(WORD.repeat(50))) await once(response, 'drain')
  response.end(words ? END : WHOLE)
})
await once(server.listen(0, '127.0.0.1'), 'listening')
startTracing()
new RailsInstrumentation()

const both = () => [
  patternRail({ name: 'keys', patterns: { key: /\bsk-[\w-]{8,64}/ }, mask: true }),
  patternRail({ name: 'words', patterns: { banned: ['pipe bomb', 'top secret'] } }),
]
const baseURL = `http://127.0.0.1:${server.address().port}/v1`
const plain = new OpenAI({ baseURL, apiKey: 'none' })
const guarded = plain.withOptions({
  fetch: guardFetch(createRails({ input: both(), output: both() })),
})

const calling = (client, words, calls, onChunk) => async () => {
  const body = {
    model: 'fake',
    messages: [{ role: 'user', content: 'Where is my order?' }],
    stream: words > 0,
  }
  for (let count = 0; count < calls; count++) {
    const reply = await client.chat.completions.create(body, { headers: { 'x-words': words } })
    if (words) for await (const _ of reply) onChunk?.()
  }
}

for (const [kind, words] of [
  ['whole', 0],
  ['streamed in 50 chunks', 50],
]) {
  console.log(`guardFetch: ${kind}`)
  const results = await interleave(
    { plain: calling(plain, words, 100), guarded: calling(guarded, words, 100) },
    { rounds: 31, warmUp: 20 },
  )
  for (const { name, ms, ratio } of results) report(name, `${(ms * 10).toFixed(0)} µs`, ratio)
  const added = (results[1].ms - results[0].ms) / 100
  report('added, in milliseconds', '', added, words ? {} : { atMost: 0.5 })
}

console.log('guardFetch: ten times the reply')
const [, large] = await interleave(
  { small: calling(guarded, 4000, 10), large: calling(guarded, 40_000, 1) },
  { rounds: 11, warmUp: 2 },
)
report('4,000 to 40,000 chunks', `${large.ms.toFixed(0)} ms`, 10 * large.ratio, { atMost: 11 })

const CHUNKS = 400_000
const heaps = []
let seen = 0
await calling(guarded, CHUNKS, 1, () => {
  if (++seen !== 1000 && seen !== CHUNKS - 1000) return
  globalThis.gc()
  heaps.push(process.memoryUsage().heapUsed)
})()
const held = heaps[1] - heaps[0]
report(
  "heap held, against the events' bytes",
  `${(held / 2 ** 20).toFixed(1)} MB`,
  held / (CHUNKS * WORD.length),
  { atMost: 0.25 },
)
server.close().closeAllConnections()
