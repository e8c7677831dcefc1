import { join } from 'node:path'
import { beforeAll, expect, test, vi } from 'vitest'
import { listen } from '../support/listen.ts'
import { CLI, registered, runNode, writeFiles } from '../support/process.ts'
import { attributesOf } from '../support/receiver.ts'
import { CONVERSATION, distinct, ROUND_TRIP } from '../support/sdk.ts'
import { sendTraffic, TRUE_COUNTS } from '../traces/traffic.ts'
import { buildCollector } from './build-collector.mjs'
import { sendingTo, startCollector, startSink } from './collector.ts'

beforeAll(buildCollector, 3_000_000)

const newFile = () => join(writeFiles({}), 'traces.jsonl')
const WAIT = { timeout: 45_000, interval: 500 }
/** Each passed call is four spans, and each blocked one two. */
const app = (body) =>
  registered(`import { createRails, patternRail, withConversation } from 'railtrace'
    const words = patternRail({ name: 'words', patterns: { banned: 'FORBIDDEN' } })
    const model = { name: 'echo', generate: async ({ messages }) => ({ message: { content: messages[0].content } }) }
    const rails = createRails({ model, input: [words], output: [words] })
    const ask = (id, content) => withConversation(id, () => rails.generate({ messages: [{ role: 'user', content }] }))
    ${body}`)

test.each(['http/json', 'http/protobuf', 'grpc'])(
  'over %s, the gateway and the forwarder deliver large captured content',
  async (protocol) => {
    const [sink, other] = [await startSink(newFile()), await startSink(newFile())]
    const keys = new Set()
    const FORWARD_OTLP_ENDPOINT = await listen(async ({ url, headers }, body, response) => {
      keys.add(headers['x-honeycomb-team'])
      const init = {
        method: 'POST',
        body,
        headers: {
          'content-type': headers['content-type'],
          'content-encoding': headers['content-encoding'],
        },
      }
      response.writeHead((await fetch(`http://${other.addresses.http}${url}`, init)).status).end()
    })
    const env = {
      FORWARD_OTLP_ENDPOINT,
      FORWARD_OTLP_HEADER_NAME: 'x-honeycomb-team',
      FORWARD_OTLP_HEADER_VALUE: 'k1',
    }
    const gateway = await startCollector(
      ['gateway.yaml', 'forward.yaml'],
      sendingTo(sink.addresses.grpc),
      { env },
    )
    const calls = app("for (let n = 0; n < 400; n++) await ask('c' + n, '会話'.repeat(2000))")
    const capture = { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true' }
    expect(await runNode(calls, { ...gateway.env(protocol), ...capture })).toMatchObject({
      code: 0,
      stderr: '',
    })
    await vi.waitFor(
      () => expect([sink.spans().length, other.spans().length]).toEqual([1600, 1600]),
      WAIT,
    )
    expect([...keys]).toEqual(['k1'])
  },
)

const ALL_SIGNALS = { OTEL_LOGS_EXPORTER: 'otlp', OTEL_METRICS_EXPORTER: 'otlp' }

async function expectBlockIn(collector) {
  await vi.waitFor(async () => {
    expect(collector.logs()).toMatch(/"gen_ai.conversation.id","value":\{"stringValue":"c1"/)
    expect(collector.logs()).toMatch(/"eventName":"guardrails.verdict"/)
    expect(await collector.scrape()).toMatch(
      /^guardrails_rail_verdicts_total\{.*rail_type="input",rail_verdict="block".*\} 1$/m,
    )
  }, WAIT)
}

test.each(['http/json', 'http/protobuf', 'grpc'])(
  'over %s, a verdict event and a metric come out of the gateway, and out of the forwarder',
  async (protocol) => {
    const sink = await startSink(newFile())
    const backend = await startCollector(['gateway.yaml'], sendingTo(sink.addresses.grpc))
    const gateway = await startCollector(
      ['gateway.yaml', 'forward.yaml'],
      sendingTo(sink.addresses.grpc),
      { env: { FORWARD_OTLP_ENDPOINT: `http://${backend.addresses.http}` } },
    )
    const env = { ...gateway.env(protocol), ...ALL_SIGNALS }
    expect((await runNode(app("await ask('c1', 'FORBIDDEN')"), env)).stderr).toBe('')
    await Promise.all([gateway, backend].map(expectBlockIn))
  },
)

test('the router hands verdict events and metrics to the gateway', async () => {
  const sink = await startSink(newFile())
  const gateway = await startCollector(['gateway.yaml'], sendingTo(sink.addresses.grpc))
  const router = await startCollector(['router.yaml'], {
    exporters: {
      load_balancing: { resolver: { static: { hostnames: [gateway.addresses.grpc] } } },
      'otlp_grpc/gateway': { endpoint: gateway.addresses.grpc },
    },
  })
  await runNode(app("await ask('c1', 'FORBIDDEN')"), { ...router.env(), ...ALL_SIGNALS })
  await expectBlockIn(gateway)
})

test.each(['http/json', 'http/protobuf', 'grpc'])(
  'over %s, odd numbers and dates cost no other span, and a batch past the limit is split',
  async (protocol) => {
    const sink = await startSink(newFile())
    const { stderr } = await runNode(
      app(`const tracer = (await import('@opentelemetry/api')).trace.getTracer('app')
      tracer.startSpan('odd', { attributes: { a: NaN, b: 1e30, c: [1, -Infinity] } }).end()
      tracer.startSpan('undated', { startTime: new Date('no date') }).end()
      for (let n = 0; n < 30; n++) tracer.startSpan('x'.repeat(2 ** 20)).end()
      await ask('c1', 'FORBIDDEN')`),
      // A busy machine needs longer for 30 MB than an exit waits by default.
      { ...sink.env(protocol), OTEL_EXPORTER_OTLP_TIMEOUT: '30000' },
    )
    expect(stderr).toMatch(/^railtrace: dropped 1 span .*no valid date\n$/)
    await vi.waitFor(() => expect(sink.spans()).toHaveLength(33), WAIT)
  },
)

test('the gateway and the forwarder deliver across a restart of their backends', async () => {
  const files = [newFile(), newFile()]
  const stopped = await Promise.all(files.map((file) => startSink(file)))
  await Promise.all(stopped.map((sink) => sink.stop()))
  const env = {
    FORWARD_OTLP_ENDPOINT: `http://${stopped[1].addresses.http}`,
    FORWARD_OTLP_AUTHORIZATION: 'Basic k1',
  }
  const gateway = await startCollector(
    ['gateway.yaml', 'forward.yaml'],
    sendingTo(stopped[0].addresses.grpc),
    { env },
  )
  await runNode(app("await ask('c1', 'FORBIDDEN')"), gateway.env())
  await gateway.printed(/Will retry/)
  const sinks = await Promise.all(
    files.map((file, index) => startSink(file, stopped[index].addresses)),
  )
  await vi.waitFor(() => expect(sinks.map((sink) => sink.spans().length)).toEqual([2, 2]), WAIT)
})

test('the router and two samplers keep every blocked round trip, and whole conversations of the rest', {
  timeout: 180_000,
}, async () => {
  const sink = await startSink(newFile())
  const samplers = await Promise.all(
    [1, 2].map(() =>
      startCollector(['gateway.yaml', 'sampler.yaml'], sendingTo(sink.addresses.grpc)),
    ),
  )
  const hostnames = samplers.map(({ addresses }) => addresses.grpc)
  const router = await startCollector(['router.yaml'], {
    exporters: { load_balancing: { resolver: { static: { hostnames } } } },
  })
  const calls = `for (let n = 0; n < 200; n++) {
    for (const text of ['hi', 'more', 'bye']) await ask('c' + n, text)
    await ask('b' + n, 'FORBIDDEN')
    await ask(undefined, 'hi')
  }`
  await runNode(app(calls), router.env())
  const read = () => sink.spans().map((span) => ({ attributes: attributesOf(span.attributes) }))
  const inConversations = (prefix) =>
    read().filter(({ attributes }) => attributes[CONVERSATION]?.startsWith(prefix))
  await vi.waitFor(() => expect(inConversations('b')).toHaveLength(400), {
    ...WAIT,
    timeout: 120_000,
  })
  await Promise.all(samplers.map((sampler) => sampler.stop()))
  await sink.stop()

  const sampled = distinct(inConversations('c'), CONVERSATION).length
  const unnamed = distinct(
    read().filter(({ attributes }) => !attributes[CONVERSATION]),
    ROUND_TRIP,
  ).length
  expect(inConversations('c')).toHaveLength(sampled * 12)
  for (const kept of [sampled, unnamed]) expect(kept).toSatisfy((count) => count > 2 && count < 50)
})

test("the Collector's file gives the true counts", async () => {
  const file = newFile()
  const sink = await startSink(file)
  await sendTraffic(sink.env('http/protobuf'))
  await sink.stop()
  expect(
    JSON.parse((await runNode([CLI, 'report', '--json', '--from', file])).stdout),
  ).toMatchObject(TRUE_COUNTS)
})

test('the gateway gives spans the names that RAILTRACE_SPAN_NAMES=verdict does, and only once', async () => {
  const sinks = [await startSink(newFile()), await startSink(newFile()), await startSink(newFile())]
  const [plain, named] = await Promise.all(
    sinks
      .slice(1)
      .map(({ addresses }) => startCollector(['gateway.yaml'], sendingTo(addresses.grpc))),
  )
  const verdict = { RAILTRACE_SPAN_NAMES: 'verdict' }
  for (const env of [
    { ...sinks[0].env(), ...verdict },
    plain.env(),
    { ...named.env(), ...verdict },
  ])
    await sendTraffic(env)
  await vi.waitFor(() => {
    const [direct, ...others] = sinks.map((sink) =>
      sink
        .spans()
        .map(({ name }) => name)
        .sort(),
    )
    expect(direct).toEqual(
      expect.arrayContaining([
        'guardrails.request: blocked by words',
        'guardrails.output trial: would block',
      ]),
    )
    expect(others).toEqual([direct, direct])
  }, WAIT)
})
