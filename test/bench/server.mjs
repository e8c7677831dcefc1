// `railtrace serve`, exporting every span, beside plain proxies and Portkey's gateway. Each has a process
// of its own, since tracing slows every promise in a process. This one is the clients, provider and backend.
import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { Agent, createServer, request } from 'node:http'
import { text } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { median, report } from './measure.mjs'

const CLIENTS = 32
const [WARM_UP, ROUNDS] = [3, 9]
const IS_STREAM = process.argv[2] === 'streamed'
const REQUESTS = IS_STREAM ? 1000 : 3000

const path = (name) => fileURLToPath(new URL(name, import.meta.url))
const toBody = (content) =>
  JSON.stringify({ model: 'instant', messages: [{ role: 'user', content }], stream: IS_STREAM })
const toEvent = (delta, finish_reason = null) =>
  `data: ${JSON.stringify({ id: 'reply-1', choices: [{ index: 0, delta, finish_reason }] })}\n\n`
const BODY = toBody('Where is my order?')
const REPLY = IS_STREAM
  ? `${toEvent({ content: 'On its way. ' }).repeat(50)}${toEvent({}, 'stop')}data: [DONE]\n\n`
  : JSON.stringify({
      id: 'reply-1',
      choices: [
        { index: 0, message: { role: 'assistant', content: 'On its way.' }, finish_reason: 'stop' },
      ],
      usage: { prompt_tokens: 7, completion_tokens: 3, total_tokens: 10 },
    })

const exported = {}
const backend = createServer((incoming, response) => {
  const [, key] = /^\/(\w+)\/v1\/traces/.exec(incoming.url) ?? []
  incoming.on('data', ({ length }) => {
    exported[key] = (exported[key] ?? 0) + length
  })
  const type = IS_STREAM && !key ? 'text/event-stream' : 'application/json'
  incoming.on('end', () => response.setHeader('content-type', type).end(key ? '' : REPLY))
})
await once(backend.listen(0, '127.0.0.1'), 'listening')
const origin = `http://127.0.0.1:${backend.address().port}`

async function start(name, program, args, { env, ...more } = {}) {
  const child = fork(path(program), args, {
    env: { OPENAI_BASE_URL: `${origin}/v1`, ...env },
    execArgv: ['--import', path('measured.mjs')],
    silent: true,
  })
  const server = { name, child, rounds: [], warnings: '', ...more }
  child.stderr.on('data', (warning) => {
    server.warnings += warning
  })
  // Its log is written, and read, as in production.
  child.stdout.resume()
  server.url = `http://127.0.0.1:${(await once(child, 'message'))[0]}/v1/chat/completions`
  return server
}

const serve = (key, name, protocol, ...args) =>
  start(
    `railtrace, ${name}`,
    '../../dist/cli.mjs',
    ['serve', '--config', path('rails.config.mjs'), ...args],
    {
      key,
      checks: true,
      env: {
        OTEL_EXPORTER_OTLP_ENDPOINT: `${origin}/${key}`,
        OTEL_EXPORTER_OTLP_PROTOCOL: `http/${protocol}`,
      },
    },
  )

function startPortkey() {
  const checks = ['\\w{1,64}@\\w+\\.\\w+', 'forbidden'].map((rule) => ({
    deny: true,
    'default.regexMatch': { rule, not: true },
  }))
  const config = JSON.stringify({
    provider: 'openai',
    api_key: 'none',
    custom_host: `${origin}/v1`,
    input_guardrails: checks,
    output_guardrails: checks,
  })
  const program = '../../.tools/portkey/node_modules/@portkey-ai/gateway/build/start-server.js'
  return start('Portkey', program, ['--headless'], {
    checks: true,
    headers: { 'x-portkey-config': config },
  })
}

async function ask({ url, headers }, body, agent) {
  const all = { 'content-type': 'application/json', 'x-conversation-id': 'chat-42', ...headers }
  return (
    await once(request(url, { agent, method: 'POST', headers: all }).end(body), 'response')
  )[0]
}

async function readCpuMs({ child }) {
  child.send('cpu')
  const [{ user, system }] = await once(child, 'message')
  return (user + system) / 1000
}

async function load(server) {
  const agent = new Agent({ keepAlive: true })
  const times = []
  let left = REQUESTS
  async function client() {
    while (left-- > 0) {
      const sent = performance.now()
      const response = await ask(server, BODY, agent)
      assert.equal(response.statusCode, 200)
      await once(response.resume(), 'end')
      times.push(performance.now() - sent)
    }
  }
  const [cpuBefore, begun] = [await readCpuMs(server), performance.now()]
  await Promise.all(Array.from({ length: CLIENTS }, client))
  const perSecond = (REQUESTS * 1000) / (performance.now() - begun)
  agent.destroy()
  const cpu = ((await readCpuMs(server)) - cpuBefore) / REQUESTS
  return { perSecond, cpu, p99: times.sort((a, b) => a - b)[Math.floor(REQUESTS * 0.99)] }
}

const upstream = ['--upstream', `${origin}/v1`]
const plain = await start('plain proxy on fetch', 'plain-proxy.mjs', [])
const onUndici = await start('plain proxy on undici', 'plain-proxy.mjs', ['undici'])
const gateway = await serve('protobuf', 'upstream', 'protobuf', ...upstream)
// On Node 20 it answers 500 to a stream, and it never checks one.
const portkey = IS_STREAM ? undefined : await startPortkey()
const servers = [
  plain,
  onUndici,
  gateway,
  await serve('json', 'upstream, OTLP as JSON', 'json', ...upstream),
  await serve('model', 'with a model', 'protobuf'),
  ...(portkey ? [portkey] : []),
]
try {
  for (const server of servers) {
    const answer = await text(await ask(server, toBody('forbidden')))
    assert.equal(answer.includes('On its way'), !server.checks, `${server.name}: ${answer}`)
  }
  for (let round = -WARM_UP; round < ROUNDS; round++)
    for (const server of servers) server.rounds[round] = await load(server)
} finally {
  await Promise.all(servers.map(({ child }) => child.kill() && once(child, 'close')))
  backend.close()
}

const of = ({ rounds }, key) => median(rounds.map((round) => round[key]))
const ratio = ({ rounds }, base, key) =>
  median(rounds.map((round, at) => round[key] / base.rounds[at][key]))

console.log(`Server, ${IS_STREAM ? 'a stream of 50 events' : 'a whole reply'}: ${CLIENTS} clients`)
for (const server of servers) {
  assert.equal(server.warnings, '', 'a server that drops spans does less work')
  report(
    server.name,
    `${of(server, 'perSecond').toFixed(0)}/s, p99 ${of(server, 'p99').toFixed(0)} ms, CPU ${of(server, 'cpu').toFixed(2)} ms`,
    ratio(server, plain, 'perSecond'),
    {
      atLeast: (IS_STREAM ? { protobuf: 0.6 } : { protobuf: 0.7, json: 0.7, model: 0.5 })[
        server.key
      ],
    },
  )
}
report('throughput, to the plain proxy on undici', '', ratio(gateway, onUndici, 'perSecond'))
if (portkey) report("CPU, to Portkey's", '', ratio(gateway, portkey, 'cpu'), { atMost: 0.33 })
for (const key of ['protobuf', 'json']) {
  const bytes = Math.round(exported[key] / (REQUESTS * (ROUNDS + WARM_UP)))
  console.log(`  bytes per round trip as ${key}: ${bytes}`)
}
