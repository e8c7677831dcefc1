import fc from 'fast-check'
import { allow, block, createRails, patternRail, piiRail, secretsRail, transform } from 'railtrace'
import { expect, test, vi } from 'vitest'
import {
  ADDRESS,
  assistant,
  CARD,
  drain,
  LONG,
  pieces,
  saying,
  words,
} from '../support/fixtures.ts'
import { API_KEYS, jwt, random } from '../support/secrets.ts'

const stream = (rails, chunks) => drain(rails.stream(saying('hi', { source: pieces(chunks) })))
const inPieces = (text, size = 4) => text.match(new RegExp(`.{1,${size}}`, 'gs')) ?? []
const pattern = (item, more) => patternRail({ name: 'own', patterns: { found: item }, ...more })

async function expectSame(output, reply, chunks = inPieces(reply)) {
  const rails = createRails({ output })
  const { status, content } = await rails.check({ messages: [assistant(reply)] })
  const { result, text } = await stream(rails, chunks)
  expect([result.status, result.content]).toEqual([status, content])
  if (status !== 'blocked') expect(text).toBe(content)
  return { status, text }
}

const NOTE = /BEGIN NOTE.{0,200}?END NOTE/
const PATTERNS = [
  NOTE,
  /\b\d{4}\b/,
  /ab(?:ab){0,5}/,
  /(?<=ref )\w{1,8}/,
  /word(?! word)/,
  /(?<!no )cat/i,
  /^Dear/,
  /done\.$/,
  /^- \w{1,9}$/m,
  /x+y/,
  /\s{2,6}/,
  /"k":"v"/,
  /(\w)\1\1/,
  'top secret plan',
  'secret',
  '机密',
]
const WORDS = [
  'word ',
  'word ',
  'word ',
  'more text here ',
  '\n',
  '- item\n',
  '1234',
  ' ',
  '   ',
  'abab',
  'ref ',
  'no ',
  'cat ',
  'Dear ',
  'done.',
  'xxx',
  'y',
  'top ',
  'secret ',
  'plan ',
  'top secret plan',
  'BEGIN NOTE',
  ' END NOTE ',
  '机密',
  '今天',
  '😀',
  '"k":"v"',
  '\\',
  'é',
  `${ADDRESS} `,
  ` ${CARD} `,
  'version ',
  '10.1.2.3 ',
  'phone: ',
  '020 7946 0958 ',
  ` ${API_KEYS[4]} `,
  ` ${jwt(90)} `,
  '\x1b[32m',
  '\u200b',
  ` pat%40example.com `,
  ` ${API_KEYS[0].replace('-', '\x1b[0m-')} `,
  '\npassword: |\n  ',
  '\n| password | ',
  `${random(150)} |\n`,
  `${random(20)} |\n`,
  `<token>\n  ${random(150)}\n</token>`,
]
const masking = fc.constantFrom(
  {},
  { mask: true },
  { mask: true },
  { mask: '' },
  { mode: 'monitor' },
)
const rail = fc.oneof(
  {
    weight: 8,
    arbitrary: fc
      .tuple(fc.constantFrom(...PATTERNS), masking)
      .map(([item, more]) => pattern(item, more)),
  },
  {
    weight: 3,
    arbitrary: fc
      .tuple(fc.constantFrom(piiRail, secretsRail), masking)
      .map(([make, more]) => make(more)),
  },
  {
    weight: 1,
    arbitrary: fc.constantFrom(
      { name: 'length', check: ({ text }) => (text.length > 600 ? block() : allow()) },
      { name: 'first line', rewrites: true, check: ({ text }) => transform(text.split('\n')[0]) },
    ),
  },
)
const prose = fc
  .array(fc.constantFrom(...WORDS), { minLength: 1, maxLength: 70, size: 'max' })
  .map((all) => all.join(''))
const escaped = (json) =>
  json.replace(/[se]/g, (letter, at) =>
    at % 3 || /\\u?[\da-f]{0,3}$/.test(json.slice(Math.max(0, at - 5), at))
      ? letter
      : `\\u00${letter.charCodeAt(0).toString(16)}`,
  )
const reply = fc.oneof(
  prose.map((text) => `So ${text}`),
  fc
    .tuple(prose, prose)
    .map(([a, b]) => JSON.stringify({ a, n: [4242424242424242, 1234], k: 'v', b })),
  fc
    .tuple(prose, prose)
    .map(([a, b]) => JSON.stringify({ a, b: escaped(JSON.stringify({ b, n: 1234 })) })),
)

test('random rails give a reply one verdict and one text, whole and in random pieces', async () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1, maxLength: 5 })
  const property = fc.asyncProperty(
    fc.array(rail, { minLength: 1, maxLength: 3 }),
    reply,
    sizes,
    async (output, text, sizes) => {
      const chunks = []
      for (let at = 0; at < text.length; at += chunks.at(-1).length)
        chunks.push(text.slice(at, at + sizes[chunks.length % sizes.length]))
      await expectSame(output, text, chunks)
    },
  )
  await fc.assert(property, { seed: 29, numRuns: 500 })
})

test.each([
  ['a length limit', ({ text }) => (text.length > 400 ? block() : allow()), 'blocked'],
  ['valid JSON', ({ text }) => JSON.parse(text) && allow(), 'passed'],
])('a rail for %s gets the whole reply, once', async (_, judge, status) => {
  const check = vi.fn(judge)
  const { result } = await stream(
    createRails({ output: [{ name: 'own', check }] }),
    inPieces(JSON.stringify([LONG])),
  )
  expect([result.status, check.mock.calls.length]).toEqual([status, 1])
})

test.each([
  ['alone', () => [], LONG],
  ['beside a mask', () => [piiRail({ mask: true })], `${LONG}[EMAIL]`],
  ['beside a block', () => [words()], expect.stringContaining('FORBIDDEN')],
])('a monitor %s gets the text once, and holds nothing back', async (name, others, seen) => {
  const check = vi.fn(() => allow())
  const rails = createRails({ output: [{ name: 'trial', mode: 'monitor', check }, ...others()] })
  const end = { 'beside a mask': ADDRESS, 'beside a block': `FORBIDDEN ${LONG}` }[name] ?? ''
  const { texts } = await stream(rails, inPieces(LONG + end))
  expect([texts.length > 2, check.mock.calls.map(([{ text }]) => text)]).toEqual([true, [seen]])
})

test('a monitor gets what had come of a stream that its reader left', async () => {
  const check = vi.fn(() => allow())
  const rails = createRails({ output: [{ name: 'trial', mode: 'monitor', check }] })
  for await (const _ of rails.stream(saying('hi', { source: pieces('One. ', 'Two.') }))) break
  expect(check.mock.calls.map(([{ text }]) => text)).toEqual(['One. '])
})

test.each([
  [
    'a long bounded match',
    [pattern(NOTE, { mask: true })],
    (pad) => `${pad}BEGIN NOTE ${'x '.repeat(41)}END NOTE ${LONG}`,
    'modified',
  ],
  [
    'a phrase in JSON inside JSON',
    [pattern('top secret')],
    (pad) => JSON.stringify({ pad, a: `{"b":"${pad}\\u0074op \\u0073ecret ${LONG}"}` }),
    'blocked',
  ],
  [
    'a blocked word inside a masked phrase',
    [pattern('top secret plan', { mask: true }), pattern('secret')],
    (pad) => `${pad}top secret plan ${LONG}`,
    'modified',
  ],
  [
    'a phrase with wide gaps',
    [pattern('top secret')],
    (pad) => `${pad}top${' '.repeat(300)}secret ${LONG}`,
    'blocked',
  ],
  ['a number after its cue', [piiRail()], (pad) => `${pad}version 10.1.2.3 ${LONG}`, 'passed'],
])('%s gets one verdict at every position', async (_, output, write, expected) => {
  for (let count = 0; count < 100; count++) {
    const { status, text } = await expectSame(output, write('ab '.repeat(count)))
    expect([status, /NOTE|secret|ecret/.test(text)]).toEqual([expected, false])
  }
})

test('with the two data rails, prose begins to leave within 100 characters', async () => {
  let read = 0
  async function* source() {
    for (const piece of inPieces(LONG)) yield (read += piece.length) && piece
  }
  const events = createRails({ output: [piiRail({ mask: true }), secretsRail()] }).stream(
    saying('hi', { source: source() }),
  )
  await events.next()
  expect(read).toBeLessThan(100)
  await events.return()
})
