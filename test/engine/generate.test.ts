import { SpanKind, SpanStatusCode } from '@opentelemetry/api'
import { allow, block, createRails, withConversation, withRoundTrip } from 'railtrace'
import { expect, test, vi } from 'vitest'
import {
  ADDRESS,
  assistant,
  gate,
  pii,
  saying,
  toolCall,
  user,
  words,
} from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { distinct, ROUND_TRIP, startSdk } from '../support/sdk.ts'

test('the four types run round the model, in one round trip', async () => {
  const sdk = startSdk()
  const { model, requests } = await startProvider(() => ({
    content: 'Looking.',
    toolCalls: [toolCall({}, 'call-2')],
  }))
  const rails = createRails({
    model,
    input: [words()],
    output: [words()],
    toolCall: [words()],
    toolResult: [words()],
  })
  const messages = [
    assistant(null, [toolCall({})]),
    { role: 'tool', tool_call_id: 'call-1', content: 'ok' },
    user('next'),
  ]
  const result = await rails.generate({ messages, params: { temperature: 0, model: 'other' } })

  expect(result).toMatchObject({
    status: 'passed',
    content: 'Looking.',
    message: assistant('Looking.', [toolCall({}, 'call-2')]),
    finishReason: 'tool_calls',
    usage: { inputTokens: 7, outputTokens: 3, totalTokens: 10 },
  })
  expect(requests[0].body).toEqual({ model: 'fake', temperature: 0, messages })
  expect(
    sdk.spans.map(({ name, attributes }) => [
      name,
      attributes['rail.direction'],
      attributes['gen_ai.tool.call.id'],
    ]),
  ).toEqual([
    ['guardrails.tool_result words', 'Input', 'call-1'],
    ['guardrails.input words', 'Input', undefined],
    ['chat fake', undefined, undefined],
    ['guardrails.tool_call words', 'Output', 'call-2'],
    ['guardrails.output words', 'Output', undefined],
    ['guardrails.request', undefined, undefined],
  ])
  expect(distinct(sdk.spans, ROUND_TRIP)).toEqual([result.roundTripId])
  expect(sdk.spans[0].attributes['gen_ai.tool.name']).toBe('search')
  expect(sdk.span('chat fake')).toMatchObject({
    kind: SpanKind.CLIENT,
    attributes: {
      'gen_ai.provider.name': 'openai',
      'gen_ai.response.id': 'reply-1',
      'gen_ai.usage.input_tokens': 7,
    },
  })
  expect((await sdk.metric('gen_ai.client.token.usage')).map(({ value }) => value.sum)).toEqual([
    7, 3,
  ])
})

test('a blocked reply becomes the refusal, and its spans are no errors', async () => {
  const sdk = startSdk()
  const { model } = await startProvider(() => 'FORBIDDEN')
  const result = await createRails({ model, output: [words()], refusal: 'No.' }).generate(
    saying('hi'),
  )
  expect(result).toMatchObject({
    status: 'blocked',
    content: 'No.',
    message: assistant('No.'),
    rail: 'words',
    reason: 'words',
    failed: false,
  })
  expect(JSON.stringify(result)).not.toContain('FORBIDDEN')
  expect(sdk.span('guardrails.request').attributes).toMatchObject({
    'guardrails.status': 'blocked',
    'guardrails.triggered_rail': 'words',
  })
  expect(sdk.spans.map((span) => span.status.code)).toEqual(Array(3).fill(SpanStatusCode.UNSET))
})

test('both legs are masked, old turns too', async () => {
  const { model, requests } = await startProvider(() => `Sent to ${ADDRESS}`)
  const messages = [user(ADDRESS), assistant('ok'), user('again')]
  const result = await createRails({ model, input: [pii()], output: [pii()] }).generate({
    messages,
  })
  expect(result).toMatchObject({ status: 'modified', content: 'Sent to [EMAIL]' })
  expect(requests[0].body.messages).toEqual([user('[EMAIL]'), assistant('ok'), user('again')])
  expect(messages[0].content).toBe(ADDRESS)
})

test.each([
  ['two user messages in a row', [user('FORBIDDEN'), user('go on')]],
  ['a prefill after the user', [user('FORBIDDEN'), assistant('Sure,')]],
  ['a system message after the user', [user('FORBIDDEN'), { role: 'system', content: 'x' }]],
  ['a role in capitals', [{ role: ' User', content: 'FORBIDDEN' }]],
  ['an input_text part', [user([{ type: 'input_text', text: 'FORBIDDEN' }])]],
])('%s: blocked, with no model call', async (_, messages) => {
  const { model, requests } = await startProvider()
  expect((await createRails({ model, input: [words()] }).generate({ messages })).status).toBe(
    'blocked',
  )
  expect(requests).toEqual([])
})

test('a slow block still wins when a speculative model has already asked for a tool', async () => {
  const sdk = startSdk()
  const { model } = await startProvider(() => ({ toolCalls: [toolCall({})] }))
  const slow = {
    name: 'slow',
    check: () => vi.waitFor(() => sdk.span('chat fake') && block(), 10_000),
  }
  const result = await createRails({ model, input: [slow], speculative: true }).generate(
    saying('hi'),
  )
  expect([result.rail, result.failed, result.message.tool_calls]).toEqual([
    'slow',
    false,
    undefined,
  ])
  expect(sdk.span('chat fake').attributes['gen_ai.response.finish_reasons']).toEqual(['tool_calls'])
})

test.each(['{"q":"FORBIDDEN"}', '{"q":"\\u0046ORBIDDEN"}', '{"q":"a\\nFORBIDDEN"}'])(
  'the tool arguments %s are blocked',
  async (json) => {
    const { model } = await startProvider(() => ({ toolCalls: [toolCall(json)] }))
    const result = await createRails({ model, toolCall: [words()], output: [words()] }).generate(
      saying('hi'),
    )
    expect([result.status, result.message.tool_calls]).toEqual(['blocked', undefined])
  },
)

test('tool arguments are masked, and a mask that breaks their JSON fails closed', async () => {
  const { model } = await startProvider(() => ({
    toolCalls: [toolCall({ to: ADDRESS, n: 42 }), toolCall({ cc: ADDRESS }, 'call-2')],
  }))
  const { message } = await createRails({ model, toolCall: [pii()] }).generate(saying('hi'))
  expect(message.tool_calls).toEqual([
    toolCall({ to: '[EMAIL]', n: 42 }),
    toolCall({ cc: '[EMAIL]' }, 'call-2'),
  ])
  const broken = await createRails({ model, toolCall: [pii({ patterns: { n: /42/ } })] }).generate(
    saying('hi'),
  )
  expect(broken).toMatchObject({ status: 'blocked', failed: true })
})

test('reasoning is left out, and a refusal is checked', async () => {
  const { model } = await startProvider(() => ({
    extra: { reasoning_content: 'FORBIDDEN', refusal: `Not ${ADDRESS}` },
  }))
  expect((await createRails({ model, output: [pii()] }).generate(saying('hi'))).message).toEqual(
    assistant('Not [EMAIL]'),
  )
})

test('speculation starts the model on masked text, and a block cancels it', async () => {
  const sdk = startSdk()
  const called = gate()
  const { model, requests } = await startProvider(() => called.open() ?? { hang: true })
  const late = { name: 'late', check: () => called.opened.then(() => block()) }
  const result = await createRails({ model, input: [late, pii()], speculative: true }).generate(
    saying(ADDRESS),
  )
  expect(result).toMatchObject({ status: 'blocked', rail: 'late' })
  expect(requests[0].body.messages).toEqual([user('[EMAIL]')])
  await vi.waitFor(() => expect(requests[0].cancelled).toBe(true))
  expect(sdk.span('chat fake').status.code).toBe(SpanStatusCode.UNSET)
})

test('an abort cancels the model and is thrown, but is no error on a span', async () => {
  const sdk = startSdk()
  const controller = new AbortController()
  const { model, requests } = await startProvider(
    () => controller.abort(new Error('mine')) ?? { hang: true },
  )
  await expect(
    createRails({ model }).generate(saying('hi', { signal: controller.signal })),
  ).rejects.toThrow('mine')
  await vi.waitFor(() => expect(requests[0].cancelled).toBe(true))
  expect(sdk.span('guardrails.request').attributes['guardrails.status']).toBe('cancelled')
  expect(sdk.spans.map((span) => span.status.code)).toEqual([
    SpanStatusCode.UNSET,
    SpanStatusCode.UNSET,
  ])
})

test("a call joins the caller's round trip; one from inside a rail opens its own", async () => {
  const { model } = await startProvider()
  let inner
  const nesting = {
    name: 'nesting',
    async check() {
      inner = await createRails({ model }).generate(saying('hi'))
      return allow()
    },
  }
  const outer = await withConversation('c1', () =>
    withRoundTrip('r1', () => createRails({ model, input: [nesting] }).generate(saying('hi'))),
  )
  expect(outer.roundTripId).toBe('r1')
  expect(inner.roundTripId).not.toBe('r1')
  expect(inner.conversationId).toBe('c1')
})

test('the log has each rail, the model call and totals', async () => {
  const { model } = await startProvider()
  const rails = createRails({ model, input: [pii()], output: [words()] })
  const { log, requestId } = await rails.generate(saying(ADDRESS, { log: true }))
  expect(log.rails).toMatchObject([
    {
      flow: 'pii',
      railType: 'input',
      isSafe: true,
      madeCall: false,
      requestId,
      returnValue: { labels: ['email'], allowed: true },
    },
    { flow: 'words', railType: 'output' },
  ])
  expect(log.modelCalls).toMatchObject([
    { madeCall: true, llmModelName: 'fake', prompt: 'user: [EMAIL]', completion: 'Hello.' },
  ])
  expect(log.modelCalls[0].startedAt).toBeCloseTo(Date.now() / 1000, -3)
  expect(log.totals).toMatchObject({
    modelCalls: 1,
    inputTokens: 7,
    outputTokens: 3,
    totalTokens: 10,
  })
  expect((await rails.generate(saying('hi'))).log).toBeUndefined()
})
