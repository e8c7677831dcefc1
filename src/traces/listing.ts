/** Rails' verdicts on requests, one to a line. */
import { stringify } from 'csv-stringify/sync'
import { printable } from '../util/terminal.js'
import { truncate } from '../util/text.js'
import { toCell } from './cells.js'
import type { RoundTrip } from './round-trips.js'
import { listAnswers, listRows, listVerdicts, type Ruling } from './rows.js'
import { toIso } from './tally.js'
import { formatTime, shorten, toTable } from './text.js'

export interface Listed {
  readonly trip: Pick<RoundTrip, 'id' | 'start' | 'conversationId' | 'traceId'>
  readonly ruling: Ruling
  readonly text: string | undefined
  readonly isCut: boolean
  readonly tool: string | undefined
  /** The answer, if the verdict is a question. */
  readonly answer: Ruling | undefined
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
  'tool',
  'answer',
  'answeredBy',
]

/** A rail has one line, and one more for each further tool that it has found something in. Each has the text of its first check. */
export function listTrip(
  { id, start, conversationId, traceId, rows }: RoundTrip,
  isWanted: (ruling: Ruling) => boolean,
): Listed[] {
  const trip = { id, start, conversationId, traceId }
  return listVerdicts(rows).flatMap(({ ruling: gravest }) =>
    listRows(rows, gravest)
      .filter(
        ({ ruling }, at, own) =>
          ruling.tool ||
          (ruling === gravest && own.findIndex((row) => row.ruling === gravest) === at),
      )
      .filter(({ ruling }) => isWanted(ruling))
      .map((row) => {
        const { ruling, texts } = row
        const captured = texts
          ?.toSorted((a, b) => a.start - b.start)
          .find(({ verdict }) => verdict === ruling.verdict)
        const answers = listAnswers(rows, [row])
        return {
          trip,
          ruling,
          text: captured?.text,
          isCut: captured?.isCut ?? false,
          tool: ruling.tool || captured?.toolName,
          answer: answers.find((answer) => answer?.verdict === 'denied') ?? answers.find(Boolean),
        }
      }),
  )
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

function toRecord({ trip, ruling, text, isCut, tool, answer }: Listed) {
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
    answer: answer?.verdict,
    answeredBy: answer?.by || undefined,
  }
}

function toRow({ trip, ruling, answer, text = '' }: Listed): string[] {
  const { name, type, mode, tool } = ruling
  const verdict = answer
    ? `ask, ${answer.verdict}${answer.by ? ` by ${answer.by}` : ''}`
    : ruling.verdict
  const said = mode === 'monitor' && verdict !== 'allow' ? `${verdict} (monitor)` : verdict
  const cells = [
    name,
    tool ? `${type} (${tool})` : type,
    said,
    trip.conversationId ?? '',
    trip.id,
    shorten(ruling),
  ].map((cell) => truncate(cell, 40))
  return [formatTime(trip.start), ...cells, truncate(text.replace(/\s+/g, ' '), 80)].map(printable)
}
