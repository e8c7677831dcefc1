import {
  allow,
  block,
  createRails,
  detectorRail,
  piiRail,
  secretsRail,
  withConversation,
} from 'railtrace'
import { expect, test, vi } from 'vitest'
import {
  assistant,
  CARD,
  REFUSAL,
  toolCall,
  toolResult,
  user,
  WITHHELD,
  words,
} from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'
import { counted } from '../support/tokens.ts'

const model = { name: 'fake', generate: async () => ({ message: assistant('Done.') }) }
const loop = (turns) => [
  user('Go through the files.'),
  ...Array.from({ length: turns }, (_, at) => [
    assistant(null, [toolCall({ file: at }, `call-${at}`)]),
    toolResult(`File ${at} is of owner${at}@example.com`, `call-${at}`),
  ]).flat(),
]

test('turn 300 of a tool loop makes few spans, cold or warm, and the same request', async () => {
  const sdk = startSdk()
  const rails = createRails({
    model,
    input: [piiRail({ restore: true }), secretsRail()],
    output: [secretsRail()],
  })
  const sent = []
  for (const _ of ['cold', 'warm']) {
    sent.push((await rails.generate({ messages: loop(300) })).messages)
    expect(sdk.spans.splice(0).length).toBeLessThanOrEqual(10)
  }
  expect(sent[1]).toEqual(sent[0])
  expect(counted(sent[1]).at(-1).content).toBe('File 299 is of [EMAIL_300]')
})

test('a remote detector is called for each new text, and for a table once', async () => {
  const detect = vi.fn(async () => [])
  const rails = createRails({ model, input: [detectorRail({ name: 'names', mask: true, detect })] })
  await rails.generate({ messages: loop(299) })
  detect.mockClear()
  const rows = JSON.stringify(
    Array.from({ length: 100 }, (_, id) => ({ id, name: `Name ${id}`, city: `City ${id}` })),
  )
  await rails.generate({
    messages: [...loop(299), assistant(null, [toolCall({ q: 'all' })]), toolResult(rows)],
  })
  expect(detect).toHaveBeenCalledTimes(2)
})

test.each([
  ['the same', 'a', { role: 'user' }, 0],
  ['another conversation', 'b', { role: 'user' }, 1],
  ['another context', 'a', { role: 'guest' }, 1],
  ['a context that JSON does not show', 'a', { role: 'user', may: () => true }, 1],
])('an answer on an earlier text is used again only in %s', async (_, id, context, calls) => {
  const check = vi.fn(() => allow())
  const rails = createRails({ input: [{ name: 'own', scope: 'history', check }] })
  await withConversation('a', () =>
    rails.check({ messages: [user('One.')], context: { role: 'user' } }),
  )
  check.mockClear()
  await withConversation(id, () =>
    rails.check({ messages: [user('One.'), assistant('Yes.'), user('One.')], context }),
  )
  expect(check).toHaveBeenCalledTimes(calls + 1)
})

test('check() blocks a refused text that is sent again with a newer one, since its caller may ignore the messages', async () => {
  const rails = createRails({ input: [piiRail()] })
  await rails.check({ messages: [user(CARD)] })
  expect((await rails.check({ messages: [user(CARD), user('Go on.')] })).status).toBe('blocked')
})

test("with scope: 'history', an earlier text blocks until it has been refused", async () => {
  const rails = createRails({ model, input: [words({ scope: 'history' })] })
  const messages = [user('FORBIDDEN'), assistant('Yes.'), user('Go on.')]
  expect((await rails.generate({ messages })).status).toBe('blocked')
  const result = await rails.generate({
    messages: [...messages, assistant(REFUSAL), user('Please.')],
  })
  expect([result.status, result.messages[0]]).toEqual(['modified', user(WITHHELD)])
})

test('the other texts of a blocked turn meet every rail later', async () => {
  const judge = { name: 'judge', check: ({ text }) => (text === 'NASTY' ? block() : allow()) }
  const rails = createRails({ model, input: [words(), judge] })
  const turn = [user('FORBIDDEN'), user('NASTY')]
  await rails.generate({ messages: turn })
  const { messages } = await rails.generate({
    messages: [...turn, assistant('No.'), user('Go on.')],
  })
  expect(messages.slice(0, 2)).toEqual([user(WITHHELD), user(WITHHELD)])
})

test.each([
  [{ roles: ['user'] }, 'passed'],
  [{ roles: ['user', 'tool'] }, 'blocked'],
  [{ mode: 'monitor' }, 'passed'],
  [{}, 'modified'],
])("piiRail(%j) under input makes a card in a tool's result %s", async (options, status) => {
  const messages = [user('hi'), assistant(null, [toolCall({})]), toolResult(CARD)]
  expect(
    (await createRails({ model, input: [piiRail(options)] }).generate({ messages })).status,
  ).toBe(status)
})

test('a data rail that is under toolResult too checks a result once', async () => {
  const sdk = startSdk()
  const rails = createRails({
    input: [piiRail({ mask: true })],
    toolResult: [piiRail({ mask: true })],
  })
  await rails.check({ messages: [toolResult(CARD)] })
  expect(sdk.verdicts()).toEqual(['tool_result pii transform'])
})
