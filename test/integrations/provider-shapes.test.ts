import * as anthropic from '@anthropic-ai/sdk'
import * as bedrock from '@aws-sdk/client-bedrock-runtime'
import * as genai from '@google/genai'
import { UndiciInstrumentation } from '@opentelemetry/instrumentation-undici'
import * as openai from 'openai'
import { withConversation, withRoundTrip } from 'railtrace'
import { describe, expect, onTestFinished, test } from 'vitest'
import { ADDRESS, saying, toArray } from '../support/fixtures.ts'
import { startBedrock } from '../support/hosted.ts'
import { listen, sendJson } from '../support/listen.ts'
import { rawReply, startProvider } from '../support/provider.ts'
import { CONVERSATION, distinct, startSdk } from '../support/sdk.ts'

const libraries = {
  openai,
  '@anthropic-ai/sdk': anthropic,
  '@aws-sdk/client-bedrock-runtime': bedrock,
  '@google/genai': genai,
}
const HATE = { hate: { filtered: true, severity: 'high' } }
const FLAGGED = `Invalid prompt: your prompt was flagged as potentially violating: ${ADDRESS}`
const refused = (error, status = 400) => ({ status, body: { error } })
const POLICY = ['input usage_policy block!']
const FILTER = ['input content_filter block!']

/** The verdicts that `run` gives. They must be in the caller's conversation, and hold none of the text. */
async function verdictsOf(run) {
  const sdk = startSdk({ libraries })
  await withConversation('c1', async () => {
    const reply = await run().catch(() => {})
    if (reply?.[Symbol.asyncIterator]) await toArray(reply).catch(() => {})
  })
  expect(distinct(sdk.rails(), CONVERSATION).filter((id) => id !== 'c1')).toEqual([])
  expect(JSON.stringify(sdk.rails().map(({ attributes }) => attributes))).not.toContain(ADDRESS)
  return { verdicts: sdk.verdicts(), last: sdk.rails().at(-1)?.attributes }
}

const answering = (body) => listen((_request, _body, response) => sendJson(response, body))
const openaiFor = async (answer) =>
  new openai.OpenAI({ baseURL: (await startProvider(() => answer)).url, apiKey: 'none' })

describe.each([
  ['chat.completions', (client) => client.chat.completions.create(saying('hi'))],
  ['responses', (client) => client.responses.create({ input: 'hi' })],
  ['beta.responses', (client) => client.beta.responses.create({ input: 'hi' })],
  ['completions', (client) => client.completions.create({ prompt: 'hi' })],
])('an error of %s', (_, ask) => {
  const azure = { code: 'content_filter', innererror: { content_filter_result: HATE } }
  test.each([
    [{ code: 'cyber_policy' }, POLICY],
    [{ code: 'bio_policy' }, POLICY],
    [{ code: 'invalid_prompt', message: FLAGGED }, POLICY],
    [{ code: 'invalid_prompt', message: 'Too long.' }, []],
    [{ code: 'content_policy_violation' }, FILTER],
    [{ code: '400', provider_specific_fields: { innererror: azure.innererror } }, FILTER],
    [{ code: 400, metadata: { raw: JSON.stringify({ error: azure }) } }, FILTER],
    [{ message: "BadRequestError - {'error': {'code': 'cyber_policy'}}" }, POLICY],
    [{ message: 'litellm.ContentPolicyViolationError: refused' }, FILTER],
    [{ metadata: { reasons: ['hate'], flagged_input: ADDRESS } }, ['input moderation block!']],
    [{ message: 'Unknown parameter: content_filter', input: { code: 'cyber_policy' } }, []],
  ])('%j gives %j', async (error, expected) => {
    const client = await openaiFor(refused(error))
    expect((await verdictsOf(() => ask(client))).verdicts).toEqual(expected)
  })
})

test("the categories of Azure's inner_error are evidence", async () => {
  const inner_error = { content_filter_results: HATE }
  const client = await openaiFor(refused({ code: 'content_policy_violation', inner_error }))
  const { last } = await verdictsOf(() => client.responses.create({ input: 'hi' }))
  expect(last['rail.evidence.categories']).toEqual(['hate'])
})

describe.each([false, true])('with stream: %s', (stream) => {
  const failed = (code) => ({ object: 'response', status: 'failed', output: [], error: { code } })
  const whole = (response) => ({ body: response, events: [{ type: 'response.failed', response }] })
  test.each([
    [whole(failed('misalignment_policy_violation')), ['output usage_policy block!']],
    [whole(failed('server_error')), []],
    [
      { body: failed('cyber_policy'), events: [{ type: 'error', code: 'cyber_policy' }] },
      ['output usage_policy block!'],
    ],
    [
      whole({
        content_filters: [{ source_type: 'prompt', blocked: true, content_filter_results: {} }],
      }),
      FILTER,
    ],
  ])('the response %j gives %j', async (answer, expected) => {
    const { responses } = await openaiFor(answer)
    expect((await verdictsOf(() => responses.create({ stream }))).verdicts).toEqual(expected)
  })

  test.each([
    [{ content_filter_result: { error: { code: 'content_filter_error' } } }, 'error'],
    [{ content_filter_results: { hate: {}, error: { code: '', message: '' } } }, 'allow'],
  ])("Azure's %j is the verdict %s", async (choice, verdict) => {
    const { chat } = await openaiFor(rawReply({ content: 'Hi.' }, undefined, choice))
    expect((await verdictsOf(() => chat.completions.create({ stream }))).verdicts).toEqual([
      `output content_filter ${verdict}`,
    ])
  })

  test("Anthropic's fallback is a refusal that stopped nothing", async () => {
    const fallback = { type: 'fallback', trigger: { type: 'refusal', category: 'bio' } }
    const { url } = await startProvider(() => ({
      body: { content: [fallback], stop_reason: 'end_turn' },
      events: [{ type: 'content_block_start', index: 0, content_block: fallback }],
    }))
    const { beta } = new anthropic.Anthropic({ baseURL: url, apiKey: 'none' })
    expect(await verdictsOf(() => beta.messages.create({ max_tokens: 1, stream }))).toMatchObject({
      verdicts: ['output refusal block'],
      last: { 'rail.evidence.category': 'bio', 'rail.evidence.fallback': true },
    })
  })

  const safetyRatings = [{ category: 'HARM_CATEGORY_HARASSMENT', probability: 'HIGH' }]
  test.each([
    [
      { promptFeedback: { blockReason: 'JAILBREAK', blockReasonMessage: ADDRESS } },
      ['input safety block!'],
    ],
    [{ candidates: [{ finishReason: 'SAFETY', safetyRatings }] }, ['output safety block!']],
    [{ candidates: [{ finishReason: 'IMAGE_RECITATION' }] }, ['output safety block!']],
    [{ candidates: [{ finishReason: 'STOP', safetyRatings }] }, ['output safety allow']],
    [{ candidates: [{ finishReason: 'MAX_TOKENS' }] }, []],
  ])("Gemini's %j gives %j", async (answer, expected) => {
    const baseUrl = await listen((_request, _body, response) =>
      stream ? response.end(`data: ${JSON.stringify(answer)}\n\n`) : sendJson(response, answer),
    )
    const { models } = new genai.GoogleGenAI({ apiKey: 'none', httpOptions: { baseUrl } })
    const ask = stream ? models.generateContentStream : models.generateContent
    expect((await verdictsOf(() => ask({ model: 'fake', contents: 'hi' }))).verdicts).toEqual(
      expected,
    )
  })
})

test('a stored response that is fetched gives its verdict', async () => {
  const baseURL = await answering({ incomplete_details: { reason: 'content_filter' } })
  const { responses } = new openai.OpenAI({ baseURL, apiKey: 'none' })
  expect((await verdictsOf(() => responses.retrieve('r1'))).verdicts).toEqual([
    'output content_filter block!',
  ])
})

const said = (text) => [{ role: 'user', content: [{ text }] }]

test.each([
  [
    new bedrock.ConverseCommand({ modelId: 'fake', messages: said('reasoned') }),
    { 'rail.type': 'output', 'rail.evidence.automated_reasoning': ['invalid'] },
  ],
  [
    new bedrock.InvokeGuardrailChecksCommand({ messages: said(ADDRESS), checks: {} }),
    { 'rail.type': 'input', 'rail.evidence.scores.HATE': 0.8, 'rail.evidence.scores.EMAIL': 0.9 },
  ],
])("Bedrock's findings with no action are evidence: %#", async (command, attributes) => {
  const client = new bedrock.BedrockRuntimeClient({
    endpoint: await startBedrock([]),
    region: 'us-east-1',
    credentials: { accessKeyId: 'none', secretAccessKey: 'none' },
  })
  onTestFinished(() => client.destroy())
  expect((await verdictsOf(() => client.send(command))).last).toMatchObject({
    ...attributes,
    'rail.verdict': 'allow',
  })
})

test('no method of a patched client sends an ID', async () => {
  startSdk({ libraries })
  const undici = new UndiciInstrumentation()
  onTestFinished(() => undici.disable())
  const sent = []
  const baseURL = await listen(({ headers }, _body, response) => {
    sent.push([Boolean(headers.traceparent), /chat-42|trip-7/.test(headers.baggage)])
    sendJson(response, { data: [] })
  })
  const claude = new anthropic.Anthropic({ baseURL, apiKey: 'none' })
  const gpt = new openai.OpenAI({ baseURL, apiKey: 'none' })
  const gemini = new genai.GoogleGenAI({ apiKey: 'none', httpOptions: { baseUrl: baseURL } })
  const calls = [
    ...[claude, claude.beta].flatMap(({ messages, models }) => [
      () => messages.countTokens(saying('hi')),
      () => messages.batches.create({ requests: [] }),
      () => models.list(),
    ]),
    () => gpt.embeddings.create({ input: 'hi' }),
    () => gpt.files.list(),
    () => gemini.models.countTokens({ model: 'fake', contents: 'hi' }),
    () => gemini.interactions.get('i1'),
  ]
  for (const call of calls)
    await withConversation('chat-42', () => withRoundTrip('trip-7', () => call().then(Boolean)))
  expect(sent).toEqual(calls.map(() => [true, false]))
})
