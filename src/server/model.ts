/** Sends a chat request to the engine's model, for a configuration with no upstream. */
import type { GuardedCall } from '../engine/guarded-call.js'
import type { Model } from '../engine/types.js'
import { type Json, parseJson } from '../util/json.js'
import { parseEvent } from '../wire/events.js'
import type { Send } from '../wire/exchange.js'
import type { Answer } from '../wire/protocol.js'
import { askModel } from '../wire/protocols/chat/encode.js'
import { findTransport } from '../wire/transport.js'
import { silence } from './errors.js'
import { IDLE_TIMEOUT_MS } from './upstream-options.js'

export function sendToModel(model: Model, body: Json): Send {
  const transport = findTransport(model)
  return async (_, call, meter): Promise<Answer> => {
    const { signal } = call.caller
    // The model is asked for its usage, for the span. The client gets it only if it asked too.
    const stream_options = body.stream ? { ...body.stream_options, include_usage: true } : undefined
    const answer = await (transport
      ? transport({ ...body, stream_options }, signal, meter)
      : askModel(model, body, call.span.roundTripId, signal))
    if ('events' in answer)
      return { ...answer, events: screen(answer.events, body.stream_options?.include_usage, call) }
    if (answer.text.includes('"error"')) assertNoError(parseJson(answer.text))
    return answer
  }
}

async function* screen(source: AsyncIterable<string[]>, wantsUsage: boolean, call: GuardedCall) {
  const idle = setTimeout(() => call.abort(silence(IDLE_TIMEOUT_MS)), IDLE_TIMEOUT_MS).unref()
  function isWanted(raw: string): boolean {
    const { data } = /"error"|"usage": ?\{/.test(raw) ? parseEvent(raw) : { data: undefined }
    assertNoError(data)
    return wantsUsage || !data?.usage || data.choices?.length > 0
  }
  try {
    // Sends the headers, which may be long before the first token.
    yield [': keep-alive\n\n']
    for await (const events of source) {
      yield events.filter(isWanted)
      idle.refresh()
    }
  } finally {
    clearTimeout(idle)
  }
}

/** The provider's message may quote the operator's key. As an error, it is not passed on. */
function assertNoError(data: Json): void {
  const { error } = data ?? {}
  if (error)
    throw Object.assign(new Error(error.message), { error, code: error.code, param: error.param })
}
