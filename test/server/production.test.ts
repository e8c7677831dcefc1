import OpenAI from 'openai'
import { createRails } from 'railtrace'
import { openaiModel } from 'railtrace/openai'
import { createHandler } from 'railtrace/server'
import { expect, test, vi } from 'vitest'
import { ADDRESS, gate, saying, toArray, words } from '../support/fixtures.ts'
import { listen } from '../support/listen.ts'
import { rawReply, startProvider } from '../support/provider.ts'
import { CONVERSATION, distinct, startSdk } from '../support/sdk.ts'
import { startServer, THREAD } from './serve-handler.ts'

const clientOf = (handler) =>
  new OpenAI({
    apiKey: 'none',
    baseURL: 'http://127.0.0.1/v1',
    maxRetries: 0,
    fetch: (...args) => handler(new Request(...args)),
  })

test('config_id, else model, picks one of several engines, and /v1/models lists them', async () => {
  const { model } = await startProvider()
  const client = clientOf(
    createHandler({
      open: createRails({ model }),
      strict: createRails({ model, input: [words()] }),
    }),
  )
  const ask = (fields) => client.chat.completions.create(saying('FORBIDDEN', fields))
  expect((await client.models.list()).data).toMatchObject([
    { id: 'open', object: 'model' },
    { id: 'strict' },
  ])
  expect(await ask({ model: 'open' })).toMatchObject({
    guardrails: { status: 'passed' },
  })
  expect(
    await ask({ model: 'open', guardrails: { config_id: 'strict', thread_id: THREAD } }),
  ).toMatchObject({ model: 'strict', guardrails: { status: 'blocked' } })
  for (const name of ['other', 'constructor', undefined])
    await expect(ask({ model: name })).rejects.toMatchObject({
      status: 404,
      code: 'model_not_found',
    })
  expect(
    await client.post('/checks', { body: saying('FORBIDDEN', { model: 'strict' }) }),
  ).toMatchObject({ status: 'blocked' })
})

test("a single engine answers to any name, as NeMo's clients send it", async () => {
  const { chat } = await startServer()
  expect(
    (await chat.create(saying('hi', { guardrails: { config_id: 'any', thread_id: THREAD } })))
      .model,
  ).toBe('fake')
})

test.each([
  [{ thread_id: THREAD }, 'c1', THREAD],
  [{}, 'c1', 'c1'],
  [{}, Buffer.from('会話').toString('latin1'), '会話'],
  [{}, '', 'sent'],
])('with %j and the header "%s", the conversation is %s', async (guardrails, header, expected) => {
  const sdk = startSdk()
  const { post } = await startServer({ trustBaggage: true })
  await post(saying('hi', { guardrails }), {
    'x-conversation-id': header,
    baggage: `${CONVERSATION}=sent`,
  })
  expect(distinct(sdk.spans, CONVERSATION)).toEqual([expected])
})

test('trustBaggage works with no SDK', async () => {
  const { post } = await startServer({ trustBaggage: true })
  expect(
    (await post(saying('hi'), { baggage: 'guardrails.roundtrip.id=r1' })).headers.get(
      'x-roundtrip-id',
    ),
  ).toBe('r1')
})

test.each([
  [true, { user: 'u1', safety_identifier: 'u2' }, 'u2'],
  [true, { user: 'u1' }, 'u1'],
  [false, { user: 'u1' }, undefined],
])('with recordUser: %s, %j is the user %s', async (recordUser, fields, expected) => {
  const sdk = startSdk()
  const { post, upstream } = await startServer({ recordUser })
  await post(saying('hi', fields))
  expect([distinct(sdk.spans, 'user.id'), upstream[0].body]).toMatchObject([[expected], fields])
})

test('a broken rail is told from a policy block, and replies have every required key', async () => {
  const { chat } = await startServer({ rails: { output: [{ name: 'broken', check() {} }] } })
  expect((await chat.create(saying('FORBIDDEN'))).guardrails.failed).toBeUndefined()
  expect(await chat.create(saying('hi'))).toMatchObject({
    guardrails: { failed: true },
    choices: [{ logprobs: null, message: { refusal: null } }],
  })
})

test("the client's parse reads a model's refusal", async () => {
  const { chat } = await startServer({ script: () => rawReply({ content: null, refusal: 'No.' }) })
  const response_format = { type: 'json_schema', json_schema: { name: 'any', schema: {} } }
  expect((await chat.parse(saying('hi', { response_format }))).choices[0].message).toMatchObject({
    content: null,
    refusal: 'No.',
    parsed: null,
  })
})

test("a provider's status, code and param reach the client and the span, and its message neither", async () => {
  const sdk = startSdk()
  const error = { message: ADDRESS, code: 'context_length_exceeded', param: 'messages[0].content' }
  const { chat } = await startServer({ script: () => ({ status: 400, body: { error } }) })
  await expect(chat.create(saying('hi'))).rejects.toMatchObject({
    status: 400,
    code: error.code,
    param: error.param,
    error: { provider_status: 400 },
  })
  expect(sdk.span('guardrails.request').attributes).toMatchObject({
    'guardrails.provider.status': 400,
    'guardrails.provider.code': error.code,
    'guardrails.provider.param': error.param,
  })
  expect(await sdk.everything()).not.toContain(ADDRESS)
})

test('a stream that is cut short says so, to the client and on the span', async () => {
  const sdk = startSdk()
  const { chat } = await startServer({ script: () => ({ content: 'Hel', cut: true }) })
  await expect(toArray(await chat.create(saying('hi', { stream: true })))).rejects.toThrow(
    'ended before its reply did',
  )
  expect(sdk.span('guardrails.request').status.message).toMatch(/ended before its reply did/)
})

test("the provider's refusal of the server's key says whose key it is", async () => {
  const { chat } = await startServer({
    script: () => ({ status: 401, body: { error: { code: 'invalid_api_key' } } }),
  })
  await expect(chat.create(saying('hi'))).rejects.toMatchObject({
    code: 'upstream_auth_error',
    message: expect.stringMatching(/server's own key/),
  })
})

test("Retry-After is kept when an error's headers are a plain object, as in openai 4", async () => {
  const generate = () =>
    Promise.reject(Object.assign(new Error(), { status: 429, headers: { 'retry-after': '7' } }))
  const { post } = await startServer({ rails: { model: { name: 'old', generate } } })
  expect((await post(saying('hi'))).headers.get('retry-after')).toBe('7')
})

test('a stream has headers once the provider has answered, and comments while it is silent', async () => {
  vi.useFakeTimers({ toFake: ['setInterval'] })
  const baseURL = await listen((_request, _body, response) =>
    response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders(),
  )
  const { post } = await startServer({
    rails: { model: openaiModel(new OpenAI({ baseURL, apiKey: 'none' }), { model: 'slow' }) },
  })
  const reader = (await post(saying('hi', { stream: true }))).body
    .pipeThrough(new TextDecoderStream())
    .getReader()
  expect((await reader.read()).value).toBe(': keep-alive\n\n')
  vi.advanceTimersByTime(10_000)
  expect((await reader.read()).value).toMatch(/^: keep-alive\n\n/)
  await reader.cancel()
})

test('past the budget of bytes in flight, large requests get 503 and small ones are served', async () => {
  const { opened, open } = gate()
  const generate = async ({ messages }) => ({
    message: { content: messages[0].content === 'hi' ? 'ok' : await opened },
  })
  const { post } = await startServer({ rails: { model: { name: 'slow', generate }, input: [] } })
  const body = JSON.stringify(saying('x'.repeat(19 * 2 ** 20)))
  const large = Array.from({ length: 7 }, () => post(body))
  const refused = await Promise.race(large)
  expect([
    refused.status,
    refused.headers.get('retry-after'),
    (await post(saying('hi'))).status,
  ]).toEqual([503, '1', 200])
  open('ok')
  expect((await Promise.all(large)).filter(({ ok }) => ok)).toHaveLength(6)
  expect((await post(body)).status).toBe(200)
})
