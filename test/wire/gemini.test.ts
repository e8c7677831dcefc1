import { createGoogleGenerativeAI } from '@ai-sdk/google'
import { generateText, streamText } from 'ai'
import { createRails, piiRail, toolRail } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { describe, expect, test } from 'vitest'
import {
  ADDRESS,
  everyType,
  LONG,
  pii,
  RAW,
  REFUSAL,
  toArray,
  WITHHELD,
  words,
} from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'
import { fromSse, posting, startProxy, startRaw } from '../support/wire.ts'
import { geminiOn } from './clients.ts'
import { geminiReply } from './replies.ts'

const model = 'fake'
const GENERATE = '/v1beta/models/fake:generateContent'
const STREAM = '/v1beta/models/fake:streamGenerateContent?alt=sse'
const SIGNATURE = 'c2lnbmVk'.repeat(12)
const base64 = (text, encoding) => Buffer.from(text, encoding).toString('base64')
const said = (text, role = 'user') => ({ role, parts: [{ text }] })
const hello = () => geminiReply({ text: 'Hello.' })

const WAYS = {
  async guardFetch(rails, script) {
    const provider = await startRaw(script)
    return { ...provider, fetch: guardFetch(createRails(rails)) }
  },
  'the server': (rails, script) => startProxy(rails, script),
}

describe.each(Object.entries(WAYS))('through %s', (_, connect) => {
  async function start(rails, script = hello) {
    const at = await connect(rails, script)
    return { ...at, post: (body, path = GENERATE) => at.fetch(at.origin + path, posting(body)) }
  }

  test.each([
    ['one content in place of a list', { contents: { parts: { text: ADDRESS } } }],
    [
      'a system instruction in snake case',
      { system_instruction: said(ADDRESS), contents: [said('hi')] },
    ],
    [
      'a result in snake case',
      { contents: [{ parts: [{ function_response: { name: 'a', response: { id: ADDRESS } } }] }] },
    ],
    [
      'a text file',
      {
        contents: [{ parts: [{ inline_data: { mime_type: 'text/csv', data: base64(ADDRESS) } }] }],
      },
    ],
    [
      "a file's name",
      {
        contents: [
          {
            parts: [
              { fileData: { mimeType: 'image/png', fileUri: 'gs://a', displayName: ADDRESS } },
            ],
          },
        ],
      },
    ],
    [
      'a thought',
      { contents: [{ role: 'model', parts: [{ text: ADDRESS, thought: true }] }, said('hi')] },
    ],
    [
      'a field that railtrace does not know',
      { contents: [{ parts: [{ note: { status: ADDRESS } }] }] },
    ],
    ['labels', { contents: [said('hi')], labels: { who: ADDRESS } }],
    [
      'a count of tokens',
      { generateContentRequest: { contents: [said(ADDRESS)] } },
      '/v1beta/models/fake:countTokens',
    ],
    ['a cache', { model, contents: [said(ADDRESS)] }, '/v1beta/cachedContents'],
    [
      'embeddings',
      { requests: [{ content: said(ADDRESS) }] },
      '/v1beta/models/fake:batchEmbedContents',
    ],
    [
      "Vertex's embeddings",
      { instances: [{ content: ADDRESS }] },
      '/v1/projects/p/locations/l/publishers/google/models/text-embedding-005:predict',
    ],
  ])('an address in %s is masked', async (_, body, path) => {
    const { post, requests } = await start({ input: [piiRail({ mask: true })] })
    expect((await post(body, path)).status).toBe(200)
    expect(requests[0].url).toBe(path ?? GENERATE)
    expect(requests[0].text).not.toContain(ADDRESS)
    expect(requests[0].text).toMatch(new RegExp(`\\[EMAIL]|${base64('[EMAIL]')}`))
  })

  test.each([
    ['audio output', { generation_config: { response_modalities: ['AUDIO'] } }],
    [
      'streamFunctionCallArguments',
      { toolConfig: { functionCallingConfig: { streamFunctionCallArguments: true } } },
    ],
    [
      'not UTF-8',
      {
        contents: [
          { parts: [{ inlineData: { mimeType: 'text/plain', data: base64('hi', 'utf16le') } }] },
        ],
      },
    ],
    [
      'by URL or ID',
      { contents: [{ parts: [{ fileData: { mimeType: 'text/plain', fileUri: 'gs://a/b' } }] }] },
    ],
  ])('%s is refused by name', async (name, body) => {
    const { post, requests } = await start(everyType(words()))
    const response = await post({ contents: [said('hi')], ...body })
    expect((await response.json()).error).toMatchObject({
      code: response.status,
      status: 'INVALID_ARGUMENT',
      message: expect.stringContaining(name),
    })
    expect(requests).toEqual([])
  })

  test("the client's embeddings and counts are guarded, and a block is its error", async () => {
    const at = await start({ input: [words()] }, () => ({
      body: { totalTokens: 3, embeddings: [{ values: [1] }] },
    }))
    const { models } = geminiOn(at)
    expect((await models.countTokens({ model, contents: 'hi' })).totalTokens).toBe(3)
    expect((await models.embedContent({ model, contents: 'hi' })).embeddings).toEqual([
      { values: [1] },
    ])
    await expect(models.embedContent({ model, contents: 'FORBIDDEN' })).rejects.toMatchObject({
      status: 400,
    })
    expect(at.requests).toHaveLength(2)
  })

  test("Vertex's paths are guarded, and its spans name it", async () => {
    const sdk = startSdk()
    const at = await start({ output: [pii()] }, () => geminiReply({ text: ADDRESS }))
    const reply = await geminiOn(at, { vertexai: true }).models.generateContent({
      model,
      contents: 'hi',
    })
    expect([reply.text, at.requests[0].url]).toEqual([
      '[EMAIL]',
      '/v1beta1/publishers/google/models/fake:generateContent',
    ])
    expect(sdk.span('chat fake').attributes).toMatchObject({
      'gen_ai.provider.name': 'gcp.vertex_ai',
      'gen_ai.usage.input_tokens': 7,
      'gen_ai.usage.output_tokens': 3,
    })
  })

  test('a signature stays as it came, beside a text and a call that are masked', async () => {
    const parts = (to) => [
      { text: `To ${to}`, thought: true, thoughtSignature: SIGNATURE },
      { functionCall: { name: 'mail', args: { to } }, thoughtSignature: SIGNATURE },
    ]
    const rails = { ...everyType(pii()), input: [piiRail({ mask: true })] }
    const { post, requests } = await start(rails, () => geminiReply({ before: parts(ADDRESS) }))
    const contents = [said('hi'), { role: 'model', parts: parts(ADDRESS) }, said('Go on.')]
    const whole = await (await post({ contents })).json()
    const chunks = fromSse(await (await post({ contents }, STREAM)).text())
    for (const replies of [[whole], chunks])
      expect(replies.flatMap(({ candidates }) => candidates[0].content.parts)).toEqual(
        parts('[EMAIL]'),
      )
    expect(requests[0].body.contents[1].parts).toEqual([parts(ADDRESS)[0], parts('[EMAIL]')[1]])
  })

  test.each([GENERATE, STREAM])(
    '%s: a mask covers every copy, and citations move by bytes',
    async (path) => {
      const [head, tail] = [`Für ${ADDRESS}. `, 'Bis später.']
      const startIndex = Buffer.byteLength(head)
      const segments = [
        { endIndex: startIndex, text: head },
        { startIndex, endIndex: startIndex + Buffer.byteLength(tail), text: tail },
      ]
      const candidate = {
        logprobsResult: { chosenCandidates: [{ token: 'pat' }] },
        groundingMetadata: {
          webSearchQueries: [ADDRESS],
          groundingSupports: segments.map((segment) => ({ segment })),
        },
      }
      const { post } = await start({ output: [pii()] }, () =>
        geminiReply({ text: head + tail, candidate }),
      )
      const got = await (await post({ contents: [said('hi')] }, path)).text()
      expect(got).not.toMatch(/"pat|example/)
      const [{ groundingMetadata }] = (fromSse(got).at(-1) ?? JSON.parse(got)).candidates
      const bytes = Buffer.from(`Für [EMAIL]. ${tail}`)
      for (const { segment } of groundingMetadata.groundingSupports)
        expect(String(bytes.subarray(segment.startIndex, segment.endIndex))).toBe(segment.text)
    },
  )

  test("the client's chat goes on after a block in mid-stream, and keeps no blocked text", async () => {
    const at = await start(everyType(words()), ({ contents }) =>
      contents.length === 1 ? geminiReply({ text: `${LONG}FORBIDDEN` }) : hello(),
    )
    const chat = geminiOn(at).chats.create({ model })
    const chunks = await toArray(await chat.sendMessageStream({ message: 'hi' }))
    expect(chunks.map(({ text }) => text).join('')).toMatch(new RegExp(`^word .*\n\n${REFUSAL}$`))
    expect(chunks.at(-1).candidates[0].finishReason).toBe('SAFETY')
    expect((await chat.sendMessage({ message: 'FORBIDDEN' })).text).toBe(REFUSAL)
    expect((await chat.sendMessage({ message: 'And now?' })).text).toBe('Hello.')
    expect(at.requests.at(-1).text).toContain(WITHHELD)
    expect(at.requests.at(-1).text).not.toMatch(RAW)
  })

  test('a refusal of a request for JSON has no text to parse', async () => {
    const { post } = await start({ input: [words()] })
    const generationConfig = { responseMimeType: 'application/json' }
    expect(
      (await (await post({ contents: [said('FORBIDDEN')], generationConfig })).json()).candidates,
    ).toMatchObject([{ content: { parts: [] }, finishMessage: REFUSAL }])
  })

  test("the provider's own block of a prompt ends a stream, and is recorded", async () => {
    const sdk = startSdk()
    const blocked = { promptFeedback: { blockReason: 'SAFETY' } }
    const { post } = await start({ output: [words()] }, () => ({ events: [blocked] }))
    expect(fromSse(await (await post({ contents: [said('hi')] }, STREAM)).text())).toEqual([
      blocked,
    ])
    expect(sdk.verdicts()).toEqual(['input safety block!'])
  })

  test('toolRail pairs a result with its call when neither has an ID, and distrusts a search', async () => {
    const mails = () => geminiReply({ input: { to: ADDRESS } })
    const { post } = await start({ toolCall: [toolRail({ trusted: ['contacts'] })] }, mails)
    const following = (name) => [
      said('Mail Pat.'),
      { role: 'model', parts: [{ functionCall: { name, args: {} } }] },
      { role: 'user', parts: [{ functionResponse: { name, response: { email: ADDRESS } } }] },
    ]
    const statusOf = async (body) => (await post(body)).headers.get('x-guardrails-status')
    expect(await statusOf({ contents: following('contacts') })).toBe('passed')
    expect(await statusOf({ contents: following('web') })).toBe('blocked')
    expect(await statusOf({ contents: [said('Mail Pat.')] })).toBe('passed')
    expect(await statusOf({ contents: [said('Mail Pat.')], tools: [{ googleSearch: {} }] })).toBe(
      'blocked',
    )
  })

  test("the AI SDK's provider reads a refusal, whole and streamed", async () => {
    const { origin, fetch } = await start({ output: [words()] }, () =>
      geminiReply({ text: 'FORBIDDEN' }),
    )
    const google = createGoogleGenerativeAI({ baseURL: `${origin}/v1beta`, apiKey: 'none', fetch })
    for (const ask of [generateText, streamText]) {
      const { text, finishReason } = await ask({ model: google(model), prompt: 'hi' })
      expect([await text, await finishReason]).toEqual([REFUSAL, 'content-filter'])
    }
  })
})

test("the server sends the operator's key and project, whatever the client names", async () => {
  const provider = await startRaw(hello)
  const upstream = { url: `${provider.origin}/v1/projects/ours/locations/eu`, apiKey: 'operator' }
  const { post } = await startProxy({}, hello, { upstream, apiKey: 'team' })
  const path =
    '/v1/projects/theirs/locations/us/publishers/google/models/fake:generateContent?key=a'
  expect((await post({ contents: [said('hi')] }, { 'x-goog-api-key': 'team' }, path)).status).toBe(
    200,
  )
  expect(provider.requests).toMatchObject([
    {
      url: '/v1/projects/ours/locations/eu/publishers/google/models/fake:generateContent',
      headers: { 'x-goog-api-key': 'operator' },
    },
  ])
})
