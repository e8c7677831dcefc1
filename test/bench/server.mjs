// `railtrace serve`, exporting every span, beside a plain proxy. Each has a process of its own,
// since tracing slows every promise in a process. This one is the clients, provider and backend.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { Agent, createServer, request } from 'node:http'
import { fileURLToPath } from 'node:url'
import { median, report } from './measure.mjs'

const CLIENTS = 32
const REQUESTS = 3000
const ROUNDS = 5
const SPANS_PER_REQUEST = 6

const path = (name) => fileURLToPath(new URL(name, import.meta.url))
const BODY = JSON.stringify({
  messages: [{ role: 'user', content: 'Where is my order?' }],
  guardrails: { thread_id: '3f2b8c1e-7a44-4d0b-9a57-0c6f1f1d2e90' },
})
const REPLY = JSON.stringify({
  id: 'reply-1',
  choices: [
    { index: 0, message: { role: 'assistant', content: 'On its way.' }, finish_reason: 'stop' },
  ],
  usage: { prompt_tokens: 7, completion_tokens: 3, total_tokens: 10 },
})

const exported = {}
const backend = createServer((incoming, response) => {
  const [, protocol] = /^\/(\w+)\/v1\/traces/.exec(incoming.url) ?? []
  incoming.on('data', ({ length }) => {
    exported[protocol] = (exported[protocol] ?? 0) + length
  })
  incoming.on('end', () =>
    response.setHeader('content-type', 'application/json').end(protocol ? '' : REPLY),
  )
})
await once(backend.listen(0, '127.0.0.1'), 'listening')
const origin = `http://127.0.0.1:${backend.address().port}`

async function start(name, args, env) {
  const child = spawn(process.execPath, args, { env: { OPENAI_BASE_URL: `${origin}/v1`, ...env } })
  const server = { name, child, rounds: [], warnings: '' }
  child.stderr.on('data', (text) => {
    server.warnings += text
  })
  server.url = /http\S+/.exec(await once(child.stdout, 'data'))[0]
  // Its log is written, and read, as in production.
  child.stdout.resume()
  return server
}

const serve = (protocol) =>
  start(
    `railtrace serve, OTLP as ${protocol}`,
    [path('../../dist/cli.mjs'), 'serve', '--port', '0', '--config', path('rails.config.mjs')],
    {
      OTEL_EXPORTER_OTLP_ENDPOINT: `${origin}/${protocol}`,
      OTEL_EXPORTER_OTLP_PROTOCOL: `http/${protocol}`,
    },
  )

async function load(url) {
  const agent = new Agent({ keepAlive: true })
  const options = { agent, method: 'POST', headers: { 'content-type': 'application/json' } }
  const times = []
  let left = REQUESTS
  async function client() {
    while (left-- > 0) {
      const sent = performance.now()
      const [response] = await once(
        request(`${url}/v1/chat/completions`, options).end(BODY),
        'response',
      )
      assert.equal(response.statusCode, 200)
      await once(response.resume(), 'end')
      times.push(performance.now() - sent)
    }
  }
  const begun = performance.now()
  await Promise.all(Array.from({ length: CLIENTS }, client))
  const perSecond = (REQUESTS * 1000) / (performance.now() - begun)
  agent.destroy()
  return { perSecond, p99: times.sort((a, b) => a - b)[Math.floor(REQUESTS * 0.99)] }
}

const servers = [
  await start('plain Hono proxy', [path('plain-proxy.mjs')]),
  await start('the same through the openai client', [path('plain-proxy.mjs'), 'client']),
  await serve('json'),
  await serve('protobuf'),
]
try {
  for (let round = -2; round < ROUNDS; round++) {
    for (const { url, rounds } of servers) rounds[round] = await load(url)
  }
} finally {
  await Promise.all(servers.map(({ child }) => child.kill() && once(child, 'close')))
  backend.close()
}

console.log(`Server: ${CLIENTS} clients, ${SPANS_PER_REQUEST} spans a request`)
for (const [index, { name, rounds, warnings }] of servers.entries()) {
  assert.equal(warnings, '', 'a server that drops spans does less work')
  const of = (key) => median(rounds.map((round) => round[key])).toFixed(0)
  const ratio = median(
    rounds.map(({ perSecond }, round) => perSecond / servers[0].rounds[round].perSecond),
  )
  report(
    name,
    `${of('perSecond')}/s, p99 ${of('p99')} ms`,
    ratio,
    index > 1 ? { atLeast: 0.6 } : {},
  )
}
for (const protocol of ['json', 'protobuf']) {
  console.log(
    `  bytes per round trip as ${protocol}: ${Math.round(exported[protocol] / (REQUESTS * (ROUNDS + 2)))}`,
  )
}
