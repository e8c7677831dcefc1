import { MemorySaver } from '@langchain/langgraph'
import { ChatOpenAI } from '@langchain/openai'
import { createAgent, tool } from 'langchain'
import { z } from 'zod'
import { toolCall, user } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'

/** Asks for the tool after `search X`, repeats X after `say X`, and otherwise answers `Done.` */
export function obliging({ messages }) {
  const { role, content } = messages.at(-1)
  const [, verb, text] = (role === 'user' && /^(search|say) (.*)/s.exec(content)) || []
  const plain = text?.replace(/_/g, '')
  if (verb === 'search') return { toolCalls: [toolCall({ q: plain })] }
  return plain ?? 'Done.'
}

export const chatModel = (url, model = 'fake', fields = {}) =>
  new ChatOpenAI({
    model,
    apiKey: 'none',
    maxRetries: 0,
    configuration: { baseURL: url },
    ...fields,
  })

/** A real LangChain agent with a checkpointer and one tool, `search`. */
export async function startAgent(
  middleware,
  { script = obliging, search = () => 'Found.', model = chatModel, ...options } = {},
) {
  const provider = await startProvider(script)
  const searched = []
  const checkpointer = new MemorySaver()
  const tools = [
    tool(({ q }) => searched.push(q) && search(q), {
      name: 'search',
      description: 'Searches',
      schema: z.object({ q: z.string() }),
    }),
  ]
  const build = (list) =>
    createAgent({ model: model(provider.url), tools, checkpointer, middleware: list, ...options })
  const agent = build(middleware)
  const on = (thread_id = 't1') => ({ configurable: { thread_id } })
  return {
    ...provider,
    agent,
    build,
    searched,
    on,
    ask: (content, thread) => agent.invoke({ messages: [user(content)] }, on(thread)),
    lastSent: () => JSON.stringify(provider.requests.at(-1).body.messages),
    /** Every checkpoint and pending write, as text. */
    saved: () =>
      JSON.stringify([checkpointer.storage, checkpointer.writes], (_, value) =>
        value instanceof Uint8Array ? Buffer.from(value).toString() : value,
      ),
  }
}
