/** Providers repeat text and reasoning in the metadata of any part. The SDK builds the next request from the rest of it. */
import { findEdits } from '../../content/edits.js'
import { listProse } from '../../content/prose.js'
import type { Vault } from '../../content/vault.js'
import { copyJson, isRecord, type Json } from '../../util/json.js'

/** A copy may be cut into pieces, so any run of this many characters identifies it. */
const RUN = 5

/** What rails have changed in one reply. */
export class Rewrites {
  readonly #vault: Vault | undefined
  readonly #texts = new Map<string, string>()
  readonly #removed = new Set<string>()

  constructor(vault: Vault | undefined) {
    this.#vault = vault
  }

  add(written: string, checked: string): void {
    if (written === checked) return
    this.#texts.set(written, checked)
    // Compare with tokens in place of values. Restoring a token removes nothing that the metadata has to hide.
    const [old = written, now = checked] = [written, checked].map((text) => this.#vault?.hide(text))
    for (const { start, end } of findEdits(old, now))
      for (let at = Math.max(0, Math.min(start, end - RUN)); at + RUN <= end; at++)
        this.#removed.add(old.slice(at, at + RUN))
  }

  /** `part` with each whole copy rewritten, and without an entry that has a piece of what a rail removed. */
  apply<P extends object>(part: P): P {
    const given = (part as Json).providerMetadata
    if (!given || this.#texts.size === 0) return part
    const providerMetadata = copyJson(given)
    for (const own of Object.values<Json>(providerMetadata).filter(isRecord)) {
      for (const key in own) {
        const places = listProse(own, key)
        for (const place of places)
          if (this.#texts.has(place.text)) place.set(this.#texts.get(place.text) as string)
        if (this.#hasRemoved(places.map(({ text }) => text).join(''))) delete own[key]
      }
    }
    return { ...part, providerMetadata }
  }

  #hasRemoved(text: string): boolean {
    for (let at = 0; at + RUN <= text.length && this.#removed.size > 0; at++)
      if (this.#removed.has(text.slice(at, at + RUN))) return true
    return false
  }
}
