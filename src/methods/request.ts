/** The messages and parameters that a caller passes, as a prompt. */
import type { Message } from '../content/messages.js'
import { Prompt } from '../content/prompt.js'
import type { CallOptions } from '../engine/guarded-call.js'
import type { CheckRequest, ModelRequest } from '../engine/types.js'
import { copyJson } from '../util/json.js'
import { readMessage, readParams } from '../wire/protocols/chat/request.js'

/** Rails edit copies. `toSend` gives what the model is to get. */
export function readCallerRequest(given: readonly Message[], params: ModelRequest['params'] = {}) {
  const prompt = new Prompt()
  const [messages, edited] = [copyJson(given) as Message[], copyJson(params)]
  for (const message of messages) readMessage(message, prompt)
  readParams(edited, prompt)
  // A copy of `params` lacks what a client's helpers hide in it, such as a parser.
  const toSend = () => ({ messages, params: prompt.isChanged ? edited : params })
  return { prompt, messages, toSend }
}

export function toCallOptions({ signal, log, context }: CheckRequest): CallOptions {
  return { signal, log, context, keepsSlot: true }
}
