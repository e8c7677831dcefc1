import { GrowingText } from '../../util/growing-text.js'
import { type CheckedReply, checkReply } from '../checks/check-reply.js'
import type { ReplyState } from '../checks/check-text.js'
import type { Block } from '../checks/state.js'
import { hasRails } from '../engine.js'
import { joinText, type Part, withText } from '../parts.js'
import { Windows } from './windows.js'

/**
 * The one loop that guards a stream. It takes the parts that arrived together, and yields those
 * that may leave together. A block is in the last thing that it yields.
 */
export async function* guardStream<S>(
  state: ReplyState,
  source: AsyncIterable<readonly Part<S>[]>,
  holdsCalls: boolean,
): AsyncGenerator<CheckedReply<S>> {
  const waiting = new WaitingParts<S>(state, holdsCalls)
  try {
    for await (const parts of source) {
      for (const part of parts) waiting.add(part)
      let checking: Promise<void> | undefined
      do {
        if (checking) await checking
        if (waiting.canRelease || waiting.block) {
          const checked = await waiting.release()
          if (checked.block) waiting.watch()
          yield checked
          if (checked.block) return
        }
      } while ((checking = waiting.checkNext()))
    }
    await waiting.checkRest()
    const last = await waiting.release()
    waiting.watch()
    yield last
  } finally {
    waiting.watch()
  }
}

/** Parts that wait to leave, in the order in which they came. Each leaves once it and all before it have passed. */
class WaitingParts<S> {
  block: Block | undefined

  readonly #state: ReplyState
  readonly #waiting: Part<S>[] = []
  /** One for all text of a choice, since a match could lie across two blocks, and one for each block of reasoning. */
  readonly #texts = new Map<unknown, Windows>()
  readonly #reasoning = new Map<unknown, Windows>()
  readonly #grown = new Set<Windows>()
  readonly #ended = new Set<Windows>()
  readonly #calls: Part<S>[] = []
  readonly #hasRun: Part<S>[] = []
  /** Each tool call that has passed, by its part and by its block. */
  readonly #passed = new Map<unknown, Part<S>>()
  /** Providers repeat citations in event after event. Each is checked once. */
  readonly #seen = new Map<string, string>()
  /** A tool call that the application must run waits for the end, so that no tool starts before a block. */
  #holdsCalls: boolean
  readonly #released = new GrowingText()
  #modified = false
  #isWatched = false

  constructor(state: ReplyState, holdsCalls: boolean) {
    this.#state = state
    this.#holdsCalls = holdsCalls
  }

  add(part: Part<S>): void {
    this.#waiting.push(part)
    const windows = this.#findWindows(part)
    if (part.type === 'tool_call') (part.hasRun ? this.#hasRun : this.#calls).push(part)
    else if (windows && 'text' in part) {
      windows.push(part.text, part.block)
      this.#grown.add(windows)
    } else if (windows) this.#ended.add(windows)
  }

  /** Starts the next check, or returns `undefined` if none is due. */
  checkNext(): Promise<void> | undefined {
    for (const windows of this.#grown) {
      const step = windows.step()
      if (step) return step.then(() => this.#note(windows))
      this.#grown.delete(windows)
    }
    for (const windows of this.#ended) {
      this.#ended.delete(windows)
      return windows.flush().then(() => this.#note(windows))
    }
    return this.#hasRun.length > 0 ? this.#checkCalls(this.#hasRun.splice(0)) : undefined
  }

  async checkRest(): Promise<void> {
    if (this.#calls.length > 0) await this.#checkCalls(this.#calls)
    for (const windows of [...this.#reasoning.values(), ...this.#texts.values()]) {
      if (this.block) return
      await windows.flush()
      this.#note(windows)
    }
    const { questions } = this.#state
    if (!this.block && !questions.isEmpty) this.block = await questions.settle(this.#state)
    this.#holdsCalls = Boolean(this.block)
  }

  watch(): void {
    if (this.#isWatched) return
    this.#isWatched = true
    for (const windows of [...this.#reasoning.values(), ...this.#texts.values()]) windows.watch()
  }

  get canRelease(): boolean {
    return this.#waiting.length > 0 && this.#isReady(this.#waiting[0] as Part<S>)
  }

  async release(): Promise<CheckedReply<S>> {
    let parts = this.#takeReady()
    if (parts.some(isWhole)) parts = await this.#checkWhole(parts)
    // Tool-call rails get the reply so far.
    if (hasRails(this.#state.engine, 'tool_call')) this.#released.add(joinText(parts))
    this.#modified ||= parts.some(({ changed }) => changed)
    return { parts, modified: this.#modified, block: this.block }
  }

  #takeReady(): Part<S>[] {
    const parts: Part<S>[] = []
    let taken = 0
    for (const part of this.#waiting) {
      if (!this.#isReady(part)) break
      const windows = this.#findWindows(part)
      if (windows && part.type === 'text' && part.text.length > windows.ready) {
        this.#waiting[taken] = { ...part, text: part.text.slice(windows.ready) }
        parts.push(this.#settle({ ...part, text: part.text.slice(0, windows.ready) }, windows))
        break
      }
      parts.push(this.#settle(part, windows))
      taken++
    }
    this.#waiting.splice(0, taken)
    return parts
  }

  #isReady(part: Part<S>): boolean {
    if (part.type === 'tool_call' || part.type === 'tool_piece') {
      const call = this.#passed.get(part.type === 'tool_call' ? part : part.block)
      return !this.#holdsCalls || (call?.type === 'tool_call' && call.hasRun === true)
    }
    const windows = this.#findWindows(part)
    if (!windows) return !(this.block && isWhole(part))
    if (!('text' in part)) return !this.#ended.has(windows) && !windows.block
    const isDivisible =
      part.type === 'text' && (part.divisible === 'always' || (part.divisible && this.block))
    return windows.ready >= (isDivisible ? Math.min(1, part.text.length) : part.text.length)
  }

  /** `part` as the rails left it. */
  #settle(part: Part<S>, windows: Windows | undefined): Part<S> {
    if (part.type === 'tool_call') return this.#passed.get(part) ?? part
    if (part.type === 'tool_piece') {
      const whole = this.#passed.get(part.block)
      return whole?.type === 'tool_call' && whole.changed
        ? { ...part, call: whole.call, changed: true }
        : part
    }
    if (!windows) return part
    const checked = 'text' in part ? withText(part, windows.take(part.text)) : part
    const sharesFate = part.type === 'end' || (part.type === 'reasoning' && part.sealed)
    return sharesFate && windows.modified ? { ...checked, changed: true } : checked
  }

  async #checkWhole(parts: Part<S>[]): Promise<Part<S>[]> {
    const key = (part: Part<S> & { text: string }) => `${part.type} ${part.text}`
    const unseen = parts.filter(isWhole).filter((part) => !this.#seen.has(key(part)))
    const fresh = [...new Map(unseen.map((part) => [key(part), part])).values()]
    const checked = await checkReply(this.#state, fresh)
    this.block = checked.block
    if (this.block) return []
    for (const [at, part] of fresh.entries())
      this.#seen.set(key(part), (checked.parts[at] as typeof part).text)
    return parts.map((part) =>
      isWhole(part) ? withText(part, this.#seen.get(key(part)) as string) : part,
    )
  }

  async #checkCalls(calls: Part<S>[]): Promise<void> {
    const { parts, block } = await checkReply(this.#state, calls, String(this.#released))
    this.block = block
    for (const [at, part] of parts.entries()) {
      this.#passed.set(calls[at], part)
      if (part.block !== undefined) this.#passed.set(part.block, part)
    }
  }

  #findWindows(part: Part<S>): Windows | undefined {
    if (part.type === 'end') return this.#reasoning.get(part.block)
    if (part.type !== 'text' && (part.type !== 'reasoning' || part.block === undefined)) return
    const [all, key] =
      part.type === 'text' ? [this.#texts, part.choice ?? 0] : [this.#reasoning, part.block]
    let windows = all.get(key)
    if (!windows) {
      windows =
        part.type === 'text'
          ? new Windows(this.#state)
          : new Windows(this.#state, 'reasoning', part.sealed)
      all.set(key, windows)
    }
    return windows
  }

  #note({ block, modified }: Windows): void {
    this.block = block
    this.#modified ||= modified
  }
}

/** Whether a part has text that came in one piece, and is checked when its turn to leave has come. */
function isWhole<S>(part: Part<S>): part is Part<S> & { text: string } {
  const comesWhole =
    part.type === 'other' || (part.type === 'reasoning' && part.block === undefined)
  return comesWhole && part.text !== ''
}
