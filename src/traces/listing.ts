/** Rails' verdicts on requests, one to a line. */
import { stringify } from 'csv-stringify/sync'
import { printable } from '../util/terminal.js'
import { truncate } from '../util/text.js'
import { toCell } from './cells.js'
import type { RoundTrip } from './round-trips.js'
import { listVerdicts, type Ruling } from './rows.js'
import { toIso } from './tally.js'
import { formatTime, shorten, toTable } from './text.js'

export interface Listed {
  readonly trip: Pick<RoundTrip, 'id' | 'start' | 'conversationId' | 'traceId'>
  readonly ruling: Ruling
  readonly text: string | undefined
  readonly isCut: boolean
  readonly tool: string | undefined
}

export type Format = 'table' | 'json' | 'csv'

const COLUMNS = [
  'time',
  'rail',
  'type',
  'mode',
  'verdict',
  'reason',
  'version',
  'conversationId',
  'roundTripId',
  'traceId',
  'text',
  'truncated',
]

/** The text is that of the first check which had the rail's verdict. */
export function listTrip(
  { id, start, conversationId, traceId, rows }: RoundTrip,
  isWanted: (ruling: Ruling) => boolean,
): Listed[] {
  const trip = { id, start, conversationId, traceId }
  return listVerdicts(rows)
    .filter(({ ruling }) => isWanted(ruling))
    .map(({ ruling, texts }) => {
      const captured = texts?.find(({ verdict }) => verdict === ruling.verdict)
      return {
        trip,
        ruling,
        text: captured?.text,
        isCut: captured?.isCut ?? false,
        tool: captured?.toolName,
      }
    })
}

/** As lines of text. `hasHead` adds the columns' names to a table or to CSV. */
export function formatListed(listed: readonly Listed[], format: Format, hasHead: boolean): string {
  if (format === 'json')
    return listed.map((each) => `${printable(JSON.stringify(toRecord(each)))}\n`).join('')
  if (format === 'table') {
    const rows = toTable(
      [
        ['time', 'rail', 'type', 'verdict', 'conversation', 'round trip', 'reason', 'text'],
        ...listed.map(toRow),
      ],
      7,
    )
    return rows
      .slice(hasHead ? 0 : 1)
      .map((row) => `${row}\n`)
      .join('')
  }
  return stringify(listed.map(toRecord), {
    columns: COLUMNS,
    header: hasHead,
    cast: { string: toCell, boolean: String },
  })
}

function toRecord({ trip, ruling, text, isCut, tool }: Listed) {
  const { name, type, mode, verdict, reason, version } = ruling
  return {
    time: toIso(trip.start),
    rail: name,
    type,
    mode,
    verdict,
    reason: reason || null,
    version: version || null,
    conversationId: trip.conversationId ?? null,
    roundTripId: trip.id,
    traceId: trip.traceId,
    tool,
    text,
    truncated: isCut || undefined,
  }
}

function toRow({ trip, ruling, text = '' }: Listed): string[] {
  const { name, type, mode, verdict } = ruling
  const said = mode === 'monitor' && verdict !== 'allow' ? `${verdict} (monitor)` : verdict
  const cells = [name, type, said, trip.conversationId ?? '', trip.id, shorten(ruling)].map(
    (cell) => truncate(cell, 40),
  )
  return [formatTime(trip.start), ...cells, truncate(text.replace(/\s+/g, ' '), 80)].map(printable)
}
