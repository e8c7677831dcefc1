/** The values that one request hides. It gets no others than its own, and those of the held turns that it names. */
import { LRUCache } from 'lru-cache'
import type { Field } from '../content/field.js'
import { type Hiding, Masking } from '../content/masking.js'
import type { ToolCall } from '../content/messages.js'
import type { Prompt } from '../content/prompt.js'
import { readLabel } from '../content/tokens.js'
import { type Hidden, Vault } from '../content/vault.js'
import { digest } from '../util/digest.js'
import { isRecord, parseJson } from '../util/json.js'
import { shared } from '../util/shared.js'
import type { Cache } from './cache.js'
import type { Facts, Wanted } from './facts.js'
import { findFile } from './file-calls.js'
import type { HeldTurns } from './held-turns.js'

type Shared = { readonly cache: Cache; readonly maskKey: string | undefined }
type Restored = Hiding & { readonly value: string }

/** The tokens that this process's MCP transports have made most recently, without their values. */
const ofTransports = shared(
  'transport-tokens',
  () => new LRUCache<string, true>({ maxSize: 100_000, sizeCalculation: () => 1 }),
)

export function noteTransportTokens(all: readonly Hidden[]): void {
  for (const { token } of all) ofTransports().set(token, true)
}

export class HiddenValues {
  readonly vault: Vault
  readonly turns: HeldTurns
  /** The prompts that the model gets, with what is hidden in each. A middleware further in may add a second. */
  readonly opened: { prompt: Prompt; masking: Masking }[] = []

  readonly #facts: Facts
  readonly #engine: Shared
  readonly #isLasting: boolean
  readonly #outer: Vault | undefined

  /**
   * `lasting` is a vault that outlives the request, as an MCP transport's does. `outer` has the values of a guard
   * around this one.
   */
  constructor(
    engine: Shared,
    facts: Facts,
    turns: HeldTurns,
    lasting: Vault | undefined,
    outer: Vault | undefined,
  ) {
    this.vault = lasting ?? new Vault()
    this.turns = turns
    this.#facts = facts
    this.#engine = engine
    this.#isLasting = lasting !== undefined
    this.#outer = outer
  }

  /** Lists the facts that `open` may read, apart from held turns. */
  listWanted({ fields }: Prompt): Wanted[] {
    const replies = fields.filter(({ role }) => role === 'assistant')
    return replies.flatMap((field) => this.#listNames(field)).map((name) => ['restored', name])
  }

  open(prompt: Prompt): Masking {
    prompt.sendsOnlyNew ||= this.#isLasting
    const masking = new Masking(prompt, this.vault, this.#engine.maskKey)
    this.opened.push({ prompt, masking })
    this.turns.load(prompt, (hidden, index) => {
      this.vault.add(hidden)
      if (!prompt.sendsOnlyNew) masking.hideCopies(hidden.value, toHiding(hidden), index)
    })
    for (const field of this.#facts.isEmpty ? [] : prompt.fields) {
      for (const name of field.role === 'assistant' ? this.#listNames(field) : [])
        for (const restored of this.#facts.get<Restored[]>('restored', name) ?? [])
          masking.hideCopies(restored.value, restored, field.index)
    }
    return masking
  }

  close(prompt: Prompt, masking: Masking): void {
    const findOwnFile = ({ toolCall, index = -1 }: Field) =>
      toolCall ? findFile(toolCall) : this.turns.findFile(prompt.messages[index]?.tool_call_id)
    for (const hidden of masking.close(findOwnFile)) this.turns.hidden.push(hidden)
    // A transport or an outer guard will restore its own tokens. Here each such token is its own value, so that a call
    // with it passes.
    for (const token of this.#outer || ofTransports().size > 0
      ? masking.numbering.quoted.keys()
      : []) {
      const isOthers = ofTransports().has(token) || this.#outer?.findByToken(token)
      if (!isOthers || this.vault.findByToken(token)) continue
      this.turns.hidden.push({ token, value: token, restores: true })
      this.vault.add({ token, value: token, restores: true })
    }
  }

  /** Whether the model may have read a token. */
  get mayHaveTokens(): boolean {
    return (
      this.vault.size > 0 ||
      this.opened.some(
        ({ prompt, masking }) =>
          prompt.sendsOnlyNew || prompt.heldTurns.size + masking.numbering.quoted.size > 0,
      )
    )
  }

  /** Call it with each tool call of the reply, before its tokens are restored. */
  noteCall(call: ToolCall): void {
    const file = this.turns.isKept && findFile(call)
    if (file) this.turns.keepFile(call.id, file)
  }

  /**
   * Notes the values that were put into a reply's text or a call's arguments. When the client sends that back, they
   * are hidden again, also if the message that showed what they are has been trimmed.
   */
  noteRestored(kind: 'said' | 'call', text: string, all: ReadonlySet<Hidden>): void {
    if (all.size === 0 || this.#isLasting) return
    const restored = [...all].map(
      (hidden): Restored => ({ ...toHiding(hidden), value: hidden.value }),
    )
    this.#facts.set('restored', [kind === 'call' ? nameCall(text) : digest(text.trim())], restored)
  }

  /**
   * The names under which `noteRestored` stored the texts of an earlier reply. They are cached, since every later
   * request needs them.
   */
  #listNames(field: Field): string[] {
    const { kind, original } = field
    if (kind !== 'call') {
      const texts = kind === 'said' ? [field.parts.join('')] : field.parts
      return texts.map((text) =>
        text.trim() === original.text ? field.digest : digest(text.trim()),
      )
    }
    const key = `call ${field.digest}`
    let name = this.#engine.cache.get<string>(key)
    if (!name) this.#engine.cache.set(key, (name = nameCall(original.text)))
    return [name]
  }
}

function toHiding({ token, restores }: Hidden): Hiding {
  return { label: readLabel(token), restores }
}

/** A client that stores a call may write its JSON anew, with other spaces and in another order. */
function nameCall(json: string): string {
  const sort = (_: string, value: unknown) =>
    isRecord(value) ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)) : value
  return digest(JSON.stringify(parseJson(json), sort) ?? json)
}
