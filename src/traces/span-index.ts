/** What a span is to its children. From `check` on, the number also says which rail's check it is. */
export const SpanRole = { unseen: 0, plain: 1, summary: 2, check: 3 } as const
export type SpanRole = number
export const MAX_ROLE = 255

/** A hash of a span's IDs. In a report on a million spans, the chance that two share one is about 1 in 18,000. */
export function hashSpan(traceId: string, spanId: string): number {
  let [low, high] = [0x811c9dc5, 0x9e3779b9]
  for (const id of [traceId, spanId]) {
    for (let at = 0; at < id.length; at++) {
      low = Math.imul(low ^ id.charCodeAt(at), 0x01000193)
      high = Math.imul((high ^ (high >>> 15)) + id.charCodeAt(at), 0x85ebca6b)
    }
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0)
}

/** The role of each span that has been read. It is a hash table in typed arrays, which the heap's limit does not count. */
export class SpanIndex {
  #hashes = new Float64Array(8)
  #roles = new Uint8Array(8)
  #size = 0

  get(hash: number): SpanRole {
    return this.#roles[this.#find(hash)] as SpanRole
  }

  /** Returns false if the span is there already. */
  add(hash: number, role: SpanRole): boolean {
    const slot = this.#find(hash)
    if (this.#roles[slot]) return false
    this.#hashes[slot] = hash
    this.#roles[slot] = role
    if (2 * ++this.#size > this.#roles.length) this.#grow()
    return true
  }

  #find(hash: number): number {
    const mask = this.#roles.length - 1
    let slot = (hash ^ (hash / 2 ** 32)) & mask
    while (this.#roles[slot] && this.#hashes[slot] !== hash) slot = (slot + 1) & mask
    return slot
  }

  #grow(): void {
    const [hashes, roles] = [this.#hashes, this.#roles]
    this.#hashes = new Float64Array(2 * roles.length)
    this.#roles = new Uint8Array(2 * roles.length)
    this.#size = 0
    roles.forEach((role, slot) => {
      if (role) this.add(hashes[slot] as number, role)
    })
  }
}
