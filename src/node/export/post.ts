/** One POST to a backend. It keeps no finished process alive, which the SDK's own transports do. */
import type { Agent, IncomingMessage } from 'node:http'

/** A socket that is still connecting keeps the process alive, whatever is done to it. */
const CONNECT_TIMEOUT_MS = 2000
const MAX_ANSWER_BYTES = 4 * 2 ** 20

export interface Post {
  readonly url: string
  readonly headers: Readonly<Record<string, string>>
  readonly body: Uint8Array
}

export interface Answer {
  readonly response: IncomingMessage
  /** The body, or why there is none. */
  readonly bytes: Buffer | 'too large' | 'cut'
}

/** `onWritten` is called once the backend has been handed all of the body. */
export async function post(
  { url, headers, body }: Post,
  { agent, timeoutMs }: { agent?: Agent; timeoutMs: number },
  onWritten: () => void,
): Promise<Answer> {
  // Loaded here and not at the top, so that the application's instrumentation can patch `http` first.
  const { request } = await (/^http:/i.test(url) ? import('node:http') : import('node:https'))
  const sent = request(url, { method: 'POST', agent, headers })
  const giveUp = (ms: number) => sent.destroy(new Error(`no answer within ${ms} ms`))
  const timers = [
    setTimeout(giveUp, timeoutMs, timeoutMs).unref(),
    setTimeout(
      () => sent.socket?.connecting && giveUp(CONNECT_TIMEOUT_MS),
      CONNECT_TIMEOUT_MS,
    ).unref(),
  ]
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      sent
        .on('socket', (socket) => socket.unref())
        .on('response', resolve)
        .on('error', reject)
      sent.end(body, onWritten)
    })
    // The status has said what became of the batch. Sending it again would deliver it twice.
    return { response, bytes: await readUpToLimit(response).catch(() => 'cut' as const) }
  } finally {
    timers.forEach(clearTimeout)
  }
}

async function readUpToLimit(response: IncomingMessage): Promise<Answer['bytes']> {
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of response) {
    size += chunk.length
    if (size > MAX_ANSWER_BYTES) return 'too large'
    chunks.push(chunk)
  }
  return Buffer.concat(chunks)
}
