import { AIMessage, ToolMessage } from '@langchain/core/messages'
import { RunnableBinding } from '@langchain/core/runnables'
import { SpanStatusCode } from '@opentelemetry/api'
import { createMiddleware, toolStrategy } from 'langchain'
import { createRails, piiRail, RailsBlockedError } from 'railtrace'
import { railsMiddleware } from 'railtrace/langchain'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import {
  ADDRESS,
  assistant,
  pii,
  RAW,
  REFUSAL,
  saying,
  toArray,
  toolCall,
  user,
  words,
} from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'
import { chatModel, startAgent } from './agent.ts'

const both = () => [pii({ scope: 'turn' }), words()]
const guarded = (options, agentOptions) =>
  startAgent(
    [
      railsMiddleware(
        createRails({ input: both(), output: both(), toolCall: both(), toolResult: both() }),
        options,
      ),
    ],
    agentOptions,
  )
const replyOf = ({ messages }) => messages.at(-1).content

test('blocked and masked input reach the model neither now nor on a later turn', async () => {
  const { agent, ask, on, requests, lastSent } = await guarded()
  expect(
    replyOf(await agent.invoke({ messages: [user('FORBIDDEN'), user('FORBIDDEN too')] }, on())),
  ).toBe(REFUSAL)
  expect(requests).toEqual([])
  const image = { type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } }
  await ask([{ type: 'text', text: `mail ${ADDRESS}` }, image, { type: 'hologram' }])
  expect(Object.keys(await ask('hello'))).toEqual(['messages'])
  expect(lastSent()).toMatch(/mail \[EMAIL\].*base64/)
  expect(JSON.stringify(requests)).not.toMatch(RAW)
})

test.each([
  ['say pat_@_example.com', '[EMAIL]', []],
  ['say FORB_IDDEN', REFUSAL, []],
  ['search pat_@_example.com', 'Done.', ['[EMAIL]']],
  ['search FORB_IDDEN', REFUSAL, []],
])('after "%s", no stream mode or checkpoint holds the raw reply', async (text, reply, ran) => {
  const { agent, on, searched, saved } = await startAgent([
    railsMiddleware(createRails({ output: both(), toolCall: both() })),
  ])
  const events = await toArray(
    await agent.stream(saying(text), { ...on(), streamMode: ['messages', 'updates', 'values'] }),
  )
  const streamed = events.filter(([mode]) => mode === 'messages').map(([, [message]]) => message)
  expect([streamed.at(-1).content, searched]).toEqual([reply, ran])
  expect(
    streamed
      .filter(({ type }) => type === 'ai')
      .map(({ content }) => content)
      .join(''),
  ).toBe(reply)
  expect(JSON.stringify(events) + saved()).not.toMatch(RAW)
})

test('a reply is replaced also when the same call rewrites the input, and under a binding', async () => {
  const model = (url) => new RunnableBinding({ bound: chatModel(url), config: { tags: ['mine'] } })
  const { agent, on, saved } = await guarded({}, { script: () => 'FORBIDDEN', model })
  const events = await toArray(
    await agent.stream(saying(ADDRESS), { ...on(), streamMode: 'messages' }),
  )
  expect(events.map(([message]) => message.content)).toEqual([REFUSAL])
  expect(saved()).not.toContain('FORBIDDEN')
})

describe.each([
  [`Mail ${ADDRESS}`, 'Mail [EMAIL]'],
  ['It is FORBIDDEN', REFUSAL],
  ['Hello.', 'Hello.'],
])('of the reply %s', (reply, checked) => {
  test('streamEvents v2 shows only checked text', async () => {
    const { agent, on } = await guarded({}, { script: () => reply })
    const events = await toArray(agent.streamEvents(saying('hi'), { ...on(), version: 'v2' }))
    const tokens = events.filter(({ event }) => event === 'on_chat_model_stream')
    expect(tokens.map(({ data }) => data.chunk.content).join('')).toBe(checked)
    expect(JSON.stringify(events)).not.toMatch(RAW)
  })

  test('streamEvents v3 shows only checked text', async () => {
    const { agent, on } = await guarded({}, { script: () => reply })
    const run = await agent.streamEvents(saying('hi'), { ...on(), version: 'v3' })
    const events = await toArray(run)
    expect(events.map(({ params }) => params.data?.delta?.text ?? '').join('')).toBe(checked)
    expect([RAW.test(JSON.stringify(events)), replyOf(await run.output)]).toEqual([false, checked])
  })
})

test('streamEvents v3 shows the text and the tool calls of one reply', async () => {
  const toolCalls = [toolCall({ q: 'a' }), { ...toolCall({ q: 'b' }), id: 'second' }]
  const replies = [{ content: 'One moment.', toolCalls }, 'Done.']
  const { agent, on } = await guarded({}, { script: () => replies.shift() })
  const events = await toArray(await agent.streamEvents(saying('hi'), { ...on(), version: 'v3' }))
  const finished = events.filter(({ params }) => params.data?.event === 'content-block-finish')
  expect(finished.map(({ params }) => params.data.content)).toMatchObject([
    { type: 'text', text: 'One moment.' },
    { type: 'tool_call', name: 'search', args: { q: 'a' } },
    { type: 'tool_call', name: 'search', args: { q: 'b' } },
    { type: 'text', text: 'Done.' },
  ])
})

test('with input rails alone, tokens stream as ever', async () => {
  const { agent, on } = await startAgent([railsMiddleware(createRails({ input: both() }))])
  const events = await toArray(
    await agent.stream(saying(ADDRESS), { ...on(), streamMode: 'messages' }),
  )
  expect(events.map(([message]) => message.content).filter(Boolean)).toEqual(['Done', '.'])
})

describe.each([
  ['stream', { streamMode: 'messages' }],
  ['streamEvents', { version: 'v2' }],
  ['streamEvents', { version: 'v3' }],
])('%s %j shows a refusal, and no call with the mask of a value', (method, mode) => {
  const retrieved = [
    new AIMessage({ content: '', tool_calls: [{ id: 'own', name: 'search', args: { q: 'a' } }] }),
    new ToolMessage(ADDRESS, 'own'),
  ]
  const retrieval = createMiddleware({
    name: 'retrieval',
    wrapModelCall: (request, handler) =>
      handler({ ...request, messages: [...request.messages, ...retrieved] }),
  })

  test.each([
    ["in a tool's result", ['owner'], []],
    ['that a later middleware added', [], [retrieval]],
  ])('%s', async (_, before, later) => {
    const queries = [...before, 'OVERWRITE [EMAIL_1]']
    const { agent, on, searched } = await startAgent(
      [railsMiddleware(createRails({ input: [piiRail()] })), ...later],
      {
        script: () => (queries.length > 0 ? { toolCalls: [toolCall({ q: queries.shift() })] } : ''),
        search: () => ADDRESS,
      },
    )
    const events = await toArray(await agent[method](saying('hi'), { ...on(), ...mode }))
    expect(searched).toEqual(before)
    expect(JSON.stringify(events)).toMatch(/edit only its other lines/)
    expect(JSON.stringify(events)).not.toContain('OVERWRITE')
  })
})

test('tokens stream beside a withheld value if the agent has no tools', async () => {
  const rails = createRails({ input: [piiRail()] })
  const { agent, on } = await startAgent([railsMiddleware(rails)], { tools: [] })
  const messages = [user(ADDRESS), assistant('Hello.'), user('Go on.')]
  const events = await toArray(
    await agent.stream({ messages }, { ...on(), streamMode: 'messages' }),
  )
  const said = events.filter(([{ type }]) => type === 'ai').map(([{ content }]) => content)
  expect(said.filter(Boolean)).toEqual(['Done', '.'])
})

test.each([
  [ADDRESS, '[EMAIL]'],
  ['FORBIDDEN', REFUSAL],
])('the tool result %s is saved and sent as %s', async (result, expected) => {
  const { ask, saved, lastSent } = await guarded({}, { search: () => result })
  await ask('search cats')
  expect(lastSent()).toContain(expected)
  expect(saved()).not.toMatch(RAW)
})

test('a tool result that the caller supplies is checked at the model call', async () => {
  const { agent, on, requests } = await guarded()
  const messages = [
    user('hi'),
    assistant('', [toolCall({})]),
    { role: 'tool', tool_call_id: 'call-1', content: 'FORBIDDEN' },
  ]
  expect([replyOf(await agent.invoke({ messages }, on())), requests]).toEqual([REFUSAL, []])
})

test('reasoning that a rail would rewrite is left out', async () => {
  const script = ({ messages }) => ({
    content: 'Hi.',
    extra: { reasoning_content: messages[0].content === 'a' ? ADDRESS : 'Easy.' },
  })
  const { ask, saved } = await guarded({}, { script })
  expect(replyOf(await ask('a'))).toBe('Hi.')
  expect((await ask('b', 't2')).messages.at(-1).additional_kwargs.reasoning_content).toBe('Easy.')
  expect(saved()).not.toMatch(RAW)
})

const contact = z.object({ contact: z.string() })

test.each([
  ['the provider', contact, (json) => json],
  [
    'a tool',
    toolStrategy(contact),
    (json, { tools }) => ({ toolCalls: [toolCall(json, 'call-1', tools.at(-1).function.name)] }),
  ],
])('a structured response from %s is masked or blocked', async (source, responseFormat, answer) => {
  const replies = ['fine', ADDRESS, 'FORBIDDEN']
  const script = (body) => answer(JSON.stringify({ contact: replies.shift() }), body)
  const { ask, saved, requests } = await guarded(
    {},
    { script, responseFormat, model: (url) => chatModel(url, 'gpt-4o') },
  )
  expect((await ask('hi', 't1')).structuredResponse).toEqual({ contact: 'fine' })
  expect((await ask('hi', 't2')).structuredResponse).toEqual({ contact: '[EMAIL]' })
  const blocked = await ask('hi', 't3')
  expect([blocked.structuredResponse, replyOf(blocked)]).toEqual([undefined, REFUSAL])
  expect('response_format' in requests[0].body).toBe(source === 'the provider')
  expect(saved()).not.toMatch(RAW)
})

test.each(['FORBIDDEN', 'say FORB_IDDEN', 'search FORB_IDDEN'])(
  'onBlock: throw raises a typed error for "%s", and the thread goes on',
  async (text) => {
    const sdk = startSdk()
    const rails = createRails({ input: [words()], output: [words()], toolCall: [words()] })
    const { ask, lastSent, searched } = await startAgent([
      railsMiddleware(rails, { onBlock: 'throw' }),
    ])
    const { cause } = await ask(text).catch((error) => error)
    expect(cause).toBeInstanceOf(RailsBlockedError)
    expect(cause).toMatchObject({ rail: 'words', failed: false, conversationId: 't1' })
    expect(sdk.span('guardrails.request').status.code).toBe(SpanStatusCode.UNSET)
    expect([replyOf(await ask('hello')), searched]).toEqual(['Done.', []])
    expect(lastSent()).not.toContain('FORBIDDEN')
  },
)

test('an abort ends the request as cancelled', async () => {
  const sdk = startSdk()
  const { agent, on, requests } = await guarded({}, { script: () => ({ hang: true }) })
  const controller = new AbortController()
  const run = agent.invoke(saying('hi'), { ...on(), signal: controller.signal })
  await vi.waitFor(() => expect(requests).toHaveLength(1))
  controller.abort()
  await expect(run).rejects.toThrow()
  await vi.waitFor(() =>
    expect(sdk.span('guardrails.request').attributes['guardrails.status']).toBe('cancelled'),
  )
})

test('bad arguments throw, naming the cause', () => {
  expect(() => railsMiddleware({})).toThrow(/createRails/)
  expect(() => railsMiddleware(createRails(), { legs: [] })).toThrow(/legs/)
})
