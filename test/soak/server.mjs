// npm run soak:server -- [--seconds 60]
// `railtrace serve` under a 256 MB heap, with large bodies, slow readers and clients that hang up.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'

const { seconds } = parseArgs({ options: { seconds: { type: 'string', default: '60' } } }).values
const path = (name) => fileURLToPath(new URL(name, import.meta.url))
const chunk = (content, finish_reason) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content }, finish_reason }] })}\n\n`

/** The provider and the backend. */
const spans = { requests: 0, active: undefined }
const peer = createServer(async (incoming, response) => {
  const body = await text(incoming).catch(() => '')
  if (incoming.url === '/v1/traces')
    spans.requests += body.split('"name":"guardrails.request"').length - 1
  if (incoming.url === '/v1/metrics')
    spans.active = /queue\.active".*?"asDouble":(-?\d+)/.exec(body)?.[1]
  else await sleep(incoming.url === '/v1/traces' ? 0 : 50)
  if (body.includes('"stream":true', body.length - 200)) {
    response
      .setHeader('content-type', 'text/event-stream')
      .end(chunk('word '.repeat(40)).repeat(20) + chunk('', 'stop'))
  } else
    response
      .setHeader('content-type', 'application/json')
      .end('{"choices":[{"message":{"content":"Hello."}}]}')
})
await once(peer.listen(0, '127.0.0.1'), 'listening')
const origin = `http://127.0.0.1:${peer.address().port}`

const args = [
  '--max-old-space-size=256',
  path('../../dist/cli.mjs'),
  'serve',
  '--port',
  '0',
  '--config',
  path('../bench/rails.config.mjs'),
]
const env = {
  OPENAI_BASE_URL: `${origin}/v1`,
  OTEL_EXPORTER_OTLP_ENDPOINT: origin,
  OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
  OTEL_METRICS_EXPORTER: 'otlp',
}
const server = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'inherit'] })
const exited = once(server, 'close')
const log = createInterface({ input: server.stdout })
const [url] = /http\S+/.exec(await once(log, 'line'))
let reachedRails = 0
log.on('line', (line) => (reachedRails += Number(line.includes('guardrails.roundtrip.id'))))

const toBody = (words, stream) =>
  Buffer.from(
    JSON.stringify({
      messages: [{ role: 'user', content: `it’s a@b.c ${'word '.repeat(words)}` }],
      stream,
    }),
  )
const CLIENTS = [
  ...Array(8).fill(['large', toBody(1_600_000)]),
  ['largest', toBody(3_800_000, true)],
  ...Array(16).fill(['small', toBody(10)]),
  ...Array(8).fill(['slow reader', toBody(10, true)]),
  ...Array(4).fill(['hangs up', toBody(10, true)]),
  ...Array(2).fill(['hangs up', toBody(400_000)]),
]

async function ask(kind, body) {
  const sent = request(`${url}/v1/chat/completions`, {
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json' },
  })
  sent.on('error', () => {}).end(body)
  if (kind === 'hangs up')
    return sleep(Math.random() * 150).then(() => sent.destroy() && sleep(1000, 'gone'))
  const [response] = await once(sent, 'response')
  if (kind === 'slow reader') await sleep(2000)
  const answer = await text(response)
  if (response.statusCode === 503) await sleep(response.headers['retry-after'] * 1000)
  else assert.match(answer, /"guardrails":\{"status":"modified"/)
  return response.statusCode
}

const endings = {}
const end = performance.now() + seconds * 1000
await Promise.all(
  CLIENTS.map(async ([kind, body]) => {
    while (performance.now() < end) {
      const ending = `${kind}: ${await ask(kind, body).catch((error) => `FAILED ${error.code}`)}`
      endings[ending] = (endings[ending] ?? 0) + 1
    }
  }),
)
server.kill()
const [code] = await exited
peer.close().closeAllConnections()

console.log(endings)
console.log(
  `${reachedRails} requests reached the rails, ${spans.requests} spans of requests arrived, ${spans.active} slots are held`,
)
assert.deepEqual(
  [code, Object.keys(endings).filter((ending) => ending.includes('FAILED')), spans],
  [0, [], { requests: reachedRails, active: '0' }],
)
