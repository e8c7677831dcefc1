import type { CheckResult } from './types.js'

/** `instanceof` goes by a global symbol, so it holds between two copies of the package. */
function brand(type: abstract new (...args: never[]) => Error, name: string): void {
  const mark = Symbol.for(`railtrace.${name}`)
  Object.defineProperties(type.prototype, {
    name: { value: name, writable: true },
    [mark]: { value: true },
  })
  Object.defineProperty(type, Symbol.hasInstance, {
    value: (value: unknown) => value instanceof Error && mark in value,
  })
}

/** The queue is full, or too many streams are open. Nothing ran: try again later. */
export class RailsBusyError extends Error {
  static {
    brand(RailsBusyError, 'RailsBusyError')
  }
}

/** The engine was closed before the request came. */
export class RailsClosedError extends Error {
  static {
    brand(RailsClosedError, 'RailsClosedError')
  }
}

/** What a middleware throws for a block, with `onBlock: 'throw'`. It holds no checked text. */
export class RailsBlockedError extends Error {
  static {
    brand(RailsBlockedError, 'RailsBlockedError')
  }

  /** The rail that blocked. */
  readonly rail: string
  /** Why, in words that are safe to send to a caller. */
  readonly reason: string
  /** Whether the rail blocked because it broke. */
  readonly failed: boolean
  readonly conversationId: string | undefined
  readonly roundTripId: string
  readonly requestId: string

  constructor(block: Omit<CheckResult, 'status' | 'content' | 'messages' | 'checks'>) {
    super(`railtrace: blocked by ${block.rail}`)
    this.rail = String(block.rail)
    this.reason = String(block.reason)
    this.failed = block.failed
    this.conversationId = block.conversationId
    this.roundTripId = block.roundTripId
    this.requestId = block.requestId
  }
}
