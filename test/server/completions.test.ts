import { context, propagation, ROOT_CONTEXT, SpanStatusCode } from '@opentelemetry/api'
import { withConversation, withRoundTrip } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import {
  ADDRESS,
  assistant,
  LONG,
  pii,
  REFUSAL,
  saying,
  toArray,
  toolCall,
  user,
  words,
} from '../support/fixtures.ts'
import { USAGE } from '../support/provider.ts'
import { CONVERSATION, distinct, ROUND_TRIP, startSdk } from '../support/sdk.ts'
import { startServer, THREAD } from './serve-handler.ts'

describe.each([
  ['whole', (chat, body) => chat.create(body)],
  [
    'streamed',
    (chat, body) =>
      chat.stream({ ...body, stream_options: { include_usage: true } }).finalChatCompletion(),
  ],
])('the openai client, %s', (_, ask) => {
  test('gets the masked reply', async () => {
    const { chat } = await startServer({ script: () => `${LONG}${ADDRESS}` })
    expect(await ask(chat, saying('hi'))).toMatchObject({
      model: 'fake',
      choices: [
        { message: { role: 'assistant', content: `${LONG}[EMAIL]` }, finish_reason: 'stop' },
      ],
      guardrails: { status: 'modified' },
    })
  })

  test('gets a block as a 200, and does not retry', async () => {
    const sdk = startSdk()
    const { chat, upstream } = await startServer()
    expect(await ask(chat, saying('FORBIDDEN'))).toMatchObject({
      choices: [
        {
          message: { content: REFUSAL },
          finish_reason: expect.stringMatching(/content_filter/),
        },
      ],
      guardrails: { status: 'blocked', rail: 'words', reason: 'words' },
    })
    expect([sdk.verdicts(), upstream]).toEqual([['input words block!'], []])
  })

  test('sends its fields upstream, and gets tool calls, finish reason and usage', async () => {
    const toolCalls = [toolCall({ q: 'fine' })]
    const { chat, upstream } = await startServer({
      script: () => ({ toolCalls, extra: { reasoning: `Ask ${ADDRESS}` } }),
    })
    const fields = {
      tools: [{ type: 'function', function: { name: 'search' } }],
      tool_choice: 'auto',
      response_format: { type: 'json_object' },
      unknown: { a: 1 },
    }
    const reply = await ask(
      chat,
      saying('hi', { ...fields, model: 'other', guardrails: { thread_id: THREAD } }),
    )
    expect(upstream[0].body).toMatchObject({ ...fields, model: 'fake' })
    expect(JSON.stringify(upstream)).not.toContain(THREAD)
    expect(reply).toMatchObject({
      choices: [{ message: { tool_calls: toolCalls }, finish_reason: 'tool_calls' }],
      usage: USAGE,
    })
    expect(reply.choices[0].message.reasoning).toBe('Ask [EMAIL]')
  })

  test('keeps 20 concurrent threads apart', async () => {
    const sdk = startSdk()
    const { chat } = await startServer({ script: () => LONG })
    const threads = Array.from({ length: 20 }, (_, index) => `${THREAD}-会話-${index}`)
    const replies = await Promise.all(
      threads.map((thread_id) => ask(chat, saying('hi', { guardrails: { thread_id } }))),
    )
    const seen = replies.map(({ id }) => {
      const call = sdk.spans.find(({ attributes }) => attributes['gen_ai.response.id'] === id)
      const inRoundTrip = ({ attributes }) => attributes[ROUND_TRIP] === call.attributes[ROUND_TRIP]
      return distinct(sdk.spans.filter(inRoundTrip), CONVERSATION)
    })
    expect(seen).toEqual(threads.map((thread) => [thread]))
  })
})

test.each([false, true])('a hang-up cancels upstream (stream: %s)', async (stream) => {
  const sdk = startSdk()
  const { chat, upstream } = await startServer({ script: () => ({ content: LONG, hang: true }) })
  const controller = new AbortController()
  const reply = chat.create(saying('hi', { stream }), { signal: controller.signal }).catch(() => {})
  await (stream ? reply : vi.waitFor(() => expect(upstream).toHaveLength(1)))
  controller.abort()
  await vi.waitFor(() => expect([upstream[0].cancelled, sdk.open.size]).toEqual([true, 0]))
  expect(sdk.span('guardrails.request').attributes['guardrails.status']).toBe('cancelled')
  expect(sdk.spans.filter(({ status }) => status.code === SpanStatusCode.ERROR)).toEqual([])
})

test('a model that fails in mid-stream is an error for the client', async () => {
  const { chat } = await startServer({ script: () => ({ content: LONG, cut: true }) })
  await expect(toArray(await chat.create(saying('hi', { stream: true })))).rejects.toThrow(
    /call to the model failed/,
  )
})

test.each([false, true])(
  'traceparent is honoured, and the IDs are headers (stream: %s)',
  async (stream) => {
    const sdk = startSdk()
    const { post } = await startServer({ embed: (run) => withRoundTrip('往復 1%', run) })
    const response = await post(saying('hi', { stream }))
    await response.text()
    expect(decodeURIComponent(response.headers.get('x-roundtrip-id'))).toBe('往復 1%')

    const traceparent = `00-${'a'.repeat(16)}${'b'.repeat(16)}-${'c'.repeat(16)}-01`
    const traced = await (await startServer()).post(saying('hi', { stream }), { traceparent })
    await traced.text()
    expect(traced.headers.get('x-request-id')).toBe('b'.repeat(16))
    expect(sdk.named('guardrails.request')[1].parentSpanContext.spanId).toBe('c'.repeat(16))
  },
)

const extracting = (run, { headers }) =>
  context.with(propagation.extract(ROOT_CONTEXT, Object.fromEntries(headers)), run)
const asApp = (run) => withConversation('app', run)

test.each([
  ['the application', { embed: asApp, trustBaggage: true }, THREAD, 'app', true],
  ['thread_id', { trustBaggage: true }, THREAD, THREAD, true],
  ['trusted baggage', { trustBaggage: true }, undefined, 'sent', true],
  ['nobody', {}, undefined, undefined, false],
  [
    'nobody, when instrumentation has extracted the baggage',
    { embed: extracting },
    undefined,
    undefined,
    false,
  ],
])('the conversation comes from %s', async (_, options, thread_id, expected, joins) => {
  const sdk = startSdk()
  const { post } = await startServer(options)
  await post(saying('hi', { guardrails: { thread_id } }), {
    baggage: `${CONVERSATION}=sent,${ROUND_TRIP}=r1`,
  })
  expect(distinct(sdk.spans, CONVERSATION)).toEqual([expected])
  expect(distinct(sdk.spans, ROUND_TRIP).includes('r1')).toBe(joins)
})

test.each([false, true])(
  'a client sees the log only if the operator allows it (%s)',
  async (exposeLog) => {
    const { chat } = await startServer({ exposeLog })
    const { guardrails } = await chat.create(saying('hi', { guardrails: { log: true } }))
    expect(guardrails.log?.totals.totalTokens).toBe(exposeLog ? 10 : undefined)
  },
)

test('/v1/checks runs rails and no model', async () => {
  const { post, upstream } = await startServer()
  const check = async (body) => (await post(body, {}, '/v1/checks')).json()
  const messages = [user('FORBIDDEN'), assistant(ADDRESS)]
  expect(await check({ messages, guardrails: { rail_types: ['output'] } })).toEqual({
    status: 'modified',
    content: '[EMAIL]',
    messages: [user('FORBIDDEN'), assistant('[EMAIL]')],
  })
  expect(await check({ messages })).toMatchObject({
    status: 'blocked',
    rail: 'words',
  })
  expect(
    (await check({ messages, guardrails: { rail_types: ['tool_result'] } })).error.message,
  ).toMatch(/none has a role/)
  expect(upstream).toEqual([])
})

test('/v1/checks gives the messages after a mask of an earlier turn, and none after a block', async () => {
  const { post } = await startServer({ rails: { input: [pii(), words()] } })
  const check = async (...messages) => (await post({ messages }, {}, '/v1/checks')).json()
  const rest = [assistant('Hello'), user('Who am I?')]
  expect((await check(user(`I am ${ADDRESS}`), ...rest)).messages).toEqual([
    user('I am [EMAIL]'),
    ...rest,
  ])
  expect(await check(user('FORBIDDEN'))).not.toHaveProperty('messages')
})
