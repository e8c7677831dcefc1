import { parseJson } from '../util/json.js'
import { mergeDelta } from './merge-delta.js'
import type { ToolCall } from './messages.js'

type Text = string | null | undefined

export interface CallPiece {
  readonly index?: number | null | undefined
  readonly id?: Text
  readonly type?: unknown
  readonly function?: { name?: Text; arguments?: Text } | null | undefined
}

/** Gathers the pieces of a stream's tool calls, however the provider marks them. */
export class StreamedCalls {
  readonly calls: ToolCall[] = []
  readonly #byIndex = new Map<number | undefined, ToolCall>()
  readonly #byId = new Map<Text, ToolCall>()

  /** Returns the call that `piece` belongs to. */
  add({ index, id, type: _, function: piece, ...fields }: CallPiece): ToolCall {
    const { name, arguments: json, ...more } = piece ?? {}
    const hasNoIndex = index === null || index === undefined
    let call = (hasNoIndex && id && this.#byId.get(id)) || this.#byIndex.get(index ?? undefined)
    if (!call || startsNewCall(call, id, name, json)) {
      call = { id: '', type: 'function', function: { name: '', arguments: '' } }
      this.calls.push(call)
    }
    this.#byIndex.set(index ?? undefined, call)
    this.#byId.set((call.id ||= id ?? ''), call)
    call.function.name ||= name ?? ''
    call.function.arguments += json ?? ''
    mergeDelta(call, { ...fields, function: more })
    return call
  }
}

/**
 * Some providers give every call the same index or none, and some the same ID or none. Others repeat
 * the name in every piece, or make up an ID for each. So a call ends only once its arguments are whole.
 */
function startsNewCall(call: ToolCall, id: Text, name: Text, json: Text): boolean {
  if (!name) return false
  if (id && call.id && id !== call.id) return true
  if (!call.function.name) return false
  if (name !== call.function.name) return true
  const soFar = call.function.arguments
  if (!/^\s*(?:\{|$)/.test(json ?? '') || !soFar.trimEnd().endsWith('}')) return false
  return parseJson(soFar) !== undefined && (Boolean(json) || id !== undefined)
}
