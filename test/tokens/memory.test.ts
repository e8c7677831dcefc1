/** What an engine remembers, and for whom. */
import { allow, block, createRails, piiRail, withConversation, withUser } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { describe, expect, test, vi } from 'vitest'
import { assistant, REFUSAL, user, words } from '../support/fixtures.ts'
import { tokensIn } from '../support/tokens.ts'
import { posting, startRaw } from '../support/wire.ts'
import { inAnyProtocol, responsesReply } from '../wire/replies.ts'

const KIM = 'kim@example.org'
const FIRST = { apiKey: 'one', userId: 'kim', conversationId: 'a' }
const OTHERS = [
  ['API key', { apiKey: 'two' }],
  ['user', { userId: 'lee' }],
  ['conversation', { conversationId: 'b' }],
]

async function start(options, script = inAnyProtocol(() => ({ text: 'Fine.' }))) {
  const { url, requests } = await startRaw(script)
  const fetch = guardFetch(createRails(options))
  function post(path, body, who) {
    const { apiKey, userId, conversationId } = { ...FIRST, ...who }
    const send = () => fetch(url + path, posting(body, { authorization: `Bearer ${apiKey}` }))
    return withUser(userId, () =>
      withConversation(conversationId, async () => (await send()).json()),
    )
  }
  return { post, requests }
}

describe.each(OTHERS)('another %s', (_, other) => {
  test("does not get a rail's answer from the cache", async () => {
    const check = vi.fn(() => allow())
    const { post } = await start({ input: [{ name: 'own', scope: 'history', check }] })
    const messages = [user('One.'), assistant('Yes.'), user('Two.')]
    const calls = []
    for (const who of [FIRST, FIRST, other]) {
      await post('/chat/completions', { messages }, who)
      calls.push(check.mock.calls.splice(0).length)
    }
    expect(calls).toEqual([2, 1, 2])
  })

  test('does not have a text taken for one that was blocked', async () => {
    const check = ({ text }) => (text.startsWith('NASTY') ? block() : allow())
    const { post } = await start({ input: [{ name: 'judge', check }] })
    const say = async (texts, who) =>
      (await post('/chat/completions', { messages: texts.map(user) }, who)).choices[0].message
        .content
    await say(['NASTY'], FIRST)
    await say(['NASTY too'], other)
    expect([await say(['NASTY', 'Go on.'], other), await say(['NASTY', 'Go on.'], FIRST)]).toEqual([
      REFUSAL,
      'Fine.',
    ])
  })
})

describe('another API key', () => {
  const other = { apiKey: 'two' }
  const restoring = { input: [piiRail({ restore: true }), words()] }

  test("gets no value of a held turn, and none of a refused turn's texts", async () => {
    const { post, requests } = await start(restoring, (body, request) =>
      inAnyProtocol(() => ({ text: tokensIn(requests[0].text)[0] }))(body, request),
    )
    const first = await post('/responses', { input: KIM })
    const input = [user('A private note.'), user('FORBIDDEN')]
    const refused = await post('/responses', { input, previous_response_id: first.id })
    const goOn = async (who) =>
      JSON.stringify([
        await post('/responses', { input: 'Go on.', previous_response_id: refused.id }, who),
        requests.at(-1).body,
      ])
    expect(await goOn(other)).not.toMatch(/kim@|private/)
    expect(await goOn(FIRST)).toMatch(/kim@.*private/)
  })

  test('does not learn where a value was restored', async () => {
    const { post, requests } = await start(
      restoring,
      inAnyProtocol(() => ({ text: 'It is [US_SSN_1].' })),
    )
    const { choices } = await post('/chat/completions', { messages: [user('My SSN is 536228726')] })
    const messages = [choices[0].message, user('Thanks.')]
    for (const who of [FIRST, other]) await post('/chat/completions', { messages }, who)
    expect(requests.map(({ text }) => text.includes('536228726'))).toEqual([false, false, true])
  })

  test.each([
    [
      'a long chain with many addresses',
      300,
      (at) => Array.from({ length: 300 }, (_, n) => `u${at}.${n}@example.org`).join(' '),
      true,
    ],
    [
      'many long chats',
      400,
      (at) => [user(`${at} ${'word '.repeat(20_000)}`), user('FORBIDDEN')],
      false,
    ],
  ])('keeps its values beside %s', async (_, count, toInput, isChain) => {
    const { post, requests } = await start(restoring, (body, request) =>
      inAnyProtocol(() => ({ text: tokensIn(requests[0].text)[0] }))(body, request),
    )
    const first = await post('/responses', { input: KIM }, other)
    for (let at = 0, id; at < count; at++) {
      const reply = await post('/responses', {
        input: toInput(at),
        previous_response_id: at % 20 ? id : undefined,
      })
      if (isChain) id = reply.id
    }
    const { output } = await post(
      '/responses',
      { input: 'Who?', previous_response_id: first.id },
      other,
    )
    expect(output[0].content[0].text).toBe(KIM)
  })
})

test("two users who continue from one turn get its values, and not each other's", async () => {
  const { post, requests } = await start({ input: [piiRail({ restore: true })] }, (body, request) =>
    inAnyProtocol(() => ({ text: requests.flatMap(({ text }) => tokensIn(text)).join(' ') }))(
      body,
      request,
    ),
  )
  const { id } = await post('/responses', { input: 'Ask boss@example.org' })
  await post('/responses', { input: KIM, previous_response_id: id })
  const { output } = await post('/responses', {
    input: 'lee@example.org',
    previous_response_id: id,
  })
  expect(output[0].content[0].text).toMatch(/^boss@example.org \[EMAIL_\d{6}\] lee@example.org$/)
})

test.each([
  ['a 429', '/responses', { status: 429, body: { error: { message: 'Slow down.' } } }],
  ['a count of tokens', '/responses/input_tokens', { body: { input_tokens: 1 } }],
])(
  'a conversation gets the output that it is owed after a block and %s',
  async (_, path, answer) => {
    const answers = [answer]
    const { post, requests } = await start(
      { toolResult: [words()] },
      () => answers.shift() ?? responsesReply({ text: 'Fine.' }),
    )
    const conversation = 'conv_1'
    await post('/responses', {
      conversation,
      input: [{ type: 'function_call_output', call_id: 'c1', output: 'FORBIDDEN' }],
    })
    for (const each of [path, '/responses', '/responses'])
      await post(each, { conversation, input: 'Go on.' })
    expect(requests.map(({ text }) => text.includes('function_call_output'))).toEqual([
      true,
      true,
      false,
    ])
  },
)
