/** What a request's own span, the counts and the log say about it. */
import {
  allow,
  ask,
  createRails,
  piiRail,
  secretsRail,
  toolRail,
  withLabels,
  withRoundTrip,
  withUser,
} from 'railtrace'
import { expect, test, vi } from 'vitest'
import {
  ADDRESS,
  assistant,
  CARD,
  saying,
  toolCall,
  toolResult,
  user,
  words,
} from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'

const model = { name: 'm', generate: async () => ({ message: assistant('Fine.') }) }

test("a request's span, and that of the round trip around it, have each rail's one verdict", async () => {
  const sdk = startSdk()
  const pii = piiRail({ mask: true })
  const trial = { name: 'trial', mode: 'monitor', check: () => allow() }
  const rails = createRails({
    model,
    input: [pii, trial],
    output: [secretsRail({ version: '7' })],
    toolCall: [toolRail()],
  })
  await withRoundTrip(() =>
    rails.generate({ messages: [user(CARD), assistant('Ok.'), user('hi'), user(ADDRESS)] }),
  )
  const lists = {
    'guardrails.rails.name': ['pii', 'trial', 'secrets'],
    'guardrails.rails.type': ['input', 'input', 'output'],
    'guardrails.rails.mode': ['enforce', 'monitor', 'enforce'],
    'guardrails.rails.verdict': ['transform', 'allow', 'allow'],
    'guardrails.rails.version': [pii.version, '', '7'],
    'guardrails.rails.duration': Array(3).fill(expect.toSatisfy((seconds) => seconds > 0)),
  }
  expect(sdk.span('guardrails.request').attributes).toMatchObject({
    ...lists,
    'guardrails.idle_rails': ['tools'],
  })
  expect(sdk.span('guardrails.roundtrip').attributes).toMatchObject(lists)
  expect(
    sdk.named('guardrails.input pii').map(({ attributes }) => attributes['rail.earlier']),
  ).toEqual([true, undefined, undefined])
})

test('a field that changes the verdicts of a built-in rail changes its version', () => {
  const versions = [
    {},
    { timeoutMs: 5 },
    { onError: 'allow' },
    { roles: ['system'] },
    { scope: 'turn' },
  ].map((options) => words(options).version)
  expect([versions[0] === versions[1], new Set(versions).size]).toEqual([true, 4])
})

test('the counts have the version, and the chosen labels up to their cap', async () => {
  vi.stubEnv('RAILTRACE_METRIC_LABELS', 'tenant, plan')
  vi.spyOn(console, 'warn').mockImplementation(() => {})
  const sdk = startSdk()
  const rails = createRails({ input: [words({ version: '2' })] })
  for (let at = 0; at < 60; at++)
    await withLabels({ tenant: `t${at}`, order: String(at) }, () =>
      rails.check(saying('FORBIDDEN')),
    )
  for (const [name, more] of [
    ['guardrails.rail.verdicts', { 'rail.version': '2' }],
    ['guardrails.requests', {}],
  ]) {
    const points = (await sdk.metric(name)).filter(({ value }) => value > 0)
    expect([points.length, points[0], points.at(-1)]).toMatchObject([
      51,
      { value: 1, attributes: { 'guardrails.label.tenant': 't0', ...more } },
      { value: 10, attributes: { 'guardrails.label.tenant': '_OTHER' } },
    ])
    expect(JSON.stringify(points)).not.toContain('order')
  }
})

test('each tool that returned personal data has a log event, and the rail counts once', async () => {
  const sdk = startSdk()
  const messages = [
    user('hi'),
    assistant(null, [toolCall({}, 'a', 'crm'), toolCall({}, 'b', 'billing')]),
    toolResult(ADDRESS, 'a'),
    toolResult(CARD, 'b'),
  ]
  await createRails({ model, input: [piiRail({ restore: true })] }).generate({ messages })
  expect(sdk.events.map(({ attributes }) => attributes)).toMatchObject([
    { 'gen_ai.tool.name': 'crm', 'rail.evidence.labels': ['email'] },
    { 'gen_ai.tool.name': 'billing', 'rail.evidence.labels': ['card'] },
  ])
  expect(
    (await sdk.metric('guardrails.rail.verdicts')).map(({ value }) => value).filter(Boolean),
  ).toEqual([1])
})

test.each([
  [true, 'passed', 'approved'],
  ['yes', 'blocked', 'denied'],
])(
  'the answer %j of a manager is a guardrail that names who gave it',
  async (approved, status, decision) => {
    const sdk = startSdk()
    const rails = createRails({
      toolCall: [{ name: 'pay', check: () => ask() }],
      onAsk: () => ({ approved, by: 'manager-1' }),
    })
    const result = await withUser('u1', () =>
      rails.check({ messages: [user('hi'), assistant(null, [toolCall({})])] }),
    )
    const attributes = {
      'guardrails.approval.decision': decision,
      'guardrails.approval.user.id': 'manager-1',
      'user.id': 'u1',
      'gen_ai.tool.call.id': 'call-1',
      'gen_ai.operation.name': 'apply_guardrail',
      'openinference.span.kind': 'GUARDRAIL',
    }
    expect([result, sdk.span('guardrails.approval'), sdk.events[0]]).toMatchObject([
      { status },
      { attributes },
      { attributes, eventName: 'guardrails.approval' },
    ])
  },
)
