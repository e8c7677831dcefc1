/** Prints `toolRail`'s `flows` option, as the traces suggest it. */
import { parseArgs } from 'node:util'
import {
  countFlows,
  type FlowCounts,
  isAccepted,
  MIN_CONVERSATIONS,
  wouldAsk,
} from '../traces/flows.js'
import { count, formatShare } from '../traces/phrases.js'
import { printJson, warn } from '../util/terminal.js'
import { SOURCE_FLAGS, Sources, WHERE_FLAG } from './sources.js'

/** The output is pasted into code, and anyone may have written a span. So only a flow of this form is printed. */
const PLAIN_FLOW = /^[\w.*:-]+ -> [\w.*-]+$/

export async function policy(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({
    args,
    options: { ...SOURCE_FLAGS, ...WHERE_FLAG },
    allowPositionals: true,
  })
  const sources = new Sources(values, positionals)
  const traffic = await sources.open({ hasDetails: false })
  let lacksIds = false
  for (const { trip } of traffic.listByGroup())
    lacksIds ||= trip.conversationId === undefined && trip.flowChecks !== undefined
  const all = (await countFlows(traffic)).filter(({ flow }) => PLAIN_FLOW.test(flow))
  const flows = all.filter(isAccepted).map(({ flow }) => flow)

  for (const warning of sources.warnings) warn(warning)
  if (lacksIds)
    warn('some round trips have no conversation ID, so each of them counts as a conversation')
  if (all.length === 0)
    warn(`no flows in ${sources.describe()}. toolRail records them, also as a monitor`)
  if (values.json) return printJson({ flows })
  const listed = new Set(flows)
  const asking = await traffic.countConversations((check) => wouldAsk(check, listed))
  const size = await traffic.countConversations()
  const group = (heading: string, own: FlowCounts[]) =>
    own.length > 0 ? [`  // ${heading}`, ...own.map(toLine)] : []
  const lines = [
    `// This policy would still ask in ${asking} of ${count(size, 'traced conversation')} (${formatShare(asking, size)}).`,
    'flows: [',
    ...all.filter(isAccepted).map(toLine),
    ...group(
      `In fewer than ${MIN_CONVERSATIONS} conversations, and never approved:`,
      all.filter((counts) => !isAccepted(counts) && counts.denied === 0),
    ),
    ...group(
      'Denied by a person:',
      all.filter(({ denied }) => denied > 0),
    ),
    '],',
  ]
  console.log('%s', lines.join('\n'))
}

function toLine(counts: FlowCounts): string {
  const { flow, conversations, calls, approved, denied, isOpenToOutsiders } = counts
  const notes = [
    count(conversations, 'conversation'),
    count(calls, 'call'),
    approved > 0 && `${approved} approved`,
    denied > 0 && `${denied} denied`,
  ]
  const risk = isOpenToOutsiders ? '. RISKY: an outsider could choose this target' : ''
  return `  ${isAccepted(counts) ? '' : '// '}'${flow}', // ${notes.filter(Boolean).join(', ')}${risk}`
}
