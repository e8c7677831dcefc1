/** Runs tool-result and input rails over what is about to go to a model. */
import type { Field } from '../../content/field.js'
import type { Prompt } from '../../content/prompt.js'
import { checksRequests, hasRails } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
import { WITHHELD } from './apply.js'
import { Coverage, type CoverageOptions } from './coverage.js'
import { readPdfs } from './read-pdfs.js'
import type { Recall } from './recall.js'
import { findRefusedFields, noteRefused } from './refused.js'
import type { RailsJob, RailsResult, Task } from './run-rail.js'
import { runRails } from './run-rails.js'
import type { CheckScope } from './scope.js'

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

export interface RequestScope extends CheckScope {
  readonly recall: Recall
}

type Filter = (rail: ConfiguredRail, task: Task) => boolean

/** With the engine's `speculative` option, `onRewritten` is called before the rails that can only block. */
export async function checkRequest(
  scope: RequestScope,
  prompt: Prompt,
  options: InputOptions,
  onRewritten?: () => void,
): Promise<RailsResult> {
  const { engine, recall, restorer } = scope
  const { skip, mayIgnoreEdits, passesUnchecked } = options
  const result: RailsResult = { modified: false, block: undefined }
  if (!hasRails(engine, 'input') && !hasRails(engine, 'tool_result')) return result
  if (prompt.problem && checksRequests(engine) && !passesUnchecked) throw prompt.problem
  // A request does not wait for what only its monitors need.
  const ready = prompt.pdfs.length > 0 ? readPdfs(scope, prompt) : undefined
  if (ready && checksRequests(engine)) await ready
  ready?.catch(() => {})
  const refused = findRefusedFields(prompt, Object.values(engine.refusal), recall, !mayIgnoreEdits)
  const vault = restorer?.open(prompt)

  function toStep(type: Coverage['type']) {
    const coverage = hasRails(engine, type) && new Coverage(type, engine, prompt, refused, options)
    /** Runs the checks that pass `filter`, for each rail that does. */
    return (rails: readonly ConfiguredRail[], filter?: Filter) => {
      if (!coverage || rails.length === 0) return undefined
      const select: RailsJob['select'] = (rail) => {
        const tasks: Task[] = []
        for (const field of prompt.fields) {
          const treatment = coverage.treat(rail, field)
          const task = treatment && { field, treatment }
          if (!task || filter?.(rail, task) === false || skip?.(field, type)) continue
          const problem = prompt.problem ?? field.problem
          if (!problem) tasks.push(task)
          else if (passesUnchecked) {
            prompt.unread.add(field.isFile ? 'pdf' : 'text')
            if (!field.isFile) tasks.push(task)
          }
          // A PDF of an earlier turn would be refused in every later one.
          else if (field.isFile && !treatment.failsClosed && rail.mode === 'enforce')
            field.replace(WITHHELD)
          else throw problem
        }
        return tasks
      }
      const { messages } = prompt
      return runRails(
        scope,
        { type, messages, select, vault, recall, ready, last: coverage.last },
        rails,
        result,
      )
    }
  }
  const [onResults, onInput] = [toStep('tool_result'), toStep('input')]
  const { input, tool_result } = engine.rails
  const isLong = prompt.fields.length > 1

  // A service or a judge gets a tool's result only once the input's data rails have been over it.
  const early = tool_result.judges.length > 0 ? input.dataRails : []
  const isEarly: Filter = (rail, { field }) => field.role === 'tool' && early.includes(rail)
  if (early.length > 0) {
    await onResults(tool_result.all.filter((rail) => !tool_result.judges.includes(rail)))
    if (!result.block) await onInput(early, isEarly)
    await onResults(tool_result.judges)
  } else if (tool_result.all.length > 0) await onResults(tool_result.all)

  if (!result.block) {
    // Withhold earlier texts first, so that neither a later rail nor a speculative model call gets them.
    const withholds: Filter = (rail, { treatment }) => !treatment.blocks && rail.mode === 'enforce'
    if (input.rewriting.length > 0)
      await onInput(input.rewriting, (rail, task) => !isEarly(rail, task))
    if (isLong && !result.block)
      await onInput(
        input.withholding,
        (rail, task) => withholds(rail, task) && !isEarly(rail, task),
      )
    if (engine.speculative && onRewritten && !result.block) {
      restorer?.close(prompt)
      onRewritten()
    }
    await onInput(
      input.nonRewriting,
      (rail, task) => !(isLong && withholds(rail, task)) && !isEarly(rail, task),
    )
  }
  restorer?.close(prompt)
  result.modified ||= prompt.fields.some(({ isChanged }) => isChanged)
  if (result.block) noteRefused(prompt, result.block.field, recall)
  return result
}
