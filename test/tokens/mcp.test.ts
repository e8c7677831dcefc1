/** The tokens of an MCP transport. */
import { createRails, piiRail, secretsRail, withConversation, withUser } from 'railtrace'
import { describe, expect, test } from 'vitest'
import { assistant, toolCall, toolResult, user } from '../support/fixtures.ts'
import { tokensIn } from '../support/tokens.ts'
import { connect, SET_UPS, saysText } from '../traffic/mcp-paths.ts'

const KIM = 'kim@example.org'
/** Its one tool says what it is told to, which stands for what it has read. */
const start = (setUp, toolResult, texts) =>
  connect(setUp, {
    client: { toolResult },
    handlers: { 'tools/call': ({ arguments: { says } }) => saysText(texts[says] ?? 'Done.') },
  })
const restoring = () => [piiRail({ restore: true })]

describe.each(SET_UPS)('line $line, $link', (setUp) => {
  test("a first call with a template's slot runs", async () => {
    const { ask, calls } = await start(setUp, [piiRail(), secretsRail()], [])
    await ask({ text: 'Call [PHONE] with [API_KEY].' })
    expect(calls).toHaveLength(1)
  })

  test.each([
    ['user', withUser],
    ['conversation', withConversation],
  ])('another %s on the same transport does not get a value', async (_, as) => {
    const { ask, calls } = await start(setUp, restoring(), [KIM])
    const [to] = tokensIn(await as('one', () => ask({ says: 0 })))
    const results = [await as('two', () => ask({ to })), await as('one', () => ask({ to }))]
    expect([results.map(({ isError }) => isError), calls.at(-1).arguments]).toEqual([
      [true, undefined],
      { to: KIM },
    ])
  })

  test("a token passes the guard on the model's calls, and the transport restores it", async () => {
    const { ask, calls } = await start(setUp, restoring(), [KIM])
    const [{ text: to }] = (await ask({ says: 0 })).content
    const generate = async () => ({ message: assistant(null, [toolCall({ to }, 'call-2')]) })
    const rails = createRails({ input: restoring(), model: { name: 'fake', generate } })
    const { message } = await rails.generate({
      messages: [user('Mail.'), assistant(null, [toolCall({})]), toolResult(to)],
    })
    await ask(JSON.parse(message.tool_calls[0].function.arguments))
    expect(calls.at(-1).arguments).toEqual({ to: KIM })
  })
})

test('after 50,000 addresses, the newest are restored and the oldest have gone', async () => {
  const pages = Array.from({ length: 50 }, (_, page) =>
    Array.from({ length: 1000 }, (_, at) => `user${page}.${at}@example.org`).join(' '),
  )
  const { ask, calls } = await start(SET_UPS[0], restoring(), pages)
  const given = []
  for (const says of pages.keys()) given.push(tokensIn(await ask({ says })))
  // A forgotten token must not come to stand for another address.
  expect(new Set(given.flat()).size).toBe(50_000)
  const firsts = given.map(([first]) => first)
  await ask({ to: firsts.at(-1) })
  expect(calls.at(-1).arguments).toEqual({ to: 'user49.0@example.org' })
  expect((await ask({ to: firsts[0] })).isError).toBe(true)
})
