/** A window's end, or the seam of two blocks, can hold a value that no data rail has found yet. No service gets it. */
import fc from 'fast-check'
import {
  allow,
  block,
  createRails,
  detectorRail,
  patternRail,
  piiRail,
  secretsRail,
  transform,
} from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { describe, expect, test } from 'vitest'
import { CARD, drain, LONG, pieces, saying } from '../support/fixtures.ts'
import { API_KEYS, jwt, privateKey, random } from '../support/secrets.ts'
import { fromSse, posting, toSse } from '../support/wire.ts'

const SECRETS = [API_KEYS[0], API_KEYS[4], privateKey(), jwt(600)]
const PASSWORD = random(20)

const findAll = (text, word) =>
  [...text.matchAll(word)].map(({ index }) => ({ label: 'name', start: index, end: index + 6 }))

/** Each notes what it is given, and acts on the word `Zaphod`. */
const SERVICES = {
  'a rail that blocks': (seen) => ({
    name: 'own',
    contextSize: 40,
    check: ({ text, messages }) =>
      seen.push(text, messages.at(-1).content) && /Zaphod\b/.test(text) ? block() : allow(),
  }),
  'a rail that rewrites': (seen) => ({
    name: 'own',
    contextSize: 40,
    rewrites: true,
    check: ({ text }) => seen.push(text) && transform(text.replace(/Zaphod\b/g, 'someone')),
  }),
  'a detector': (seen) =>
    detectorRail({
      name: 'own',
      contextSize: 40,
      mask: true,
      detect: (text) => seen.push(text) && findAll(text, /Zaphod\b/g),
    }),
}

const stream = (rails, text, size) =>
  drain(rails.stream(saying('hi', { source: pieces(...text.match(RegExp(`.{1,${size}}`, 'gs'))) })))

/** What the client gets of a reply in Anthropic's protocol that has these text blocks. */
async function sendBlocks(rails, blocks, stream) {
  const content = blocks.map((text) => ({ type: 'text', text }))
  const events = blocks.flatMap((text, index) => [
    { type: 'content_block_start', index, content_block: { type: 'text', text: '' } },
    ...text
      .match(/.{1,20}/gs)
      .map((text) => ({ type: 'content_block_delta', index, delta: { type: 'text_delta', text } })),
    { type: 'content_block_stop', index },
  ])
  const all = [
    { type: 'message_start', message: { content: [] } },
    ...events,
    { type: 'message_stop' },
  ]
  const provider = async () =>
    stream
      ? new Response(ReadableStream.from(all.map((event) => Buffer.from(toSse([event])))))
      : Response.json({ content })
  const response = await guardFetch(createRails(rails), { fetch: provider })(
    'http://127.0.0.1/v1/messages',
    posting(saying('hi', { stream })),
  )
  const text = await response.text()
  const parts = stream ? fromSse(text).map(({ delta }) => delta) : JSON.parse(text).content
  return parts.map((part) => part?.text).join('')
}

describe.each(Object.entries(SERVICES))('%s', (kind, service) => {
  test.each([
    ['block', {}, {}],
    ['mask', { mask: true }, {}],
    ['block in windows of a set size', {}, { chunkSize: 30 }],
  ])('gets no part of a value that the data rails %s', async (_, options, streaming) => {
    // As in a whole reply, a detector gets personal data, and so does a rail that may take it out before a block.
    const getsCard = kind === 'a detector' || (kind === 'a rail that rewrites' && !options.mask)
    const property = fc.asyncProperty(
      fc.constantFrom(...SECRETS, `password: "${PASSWORD}"`, ...(getsCard ? [] : [CARD])),
      fc.nat(400),
      fc.integer({ min: 1, max: 40 }),
      async (value, at, size) => {
        const seen = []
        const output = [piiRail(options), secretsRail(options), service(seen)]
        const text = `${LONG.slice(0, at)} ${value} ${LONG}`
        const { result } = await stream(createRails({ output, streaming }), text, size)
        expect(result.status).toBe(options.mask ? 'modified' : 'blocked')
        const secret = value.includes(PASSWORD) ? PASSWORD : value
        const given = seen.join('\n')
        expect(secret.match(/.{8}/gs).filter((part) => given.includes(part))).toEqual([])
        if (at > 300) expect(given).toContain('word word')
      },
    )
    await fc.assert(property, { seed: 44, numRuns: 60 })
  })

  test.each([
    ['block', false, {}],
    ['block', true, {}],
    ['mask', false, { mask: true }],
    ['mask', true, { mask: true }],
  ])(
    'gets no key that opens a block, if secrets %s (streamed: %s)',
    async (_, streams, options) => {
      for (const key of [API_KEYS[4], jwt(600)])
        for (const at of [0, 70, 130, 210]) {
          const seen = []
          const check = ({ text }) => seen.push(text, 'watched') && allow()
          const output = [
            secretsRail(options),
            service(seen),
            { name: 'watch', mode: 'monitor', check },
          ]
          const blocks = [`${LONG.slice(0, at)} Your key`, `${key} ${LONG}`]
          const got = await sendBlocks({ output }, blocks, streams)
          await expect.poll(() => seen, { interval: 1 }).toContain('watched')
          for (const part of [key.slice(4, 12), key.slice(-8)])
            expect(`${got} ${seen}`).not.toContain(part)
        }
    },
  )

  test('reads a word that ends a block, however long a masked value follows', async () => {
    const output = [secretsRail({ mask: true }), service([])]
    for (let at = 0; at < 300; at += 7) {
      const blocks = [
        `${LONG.slice(0, at)} Zaphod`,
        `x ${LONG.slice(0, 150)} ${privateKey()} ${LONG}`,
      ]
      expect(await sendBlocks({ output }, blocks, true)).not.toContain('Zap')
    }
  })

  test('gets no key wherever the seams lie, and the stream ends as the whole reply does', async () => {
    const word = fc.constantFrom('Zaphod', ...SECRETS, 'and so on', LONG.slice(0, 99))
    // Each word opens a block, follows a space, or lies across two blocks.
    const part = fc.tuple(word, fc.constantFrom('opens', 'follows', 'across'))
    const property = fc.asyncProperty(fc.array(part, { maxLength: 8 }), async (parts) => {
      const marked = parts.map(([text, how]) =>
        how === 'opens'
          ? ` and\0${text}`
          : ` ${text.slice(0, 5)}${how === 'across' ? '\0' : ''}${text.slice(5)}`,
      )
      const blocks = `So${marked.join('')} it ends.`.split('\0')
      const seen = []
      const output = [secretsRail({ mask: true }), service(seen)]
      const whole = await sendBlocks({ output }, blocks, false)
      const streamed = await sendBlocks({ output }, blocks, true)
      if (whole.startsWith('Sorry')) expect(streamed).toContain(whole)
      else expect(streamed).toBe(whole)
      for (const secret of SECRETS)
        expect(`${whole} ${seen}`).not.toContain(secret.slice(secret.length / 2).slice(0, 12))
    })
    await fc.assert(property, { seed: 44, numRuns: 60 })
  })

  test('still reads all the rest, and the stream ends as the whole reply does', async () => {
    const word = fc.constantFrom('Zaphod', CARD, ...SECRETS, 'and so on', LONG.slice(0, 99))
    const property = fc.asyncProperty(
      fc.array(word, { minLength: 1, maxLength: 12 }),
      fc.integer({ min: 1, max: 40 }),
      async (words, size) => {
        const rails = createRails({
          output: [piiRail({ mask: true }), secretsRail({ mask: true }), service([])],
        })
        const content = words.join(' ; ')
        const whole = await rails.check({ messages: [{ role: 'assistant', content }] })
        const { text, result } = await stream(rails, content, size)
        expect(result.status).toBe(whole.status)
        if (whole.status === 'blocked') expect(text).not.toContain('Zap')
        else expect(text).toBe(whole.content)
      },
    )
    await fc.assert(property, { seed: 44, numRuns: 100 })
  })
})

test.each([
  ['the whole text', {}],
  ['windows', { streaming: { chunkSize: 200 } }],
])('a monitor that gets %s has no start of a key when another rail blocks', async (_, options) => {
  for (const secret of SECRETS)
    for (let gap = 0; gap < 200; gap += 9) {
      const seen = []
      const check = ({ text, messages }) => seen.push(text, messages.at(-1).content) && allow()
      const output = [
        patternRail({ name: 'words', patterns: { name: ['Zaphod'] } }),
        secretsRail(),
        { name: 'watch', mode: 'monitor', check },
      ]
      const rails = createRails({ output, ...options })
      await stream(
        rails,
        `${LONG.slice(0, 210)} Zaphod ${LONG.slice(0, gap)} ${secret} ${LONG}`,
        20,
      )
      await rails.close()
      expect(seen.join()).toContain('Zaphod')
      expect(seen.join()).not.toContain(secret.slice(25, 45))
    }
})
