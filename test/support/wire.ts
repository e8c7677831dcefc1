import { createRails } from 'railtrace'
import { createHandler } from 'railtrace/server'
import { listen } from './listen.ts'

/** Events as the text of a stream. A string stands as it is. */
export const toSse = (events) =>
  events
    .map((event) =>
      typeof event === 'string'
        ? event
        : `${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`,
    )
    .join('')

export const fromSse = (text) =>
  [...text.matchAll(/^data: ?(\{.*)$/gm)].map(([, json]) => JSON.parse(json))

/**
 * A provider that sends what `script(body, request)` gives, byte for byte: `{ body, events?, status?,
 * headers?, hang? }`. It streams the events if the request asks for a stream.
 */
export async function startRaw(script) {
  const requests = []
  const origin = await listen(async (request, bytes, response) => {
    const text = String(bytes)
    const body = /^\s*\{/.test(text) ? JSON.parse(text) : {}
    const seen = { text, body, url: request.url, headers: request.headers }
    requests.push(seen)
    response.on('close', () => Object.assign(seen, { cancelled: !response.writableEnded }))
    const { status = 200, headers, events, hang, ...reply } = await script(body, request)
    const isStream = events && (body.stream || /alt=sse/.test(request.url) || !reply.body)
    const type = isStream ? 'text/event-stream' : 'application/json'
    response.writeHead(status, { 'content-type': type, ...headers })
    const whole = reply.body?.constructor === Object ? JSON.stringify(reply.body) : reply.body
    response[hang ? 'write' : 'end'](isStream ? toSse(events) : whole)
  })
  return { origin, url: `${origin}/v1`, requests }
}

export const posting = (body, headers) => ({
  method: 'POST',
  headers: { 'content-type': 'application/json', ...headers },
  body: typeof body === 'string' ? body : JSON.stringify(body),
})

/** The server as a proxy for such a provider. Its `fetch` calls the handler. */
export async function startProxy(rails, script, { upstream, ...options } = {}) {
  const provider = await startRaw(script)
  const handler = createHandler(createRails(rails), {
    upstream: { url: provider.url, ...upstream },
    ...options,
  })
  const fetch = (...args) => handler(new Request(...args))
  const post = (body, headers, path = '/v1/chat/completions') =>
    fetch(`http://127.0.0.1${path}`, posting(body, headers))
  return { ...provider, fetch, post }
}
