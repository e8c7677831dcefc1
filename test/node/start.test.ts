import { join } from 'node:path'
import { build } from 'esbuild'
import { expect, test, vi } from 'vitest'
import { freePort, listen, sendJson } from '../support/listen.ts'
import { REGISTER, registered, runNode, startNode, writeFiles } from '../support/process.ts'
import { startReceiver } from '../support/receiver.ts'
import { CONVERSATION, summary } from '../support/sdk.ts'

const NAMES = '{ block, traceRail, withConversation }'
const BLOCK = `withConversation('c1', traceRail({ name: 'own', type: 'input' }, () => block()))`
const APP = `import ${NAMES} from 'railtrace'\n${BLOCK}\n`
const WAITING = `${APP}\nsetInterval(() => {}, 1000)\nconsole.log('ready')\n`
const lines = (text) => text.split('\n').filter(Boolean)

test('ESM, CommonJS, both at once, and a bundle give the same spans', async () => {
  const late = `import ${NAMES} from 'railtrace'\nimport { startTelemetry } from 'railtrace/node'\nstartTelemetry()\n${BLOCK}`
  const folder = writeFiles({
    'app.mjs': APP,
    'app.cjs': `const ${NAMES} = require('railtrace')\n${BLOCK}`,
    'late.mjs': late,
  })
  await build({
    entryPoints: [join(folder, 'late.mjs')],
    outfile: join(folder, 'bundle.cjs'),
    bundle: true,
    platform: 'node',
    logLevel: 'error',
  })
  const runs = [
    [...REGISTER, 'app.mjs'],
    ['--require', 'railtrace/register', 'app.cjs'],
    [...REGISTER, 'app.cjs'],
    ['late.mjs'],
    ['bundle.cjs'],
  ]
  for (const args of runs) {
    const { env, spans } = await startReceiver()
    const cwd = join(folder, '../../..')
    expect(
      await runNode([...args.slice(0, -1), join(folder, args.at(-1))], env, cwd),
    ).toMatchObject({ code: 0, stderr: '' })
    expect(
      spans.map((span) => [summary(span), span.attributes[CONVERSATION]]),
      args.join(' '),
    ).toEqual([['input own block!', 'c1']])
  }
})

test('the root entry loads no SDK, framework or server, and registers nothing', async () => {
  const script = `require('railtrace')
    console.log(JSON.stringify([
      Object.keys(require.cache).filter((path) => /node_modules.(@opentelemetry.(sdk|core|exporter)|hono|openai|langchain|ai\\b)/.test(path)),
      Object.getOwnPropertySymbols(globalThis).map(String).filter((name) => /railtrace|opentelemetry/.test(name)),
    ]))`
  expect((await runNode(['--input-type=commonjs', '-e', script])).stdout).toBe('[[],[]]\n')
})

test('the standard variables apply, and only traces are sent', async () => {
  const { env, spans, requests } = await startReceiver()
  await runNode(registered(APP), {
    ...env,
    OTEL_SERVICE_NAME: 'shop',
    OTEL_EXPORTER_OTLP_HEADERS: 'x-key=k1',
  })
  expect(requests.map(({ path, headers }) => [path, headers['x-key']])).toEqual([
    ['/v1/traces', 'k1'],
  ])
  expect(spans[0].service).toBe('shop')
})

test('metrics are sent when their own variable asks', async () => {
  const { env, requests } = await startReceiver()
  await runNode(registered(APP), { ...env, OTEL_METRICS_EXPORTER: 'otlp' })
  expect(requests.find(({ path }) => path === '/v1/metrics').body).toContain(
    'guardrails.rail.duration',
  )
})

test.each([
  [{ OTEL_SDK_DISABLED: 'true' }, /^$/],
  [{ OTEL_TRACES_EXPORTER: ' None ' }, /^$/],
  [{ OTEL_TRACES_SAMPLER: 'always_off' }, /^$/],
  [{ OTEL_TRACES_EXPORTER: 'console' }, /name: 'guardrails.input own'/],
  [{ OTEL_TRACES_EXPORTER: 'jaeger' }, /ignored "jaeger" in OTEL_TRACES_EXPORTER/],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: 'http' }, /protocol "http" is none of/],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: '127.0.0.1:4318' }, /endpoint must be a URL/],
])('%j sends nothing', async (variables, printed) => {
  const { env, requests } = await startReceiver()
  const { code, stdout, stderr } = await runNode(registered(APP), { ...env, ...variables })
  expect([code, requests]).toEqual([0, []])
  expect(stdout + stderr).toMatch(printed)
})

test.each([
  ['SIGTERM', '', { signal: 'SIGTERM' }],
  ['SIGINT', '', { signal: 'SIGINT' }],
  ['SIGTERM', `process.on('SIGTERM', () => process.exit(7))`, { code: 7 }],
  [
    'SIGTERM',
    `process.on('SIGTERM', function own() { if (process.listenerCount('SIGTERM') === 1) process.off('SIGTERM', own).kill(process.pid) })`,
    { signal: 'SIGTERM' },
  ],
])('%s flushes, and the application exits as it would: %s', async (signal, handler, exit) => {
  const { env, spans } = await startReceiver()
  const app = startNode(registered(`${handler}\n${WAITING}`), {
    ...env,
    OTEL_BSP_SCHEDULE_DELAY: '60000',
  })
  await app.printed(/ready/)
  app.child.kill(signal)
  expect(await app.exited).toMatchObject({ ...exit, stderr: '' })
  expect(spans.map(summary)).toEqual(['input own block!'])
})

test('an unreachable backend costs one warning, without its credentials', async () => {
  const port = await freePort()
  const { code, stderr } = await runNode(registered(APP), {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://me:secret@127.0.0.1:${port}`,
  })
  expect(code).toBe(0)
  expect(lines(stderr)).toEqual([
    `railtrace: dropped 1 span on the way to http://127.0.0.1:${port}: connect ECONNREFUSED 127.0.0.1:${port}`,
  ])
})

test('every span is either exported or reported as dropped', async () => {
  const { env, spans } = await startReceiver()
  const { stderr } = await runNode(registered(`${APP}\nfor (let n = 1; n < 500; n++) ${BLOCK}`), {
    ...env,
    OTEL_BSP_MAX_QUEUE_SIZE: '100',
  })
  const dropped = lines(stderr).map((line) => Number(/dropped (\d+)/.exec(line)[1]))
  expect(dropped).toEqual([500 - spans.length])
})

test('a backend that refuses every batch is still sent one at a time', async () => {
  let open = 0
  const openOnArrival = []
  const url = await listen((_request, _body, response) => {
    openOnArrival.push(open++)
    setTimeout(() => {
      open--
      sendJson(response, {}, 400)
    }, 20)
  })
  startNode(registered(`${APP}\nsetInterval(() => ${BLOCK}, 1)`), {
    OTEL_EXPORTER_OTLP_ENDPOINT: url,
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '1',
  })
  await vi.waitFor(() => expect(openOnArrival.length).toBeGreaterThan(20), { timeout: 30_000 })
  expect(Math.max(...openOnArrival)).toBe(0)
})

test('routine spans that process.exit() cuts off are reported, and flush saves them', async () => {
  const { env, spans } = await startReceiver()
  const source = `import { startTelemetry } from 'railtrace/node'\n${APP}\nawait startTelemetry().flush()\n;(await import('@opentelemetry/api')).trace.getTracer('app').startSpan('routine').end()\nprocess.exit(3)`
  expect(await runNode(registered(source), env)).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/dropped 1 span at exit/),
  })
  expect(spans).toHaveLength(1)
})

test('a guarded call needs no right to write to disk', async () => {
  const flags = ['--permission', '--experimental-permission']
  const permission = flags.find((flag) => process.allowedNodeEnvironmentFlags.has(flag))
  const app = registered(`
    import { createRails, piiRail, secretsRail } from 'railtrace'
    const model = { name: 'echo', generate: async ({ messages }) => ({ message: { ...messages[0], role: 'assistant' } }) }
    const rails = createRails({ model, input: [piiRail({ restore: true }), secretsRail()] })
    const { content } = await rails.generate({ messages: [{ role: 'user', content: 'I am pat@example.com' }] })
    console.log(content, process.permission.has('fs.write'))`)
  const rights = [permission, '--allow-fs-read=*', '--allow-worker', '--no-warnings']
  const { code, stdout, stderr } = await runNode([...rights, ...app])
  expect([code, stdout]).toEqual([0, expect.stringContaining('I am pat@example.com false')])
  expect(stderr).not.toMatch(/restricted|ACCESS_DENIED/)
})
