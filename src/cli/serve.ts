import { once } from 'node:events'
import { existsSync } from 'node:fs'
import type { Server } from 'node:http'
import type { AddressInfo } from 'node:net'
import { pathToFileURL } from 'node:url'
import { parseArgs } from 'node:util'
import { createAdaptorServer } from '@hono/node-server'
import { engineOf } from '../engine/create-rails.js'
import type { Rails } from '../engine/types.js'
import { createHandler } from '../server/index.js'
import { messageOf } from '../util/terminal.js'
import { startCommandTelemetry } from './telemetry.js'

const LOOPBACK = /^(?:localhost|::1|127(?:\.\d+){3})$/i

export async function serve(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      config: { type: 'string' },
      host: { type: 'string', default: '127.0.0.1' },
      port: { type: 'string', default: '8080' },
      'allow-unauthenticated': { type: 'boolean' },
      'trust-baggage': { type: 'boolean' },
      'expose-log': { type: 'boolean' },
    },
  })
  const { config, host, port } = values
  const apiKey = process.env.RAILTRACE_API_KEY?.trim() || undefined
  if (!config) throw new Error('serve needs --config, such as --config rails.config.mjs')
  if (!/^\d+$/.test(port) || Number(port) > 65_535)
    throw new Error('--port must be from 0 to 65535')
  if (!LOOPBACK.test(host) && !apiKey && !values['allow-unauthenticated']) {
    throw new Error(`to listen on "${host}", set RAILTRACE_API_KEY or pass --allow-unauthenticated`)
  }

  const telemetry = startCommandTelemetry('railtrace')
  const rails = await loadRails(config)
  const fetch = createHandler(rails, {
    apiKey,
    trustBaggage: values['trust-baggage'],
    exposeLog: values['expose-log'],
  })
  const server = createAdaptorServer({ fetch }) as Server
  await once(server.listen(Number(port), host), 'listening').catch((error) => {
    const cause = error.code === 'EADDRINUSE' ? 'the port is in use' : messageOf(error)
    throw new Error(`cannot listen on ${host}:${port}: ${cause}`)
  })
  const stopped = stopSignal()
  const { address, family, port: bound } = server.address() as AddressInfo
  console.log(`Listening on http://${family === 'IPv6' ? `[${address}]` : address}:${bound}`)

  await stopped
  // A kept-alive connection whose request ends after `close` would otherwise stay open.
  const sweep = setInterval(() => server.closeIdleConnections(), 50)
  await once(server.close(), 'close')
  clearInterval(sweep)
  await rails.close()
  await telemetry.shutdown()
}

async function loadRails(config: string): Promise<Rails> {
  if (!existsSync(config)) throw new Error(`${config} does not exist`)
  const { default: rails } = await import(pathToFileURL(config).href).catch((error) => {
    throw new Error(`${config} did not load: ${messageOf(error).replace(/^railtrace: /, '')}`)
  })
  engineOf(rails, `the default export of ${config}`)
  return rails
}

/** Listens for one signal only, so that a second one ends the process at once. */
function stopSignal(): Promise<void> {
  return new Promise((resolve) => {
    const stop = () => {
      process.off('SIGTERM', stop).off('SIGINT', stop)
      resolve()
    }
    process.on('SIGTERM', stop).on('SIGINT', stop)
  })
}
