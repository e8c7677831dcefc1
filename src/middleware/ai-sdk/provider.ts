/** The provider's own verdicts on a call that goes through the middleware. */
import { context } from '@opentelemetry/api'
import { createAiSdkReader, readAiSdkError } from '../../outcomes/ai-sdk.js'
import { ModelCall, reportedReplies } from '../../telemetry/model-call.js'
import { observeStream } from '../../telemetry/observe-stream.js'
import type { Generated, Streamed, StreamPart } from './types.js'

/** Makes the call, and records those verdicts in the active round trip. */
export async function askProvider<T extends Generated | Streamed>(
  provider: string,
  ask: () => PromiseLike<T>,
): Promise<T> {
  const checks = new ModelCall(context.active())
  const read = createAiSdkReader(provider)
  function onError(error: unknown): void {
    reportedReplies().add(Object(error))
    checks.fail(readAiSdkError, error)
  }
  function hear(piece: Generated | StreamPart): void {
    checks.add(read, piece)
    if ('warnings' in piece && Array.isArray(piece.warnings)) reportedReplies().add(piece.warnings)
    if ('response' in piece && piece.response?.headers)
      reportedReplies().add(piece.response.headers)
    if ('finishReason' in piece) checks.end()
  }
  let reply: T
  try {
    reply = await context.with(checks.context, ask)
  } catch (error) {
    onError(error)
    throw error
  }
  if (!('stream' in reply)) {
    hear(reply)
    return reply
  }
  function onItem(item: unknown): void {
    const part = item as StreamPart
    // The request's span may end at this part.
    if (part.type === 'error') onError(part.error)
    else hear(part)
  }
  const observer = { onItem, onEnd: () => checks.end(), onError }
  return { ...reply, stream: observeStream(reply.stream, undefined, observer) }
}
