import type { Message } from '../../content/messages.js'
import { checkReply } from '../checks/check-reply.js'
import type { Block, CheckScope } from '../checks/run-rails.js'
import type { Part } from '../parts.js'
import { Windows } from './windows.js'

/** Hears of each verdict before the parts that follow it leave. */
export type OnVerdict = (verdict: { modified: boolean; block?: Block | undefined }) => void

/**
 * The one loop that guards a stream. Text and streamed reasoning leave window by window. Everything
 * else waits until the whole reply has passed, so that no tool starts before a block.
 */
export async function* guardStream<S>(
  scope: CheckScope,
  prompt: readonly Message[],
  parts: AsyncIterable<Part<S>>,
  onVerdict: OnVerdict,
): AsyncGenerator<Part<S>> {
  // One for all text, which a reader joins: a match could lie across two blocks.
  const text = new Windows(scope, prompt)
  const reasoning = new Map<string, Windows>()
  const held: Part<S>[] = []

  async function* endReasoning(end: Part<S> & { type: 'reasoning_end' }): AsyncGenerator<Part<S>> {
    const windows = reasoning.get(end.id)
    reasoning.delete(end.id)
    const rest = await windows?.flush()
    if (windows) onVerdict(windows)
    if (rest) yield { type: 'reasoning', id: end.id, text: rest }
    yield { ...end, changed: Boolean(windows?.modified || windows?.block) }
    return windows?.block
  }

  for await (const part of parts) {
    if (part.type === 'text' || (part.type === 'reasoning' && part.id !== undefined)) {
      const id = part.type === 'text' ? undefined : part.id
      if (id !== undefined && !reasoning.has(id))
        reasoning.set(id, new Windows(scope, prompt, 'reasoning'))
      const windows = id === undefined ? text : (reasoning.get(id) as Windows)
      for await (const piece of windows.push(part.text)) {
        onVerdict(windows)
        yield { ...part, text: piece }
      }
      if (windows.block) return onVerdict(windows)
    } else if (part.type === 'reasoning_end') {
      if (yield* endReasoning(part)) return
    } else if (part.type === 'notice') yield part
    else held.push(part)
  }

  for (const id of reasoning.keys()) if (yield* endReasoning({ type: 'reasoning_end', id })) return
  const result = await checkReply(scope, prompt, held, text.released)
  onVerdict(result)
  if (result.block) return
  const rest = await text.flush()
  onVerdict(text)
  if (text.block) return
  if (rest) yield { type: 'text', text: rest }
  yield* result.parts
}
