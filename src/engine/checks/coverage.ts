/** Which texts of a request each rail checks, and what becomes of one that it objects to. */
import type { Field } from '../../content/field.js'
import type { Message } from '../../content/messages.js'
import { type Prompt, toRole } from '../../content/prompt.js'
import { findTurn } from '../../content/turns.js'
import type { Engine } from '../engine.js'
import { type ConfiguredRail, isSameRail } from '../rail-groups.js'
import { WITHHELD } from './apply.js'

/**
 * - `new`: the model has not answered it. The rail is always asked.
 * - `standing`: it belongs to every turn, as the system prompt does. An answer from the cache will do.
 * - `uncertain`: it may be new. An answer from the cache will do, and such checks share one span.
 * - `earlier`: the same, but if the rail breaks, the text is withheld and the request goes on.
 */
export type Age = 'new' | 'standing' | 'uncertain' | 'earlier'

export interface Treatment {
  readonly age: Age
  /** Whether an objection blocks the request. Otherwise the text, or the finding, is withheld. */
  readonly blocks: boolean
}

/** A name such as `alice` or `report.pdf`. A rail that judges what a user says has nothing to judge in it. */
const PLAIN_NAMES = /^(?:[\p{L}_]{1,32}\d{0,4}(?:\.\w{1,5})?(?:\n|$))+$/u

export interface CoverageOptions {
  /** Set if the caller named the rail types. Each type then checks the last turn that has a message for it. */
  readonly findsTurns?: boolean | undefined
  /** Set if no finding is to block the request. */
  readonly onlyWithholds?: boolean | undefined
  /** Set if an earlier call may have checked the last turn, so that an answer from the cache will do. */
  readonly mayBeChecked?: boolean | undefined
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
    const { role, index = this.#turn } = field
    const { detection, rewrites, scope } = rail
    const isNamed = this.type === 'input' ? (rail.roles ?? USER).includes(role) : role === 'tool'
    const isNew = index >= this.#turn
    if (!this.#covers(rail, field, isNamed) || (!isNew && field.text === WITHHELD)) return undefined
    if (this.#options.onlyWithholds) return { age: 'new', blocks: false }
    const enforces = rail.mode === 'enforce'
    if (role === 'system') {
      const blocks = isNamed && (!field.isSetting || field.kind === 'definition')
      if (!blocks || this.#options.mayBeChecked) return { age: 'uncertain', blocks }
      return { age: isNew && !field.isSetting ? 'new' : 'standing', blocks }
    }
    if (enforces && this.#refused.has(field)) {
      if (this.#engine.refusedTurns === 'drop') return { age: 'earlier', blocks: false }
      if (!isNew && !rewrites && scope !== 'history') return undefined
    }
    if (isNew) return { age: this.#options.mayBeChecked ? 'uncertain' : 'new', blocks: isNamed }
    if (isNamed && enforces && role === 'user' && index >= this.#lastSaid)
      return { age: this.#options.showsLookBack ? 'standing' : 'uncertain', blocks: true }
    if (isNamed && role === 'tool' && index >= this.#prompt.newResultsFrom)
      return { age: 'uncertain', blocks: true }
    const blocks = isNamed && scope === 'history'
    const looksBack = scope !== 'turn' && (rewrites || (detection && enforces))
    return blocks || looksBack ? { age: 'earlier', blocks } : undefined
  }

  #covers(rail: ConfiguredRail, field: Field, isNamed: boolean): boolean {
    const { role, kind } = field
    const { guardsData, restores } = rail.detection ?? {}
    if (this.type === 'input' && guardsData) {
      if (
        role === 'tool' &&
        this.#engine.rails.tool_result.all.some((other) => isSameRail(rail, other))
      )
        return false
      // A reply has had its values restored, and comes back with them in the next request.
      return isNamed || !rail.roles || (restores === true && role === 'assistant')
    }
    if (!isNamed || (field.isSetting && kind !== 'definition')) return false
    if (kind !== 'beside') return true
    return (
      role !== 'assistant' && (rail.rewrites || !!rail.detection || !PLAIN_NAMES.test(field.text))
    )
  }
}

const USER = ['user']

function isSaid({ role, kind, index, original }: Field): boolean {
  return (
    role === 'user' && kind === 'said' && index !== undefined && /[^\s\p{Cf}]/u.test(original.text)
  )
}
