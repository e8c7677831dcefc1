import { SpanStatusCode } from '@opentelemetry/api'
import {
  allow,
  block,
  createRails,
  getConversationId,
  RailsBusyError,
  withConversation,
} from 'railtrace'
import { expect, test, vi } from 'vitest'
import {
  ADDRESS,
  drain,
  gate,
  LONG,
  pieces,
  pii,
  saying,
  toolCall,
  words,
} from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { CONVERSATION, distinct, ROUND_TRIP, startSdk } from '../support/sdk.ts'

test('a streamed call gives the result, spans and log of a whole one', async () => {
  const sdk = startSdk()
  const { model, requests } = await startProvider(() => `Write to ${ADDRESS}`)
  const rails = createRails({ model, input: [pii()], output: [pii()] })
  const { text, result } = await drain(rails.stream(saying(`I am ${ADDRESS}`, { log: true })))
  expect(requests[0].body.messages[0].content).toBe('I am [EMAIL]')
  expect(text).toBe('Write to [EMAIL]')
  expect(result).toMatchObject({
    status: 'modified',
    content: text,
    finishReason: 'stop',
    usage: { totalTokens: 10 },
  })
  expect(result.log.modelCalls).toMatchObject([
    { actionName: 'stream', completion: `Write to ${ADDRESS}` },
  ])
  expect(sdk.span('guardrails.request').attributes['guardrails.operation']).toBe('stream')
  expect(sdk.span('chat fake').attributes['gen_ai.usage.output_tokens']).toBe(3)
  expect(await sdk.everything()).not.toContain(ADDRESS)
})

test.each(['c1', undefined])(
  'rails see the creator (%s), and the reader keeps its own',
  async (creator) => {
    const sdk = startSdk()
    const seen = new Set()
    const spy = { name: 'spy', check: () => seen.add(getConversationId()) && allow() }
    const { model } = await startProvider(() => LONG)
    const rails = createRails({ model, input: [spy], output: [spy] })
    const stream = withConversation(creator, () => rails.stream(saying('hi')))
    await withConversation('c2', async () => {
      for await (const _ of stream) expect(getConversationId()).toBe('c2')
    })
    expect([[...seen], distinct(sdk.spans, CONVERSATION)]).toEqual([[creator], [creator]])
    expect(distinct(sdk.spans, ROUND_TRIP)).toHaveLength(1)
  },
)

test('a blocked input calls no model; a blocked window cancels it', async () => {
  const sdk = startSdk()
  const { model, requests } = await startProvider(() => ({
    content: `${LONG}FORBIDDEN ${LONG}`,
    hang: true,
  }))
  const rails = createRails({ model, input: [words()], output: [words()] })
  expect((await drain(rails.stream(saying('FORBIDDEN')))).events).toMatchObject([
    { type: 'done', result: { rail: 'words' } },
  ])
  const { text, result } = await drain(rails.stream(saying('hi')))
  expect(LONG.startsWith(text) && text.length).toBeGreaterThan(0)
  expect(result).toMatchObject({ status: 'blocked', finishReason: 'content_filter' })
  await vi.waitFor(() => expect(requests).toMatchObject([{ cancelled: true }]))
  expect(sdk.span('chat fake').status.code).toBe(SpanStatusCode.UNSET)
})

test('a speculative stream is under way during the input rails, and cancelled by their block', async () => {
  startSdk()
  const asked = gate()
  const { model, requests } = await startProvider(
    () => asked.open() ?? { content: LONG, hang: true },
  )
  const slow = { name: 'slow', check: () => asked.opened.then(() => block()) }
  const { text } = await drain(
    createRails({ model, input: [slow], speculative: true }).stream(saying('hi')),
  )
  expect(text).toBe('')
  await vi.waitFor(() => expect(requests[0].cancelled).toBe(true))
})

test('tool-call deltas are checked whole, and leave only if they pass', async () => {
  const { model } = await startProvider(({ messages }) => ({
    toolCalls: [toolCall({ q: messages[0].content }), toolCall({}, 'call-2')],
  }))
  const rails = createRails({ model, toolCall: [words()] })
  expect((await drain(rails.stream(saying('FORBIDDEN')))).events).toMatchObject([
    { type: 'done', result: { status: 'blocked' } },
  ])
  const { events } = await drain(rails.stream(saying('fine')))
  expect(events[0]).toEqual({
    type: 'tool_calls',
    toolCalls: [toolCall({ q: 'fine' }), toolCall({}, 'call-2')],
  })
})

test('a model with no stream method is read in one piece', async () => {
  const { model } = await startProvider(() => ({ content: ADDRESS, toolCalls: [toolCall({})] }))
  const rails = createRails({ model: { ...model, stream: undefined }, output: [pii()] })
  const { result } = await drain(rails.stream(saying('hi')))
  expect(result.message).toEqual({
    role: 'assistant',
    content: '[EMAIL]',
    tool_calls: [toolCall({})],
  })
})

test('when the model fails after two chunks, the reader gets the error and no unchecked text', async () => {
  const sdk = startSdk()
  const { model } = await startProvider(() => ({ chunks: ['FORB', 'IDDEN'], cut: true }))
  const stream = createRails({ model, output: [words()] }).stream(saying('hi'))
  await expect(stream.next()).rejects.toThrow(/ended before its reply did/)
  expect(await stream.next()).toEqual({ done: true, value: undefined })
  expect(sdk.spans.map(({ status }) => status.code)).toEqual([
    SpanStatusCode.ERROR,
    SpanStatusCode.ERROR,
  ])
})

const LEAVING = {
  break: async (stream) => {
    for await (const _ of stream) break
  },
  'an abort between reads': (_stream, controller) => controller.abort(),
  'an abort during a read': async (stream, controller) => {
    const rest = drain(stream)
    setTimeout(() => controller.abort(), 20)
    await expect(rest).rejects.toMatchObject({ name: 'AbortError' })
  },
  'return during a read': async (stream) => {
    const rest = Promise.all([stream.next(), stream.next(), stream.next()])
    await stream.return()
    expect((await rest).at(-1).done).toBe(true)
  },
}

test.each(Object.entries(LEAVING))(
  '%s cancels upstream, ends the spans and frees the slot',
  async (_, leave) => {
    const sdk = startSdk()
    const { model, requests } = await startProvider(() => ({
      content: LONG,
      hang: requests.length === 1,
    }))
    const rails = createRails({ model, output: [words()], queue: { concurrency: 1 } })
    const controller = new AbortController()
    const stream = rails.stream(saying('hi', { signal: controller.signal }))
    await stream.next()
    await expect(rails.stream(saying('hi')).next()).rejects.toThrow(RailsBusyError)
    sdk.spans.length = 0

    await leave(stream, controller)
    await vi.waitFor(() => expect([requests[0].cancelled, sdk.open.size]).toEqual([true, 0]))
    expect(sdk.span('guardrails.request').attributes['guardrails.status']).toBe('cancelled')
    expect(sdk.spans.filter(({ status }) => status.code !== SpanStatusCode.UNSET)).toEqual([])
    expect((await drain(rails.stream(saying('hi')))).text).toBe(LONG)
  },
)

test('a stream that is dropped half read is cancelled by the idle timeout', async () => {
  startSdk()
  const { model, requests } = await startProvider(() => ({ content: LONG, hang: true }))
  const rails = createRails({ model, streaming: { idleTimeoutMs: 20 } })
  const stream = rails.stream(saying('hi'))
  await stream.next()
  await rails.close()
  await vi.waitFor(() => expect(requests[0].cancelled).toBe(true))
  await expect(stream.next()).rejects.toThrow(/not read for 20 ms/)
})

test('an unread stream holds nothing, and leaving it closes its source', async () => {
  const sdk = startSdk()
  const rails = createRails()
  const cancel = vi.fn()
  const controller = new AbortController()
  const source = () => new ReadableStream({ cancel })
  rails.stream(saying('hi', { source: source() }))
  rails.stream(saying('hi', { source: source(), signal: controller.signal }))
  controller.abort()
  await rails.stream(saying('hi', { source: source() })).return()
  await rails.close()
  await expect(rails.stream(saying('hi', { source: source() })).next()).rejects.toThrow(/closed/)
  expect(cancel).toHaveBeenCalledTimes(3)
  expect(sdk.span('guardrails.request').attributes['guardrails.status']).toBe('rejected')
})

test('a slow reader slows the source, on which only the output side runs', async () => {
  let pulled = 0
  async function* endless() {
    while (++pulled) yield 'word '
  }
  const stream = createRails({ input: [words()], output: [words()] }).stream(
    saying('FORBIDDEN', { source: endless() }),
  )
  expect((await stream.next()).value.type).toBe('text')
  await new Promise((resolve) => setTimeout(resolve, 20))
  expect(pulled).toBe(14)
  await stream.return()
})

test('the spans have ended by the time that done is read', async () => {
  const sdk = startSdk()
  const { value } = await createRails()
    .stream(saying('hi', { source: pieces() }))
    .next()
  expect([value.type, sdk.open.size, sdk.spans.length]).toEqual(['done', 0, 1])
})

test('a bad request throws at once', () => {
  expect(() => createRails().stream(saying('hi'))).toThrow(/needs the model/)
  expect(() => createRails().stream(saying('hi', { source: 'text' }))).toThrow(
    /source: expected an async iterable/,
  )
})
