import { SpanStatusCode } from '@opentelemetry/api'
import { AlwaysOffSampler } from '@opentelemetry/sdk-trace'
import {
  allow,
  block,
  createRails,
  traceRail,
  transform,
  withConversation,
  withRoundTrip,
  withUser,
} from 'railtrace'
import { expect, test } from 'vitest'
import {
  ADDRESS,
  assistant,
  drain,
  LONG,
  pieces,
  pii,
  saying,
  toArray,
  user,
  words,
} from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { CONVERSATION, distinct, ROUND_TRIP, startSdk } from '../support/sdk.ts'

const broken = { name: 'broken', check() {} }
const model = {
  name: 'echo',
  generate: async ({ messages }) => ({ message: assistant(messages.at(-1).content) }),
}
const check = (type, outcome, options) =>
  traceRail({ name: 'own', type, ...options }, () => outcome)()
const ending = ({ attributes }) =>
  ['status', 'triggered_rail', 'failed', 'checked'].map((key) => attributes[`guardrails.${key}`])
const counts = (points, ...keys) =>
  Object.fromEntries(
    points.map(({ attributes, value }) => [keys.map((key) => attributes[key]).join(' '), value]),
  )

test.each([
  [
    () => [check('input', allow()), check('output', allow())],
    ['passed', undefined, undefined, ['input', 'output']],
  ],
  [() => check('output', transform('')), ['modified', undefined, undefined, ['output']]],
  [() => check('input', block(), { mode: 'monitor' }), ['passed', undefined, undefined, ['input']]],
  [() => check('input', block()), ['blocked', 'own', undefined, ['input']]],
  [
    () => createRails({ input: [broken] }).check(saying('hi')),
    ['blocked', 'broken', true, ['input']],
  ],
  [() => Promise.reject(new Error('down')), ['error', undefined, undefined, []]],
  [() => AbortSignal.abort().throwIfAborted(), ['cancelled', undefined, undefined, []]],
])("a round trip's span says how it ended: %#", async (work, expected) => {
  const sdk = startSdk()
  await withRoundTrip(async () => work()).catch(() => {})
  expect(ending(sdk.span('guardrails.roundtrip'))).toEqual(expected)
})

test('a check that blocks by throwing is a block, and no error on any span', () => {
  const sdk = startSdk()
  const onThrow = (error) => (error instanceof RangeError ? block('too long') : undefined)
  const validate = traceRail({ name: 'length', type: 'input', onThrow }, (text) =>
    text.repeat(text ? -1 : 0),
  )
  validate('')
  expect(() => withRoundTrip(() => validate('x'))).toThrow(RangeError)
  expect([sdk.verdicts(), sdk.spans.map(({ status }) => status.code)]).toEqual([
    ['input length allow', 'input length block!'],
    Array(3).fill(SpanStatusCode.UNSET),
  ])
})

test('a traced function that is an engine rail makes one span', async () => {
  const sdk = startSdk()
  const traced = traceRail({ name: 'inner', type: 'input' }, () => block())
  await createRails({ input: [{ name: 'outer', check: traced }] }).check(saying('hi'))
  expect(sdk.verdicts()).toEqual(['input outer block!'])
})

test.each([
  ['rails.stream', (rails) => rails.stream(saying('hi'))],
  [
    'a generator',
    async function* (rails) {
      yield await rails.check(saying('hi'))
      yield check('output', allow())
    },
  ],
])(
  'a round trip that returns %s lasts while it is read, with its spans in order and inside it',
  async (_, open) => {
    const sdk = startSdk()
    const rails = createRails({ model, input: [words(), pii()], output: [words(), pii()] })
    for (let run = 0; run < 20; run++)
      await toArray(withConversation('c1', () => withRoundTrip(`r${run}`, () => open(rails))))
    expect([distinct(sdk.spans, CONVERSATION), distinct(sdk.spans, ROUND_TRIP).length]).toEqual([
      ['c1'],
      20,
    ])
    expect(distinct(sdk.named('guardrails.roundtrip'), 'guardrails.status')).toEqual(['passed'])

    // Zipkin takes whole microseconds only.
    expect(sdk.spans.filter(({ startTime }) => startTime[1] % 1000)).toEqual([])
    const isBy = (a, b) => (a[0] - b[0]) * 1e9 + a[1] - b[1] <= 0
    for (const parent of sdk.spans) {
      const children = sdk.spans.filter(
        (span) => span.parentSpanContext?.spanId === parent.spanContext().spanId,
      )
      const times = [
        parent.startTime,
        ...children.flatMap((span) => [span.startTime, span.endTime]),
        parent.endTime,
      ]
      expect(times.slice(1).filter((time, index) => !isBy(times[index], time))).toEqual([])
    }
  },
)

test('a conversation of 200 turns with a masking rail makes at most 1,000 spans', async () => {
  const sdk = startSdk()
  const rails = createRails({ model, input: [pii()], output: [words()] })
  const messages = []
  for (let turn = 0; turn < 200; turn++) {
    messages.push(user(`mail ${ADDRESS}`))
    messages.push((await rails.generate({ messages })).message)
  }
  expect(sdk.spans.length).toBeLessThanOrEqual(1000)
  expect(sdk.rails().at(-3).attributes).toMatchObject({
    'rail.check_count': 398,
    'rail.verdict': 'transform',
  })
  expect(
    counts(await sdk.metric('guardrails.rail.verdicts'), 'rail.type', 'rail.name', 'rail.verdict')[
      'input pii transform'
    ],
  ).toBe(200)
})

test('a block among earlier messages has a span of its own', async () => {
  const sdk = startSdk()
  const messages = ['a', 'b', 'FORBIDDEN', 'c']
    .flatMap((text) => [user(text), assistant('ok')])
    .slice(0, -1)
  await createRails({ input: [words({ scope: 'history' })] }).check({ messages })
  expect(
    sdk
      .rails()
      .map(({ attributes }) => [
        attributes['rail.verdict'],
        attributes['rail.message.index'],
        attributes['rail.check_count'],
      ]),
  ).toEqual([
    ['block', 4, undefined],
    ['allow', undefined, 2],
  ])
})

test('with the sampler off, a block is still a log event, and the user is on no metric', async () => {
  const sdk = startSdk({ sampler: new AlwaysOffSampler() })
  const rails = createRails({ input: [words()] })
  const ask = (text) =>
    withUser('u7', () => withConversation('c1', () => rails.check(saying(text))))
  const [, { roundTripId, requestId }] = [await ask('hi'), await ask('FORBIDDEN')]
  expect(sdk.spans).toEqual([])
  expect(sdk.events.map(({ eventName, attributes }) => [eventName, attributes])).toMatchObject([
    [
      'guardrails.verdict',
      {
        [CONVERSATION]: 'c1',
        [ROUND_TRIP]: roundTripId,
        'request.id': requestId,
        'user.id': 'u7',
        'rail.name': 'words',
        'rail.verdict': 'block',
        'rail.evidence.labels': ['banned'],
      },
    ],
  ])
  expect(JSON.stringify(await sdk.metric('guardrails.rail.verdicts'))).not.toContain('u7')
})

test('a monitor rail that hits in many windows of 8 streams counts 8 times, as a monitor', async () => {
  const sdk = startSdk()
  const rails = createRails({ output: [words({ name: 'trial', mode: 'monitor' })] })
  for (let run = 0; run < 8; run++)
    await drain(rails.stream(saying('hi', { source: pieces(Array(5).fill(`FORBIDDEN ${LONG}`)) })))
  expect(
    counts(await sdk.metric('guardrails.rail.verdicts'), 'rail.name', 'rail.mode', 'rail.verdict'),
  ).toMatchObject({ 'trial monitor block': 8, 'trial monitor allow': 0 })
  expect(sdk.events).toHaveLength(8)
})

test("a rail's errors start at zero, and its requests are told from policy blocks", async () => {
  const sdk = startSdk()
  const rails = createRails({ input: [words(), broken] })
  const errors = async () =>
    counts(await sdk.metric('guardrails.rail.verdicts'), 'rail.name', 'rail.verdict')[
      'broken error'
    ]
  expect(await errors()).toBe(0)
  for (const text of ['FORBIDDEN', ...Array(5).fill('hi')]) await rails.check(saying(text))
  expect(await errors()).toBe(5)
  expect(
    counts(await sdk.metric('guardrails.requests'), 'guardrails.status', 'guardrails.failed'),
  ).toEqual({ 'blocked ': 1, 'blocked true': 5 })
})

test('span names show verdicts on request', async () => {
  const sdk = startSdk({ spanNames: 'verdict' })
  const { model } = await startProvider(() => 'FORBIDDEN')
  await createRails({
    model,
    input: [pii()],
    output: [words({ name: 'trial', mode: 'monitor' }), words()],
  }).generate(saying(ADDRESS))
  await withRoundTrip(() => createRails({ input: [words(), broken] }).check(saying('hi')))
  expect(sdk.spans.map(({ name }) => name)).toEqual([
    'guardrails.input pii: transform',
    'chat fake',
    'guardrails.output trial: would block',
    'guardrails.output words: block',
    'guardrails.request: blocked by words',
    'guardrails.input words',
    'guardrails.input broken: error',
    'guardrails.request: failed in broken',
    'guardrails.roundtrip: failed in broken',
  ])
})
