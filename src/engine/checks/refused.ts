/** Which texts of a request were refused before. Every rail looks at those again, and they block no later request. */
import type { Field } from '../../content/field.js'
import type { Prompt } from '../../content/prompt.js'
import { findRefused, findTurn } from '../../content/turns.js'
import type { Facts } from '../facts.js'

/** Remembers which texts of one conversation were in a blocked request. */
export class RefusedTexts {
  readonly #facts: Facts
  readonly #conversation: string

  /** `conversation` names the user and the conversation, as far as they are known. */
  constructor(facts: Facts, conversation: string) {
    this.#facts = facts
    this.#conversation = conversation
  }

  get isEmpty(): boolean {
    return this.#facts.get('blocked', this.#conversation) === undefined
  }

  /**
   * Fetches from the store whether these texts were refused. A request's only text needs no look-up, since it is
   * checked as new.
   */
  async fetch({ fields }: Prompt): Promise<void> {
    const texts = fields.filter(isAsked).flatMap(({ parts }) => parts)
    if (texts.length < 2) return
    await this.#facts.load([['blocked', this.#conversation]])
    if (!this.isEmpty)
      await this.#facts.load(texts.map((text) => ['refused', [this.#conversation, text]]))
  }

  /**
   * How many texts followed this one in the blocked request. If more follow it now, the user has moved on, so it is
   * withheld and does not block.
   */
  countLater(text: string): number | undefined {
    return this.#facts.get<number>('refused', [this.#conversation, text])
  }

  /** `texts` are those of a blocked turn, in their order. */
  add(texts: readonly string[]): void {
    this.#facts.set('blocked', [this.#conversation], true)
    for (const [at, text] of texts.entries())
      if (this.countLater(text) === undefined)
        this.#facts.set('refused', [[this.#conversation, text]], texts.length - 1 - at)
  }
}

const isAsked = ({ role, index }: Field) =>
  (role === 'user' || role === 'tool') && index !== undefined

function listCurrent({ messages, fields }: Prompt): Field[] {
  const turn = findTurn(messages)
  return fields.filter((field) => isAsked(field) && (field.index as number) >= turn)
}

/**
 * The fields that were refused before: those that one of `refusals` answered, and those that this process
 * remembers. With `inTurn`, that includes a refused text which the client sends again in the current turn, before
 * a newer one.
 */
export function findRefusedFields(
  prompt: Prompt,
  refusals: readonly string[],
  known: RefusedTexts,
  inTurn: boolean,
): Set<Field> {
  const answered = findRefused(prompt.messages, refusals)
  const refused = new Set(
    answered.size > 0 ? prompt.fields.filter(({ index = -1 }) => answered.has(index)) : [],
  )
  if (known.isEmpty) return refused
  const current = listCurrent(prompt)
  for (const field of prompt.fields) {
    if (field === current[0]) break
    if (isAsked(field) && field.parts.some((text) => known.countLater(text) !== undefined))
      refused.add(field)
  }
  let later = current.reduce((sum, { parts }) => sum + parts.length, 0)
  for (const field of inTurn ? current : []) {
    const isOld = field.parts.map((text) => --later > (known.countLater(text) ?? later))
    const count = isOld.includes(false) ? isOld.indexOf(false) : isOld.length
    // Some clients put the new text into the same message.
    if (count > 0) refused.add(count === isOld.length ? field : prompt.split(field, count))
  }
  return refused
}

/**
 * Remembers all texts of the blocked turn. Checks stop at the first block, so the others may not have been checked
 * by every rail.
 */
export function noteRefused(prompt: Prompt, blocked: Field, known: RefusedTexts): void {
  const current = listCurrent(prompt)
  if (isAsked(blocked) && !current.includes(blocked)) known.add(blocked.parts)
  known.add(current.flatMap(({ parts }) => parts))
}
