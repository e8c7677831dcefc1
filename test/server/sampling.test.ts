import { AlwaysOffSampler, ParentBasedSampler } from '@opentelemetry/sdk-trace'
import { expect, test, vi } from 'vitest'
import { saying, words } from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'
import { startProxy } from '../support/wire.ts'

const TRACE = 'ab'.repeat(16)
const traceparent = `00-${TRACE}-${'cd'.repeat(8)}-00`

async function listTraces(sdk) {
  const { post } = await startProxy({ input: [words()] })
  await post(saying('FORBIDDEN'), { traceparent })
  await post(saying('FORBIDDEN'), { traceparent }, '/v1/checks')
  const webhook = { input_type: 'request', texts: ['FORBIDDEN'], request_headers: { traceparent } }
  await post(webhook, {}, '/beta/litellm_basic_guardrail_api')
  return sdk.rails().map((span) => span.spanContext().traceId)
}

test("a client's flag does not keep its block out of the record", async () => {
  expect(await listTraces(startSdk())).toEqual([TRACE, TRACE, TRACE])
})

test('a sampler that the operator set in code decides', async () => {
  const sampler = new ParentBasedSampler({ root: new AlwaysOffSampler() })
  expect(await listTraces(startSdk({ sampler }))).toEqual([])
})

test('a sampler that the operator set in the environment decides', async () => {
  vi.stubEnv('OTEL_TRACES_SAMPLER', 'parentbased_always_on')
  expect(await listTraces(startSdk())).toEqual([])
})
