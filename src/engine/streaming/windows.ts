import { findHeadEnd, findWindowEnd } from '../../content/cuts.js'
import { applyEdits, type Edit, findEdits, PieceEditor } from '../../content/edits.js'
import { JSON_START, type JsonState, scanJson } from '../../content/json-text.js'
import { GrowingText } from '../../util/growing-text.js'
import { checkBlocks } from '../checks/check-blocks.js'
import { dropOpenEnd, type ReplyState, watchText } from '../checks/check-text.js'
import type { Window } from '../checks/details.js'
import type { Block } from '../checks/state.js'

/**
 * If a rewrite has held back this many windows of text, the rails are asked about the tail alone, to find a safe
 * cut.
 */
const PATIENCE = 4
/**
 * A detector sees this many characters of the text that has already left, since a cue such as "phone" may stand
 * there.
 */
const LOOK_BACK = 50
/** If so much more than a window has arrived at once, small windows would only cost more checks. */
const MIN_BACKLOG = 2000

/**
 * Runs the output rails over one text as it arrives, and says which of it may leave, and how.
 *
 * The end of each window is kept as the model wrote it, to open the next one. So a rail never sees
 * its own mask, and a match that was half there is judged again when it is whole.
 */
export class Windows {
  /** Set when a rewritten part leaves. A rewrite in the held tail does not count yet, since more text may undo it. */
  modified = false
  block: Block | undefined

  readonly #state: ReplyState
  readonly #part: 'reasoning' | undefined
  readonly #editor = new PieceEditor()
  readonly #sendsFirst: boolean
  /** A signed text cannot leave in part if a rail might yet change it. */
  readonly #isWhole: boolean
  /** For the monitors: all that has been checked, as it was written and as the rails left it. */
  #kept: { written: GrowingText; checked: GrowingText } | undefined
  #held = ''
  /** The offset of `#held` in the text. All before it has been checked. */
  #start = 0
  /** The offsets in `#held` at which another block begins. */
  #seams: number[] = []
  #lastBlock: unknown
  /** The text just before `#held`, and where a reader of JSON stands at its start. */
  #before = ''
  #json: JsonState | null = JSON_START
  /** The edits that lie in `#before`, with their offsets in the text. */
  #editsBefore: Edit[] = []
  /** The length of `#held` at which the next check falls due. */
  #due: number
  #chunkSize: number
  #count = 0
  /** Whether all of the text is there. */
  #hasArrived = false
  /** Whether all of it has passed. */
  #hasPassed = false
  /** Whether only detectors' masks made the last check's edits. */
  #hasExactEdits = true

  constructor(state: ReplyState, part?: 'reasoning', sealed = false) {
    const { rails, streaming, plan } = state.engine
    this.#state = state
    this.#part = part
    this.#sendsFirst = !rails.output.enforces || streaming.streamFirst
    this.#isWhole = sealed && rails.output.rewrites
    this.#due = this.#isWhole ? Number.POSITIVE_INFINITY : plan.firstSize
    this.#chunkSize = plan.firstChunkSize
    if (plan.atEnd.length > 0)
      this.#kept = { written: new GrowingText(), checked: new GrowingText() }
  }

  /** How many characters `take` can give. Below zero, not even an empty piece may leave. */
  get ready(): number {
    if (this.#isWhole && !this.#hasPassed) return -1
    return this.#start + (this.#sendsFirst ? this.#held.length : 0) - this.#editor.offset
  }

  /** The next piece of the text, as the rails left it. */
  take(piece: string): string {
    return this.#editor.take(piece)
  }

  push(text: string, block: unknown): void {
    // With no rail to read it, none of the text is kept.
    if (this.#state.engine.plan.windowed.length === 0) {
      this.#start += text.length
      return
    }
    if (this.#held && block !== this.#lastBlock) this.#seams.push(this.#held.length)
    this.#lastBlock = block
    this.#held += text
  }

  /** Checks the next window, or returns `undefined` if none is due. */
  step(): Promise<void> | undefined {
    const { length } = this.#held
    const backlog = length > this.#due + MIN_BACKLOG ? length - MIN_BACKLOG / 2 : 0
    const from = Math.max(this.#due, Math.min(backlog, this.#state.engine.plan.maxSize))
    const end = length >= from ? findWindowEnd(this.#held, from) : undefined
    return end === undefined ? undefined : this.#advance(this.#held.slice(0, end))
  }

  /** Checks all that is still held. */
  async flush(): Promise<void> {
    const { length } = this.#held
    this.#hasArrived = true
    const isOnce = this.#due === Number.POSITIVE_INFINITY
    const edits =
      length > 0 ? await this.#check(0, length, isOnce ? undefined : this.#toWindow(length)) : []
    if (this.block) return
    this.#settle(length, edits)
    this.#hasPassed = true
  }

  /** Gives the monitors the text that they have not seen, however the stream has ended. */
  watch(): void {
    const { plan, rails } = this.#state.engine
    const [written, checked] = [
      String(this.#kept?.written ?? ''),
      String(this.#kept?.checked ?? ''),
    ]
    this.#kept = undefined
    if (written) watchText(this.#state, plan.atEnd, this.#part, written, checked, this.block)
    else if (!rails.output.enforces && this.#held)
      watchText(this.#state, plan.windowed, this.#part, this.#held)
  }

  async #advance(text: string): Promise<void> {
    const { plan } = this.#state.engine
    const { chunkSize, contextSize } = plan
    const json = this.#json && scanJson(this.#before, this.#json)
    const isJson = json && scanJson(text, json)
    const sure = plan.local ? findHeadEnd(text, plan.local, isJson ? json : null) : text.length
    let cut = findHeadEnd(text.slice(0, sure), plan, isJson ? json : null)
    const window = this.#toWindow(this.#sendsFirst ? text.length : cut, text.length - sure)
    const edits = await this.#check(0, text.length, window)
    if (this.block) return
    if (!isJson) this.#json = null

    let head = edits.filter(
      ({ start, end }) =>
        start < cut || (start === end && end === cut && cut > 0 && /\w/.test(text.charAt(cut - 1))),
    )
    if (this.#hasExactEdits) {
      // A mask leaves whole or not at all.
      while ((head.at(-1)?.end ?? 0) > cut) {
        cut = findHeadEnd(text.slice(0, head.at(-1)?.start), AT_A_GAP, isJson ? json : null)
        head = head.filter(({ start }) => start < cut)
      }
    } else {
      // The tail may be checked alone, so it must not begin inside a secret.
      if (plan.local)
        cut = findHeadEnd(
          text.slice(0, cut),
          { ...plan.local, contextSize: 0 },
          isJson ? json : null,
        )
      const checked = applyEdits(text, edits)
      let tail = text.slice(cut)
      if (!checked.endsWith(tail) && text.length > PATIENCE * (chunkSize + contextSize)) {
        const before = this.#before + text.slice(0, cut)
        tail = applyEdits(
          tail,
          await this.#check(cut, text.length, { ...window, before, settled: 0 }, true),
        )
        if (this.block) return
      }
      // A rewrite may lie across the cut.
      if (!checked.endsWith(tail)) [cut, head] = [0, []]
      else head = findEdits(text.slice(0, cut), checked.slice(0, checked.length - tail.length))
    }
    this.#settle(cut, head)
    const kept = text.length - cut
    this.#chunkSize = Math.min(chunkSize, 2 * this.#chunkSize)
    // While a long match is open, the window doubles, which keeps the work linear.
    const isOpen = kept > 2 * (chunkSize + contextSize) || (cut === 0 && !this.#hasExactEdits)
    this.#due = kept + (isOpen ? Math.max(kept, chunkSize) : this.#chunkSize)
  }

  #toWindow(settled: number, unsure = 0): Window {
    return { index: this.#count++, before: this.#before, json: this.#json, settled, unsure }
  }

  /** Lets the first `length` characters that are held leave, with these edits. */
  #settle(length: number, edits: readonly Edit[]): void {
    const head = this.#held.slice(0, length)
    this.modified ||= edits.length > 0
    this.#editor.add(edits, this.#start)
    this.#kept?.written.add(head)
    this.#kept?.checked.add(applyEdits(head, edits))
    for (const { start, end, text } of edits)
      this.#editsBefore.push({ start: this.#start + start, end: this.#start + end, text })
    this.#start += length
    this.#held = this.#held.slice(length)
    this.#seams = this.#seams.map((at) => at - length).filter((at) => at > 0)
    const left = this.#before + head
    const contextSize = this.#state.engine.plan.contextSize + LOOK_BACK
    const base = this.#start - left.length
    let from = findHeadEnd(left, { ...AT_A_GAP, contextSize }, this.#json)
    // A detector's service gets `#before` with each whole secret blanked, so it must not begin inside one.
    for (const { start, end } of this.#editsBefore)
      if (start < base + from) from = Math.max(from, Math.min(end - base, left.length))
    this.#editsBefore = this.#editsBefore.filter(({ end }) => end > base + from)
    this.#json &&= scanJson(left.slice(0, from), this.#json) ?? null
    this.#before = left.slice(from)
  }

  async #check(
    from: number,
    to: number,
    window: Window | undefined,
    onlyRewriting = false,
  ): Promise<Edit[]> {
    const { windowed } = this.#state.engine.plan
    const starts = [from, ...this.#seams.filter((at) => from < at && at < to)]
    const blocks = starts.map((start, at) => this.#held.slice(start, starts[at + 1] ?? to))
    const rails = onlyRewriting ? windowed.filter(({ rewrites }) => rewrites) : windowed
    const { texts, text, block, edits } = await checkBlocks(this.#state, blocks, {
      part: this.#part,
      window,
      rails,
    })
    this.#hasExactEdits = edits !== undefined
    this.block = block
    if (block) {
      this.#kept?.written.add(blocks.join(''))
      this.#kept?.checked.add(this.#hasArrived ? text : dropOpenEnd(this.#state, text))
    }
    return edits ?? findEdits(blocks.join(''), texts.join(''))
  }
}

const AT_A_GAP = { contextSize: 0, findOpen: ({ length }: string) => length }
