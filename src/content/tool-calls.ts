/** A tool call in any provider's shape as the call that rails get, and back. */
import type { Json } from '../util/json.js'
import { parseExact, stringifyExact } from './exact-json.js'
import type { ToolCall } from './messages.js'
import type { Place } from './places.js'

/** Where a tool call has its arguments. Rails get JSON, so a tool's free text or action is put under its key. */
export interface Arguments {
  readonly key: string
  readonly isJson: boolean
}

export const JSON_ARGUMENTS: Arguments = { key: 'arguments', isJson: true }
export const JSON_INPUT: Arguments = { key: 'input', isJson: true }

export function toToolCall(
  id: Json,
  name: Json,
  value: Json,
  { key, isJson }: Arguments,
): ToolCall {
  const json =
    isJson && typeof value === 'string'
      ? value
      : stringifyExact(isJson ? (value ?? {}) : { [key]: value })
  return {
    id: String(id ?? ''),
    type: 'function',
    function: { name: String(name ?? ''), arguments: json },
  }
}

/** The arguments `json`, in the form that `value` had. */
export function fromArguments(json: string, value: Json, { key, isJson }: Arguments): Json {
  if (isJson && typeof value === 'string') return json
  const parsed = parseExact(json)
  return (isJson ? parsed : parsed?.[key]) ?? (typeof value === 'string' ? '' : {})
}

export function withArguments(call: ToolCall, json: string): ToolCall {
  return { ...call, function: { ...call.function, arguments: json } }
}

/** The arguments of a tool call, which `holder` has. */
export class CallPlace implements Place {
  call: ToolCall
  readonly #holder: Json
  readonly #where: Arguments

  constructor(holder: Json, where: Arguments, id: Json, name: Json) {
    this.call = toToolCall(id, name, holder[where.key], where)
    this.#holder = holder
    this.#where = where
  }

  /** JSON may spell any letter as `\uXXXX`. A rail must see the letter that the tool will see. */
  get text(): string {
    return this.call.function.arguments.replace(/\\\\|(?:\\u[\da-fA-F]{4}){1,1000}/g, (escapes) =>
      escapes === '\\\\' ? escapes : JSON.stringify(JSON.parse(`"${escapes}"`)).slice(1, -1),
    )
  }

  set(text: string): void {
    const { key } = this.#where
    this.call = withArguments(this.call, text)
    this.#holder[key] = fromArguments(text, this.#holder[key], this.#where)
  }
}
