import fc from 'fast-check'
import { allow, block, piiRail, secretsRail } from 'railtrace'
import { expect, test } from 'vitest'
import { assistant, CARD, REFUSAL, toolCall, toolResult, user, words } from '../support/fixtures.ts'
import { EVERY_PATH } from './paths.ts'

const judge = { name: 'judge', check: ({ text }) => (text.includes('NASTY') ? block() : allow()) }
const RAILS = {
  input: [
    piiRail({ restore: true, entities: ['email'] }),
    piiRail({ name: 'cards', entities: ['card'] }),
    words(),
    judge,
  ],
  toolResult: [words(), judge],
  output: [secretsRail()],
}

const planted = fc.constantFrom('', '', 'address', CARD, 'FORBIDDEN', 'NASTY')
const turn = fc.record({
  says: planted,
  /** What the tool gives, if the model calls it. */
  result: fc.option(planted, { freq: 2 }),
  afterBlock: fc.constantFrom('refusal', 'own words', 'nothing'),
  trims: fc.constantFrom(false, false, false, true),
  restarts: fc.constantFrom(false, false, true),
})

/** Mails the address that the user's last message has, if it says so. */
function model(body) {
  const sent = JSON.stringify(body.messages ?? body.input ?? body.contents)
  const [, asked, token] = /.*(?:Result|(Call|Say)) \d+: ?(\[EMAIL_\d+\])?/s.exec(sent)
  return asked === 'Call'
    ? { toolCalls: [toolCall({ to: token ?? 'nobody' })] }
    : `Done ${token ?? ''}`
}

test.each(EVERY_PATH)('random conversations through %s', async (_, start) => {
  const { ask, requests, restart } = await start(RAILS, model)
  let count = 0

  async function play(system, turns) {
    let history = []
    /** A new process has only the refusal's wording to go by. */
    let isOnlyRemembered = false
    const write = (verb, value) => {
      const address = `person${++count}@example.com`
      const text = `${verb} ${count}: ${value === 'address' ? address : value} end`
      return { text, address: value === 'address' ? address : undefined }
    }
    async function send(isBad) {
      const before = requests.length
      const reply = await ask([{ role: 'system', content: `Rules. ${system}` }, ...history])
      expect([reply.content === REFUSAL, requests.length - before]).toEqual([isBad, Number(!isBad)])
      if (isBad) return undefined
      const sent = JSON.stringify(requests.at(-1).body)
      expect(sent).not.toMatch(/4242 |FORBIDDEN|NASTY|@example/)
      for (const { content } of history)
        if (content && !/FORBIDDEN|NASTY/.test(content))
          expect(sent).toContain(content.split(/: | person/)[0].trim())
      return reply
    }
    function noteBlock(afterBlock) {
      if (afterBlock !== 'nothing')
        history.push(assistant(afterBlock === 'refusal' ? REFUSAL : 'No.'))
      isOnlyRemembered ||=
        afterBlock === 'nothing' ||
        (afterBlock !== 'refusal' && JSON.stringify(history).includes('NASTY'))
    }

    for (const { says, result, afterBlock, trims, restarts } of turns) {
      if (trims)
        history = history.slice(
          Math.max(
            0,
            history.findLastIndex(({ role }) => role === 'user'),
          ),
        )
      if (restarts && !isOnlyRemembered) restart()
      const said = write(result === null ? 'Say' : 'Call', says)
      history.push(user(said.text))
      let reply = await send(/4242|FORBIDDEN|NASTY/.test(says))
      if (reply && result !== null) {
        const to = said.address ?? 'nobody'
        expect(JSON.parse(reply.tool_calls[0].function.arguments)).toEqual({ to })
        const { text, address } = write('Result', result)
        history.push(
          assistant(null, [toolCall({ to }, `call-${count}`)]),
          toolResult(text, `call-${count}`),
        )
        reply = await send(/FORBIDDEN|NASTY/.test(result))
        said.address = address
      }
      if (!reply) noteBlock(afterBlock)
      else {
        expect(reply.content.trim()).toBe(`Done ${said.address ?? ''}`.trim())
        history.push(assistant(reply.content))
      }
    }
  }
  const system = fc.constantFrom('', CARD, 'boss@example.com')
  await fc.assert(fc.asyncProperty(system, fc.array(turn, { minLength: 3, maxLength: 7 }), play), {
    seed: 29,
    numRuns: 4,
  })
})
