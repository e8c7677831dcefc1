/** Pairs the JSON-RPC messages of one transport, in both directions, and holds each until it has been checked. */

import { type Context, context } from '@opentelemetry/api'
import { currentContext } from '../../context/manager.js'
import { enterTool } from '../../context/scope.js'
import { onAbort } from '../../util/abort.js'
import type { Json } from '../../util/json.js'
import { Pending } from '../../util/pending.js'
import { enterIncoming, enterOutgoing, withIds, withoutIds } from './ids.js'
import { withMirroredArguments } from './mirrored-headers.js'
import { GuardedRequest, isGuarded, type Settings, type Side, toError } from './request.js'
import { Vaults } from './vaults.js'

/** What railtrace needs of a transport. Both lines of the SDK have it. */
export interface Transport {
  send(message: Json, options?: Json): Promise<void>
  onmessage?: ((message: Json, extra?: Json) => void) | undefined
  onclose?: (() => void) | undefined
  onerror?: ((error: Error) => void) | undefined
  readonly sessionId?: string | undefined
}

/** The requests that go one way, and wait for their responses. One that is not guarded has no value. */
type Open = Map<unknown, GuardedRequest | undefined>

export class Connection {
  /** The SDK's own. */
  readonly listeners: Pick<Transport, 'onmessage' | 'onclose'> = {}

  readonly #transport: Transport
  readonly #side: Side
  readonly #sent: Open = new Map()
  readonly #received: Open = new Map()
  /** The responses that have arrived, and are being checked. */
  readonly #arriving = new Pending()

  constructor(transport: Transport, settings: Settings) {
    this.#transport = transport
    this.#side = { ...settings, transport, vaults: new Vaults(), refusedTools: new Map() }
    for (const key of ['onmessage', 'onclose'] as const)
      if (transport[key]) this.listen(key, transport[key])
  }

  listen(key: 'onmessage' | 'onclose', listener: Json): void {
    this.listeners[key] = listener
    this.#transport[key] = listener && (key === 'onclose' ? this.#onClose : this.#onMessage)
  }

  readonly send = async (message: Json, options?: Json): Promise<void> => {
    if (isResponse(message)) {
      if (isStray(this.#received, message.id)) return
      const request = take(this.#received, message.id)
      return this.#transport.send(request ? await request.checkResponse(message) : message, options)
    }
    const { trusted } = this.#side
    const forward = (checked: Json, ctx: Context) => {
      const sent = trusted
        ? isGuarded(checked)
          ? withIds(checked, ctx)
          : checked
        : withoutIds(checked)
      return context.with(enterOutgoing(ctx, trusted), () =>
        this.#transport.send(sent, withMirroredArguments(options, message, checked)),
      )
    }
    onAbort(options?.requestSignal, () => take(this.#sent, message.id)?.cancel())
    const ctx = currentContext()
    const request = this.#open(this.#sent, message, ctx)
    try {
      const response = await (request ? request.pass(forward) : forward(message, ctx))
      if (response && this.#sent.delete(message.id)) this.listeners.onmessage?.(response)
    } catch (error) {
      take(this.#sent, message.id)?.cancel(error)
      throw error
    }
  }

  readonly #onMessage = (given: Json, extra?: Json): void => {
    const deliver = (message: Json) => this.listeners.onmessage?.(message, extra)
    if (isResponse(given)) {
      // The SDKs read "7" as 7.
      const id =
        typeof given.id === 'string' && !this.#sent.has(given.id) ? Number(given.id) : given.id
      if (isStray(this.#sent, id)) return
      const request = take(this.#sent, id)
      if (!request) deliver(given)
      else this.#arriving.add(request.checkResponse(given).then(deliver).catch(this.#report))
      return
    }
    const { trusted } = this.#side
    const message = trusted ? given : withoutIds(given)
    const answer = (response: Json) => this.#transport.send(response).catch(this.#report)
    if (this.#received.get(message.id) || (this.#received.has(message.id) && isGuarded(message))) {
      void answer(toError(message, 'A request with this ID is still open.'))
      return
    }
    const ctx = isGuarded(message) ? enterIncoming(currentContext(), message, trusted) : undefined
    const request = this.#open(this.#received, message, ctx, { extra })
    if (!request) deliver(message)
    request
      ?.pass((checked, inner) => context.with(enterTool(inner), () => deliver(checked)))
      .then((response) => response && this.#received.delete(message.id) && answer(response))
      .catch(this.#report)
  }

  #open(open: Open, message: Json, ctx: Context | undefined, served?: { extra: Json }) {
    const { id, method, params } = message
    if (method === 'notifications/cancelled') take(open, params?.requestId)?.cancel()
    if (id === undefined) return undefined
    const request =
      ctx && isGuarded(message) ? new GuardedRequest(this.#side, message, ctx, served) : undefined
    open.set(id, request)
    return request
  }

  /** A result that came before the end is still delivered. */
  readonly #onClose = (): void => {
    for (const open of [this.#sent, this.#received]) {
      for (const request of open.values()) request?.cancel()
      open.clear()
    }
    const tell = () => this.listeners.onclose?.()
    if (this.#arriving.size === 0) tell()
    else this.#arriving.settled().then(tell).catch(this.#report)
  }

  readonly #report = (error: Error): void => this.#transport.onerror?.(error)
}

function isResponse(message: Json): boolean {
  return 'result' in message || 'error' in message
}

/** A response that no request waits for cannot be checked. It may be a second one, or follow a cancellation. */
function isStray(open: Open, id: unknown): boolean {
  return id !== null && id !== undefined && !open.has(id)
}

function take(open: Open, id: unknown): GuardedRequest | undefined {
  const request = open.get(id)
  open.delete(id)
  return request
}
