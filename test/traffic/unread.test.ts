/** Texts that once passed unread, or reached a service. */
import {
  allow,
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
  ADDRESS,
  assistant,
  LONG,
  REFUSAL,
  saying,
  toolCall,
  toolResult,
  user,
  words,
} from '../support/fixtures.ts'
import { API_KEYS, privateKey, random } from '../support/secrets.ts'
import { counted } from '../support/tokens.ts'
import { startProxy } from '../support/wire.ts'
import { readme } from '../tokens/chats.ts'
import { startGuarded } from '../wire/guarded.ts'
import { chatReply, inAnyProtocol } from '../wire/replies.ts'
import { pathsWith } from './paths.ts'

const KEY = API_KEYS[4]
const base64 = (text) => Buffer.from(text).toString('base64')
const reading = (text) => [user('Read it.'), assistant(null, [toolCall({})]), toolResult(text)]
const hello = inAnyProtocol(() => ({ text: 'Hello.' }))

describe("a user's turn before an assistant's prefill", () => {
  const messages = [user(`Use ${KEY}`), assistant('Sure, ')]

  test.each([[readme()], [{ input: [secretsRail()] }]])(
    'is checked by check and by /v1/checks',
    async (options) => {
      const { post } = await startProxy(options, hello)
      const served = await (await post({ messages }, {}, '/v1/checks')).json()
      expect([(await createRails(options).check({ messages })).rail, served.rail]).toEqual([
        'secrets',
        'secrets',
      ])
    },
  )

  test('costs no second call of a judge that has passed it, and the reply is still output', async () => {
    const check = vi.fn(() => allow())
    const rails = createRails({
      input: [{ name: 'judge', check }, secretsRail()],
      output: [secretsRail()],
    })
    await rails.check(saying('hi'))
    const { status } = await rails.check({ messages: [user('hi'), assistant(KEY)] })
    expect([status, check.mock.calls.length]).toEqual(['blocked', 1])
  })
})

describe('no rail is skipped for its name', () => {
  const model = {
    name: 'fake',
    generate: async () => ({ message: assistant(null, [toolCall({ KEY })]) }),
  }

  test.each([
    ['a monitor', secretsRail({ mode: 'monitor' })],
    ['a rail that allows the key', secretsRail({ allow: [KEY] })],
    ['a copy with another check', { ...secretsRail(), check: () => allow() }],
  ])('the output rail checks a call beside %s', async (_, namesake) => {
    const rails = createRails({ model, output: [secretsRail()], toolCall: [namesake] })
    expect((await rails.generate(saying('hi'))).status).toBe('blocked')
  })

  test('two detectors with one name and one source both run', async () => {
    const finding = (word) =>
      detectorRail({
        name: 'names',
        mask: true,
        detect: (text) =>
          text.includes(word)
            ? [{ label: 'name', start: text.indexOf(word), end: text.indexOf(word) + 3 }]
            : [],
      })
    const rails = createRails({ input: [finding('Kim')], toolResult: [finding('Lee')] })
    expect((await rails.check({ messages: reading('Kim, Lee') })).messages[2].content).toBe(
      '[NAME], [NAME]',
    )
  })
})

describe.each([
  ['a service', (see) => ({ name: 'service', check: (input) => see(input) ?? allow() })],
  [
    'a service that rewrites',
    (see) => ({ name: 'service', rewrites: true, check: (input) => see(input) ?? allow() }),
  ],
  [
    'a monitor',
    (see) => ({ name: 'service', mode: 'monitor', check: (input) => see(input) ?? allow() }),
  ],
  [
    'a detector',
    (see) => detectorRail({ name: 'names', mask: true, detect: (...args) => see(args) ?? [] }),
  ],
  [
    'a detector that blocks',
    (see) => detectorRail({ name: 'names', detect: (...args) => see(args) ?? [] }),
  ],
  [
    'a detector that watches',
    (see) => detectorRail({ name: 'names', mode: 'monitor', detect: (...args) => see(args) ?? [] }),
  ],
])('%s that is listed first gets no secret', (_, make) => {
  const twice = `DB_PASSWORD=Xk29mQ7vLp4w, and again Xk29mQ7vLp4w ${KEY}`
  const SECRETS = new RegExp(`Xk29mQ7vLp4w|${KEY}`)

  test.each([
    ['a new message', 'input', [user(KEY)], 'Fine.'],
    ['a second new message', 'input', [user('FORBIDDEN'), user(KEY)], 'Fine.'],
    ["a tool's result", 'toolResult', reading(twice), 'Fine.'],
    ['a reply', 'output', [user('hi')], `${LONG}${KEY} ${LONG}`],
    ['a tool call', 'toolCall', [user('hi')], null],
  ])('of %s', async (_, type, messages, content) => {
    for (const [more, mask] of [[{}], [{}, true], [{ parallel: true }], [{ speculative: true }]]) {
      const seen = []
      const see = (input) => void seen.push(JSON.stringify(input))
      const generate = async (request) =>
        see(request) ?? { message: assistant(content, content ? undefined : [toolCall({ KEY })]) }
      const options = {
        input: [words(), secretsRail({ mask })],
        output: [secretsRail({ mask })],
        ...more,
      }
      const rails = createRails({
        ...options,
        model: { name: 'fake', generate },
        [type]: [make(see), ...(options[type] ?? [])],
      })
      await rails.generate({ messages })
      for await (const _ of rails.stream({ messages }));
      await rails.close()
      expect(seen.filter((input) => SECRETS.test(input))).toEqual([])
    }
  })
})

test("a detector's offsets hold beside a secret that it does not get", async () => {
  const detect = (text) =>
    [...text.matchAll(/Kim/g)].map(({ index }) => ({ label: 'name', start: index, end: index + 3 }))
  const rails = createRails({
    input: [detectorRail({ name: 'names', mask: true, detect }), secretsRail()],
  })
  const { messages } = await rails.check({ messages: reading(`${KEY} is of Kim.`) })
  expect(counted(messages[2].content)).toBe('[API_KEY_1] is of [NAME].')
})

test.each(['input', 'toolResult'])('a key that a rail under %s writes is found', async (type) => {
  const adding = { name: 'adds', rewrites: true, roles: ['tool'], check: () => transform(KEY) }
  const rails = createRails({
    input: [secretsRail()],
    [type]: [adding, ...(type === 'input' ? [secretsRail()] : [])],
  })
  expect(JSON.stringify(await rails.check({ messages: reading('x') }))).not.toContain(KEY)
})

describe('an attachment', () => {
  const attached = (type, data, filename) => ({
    type: 'file',
    file: { filename, file_data: `data:${type};base64,${base64(data)}` },
  })
  const check = (part) => createRails(readme()).check(saying([part]))

  test.each([
    ['application/octet-stream', '.env'],
    ['application/x-sh', 'run.sh'],
    ['application/sql', 'dump.sql'],
    ['message/rfc822', 'mail.eml'],
    ['application/toml', 'config.toml'],
    ['image/svg+xml', 'logo.svg'],
    ['', undefined],
  ])('of the type %s is read if its bytes are text', async (type, name) => {
    expect((await check(attached(type, `TOKEN=${KEY}`, name))).status).toBe('blocked')
    expect(
      (await check({ type: 'file', mediaType: type, data: new TextEncoder().encode(KEY) })).status,
    ).toBe('blocked')
    expect((await check({ type: 'file', mime_type: type, base64: base64(KEY) })).status).toBe(
      'blocked',
    )
  })

  test('passes if it is binary, and is refused if it is UTF-16', async () => {
    expect(
      (await check(attached('application/zip', Buffer.from([80, 75, 3, 4, 0, 255])))).status,
    ).toBe('passed')
    await expect(
      check(attached('application/octet-stream', Buffer.from(`\ufeff${KEY}`, 'utf16le'))),
    ).rejects.toThrow('not UTF-8')
  })
})

describe('a secret', () => {
  const masked = async (text) =>
    (
      await createRails({
        input: [secretsRail({ mask: true }), piiRail({ mask: true })],
      }).checkTexts([text])
    )[0].content
  const wrapped = (text, end = '\n') => base64(text).replace(/.{60}/g, `$&${end}`)
  const file = `# Settings for the staging server\nPORT=80\nTOKEN=${KEY}\nDEBUG=false\n`
  const PASSWORD = 'Xk29mQ7vLp4w'

  test.each([
    [
      `data:\n  DATABASE_URL: ${base64(`postgres://app:${PASSWORD}@db/app`)}\n`,
      'data:\n  DATABASE_URL: [PASSWORD]\n',
    ],
    [`data:\n  db-password: ${base64('hunter2!x')}\n`, 'data:\n  db-password: [PASSWORD]\n'],
    [`    client-key-data: ${base64(privateKey())}\n`, '    client-key-data: [PRIVATE_KEY]\n'],
    [
      JSON.stringify({ content: wrapped(file), encoding: 'base64' }),
      '{"content":"[API_KEY]","encoding":"base64"}',
    ],
    [
      `Encoding: base64\r\n\r\n${wrapped(file, '\r\n')}\r\n--end`,
      'Encoding: base64\r\n\r\n[API_KEY]\r\n--end',
    ],
    [
      `headers.set(name, "Basic ${base64(`app:${PASSWORD}`)}")`,
      'headers.set(name, "Basic [BEARER_TOKEN]")',
    ],
    [`SALT="${random(32)}"`, 'SALT="[API_KEY]"'],
    [`password_pepper: ${random(32)}`, 'password_pepper: [API_KEY]'],
    [
      `postgres://app:\${PG_PASSWORD:-${PASSWORD}}@db:5432/app`,
      `postgres://app:\${PG_PASSWORD:-[PASSWORD]}@db:5432/app`,
    ],
    [
      `postgres://app:\${X:-${PASSWORD}}@db:5432/app`,
      `postgres://app:\${X:-[PASSWORD]}@db:5432/app`,
    ],
    [`password: \${DB:${PASSWORD}}`, `password: \${DB:[PASSWORD]}`],
    ['Tél : 01 99 00 12 34', 'Tél : [PHONE]'],
    ['Te\u0301l. 01 99 00 12 34', 'Te\u0301l. [PHONE]'],
    ['Móvil: 612 34 56 78', 'Móvil: [PHONE]'],
  ])('is hidden whole, and alone, in text %#', async (text, expected) => {
    expect(await masked(text)).toBe(expected)
  })

  test.each([
    `name: ${base64('a harmless note about nothing')}`,
    'Basic authentication is switched off',
    `postgres://app:\${PG_PASSWORD:?is required}@db/app \${PASSWORD:-changeme}`,
    'Add salt: approximately one teaspoon',
  ])('is not seen in %s', async (text) => {
    expect(await masked(text)).toBe(text)
  })

  test.each(pathsWith(({ streams, kind }) => streams && kind === 'wire'))(
    'in lines of base64 is masked in a stream through %s',
    async (_, start) => {
      const { ask } = await start(
        { output: [secretsRail({ mask: true })] },
        () => `${LONG}\n${wrapped(LONG + file + LONG)}\n\nDone.`,
      )
      expect((await ask([user('hi')])).content).toBe(`${LONG}\n[API_KEY]\n\nDone.`)
    },
  )
})

describe.each(pathsWith(({ streams }) => !streams))('through %s', (_, start) => {
  const toTools = (name, description) => {
    const parameters = {
      type: 'object',
      properties: { zeus_id: { type: 'string', description } },
      required: ['zeus_id'],
    }
    return [{ type: 'function', function: { name, description, parameters } }]
  }

  test("a tool's definition is the system's text", async () => {
    const { ask } = await start({ input: [words({ roles: ['user', 'system'] })] })
    expect((await ask([user('hi')], { tools: toTools('search', 'It is FORBIDDEN') })).content).toBe(
      REFUSAL,
    )
  })

  test("a mask leaves the names in a tool's definition", async () => {
    const { ask, requests } = await start({
      input: [patternRail({ name: 'code', patterns: { code: /zeus/ }, mask: true })],
    })
    await ask([user('hi')], { tools: toTools('find_zeus', 'Finds zeus') })
    expect(
      JSON.stringify(requests[0].body)
        .match(/\w*zeus\w*|\[CODE\]/g)
        .sort(),
    ).toEqual(['[CODE]', '[CODE]', 'find_zeus', 'zeus_id', 'zeus_id'])
  })
})

test.each([
  ['POST', '/chat/completions/c1', { metadata: { owner: ADDRESS } }],
  ['POST', '/conversations/c1', { metadata: { owner: ADDRESS } }],
  ['POST', '/vector_stores/v1', { metadata: { owner: ADDRESS } }],
  ['POST', '/responses', { input: 'hi', reasoning: { note: ADDRESS } }],
  [
    'POST',
    '/messages',
    { messages: [user('hi')], thinking: { type: 'enabled', hint: `Ask ${ADDRESS}` } },
  ],
  ['POST', '/chat/completions', { messages: [{ ...user('hi'), usage: { note: ADDRESS } }] }],
  ['PATCH', '/cachedContents/c1', { ttl: '60s', displayName: ADDRESS }],
])('an address in the settings of %s %s is hidden', async (method, path, body) => {
  const { post, requests } = await startGuarded(hello, {}, readme())
  expect((await post(path, body, { method })).status).toBe(200)
  expect(counted(requests[0].text)).toBe(JSON.stringify(body).replace(ADDRESS, '[EMAIL_1]'))
})

test.each(['metadata', 'usage', 'tools'])("a key in a reply's %s does not leave", async (name) => {
  const reply = chatReply({ text: 'Hello.' })
  reply.body.choices[0].message[name] = { note: `It is ${KEY}` }
  const { post } = await startGuarded(() => reply, {}, readme())
  expect(await (await post('/chat/completions', saying('hi'))).text()).toMatch(
    new RegExp(`^(?!.*${KEY}).*Hello`),
  )
})

const misread = Buffer.from('Sprengkörper', 'latin1').toString()

test.each([
  () => patternRail({ name: 'words', patterns: { arms: [misread] } }),
  () => patternRail({ name: 'words', patterns: { arms: RegExp(misread) } }),
  () => piiRail({ allow: ['j\ufffdrg@example.com'] }),
  () =>
    judgeRail({
      name: 'j',
      model: { name: 'm', generate() {} },
      policy: `Keine ${misread}.`,
    }),
])('an option from a file that is not UTF-8 throws (%#)', (make) => {
  expect(make).toThrow('save the file as UTF-8')
})

test('the server answers a WebSocket with 426', async () => {
  const { fetch } = await startProxy(readme(), hello)
  expect(
    (await fetch('http://127.0.0.1/v1/responses', { headers: { upgrade: 'websocket' } })).status,
  ).toBe(426)
})
