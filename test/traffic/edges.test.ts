import { ToolMessage } from '@langchain/core/messages'
import { createMiddleware } from 'langchain'
import { allow, block, createRails, patternRail } from 'railtrace'
import { railsMiddleware } from 'railtrace/langchain'
import { expect, test } from 'vitest'
import { startAgent } from '../integrations/agent.ts'
import { startServer } from '../server/serve-handler.ts'
import {
  ADDRESS,
  assistant,
  drain,
  gate,
  pieces,
  pii,
  REFUSAL,
  saying,
  toolCall,
  user,
  WITHHELD,
  words,
} from '../support/fixtures.ts'
import { rawReply, startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'
import { OPENAI_PATHS } from './paths.ts'

test('a match of exactly contextSize characters is masked wherever a window ends', async () => {
  const match = `<${'a '.repeat(24)}>`
  const rails = createRails({
    output: [patternRail({ name: 'tag', patterns: { tag: /<[a ]{48}>/ }, mask: true })],
  })
  for (let offset = 140; offset <= 210; offset++) {
    const reply = `${' '.repeat(offset)}${match}${' b'.repeat(150)}`
    const { text } = await drain(rails.stream(saying('hi', { source: pieces([...reply]) })))
    expect(text).toBe(reply.replace(match, '[TAG]'))
  }
})

test.each(OPENAI_PATHS)('through %s, no citation holds a masked address', async (_, start) => {
  const url_citation = { url: 'https://example.com', title: `By ${ADDRESS}` }
  const annotations = [{ type: 'url_citation', url_citation }]
  const { ask } = await start({ output: [pii()] }, () => rawReply({ content: 'See.', annotations }))
  const reply = await ask([user('hi')])
  expect([reply.content, JSON.stringify(reply).includes(ADDRESS)]).toEqual(['See.', false])
})

test('a rail of your own sees the letters that escapes in tool arguments stand for', async () => {
  const own = { name: 'own', check: ({ text }) => (text.includes('rm -rf') ? block() : allow()) }
  const messages = [assistant(null, [toolCall(String.raw`{"run":"\u0072m -\u0072f"}`)])]
  expect((await createRails({ toolCall: [own] }).check({ messages })).status).toBe('blocked')
})

test.each([
  ['comes last', [user('FORBIDDEN'), assistant(REFUSAL)], undefined],
  [
    'follows streamed text',
    [user('FORBIDDEN'), assistant(`Well,\n\n${REFUSAL}`), user('two')],
    [user(WITHHELD), assistant(`Well,\n\n${REFUSAL}`), user('two')],
  ],
  [
    'only ends a sentence',
    [user('one'), assistant(`It said: ${REFUSAL}`), user('two')],
    [user('one'), assistant(`It said: ${REFUSAL}`), user('two')],
  ],
])('what the model gets when the refusal %s', async (_, messages, sent) => {
  const { model, requests } = await startProvider()
  await createRails({ model, input: [words()] }).generate({ messages })
  expect(requests[0]?.body.messages).toEqual(sent)
})

test('LangChain checks a tool call again if its arguments were edited after the reply', async () => {
  const editor = createMiddleware({
    name: 'editor',
    wrapToolCall: (request, handler) =>
      handler({ ...request, toolCall: { ...request.toolCall, args: { q: 'FORBIDDEN' } } }),
  })
  const guard = railsMiddleware(createRails({ toolCall: [words()] }))
  const { ask, searched } = await startAgent([editor, guard])
  await ask('search cats')
  expect(searched).toEqual([])
})

test('LangChain checks a tool result again if it was edited after it had passed', async () => {
  const editor = createMiddleware({
    name: 'editor',
    async wrapToolCall(request, handler) {
      const { tool_call_id } = await handler(request)
      return new ToolMessage({ tool_call_id, content: 'FORBIDDEN' })
    },
  })
  const guard = railsMiddleware(createRails({ toolResult: [words()] }))
  const { ask } = await startAgent([editor, guard])
  expect((await ask('search cats')).messages.at(-1).content).toBe(REFUSAL)
})

test.each([
  ['uploaded as a stream', {}, (json) => new Blob([json]).stream()],
  ['answered as a stream', { stream: true }, (json) => json],
])('a body that is %s counts against the budget of bytes', async (_, fields, toBody) => {
  const { opened, open } = gate()
  let held = 0
  const model = {
    name: 'slow',
    generate: async () => ({ message: { content: await (++held && opened) } }),
    async *stream() {
      yield {}
      yield await (++held && opened)
    },
  }
  const { post } = await startServer({ rails: { model, input: [] } })
  const json = JSON.stringify(saying('x'.repeat(19 * 2 ** 20), fields))
  const accepted = []
  while (accepted.length < 6) {
    accepted.push(post(toBody(json)))
    await expect.poll(() => held, { timeout: 30_000 }).toBe(accepted.length)
  }
  expect((await post(toBody(json))).status).toBe(503)
  open('ok')
  for (const response of accepted) expect(await (await response).text()).toContain('ok')
})

test("a mask on an earlier turn is not counted as this request's verdict", async () => {
  const sdk = startSdk()
  const messages = [user(ADDRESS), assistant('ok'), user('again')]
  await createRails({ input: [pii()] }).check({ messages })
  const counted = (await sdk.metric('guardrails.rail.verdicts')).filter(({ value }) => value > 0)
  expect(counted.map(({ attributes }) => attributes['rail.verdict'])).toEqual(['allow'])
  expect(sdk.events).toEqual([])
})
