import { createHash } from 'node:crypto'
import type { RailPolicy } from '../engine/types.js'

/** Changes when these options of a built-in rail do. It holds nothing of them, so a word list stays private. */
export function deriveVersion(options: unknown): string {
  const json = JSON.stringify(options, (_, value) =>
    value instanceof RegExp || typeof value === 'function' ? String(value) : value,
  )
  return createHash('sha256').update(json).digest('hex').slice(0, 8)
}

/** The version of a built-in rail: the user's, or else one of its own options and of the fields that change its verdicts. */
export function toVersion({ version, onError, roles, scope }: RailPolicy, own: string): string {
  if (version !== undefined) return version
  const policy = [onError === 'allow', roles?.toSorted(), scope]
  return policy.some(Boolean) ? deriveVersion([own, policy]) : own
}
