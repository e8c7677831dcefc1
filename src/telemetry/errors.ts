import { diag, type HrTime, type Span, SpanStatusCode } from '@opentelemetry/api'
import { peek } from '../util/peek.js'
import { shared } from '../util/shared.js'
import { warnOnce } from '../util/terminal.js'
import { isFault } from '../verdict/fault.js'
import { capContent } from './content.js'
import { ATTR } from './names.js'
import { settings } from './settings.js'

/** An error's class, for `error.type`. Anything that is not an identifier could be checked text. */
export function errorType(error: unknown): string {
  if (!(error instanceof Error)) return '_OTHER'
  const name = error.name === 'Error' ? error.constructor.name : error.name
  return /^[\w$.]{1,64}$/.test(name) ? name : '_OTHER'
}

/** Whether code that railtrace only observes was cancelled, as opposed to broken. */
export function isAbort(error: unknown): boolean {
  return /^(?:AbortError|APIUserAbortError)$/.test(errorType(error))
}

const blocks = shared('blocks', () => new WeakSet<object>())

/** Notes that `error` is how a check blocked, so that no span records it as a fault. */
export function markAsBlock(error: unknown): void {
  if (Object(error) === error) blocks().add(error as object)
}

/** Whether `error` is a block, however often a library has wrapped it. */
export function isBlock(error: unknown): boolean {
  for (
    let depth = 0, at = error;
    at instanceof Error && depth < 10;
    depth++, at = peek(at, 'cause')
  ) {
    if (blocks().has(at) || /TripwireTriggered$|^RailsBlockedError$/.test(at.constructor.name))
      return true
  }
  return false
}

/** Marks a span as failed. Messages often quote their input, so they need content capture. */
export function recordError(span: Span, error: unknown, time: HrTime): void {
  const type = errorType(error)
  const thrown = error instanceof Error ? error : { message: error, stack: undefined }
  const quotable =
    typeof thrown.message === 'string' && (settings().captureContent || isFault(error))
  const message = quotable ? capContent(String(thrown.message)) : undefined
  span.setAttribute(ATTR.errorType, type)
  const provider = readProviderFault(error)
  if (provider) {
    if (provider.status) span.setAttribute(ATTR.providerStatus, provider.status)
    if (provider.code) span.setAttribute(ATTR.providerCode, provider.code)
    if (provider.param) span.setAttribute(ATTR.providerParam, provider.param)
  }
  span.setStatus({ code: SpanStatusCode.ERROR, message })
  span.addEvent(
    'exception',
    {
      [ATTR.exceptionType]: type,
      ...(message && { [ATTR.exceptionMessage]: message }),
      ...(thrown.stack && { [ATTR.exceptionStack]: readFrames(thrown as Error) }),
    },
    time,
  )
}

/** What a provider's client says of an answer that was an error, as far as that cannot quote a text. */
export function readProviderFault(error: unknown) {
  const [status, code, param] = ['status', 'code', 'param'].map((key) => peek(error, key))
  // An error event in a stream has a body, and no status.
  if (typeof status !== 'number' && !(code && peek(error, 'error'))) return undefined
  const matching = (value: unknown, shape: RegExp) =>
    typeof value === 'string' && shape.test(value) ? value : undefined
  return {
    status: typeof status === 'number' ? status : undefined,
    code: matching(code, /^[A-Za-z_]{1,64}$/),
    param: matching(param, /^[a-z_]{1,40}(?:\.?\[\d{1,5}\]|\.\d{1,5}|\.[a-z_]{1,40}){0,8}$/),
  }
}

/** The stack without its header. A message may itself look like frames, so cut it off first. */
function readFrames({ stack = '', message }: Error): string {
  const start = stack.indexOf(`: ${message}\n    at `)
  // No such header: there is no message, or it was changed and the stack still has the old one.
  const frames =
    start === -1 ? stack.replace(/^\w+:? ?(?=\n)/, '') : stack.slice(start + message.length + 2)
  return /^(?:\n {4}at .*)*/.exec(frames)?.[0].slice(1) ?? ''
}

/** Broken telemetry changes nothing: it is reported to `diag`, by type alone. */
export function reportFault(error: unknown): void {
  diag.error(`railtrace: telemetry failed with ${errorType(error)}`)
}

/** For a callback that nobody waits for, whose failure must not become the request's. */
export function unawaited<T>(callback: (value: T) => unknown, name: string): (value: T) => void {
  return async (value) => {
    try {
      await callback(value)
    } catch (error) {
      warnOnce(`${name} threw ${errorType(error)}`)
    }
  }
}
