import { NO_MORE } from '../util/stream-lifetime.js'
import { writeEvent } from './events.js'
import type { Guarded } from './exchange.js'
import type { Problem, Protocol } from './protocol.js'

/** The text that a client gets of a guarded stream. An error ends it with the event for `describe(error)`. */
export function toSentStream(
  { stream, framing }: Extract<Guarded, { stream: unknown }>,
  protocol: Protocol,
  describe: (error: unknown) => Problem,
): AsyncIterator<string, undefined> {
  const reframe = framing?.fromEvents()
  return {
    async next() {
      const step = await stream
        .next()
        .catch((error) => ({ value: writeEvent(protocol.toError(describe(error)).event) }))
      const value = reframe ? reframe(step.value) : step.value
      return step.value === undefined && !value ? NO_MORE : { value: value as string }
    },
    return: async () => (await stream.return?.()) ?? NO_MORE,
  }
}
