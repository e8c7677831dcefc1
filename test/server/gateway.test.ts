import { ChatOpenAI } from '@langchain/openai'
import { createRails } from 'railtrace'
import { createHandler } from 'railtrace/server'
import { describe, expect, test } from 'vitest'
import { ADDRESS, LONG, RAW, REFUSAL, saying, user, words } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { distinct, pairs, startSdk } from '../support/sdk.ts'
import { posting, startProxy, startRaw } from '../support/wire.ts'
import { anthropicOn, OFFICIAL, openaiOn } from '../wire/clients.ts'
import { strict } from '../wire/guarded.ts'
import { inAnyProtocol } from '../wire/replies.ts'
import { startServer } from './serve-handler.ts'

const inTurn = (...replies) => inAnyProtocol(() => replies.shift())
const hello = inAnyProtocol(() => ({ text: 'Hello.' }))
const message = { model: 'fake', max_tokens: 9, messages: [user('hi')] }

describe.each(
  OFFICIAL.flatMap(([name, client]) => [
    [name, 'whole', client],
    [name, 'streamed', client],
  ]),
)('with only its base URL changed, %s, %s', (_, kind, client) => {
  async function start(script) {
    const provider = await startRaw(script)
    const { url } = await startServer({ rails: strict(), upstream: { url: provider.url } })
    const at = { origin: url, url: `${url}/v1`, apiKey: 'their-own' }
    return { ...provider, ask: client(at, kind === 'streamed') }
  }

  test('runs a masked tool loop with its own key and model', async () => {
    const sdk = startSdk()
    const { ask, requests } = await start(
      inTurn({ input: { q: ADDRESS } }, { text: `${LONG}Ask ${ADDRESS}.` }),
    )
    expect(await ask([user(`I am ${ADDRESS}`)], ({ q }) => `${q}: ${ADDRESS}`)).toBe(
      `${LONG}Ask [EMAIL].`,
    )
    const { headers, body, text } = requests[1]
    expect([headers['x-api-key'] ?? headers.authorization, body.model, text]).toEqual([
      expect.stringMatching(/their-own$/),
      'fake',
      expect.stringMatching(/I am \[EMAIL\].*\[EMAIL\]: \[EMAIL\]/),
    ])
    expect(pairs(sdk.rails())).toHaveLength(2)
    expect(await sdk.everything()).not.toContain('their-own')
  })

  test('reads a block of either direction as a refusal', async () => {
    const { ask, requests } = await start(inTurn({ text: 'FORBIDDEN' }))
    expect([await ask([user('FORBIDDEN')]), await ask([user('hi')])]).toEqual([REFUSAL, REFUSAL])
    expect(requests).toHaveLength(1)
  })
})

test("the operator's key goes in each provider's own header, and the client's key in none", async () => {
  const proxy = await startProxy({}, hello, { apiKey: 'ours', upstream: { apiKey: 'operator' } })
  await anthropicOn({ ...proxy, apiKey: 'ours' }).messages.create(message)
  await openaiOn({ ...proxy, apiKey: 'ours' }).responses.create({ model: 'fake', input: 'hi' })
  expect(
    proxy.requests.map(({ headers }) => [headers['x-api-key'], headers.authorization]),
  ).toEqual([
    ['operator', undefined],
    [undefined, 'Bearer operator'],
  ])
  expect(proxy.requests[0].headers['anthropic-version']).toMatch(/^\d{4}/)
})

test.each(['x-railtrace-key', 'authorization', 'x-api-key', 'api-key'])(
  "the server's key opens it from %s, and never goes upstream",
  async (name) => {
    const { post, requests } = await startProxy({}, hello, { apiKey: 'ours' })
    const headers = { authorization: 'Bearer theirs', 'x-api-key': 'ours', [name]: 'ours' }
    expect((await post(message, headers, '/v1/messages')).status).toBe(200)
    expect(JSON.stringify(requests)).not.toContain('ours')
  },
)

test("a fault of the server's own has each protocol's shape", async () => {
  const proxy = await startProxy(strict(), hello, { apiKey: 'ours' })
  const client = anthropicOn({ ...proxy, apiKey: 'ours' })
  await expect(anthropicOn(proxy).messages.create(message)).rejects.toMatchObject({
    status: 401,
    error: { type: 'error', error: { type: 'authentication_error' } },
  })
  await expect(client.messages.batches.list()).rejects.toMatchObject({
    error: { error: { type: 'not_found_error', message: expect.stringMatching(/The routes are/) } },
  })
  await expect(
    openaiOn({ ...proxy, apiKey: 'ours' }).responses.create({ input: Array(10_001).fill({}) }),
  ).rejects.toMatchObject({ status: 422, code: 'invalid_request' })
})

test('without an upstream, the other two protocols say what they need', async () => {
  const { post } = await startServer()
  const response = await post(message, {}, '/v1/messages')
  expect([response.status, (await response.json()).error.message]).toEqual([
    404,
    expect.stringMatching(/needs a configuration with an upstream/),
  ])
})

test("recordUser reads Anthropic's user", async () => {
  const sdk = startSdk()
  const { post } = await startProxy({}, hello, { recordUser: true })
  await post({ ...message, metadata: { user_id: 'u1' } }, {}, '/v1/messages')
  expect(distinct(sdk.spans, 'user.id')).toEqual(['u1'])
})

describe('keys', () => {
  async function start(options, lax = { keys: ['lax-key', 'both'] }) {
    const provider = await startRaw((body, request) =>
      request.method === 'GET' ? { body: { data: [{ id: 'upstream' }] } } : hello(body, request),
    )
    const upstream = { url: provider.url }
    const handler = createHandler(
      {
        strict: { rails: createRails({ input: [words()] }), keys: ['strict-key', 'both'] },
        lax: { rails: createRails(), ...lax },
      },
      { upstream, ...options },
    )
    const send = (key, path, init) =>
      handler(
        new Request(`http://127.0.0.1${path}`, {
          ...init,
          headers: { ...init?.headers, authorization: `Bearer ${key}` },
        }),
      )
    async function ask(key, fields, path = '/v1/chat/completions') {
      const response = await send(key, path, posting(saying('FORBIDDEN', fields)))
      return response.headers.get('x-guardrails-status') ?? [response.status, await response.text()]
    }
    const list = async (key) =>
      (await (await send(key, '/v1/models')).json()).data?.map(({ id }) => id)
    return { ask, list, requests: provider.requests }
  }
  const naming = (config_id) => ({ guardrails: { config_id } })

  test('a key picks its configuration, whatever the model', async () => {
    const { ask, requests } = await start()
    expect([await ask('strict-key', { model: 'lax' }), await ask('lax-key', message)]).toEqual([
      'blocked',
      'passed',
    ])
    expect(JSON.stringify(requests)).not.toContain('lax-key')
  })

  test('a key cannot use, list or learn of another configuration', async () => {
    const { ask, list } = await start()
    for (const path of ['/v1/chat/completions', '/v1/messages', '/v1/checks']) {
      const answer = await ask('strict-key', naming('lax'), path)
      expect([answer[0], answer]).toEqual([404, await ask('strict-key', naming('none'), path)])
    }
    expect([await list('strict-key'), await list('wrong')]).toEqual([['upstream'], undefined])
  })

  test("a key that several list picks among them, and the server's key opens all", async () => {
    const { ask, list } = await start({ apiKey: 'master' })
    for (const key of ['both', 'master']) {
      expect([await ask(key, naming('strict')), await ask(key, { model: 'lax' })]).toEqual([
        'blocked',
        'passed',
      ])
      expect([(await ask(key, message))[0], await list(key)]).toEqual([404, ['strict', 'lax']])
    }
  })

  test('one with no keys beside one that has some stops the start, unless the server has a key', async () => {
    await expect(start({}, {})).rejects.toThrow(/"lax" has no keys beside one that has some/)
    expect((await (await start({ apiKey: 'master' }, {})).ask('wrong', naming('lax')))[0]).toBe(401)
  })

  test('a key that is not set is refused at the start', () => {
    expect(() => createHandler({ a: { rails: createRails(), keys: [undefined] } })).toThrow(
      /a: keys\[0\]: expected string/,
    )
  })
})

test.each([
  ["This model's maximum context length is 4096 tokens.", 'context_length_exceeded'],
  ["This model's maximum context length is 4096 tokens.", 400],
  ['prompt is too long: 210000 tokens > 200000 maximum', undefined],
  ['the request exceeds the available context size', 400],
])('"%s" (%s) reaches LangChain as an overflow, in other words', async (said, code) => {
  const error = { message: `${said} ${ADDRESS}`, code }
  const { url } = await startServer({ script: () => ({ status: 400, body: { error } }) })
  const model = new ChatOpenAI({ apiKey: 'none', configuration: { baseURL: `${url}/v1` } })
  const thrown = await model.invoke('hi').catch((error) => error)
  expect([thrown.name, RAW.test(thrown.message)]).toEqual(['ContextOverflowError', false])
})

test('another 400 is not taken for an overflow', async () => {
  const { model } = await startProvider(() => ({ status: 400, content: 'Bad temperature.' }))
  const { chat } = await startServer({ rails: { model } })
  await expect(chat.create(saying('hi'))).rejects.toMatchObject({ code: 'upstream_error' })
})
