import { createHash } from 'node:crypto'

/** Changes when these options of a built-in rail do. It holds nothing of them, so a word list stays private. */
export function deriveVersion(options: unknown): string {
  const json = JSON.stringify(options, (_, value) =>
    value instanceof RegExp || typeof value === 'function' ? String(value) : value,
  )
  return createHash('sha256').update(json).digest('hex').slice(0, 8)
}
