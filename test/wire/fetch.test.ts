import { gzipSync } from 'node:zlib'
import { createOpenAI } from '@ai-sdk/openai'
import * as anthropic from '@anthropic-ai/sdk'
import { trace } from '@opentelemetry/api'
import { generateText, wrapLanguageModel } from 'ai'
import * as openai from 'openai'
import { allow, createRails, withConversation, withRoundTrip } from 'railtrace'
import { railsMiddleware } from 'railtrace/ai-sdk'
import { guardFetch } from 'railtrace/fetch'
import { openaiModel } from 'railtrace/openai'
import { describe, expect, test, vi } from 'vitest'
import { ADDRESS, gate, LONG, saying, user, words } from '../support/fixtures.ts'
import { freePort } from '../support/listen.ts'
import { distinct, pairs, ROUND_TRIP, startSdk } from '../support/sdk.ts'
import { posting } from '../support/wire.ts'
import { anthropicOn, CLIENTS, openaiOn } from './clients.ts'
import { startGuarded } from './guarded.ts'
import { chatReply, inAnyProtocol, messagesReply } from './replies.ts'

const hello = inAnyProtocol(() => ({ text: 'Hello.' }))
const counted = async (sdk, name) =>
  (await sdk.metric(name)).map(({ value }) => value.sum ?? value).filter(Boolean)

describe.each(
  CLIENTS.slice(0, 7).flatMap((client) => [
    [...client, false],
    [...client, true],
  ]),
)('beside the patches, %s (%#)', (_, client, streams) => {
  test("each thing counts once, a refusal is not the provider's, and no ID goes to it", async () => {
    const sdk = startSdk({ libraries: { openai, '@anthropic-ai/sdk': anthropic } })
    const guarded = await startGuarded(hello, {}, { input: [words()] })
    const ask = client(guarded, streams)
    await withConversation('chat-42', async () => {
      await withRoundTrip('trip-7', () => ask([user('hi')]))
      await ask([user('FORBIDDEN')])
    })
    expect(pairs(sdk.rails())).toEqual([['input words allow'], ['input words block!']])
    expect(sdk.rails()[0].attributes[ROUND_TRIP]).toBe('trip-7')
    expect([
      await counted(sdk, 'guardrails.requests'),
      await counted(sdk, 'gen_ai.client.token.usage'),
    ]).toEqual([
      [1, 1],
      [7, 3],
    ])
    expect(JSON.stringify(guarded.requests)).not.toMatch(/chat-42|trip-7/)
  })
})

test("a provider's own refusal is recorded once, and Anthropic's client sends no ID with no patch", async () => {
  const sdk = startSdk()
  const reply = messagesReply({ text: 'No.' })
  const guarded = await startGuarded(
    () => ({ body: { ...reply.body, stop_reason: 'refusal' } }),
    {},
    {},
  )
  await withConversation('chat-42', () =>
    anthropicOn(guarded).messages.create(saying('hi', { model: 'm', max_tokens: 9 })),
  )
  expect([sdk.verdicts(), guarded.requests[0].headers.baggage]).toEqual([
    ['output refusal block!'],
    undefined,
  ])
})

test.each([
  [
    'a middleware',
    (at, rails) =>
      generateText({
        model: wrapLanguageModel({
          model: createOpenAI({ baseURL: at.url, apiKey: 'none', fetch: at.fetch })('m'),
          middleware: railsMiddleware(createRails(rails)),
        }),
        prompt: 'hi',
      }),
  ],
  [
    'generate',
    (at, rails) =>
      createRails({ ...rails, model: openaiModel(openaiOn(at), { model: 'm' }) }).generate(
        saying('hi'),
      ),
  ],
])('inside %s there is one request, one round trip and one count of tokens', async (_, run) => {
  const sdk = startSdk()
  await run(await startGuarded(hello, {}, { output: [words()] }), { input: [words()] })
  expect([pairs(sdk.rails()), sdk.named('guardrails.request').length]).toEqual([
    [['input words allow', 'output words allow']],
    1,
  ])
  expect(await counted(sdk, 'gen_ai.client.token.usage')).toEqual([7, 3])
})

test("under another instrumentation's span of the call, the tokens are left to it", async () => {
  const sdk = startSdk()
  const { post } = await startGuarded(hello)
  const attributes = { 'gen_ai.operation.name': 'chat' }
  await trace
    .getTracer('theirs')
    .startActiveSpan('chat', { attributes }, (span) =>
      post('/chat/completions', saying('hi')).finally(() => span.end()),
    )
  expect(distinct(sdk.spans, 'gen_ai.usage.input_tokens')).toEqual([undefined])
})

describe.each([
  ['/completions', { prompt: 'hi' }, /POST \/v1\/completions/],
  ['/messages/batches', { requests: [{ params: saying('hi') }] }, /messages\/batches/],
  ['/threads/t1/messages', { content: 'hi' }, /threads/],
  ['/embeddings', { input: [[1, 2]] }, /tokens/],
  ['/chat/completions', saying('hi', { modalities: ['audio'] }), /audio output/],
  [
    '/responses',
    { input: [user([{ type: 'input_file', filename: 'a.txt', file_id: 'f' }])] },
    /text file/,
  ],
])('%s with %j', (path, body, named) => {
  test("is refused by name, unless unchecked is 'pass' or no rail enforces", async () => {
    const refusing = await startGuarded(hello)
    const response = await refusing.post(path, body)
    expect([response.status, (await response.json()).error.message, refusing.requests]).toEqual([
      400,
      expect.stringMatching(named),
      [],
    ])
    for (const passing of [
      await startGuarded(hello, { unchecked: 'pass' }),
      await startGuarded(hello, {}, { input: [words({ mode: 'monitor' })] }),
    ]) {
      await passing.post(path, body)
      expect(passing.requests).toMatchObject([{ body }])
    }
  })
})

test("with unchecked: 'pass', the rest of a message is still checked", async () => {
  const { post, requests } = await startGuarded(hello, { unchecked: 'pass' })
  const asking = (text) => ({
    input: [
      user([
        { type: 'input_file', filename: 'a.txt', file_id: 'f' },
        { type: 'input_text', text },
      ]),
    ],
  })
  await post('/responses', asking(ADDRESS))
  expect(requests[0].body).toEqual(asking('[EMAIL]'))
})

test('routes with no text pass, and an upload is refused', async () => {
  const guarded = await startGuarded(() => ({ body: { data: [] } }))
  const client = openaiOn(guarded)
  await Promise.all([
    client.models.list(),
    client.responses.delete('r'),
    client.models.retrieve('m'),
  ])
  await expect(
    client.files.create({ file: new File(['hi'], 'a.txt'), purpose: 'batch' }),
  ).rejects.toThrow(/POST \/v1\/files/)
  await expect(client.files.content('f')).rejects.toThrow(/GET \/v1\/files\/f\/content/)
  expect([guarded.requests.length, guarded.results]).toEqual([3, []])
})

test("a provider's errors and headers arrive as they came", async () => {
  const headers = { 'retry-after': '7', 'x-request-id': 'theirs', 'content-encoding': 'gzip' }
  const { post, url } = await startGuarded(() => ({
    status: 529,
    body: gzipSync('Overloaded'),
    headers,
  }))
  const response = await post('/messages', saying('hi'))
  expect([response.status, await response.text(), response.url]).toEqual([
    529,
    'Overloaded',
    `${url}/messages`,
  ])
  expect(
    ['retry-after', 'x-request-id', 'content-encoding'].map((name) => response.headers.get(name)),
  ).toEqual(['7', 'theirs', null])
  const dead = `http://127.0.0.1:${await freePort()}/v1/messages`
  await expect(guardFetch(createRails())(dead, posting(saying('hi')))).rejects.toThrow(
    'fetch failed',
  )
})

test('a Request, bytes and a declared length are guarded too, and the rails get their context', async () => {
  const seen = []
  const spy = { name: 'spy', check: ({ context }) => seen.push(context) && allow() }
  const context = ({ url, body }) => [url.pathname, body.model]
  const { fetch, url, requests, results } = await startGuarded(
    hello,
    { context },
    { input: [words({ mask: '#' }), spy] },
  )
  const body = Buffer.from(JSON.stringify(saying('FORBIDDEN', { model: 'm' })))
  const response = await fetch(
    new Request(`${url}/messages`, {
      method: 'POST',
      body,
      headers: { 'content-length': body.length },
    }),
  )
  expect([requests[0].body.messages, seen]).toEqual([[user('#')], [['/v1/messages', 'm']]])
  expect(
    ['x-guardrails-status', 'x-roundtrip-id'].map((name) => response.headers.get(name)),
  ).toEqual(['modified', results[0].roundTripId])
})

test.each([
  ['an abort', (_, controller) => controller.abort()],
  ['a reader that leaves', (reader) => reader.cancel()],
])('%s cancels the provider, frees the slot and ends the spans', async (_, leave) => {
  const sdk = startSdk()
  const { events } = chatReply({ text: LONG })
  const rails = { output: [words()], queue: { concurrency: 1 } }
  const { post, requests, results } = await startGuarded(
    () => ({ events: events.slice(0, -2), hang: true }),
    {},
    rails,
  )
  for (const count of [1, 2]) {
    const controller = new AbortController()
    const reader = (
      await post('/chat/completions', saying('hi', { stream: true }), { signal: controller.signal })
    ).body.getReader()
    if (count === 1) await reader.read()
    await leave(reader, controller)
    await vi.waitFor(() =>
      expect([requests.at(-1).cancelled, sdk.open.size, results.length]).toEqual([true, 0, count]),
    )
  }
  expect(distinct(sdk.named('guardrails.request'), 'guardrails.status')).toEqual(['cancelled'])
})

test('busy rails answer 503, and throw nothing', async () => {
  const { opened, open } = gate()
  const { post } = await startGuarded(
    () => messagesReply({ text: 'Hi.' }),
    {},
    { input: [{ name: 'slow', check: () => opened }], queue: { concurrency: 1, maxWaiting: 0 } },
  )
  const accepted = post('/messages', saying('hi'))
  expect((await post('/messages', saying('hi'))).status).toBe(503)
  open(allow())
  expect((await accepted).status).toBe(200)
})

test('a whole reply can be read in every way, and only once', async () => {
  const { post } = await startGuarded(() => chatReply({ text: 'Héllo.' }))
  const ask = () => post('/chat/completions', saying('hi'))
  const text = await (await ask()).text()
  for (const read of [
    (r) => r.clone().text(),
    (r) => new Response(r.body).text(),
    async (r) => (await r.blob()).text(),
  ])
    expect(await read(await ask())).toBe(text)
  const response = await ask()
  expect([response instanceof Response, await response.json(), response.bodyUsed]).toEqual([
    true,
    JSON.parse(text),
    true,
  ])
  await expect(response.arrayBuffer()).rejects.toThrow(TypeError)
})
