/** What `toolRail` says about a call that goes to someone whom the user did not name. */
import { findTargets } from '../../detectors/targets.js'
import type { TargetOutcome } from '../../engine/checks/details.js'
import { truncate } from '../../util/text.js'
import { ask } from '../../verdict/outcome.js'
import type { Origins } from './origins.js'
import type { Value } from './values.js'

const PLAIN_KEY = /^[A-Za-z_-]{1,40}\d?$/

/** A refusal names no more values than this. */
const MAX_NAMED = 20

/** The evidence: a call's flows, the arguments among them that are targets, and the flows that it is asked about. */
export function describeFlows(values: readonly Value[], open: readonly Value[]) {
  const list = (some: readonly Value[]) => [...new Set(some.flatMap(({ flows }) => flows))]
  const flows = list([...open, ...values])
  const targets = list(values.filter(({ role }) => role !== 'plain')).map(
    (flow) => flow.split(' ')[2],
  )
  return flows.length > 0
    ? { flows, targets: [...new Set(targets)], missing: list(open) }
    : undefined
}

interface Question {
  readonly tool: string
  readonly open: readonly Value[]
  readonly source: ReturnType<Origins['findSource']>
  readonly metadata: ReturnType<typeof describeFlows>
  readonly isRisky: boolean
  readonly hasFlows: boolean
}

export function askAbout({
  tool,
  open,
  source,
  metadata,
  isRisky,
  hasFlows,
}: Question): TargetOutcome {
  const [key = ''] = open[0]?.argument.path ?? []
  // A key can be a checked value too. The evidence must not quote one, so such a key is not named.
  const argument = PLAIN_KEY.test(key) && findTargets(key).length === 0 ? key : 'arguments'
  const call = source?.call
  const from = source && (call ? truncate(call.function.name) || 'a tool' : 'an earlier reply')
  const cause = from
    ? `the value of "${argument}" came from ${from}, not from the user`
    : `the user did not name the value of "${argument}"`
  const reason = hasFlows ? `${cause}, and the flow ${metadata?.missing[0]} is not listed` : cause
  const origin = call && {
    source: { tool: truncate(call.function.name), call_id: truncate(call.id) },
  }
  const targets = open.slice(0, MAX_NAMED).map(({ target }) => target)
  const values = [...new Set(targets.map(({ value }) => toCode(value)))]
  const it = values.length > 1 ? 'them' : 'it'
  const advice = `The call of ${toCode(tool)} did not run: its ${toCode(argument)} goes to ${values.join(', ')}, which ${from ? `came from ${call ? toCode(from) : from}` : 'you did not name'}. To allow ${it}, name ${it} in your next message.`
  const hosts = targets.filter(({ kind }) => kind === 'host').map(({ value }) => value)
  return {
    ...ask({ reason, metadata: { argument, ...origin, ...metadata } }),
    about: { advice, hosts, hasMore: isRisky || hosts.length < open.length },
  }
}

/** In backticks, so that a chat shows an outsider's text as text, and makes no link of it. */
function toCode(text: string): string {
  return `\`${truncate(text, 100).replace(/[`<>\p{C}\s]+/gu, ' ')}\``
}
