const FAULT = Symbol.for('railtrace.fault')

/**
 * A way in which a rail or a model broke, in railtrace's own words. Unlike other errors' messages,
 * this one holds no checked text, so it may go on a span. `name` becomes the span's `error.type`.
 */
export class Fault extends Error {
  readonly [FAULT] = true
  declare readonly code?: string

  constructor(
    name: 'RailTimeoutError' | 'RailOutcomeError' | 'RailServiceError' | 'ModelReplyError',
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options)
    this.name = name
  }
}

export function isFault(error: unknown): error is Fault {
  return error instanceof Error && FAULT in error
}

export function noOutcome(): Fault {
  return new Fault(
    'RailOutcomeError',
    'returned something other than allow(), block() or transform()',
  )
}

/** For a reply that is not whole, and whose text may therefore end in half a match. */
export function brokenOff(how = 'the stream ended before its reply did'): Fault {
  return new Fault('ModelReplyError', `railtrace: ${how}`)
}

const UNREADABLE = Symbol.for('railtrace.unreadable')

/** The error for a message that rails cannot read. It is the caller's mistake, not a rail's. */
export function unreadable(problem: string): TypeError {
  const error = new TypeError(`railtrace: ${problem}`)
  return Object.defineProperties(error, { [FAULT]: { value: true }, [UNREADABLE]: { value: true } })
}

/** The same for a feature or a route whose text rails cannot see. */
export function uncheckedFeature(name: string): TypeError {
  const error = unreadable(`Not supported, since rails cannot check it: ${name}.`)
  return Object.assign(error, { code: 'unchecked_feature' })
}

export function isUnreadable(error: unknown): error is TypeError {
  return error instanceof Error && UNREADABLE in error
}

export const ENDED_IN_ERROR = 'the provider ended its reply with an error'
