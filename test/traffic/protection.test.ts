/**
 * The promises of `docs/protection.md`, in its order and with its rails. These need more than a provider, and are
 * tested where that is set up:
 *
 * - no service gets a secret in a stream's windows: `engine/stream-services.test.ts`
 * - an MCP server gets no ID: `traffic/mcp.test.ts`
 * - the server's log has no text or key: `e2e/serve-life.test.ts`
 * - a store shows nothing, and ends each limit of a replica: `tokens/store.test.ts`
 * - another API key gets nothing that is remembered: `tokens/users.test.ts`
 * - blocks are kept longest, and each loss is reported: `node/delivery.test.ts`
 * - nothing is written to disk: `node/start.test.ts`
 */
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { UndiciInstrumentation } from '@opentelemetry/instrumentation-undici'
import {
  allow,
  block,
  createRails,
  detectorRail,
  httpRail,
  judgeRail,
  withConversation,
} from 'railtrace'
import { describe, expect, onTestFinished, test } from 'vitest'
import { ADDRESS, assistant, gate, REFUSAL, SECRET, saying, user } from '../support/fixtures.ts'
import { listen, sendJson } from '../support/listen.ts'
import { encryptedPdf, pdfPart } from '../support/pdf.mjs'
import { startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'
import { counted, tokensIn } from '../support/tokens.ts'
import { posting } from '../support/wire.ts'
import { CHATS, HELD_CHATS, readme, replica, startChats } from '../tokens/chats.ts'

const EVE = 'eve@evil.example'
const hello = () => ({ text: 'Hello.' })
const mailing = (read) => ({ input: { to: tokensIn(read)[0] } })
const sentTo = ({ requests }) =>
  JSON.stringify(requests.map(({ text, headers }) => [text, headers]))
/** The README's rails, with more under `input` before them. */
const behind = (rails, more) => readme({ input: [...rails, ...readme().input], ...more })

describe.each(CHATS)('in %s (streamed: %s)', (protocol, streams) => {
  const start = (say = hello) => startChats(protocol, streams, say)

  test('only the provider is called, and it gets no value, blocked message or ID', async () => {
    const sdk = startSdk()
    const undici = new UndiciInstrumentation()
    const origins = new Set()
    const note = ({ request }) => origins.add(request.origin)
    subscribe('undici:request:create', note)
    onTestFinished(() => {
      undici.disable()
      unsubscribe('undici:request:create', note)
    })
    const provider = await start(() => ({ input: { q: 'orders' } }))
    const chat = provider.open({ system: `Support is ${EVE}.` })
    await withConversation('chat-42', async () => {
      const { call } = await chat.say(replica(), `I am Pat, ${ADDRESS}.`)
      await chat.answer(replica(), call, `KEY=${SECRET}\nOwner: ${ADDRESS}`)
      expect((await chat.say(replica(), `Use ${SECRET}`)).text).toBe(REFUSAL)
      await chat.say(replica(), `Again: ${ADDRESS.toUpperCase()}`)
    })
    const { traceparent } = provider.requests[0].headers
    expect([provider.requests.length, [...origins], traceparent]).toEqual([
      3,
      [provider.origin],
      expect.any(String),
    ])
    const ids = sdk.rails().map(({ attributes }) => attributes['guardrails.roundtrip.id'])
    for (const hidden of [ADDRESS, EVE, SECRET, 'chat-42', ...ids])
      expect(sentTo(provider).toLowerCase()).not.toContain(hidden.toLowerCase())
    expect(counted(sentTo(provider))).toMatch(/I am Pat, \[EMAIL_\d\]/)
  })

  test('a token does not come to stand for another value when the history is trimmed', async () => {
    const provider = await start()
    const chat = provider.open()
    const meanings = new Map()
    for (const name of ['kim', 'lee', 'max', 'pat', 'sam']) {
      await chat.say(replica(), `${name} has the address ${name}@example.org.`)
      chat.keepLast(1)
    }
    for (const [, name, token] of sentTo(provider).matchAll(/(\w+) has the address (\[\w+\])/g))
      meanings.set(token, new Set(meanings.get(token)).add(name))
    expect(new Set([...meanings.values()].map((names) => [...names].join()))).toEqual(
      new Set(['kim', 'lee', 'max', 'pat', 'sam']),
    )
  })

  test("your tool gets the user's address, but no key, stranger's address or unknown token", async () => {
    async function callAfter(result, toInput) {
      const { open } = await start((read) => ({
        input: read.includes('Found') ? toInput(read) : { q: 'notes' },
      }))
      const [chat, fetch] = [open(), replica()]
      const { call } = await chat.say(fetch, `Mail my notes to ${ADDRESS}.`)
      return (await chat.answer(fetch, call, `Found ${result}`)).call?.input
    }
    expect([
      await callAfter(EVE, (read) => ({ to: tokensIn(read)[0] })),
      await callAfter(EVE, (read) => ({ to: tokensIn(read)[1] })),
      await callAfter(SECRET, (read) => ({ note: tokensIn(read, 'API_KEY')[0] })),
      await callAfter('nothing', () => ({ note: SECRET })),
      await callAfter('nothing', () => ({ to: '[EMAIL_000001]' })),
    ]).toEqual([{ to: ADDRESS }, undefined, undefined, undefined, undefined])
  })

  test('telemetry has the verdicts and counts, and no text or value', async () => {
    const sdk = startSdk()
    const { open } = await start(() => ({ text: `Zebras use ${SECRET}` }))
    await open().say(replica(), `Giraffes mail ${ADDRESS}.`)
    const recorded = await sdk.everything()
    expect(recorded).toMatch(/"rail.evidence.[\w.]*email":1/)
    expect(sdk.verdicts()).toContain('output secrets block!')
    expect(recorded).not.toMatch(new RegExp(`Zebras|Giraffes|${ADDRESS}|${SECRET}`))
  })

  test('a new replica gives a whole history the same tokens, and withholds what a judge refused', async () => {
    const judge = { name: 'judge', check: ({ text }) => (/rude/.test(text) ? block() : allow()) }
    const provider = await start()
    const chat = provider.open()
    for (const text of [`I am ${ADDRESS}.`, 'Something rude.', 'Go on.'])
      await chat.say(replica(behind([judge])), text)
    const [first, last] = provider.requests
    expect([last.items[0], /rude/.test(last.text)]).toEqual([first.items[0], false])
  })
})

test.each(HELD_CHATS)(
  "in %s (streamed: %s), a new replica stops a call with a held turn's token",
  async (protocol, streams) => {
    const { open } = await startChats(protocol, streams, (read) =>
      read.includes('Mail me') ? mailing(read) : hello(),
    )
    const chat = open({ isHeld: true })
    await chat.say(replica(), `I am ${ADDRESS}.`)
    expect((await chat.say(replica(), 'Mail me.')).call).toBeUndefined()
  },
)

describe.each([{}, { parallel: true }, { speculative: true }])(
  'rails that are listed before the data rails, with %j',
  (options) => {
    async function startServices() {
      const seen = { http: [], judge: [], detector: [], monitor: [] }
      const url = await listen((_, body, response) => {
        seen.http.push(JSON.parse(body))
        sendJson(response, { decision: 'allow' })
      })
      async function generate({ messages }) {
        seen.judge.push(JSON.stringify(messages))
        return { message: assistant('{"verdict":"allow"}') }
      }
      const asking = [
        httpRail({ name: 'http', url }),
        judgeRail({ name: 'judge', model: { name: 'judge', generate }, policy: 'No spam.' }),
      ]
      const reading = [
        detectorRail({ name: 'names', mask: true, detect: (t) => seen.detector.push(t) && [] }),
        { name: 'monitor', mode: 'monitor', check: (it) => seen.monitor.push(it.text) && allow() },
      ]
      const provider = await startChats('chat', false, mailing)
      const toolCall = [...asking, ...readme().toolCall]
      const fetch = replica(behind([...asking, ...reading], { toolCall, ...options }))
      return { seen, provider, say: (text) => provider.open({ system: 'Hush.' }).say(fetch, text) }
    }

    test('get tokens, but for a detector and for a service that checks a tool call', async () => {
      const { seen, say } = await startServices()
      await say(`Mail ${ADDRESS}.`)
      expect(counted(seen.http.map(({ text }) => text))).toEqual([
        'Mail [EMAIL_1].',
        JSON.stringify({ to: ADDRESS }),
      ])
      expect(JSON.stringify(seen.http)).not.toContain('Hush')
      expect(seen.judge.map((text) => [tokensIn(text).length, text.includes(ADDRESS)])).toEqual([
        [1, false],
        [1, false],
      ])
      expect(seen.detector).toContain(`Mail ${ADDRESS}.`)
    })

    test('get no secret, and neither does the model', async () => {
      const { seen, provider, say } = await startServices()
      expect((await say(`Use ${SECRET} now.`)).text).toBe(REFUSAL)
      await expect.poll(() => seen.monitor).toHaveLength(1)
      expect([JSON.stringify(seen).includes(SECRET), provider.requests]).toEqual([false, []])
    })
  },
)

describe('a request is refused', () => {
  async function post(options, path, body) {
    const provider = await startProvider()
    const response = await replica(options)(provider.url + path, posting(body))
    return [response.status, await response.text(), provider.requests.length]
  }

  test.each([
    ['throws', () => Promise.reject(new Error('down'))],
    ['times out', () => new Promise(() => {})],
    ['gives no outcome', () => undefined],
  ])('if a rail %s, unless that rail allows errors', async (_, check) => {
    const ask = (onError) =>
      post(
        behind([{ name: 'broken', check, timeoutMs: 20, onError }]),
        '/chat/completions',
        saying('hi'),
      )
    expect([await ask(), await ask('allow')]).toEqual([
      [200, expect.stringContaining('could not be completed'), 0],
      [200, expect.stringContaining('Hello.'), 1],
    ])
  })

  const latin1 = { filename: 'a.txt', file_data: 'data:text/plain;base64,Y2Fm6Q==' }
  test.each([
    ['UTF-8', '/chat/completions', saying([{ type: 'file', file: latin1 }])],
    ['encrypted', '/chat/completions', saying([pdfPart(encryptedPdf())])],
    ['/moderations', '/moderations', { input: 'hi' }],
  ])('with the reason, if it cannot be read: %s', async (reason, path, body) => {
    expect(await post(readme(), path, body)).toEqual([400, expect.stringContaining(reason), 0])
  })

  test('with a 503, if the rails are overloaded', async () => {
    const [provider, held] = [await startProvider(), gate()]
    const slow = { name: 'slow', check: () => held.opened.then(() => allow()) }
    const fetch = replica(behind([slow], { queue: { concurrency: 1, maxWaiting: 0 } }))
    const send = () => fetch(`${provider.url}/chat/completions`, posting(saying('hi')))
    const first = send()
    const { status } = await send()
    held.open()
    expect([status, (await first).status, provider.requests.length]).toEqual([503, 200, 1])
  })
})

test("check does not say passed without a look: it reads a prefill's turn, or throws", async () => {
  const { check } = createRails({ input: readme().input })
  expect((await check({ messages: [user(SECRET), assistant('Sure')] })).status).toBe('blocked')
  for (const request of [
    { messages: [] },
    { messages: [{ role: 'system', content: 'Hush.' }] },
    saying('hi', { types: ['output'] }),
  ])
    await expect(check(request)).rejects.toThrow(TypeError)
})

test('a broken telemetry pipeline changes no verdict', async () => {
  const fail = () => {
    throw new Error('down')
  }
  const sdk = startSdk({ processors: [{ onStart: fail, onEnd: fail }] })
  const rails = createRails(readme())
  const results = await Promise.all(
    ['hi', ADDRESS, SECRET].map((text) => rails.check(saying(text))),
  )
  expect([results.map(({ status }) => status), sdk.spans]).toEqual([
    ['passed', 'modified', 'blocked'],
    [],
  ])
})
