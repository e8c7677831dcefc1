import { describe, expect, test } from 'vitest'
import { ADDRESS, LONG, RAW, REFUSAL, user } from '../support/fixtures.ts'
import { pairs, startSdk } from '../support/sdk.ts'
import { CLIENTS } from './clients.ts'
import { startGuarded } from './guarded.ts'
import { inAnyProtocol } from './replies.ts'

/** Gives these replies in turn. */
const saying = (...replies) => inAnyProtocol(() => replies.shift())
const found = () => 'Found.'

describe.each(
  CLIENTS.flatMap(([name, client]) => [
    [name, 'whole', client],
    [name, 'streamed', client],
  ]),
)('%s, %s', (_, kind, client) => {
  async function start(script, options) {
    const guarded = await startGuarded(script, options)
    return { ...guarded, ask: client(guarded, kind === 'streamed') }
  }

  test('a tool loop is masked at every step, and each call is one round trip', async () => {
    const sdk = startSdk({ libraries: { '@openai/agents': false } })
    const { ask, requests, results } = await start(
      saying({ input: { q: ADDRESS } }, { text: `${LONG}Ask ${ADDRESS}.` }),
    )
    const searched = []
    const text = await ask(
      [user(`I am ${ADDRESS}`)],
      ({ q }) => searched.push(q) && `Owner: ${ADDRESS}`,
    )
    expect([text, searched]).toEqual([`${LONG}Ask [EMAIL].`, ['[EMAIL]']])
    expect(requests[1].text).toMatch(/I am \[EMAIL\].*Owner: \[EMAIL\]/)
    expect(JSON.stringify(requests)).not.toMatch(RAW)
    expect([results.map(({ status }) => status), pairs(sdk.rails()).length]).toEqual([
      ['modified', 'modified'],
      2,
    ])
  })

  test.each([
    ['input', 'FORBIDDEN', []],
    ['a reply', 'hi', [{ text: `${LONG}FORBIDDEN` }]],
    ['a tool call', 'hi', [{ text: 'Looking.', input: { q: 'FORBIDDEN' } }]],
    ['a tool result', 'hi', [{ input: { q: 'cats' } }]],
  ])(
    'a block of %s is a refusal, and the next turn goes on without it',
    async (_, said, replies) => {
      const { ask, requests } = await start(saying(...replies, { text: 'Hello.' }))
      const history = [user(said)]
      expect((await ask(history, () => 'FORBIDDEN')).replace(/^[a-z ]+\n\n/, '')).toBe(REFUSAL)
      expect(requests).toHaveLength(replies.length)
      expect(await ask([...history, user('again')], found)).toBe('Hello.')
      expect(requests.at(-1).text).not.toMatch(/FORBIDDEN|railtrace|item_reference","id":"msg/)
    },
  )

  test("with onBlock: 'error', a block is one error and no retry", async () => {
    const { ask, results } = await start(saying(), { onBlock: 'error' })
    await expect(ask([user('FORBIDDEN')], found)).rejects.toThrow(/can't help|No output/)
    expect(results).toMatchObject([{ status: 'blocked', rail: 'words' }])
  })
})
