import { findHeadEnd, findWindowEnd } from '../../content/cuts.js'
import { findEdits, PieceEditor } from '../../content/edits.js'
import { JSON_START, type JsonState, scanJson } from '../../content/json-text.js'
import { checkBlocks, type ReplyScope } from '../checks/check-reply.js'
import type { Block } from '../checks/run-rails.js'
import { Past } from './past.js'

/** In windows: how much a rewrite may hold up before the rails are asked about the tail alone. */
const PATIENCE = 4

/**
 * Runs the output rails over one text as it arrives, and says which of it may leave, and how.
 *
 * The end of each window is kept as the model wrote it, to open the next one. So a rail never sees
 * its own mask, and a match that was half there is judged again when it is whole.
 */
export class Windows {
  /** A rewrite counts only once it may leave: one in the tail may not hold when more text is there. */
  modified = false
  block: Block | undefined

  readonly #scope: ReplyScope
  readonly #part: 'reasoning' | undefined
  readonly #editor = new PieceEditor()
  readonly #past: Past | undefined
  readonly #sendsFirst: boolean
  /** A signed text cannot leave in part if a rail might yet change it. */
  readonly #isWhole: boolean
  #held = ''
  /** The offset of `#held` in the text. All before it has been checked. */
  #start = 0
  /** The offsets in `#held` at which another block begins. */
  #seams: number[] = []
  #lastBlock: unknown
  /** Where a reader of JSON stands at the start of `#held`. */
  #json: JsonState | null = JSON_START
  /** The length of `#held` at which the next check falls due. */
  #due: number
  #count = 0
  #hasEnded = false

  constructor(scope: ReplyScope, part?: 'reasoning', sealed = false) {
    const { rails, streaming } = scope.engine
    this.#scope = scope
    this.#part = part
    this.#past = Past.keptFor(rails.output.all)
    this.#sendsFirst = !rails.output.enforces || streaming.streamFirst
    this.#isWhole = sealed && rails.output.rewrites
    this.#due = this.#isWhole ? Number.POSITIVE_INFINITY : streaming.chunkSize
  }

  /** How many characters `take` can give. Below zero, not even an empty piece may leave. */
  get ready(): number {
    if (this.#isWhole && !this.#hasEnded) return -1
    return this.#start + (this.#sendsFirst ? this.#held.length : 0) - this.#editor.offset
  }

  /** The next piece of the text, as the rails left it. */
  take(piece: string): string {
    return this.#editor.take(piece)
  }

  push(text: string, block: unknown): void {
    if (this.#held && block !== this.#lastBlock) this.#seams.push(this.#held.length)
    this.#lastBlock = block
    this.#held += text
  }

  /** Checks the next window, or returns `undefined` if none is due. */
  step(): Promise<void> | undefined {
    const end = this.#held.length >= this.#due ? findWindowEnd(this.#held, this.#due) : undefined
    return end === undefined ? undefined : this.#advance(this.#held.slice(0, end))
  }

  /** Checks all that is still held. */
  async flush(): Promise<void> {
    const held = this.#held
    const checked = held && (await this.#check(0, held.length, this.#count++, this.#json))
    if (this.block) return
    this.#settle(held, checked)
    this.#hasEnded = true
  }

  /** At the end: a match that no window held whole has left. It still gets its verdict, and a block stops what follows. */
  async findMiss(): Promise<void> {
    const miss =
      this.#count > 1 &&
      !this.block &&
      this.#past?.findMiss(this.#scope.engine.holdBack.contextSize)
    if (miss)
      this.block = (
        await checkBlocks(this.#scope, [miss.text], { part: this.#part, rail: miss.rail })
      ).block
  }

  async #advance(window: string): Promise<void> {
    const { streaming, holdBack } = this.#scope.engine
    const [{ chunkSize }, { contextSize }] = [streaming, holdBack]
    const index = this.#count++
    const checked = await this.#check(0, window.length, index, this.#json)
    if (this.block) return

    const json = this.#json && scanJson(window, this.#json) ? this.#json : null
    const cut = findHeadEnd(window, holdBack, json)
    const atCut = (json && scanJson(window.slice(0, cut), json)) ?? null
    let tail = window.slice(cut)
    if (!checked.endsWith(tail) && window.length > PATIENCE * (chunkSize + contextSize)) {
      tail = await this.#check(cut, window.length, index, atCut, 'rewriting')
      if (this.block) return
    }
    if (!checked.endsWith(tail)) {
      // A rewrite may lie across the cut. Doubling the window keeps the work linear.
      this.#due = window.length + Math.max(chunkSize, window.length)
      return
    }
    this.#settle(window.slice(0, cut), checked.slice(0, checked.length - tail.length))
    this.#json = atCut
    const kept = window.length - cut
    // While a long match is open, the window grows in the same way.
    this.#due = kept + (kept > 2 * (chunkSize + contextSize) ? kept : chunkSize)
  }

  /** Lets the first of what is held leave as `checked`. */
  #settle(head: string, checked: string): void {
    this.modified ||= checked !== head
    const edits = findEdits(head, checked)
    this.#editor.add(edits, this.#start)
    this.#past?.add(head, edits, this.#start)
    this.#start += head.length
    this.#held = this.#held.slice(head.length)
    this.#seams = this.#seams.map((at) => at - head.length).filter((at) => at > 0)
  }

  async #check(
    from: number,
    to: number,
    index: number,
    json: JsonState | null,
    only?: 'rewriting',
  ) {
    const starts = [from, ...this.#seams.filter((at) => from < at && at < to)]
    const blocks = starts.map((start, at) => this.#held.slice(start, starts[at + 1] ?? to))
    const job = { part: this.#part, window: { index, json }, only }
    const { texts, block } = await checkBlocks(this.#scope, blocks, job)
    this.block = block
    return texts.join('')
  }
}
