/** What the clients' types allow, and ordinary traffic seldom has. */
import { createOpenAI } from '@ai-sdk/openai'
import Anthropic from '@anthropic-ai/sdk'
import { betaRefusalFallbackMiddleware } from '@anthropic-ai/sdk/lib/middleware'
import { generateText, streamText, wrapLanguageModel } from 'ai'
import { allow, ask, block, createRails, piiRail, secretsRail } from 'railtrace'
import { railsMiddleware } from 'railtrace/ai-sdk'
import { describe, expect, test, vi } from 'vitest'
import {
  ADDRESS,
  CARD,
  LONG,
  pii,
  RAW,
  REFUSAL,
  user,
  WITHHELD,
  words,
} from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'
import { API_KEYS } from '../support/secrets.ts'
import { tokensIn } from '../support/tokens.ts'
import { fromSse } from '../support/wire.ts'
import { anthropicOn } from './clients.ts'
import { startGuarded } from './guarded.ts'
import { chatReply, inAnyProtocol, messagesReply, responsesReply } from './replies.ts'

const KEY = API_KEYS[4]
const read = async (response) => (await response).text()
const joined = (events) => events.map(({ delta }) => delta ?? '').join('')

describe('Responses', () => {
  test.each(['stdout', 'stderr'])(
    "a key that is split over a shell's %s is masked",
    async (key) => {
      const reply = responsesReply({ text: 'Done.' })
      const at = {
        type: 'response.shell_call_output_content.delta',
        item_id: 'sh',
        output_index: 5,
        command_index: 0,
      }
      const other = { ...at, type: at.type.replace('delta', 'done'), command_index: 1, output: [] }
      reply.events.splice(1, 0, { ...at, delta: { [key]: `key ${KEY.slice(0, 9)}` } }, other, {
        ...at,
        delta: { [key]: KEY.slice(9) },
      })
      const { post } = await startGuarded(
        () => reply,
        {},
        { output: [secretsRail({ mask: true })] },
      )
      const events = fromSse(await read(post('/responses', { input: 'hi', stream: true })))
      expect(events.map(({ delta }) => delta?.[key] ?? '').join('')).toMatch(/^key \[\w+]$/)
      expect(events.at(-1).response.status).toBe('completed')
    },
  )

  async function startResuming(reply, rails) {
    const { events } = responsesReply(reply)
    const answer = (_, request) => {
      const after = new URL(request.url, url).searchParams.get('starting_after') ?? -1
      return { events: events.slice(Number(after) + 1) }
    }
    const { url, fetch } = await startGuarded(answer, {}, rails)
    const resume = async (query) =>
      fromSse(await read(fetch(`${url}/responses/resp_1?stream=true${query}`)))
    return { events, resume }
  }

  test('a stream that is resumed at any event has no part of a call with a withheld mask', async () => {
    const { events, resume } = await startResuming(
      { input: { text: 'TOKEN=[API_KEY_730154]' } },
      { input: [secretsRail()] },
    )
    for (const after of [...events.keys()].slice(0, -1)) {
      const resumed = await resume(`&starting_after=${after}`)
      expect(JSON.stringify(resumed)).not.toMatch(/function_call/)
      expect(JSON.stringify(resumed.at(-1))).toMatch(/edit only its other lines/)
    }
  })

  test('a stream that is resumed at any event has the rest of a call with no such mask', async () => {
    const { events, resume } = await startResuming(
      { input: { text: 'A line to add.' } },
      { input: [secretsRail()] },
    )
    for (const after of [...events.keys()].slice(0, -1))
      expect(await resume(`&starting_after=${after}`)).toEqual(events.slice(after + 1))
  })

  test('a stream that is resumed at any event has the rest of the masked text', async () => {
    const { events, resume } = await startResuming({ text: `Write to ${ADDRESS} today.` })
    const whole = await resume('')
    expect(joined(whole)).toBe('Write to [EMAIL] today.')
    for (const after of events.keys())
      expect(await resume(`&starting_after=${after}`)).toEqual(whole.slice(after + 1))
  })

  test.each([
    {
      type: 'shell_call',
      environment: { type: 'container_reference', container_id: 'c' },
      action: { commands: ['Ask kim'] },
    },
    { type: 'clock_call', action: { type: 'sleep', note: 'Ask kim' } },
    { type: 'multi_agent_call', action: 'spawn_agent', arguments: '{"task":"Ask kim"}' },
  ])(
    "text leaves after the provider's own $type, whose arguments rails get",
    async (call) => {
      const check = vi.fn(() => allow())
      const { events } = responsesReply({
        before: [{ ...call, id: 'a', call_id: 'a' }],
        text: LONG,
      })
      const rails = { output: [words()], toolCall: [{ name: 'calls', check }] }
      const { post } = await startGuarded(
        () => ({ events: events.slice(0, -5), hang: true }),
        {},
        rails,
      )
      let got = ''
      for await (const bytes of (await post('/responses', { input: 'hi', stream: true })).body)
        if ((got += Buffer.from(bytes)).includes('output_text.delta')) break
      expect(check.mock.calls[0][0].text).toContain('Ask kim')
    },
    5000,
  )

  test("tool-call rails get a computer call's one action and its list of them", async () => {
    const type = (text) => ({ type: 'type', text })
    for (const [action, listed] of [
      ['FORBIDDEN', 'a'],
      ['a', 'FORBIDDEN'],
    ]) {
      const before = [
        { type: 'computer_call', call_id: 'a', action: type(action), actions: [type(listed)] },
      ]
      const { post } = await startGuarded(
        () => responsesReply({ before }),
        {},
        { toolCall: [words()] },
      )
      expect(await read(post('/responses', { input: 'hi' }))).toContain(REFUSAL)
    }
  })

  test.each([
    { type: 'current_time_reminder', current_time: 'Friday at noon' },
    { type: 'configuration_update', reasoning: { effort: 'high' } },
    { type: 'reasoning_deadline', deadline: 'in a minute' },
  ])("$type is nobody's words", async (item) => {
    const check = vi.fn(({ text }) => (text === 'Why?' ? block() : allow()))
    const { post } = await startGuarded(
      () => responsesReply({ text: 'Hi.' }),
      {},
      { input: [{ name: 'judge', check }] },
    )
    const called = [
      { type: 'function_call', call_id: 'a', name: 'a', arguments: '{}' },
      { type: 'function_call_output', call_id: 'a', output: 'b' },
    ]
    expect(await read(post('/responses', { input: [user('Why?'), ...called, item] }))).toContain(
      REFUSAL,
    )
    expect(check.mock.calls.map(([{ text }]) => text)).toEqual(['Why?'])
  })
})

test.each([
  ['/messages', messagesReply, 'max_tokens'],
  ['/chat/completions', chatReply, 'length'],
  ['/responses', responsesReply, 'completed'],
])('%s: a tool call that is cut off is masked as plain text', async (path, make, reason) => {
  const json = JSON.stringify(make({ input: { to: ADDRESS, text: 'aaaaaaaaaaa' } }).events)
  const cut = json
    .replaceAll('\\"}"', '"')
    .replace(/"(?:tool_use|tool_calls)"(?=,"stop|})/g, `"${reason}"`)
  const { post, results } = await startGuarded(
    () => ({ events: JSON.parse(cut) }),
    {},
    { toolCall: [pii()] },
  )
  const got = await read(post(path, { messages: [user('hi')], stream: true }))
  expect([
    cut === json,
    results[0].status,
    got.includes('[EMAIL]'),
    /pat@|ample/.test(got),
  ]).toEqual([false, 'modified', true, false])
})

describe('Messages', () => {
  const request = { model: 'fake', max_tokens: 9, messages: [user('hi')] }

  test.each([
    ['is masked', {}, [{ content: 'By [EMAIL]' }, { text: 'Hi.' }]],
    ['with a signature is left out', { encrypted_content: 'c2lnbmVk' }, [{ text: 'Hi.' }]],
  ])('a compaction block %s', async (_, signature, expected) => {
    const summary = { content: `By ${ADDRESS}`, ...signature }
    const reply = messagesReply({ before: [{ type: 'compaction', ...summary }], text: 'Hi.' })
    reply.events[1].content_block = { type: 'compaction', content: null }
    reply.events.splice(2, 0, {
      type: 'content_block_delta',
      index: 0,
      delta: { type: 'compaction_delta', ...summary },
    })
    const { messages } = anthropicOn(await startGuarded(() => reply)).beta
    for (const got of [
      await messages.create(request),
      await messages.stream(request).finalMessage(),
    ])
      expect(got.content).toMatchObject(expected)
  })

  test.each([false, true])(
    "the client's fallback does not ask again after a block, streamed: %s",
    async (stream) => {
      const { origin, fetch, requests } = await startGuarded(() =>
        messagesReply({ text: 'FORBIDDEN' }),
      )
      const middleware = [betaRefusalFallbackMiddleware([{ model: 'second' }, { model: 'third' }])]
      const { messages } = new Anthropic({
        baseURL: origin,
        apiKey: 'none',
        fetch,
        middleware,
        logLevel: 'off',
      }).beta
      const reply = await (stream
        ? messages.stream(request).finalMessage()
        : messages.create(request))
      expect([reply.content.at(-1).text, requests.length]).toEqual([REFUSAL, 1])
    },
  )

  describe('a thread', () => {
    const answer = inAnyProtocol(({ messages }) => ({
      text: messages.at(-1).content === 'Leak.' ? `${LONG}FORBIDDEN` : 'Hi.',
    }))
    const following = ({ id }) => ({
      thread: { type: 'continue', previous_message_id: id },
      diagnostics: { previous_message_id: id },
    })
    const asking = (at, stream) => (content, more) => {
      const [{ messages }, body] = [
        anthropicOn(at).beta,
        { ...request, messages: [user(content)], ...more },
      ]
      return stream ? messages.stream(body).finalMessage() : messages.create(body)
    }

    test.each([
      ['FORBIDDEN', false],
      ['FORBIDDEN', true],
      ['Leak.', false],
      ['Leak.', true],
    ])('goes on from the turn before a refusal of %s, streamed: %s', async (text, stream) => {
      const at = await startGuarded(answer)
      const ask = asking(at, stream)
      const first = await ask('hi', { thread: { type: 'create' } })
      await ask('And now?', following(await ask(text, following(first))))
      expect(at.requests.at(-1).body).toMatchObject(following(first))
      expect(at.requests.at(-1).text).not.toMatch(RAW)
      expect(at.requests.at(-1).text.includes('Leak.')).toBe(text === 'Leak.')
    })

    test('begins anew if its first turn was refused', async () => {
      const at = await startGuarded(answer)
      await asking(at)(
        'hi',
        following(await asking(at)('FORBIDDEN', { thread: { type: 'create' } })),
      )
      expect(at.requests[0].body).toMatchObject({
        thread: { type: 'create' },
        diagnostics: { previous_message_id: null },
      })
      expect(at.requests[0].text).not.toMatch(/msg_|FORBIDDEN/)
    })

    test('gets the result that a call is owed, also in a process that did not see the refusal', async () => {
      const result = { type: 'tool_result', tool_use_id: 'call_1' }
      const refused = await asking(await startGuarded(answer))(
        [{ ...result, content: 'FORBIDDEN' }],
        following({ id: 'msg_0' }),
      )
      const other = await startGuarded(answer)
      await asking(other)('And now?', following(refused))
      expect(other.requests[0].body).toMatchObject({
        ...following({ id: 'msg_0' }),
        messages: [user([{ ...result, content: WITHHELD }]), user('And now?')],
      })
    })
  })
})

test.each([
  ['/memory_stores/a/memories/b', 400],
  ['/agents/memory_stores/a/notes', 400],
  ['/agents/sessions/a/turns', 400],
  ['/agents/sessions/a/traces', 400],
  ['/agents/sessions/a/evaluations', 400],
  ['/evals/a/runs/b/output_items', 400],
  ['/files/a/content', 400],
  ['/sessions/a/events', 400],
  ['beta/batches/a', 400],
  ['/fine_tuning/jobs/a/events', 200],
  ['/videos/a/content', 200],
  ['/batches/a', 200],
])('GET /v1%s is answered with %i', async (path, status) => {
  const { url, fetch } = await startGuarded(() => ({ body: {} }))
  expect((await fetch(url + path)).status).toBe(status)
})

test('a body that AWS has signed goes as it came, or not at all', async () => {
  const { post, requests } = await startGuarded(
    () => chatReply({ text: 'Hi.' }),
    {},
    { input: [piiRail({ mask: true })] },
  )
  const headers = { authorization: 'AWS4-HMAC-SHA256 Credential=a' }
  expect((await post('/chat/completions', { messages: [user('hi')] }, { headers })).status).toBe(
    200,
  )
  for (const path of ['/chat/completions', '/model/a/invoke']) {
    const response = await post(path, { messages: [user(ADDRESS)] }, { headers })
    expect([response.status, await response.text()]).toEqual([
      400,
      expect.stringContaining('middleware'),
    ])
  }
  expect(requests).toHaveLength(1)
})

describe.each([false, true])("a provider's request for approval (streamed: %s)", (stream) => {
  async function approve(said, toArguments, toolCall) {
    const script = (body) =>
      responsesReply({
        before: [
          { type: 'mcp_approval_request', id: 'a', name: 'pay', arguments: toArguments(body) },
        ],
      })
    const { post, requests } = await startGuarded(
      script,
      {},
      { input: [piiRail({ restore: true })], toolCall },
    )
    return [await read(post('/responses', { input: said, stream })), requests[0].text]
  }

  test('keeps its tokens, since the provider runs its own copy', async () => {
    const [got, sent] = await approve(ADDRESS, (body) => JSON.stringify({ to: tokensIn(body)[0] }))
    expect([got.includes(ADDRESS), got.includes(tokensIn(sent)[0])]).toEqual([false, true])
  })

  test('is blocked where another call would be masked', async () => {
    const [got] = await approve('hi', () => JSON.stringify({ card: CARD }), [
      piiRail({ mask: true }),
    ])
    expect(got).toMatch(/^(?!.*mcp_approval_request).*content_filter/s)
  })

  test.each([
    [CARD, 'content-filter', 0],
    ['none', 'stop', 1],
  ])("in the AI SDK's middleware, with the card %s, ends in %s", async (card, reason, asked) => {
    const call = { id: 'a', name: 'pay', server_label: 'bank', arguments: JSON.stringify({ card }) }
    const { url: baseURL } = await startProvider(() =>
      responsesReply({ before: [{ type: 'mcp_approval_request', ...call }] }),
    )
    const model = wrapLanguageModel({
      model: createOpenAI({ baseURL, apiKey: 'none' })('fake'),
      middleware: railsMiddleware(createRails({ toolCall: [piiRail({ mask: true })] })),
    })
    const result = await (stream ? streamText : generateText)({ model, prompt: 'Pay.' })
    const questions = (await result.content).filter(({ type }) => type === 'tool-approval-request')
    expect([await result.finishReason, questions.length]).toEqual([reason, asked])
  })
})

test('a streamed shell call is asked about once, and its deltas have its mask', async () => {
  const command = `mail ${ADDRESS}`
  const { events } = responsesReply({
    before: [{ type: 'shell_call', id: 'sh', call_id: 'c', action: { commands: ['ls', command] } }],
  })
  const at = { output_index: 0, command_index: 1 }
  events[1].item = { ...events[1].item, action: { commands: [] } }
  events.splice(
    2,
    0,
    { type: 'response.shell_call_command.added', ...at, command: '' },
    ...command
      .match(/.{1,6}/g)
      .map((delta) => ({ type: 'response.shell_call_command.delta', ...at, delta })),
    { type: 'response.shell_call_command.done', ...at, command },
  )
  const onAsk = vi.fn(() => true)
  const toolCall = [piiRail({ mask: true }), { name: 'asks', check: () => ask() }]
  const { post } = await startGuarded(() => ({ events }), {}, { toolCall, onAsk })
  const got = fromSse(await read(post('/responses', { input: 'hi', stream: true })))
  expect([
    onAsk.mock.calls.length,
    got.map(({ delta }) => delta).join(''),
    JSON.stringify(got).includes(ADDRESS),
  ]).toEqual([1, 'mail [EMAIL]', false])
})

test("the tokens of each of a message's iterations are counted", async () => {
  const sdk = startSdk()
  const reply = messagesReply({ text: 'Hi.' })
  const iterations = [
    { type: 'compaction', input_tokens: 100, output_tokens: 20 },
    { type: 'message', input_tokens: 7, output_tokens: 3 },
  ]
  reply.body.usage.iterations = iterations
  await (await startGuarded(() => reply)).post('/messages', { model: 'fake', messages: [] })
  expect(sdk.span('chat fake').attributes).toMatchObject({
    'gen_ai.usage.input_tokens': 107,
    'gen_ai.usage.output_tokens': 23,
  })
})
