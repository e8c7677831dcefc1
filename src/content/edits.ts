/** What a rewrite changed in a text, so that its pieces and the offsets into it can follow. */

/** `text` stands where the range from `start` to `end` was. */
export interface Edit {
  readonly start: number
  readonly end: number
  readonly text: string
}

/** Edits, in order, that turn `before` into `after`. They are found in linear time, and may not be the fewest. */
export function findEdits(before: string, after: string): Edit[] {
  // Align on long common runs first, since they are seldom a coincidence. Shorter runs then separate masks that
  // stand close together.
  return align(before, after, 12, 0).flatMap(({ start, end, text }) =>
    align(before.slice(start, end), text, 3, start),
  )
}

function align(before: string, after: string, anchor: number, offset: number): Edit[] {
  if (before === after) return []
  let tail = 0
  const shorter = Math.min(before.length, after.length)
  while (tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++
  const [old, now] = [before.slice(0, before.length - tail), after.slice(0, after.length - tail)]
  const edits: Edit[] = []
  for (let [from, to] = [0, 0]; from < old.length || to < now.length; from++, to++) {
    if (old[from] === now[to]) continue
    const [end, resume] = findAnchor(old, from, now, to, anchor)
    edits.push({ start: offset + from, end: offset + end, text: now.slice(to, resume) })
    ;[from, to] = [end, resume]
  }
  return edits
}

/** The nearest places from which the two texts agree for `size` characters, else their ends. */
function findAnchor(old: string, from: number, now: string, to: number, size: number) {
  const [inOld, inNow] = [new Map<string, number>(), new Map<string, number>()]
  for (let step = 0; from + step + size <= old.length || to + step + size <= now.length; step++) {
    const [left, right] = [from + step, to + step]
    const [a, b] = [old.slice(left, left + size), now.slice(right, right + size)]
    if (a.length === size && !inOld.has(a)) inOld.set(a, left)
    if (b.length === size && !inNow.has(b)) inNow.set(b, right)
    if (inNow.has(a)) return [left, inNow.get(a) as number] as const
    if (inOld.has(b)) return [inOld.get(b) as number, right] as const
  }
  return [old.length, now.length] as const
}

/** Applies the edits of a text to its pieces, one after another. A replacement goes to the piece in which it starts. */
export class PieceEditor {
  /** How much of the text has been taken. */
  offset = 0
  #edits: Edit[] = []
  #next = 0
  #replacedTo = 0

  /** Adds the edits of the part of the text that starts at `base`. */
  add(edits: readonly Edit[], base = 0): void {
    for (const { start, end, text } of edits)
      this.#edits.push({ start: base + start, end: base + end, text })
  }

  take(piece: string): string {
    const base = this.offset
    this.offset += piece.length
    let result = ''
    for (let edit: Edit | undefined; piece && (edit = this.#edits[this.#next]); this.#next++) {
      if (edit.start >= this.offset && edit.end > this.offset) break
      result += piece.slice(Math.max(0, this.#replacedTo - base), edit.start - base) + edit.text
      this.#replacedTo = edit.end
    }
    if (this.#next > 0 && this.#next === this.#edits.length) [this.#edits, this.#next] = [[], 0]
    return result + piece.slice(Math.max(0, this.#replacedTo - base))
  }
}

export function applyEdits(text: string, edits: readonly Edit[]): string {
  const editor = new PieceEditor()
  editor.add(edits)
  return editor.take(text)
}

type Moved = Readonly<Record<'start' | 'end' | 'length' | 'shift', number>>

/** Says where an offset into a text is after the text's edits. */
export class OffsetMap {
  /** `length` is that of the new text, and `shift` is how much longer the edits before it have made the text. */
  readonly #edits: Moved[] = []

  constructor(edits: readonly Edit[] = []) {
    for (const { start, end, text } of edits) this.add(start, end, text.length)
  }

  /** Adds an edit after all others. A mask can lie across a stream's pieces, so edits that touch become one. */
  add(start: number, end: number, length: number): void {
    const last = this.#edits.at(-1)
    if (last?.end === start)
      this.#edits[this.#edits.length - 1] = { ...last, end, length: last.length + length }
    else this.#edits.push({ start, end, length, shift: readShift(last) })
  }

  /** A copy of a citation, or a list of them, whose offsets point at the same words. */
  move<T>(value: T): T {
    if (this.#edits.length === 0 || typeof value !== 'object' || value === null) return value
    if (Array.isArray(value)) return value.map((item) => this.move(item)) as T
    const entries = Object.entries(value).map(([key, item]) => [
      key,
      typeof item === 'number' && /^(?:(?:start|end|check)_?)?(?:index|offset)$/i.test(key)
        ? this.moveOffset(item, key.startsWith('start'))
        : this.move(item),
    ])
    return Object.fromEntries(entries)
  }

  /** An offset inside an edit moves outward, so that a range still covers the mask. */
  moveOffset(offset: number, isStart = false): number {
    const edit = this.#edits[countWhile(this.#edits, ({ start }) => start < offset) - 1]
    if (!edit || offset >= edit.end) return offset + readShift(edit)
    return edit.start + edit.shift + (isStart ? 0 : edit.length)
  }
}

function readShift(edit: Moved | undefined): number {
  return edit ? edit.shift + edit.length - (edit.end - edit.start) : 0
}

/** How many items at the start of `items` pass `test`. No item may pass after one has failed. */
function countWhile<T>(items: readonly T[], test: (item: T) => boolean): number {
  let [low, high] = [0, items.length]
  while (low < high) {
    const middle = (low + high) >> 1
    if (test(items[middle] as T)) low = middle + 1
    else high = middle
  }
  return low
}
