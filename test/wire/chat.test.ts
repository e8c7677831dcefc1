import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import OpenAI from 'openai'
import { allow } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import { startServer } from '../server/serve-handler.ts'
import {
  ADDRESS,
  everyType,
  LONG,
  pii,
  RAW,
  REFUSAL,
  saying,
  toArray,
  toolCall,
  user,
  words,
} from '../support/fixtures.ts'
import { rawReply, USAGE } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'
import { fromSse, startProxy, toSse } from '../support/wire.ts'
import { OPENAI_PATHS } from '../traffic/paths.ts'

const LENIENT = everyType({ name: 'lenient', rewrites: true, check: () => allow() })
const STRICT = { input: [pii(), words()], output: [pii(), words()], toolCall: [pii(), words()] }
const inPieces = (key, text) => text.match(/.{1,5}/gs).map((piece) => ({ [key]: piece }))
const chatOf = ({ fetch }) =>
  new OpenAI({ apiKey: 'mine', baseURL: 'http://127.0.0.1/v1', fetch, maxRetries: 0 }).chat
    .completions

test('a citation of part of a value covers its whole mask, however the deltas cut it', async () => {
  const text = `Ask ${ADDRESS} now.`
  let events
  const { post } = await startProxy({ output: [pii()] }, () => ({ events }))
  const inside = fc.integer({ min: 4, max: 3 + ADDRESS.length })
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 9 }), inside, async (size, at) => {
    const cite = (start_index, end_index) => ({ url_citation: { start_index, end_index } })
    events = rawReply({}, [
      // Deltas that have only text would be joined before the check.
      ...text.match(RegExp(`.{1,${size}}`, 'g')).map((content) => ({ content, annotations: [] })),
      { annotations: [cite(at, at + 1), cite(text.indexOf('now'), text.length)] },
    ]).events
    const response = await post(saying('hi', { model: 'm', stream: true }))
    const deltas = fromSse(await response.text()).map(({ choices }) => choices[0]?.delta ?? {})
    const checked = deltas.map(({ content }) => content).join('')
    const cited = deltas
      .flatMap(({ annotations = [] }) => annotations)
      .map(({ url_citation: range }) => checked.slice(range.start_index, range.end_index))
    expect(cited).toEqual(['[EMAIL]', 'now.'])
  })
  await fc.assert(property, { seed: 44, numRuns: 40 })
})

test('what no rail changes goes both ways byte for byte', async () => {
  const request =
    '{ "model": "theirs", "seed": 12345678901234567890,\n "messages": [{"role": "user", "content": "caf\\u00e9"}]'
  const { body, events } = rawReply({ content: LONG, reasoning: 'Hm.' }, [
    { reasoning: 'Hm.' },
    ...inPieces('content', LONG),
  ])
  const whole = JSON.stringify(body, undefined, 1)
  const stream = toSse([': waiting\n\n', ...events, 'data:[DONE]\n\n']).replaceAll('\n', '\r\n')
  const headers = { 'x-ratelimit-remaining-tokens': '9' }
  const { post, requests } = await startProxy(LENIENT, () => ({
    body: whole,
    events: [stream],
    headers,
  }))
  for (const [end, expected] of [
    ['}', whole],
    [', "stream": true}', stream],
  ]) {
    const response = await post(request + end, { authorization: 'Bearer mine', baggage: 'a=b' })
    expect([await response.text(), requests.at(-1).text]).toEqual([expected, request + end])
    expect(Object.fromEntries(response.headers)).toMatchObject(headers)
  }
  expect([requests[0].headers.authorization, requests[0].headers.baggage]).toEqual([
    'Bearer mine',
    undefined,
  ])
})

/** `value` with the next of `extras` added to each of its objects. */
function withExtras(value, extras, next = { at: 0 }) {
  if (Array.isArray(value)) return value.map((item) => withExtras(item, extras, next))
  if (value?.constructor !== Object) return value
  const entries = Object.entries(value).map(([key, item]) => [key, withExtras(item, extras, next)])
  return { ...Object.fromEntries(entries), ...extras[next.at++ % extras.length] }
}

test('unknown fields anywhere arrive unchanged, also beside a mask', async () => {
  let reply
  const { post, requests } = await startProxy(STRICT, () => reply)
  const value = fc.jsonValue({ maxDepth: 2 }).filter((json) => !/@/.test(JSON.stringify(json)))
  const extras = fc.array(
    fc.dictionary(fc.stringMatching(/^x_[a-z]{1,6}$/), value, { maxKeys: 2 }),
    { minLength: 1 },
  )
  const masked = (json) => JSON.parse(JSON.stringify(json).replaceAll(ADDRESS, '[EMAIL]'))
  const property = fc.asyncProperty(extras, fc.constantFrom('kim', ADDRESS), async (more, who) => {
    const call = toolCall({ to: who })
    const deltas = [{ content: 'For ' }, { content: who }, { tool_calls: [{ index: 0, ...call }] }]
    const { body, events } = rawReply({ content: `For ${who}`, tool_calls: [call] }, deltas)
    reply = { body: withExtras(body, more), events: withExtras(events, more) }
    const request = withExtras(
      { model: 'm', messages: [user([{ type: 'text', text: who }])] },
      more,
    )
    expect(await (await post(request)).json()).toEqual(masked(reply.body))
    expect(requests.at(-1).body).toEqual(masked(request))
    expect(fromSse(await (await post({ ...request, stream: true })).text())).toEqual(
      masked(reply.events),
    )
  })
  await fc.assert(property, { seed: 19, numRuns: 60 })
})

test('a long number outlives an edit of the request', async () => {
  const { post, requests } = await startProxy(STRICT, () => rawReply({ content: 'Hi.' }))
  await post(
    `{"seed":12345678901234567891,"guardrails":{},"messages":[${JSON.stringify(user(ADDRESS))}]}`,
  )
  expect(requests[0].text).toBe(
    '{"seed":12345678901234567891,"messages":[{"role":"user","content":"[EMAIL]"}]}',
  )
})

test('so does whatever stands beside it', async () => {
  const { post, requests } = await startProxy(STRICT, () => rawReply({ content: 'Hi.' }))
  const long = JSON.stringify(`"${LONG}\\`)
  const more = `"more":{${long}:[${long},-12345678901234567892,null,1e+21],"__proto__":{"a":${long}}}`
  const toBody = (text) => `{${more},"messages":[${JSON.stringify(user(LONG + text))}]}`
  await post(toBody(ADDRESS).replace(`${long}:`, `${long} :`))
  expect(requests[0].text).toBe(toBody('[EMAIL]'))
})

describe.each([
  ['whole', (chat, body) => chat.create(body)],
  ['streamed', (chat, body) => chat.stream(body).finalChatCompletion()],
])('with an upstream, %s', (kind, ask) => {
  async function run(reply, fields, rails = STRICT) {
    const proxy = await startProxy(rails, () => reply)
    const request = saying('hi', { model: 'm', ...fields })
    const raw = await (await proxy.post({ ...request, stream: kind === 'streamed' })).text()
    expect(raw).not.toMatch(RAW)
    return { raw, ...(await ask(chatOf(proxy), request)) }
  }

  test('reasoning is masked and passed on, but signed reasoning is left out, never edited', async () => {
    const thought = `Ask ${ADDRESS}`
    const detail = { type: 'reasoning.text', text: thought, signature: 'c2ln' }
    const message = { reasoning: thought, reasoning_details: [detail], content: 'Hi.' }
    const deltas = [
      ...inPieces('reasoning', thought).map((piece) => ({
        ...piece,
        reasoning_details: [{ type: detail.type, text: piece.reasoning }],
      })),
      { reasoning_details: [{ ...detail, text: '' }] },
      { content: 'Hi.' },
    ]
    const { raw, choices } = await run(rawReply(message, deltas))
    expect([
      choices[0].message.content,
      /\[EMAIL\]/.test(raw),
      /c2ln|reasoning\.text/.test(raw),
    ]).toEqual(['Hi.', true, false])
  })

  test('every choice is checked, and log probabilities go with a rewrite', async () => {
    const reply = rawReply({ content: 'Fine.' })
    const logprobs = { content: [{ token: ADDRESS, logprob: 0, bytes: [], top_logprobs: [] }] }
    const message = { role: 'assistant', content: ADDRESS }
    const second = { index: 1, logprobs, finish_reason: 'stop' }
    reply.body.choices.push({ ...second, message })
    reply.events.push({ ...reply.events[0], choices: [{ ...second, delta: message }] })
    const { choices } = await run(reply, { n: 2, logprobs: true })
    expect(choices.map(({ message }) => message.content)).toEqual(['Fine.', '[EMAIL]'])
  })

  test.each([
    ['a function_call', { function_call: { name: 'f', arguments: '{"q":"FORBIDDEN"}' } }],
    [
      'a custom tool',
      {
        tool_calls: [
          { index: 0, id: 'c', type: 'custom', custom: { name: 'f', input: 'FORBIDDEN' } },
        ],
      },
    ],
    [
      'arguments as an object',
      {
        tool_calls: [{ index: 0, id: 'c', function: { name: 'f', arguments: { q: 'FORBIDDEN' } } }],
      },
    ],
    ['reasoning', { reasoning_content: 'FORBIDDEN' }],
    ['a refusal', { refusal: 'FORBIDDEN' }],
  ])('%s can be blocked', async (_, message) => {
    expect((await run(rawReply(message))).choices).toMatchObject([
      { message: { content: REFUSAL }, finish_reason: 'content_filter' },
    ])
  })

  test('a block in a citation costs that citation alone', async () => {
    const citations = ['https://example.com/FORBIDDEN', 'https://example.com/fine']
    const reply = await run(rawReply({ content: 'See.' }, undefined, {}, { citations }))
    expect([reply.choices[0].message.content, reply.citations]).toEqual([
      'See.',
      ['', citations[1]],
    ])
  })

  test("a provider's error arrives as it came, and is the span's", async () => {
    const sdk = startSdk()
    const error = { message: 'Slow down', code: 'rate_limit_exceeded' }
    const proxy = await startProxy(STRICT, () => ({ status: 429, body: { error } }))
    await expect(ask(chatOf(proxy), saying('hi'))).rejects.toMatchObject({ status: 429, error })
    expect(sdk.span('guardrails.request').attributes).toMatchObject({
      'guardrails.status': 'error',
      'guardrails.provider.code': error.code,
    })
  })

  test("the spans are the engine's, with the model, its tokens and the provider's verdict", async () => {
    const sdk = startSdk()
    const reply = rawReply(
      { content: 'Hi.' },
      undefined,
      { finish_reason: 'content_filter' },
      { usage: USAGE },
    )
    await ask(
      chatOf(await startProxy({ input: [words()] }, () => reply)),
      saying('hi', { model: 'm' }),
    )
    expect(sdk.verdicts()).toEqual(['input words allow', 'output content_filter block!'])
    expect(sdk.span('chat m').attributes).toMatchObject({
      'gen_ai.usage.input_tokens': 7,
      'gen_ai.response.id': 'reply',
    })
  })
})

test.each([
  ...OPENAI_PATHS,
  [
    'a proxy',
    async (rails, script) => {
      const chat = chatOf(await startProxy(rails, script))
      return {
        ask: async (messages) =>
          (await chat.stream({ messages }).finalChatCompletion()).choices[0].message,
      }
    },
  ],
])('through %s, citations point at the same words after a mask', async (_, start) => {
  const content = `${ADDRESS} wrote this, ${LONG}and somebody@example.org that.`
  const cite = (word) => ({
    type: 'url_citation',
    url_citation: {
      url: 'https://example.com',
      start_index: content.indexOf(word),
      end_index: content.indexOf(word) + word.length,
    },
  })
  const annotations = ['wrote this', 'somebody@example.org', 'that'].map(cite)
  const { ask } = await start({ output: [pii()] }, () =>
    rawReply({ content, annotations }, [...inPieces('content', content), { annotations }]),
  )
  const reply = await ask([user('hi')])
  expect(
    reply.annotations.map(({ url_citation: at }) =>
      reply.content.slice(at.start_index, at.end_index),
    ),
  ).toEqual(['wrote this', '[EMAIL]', 'that'])
})

test('a block in mid-stream follows the text that had passed, and cancels the provider', async () => {
  const { events } = rawReply({}, inPieces('content', `${LONG}FORBIDDEN ${LONG}`))
  const proxy = await startProxy({ output: [words()] }, () => ({
    events: events.slice(0, -1),
    hang: true,
  }))
  const { choices } = await chatOf(proxy).stream(saying('hi')).finalChatCompletion()
  expect(choices[0].message.content).toMatch(/^(word )+\n\nSorry/)
  await vi.waitFor(() => expect(proxy.requests[0].cancelled).toBe(true))
})

test('a stream that is cut short is an error, and held text does not leave', async () => {
  const { events } = rawReply({ content: 'FORBID' })
  const { post } = await startProxy(STRICT, () => ({ events: events.slice(0, -1) }))
  const text = await (await post(saying('hi', { stream: true }))).text()
  expect([text.includes('FORB'), fromSse(text).at(-1).error.message]).toEqual([
    false,
    expect.stringMatching(/ended before/),
  ])
})

test.each([
  [400, /audio output/, { modalities: ['audio'] }],
  [422, /"Messages"/, { Messages: [user('FORBIDDEN')] }],
  [422, /"Content"/, { messages: [{ ...user('hi'), Content: 'FORBIDDEN' }] }],
  [422, /messages\[0\]\.content/, saying({ text: 'FORBIDDEN' })],
])('%i %s', async (status, message, fields) => {
  const { post, requests } = await startProxy(STRICT, () => ({}))
  const response = await post(saying('hi', fields))
  expect([response.status, (await response.json()).error.message, requests]).toEqual([
    status,
    expect.stringMatching(message),
    [],
  ])
})

test.each([
  ['no JSON', { body: '<p>FORBIDDEN' }, 502],
  ['a redirect', { status: 307, headers: { location: 'http://127.0.0.1:1/' }, body: '' }, 502],
  [
    'compressed',
    {
      body: gzipSync(JSON.stringify(rawReply({ content: ADDRESS }).body)),
      headers: { 'content-encoding': 'gzip' },
    },
    200,
  ],
])('a reply that is %s does not pass unchecked', async (_, reply, status) => {
  const response = await (await startProxy(STRICT, () => reply)).post(saying('hi'))
  expect([response.status, RAW.test(await response.text())]).toEqual([status, false])
})

describe('with a model', () => {
  const top = {
    system_fingerprint: 'fp_1',
    moderation: { input: { results: [{ flagged: false, categories: {} }] } },
  }
  const filters = { content_filter_results: { hate: { filtered: false, severity: 'safe' } } }
  const fields = {
    executed_tools: [{ type: 'search', output: 'Sunny' }],
    audio: { id: '', data: '' },
  }

  test("a reply keeps the provider's other fields", async () => {
    const content = [
      { type: 'text', text: 'Hi.' },
      { type: 'reference', text: null },
    ]
    const { chat } = await startServer({
      script: () => rawReply({ content, ...fields }, undefined, filters, top),
    })
    expect(await chat.create(saying('hi'))).toMatchObject({
      ...top,
      choices: [{ ...filters, message: { content, ...fields } }],
    })
  })

  test('so does a stream, with the usage where the provider put it', async () => {
    const reply = rawReply({ content: 'Hi.', ...fields }, undefined, filters, top)
    reply.events.at(-1).usage = USAGE
    const { chat } = await startServer({ script: () => reply })
    const chunks = await toArray(await chat.create(saying('hi', { stream: true })))
    expect([chunks[0], chunks.at(-2).choices[0].delta, chunks.at(-1)]).toMatchObject([
      top,
      fields,
      { usage: USAGE, choices: [filters] },
    ])
  })

  test('a stream has no chunk of usage unless the client asks for one', async () => {
    const { chat } = await startServer()
    const chunks = await toArray(await chat.create(saying('hi', { stream: true })))
    expect(chunks.filter(({ usage }) => usage)).toEqual([])
  })

  test("the code of a stream's error event reaches the client", async () => {
    const error = { message: ADDRESS, code: 'tool_use_failed' }
    const { chat } = await startServer({
      script: () => ({ events: [rawReply({}).events[0], { error }] }),
    })
    await expect(toArray(await chat.create(saying('hi', { stream: true })))).rejects.toMatchObject({
      code: error.code,
      message: expect.not.stringContaining(ADDRESS),
    })
  })
})
