/** Runs output rails on one text of a reply, or on one window of it. */
import { applyEdits, type Edit, findEdits } from '../../content/edits.js'
import { Field } from '../../content/field.js'
import { forEachEdit, type Mask } from '../../content/masks.js'
import { type ToolCall, toAssistantMessage } from '../../content/messages.js'
import { placeAt } from '../../content/places.js'
import { type ConfiguredRail, splitAtService } from '../rail-groups.js'
import type { Window } from './details.js'
import type { AskingState, Questions } from './questions.js'
import type { RailsJob } from './run-rail.js'
import { runRails } from './run-rails.js'
import type { Block } from './state.js'

/** The request that a reply answers. */
export interface ReplyState extends AskingState {
  /** Whether the model has read more than `prompt` and the reply show. */
  hasHiddenHistory: boolean
  readonly questions: Questions
  /** Runs rails that may have to wait for a slot. */
  inSlot<T>(type: 'output' | 'tool_call', work: () => Promise<T>): Promise<T>
}

export interface TextJob extends Pick<RailsJob, 'part' | 'window'> {
  readonly calls?: readonly ToolCall[]
  /** Default: all output rails. */
  readonly rails?: readonly ConfiguredRail[]
}

function toTextJob({ prompt }: ReplyState, text: string, { calls, part, window }: TextJob) {
  const reply = toAssistantMessage(text, calls)
  const field = new Field([placeAt(reply, 'content')], { role: 'assistant', kind: 'said' })
  const tasks = [{ age: 'new', blocks: true, field } as const]
  const job: RailsJob = {
    type: 'output',
    messages: [...prompt, reply],
    select: () => tasks,
    part,
    window,
  }
  return { field, job }
}

/** Runs output rails on one text, as if it were the reply. */
export async function checkText(state: ReplyState, text: string, options: TextJob) {
  const { field, job } = toTextJob(state, text, options)
  const rails = text ? (options.rails ?? state.engine.rails.output.all) : []
  const { window } = options
  const { block } = await state.inSlot('output', () =>
    window?.unsure ? runInTwoSteps(state, field, job, window, rails) : runRails(state, job, rails),
  )
  return { text: field.text, masks: field.masks, block }
}

/** The local rails read all of a window. From the first rail that may call a service, its unsure end is left off. */
async function runInTwoSteps(
  state: ReplyState,
  field: Field,
  job: RailsJob,
  window: Window,
  rails: readonly ConfiguredRail[],
) {
  const [local, rest] = splitAtService(rails)
  const written = field.original.text
  let end = Math.max(0, written.length - window.unsure)
  const settled = Math.max(end, window.settled)
  const result = await runRails(state, { ...job, window: { ...window, settled } }, local)
  if (result.block)
    return runRails(state, toTextJob(state, dropOpenEnd(state, field.text), job).job, rest, result)

  const edits = listEdits(written, field.masks) ?? findEdits(written, field.text)
  for (const edit of edits) if (edit.start < end) end = Math.max(end, edit.end)
  if (end === 0) return result
  const head = toTextJob(state, written.slice(0, end), job)
  const cut = field.masks?.map((mask) => ({ ...mask, findings: mask.findings.before(end) }))
  const own = edits.filter(({ start }) => start < end)
  head.field.set(applyEdits(head.field.text, own), cut)
  const tail = field.text.slice(head.field.text.length)
  await runRails(state, head.job, rest, result)
  const added = head.field.masks?.filter((mask) => !cut?.includes(mask))
  field.set(head.field.text + tail, added && field.masks?.concat(added))
  return result
}

/** What the monitors get of a window that was blocked before the end. No rail can mask the mere start of a key. */
export function dropOpenEnd({ engine }: ReplyState, text: string): string {
  return text.slice(0, engine.plan.findOpen(text))
}

export function listEdits(written: string, masks: readonly Mask[] | undefined): Edit[] | undefined {
  if (!masks) return undefined
  const edits: Edit[] = []
  forEachEdit(written, masks, (edit) => edits.push(edit))
  return edits
}

/**
 * Starts `monitors` on a streamed text. `written` is what the model wrote, and `checked` is that after the other
 * rails' masks.
 */
export function watchText(
  state: ReplyState,
  monitors: readonly ConfiguredRail[],
  part: TextJob['part'],
  written: string,
  checked = written,
  block?: Block,
): void {
  const { field, job } = toTextJob(state, written, { part })
  field.set(checked)
  // If the request has been stopped, this rejects after it has started the monitors.
  runRails(state, job, monitors, { modified: false, block }).catch(() => {})
}
