/** What each rail last said of a text, so that an earlier turn costs no second check. */
import type { Field } from '../../content/field.js'
import { digest } from '../../util/digest.js'
import { allow } from '../../verdict/outcome.js'
import type { Cache } from '../cache.js'
import { type ConfiguredRail, isBuiltIn } from '../rail-groups.js'
import type { FoundOutcome } from './details.js'

interface Answer {
  readonly rail: number
  /** What had been done to the text when the rail got it. */
  readonly after: string
  readonly outcome: FoundOutcome
}

const ANSWER_BYTES = 100

/** The answers about texts within one scope. */
interface Shelf {
  /** `null` if these answers must not be cached. */
  readonly scope: string | null
  readonly entries: Map<Field, { key: string; answers: readonly Answer[] }>
}

export class Answers {
  readonly #cache: Cache
  readonly #caller: string
  readonly #conversation: string
  readonly #context: unknown
  #ofConversation: Shelf | undefined
  #ofCaller: Shelf | undefined

  /** `conversation` names the user and the conversation, as far as they are known. */
  constructor(cache: Cache, caller: string, conversation: string, context: unknown) {
    this.#cache = cache
    this.#caller = caller
    this.#conversation = conversation
    this.#context = context
  }

  get(rail: ConfiguredRail, field: Field): FoundOutcome | undefined {
    const answer = this.#find(rail, field)?.answers.find((each) => each.rail === rail.id)
    return answer?.after === describeRewrites(rail, field) ? answer.outcome : undefined
  }

  /** Call it before the outcome is applied to the field. */
  set(rail: ConfiguredRail, field: Field, outcome: FoundOutcome): void {
    const entry = this.#find(rail, field)
    if (!entry) return
    const answer = { rail: rail.id, after: describeRewrites(rail, field), outcome: toKept(outcome) }
    entry.answers = [...entry.answers.filter((each) => each.rail !== rail.id), answer]
    this.#cache.set(entry.key, entry.answers, entry.answers.reduce(addBytes, 0))
  }

  #find(rail: ConfiguredRail, field: Field) {
    const { role, kind, toolCall, original } = field
    // Every conversation has the same instructions and tools, and a built-in detector reads nothing but their text.
    const { scope, entries }: Shelf =
      role === 'system' && isBuiltIn(rail)
        ? (this.#ofCaller ??= { scope: digest(this.#caller), entries: new Map() })
        : (this.#ofConversation ??= {
            scope: describeScope(this.#conversation + this.#caller, this.#context),
            entries: new Map(),
          })
    let entry = entries.get(field)
    if (entry || scope === null) return entry
    const name = toolCall?.function.name ?? ''
    // The client chooses how long these two are, so a digest bounds the size of the key.
    const more = original.starts || name.length > 64 ? digest(`${name} ${original.starts}`) : name
    const key = [scope, field.digest, role, kind, more].join(' ')
    entries.set(field, (entry = { key, answers: this.#cache.get<Answer[]>(key) ?? [] }))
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
  try {
    return digest(
      conversation + (context === undefined ? '' : JSON.stringify(context, describeValue)),
    )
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
