import { JSON_START, type JsonState, scanJson } from '../../content/json-text.js'
import type { Message } from '../../content/messages.js'
import { checkText } from '../checks/check-reply.js'
import type { Block, CheckScope, RailsJob } from '../checks/run-rails.js'
import { hasRails } from '../options.js'
import { findHeadEnd, findWindowEnd, splitsPair } from './cuts.js'

/** In windows: how much a rewrite may hold up before the rails are asked about the tail alone. */
const PATIENCE = 4

/**
 * Runs the output rails over one text as it arrives, and says which of it may leave.
 *
 * The end of each window is kept as the model wrote it, to open the next one. So a rail never sees
 * its own mask, and a match that was half there is judged again when it is whole.
 */
export class Windows {
  /** All that has been let through. */
  released = ''
  /** A rewrite counts only once it leaves: one in the tail may not hold when more text is there. */
  modified = false
  block: Block | undefined

  readonly #scope: CheckScope
  readonly #prompt: readonly Message[]
  readonly #part: RailsJob['part']
  readonly #unguarded: boolean
  readonly #sendsFirst: boolean
  #held = ''
  /** Where a reader of JSON stands at the start of `#held`. */
  #json: JsonState | null = JSON_START
  /** The length of `#held` at which the next check falls due. */
  #due: number
  #count = 0
  #halfPair = ''

  constructor(scope: CheckScope, prompt: readonly Message[], part?: RailsJob['part']) {
    this.#scope = scope
    this.#prompt = prompt
    this.#part = part
    this.#unguarded = !hasRails(scope.engine, 'output')
    this.#sendsFirst = this.#unguarded || scope.engine.streaming.streamFirst
    this.#due = scope.engine.streaming.chunkSize
  }

  /** Takes new text, and yields what may now leave. After a block, nothing does. */
  async *push(text: string): AsyncGenerator<string> {
    if (this.#sendsFirst) {
      const all = this.#halfPair + text
      const end = all.length - Number(splitsPair(all, all.length))
      this.#halfPair = all.slice(end)
      if (end > 0) yield this.#release(all.slice(0, end))
      if (this.#unguarded) return
    }
    this.#held += text
    while (!this.block && this.#held.length >= this.#due) {
      const end = findWindowEnd(this.#held, this.#due)
      if (end === undefined) return
      const head = await this.#advance(this.#held.slice(0, end))
      if (head && !this.#sendsFirst) yield this.#release(head)
    }
  }

  /** Checks all that is still held, and returns what may leave. */
  async flush(): Promise<string> {
    const held = this.#held
    const checked = held && (await this.#check(held, this.#count++, this.#json))
    if (this.block) return ''
    this.modified ||= checked !== held
    return this.#release(this.#sendsFirst ? this.#halfPair : checked)
  }

  /** Checks a window, drops its head from what is held, and returns that head as rewritten. */
  async #advance(window: string): Promise<string> {
    const { chunkSize, contextSize } = this.#scope.engine.streaming
    const index = this.#count++
    const checked = await this.#check(window, index, this.#json)
    if (this.block) return ''

    const json = this.#json && scanJson(window, this.#json) ? this.#json : null
    const cut = findHeadEnd(window, contextSize, json)
    const atCut = (json && scanJson(window.slice(0, cut), json)) ?? null
    let tail = window.slice(cut)
    if (!checked.endsWith(tail) && window.length > PATIENCE * (chunkSize + contextSize)) {
      tail = await this.#check(tail, index, atCut, 'rewriting')
      if (this.block) return ''
    }
    if (!checked.endsWith(tail)) {
      // A rewrite may lie across the cut. Doubling the window keeps the work linear.
      this.#due = window.length + Math.max(chunkSize, window.length)
      return ''
    }
    const head = checked.slice(0, checked.length - tail.length)
    this.modified ||= head !== window.slice(0, cut)
    this.#held = this.#held.slice(cut)
    this.#json = atCut
    this.#due = window.length - cut + chunkSize
    return head
  }

  async #check(text: string, index: number, json: JsonState | null, only?: 'rewriting') {
    const job = { part: this.#part, window: { index, json }, ...(only && { only }) }
    const result = await checkText(this.#scope, this.#prompt, text, job)
    this.block = result.block
    return result.text
  }

  #release(text: string): string {
    this.released += text
    return text
  }
}
