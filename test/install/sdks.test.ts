import { expect, test } from 'vitest'
import { REGISTER } from '../support/process.ts'
import { CONVERSATION, pairs } from '../support/sdk.ts'
import { tarball } from './app.ts'
import { beside, CHECK, GUARDRAILS_APP, PAIR } from './beside.ts'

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
