import * as agents from '@openai/agents'
import * as langchain from 'langchain'
import OpenAI from 'openai'
import { allow, getConversationId, traceRail, withConversation, withRoundTrip } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import { startAgent } from '../integrations/agent.ts'
import { ADDRESS } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'

agents.setTraceProcessors([])

/** Runs a query each time that it is asked for its result, as a query builder does. */
class Query {
  runs = []
  // biome-ignore lint/suspicious/noThenProperty: it is a thenable on purpose
  then(...listeners) {
    this.runs.push(getConversationId())
    return Promise.resolve(allow()).then(...listeners)
  }
  catch(listener) {
    return this.then(undefined, listener)
  }
  finally(listener) {
    return this.then().finally(listener)
  }
}

describe.each([
  ['traceRail', (fn) => traceRail({ name: 'own', type: 'input' }, fn)()],
  ['withRoundTrip', withRoundTrip],
])('%s', (_, wrap) => {
  test.each(['then', 'catch', 'finally'])('runs a lazy thenable once, at its %s', async (ask) => {
    const sdk = startSdk()
    const query = new Query()
    expect(withConversation('c1', () => wrap(() => query)) === query).toBe(true)
    expect([query.runs, Object.keys(query)]).toEqual([[], ['runs']])
    expect(await query[ask]()).toEqual(allow())
    expect([query.runs, Reflect.ownKeys(query), sdk.spans.length]).toEqual([['c1'], ['runs'], 1])
  })

  test('reads no getter', async () => {
    startSdk()
    const get = vi.fn(() => (resolve) => resolve(allow()))
    const returned = wrap(() => Object.create(Object.defineProperty({}, 'then', { get })))
    expect(get).not.toHaveBeenCalled()
    await returned
    expect(get).toHaveBeenCalledTimes(1)
  })
})

/** Runs a scenario without railtrace and with it, and expects the same from both. */
async function expectSame(scenario) {
  const plain = await scenario()
  const sdk = startSdk({ libraries: { '@openai/agents': agents, langchain } })
  expect(await scenario()).toEqual(plain)
  return { sdk, plain }
}

async function agentWith(guardrails) {
  const { url, requests } = await startProvider()
  const client = new OpenAI({ baseURL: url, apiKey: 'none' })
  const model = new agents.OpenAIChatCompletionsModel(client, 'fake')
  return { requests, agent: new agents.Agent({ name: 'agent', model, ...guardrails }) }
}

test('a session is not asked for its ID, so one that never answers holds nothing up', async () => {
  await expectSame(async () => {
    const { agent, requests } = await agentWith({})
    const getSessionId = vi.fn(() => new Promise(() => {}))
    const session = { getSessionId, getItems: async () => [], addItems: async () => {} }
    const { finalOutput } = await agents.run(agent, 'hi', { session })
    return [finalOutput, getSessionId.mock.calls, requests.map(({ body }) => body)]
  })
})

test.each([
  [true, 'OutputGuardrailTripwireTriggered', 'output once block!'],
  [false, undefined, 'output once allow'],
])('a tripwire that is a getter, %s at first, is left to the SDK', async (first, name, verdict) => {
  const { sdk, plain } = await expectSame(async () => {
    let reads = 0
    const execute = async () => ({
      get tripwireTriggered() {
        return ++reads === 1 && first
      },
    })
    const { agent } = await agentWith({ outputGuardrails: [{ name: 'once', execute }] })
    const { name } = await agents.run(agent, 'hi').catch((error) => error)
    return { name, reads }
  })
  expect([plain.name, sdk.verdicts()]).toEqual([name, [verdict]])
})

test("LangChain's hooks and detectors run as often, and leave the same messages", async () => {
  const { sdk } = await expectSame(async () => {
    const pii = langchain.piiMiddleware('email', { applyToOutput: true, applyToToolResults: true })
    const hooks = [vi.spyOn(pii, 'beforeModel'), vi.spyOn(pii, 'afterModel')]
    const { ask, requests } = await startAgent([pii], { search: () => ADDRESS })
    const { messages } = await ask('search cats')
    return [
      hooks.map((hook) => hook.mock.calls.length),
      messages.map((message) => [message.constructor, message.content]),
      requests.map(({ body }) => body),
    ]
  })
  expect(sdk.verdicts()).toHaveLength(3)
})
