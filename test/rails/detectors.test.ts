import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import fc from 'fast-check'
import {
  allow,
  block,
  createRails,
  detectorRail,
  judgeRail,
  patternRail,
  piiRail,
  secretsRail,
  transform,
} from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import {
  assistant,
  drain,
  EMAIL,
  LONG,
  pieces,
  pii,
  saying,
  toolCall,
  user,
  words,
} from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'
import { API_KEYS, jwt, privateKey, random, urlWith } from '../support/secrets.ts'

const run = (input, text) => createRails({ input: [input].flat() }).check(saying(text))
const masked = async (rails, text) => (await run(rails, text)).content
const BOTH = [piiRail({ mask: true }), secretsRail({ mask: true })]
const streamed = (output, reply, size = 4) =>
  drain(
    createRails({ output }).stream(
      saying('hi', { source: pieces(reply.match(new RegExp(`.{1,${size}}`, 'gsu'))) }),
    ),
  )

test.each([
  [
    'EMAIL',
    [
      'kim@example.org',
      "o'neil+tag@mail.example.co.uk",
      'jürgen@bücher.de',
      'ｋｉｍ＠ｅｘａｍｐｌｅ．ｏｒｇ',
    ],
  ],
  [
    'PHONE',
    [
      '+44 20 7946 0958',
      '+4915123456789',
      '(415) 555-2671',
      '415-555-2671 ext. 9',
      '＋１ ２０１ ５５５ ０１２３',
    ],
  ],
  [
    'CARD',
    [
      '4111111111111111',
      '4111-1111-1111-1111',
      '3782 822463 10005',
      '４１１１ １１１１ １１１１ １１１１',
    ],
  ],
  ['IBAN', ['DE89370400440532013000', 'gb82 west 1234 5698 7654 32']],
  ['IP', ['203.0.113.7', '2001:db8::8a2e:370:7334', '::ffff:192.0.2.1']],
  ['US_SSN', ['536-90-4399', '536 90 4399', '536‑90‑4399']],
  ['API_KEY', API_KEYS],
  ['JWT', [jwt()]],
  [
    'PRIVATE_KEY',
    [privateKey(), privateKey().slice(0, 291), privateKey().replaceAll('\n', '\r\n')],
  ],
])('%s is masked in prose, in any script and in JSON', async (label, values) => {
  for (const value of values)
    for (const place of [
      (text) => `It is ${text}, see?`,
      (text) => `请看${text}谢谢`,
      (text) => JSON.stringify({ a: [text] }),
    ])
      expect(await masked(BOTH, place(value))).toBe(place(`[${label}]`))
})

test.each([
  [urlWith('Tr0ub4dor!x9'), urlWith('[PASSWORD]')],
  [`Authorization: Bearer ${random(32)}`, 'Authorization: Bearer [BEARER_TOKEN]'],
  [`{"aws_secret_access_key": "${random(40)}"}`, '{"aws_secret_access_key": "[API_KEY]"}'],
  ['{"phone": 4155552671, "ssn": "536904399"}', '{"phone": "[PHONE]", "ssn": "[US_SSN]"}'],
  ['4111 1111 1111 1111 5555 5555 5555 4444', '[CARD] [CARD]'],
])('what stands beside a value can say what it is: %#', async (text, expected) => {
  expect(await masked(BOTH, text)).toBe(expected)
})

test.each([
  'npm install left-pad@1.3.0 react@18.2.0-rc.next; go get example.org/mod/text@v0.14.0',
  'https://cdn.example.org/npm/chart@4.4/dist/chart.js logo@2x.png git@github.com:org/repo',
  'Chrome/120.0.0.0, version 1.2.3.4, 2026-12-29 10:24:49, 29.12.2026, 1735467889000',
  '41111111-1111-1111-8111-111111111111 and 3.4111111111111111 and 4111111111111112',
  'DE89370400440532013001 666-12-3456 order 4155552671 at +12.3456789, -12.3456789',
  'std::vector Face::add a[::2] b[1::3] aa:bb:cc:dd:ee:ff 12:30:45',
  `${random(64, '0123456789abcdef')} ${random(44)} sk-learn-is-not-the-name-of-it task-${random(24)}`,
  `Bearer <token>, Bearer YOUR_API_KEY_1234567, the bearer of-responsibilities ${urlWith('<password>')}`,
  `${privateKey().split('\n')[0]} is how such a file starts.`,
])('nothing is found in %s', async (text) => {
  expect(await masked(BOTH, text)).toBe(text)
})

test('entities, regions and allow choose what is found, and with no mask a finding blocks', async () => {
  const rail = piiRail({
    mask: true,
    entities: ['email', 'phone'],
    regions: ['gb'],
    allow: ['Help@Example.org'],
  })
  expect(await masked(rail, 'help@example.org kim@example.org 020 7946 0958 203.0.113.7')).toBe(
    'help@example.org [EMAIL] [PHONE] 203.0.113.7',
  )
  expect(await run(piiRail(), 'kim@example.org')).toMatchObject({ status: 'blocked', rail: 'pii' })
  expect(() => piiRail({ entities: ['name'] })).toThrow(/entities\[0\]/)
})

describe('detectorRail', () => {
  const findKim = (text) =>
    [...text.matchAll(/Kim "K" Lee/g)].map(({ index, 0: found }) => ({
      label: 'name',
      start: index,
      end: index + found.length,
    }))

  test('gets the decoded strings in one call, masks safely, and keeps the match out of its evidence', async () => {
    const sdk = startSdk()
    const detect = vi.fn(async (text) => findKim(text))
    const json = (name) => JSON.stringify({ a: name, b: JSON.stringify([name]) })
    expect(
      await masked(detectorRail({ name: 'names', detect, mask: true }), json('Kim "K" Lee')),
    ).toBe(json('[NAME]'))
    expect(detect.mock.calls.map(([text]) => text)).toEqual(['a\nKim "K" Lee\nb'])
    expect(sdk.rails()[0].attributes['rail.evidence.counts.name']).toBe(2)
    expect(await sdk.everything()).not.toContain('Kim')
  })

  test.each([[undefined], [[{ label: 'a', start: 0, end: 99 }]], [[{ start: 0, end: 1 }]]])(
    'fails closed on the findings %j',
    async (found) => {
      expect(await run(detectorRail({ name: 'odd', detect: () => found }), 'hi')).toMatchObject({
        status: 'blocked',
        failed: true,
      })
    },
  )
})

describe('rails together', () => {
  const blocker = patternRail({ name: 'db', patterns: { url: /postgres:\/\/\w+:[^@\s]+@[\w.-]+/ } })
  const own = {
    name: 'own',
    rewrites: true,
    check: ({ text }) => transform(text.replace(EMAIL, '[EMAIL]')),
  }

  test.each([pii({ patterns: { email: EMAIL } }), own])(
    'the mask $name weakens no blocker, but what it masks whole is no reason to block',
    async (mask) => {
      expect((await run([blocker, mask], `Use ${urlWith('Tr0ub4dor!x9')}`)).rail).toBe('db')
      expect(
        await masked([words({ patterns: { host: ['example'] } }), mask], 'Ask kim@example.org'),
      ).toBe('Ask [EMAIL]')
    },
  )

  test('masks are applied together, and other rails see the masked text', async () => {
    const check = vi.fn(() => allow())
    const masks = [
      words({ patterns: { a: /abc/ }, mask: true }),
      words({ patterns: { b: /cde/, c: ['a'] }, mask: true }),
    ]
    expect(await masked([{ name: 'own', check }, ...masks], 'abcde cde')).toBe('[A] [B]')
    expect(check.mock.calls[0][0].text).toBe('[A] [B]')
  })

  test("a blocker still reads what a rail of one's own has decoded", async () => {
    const decode = { name: 'decode', rewrites: true, check: ({ text }) => transform(atob(text)) }
    expect((await run([decode, words()], btoa('FORBIDDEN'))).status).toBe('blocked')
  })
})

test.each([
  [/password\W{1,4}\w+/, '{"password": "hunter2"}'],
  [/password.{0,3}[:=]\s*\S+/, '{"a": "{\\"password\\": 12345}"}'],
  [/a\W+b/, '["a", "b"]'],
  ...['[bomb', '{bomb', '["make a", bomb'].map((text) => ['bomb', text]),
])('%s blocks %s, although it looks like JSON', async (pattern, text) => {
  expect((await run(words({ patterns: { pattern } }), text)).status).toBe('blocked')
})

test('a mask that spans a key takes only its value, and JSON that is one of the parts stays valid', async () => {
  expect(
    await masked(
      words({ patterns: { pw: /password\W{1,4}\w+/ }, mask: true }),
      '{"password": "hunter2", "n": 1}',
    ),
  ).toBe('{"password": "[PW]", "n": 1}')
  const parts = ['Result:', '{"card":4111111111111111}'].map((text) => ({ type: 'text', text }))
  expect(await masked(BOTH, parts)).toBe('Result:\n{"card":"[CARD]"}')
})

describe('in a stream', () => {
  const KEY =
    /-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\s\S]{1,4000}?-----END [A-Z ]{0,20}PRIVATE KEY-----/
  const own = (pattern, more) => patternRail({ name: 'own', patterns: { pattern }, ...more })

  test.each([
    ['a private key', privateKey(100), (mask) => secretsRail({ mask })],
    ['a key in JSON', JSON.stringify({ key: privateKey(100) }), (mask) => secretsRail({ mask })],
    ['a JWT', jwt(3000), (mask) => secretsRail({ mask })],
    ['a bearer token', `Bearer ${random(900)}`, (mask) => secretsRail({ mask })],
    [
      'a key, by a pattern with a contextSize',
      privateKey(),
      (mask) => own(KEY, { mask, contextSize: 2000 }),
    ],
    [
      'a JWT, by a pattern',
      jwt(230),
      (mask) => own(/\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}/, { mask }),
    ],
  ])('no part of %s leaves', async (_, secret, make) => {
    for (let offset = 120; offset < 220; offset += 11) {
      const reply = `${LONG.slice(0, offset)} ${secret} ${LONG}`
      const whole = await createRails({ output: [make(true)] }).check({
        messages: [assistant(reply)],
      })
      expect([whole.status, (await streamed([make(true)], reply)).text]).toEqual([
        'modified',
        whole.content,
      ])
      const { text, result } = await streamed([make(false)], reply)
      expect([result.status, text.length <= offset + 9]).toEqual(['blocked', true])
    }
  })

  test('ordinary text leaves in the same pieces as under a word list', async () => {
    expect((await streamed(BOTH, LONG)).texts).toEqual((await streamed([words()], LONG)).texts)
  })

  test.each([
    [false, 'blocked', ''],
    [true, 'modified', '[PATTERN]'],
  ])('a pattern with no bound gets the whole reply (mask: %s)', async (mask, status, text) => {
    const streams = await streamed([own(KEY, { mask })], privateKey())
    expect([streams.result.status, streams.text]).toEqual([status, text])
  })

  test('the text that the rails read grows in step with a hostile reply', async () => {
    const units = fc.array(
      fc.constantFrom('a', '1', '@', '.', ' ', '-', ':', 'eyJ', '\n', privateKey(1).slice(0, 40)),
      { minLength: 1, maxLength: 5 },
    )
    const property = fc.asyncProperty(units, async (parts) => {
      let read = 0
      const counter = { name: 'count', check: ({ text }) => (read += text.length) && allow() }
      const reply = parts.join('').repeat(40_000).slice(0, 40_000)
      await streamed([...BOTH, counter], reply, 500)
      expect(read / reply.length).toBeLessThan(5)
    })
    await fc.assert(property, { seed: 21, numRuns: 15 })
  })
})

test('checkTexts gives a result for each of more texts than the queue holds', async () => {
  const rails = createRails({
    input: [pii(), words()],
    toolResult: [words()],
    queue: { concurrency: 2, maxWaiting: 0 },
  })
  const results = await rails.checkTexts(['fine', 'kim@example.org', 'FORBIDDEN', ''])
  expect(results.map(({ status }) => status)).toEqual(['passed', 'modified', 'blocked', 'passed'])
  expect([results[1].content, await rails.checkTexts([])]).toEqual(['[EMAIL]', []])
  expect(await rails.checkTexts(['kim@example.org'], { type: 'tool_result' })).toMatchObject([
    { status: 'passed' },
  ])
})

test("result.checks has each rail's verdict, and a monitor's if it has answered", async () => {
  const trial = { name: 'trial', mode: 'monitor', check: async () => block('too rude') }
  expect((await run([pii(), words(), trial], 'kim@example.org')).checks).toEqual(
    expect.arrayContaining([
      { rail: 'pii', type: 'input', mode: 'enforce', verdict: 'transform' },
      { rail: 'words', type: 'input', mode: 'enforce', verdict: 'allow' },
      { rail: 'trial', type: 'input', mode: 'monitor', verdict: 'block', reason: 'too rude' },
    ]),
  )
})

test.each([
  [undefined, 'passed'],
  [['system'], 'blocked'],
])('with the roles %j, a developer message of an earlier turn is %s', async (roles, status) => {
  const messages = [
    { role: 'developer', content: 'FORBIDDEN' },
    user('hi'),
    assistant('Hi.', [toolCall({})]),
    user('go on'),
  ]
  expect((await createRails({ input: [words({ roles })] }).check({ messages })).status).toBe(status)
})

test('judgeRail takes a model of the AI SDK', async () => {
  const sdk = startSdk()
  const { url, requests } = await startProvider(
    () => '{"verdict":"block","category":"medical advice"}',
  )
  const model = createOpenAICompatible({ name: 'local', baseURL: url })('small')
  const judge = judgeRail({
    name: 'topic',
    model,
    policy: 'No medical advice.',
    params: { temperature: 0 },
  })
  expect([(await run(judge, 'What dose?')).status, requests[0].body.temperature]).toEqual([
    'blocked',
    0,
  ])
  expect(sdk.span('chat small').attributes['gen_ai.usage.input_tokens']).toBe(7)
})

test.each([
  ['via the@agent.instructions argument', 'via the@agent.instructions argument'],
  ['Mail kim@example.org.Thanks a lot', 'Mail [EMAIL].Thanks a lot'],
  ['Mail kim@studio.photography', 'Mail [EMAIL]'],
])('a long ending of an address has to be a real one: %s', async (text, expected) => {
  expect(await masked(BOTH, text)).toBe(expected)
})

test.each(['3400 000000 00009', '378282246310005'])(
  'the Amex number %s is a card',
  async (card) => {
    expect(await masked(BOTH, `Use ${card}.`)).toBe('Use [CARD].')
  },
)
