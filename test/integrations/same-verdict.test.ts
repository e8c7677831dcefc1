import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import * as agents from '@openai/agents'
import { SpanStatusCode } from '@opentelemetry/api'
import { generateText, wrapLanguageModel } from 'ai'
import { block, createRails, traceRail, withConversation } from 'railtrace'
import * as aiSdk from 'railtrace/ai-sdk'
import * as langchain from 'railtrace/langchain'
import { createHandler } from 'railtrace/server'
import { expect, test } from 'vitest'
import { drain, saying } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'
import { startAgent } from './agent.ts'

agents.setTraceProcessors([])

test('a block has the same attributes through every entry point and integration', async () => {
  const sdk = startSdk({ libraries: { '@openai/agents': agents } })
  const { model, url } = await startProvider()
  const check = () => block({ metadata: { score: 1 } })
  const rails = createRails({ model, input: [{ name: 'strict', check }] })
  const request = saying('FORBIDDEN')
  const guardrail = {
    name: 'strict',
    runInParallel: false,
    execute: async () => ({ tripwireTriggered: true, outputInfo: { score: 1 } }),
  }
  const routes = [
    () => rails.generate(request),
    () => rails.check(request),
    () => drain(rails.stream(request)),
    () => traceRail({ name: 'strict', type: 'input' }, check)('FORBIDDEN'),
    () =>
      createHandler(rails)(
        new Request(`${url}/checks`, {
          method: 'POST',
          headers: { 'content-type': 'application/json' },
          body: JSON.stringify(request),
        }),
      ),
    async () => (await startAgent([langchain.railsMiddleware(rails)])).ask('FORBIDDEN'),
    () =>
      generateText({
        ...request,
        model: wrapLanguageModel({
          model: createOpenAICompatible({ name: 'fake', baseURL: url })('fake'),
          middleware: aiSdk.railsMiddleware(rails),
        }),
      }),
    () =>
      agents
        .run(
          new agents.Agent({
            name: 'agent',
            model: { getResponse() {} },
            inputGuardrails: [guardrail],
          }),
          'FORBIDDEN',
        )
        .catch(() => {}),
  ]
  for (const route of routes) await withConversation('c1', route)

  const expected = {
    'gen_ai.conversation.id': 'c1',
    'gen_ai.operation.name': 'apply_guardrail',
    'guardrails.roundtrip.id': expect.any(String),
    'openinference.span.kind': 'GUARDRAIL',
    'rail.direction': 'Input',
    'rail.evidence.score': 1,
    'rail.name': 'strict',
    'rail.reason': 'score: 1',
    'rail.stop': true,
    'rail.type': 'input',
    'rail.verdict': 'block',
    'request.id': expect.any(String),
  }
  expect(sdk.rails().map(({ attributes }) => attributes)).toEqual([
    ...routes.slice(1).map(() => expected),
    { ...expected, 'rail.source': '@openai/agents' },
  ])
  expect(sdk.spans.filter(({ status }) => status.code !== SpanStatusCode.UNSET)).toEqual([])
})
