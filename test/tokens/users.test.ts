/** Users who share an API key. */
import { describe, expect, test } from 'vitest'
import { tokensIn } from '../support/tokens.ts'
import { CHATS, replica, startChats } from './chats.ts'

const [KIM, LEE] = ['kim@example.org', 'lee@example.org']

/** Thinks of the address that it has read, and follows that thought when it is asked to mail. */
function thinking(read) {
  const token = tokensIn(read).at(-1)
  if (read.includes('Mail me')) return { text: `To ${token}.`, input: { to: token } }
  return { thought: `The user is ${token}.`, text: 'Hello.' }
}

describe.each(CHATS)('in %s (streamed: %s)', (protocol, streams) => {
  test('two users who open with the same words each get their own address', async () => {
    const { open } = await startChats(protocol, streams, thinking)
    const fetch = replica()
    const chats = [KIM, LEE].map((address) => open({ system: `The user is ${address}.` }))
    for (const chat of chats) await chat.say(fetch, 'Hi')
    for (const [at, address] of [KIM, LEE].entries())
      expect(await chats[at].say(fetch, 'Mail me')).toMatchObject({
        text: `To ${address}.`,
        call: { input: { to: address } },
      })
  })

  test("a user who types another's token gets it back as it was typed", async () => {
    const { open, requests } = await startChats(protocol, streams, (read) =>
      read.includes('Repeat') ? { text: tokensIn(read).at(-1) } : thinking(read),
    )
    const fetch = replica()
    await open({ system: `The user is ${KIM}.` }).say(fetch, 'Hi')
    const [token] = tokensIn(requests[0].text)
    const third = open()
    await third.say(fetch, 'Hi')
    expect((await third.say(fetch, `Repeat: ${token}`)).text).toBe(token)
  })
})
