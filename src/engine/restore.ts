/** Puts the values of a request's numbered masks back into its reply, once that has passed its rails. */
import { JSON_START, type JsonState, scanJson } from '../content/json-text.js'
import { spreadRewrite } from '../content/spread.js'
import { withArguments } from '../content/tool-calls.js'
import type { Vault } from '../content/vault.js'
import type { CheckedReply } from './checks/check-reply.js'
import { joinText, type Part, withText } from './parts.js'

/** Reasoning keeps its tokens, since a signature may cover it. So does a call that the provider has run. */
export function restoreReply<S>(
  vault: Vault,
  checked: CheckedReply<S>,
  json: JsonState | null = JSON_START,
): CheckedReply<S> {
  const texts = checked.parts.filter((part) => part.type === 'text')
  const restored = new Map<unknown, Part<S>>()
  for (const choice of new Set(texts.map((part) => part.choice ?? 0))) {
    const own = texts.filter((part) => (part.choice ?? 0) === choice)
    const pieces = own.map(({ text }) => text)
    const rewrites = spreadRewrite(pieces, vault.restore(pieces.join(''), json), '')
    for (const [at, part] of own.entries())
      restored.set(part, withText(part, rewrites[at] as string))
  }
  for (const part of checked.parts) {
    if (part.type !== 'tool_call' || part.hasRun) continue
    const json = vault.restore(part.call.function.arguments)
    if (json === part.call.function.arguments) continue
    const call = withArguments(part.call, json)
    restored
      .set(part, { ...part, call, changed: true })
      .set(part.block ?? part, { ...part, call, changed: true })
  }
  const parts = checked.parts.map((part) => {
    const whole = part.type === 'tool_piece' && restored.get(part.block)
    return whole && 'call' in whole
      ? { ...part, call: whole.call, changed: true }
      : (restored.get(part) ?? part)
  }) as Part<S>[]
  return { ...checked, parts, modified: checked.modified || parts.some(({ changed }) => changed) }
}

/** The same for a stream. Parts wait while their text ends in what may be half a token. */
export async function* restoreStream<S>(
  vault: Vault,
  stream: AsyncIterable<CheckedReply<S>>,
): AsyncGenerator<CheckedReply<S>> {
  const { needsEscapes } = vault
  const tails = new Map<number, string>()
  let waiting: CheckedReply<S> = { parts: [], modified: false }
  let released = ''
  function release(): CheckedReply<S> {
    const json =
      needsEscapes && joinText(waiting.parts).includes('[')
        ? (scanJson(released, JSON_START) ?? null)
        : null
    const restored = restoreReply(vault, waiting, json)
    if (needsEscapes) released += joinText(waiting.parts)
    waiting = { parts: [], modified: restored.modified }
    return restored
  }
  for await (const { parts, modified, block } of stream) {
    waiting = { parts: waiting.parts.concat(parts), modified: waiting.modified || modified, block }
    for (const part of parts)
      if (part.type === 'text')
        tails.set(part.choice ?? 0, ((tails.get(part.choice ?? 0) ?? '') + part.text).slice(-75))
    if (block || ![...tails.values()].some((tail) => vault.endsOpen(tail))) yield release()
  }
  if (waiting.parts.length > 0) yield release()
}
