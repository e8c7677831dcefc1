/** A shell's commands and a patch's diff are streamed by themselves, and are only a part of their call's arguments. */
import { parseExact } from '../../../content/exact-json.js'
import type { Json } from '../../../util/json.js'
import type { Piece } from '../../protocol.js'

const EXCERPT = /_call_(?:command|operation_(diff))\.(?:added|delta|done)$/

export function isExcerpt({ type }: Json): boolean {
  return EXCERPT.test(type)
}

/** The excerpts of one call. They are not checked by themselves: each leaves as the whole call has it, once that has passed. */
export class CallExcerpts {
  /** The whole call, once it is there. */
  item: Json
  /** By command: its deltas so far. */
  readonly #streamed = new Map<unknown, string>()

  read(data: Json): Piece {
    const index = data.command_index
    const key = 'delta' in data ? 'delta' : (EXCERPT.exec(data.type)?.[1] ?? 'command')
    const isFirst = !this.#streamed.get(index)
    if (key === 'delta') this.#streamed.set(index, (this.#streamed.get(index) ?? '') + data.delta)
    const source = (checked: Piece) => {
      const call = 'call' in checked && checked.call
      const { action, operation } = (call ? parseExact(call.function.arguments) : this.item) ?? {}
      const whole = action?.commands?.[index] ?? operation?.diff ?? ''
      if (key !== 'delta') data[key] &&= whole
      else if (whole !== this.#streamed.get(index)) data.delta = isFirst ? whole : ''
    }
    return { type: 'tool_piece', block: this, source }
  }
}
