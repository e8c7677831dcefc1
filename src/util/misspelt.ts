import type { z } from 'zod'
import { warnOnce } from './terminal.js'

/**
 * Warns of a field that looks like a slip for one in `shape`. A rail may have fields of its own, such
 * as `model`, so the value has to fit the missing field too.
 */
export function warnOfMisspelt(rail: { name: string }, shape: Record<string, z.ZodType>): void {
  for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(rail))) {
    if (key in shape || value === undefined) continue
    const [meant] =
      Object.entries(shape).find(
        ([field, schema]) =>
          !(field in rail) && resembles(key, field) && schema.safeParse(value).success,
      ) ?? []
    if (meant)
      warnOnce(
        `the rail "${rail.name}" has a field ${key}, which is ignored. Did you mean ${meant}?`,
      )
  }
}

/** Whether the two differ, but for letter case and separators, in at most two neighbouring letters. */
export function resembles(typed: string, field: string): boolean {
  const [a, b] = [typed.toLowerCase().replace(/[\s_-]/g, ''), field.toLowerCase()]
  const shorter = Math.min(a.length, b.length)
  let same = 0
  while (same < shorter && a[same] === b[same]) same++
  for (let back = 1; same < shorter && a.at(-back) === b.at(-back); back++) same++
  return Math.max(a.length, b.length) - same <= 2
}
