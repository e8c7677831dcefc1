import { allow, createRails, piiRail, toolRail, withConversation } from 'railtrace'
import { guardTransport } from 'railtrace/mcp'
import { describe, expect, test, vi } from 'vitest'
import { ADDRESS, everyType, gate, pii, RAW, REFUSAL, words } from '../support/fixtures.ts'
import { makePdf } from '../support/pdf.mjs'
import { reportOn } from '../support/report.ts'
import { CONVERSATION, distinct, pairs, ROUND_TRIP, startSdk } from '../support/sdk.ts'
import { aTool, connect, MCP_PATHS, SET_UPS, saysText } from './mcp-paths.ts'

const BOTH = { toolCall: [pii(), words()], toolResult: [pii(), words()] }
const REFUSED = { isError: true, content: [{ type: 'text', text: REFUSAL }] }
const base64 = (text) => Buffer.from(text).toString('base64')
const answering = (answer) => ({ handlers: { 'tools/call': answer } })

/** Each place in which a result can have a text. */
const RESULTS = {
  text: saysText,
  'an error': (text) => saysText(text, { isError: true }),
  'structured content': (text) => ({ content: [], structuredContent: { rows: [{ id: text }] } }),
  'a resource': (text) => ({ content: [{ type: 'resource', resource: { uri: 'a://b', text } }] }),
  'a text blob': (text) => ({
    content: [
      { type: 'resource', resource: { uri: 'a://b', mimeType: 'text/plain', blob: base64(text) } },
    ],
  }),
  'a blob with a name alone': (text) => ({
    content: [{ type: 'resource', resource: { uri: 'file:///a.md', blob: base64(text) } }],
  }),
  'a PDF': (text) => ({
    content: [
      {
        type: 'resource',
        resource: { uri: 'a://b', mimeType: 'application/pdf', blob: base64(makePdf([text])) },
      },
    ],
  }),
  'a link': (text) => ({
    content: [{ type: 'resource_link', uri: 'a://b', name: 'b', description: text }],
  }),
  _meta: (text) => ({ content: [], _meta: { note: text } }),
}
const decoded = (result) =>
  JSON.stringify(result, (key, value) =>
    key === 'blob' ? Buffer.from(value, 'base64').toString() : value,
  )

describe.each(MCP_PATHS)('%s', (_, start, { side, link, line }) => {
  test('a call and its result are one round trip, with masks both ways', async () => {
    const sdk = startSdk()
    const onResult = vi.fn()
    const answer = Object.freeze(saysText(`Ask ${ADDRESS}`))
    const { ask, calls } = await start(BOTH, { ...answering(() => answer), options: { onResult } })
    const args = Object.freeze({ query: `Who is ${ADDRESS}?`, page: 2 })

    expect((await ask(args)).content).toEqual([{ type: 'text', text: 'Ask [EMAIL]' }])
    expect(calls[0].arguments).toEqual({ query: 'Who is [EMAIL]?', page: 2 })
    expect(answer.content[0].text).toBe(`Ask ${ADDRESS}`)
    expect(pairs(sdk.rails()).find((trip) => trip[0].startsWith('tool_call'))).toEqual([
      'tool_call pii transform',
      'tool_call words allow',
      'tool_result pii transform',
      'tool_result words allow',
    ])
    const { attributes } = sdk.spans.findLast(({ name }) => name === 'guardrails.request')
    expect(attributes).toMatchObject({
      'mcp.method.name': 'tools/call',
      'gen_ai.tool.name': 'search',
      'guardrails.status': 'modified',
      ...(line === 1 && link === 'over HTTP' && { 'mcp.session.id': expect.any(String) }),
    })
    expect(onResult.mock.lastCall[0].status).toBe('modified')
    expect(await sdk.everything()).not.toMatch(RAW)
  })

  test('a blocked call never reaches the tool, and the agent goes on', async () => {
    const { ask, calls } = await start(BOTH)
    expect(await ask({ query: 'FORBIDDEN' })).toMatchObject({
      ...REFUSED,
      _meta: { guardrails: { status: 'blocked', rail: 'words' } },
    })
    expect(calls).toEqual([])
    expect(await ask({})).toMatchObject(saysText('Done.'))
  })

  test('every place in a result is masked, or blocked', async () => {
    const { ask } = await start(
      BOTH,
      answering(({ name, arguments: { blocks } }) =>
        RESULTS[name](blocks ? 'It is FORBIDDEN' : `Ask ${ADDRESS}`),
      ),
    )
    for (const name of Object.keys(RESULTS)) {
      const masked = decoded(await ask({}, name))
      expect(masked, name).toContain('Ask [EMAIL]')
      expect(masked, name).not.toMatch(RAW)
      expect(await ask({ blocks: true }, name), name).toMatchObject(REFUSED)
    }
  })

  test("a protocol error's message is checked", async () => {
    const { ask } = await start(
      BOTH,
      answering(() => Promise.reject(new Error(`No ${ADDRESS}`))),
    )
    await expect(ask({})).rejects.toThrow('No [EMAIL]')
  })

  test('resources, prompts and instructions are checked', async () => {
    const say = (name) => (name.endsWith('bad') ? 'FORBIDDEN' : `Ask ${ADDRESS}`)
    const { client } = await start(BOTH, {
      instructions: `Write to ${ADDRESS}`,
      handlers: {
        'resources/read': ({ params: { uri } }) => ({ contents: [{ uri, text: say(uri) }] }),
        'prompts/get': ({ params }) => ({
          messages: [{ role: 'user', content: { type: 'text', text: say(params.name) } }],
        }),
      },
    })
    expect(client.getInstructions()).toBe('Write to [EMAIL]')
    expect((await client.readResource({ uri: 'a://good' })).contents[0].text).toBe('Ask [EMAIL]')
    expect((await client.getPrompt({ name: 'good' })).messages[0].content.text).toBe('Ask [EMAIL]')
    await expect(client.readResource({ uri: 'a://bad' })).rejects.toThrow(REFUSAL)
    await expect(client.getPrompt({ name: 'bad' })).rejects.toThrow(REFUSAL)
  })

  test('a blocked definition is left out, and its tool cannot be called until it passes', async () => {
    const sdk = startSdk()
    let hint = 'FORBIDDEN'
    const tools = () => [
      aTool('poisoned', 'Adds', { a: { description: hint } }),
      aTool('search', `By ${ADDRESS}`),
    ]
    const { client, ask, calls } = await start(BOTH, {
      handlers: { 'tools/list': () => ({ tools: tools() }) },
    })

    expect((await client.listTools()).tools).toEqual([aTool('search', 'By [EMAIL]')])
    expect(await ask({}, 'poisoned')).toMatchObject(REFUSED)
    expect(calls).toEqual([])
    hint = 'A number'
    expect((await client.listTools()).tools).toHaveLength(2)
    expect((await ask({}, 'poisoned')).isError).toBeUndefined()
    const report = await reportOn(sdk.spans)
    expect(report.roundTrips).toMatchObject({ blocked: 2, unpaired: 0 })
  })

  test('a monitor changes nothing, and a broken rail fails closed', async () => {
    const sdk = startSdk()
    const watched = await start(
      everyType(words({ mode: 'monitor' })),
      answering(() => saysText('FORBIDDEN')),
    )
    expect(await watched.ask({ a: 'FORBIDDEN' })).toMatchObject(saysText('FORBIDDEN'))
    expect(sdk.verdicts()).toEqual(
      expect.arrayContaining(['tool_call words block', 'tool_result words block']),
    )

    const broken = {
      name: 'broken',
      check: ({ toolCall }) => (toolCall ? Promise.reject(new Error()) : allow()),
    }
    for (const type of ['toolCall', 'toolResult'])
      expect(await (await start({ [type]: [broken] })).ask({})).toMatchObject({
        isError: true,
        _meta: { guardrails: { failed: true } },
      })
  })

  test('a cancelled call ends its span, and does not reach the tool', async () => {
    const sdk = startSdk()
    const [began, ends] = [gate(), gate()]
    const slow = {
      name: 'slow',
      check: () =>
        Promise.resolve(began.open())
          .then(() => ends.opened)
          .then(() => allow()),
    }
    const { ask, calls } = await start({ toolCall: [slow] })
    const stop = new AbortController()
    const asking = ask({}, 'search', { signal: stop.signal }).catch(() => 'stopped')
    await began.opened
    stop.abort()
    expect(await asking).toBe('stopped')
    // This test's `fetch` does not tell a server with no session that its client has gone.
    if (side === 'server' && line === 2 && link === 'over HTTP') return ends.open()
    await vi.waitFor(() =>
      expect(sdk.span('guardrails.request').attributes['guardrails.status']).toBe('cancelled'),
    )
    ends.open()
    expect(calls).toEqual([])
  })
})

describe.each(SET_UPS)('line $line, $link', (setUp) => {
  const sdkSpans = setUp.line === 2 ? { sdk: { openTelemetry: true } } : {}

  test('with trusted, both sides are one round trip of one conversation, which counts once', async () => {
    const sdk = startSdk()
    const { ask, calls } = await connect(setUp, {
      client: BOTH,
      server: BOTH,
      options: { trusted: true },
      ...sdkSpans,
    })
    sdk.spans.length = 0
    await withConversation('chat 42, 東京', () => ask({}))

    const ours = sdk.spans.filter(
      ({ attributes }) => attributes['mcp.method.name'] === 'tools/call',
    )
    const requests = ours.filter(({ name }) => name === 'guardrails.request')
    expect(requests).toHaveLength(2)
    expect(ours).toHaveLength(setUp.line === 2 ? 4 : 2)
    expect(distinct(requests, CONVERSATION)).toEqual(['chat 42, 東京'])
    expect(distinct(requests, ROUND_TRIP)).toHaveLength(1)
    expect(new Set(ours.map((span) => span.spanContext().traceId)).size).toBe(1)
    expect(calls[0]._meta.baggage).toContain(requests[0].attributes[ROUND_TRIP])
    const calling = sdk.spans.filter(
      ({ attributes }) => attributes[ROUND_TRIP] === requests[0].attributes[ROUND_TRIP],
    )
    expect((await reportOn(calling)).roundTrips).toMatchObject({ total: 1, passed: 1, unpaired: 0 })
  })

  test('by default, no ID leaves', async () => {
    startSdk()
    const { ask, calls, headers } = await connect(setUp, { client: BOTH, ...sdkSpans })
    await withConversation('chat-42', () => ask({}))
    expect(JSON.stringify([calls, headers])).not.toMatch(/chat-42|roundtrip/)
  })

  test("by default, a client's IDs are not taken", async () => {
    const sdk = startSdk()
    const { client } = await connect(setUp, { server: BOTH, ...sdkSpans })
    const baggage = `${CONVERSATION}=theirs,${ROUND_TRIP}=theirs`
    await client.callTool({ name: 'search', _meta: { baggage } })
    expect(JSON.stringify(sdk.rails().map(({ attributes }) => attributes))).not.toContain('theirs')
    expect(sdk.rails()).not.toEqual([])
  })

  test('masks in results are restored in later calls, also of calls that ran at once', async () => {
    const { ask, calls } = await connect(setUp, {
      client: {
        toolResult: [piiRail({ restore: true }), { name: 'waits', check: async () => allow() }],
      },
      ...answering(({ arguments: { who } }) => saysText(who ? `${who}@example.com` : 'Sent.')),
    })
    const found = await Promise.all(['pat', 'kim'].map((who) => ask({ who })))
    const to = found.map(({ content }) => content[0].text)
    expect(to.join()).toMatch(/^\[EMAIL_\d+\],\[EMAIL_\d+\]$/)
    await ask({ to })
    expect(calls.at(-1).arguments).toEqual({ to: [ADDRESS, 'kim@example.com'] })
    expect((await ask({ to: '[EMAIL_7]' })).isError).toBe(true)
  })

  test('toolRail sees no conversation, so it asks about each target that is not known', async () => {
    const onAsk = vi.fn(({ context }) => context.mayMail)
    const { ask } = await connect(setUp, {
      client: { toolCall: [toolRail({ known: ['*@example.com'] })], onAsk },
      options: { context: ({ params }) => ({ mayMail: params?.name === 'mail' }) },
    })
    expect((await ask({ to: ADDRESS })).isError).toBeUndefined()
    expect(onAsk).not.toHaveBeenCalled()
    expect(await ask({ to: 'eve@evil.example' })).toMatchObject(REFUSED)
    expect((await ask({ to: 'eve@evil.example' }, 'mail')).isError).toBeUndefined()
  })
})

test('a mask reaches the header that repeats an argument', async () => {
  const tools = [aTool('search', 'Searches', { who: { type: 'string', 'x-mcp-header': 'Who' } })]
  const { client, ask, calls, headers } = await connect(
    { line: 2, link: 'over HTTP' },
    { client: BOTH, handlers: { 'tools/list': () => ({ tools }) } },
  )
  await client.listTools()
  await ask({ who: ADDRESS })
  expect(calls[0].arguments).toEqual({ who: '[EMAIL]' })
  expect(headers.at(-1)['mcp-param-who']).toBe(`=?base64?${base64('[EMAIL]')}?=`)
})

describe('a server that breaks the protocol', () => {
  const CALL = { jsonrpc: '2.0', id: 7, method: 'tools/call', params: { name: 'search' } }

  async function receive(answer) {
    const events = []
    const far = { send: async () => answer(far) }
    const near = guardTransport(far, createRails(BOTH))
    near.onmessage = (message) => events.push(message)
    near.onclose = () => events.push('closed')
    await near.send(CALL)
    far.onclose()
    await vi.waitFor(() => expect(events.at(-1)).toBe('closed'))
    return events
  }
  const bad = (id) => ({ jsonrpc: '2.0', id, result: saysText('FORBIDDEN') })

  test.each([
    ['an ID as a string', (far) => far.onmessage(bad('7'))],
    ['two responses', (far) => [far.onmessage(bad(7)), far.onmessage(bad(7))]],
    ['a response to a later request', (far) => [far.onmessage(bad(8)), far.onmessage(bad(7))]],
  ])('gets no text through with %s, and its result comes before the close', async (_, answer) => {
    expect(await receive(answer)).toMatchObject([{ result: REFUSED }, 'closed'])
  })
})

test('a mistake in the arguments is named', () => {
  const [transport, rails] = [{ send() {} }, createRails({})]
  expect(() => guardTransport(rails, transport)).toThrow('expected an MCP transport')
  expect(() => guardTransport(transport, rails, { trust: true })).toThrow('trust')
})
