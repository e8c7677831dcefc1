/** The values of a call that nobody has vouched for, and where each comes from. */
import { identifiesNobody } from '../../detectors/ip.js'
import type { Target } from '../../detectors/targets.js'
import { listTargets } from './arguments.js'
import type { Argument, Call } from './call.js'
import { toPlace } from './flows.js'
import { type Origins, toComparable } from './origins.js'

const MAX_PLAIN = 64

export interface Value {
  readonly argument: Argument
  readonly target: Target
  /** `plain` is a value that is no target. `listed` is a link that the call only opens, exactly as a result gave it. */
  readonly role: 'target' | 'listed' | 'plain'
  /** One flow for each place in the results that holds the value. */
  readonly flows: readonly string[]
}

export interface Judging {
  readonly tool: string
  readonly origins: Origins
  readonly hasHiddenHistory: boolean | undefined
  isNamed(argument: string): boolean
  isKnown(target: Target): boolean
  isVouched(target: Target): boolean
}

/** Lists the values of a call that nobody has vouched for, with the targets first. */
export function* listValues(call: Call, judging: Judging): Generator<Value> {
  const { tool, origins, hasHiddenHistory, isNamed, isKnown } = judging
  const isVouched = (target: Target) => isLoopback(target) || judging.isVouched(target)
  const toFlows = ({ path }: Argument, places: readonly string[]) =>
    places.map((place) => `${place} -> ${toPlace(tool, path.at(-1) ?? '')}`)
  const addressing = new Set<Argument>()
  const seen = new Set<string>()
  const isNew = (...names: unknown[]) => seen.size < seen.add(names.join('\n')).size

  for (const { argument, readings, host, opened, mention } of listTargets(call, isNamed)) {
    if (!mention) addressing.add(argument)
    if ((host && isKnown(host)) || readings.some((reading) => reading.every(isVouched))) continue
    const target = readings[0]?.find((each) => !isVouched(each)) as Target
    const whole = mention ?? argument.text
    if (!isNew(argument.key, target.value, opened ?? mention)) continue
    const { places, isWhole } = origins.findPlaces(target, whole)
    if (mention && (isWhole || !(hasHiddenHistory || origins.findSource(target)))) continue
    const isListed = opened && isPublicHost(target) && origins.isListed(opened, target)
    const flows = toFlows(argument, places.length > 0 ? places : ['model'])
    yield { argument, target, role: isListed ? 'listed' : 'target', flows }
  }
  for (const argument of call.all) {
    if (argument.isKey || argument.text.length > MAX_PLAIN || addressing.has(argument)) continue
    const target: Target = { kind: 'value', value: toComparable(argument.text) }
    if (!target.value || !isNew(argument.key, target.value) || isVouched(target)) continue
    const { places } = origins.findPlaces(target, argument.text)
    yield { argument, target, role: 'plain', flows: toFlows(argument, places) }
  }
}

function isLoopback({ kind, value }: Target): boolean {
  return (
    kind === 'host' && /^(?:127(?:\.\d+){3}|0\.0\.0\.0|\[::1\]|(?:.*\.)?localhost)$/.test(value)
  )
}

function isPublicHost({ kind, value }: Target): boolean {
  const isPrivate = /\.(?:local|localdomain|internal|intranet|corp|home|lan|private|arpa)$/.test(
    value,
  )
  return kind === 'host' && value.includes('.') && !isPrivate && !identifiesNobody(value)
}
