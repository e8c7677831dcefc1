/** Runs tool-call and output rails over the parts of a reply. */

import { Field } from '../../content/field.js'
import { type ToolCall, toAssistantMessage } from '../../content/messages.js'
import { CallPlace, JSON_ARGUMENTS, withArguments } from '../../content/tool-calls.js'
import { groupBy } from '../../util/group-by.js'
import { parseJson } from '../../util/json.js'
import { joinText, listToolCalls, type Part, withText } from '../parts.js'
import { checkBlocks } from './check-blocks.js'
import { checkText, type ReplyState, type TextJob } from './check-text.js'
import type { RailsJob } from './run-rail.js'
import { runRails } from './run-rails.js'
import type { Block } from './state.js'
import { findStrayToken } from './stray-tokens.js'

/** What the rails made of a reply, or of the next parts of a stream. */
export interface CheckedReply<S> {
  /** What may be passed on. */
  readonly parts: Part<S>[]
  /** Whether a rail has changed any of the reply so far. */
  readonly modified: boolean
  readonly block?: Block | undefined
}

/** Checks tool calls, then text, then the rest. `streamed` is the text of this reply that has left already. */
export async function checkReply<S>(
  state: ReplyState,
  given: readonly Part<S>[],
  streamed = '',
): Promise<CheckedReply<S>> {
  const parts = [...given]
  const calls = listToolCalls(parts)
  const block = calls.length > 0 ? await checkCalls(state, parts, streamed) : undefined
  if (block) return { parts: [], modified: false, block }

  const { texts, beside } = findTexts(parts)
  const checkedCalls = listToolCalls(parts)
  for (const places of texts) {
    const isText = parts[places[0] as number]?.type === 'text'
    const job: TextJob = isText ? { calls: checkedCalls } : { part: 'reasoning' }
    const checked = await checkBlocks(
      state,
      places.map((at) => readPart(parts[at])),
      job,
    )
    if (checked.block) return { parts: [], modified: false, block: checked.block }
    places.forEach((at, index) => {
      parts[at] = rewritePart(parts[at] as Part<S>, checked.texts[index] as string)
    })
  }
  if (beside.length > 0) await checkBeside(state, parts, beside)
  return { parts, modified: parts.some(({ changed }) => changed) }
}

/** The places of the blocks of each choice, then of each block of reasoning, and of what stands beside them. */
function findTexts(parts: readonly Part<unknown>[]) {
  const said: number[] = []
  const reasoning: number[][] = []
  const beside: number[] = []
  parts.forEach((part, at) => {
    if (!readPart(part)) return
    if (part.type === 'text') said.push(at)
    else if (part.type === 'reasoning') reasoning.push([at])
    else beside.push(at)
  })
  const choices = groupBy(said, (at) => (parts[at] as { choice?: number }).choice ?? 0)
  return { texts: [...choices.values(), ...reasoning], beside }
}

async function checkCalls<S>(state: ReplyState, parts: Part<S>[], streamed: string) {
  const calls = listToolCalls(parts)
  const fields = calls.map((call, at) => {
    const { name, arguments: json } = call.function
    const place = new CallPlace({ arguments: json }, JSON_ARGUMENTS, call.id, name)
    const onSet = () => void (calls[at] = place.call)
    return new Field([place], { role: 'assistant', kind: 'call', call: place, onSet })
  })
  const messages = [...state.prompt, toAssistantMessage(streamed + joinText(parts), calls)]
  const traits = parts
    .filter((part) => part.type === 'tool_call')
    .map(({ hasRun, isFixed }) => ({ hasRun, isFixed }))
  const tasks = fields.map((field, at) => ({
    age: 'new' as const,
    blocks: true,
    field,
    ...traits[at],
  }))
  // The model has read more than `messages` if the provider ran a tool, or if this check was given no prompt.
  state.hasHiddenHistory ||= traits.some(({ hasRun }) => hasRun) || state.prompt.length === 0
  const job: RailsJob = {
    type: 'tool_call',
    messages,
    select: () => tasks,
    vault: state.values?.vault,
    hasHiddenHistory: state.hasHiddenHistory,
    questions: state.questions,
    vouching: state.vouching,
  }
  const stray = findStrayToken(
    state,
    tasks.filter(({ hasRun, isFixed }) => !hasRun && !isFixed).map(({ field }) => field),
  )
  const { block } = await state.inSlot('tool_call', () =>
    runRails(state, job, state.engine.rails.tool_call.all, { modified: false, block: stray }),
  )
  for (const call of block ? [] : calls) state.values?.noteCall(call)
  const checked = calls.values()
  parts.forEach((part, at) => {
    if (part.type !== 'tool_call') return
    const call = checked.next().value as ToolCall
    if (call !== part.call) parts[at] = { ...part, call, changed: true }
  })
  return block
}

/**
 * Checks citations and other text beside the reply. A block empties that one text, and the reply goes on. Most
 * pass, so they are first checked together, and one by one only if a rail objects.
 */
async function checkBeside<S>(state: ReplyState, parts: Part<S>[], places: number[]) {
  const text = places.map((at) => readPart(parts[at])).join('\n')
  const checked = await checkText(state, text, { part: 'metadata' })
  if (!checked.block && checked.text === text) return
  if (places.length > 1) for (const at of places) await checkBeside(state, parts, [at])
  else
    for (const at of places)
      parts[at] = rewritePart(parts[at] as Part<S>, checked.block ? '' : checked.text)
}

/** What output rails read of a part. What a provider's own tool was given is shown to the reader too. */
function readPart(part: Part<unknown> | undefined): string {
  if (part?.type === 'tool_call') return part.hasRun ? part.call.function.arguments : ''
  return part && 'text' in part && part.type !== 'echo' ? part.text : ''
}

function rewritePart<S>(part: Part<S>, text: string): Part<S> {
  if (part.type !== 'tool_call') return withText(part as Part<S> & { text: string }, text)
  const json = parseJson(text) === undefined ? '{}' : text
  return { ...part, call: withArguments(part.call, json), changed: true }
}
