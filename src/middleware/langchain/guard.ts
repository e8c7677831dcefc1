import { createHash } from 'node:crypto'
import { ReducedValue, StateSchema } from '@langchain/langgraph'
import { z } from 'zod'
import type { Engine } from '../../engine/options.js'
import { type Message, type ToolCall, textOf } from '../../verdict/messages.js'

/** One middleware's settings. */
export interface Guard {
  readonly engine: Engine
  readonly throws: boolean
  readonly writesState: boolean
  readonly passed: Passed
}

/** With a reducer, since two middlewares, or a retry, may write it in the same step. */
const latest = () =>
  new ReducedValue(z.string().optional(), {
    reducer: (_: string | undefined, next: string | undefined) => next,
  })

/** Checkpoints hold these keys: never rename one. */
export const stateSchema = new StateSchema({
  /** The round trip of the model call that asked for the pending tools. */
  _railtraceRoundTrip: latest(),
  /** As JSON, the block that `onBlock: 'throw'` has still to throw. */
  _railtraceBlock: latest(),
})

export type State = {
  _railtraceRoundTrip?: string | undefined
  _railtraceBlock?: string | undefined
}

const REMEMBERED = 10_000

/**
 * Digests of the latest tool calls and results to have passed. Each of them meets two hooks, and
 * this spares it the second check. One that is forgotten, or resumed elsewhere, is checked again.
 */
export class Passed {
  readonly #digests = new Set<string>()

  add(conversationId: string | undefined, item: ToolCall | Message): void {
    this.#digests.add(digestOf(conversationId, item))
    if (this.#digests.size > REMEMBERED)
      this.#digests.delete(this.#digests.values().next().value as string)
  }

  has(conversationId: string | undefined, item: ToolCall | Message): boolean {
    return this.#digests.has(digestOf(conversationId, item))
  }
}

function digestOf(conversationId: string | undefined, item: ToolCall | Message): string {
  const parts =
    'role' in item
      ? [item.tool_call_id, textOf(item)]
      : [item.id, item.function.name, item.function.arguments]
  return createHash('sha256')
    .update(JSON.stringify([conversationId, parts]))
    .digest('base64')
}
