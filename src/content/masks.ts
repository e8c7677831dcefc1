import { GrowingText } from '../util/growing-text.js'
import { decodeEscapes } from './json-text.js'
import type { Place } from './search.js'

/** Gives what stands in for a finding. `readValue` gives the text that it replaces, decoded. */
export type ToMask = (readValue: () => string) => string

/**
 * The masks of one text, and the one place where masks are applied. They are kept by offset in typed
 * arrays, so that millions of findings need no more than a few bytes a character.
 */
export class Masks {
  readonly #text: string
  #kinds: ToMask[] = []
  #marks:
    | { ends: Uint32Array; kinds: Uint16Array; depths: Uint8Array; quotes: Uint8Array }
    | undefined
  /** For each offset, where the masked range that holds it ends. */
  #reach: Uint32Array | undefined

  /** It starts with the masks of `earlier`, which stays as it is. */
  constructor(text: string, earlier?: Masks) {
    this.#text = text
    if (!earlier) return
    this.#kinds = [...earlier.#kinds]
    this.#marks = structuredClone(earlier.#marks)
  }

  add(toMask: ToMask, start: number, end: number, { depth, number }: Place): void {
    const size = this.#text.length + 1
    const { ends, kinds, depths, quotes } = (this.#marks ??= {
      ends: new Uint32Array(size),
      kinds: new Uint16Array(size),
      depths: new Uint8Array(size),
      quotes: new Uint8Array(size),
    })
    if (!this.#kinds.includes(toMask)) this.#kinds.push(toMask)
    if (!ends[start]) kinds[start] = this.#kinds.indexOf(toMask)
    ends[start] = Math.max(ends[start] as number, end)
    depths[start] = number ? depth + 1 : depth
    // A number that is masked becomes a string.
    if (number) quotes[number.start] = quotes[number.end] = depth + 1
  }

  /** Whether a range lies wholly inside what is masked. Call it once all masks have been added. */
  covers(start: number, end: number): boolean {
    if (!this.#reach) {
      const reach = new Uint32Array(this.#text.length + 1)
      this.#forEach((from, to) => reach.fill(to, from, to))
      this.#reach = reach
    }
    return (this.#reach[start] as number) >= end
  }

  apply(): string {
    if (!this.#marks) return this.#text
    const { kinds, depths, quotes } = this.#marks
    const result = new GrowingText()
    let done = 0
    const copyTo = (end: number) => {
      for (let at = done; at <= end; at++) {
        if (!quotes[at]) continue
        result.add(
          this.#text.slice(done, (done = at)) + escapeJson('"', (quotes[at] as number) - 1),
        )
      }
      result.add(this.#text.slice(done, end))
    }
    this.#forEach((start, end) => {
      const depth = depths[start] as number
      const toMask = this.#kinds[kinds[start] as number] as ToMask
      copyTo(start)
      result.add(
        escapeJson(
          toMask(() => unescapeJson(this.#text.slice(start, end), depth)),
          depth,
        ),
      )
      done = end
    })
    copyTo(this.#text.length)
    return result.toString()
  }

  /** Findings that overlap become one range, so no part of either is left. */
  #forEach(onRange: (start: number, end: number) => void): void {
    const ends = this.#marks?.ends ?? []
    for (let at = 0; at < ends.length; ) {
      const start = at++
      let end = ends[start] as number
      if (!end) continue
      for (; at < end; at++) end = Math.max(end, ends[at] as number)
      onRange(start, end)
    }
  }
}

function escapeJson(text: string, depth: number): string {
  return depth === 0 ? text : escapeJson(JSON.stringify(text).slice(1, -1), depth - 1)
}

function unescapeJson(text: string, depth: number): string {
  return depth === 0 ? text : unescapeJson(decodeEscapes(text).text, depth - 1)
}
