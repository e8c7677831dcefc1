/** The checks and model calls of one round trip, folded into rows. */
import { ATTR } from '../telemetry/names.js'
import { countCheck, gravity, isSameRail, type RailVerdict } from '../verdict/status.js'
import type { PlainSpan } from './span.js'

const MAX_ROWS = 50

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
  /** Set if details are kept and the verdict is no plain allow: the tool whose call or result was checked. */
  readonly tool: string
  /** For an answer: who gave it. */
  readonly by?: string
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
  readonly start: number
  readonly verdict: string
  readonly toolName: string | undefined
}

const ANSWER = {
  type: 'approval',
  mode: 'enforce',
  stop: false,
  version: '',
  errorType: '',
  tool: '',
  target: 'current',
} as const
const rulings = new Map<string, Ruling>()

export function readFinding({ attributes }: PlainSpan, hasDetails: boolean): Ruling {
  const text = (key: string) => String(attributes[key] ?? '')
  const isCheck = ATTR.railName in attributes
  if (!isCheck && ATTR.approvalDecision in attributes) {
    // Format version 4 does not name who answered. There it was the request's user, unless `onAsk` answered.
    const by =
      text(ATTR.approvalUser) || (text(ATTR.approvalBy) === 'onAsk' ? '' : text(ATTR.userId))
    const reason = `${by && `by ${by}, `}through ${text(ATTR.approvalBy)}`
    return {
      ...ANSWER,
      name: text(ATTR.toolName),
      verdict: text(ATTR.approvalDecision),
      reason,
      by,
    }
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
  const tool = hasDetails && isCheck && verdict !== 'allow' ? text(ATTR.toolName) : ''
  const key = `${type} ${mode} ${verdict} ${stop} ${target} ${errorType} ${name}\n${version}\n${tool}\n${reason}`
  let ruling = rulings.get(key)
  if (!ruling) {
    if (rulings.size >= 10_000) rulings.clear()
    ruling = { type, name, mode, verdict, stop, reason, version, errorType, tool, target }
    rulings.set(key, ruling)
  }
  return ruling
}

/** Format version 2 does not mark a text that was cut, but ends it with three dots after its limit. */
export function readCaptured({ attributes, start }: PlainSpan, { verdict }: Ruling): Captured {
  const text = attributes[ATTR.railContent] as string | undefined
  const looksCut = text?.endsWith('...') === true && text.length > 4098 && [...text].length === 4099
  const isCut = String(attributes[ATTR.railContentTruncated]) === 'true' || looksCut
  return {
    text: text === undefined ? text : String(text),
    isCut,
    start,
    verdict,
    toolName: attributes[ATTR.toolName] as string | undefined,
  }
}

/** Gives each rail's one verdict, with the total time of its checks in the current turn. */
export function listVerdicts(rows: readonly Row[]): { ruling: Ruling; micros: number }[] {
  const all: RailVerdict<Ruling>[] = []
  for (const { ruling, micros } of rows) {
    const given = { rail: ruling, verdict: ruling.verdict, check: ruling, time: micros }
    countCheck(all, given, ruling.type === 'model' || ruling.target === 'earlier')
  }
  return all.map(({ check, time }) => ({ ruling: check, micros: time }))
}

/** A rail's rows in the current turn. */
export function listRows(rows: readonly Row[], rail: Ruling): Row[] {
  return rows.filter(({ ruling }) => isSameRail(ruling, rail) && ruling.target !== 'earlier')
}

/** For each call that `asking` has a question about, its answer, if there is one. */
export function listAnswers(rows: readonly Row[], asking: readonly Row[]): (Ruling | undefined)[] {
  const calls = asking.flatMap(({ ruling, calls = [] }) => (ruling.verdict === 'ask' ? calls : []))
  const answers = indexAnswers(rows)
  return [...new Set(calls)].map((id) => answers.get(id))
}

/** The answers, by the ID of their call. Of two about one call, a no counts. */
export function indexAnswers(rows: readonly Row[]): Map<string, Ruling> {
  const answers = new Map<string, Ruling>()
  for (const { ruling, calls = [] } of rows)
    for (const id of ruling.type === 'approval' ? calls : []) {
      const known = answers.get(id)?.verdict
      if (!known || (known !== 'denied' && ruling.verdict === 'denied')) answers.set(id, ruling)
    }
  return answers
}

/** Whether a row is worth showing: it says more than that a text passed, or that history was masked again. */
export function isEvent({ ruling: { verdict, target } }: Row): boolean {
  return target !== 'earlier' && verdict !== '' && verdict !== 'allow' && verdict !== 'cancelled'
}

function readTarget(attributes: PlainSpan['attributes']): Ruling['target'] {
  const isEarlier = ATTR.railEarlier in attributes && !(ATTR.railStop in attributes)
  if (isEarlier || ATTR.railCheckCount in attributes) return 'earlier'
  if (ATTR.railWindowIndex in attributes) return 'window'
  return ATTR.railMessageIndex in attributes ? 'followed' : 'current'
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
          other.ruling.tool === added.tool &&
          other.parent === row.parent &&
          other.source === row.source)),
  )
  // Not `push`, which reserves room for 16 more.
  if (!same) return rows.length < MAX_ROWS || !rows.some(isAlike) ? rows.concat(row) : undefined
  if (row.texts) (same.texts ??= []).push(...row.texts)
  if (row.calls) (same.calls ??= []).push(...row.calls)
  same.count += row.count
  same.micros += row.micros
  same.start = Math.min(same.start, row.start)
  const isGraver =
    added.stop || (!same.ruling.stop && gravity(added.verdict) > gravity(same.ruling.verdict))
  if (isGraver) Object.assign(same, { ruling: added, parent: row.parent })
  return rows
}
