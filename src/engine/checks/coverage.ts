/** Which texts of a request each rail checks, and what becomes of one that it objects to. */
import type { Field } from '../../content/field.js'
import type { Message } from '../../content/messages.js'
import { type Prompt, toRole } from '../../content/prompt.js'
import { findTurn } from '../../content/turns.js'
import type { Engine } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
import { WITHHELD } from './apply.js'
import type { Treatment } from './run-rail.js'

/** A text that the model has not answered, of a role that the rail is for. */
const NEW: Treatment = { blocks: true, failsClosed: true }
/** A new text that a data rail covers beside those, such as a tool's result. */
const NEW_DATA: Treatment = { failsClosed: true }
/** A text that belongs to every turn: the system prompt, or in a tool loop the user's last words. */
const STANDING: Treatment = { blocks: true, failsClosed: true, isRepeat: true }
const STANDING_DATA: Treatment = { failsClosed: true, isRepeat: true, isEarlier: true }
/** An earlier text that the rail's `scope` names. */
const HISTORY: Treatment = { blocks: true, isRepeat: true, isEarlier: true }
/**
 * A text that may be new: a result in a protocol that does not show which results the model has seen, or the
 * user's last message during a tool loop.
 */
const MAYBE_NEW: Treatment = { ...HISTORY, failsClosed: true }
const EARLIER: Treatment = { isRepeat: true, isEarlier: true }

/** A name such as `alice` or `report.pdf`. A rail that judges what a user says has nothing to judge in it. */
const PLAIN_NAMES = /^(?:[\p{L}_]{1,32}\d{0,4}(?:\.\w{1,5})?(?:\n|$))+$/u

export interface CoverageOptions {
  /** Set if the caller named the rail types. Each type then checks the last turn that has a message for it. */
  readonly findsTurns?: boolean | undefined
  /** In a tool loop, records a span for the check of the user's last message, even if the verdict came from memory. */
  readonly showsLookBack?: boolean | undefined
}

export class Coverage {
  readonly type: 'input' | 'tool_result'
  readonly #engine: Engine
  readonly #prompt: Prompt
  readonly #refused: ReadonlySet<Field>
  readonly #options: CoverageOptions
  readonly #turn: number
  readonly #lastSaid: number
  /** The last message of the role that this type is for. */
  readonly last: number

  constructor(
    type: Coverage['type'],
    engine: Engine,
    prompt: Prompt,
    refused: ReadonlySet<Field>,
    options: CoverageOptions,
  ) {
    const { messages, fields } = prompt
    const isOwn = ({ role }: Message) => toRole(role) === (type === 'input' ? 'user' : 'tool')
    this.type = type
    this.#engine = engine
    this.#prompt = prompt
    this.#refused = refused
    this.#options = options
    this.#turn = findTurn(messages, options.findsTurns ? isOwn : undefined)
    this.#lastSaid = fields.findLast(isSaid)?.index ?? this.#turn
    this.last = messages.findLastIndex(isOwn)
  }

  /** `undefined` if `rail` does not check `field`. */
  treat(rail: ConfiguredRail, field: Field): Treatment | undefined {
    const { role, kind, index = this.#turn } = field
    const { detection, rewrites, scope } = rail
    const isNamed = this.type === 'input' ? (rail.roles ?? USER).includes(role) : role === 'tool'
    if (!this.#covers(rail, field, isNamed) || (index < this.#turn && field.text === WITHHELD))
      return undefined
    const enforces = rail.mode === 'enforce'
    const isNew = index >= this.#turn
    if (role === 'system')
      return isNamed && kind !== 'setting' ? (isNew ? NEW : STANDING) : STANDING_DATA
    if (enforces && this.#refused.has(field)) {
      if (this.#engine.refusedTurns === 'drop') return EARLIER
      if (!isNew && !rewrites && scope !== 'history') return undefined
    }
    if (isNew) return isNamed ? NEW : NEW_DATA
    if (isNamed && enforces && role === 'user' && index >= this.#lastSaid)
      return this.#options.showsLookBack ? STANDING : MAYBE_NEW
    if (isNamed && role === 'tool' && index >= this.#prompt.newResultsFrom) return MAYBE_NEW
    if (isNamed && scope === 'history') return HISTORY
    return scope !== 'turn' && (rewrites || (detection && enforces)) ? EARLIER : undefined
  }

  #covers(rail: ConfiguredRail, field: Field, isNamed: boolean): boolean {
    const { role, kind } = field
    const { guardsData, restores } = rail.detection ?? {}
    if (this.type === 'input' && guardsData) {
      if (
        role === 'tool' &&
        this.#engine.rails.tool_result.all.some((other) => isSame(rail, other))
      )
        return false
      // A reply has had its values restored, and comes back with them in the next request.
      return isNamed || !rail.roles || (restores === true && role === 'assistant')
    }
    if (!isNamed || kind === 'setting') return false
    if (kind !== 'beside') return true
    return (
      role !== 'assistant' && (rail.rewrites || !!rail.detection || !PLAIN_NAMES.test(field.text))
    )
  }
}

const USER = ['user']

function isSame(rail: ConfiguredRail, other: ConfiguredRail): boolean {
  const fields = ['name', 'mode', 'scope', 'onError'] as const
  return (
    rail.detection?.digest === other.detection?.digest &&
    fields.every((field) => rail[field] === other[field])
  )
}

function isSaid({ role, kind, index, original }: Field): boolean {
  return (
    role === 'user' && kind === 'said' && index !== undefined && /[^\s\p{Cf}]/u.test(original.text)
  )
}
