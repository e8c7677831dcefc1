/** Replicas that share a store. Each request goes to a new one. */
import { Keyv } from 'keyv'
import { allow, block, createRails, withConversation } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import { assistant, REFUSAL, toolCall, toolResult, user, WITHHELD } from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'
import { API_KEYS } from '../support/secrets.ts'
import { tokensIn } from '../support/tokens.ts'
import { HELD_CHATS, readme, replica, startChats } from './chats.ts'

const KIM = 'kim@example.org'
const mailing = (read, body) =>
  JSON.stringify(body).includes('Mail me')
    ? { input: { to: tokensIn(read)[0] } }
    : { thought: 'Hm.', text: 'Hello.' }
function createStore() {
  const entries = new Map()
  const store = new Keyv({ store: entries })
  return {
    entries,
    store,
    reads: vi.spyOn(store, 'getMany'),
    fresh: (more) => replica(readme({ store, ...more })),
  }
}

describe.each(HELD_CHATS)('in %s (streamed: %s)', (protocol, streams) => {
  test("a held turn's address comes back to its own user, and the store shows nothing", async () => {
    const { open } = await startChats(protocol, streams, mailing)
    const { entries, fresh } = createStore()
    const [kim, lee] = [open({ isHeld: true }), open({ isHeld: true })]
    await kim.say(fresh(), `I am ${KIM}.`)
    await lee.say(fresh(), 'I am lee@example.org.')
    expect((await kim.say(fresh(), `Use ${API_KEYS[4]}`)).text).toBe(REFUSAL)
    for (const chat of [kim, lee]) await chat.say(fresh(), 'Thanks.')
    expect([
      (await kim.say(fresh(), 'Mail me.')).call?.input,
      (await lee.say(fresh(), 'Mail me.')).call?.input,
    ]).toEqual([{ to: KIM }, { to: 'lee@example.org' }])
    const dump = [...entries].map(
      ([key, entry]) => key + entry + Buffer.from(JSON.parse(entry).value.slice(2), 'base64'),
    )
    expect(dump.join()).not.toMatch(/example\.org|EMAIL|resp_\d|msg_\d/)
  })

  test('a key goes back into the file that another replica has seen it read from', async () => {
    const { open } = await startChats(protocol, streams, (read) => {
      const [token] = tokensIn(read, 'API_KEY')
      return { input: { path: '.env', ...(token && { content: `A=1\nKEY=${token}` }) } }
    })
    const [chat, { fresh }] = [open({ isHeld: true }), createStore()]
    const { call } = await chat.say(fresh(), 'Edit it.')
    expect((await chat.answer(fresh(), call, `KEY=${API_KEYS[4]}`)).call?.input.content).toBe(
      `A=1\nKEY=${API_KEYS[4]}`,
    )
  })
})

test('a long chain takes few reads, a warm replica does not fetch it again, and a plain request takes none', async () => {
  const { open } = await startChats('responses', false, mailing)
  const { entries, reads, fresh } = createStore()
  const [chat, first, second] = [open({ isHeld: true }), fresh(), fresh()]
  await open().say(first, 'Hi.')
  expect([reads.mock.calls.length, entries.size]).toEqual([0, 0])
  await chat.say(first, `I am ${KIM}.`)
  for (let turn = 0; turn < 100; turn++) await chat.say(first, 'More.')
  reads.mockClear()
  await chat.say(second, 'More.')
  expect(reads.mock.calls.length).toBeLessThanOrEqual(5)
  reads.mockClear()
  expect((await chat.say(second, 'Mail me.')).call.input).toEqual({ to: KIM })
  expect(reads.mock.calls.flat(2).length).toBeLessThanOrEqual(3)
})

test.each([
  ['timeout', () => new Promise(() => {})],
  ['error', () => Promise.reject(new Error('down'))],
  ['unreadable', async () => '1.rubbish'],
])('a store with the outcome %s counts as empty', async (outcome, answer) => {
  vi.spyOn(console, 'warn').mockImplementation(() => {})
  const sdk = startSdk()
  const { open } = await startChats('responses', false, mailing)
  const [chat, options] = [open({ isHeld: true }), readme({ store: { get: answer, set: answer } })]
  expect((await chat.say(replica(options), `I am ${KIM}.`)).text).toBe('Hello.')
  expect(await chat.say(replica(options), 'Mail me.')).toMatchObject({
    call: undefined,
    text: expect.stringContaining('Give the value again'),
  })
  expect(
    (await sdk.metric('guardrails.store.operations')).map(({ attributes }) => attributes),
  ).toContainEqual({
    'guardrails.store.operation': 'read',
    'guardrails.store.outcome': outcome,
  })
})

test("a judge's block, a person's yes and a restored value hold on another replica", async () => {
  const { store } = createStore()
  const onAsk = vi.fn(() => true)
  const judge = { name: 'judge', check: ({ text }) => (text === 'Rude.' ? block() : allow()) }
  function say(messages, reply = () => assistant('Ok.')) {
    const model = {
      name: 'm',
      generate: async (request) => ({ message: reply(JSON.stringify(request.messages)) }),
    }
    const rails = createRails(readme({ store, model, onAsk, input: [...readme().input, judge] }))
    return withConversation('c', () => rails.generate({ messages }))
  }
  await say([user('Rude.')])
  expect(
    (await say([user('Rude.'), assistant('An error.'), user('Hi.')])).messages[0].content,
  ).toBe(WITHHELD)

  const read = [user('Go.'), assistant(null, [toolCall({})]), toolResult('Nothing.')]
  for (const page of [1, 2])
    await say(read, () =>
      assistant(null, [toolCall({ url: `https://wiki.example/${page}` }, 'c2', 'fetch')]),
    )
  expect(onAsk).toHaveBeenCalledTimes(1)

  const { message } = await say([user('SSN: 536904399')], (sent) =>
    assistant(`It is ${tokensIn(sent, 'US_SSN')[0]}.`),
  )
  expect([message.content, (await say([message, user('Thanks.')])).messages[0].content]).toEqual([
    'It is 536904399.',
    expect.stringContaining('[US_SSN_'),
  ])
})
