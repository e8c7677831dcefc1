// Every load through every interface, at a usual size and at ten times that. Each run has a new engine, which remembers nothing.
// Further arguments choose the rows whose names have those words.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { AIMessage } from '@langchain/core/messages'
import { FakeListChatModel } from '@langchain/core/utils/testing'
import { Client, InMemoryTransport } from '@modelcontextprotocol/client'
import { Server } from '@modelcontextprotocol/server'
import { wrapLanguageModel } from 'ai'
import { createAgent, createMiddleware } from 'langchain'
import { createRails, piiRail, RailsInstrumentation, secretsRail, toolRail } from 'railtrace'
import * as aiSdk from 'railtrace/ai-sdk'
import { guardFetch } from 'railtrace/fetch'
import * as langchain from 'railtrace/langchain'
import { guardTransport } from 'railtrace/mcp'
import { createHandler } from 'railtrace/server'
import { makePdf, pdfPart } from '../support/pdf.mjs'
import { toAiSdk, toGemini, toMessages, toResponses } from '../traffic/formats.mjs'
import { LOADS } from './loads.mjs'
import { interleave, report, startTracing } from './measure.mjs'
import { REPLIES } from './replies.mjs'

startTracing()
new RailsInstrumentation()
const RAILS = {
  input: [piiRail({ restore: true }), secretsRail()],
  output: [piiRail({ mask: true }), secretsRail()],
  toolCall: [toolRail()],
  onAsk: () => true,
  // So that a value has the same token in every run, and a reply has to be made only once.
  maskKey: 'bench',
}
const makeRails = (more) => createRails({ ...RAILS, ...more })
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at))

/** Gives the reply to a request, which it makes at its first call. */
function toModel({ reply = () => ({ blocks: ['Done.'] }) }, format, encode = (made) => made) {
  let made
  return (request) => {
    if (made) return made
    const tokens = new Set(JSON.stringify(request).match(/\[EMAIL_\d+\]/g))
    return (made = encode(REPLIES[format]({ blocks: [], calls: [], ...reply([...tokens]) })))
  }
}

let answer
const upstream = createServer(async (request, response) => {
  const { type, chunks } = answer(await readText(request))
  response.setHeader('content-type', type)
  for (const chunk of chunks) response.write(chunk)
  response.end()
}).listen(0, '127.0.0.1')
await once(upstream, 'listening')
const url = `http://127.0.0.1:${upstream.address().port}/v1`

const onWire = (protocol, isGateway) => (load, stream) => {
  const { config, contents } = toGemini(load)
  const [path, request] = {
    chat: ['chat/completions', { ...load, stream }],
    responses: ['responses', { ...toResponses(load), stream }],
    messages: ['messages', { ...toMessages(load), stream }],
    gemini: [
      `models/m:${stream ? 'streamGenerateContent?alt=sse' : 'generateContent'}`,
      { contents, tools: config.tools },
    ],
  }[protocol]
  const toEvent = (data) =>
    `${data.type ? `event: ${data.type}\n` : ''}data: ${JSON.stringify(data)}\n\n`
  const model = toModel(load, load.format ?? protocol, ({ body, events }) => ({
    type: stream ? 'text/event-stream' : 'application/json',
    chunks: (stream ? events.map(toEvent) : [JSON.stringify(body)]).map((text) =>
      Buffer.from(text),
    ),
  }))
  async function provider(_, { body }) {
    const { type, chunks } = model(body)
    return new Response(ReadableStream.from(chunks), { headers: { 'content-type': type } })
  }
  const init = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ model: 'm', ...request }),
  }
  return async () => {
    answer = model
    const response = await (isGateway
      ? createHandler(makeRails(), { upstream: { url } })(new Request(`${url}/${path}`, init))
      : guardFetch(makeRails(), { fetch: provider })(`${url}/${path}`, init))
    const text = await response.text()
    assert.ok(
      response.ok && !/"(?:guardrails|error)":\{(?!"status":"(?:passed|modified))/.test(text),
      text.slice(-300),
    )
  }
}

const onEngine = (load, streams) => {
  const model = toModel(load, 'engine')
  const own = {
    name: 'm',
    generate: async ({ messages }) => model(messages).body,
    stream: ({ messages }) => ReadableStream.from(model(messages).events),
  }
  const request = { messages: load.messages, params: { tools: load.tools } }
  return async () => {
    let result = streams ? undefined : await makeRails({ model: own }).generate(request)
    if (streams)
      for await (const event of makeRails({ model: own }).stream(request)) result = event.result
    assert.notEqual(result.status, 'blocked')
  }
}

const onAiSdk = (load, streams) => {
  const model = toModel(load, 'aiSdk')
  const own = {
    specificationVersion: 'v4',
    provider: 'p',
    modelId: 'm',
    doGenerate: async ({ prompt }) => model(prompt).body,
    doStream: async ({ prompt }) => ({ stream: ReadableStream.from(model(prompt).events) }),
  }
  const request = {
    prompt: toAiSdk(load.messages).map(({ role, content }) => ({
      role,
      content: content.map ? content : [{ type: 'text', text: content }],
    })),
    tools: load.tools?.map(({ function: { parameters, ...named } }) => ({
      type: 'function',
      ...named,
      inputSchema: parameters,
    })),
  }
  return async () => {
    const guarded = wrapLanguageModel({
      model: own,
      middleware: aiSdk.railsMiddleware(makeRails()),
    })
    let last = streams ? undefined : await guarded.doGenerate(request)
    if (streams) for await (const part of (await guarded.doStream(request)).stream) last = part
    assert.equal(last.finishReason.unified, 'stop')
  }
}

/** LangChain's own time is in this figure. Its middleware checks a reply whole, so there is no streamed row. */
const onLangChain = (load) => {
  const model = toModel(load, 'engine')
  const answering = createMiddleware({
    name: 'answering',
    wrapModelCall({ messages }) {
      const { content, tool_calls } = model(messages.map(({ content }) => content)).body.message
      return new AIMessage({
        content,
        tool_calls: tool_calls.map(({ id, function: call }) => ({
          id,
          name: call.name,
          args: JSON.parse(call.arguments),
        })),
      })
    },
  })
  const oneStep = createMiddleware({
    name: 'one-step',
    afterModel: { canJumpTo: ['end'], hook: () => ({ jumpTo: 'end' }) },
  })
  return () =>
    createAgent({
      model: new FakeListChatModel({ responses: [''] }),
      middleware: [oneStep, langchain.railsMiddleware(makeRails()), answering],
    }).invoke({ messages: structuredClone(load.messages) })
}

const onMcp = (method, result, ask) => async () => {
  const [near, far] = InMemoryTransport.createLinkedPair()
  const server = new Server({ name: 'bench', version: '1' }, { capabilities: { tools: {} } })
  server.setRequestHandler(method, () => result)
  await server.connect(far)
  const client = new Client({ name: 'bench', version: '1' })
  await client.connect(guardTransport(near, makeRails()))
  await ask(client)
}

const line = (at) => `Order ${at} is for buyer${at}@example.com, and leaves on Tuesday.`
const INTERFACES = [
  ...['chat', 'responses', 'messages', 'gemini'].flatMap((protocol) => [
    [`guardFetch ${protocol}`, onWire(protocol, false)],
    [`gateway ${protocol}`, onWire(protocol, true)],
  ]),
  ['engine', onEngine],
  ['AI SDK', onAiSdk],
]
const ROWS = [
  ...Object.entries(LOADS).flatMap(([name, [size, make]]) => [
    ...INTERFACES.flatMap(([through, connect]) =>
      [false, true].map((streams) => [
        `${name}, ${through} ${streams ? 'streamed' : 'whole'}`,
        size,
        (count) => connect(make(count), streams),
      ]),
    ),
    [`${name}, LangChain`, size, (count) => onLangChain(make(count))],
  ]),
  ...[
    ['choices', 'choices', false],
    ['choices', 'choices', true],
    ['cited and masked deltas', 'citedDeltas', true],
  ].map(([name, format, streams]) => [
    `${name}, guardFetch chat ${streams ? 'streamed' : 'whole'}`,
    200,
    (size) => {
      const reply = () => ({ blocks: times(size, line) })
      return onWire('chat')(
        { messages: [{ role: 'user', content: line(0) }], format, reply },
        streams,
      )
    },
  ]),
  ['texts, checkTexts', 200, (size) => () => makeRails().checkTexts(times(size, line))],
  [
    'tool results, check',
    300,
    (size) => () => makeRails().check({ messages: LOADS['tool results'][1](size).messages }),
  ],
  [
    'queued calls, engine',
    256,
    (size) => () => {
      const rails = makeRails({ queue: { concurrency: 8, maxWaiting: Infinity } })
      return Promise.all(
        times(size, (at) => rails.check({ messages: [{ role: 'user', content: line(at) }] })),
      )
    },
  ],
  [
    'blocks of a result, MCP',
    200,
    (size) =>
      onMcp(
        'tools/call',
        { content: times(size, (at) => ({ type: 'text', text: line(at) })) },
        (client) => client.callTool({ name: 'find' }),
      ),
  ],
  [
    'tool definitions, MCP',
    100,
    (size) =>
      onMcp(
        'tools/list',
        {
          tools: times(size, (at) => ({
            name: `tool${at}`,
            description: line(at),
            inputSchema: { type: 'object' },
          })),
        },
        (client) => client.listTools(),
      ),
  ],
  [
    'pages of a PDF, check',
    50,
    (size) => () =>
      makeRails().check({
        messages: [{ role: 'user', content: [pdfPart(makePdf(times(size, line)))] }],
      }),
  ],
]

console.log('Ten times the work')
for (const [name, size, job] of ROWS) {
  if (!process.argv.slice(2).every((word) => name.includes(word))) continue
  const run = job(size)
  // Ten small runs against one large: both then meet as many collections of the young heap.
  const tenSmall = async () => {
    for (let count = 0; count < 10; count++) await run()
  }
  const [small, large] = await interleave(
    { tenSmall, large: job(size * 10) },
    { rounds: Number(process.env.ROUNDS ?? 3), warmUp: 1 },
  )
  report(
    `${size} ${name}`,
    `${(small.ms / 10).toFixed(1)} to ${large.ms.toFixed(0)} ms`,
    large.ratio * 10,
    { atMost: 12 },
  )
}
upstream.close().closeAllConnections()
