import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { examplesIn, recipe } from '../support/examples.ts'
import { CHAT } from '../support/hosted.ts'
import { freePort } from '../support/listen.ts'
import { REGISTER } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { startReceiver } from '../support/receiver.ts'
import { CONVERSATION, pairs } from '../support/sdk.ts'
import { emptyApp, tarball } from './app.ts'

const example = (page, name) => examplesIn(page).find((found) => found.name === name).code
const GUARDRAILS_APP = example('README.md', 'app.mjs')
const PAIR = ['input Contains PII transform', 'output Secret Keys allow']
const CHECK = `import { block, traceRail, withConversation } from 'railtrace'
  import { trace } from '@opentelemetry/api'
  withConversation('c1', traceRail({ name: 'own', type: 'input' }, () => {
    trace.getTracer('app').startSpan('theirs').end()
    return block()
  }))`

async function beside(major, ...installs) {
  const app = emptyApp(major)
  for (const packages of installs) await app.npm('install', ...packages.split(' '))
  const [receiver, provider] = [
    await startReceiver(),
    await startProvider(({ messages }) => CHAT[messages[0].content] ?? 'Hello.'),
  ]
  const env = {
    ...receiver.env,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    OTEL_METRICS_EXPORTER: 'none',
    OTEL_LOGS_EXPORTER: 'none',
    OPENAI_BASE_URL: provider.url,
    OPENAI_API_KEY: 'none',
  }
  function node(source, flags = REGISTER, more = {}) {
    app.write('main.mjs', source)
    return app.run('node', [...flags, 'main.mjs'], { ...env, ...more })
  }
  return { ...app, env, receiver, node }
}

test.each([
  [20, 'ai@5 @ai-sdk/openai-compatible@1'],
  [22, 'ai@6 @ai-sdk/openai-compatible@2'],
  [24, 'ai@7 @ai-sdk/openai-compatible@3'],
])('on Node %i beside %s, a block is a refusal, whole and streamed', async (major, packages) => {
  const { node, receiver } = await beside(major, packages, tarball)
  const streamed = `import { streamText } from 'ai'
    for (const prompt of ['pipe bomb', 'hello']) {
      const result = streamText({ model, prompt })
      await result.consumeStream()
      console.log(await result.finishReason, await result.text)
    }`
  const refusal = "content-filter Sorry, I can't help with that.\n"
  expect(await node(example('docs/ai-sdk.md', 'ai-sdk.mjs') + streamed)).toBe(
    `${refusal}${refusal}stop Hello.\n`,
  )

  receiver.spans.length = 0
  await node(`${example('docs/ai-sdk.md', 'ai-sdk.mjs')}
    for (const each of [model, provider('bare')]) await generateText({ model: each, prompt: 'finish' })`)
  const filtered = ['output content_filter block!']
  // `ai` 5 has no hook, so there only the middleware sees the provider's block.
  expect(pairs(receiver.rails()).slice(1)).toEqual([
    ['input topics allow', ...filtered],
    ...(major === 20 ? [] : [filtered]),
  ])
})

test('beside langchain 1.5, its own checks are traced and the middleware works', async () => {
  const { node, receiver } = await beside(22, 'langchain@1.5 @langchain/openai@1.5', tarball)
  const source = example('docs/langchain.md', 'langchain.mjs')
    .replace('{ createAgent }', '{ createAgent, piiMiddleware }')
    .replace('middleware: [', "middleware: [piiMiddleware('ip'), ")
  expect(await node(source)).toBe('I am [EMAIL]\n')
  expect(pairs(receiver.rails())).toEqual([
    ['input PIIMiddleware[ip] allow', 'input pii transform', 'output pii allow'],
  ])
})

test('beside @langchain/core 0.3 and ai 4 it runs, and an entry says what it needs', async () => {
  const { node, receiver } = await beside(20, 'langchain@0.3 @langchain/core@0.3 ai@4', tarball)
  const printed = await node(`${CHECK}
    await import('railtrace/ai-sdk').catch(({ message }) => console.log(message))`)
  expect(printed).toMatch(/^railtrace\/ai-sdk needs ai 5.* 4\.\S+ is installed/)
  expect(pairs(receiver.rails())).toEqual([['input own block!']])
})

describe.each([20, 22, 24])('on Node %i', (major) => {
  test.each([
    ['@vercel/otel@2', tarball],
    [tarball, '@vercel/otel@2'],
  ])('installing %s and then %s gives spans through @vercel/otel', async (...installs) => {
    const { node, write, receiver } = await beside(major, ...installs)
    write(
      'otel.mjs',
      `import { registerOTel } from '@vercel/otel'; registerOTel({ serviceName: 'theirs' })`,
    )
    const flush = `\nawait (await import('railtrace/node')).startTelemetry().flush()`
    await node(CHECK + flush, [...REGISTER, '--import', './otel.mjs'])
    expect(receiver.rails()).toMatchObject([{ service: 'theirs' }])
  })
})

test.each([
  [20, '@opentelemetry/sdk-node@0.57'],
  [22, '@opentelemetry/sdk-node@0.203'],
  [24, '@opentelemetry/sdk-node@0.302 @opentelemetry/api@1.10'],
])('on Node %i, %s gets the spans in every way of adding railtrace', async (major, packages) => {
  const { node, write, receiver } = await beside(major, `${packages} @openai/guardrails`, tarball)
  const sdk = (options) => `import { NodeSDK } from '@opentelemetry/sdk-node'
    import * as railtrace from 'railtrace'
    const sdk = new NodeSDK({ serviceName: 'theirs', ${options} })
    sdk.start()
    process.once('beforeExit', () => sdk.shutdown())`
  write('sdk.mjs', sdk(''))
  write('instrumented.mjs', sdk('instrumentations: [new railtrace.RailsInstrumentation()]'))
  for (const flags of [
    [...REGISTER, '--import', './sdk.mjs'],
    ['--import', './sdk.mjs', ...REGISTER],
    ['--import', './instrumented.mjs'],
  ]) {
    receiver.spans.length = 0
    expect(await node(GUARDRAILS_APP, flags)).toBe('')
    expect(pairs(receiver.rails()), flags.join(' ')).toEqual([PAIR])
    expect(receiver.rails()[0].service).toBe('theirs')
  }

  receiver.requests.length = 0
  await node(CHECK, [...REGISTER, '--import', './sdk.mjs'], { OTEL_LOGS_EXPORTER: 'otlp' })
  expect(receiver.logs().map(({ body }) => body.stringValue)).toEqual(['guardrails.verdict'])

  const printing = `{ onStart() {}, async shutdown() {}, onEnd: (span) => console.log(span.name, span.attributes['${CONVERSATION}']) }`
  write('ids.mjs', sdk(`spanProcessors: [new railtrace.RailIdsSpanProcessor(), ${printing}]`))
  expect(await node(CHECK, ['--import', './ids.mjs'])).toBe('theirs c1\nguardrails.input own c1\n')
})

test('beside instrumentation-openai, tokens count once', async () => {
  const packages = '@opentelemetry/instrumentation-openai@0.21 openai@6'
  const { write, run, env, receiver } = await beside(22, `${tarball} ${packages}`)
  write(
    'main.cjs',
    `const { OpenAIInstrumentation } = require('@opentelemetry/instrumentation-openai')
    require('railtrace/node').startTelemetry({ instrumentations: [new OpenAIInstrumentation()] })
    const model = require('railtrace/openai').openaiModel(new (require('openai'))(), { model: 'fake' })
    require('railtrace').createRails({ model }).generate({ messages: [{ role: 'user', content: 'hi' }] })`,
  )
  await run('node', ['main.cjs'], { ...env, OTEL_METRICS_EXPORTER: 'otlp' })
  const tokens = receiver.spans.flatMap(
    (span) => span.attributes['gen_ai.usage.input_tokens'] ?? [],
  )
  const counting = receiver.metrics().filter(({ name }) => name === 'gen_ai.client.token.usage')
  expect([tokens, new Set(counting.map(({ scope }) => scope)).size]).toEqual([[7], 1])
})

test.each([false, true])('Next.js gives paired spans (@vercel/otel: %s)', async (vercel) => {
  const packages = 'next@16 react@19 react-dom@19 @vercel/otel@2 @openai/guardrails'
  const { write, run, start, env, receiver } = await beside(22, `${packages} ${tarball}`)
  const otel = vercel
    ? "(await import('@vercel/otel')).registerOTel({ serviceName: 'theirs' });"
    : ''
  write('next.config.mjs', recipe('next.config.mjs'))
  write('instrumentation.js', recipe('instrumentation.js').replace(/\/\/ With.*/, otel))
  const [, imports, body] = /^(.*?guardrails')(.*)$/s.exec(GUARDRAILS_APP)
  write(
    'app/chat/route.js',
    `${imports}\nexport async function POST() {${body}\nreturn new Response()}`,
  )
  const next = 'node_modules/next/dist/bin/next'
  await run('node', [next, 'build'])

  const port = await freePort()
  const server = start('node', [next, 'start', '-H', '127.0.0.1', '-p', port], {
    ...env,
    OTEL_BSP_SCHEDULE_DELAY: '100',
  })
  onTestFinished(() => void server.child.kill('SIGKILL'))
  await server.printed(/Ready/)
  expect((await fetch(`http://127.0.0.1:${port}/chat`, { method: 'POST' })).status).toBe(200)
  await vi.waitFor(() => expect(pairs(receiver.rails())).toEqual([PAIR]), 30_000)
  expect(receiver.rails()[0].service === 'theirs').toBe(vercel)
})
