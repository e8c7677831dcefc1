/** Every way in which a request fails, in OpenAI's shape. No message repeats the request. */
import { RailsBusyError, RailsClosedError } from '../engine/errors.js'
import { errorType, readProviderFault } from '../telemetry/errors.js'
import { isFault, isUnreadable } from '../verdict/fault.js'

export class HttpError extends Error {
  readonly status: number
  readonly code: string
  readonly headers: Record<string, string>
  /** What the model's provider answered, if the fault is that answer. */
  provider: ReturnType<typeof readProviderFault>

  constructor(status: number, code: string, message: string, headers: Record<string, string> = {}) {
    super(message)
    this.status = status
    this.code = code
    this.headers = headers
  }

  get body() {
    const { message, code, provider } = this
    const type = this.status < 500 ? 'invalid_request_error' : 'server_error'
    return {
      error: {
        message,
        type,
        param: provider?.param ?? null,
        code,
        provider_status: provider?.status,
      },
    }
  }
}

/** Requests are validated before the engine gets them, so what else it throws is the model's. */
export function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error
  if (error instanceof RailsBusyError || error instanceof RailsClosedError) {
    const state = error instanceof RailsBusyError ? 'busy' : 'shutting down'
    return new HttpError(503, 'unavailable', `The server is ${state}.`, { 'retry-after': '1' })
  }
  // Only railtrace's own words are passed on. A provider's may quote the prompt or the operator's key.
  const ours = isFault(error) && error.message.replace(/^railtrace: (?:check: )?/, '')
  if (ours && isUnreadable(error)) return new HttpError(422, 'invalid_request', ours)
  const provider = readProviderFault(error)
  if (!provider) {
    const cause = ours ? `: ${ours}` : ` with ${errorType(error)}`
    return new HttpError(502, 'upstream_error', `The call to the model failed${cause}.`)
  }

  const { status } = provider
  const [code, message] =
    status === 401
      ? [
          'upstream_auth_error',
          "The model's provider answered 401: it refused this server's own key, not the client's.",
        ]
      : [provider.code ?? 'upstream_error', `The model's provider answered ${status}.`]
  // In openai 4 these are a plain object.
  const { headers } = error as { headers?: Headers & Record<string, string> }
  const retryAfter = headers?.['retry-after'] ?? headers?.get?.('retry-after')
  const answer = new HttpError(
    status >= 400 && status < 500 ? status : 502,
    code,
    message,
    retryAfter ? { 'retry-after': retryAfter } : {},
  )
  return Object.assign(answer, { provider })
}
