import { once } from 'node:events'
import { createServer } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'

/** A loopback server for one test. `handle` gets the request, its whole body, and the response. */
export async function listen(handle) {
  const server = createServer(async (request, response) =>
    handle(request, await buffer(request), response),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    server.closeAllConnections()
    server.close()
  })
  return `http://127.0.0.1:${server.address().port}`
}

const given = new Set()

/** A loopback port on which nothing listens. The system may offer one twice, before a program has taken it. */
export async function freePort() {
  const server = createServer()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return given.has(port) ? freePort() : given.add(port) && port
}

export function sendJson(response, body, status = 200, headers = {}) {
  response
    .writeHead(status, { 'content-type': 'application/json', ...headers })
    .end(JSON.stringify(body))
}
