/** Puts the values of a request's numbered masks back into its reply, once that has passed its rails. */
import { JSON_START } from '../content/json-text.js'
import { spreadRewrite } from '../content/spread.js'
import { withArguments } from '../content/tool-calls.js'
import { endsInOpenToken, type Pair, type Vault } from '../content/vault.js'
import { GrowingText } from '../util/growing-text.js'
import type { CheckedReply } from './checks/check-reply.js'
import { joinText, type Part, withText } from './parts.js'
import type { Restorer } from './restorer.js'

/** One reply. Reasoning keeps its tokens, since a signature may cover it. So does a call that the provider has run. */
class Restoring<S> {
  readonly #restorer: Restorer
  readonly #vault: Vault
  readonly #text = new GrowingText()
  readonly #pairs = new Map<string, string>()

  constructor(restorer: Restorer) {
    this.#restorer = restorer
    this.#vault = restorer.vault as Vault
  }

  /** `isWhole` says that the parts have all of their text, so that JSON in it can be read as such. */
  restore(checked: CheckedReply<S>, isWhole: boolean): CheckedReply<S> {
    const texts = checked.parts.filter((part) => part.type === 'text')
    const restored = new Map<unknown, Part<S>>()
    for (const choice of new Set(texts.map((part) => part.choice ?? 0))) {
      const own = texts.filter((part) => (part.choice ?? 0) === choice)
      const pieces = own.map(({ text }) => text)
      const whole = this.#vault.restore(pieces.join(''), isWhole ? JSON_START : null, (pair) =>
        this.#pairs.set(...pair),
      )
      const rewrites = spreadRewrite(pieces, whole, '')
      for (const [at, part] of own.entries())
        restored.set(part, withText(part, rewrites[at] as string))
    }
    for (const part of checked.parts) {
      if (part.type !== 'tool_call' || part.hasRun) continue
      const pairs: Pair[] = []
      const json = this.#vault.restore(part.call.function.arguments, JSON_START, (pair) =>
        pairs.push(pair),
      )
      if (pairs.length === 0) continue
      this.#restorer.noteRestored(part.call.id, new Map(pairs))
      const whole = { ...part, call: withArguments(part.call, json), changed: true }
      restored.set(part, whole).set(part.block ?? part, whole)
    }
    const parts = checked.parts.map((part) => {
      const whole = part.type === 'tool_piece' && restored.get(part.block)
      return whole && 'call' in whole
        ? { ...part, call: whole.call, changed: true }
        : (restored.get(part) ?? part)
    }) as Part<S>[]
    this.#text.add(joinText(parts))
    return { ...checked, parts, modified: checked.modified || parts.some(({ changed }) => changed) }
  }

  end(): void {
    this.#restorer.noteRestored(this.#text.toString(), this.#pairs)
  }
}

export function restoreReply<S>(restorer: Restorer, checked: CheckedReply<S>): CheckedReply<S> {
  const restoring = new Restoring<S>(restorer)
  const restored = restoring.restore(checked, true)
  restoring.end()
  return restored
}

/** The same for a stream. Parts wait while their text ends in what may be half a token. */
export async function* restoreStream<S>(
  restorer: Restorer,
  stream: AsyncIterable<CheckedReply<S>>,
) {
  const restoring = new Restoring<S>(restorer)
  const tails = new Map<number, string>()
  /** How a value with a quote or a backslash is written in JSON depends on all the text around it, so such a reply waits whole. */
  let waitsWhole = restorer.vault?.needsEscapes ? undefined : false
  let waiting: Part<S>[] = []
  let modified = false
  for await (const checked of stream) {
    for (const part of checked.parts) {
      waiting.push(part)
      if (part.type !== 'text') continue
      if (part.text.trim()) waitsWhole ??= /^\s*[[{"`]/.test(part.text)
      tails.set(part.choice ?? 0, ((tails.get(part.choice ?? 0) ?? '') + part.text).slice(-75))
    }
    modified ||= checked.modified
    if (!checked.block && (waitsWhole || [...tails.values()].some(endsInOpenToken))) continue
    const restored = restoring.restore(
      { parts: waiting, modified, block: checked.block },
      waitsWhole === true,
    )
    ;[waiting, modified] = [[], restored.modified]
    if (checked.block) restoring.end()
    yield restored
  }
  const rest = restoring.restore({ parts: waiting, modified }, waitsWhole === true)
  restoring.end()
  if (rest.parts.length > 0) yield rest
}
