import { block, createRails, piiRail } from 'railtrace'
import { createHandler } from 'railtrace/server'
import { describe, expect, test } from 'vitest'
import { ADDRESS, assistant, REFUSAL, saying, user, WITHHELD, words } from '../support/fixtures.ts'
import { CONVERSATION, distinct, startSdk } from '../support/sdk.ts'
import { fromSse, posting, startProxy, startRaw } from '../support/wire.ts'
import { strict } from '../wire/guarded.ts'
import { inAnyProtocol, responsesReply } from '../wire/replies.ts'

const hello = inAnyProtocol(() => ({ text: 'Hello.' }))
const HOST = 'http://127.0.0.1'

test.each([
  ['/v1/embeddings', (input) => ({ input })],
  ['/v1/messages/count_tokens', saying],
  ['/v1/responses/input_tokens', (input) => ({ input })],
  ['/v1/responses/compact', (input) => ({ input })],
  ['/openai/deployments/small/embeddings', (input) => ({ input })],
])('%s is masked and passed on, and a block is a 400', async (path, toBody) => {
  const { post, requests } = await startProxy(strict(), () => ({ body: { count: 7 } }))
  const [masked, blocked] = [
    await post(toBody(ADDRESS), {}, path),
    await post(toBody('FORBIDDEN'), {}, path),
  ]
  expect([await masked.json(), blocked.status, (await blocked.json()).error.code]).toEqual([
    { count: 7 },
    400,
    'guardrails_blocked',
  ])
  expect(requests).toMatchObject([{ url: path, body: toBody('[EMAIL]') }])
})

test.each([
  ['', '/openai/deployments/gpt/chat/completions?api-version=1'],
  ['/openai', '/openai/responses?api-version=1'],
  ['/openai/v1', '/openai/v1/responses'],
])(
  "with the base %j, Azure's %s keeps its path and gets the key as Azure takes it",
  async (base, path) => {
    const { origin, requests } = await startRaw(hello)
    const handler = createHandler(createRails(strict()), {
      upstream: { url: origin + base, apiKey: 'operator' },
    })
    const response = await handler(
      new Request(
        HOST + path,
        posting({ ...saying(ADDRESS), input: ADDRESS }, { 'api-key': 'theirs' }),
      ),
    )
    expect([response.status, requests[0].url, requests[0].headers['api-key']]).toEqual([
      200,
      path,
      'operator',
    ])
    expect(requests[0].text).not.toContain(ADDRESS)
  },
)

test('a stored response is checked, and can be cancelled and deleted', async () => {
  const { fetch, requests } = await startProxy(strict(), () => responsesReply({ text: ADDRESS }))
  for (const [method, path] of [
    ['GET', ''],
    ['POST', '/cancel'],
  ])
    expect(
      (await (await fetch(`${HOST}/v1/responses/resp_1${path}`, { method })).json()).output[0]
        .content[0].text,
    ).toBe('[EMAIL]')
  expect((await fetch(`${HOST}/v1/responses/resp_1`, { method: 'DELETE' })).status).toBe(200)
  expect(requests.map(({ url }) => url.slice(14))).toEqual(['resp_1', 'resp_1/cancel', 'resp_1'])
})

test.each([
  ['POST', '/v1/files/x/responses'],
  ['GET', '/v1/responses/..%2Ffiles'],
  ['GET', '/v1/responses/resp_1/input_items'],
  ['DELETE', '/v1/files/file-1'],
  ['GET', '/v1/organization/admin_api_keys'],
])("%s %s does not reach the provider with the operator's key", async (method, path) => {
  const { fetch, requests } = await startProxy({}, hello, { upstream: { apiKey: 'operator' } })
  expect([(await fetch(HOST + path, { method })).status, requests]).toEqual([404, []])
})

test("a client cannot pick the operator's workspace, and picks its own", async () => {
  const headers = {
    'anthropic-workspace-id': 'theirs',
    'anthropic-user-profile-id': 'theirs',
    'openai-project': 'theirs',
    'x-api-key': 'theirs',
  }
  const sent = async (upstream) => {
    const { post, requests } = await startProxy({}, hello, { upstream })
    await post(saying('hi'), headers, '/v1/messages')
    return requests[0].headers
  }
  expect(await sent({})).toMatchObject(headers)
  expect(JSON.stringify(await sent({ apiKey: 'operator' }))).not.toContain('theirs')
  const own = await sent({
    headers: { Authorization: 'Bearer operator', 'Anthropic-Workspace-Id': 'ours' },
  })
  expect([own['anthropic-workspace-id'], JSON.stringify(own).includes('theirs')]).toEqual([
    'ours',
    false,
  ])
})

test("the provider's request ID comes back beside the server's, and an unreadable reply is not to be retried", async () => {
  const replies = [{ body: {}, headers: { 'x-request-id': 'req_1' } }, { body: 'no JSON' }]
  const { post } = await startProxy(strict(), () => replies.shift())
  const [good, bad] = [await post(saying('hi')), await post(saying('hi'))]
  expect([good.headers.get('x-upstream-request-id'), good.headers.get('x-request-id')]).toEqual([
    'req_1',
    expect.stringMatching(/^[\da-f]{16}$/),
  ])
  expect([bad.status, bad.headers.get('x-should-retry')]).toEqual([502, 'false'])
})

test("onBlock and context are a configuration's own, else the handler's", async () => {
  const rails = createRails({ input: [{ name: 'echo', check: ({ context }) => block(context) }] })
  const handler = createHandler(
    {
      own: { rails, onBlock: 'refusal', context: async ({ body }) => body.user },
      shared: rails,
      broken: { rails, context: () => JSON.parse(ADDRESS) },
    },
    {
      upstream: { url: (await startRaw(hello)).url },
      onBlock: 'error',
      context: ({ headers }) => headers.get('x-tenant'),
    },
  )
  async function ask(model) {
    const response = await handler(
      new Request(
        `${HOST}/v1/chat/completions`,
        posting(saying('hi', { model, user: 'u1' }), { 'x-tenant': 'acme' }),
      ),
    )
    const { guardrails, error } = await response.json()
    return [response.status, (guardrails ?? error.guardrails)?.reason ?? error.message]
  }
  expect(await Promise.all(['own', 'shared', 'broken'].map(ask))).toEqual([
    [200, 'u1'],
    [403, 'acme'],
    [500, "The configuration's context threw SyntaxError."],
  ])
})

describe('a coding agent, with only its base URL changed', () => {
  const rails = { input: [piiRail({ mask: true }), words()] }
  const text = (text, type = 'text') => ({ type, text })

  test("Claude Code's turns are one conversation of one user, and a block ends its turn in plain words", async () => {
    const sdk = startSdk()
    const { post, requests } = await startProxy(rails, hello, { recordUser: true })
    async function ask(session_id, ...messages) {
      const metadata = {
        user_id: JSON.stringify({ device_id: 'd1', account_uuid: '', session_id }),
      }
      const body = {
        model: 'claude',
        stream: true,
        system: [text('You are an agent.')],
        messages,
        metadata,
      }
      const headers = {
        'x-claude-code-session-id': session_id,
        'anthropic-beta': 'b1',
        'x-app': 'cli',
      }
      return fromSse(await (await post(body, headers, '/v1/messages?beta=true')).text())
    }
    const asked = user([
      text('<system-reminder>Today is Monday.</system-reminder>'),
      text('Say FORBIDDEN'),
    ])
    const events = await ask('s1', asked)
    const said = events.map(({ delta }) => delta?.text ?? '').join('')
    expect([said, events.at(-2).delta.stop_reason]).toEqual([
      `[Stopped by the guardrail "words"]\n\n${REFUSAL}`,
      'end_turn',
    ])
    await ask('s1', asked, assistant([text(said)]), user(ADDRESS))
    await ask('s2', user('hi'))
    expect(requests[0]).toMatchObject({
      url: '/v1/messages?beta=true',
      headers: { 'anthropic-beta': 'b1', 'x-app': 'cli' },
      body: { messages: [user([asked.content[0], text(WITHHELD)]), {}, user('[EMAIL]')] },
    })
    expect([distinct(sdk.spans, CONVERSATION), distinct(sdk.spans, 'user.id')]).toEqual([
      ['s1', 's2'],
      ['d1'],
    ])
  })

  test("Codex's turns are one conversation, and its state goes both ways", async () => {
    const sdk = startSdk()
    const state = { 'x-codex-turn-state': 'state-1' }
    const { post, requests } = await startProxy(rails, async (...args) => ({
      ...(await hello(...args)),
      headers: state,
    }))
    const input = [
      { type: 'message', role: 'user', content: [text('Read the notes.', 'input_text')] },
      {
        type: 'function_call',
        name: 'exec_command',
        call_id: 'c1',
        arguments: '{"cmd":"cat notes.txt"}',
      },
      { type: 'function_call_output', call_id: 'c1', output: `Owner: ${ADDRESS}` },
    ]
    const response = await post(
      { input, stream: true, store: false },
      { 'session-id': 's1', 'thread-id': 't1', originator: 'codex_exec', ...state },
      '/v1/responses',
    )
    await response.text()
    expect([response.headers.get('x-codex-turn-state'), distinct(sdk.spans, CONVERSATION)]).toEqual(
      ['state-1', ['s1']],
    )
    expect(requests[0]).toMatchObject({
      headers: { ...state, originator: 'codex_exec' },
      body: { input: [{}, {}, { output: 'Owner: [EMAIL]' }] },
    })
    expect(requests[0].headers).not.toHaveProperty('session-id')
  })
})
