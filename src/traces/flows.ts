/** The flows that `toolRail` has recorded, and the policy that follows from them. */
import { ATTR } from '../telemetry/names.js'
import type { Row } from './rows.js'
import { type PlainSpan, readList } from './span.js'

/** A flow that so many conversations had is taken with nobody's yes. */
export const MIN_CONVERSATIONS = 3
const FROM_OUTSIDER = /(?::text|\.\w*?(?:from|sender|author|reply_?to)\w*) -> /i

export interface FlowCheck {
  readonly callId: string
  readonly flows: readonly string[]
  readonly targets: readonly string[]
  /** Set for a question: the flows that it was about. */
  readonly asked: readonly string[] | undefined
}

export interface FlowCounts {
  readonly flow: string
  calls: number
  conversations: number
  asked: number
  approved: number
  denied: number
  /** Whether it leads from prose or from a sender into a target. */
  isOpenToOutsiders: boolean
}

interface Trip {
  readonly id: string
  readonly conversationId: string | undefined
  readonly rows: readonly Row[]
  readonly flowChecks: readonly FlowCheck[] | undefined
}

export function readFlowCheck(
  { attributes }: PlainSpan,
  intern: (value: string) => unknown,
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

export class FlowTally {
  readonly #flows = new Map<string, FlowCounts>()
  /** By conversation: its flows, and for each argument of its calls, the flows of which one has to be listed. */
  readonly #conversations = new Map<string, { flows: Set<string>; needs: Set<string> }>()

  /** A round trip with no conversation counts as one. */
  add({ id, conversationId = id, rows, flowChecks }: Trip): void {
    if (!flowChecks) return
    const own = this.#conversations.get(conversationId) ?? { flows: new Set(), needs: new Set() }
    this.#conversations.set(conversationId, own)
    for (const { callId, flows, targets, asked } of flowChecks) {
      const answer =
        asked &&
        rows.find(({ ruling, calls }) => ruling.type === 'approval' && calls?.includes(callId))
          ?.ruling.verdict
      for (const flow of flows) {
        const counts = this.#flows.get(flow) ?? {
          flow,
          calls: 0,
          conversations: 0,
          asked: 0,
          approved: 0,
          denied: 0,
          isOpenToOutsiders: false,
        }
        this.#flows.set(flow, counts)
        const isAsked = asked?.includes(flow) === true
        counts.calls++
        counts.conversations += Number(own.flows.size < own.flows.add(flow).size)
        counts.asked += Number(isAsked)
        // A yes is to the whole call. A no says nothing against the flows that were not in question.
        counts.approved += Number(answer === 'approved')
        counts.denied += Number(answer === 'denied' && isAsked)
        counts.isOpenToOutsiders ||= FROM_OUTSIDER.test(flow) && targets.includes(toArgument(flow))
        own.needs.add(flows.filter((other) => toArgument(other) === toArgument(flow)).join('\n'))
      }
    }
  }

  /** The commonest first. */
  list(): FlowCounts[] {
    return [...this.#flows.values()].sort(
      (a, b) =>
        b.conversations - a.conversations || b.calls - a.calls || a.flow.localeCompare(b.flow),
    )
  }

  /** In how many conversations a rail with these flows would ask. */
  countAsking(flows: ReadonlySet<string>): number {
    const isMet = (need: string) => need.split('\n').some((flow) => flows.has(flow))
    return [...this.#conversations.values()].filter(({ needs }) => ![...needs].every(isMet)).length
  }
}

export function isAccepted({ conversations, approved, denied }: FlowCounts): boolean {
  return denied === 0 && (approved > 0 || conversations >= MIN_CONVERSATIONS)
}

function toArgument(flow: string): string {
  return flow.slice(flow.lastIndexOf(' ') + 1)
}
