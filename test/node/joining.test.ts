import { cpSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { recipe } from '../support/examples.ts'
import { freePort } from '../support/listen.ts'
import { REGISTER, ROOT, registered, runNode, writeFiles } from '../support/process.ts'
import { startReceiver } from '../support/receiver.ts'

const CHECK = `import { block, traceRail } from 'railtrace'
  const check = traceRail({ name: 'own', type: 'input' }, () => block())`

/** An application's SDK that prints what it gets. The tracer and logger are taken before it starts. */
const THEIR_SDK = `import { context, propagation, trace } from '@opentelemetry/api'
  import { logs } from '@opentelemetry/api-logs'
  import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
  import { LoggerProvider } from '@opentelemetry/sdk-logs'
  import { TracerProvider } from '@opentelemetry/sdk-trace'
  const [tracer, logger] = [trace.getTracer('app'), logs.getLogger('app')]
  const printing = { onStart() {}, onEnd: (span) => console.log(span.name), onEmit: (log) => log.body === 'log' && console.log('log') }
  logs.setGlobalLoggerProvider(new LoggerProvider({ processors: [printing] }))
  console.log(
    context.setGlobalContextManager(new AsyncLocalStorageContextManager()),
    trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [printing] })),
    propagation.fields().length,
  )
  tracer.startSpan('theirs').end()
  logger.emit({ body: 'log' })`

test.each([
  ['before', (sdk) => [...REGISTER, '--import', sdk], /started an Open.*joined the Open/s],
  ['after', (sdk) => ['--import', sdk, ...REGISTER], /^railtrace: joined the application's/],
])("loaded %s the application's SDK, it leaves every slot to that SDK", async (_, flags, said) => {
  const { env, requests } = await startReceiver()
  const folder = writeFiles({
    'sdk.mjs': THEIR_SDK,
    'app.mjs': `${CHECK}; check(); console.log(process.listenerCount('SIGTERM'))`,
  })
  const { stdout, stderr } = await runNode(
    [...flags(join(folder, 'sdk.mjs')), join(folder, 'app.mjs')],
    { ...env, OTEL_LOGS_EXPORTER: 'otlp', OTEL_LOG_LEVEL: 'info' },
  )
  expect([stdout, requests]).toEqual(['true true 0\ntheirs\nlog\nguardrails.input own\n0\n', []])
  expect(stderr).toMatch(said)
})

test('an SDK with another version of the API costs one warning, whose fix works', async () => {
  const folder = writeFiles({
    'sdk.mjs': `import api from './api/build/src/index.js'
      console.log(api.trace.setGlobalTracerProvider({ getTracer() {} }))`,
    'app.mjs': '',
  })
  cpSync(join(ROOT, 'node_modules/@opentelemetry/api'), join(folder, 'api'), { recursive: true })
  const version = join(folder, 'api/build/src/version.js')
  writeFileSync(version, readFileSync(version, 'utf8').replace(/'1\.9\.\d+'/, "'1.9.99'"))
  const [sdk, app] = [['--import', join(folder, 'sdk.mjs')], join(folder, 'app.mjs')]
  expect(await runNode([...REGISTER, ...sdk, app])).toMatchObject({
    stdout: 'false\n',
    stderr: expect.stringMatching(/^railtrace: .*load railtrace after your SDK\n$/),
  })
  expect(await runNode([...sdk, ...REGISTER, app])).toMatchObject({ stdout: 'true\n', stderr: '' })
})

test('the Prometheus port costs one warning, whose fix works', async () => {
  const folder = writeFiles({
    'sdk.mjs': `import { NodeSDK } from '@opentelemetry/sdk-node'; new NodeSDK().start()`,
    'app.mjs': `console.log((await fetch('http://127.0.0.1:' + process.env.OTEL_EXPORTER_PROMETHEUS_PORT + '/metrics').catch(() => ({}))).status)`,
  })
  const [sdk, app] = [['--import', join(folder, 'sdk.mjs')], join(folder, 'app.mjs')]
  const env = {
    OTEL_METRICS_EXPORTER: 'prometheus',
    OTEL_EXPORTER_PROMETHEUS_HOST: '127.0.0.1',
    OTEL_EXPORTER_PROMETHEUS_PORT: await freePort(),
    OTEL_TRACES_EXPORTER: 'console',
    OTEL_LOGS_EXPORTER: 'none',
  }
  expect((await runNode([...REGISTER, ...sdk, app], env)).stderr).toMatch(/after your SDK\n$/)
  expect(await runNode([...sdk, ...REGISTER, app], env)).toMatchObject({
    stdout: '200\n',
    stderr: '',
  })
})

test('OTEL_LOG_LEVEL=info says where spans go, and what was patched or skipped', async () => {
  const { stderr } = await runNode(registered(`import '@openai/guardrails'`), {
    OTEL_LOG_LEVEL: ' Info',
    RAILTRACE_DISABLED_LIBRARIES: '@openai/agents',
  })
  expect(stderr).toMatch(/started an OpenTelemetry SDK.*\n.*spans go to the terminal/)
  expect(stderr).toMatch(/patched @openai\/guardrails 0\.2/)
})

test("a CommonJS program's other --require runs once", async () => {
  const folder = writeFiles({
    'first.cjs': "require('node:fs').writeSync(1, 'preloaded ')",
    'app.cjs': '',
  })
  const flags = ['--require', join(folder, 'first.cjs'), '--require', 'railtrace/register']
  expect((await runNode([...flags, join(folder, 'app.cjs')])).stdout).toBe('preloaded ')
})

test.each([
  [
    'process.emit of a signal',
    `console.log(process.emit('SIGINT'))
    process.once('SIGINT', () => console.log('heard'))
    console.log(process.emit('SIGINT', 'SIGINT'))
    setTimeout(() => console.log('alive'), 300)`,
  ],
  ['a beforeExit listener', `process.on('beforeExit', () => console.log('once'))`],
  [
    'a beforeExit listener that starts more work',
    `let turns = 0
    process.on('beforeExit', () => { console.log(++turns); if (turns < 3) setTimeout(() => {}, 20) })`,
  ],
])('%s behaves as without railtrace, and its last check is exported', async (_, source) => {
  const { env, spans } = await startReceiver()
  const args = registered(`${CHECK}; process.once('beforeExit', check)\n${source}`)
  const [traced, plain] = await Promise.all([runNode(args, env), runNode(args.slice(-1))])
  expect([traced, spans.length]).toEqual([plain, 1])
})

test('startTelemetry after shutdown warns, and the serverless recipe exports every call', async () => {
  const { env, spans } = await startReceiver()
  const late = `import { startTelemetry } from 'railtrace/node'
    await startTelemetry().shutdown(); startTelemetry()`
  expect((await runNode(registered(late))).stderr).toMatch(/call flush\(\) in place of/)
  const calls = `await handler({ text: 'a' }); await handler({ text: 'b' }); process.exit()`
  await runNode(registered(recipe('handler.mjs') + calls).slice(-1), env)
  expect(spans).toHaveLength(2)
})
