/** How much of a provider's reply railtrace holds. Past that, the one request ends. */
import { Fault } from '../verdict/fault.js'

/** For a whole reply, for one event, and for what a stream has to hold. */
const MAX_BYTES = 20 * 2 ** 20
const MAX_STREAMED = 256 * 2 ** 20
/** Parsed and copied, an empty object takes as much memory as so many bytes of text. */
export const BYTES_PER_VALUE = 24
/** A shorter text cannot have so many values that they are worth counting. */
const MIN_COUNTED = 64 * 1024

/** What the replies of a process share. Its unit is a byte of JSON, which takes up to eight bytes of memory. */
export interface Budget {
  /** A negative count gives bytes back. It throws if there is no room. */
  add(bytes: number): void
}

/** Measures one reply. */
export class Meter {
  readonly #budget: Budget | undefined
  #held = 0
  #read = 0

  constructor(budget?: Budget) {
    this.#budget = budget
  }

  /** @throws Fault past the limit. A negative count gives bytes back. */
  hold(bytes: number): void {
    this.#held += bytes
    if (this.#held > MAX_BYTES) throw tooLarge('the reply needs more than 20 MiB to be checked')
    this.#budget?.add(bytes)
  }

  /** Counts what has arrived, whether or not it is held. */
  read(bytes: number): void {
    if ((this.#read += bytes) > MAX_STREAMED) throw tooLarge('the stream is longer than 256 MiB')
  }

  /** What a text of JSON takes once it is parsed, beyond its length. */
  weighValues(json: string): number {
    if (json.length < MIN_COUNTED) return 0
    return Math.max(0, BYTES_PER_VALUE * measureJson(json).values - json.length)
  }
}

function tooLarge(problem: string): Fault {
  return new Fault('ModelReplyError', `railtrace: ${problem}`)
}

/** Without parsing, which would spend seconds and gigabytes on 20 MiB of brackets. */
export function measureJson(json: string): { values: number; depth: number } {
  let [values, depth, deepest] = [0, 0, 0]
  let inString = false
  for (let at = 0; at < json.length; at++) {
    const char = json[at]
    if (char === '"') inString = !inString
    else if (inString) at += char === '\\' ? 1 : 0
    else if (char === ']' || char === '}') depth--
    else if (char === ',') values++
    else if (char === '[' || char === '{') {
      deepest = Math.max(deepest, ++depth)
      // The first item has no comma before it.
      if (json[at + 1] !== ']' && json[at + 1] !== '}') values++
    }
  }
  return { values, depth: deepest }
}
