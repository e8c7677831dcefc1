import { Field } from '../../content/field.js'
import { withArguments } from '../../content/tool-calls.js'
import { copyJson, isRecord, type Json } from '../../util/json.js'
import { RAIL_TYPES, toDirection } from '../../verdict/outcome.js'
import { checksRequests } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
import { type RailsJob, runRail } from './run-rail.js'
import type { CallState } from './state.js'

/**
 * Runs a monitor on the texts as they are now. A block leaves what the data rails find in them, so that is masked
 * for a monitor which may call a service.
 */
export async function runMonitor(
  state: CallState,
  job: RailsJob,
  rail: ConfiguredRail,
  isBlocked: boolean,
) {
  const { engine } = state
  if (job.ready && !checksRequests(engine)) await job.ready
  const tasks = job.select(rail).map((task) => ({ ...task, field: task.field.snapshot() }))
  let messages = job.messages.slice()
  const hiders = RAIL_TYPES.filter(
    (type) => isBlocked && !rail.isLocal && toDirection(type) === toDirection(job.type),
  )
    .flatMap((type) => engine.rails[type].dataRails)
    .flatMap(({ detection }) => detection?.hide ?? [])

  async function hide(value: Json): Promise<Json> {
    let hidden = value
    if (typeof value === 'string') for (const hider of hiders) hidden = await hider(hidden)
    else if (Array.isArray(value) || (isRecord(value) && !ArrayBuffer.isView(value)))
      for (const key of Object.keys(value)) hidden[key] = await hide(hidden[key])
    return hidden
  }
  if (hiders.length > 0 && tasks.length > 0) {
    messages = await hide(copyJson(messages))
    for (const task of tasks) {
      const { role, kind, index, toolCall } = task.field
      const text = await hide(task.field.text)
      const call = toolCall && {
        call: withArguments(toolCall, await hide(toolCall.function.arguments)),
      }
      task.field = new Field([{ text, set() {} }], { role, kind, index, call })
    }
  }
  await runRail(state, { ...job, messages, select: () => tasks }, rail, { modified: false })
}
