/** The output leg over what LangChain's handler returns. Rewrites are made in place. */
import type { AIMessage, BaseMessage } from '@langchain/core/messages'
import type { Exchange } from '../../engine/exchange.js'
import { outputLeg } from '../../engine/legs.js'
import { assistantMessage } from '../../engine/model-call.js'
import { type Message, textOf } from '../../verdict/messages.js'
import { checkAside } from '../options.js'
import { asidesOf, overwrite, rebuilt, toToolCall } from './messages.js'

/** What the handler returns, despite its type, when the agent has a `responseFormat`. */
export interface Structured {
  structuredResponse: unknown
  messages: BaseMessage[]
}

export async function checkReply(
  exchange: Exchange,
  prompt: readonly Message[],
  reply: AIMessage,
): Promise<void> {
  const { text, tool_calls: calls = [] } = reply
  const asked = assistantMessage(text, calls.map(toToolCall))
  const checked = await outputLeg(exchange, prompt, asked)
  const keepAsides = await asidesPass(exchange, prompt, asidesOf(reply))
  if (exchange.blocked || (checked === asked && keepAsides)) return
  const checkedCalls = calls.map((call, index) => ({
    ...call,
    args: JSON.parse(checked.tool_calls?.[index]?.function.arguments as string),
  }))
  overwrite(reply, rebuilt(reply, textOf(checked), checkedCalls, keepAsides))
}

/** The structured response is the reply, so output rails get it, as JSON. */
export async function checkStructured(
  exchange: Exchange,
  prompt: readonly Message[],
  reply: Structured,
): Promise<void> {
  const message = reply.messages[0] as AIMessage
  const json = JSON.stringify(reply.structuredResponse)
  const checked = await checkAside(exchange, prompt, json)
  const beside = [message.tool_calls?.length ? message.text : '', asidesOf(message)]
    .join('\n')
    .trim()
  const keepAsides = await asidesPass(exchange, prompt, beside)
  if (exchange.blocked || (checked === json && keepAsides)) return
  try {
    reply.structuredResponse = JSON.parse(checked)
  } catch {
    throw new TypeError(
      'railtrace: a rail rewrote the structured response into something that is not JSON',
    )
  }
  overwrite(message, rebuilt(message, checked, [], false))
  // The agent's own notes quote the response. Only rewritten input, which has an ID, stays.
  reply.messages = [message, ...reply.messages.slice(1).filter(({ id }) => id)]
}

async function asidesPass(exchange: Exchange, prompt: readonly Message[], asides: string) {
  return (await checkAside(exchange, prompt, asides)) === asides
}
