import type { ReadableSpan } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { type Post, post } from './post.js'
import { fromFailure, fromRefusal, fromUnwritable, type Sender } from './sender.js'
import type { Item } from './signals.js'

const TIMEOUT_MS = 10_000

export function createZipkinSender(url = 'http://localhost:9411/api/v2/spans'): Sender {
  // The exporter is the only way to the SDK's conversion. Its own transport has no time limit.
  let converted: unknown
  const exporter = Object.assign(new (sdk.zipkin().ZipkinExporter)() as object, {
    _send(spans: unknown, done: (result: object) => void) {
      converted = spans
      done({ code: 0 })
    },
  }) as unknown as { _sendSpans(spans: ReadableSpan[], service: string): void }

  function toPost(items: Item[]): Post {
    exporter._sendSpans(items as ReadableSpan[], 'OpenTelemetry Service')
    const body = Buffer.from(JSON.stringify(converted))
    return { url, headers: { 'content-type': 'application/json' }, body }
  }

  return {
    async send(items, onWritten) {
      let request: Post
      try {
        request = toPost(items)
      } catch (error) {
        return fromUnwritable(error)
      }
      return post(request, { timeoutMs: TIMEOUT_MS }, onWritten).then(
        (answer) =>
          Number(answer.response.statusCode) < 300 ? { next: 'done' } : fromRefusal(answer),
        fromFailure,
      )
    },
    toLastPost: toPost,
    async shutdown() {},
  }
}
