/** What the protocols share in reading a request. */
import type { ContentPart, Message } from '../content/messages.js'
import { isRecord, type Json } from '../util/json.js'
import { unreadable } from '../verdict/fault.js'

const ROLES = ['system', 'developer', 'assistant', 'tool', 'function'] as const

/** A role that railtrace does not know is checked as the user's. */
export function toRole(role: Json): Message['role'] {
  const typed = String(role).trim().toLowerCase()
  return ROLES.find((known) => known === typed) ?? 'user'
}

/** @throws TypeError, naming `path`, for anything but a list of objects. */
export function toRecords(value: Json, path: string): Json[] {
  if (Array.isArray(value) && value.every(isRecord)) return value
  throw unreadable(`${path}: expected an array of objects`)
}

export function toContent(value: Json, path: string): string | ContentPart[] | null | undefined {
  if (typeof value === 'string' || value === null || value === undefined) return value
  return toRecords(value, path)
}

/** Some servers read keys in any letter case, so `Messages` would reach the model and no rail. */
export function assertOneSpelling(holder: Json, ...names: string[]): void {
  for (const key in holder)
    if (!names.includes(key) && names.includes(key.toLowerCase()))
      throw unreadable(`rails cannot read "${key}": write it in lower case`)
}
