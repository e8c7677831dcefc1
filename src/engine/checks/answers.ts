/** What each rail last said of a text, so that an earlier turn costs no second check. */
import type { Field } from '../../content/field.js'
import { digest } from '../../util/digest.js'
import { allow } from '../../verdict/outcome.js'
import type { Cache } from '../cache.js'
import type { ConfiguredRail } from '../rail-groups.js'
import type { FoundOutcome } from './details.js'

interface Answer {
  readonly rail: number
  /** What had been done to the text when the rail got it. */
  readonly after: string
  readonly outcome: FoundOutcome
}

const ANSWER_BYTES = 100

export class Answers {
  readonly #cache: Cache
  readonly #conversation: string
  readonly #context: unknown
  readonly #entries = new Map<Field, { key: string; answers: readonly Answer[] }>()
  #scope: string | null | undefined

  /** `conversation` names the caller, the user and the conversation, as far as they are known. */
  constructor(cache: Cache, conversation: string, context: unknown) {
    this.#cache = cache
    this.#conversation = conversation
    this.#context = context
  }

  get(rail: ConfiguredRail, field: Field): FoundOutcome | undefined {
    const answer = this.#find(field)?.answers.find((each) => each.rail === rail.id)
    return answer?.after === describeRewrites(rail, field) ? answer.outcome : undefined
  }

  /** Call it before the outcome is applied to the field. */
  set(rail: ConfiguredRail, field: Field, outcome: FoundOutcome): void {
    const entry = this.#find(field)
    if (!entry) return
    const answer = { rail: rail.id, after: describeRewrites(rail, field), outcome: toKept(outcome) }
    entry.answers = [...entry.answers.filter((each) => each.rail !== rail.id), answer]
    this.#cache.set(entry.key, entry.answers, entry.answers.reduce(addBytes, 0))
  }

  #find(field: Field) {
    let entry = this.#entries.get(field)
    if (entry) return entry
    if (this.#scope === undefined) this.#scope = describeScope(this.#conversation, this.#context)
    if (this.#scope === null) return undefined
    const { role, kind, toolCall, original } = field
    const head = `${this.#scope} ${role} ${kind} ${toolCall?.function.name} ${original.starts}\n`
    const key = digest(head + original.text)
    this.#entries.set(field, (entry = { key, answers: this.#cache.get<Answer[]>(key) ?? [] }))
    return entry
  }
}

/** A detector reads the text as it came, and knows what is masked in it. */
function describeRewrites({ detection }: ConfiguredRail, { text, original, masks }: Field): string {
  if (masks && detection) return masks.map(({ findings }) => findings.size).join()
  return text === original.text ? '' : digest(text)
}

/**
 * Of a detector, the findings are kept, so that a later request can mask them with its own numbers. Another rail's
 * evidence is not kept, since it could be large or hold text.
 */
function toKept(outcome: FoundOutcome): FoundOutcome {
  const { decision, reason, text, found } = outcome
  if (decision === 'allow') return allow()
  if (found && found.text === text)
    return { ...outcome, text: undefined as never, found: { findings: found.findings } }
  return structuredClone({
    decision,
    reason: String(reason ?? ''),
    text,
    metadata: {},
    failed: false,
  }) as FoundOutcome
}

function addBytes(sum: number, { outcome }: Answer): number {
  const { decision, reason = '', text = '', found } = outcome
  const own = 2 * (reason.length + text.length) + (found ? 800 + 24 * found.findings.size : 0)
  return sum + ANSWER_BYTES + (decision === 'allow' ? 0 : 200 + own)
}

const identities = new WeakMap<object, number>()
let identityCount = 0

/** `null` for a context that cannot be described, such as one with a cycle. Nothing is then remembered. */
function describeScope(conversation: string, context: unknown): string | null {
  if (context === undefined) return conversation.length > 64 ? digest(conversation) : conversation
  try {
    return digest(conversation + JSON.stringify(context, describeValue))
  } catch {
    return null
  }
}

/** JSON cannot show what a function or an instance holds, so those are compared by identity. */
function describeValue(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return String(value)
  if (value instanceof Map || value instanceof Set) return [...value]
  if (Object(value) !== value || Array.isArray(value)) return value
  const object = value as object
  if ([Object.prototype, null].includes(Object.getPrototypeOf(object))) return value
  if (!identities.has(object)) identities.set(object, ++identityCount)
  return `#${identities.get(object)}`
}
