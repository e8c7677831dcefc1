import { generateText, streamText, wrapLanguageModel } from 'ai'
import { createRails } from 'railtrace'
import { railsMiddleware } from 'railtrace/ai-sdk'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { ADDRESS, pii, REFUSAL, toArray, words } from '../support/fixtures.ts'

const text = (text) => ({ type: 'text', text })
const ran = { toolCallId: 'c1', toolName: 'web_search', providerExecuted: true, dynamic: true }
const SEARCH = [
  { type: 'tool-call', ...ran, input: '{"q":"weather"}' },
  { type: 'tool-result', ...ran, result: 'Sunny' },
]

function toStream(part, index) {
  const id = part.toolCallId ?? `t${index}`
  const kind = { text: 'text', 'tool-call': 'tool-input' }[part.type]
  if (!kind) return [part]
  return [
    { ...(part.toolName && ran), type: `${kind}-start`, id },
    ...(part.text ?? part.input)
      .match(/.{1,3}/g)
      .map((delta) => ({ type: `${kind}-delta`, id, delta })),
    { type: `${kind}-end`, id },
    ...(part.toolName ? [part] : []),
  ]
}

function modelOf(content, rails) {
  const end = { finishReason: { unified: 'stop' }, usage: { inputTokens: {}, outputTokens: {} } }
  const model = {
    specificationVersion: 'v4',
    provider: 'fake',
    modelId: 'fake',
    supportedUrls: {},
    doGenerate: async () => ({ content, warnings: [], ...end }),
    doStream: async () => ({
      stream: ReadableStream.from([...content.flatMap(toStream), { type: 'finish', ...end }]),
    }),
  }
  return rails
    ? wrapLanguageModel({ model, middleware: railsMiddleware(createRails(rails)) })
    : model
}

test('a stream that no rail changes has the same parts in the same order', async () => {
  const content = [text('Let me search.'), ...SEARCH, text('It is sunny.')]
  const read = async (rails) =>
    toArray((await modelOf(content, rails).doStream({ prompt: [] })).stream)
  expect(await read({ output: [pii(), words()], toolCall: [words()] })).toEqual(await read())
})

describe.each([generateText, streamText])('%o', (run) => {
  const ask = (content) =>
    run({ model: modelOf(content, { output: [pii(), words()] }), prompt: 'hi' })

  test('a mask across two blocks leaves them two', async () => {
    const result = await ask([text('Ask pat@exam'), ...SEARCH, text('ple.com now')])
    expect((await result.content).map((part) => part.text ?? part.type)).toEqual([
      'Ask [EMAIL]',
      'tool-call',
      'tool-result',
      ' now',
    ])
  })

  test("what a provider's tool was given is masked too", async () => {
    const result = await ask([{ ...SEARCH[0], input: JSON.stringify({ q: ADDRESS }) }, SEARCH[1]])
    expect((await result.content)[0].input).toEqual({ q: '[EMAIL]' })
  })

  test('a word at the end of a block is found, and the block names the tool that had run', async () => {
    const result = await ask([text('This is FORBIDDEN'), ...SEARCH, text('It is sunny.')])
    expect([await result.text, (await result.providerMetadata).railtrace.executedTools]).toEqual([
      REFUSAL,
      [{ toolCallId: 'c1', toolName: 'web_search' }],
    ])
  })
})

describe('what the SDK does after the last model call is out of reach', () => {
  const rails = { toolCall: [words()], toolResult: [words()] }
  const asking = (input) =>
    modelOf([{ type: 'tool-call', toolCallId: 'c1', toolName: 'echo', input }], rails)
  const tools = {
    echo: { inputSchema: z.object({ q: z.string() }), execute: ({ q }) => q.toUpperCase() },
  }

  test("a tool's result in the last step", async () => {
    const model = asking('{"q":"forb"}')
    const echo = { ...tools.echo, execute: () => 'FORBIDDEN' }
    const { toolResults } = await generateText({ model, prompt: 'hi', tools: { echo } })
    expect(toolResults).toMatchObject([{ output: 'FORBIDDEN' }])
  })

  test('arguments that it repairs', async () => {
    const repairToolCall = async ({ toolCall }) => ({ ...toolCall, input: '{"q":"forbidden"}' })
    const { toolResults } = await generateText({
      model: asking('{}'),
      prompt: 'hi',
      tools,
      repairToolCall,
    })
    expect(toolResults).toMatchObject([{ output: 'FORBIDDEN' }])
  })
})
