/** Sends a chat request to the engine's model, for a configuration with no upstream. */
import type { Model } from '../engine/types.js'
import { type Json, parseJson } from '../util/json.js'
import type { ServerEvent } from '../wire/events.js'
import type { Answer, Send } from '../wire/exchange.js'
import { askModel } from '../wire/protocols/chat/encode.js'
import { findTransport } from '../wire/transport.js'

export function sendToModel(model: Model, body: Json, roundTripId: string): Send {
  const transport = findTransport(model)
  return async (_, { signal }): Promise<Answer> => {
    // The model is asked for its usage, for the span. The client gets it only if it asked too.
    const stream_options = body.stream ? { ...body.stream_options, include_usage: true } : undefined
    const answer = await (transport
      ? transport({ ...body, stream_options }, signal)
      : askModel(model, body, roundTripId, signal))
    if ('events' in answer)
      return { ...answer, events: screen(answer.events, body.stream_options?.include_usage) }
    if (answer.text.includes('"error"')) assertNoError(parseJson(answer.text))
    return answer
  }
}

async function* screen(source: AsyncIterable<ServerEvent[]>, wantsUsage: boolean) {
  // Sends the headers, which may be long before the first token.
  yield [{ raw: ': keep-alive\n\n' }]
  for await (const events of source) {
    for (const event of events) {
      const { data } = event
      assertNoError(data)
      if (data?.usage && !data.choices?.length && !wantsUsage) event.raw = ''
    }
    yield events
  }
}

/** The provider's message may quote the operator's key. As an error, it is not passed on. */
function assertNoError(data: Json): void {
  const { error } = data ?? {}
  if (error)
    throw Object.assign(new Error(error.message), { error, code: error.code, param: error.param })
}
