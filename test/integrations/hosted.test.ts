import { SpanStatusCode } from '@opentelemetry/api'
import * as openai from 'openai'
import { createRails, fromBedrockGuardrail, fromOpenAIModeration, traceRail } from 'railtrace'
import { railsMiddleware } from 'railtrace/langchain'
import { describe, expect, test } from 'vitest'
import { drain, SECRET, saying, words } from '../support/fixtures.ts'
import { CHAT, TRACE } from '../support/hosted.ts'
import { startProvider } from '../support/provider.ts'
import { pairs, startSdk } from '../support/sdk.ts'
import { startAgent } from './agent.ts'

const script = ({ messages }) => CHAT[messages[0].content]
const FILTERED = ['input words allow', 'input content_filter allow', 'output content_filter block!']
const statusOf = (sdk) => sdk.span('guardrails.request').attributes['guardrails.status']

describe.each([
  ['no patch', {}],
  ['the patch', { openai }],
])('with %s', (_, libraries) => {
  test.each([
    ['generate', (rails, request) => rails.generate(request)],
    ['stream', async (rails, request) => (await drain(rails.stream(request))).result],
  ])(
    "a provider's verdicts join the round trip of %s, once, and leave its result alone",
    async (_, ask) => {
      const sdk = startSdk({ libraries })
      const rails = createRails({ model: (await startProvider(script)).model, input: [words()] })
      expect(await ask(rails, saying('azure filtered'))).toMatchObject({
        status: 'passed',
        content: 'Hel',
        finishReason: 'content_filter',
      })
      expect([pairs(sdk.rails()), statusOf(sdk)]).toEqual([[FILTERED], 'blocked'])
    },
  )

  test('a filtered prompt is thrown as ever, and is an error on no span', async () => {
    const sdk = startSdk({ libraries })
    const rails = createRails({ model: (await startProvider(script)).model })
    await expect(rails.generate(saying('azure prompt'))).rejects.toMatchObject({ status: 400 })
    expect([statusOf(sdk), sdk.spans.map(({ status }) => status.code)]).toEqual([
      'blocked',
      Array(3).fill(SpanStatusCode.UNSET),
    ])
  })
})

test("under a middleware, a provider's verdicts join its round trip", async () => {
  const sdk = startSdk({ libraries: { openai } })
  await (await startAgent([railsMiddleware(createRails({ input: [words()] }))], { script })).ask(
    'azure filtered',
  )
  expect([pairs(sdk.rails()), statusOf(sdk)]).toEqual([[FILTERED], 'blocked'])
})

test('a moderation inside a rail is that rail, and one that fails is an error', async () => {
  const sdk = startSdk({ libraries: { openai } })
  const { url } = await startProvider()
  const { moderations } = new openai.OpenAI({ baseURL: url, apiKey: 'none', maxRetries: 0 })
  await traceRail({ name: 'own', type: 'input', outcome: fromOpenAIModeration }, () =>
    moderations.create({ input: SECRET }),
  )()
  const fetch = async () => new Response('{}', { status: 500 })
  await expect(
    new openai.OpenAI({ baseURL: url, apiKey: 'none', maxRetries: 0, fetch }).moderations.create({
      input: 'hi',
    }),
  ).rejects.toThrow()
  expect(sdk.verdicts()).toEqual(['input own block!', 'input moderation error'])
})

test.each([{ stopReason: 'guardrail_intervened', trace: TRACE }, TRACE.guardrail])(
  "fromBedrockGuardrail reads Converse's shape: %#",
  (response) => {
    expect(fromBedrockGuardrail(response)).toMatchObject({
      decision: 'block',
      metadata: { blocked: ['HATE'], anonymized: ['EMAIL'] },
    })
  },
)
