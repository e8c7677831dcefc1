/** A shell's commands and a patch's diff are streamed by themselves, and are only a part of their call's arguments. */
import { parseExact } from '../../../content/exact-json.js'
import { JSON_ARGUMENTS, toToolCall } from '../../../content/tool-calls.js'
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
  /** The deltas so far, for each command. */
  readonly #streamed = new Map<unknown, string>()

  readonly #others: unknown[] = []

  read(data: Json): Piece {
    const index = data.command_index
    const key = 'delta' in data ? 'delta' : (EXCERPT.exec(data.type)?.[1] ?? 'command')
    const isFirst = !this.#streamed.get(index)
    if (key === 'delta') this.#streamed.set(index, (this.#streamed.get(index) ?? '') + data.delta)
    else this.#others.push(data[key])
    const source = (checked: Piece) => {
      const call = 'call' in checked && checked.call
      const { action, operation } = (call ? parseExact(call.function.arguments) : this.item) ?? {}
      const whole = action?.commands?.[index] ?? operation?.diff ?? ''
      if (key !== 'delta') data[key] &&= whole
      else if (whole !== this.#streamed.get(index)) data.delta = isFirst ? whole : ''
    }
    return { type: 'tool_piece', block: this, source }
  }

  /** Text that the whole call lacks is checked as a call of its own. That happens if the whole call never came. */
  end(): Piece[] {
    const { action, operation, call_id, type = 'shell_call' } = this.item ?? {}
    const whole = [action?.commands, operation?.diff].flat().join('\n')
    const input = [...this.#streamed.values(), ...this.#others].filter(
      (text) => typeof text === 'string' && !whole.includes(text),
    )
    if (input.length === 0) return []
    return [{ type: 'tool_call', call: toToolCall(call_id, type, { input }, JSON_ARGUMENTS) }]
  }
}
