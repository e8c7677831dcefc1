import { once } from 'node:events'
import type { Server } from 'node:http'
import type { Socket } from 'node:net'

/**
 * Returns the function that stops `server`. That closes each socket as soon as it has no request
 * under way, and all of them after `timeoutMs`. Node's own `close` waits for a socket that has sent
 * nothing, and has no limit.
 */
export function prepareDrain(server: Server): (timeoutMs: number) => Promise<void> {
  const requests = new Map<Socket, number>()
  let draining = false
  server.on('connection', (socket) => {
    requests.set(socket, 0)
    socket.once('close', () => requests.delete(socket))
  })
  server.prependListener('request', ({ socket }, response) => {
    requests.set(socket, (requests.get(socket) ?? 0) + 1)
    response.once('close', () => {
      const left = (requests.get(socket) ?? 0) - 1
      if (left >= 0) requests.set(socket, left)
      if (draining && left === 0) socket.destroySoon()
    })
  })

  return async (timeoutMs) => {
    draining = true
    const closed = once(server.close(), 'close')
    for (const [socket, count] of requests) if (count === 0) socket.destroy()
    const deadline = setTimeout(() => server.closeAllConnections(), timeoutMs)
    await closed
    clearTimeout(deadline)
  }
}
