/** Runs tool-result and input rails over what is about to go to a model. */
import type { Field } from '../../content/field.js'
import type { Prompt } from '../../content/prompt.js'
import { checksRequests, hasRails } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
import { WITHHELD } from './apply.js'
import { Coverage, type CoverageOptions } from './coverage.js'
import { readPdfs } from './read-pdfs.js'
import { findRefusedFields, noteRefused } from './refused.js'
import type { RailsJob, RailsResult, Task } from './run-rail.js'
import { runRails } from './run-rails.js'
import type { RequestState } from './state.js'

export interface InputOptions extends CoverageOptions {
  /** Returns true for a field that rails of this type have already checked. */
  readonly skip?: ((field: Field, type: Coverage['type']) => boolean) | undefined
  /**
   * Set if the caller may ignore the edited messages. A refused text in the current turn is then blocked again,
   * since withholding it would protect nothing.
   */
  readonly mayIgnoreEdits?: boolean | undefined
  /** Lets through what rails cannot read, and checks the rest. */
  readonly passesUnchecked?: boolean | undefined
}

type Filter = (rail: ConfiguredRail, task: Task) => boolean

/** With the engine's `speculative` option, `onRewritten` is called before the rails that can only block. */
export async function checkRequest(
  state: RequestState,
  prompt: Prompt,
  options: InputOptions,
  onRewritten?: () => void,
): Promise<RailsResult> {
  const { engine, answers, values } = state
  const { skip, mayIgnoreEdits, passesUnchecked } = options
  const result: RailsResult = { modified: false, block: undefined }
  if (!hasRails(engine, 'input') && !hasRails(engine, 'tool_result')) return result
  if (prompt.problem && checksRequests(engine) && !passesUnchecked) throw prompt.problem
  // A request does not wait for what only its monitors need.
  const ready = prompt.pdfs.length > 0 ? readPdfs(state, prompt) : undefined
  if (ready && checksRequests(engine)) await ready
  ready?.catch(() => {})
  const refused = findRefusedFields(
    prompt,
    Object.values(engine.refusal),
    state.refused,
    !mayIgnoreEdits,
  )
  const masking = values?.open(prompt)

  function toStep(type: Coverage['type']) {
    const coverage = hasRails(engine, type) && new Coverage(type, engine, prompt, refused, options)
    /** Runs the checks that pass `filter`, for each rail that does. */
    return (rails: readonly ConfiguredRail[], filter?: Filter) => {
      if (!coverage || rails.length === 0) return undefined
      const select: RailsJob['select'] = (rail) => {
        const tasks: Task[] = []
        for (const field of prompt.fields) {
          const treatment = coverage.treat(rail, field)
          const task = treatment && { field, age: treatment.age, blocks: treatment.blocks }
          if (!task || filter?.(rail, task) === false || skip?.(field, type)) continue
          const problem = prompt.problem ?? field.problem
          if (!problem) tasks.push(task)
          else if (passesUnchecked) {
            prompt.unread.add(field.isFile ? 'pdf' : 'text')
            if (!field.isFile) tasks.push(task)
          }
          // Withhold an unreadable PDF from an earlier turn. Refusing it would end the conversation for good.
          else if (field.isFile && task.age === 'earlier' && rail.mode === 'enforce')
            field.replace(WITHHELD)
          else throw problem
        }
        return tasks
      }
      const { messages } = prompt
      return runRails(
        state,
        { type, messages, select, masking, answers, ready, last: coverage.last },
        rails,
        result,
      )
    }
  }
  const [onResults, onInput] = [toStep('tool_result'), toStep('input')]
  const { input, tool_result } = engine.rails
  await onResults(tool_result.local)
  await onInput(input.local)
  if (tool_result.remote.length + input.remote.length > 0) masking?.hideAllCopies()
  await onResults(tool_result.remote)
  // One of the user's rails may have rewritten a result and added values to it, so the data rails read it again.
  if (tool_result.remote.some(({ detection }) => !detection))
    await onInput(
      input.local,
      ({ detection }, { field }) =>
        Boolean(detection?.guardsData) && field.role === 'tool' && !field.masks,
    )
  await onInput(input.remote)
  if (masking) values?.close(prompt, masking)
  await onResults(tool_result.judging)

  // Withhold earlier texts first, so that neither a later rail nor a speculative model call gets them. The
  // detectors begin, so that no service gets what they withhold.
  const withholds: Filter = (rail, { blocks }) => !blocks && rail.mode === 'enforce'
  const enforcing = input.judging.filter(({ mode }) => mode === 'enforce')
  await onInput(
    enforcing.sort((a, b) => Number(!a.detection) - Number(!b.detection)),
    withholds,
  )
  if (engine.speculative && !result.block) onRewritten?.()
  await onInput(input.judging, (rail, task) => !withholds(rail, task))
  result.modified ||= prompt.fields.some(({ isChanged }) => isChanged)
  if (result.block) noteRefused(prompt, result.block.field, state.refused)
  return result
}
