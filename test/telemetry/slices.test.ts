import { propagation } from '@opentelemetry/api'
import { createRails, withLabels } from 'railtrace'
import { createHandler } from 'railtrace/server'
import { expect, test } from 'vitest'
import { ADDRESS, drain, LONG, pieces, pii, saying, words } from '../support/fixtures.ts'
import { distinct, startSdk } from '../support/sdk.ts'
import { posting } from '../support/wire.ts'

test('labels nest, and are on spans and events, but in no baggage or metric', async () => {
  const sdk = startSdk()
  await withLabels({ tenant: 'acme', plan: 'free' }, () =>
    withLabels({ plan: undefined, seats: 3 }, () => {
      expect(propagation.getActiveBaggage()).toBeUndefined()
      return createRails({ input: [words()] }).check(saying('FORBIDDEN'))
    }),
  )
  const labels = [...sdk.spans, ...sdk.events].map(({ attributes }) =>
    Object.entries(attributes).filter(([key]) => key.includes('.label.')),
  )
  expect(labels).toEqual(
    Array(3).fill([
      ['guardrails.label.tenant', 'acme'],
      ['guardrails.label.seats', '3'],
    ]),
  )
  expect(JSON.stringify(await sdk.metric('guardrails.requests'))).not.toContain('acme')
  expect(() => withLabels({ 'a b': 'c' }, () => {})).toThrow(/withLabels/)
})

test("the server's configuration is on spans, events and metrics, which start at zero", async () => {
  const sdk = startSdk()
  const handler = createHandler({ support: createRails({ input: [words()] }) })
  const read = async (name) =>
    (await sdk.metric(name))
      .filter(({ attributes }) => attributes['guardrails.config'] === 'support')
      .map(({ value }) => value)
  expect([await read('guardrails.rail.verdicts'), await read('guardrails.requests')]).toEqual([
    Array(4).fill(0),
    Array(21).fill(0),
  ])
  await handler(new Request('http://127.0.0.1/v1/checks', posting(saying('FORBIDDEN'))))
  expect(distinct([...sdk.spans, ...sdk.events], 'guardrails.config')).toEqual(['support'])
  expect((await read('guardrails.requests')).filter(Boolean)).toEqual([1])
})

test("a built-in rail's version follows its patterns, and not its mode", () => {
  const [first, monitor, other] = [
    words(),
    words({ mode: 'monitor' }),
    words({ patterns: { banned: /x/ } }),
  ]
  expect([monitor.version === first.version, other.version === first.version]).toEqual([
    true,
    false,
  ])
})

test("a rail's own capture has the other rails' masks, and no other rail's text", async () => {
  const sdk = startSdk()
  const rails = createRails({ input: [words({ mask: true, capture: 'flagged' }), pii()] })
  for (const text of ['hi', `FORBIDDEN ${ADDRESS}`]) await rails.check(saying(text))
  expect(distinct(sdk.spans, 'rail.content')).toEqual([undefined, 'FORBIDDEN [EMAIL]'])
})

test('a stream records how long its reader waited for text', async () => {
  const sdk = startSdk()
  await drain(createRails({ output: [words()] }).stream(saying('hi', { source: pieces(LONG) })))
  const seconds = sdk.span('guardrails.request').attributes['guardrails.time_to_first_text']
  expect(await sdk.metric('guardrails.stream.time_to_first_text')).toMatchObject([
    { value: { count: 1, sum: seconds } },
  ])
})
