import { firstCodePoints } from '../util/text.js'

const MAX_KEYS = 32
const MAX_DEPTH = 3
const MAX_ITEMS = 32
const MAX_CODE_POINTS = 200
/** Bounds the work on values that give no entry, such as objects that refer to each other. */
const MAX_READS = 1024

/** The keys under which rails conventionally repeat the checked text. */
const CONTENT_KEY = /^(?:text|(?:user|bot)_?message)$/i

type Scalar = string | number | boolean
export type EvidenceValue = Scalar | string[] | number[] | boolean[]

/**
 * Changes an evidence value before it is recorded, or drops it by returning `undefined`.
 * `key` is the value's dotted path in the metadata, such as `scores.hate`.
 */
export type Redact = (key: string, value: EvidenceValue) => EvidenceValue | null | undefined

/** A rail's metadata as flat, capped, typed values. */
export interface Evidence {
  readonly entries: [key: string, value: EvidenceValue][]
  truncated: boolean
  reads: number
}

/** Leaves out content keys, nulls and empty values. Never throws, whatever the metadata holds. */
export function collectEvidence(metadata: unknown, redact?: Redact): Evidence {
  const evidence: Evidence = { entries: [], truncated: false, reads: 0 }
  if (typeof metadata === 'object' && metadata !== null) {
    addChildren(evidence, metadata, '', [metadata], redact)
  }
  return evidence
}

/** Such as `categories: hate, violence; score: 0`. */
export function describeEvidence({ entries }: Evidence): string {
  let text = ''
  for (const [key, value] of entries) {
    text += `${text && '; '}${key}: ${Array.isArray(value) ? value.join(', ') : value}`
  }
  return text
}

function addChildren(
  evidence: Evidence,
  parent: object,
  prefix: string,
  path: object[],
  redact?: Redact,
) {
  for (const name of Object.keys(parent)) {
    if (++evidence.reads > MAX_READS) {
      evidence.truncated = true
      return
    }
    if (CONTENT_KEY.test(name)) continue
    try {
      const value = plain((parent as Record<string, unknown>)[name])
      if (value !== undefined) add(evidence, prefix + cap(evidence, name), value, path, redact)
    } catch {
      // A getter or `redact` threw. The value is dropped, which is the safe side for both.
      evidence.truncated = true
    }
    if (evidence.truncated && evidence.entries.length === MAX_KEYS) return
  }
}

function add(
  evidence: Evidence,
  key: string,
  value: Scalar | object,
  path: object[],
  redact?: Redact,
) {
  const items = Array.isArray(value) ? readItems(evidence, value) : undefined
  if (typeof value !== 'object') {
    record(evidence, key, value, redact)
  } else if (items?.every((item) => typeof item !== 'object')) {
    if (items.length > 0) record(evidence, key, sameType(items), redact)
  } else if (path.length === MAX_DEPTH || path.includes(value)) {
    evidence.truncated = true
  } else {
    addChildren(evidence, items ?? value, `${key}.`, [...path, value], redact)
  }
}

function record(evidence: Evidence, key: string, found: EvidenceValue, redact?: Redact) {
  // Redact first: a pattern may not match what is left of a value after the cut.
  const value = redact ? redact(key, found) : found
  if (value === undefined || value === null) return
  if (evidence.entries.length === MAX_KEYS) {
    evidence.truncated = true
  } else if (Array.isArray(value)) {
    const items = readItems(evidence, value).map((item) => cap(evidence, item))
    evidence.entries.push([key, items as EvidenceValue])
  } else {
    evidence.entries.push([key, cap(evidence, value)])
  }
}

/** A scalar, an array or a plain container; `undefined` for whatever says nothing. */
function plain(value: unknown): Scalar | object | undefined {
  if (typeof value === 'number' || typeof value === 'boolean') return value
  if (typeof value === 'string') return value || undefined
  if (typeof value === 'bigint') return String(value)
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return undefined
  if (value instanceof Error) return value.name
  if (value instanceof Date) return value.toISOString()
  if (value instanceof Set) return takeFirst(value)
  return value instanceof Map ? Object.fromEntries(takeFirst(value)) : value
}

/** One more than the caps allow, so that the cut is marked. */
function takeFirst<T>(items: Iterable<T>): T[] {
  const first: T[] = []
  for (const item of items) if (first.push(item) > MAX_ITEMS) break
  return first
}

function readItems(evidence: Evidence, array: readonly unknown[]): (Scalar | object)[] {
  if (array.length > MAX_ITEMS) evidence.truncated = true
  return array
    .slice(0, MAX_ITEMS)
    .map(plain)
    .filter((item) => item !== undefined)
}

/** OpenTelemetry drops an array that mixes types. */
function sameType(items: Scalar[]): EvidenceValue {
  const mixed = items.some((item) => typeof item !== typeof items[0])
  return mixed ? items.map(String) : (items as EvidenceValue)
}

function cap<T>(evidence: Evidence, value: T): T | string {
  if (typeof value !== 'string' || value.length <= MAX_CODE_POINTS) return value
  const head = firstCodePoints(value, MAX_CODE_POINTS)
  if (head.length < value.length) evidence.truncated = true
  return head
}
