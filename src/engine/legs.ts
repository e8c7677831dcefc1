/** The two legs of a model call, for whoever makes the call: the engine or a framework. */
import type { Message } from '../verdict/messages.js'
import { Cancellation } from './cancellation.js'
import type { Exchange } from './exchange.js'
import { hasRails } from './options.js'
import { passOf, runJudging, runRewriting, runStage } from './checks/run-rails.js'
import { turnStart, typeOfRole } from './checks/targets.js'

/**
 * Checks and rewrites `messages` in place, and makes the call unless a rail blocks. A speculative
 * call that a block overtakes is cancelled, and its answer or error discarded.
 */
export async function inputLeg<T>(
  exchange: Exchange,
  messages: Message[],
  call: (cancellation: Cancellation) => Promise<T>,
): Promise<T | undefined> {
  const turn = turnStart(messages, ({ role }) => typeOfRole(role))
  const input = passOf(exchange, 'input', messages, turn)
  if (hasRails(exchange.engine, 'tool_result'))
    await runStage(passOf(exchange, 'tool_result', messages, turn))
  if (!exchange.engine.speculative) {
    await runStage(input)
    exchange.cancellation.throwIfCancelled()
    return exchange.blocked ? undefined : await call(exchange.cancellation)
  }

  await runRewriting(input)
  if (exchange.blocked) return undefined
  const speculation = new Cancellation()
  speculation.follow(exchange.cancellation)
  const answer = call(speculation)
  const settled = answer.catch(() => {})
  await runJudging(input)
  if (!exchange.blocked) return answer
  speculation.cancel()
  await settled
  return undefined
}

/** Checks a reply's tool calls, then its text. Returns it with any rewrites. */
export async function outputLeg(
  exchange: Exchange,
  prompt: readonly Message[],
  reply: Message,
): Promise<Message> {
  const messages = [
    ...prompt,
    reply.tool_calls ? await toolCallLeg(exchange, prompt, reply) : reply,
  ]
  await runStage(passOf(exchange, 'output', messages))
  return messages[prompt.length] as Message
}

/** Checks a reply's tool calls alone. Returns it with any rewrites. */
export async function toolCallLeg(
  exchange: Exchange,
  prompt: readonly Message[],
  reply: Message,
): Promise<Message> {
  const messages = [...prompt, reply]
  await runStage(passOf(exchange, 'tool_call', messages))
  return messages[prompt.length] as Message
}
