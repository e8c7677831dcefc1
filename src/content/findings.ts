import type { Nesting } from './search.js'

const QUOTE = 0xffffff

/**
 * The labelled ranges that a detector found in one text. They hold nothing of the text. They are in
 * a typed array, so that millions of them need twelve bytes each.
 */
export class Findings {
  /** How often each label was found. */
  readonly counts = new Map<string, number>()
  readonly #labels: string[] = []
  /** For each range: its start, its end, and its label's index with its depth in JSON strings. */
  #ranges = new Uint32Array(12)
  #length = 0
  #isSorted = true

  add(label: string, start: number, end: number, { depth, number }: Nesting): void {
    const count = this.counts.get(label) ?? 0
    this.counts.set(label, count + 1)
    if (count === 0) this.#labels.push(label)
    // A number that is masked becomes a string.
    if (number) this.#push(number.start, number.start, QUOTE, depth)
    this.#push(start, end, this.#labels.indexOf(label), number ? depth + 1 : depth)
    if (number) this.#push(number.end, number.end, QUOTE, depth)
  }

  #push(start: number, end: number, label: number, depth: number): void {
    if (this.#length === this.#ranges.length) {
      const grown = new Uint32Array(2 * this.#length)
      grown.set(this.#ranges)
      this.#ranges = grown
    }
    this.#isSorted &&= this.#length === 0 || this.start(this.size - 1) <= start
    this.#ranges[this.#length++] = start
    this.#ranges[this.#length++] = end
    this.#ranges[this.#length++] = label * 16 + depth
  }

  get size(): number {
    return this.#length / 3
  }

  start(index: number): number {
    return this.#ranges[3 * index] as number
  }

  /** A range with no label is where a quotation mark has to go. */
  at(index: number) {
    const kind = this.#ranges[3 * index + 2] as number
    const end = this.#ranges[3 * index + 1] as number
    return { start: this.start(index), end, label: this.#labels[kind >>> 4], depth: kind & 15 }
  }

  /** A view of the ranges that start before `offset`, to apply as masks. */
  before(offset: number): Findings {
    this.sort()
    const view = new Findings()
    view.#labels.push(...this.#labels)
    view.#ranges = this.#ranges
    while (view.size < this.size && this.start(view.size) < offset) view.#length += 3
    return view
  }

  /** Puts the ranges in the order in which they stand in the text. */
  sort(): void {
    if (this.#isSorted) return
    const order = new Uint32Array(this.size).map((_, index) => index)
    order.sort((a, b) => this.start(a) - this.start(b) || a - b)
    const old = this.#ranges.slice()
    for (let at = 0; at < this.#length; at++)
      this.#ranges[at] = old[3 * (order[Math.floor(at / 3)] as number) + (at % 3)] as number
    this.#isSorted = true
  }
}
