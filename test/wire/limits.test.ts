/** Limits that hold against the provider, and deltas that have to wait. */
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { allow, createRails } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { createHandler } from 'railtrace/server'
import { describe, expect, test } from 'vitest'
import { ADDRESS, everyType, LONG, pii, saying } from '../support/fixtures.ts'
import { fromSse, posting, startProxy, startRaw, toSse } from '../support/wire.ts'
import { strict } from './guarded.ts'
import { chatReply, messagesReply, responsesReply } from './replies.ts'

const MiB = 2 ** 20
const chunk = (content) => ({ choices: [{ index: 0, delta: { content } }] })

describe.each([
  ['guardFetch', (rails, url) => (init) => guardFetch(rails)(`${url}/chat/completions`, init)],
  [
    'the server',
    (rails, url) => (init) =>
      createHandler(rails, { upstream: { url } })(
        new Request('http://127.0.0.1/v1/chat/completions', init),
      ),
  ],
])('through %s', (_, connect) => {
  test.each([
    ['a reply that does not end', () => ({ body: `{"a":"${'x'.repeat(21 * MiB)}`, hang: true })],
    [
      'a small file that unpacks to a large one',
      () => ({
        body: gzipSync(Buffer.alloc(21 * MiB, 32)),
        headers: { 'content-encoding': 'gzip' },
        hang: true,
      }),
    ],
    ['a reply of brackets', () => ({ body: `{"a":[${'{},'.repeat(MiB)}0]}` })],
    [
      'an event that does not end',
      () => ({ events: [`data: ${'x'.repeat(21 * MiB)}`], hang: true }),
    ],
    [
      'a stream that does not end',
      () => ({ events: Array(21).fill(chunk('x'.repeat(MiB))), hang: true }),
    ],
  ])('%s is an error that names the limit', async (_, script) => {
    const { url, requests } = await startRaw(script)
    const response = await connect(createRails({ output: [pii()] }), url)(posting(saying('hi')))
    expect((await response.text()).slice(-300)).toMatch(/"error".*more than 20 MiB/)
    if (script().hang) await expect.poll(() => requests[0].cancelled).toBe(true)
  })
})

test.each([
  ['before its reply', () => new Promise(() => {}), 504],
  ['in mid-stream', () => ({ events: [chunk('Hi')], hang: true }), 200],
])('a provider that is silent %s ends the request', async (_, script, status) => {
  const { post } = await startProxy(strict(), script, { upstream: { idleTimeoutMs: 100 } })
  const response = await post(saying('hi', { stream: true }))
  expect([response.status, await response.text()]).toEqual([
    status,
    expect.stringMatching(/silent for 0.1 seconds.*upstream_timeout/),
  ])
})

test.each([
  ['chat/completions', chatReply],
  ['responses', responsesReply],
  ['messages', messagesReply],
])(
  'deltas of %s that wait leave as they came, and after a mask one for one',
  async (path, toReply) => {
    const property = fc.asyncProperty(
      fc.string({
        unit: fc.constantFrom('a', ' ', '"', '\\', '\n', 'é', '"text":', 'data: '),
        maxLength: 99,
      }),
      fc.integer({ min: 20, max: 3000 }),
      async (said, size) => {
        const text = `${said} ${ADDRESS} ${LONG}`
        const events = toReply({ text, input: { q: text } }).events.map((event, at) =>
          typeof event === 'string' ? event : { ...event, obfuscation: `x${at}` },
        )
        const sent = Buffer.from(toSse(events))
        const pieces = Array.from({ length: Math.ceil(sent.length / size) }, (_, at) =>
          sent.subarray(at * size, (at + 1) * size),
        )
        const fetch = async () =>
          new Response(ReadableStream.from(pieces), {
            headers: { 'content-type': 'text/event-stream' },
          })
        const read = async (rail) =>
          (
            await guardFetch(createRails(everyType(rail)), { fetch })(
              `http://127.0.0.1/v1/${path}`,
              posting({ ...saying('hi'), input: 'hi', stream: true }),
            )
          ).text()
        expect(await read({ name: 'own', check: () => allow() })).toBe(String(sent))
        const masked = fromSse(await read(pii()))
        const joined = masked
          .map(
            ({ choices, delta }) =>
              choices?.[0]?.delta.content ??
              delta?.text ??
              (typeof delta === 'string' ? delta : ''),
          )
          .join('')
        expect(masked.map(({ obfuscation }) => obfuscation)).toEqual(
          fromSse(String(sent)).map(({ obfuscation }) => obfuscation),
        )
        expect([
          joined.startsWith(text.replace(ADDRESS, '[EMAIL]')),
          JSON.stringify(masked).includes('example'),
        ]).toEqual([true, false])
      },
    )
    await fc.assert(property, { seed: 32, numRuns: 15 })
  },
)
