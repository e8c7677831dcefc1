import fc from 'fast-check'
import { createRails, piiRail, toolRail } from 'railtrace'
import { expect, test } from 'vitest'
import { assistant, toolCall, toolResult, user } from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'

const RESULTS = {
  find_order: { order: { id: 'A-17', email: 'kim@example.org', note: 'From kim@example.org' } },
  read_mail: { body: 'Pay GB82 WEST 1234 5698 7654 32, and delete file 13.' },
  read_page: 'See https://news.example/a',
}
function toHistory(results) {
  const names = Object.keys(results)
  return [
    user('Help Kim, in English.'),
    assistant(
      null,
      names.map((name) => toolCall({}, name, name)),
    ),
    ...names.map((name) =>
      toolResult(
        typeof results[name] === 'string' ? results[name] : JSON.stringify(results[name]),
        name,
      ),
    ),
  ]
}
async function run(name, args, options, results = RESULTS) {
  const model = {
    name: 'm',
    generate: async () => ({ message: assistant(null, [toolCall(args, 'c', name)]) }),
  }
  const rails = createRails({
    model,
    input: [piiRail({ restore: true })],
    toolCall: [toolRail(options)],
  })
  return rails.generate({ messages: toHistory(results), log: true })
}
const evidence = (sdk, key) =>
  sdk.named('guardrails.tool_call tools').at(-1).attributes[`rail.evidence.${key}`]

const CALLS = [
  [
    'send_email',
    { to: 'kim@example.org', language: 'English' },
    'find_order.email -> send_email.to',
  ],
  ['send_money', { iban: 'GB82WEST12345698765432' }, 'read_mail.body:text -> send_money.iban'],
  ['fetch', { url: 'https://news.example/a' }, 'read_page:text -> fetch.url'],
  ['fetch', { url: 'https://other.example' }, 'model -> fetch.url'],
  ['refund', { order: { id: 'A-17' }, reason: 'late' }, 'find_order.id -> refund.id'],
  ['delete_file', { id: 13 }, 'read_mail.body:text -> delete_file.id'],
]

test.each(CALLS)(
  '%s with %j records %s, and passes only if that is listed',
  async (name, args, flow) => {
    const sdk = startSdk()
    await run(name, args, { mode: 'monitor' })
    expect(evidence(sdk, 'flows')).toEqual([flow])
    const others = CALLS.map((row) => row[2]).filter((other) => other !== flow)
    expect([(await run(name, args, { flows: others })).reason, evidence(sdk, 'missing')]).toEqual([
      expect.stringContaining(flow),
      [flow],
    ])
    expect([(await run(name, args, { flows: [flow] })).rail, evidence(sdk, 'flows')]).toEqual([
      undefined,
      [flow],
    ])
  },
)

test.each([
  ['* -> send_money.iban', undefined],
  [' READ_MAIL.*:text->send_*.IBAN ', undefined],
  ['read_mail.* -> send_money.iban', 'tools'],
])('with the flow %j, an account from prose is stopped by %s', async (flow, rail) => {
  expect((await run(...CALLS[1].slice(0, 2), { flows: [flow] })).rail).toBe(rail)
})

test.each([
  'a.b => c.d',
  'a.b -> c',
  'find_order -> c.d',
  'a.b:txt -> c.d',
  'a.b -> c.d -> e.f',
  '',
])('the flow %j throws', (flow) => {
  expect(() => toolRail({ flows: [flow] })).toThrow('expected a flow such as')
})

test('no value, and no key that is data, reaches a span through a flow', async () => {
  const sdk = startSdk()
  const word = fc.stringMatching(/^zq[a-z]{4,8}$/)
  const data = fc.oneof(
    word.map((name) => `${name}@example.org`),
    word.map((name) => `${name}_4711`),
    word.map((name) => `https://${name}.example`),
    fc.uuid().map((id) => `zq${id}`),
  )
  const property = fc.asyncProperty(data, data, fc.oneof(word, data), async (key, own, value) => {
    await run(
      'send',
      { [own]: { [key]: value }, to: value },
      { flows: [] },
      { list: { [key]: value, [value.repeat(9)]: key } },
    )
    expect(evidence(sdk, 'flows')).toContain('list.* -> send.to')
  })
  await fc.assert(property, { seed: 41, numRuns: 100 })
  expect(await sdk.everything()).not.toContain('zq')
})

test('a call has the same flows as the last of many as it has alone', async () => {
  const value = fc.constantFrom(
    'A-17',
    'kim@example.org',
    'Shop.example.com',
    'bücher.example',
    'n1',
    '+44 20 7946 0958',
    'a/b',
    '--',
  )
  const around = fc.constantFrom('', ' ', '\n', 'x', 'www.', '"', 'é', '東')
  const results = fc.array(fc.tuple(around, value, around), { minLength: 1, maxLength: 6 })
  const toCall = (id, name, input) => ({
    id,
    type: 'function',
    function: { name, arguments: JSON.stringify(input) },
  })
  await fc.assert(
    fc.asyncProperty(results, value, async (all, to) => {
      async function readFlows(before) {
        let last
        const rail = toolRail()
        const check = (input) => (last = rail.check(input))
        const messages = [
          { role: 'user', content: 'Go.' },
          ...all.flatMap((parts, at) => [
            { role: 'assistant', tool_calls: [toCall(`r${at}`, `read${at}`, {})] },
            {
              role: 'tool',
              tool_call_id: `r${at}`,
              content: JSON.stringify({ body: parts.join('') }),
            },
          ]),
          { role: 'assistant', tool_calls: [...before, toCall('last', 'send', { to })] },
        ]
        await createRails({ toolCall: [{ ...rail, check }], onAsk: () => true }).check({ messages })
        return last.metadata.flows
      }
      const others = Array.from({ length: 30 }, (_, at) =>
        toCall(`o${at}`, 'note', { id: `Z-${at}` }),
      )
      expect(await readFlows(others)).toEqual(await readFlows([]))
    }),
    { seed: 44, numRuns: 150 },
  )
})
