import type { FlowCheck } from './flow-check.js'
import type { Traffic } from './traffic.js'

/** A flow that this many conversations had is suggested even if nobody approved it. */
export const MIN_CONVERSATIONS = 3
const FROM_OUTSIDER = /(?::text|\.\w*?(?:from|sender|author|reply_?to)\w*) -> /i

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

/** The commonest first. */
export async function countFlows(traffic: Traffic): Promise<FlowCounts[]> {
  const { checks, conversations } = await traffic.readFlows()
  const all = new Map<string, FlowCounts>()
  for (const { flows, targets, asked, answer, count } of checks)
    for (const flow of flows) {
      const counts = all.get(flow) ?? {
        flow,
        calls: 0,
        conversations: conversations.get(flow) ?? 0,
        asked: 0,
        approved: 0,
        denied: 0,
        isOpenToOutsiders: false,
      }
      all.set(flow, counts)
      const isAsked = asked?.includes(flow) === true
      counts.calls += count
      if (isAsked) counts.asked += count
      // A yes is to the whole call. A no says nothing against the flows that were not in question.
      if (answer === 'approved' || (answer === 'denied' && isAsked)) counts[answer] += count
      counts.isOpenToOutsiders ||= FROM_OUTSIDER.test(flow) && targets.includes(toArgument(flow))
    }
  return [...all.values()].sort(
    (a, b) =>
      b.conversations - a.conversations || b.calls - a.calls || a.flow.localeCompare(b.flow),
  )
}

/** Whether a rail with the `listed` flows would ask. Each argument needs one of its flows listed. */
export function wouldAsk({ flows }: FlowCheck, listed: ReadonlySet<string>): boolean {
  const allowed = flows.filter((flow) => listed.has(flow)).map(toArgument)
  return flows.some((flow) => !allowed.includes(toArgument(flow)))
}

export function isAccepted({ conversations, approved, denied }: FlowCounts): boolean {
  return denied === 0 && (approved > 0 || conversations >= MIN_CONVERSATIONS)
}

function toArgument(flow: string): string {
  return flow.slice(flow.lastIndexOf(' ') + 1)
}
