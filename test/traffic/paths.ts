/** Every way in which a request reaches a model through railtrace. */
import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { ChatAnthropic } from '@langchain/anthropic'
import { generateText, jsonSchema, streamText, wrapLanguageModel } from 'ai'
import { createAgent, createMiddleware, tool } from 'langchain'
import { createRails } from 'railtrace'
import * as aiSdk from 'railtrace/ai-sdk'
import { guardFetch } from 'railtrace/fetch'
import * as langchain from 'railtrace/langchain'
import { createHandler } from 'railtrace/server'
import { chatModel } from '../integrations/agent.ts'
import { assistant, toArray, toolCall } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { anthropicOn, geminiOn, openaiOn } from '../wire/clients.ts'
import { inAnyProtocol } from '../wire/replies.ts'
import { toAiSdk, toGemini, toMessages, toResponses } from './formats.mjs'

const PROTOCOLS = ['chat', 'responses', 'messages']
const ON_THE_WIRE = [...PROTOCOLS, 'gemini']
const model = 'fake'
const NO_RETRY = { maxRetries: 0 }
const SEARCH = { name: 'search', description: 'Searches', parameters: { type: 'object' } }

/** A reply in chat's shape. `received` is all that the application got, for a test to search. */
function toReply(message, received) {
  return Object.defineProperty(message, 'received', { value: JSON.stringify(received) })
}
const said = (text, calls) => assistant(text || null, calls.length > 0 ? calls : undefined)

/** Each official client, as `(where, streams) => ask`. */
const CLIENTS = {
  chat: (at, streams) => async (request) => {
    const { completions } = openaiOn(at).chat
    const body = { model, ...request }
    const stream = streams && completions.stream(body, NO_RETRY)
    const events = stream && (await toArray(stream))
    const reply = await (stream ? stream.finalChatCompletion() : completions.create(body, NO_RETRY))
    return toReply(reply.choices[0].message, [events, reply])
  },
  responses: (at, streams) => async (request) => {
    const { responses } = openaiOn(at)
    const body = { model, ...toResponses(request) }
    const stream = streams && responses.stream(body, NO_RETRY)
    const events = stream && (await toArray(stream))
    const reply = await (stream ? stream.finalResponse() : responses.create(body, NO_RETRY))
    const of = (type) => reply.output.filter((item) => item.type === type)
    const texts = of('message').flatMap(({ content }) => content.map(({ text }) => text))
    const calls = of('function_call').map((call) =>
      toolCall(call.arguments, call.call_id, call.name),
    )
    return toReply(said(texts.join(''), calls), [events, reply])
  },
  messages: (at, streams) => async (request) => {
    const { messages } = anthropicOn(at)
    const body = { model, ...toMessages(request) }
    const stream = streams && messages.stream(body, NO_RETRY)
    const events = stream && (await toArray(stream))
    const reply = await (stream ? stream.finalMessage() : messages.create(body, NO_RETRY))
    const of = (type) => reply.content.filter((block) => block.type === type)
    const calls = of('tool_use').map((call) => toolCall(call.input, call.id, call.name))
    return toReply(
      said(
        of('text')
          .map(({ text }) => text)
          .join(''),
        calls,
      ),
      [events, reply],
    )
  },
  gemini: (at, streams) => async (request) => {
    const { models } = geminiOn(at)
    const body = { model, ...toGemini(request) }
    const chunks = streams
      ? await toArray(await models.generateContentStream(body))
      : [await models.generateContent(body)]
    const parts = chunks.flatMap(({ candidates }) => candidates[0].content.parts)
    const calls = parts.flatMap(({ functionCall: call }) =>
      call ? toolCall(call.args, call.id, call.name) : [],
    )
    return toReply(
      said(parts.map(({ text, thought }) => (thought ? '' : text)).join(''), calls),
      chunks,
    )
  },
}

const serving =
  (handler) =>
  (...args) =>
    handler(new Request(...args))

const throughFetch = (protocol, streams) => (options, provider) =>
  CLIENTS[protocol]({ ...provider, fetch: guardFetch(createRails(options)) }, streams)

const throughUpstream = (protocol, streams) => (options, provider) => {
  const handler = createHandler(createRails(options), { upstream: { url: provider.url } })
  return CLIENTS[protocol]({ ...provider, fetch: serving(handler) }, streams)
}

const throughModel = (wrap) => (_, streams) => (options, provider) => {
  const handler = createHandler(createRails({ ...options, model: wrap(provider.model) }))
  return CLIENTS.chat({ ...provider, fetch: serving(handler) }, streams)
}

const throughEngine = (_, streams) => (options, provider) => {
  const rails = createRails({ ...options, model: provider.model })
  return async ({ messages, ...params }) => {
    const events = streams && (await toArray(rails.stream({ messages, params })))
    const { message } = streams ? events.pop().result : await rails.generate({ messages, params })
    return toReply(message, [events, message])
  }
}

const throughAiSdk =
  (protocol, streams) =>
  (options, { url: baseURL }) => {
    const makers = {
      chat: () => createOpenAICompatible({ name: 'fake', baseURL }),
      responses: () => createOpenAI({ baseURL, apiKey: 'none' }),
      messages: () => createAnthropic({ baseURL, apiKey: 'none' }),
    }
    const middleware = aiSdk.railsMiddleware(createRails(options))
    const guarded = wrapLanguageModel({ model: makers[protocol]()(model), middleware })
    return async ({ messages, tools = [{ function: SEARCH }] }) => {
      const toTool = ({ function: { name, description, parameters } }) => [
        name,
        { description, inputSchema: jsonSchema(parameters) },
      ]
      const result = await (streams ? streamText : generateText)({
        ...NO_RETRY,
        model: guarded,
        messages: toAiSdk(messages),
        allowSystemInMessages: true,
        tools: Object.fromEntries(tools.map(toTool)),
        maxOutputTokens: 9,
        onError() {},
      })
      const parts = streams ? await toArray(result.fullStream) : result.content
      const failure = parts.find(({ type }) => type === 'error')
      if (failure)
        throw Object.assign(new Error(failure.error.message), { received: JSON.stringify(parts) })
      const calls = (await result.toolCalls).filter(({ providerExecuted }) => !providerExecuted)
      const asked = calls.map((call) => toolCall(call.input, call.toolCallId, call.toolName))
      const shown = parts.filter(({ type }) => type !== 'start-step')
      return toReply(said(await result.text, asked), shown)
    }
  }

/** Ends a run after its first reply, so that the test plays the tools. */
const oneStep = createMiddleware({
  name: 'one-step',
  afterModel: { canJumpTo: ['end'], hook: () => ({ jumpTo: 'end' }) },
})

const throughLangChain =
  (protocol, streams) =>
  (options, { url, origin }) => {
    const fields = { ...NO_RETRY, model, apiKey: 'none' }
    const chat =
      protocol === 'messages'
        ? new ChatAnthropic({ ...fields, anthropicApiUrl: origin })
        : chatModel(url, model, { useResponsesApi: protocol === 'responses' })
    const middleware = [oneStep, langchain.railsMiddleware(createRails(options))]
    return async ({ messages, tools = [{ function: SEARCH }] }) => {
      const toTool = ({ function: { parameters, ...named } }) =>
        tool(() => '', { ...named, schema: parameters })
      const agent = createAgent({ model: chat, tools: tools.map(toTool), middleware })
      const input = { messages: structuredClone(messages) }
      const events = streams ? await toArray(agent.streamEvents(input, { version: 'v2' })) : []
      const reply = (streams ? events.at(-1).data.output : await agent.invoke(input)).messages.at(
        -1,
      )
      const calls = reply.tool_calls.map((call) => toolCall(call.args, call.id, call.name))
      const shown = events.filter(({ event }) => /^on_chat_model_(?:stream|end)/.test(event))
      return toReply(said(reply.text, calls), [
        shown.map(({ data }) => data.chunk ?? data.output),
        reply,
      ])
    }
  }

const ownModel = ({ name, generate, stream }) => ({
  name,
  generate: (request) => generate(request),
  stream: (request) => stream(request),
})

const TABLE = [
  ['the engine', 'methods', ['chat'], throughEngine],
  ['the server with openaiModel', 'wire', ['chat'], throughModel((made) => made)],
  ['the server with another Model', 'wire', ['chat'], throughModel(ownModel)],
  ['the server with an upstream', 'wire', ON_THE_WIRE, throughUpstream],
  ['guardFetch', 'wire', ON_THE_WIRE, throughFetch],
  ['the AI SDK', 'framework', PROTOCOLS, throughAiSdk],
  ['LangChain', 'framework', PROTOCOLS, throughLangChain],
]

/** A script's plain answer, such as a string, in a protocol that `startProvider` does not speak. */
const inProtocol = (script) => async (body, url) => {
  const scripted = await script(body, url)
  if (/completions/.test(url) || scripted.body || scripted.events) return scripted
  const { content, toolCalls } = typeof scripted === 'string' ? { content: scripted } : scripted
  const input = toolCalls && JSON.parse(toolCalls[0].function.arguments)
  return inAnyProtocol(() => ({ text: content, input }))(body, { url })
}

/**
 * Rows of a name, `start(options, script)` and the path's traits. `start` gives the provider's
 * `requests`, and `ask(messages, params)`, which takes and gives chat's shapes. `restart` makes it
 * go through a new engine, as on another replica.
 */
export const EVERY_PATH = TABLE.flatMap(([through, kind, protocols, connect]) =>
  protocols.flatMap((protocol) =>
    [false, true].map((streams) => {
      async function start(options, script = () => 'Hello.') {
        const provider = await startProvider(inProtocol(script))
        let send
        const restart = () => void (send = connect(protocol, streams)(options, provider))
        restart()
        const ask = (messages, params) => send({ messages, ...params })
        return { requests: provider.requests, ask, restart }
      }
      const name = `${through}, ${protocol}, ${streams ? 'streamed' : 'whole'}`
      return [name, start, { through, kind, protocol, streams }]
    }),
  ),
)

export const pathsWith = (test) => EVERY_PATH.filter(([, , traits]) => test(traits))

/** The provider gets chat requests. */
export const PATHS = pathsWith(({ protocol }) => protocol === 'chat')
/** It gets the very messages of the test. */
export const OPENAI_PATHS = pathsWith(
  ({ protocol, kind }) => protocol === 'chat' && kind !== 'framework',
)
export const ENGINE_PATHS = pathsWith(({ kind }) => kind === 'methods')
