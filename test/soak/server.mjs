// npm run soak:server -- [--seconds 60] [--quick]
// `railtrace serve` under a 256 MB heap, in every protocol. First demanding and bad providers, then the
// worst bodies within its limits, and then large ones together with stalled uploads, slow readers and clients that hang up.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { ROUTES, saying, toReply, WORST } from './bodies.mjs'
import { playProvider, runCases } from './providers.mjs'

const options = { seconds: { type: 'string', default: '60' }, quick: { type: 'boolean' } }
const { seconds, quick } = parseArgs({ options }).values
const path = (name) => fileURLToPath(new URL(name, import.meta.url))

/** The provider and the backend. */
const spans = { requests: 0, active: undefined, leaks: 0 }
const peer = createServer(async (incoming, response) => {
  const body = await text(incoming).catch(() => '')
  if (playProvider(body, response)) return
  if (incoming.url === '/v1/traces')
    spans.requests += body.split('"name":"guardrails.request"').length - 1
  if (incoming.url === '/v1/metrics')
    spans.active = /queue\.active".*?"asDouble":(-?\d+)/.exec(body)?.[1]
  else await sleep(incoming.url === '/v1/traces' ? 0 : 50)
  if (body.includes('pat@example.com')) spans.leaks++
  const stream = body.includes('"stream":true', body.length - 200)
  response
    .setHeader('content-type', stream ? 'text/event-stream' : 'application/json')
    .end(toReply(incoming.url, stream))
})
// The worst bodies keep the server from seeing for some seconds that an idle connection was closed.
peer.keepAliveTimeout = 120_000
await once(peer.listen(0, '127.0.0.1'), 'listening')
const origin = `http://127.0.0.1:${peer.address().port}`

const args = [
  '--max-old-space-size=256',
  path('../../dist/cli.mjs'),
  'serve',
  '--port',
  '0',
  '--config',
  path('rails.config.mjs'),
]
const env = {
  OPENAI_BASE_URL: `${origin}/v1`,
  OTEL_EXPORTER_OTLP_ENDPOINT: origin,
  OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
  OTEL_METRICS_EXPORTER: 'otlp',
  // A turn of 10,000 messages is 30,000 checks.
  OTEL_BSP_MAX_QUEUE_SIZE: '32768',
}
const server = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'inherit'] })
const exited = once(server, 'close')
process.on('exit', () => server.kill())
const log = createInterface({ input: server.stdout })
const [url] = /http\S+/.exec(await Promise.race([once(log, 'line'), exited]))
let reachedRails = 0
log.on('line', (line) => (reachedRails += Number(line.includes('guardrails.roundtrip.id'))))

const open = ({ path }, headers) =>
  request(url + path, {
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json', ...headers },
  }).on('error', () => {})

async function ask(kind, route, body) {
  const sent = open(route, { 'content-length': body.length })
  if (kind === 'stalls') sent.write(body.subarray(0, 1))
  else sent.end(body)
  if (kind === 'hangs up')
    return sleep(Math.random() * 150).then(() => sent.destroy() && sleep(1000, 'gone'))
  // A refusal comes before the body has been read, so the closed socket may overtake it.
  const [response] = await once(sent, 'response').catch((error) =>
    error.code === 'EPIPE' && body.length > 2 ** 20 ? [] : Promise.reject(error),
  )
  if (!response) return sleep(1000, 'cut off')
  if (kind === 'slow reader') await sleep(2000)
  const answer = await text(response)
  const { statusCode: status } = response
  // Large bodies may be turned away for a while, but never so that small ones are.
  if (status === 503 && body.length > 2 ** 16) await sleep(response.headers['retry-after'] * 1000)
  else if (kind === 'stalls') assert.equal(status, 408)
  else assert.match(answer, /Ask \[EMAIL\]/)
  sent.destroy()
  return status
}

await runCases(open)

const routes = Object.entries(ROUTES)
for (const [at, [kind, make]] of Object.entries(WORST).entries()) {
  for (const [name, route] of quick ? [routes[at % routes.length]] : routes) {
    const [body, start] = [make(route), performance.now()]
    assert.equal(await ask(kind, route, body), 200)
    const took = ((performance.now() - start) / 1000).toFixed(1)
    console.log(`${name}, ${kind}: ${(body.length / 2 ** 20).toFixed(1)} MiB in ${took} s`)
  }
}

const CLIENTS = Object.values(ROUTES).flatMap((route) =>
  [
    ...Array(2).fill(['large', saying(route, 8e6)]),
    ['largest', saying(route, 19e6, true)],
    ...Array(4).fill(['small', saying(route, 50)]),
    ...Array(2).fill(['slow reader', saying(route, 50, true)]),
    ['hangs up', saying(route, 50, true)],
    ['hangs up', saying(route, 2e6)],
    ['stalls', saying(route, 16e6)],
    ...Array(50).fill(['stalls', saying(route, 60_000)]),
  ].map(([kind, body]) => [kind, route, body]),
)

const endings = {}
const end = performance.now() + seconds * 1000
await Promise.all(
  CLIENTS.map(async ([kind, route, body]) => {
    while (performance.now() < end) {
      const ending = `${kind}: ${await ask(kind, route, body).catch((error) => `FAILED ${error.code}`)}`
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
  [0, [], { requests: reachedRails, active: '0', leaks: 0 }],
)
