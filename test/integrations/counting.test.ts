import { createOpenAI } from '@ai-sdk/openai'
import * as anthropic from '@anthropic-ai/sdk'
import * as bedrock from '@aws-sdk/client-bedrock-runtime'
import * as genai from '@google/genai'
import { ChatOpenAI } from '@langchain/openai'
import { generateObject, generateText, streamText, wrapLanguageModel } from 'ai'
import * as langchain from 'langchain'
import * as openai from 'openai'
import { allow, createRails, judgeRail } from 'railtrace'
import { railsMiddleware } from 'railtrace/ai-sdk'
import { guardFetch } from 'railtrace/fetch'
import { openaiModel } from 'railtrace/openai'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { saying, toArray, words } from '../support/fixtures.ts'
import { answerAnthropic, CHAT, startBedrock } from '../support/hosted.ts'
import { listen, sendJson } from '../support/listen.ts'
import { startProvider } from '../support/provider.ts'
import { reportOn } from '../support/report.ts'
import { distinct, ROUND_TRIP, startSdk } from '../support/sdk.ts'

globalThis.AI_SDK_LOG_WARNINGS = false
const libraries = {
  openai,
  langchain,
  '@anthropic-ai/sdk': anthropic,
  '@aws-sdk/client-bedrock-runtime': bedrock,
  '@google/genai': genai,
}
const say = (text, more) => saying(text, { model: 'fake', max_tokens: 9, ...more })

async function connect(fetch) {
  const { url: baseURL } = await startProvider(({ messages }, path) => {
    const said = /refusal|fail/.exec(JSON.stringify(messages))?.[0] ?? 'plain'
    if (said === 'fail') return { status: 400 }
    return path.endsWith('/messages') ? answerAnthropic(said) : CHAT[said]
  })
  return { baseURL, apiKey: 'none', maxRetries: 0, fetch }
}
const chat = async (fetch) => new openai.OpenAI(await connect(fetch)).chat.completions
const claude = async (fetch) => new anthropic.Anthropic(await connect(fetch)).messages
const sdkModel = async (fetch) => createOpenAI(await connect(fetch)).chat('fake')
const wrapped = async (fetch) =>
  wrapLanguageModel({
    model: await sdkModel(fetch),
    middleware: railsMiddleware(createRails({ input: [words()] })),
  })
const guard = () => guardFetch(createRails({ input: [words()] }))

async function gemini() {
  const baseUrl = await listen(({ url }, body, response) => {
    const answer = { candidates: [{ finishReason: body.includes('refusal') ? 'SAFETY' : 'STOP' }] }
    if (url.includes('sse')) response.end(`data: ${JSON.stringify(answer)}\n\n`)
    else sendJson(response, answer)
  })
  return new genai.GoogleGenAI({ apiKey: 'none', httpOptions: { baseUrl } }).models
}

async function aws() {
  const client = new bedrock.BedrockRuntimeClient({
    endpoint: await startBedrock([]),
    region: 'us-east-1',
    credentials: { accessKeyId: 'none', secretAccessKey: 'none' },
  })
  onTestFinished(() => client.destroy())
  return (name, text) => {
    const messages = [{ role: 'user', content: [{ text }] }]
    const input = { modelId: 'fake', messages, body: JSON.stringify({ messages }) }
    return client.send(new (Reflect.get(bedrock, `${name}Command`))(input))
  }
}

const raw = (read, stream) => async (client, text) =>
  read(await client.create(say(text, { stream })).asResponse())
const CLIENT_CALLS = {
  whole: (client, text) => client.create(say(text)),
  streamed: async (client, text) => toArray(await client.create(say(text, { stream: true }))),
  withResponse: (client, text) => client.create(say(text)).withResponse(),
  'raw text': raw((response) => response.body && response.text()),
  'raw bytes': raw((response) => response.arrayBuffer()),
  'a raw clone': raw((response) => response.clone().json()),
  'a raw stream as text': raw((response) => response.text(), true),
  'a raw stream that is piped on': raw(({ body }) => new Response(body).text(), true),
}
const SDK_CALLS = {
  generateText: (model, prompt) => generateText({ model, prompt }),
  streamText: (model, prompt) => streamText({ model, prompt, onError() {} }).consumeStream(),
  generateObject: (model, prompt) => generateObject({ model, prompt, output: 'no-schema' }),
}
const across = (clients, calls) =>
  Object.entries(clients).flatMap(([client, make]) =>
    Object.entries(calls).map(([call, ask]) => [`${client}, ${call}`, make, ask]),
  )
const agentWith = (middleware) => async () =>
  langchain.createAgent({
    model: new ChatOpenAI({
      model: 'fake',
      apiKey: 'none',
      maxRetries: 0,
      configuration: await connect(),
    }),
    middleware: middleware(),
  })

const CAN_FAIL = [
  ...across({ openai: chat, anthropic: claude }, CLIENT_CALLS),
  ...across(
    {
      'openai with guardFetch': () => chat(guard()),
      'anthropic with guardFetch': () => claude(guard()),
    },
    { whole: CLIENT_CALLS.whole, streamed: CLIENT_CALLS.streamed, raw: CLIENT_CALLS['raw text'] },
  ),
  ...across(
    {
      ai: sdkModel,
      'ai with the middleware': wrapped,
      'ai with guardFetch': () => sdkModel(guard()),
      'ai with both': () => wrapped(guard()),
    },
    SDK_CALLS,
  ),
  [
    'openai, parse and raw',
    chat,
    async (client, text) => (await client.parse(say(text)).asResponse()).text(),
  ],
  [
    'the engine',
    async () =>
      createRails({ model: openaiModel(new openai.OpenAI(await connect()), { model: 'fake' }) }),
    (rails, text) => rails.generate(saying(text)),
  ],
  ...across(
    {
      langchain: agentWith(() => []),
      "langchain's own middleware": agentWith(() => [
        langchain.piiMiddleware('email', { applyToOutput: true }),
      ]),
    },
    { invoke: (agent, text) => agent.invoke(saying(text)) },
  ),
]
const OTHERS = [
  ['gemini', gemini, (models, contents) => models.generateContent({ model: 'fake', contents })],
  [
    'gemini, streamed',
    gemini,
    async (models, contents) =>
      toArray(await models.generateContentStream({ model: 'fake', contents })),
  ],
  ...['Converse', 'ConverseStream', 'InvokeModel', 'InvokeModelWithResponseStream'].map((name) => [
    name,
    aws,
    async (send, text) => {
      const { stream, body } = await send(name, text)
      if (name.endsWith('Stream')) await toArray(stream ?? body)
    },
  ]),
]

async function countsOf(sdk) {
  const counts = {}
  for (const { attributes, value } of await sdk.metric('guardrails.requests')) {
    const status = attributes['guardrails.status']
    if (value > 0) counts[status] = (counts[status] ?? 0) + value
  }
  return counts
}

test.each([
  ...CAN_FAIL.map((row) => [...row, ['plain', 'refusal', 'plain', 'fail'], { error: 1 }]),
  ...OTHERS.map((row) => [...row, ['plain', 'refusal', 'plain'], {}]),
])('%s: each call is one round trip', async (_, make, ask, texts, errors) => {
  const sdk = startSdk({ libraries })
  const client = await make()
  for (const text of texts) await ask(client, text).catch(() => {})
  const truth = { passed: 2, blocked: 1, ...errors }
  expect([await countsOf(sdk), distinct(sdk.spans, ROUND_TRIP).filter(Boolean).length]).toEqual([
    truth,
    texts.length,
  ])
  expect((await reportOn(sdk.spans)).roundTrips).toMatchObject({ total: texts.length, ...truth })
})

test.each(across({ middleware: wrapped, guardFetch: () => sdkModel(guard()) }, SDK_CALLS))(
  "%s: a rail's block before the model is one round trip",
  async (_, make, ask) => {
    const sdk = startSdk({ libraries })
    await ask(await make(), 'FORBIDDEN').catch(() => {})
    expect(await countsOf(sdk)).toEqual({ blocked: 1 })
  },
)

test('a call that generates nothing is no round trip, and one that does names its model', async () => {
  const sdk = startSdk({ libraries })
  const baseURL = await listen((_request, _body, response) => sendJson(response, { data: [] }))
  const client = new openai.OpenAI({ baseURL, apiKey: 'none' })
  await client.embeddings.create({ input: 'hi' })
  await client.responses.retrieve('r1')
  await client.completions.create({ model: 'old', prompt: 'hi' })
  expect(sdk.spans.map(({ attributes }) => attributes['guardrails.model'])).toEqual(['old'])
})

describe("a rail's tokens", () => {
  async function run() {
    const sdk = startSdk({ libraries })
    const { model, url } = await startProvider(() => '{"verdict":"allow"}')
    const options = { baseURL: url, apiKey: 'none' }
    const own = (name, call) => ({ name, check: async () => (await call()) && allow() })
    const judge = (name, judging = model) =>
      judgeRail({ name, model: judging, policy: 'No threats.' })
    const streamed = say('hi', { stream: true, stream_options: { include_usage: true } })
    const rails = createRails({
      model,
      input: [
        judge('topic'),
        judge('sdk-judge', createOpenAI(options).chat('fake')),
        own('client', async () =>
          toArray(await new openai.OpenAI(options).chat.completions.create(streamed)),
        ),
        own('twice', async () => {
          await generateText({ model: createOpenAI(options).chat('fake'), prompt: 'hi' })
          return model.generate({ ...saying('hi'), params: {} })
        }),
        words(),
      ],
      output: [judge('tone')],
    })
    for (const text of ['a', 'b']) await rails.generate(saying(text))
    return sdk
  }
  const TRUTH = {
    topic: [14, 6],
    'sdk-judge': [14, 6],
    client: [14, 6],
    twice: [28, 12],
    tone: [14, 6],
  }
  const byRail = ({ rails }) =>
    Object.fromEntries(
      rails.map(({ name, inputTokens, outputTokens }) => [name, [inputTokens, outputTokens]]),
    )

  test('are in the report and in the metrics, apart from those of the application', async () => {
    const sdk = await run()
    expect(byRail(await reportOn(sdk.spans))).toEqual({ ...TRUTH, words: [0, 0] })
    const counted = {}
    for (const { attributes, value } of await sdk.metric('guardrails.rail.tokens'))
      (counted[attributes['rail.name']] ??= []).push(value)
    expect(counted).toEqual(TRUTH)
    const usage = await sdk.metric('gen_ai.client.token.usage')
    expect(distinct(usage, 'rail.name').sort()).toEqual(['sdk-judge', 'tone', 'topic', undefined])
  })

  test("of format version 3 are those of a judge's model calls, in any order", async () => {
    const { spans } = await run()
    for (const { attributes } of spans)
      for (const type of ['input', 'output']) delete attributes[`rail.${type}_tokens`]
    for (const order of [spans, spans.toReversed()])
      expect(byRail(await reportOn(order))).toMatchObject({
        topic: [14, 6],
        tone: [14, 6],
        words: [0, 0],
      })
  })
})

test.each([
  ['', ['gen_ai.client.operation.duration', 'gen_ai.client.token.usage']],
  [
    'http, gen_ai_latest_experimental',
    [
      'gen_ai.client.inference.duration',
      'gen_ai.client.inference.operation.input_tokens',
      'gen_ai.client.inference.operation.output_tokens',
    ],
  ],
])('with the opt-in %j, the metrics are %j', async (optIn, names) => {
  vi.stubEnv('OTEL_SEMCONV_STABILITY_OPT_IN', optIn)
  const sdk = startSdk()
  await createRails({ model: (await startProvider()).model }).generate(saying('hi'))
  expect([...new Set((await sdk.everything()).match(/gen_ai\.client\.[\w.]+/g))].sort()).toEqual(
    names,
  )
})

test.each([false, true])(
  'with stream: %s, a chat span has the model that answered',
  async (stream) => {
    const sdk = startSdk()
    const rails = createRails({
      model: openaiModel(new openai.OpenAI(await connect()), { model: 'asked' }),
    })
    await (stream ? toArray(rails.stream(saying('hi'))) : rails.generate(saying('hi')))
    for (const client of [await chat(guard()), await claude(guard())])
      await CLIENT_CALLS['raw text'](
        { create: (body) => client.create({ ...body, model: 'asked', stream }) },
        'plain',
      )
    expect(
      sdk.named('chat asked').map(({ attributes }) => attributes['gen_ai.response.model']),
    ).toEqual(['fake', 'fake', 'fake'])
  },
)
