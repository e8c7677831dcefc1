/** The one place where masks are applied. */
import { GrowingText } from '../util/growing-text.js'
import { decodeEscapes } from './decode.js'
import type { Edit } from './edits.js'
import type { Findings } from './findings.js'

/** Gives what stands in for a finding. `readValue` gives the text that it replaces, decoded from `depth` JSON strings. */
export type ToMask = (label: string, readValue: () => string, depth: number) => string

/** What one rail masks in a text, and with what. */
export interface Mask {
  readonly findings: Findings
  readonly toMask: ToMask
}

export function applyMasks(text: string, masks: readonly Mask[]): string {
  const result = new GrowingText()
  let done = 0
  forEachEdit(text, masks, (edit) => {
    result.add(text.slice(done, edit.start))
    result.add(edit.text)
    done = edit.end
  })
  result.add(text.slice(done))
  return result.toString()
}

/** Reports what `masks` change in `text`, from its start. */
export function forEachEdit(
  text: string,
  masks: readonly Mask[],
  onEdit: (edit: Edit) => void,
): void {
  let quoted = -1
  forEachRange(masks, ({ start, end, label, depth }, toMask) => {
    if (label === undefined && start === quoted) return
    if (label === undefined) quoted = start
    const readValue = () => unescapeJson(text.slice(start, end), depth)
    onEdit({
      start,
      end,
      text: escapeJson(label === undefined ? '"' : toMask(label, readValue, depth), depth),
    })
  })
}

/** Makes the test of whether a range lies wholly inside what is masked. */
export function toCover(masks: readonly Mask[], length: number) {
  /** For each offset, where the masked range that holds it ends. */
  let reach: Uint32Array | undefined
  return (start: number, end: number): boolean => {
    if (!reach) {
      const made = (reach = new Uint32Array(length + 1))
      forEachRange(masks, (range) => made.fill(range.end, range.start, range.end))
    }
    return (reach[start] as number) >= end
  }
}

type Range = ReturnType<Findings['at']>

/** Goes through the text from its start. Findings that overlap become one range, so no part of either is left. */
function forEachRange(masks: readonly Mask[], onRange: (range: Range, toMask: ToMask) => void) {
  for (const { findings } of masks) findings.sort()
  const readers = masks.map(({ findings, toMask }) => ({ findings, toMask, next: 0 }))
  const startOf = ({ findings, next }: (typeof readers)[number]) =>
    next < findings.size ? findings.start(next) : Number.POSITIVE_INFINITY
  let open: { range: Range; toMask: ToMask } | undefined
  for (let left = masks.reduce((sum, { findings }) => sum + findings.size, 0); left > 0; left--) {
    const reader = readers.reduce((first, each) => (startOf(each) < startOf(first) ? each : first))
    const range = reader.findings.at(reader.next++)
    if (open && range.start < open.range.end) open.range.end = Math.max(open.range.end, range.end)
    else {
      if (open) onRange(open.range, open.toMask)
      open = { range, toMask: reader.toMask }
    }
  }
  if (open) onRange(open.range, open.toMask)
}

function escapeJson(text: string, depth: number): string {
  return depth === 0 ? text : escapeJson(JSON.stringify(text).slice(1, -1), depth - 1)
}

function unescapeJson(text: string, depth: number): string {
  return depth === 0 ? text : unescapeJson(decodeEscapes(text).text, depth - 1)
}
