/** The checks and model calls of one round trip, folded into rows. */
import { ATTR } from '../telemetry/names.js'
import { gravity } from '../verdict/status.js'
import type { PlainSpan } from './span.js'

const MAX_ROWS = 50
const MAX_CALLS = 200

/** What a row says. Rows that say the same share one of these. */
export interface Ruling {
  /** A rail's type, `model`, or `approval` for a person's answer about the tool that it names. */
  readonly type: string
  readonly name: string
  readonly mode: 'enforce' | 'monitor'
  readonly verdict: string
  readonly stop: boolean
  readonly reason: string
  readonly version: string
  /** The type of a broken rail's error. */
  readonly errorType: string
  /** `earlier` checks are of earlier turns. A `followed` message has a later one after it, in its turn or not. */
  readonly target: 'current' | 'window' | 'followed' | 'earlier'
}

export interface Row {
  ruling: Ruling
  count: number
  /** A whole number, which takes less memory than a fraction. */
  micros: number
  start: number
  /** The hash of the span's parent, if that matters to what the row means. Else 0. */
  parent: number
  /** What its checks read, for those whose texts are wanted. */
  texts?: Captured[]
  /** The tool calls that it is about. Without details, only questions and answers have them. */
  calls?: string[]
  /** Of a question: the call whose result held the value. */
  source?: string
}

/** One check's text, or `undefined` if it was not captured. */
export interface Captured {
  readonly text: string | undefined
  readonly isCut: boolean
  readonly verdict: string
  readonly toolName: string | undefined
}

const ANSWER = {
  type: 'approval',
  mode: 'enforce',
  stop: false,
  version: '',
  errorType: '',
  target: 'current',
} as const
const rulings = new Map<string, Ruling>()

export function readFinding({ attributes }: PlainSpan, hasDetails: boolean): Ruling {
  const text = (key: string) => String(attributes[key] ?? '')
  const isCheck = ATTR.railName in attributes
  if (!isCheck && ATTR.approvalDecision in attributes) {
    const reason = `${text(ATTR.userId) && `by ${text(ATTR.userId)}, `}through ${text(ATTR.approvalBy)}`
    return { ...ANSWER, name: text(ATTR.toolName), verdict: text(ATTR.approvalDecision), reason }
  }
  const type = isCheck ? text(ATTR.railType) : 'model'
  const name = text(isCheck ? ATTR.railName : ATTR.requestModel)
  const mode = attributes[ATTR.railMode] === 'monitor' ? 'monitor' : 'enforce'
  const verdict = isCheck ? text(ATTR.railVerdict) : text(ATTR.errorType) && 'error'
  const stop = text(ATTR.railStop) === 'true'
  const reason = hasDetails ? text(isCheck ? ATTR.railReason : ATTR.errorType) : ''
  const target = readTarget(attributes)
  const [version, errorType] = [
    text(ATTR.railVersion),
    verdict === 'error' ? text(ATTR.errorType) : '',
  ]
  const key = `${type} ${mode} ${verdict} ${stop} ${target} ${errorType} ${name}\n${version}\n${reason}`
  let ruling = rulings.get(key)
  if (!ruling) {
    if (rulings.size >= 10_000) rulings.clear()
    ruling = { type, name, mode, verdict, stop, reason, version, errorType, target }
    rulings.set(key, ruling)
  }
  return ruling
}

/** Format version 2 does not mark a text that was cut, but ends it with three dots after its limit. */
export function readCaptured({ attributes }: PlainSpan, { verdict }: Ruling): Captured {
  const text = attributes[ATTR.railContent] as string | undefined
  const looksCut = text?.endsWith('...') === true && text.length > 4098 && [...text].length === 4099
  const isCut = String(attributes[ATTR.railContentTruncated]) === 'true' || looksCut
  return {
    text: text === undefined ? text : String(text),
    isCut,
    verdict,
    toolName: attributes[ATTR.toolName] as string | undefined,
  }
}

/** Each rail's gravest verdict on the current turn, with the time and the texts of its checks there. */
export function listVerdicts(rows: readonly Row[]) {
  const verdicts: { ruling: Ruling; micros: number; texts: Captured[] | undefined }[] = []
  for (const { ruling, micros, texts } of rows) {
    if (ruling.type === 'model' || ruling.target === 'earlier' || gravity(ruling.verdict) < 0)
      continue
    const known = verdicts.find((other) => isSameRail(other.ruling, ruling))
    if (!known) verdicts.push({ ruling, micros, texts })
    else {
      known.micros += micros
      if (texts) known.texts = [...(known.texts ?? []), ...texts]
      if (gravity(ruling.verdict) > gravity(known.ruling.verdict)) known.ruling = ruling
    }
  }
  return verdicts
}

/** Whether a question of this rail got the answer `decision`. */
export function hasAnswer(
  rows: readonly Row[],
  rail: Ruling,
  decision: 'approved' | 'denied',
): boolean {
  const listCalls = (test: (ruling: Ruling) => boolean) =>
    rows.flatMap(({ ruling, calls = [] }) => (test(ruling) ? calls : []))
  const asked = listCalls((ruling) => ruling.verdict === 'ask' && isSameRail(ruling, rail))
  return listCalls(({ type, verdict }) => type === 'approval' && verdict === decision).some((id) =>
    asked.includes(id),
  )
}

function readTarget(attributes: PlainSpan['attributes']): Ruling['target'] {
  if (ATTR.railCheckCount in attributes) return 'earlier'
  if (ATTR.railWindowIndex in attributes) return 'window'
  return ATTR.railMessageIndex in attributes ? 'followed' : 'current'
}

function isSameRail(a: Ruling, b: Ruling): boolean {
  return a.name === b.name && a.type === b.type && a.mode === b.mode
}

/**
 * `rows` with `row` folded in, or `undefined` if there is no room. A stream's windows share a row,
 * which has their gravest verdict. A rail's first row with a verdict always has room.
 */
export function addRow(rows: Row[], row: Row): Row[] | undefined {
  const added = row.ruling
  const isAlike = ({ ruling }: Row) =>
    isSameRail(ruling, added) &&
    ruling.target === added.target &&
    (added.target === 'window' || (ruling.verdict === added.verdict && ruling.stop === added.stop))
  const same = rows.find(
    (other) =>
      isAlike(other) &&
      (added.target === 'window' ||
        (other.ruling.reason === added.reason &&
          other.parent === row.parent &&
          other.source === row.source)),
  )
  // Not `push`, which reserves room for 16 more.
  if (!same) return rows.length < MAX_ROWS || !rows.some(isAlike) ? rows.concat(row) : undefined
  if (row.texts) same.texts = same.texts ? same.texts.concat(row.texts) : row.texts
  if (row.calls) same.calls = [...(same.calls ?? []), ...row.calls].slice(0, MAX_CALLS)
  same.count += row.count
  same.micros += row.micros
  same.start = Math.min(same.start, row.start)
  const isGraver =
    added.stop || (!same.ruling.stop && gravity(added.verdict) > gravity(same.ruling.verdict))
  if (isGraver) Object.assign(same, { ruling: added, parent: row.parent })
  return rows
}
