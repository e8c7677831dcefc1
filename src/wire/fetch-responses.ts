/** What `guardFetch` hands its client. */
import { bindStream } from '../context/bind-stream.js'
import { toReadable } from '../util/readable.js'
import type { Guarded } from './exchange.js'
import { describeProblem } from './problems.js'
import type { Problem, Protocol } from './protocol.js'
import { toSentStream } from './sent-stream.js'
import { toHeaderValue } from './verdict.js'

type Head = Pick<Response, 'status'> & Partial<Pick<Response, 'statusText' | 'headers' | 'url'>>

/** `theirs` is the provider's response, if it was asked. */
export function toResponse(
  guarded: Guarded,
  theirs: Response | undefined,
  protocol: Protocol,
): Response {
  if ('passed' in guarded) return withIds(guarded.passed.body, guarded.passed, guarded.result)
  if ('stream' in guarded)
    return withIds(
      toBody(toSentStream(guarded, protocol, describeOrThrow)),
      theirs as Response,
      guarded.call.span,
    )
  const { status, text, type, result } = guarded
  if (!type) return withIds(text || null, theirs as Response, result)
  const response = withIds(text, { status, ...(theirs && { headers: theirs.headers }) }, result)
  response.headers.set('content-type', type)
  if (status !== 200) response.headers.set('x-should-retry', 'false')
  return response
}

function withIds(
  body: string | ReadableStream | null,
  head: Head,
  { roundTripId, status: verdict }: { roundTripId: string; status?: string },
): Response {
  const response = new Response(body, head)
  const { headers } = response
  // `fetch` has decompressed the body, and a rail may have changed its length.
  headers.delete('content-encoding')
  headers.delete('content-length')
  headers.set('x-roundtrip-id', toHeaderValue(roundTripId))
  if (verdict) headers.set('x-guardrails-status', verdict)
  return head.url ? Object.defineProperty(response, 'url', { value: head.url }) : response
}

export function toErrorResponse(protocol: Protocol, problem: Problem): Response {
  const { status } = problem
  const headers: Record<string, string> =
    status === 503 ? { 'retry-after': '1' } : { 'x-should-retry': 'false' }
  return Response.json(protocol.toError(problem).body, { status, headers })
}

/** A fault that railtrace finds becomes the protocol's error event. Any other fails the stream, as it would have. */
function describeOrThrow(error: unknown): Problem {
  const problem = describeProblem(error)
  if (!problem) throw error
  return problem
}

function toBody(texts: AsyncIterator<string, undefined>): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder()
  const bytes: AsyncIterableIterator<Uint8Array> = {
    [Symbol.asyncIterator]: () => bytes,
    async next() {
      const step = await texts.next()
      return step.done ? step : { value: encoder.encode(step.value) }
    },
    return: async () => (await texts.return?.()) as IteratorResult<Uint8Array>,
  }
  return toReadable(bindStream(bytes))
}
