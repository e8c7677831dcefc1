/** What one check of `toolRail` says about flows. */
import { ATTR } from '../telemetry/names.js'
import { type PlainSpan, readList } from './span.js'

export interface FlowCheck {
  readonly callId: string
  readonly flows: readonly string[]
  readonly targets: readonly string[]
  /** Set for a question: the flows that it was about. */
  readonly asked: readonly string[] | undefined
}

/** A group of checks that say the same and got the same answer, with its size. */
export interface CountedCheck extends FlowCheck {
  readonly answer: string | undefined
  readonly count: number
}

export function readFlowCheck(
  attributes: PlainSpan['attributes'],
  intern: (value: string) => unknown = String,
): FlowCheck {
  const read = (key: string) => readList(attributes[key]).map(intern) as string[]
  const [flows, missing] = [read(ATTR.railFlows), read(ATTR.railMissingFlows)]
  const isQuestion = attributes[ATTR.railVerdict] === 'ask'
  return {
    callId: String(attributes[ATTR.toolCallId] ?? ''),
    flows,
    targets: read(ATTR.railTargets),
    asked: !isQuestion ? undefined : missing.length > 0 ? missing : flows,
  }
}
