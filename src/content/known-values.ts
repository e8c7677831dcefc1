import type { Find } from './search.js'

const WORD = /[A-Za-z\d]{2}/
/** A shorter value is too likely to be a part of another word. */
const MIN_INSIDE = 4
const HASHES = 2 ** 14

/**
 * Finds any of `values`, in time that does not grow with their number. One with a digit or an `@` is
 * found whatever stands beside it. Any other has to be a whole word, unless `anywhere` is set.
 */
export function createValueFinder(values: Iterable<string>): (anywhere: boolean) => Find {
  const all = new Set(values)
  const shortest = [...all].reduce((least, { length }) => Math.min(least, length), 32)
  const areAddresses = [...all].every((value) => value.includes('@'))
  const size = Math.min(4, shortest)
  // Even the shortest value covers one of the offsets that are this far apart, so only those need a look.
  const step = shortest - size + 1
  const hashAt = (text: string, at: number) => {
    let hash = 0
    for (let next = at; next < at + size; next++) hash = Math.imul(hash, 31) + text.charCodeAt(next)
    return hash & (HASHES - 1)
  }
  /** By the hash of a few characters: a bit for each offset at which some value has those characters. */
  const offsets = new Uint32Array(HASHES)
  const lengths = new Map<string, Set<number>>()
  for (const value of all) {
    for (let at = 0; at < step; at++) (offsets[hashAt(value, at)] as number) |= 1 << at
    const head = value.slice(0, size)
    lengths.set(head, (lengths.get(head) ?? new Set<number>()).add(value.length))
  }

  function findEnd(text: string, start: number, anywhere: boolean): number {
    let end = start
    for (const length of lengths.get(text.slice(start, start + size)) ?? []) {
      const value = text.slice(start, start + length)
      if (start + value.length <= end || !all.has(value)) continue
      const isDistinct = value.length >= MIN_INSIDE && (anywhere || /[\d@]/.test(value))
      if (isDistinct || !(splitsWord(text, start) || splitsWord(text, start + value.length)))
        end = start + value.length
    }
    return end
  }

  return (anywhere) => (text, onMatch) => {
    if (areAddresses && !text.includes('@')) return
    let done = 0
    for (let at = 0; at + size <= text.length; at += step) {
      for (let bits = offsets[hashAt(text, at)] as number; bits !== 0; ) {
        const back = 31 - Math.clz32(bits)
        bits ^= 1 << back
        if (at - back < done) continue
        const end = findEnd(text, at - back, anywhere)
        if (end > at - back) onMatch('', at - back, (done = end))
      }
    }
  }
}

function splitsWord(text: string, at: number): boolean {
  return at > 0 && WORD.test(text.slice(at - 1, at + 1))
}
