import { setTimeout as sleep } from 'node:timers/promises'
import { context, propagation, ROOT_CONTEXT, trace } from '@opentelemetry/api'
import fc from 'fast-check'
import {
  allow,
  createRails,
  getConversationId,
  getRequestId,
  getRoundTripId,
  traceRail,
  withConversation,
  withRequestId,
  withRoundTrip,
} from 'railtrace'
import { describe, expect, test } from 'vitest'
import { saying } from '../support/fixtures.ts'
import { CONVERSATION, distinct, ROUND_TRIP, startSdk, UUID } from '../support/sdk.ts'

const ids = () => [getConversationId(), getRoundTripId()]
const underBaggage = (baggage, fn) =>
  context.with(propagation.extract(context.active(), { baggage }), fn)
function injected() {
  const headers = {}
  propagation.inject(context.active(), headers)
  return headers
}

describe('with no SDK', () => {
  test('a rail sees the conversation across a timer, and a random request ID', async () => {
    const seen = []
    const spy = {
      name: 'spy',
      check: (input) =>
        seen.push([getConversationId(), getRequestId(), input.requestId]) && allow(),
    }
    const rails = createRails({ input: [spy] })
    const run = () =>
      withConversation('c1', async () => {
        await sleep(1)
        return rails.check(saying('hi'))
      })
    const [first, second] = [await run(), await run()]
    expect(first.requestId).toMatch(/^[\da-f]{16}$/)
    expect(second.requestId).not.toBe(first.requestId)
    expect(seen[0]).toEqual(['c1', first.requestId, first.requestId])
  })

  test('outside any scope there are no IDs', () => {
    expect([...ids(), getRequestId()]).toEqual([undefined, undefined, 'no-req-id'])
  })
})

test('scopes nest and restore, and other baggage survives', () => {
  startSdk()
  underBaggage('tenant=t1', () =>
    withConversation('outer', () => {
      expect(withConversation('inner', () => injected().baggage)).toBe(
        `tenant=t1,${CONVERSATION}=inner`,
      )
      expect(withConversation(undefined, () => [getConversationId(), injected().baggage])).toEqual([
        undefined,
        'tenant=t1',
      ])
      expect(getConversationId()).toBe('outer')
    }),
  )
})

test('any valid ID comes back identical through a baggage header', () => {
  startSdk()
  const valid = fc
    .string({ unit: 'binary', minLength: 1, maxLength: 255, size: 'max' })
    .filter((id) => id === id.trim() && !/\p{Cc}/u.test(id))
  const travel = (id) => {
    const headers = withConversation(id, () => withRoundTrip(id, injected))
    expect(context.with(propagation.extract(ROOT_CONTEXT, headers), ids)).toEqual([id, id])
  }
  fc.assert(fc.property(valid, travel), {
    seed: 1,
    examples: [['a+b c=d,e;é%'], ['😀'.repeat(255)]],
  })
})

test.each([
  ['', /empty/],
  ['x'.repeat(256), /at most 255/],
  ['a\nb', /control character/],
  [' a', /white space/],
  ['a\u00a0', /white space/],
  ['a\ud800', /lone surrogate/],
  [7, /string, not number/],
])('the ID %j is refused, with its cause', (id, cause) => {
  for (const scope of [withConversation, withRoundTrip, withRequestId]) {
    expect(() => scope(id, () => {})).toThrow(TypeError)
    expect(() => scope(id, () => {})).toThrow(cause)
  }
})

test('null clears a conversation, and is no round-trip or request ID', () => {
  expect(withConversation('c1', () => withConversation(null, getConversationId))).toBeUndefined()
  for (const scope of [withRoundTrip, withRequestId])
    expect(() => scope(null, () => {})).toThrow(/string, not null/)
})

test('a bad ID in incoming baggage is ignored with one warning', async () => {
  const sdk = startSdk()
  const result = await underBaggage(`${CONVERSATION}=${'x'.repeat(256)},${ROUND_TRIP}=r1`, () =>
    createRails().check(saying('hi')),
  )
  expect(result).toMatchObject({ status: 'passed', roundTripId: 'r1' })
  expect(result.conversationId).toBeUndefined()
  expect(sdk.logs).toEqual([
    expect.stringMatching(/ignored baggage entry gen_ai.conversation.id.*255/),
  ])
})

test('withRoundTrip opens one span, which a nested one joins', async () => {
  const sdk = startSdk()
  const check = (type) => traceRail({ name: 'own', type }, allow)()
  const id = await withRoundTrip(async () => {
    check('input')
    await sleep(1)
    withRoundTrip(() => check('output'))
    return withRoundTrip(getRoundTripId(), getRoundTripId)
  })
  expect(id).toMatch(UUID)
  expect(distinct(sdk.spans, ROUND_TRIP)).toEqual([id])
  const parent = sdk.span('guardrails.roundtrip').spanContext().spanId
  expect(sdk.rails().map((span) => span.parentSpanContext.spanId)).toEqual([parent, parent])
})

test('the request ID is the end of the trace ID, unless it is overridden', () => {
  const sdk = startSdk()
  const derived = withRoundTrip(getRequestId)
  expect(withRequestId('mine', () => withRoundTrip(getRequestId))).toBe('mine')
  expect(derived).toBe(sdk.spans[0].spanContext().traceId.slice(16))
  expect(distinct(sdk.spans, 'request.id')).toEqual([derived, 'mine'])
})

test("the processor puts the IDs, and no other baggage, on other libraries' spans", () => {
  const sdk = startSdk()
  const tracer = trace.getTracer('other')
  underBaggage('tenant=t1', () =>
    withConversation('c1', () =>
      tracer.startActiveSpan('child', (child) => {
        tracer.startSpan('grandchild').end()
        child.end()
      }),
    ),
  )
  tracer.startSpan('later').end()
  const expected = {
    [CONVERSATION]: 'c1',
    'request.id': sdk.span('child').spanContext().traceId.slice(16),
  }
  expect(sdk.span('child').attributes).toEqual(expected)
  expect(sdk.span('grandchild').attributes).toEqual(expected)
  expect(Object.keys(sdk.span('later').attributes)).toEqual(['request.id'])
})
