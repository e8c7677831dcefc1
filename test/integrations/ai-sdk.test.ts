import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { SpanStatusCode } from '@opentelemetry/api'
import { UndiciInstrumentation } from '@opentelemetry/instrumentation-undici'
import { generateText, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import { createRails, RailsBlockedError, withConversation, withRoundTrip } from 'railtrace'
import { railsMiddleware } from 'railtrace/ai-sdk'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { ADDRESS, everyType, LONG, pii, RAW, REFUSAL, toArray, words } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { CONVERSATION, distinct, pairs, ROUND_TRIP, startSdk } from '../support/sdk.ts'
import { obliging } from './agent.ts'

const TOOL_TURN = [
  ['input words allow', 'tool_call words allow'],
  ['tool_result words allow', 'output words allow'],
]
const inThread = (conversationId) => ({ providerOptions: { railtrace: { conversationId } } })

async function setUp(
  rails,
  { script = obliging, search = () => 'Found.', middleware, ...options } = {},
) {
  const { url, requests } = await startProvider(script)
  const model = wrapLanguageModel({
    model: createOpenAICompatible({ name: 'fake', baseURL: url, includeUsage: true })('fake'),
    middleware: middleware ?? railsMiddleware(createRails(rails), options),
  })
  const searched = []
  const tools = {
    search: tool({
      inputSchema: z.object({ q: z.string() }),
      execute: ({ q }) => searched.push(q) && search(q),
    }),
  }
  return { requests, searched, call: { model, tools, stopWhen: stepCountIs(5), maxRetries: 0 } }
}

async function whole(call) {
  const { text, finishReason, steps } = await generateText({
    ...call,
    include: { responseBody: true },
  })
  return { text, finishReason, seen: JSON.stringify(steps) }
}

async function streamed(call) {
  const result = streamText({ ...call, includeRawChunks: true, onError() {} })
  const parts = await toArray(result.fullStream)
  const failure = parts.find(({ type }) => type === 'error')
  if (failure) throw failure.error
  return {
    text: await result.text,
    finishReason: await result.finishReason,
    seen: JSON.stringify(parts),
  }
}

describe.each([
  ['generateText', whole],
  ['streamText', streamed],
])('%s', (_, run) => {
  test('each step of a tool loop has one round trip and one request span, in 50 concurrent conversations', async () => {
    const sdk = startSdk()
    const { call } = await setUp(everyType(words()))
    const threads = Array.from({ length: 50 }, (_, index) => `t${index}`)
    await Promise.all(
      threads.map((thread) => run({ ...call, prompt: 'search cats', ...inThread(thread) })),
    )
    for (const thread of threads) {
      const spans = sdk.rails().filter((span) => span.attributes[CONVERSATION] === thread)
      expect(pairs(spans)).toEqual(TOOL_TURN)
      expect(distinct(spans.slice(1, 3), 'gen_ai.tool.call.id')).toEqual(['call-1'])
    }
    expect([
      sdk.named('guardrails.request').length,
      distinct(sdk.spans, ROUND_TRIP).length,
    ]).toEqual([100, 100])
  })

  test('two middlewares on one model share the round trip and the request span', async () => {
    const sdk = startSdk()
    const middleware = ['input', 'output'].map((leg) =>
      railsMiddleware(createRails(everyType(words())), { legs: [leg] }),
    )
    const { call } = await setUp({}, { middleware, script: () => 'FORBIDDEN' })
    expect((await run({ ...call, prompt: 'hi' })).text).toBe(REFUSAL)
    expect(pairs(sdk.rails())).toEqual([['input words allow', 'output words block!']])
    expect(sdk.span('guardrails.request').attributes['guardrails.status']).toBe('blocked')
  })

  test('the IDs that the application set win, and the provider gets neither', async () => {
    const sdk = startSdk()
    const undici = new UndiciInstrumentation()
    onTestFinished(() => undici.disable())
    const { call, requests } = await setUp(everyType(words()))
    await withConversation('app-chat', () =>
      withRoundTrip('app-trip', () =>
        run({ ...call, prompt: 'search cats', ...inThread('their-chat') }),
      ),
    )
    expect([distinct(sdk.spans, CONVERSATION), distinct(sdk.spans, ROUND_TRIP)]).toEqual([
      ['app-chat'],
      ['app-trip'],
    ])
    expect(requests[0].headers.traceparent).toBeDefined()
    expect(JSON.stringify(requests)).not.toMatch(/-chat|app-trip/)
  })

  test('a sub-agent has its own round trip, also with one slot', async () => {
    const sdk = startSdk()
    const search = async () => (await run({ ...call, prompt: 'hi' })).text
    const { call } = await setUp(
      { input: [words()], output: [words()], queue: { concurrency: 1 } },
      { search },
    )
    await run({ ...call, prompt: 'search cats' })
    expect(pairs(sdk.rails())).toEqual([
      ['input words allow'],
      ['input words allow', 'output words allow'],
      ['output words allow'],
    ])
  })

  test('input, tool arguments and tool results are masked, and an image is kept', async () => {
    const script = ({ messages }) =>
      obliging({
        messages: messages.length > 1 ? messages : [{ role: 'user', content: `search ${ADDRESS}` }],
      })
    const { call, requests, searched } = await setUp(everyType(pii()), {
      script,
      search: () => ({ owner: ADDRESS }),
    })
    const content = [
      { type: 'text', text: ADDRESS },
      { type: 'file', mediaType: 'image/png', data: 'AAAA' },
    ]
    await run({ ...call, messages: [{ role: 'user', content }], ...inThread('not\nvalid') })
    expect(searched).toEqual(['[EMAIL]'])
    expect(requests[1].body.messages).toMatchObject([
      { content: [{ text: '[EMAIL]' }, { type: 'image_url' }] },
      {},
      { content: '{"owner":"[EMAIL]"}' },
    ])
  })

  test('the reader gets the masked reply and reasoning, and the raw ones nowhere', async () => {
    const script = () => ({
      content: `${LONG}${ADDRESS} ${LONG}`,
      extra: { reasoning_content: `Think of ${ADDRESS}` },
    })
    const { call } = await setUp(everyType(pii()), { script })
    const { text, seen } = await run({ ...call, prompt: 'hi' })
    expect(text).toBe(`${LONG}[EMAIL] ${LONG}`)
    expect(seen).toContain('Think of [EMAIL]')
    expect(seen).not.toMatch(RAW)
  })

  test.each([
    ['FORBIDDEN', 0],
    ['say FORB_IDDEN', 1],
    ['search FORB_IDDEN', 1],
  ])('"%s" gives the refusal, or a typed error, and no tool runs', async (prompt, calls) => {
    const sdk = startSdk()
    const rails = everyType(words())
    const { call, requests, searched } = await setUp(rails)
    const { seen, ...reply } = await run({ ...call, prompt })
    expect([reply, requests.length, searched]).toEqual([
      { text: REFUSAL, finishReason: 'content-filter' },
      calls,
      [],
    ])
    expect(seen).not.toMatch(RAW)
    const throwing = await setUp(rails, { onBlock: 'throw' })
    await expect(run({ ...throwing.call, prompt })).rejects.toThrow(RailsBlockedError)
    expect(distinct(sdk.named('guardrails.request'), 'guardrails.status')).toEqual(['blocked'])
  })

  test('reasoning that a rail blocks stops the reply', async () => {
    const script = () => ({ content: 'Hi.', extra: { reasoning_content: `FORBIDDEN ${LONG}` } })
    const { text, seen } = await run({
      ...(await setUp(everyType(words()), { script })).call,
      prompt: 'hi',
    })
    expect([text, RAW.test(seen)]).toEqual([REFUSAL, false])
  })

  test("the model's error is the caller's, and the span's", async () => {
    const sdk = startSdk()
    const { call } = await setUp(everyType(words()), {
      script: () => ({ status: 500, content: 'down' }),
    })
    await expect(run({ ...call, prompt: 'hi' })).rejects.toThrow('down')
    expect(sdk.span('guardrails.request').status.code).toBe(SpanStatusCode.ERROR)
  })
})

test('checked text flows before the reply ends, and an abort cancels upstream', async () => {
  const sdk = startSdk()
  const { call, requests } = await setUp(everyType(words()), {
    script: () => ({ content: LONG, hang: true }),
  })
  const controller = new AbortController()
  for await (const _ of streamText({ ...call, prompt: 'hi', abortSignal: controller.signal })
    .textStream)
    controller.abort()
  await vi.waitFor(() => expect([requests[0].cancelled, sdk.open.size]).toEqual([true, 0]))
  expect(sdk.span('guardrails.request').attributes['guardrails.status']).toBe('cancelled')
})

test('a block in mid-stream cancels upstream', async () => {
  startSdk()
  const { call, requests } = await setUp(everyType(words()), {
    script: () => ({ content: `${LONG}FORBIDDEN ${LONG}`, hang: true }),
  })
  expect((await streamed({ ...call, prompt: 'hi' })).text).toMatch(/^(word )+\n\nSorry/)
  await vi.waitFor(() => expect(requests[0].cancelled).toBe(true))
})

test('a stream that the provider cuts short is an error, and held text does not leave', async () => {
  const sdk = startSdk()
  const { call } = await setUp(everyType(words()), {
    script: () => ({ content: 'FORBID', cut: true }),
  })
  const parts = await toArray(streamText({ ...call, prompt: 'hi', onError() {} }).fullStream)
  expect(parts.map(({ type }) => type)).toContain('error')
  expect(JSON.stringify(parts)).not.toContain('FORB')
  expect(sdk.span('guardrails.request').status.code).toBe(SpanStatusCode.ERROR)
})

/** A model of the SDK's protocol that answers with `parts`, under the middleware. */
function scripted(rails, parts) {
  const prompts = []
  const end = { finishReason: { unified: 'stop' }, usage: { inputTokens: {}, outputTokens: {} } }
  const model = {
    specificationVersion: 'v4',
    provider: 'fake',
    modelId: 'fake',
    supportedUrls: {},
    doGenerate: async ({ prompt }) =>
      prompts.push(prompt) && { content: parts, warnings: [], ...end },
    doStream: async () => ({ stream: ReadableStream.from([...parts, { type: 'finish', ...end }]) }),
  }
  return {
    prompts,
    model: wrapLanguageModel({ model, middleware: railsMiddleware(createRails(rails)) }),
  }
}

test('a part that we do not know is passed on, in both directions', async () => {
  const hologram = { type: 'hologram', id: 'h1' }
  const { model, prompts } = scripted(everyType(pii()), [hologram])
  const prompt = [{ role: 'user', content: [hologram, { type: 'text', text: ADDRESS }] }]
  expect((await model.doGenerate({ prompt })).content).toEqual([hologram])
  expect(prompts[0][0].content).toEqual([hologram, { type: 'text', text: '[EMAIL]' }])
  expect(await toArray((await model.doStream({ prompt })).stream)).toContainEqual(hologram)
})

test.each([
  [ADDRESS, false],
  ['FORBIDDEN', false],
  ['Easy.', true],
])('metadata that repeats the reasoning "%s" is passed on: %s', async (delta, isKept) => {
  const providerMetadata = { fake: { details: delta, signature: 's1' } }
  const { model } = scripted({ output: [pii(), words()] }, [
    { type: 'reasoning-start', id: 'r', providerMetadata },
    { type: 'reasoning-delta', id: 'r', delta, providerMetadata },
    { type: 'reasoning-end', id: 'r', providerMetadata },
    { type: 'tool-call', toolCallId: 'c1', toolName: 'search', input: '{}', providerMetadata },
  ])
  const parts = await toArray((await model.doStream({ prompt: [] })).stream)
  expect(JSON.stringify(parts)).not.toMatch(RAW)
  expect(parts.find(({ type }) => type === 'reasoning-end').providerMetadata).toEqual(
    isKept ? providerMetadata : undefined,
  )
})

test('tool arguments that are an object are checked as JSON, also with parallel', async () => {
  const call = {
    type: 'tool-call',
    toolCallId: 'c1',
    toolName: 'search',
    input: { q: 'FORBIDDEN' },
  }
  const { model } = scripted({ toolCall: [words(), words({ name: 'more' })], parallel: true }, [
    call,
  ])
  expect((await model.doGenerate({ prompt: [] })).content).toEqual([
    { type: 'text', text: REFUSAL },
  ])
})

test.each([
  ['bytes', new TextEncoder().encode('FORBIDDEN')],
  ['inline text', { type: 'text', text: 'FORBIDDEN' }],
  ['a data URL', `data:text/plain;base64,${btoa('FORBIDDEN')}`],
])('a text file given as %s is checked', async (_, data) => {
  const { call } = await setUp(everyType(words()))
  const content = [{ type: 'file', mediaType: 'text/plain', data }]
  expect((await whole({ ...call, messages: [{ role: 'user', content }] })).text).toBe(REFUSAL)
})

test.each([generateText, streamText])('%o says which rail blocked, and why', async (run) => {
  const { call } = await setUp(everyType(words()))
  const result = await run({ ...call, prompt: 'FORBIDDEN', ...inThread('c1') })
  expect((await result.providerMetadata).railtrace).toEqual({
    status: 'blocked',
    rail: 'words',
    reason: 'words',
    failed: false,
    conversationId: 'c1',
    roundTripId: expect.any(String),
    requestId: expect.any(String),
  })
})

test('with input rails alone, a stream goes on after an error part', async () => {
  const sdk = startSdk()
  const parts = [
    { type: 'error', error: new Error('odd chunk') },
    { type: 'text-delta', id: 't', delta: 'Hi.' },
  ]
  const { stream } = await scripted({ input: [words()] }, parts).model.doStream({ prompt: [] })
  expect(await toArray(stream)).toMatchObject([...parts, { type: 'finish' }])
  expect(sdk.span('guardrails.request').attributes['guardrails.status']).toBe('error')
})
