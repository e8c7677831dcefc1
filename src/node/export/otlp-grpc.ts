/** OTLP over gRPC, on the SDK's transport. The SDK's own exporters hide `partialSuccess`. */
import { sdk } from '#sdk'
import { messageOf } from '../../util/terminal.js'
import { type Delivery, fromAnswer, fromUnwritable, type Sender } from './sender.js'
import { readOtlpHeaders, readOtlpSetting, readOtlpTls } from './settings.js'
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
    toLastPost(items) {
      const endpoint = readOtlpSetting(signal.name, 'ENDPOINT') ?? 'http://localhost:4317'
      const isInsecure = readOtlpSetting(signal.name, 'INSECURE')?.toLowerCase() === 'true'
      const origin = endpoint.includes('://')
        ? endpoint
        : `http${isInsecure ? '' : 's'}://${endpoint}`
      const message = protobuf.serializeRequest(items) as Uint8Array
      // A flag that says it is not compressed, and its length.
      const prefix = Buffer.alloc(5)
      prefix.writeUInt32BE(message.length, 1)
      return {
        url: new URL(signal.grpcPath, origin).href,
        headers: {
          ...readOtlpHeaders(signal.name),
          'content-type': 'application/grpc',
          te: 'trailers',
        },
        body: Buffer.concat([prefix, message]),
        tls: readOtlpTls(signal.name),
      }
    },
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
  if (!Buffer.isBuffer(status)) return undefined
  const info = readFields(status, 3).find((detail) =>
    String(readFields(detail, 1)[0]).endsWith('google.rpc.RetryInfo'),
  )
  if (!info) return undefined
  const [delay] = readFields(readFields(info, 2)[0], 1)
  const [[seconds = 0], [nanos = 0]] = [readFields(delay, 1), readFields(delay, 2)]
  return 1000 * Number(seconds) + Number(nanos) / 1e6
}

/** The values of one field in a protobuf message that has only whole numbers and nested bytes. */
function readFields(message: Buffer | number | undefined, field: number): (Buffer | number)[] {
  if (!Buffer.isBuffer(message)) return []
  const values: (Buffer | number)[] = []
  let at = 0
  const readVarint = (): number => {
    const byte = message[at++] ?? 0
    return byte < 128 ? byte : byte - 128 + 128 * readVarint()
  }
  while (at < message.length) {
    const [tag, number] = [readVarint(), readVarint()]
    const value = tag % 8 === 2 ? message.subarray(at, (at += number)) : number
    if (tag >> 3 === field) values.push(value)
  }
  return values
}
