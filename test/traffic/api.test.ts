import { context, propagation } from '@opentelemetry/api'
import {
  allow,
  block,
  clientReason,
  createRails,
  displayReason,
  getConversationId,
  getRoundTripId,
  httpRail,
  traceRail,
  withRoundTrip,
} from 'railtrace'
import { expect, test } from 'vitest'
import { drain, saying } from '../support/fixtures.ts'
import { listen, sendJson } from '../support/listen.ts'
import { startProvider } from '../support/provider.ts'
import { CONVERSATION, startSdk } from '../support/sdk.ts'

test("a request's context reaches its rails, and no telemetry", async () => {
  const sdk = startSdk({ captureContent: true })
  const seen = []
  const rail = { name: 'tenant', check: ({ context }) => seen.push(context) && allow() }
  const rails = createRails({ model: (await startProvider()).model, input: [rail], output: [rail] })
  const request = saying('hi', { context: { tenant: 'acme' } })
  await rails.check(request)
  await rails.generate(request)
  await drain(rails.stream(request))
  expect(seen).toEqual(Array(5).fill(request.context))
  expect(await sdk.everything()).not.toContain('acme')
})

test.each([
  [block('too long'), 'too long', 'too long'],
  [block({ metadata: { score: 1 } }), 'own', 'score: 1'],
])("the reasons of an engine's result come from %j", async (outcome, forClient, forLog) => {
  const result = await createRails({ input: [{ name: 'own', check: () => outcome }] }).check(
    saying('hi'),
  )
  expect([clientReason(result), displayReason(result)]).toEqual([forClient, forLog])
  expect(JSON.stringify(result)).not.toContain('score')
})

test('withRoundTrip(undefined, fn) clears the round trip', () => {
  startSdk()
  expect(withRoundTrip('r1', () => withRoundTrip(undefined, getRoundTripId))).toBeUndefined()
})

test('an invalid ID in baggage is ignored, and stays there for others', () => {
  startSdk()
  const baggage = propagation.createBaggage({ [CONVERSATION]: { value: ' theirs ' } })
  const read = () => [
    getConversationId(),
    propagation.getActiveBaggage().getEntry(CONVERSATION).value,
  ]
  expect(
    context.with(propagation.setBaggage(context.active(), baggage), () => withRoundTrip(read)),
  ).toEqual([undefined, ' theirs '])
})

test('evidence of objects that all refer to each other is read only up to its caps', () => {
  const sdk = startSdk()
  let reads = 0
  const nodes = Array.from({ length: 150 }, () => ({}))
  for (const node of nodes)
    for (const [index, other] of nodes.entries())
      Object.defineProperty(node, `n${index}`, { enumerable: true, get: () => ++reads && other })
  traceRail({ name: 'graph', type: 'input' }, () => block({ metadata: nodes[0] }))()
  expect([reads < 5000, sdk.rails()[0].attributes['rail.evidence_truncated']]).toEqual([true, true])
})

const TEXT = 'My Passport is Zebra-Quartz 99812'

test.each([
  { echo: TEXT.toLowerCase() },
  { echo: 'My Passport is Zeb**-****tz' },
  { [TEXT]: 1 },
  { spans: [{ match: 'zebra-quartz', number: 99812 }] },
  { reason: `"${TEXT}" is not allowed` },
])("a service's answer %j gives evidence, but none of the text", async (echo) => {
  const url = await listen((_request, _body, response) =>
    sendJson(response, { decision: 'block', category: 'identity_theft', score: 0.97, ...echo }),
  )
  const rails = createRails({ input: [httpRail({ name: 'service', url })] })
  const sdk = startSdk()
  const { reason } = await rails.check(saying(TEXT))
  expect(sdk.rails()[0].attributes).toMatchObject({
    'rail.evidence.category': 'identity_theft',
    'rail.evidence.score': 0.97,
  })
  expect(reason + (await sdk.everything())).not.toMatch(/passport|zeb|match.{3}z|:99812/i)
  sdk.instrumentation.setConfig({ captureContent: true })
  expect((await rails.check(saying(TEXT))).reason).toBe(reason)
})
