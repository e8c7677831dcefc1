/** The turns of a conversation that the provider holds. Each is a fact with its own new tokens, and a link to the turn before. */
import type { Prompt } from '../content/prompt.js'
import type { Hidden } from '../content/vault.js'
import { listNamed } from '../detectors/targets.js'
import { digest } from '../util/digest.js'
import type { Facts, Wanted } from './facts.js'

interface Turn {
  /**
   * The first ID that the provider gave the turn. Another name, such as a conversation's, may move on to a later turn.
   */
  readonly id: string
  readonly previous: readonly string[]
  readonly hidden: readonly Hidden[]
  /** Digests of the targets that its user or its system named. */
  readonly named: readonly string[]
  /** With a store: the IDs of the latest turns before this one, so that a replica can fetch many in one call. */
  readonly recent?: readonly string[] | undefined
}

const MAX_RECENT = 32

export class HeldTurns {
  /** The tokens that this turn adds. */
  readonly hidden: Hidden[] = []

  readonly #facts: Facts
  /** The turns that the request continues from. */
  readonly #previous = new Set<string>()
  readonly #names = new Set<string>()
  #id: string | undefined
  /** Set if a tool-call rail will ask who named a target. */
  readonly #notesTargets: boolean
  readonly #prompts: Prompt[] = []
  readonly #named = new Set<string>()
  /** A turn with nothing to remember stays out of the store. */
  #isEmpty = true

  constructor(facts: Facts, notesTargets: boolean) {
    this.#facts = facts
    this.#notesTargets = notesTargets
  }

  /** Fetches the turns that `prompt` names, and those before them, together with `others`. */
  async fetch(
    { heldTurns, messages, sendsOnlyNew }: Prompt,
    others: readonly Wanted[],
  ): Promise<void> {
    const facts = this.#facts
    const names = [...heldTurns.keys()]
    const calls = sendsOnlyNew ? messages.flatMap(({ tool_call_id }) => tool_call_id ?? []) : []
    const read = (name: string) => facts.get<Turn>('turn', name)
    // A turn's ID never changes its meaning. The name of a `conversation` does, so that is always fetched.
    const wanted = [
      ...others,
      ...names.map((name): Wanted => ['turn', name, sendsOnlyNew && read(name)?.id !== name]),
    ]
    const seen = new Set<string>()
    for (let open = names, more = wanted; open.length + more.length > 0; more = []) {
      const lacking = open.filter((name) => !read(name))
      await facts.load([...more, ...lacking.map((name): Wanted => ['turn', name])])
      const known = open.flatMap((name) => read(name) ?? [])
      open = []
      for (const { previous, recent = [] } of known) {
        for (const id of previous.every(read) ? previous : [...previous, ...recent]) {
          if (seen.size === seen.add(id).size) continue
          const turn = read(id)
          if (turn) known.push(turn)
          else open.push(id)
        }
      }
    }
    const ids = names.map((name) => read(name)?.id ?? name)
    await facts.load(ids.flatMap((id) => calls.map((call): Wanted => ['file', [id, call]])))
  }

  /**
   * Calls `onHidden` with each token of the held turns that `prompt` names, and of all turns before them. `index` is
   * the message that names the turn.
   */
  load(prompt: Prompt, onHidden?: (hidden: Hidden, index: number) => void): void {
    if (this.#notesTargets) this.#prompts.push(prompt)
    const seen = new Set<string>()
    let last: string | undefined
    for (const [name, index] of prompt.heldTurns) {
      last = this.#facts.get<Turn>('turn', name)?.id ?? name
      const named = this.#facts.get<Turn>('turn', last)
      if (!named || seen.has(last)) continue
      const chain = [named]
      seen.add(last)
      for (const { previous } of chain) {
        for (const id of previous) {
          this.#previous.delete(id)
          const turn = seen.has(id) ? undefined : this.#facts.get<Turn>('turn', id)
          seen.add(id)
          if (turn) chain.push(turn)
        }
      }
      this.#previous.add(last)
      for (const turn of chain.reverse()) {
        for (const hidden of turn.hidden) onHidden?.(hidden, index)
        for (const key of turn.named) this.#named.add(key)
      }
    }
    // Keep the link although this replica does not know that turn, since another may.
    if (last !== undefined) this.#previous.add(last)
  }

  /**
   * Stores this turn under the provider's first ID for it, and a link under each other ID. If it has a `conversation`,
   * that name now points to this turn.
   */
  keep(given: readonly unknown[], conversation?: unknown): void {
    const own = given
      .filter(Boolean)
      .map(String)
      .filter((name) => !this.#previous.has(name))
    this.#id ??= own[0]
    if (this.#id === undefined) return
    if (conversation) {
      this.#previous.delete(String(conversation))
      own.push(String(conversation))
    }
    const names = own.filter((name) => !this.#names.has(name))
    if (names.length === 0) return
    for (const name of names) this.#names.add(name)
    const id = this.#id
    if (names.includes(id)) {
      const turn = {
        id,
        previous: [...this.#previous],
        hidden: this.hidden,
        named: this.#listNamed(),
      }
      this.#isEmpty = turn.previous.length + turn.hidden.length + turn.named.length === 0
      this.#facts.set('turn', [id], { ...turn, recent: this.#listRecent() }, !this.#isEmpty)
    }
    const link: Turn = { id, previous: [id], hidden: [], named: [] }
    const others = names.filter((name) => name !== id)
    if (others.length > 0) this.#facts.set('turn', others, link, !this.#isEmpty)
  }

  hasNamed(key: string): boolean {
    return this.#named.size > 0 && this.#named.has(digest(key))
  }

  #listRecent(): string[] | undefined {
    if (!this.#facts.isShared) return undefined
    const listOwn = (id: string) => [id, ...(this.#facts.get<Turn>('turn', id)?.recent ?? [])]
    return [...this.#previous].flatMap(listOwn).slice(0, MAX_RECENT)
  }

  #listNamed(): string[] {
    const keys = this.#prompts
      .flatMap(({ fields }) => fields)
      .filter(({ role, kind }) => kind === 'said' && (role === 'user' || role === 'system'))
      // A message that a rail has withheld vouches for nothing.
      .flatMap(({ masks, original, text }) => listNamed(masks ? original.text : text))
    return [...new Set(keys)].map(digest).filter((key) => !this.#named.has(key))
  }

  get isKept(): boolean {
    return this.#id !== undefined
  }

  /** Notes which file a call of this turn reads. The request with its result will not show the call. */
  keepFile(callId: string, file: string): void {
    this.#facts.set('file', [[this.#id, callId]], file)
  }

  findFile(callId: unknown): string | undefined {
    return [...this.#previous]
      .map((id) => this.#facts.get<string>('file', [id, callId]))
      .find(Boolean)
  }
}
