/** Every way in which a request fails. No message repeats the request. */
import { errorType, readProviderFault } from '../telemetry/errors.js'
import { describeProblem } from '../wire/problems.js'

/** How providers say that a prompt does not fit. */
const TOO_LONG =
  /context[_ ]length[_ ]exceeded|(?:maximum|exceeds? the(?: \w+'s| available)?) context (?:length|window|size)|maximum model length|(?:prompt|input) is too long|input tokens? (?:count \S+ )?exceeds?/i

export class HttpError extends Error {
  readonly status: number
  readonly code: string
  readonly headers: Record<string, string>
  /** What the model's provider answered, if the fault is that answer. */
  provider: Partial<ReturnType<typeof readProviderFault>>

  constructor(status: number, code: string, message: string, headers: Record<string, string> = {}) {
    super(message)
    this.status = status
    this.code = code
    this.headers = headers
  }

  get details() {
    return { param: this.provider?.param ?? null, provider_status: this.provider?.status }
  }
}

export function refusedKey(): HttpError {
  const message =
    "The model's provider answered 401: it refused this server's own key, not the client's."
  return new HttpError(401, 'upstream_auth_error', message)
}

export function silence(ms: number): HttpError {
  return new HttpError(
    504,
    'upstream_timeout',
    `The model's provider was silent for ${ms / 1000} seconds.`,
  )
}

/** Requests are validated before the engine gets them, so what else it throws is the model's. */
export function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error
  const own = describeProblem(error)
  if (own) {
    const status = own.code === 'invalid_request' ? 422 : own.status
    return new HttpError(
      status,
      own.code,
      own.message,
      // A reply that could not be read would be paid for again, and fail again.
      status === 503 ? { 'retry-after': '1' } : { 'x-should-retry': 'false' },
    )
  }
  // A provider's own words may quote the prompt or the operator's key.
  const provider = readProviderFault(error)
  if (!provider)
    return new HttpError(
      502,
      'upstream_error',
      `The call to the model failed with ${/^E[A-Z_]{3,20}$/.exec(Object(error).code)?.[0] ?? errorType(error)}.`,
    )

  const isTooLong = TOO_LONG.test(`${provider.code} ${(error as Error).message}`)
  const { status = 0, code = isTooLong ? 'context_length_exceeded' : 'upstream_error' } = provider
  // In openai 4 these are a plain object.
  const { headers } = error as { headers?: Headers & Record<string, string> }
  const retryAfter = headers?.['retry-after'] ?? headers?.get?.('retry-after')
  // Clients such as LangChain know this cause by its words.
  const cause = isTooLong ? ": the request is past the model's maximum context length" : ''
  const message = `The model's provider answered ${status || 'with an error'}${cause}.`
  const answer =
    status === 401
      ? refusedKey()
      : new HttpError(status >= 400 && status < 500 ? status : 502, code, message)
  if (retryAfter) answer.headers['retry-after'] = retryAfter
  return Object.assign(answer, { provider })
}
