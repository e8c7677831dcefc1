/** A window can end inside a value that no data rail has found yet. No rail that may call a service gets that end. */
import fc from 'fast-check'
import { allow, block, createRails, detectorRail, piiRail, secretsRail, transform } from 'railtrace'
import { describe, expect, test } from 'vitest'
import { CARD, drain, LONG, pieces, saying } from '../support/fixtures.ts'
import { API_KEYS, jwt, privateKey, random } from '../support/secrets.ts'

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
      seen.push(text, messages.at(-1).content) && text.includes('Zaphod') ? block() : allow(),
  }),
  'a rail that rewrites': (seen) => ({
    name: 'own',
    contextSize: 40,
    rewrites: true,
    check: ({ text }) => seen.push(text) && transform(text.replaceAll('Zaphod', 'someone')),
  }),
  'a detector': (seen) =>
    detectorRail({
      name: 'own',
      contextSize: 40,
      mask: true,
      detect: (text) => seen.push(text) && findAll(text, /Zaphod/g),
    }),
}

const stream = (rails, text, size) =>
  drain(rails.stream(saying('hi', { source: pieces(...text.match(RegExp(`.{1,${size}}`, 'gs'))) })))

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
