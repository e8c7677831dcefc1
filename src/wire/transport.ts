import type { Model } from '../engine/types.js'
import type { Json } from '../util/json.js'
import type { Meter } from './limits.js'
import type { Answer } from './protocol.js'

/** Sends a chat request through a model's own client, and gives the provider's answer as it came. */
export type Transport = (body: Json, signal: AbortSignal, meter: Meter) => Promise<Answer>

const TRANSPORT = Symbol.for('railtrace.transport')

/** It is kept on the model's functions, so that a wrapper round one of them is not passed by. */
export function setTransport({ generate, stream }: Model, transport: Transport): void {
  for (const method of [generate, stream]) Object.assign(method ?? {}, { [TRANSPORT]: transport })
}

export function findTransport(model: Model): Transport | undefined {
  const [whole, streamed] = [model.generate, model.stream].map(
    (method) => Object(method)[TRANSPORT],
  )
  return whole === streamed ? whole : undefined
}
