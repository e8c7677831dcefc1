import fc from 'fast-check'
import { allow, createRails } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { describe, expect, test } from 'vitest'
import { ADDRESS, everyType, LONG, RAW, REFUSAL, user } from '../support/fixtures.ts'
import { fromSse, posting, toSse } from '../support/wire.ts'
import { anthropicOn, OFFICIAL, openaiOn } from './clients.ts'
import { startGuarded, strict } from './guarded.ts'
import { inAnyProtocol, messagesReply, responsesReply } from './replies.ts'

const hello = inAnyProtocol(() => ({ text: 'Hello.' }))
const text = (text, type = 'text') => ({ type, text })
const result = (content) => user([{ type: 'tool_result', tool_use_id: 'call_1', content }])
const document = (data) => ({
  type: 'document',
  source: { type: 'text', media_type: 'text/plain', data },
})

describe.each([
  ['/responses', (said) => ({ input: said })],
  ['/responses', (said) => ({ input: [user([text(said, 'input_text')])] })],
  [
    '/responses',
    (said) => ({ input: [{ type: 'function_call_output', call_id: 'c', output: said }] }),
  ],
  [
    '/responses',
    (said) => ({
      input: [
        { type: 'custom_tool_call_output', call_id: 'c', output: [text(said, 'input_text')] },
      ],
    }),
  ],
  [
    '/responses',
    (said) => ({
      input: [{ type: 'shell_call_output', call_id: 'c', output: [{ stdout: said, stderr: '' }] }],
    }),
  ],
  ['/responses', (said) => ({ input: [{ type: 'note_of_tomorrow', body: said }] })],
  ['/responses', (said) => ({ prompt: { id: 'p', variables: { a: 'plain', b: said } } })],
  ['/responses', (said) => ({ prompt: { id: 'p', variables: { a: text(said, 'input_text') } } })],
  ['/responses/input_tokens', (said) => ({ input: said })],
  ['/messages', (said) => ({ system: 'Help.', messages: [result(said)] })],
  ['/messages', (said) => ({ messages: [result([text('one'), document(said)])] })],
  [
    '/messages',
    (said) => ({
      messages: [
        user([...result('ok').content, { ...text(said), cache_control: { type: 'ephemeral' } }]),
      ],
    }),
  ],
  ['/messages', (said) => ({ messages: [user([document(said)])] })],
  [
    '/messages',
    (said) => ({
      messages: [user([{ type: 'search_result', title: 't', source: 's', content: [text(said)] }])],
    }),
  ],
  ['/messages/count_tokens?beta=true', (said) => ({ messages: [user(said)] })],
  ['/embeddings', (said) => ({ input: ['plain', said] })],
  ['/deployments/d/chat/completions?api-version=1', (said) => ({ messages: [user(said)] })],
])('text in request %# to %s', (path, make) => {
  test('is masked in its place, or blocked before the provider', async () => {
    const { post, requests } = await startGuarded(hello)
    await post(path, make(`Ask ${ADDRESS}`))
    const refused = await post(path, make('FORBIDDEN'))
    expect(requests.map(({ body }) => body)).toEqual([make('Ask [EMAIL]')])
    expect([refused.status, await refused.text()]).toEqual([
      /tokens|embed/.test(path) ? 400 : 200,
      expect.stringContaining(REFUSAL),
    ])
  })
})

describe.each([false, true])('with stream: %s', (stream) => {
  async function respond(reply, body) {
    const guarded = await startGuarded(() => responsesReply(reply))
    const client = openaiOn(guarded).responses
    const raw = await (await guarded.post('/responses', { input: 'hi', stream, ...body })).text()
    expect(raw).not.toMatch(RAW)
    const request = { input: 'hi', ...body }
    return {
      raw,
      ...(await (stream ? client.stream(request).finalResponse() : client.parse(request))),
    }
  }
  async function message(reply) {
    const guarded = await startGuarded(() => messagesReply(reply))
    const body = { model: 'fake', max_tokens: 9, messages: [user('hi')] }
    const raw = await (await guarded.post('/messages', { ...body, stream })).text()
    expect(raw).not.toMatch(RAW)
    const client = anthropicOn(guarded).messages
    return { raw, ...(await (stream ? client.stream(body).finalMessage() : client.create(body))) }
  }

  test('Responses: a mask is in every copy, and offsets follow it', async () => {
    const said = `${ADDRESS} wrote this.`
    const cite = {
      type: 'url_citation',
      url: 'https://example.com',
      title: `By ${ADDRESS}`,
      start_index: 16,
      end_index: 21,
    }
    const before = [
      {
        type: 'reasoning',
        id: 'rs_1',
        encrypted_content: 'c2VhbGVk',
        summary: [text(`Of ${ADDRESS}`, 'summary_text')],
      },
      { type: 'web_search_call', id: 'ws_1', action: { type: 'search', query: ADDRESS } },
      { type: 'custom_tool_call', id: 'ct_1', call_id: 'c2', name: 'note', input: `To ${ADDRESS}` },
    ]
    const part = { annotations: [cite], logprobs: [{ token: ADDRESS }] }
    const { output, raw } = await respond({ text: said, input: { q: ADDRESS }, before, part })
    expect(output).toMatchObject([
      { encrypted_content: 'c2VhbGVk', summary: [{ text: 'Of [EMAIL]' }] },
      { action: { query: '[EMAIL]' } },
      { input: 'To [EMAIL]' },
      {
        content: [
          {
            text: '[EMAIL] wrote this.',
            annotations: [{ title: 'By [EMAIL]', start_index: 8, end_index: 13 }],
          },
        ],
      },
      { arguments: '{"q":"[EMAIL]"}' },
    ])
    const deltas = fromSse(raw)
      .map(({ delta }) => delta ?? '')
      .join('')
    expect(deltas).toBe(stream ? 'Of [EMAIL]To [EMAIL][EMAIL] wrote this.{"q":"[EMAIL]"}' : '')
  })

  test.each([
    { type: 'shell_call', id: 's', call_id: 'c', action: { commands: ['echo FORBIDDEN'] } },
    {
      type: 'apply_patch_call',
      id: 'p',
      call_id: 'c',
      operation: { type: 'create_file', path: 'a', diff: '+FORBIDDEN' },
    },
  ])('Responses: a $type is blocked', async (item) => {
    expect((await respond({ before: [item] })).output).toMatchObject([
      { content: [{ text: REFUSAL }] },
    ])
  })

  test('Responses: the refusal of a request for JSON parses to nothing', async () => {
    const format = { type: 'json_schema', name: 'any', schema: {} }
    expect(await respond({ text: 'FORBIDDEN' }, { text: { format } })).toMatchObject({
      status: 'incomplete',
      output_parsed: null,
    })
  })

  test('Messages: thinking is kept or left out, never edited, and quotes are masked', async () => {
    const thinking = (thinking) => ({ type: 'thinking', thinking, signature: 'c2ln' })
    const search = [
      { type: 'server_tool_use', id: 's1', name: 'web_search', input: { query: ADDRESS } },
      {
        type: 'web_search_tool_result',
        tool_use_id: 's1',
        content: [{ type: 'web_search_result', title: ADDRESS, encrypted_content: 'ZW5j' }],
      },
    ]
    const part = {
      citations: [{ type: 'char_location', cited_text: `Mail ${ADDRESS}`, start_char_index: 4 }],
    }
    const { content } = await message({
      text: 'See.',
      before: [thinking(`${LONG}${ADDRESS}`), thinking(LONG), ...search],
      part,
    })
    expect(content).toMatchObject([
      thinking(LONG),
      { input: { query: '[EMAIL]' } },
      { content: [{ title: '[EMAIL]', encrypted_content: 'ZW5j' }] },
      { text: 'See.', citations: [{ cited_text: 'Mail [EMAIL]', start_char_index: 4 }] },
    ])
  })

  test('Messages: no piece of a blocked tool call leaves', async () => {
    const { raw, stop_reason } = await message({ text: LONG, input: { q: 'FORBIDDEN' } })
    expect([stop_reason, /tool_use|input_json/.test(raw)]).toEqual(['refusal', false])
  })
})

test('a copy that differs from its deltas is checked for itself', async () => {
  const reply = responsesReply({ text: 'Fine.', input: { q: 'fine' } })
  reply.events.at(-1).response = responsesReply({ text: ADDRESS, input: { q: ADDRESS } }).body
  const { post } = await startGuarded(() => reply)
  const last = fromSse(await (await post('/responses', { input: 'hi', stream: true })).text()).at(
    -1,
  )
  expect(last.response.output).toMatchObject([
    { content: [{ text: '[EMAIL]' }] },
    { arguments: '{"q":"[EMAIL]"}' },
  ])
})

test("a refusal's ID as previous_response_id stands for the turn before it", async () => {
  const guarded = await startGuarded(hello)
  const { responses } = openaiOn(guarded)
  for (const previous_response_id of ['resp_0', undefined]) {
    const { id } = await responses.create({ input: 'FORBIDDEN', previous_response_id })
    await responses.create({ input: 'hi', previous_response_id: id })
    expect(guarded.requests.at(-1).body).toEqual({ input: 'hi', previous_response_id })
  }
})

test('a stored response gets the output rails, whole and streamed', async () => {
  const { body, events } = responsesReply({ text: ADDRESS })
  const guarded = await startGuarded((_, { url }) =>
    url.includes('stream') ? { events } : { body },
  )
  const { responses } = openaiOn(guarded)
  expect((await responses.retrieve('resp_1')).output_text).toBe('[EMAIL]')
  expect(
    (await responses.stream({ response_id: 'resp_1' }).finalResponse()).output[0].content[0].text,
  ).toBe('[EMAIL]')
})

/** A `fetch` that answers as `script` would, with a stream's bytes in pieces of these sizes. */
const inPieces = (script, sizes, lineEnd) => async (url, init) => {
  const request = JSON.parse(init.body)
  const { body, events } = script(request, { url: String(url) })
  if (!request.stream) return Response.json(body)
  const bytes = Buffer.from(toSse(events).replaceAll('\n', lineEnd))
  const pieces = []
  for (let at = 0; at < bytes.length; at += pieces.at(-1).length)
    pieces.push(bytes.subarray(at, at + sizes[pieces.length % sizes.length]))
  return new Response(ReadableStream.from(pieces), {
    headers: { 'content-type': 'text/event-stream' },
  })
}
const said = fc
  .array(
    fc.oneof(
      {
        arbitrary: fc.constantFrom('word ', 'слово ', '😀', '今天', '"', '\n', ` ${ADDRESS} `),
        weight: 80,
      },
      fc.constant(' FORBIDDEN '),
    ),
    { minLength: 1, maxLength: 90, size: 'max' },
  )
  .map((parts) => parts.join(''))
const cutting = [
  said,
  fc.array(fc.integer({ min: 1, max: 600 }), { minLength: 4 }),
  fc.constantFrom('\n', '\r\n', '\r'),
]
const AT = { url: 'http://127.0.0.1/v1', origin: 'http://127.0.0.1' }

test.each(OFFICIAL.slice(0, 3))(
  "%s: a stream cut at any bytes has the whole reply's verdict and text",
  async (_, client) => {
    const property = fc.asyncProperty(...cutting, async (text, sizes, lineEnd) => {
      const results = []
      const fetch = guardFetch(createRails(strict()), {
        fetch: inPieces(
          inAnyProtocol(() => ({ text })),
          sizes,
          lineEnd,
        ),
        onResult: ({ status, content }) => results.push({ status, content }),
      })
      const whole = await client({ ...AT, fetch }, false)([user('hi')])
      const streamed = await client({ ...AT, fetch }, true)([user('hi')])
      expect(results[1]).toEqual(results[0])
      expect(streamed).not.toMatch(RAW)
      expect(whole === REFUSAL ? streamed.slice(-REFUSAL.length) : streamed).toBe(whole)
    })
    await fc.assert(property, { seed: 20, numRuns: 30 })
  },
)

test.each(['/chat/completions', '/responses', '/messages'])(
  '%s: rails that allow everything change no byte',
  async (path) => {
    const rails = createRails(everyType({ name: 'lenient', rewrites: true, check: () => allow() }))
    const property = fc.asyncProperty(...cutting, async (text, sizes, lineEnd) => {
      const reply = inAnyProtocol(() => ({ text, input: { q: text } }))({}, { url: path })
      const send = inPieces(() => reply, sizes, lineEnd)
      const read = async (fetch) =>
        (await fetch(AT.url + path, posting({ messages: [], stream: true }))).text()
      expect(await read(guardFetch(rails, { fetch: send }))).toBe(await read(send))
    })
    await fc.assert(property, { seed: 20, numRuns: 20 })
  },
)
