import { AIMessage } from '@langchain/core/messages'
import * as langchain from 'langchain'
import { allow, block, createRails, RailsBlockedError } from 'railtrace'
import { railsMiddleware } from 'railtrace/langchain'
import { expect, onTestFinished, test } from 'vitest'
import {
  ADDRESS,
  everyType,
  pii,
  RAW,
  REFUSAL,
  saying,
  toArray,
  words,
} from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { distinct, ROUND_TRIP, startSdk } from '../support/sdk.ts'
import { chatModel, startAgent } from './agent.ts'

const guard = (options, rail = words()) => railsMiddleware(createRails(everyType(rail)), options)
const retry = { maxRetries: 2, initialDelayMs: 0 }
const fail = (message) => () => {
  throw new Error(message)
}

test.each([
  ['alone', () => []],
  ['under toolRetryMiddleware', () => [langchain.toolRetryMiddleware(retry)]],
])("%s, a tool's error goes where it does without railtrace", async (_, others) => {
  async function run(middleware) {
    const { ask, searched, lastSent } = await startAgent(middleware, { search: fail('no index') })
    await ask('search cats')
    return [searched, lastSent()]
  }
  const expected = await run(others())
  expect(expected[1]).toMatch(/no index|failed after 3/)
  expect(await run([...others(), guard()])).toEqual(expected)
  expect(await run([...others(), guard({ legs: ['input'] }), guard({ legs: ['output'] })])).toEqual(
    expected,
  )
})

test("a tool's error is checked as its result", async () => {
  const { ask, lastSent, saved } = await startAgent([guard({}, pii())], {
    search: fail(`no ${ADDRESS}`),
  })
  await ask('search cats')
  expect(lastSent()).toContain('no [EMAIL]')
  expect(saved()).not.toMatch(RAW)
})

test.each([
  ['FORBIDDEN', 0, 0],
  ['say FORB_IDDEN', 1, 0],
  ['search cats', 1, 1],
])('under retries and a fallback, "%s" throws once', async (text, modelCalls, toolCalls) => {
  const fallback = await startProvider()
  const { ask, requests, searched, lastSent } = await startAgent(
    [
      langchain.modelFallbackMiddleware(chatModel(fallback.url)),
      langchain.modelRetryMiddleware(retry),
      langchain.toolRetryMiddleware(retry),
      guard({ onBlock: 'throw' }),
    ],
    { search: () => 'FORBIDDEN' },
  )
  expect((await ask(text).catch((error) => error)).cause).toBeInstanceOf(RailsBlockedError)
  expect([requests.length, searched.length, fallback.requests.length]).toEqual([
    modelCalls,
    toolCalls,
    0,
  ])
  expect((await ask('hello')).messages.at(-1).content).toBe('Done.')
  expect(lastSent()).not.toMatch(RAW)
})

test("the tokens of a rail's own model stay out of the stream", async () => {
  const judge = chatModel((await startProvider(() => 'UNSAFE')).url)
  const check = async ({ text }) =>
    (await judge.invoke(text)).text === 'UNSAFE' ? block() : allow()
  const { agent, on } = await startAgent([guard({}, { name: 'judge', check })])
  const events = await toArray(
    await agent.stream(saying('hi'), { ...on(), streamMode: 'messages' }),
  )
  expect(events.filter(([{ type }]) => type === 'ai').map(([{ content }]) => content)).toEqual([
    REFUSAL,
  ])
})

test("a model's cache and another middleware's message keep what they held", async () => {
  const entries = []
  const cache = {
    lookup: async () => null,
    update: async (_prompt, _key, value) => void entries.push(...value),
  }
  const model = (url) => chatModel(url, 'fake', { cache })
  const cached = await startAgent([guard({}, pii())], { script: () => ADDRESS, model })
  expect((await cached.ask(ADDRESS)).messages.at(-1).content).toBe('[EMAIL]')
  expect(entries.map(({ message }) => message.content)).toEqual([ADDRESS])

  const canned = new AIMessage(ADDRESS)
  const { ask, saved } = await startAgent([
    guard({}, pii()),
    langchain.createMiddleware({ name: 'canned', wrapModelCall: () => canned }),
  ])
  expect([(await ask('hi')).messages.at(-1).content, canned.content]).toEqual(['[EMAIL]', ADDRESS])
  expect(saved()).not.toMatch(RAW)
})

test.each([
  ['piiMiddleware', () => [langchain.piiMiddleware('email', { applyToOutput: true })]],
  ['railsMiddleware', () => [guard()]],
  ['both', () => [langchain.piiMiddleware('email', { applyToOutput: true }), guard()]],
])('with %s and no span active, each round trip is in one trace', async (_, middleware) => {
  const sdk = startSdk({ libraries: { langchain } })
  await (await startAgent(middleware())).ask('search cats')
  const traces = distinct(sdk.spans, ROUND_TRIP).map((id) =>
    sdk.spans.filter((span) => span.attributes[ROUND_TRIP] === id),
  )
  expect(
    traces.map((spans) => new Set(spans.map((span) => span.spanContext().traceId)).size),
  ).toEqual([1, 1])
})

test("a tool's error reaches toolRetryMiddleware in an application that keeps no stacks", async () => {
  const { stackTraceLimit } = Error
  onTestFinished(() => void Object.assign(Error, { stackTraceLimit }))
  Error.stackTraceLimit = 0
  const { ask, searched } = await startAgent([langchain.toolRetryMiddleware(retry), guard()], {
    search: fail('no index'),
  })
  await ask('search cats')
  expect([searched.length, Error.stackTraceLimit]).toEqual([3, 0])
})
