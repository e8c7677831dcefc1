/**
 * The ID of a refusal in a conversation that the provider holds. It names the turn before it and the tool
 * calls that are still owed a result. Applications store these IDs, so the format must stay readable.
 */
import { randomUUID } from 'node:crypto'
import { type Json, parseJson, toList } from '../../util/json.js'

type Prefix = 'resp' | 'msg'

const REFUSAL_ID = /^(resp|msg)_railtrace_[\da-f]{12}(?:\.([\w-]+)\.)?(?:_(.+))?$/s

export function toRefusalId(prefix: Prefix, owed: readonly unknown[], previous?: string): string {
  const calls =
    owed.length > 0 ? `.${Buffer.from(JSON.stringify(owed)).toString('base64url')}.` : ''
  return `${prefix}_railtrace_${randomUUID().slice(-12)}${calls}${previous ? `_${previous}` : ''}`
}

/** Gives nothing for an ID of the provider's. */
export function readRefusalId(
  prefix: Prefix,
  text: string,
): { id: string; owed: Json[]; previous: string | undefined } | undefined {
  const [id, found, calls = '', previous] = REFUSAL_ID.exec(text) ?? []
  if (!id || found !== prefix) return undefined
  return { id, owed: toList(parseJson(Buffer.from(calls, 'base64url').toString())), previous }
}
