/** Reads a request, and decides what becomes of the things in it that rails cannot see. */
import { checksReplies, checksRequests, type Engine } from '../engine/guarded-call.js'
import { isUnreadable, uncheckedFeature } from '../verdict/fault.js'
import type { Exchange } from './exchange.js'
import type { Prompt } from './protocol.js'

/** @throws TypeError that names such a thing, if a rail that enforces would miss it. */
export function readPrompt(
  engine: Engine,
  { protocol, body }: Pick<Exchange, 'protocol' | 'body'>,
): Prompt {
  let prompt: Prompt
  try {
    prompt = protocol.readRequest(body, engine.refusal.blocked)
  } catch (error) {
    if (!isUnreadable(error) || checksRequests(engine)) throw error
    return { messages: [], texts: [], write: () => body }
  }
  if (prompt.unchecked && checksReplies(engine)) throw uncheckedFeature(prompt.unchecked)
  return prompt
}
