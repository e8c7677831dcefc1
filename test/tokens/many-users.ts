/** Many users on one API key, over several replicas. */
import fc from 'fast-check'
import { expect } from 'vitest'
import { startChats } from './chats.ts'

const ROLES = ['lawyer', 'rival', 'doctor', 'cousin', 'baker', 'mayor']
const step = fc.record({
  chat: fc.nat(3),
  replicas: fc.tuple(fc.nat(2), fc.nat(2)),
  /** Names the next person, or mails one of those who have been named. */
  mails: fc.option(fc.nat(), { freq: 2 }),
  keeps: fc.integer({ min: 1, max: 4 }),
})
export const plan = fc.record({
  history: fc.constantFrom('whole', 'whole', 'trimmed', 'held'),
  reasons: fc.boolean(),
  maskKey: fc.constantFrom(undefined, undefined, 'a key'),
  hasSystem: fc.boolean(),
  steps: fc.array(step, { minLength: 8, maxLength: 16 }),
})

/** Goes by what it has last read of a person, which is its own thought if it has one. */
function answer(read, reasons) {
  const recall = (role) =>
    [...read.matchAll(new RegExp(`${role} is (\\[\\w+\\])`, 'g'))].at(-1)?.[1]
  const thought =
    reasons &&
    ['user', ...ROLES]
      .filter(recall)
      .map((role) => `The ${role} is ${recall(role)}.`)
      .join(' ')
  const [, verb, role] = [...read.matchAll(/(Mail the|Sent to the|My) (\w+)/g)].at(-1)
  if (verb === 'Mail the' && recall(role)) return { thought, input: { to: recall(role) } }
  return { thought, text: `Fine: ${recall(role) ?? 'nobody'}` }
}

/** `play` runs a plan on three replicas. With `isShared`, they also have to know each other's held turns. */
export async function startUsers(protocol, streams) {
  let reasons
  const { open, requests, url } = await startChats(protocol, streams, (read) =>
    answer(read, reasons),
  )
  const ran = { whole: 0, trimmed: 0, held: 0 }

  async function play({ history: wanted, hasSystem, steps, ...rest }, replicas, isShared) {
    const canHold = /responses|messages/.test(protocol)
    const history = wanted === 'held' && !canHold ? 'whole' : wanted
    reasons = rest.reasons
    const users = [0, 1, 2, 3].map((id) => {
      const addressOf = (role) => `${role}@user${id}.example.org`
      const system = hasSystem ? `The user is ${addressOf('user')}.` : undefined
      const named = hasSystem ? ['user'] : []
      return { id, addressOf, named, chat: open({ system, isHeld: history === 'held' }) }
    })

    for (const { chat: at, replicas: picked, mails, keeps } of steps) {
      const user = users[at]
      async function check(replying) {
        const reply = await replying
        const { items, settings, text } = requests.at(-1)
        expect(text).not.toContain('example.org')
        for (const [, id] of JSON.stringify(reply).matchAll(/@user(\d)/g))
          expect(Number(id)).toBe(user.id)
        if (history === 'whole' && user.sent)
          expect([settings, items.slice(0, user.sent.items.length)]).toEqual([
            user.sent.settings,
            user.sent.items,
          ])
        user.sent = { items, settings }
        return reply
      }
      if (history === 'trimmed') user.chat.keepLast(keeps)
      const next = ROLES.find((role) => !user.named.includes(role))
      if (next && (mails === null || user.named.length === 0)) {
        user.named.push(next)
        const { text } = await check(
          user.chat.say(replicas[picked[0]], `My ${next} is ${user.addressOf(next)}`),
        )
        expect(text).toBe(`Fine: ${user.addressOf(next)}`)
        continue
      }
      const role = user.named[mails % user.named.length]
      const { call, text } = await check(user.chat.say(replicas[picked[0]], `Mail the ${role}`))
      if (history === 'whole' || (history === 'held' && isShared)) expect(call, text).toBeDefined()
      if (!call) continue
      expect(call.input).toEqual({ to: user.addressOf(role) })
      ran[history]++
      await check(
        user.chat.answer(replicas[picked[1]], call, `Sent to the ${role} at ${call.input.to}`),
      )
    }
  }
  return { play, ran, url }
}
