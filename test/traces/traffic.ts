/** Traffic whose true counts are known, from the engine, both middlewares and the patched libraries. */
import { registered, runNode } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'

export const TRAFFIC = `
  import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
  import { ChatOpenAI } from '@langchain/openai'
  import { GuardrailsOpenAI } from '@openai/guardrails'
  import { generateText, wrapLanguageModel } from 'ai'
  import { createAgent, piiMiddleware } from 'langchain'
  import OpenAI from 'openai'
  import * as railtrace from 'railtrace'
  import * as aiSdk from 'railtrace/ai-sdk'
  import * as langchain from 'railtrace/langchain'
  import { openaiModel } from 'railtrace/openai'
  const { allow, createRails, patternRail, withConversation, withRoundTrip, withUser = (_, run) => run() } = railtrace
  const rails = createRails({
    model: openaiModel(new OpenAI({ maxRetries: 0 }), { model: 'fake' }),
    input: [
      patternRail({ name: 'pii', patterns: { email: /\\w+@\\w+/ }, mask: true }),
      patternRail({ name: 'words', patterns: { banned: 'FORBIDDEN' } }),
      { name: 'fragile', check: ({ text }) => text !== 'break' && allow() },
    ],
    output: [patternRail({ name: 'trial', patterns: { word: 'word' }, mode: 'monitor' })],
    streaming: { chunkSize: 200 },
  })
  const user = (content) => ({ role: 'user', content })
  const say = (text, more) => ({ messages: [user(text)], ...more })
  const quietly = (promise) => promise.catch(() => {})

  await withUser('u1', () => withConversation('engine', async () => {
    await rails.generate(say('a@b'))
    await rails.generate({ messages: [user('a@b'), { role: 'assistant', content: 'ok' }, user('hi')] })
    await withRoundTrip('blocked-trip', () => rails.generate(say('FORBIDDEN')))
    await rails.generate(say('break'))
    for await (const _ of rails.stream(say('long')));
    await quietly(rails.generate(say('fail')))
    await quietly(rails.generate(say('hi', { signal: AbortSignal.abort() })))
  }))
  await withConversation('checks', async () => {
    await rails.check(say('hi'))
    await withRoundTrip('half-trip', () => rails.check(say('hi')))
  })
  await withConversation('middleware', async () => {
    const model = createOpenAICompatible({ name: 'fake', baseURL: process.env.OPENAI_BASE_URL })('fake')
    await generateText({ model: wrapLanguageModel({ model, middleware: aiSdk.railsMiddleware(rails) }), prompt: 'FORBIDDEN' })
    await createAgent({ model: new ChatOpenAI({ model: 'fake' }), middleware: [langchain.railsMiddleware(rails)] }).invoke(say('hi'))
  })
  await withConversation('patched', async () => {
    const stage = { version: 1, guardrails: [{ name: 'Keyword Filter', config: { keywords: ['FORBIDDEN'] } }] }
    const client = await GuardrailsOpenAI.create({ version: 1, pre_flight: stage }, { maxRetries: 0 })
    for (const text of ['FORBIDDEN', 'fail']) await quietly(client.chat.completions.create(say(text, { model: 'fake' })))
    const middleware = [piiMiddleware('email', { applyToOutput: true })]
    await createAgent({ model: new ChatOpenAI({ model: 'fake' }), middleware }).invoke(say('pat@example.com'))
  })
  await rails.close()
  await quietly(rails.generate(say('hi')))`

export async function sendTraffic(env) {
  const { url } = await startProvider(
    ({ messages }) =>
      ({ long: 'word '.repeat(200), fail: { status: 500 } })[messages.at(-1).content] ?? 'Hello.',
  )
  return runNode(registered(TRAFFIC), { ...env, OPENAI_BASE_URL: url, OPENAI_API_KEY: 'none' })
}

const rail = (name, type, checked, counts) => ({
  name,
  type,
  mode: 'enforce',
  checked,
  block: 0,
  transform: 0,
  error: 0,
  ...counts,
})

export const TRUE_COUNTS = {
  roundTrips: {
    total: 15,
    passed: 4,
    modified: 3,
    blocked: 4,
    cancelled: 1,
    rejected: 1,
    error: 2,
    failed: 1,
    unpaired: 1,
    unchecked: 0,
  },
  rails: [
    rail('words', 'input', 10, { block: 2 }),
    rail('Keyword Filter', 'input', 2, { block: 1 }),
    rail('trial', 'output', 4, { block: 1, mode: 'monitor' }),
    rail('fragile', 'input', 8, { error: 1 }),
    rail('PIIMiddleware[email]', 'input', 1, { transform: 1 }),
    rail('pii', 'input', 10, { transform: 1 }),
    rail('PIIMiddleware[email]', 'output', 1),
  ],
  conversations: [
    { id: 'engine', roundTrips: 7, blocked: 2 },
    { id: 'patched', roundTrips: 3, blocked: 1 },
    { id: 'middleware', roundTrips: 2, blocked: 1 },
    { id: 'checks', roundTrips: 2, blocked: 0 },
  ],
  users: [{ id: 'u1', roundTrips: 7, blocked: 2 }],
  unpaired: [{ roundTripId: 'half-trip', conversationId: 'checks', missing: 'output' }],
  warnings: [],
}
