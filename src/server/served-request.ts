/** One request from its arrival to its last byte: its IDs, its share of memory, and its line in the log. */
import type { Context } from '@opentelemetry/api'
import { ensureRequestId, findRequestId, getScope } from '../context/scope.js'
import type { GuardedCall } from '../engine/guarded-call.js'
import { errorType } from '../telemetry/errors.js'
import { ATTR } from '../telemetry/names.js'
import type { RailIds } from '../telemetry/span.js'
import type { Summary } from '../telemetry/summary.js'
import type { Protocol } from '../wire/protocol.js'
import { toHeaderValue } from '../wire/verdict.js'
import { Reservation } from './budget.js'
import type { Connection } from './connection.js'
import { HttpError, toHttpError } from './errors.js'
import { enterTrace } from './request-context.js'

/** It holds no checked text, no key, and no message of a provider's. */
export type LogEntry = Record<string, string | number | boolean | undefined>

export class ServedRequest {
  readonly request: Request
  readonly connection: Connection
  readonly url: URL
  readonly memory = new Reservation()
  /** The parent of the request's work. */
  context: Context
  readonly entry: LogEntry
  /** The protocol in whose shape errors are written. */
  readonly protocol: Protocol
  summary: Summary | undefined

  readonly #start = performance.now()
  readonly #onLog: ((entry: LogEntry) => void) | undefined
  #ids: Partial<RailIds> = {}

  constructor(
    request: Request,
    connection: Connection,
    url: URL,
    route: string,
    protocol: Protocol,
    onLog: ((entry: LogEntry) => void) | undefined,
  ) {
    this.request = request
    this.connection = connection
    this.url = url
    this.protocol = protocol
    this.context = enterTrace(request.headers)
    this.entry = { time: undefined, method: request.method, route, status: undefined }
    this.#onLog = onLog
  }

  readonly onOpen = ({ span }: GuardedCall): void => {
    this.#ids = span
    this.summary = span.summary
  }

  /** The headers that every reply has. A request that never reached the engine gets an ID here. */
  get headers(): Record<string, string> {
    if (!this.#ids.requestId)
      this.#ids = { requestId: findRequestId(ensureRequestId(this.context)) }
    const { requestId = '', roundTripId } = this.#ids
    return {
      'x-request-id': toHeaderValue(requestId),
      ...(roundTripId && { 'x-roundtrip-id': toHeaderValue(roundTripId) }),
    }
  }

  /** Notes a fault, and returns what the client is to be told. */
  noteError(error: unknown): HttpError {
    const answer = this.connection.signal.aborted
      ? new HttpError(499, 'client_closed', 'The client hung up.')
      : toHttpError(error)
    const { provider } = answer
    Object.assign(this.entry, {
      code: answer.code,
      // What is wrong with a request may name a key that the client chose.
      message: answer.code === 'invalid_request' ? undefined : answer.message,
      [ATTR.errorType]: error instanceof HttpError ? undefined : errorType(error),
      [ATTR.providerStatus]: provider?.status,
      [ATTR.providerCode]: provider?.code,
      [ATTR.providerParam]: provider?.param,
    })
    return answer
  }

  /** Ends the request with a whole reply, by default of JSON. */
  reply(body: object | string, status = 200, headers?: Record<string, string>): Response {
    const all = { 'content-type': 'application/json', ...headers, ...this.headers }
    const response = new Response(typeof body === 'string' ? body || null : JSON.stringify(body), {
      status,
      headers: all,
    })
    this.end(status)
    return response
  }

  end(status: number): void {
    this.memory.release()
    if (!this.#onLog) return
    const { conversationId, userId } = getScope(this.context)
    // As on the span, so a provider's own block counts too.
    const { status: verdict, stoppedBy } = this.summary ?? {}
    const isDecided = verdict === 'blocked' || (status === 200 && !this.entry.code)
    this.#onLog(
      Object.assign(this.entry, {
        time: new Date().toISOString(),
        status,
        duration_ms: Math.round((performance.now() - this.#start) * 10) / 10,
        [ATTR.status]: isDecided ? verdict : undefined,
        [ATTR.triggeredRail]: stoppedBy?.rail,
        [ATTR.failed]: stoppedBy?.failed || undefined,
        [ATTR.requestId]: this.#ids.requestId,
        [ATTR.roundTripId]: this.#ids.roundTripId,
        [ATTR.conversationId]: this.#ids.roundTripId && conversationId,
        [ATTR.userId]: userId,
      }),
    )
  }
}
