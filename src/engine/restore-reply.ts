/** Puts the values of a request's tokens back into its reply, once that has passed its rails. */
import { spreadRewrite } from '../content/spread.js'
import { endsInOpenToken, MAX_TOKEN_LENGTH } from '../content/tokens.js'
import { withArguments } from '../content/tool-calls.js'
import type { Hidden } from '../content/vault.js'
import { groupBy } from '../util/group-by.js'
import { GrowingText } from '../util/growing-text.js'
import type { CheckedReply } from './checks/check-reply.js'
import { writesBack } from './file-calls.js'
import type { HiddenValues } from './hidden-values.js'
import { type Part, withText } from './parts.js'

/** One reply. Reasoning keeps its tokens, since a signature may cover it. So does a call that the provider has run. */
class Restoring<S> {
  readonly #values: HiddenValues
  /** For each choice: its text so far, and the values that were restored into it. */
  readonly #choices = new Map<number, { text: GrowingText; hidden: Set<Hidden> }>()
  /** The tool calls that have been restored, by block. */
  readonly #calls = new Map<unknown, Part<S> & { type: 'tool_call' }>()

  constructor(values: HiddenValues) {
    this.#values = values
  }

  /** `isWhole` says that the parts have all of their text, so that JSON in it can be read as such. */
  restore(checked: CheckedReply<S>, isWhole: boolean): CheckedReply<S> {
    const restored = new Map<Part<S>, Part<S>>()
    const texts = checked.parts.filter((part) => part.type === 'text')
    for (const [choice, own] of groupBy(texts, (part) => part.choice ?? 0)) {
      const rewrites = this.#restoreText(
        choice,
        own.map(({ text }) => text),
        isWhole,
      )
      for (const [at, part] of own.entries())
        restored.set(part, withText(part, rewrites[at] as string))
    }
    for (const part of checked.parts) {
      if (part.type === 'tool_call' && !part.hasRun && !part.isFixed)
        restored.set(part, this.#restoreCall(part))
      else if (part.restores && 'text' in part)
        restored.set(part, withText(part, this.#restoreWhole(part)))
    }
    const parts = checked.parts.map((part) => {
      const whole = part.type === 'tool_piece' && this.#calls.get(part.block)
      return whole ? { ...part, call: whole.call, changed: true } : (restored.get(part) ?? part)
    })
    return { ...checked, parts, modified: checked.modified || parts.some(({ changed }) => changed) }
  }

  #restoreText(choice: number, pieces: string[], isWhole: boolean): string[] {
    const own = this.#choices.get(choice) ?? { text: new GrowingText(), hidden: new Set() }
    this.#choices.set(choice, own)
    const whole = this.#values.vault.restore(pieces.join(''), {
      form: isWhole ? 'reply' : 'piece',
      onRestored: (hidden) => own.hidden.add(hidden),
    })
    own.text.add(whole)
    return spreadRewrite(pieces, whole, '')
  }

  #restoreWhole({ type, text }: { type: string; text: string }): string {
    const hidden = new Set<Hidden>()
    const whole = this.#values.vault.restore(text, {
      form: 'reply',
      onRestored: (each) => hidden.add(each),
    })
    // A client sends a summary back without the messages that it sums up, so its values have to be remembered.
    if (type === 'reasoning') this.#values.noteRestored('said', whole, hidden)
    return whole
  }

  #restoreCall(part: Part<S> & { type: 'tool_call' }): Part<S> {
    const { vault } = this.#values
    const hidden = new Set<Hidden>()
    const json = vault.restore(part.call.function.arguments, {
      withWithheld: writesBack(part.call, vault),
      onRestored: (each) => hidden.add(each),
    })
    if (hidden.size === 0) return part
    this.#values.noteRestored('call', json, hidden)
    const whole = { ...part, call: withArguments(part.call, json), changed: true }
    this.#calls.set(part.block ?? part, whole)
    return whole
  }

  end(): void {
    for (const { text, hidden } of this.#choices.values())
      this.#values.noteRestored('said', text.toString(), hidden)
  }
}

export function restoreReply<S>(values: HiddenValues, checked: CheckedReply<S>): CheckedReply<S> {
  const restoring = new Restoring<S>(values)
  const restored = restoring.restore(checked, true)
  restoring.end()
  return restored
}

/** The same for a stream. Parts wait while their text ends in what may be half a token. */
export async function* restoreStream<S>(
  values: HiddenValues,
  stream: AsyncIterable<CheckedReply<S>>,
) {
  const { vault } = values
  const restoring = new Restoring<S>(values)
  /** The end of each choice whose text may stop inside a token. */
  const openTails = new Map<number, string>()
  /** How a value with a quote or a backslash is written in JSON depends on all the text around it, so such a reply waits whole. */
  let waitsWhole = vault.restoresAny && vault.values.hasEscapes ? undefined : false
  let waiting: Part<S>[] = []
  let modified = false
  try {
    for await (const checked of stream) {
      for (const part of checked.parts) {
        waiting.push(part)
        if (part.type !== 'text' || !vault.restoresAny) continue
        if (part.text.trim()) waitsWhole ??= /^\s*[[{"`]/.test(part.text)
        const choice = part.choice ?? 0
        const tail = ((openTails.get(choice) ?? '') + part.text).slice(-MAX_TOKEN_LENGTH)
        if (endsInOpenToken(tail)) openTails.set(choice, tail)
        else openTails.delete(choice)
      }
      modified ||= checked.modified
      if (!checked.block && (waitsWhole || openTails.size > 0)) continue
      const restored = restoring.restore(
        { parts: waiting, modified, block: checked.block },
        waitsWhole === true,
      )
      ;[waiting, modified] = [[], restored.modified]
      yield restored
    }
    const rest = restoring.restore({ parts: waiting, modified }, waitsWhole === true)
    if (rest.parts.length > 0) yield rest
  } finally {
    restoring.end()
  }
}
