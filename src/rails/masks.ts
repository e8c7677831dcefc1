import type { Place } from './search.js'

/**
 * The matches in one text, and that text with them masked. They are kept by offset in typed arrays,
 * so that millions of matches need no more than a few bytes a character.
 */
export class Masks {
  readonly #text: string
  #marks:
    | { ends: Uint32Array; labels: Uint16Array; depths: Uint8Array; quotes: Uint8Array }
    | undefined

  constructor(text: string) {
    this.#text = text
  }

  add(label: number, start: number, end: number, { depth, number }: Place): void {
    const size = this.#text.length + 1
    const { ends, labels, depths, quotes } = (this.#marks ??= {
      ends: new Uint32Array(size),
      labels: new Uint16Array(size),
      depths: new Uint8Array(size),
      quotes: new Uint8Array(size),
    })
    if (!ends[start] || label < (labels[start] as number)) labels[start] = label
    ends[start] = Math.max(ends[start] as number, end)
    depths[start] = number ? depth + 1 : depth
    // A number that is masked becomes a string.
    if (number) quotes[number.start] = quotes[number.end] = depth + 1
  }

  /** Matches that overlap become one mask, so no part of either is left. */
  apply(toMask: (label: number) => string): string {
    if (!this.#marks) return this.#text
    const { ends, labels, depths, quotes } = this.#marks
    let result = ''
    const pieces: string[] = []
    let done = 0
    for (let at = 0; at < ends.length; at++) {
      const [end, quote] = [ends[at] as number, quotes[at] as number]
      if (at >= done && (end || quote)) {
        pieces.push(this.#text.slice(done, at))
        if (quote) pieces.push(escapeJson('"', quote - 1))
        if (end) pieces.push(escapeJson(toMask(labels[at] as number), depths[at] as number))
        done = at
        if (pieces.length > 4096) result += pieces.splice(0).join('')
      }
      done = Math.max(done, end)
    }
    return result + pieces.join('') + this.#text.slice(done)
  }
}

function escapeJson(text: string, depth: number): string {
  return depth === 0 ? text : escapeJson(JSON.stringify(text).slice(1, -1), depth - 1)
}
