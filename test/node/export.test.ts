import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { listen, sendJson } from '../support/listen.ts'
import { registered, runNode, startNode, writeFiles } from '../support/process.ts'
import { startReceiver } from '../support/receiver.ts'

const app = (body) =>
  registered(`import { createRails, patternRail } from 'railtrace'
    const model = { name: 'echo', generate: async () => ({ message: { role: 'assistant', content: 'ok' } }) }
    const words = patternRail({ name: 'words', patterns: { banned: 'FORBIDDEN' } })
    const pii = patternRail({ name: 'pii', patterns: { email: /\\w+@\\w+/ }, mask: true })
    const rails = createRails({ model, input: [pii, words], output: [pii, words], queue: { maxWaiting: Infinity } })
    const ask = (content, history = []) => rails.generate({ messages: [...history, { role: 'user', content }] })
    const burst = (count) => Promise.all(Array.from({ length: count }, (_, n) => ask(n % 10 ? 'hi' : 'FORBIDDEN')))
    ${body}`)
const STAYS = 'setInterval(() => {}, 1000)'
const blocks = (spans) => [
  spans.filter(({ attributes }) => attributes['rail.stop']).length,
  spans.filter(({ attributes }) => attributes['guardrails.status'] === 'blocked').length,
]
const dropped = (stderr) =>
  [...stderr.matchAll(/dropped (\d+)/g)].reduce((sum, [, count]) => sum + Number(count), 0)

test('in a burst of 5,000 calls every block arrives, and any loss has its true size', async () => {
  const { env, spans } = await startReceiver()
  const { stderr } = await runNode(app('await burst(5000)'), env)
  expect([blocks(spans), spans.length + dropped(stderr)]).toEqual([[500, 500], 4500 * 6 + 500 * 3])
})

test('16 blocked calls with 200 turns each all arrive', async () => {
  const { env, spans } = await startReceiver()
  const turns =
    "Array(200).fill([{ role: 'user', content: 'a@b' }, { role: 'assistant', content: 'ok' }]).flat()"
  const { stderr } = await runNode(
    app(`await Promise.all(Array(16).fill().map(() => ask('FORBIDDEN', ${turns})))`),
    env,
  )
  expect([blocks(spans), stderr]).toEqual([[16, 16], ''])
})

test.each([
  ['answers 503', (_request, response) => sendJson(response, {}, 503)],
  [
    'answers 429 with Retry-After',
    (_request, response) => sendJson(response, {}, 429, { 'retry-after': '1' }),
  ],
  ['drops the connection', (request) => request.socket.destroy()],
])(
  'blocks outlast a backend that %s, and push other spans out of a full queue',
  async (_, refuse) => {
    let refusals = 0
    const { env, spans } = await startReceiver((request, response) => {
      if (++refusals <= 3) refuse(request, response)
      return refusals <= 3
    })
    const { printed } = startNode(app(`await burst(300)\n${STAYS}`), {
      ...env,
      OTEL_BSP_MAX_QUEUE_SIZE: '100',
    })
    await vi.waitFor(() => expect(blocks(spans)).toEqual([30, 30]), 30_000)
    await printed(/dropped \d+ spans .* the queue of 100 is full/)
  },
)

test('a backend that takes 3 s gets each span once, and no loss is reported', async () => {
  const { env, spans } = await startReceiver(
    () => new Promise((resolve) => setTimeout(resolve, 3000)),
  )
  const { stderr } = await runNode(app('await burst(10)'), env)
  await vi.waitFor(() => expect(spans).toHaveLength(57), 10_000)
  expect(stderr).toMatch(/^railtrace: sent 57 spans to .* had not answered by the end\n$/)
})

test('a 415 moves to protobuf, for good', async () => {
  const types = []
  const url = await listen(({ headers }, _body, response) => {
    types.push(headers['content-type'])
    response.writeHead(types.at(-1) === 'application/json' ? 415 : 200).end()
  })
  const { stderr } = await runNode(app("await ask('FORBIDDEN')"), {
    OTEL_EXPORTER_OTLP_ENDPOINT: url,
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '2',
  })
  expect([types, stderr]).toEqual([
    ['application/json', 'application/x-protobuf', 'application/x-protobuf'],
    '',
  ])
})

test('spans that the backend rejects are reported', async () => {
  const url = await listen((_request, _body, response) =>
    sendJson(response, { partialSuccess: { rejectedSpans: '2', errorMessage: 'too old' } }),
  )
  const { stderr } = await runNode(app("await ask('hi')"), { OTEL_EXPORTER_OTLP_ENDPOINT: url })
  expect(stderr).toBe(
    `railtrace: dropped 2 spans on the way to ${url}: it rejected them (too old)\n`,
  )
})

test('a batch size of 0 is ignored with a warning', async () => {
  const { env, spans } = await startReceiver()
  const { stderr } = await runNode(app("await ask('hi')"), {
    ...env,
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '0',
  })
  expect([spans.length, stderr]).toEqual([
    6,
    expect.stringMatching(/^railtrace: ignored OTEL_BSP_MAX_EXPORT_BATCH_SIZE.*\n$/),
  ])
})

const readSpans = (text) =>
  text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line).resourceSpans[0].scopeSpans[0].spans[0])

test('after a crash, the advice is to keep a file, and the file has every span', async () => {
  const { env } = await startReceiver()
  const file = join(writeFiles({}), 'traces.jsonl')
  const { code, stderr } = await runNode(app("await ask('hi')\nthrow new Error('bug')"), {
    ...env,
    RAILTRACE_TRACES_FILE: file,
  })
  expect([code, readSpans(readFileSync(file, 'utf8')).length]).toEqual([1, 6])
  expect(stderr).toMatch(/dropped 6 spans at exit: an uncaught exception .* RAILTRACE_TRACES_FILE/)
})

test('processes share a file, also after a line that was cut, and process.exit() loses nothing', async () => {
  const file = join(writeFiles({ 'traces.jsonl': '{"resourceSp' }), 'traces.jsonl')
  const env = { RAILTRACE_TRACES_FILE: file, OTEL_TRACES_EXPORTER: 'none' }
  await Promise.all([1, 2, 3].map(() => runNode(app('await burst(100)\nprocess.exit()'), env)))
  expect(
    readSpans(readFileSync(file, 'utf8').replace(/^.*\n/, '').replace(/^\n/gm, '')),
  ).toHaveLength(3 * 570)
})

test('a full disk costs one warning and no request', async () => {
  const env = { RAILTRACE_TRACES_FILE: '/dev/full', OTEL_TRACES_EXPORTER: 'otlp/stdout' }
  const { code, stdout, stderr } = await runNode(app('await burst(10)'), env)
  expect([code, readSpans(stdout).length, stderr]).toEqual([
    0,
    57,
    expect.stringMatching(/^railtrace: spans are missing .* ENOSPC.*\n$/),
  ])
})
