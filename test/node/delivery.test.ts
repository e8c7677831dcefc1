import { once } from 'node:events'
import { createServer } from 'node:http2'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { freePort, listen, sendJson } from '../support/listen.ts'
import { REGISTER, registered, runNode, startNode, writeFiles } from '../support/process.ts'
import { spansIn, startReceiver } from '../support/receiver.ts'

const START = `import { trace } from '@opentelemetry/api'
  import { allow, block, traceRail } from 'railtrace'
  import { startTelemetry } from 'railtrace/node'
  const { flush } = startTelemetry()
  const check = traceRail({ name: 'own', type: 'input' }, (reason = 'no') => block(reason))
  const checks = (count) => { for (let n = 0; n < count; n++) check() }
  const tracer = trace.getTracer('app')
`
const app = (body) => registered(START + body)
const sum = (pattern, stderr) =>
  [...stderr.matchAll(pattern)].reduce((total, [, count]) => total + Number(count), 0)
const dropped = (stderr) => sum(/dropped (\d+)/g, stderr)

test('a flush waits for the spans that had ended, and not for the blocks that keep coming', async () => {
  const { env, spans } = await startReceiver(() => sleep(200))
  const { code } = await runNode(
    app(`setInterval(() => checks(40), 5)
      checks(40)
      tracer.startSpan('routine').end()
      await flush()
      process.exit()`),
    { ...env, OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '10' },
  )
  expect([code, spans.filter(({ name }) => name === 'routine').length]).toEqual([0, 1])
})

test.each([
  "tracer.startSpan('bad', { startTime: new Date('no date') }).end()",
  "tracer.startSpan('bad').addEvent('then', new Date(-1e12)).end()",
  "tracer.startSpan('bad', { links: [{ context: { traceId: 'x', spanId: 'y' } }] }).end()",
  "tracer.startSpan('bad', { kind: 1n }).end()",
])('%s costs that span alone, and says so', async (bad) => {
  const { env, spans } = await startReceiver()
  const { stderr } = await runNode(app(`checks(5); ${bad}; checks(5); await flush()`), env)
  expect([spans.length, stderr]).toEqual([10, expect.stringMatching(/^railtrace: dropped 1 .*\n$/)])
})

test.each([
  ['text/html', '<html>Sign in</html>', /dropped 3 spans .* text\/html, which is not OTLP/],
  ['text/plain', 'OK', /not OTLP/],
  ['application/json', '{"partialSucc', /not OTLP/],
  ['application/json', '[]', /not OTLP/],
  ['application/json', `{"a":"${'x'.repeat(5 * 2 ** 20)}"}`, /more than 4 MiB/],
  [
    'application/json',
    '{"partialSuccess":{"errorMessage":"old"}}',
    /^railtrace: \S+ warns: old\n$/,
  ],
  ['application/json', '{}', /^$/],
  ['application/x-protobuf', '', /^$/],
])('a 200 with %s: %#', async (type, body, printed) => {
  const url = await listen((_request, _body, response) =>
    response.writeHead(200, { 'content-type': type }).end(body),
  )
  const { stderr } = await runNode(app('checks(3)'), { OTEL_EXPORTER_OTLP_ENDPOINT: url })
  expect(stderr).toMatch(printed)
})

test('a batch that is too large is split, and only a span that is too large by itself is lost', async () => {
  const { env, spans } = await startReceiver(
    (_request, response, body) => body.length > 20_000 && !sendJson(response, {}, 413),
  )
  const large = "tracer.startSpan('large', { attributes: { a: 'x'.repeat(30000) } }).end()"
  const { stderr } = await runNode(app(`checks(50); ${large}; checks(50)`), env)
  expect([spans.length, stderr]).toEqual([100, expect.stringMatching(/dropped 1 span .* 413/)])
})

test("the Collector's 400 for a body that is too large also splits the batch", async () => {
  const message = 'http: request body too large'
  const { env, spans } = await startReceiver(
    (_request, response, body) => body.length > 20_000 && !sendJson(response, { message }, 400),
  )
  expect([(await runNode(app('checks(100)'), env)).stderr, spans.length]).toEqual(['', 100])
})

test.each([408, 500])('a %i is not retried', async (status) => {
  let requests = 0
  const { env } = await startReceiver(
    (_, response) => ++requests && !sendJson(response, {}, status),
  )
  expect([dropped((await runNode(app('checks(3)'), env)).stderr), requests]).toEqual([3, 1])
})

/** A gRPC backend that gives these answers in turn. */
async function startGrpc(...answers) {
  const server = createServer().on('stream', (stream) => {
    const { message = '', ...trailers } = answers.shift()
    stream.resume().respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true })
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': 0, ...trailers }))
    stream.end(Buffer.from(`\0\0\0\0${String.fromCharCode(message.length)}${message}`, 'latin1'))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const endpoint = `http://127.0.0.1:${server.address().port}`
  return { OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_ENDPOINT: endpoint }
}
const field = (tag, bytes) => `${String.fromCharCode(tag, bytes.length)}${bytes}`
/** A status whose `RetryInfo` has this `Duration`. */
const retryInfo = (duration) =>
  btoa(
    field(
      0x1a,
      field(0x0a, 'type.googleapis.com/google.rpc.RetryInfo') + field(0x12, field(0x0a, duration)),
    ),
  )
const RETRY_INFO = retryInfo('\x08\x01')

test.each([
  ['300 s', '\x08\xac\x02', 300_000],
  ['0.5 s', '\x10\x80\xca\xb5\xee\x01', 500],
  ['1.5 s', '\x08\x01\x10\x80\xca\xb5\xee\x01', 1500],
])('a RetryInfo of %s sets the next attempt', async (_, duration, ms) => {
  const busy = { 'grpc-status': 14, 'grpc-status-details-bin': retryInfo(duration) }
  const { stdout } = await runNode(
    app(`const real = setTimeout
      globalThis.setTimeout = (run, ms, ...args) => (console.log(Math.round(ms)), real(run, ms, ...args))
      checks(1)`),
    await startGrpc(busy, {}),
  )
  expect(stdout.split('\n')).toContain(String(ms))
})

test.each(['otlp', 'zipkin'])(
  'with %s, a 200 whose body is cut is not sent again',
  async (name) => {
    let requests = 0
    const url = await listen((_request, _body, response) => {
      requests++
      response.writeHead(200, { 'content-length': 9 }).write('{', () => response.destroy())
    })
    const { stderr } = await runNode(app('checks(3)'), {
      OTEL_TRACES_EXPORTER: name,
      OTEL_EXPORTER_OTLP_ENDPOINT: url,
      OTEL_EXPORTER_ZIPKIN_ENDPOINT: url,
    })
    expect([requests, stderr]).toEqual([1, ''])
  },
)

test.each([
  ['a partial success', [{ message: '\x0a\x02\x08\x02' }], 2],
  ['RESOURCE_EXHAUSTED', [{ 'grpc-status': 8 }], 3],
  ['the same with RetryInfo', [{ 'grpc-status': 8, 'grpc-status-details-bin': RETRY_INFO }, {}], 0],
])('over gRPC, %s', async (_, answers, lost) => {
  expect(dropped((await runNode(app('checks(3)'), await startGrpc(...answers))).stderr)).toBe(lost)
})

test.each([
  ['', /dropped \d+ spans .* SIGTERM ended the process first/],
  [
    "process.once('SIGTERM', () => process.kill(process.pid, 'SIGKILL'))",
    /\d+ spans had not reached .* when the signal went on/,
  ],
])("what a signal's deadline cuts off is reported: %s", async (handler, printed) => {
  const { env, spans } = await startReceiver(() => sleep(1200))
  const started = startNode(
    app(`${handler}\nchecks(300); setInterval(() => {}, 1000); console.log('ready')`),
    { ...env, OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '10' },
  )
  await started.printed(/ready/)
  started.child.kill()
  const { stderr } = await started.exited
  expect(stderr).toMatch(printed)
  expect(spans.length + sum(/(\d+) spans/g, stderr)).toBeGreaterThanOrEqual(300)
})

test("the spans of a worker that is never ended arrive, or are reported at the main thread's exit", async () => {
  const folder = writeFiles({
    'worker.mjs': `import { parentPort } from 'node:worker_threads'
      ${START} checks(3); parentPort.on('message', () => {}).postMessage('checked')`,
    'main.mjs': `import { Worker } from 'node:worker_threads'
      const worker = new Worker(new URL('worker.mjs', import.meta.url))
      worker.once('message', () => setTimeout(() => worker.unref(), 1500))`,
  })
  const run = (env) => runNode([...REGISTER, join(folder, 'main.mjs')], env)
  const { env, spans } = await startReceiver()
  const away = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${await freePort()}` }
  const [delivered, lost] = await Promise.all([run(env), run(away)])
  expect([spans.length, delivered.stderr]).toEqual([3, ''])
  expect(lost.stderr).toMatch(/dropped 3 spans that a worker thread had not delivered/)
})

test("a check that is running when the application's SDK starts is still delivered", async () => {
  const { env, spans } = await startReceiver()
  const { stderr } = await runNode(
    app(`await traceRail({ name: 'slow', type: 'input' }, async () => {
      trace.setGlobalTracerProvider(new (await import('@opentelemetry/sdk-trace')).TracerProvider())
      await new Promise((resolve) => setTimeout(resolve, 200))
      return block()
    })()`),
    env,
  )
  expect([spans.map(({ name }) => name), stderr]).toEqual([['guardrails.input slow'], ''])
})

test.each([
  [{ OTEL_EXPORTER_OTLP_TIMEOUT: '-5' }, /ignored OTEL_EXPORTER_OTLP_TIMEOUT/],
  [{ OTEL_EXPORTER_OTLP_TRACES_TIMEOUT: '5s' }, /ignored OTEL_EXPORTER_OTLP_TRACES_TIMEOUT/],
  [{ OTEL_LOGS_EXPORTER: 'file' }, /ignored "file" in OTEL_LOGS_EXPORTER/],
  [{ OTEL_METRICS_EXPORTER: 'statsd' }, /ignored "statsd" in OTEL_METRICS_EXPORTER/],
  [
    { OTEL_TRACES_EXPORTER: 'zipkin,otlp', OTEL_EXPORTER_ZIPKIN_ENDPOINT: 'nowhere' },
    /Zipkin endpoint must be a URL/,
  ],
  [
    { OTEL_METRICS_EXPORTER: 'Prometheus', OTEL_EXPORTER_PROMETHEUS_HOST: '127.0.0.1' },
    /metrics are not exported: .*EADDRINUSE/,
  ],
])('%j costs one warning, and no span', async (variables, printed) => {
  const { env, url, spans } = await startReceiver()
  const taken = { OTEL_EXPORTER_PROMETHEUS_PORT: new URL(url).port }
  const { stderr } = await runNode(app('checks(3)'), { ...env, ...taken, ...variables })
  expect([spans.length, stderr.trimEnd().split('\n')]).toEqual([
    3,
    [expect.stringMatching(printed)],
  ])
})

test('a backend that takes only traces costs a warning for each other signal', async () => {
  const { env } = await startReceiver(
    ({ url }, response) => url !== '/v1/traces' && !sendJson(response, {}, 404),
  )
  const signals = { OTEL_LOGS_EXPORTER: 'otlp', OTEL_METRICS_EXPORTER: 'otlp' }
  const { stderr } = await runNode(app('checks(3)'), { ...env, ...signals })
  expect(stderr.trimEnd().split('\n').sort()).toEqual([
    expect.stringMatching(/dropped 3 log records .* 404/),
    expect.stringMatching(/metrics are not exported: Not Found/),
  ])
})

test.each([
  ['block', [], /the request was refused/],
  ['allow', [], /the text went on/],
  ['block', REGISTER, /the request was refused/],
])(
  'with no telemetry, a broken rail with onError: %s warns once',
  async (onError, flags, effect) => {
    const source = `import { createRails } from 'railtrace'
    const check = ({ text }) => { throw new TypeError(text) }
    const rails = createRails({ input: [{ name: 'toxicity', check, onError: '${onError}' }] })
    for (const content of ['secret', 'secret']) await rails.check({ messages: [{ role: 'user', content }] })`
    const { stderr } = await runNode([...flags, registered(source).at(-1)], {
      OTEL_TRACES_EXPORTER: 'none',
    })
    expect(stderr).toMatch(/^railtrace: the rail "toxicity" broke with TypeError, .*\n$/)
    expect(stderr).toMatch(effect)
    expect(stderr).not.toContain('secret')
  },
)

const answering = (status, headers) => (response) => sendJson(response, {}, status, headers)
/** Each answers a request, and returns how many of its spans it took. */
const FAULTS = {
  ok: (response, count) => sendJson(response, {}) ?? count,
  partial: (response, count) =>
    sendJson(response, { partialSuccess: { rejectedSpans: 1 } }) ?? count - 1,
  400: answering(400),
  413: answering(413),
  429: answering(429, { 'retry-after': '0' }),
  503: answering(503),
  page: (response) => void response.writeHead(200, { 'content-type': 'text/html' }).end('<p>'),
  reset: (response) => void response.destroy(),
  'half an answer': (response, count) =>
    void response.writeHead(200).write('{', () => response.destroy()) ?? count,
  silence() {},
}

test('whatever the backend does, each span is delivered or reported, and each flush settles', async () => {
  const sequences = fc.sample(
    fc.array(fc.constantFrom(...Object.keys(FAULTS)), { minLength: 4, maxLength: 12 }),
    { seed: 18, numRuns: 8 },
  )
  const run = async (faults) => {
    let [taken, next] = [0, 0]
    const url = await listen((_request, body, response) => {
      taken += FAULTS[faults[next++] ?? 'ok'](response, spansIn(body).length) ?? 0
    })
    const { code, stdout, stderr } = await runNode(
      app(`const flushes = []
        for (let round = 0; round < 6; round++) {
          checks(20)
          flushes.push(flush())
          if (round % 2) await flushes.at(-1)
        }
        console.log((await Promise.all(flushes)).length)`),
      {
        OTEL_EXPORTER_OTLP_ENDPOINT: url,
        OTEL_EXPORTER_OTLP_TIMEOUT: '1500',
        OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '16',
        OTEL_BSP_MAX_QUEUE_SIZE: '30',
      },
    )
    // A batch that had no answer by the end may or may not have been taken.
    const unknown = sum(/sent (\d+)/g, stderr)
    expect([code, stdout], faults.join()).toEqual([0, '6\n'])
    expect(120 - taken - dropped(stderr), faults.join()).toSatisfy((n) => n >= 0 && n <= unknown)
  }
  await Promise.all(sequences.map(run))
})
