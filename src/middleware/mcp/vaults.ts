import type { Context } from '@opentelemetry/api'
import { LRUCache } from 'lru-cache'
import { Vault } from '../../content/vault.js'
import { getScope } from '../../context/scope.js'

const MAX_BYTES = 32 * 2 ** 20
/** About 25,000 addresses. */
const MAX_BYTES_OF_ONE = 8 * 2 ** 20
/** What a vault with any value takes beside its values. */
const VAULT_BYTES = 70_000

/** The tokens of one transport. Users and conversations that share it do not get each other's. */
export class Vaults {
  readonly #all = new LRUCache<string, { vault: Vault }>({ maxSize: MAX_BYTES })

  open(ctx: Context): Vault {
    const vault = this.#all.get(toKey(ctx))?.vault ?? new Vault()
    this.keep(ctx, vault)
    return vault
  }

  /** Call it when `vault` has grown. The oldest values go first. */
  keep(ctx: Context, vault: Vault): void {
    vault.shrinkTo(MAX_BYTES_OF_ONE)
    this.#all.set(
      toKey(ctx),
      { vault },
      { size: vault.bytes + (vault.size > 0 ? VAULT_BYTES : 1000) },
    )
  }
}

function toKey(ctx: Context): string {
  const { userId, conversationId } = getScope(ctx)
  return JSON.stringify([userId, conversationId])
}
