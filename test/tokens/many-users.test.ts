import fc from 'fast-check'
import { Keyv } from 'keyv'
import { expect, test } from 'vitest'
import { CHATS, readme, replica } from './chats.ts'
import { plan, startUsers } from './many-users.ts'

test.each(CHATS)(
  'in %s (streamed: %s), everyone gets only their own values',
  async (protocol, streams) => {
    const { play, ran } = await startUsers(protocol, streams)
    const property = fc.asyncProperty(plan, fc.boolean(), (given, isShared) => {
      const options = readme({
        maskKey: given.maskKey,
        onAsk: () => true,
        store: isShared ? new Keyv() : undefined,
      })
      return play(
        given,
        [0, 1, 2].map(() => replica(options)),
        isShared,
      )
    })
    await fc.assert(property, { seed: 37, numRuns: 25 })
    expect(Math.min(ran.whole, ran.trimmed)).toBeGreaterThan(0)
  },
)
