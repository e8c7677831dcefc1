import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { generateText, streamText, wrapLanguageModel } from 'ai'
import { createAgent } from 'langchain'
import { createRails } from 'railtrace'
import * as aiSdk from 'railtrace/ai-sdk'
import * as langchain from 'railtrace/langchain'
import { chatModel } from '../integrations/agent.ts'
import { startServer } from '../server/serve-handler.ts'
import { drain } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'

const NO_RAILS = { input: [], output: [], toolCall: [] }

const throughEngine = (ask) => async (rails, script) => {
  const { model, requests } = await startProvider(script)
  const engine = createRails({ model, ...rails })
  return { requests, ask: (messages) => ask(engine, { messages }) }
}

const throughServer = (ask) => async (rails, script) => {
  const { chat, upstream } = await startServer({ script, rails: { ...NO_RAILS, ...rails } })
  return {
    requests: upstream,
    ask: async (messages) => (await ask(chat, { messages })).choices[0].message,
  }
}

const throughAiSdk = (run) => async (rails, script) => {
  const { url, requests } = await startProvider(script)
  const model = wrapLanguageModel({
    model: createOpenAICompatible({ name: 'fake', baseURL: url })('fake'),
    middleware: aiSdk.railsMiddleware(createRails(rails)),
  })
  return {
    requests,
    ask: async (messages) => ({ content: await (await run({ model, messages })).text }),
  }
}

async function throughLangChain(rails, script) {
  const { url, requests } = await startProvider(script)
  const agent = createAgent({
    model: chatModel(url),
    middleware: [langchain.railsMiddleware(createRails(rails))],
  })
  return { requests, ask: async (messages) => (await agent.invoke({ messages })).messages.at(-1) }
}

/** Each takes rails and a provider's script. Its `ask` takes messages in OpenAI's shape, and gives the reply. */
export const OPENAI_PATHS = [
  ['generate', throughEngine(async (rails, request) => (await rails.generate(request)).message)],
  [
    'stream',
    throughEngine(async (rails, request) => (await drain(rails.stream(request))).result.message),
  ],
  ['server', throughServer((chat, body) => chat.create(body))],
  ['streaming server', throughServer((chat, body) => chat.stream(body).finalChatCompletion())],
]

/** These take text messages. */
export const PATHS = [
  ...OPENAI_PATHS,
  ['generateText', throughAiSdk(generateText)],
  ['streamText', throughAiSdk(streamText)],
  ['LangChain', throughLangChain],
]
