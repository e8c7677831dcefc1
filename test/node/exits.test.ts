import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, statSync } from 'node:fs'
import { createServer } from 'node:http2'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { gunzipSync } from 'node:zlib'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { listen, sendJson } from '../support/listen.ts'
import { ROOT, registered, runNode, startNode, writeFiles } from '../support/process.ts'
import { startReceiver } from '../support/receiver.ts'
import { summary } from '../support/sdk.ts'

const app = (body) =>
  registered(`import { setTimeout as sleep } from 'node:timers/promises'
    import { allow, block, createRails } from 'railtrace'
    const rails = createRails({ input: [{ name: 'own', check: ({ text }) => ({ allow, block })[text]() }] })
    const ask = (content) => rails.check({ messages: [{ role: 'user', content }] })
    ${body}`)

describe.each([
  ['process.exit(1)', 1],
  ["setImmediate(() => { throw new Error('crash') })", 1],
  ["Promise.reject(new Error('crash'))", 1],
])('after %s', (ending, code) => {
  test.each([
    ['block', 'input own block!'],
    ['break', 'input own error!'],
  ])('a %s arrives once, with its request, its event and the rest', async (text, verdict) => {
    const { env, spans, rails, logs } = await startReceiver()
    const ended = await runNode(app(`await ask('allow'); await ask('${text}'); ${ending}`), {
      ...env,
      OTEL_LOGS_EXPORTER: 'otlp',
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    })
    expect([ended.code, rails().map(summary).sort(), spans.length, logs().length]).toEqual([
      code,
      ['input own allow', verdict],
      4,
      1,
    ])
    expect(ended.stderr).not.toContain('railtrace:')
  })
})

test('a block is sent without waiting for the batch, so a kill does not lose it', async () => {
  const { env, rails } = await startReceiver()
  startNode(app("await ask('block'); setInterval(() => {}, 1000)"), {
    ...env,
    OTEL_BSP_SCHEDULE_DELAY: '600000',
  })
  await vi.waitFor(() => expect(rails().map(summary)).toEqual(['input own block!']), 20_000)
})

test('an exit with no block waiting makes no request', async () => {
  const { env, requests } = await startReceiver()
  const { stderr } = await runNode(app("await ask('allow'); process.exit()"), env)
  expect([requests, stderr]).toEqual([[], expect.stringMatching(/dropped 2 spans at exit/)])
})

test('a backend that never answers does not keep the process, and the loss is reported', async () => {
  const url = await listen(() => {})
  expect(
    await runNode(app("await ask('block'); process.exit(4)"), { OTEL_EXPORTER_OTLP_ENDPOINT: url }),
  ).toMatchObject({
    code: 4,
    stderr: expect.stringMatching(/dropped 2 spans .* did not take them/),
  })
})

test.each(['http/protobuf', 'grpc', 'zipkin'])('an exit also sends over %s', async (protocol) => {
  const received = []
  const grpc = createServer().on('stream', async (stream, headers) => {
    const chunks = []
    await once(
      stream.on('data', (chunk) => chunks.push(chunk)),
      'end',
    )
    received.push([headers.key, String(Buffer.concat(chunks))])
    stream.respond({ 'content-type': 'application/grpc', 'grpc-status': 0 }, { endStream: true })
  })
  await once(grpc.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void grpc.close())
  const url = await listen(({ headers }, body, response) => {
    received.push([headers.key, String(headers['content-encoding'] ? gunzipSync(body) : body)])
    sendJson(response, {})
  })
  const { stderr } = await runNode(app("await ask('block'); process.exit()"), {
    OTEL_TRACES_EXPORTER: protocol === 'zipkin' ? protocol : 'otlp',
    OTEL_EXPORTER_ZIPKIN_ENDPOINT: url,
    OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
    OTEL_EXPORTER_OTLP_ENDPOINT:
      protocol === 'grpc' ? `http://127.0.0.1:${grpc.address().port}` : url,
    OTEL_EXPORTER_OTLP_HEADERS: 'key=k1',
    OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip',
  })
  expect([received, stderr]).toEqual([
    [[protocol === 'zipkin' ? undefined : 'k1', expect.stringContaining('guardrails.input own')]],
    '',
  ])
})

test.each([
  ['the terminal view', {}, ''],
  ['otlp/stdout', { OTEL_TRACES_EXPORTER: 'otlp/stdout' }, ''],
  ['warnings', { OTEL_EXPORTER_OTLP_ENDPOINT: 'nowhere', OTEL_LOG_LEVEL: 'info' }, ''],
  ["the application's own last line", { OTEL_TRACES_EXPORTER: 'none' }, "console.log('end')"],
])('%s into a pipe that has closed ends nothing', async (_, env, last) => {
  const args = app(`for (let n = 0; n < 4; n++) await sleep(400, await ask('block')); ${last}`)
  const { stdout } = await promisify(execFile)(
    'bash',
    ['-c', '"$@" 2>&1 | true; echo $((PIPESTATUS))', 'bash', process.execPath, ...args],
    { env: { PATH: process.env.PATH, ...env }, cwd: ROOT },
  )
  expect(stdout).toBe('0\n')
})

test('only its owner can read the traces file', async () => {
  const file = join(writeFiles({}), 'traces.jsonl')
  await runNode(app("await ask('block')"), { RAILTRACE_TRACES_FILE: file })
  expect(statSync(file).mode & 0o777).toBe(0o600)
})

test('a masked request is sent at process.exit(0), by a replica with an ID of its own unless the user has set one', async () => {
  const bodies = []
  const { env, rails } = await startReceiver()
  const masking = registered(`import { createRails, piiRail } from 'railtrace'
    await createRails({ input: [piiRail({ mask: true })] }).checkTexts(['pat@example.com'])
    process.exit(0)`)
  for (const more of [
    {},
    { OTEL_NODE_RESOURCE_DETECTORS: 'env' },
    { OTEL_RESOURCE_ATTRIBUTES: 'service.instance.id=own' },
  ]) {
    const file = join(writeFiles({}), 'traces.jsonl')
    await runNode(masking, { ...env, ...more, RAILTRACE_TRACES_FILE: file })
    bodies.push(readFileSync(file, 'utf8'))
  }
  expect(rails().map(summary)).toEqual(Array(3).fill('input pii transform'))
  const ids = bodies.map(
    (body) => /service\.instance\.id","value":\{"stringValue":"([^"]+)/.exec(body)[1],
  )
  expect([new Set(ids).size, ids[2]]).toEqual([3, 'own'])
})
