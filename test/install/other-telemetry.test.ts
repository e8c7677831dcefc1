import { gunzipSync } from 'node:zlib'
import { transformSync } from 'esbuild'
import { beforeAll, describe, expect, test } from 'vitest'
import { recipe } from '../support/examples.ts'
import { listen, sendJson } from '../support/listen.ts'
import { startReceiver } from '../support/receiver.ts'
import { emptyApp, tarball } from './app.ts'

const MAIN = `import * as guardrails from '@openai/guardrails'
  import { metrics, trace } from '@opentelemetry/api'
  import express from 'express'
  import pino from 'pino'
  import { withRoundTrip } from 'railtrace'
  const logger = pino({ base: null, timestamp: false })
  const server = express()
    .get('/chat', (_, response) =>
      trace.getTracer('app').startActiveSpan('own', { attributes: { 'gen_ai.own': 1 } }, async (span) => {
        logger.info('in a request')
        metrics.getMeter('app').createCounter('own').add(1)
        await withRoundTrip(() => guardrails.runGuardrails('Hi', { guardrails: [{ name: 'Secret Keys', config: {} }] }))
        span.end()
        response.end()
      }))
    .listen(0, '127.0.0.1', async () => {
      await (await fetch('http://127.0.0.1:' + server.address().port + '/chat')).text()
      server.close().closeAllConnections()
    })`

const HOOK = `import { register } from 'node:module'
  register('@opentelemetry/instrumentation/hook.mjs', import.meta.url)`
const AUTO = '@opentelemetry/auto-instrumentations-node/register'
const FLUSH = `process.once('beforeExit', () => Sentry.flush(5000))`
const FILES = {
  main: MAIN,
  langfuse: recipe('langfuse.mjs'),
  sentry11: recipe('sentry.mjs') + FLUSH,
  sentry10: recipe('sentry.mjs').replace('@sentry/node', 'sentry10') + FLUSH,
}

let app
beforeAll(async () => {
  app = emptyApp(22)
  await app.npm(
    'install',
    tarball,
    // Langfuse's own peer ranges conflict unless the application holds the exporter to SDK 2.
    '@opentelemetry/exporter-trace-otlp-http@0.223',
    ...['@opentelemetry/auto-instrumentations-node@0.81', '@langfuse/otel@5', '@sentry/node@11'],
    ...['sentry10@npm:@sentry/node@10', 'express@5', 'pino@10', '@openai/guardrails@0.2'],
  )
  app.write('hook.mjs', HOOK)
  for (const [name, source] of Object.entries(FILES)) {
    app.write(`${name}.mjs`, source)
    app.write(`${name}.cjs`, transformSync(source, { format: 'cjs', platform: 'node' }).code)
  }
})

/** A Sentry on loopback, which keeps the names of the spans in each envelope. */
async function startSentry() {
  const names = []
  const url = await listen(({ headers }, body, response) => {
    const lines = String(headers['content-encoding'] ? gunzipSync(body) : body).split('\n')
    for (const item of lines.filter(Boolean).map((line) => JSON.parse(line))) {
      if (item.type === 'transaction' && item.transaction) names.push(item.transaction)
      for (const span of item.spans ?? item.items ?? []) names.push(span.description ?? span.name)
    }
    sendJson(response, {})
  })
  return { names, dsn: `${url.replace('//', '//key@')}/1` }
}

const isOurs = (name) => name.startsWith('guardrails.')
const own = (names) => names.filter((name) => !isOurs(name)).map((name) => name.replace(/:\d+/, ''))

async function run(preloads, format) {
  const [receiver, sentry] = [await startReceiver(), await startSentry()]
  const flags = preloads.flatMap((name) => [format === 'mjs' ? '--import' : '--require', name])
  const printed = await app.run('node', [...flags, `main.${format}`], {
    ...(preloads.includes(AUTO)
      ? { ...receiver.env, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json', OTEL_LOGS_EXPORTER: 'otlp' }
      : { OTEL_METRICS_EXPORTER: 'none', OTEL_LOGS_EXPORTER: 'none' }),
    OTEL_NODE_ENABLED_INSTRUMENTATIONS: 'http,undici,express,pino',
    LANGFUSE_BASE_URL: receiver.url,
    LANGFUSE_PUBLIC_KEY: 'pk',
    LANGFUSE_SECRET_KEY: 'sk',
    SENTRY_DSN: sentry.dsn,
  })
  const spans = [...receiver.spans.map(({ name }) => name), ...sentry.names]
  return {
    rails: spans.filter(isOurs).sort(),
    own: {
      spans: own(spans).sort(),
      metrics: [...new Set(own(receiver.metrics().map(({ name }) => name)))].sort(),
      logs: receiver.logs().map(({ body, traceId }) => [body.stringValue, Boolean(traceId)]),
      printed: printed.replace(/"[\da-f]{16,}"|node:\d+/g, 'ID'),
    },
  }
}

describe.each(['mjs', 'cjs'])('in a .%s application', (format) => {
  test.each([
    ['auto-instrumentations', format === 'mjs' ? ['./hook.mjs', AUTO] : [AUTO]],
    ...['langfuse', 'sentry10', 'sentry11'].map((name) => [name, [`./${name}.${format}`]]),
  ])('%s sends what it did, and the rail spans, in both orders', async (name, theirs) => {
    const plain = await run(theirs, format)
    expect(plain.own.spans).toContain('own')
    if (name === 'auto-instrumentations') {
      expect(plain.own.spans.join()).toMatch(/request handler/)
      expect(plain.own.logs).toEqual([['in a request', true]])
      expect(plain.own.metrics).toContain('own')
    }
    for (const order of [
      ['railtrace/register', ...theirs],
      [...theirs, 'railtrace/register'],
    ]) {
      expect(await run(order, format), order.join()).toEqual({
        own: plain.own,
        rails: ['guardrails.input Secret Keys', 'guardrails.roundtrip'],
      })
    }
  })
})

test("the docs' filter keeps HTTP spans out of Langfuse", async () => {
  const receiver = await startReceiver()
  app.write(
    'filtered.mjs',
    `import { trace } from '@opentelemetry/api'
    import { withConversation } from 'railtrace'
    const tracer = trace.getTracer('app')
    withConversation('c1', () => {
      tracer.startSpan('GET').end()
      tracer.startSpan('chat', { attributes: { 'gen_ai.operation.name': 'chat' } }).end()
    })`,
  )
  await app.run('node', ['--import', './langfuse.mjs', 'filtered.mjs'], {
    LANGFUSE_BASE_URL: receiver.url,
    LANGFUSE_PUBLIC_KEY: 'pk',
    LANGFUSE_SECRET_KEY: 'sk',
    OTEL_METRICS_EXPORTER: 'none',
    OTEL_LOGS_EXPORTER: 'none',
  })
  expect(receiver.spans).toMatchObject([
    { name: 'chat', attributes: { 'gen_ai.conversation.id': 'c1' } },
  ])
})
