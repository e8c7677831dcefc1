/** Which rail spent which tokens. */
import { ATTR } from '../telemetry/names.js'
import { type Ruling, readFinding } from './rows.js'
import type { PlainSpan } from './span.js'
import { MAX_ROLE, type SpanIndex, SpanRole } from './span-index.js'

export interface RailTokens {
  readonly rail: Ruling
  readonly input: number
  readonly output: number
}

/** The tokens of a check, or of a model call whose span's `parent` may turn out to be a check. */
export interface Spent {
  readonly rail?: Ruling
  readonly parent?: number
  readonly input: number
  readonly output: number
}

export function readSpent(span: PlainSpan, isCheck: boolean, parent: number): Spent | undefined {
  const { attributes } = span
  const input = Number(attributes[isCheck ? ATTR.railInputTokens : ATTR.inputTokens]) || 0
  const output = Number(attributes[isCheck ? ATTR.railOutputTokens : ATTR.outputTokens]) || 0
  if (input + output === 0) return undefined
  return isCheck ? { rail: readFinding(span, false), input, output } : { parent, input, output }
}

/** Up to format version 3, a check has no tokens of its own: only the model calls under it have. */
export class CheckRoles {
  readonly #roles = new Map<string, SpanRole>()
  readonly #rails = new Map<SpanRole, Ruling>()

  /** The role of a check's span, from which `attribute` knows its rail. */
  toRole(span: PlainSpan): SpanRole {
    const { attributes: own } = span
    const key = `${own[ATTR.railType]} ${own[ATTR.railMode]} ${own[ATTR.railVersion]} ${own[ATTR.railName]}`
    const next = SpanRole.check + 1 + this.#roles.size
    if (!this.#roles.has(key) && next <= MAX_ROLE) {
      this.#roles.set(key, next)
      this.#rails.set(next, readFinding(span, false))
    }
    return this.#roles.get(key) ?? SpanRole.check
  }

  attribute(spent: readonly Spent[], index: SpanIndex): RailTokens[] {
    const hasOwn = spent.some(({ rail }) => rail)
    return spent.flatMap(({ rail: own, parent = 0, input, output }) => {
      const rail = hasOwn ? own : this.#rails.get(index.get(parent))
      return rail ? { rail, input, output } : []
    })
  }
}
