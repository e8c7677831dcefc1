import fc from 'fast-check'
import { allow, createRails, patternRail } from 'railtrace'
import { expect, test } from 'vitest'
import {
  ADDRESS,
  assistant,
  drain,
  EMAIL,
  everyType,
  pieces,
  pii,
  saying,
  toolCall,
  user,
  words,
} from '../support/fixtures.ts'
import { rawReply, startProvider } from '../support/provider.ts'

const phrase = fc
  .array(
    fc.constantFrom(
      'FORBIDDEN',
      ADDRESS,
      'word',
      'n',
      '"',
      '\n',
      '\t',
      '/',
      '😀',
      '请',
      ' ',
      ' ',
      ' ',
    ),
    { maxLength: 7 },
  )
  .map((parts) => parts.join(''))
const { tree } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    phrase,
    fc.integer(),
    fc.boolean(),
    fc.constant(null),
    tie('tree'),
  ),
  tree: fc.oneof(
    fc.array(tie('value'), { maxLength: 4 }),
    fc.dictionary(fc.constantFrom('a', 'b', 'to'), tie('value'), { noNullPrototype: true }),
  ),
}))
const choices = fc.array(fc.nat(11), { minLength: 1, maxLength: 9 })

/** `value` as JSON, with the characters that `picks` chooses written as `\uXXXX`. */
function escaped(value, picks) {
  let at = 0
  const spell = (unit) =>
    picks[at++ % picks.length] < 4
      ? `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
      : /["\n\t]/.test(unit)
        ? JSON.stringify(unit).slice(1, -1)
        : unit
  return JSON.stringify(value, undefined, picks[0] % 3).replace(
    /"(?:\\.|[^"\\])*"/g,
    (string) =>
      `"${[...JSON.parse(string)].map((point) => (point.length > 1 ? point : spell(point))).join('')}"`,
  )
}

function cut(text, picks) {
  const parts = []
  for (let at = 0; at < text.length; at += parts.at(-1).length)
    parts.push(text.slice(at, at + 1 + picks[parts.length % picks.length]))
  return parts
}

async function mapStrings(value, map) {
  if (typeof value === 'string') return map(value)
  if (typeof value !== 'object' || value === null) return value
  const mapped = Array.isArray(value) ? [] : {}
  for (const [key, item] of Object.entries(value)) mapped[key] = await mapStrings(item, map)
  return mapped
}

/** The verdict on `json`, and what is left of it, as a reply, a stream, tool arguments and a tool result. */
async function checkEverywhere(rails, json, picks) {
  const streamed = await drain(rails.stream(saying('hi', { source: pieces(cut(json, picks)) })))
  const reply = await rails.check({ messages: [assistant(json)] })
  const call = await rails.check({ messages: [assistant(null, [toolCall(json)])] })
  const result = await rails.check({
    messages: [{ role: 'tool', tool_call_id: 'c1', content: json }],
  })
  return [
    [streamed.result.status, streamed.text],
    [reply.status, reply.content],
    [call.status, call.messages[0].tool_calls[0].function.arguments],
    [result.status, result.content],
  ]
}

const streaming = { chunkSize: 20, contextSize: 120 }

test('however JSON is escaped, its verdict is that of its plain strings', async () => {
  const rails = createRails({ ...everyType(words()), streaming })
  const property = fc.asyncProperty(tree, choices, async (value, picks) => {
    let expected = 'passed'
    await mapStrings(value, async (text) => {
      if ((await rails.check(saying(text))).status === 'blocked') expected = 'blocked'
    })
    const results = await checkEverywhere(rails, escaped(value, picks), picks)
    expect(results.map(([status]) => status)).toEqual(Array(4).fill(expected))
  })
  await fc.assert(property, { seed: 1, numRuns: 300 })
})

test.each([EMAIL, /\S{1,20}@\S{1,20}\.\w{1,3}/])(
  'JSON masked by %s has the same shape, with each string masked',
  async (email) => {
    const rails = createRails({ ...everyType(pii({ patterns: { email } })), streaming })
    const property = fc.asyncProperty(tree, choices, async (value, picks) => {
      const expected = await mapStrings(value, async (text) =>
        (await rails.check(saying(`.\n${text}`))).content.slice(2),
      )
      const results = await checkEverywhere(rails, escaped(value, picks), picks)
      expect(results.map(([, json]) => JSON.parse(json))).toEqual(Array(4).fill(expected))
    })
    await fc.assert(property, { seed: 1, numRuns: 300 })
  },
)

test('no mask splits a character', async () => {
  const rails = createRails({
    input: [patternRail({ name: 'any', patterns: { tail: /.{1,5}@/ }, mask: '*' })],
  })
  const property = fc.asyncProperty(phrase, async (text) =>
    (await rails.check(saying(`😀😀😀@${text}`))).content.isWellFormed(),
  )
  await fc.assert(property, { seed: 1 })
})

const call = fc.record(
  {
    id: fc.uuid(),
    type: fc.constant('function'),
    function: fc.record({
      name: fc.constantFrom('search', 'send'),
      arguments: fc.dictionary(fc.constantFrom('a', 'b'), tree).map(JSON.stringify),
    }),
    extra_content: fc.record({ signature: fc.base64String() }),
  },
  { requiredKeys: ['id', 'type', 'function'] },
)
const message = fc.record(
  {
    content: phrase.filter(Boolean),
    tool_calls: fc.uniqueArray(call, { minLength: 1, maxLength: 3, selector: ({ id }) => id }),
    reasoning_content: phrase.filter(Boolean),
    annotations: fc.constant([
      { type: 'url_citation', url_citation: { url: 'https://example.com', title: 'Example' } },
    ]),
    vendor_tokens: fc.nat(),
  },
  { requiredKeys: ['content'] },
)

/** How providers differ in marking the pieces of a tool call. */
const HABITS = [
  (index, id, isFirst) => ({ index, id: isFirst ? id : undefined }),
  (index, id) => ({ index, id }),
  (_, id, isFirst) => ({ index: 0, id: isFirst ? id : '' }),
  (_, id, isFirst) => ({ index: null, id: isFirst ? id : null }),
]

function toDeltas({ content, tool_calls = [], reasoning_content = '', ...rest }, picks, habit) {
  return [
    ...cut(reasoning_content, picks).map((piece) => ({ reasoning_content: piece, content: null })),
    ...cut(content, picks).map((text) => ({
      content: picks[0] % 2 ? text : [{ type: 'text', text }],
    })),
    ...tool_calls.flatMap(({ id, function: { name, arguments: json }, ...more }, index) =>
      cut(json, picks).map((piece, at) => ({
        tool_calls: [
          {
            ...(at === 0 && more),
            ...habit(index, id, at === 0),
            function: { name: at === 0 ? name : undefined, arguments: piece },
          },
        ],
      })),
    ),
    rest,
  ]
}

test('rails that allow everything leave a reply as it was, whole or in pieces, but for unwanted reasoning', async () => {
  let reply
  const { model } = await startProvider(() => reply)
  const rails = createRails({
    model,
    ...everyType({ name: 'lenient', check: () => allow() }),
    streaming,
  })
  const property = fc.asyncProperty(
    message,
    choices,
    fc.constantFrom(...HABITS),
    async (sent, picks, habit) => {
      reply = rawReply(sent, toDeltas(sent, picks, habit))
      const expected = {
        role: 'assistant',
        ...sent,
        reasoning_content: sent.tool_calls && sent.reasoning_content,
      }
      const request = { messages: [user('hi')] }
      expect((await rails.generate(request)).message).toEqual(expected)
      expect((await drain(rails.stream(request))).result.message).toEqual(expected)
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 100 })
})

test('a word list masks the same words in a long text, whether or not one character is not ASCII', async () => {
  const rails = createRails({
    input: [patternRail({ name: 'words', patterns: { banned: ['top secret', 'key'] }, mask: '#' })],
  })
  const mask = async (text) => (await rails.check(saying(text))).content
  const line = fc.array(fc.constantFrom('Top', 'SECRET', 'key', 's', ' ', ' ', '\n', '.'), {
    minLength: 9,
    maxLength: 40,
  })
  const property = fc.asyncProperty(line, async (parts) => {
    const text = parts.join('').repeat(500)
    return (await mask(`’ ${text}`)) === `’ ${await mask(text)}`
  })
  await fc.assert(property, { seed: 1, numRuns: 30 })
})
