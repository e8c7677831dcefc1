import type { Context } from '@opentelemetry/api'
import { LRUCache } from 'lru-cache'
import { Vault } from '../../content/vault.js'
import { getScope } from '../../context/scope.js'
import { isRecord, type Json } from '../../util/json.js'

const MAX_BYTES = 32 * 2 ** 20
/** About 25,000 addresses. */
const MAX_BYTES_OF_ONE = 8 * 2 ** 20
/** The bytes that a vault needs beside its values, once it has any. */
const VAULT_BYTES = 70_000

/** What one transport has hidden. Users and conversations that share it do not get each other's. */
export class Vaults {
  readonly #all = new LRUCache<string, { vault: Vault }>({ maxSize: MAX_BYTES })
  /** The real URI of each resource, by its masked URI. */
  readonly #uris = new LRUCache<string, string>({
    maxSize: MAX_BYTES_OF_ONE,
    sizeCalculation: (uri, key) => 200 + 2 * (uri.length + key.length),
  })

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

  /** Notes the URIs in a message before rails edit it. Call what it returns after that. */
  watchUris(ctx: Context, message: Json): () => void {
    const holders = listUriHolders(message).map((holder) => [holder, holder.uri] as const)
    return () => {
      for (const [holder, uri] of holders.filter(([now, old]) => now.uri !== old)) {
        // A fixed mask can give two resources the same URI, so add a number to the second.
        const masked = holder.uri
        for (let count = 2; (this.#uris.get(toKey(ctx, holder.uri)) ?? uri) !== uri; count++)
          holder.uri = `${masked}#${count}`
        this.#uris.set(toKey(ctx, holder.uri), uri)
      }
    }
  }

  /**
   * Puts the real values into the parameters of a client's request. A withheld value goes back only into a URI that the
   * server gave.
   */
  restore(ctx: Context, params: Json): Json {
    const uri = typeof params?.uri === 'string' && params.uri.replace(/%5B(\w+)%5D/gi, '[$1]')
    const known = uri && this.#uris.get(toKey(ctx, uri))
    if (known) return { ...params, uri: known }
    const json = JSON.stringify(uri ? { ...params, uri } : (params ?? null))
    const restored = this.#all.get(toKey(ctx))?.vault.restore(json) ?? json
    return restored === json ? params : JSON.parse(restored)
  }
}

function toKey(ctx: Context, uri?: string): string {
  const { userId, conversationId } = getScope(ctx)
  return JSON.stringify([userId, conversationId, uri])
}

function listUriHolders(value: Json): Json[] {
  if (Array.isArray(value)) return value.flatMap(listUriHolders)
  if (!isRecord(value)) return []
  return [
    ...(typeof value.uri === 'string' ? [value] : []),
    ...Object.values(value).flatMap(listUriHolders),
  ]
}
