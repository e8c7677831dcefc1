import { type Message, textOf } from '../../verdict/messages.js'
import { cutAfter, cutBefore, splitsPair } from './cuts.js'
import type { Exchange } from '../exchange.js'
import { hasRails } from '../options.js'
import { passOf, runRewriting, runStage } from '../checks/run-rails.js'

/** In windows: how much a rewrite may hold up before the rails are asked about the tail alone. */
const PATIENCE = 4

/**
 * Runs the output rails over a reply as it arrives, and says which text may leave.
 *
 * The end of each window is kept as the model wrote it, to open the next one. So a rail never sees
 * its own mask, and a match that was half there is judged again when it is whole.
 */
export class TextGuard {
  /** All that has been let through. */
  released = ''

  readonly #exchange: Exchange
  /** The prompt, then the window. */
  readonly #messages: Message[]
  readonly #unguarded: boolean
  #held = ''
  /** The length of `#held` at which the next check falls due. */
  #due: number
  #windows = 0
  #halfPair = ''

  constructor(exchange: Exchange, prompt: readonly Message[]) {
    this.#exchange = exchange
    this.#messages = [...prompt, { role: 'assistant' }]
    this.#unguarded = !hasRails(exchange.engine, 'output')
    this.#due = exchange.engine.streaming.chunkSize
  }

  get #sendsFirst(): boolean {
    return this.#unguarded || this.#exchange.engine.streaming.streamFirst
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
    while (!this.#exchange.blocked && this.#held.length >= this.#due) {
      const end = cutAfter(this.#held, this.#due)
      if (end === undefined) return
      const cleared = await this.#advance(this.#held.slice(0, end))
      if (cleared && !this.#sendsFirst) yield this.#release(cleared)
    }
  }

  /** Checks all that is still held, and returns what may leave. */
  async flush(): Promise<string> {
    const [held, halfPair] = [this.#held, this.#halfPair]
    this.#held = this.#halfPair = ''
    this.#due = this.#exchange.engine.streaming.chunkSize
    const checked = held && (await this.#run(runStage, held, this.#windows++))
    if (this.#exchange.blocked) return ''
    if (checked !== held) this.#exchange.modified = true
    return this.#release(this.#sendsFirst ? halfPair : checked)
  }

  /** Checks a window, drops its head from what is held, and returns that head as rewritten. */
  async #advance(window: string): Promise<string> {
    const { chunkSize, contextSize } = this.#exchange.engine.streaming
    const index = this.#windows++
    const checked = await this.#run(runStage, window, index)
    if (this.#exchange.blocked) return ''

    const cut = cutBefore(window, contextSize)
    let tail = window.slice(cut)
    if (!checked.endsWith(tail) && window.length > PATIENCE * (chunkSize + contextSize)) {
      tail = await this.#run(runRewriting, tail, index)
      if (this.#exchange.blocked) return ''
    }
    if (!checked.endsWith(tail)) {
      // A rewrite may lie across the cut. Doubling the window keeps the work linear.
      this.#due = window.length + Math.max(chunkSize, window.length)
      return ''
    }
    const head = checked.slice(0, checked.length - tail.length)
    if (head !== window.slice(0, cut)) this.#exchange.modified = true
    this.#held = this.#held.slice(cut)
    this.#due = window.length - cut + chunkSize
    return head
  }

  async #run(rails: typeof runStage, text: string, windowIndex: number): Promise<string> {
    const exchange = this.#exchange
    const last = this.#messages.length - 1
    // A rewrite counts only once it leaves: one in the tail may not hold when more text is there.
    const { modified } = exchange
    this.#messages[last] = { role: 'assistant', content: text }
    await rails(passOf(exchange, 'output', this.#messages, 0, windowIndex))
    exchange.modified = modified
    return textOf(this.#messages[last])
  }

  #release(text: string): string {
    this.released += text
    return text
  }
}
