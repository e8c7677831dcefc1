import * as http from 'node:http'
import { createAmazonBedrock } from '@ai-sdk/amazon-bedrock'
import { createAnthropic } from '@ai-sdk/anthropic'
import { createGoogleGenerativeAI } from '@ai-sdk/google'
import { createOpenAI } from '@ai-sdk/openai'
import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { SpanStatusCode } from '@opentelemetry/api'
import { generateObject, generateText, streamText, wrapLanguageModel } from 'ai'
import { createRails, withConversation } from 'railtrace'
import { railsMiddleware } from 'railtrace/ai-sdk'
import { describe, expect, test } from 'vitest'
import { ADDRESS, words } from '../support/fixtures.ts'
import { answerAnthropic, CHAT, startBedrock } from '../support/hosted.ts'
import { listen, sendJson } from '../support/listen.ts'
import { startProvider } from '../support/provider.ts'
import { CONVERSATION, distinct, pairs, startSdk } from '../support/sdk.ts'

globalThis.AI_SDK_LOG_WARNINGS = false
const at = async (answer) => ({ baseURL: (await startProvider(() => answer)).url, apiKey: 'none' })
const chat = (answer) => async () => createOpenAI(await at(answer)).chat('fake')
const gemini = (answer) => async () => {
  const baseURL = await listen(({ url }, _body, response) =>
    url.includes('sse')
      ? response.end(`data: ${JSON.stringify(answer)}\n\n`)
      : sendJson(response, answer),
  )
  return createGoogleGenerativeAI({ baseURL, apiKey: 'none' })('fake')
}
const converse = async () =>
  createAmazonBedrock({
    baseURL: await startBedrock([], http),
    region: 'us-east-1',
    apiKey: 'none',
  })('fake')

const BLOCKS = [
  ['a filter', chat(CHAT.finish), ['output content_filter block!']],
  ['a refusal', chat(CHAT.refusal), ['output refusal block!']],
  [
    "a compatible provider's refusal",
    async () => createOpenAICompatible({ name: 'other', ...(await at(CHAT.refusal)) })('fake'),
    ['output refusal block!'],
  ],
  ["Azure's 400", chat(CHAT['azure prompt']), ['input content_filter block!']],
  [
    'a policy error',
    chat({ status: 400, body: { error: { code: 'cyber_policy', message: ADDRESS } } }),
    ['input usage_policy block!'],
  ],
  [
    "Anthropic's refusal",
    async () => createAnthropic(await at(answerAnthropic('refusal')))('fake'),
    ['output refusal block!'],
  ],
  ['Bedrock', converse, ['input bedrock-guardrail transform', 'output bedrock-guardrail block!']],
  [
    "Gemini's prompt",
    gemini({ promptFeedback: { blockReason: 'SAFETY' } }),
    ['input safety block!'],
  ],
  [
    "Gemini's image",
    gemini({ candidates: [{ finishReason: 'IMAGE_RECITATION' }] }),
    ['output safety block!'],
  ],
]

const guarded = (model, rails) =>
  wrapLanguageModel({ model, middleware: railsMiddleware(createRails(rails)) })

describe.each([
  ['generateText', (call) => generateText(call).catch(() => {})],
  ['streamText', (call) => streamText({ ...call, onError() {} }).consumeStream()],
])('%s', (_, run) => {
  const ask = (model, more) =>
    withConversation('c1', () => run({ model, prompt: 'traced', maxRetries: 0, ...more }))

  describe.each([
    ['with no code', (model) => model],
    ['with no outputs recorded', (model) => model, { telemetry: { recordOutputs: false } }],
    ['with integrations of its own', (model) => model, { telemetry: { integrations: [] } }],
    ['beside an input rail', (model) => guarded(model, { input: [words()] })],
    ['beside an output rail', (model) => guarded(model, { output: [words()] })],
    [
      'under the middleware alone',
      (model) => guarded(model, { input: [words()] }),
      { telemetry: { isEnabled: false } },
    ],
  ])('%s', (_, wrap, options) => {
    test.each(BLOCKS)('%s is recorded once', async (_, make, expected) => {
      const sdk = startSdk()
      await ask(wrap(await make()), options)
      const hosted = sdk.rails().filter(({ attributes }) => attributes['rail.source'])
      expect([pairs(hosted), pairs(sdk.rails()).length]).toEqual([[expected], 1])
      expect(sdk.spans.flatMap(({ attributes }) => attributes['guardrails.status'] ?? [])).toEqual([
        'blocked',
      ])
      expect(sdk.spans.filter(({ status }) => status.code === SpanStatusCode.ERROR)).toEqual([])
      expect(distinct(sdk.spans, CONVERSATION)).toEqual(['c1'])
      expect(await sdk.everything()).not.toContain(ADDRESS)
    })
  })

  test('with the library switched off, a call gives no span', async () => {
    const sdk = startSdk()
    sdk.instrumentation.setConfig({ libraries: { ai: false } })
    await ask(await chat(CHAT.finish)())
    expect(sdk.spans).toEqual([])
  })

  test("a rail's block is not taken for the provider's", async () => {
    const sdk = startSdk()
    await ask(guarded(await chat('FORBIDDEN')(), { output: [words()] }))
    expect(sdk.verdicts()).toEqual(['output words block!'])
  })
})

test.each(BLOCKS.slice(0, 4))('generateObject records %s once', async (_, make, expected) => {
  const sdk = startSdk()
  for (const model of [await make(), guarded(await make(), {})])
    await generateObject({ model, prompt: 'hi', output: 'no-schema' }).catch(() => {})
  expect(pairs(sdk.rails())).toEqual([expected, expected])
})
