/** Each client as `ask(history, search)`, which runs a tool loop and gives the last text. */
import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import Anthropic from '@anthropic-ai/sdk'
import { GoogleGenAI } from '@google/genai'
import { ChatAnthropic } from '@langchain/anthropic'
import { BaseLanguageModel } from '@langchain/core/language_models/base'
import { ChatOpenAI } from '@langchain/openai'
import * as agents from '@openai/agents'
import * as ai from 'ai'
import * as langchain from 'langchain'
import OpenAI from 'openai'
import { z } from 'zod'

// LangChain's own count would download a tokenizer.
BaseLanguageModel.prototype.getNumTokens = async () => 0
agents.setTraceProcessors([])
agents.setTracingDisabled(true)

const schema = z.object({ q: z.string() })
const model = 'fake'

export const openaiOn = ({ url, fetch, apiKey = 'none' }) =>
  new OpenAI({ baseURL: url, apiKey, fetch })
export const anthropicOn = ({ origin, fetch, apiKey = 'none' }) =>
  new Anthropic({ baseURL: origin, apiKey, fetch })

const chat = (at, streams) => async (history, search) => {
  const { completions } = openaiOn(at).chat
  for (const messages = history; ; ) {
    const body = { model, messages }
    const [{ message }] = (
      await (streams ? completions.stream(body).finalChatCompletion() : completions.create(body))
    ).choices
    messages.push(message)
    if (!message.tool_calls?.length) return message.content
    for (const { id, function: call } of message.tool_calls)
      messages.push({ role: 'tool', tool_call_id: id, content: search(JSON.parse(call.arguments)) })
  }
}

const responses = (at, streams) => async (input, search) => {
  const client = openaiOn(at).responses
  for (;;) {
    const { output } = await (streams
      ? client.stream({ model, input }).finalResponse()
      : client.parse({ model, input }))
    input.push(...output)
    const call = output.find(({ type }) => type === 'function_call')
    if (!call) return output.flatMap(({ content }) => content.map(({ text }) => text)).join('')
    input.push({
      type: 'function_call_output',
      call_id: call.call_id,
      output: search(JSON.parse(call.arguments)),
    })
  }
}

const anthropic = (at, streams) => async (messages, search) => {
  const client = anthropicOn(at).messages
  for (;;) {
    const body = { model, max_tokens: 9, messages }
    const { content } = await (streams ? client.stream(body).finalMessage() : client.create(body))
    messages.push({ role: 'assistant', content })
    const call = content.find(({ type }) => type === 'tool_use')
    if (!call) return content.map(({ text }) => text).join('')
    messages.push({
      role: 'user',
      content: [{ type: 'tool_result', tool_use_id: call.id, content: search(call.input) }],
    })
  }
}

const aiSdk =
  (make) =>
  ({ url, fetch }, streams) =>
  async (messages, execute) => {
    const result = await (streams ? ai.streamText : ai.generateText)({
      model: make({ baseURL: url, apiKey: 'none', fetch }),
      messages,
      maxOutputTokens: 9,
      tools: { search: ai.tool({ inputSchema: schema, execute }) },
      stopWhen: ai.stepCountIs(5),
    })
    messages.push(...(await result.response).messages)
    return result.text
  }

const inLangChain = (make) => (at, streaming) => async (history, search) => {
  const tools = [langchain.tool(search, { name: 'search', description: 'Searches', schema })]
  const chatModel = make(at, { model, apiKey: 'none', streaming })
  const agent = langchain.createAgent({
    model: chatModel,
    tools,
  })
  const { messages } = await agent.invoke({ messages: history })
  history.splice(0, history.length, ...messages)
  return messages.at(-1).text
}
const chatOpenAI = (more) =>
  inLangChain(
    ({ url, fetch }, fields) =>
      new ChatOpenAI({ ...fields, ...more, configuration: { baseURL: url, fetch } }),
  )

const inAgents = (at, stream) => async (history, execute) => {
  const tools = [
    agents.tool({ name: 'search', description: 'Searches', parameters: schema, execute }),
  ]
  const modelProvider = new agents.OpenAIProvider({ openAIClient: openaiOn(at) })
  const runner = new agents.Runner({ modelProvider, tracingDisabled: true })
  const result = await runner.run(new agents.Agent({ name: 'a', model, tools }), history, {
    stream,
  })
  await result.completed
  history.splice(0, history.length, ...result.history)
  return result.finalOutput
}

export const OFFICIAL = [
  ['openai, chat', chat],
  ['openai, Responses', responses],
  ['Anthropic', anthropic],
  ['@openai/agents', inAgents],
]

export const CLIENTS = [
  ...OFFICIAL,
  ['the AI SDK, Responses', aiSdk((options) => createOpenAI(options)(model))],
  ['the AI SDK, chat', aiSdk((options) => createOpenAI(options).chat(model))],
  ['the AI SDK, Anthropic', aiSdk((options) => createAnthropic(options)(model))],
  ['ChatOpenAI', chatOpenAI()],
  ['ChatOpenAI, Responses', chatOpenAI({ useResponsesApi: true })],
  [
    'ChatAnthropic',
    inLangChain(
      ({ origin, fetch }, fields) =>
        new ChatAnthropic({ ...fields, anthropicApiUrl: origin, clientOptions: { fetch } }),
    ),
  ],
]

/** With a key, the client looks for no credentials. */
export const geminiOn = ({ origin, fetch }, more) =>
  new GoogleGenAI({
    apiKey: 'none',
    vertexai: false,
    ...more,
    httpOptions: { baseUrl: origin, fetch },
  })
