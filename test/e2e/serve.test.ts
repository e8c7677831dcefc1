import { once } from 'node:events'
import { get } from 'node:http'
import { expect, test, vi } from 'vitest'
import { gate, saying, toArray } from '../support/fixtures.ts'
import { CHAT } from '../support/hosted.ts'
import { listen } from '../support/listen.ts'
import { CLI, registered, runNode, startNode, writeFiles } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { startReceiver } from '../support/receiver.ts'
import { CONVERSATION, distinct, ROUND_TRIP } from '../support/sdk.ts'
import { configWith, startServe, WORDS_CONFIG } from '../support/serve.ts'

const SERVICE = `
  import { createServer } from 'node:http'
  import { context, propagation } from '@opentelemetry/api'
  import { allow, traceRail } from 'railtrace'
  const classify = traceRail({ name: 'classifier', type: 'input' }, () => allow())
  const server = createServer((request, response) =>
    context.with(propagation.extract(context.active(), request.headers), () =>
      response.end(JSON.stringify(classify()))),
  ).listen(0, '127.0.0.1', () => console.log('port', server.address().port))`

test('the server and a rail service make one trace with the same IDs, and the provider gets neither', async () => {
  const [receiver, provider] = [await startReceiver(), await startProvider()]
  const service = startNode(registered(SERVICE), { ...receiver.env, OTEL_SERVICE_NAME: 'safety' })
  const [, port] = await service.printed(/port (\d+)/)
  const server = await startServe(
    configWith(`httpRail({ name: 'safety', url: 'http://127.0.0.1:${port}' })`),
    { ...receiver.env, OPENAI_BASE_URL: provider.url },
  )
  const thread_id = 'разговор 会話 a+b,c;d%'
  await toArray(await server.chat.create(saying('hi', { stream: true, guardrails: { thread_id } })))
  service.child.kill()
  await Promise.all([server.stop(), service.exited])

  const { spans } = receiver
  expect(spans.map((span) => `${span.service}: ${span.name}`).sort()).toEqual([
    'railtrace: chat fake',
    'railtrace: guardrails.input safety',
    'railtrace: guardrails.output safety',
    'railtrace: guardrails.request',
    'safety: guardrails.input classifier',
    'safety: guardrails.input classifier',
  ])
  expect(new Set(spans.map((span) => span.traceId)).size).toBe(1)
  expect(distinct(spans, CONVERSATION)).toEqual([thread_id])
  expect([distinct(spans, ROUND_TRIP).length, distinct(spans, 'request.id').length]).toEqual([1, 1])
  expect(JSON.stringify(provider.requests)).not.toMatch(
    new RegExp(`baggage|разговор|${distinct(spans, ROUND_TRIP)}`),
  )
})

test('SIGTERM finishes an accepted request, exports its spans and exits 0', async () => {
  const { opened, open } = gate()
  const [receiver, provider] = [await startReceiver(), await startProvider(() => opened)]
  const server = await startServe(WORDS_CONFIG, { ...receiver.env, OPENAI_BASE_URL: provider.url })
  const reply = server.chat.create(saying('hi'))
  await vi.waitFor(() => expect(provider.requests).toHaveLength(1), 10_000)
  const exited = server.stop()
  await vi.waitFor(() => expect(fetch(`${server.url}/healthz`)).rejects.toThrow(), 10_000)
  open('Done.')
  expect((await reply).choices[0].message.content).toBe('Done.')
  expect(await exited).toMatchObject({ code: 0, stderr: '' })
  expect(receiver.rails()).toHaveLength(2)
})

test('RAILTRACE_API_KEY guards the server', async () => {
  const server = await startServe(WORDS_CONFIG, { RAILTRACE_API_KEY: 'secret' })
  await expect(server.chat.create(saying('FORBIDDEN'))).rejects.toMatchObject({ status: 401 })
})

test.each([
  [[], /needs --config/],
  [['--config', 'none.mjs'], /none.mjs does not exist/],
  [['--config', 'broken.mjs'], /broken.mjs did not load: createRails: input/],
  [['--config', 'plain.mjs'], /default export of plain.mjs: expected the result of createRails/],
  [['--config', 'good.mjs', '--port', 'http'], /--port must be/],
  [['--config', 'good.mjs', '--host', '0.0.0.0'], /set RAILTRACE_API_KEY/],
  [['--config', 'good.mjs', '--port', 'TAKEN'], /the port is in use/],
])('serve %j fails with one line', async (args, message) => {
  const folder = writeFiles({
    'broken.mjs':
      "import { createRails } from 'railtrace'; export default createRails({ input: 1 })",
    'plain.mjs': 'setInterval(() => {}, 1000); export default {}',
    'good.mjs': WORDS_CONFIG,
  })
  const { port } = new URL(await listen(() => {}))
  const { code, stderr } = await runNode(
    [CLI, 'serve', ...args.map((arg) => arg.replace('TAKEN', port))],
    {},
    folder,
  )
  expect([code, stderr.trimEnd().split('\n')]).toEqual([1, [expect.stringMatching(message)]])
})

test.each(['finish', 'azure prompt'])(
  "the log says blocked for the provider's %s",
  async (said) => {
    const { url } = await startProvider(() => CHAT[said])
    const server = await startServe(WORDS_CONFIG, { OPENAI_BASE_URL: url })
    await server.chat.create(saying('hi')).catch(() => {})
    expect(JSON.parse((await server.printed(/^\{.*\}$/m))[0])).toMatchObject({
      'guardrails.status': 'blocked',
      'guardrails.triggered_rail': 'content_filter',
    })
  },
)

test('with no key, only a Host and an Origin on loopback are served', async () => {
  const { url } = await startServe(WORDS_CONFIG, { OPENAI_BASE_URL: 'http://127.0.0.1:1' })
  const ask = async (headers) =>
    (await once(get(`${url}/v1/models`, { headers }), 'response'))[0].resume().statusCode
  const cases = [
    {},
    { host: 'localhost:1', origin: 'http://[::1]:3000' },
    { host: 'evil.example' },
    { origin: 'https://evil.example' },
    { origin: 'null' },
  ]
  expect(await Promise.all(cases.map(ask))).toEqual([200, 200, 403, 403, 403])
})
