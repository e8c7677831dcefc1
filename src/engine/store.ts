/** Facts in the user's store. It gets digests as keys, and values that only a fact's own name can decrypt. */
import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto'
import { currentInstruments, measure } from '../telemetry/metrics.js'
import { ATTR } from '../telemetry/names.js'
import { warnOnce } from '../util/terminal.js'
import type { Store } from './types.js'

/** The prefix of each stored value. An entry in another format counts as missing. */
const FORMAT = '1.'
const LIFETIME_MS = 7 * 86_400_000
/** How long one request waits for the store, in all. */
const MAX_WAIT_MS = 500
const CIPHER = 'aes-256-gcm'

/** One request's use of the store. A store that is slow or down counts as empty. */
export class StoreAccess {
  readonly #store: Store
  readonly #caller: string
  readonly #writes: Promise<unknown>[] = []
  #leftMs = MAX_WAIT_MS

  constructor(store: Store, caller: string) {
    this.#store = store
    this.#caller = caller
  }

  /** Gives each fact's JSON, if the store has it. */
  async read(names: readonly string[]): Promise<(string | undefined)[]> {
    if (this.#leftMs <= 0) return []
    const store = this.#store
    const secrets = names.map((name) => this.#derive(name))
    const keys = secrets.map(({ key }) => key)
    const fetch = async () =>
      store.getMany?.(keys) ?? Promise.all(keys.map((key) => store.get(key)))
    const values = await this.#wait('read', fetch())
    return secrets.map(({ secret }, at) => (values?.[at] ? decrypt(values[at], secret) : undefined))
  }

  write(name: string, json: string): void {
    const { key, secret } = this.#derive(name)
    const iv = randomBytes(12)
    const cipher = createCipheriv(CIPHER, secret, iv)
    const body = [cipher.update(json), cipher.final()]
    const value = FORMAT + Buffer.concat([iv, cipher.getAuthTag(), ...body]).toString('base64')
    const put = async () => {
      // A Keyv reports a failed write by returning `false`.
      if ((await this.#store.set(key, value, LIFETIME_MS)) === false) throw new Error('not stored')
    }
    const written = put()
    written.catch(() => {})
    this.#writes.push(written)
  }

  flush(): Promise<unknown> | undefined {
    return this.#writes.length > 0
      ? this.#wait('write', Promise.all(this.#writes.splice(0)))
      : undefined
  }

  #derive(name: string) {
    const bytes = createHash('sha512')
      .update(JSON.stringify(['railtrace', this.#caller, name]))
      .digest()
    return { key: bytes.toString('base64url', 0, 32), secret: bytes.subarray(32) }
  }

  async #wait<T>(operation: Operation, work: Promise<T>): Promise<T | undefined> {
    const start = performance.now()
    const { outcome, value } = await new Promise<{ outcome: Outcome; value?: T }>((resolve) => {
      const timer = setTimeout(resolve, Math.max(0, this.#leftMs), { outcome: 'timeout' })
      work
        .then(
          (result) => resolve({ outcome: 'ok', value: result }),
          () => resolve({ outcome: 'error' }),
        )
        .finally(() => clearTimeout(timer))
    })
    this.#leftMs -= outcome === 'timeout' ? MAX_WAIT_MS : performance.now() - start
    report(operation, outcome)
    return value
  }
}

type Operation = 'read' | 'write'
type Outcome = 'ok' | 'timeout' | 'error' | 'unreadable'

function decrypt(value: unknown, secret: Buffer): string | undefined {
  try {
    if (!String(value).startsWith(FORMAT)) throw new Error('another format')
    const bytes = Buffer.from(String(value).slice(FORMAT.length), 'base64')
    const decipher = createDecipheriv(CIPHER, secret, bytes.subarray(0, 12), { authTagLength: 16 })
    decipher.setAuthTag(bytes.subarray(12, 28))
    return Buffer.concat([decipher.update(bytes.subarray(28)), decipher.final()]).toString()
  } catch {
    return void report('read', 'unreadable')
  }
}

function report(operation: Operation, outcome: Outcome): void {
  measure(currentInstruments(), ({ storeOperations }) =>
    storeOperations.add(1, { [ATTR.storeOperation]: operation, [ATTR.storeOutcome]: outcome }),
  )
  if (outcome !== 'ok')
    warnOnce(
      'the store is slow, down or unreadable, so a request went on without what other replicas know',
    )
}
