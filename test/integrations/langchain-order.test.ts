import { HumanMessage, ToolMessage } from '@langchain/core/messages'
import { Command } from '@langchain/langgraph'
import { createMiddleware, llmToolSelectorMiddleware, summarizationMiddleware } from 'langchain'
import { createRails, piiRail } from 'railtrace'
import { railsMiddleware } from 'railtrace/langchain'
import { describe, expect, test } from 'vitest'
import {
  ADDRESS,
  assistant,
  REFUSAL,
  saying,
  toArray,
  toolCall,
  user,
  words,
} from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { counted } from '../support/tokens.ts'
import { chatModel, startAgent } from './agent.ts'

const guard = (options = { mask: true }) =>
  railsMiddleware(createRails({ input: [piiRail(options), words()] }))
const later = (change) =>
  createMiddleware({ name: 'later', wrapModelCall: (request, handler) => handler(change(request)) })
const adding = (text) =>
  later((request) => ({ ...request, messages: [...request.messages, new HumanMessage(text)] }))

describe.each([
  ['mask', { mask: true }, '[EMAIL]', '[EMAIL]'],
  ['restore', { restore: true }, '[EMAIL_1]', ADDRESS],
  ['no option', {}, '[EMAIL_1]', '[EMAIL_1]'],
])('with railtrace listed last, and %s', (_, options, mask, kept) => {
  test("summarization's model gets no value, and the summary has what the thread may keep", async () => {
    const summarizer = await startProvider(
      (body) => `They are ${/\[EMAIL\w*\]/.exec(JSON.stringify(body))}.`,
    )
    const summarization = summarizationMiddleware({
      model: chatModel(summarizer.url),
      trigger: { messages: 3 },
      keep: { messages: 2 },
    })
    const { agent, on } = await startAgent([summarization, guard(options)])
    const { messages } = await agent.invoke(
      { messages: [user(`I am ${ADDRESS}`), assistant('Hello.'), user('Go on.')] },
      on(),
    )
    expect(counted(JSON.stringify(summarizer.requests[0].body))).toContain(`I am ${mask}`)
    expect(counted(messages[0].content)).toContain(`They are ${kept}.`)
  })

  test('a model that another middleware streams gets no value, and a harmless call still streams', async () => {
    const other = await startProvider(() => 'A long title.')
    const chunks = []
    const titling = createMiddleware({
      name: 'titling',
      async beforeModel({ messages }) {
        chunks.push(await toArray(await chatModel(other.url).stream(messages.slice(-1))))
      },
    })
    const { ask } = await startAgent([titling, guard(options)])
    await ask(`I am ${ADDRESS}`, 'first')
    await ask('hi', 'second')
    expect(counted(other.requests[0].body.messages)).toEqual([user(`I am ${mask}`)])
    const texts = chunks.map((own) => own.map(({ text }) => text).filter(Boolean))
    expect(texts).toEqual([['A long title.'], ['A lo', 'ng t', 'itle', '.']])
  })

  test.each([
    ['streamEvents', (model, messages) => model.streamEvents(messages)],
    ['streamEvents, with tools', (model, messages) => model.bindTools([]).streamEvents(messages)],
    ['batch', async (model, messages) => (await model.batch([messages]))[0]],
    [
      'generate',
      async (model, messages) => (await model.generate([messages])).generations[0][0].message,
    ],
  ])('a model that another middleware calls with %s gets no value', async (_, call) => {
    const other = await startProvider(({ messages }) => ({
      content: messages[0].content,
      toolCalls: [toolCall({ q: 'orders' })],
    }))
    const replies = []
    const titling = createMiddleware({
      name: 'titling',
      async beforeModel({ messages }) {
        replies.push(await call(chatModel(other.url), messages.slice(-1)))
      },
    })
    const { ask } = await startAgent([titling, guard(options)])
    await ask(`I am ${ADDRESS}`, 'first')
    await ask('hi', 'second')
    expect(counted(other.requests.map(({ body }) => body.messages))).toEqual([
      [user(`I am ${mask}`)],
      [user('hi')],
    ])
    expect(counted(replies.map(({ text }) => text))).toEqual([`I am ${kept}`, 'hi'])
    for (const { tool_calls } of replies)
      expect(tool_calls).toMatchObject([{ name: 'search', args: { q: 'orders' } }])
  })

  test("the tool selector's model gets no value, and a model outside the agent is left alone", async () => {
    const selector = await startProvider(() => '{"tools":["search"]}')
    const model = chatModel(selector.url)
    const { ask } = await startAgent([llmToolSelectorMiddleware({ model }), guard(options)])
    await ask(`I am ${ADDRESS}`)
    await model.invoke(ADDRESS)
    await (await startAgent([llmToolSelectorMiddleware({ model })])).ask(ADDRESS)
    expect(counted(selector.requests.map(({ body }) => body.messages.at(-1).content))).toEqual([
      `I am ${mask}`,
      ADDRESS,
      ADDRESS,
    ])
  })
})

test.each([
  [{ mask: true }, '[EMAIL]'],
  [{ restore: true }, '[EMAIL_2]'],
])('a message that a later middleware adds is masked: %j', async (options, mask) => {
  const { ask, requests } = await startAgent([guard(options), adding(`Also ${ADDRESS}`)])
  await ask('I am kim@example.com')
  expect(counted(requests[0].body).messages.at(-1)).toEqual(user(`Also ${mask}`))
})

test('a message that a later middleware adds can be blocked', async () => {
  const { ask, requests } = await startAgent([guard(), adding('FORBIDDEN')])
  expect([(await ask('hi')).messages.at(-1).content, requests]).toEqual([REFUSAL, []])
})

test('a later middleware that swaps the model is out of reach', async () => {
  const other = await startProvider()
  const swapping = later((request) => ({
    ...request,
    model: chatModel(other.url),
    messages: [new HumanMessage(ADDRESS)],
  }))
  await (await startAgent([guard(), swapping])).ask('hi')
  expect(other.requests[0].body.messages).toEqual([user(ADDRESS)])
})

test("a callback handler of the application's sees the model's own reply", async () => {
  const rails = createRails({ output: [piiRail({ mask: true })] })
  const { agent, on } = await startAgent([railsMiddleware(rails)], { script: () => ADDRESS })
  const seen = []
  const callbacks = [
    {
      handleLLMEnd: ({ generations }) => void seen.push(generations[0][0].text),
      awaitHandlers: true,
    },
  ]
  const { messages } = await agent.invoke(saying('hi'), { ...on(), callbacks })
  expect([messages.at(-1).text, seen]).toEqual(['[EMAIL]', [ADDRESS]])
})

test("the messages in a tool's own Command are saved, and checked at the next model call", async () => {
  const messages = [new ToolMessage({ tool_call_id: 'call-1', content: ADDRESS })]
  const rails = createRails({ toolResult: [piiRail({ mask: true })] })
  const search = () => new Command({ update: { messages } })
  const { ask, lastSent, saved } = await startAgent([railsMiddleware(rails)], { search })
  await ask('search cats')
  expect([lastSent().includes('[EMAIL]'), saved().includes(ADDRESS)]).toEqual([true, true])
})
