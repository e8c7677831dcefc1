/** OTLP over gRPC, on the SDK's transport. The SDK's own exporters hide `partialSuccess`. */
import { sdk } from '#sdk'
import { messageOf } from '../../util/terminal.js'
import { type Delivery, fromAnswer, fromUnwritable, type Sender } from './sender.js'
import type { BackendAnswer, Signal } from './signals.js'

/** A call keeps a finished process alive, so it does not get the SDK's 10 s. */
const TIMEOUT_MS = 4000
/** The codes that OTLP says to retry. */
const RETRIED_CODES = [1, 4, 10, 11, 14, 15]
const RESOURCE_EXHAUSTED = 8

type GrpcError = Error & { code?: number; metadata?: { get(key: string): unknown[] } }

export function createGrpcSender(signal: Signal, timeoutMillis = TIMEOUT_MS): Sender {
  const { convertLegacyOtlpGrpcOptions, createOtlpGrpcExportDelegate } = sdk.grpc()
  const { protobuf, counter } = signal.codecs()
  // The delegate reads an answer just before it calls back, and does not pass it on.
  let answer: BackendAnswer = {}
  const delegate = createOtlpGrpcExportDelegate(
    convertLegacyOtlpGrpcOptions({ timeoutMillis }, signal.name),
    { ...protobuf, deserializeResponse: (bytes) => (answer = protobuf.deserializeResponse(bytes)) },
    'railtrace',
    counter,
    undefined,
    'ExportService',
    signal.grpcPath,
  )
  return {
    send: (items) =>
      new Promise<Delivery>((resolve) =>
        delegate.export(items, ({ code, error }) => {
          resolve(code === 0 ? fromAnswer(answer) : fromError(error as GrpcError))
          answer = {}
        }),
      ).catch(fromUnwritable),
    shutdown: () => delegate.shutdown(),
  }
}

function fromError(error: GrpcError): Delivery {
  const cause = messageOf(error)
  const retryAfterMs = readRetryInfo(error)
  if (error.code === RESOURCE_EXHAUSTED && retryAfterMs === undefined)
    return { next: /larger than max|too large/i.test(cause) ? 'split' : 'drop', cause }
  const isRetried = [...RETRIED_CODES, RESOURCE_EXHAUSTED].includes(error.code as number)
  return { next: isRetried ? 'retry' : 'drop', cause, retryAfterMs }
}

/** The delay in a `google.rpc.RetryInfo`, if the status has one among its details. */
function readRetryInfo({ metadata }: GrpcError): number | undefined {
  const [status] = metadata?.get('grpc-status-details-bin') ?? []
  const type = 'google.rpc.RetryInfo'
  if (!Buffer.isBuffer(status) || !status.includes(type)) return undefined
  // After the type's name come the tags and lengths of the value and its delay, and then the seconds.
  const at = status.indexOf(type) + type.length + 4
  return status[at] === 0x08 ? 1000 * (status[at + 1] ?? 0) : 0
}
