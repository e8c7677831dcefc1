/** Pairs the JSON-RPC messages of one transport, in both directions, and holds each until it has been checked. */

import { type Context, context } from '@opentelemetry/api'
import { currentContext } from '../../context/manager.js'
import { enterTool } from '../../context/scope.js'
import { onAbort } from '../../util/abort.js'
import type { Json } from '../../util/json.js'
import { Pending } from '../../util/pending.js'
import { enterIncoming, enterOutgoing, withIds, withoutIds } from './ids.js'
import { withMirroredArguments } from './mirrored-headers.js'
import { GuardedRequest, type Settings, type Side, toError } from './request.js'
import { Vaults } from './vaults.js'

/** What railtrace needs of a transport. Both lines of the SDK have it. */
export interface Transport {
  send(message: Json, options?: Json): Promise<void>
  onmessage?: ((message: Json, extra?: Json) => void) | undefined
  onclose?: (() => void) | undefined
  onerror?: ((error: Error) => void) | undefined
  readonly sessionId?: string | undefined
}

/** The requests in one direction that wait for a response, by ID. A request from the server has no `GuardedRequest`. */
type Open = Map<unknown, GuardedRequest | undefined>

/** The methods that serve a model's call, and so carry its IDs. */
const OF_A_CALL = /^(?:tools|resources|prompts|tasks)\/|^(?:initialize|server\/discover)$/

export class Connection {
  /** The SDK's own. */
  readonly listeners: Pick<Transport, 'onmessage' | 'onclose'> = {}

  readonly #transport: Transport
  readonly #side: Side
  readonly #sent: Open = new Map()
  readonly #received: Open = new Map()
  /** The server's messages that have arrived, and are being checked. */
  readonly #arriving = new Pending()
  /** The server's latest notification, while that is being checked. No later message may overtake it. */
  #notifying: Promise<unknown> | undefined
  /** A client makes the first request. */
  #isClient: boolean | undefined

  constructor(transport: Transport, settings: Settings) {
    this.#transport = transport
    this.#side = {
      ...settings,
      transport,
      vaults: new Vaults(),
      refusedTools: new Map(),
      tools: new Map(),
    }
    for (const key of ['onmessage', 'onclose'] as const)
      if (transport[key]) this.listen(key, transport[key])
  }

  listen(key: 'onmessage' | 'onclose', listener: Json): void {
    this.listeners[key] = listener
    this.#transport[key] = listener && (key === 'onclose' ? this.#onClose : this.#onMessage)
  }

  readonly send = async (message: Json, options?: Json): Promise<void> => {
    const send = (checked: Json) => this.#transport.send(checked, options)
    if (isResponse(message)) {
      if (isStray(this.#received, message.id)) return
      const request = take(this.#received, message.id)
      return this.#inOrder(request ? request.checkResponse(message) : message, send)
    }
    const { trusted } = this.#side
    const forward = (checked: Json, ctx: Context) => {
      const sent = trusted
        ? isOfACall(checked)
          ? withIds(checked, ctx)
          : checked
        : withoutIds(checked)
      return context.with(enterOutgoing(ctx, trusted), () =>
        this.#transport.send(sent, withMirroredArguments(options, message, checked)),
      )
    }
    onAbort(options?.requestSignal, () => take(this.#sent, message.id)?.cancel())
    const ctx = currentContext()
    const answer = (response: Json) =>
      this.#sent.delete(message.id) && this.listeners.onmessage?.(response)
    try {
      await this.#pass(this.#sent, message, ctx, undefined, forward, answer)
    } catch (error) {
      take(this.#sent, message.id)?.cancel(error)
      throw error
    }
  }

  readonly #onMessage = (given: Json, extra?: Json): void => {
    const deliver = (message: Json) => this.listeners.onmessage?.(message, extra)
    const track = (work: unknown) =>
      work instanceof Promise && this.#arriving.add(work.catch(this.#report))
    if (isResponse(given)) {
      // The SDKs read "7" as 7.
      const id =
        typeof given.id === 'string' && !this.#sent.has(given.id) ? Number(given.id) : given.id
      if (isStray(this.#sent, id)) return
      const request = take(this.#sent, id)
      track(this.#inOrder(request ? request.checkResponse(given) : given, deliver))
      return
    }
    const { trusted } = this.#side
    const message = trusted ? given : withoutIds(given)
    const answer = (response: Json) => this.#transport.send(response).catch(this.#report)
    if (this.#received.has(message.id)) {
      void answer(toError(message, 'A request with this ID is still open.'))
      return
    }
    const ctx = enterIncoming(currentContext(), message, trusted)
    const forward = (checked: Json, inner: Context) =>
      isOfACall(message) ? context.with(enterTool(inner), () => deliver(checked)) : deliver(checked)
    const work = this.#pass(
      this.#received,
      message,
      ctx,
      { extra },
      forward,
      (response) => this.#received.delete(message.id) && answer(response),
    )
    if (this.#isClient) track(work)
    else if (work instanceof Promise) work.catch(this.#report)
  }

  /**
   * Checks a request or a notification, and then calls `forward`. If a request is blocked, `answer` gets its response.
   */
  #pass(
    open: Open,
    message: Json,
    ctx: Context,
    served: { extra: Json } | undefined,
    forward: (checked: Json, ctx: Context) => unknown,
    answer: (response: Json) => unknown,
  ): unknown {
    const { id, method, params } = message
    if (method === 'notifications/cancelled') take(open, params?.requestId)?.cancel()
    if (id !== undefined) this.#isClient ??= open === this.#sent
    const request = new GuardedRequest(this.#side, message, ctx, served)
    if (this.#isClient === (open === this.#sent)) {
      if (id === undefined) return forward(message, ctx)
      open.set(id, request)
      return request.pass(forward).then((response) => response && answer(response))
    }
    if (id !== undefined) open.set(id, undefined)
    const work = this.#inOrder(request.checkFromServer(), (checked) =>
      isResponse(checked) ? id !== undefined && answer(checked) : forward(checked, ctx),
    )
    if (id === undefined && work instanceof Promise) {
      const done = (this.#notifying = work.catch(() => {}))
      void done.then(() => this.#notifying === done && (this.#notifying = undefined))
    }
    return work
  }

  /** Calls `next` with the checked message, after the notifications that came before it. */
  #inOrder<T>(checked: Json | Promise<Json>, next: (checked: Json) => T): T | Promise<Awaited<T>> {
    if (!this.#notifying && !(checked instanceof Promise)) return next(checked)
    return Promise.all([checked, this.#notifying]).then(([message]) => next(message)) as Promise<
      Awaited<T>
    >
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

function isOfACall({ id, method }: Json): boolean {
  return id !== undefined && OF_A_CALL.test(method)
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
