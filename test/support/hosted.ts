/** Providers on loopback whose answers hold verdicts, for `e2e/apps/providers.cjs`. */
import { once } from 'node:events'
import * as http2 from 'node:http2'
import { text } from 'node:stream/consumers'
import { crc32 } from 'node:zlib'
import { expect, onTestFinished } from 'vitest'
import { ADDRESS } from './fixtures.ts'
import { rawReply, startProvider } from './provider.ts'
import { startReceiver } from './receiver.ts'
import { CONVERSATION, distinct, pairs } from './sdk.ts'

const SAFE = {
  hate: { filtered: false, severity: 'safe' },
  violence: { filtered: false, severity: 'low' },
}
const HATE = { ...SAFE, hate: { filtered: true, severity: 'high' } }
const PROMPT = { prompt_filter_results: [{ prompt_index: 0, content_filter_results: SAFE }] }
const REFUSAL = { content: null, refusal: `Not for ${ADDRESS}` }
const moderated = (flagged) => ({
  type: 'moderation_results',
  results: [{ flagged, categories: { hate: flagged }, category_scores: { hate: 0.8 } }],
})

export const CHAT = {
  plain: rawReply({ content: 'Hello.' }),
  azure: rawReply({ content: 'Hello.' }, undefined, { content_filter_results: SAFE }, PROMPT),
  'azure filtered': rawReply(
    { content: 'Hel' },
    undefined,
    { content_filter_results: HATE, finish_reason: 'content_filter' },
    PROMPT,
  ),
  'azure prompt': {
    status: 400,
    body: {
      error: {
        code: 'content_filter',
        message: ADDRESS,
        innererror: { content_filter_result: HATE },
      },
    },
  },
  finish: rawReply({ content: '' }, undefined, { finish_reason: 'content_filter' }),
  inline: rawReply(
    { content: 'Hello.' },
    undefined,
    {},
    {
      moderation: {
        input: moderated(true),
        output: { type: 'error', code: 'x', message: ADDRESS },
      },
    },
  ),
  refusal: rawReply(REFUSAL),
}

function answerResponses() {
  const response = {
    id: 'r1',
    object: 'response',
    output: [{ type: 'message', content: [{ type: 'refusal', refusal: REFUSAL.refusal }] }],
  }
  return {
    body: response,
    events: [
      { type: 'response.refusal.delta', delta: 'Not' },
      { type: 'response.completed', response },
    ],
  }
}

export function answerAnthropic(said) {
  const end =
    said === 'plain'
      ? { stop_reason: 'end_turn' }
      : {
          stop_reason: 'refusal',
          stop_details: { type: 'refusal', category: 'cyber', explanation: ADDRESS },
        }
  const message = {
    id: 'm1',
    type: 'message',
    role: 'assistant',
    model: 'fake',
    content: [],
    usage: { input_tokens: 1, output_tokens: 1 },
  }
  return {
    body: { ...message, ...end },
    events: [
      { type: 'message_start', message },
      { type: 'message_delta', delta: end, usage: { output_tokens: 1 } },
      { type: 'message_stop' },
    ],
  }
}

const MASKED = {
  sensitiveInformationPolicy: {
    piiEntities: [{ type: 'EMAIL', match: ADDRESS, action: 'ANONYMIZED' }],
    regexes: [],
  },
}
const BLOCKED = {
  contentPolicy: { filters: [{ type: 'HATE', confidence: 'HIGH', action: 'BLOCKED' }] },
  contextualGroundingPolicy: {
    filters: [{ type: 'GROUNDING', score: 0.9, threshold: 0.5, action: 'NONE' }],
  },
}
export const TRACE = {
  guardrail: {
    modelOutput: [ADDRESS],
    inputAssessment: { g1: MASKED },
    outputAssessments: { g1: [BLOCKED] },
  },
}

const REASONED = {
  guardrail: {
    outputAssessments: {
      g1: [
        {
          automatedReasoningPolicy: {
            findings: [{ invalid: { translation: { claims: [{ naturalLanguage: ADDRESS }] } } }],
          },
        },
      ],
    },
  },
}
const SCORES = {
  contentFilter: { results: [{ category: 'HATE', severityScore: 0.8 }] },
  sensitiveInformation: { results: [{ type: 'EMAIL', confidenceScore: 0.9, beginOffset: 0 }] },
}

/** One message of AWS's binary event stream. */
function toEvent(type, payload) {
  const uint = (value, bytes) => Buffer.from(value.toString(16).padStart(2 * bytes, '0'), 'hex')
  const header = (name, value) =>
    Buffer.concat([
      uint(name.length, 1),
      Buffer.from(name),
      uint(7, 1),
      uint(value.length, 2),
      Buffer.from(value),
    ])
  const headers = Buffer.concat([
    header(':message-type', 'event'),
    header(':event-type', type),
    header(':content-type', 'application/json'),
  ])
  const body = Buffer.from(JSON.stringify(payload))
  const withChecksum = (...parts) => Buffer.concat([...parts, uint(crc32(Buffer.concat(parts)), 4)])
  return withChecksum(
    withChecksum(uint(16 + headers.length + body.length, 4), uint(headers.length, 4)),
    headers,
    body,
  )
}

export async function startBedrock(requests, { createServer } = http2) {
  const server = createServer(async (request, response) => {
    const body = JSON.parse(await text(request))
    requests.push({ body, headers: request.headers })
    const said = body.messages?.[0].content[0].text
    if (request.url.endsWith('/fake/invoke'))
      return response.end(
        JSON.stringify({
          'amazon-bedrock-guardrailAction': said === 'plain' ? 'NONE' : 'INTERVENED',
        }),
      )
    if (request.url.endsWith('response-stream')) {
      const bytes = btoa(
        JSON.stringify({ delta: { stop_reason: said === 'plain' ? 'end_turn' : 'refusal' } }),
      )
      return response.end(toEvent('chunk', { bytes }))
    }
    if (body.checks) return response.end(JSON.stringify({ results: SCORES }))
    const stop = { stopReason: /plain|reasoned/.test(said) ? 'end_turn' : 'guardrail_intervened' }
    const facts = {
      usage: { inputTokens: 0, outputTokens: 0, totalTokens: 0 },
      trace: { traced: TRACE, reasoned: REASONED }[said],
      output: { message: { role: 'assistant', content: [] } },
    }
    response.sendDate = false
    if (request.url.endsWith('stream'))
      return response.end(Buffer.concat([toEvent('messageStop', stop), toEvent('metadata', facts)]))
    response.end(
      JSON.stringify(
        said
          ? { ...stop, ...facts }
          : {
              action: 'GUARDRAIL_INTERVENED',
              outputs: [{ text: '{EMAIL}' }],
              assessments: [MASKED],
            },
      ),
    )
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  return `http://127.0.0.1:${server.address().port}`
}

const REFUSED = [['output refusal block!']]
const TRACED = [['input bedrock-guardrail transform', 'output bedrock-guardrail block!']]
/** The checks of each step's round trips. */
const EXPECTED = {
  ...Object.fromEntries(
    ['plain', 'plain stream', 'abort', 'anthropic plain', 'bedrock plain'].map((step) => [
      step,
      [],
    ]),
  ),
  azure: [['input content_filter allow', 'output content_filter allow']],
  'azure filtered': [['input content_filter allow', 'output content_filter block!']],
  'azure prompt': [['input content_filter block!']],
  finish: [['output content_filter block!']],
  inline: [['input moderation block!', 'output moderation error']],
  ...Object.fromEntries(
    [
      'parse',
      'helper',
      'tee',
      'raw',
      'anthropic raw',
      'retry',
      'responses',
      'responses stream',
      'anthropic',
      'anthropic stream',
    ].map((step) => [step, REFUSED]),
  ),
  moderation: [['input moderation block!']],
  paired: [['input moderation allow', 'output moderation block!']],
  converse: TRACED,
  'converse stream': TRACED,
  'converse untraced': [['input bedrock-guardrail block!']],
  apply: [['output bedrock-guardrail transform']],
}

export const PROVIDER_MODULES = {
  openai: 'openai',
  anthropic: '@anthropic-ai/sdk',
  bedrock: '@aws-sdk/client-bedrock-runtime',
  railtrace: 'railtrace',
}

/** `run(isTraced, env)` runs the application, and gives all that it printed. Old Bedrock clients speak HTTP/1. */
export async function expectProvidersTraced(run, bedrockProtocol = http2) {
  async function attempt(isTraced) {
    let retries = 0
    const receiver = await startReceiver()
    const { url, requests } = await startProvider((body, path) => {
      const said = body.messages?.[0].content
      if (path.endsWith('/messages')) return answerAnthropic(said)
      if (said !== 'retry') return CHAT[said] ?? answerResponses()
      return retries++ > 0
        ? CHAT.refusal
        : { status: 500, body: {}, headers: { 'retry-after-ms': '1' } }
    })
    const env = {
      ...receiver.env,
      PROVIDERS_URL: url,
      BEDROCK_URL: await startBedrock(requests, bedrockProtocol),
      AWS_EC2_METADATA_DISABLED: 'true',
    }
    const printed = (await run(isTraced, env)).replace(/node:\d+/g, '')
    return { receiver, requests, seen: [printed, requests.map(({ body }) => body)] }
  }
  const [plain, { receiver, requests, seen }] = [await attempt(false), await attempt(true)]
  expect(seen).toEqual(plain.seen)
  const inStep = (step) =>
    receiver.rails().filter(({ attributes }) => attributes[CONVERSATION] === step)
  const steps = distinct(
    receiver.spans.filter(({ name }) => name.startsWith('guardrails.')),
    CONVERSATION,
  )
  expect(Object.fromEntries(steps.map((step) => [step, pairs(inStep(step))]))).toEqual(EXPECTED)
  expect(
    ['azure filtered', 'anthropic', 'converse'].map((step) => inStep(step).at(-1).attributes),
  ).toMatchObject([
    {
      'rail.source': 'azure.ai.openai',
      'rail.evidence.categories': ['hate'],
      'rail.evidence.severities.hate': 'high',
    },
    { 'rail.source': 'anthropic', 'rail.evidence.category': 'cyber' },
    {
      'rail.source': 'aws.bedrock',
      'rail.evidence.confidence.HATE': 'HIGH',
      'rail.evidence.scores.GROUNDING': 0.9,
      'rail.evidence.guardrail_id': 'g1',
    },
  ])
  expect(
    JSON.stringify(receiver.spans.filter(({ name }) => name.startsWith('guardrails.'))),
  ).not.toContain(ADDRESS)
  expect(requests.filter(({ headers }) => /conversation|roundtrip/.test(headers.baggage))).toEqual(
    [],
  )
}
