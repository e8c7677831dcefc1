/** Gives each token its number, so that every replica gives the same one, and none tells anything of its value. */

import { createHmac, hash, randomInt } from 'node:crypto'
import { digest } from '../util/digest.js'
import { groupBy } from '../util/group-by.js'
import type { Field } from './field.js'
import type { Prompt } from './prompt.js'
import { TOKEN_IN_ANY_CASE } from './tokens.js'
import type { Vault } from './vault.js'

/** Past this many values, free numbers of six digits would take too long to find. */
const MAX_SHORT = 400_000

export class Numbering {
  readonly #prompt: Prompt
  readonly #vault: Vault
  readonly #key: string | undefined
  readonly #toLabels: (text: string) => string
  #quoted: Map<string, number> | undefined
  #byMessage: Map<unknown, Field[]> | undefined
  /** Caches the digest of the last message that was asked about, together with the message before it. */
  #place: { of: unknown; digest: string } | undefined
  /**
   * For a taken token: where its run of taken numbers ended. Messages that differ only in their values all start at one
   * number, and each would step past all the others.
   */
  readonly #skips = new Map<string, number>()

  /** `toLabels` takes the numbers out of the tokens that this request's rails have made. */
  constructor(
    prompt: Prompt,
    vault: Vault,
    key: string | undefined,
    toLabels: (text: string) => string,
  ) {
    this.#prompt = prompt
    this.#vault = vault
    this.#key = key
    this.#toLabels = toLabels
  }

  /** The tokens that the request came with, in upper case, each with the index of the first message that has it. */
  get quoted(): ReadonlyMap<string, number> {
    if (this.#quoted) return this.#quoted
    const quoted = (this.#quoted = new Map<string, number>())
    function add(text: string, index: number) {
      for (const found of (text.includes('[') && text.match(TOKEN_IN_ANY_CASE)) || []) {
        const token = found.toUpperCase()
        quoted.set(token, Math.min(index, quoted.get(token) ?? index))
      }
    }
    for (const { original, index = -1 } of this.#prompt.fields) add(original.text, index)
    for (const [index, reply] of this.#prompt.replies) add(reply.readProviderWords(), index)
    return quoted
  }

  /** Makes the token for a new value. The value first occurs in `field`, as token number `position` of that message. */
  toToken(label: string, value: string, field: Field, position: number): string {
    const [min, count] = this.#vault.issued < MAX_SHORT ? [1e5, 9e5] : [1e7, 9e7]
    const isByChance = this.#key === undefined && this.#prompt.sendsOnlyNew
    const start = isByChance
      ? randomInt(count)
      : Number.parseInt(this.#toDigest(value, field, position).slice(0, 12), 16)
    const passed: string[] = []
    for (let offset = start % count; ; ) {
      const token = `[${label}_${min + offset}]`
      // A token that the request had before this value appeared means something else, so its number is taken. With
      // `maskKey`, it means this value.
      const isQuoted =
        this.#key === undefined && (this.quoted.get(token) ?? Number.NaN) <= (field.index ?? -1)
      if (!isQuoted && !this.#vault.isTaken(min + offset)) {
        for (const taken of passed) this.#skips.set(taken, offset)
        return token
      }
      passed.push(token)
      offset = this.#skips.get(token) ?? (offset + 1) % count
    }
  }

  /** What stands for a value in a field that tells one end user from another. */
  toPseudonym(value: string): string {
    return createHmac('sha256', this.#key ?? '')
      .update(`user ${value}`)
      .digest('hex')
      .slice(0, 32)
  }

  #toDigest(value: string, field: Field, position: number): string {
    if (this.#key !== undefined) return createHmac('sha256', this.#key).update(value).digest('hex')
    const of = field.index ?? field
    if (this.#place?.of !== of)
      this.#place = {
        of,
        digest: digest(`${field.role}\0${this.#readMessage(of)}\0${this.#readBefore(field)}`),
      }
    return hash('sha256', `${this.#place?.digest}${position}`)
  }

  /** Reads only the one message before, so that trimming a history does not change its other tokens. */
  #readBefore({ role, index = 0 }: Field): string {
    const { messages, replies } = this.#prompt
    if (role === 'system' || index === 0) return ''
    const { tool_call_id: id } = messages[index] ?? {}
    if (id && this.#prompt.isCallId(id)) return id
    // Reasoning may quote an older token. With it in the digest, no later message can get that token's number.
    const reply = replies.get(index - 1)
    return `${this.#readMessage(index - 1)}\0${reply?.readProviderWords()}\0${reply?.readSignatures()}`
  }

  /** `of` is a message's index, or a field that stands outside the messages. */
  #readMessage(of: number | Field): string {
    this.#byMessage ??= groupBy(this.#prompt.fields, (field) => field.index ?? field)
    const read = ({ text, isChanged }: Field) => (isChanged ? this.#toLabels(text) : text)
    return this.#byMessage.get(of)?.map(read).join('\n') ?? ''
  }
}
