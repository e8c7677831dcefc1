import { once } from 'node:events'
import { connect } from 'node:net'
import { expect, onTestFinished, test, vi } from 'vitest'
import { ADDRESS, gate, LONG, RAW, saying, toArray } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startReceiver } from '../support/receiver.ts'
import { startServe, WORDS_CONFIG } from '../support/serve.ts'

async function openSocket(url, body) {
  const socket = connect(new URL(url).port, '127.0.0.1').on('error', () => {})
  onTestFinished(() => void socket.destroy())
  await once(socket, 'connect')
  if (body)
    socket.write(
      `POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: ${body.length}\r\n\r\n${body}`,
    )
  return socket
}

test('each request is one JSON line, with no text, key or message of the provider', async () => {
  const error = { message: ADDRESS, code: 'bad_value', param: 'temperature' }
  const provider = await startProvider(({ temperature }) =>
    temperature ? { status: 400, body: { error } } : 'Hello.',
  )
  const server = await startServe(
    WORDS_CONFIG,
    { OPENAI_BASE_URL: provider.url, RAILTRACE_API_KEY: 'none' },
    ['--record-user'],
  )
  const headers = { 'x-conversation-id': 'c1' }
  const { response } = await server.chat
    .create(saying('FORBIDDEN', { user: 'u1' }), { headers })
    .withResponse()
  await toArray(await server.chat.create(saying(ADDRESS, { stream: true })))
  await expect(server.chat.create(saying('hi', { temperature: 9 }))).rejects.toThrow()
  const refused = await fetch(`${server.url}/${ADDRESS}`, {
    headers: { authorization: 'Bearer FORBIDDEN' },
  })
  const { stdout } = await server.stop()

  const [, ...lines] = stdout.trimEnd().split('\n')
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([
    {
      route: '/v1/chat/completions',
      status: 200,
      duration_ms: expect.any(Number),
      'request.id': response.headers.get('x-request-id'),
      'guardrails.roundtrip.id': response.headers.get('x-roundtrip-id'),
      'gen_ai.conversation.id': 'c1',
      'user.id': 'u1',
      'guardrails.status': 'blocked',
      'guardrails.triggered_rail': 'words',
    },
    { status: 200, 'guardrails.status': 'passed' },
    {
      status: 400,
      'guardrails.provider.status': 400,
      'guardrails.provider.code': 'bad_value',
      'guardrails.provider.param': 'temperature',
    },
    { route: '*', status: 401, 'request.id': refused.headers.get('x-request-id') },
  ])
  expect(stdout).not.toMatch(RAW)
})

test('SIGTERM does not wait for an idle socket', async () => {
  const server = await startServe(WORDS_CONFIG, {}, ['--drain-timeout', '3600'])
  await openSocket(server.url)
  expect(await server.stop()).toMatchObject({ code: 0, stderr: '' })
})

test('a stalled reader and a hung provider are cut at the drain timeout, and their spans are sent', async () => {
  const provider = await startProvider(({ stream }) => ({
    chunks: stream ? Array(2000).fill(LONG) : [],
    hang: true,
  }))
  const receiver = await startReceiver()
  const server = await startServe(
    WORDS_CONFIG,
    { ...receiver.env, OPENAI_BASE_URL: provider.url },
    ['--drain-timeout', '0.5'],
  )
  for (const stream of [true, false])
    await openSocket(server.url, JSON.stringify(saying('hi', { stream })))
  await vi.waitFor(() => expect(provider.requests).toHaveLength(2), 10_000)
  expect(await server.stop()).toMatchObject({ code: 0, stderr: '' })
  expect(receiver.spans.flatMap(({ attributes }) => attributes['guardrails.status'] ?? [])).toEqual(
    ['cancelled', 'cancelled'],
  )
})

test('a terminal that closes drains the server as SIGTERM does', async () => {
  const { opened, open } = gate()
  const [receiver, provider] = [await startReceiver(), await startProvider(() => opened)]
  const server = await startServe(WORDS_CONFIG, { ...receiver.env, OPENAI_BASE_URL: provider.url })
  const reply = server.chat.create(saying('hi'))
  await vi.waitFor(() => expect(provider.requests).toHaveLength(1), 10_000)
  server.child.stdout.destroy()
  server.child.kill('SIGHUP')
  await vi.waitFor(() => expect(fetch(`${server.url}/healthz`)).rejects.toThrow(), 10_000)
  server.child.kill('SIGHUP')
  open('Done.')
  expect((await reply).choices[0].message.content).toBe('Done.')
  expect([(await server.exited).code, receiver.rails().length]).toEqual([0, 2])
})
