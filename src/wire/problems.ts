import { RailsBusyError, RailsClosedError } from '../engine/errors.js'
import { isFault, isUnreadable } from '../verdict/fault.js'
import type { Problem } from './protocol.js'

/** What to tell a client of an error in railtrace's own words. `undefined` for any other, which may quote a text. */
export function describeProblem(error: unknown): Problem | undefined {
  if (error instanceof RailsBusyError || error instanceof RailsClosedError) {
    const state = error instanceof RailsBusyError ? 'busy' : 'shutting down'
    return { status: 503, code: 'unavailable', message: `The rails are ${state}.` }
  }
  if (!isFault(error)) return undefined
  const { code = 'invalid_request' } = error
  const message = error.message.replace(/^railtrace: (?:check: )?/, '')
  if (isUnreadable(error)) return { status: 400, code, message }
  return {
    status: 502,
    code: 'upstream_error',
    message: `The call to the model failed: ${message}.`,
  }
}
