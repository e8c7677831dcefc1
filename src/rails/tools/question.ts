/** What `toolRail` says about a call that goes to someone whom the user did not name. */
import { findTargets, type Target } from '../../detectors/targets.js'
import type { TargetOutcome } from '../../engine/checks/details.js'
import { truncate } from '../../util/text.js'
import { ask } from '../../verdict/outcome.js'
import type { Argument } from './call.js'
import type { Origins } from './origins.js'

const PLAIN_KEY = /^[\w-]{1,64}$/

export function askAbout(
  tool: string,
  open: readonly (readonly [Argument, Target])[],
  source: ReturnType<Origins['findSource']>,
  isRisky: boolean,
): TargetOutcome {
  const [key = ''] = open[0]?.[0].path ?? []
  // A key can be a value too, and the evidence must not quote one.
  const argument = PLAIN_KEY.test(key) && findTargets(key).length === 0 ? key : 'arguments'
  const call = source?.call
  const from = source && (call ? truncate(call.function.name) || 'a tool' : 'an earlier reply')
  const reason = from
    ? `the value of "${argument}" came from ${from}, not from the user`
    : `the user did not name the value of "${argument}"`
  const origin = call && {
    source: { tool: truncate(call.function.name), call_id: truncate(call.id) },
  }
  const targets = open.map(([, target]) => target)
  const values = [...new Set(targets.map(({ value }) => toCode(value)))]
  const it = values.length > 1 ? 'them' : 'it'
  const advice = `The call of ${toCode(tool)} did not run: its ${toCode(argument)} goes to ${values.join(', ')}, which ${from ? `came from ${call ? toCode(from) : from}` : 'you did not name'}. To allow ${it}, name ${it} in your next message.`
  const hosts = targets.filter(({ kind }) => kind === 'host').map(({ value }) => value)
  return {
    ...ask({ reason, metadata: { argument, ...origin } }),
    about: { advice, hosts, hasMore: isRisky || hosts.length < targets.length },
  }
}

/** In backticks, so that a chat shows an outsider's text as text, and makes no link of it. */
function toCode(text: string): string {
  return `\`${truncate(text, 100).replace(/[`<>\p{C}\s]+/gu, ' ')}\``
}
