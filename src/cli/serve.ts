import { once } from 'node:events'
import type { Server, ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { parseArgs } from 'node:util'
import { createAdaptorServer } from '@hono/node-server'
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response'
import { fromNodeResponse } from '../server/connection.js'
import { createLoggingHandler, LOOPBACK } from '../server/handler.js'
import { messageOf, printable } from '../util/terminal.js'
import { prepareDrain } from './drain.js'
import { loadConfigs } from './load-config.js'
import { startCommandTelemetry } from './telemetry.js'

export async function serve(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      config: { type: 'string' },
      upstream: { type: 'string' },
      host: { type: 'string', default: '127.0.0.1' },
      port: { type: 'string', default: '8080' },
      'allow-unauthenticated': { type: 'boolean' },
      'trust-baggage': { type: 'boolean' },
      'expose-log': { type: 'boolean' },
      'record-user': { type: 'boolean' },
      'drain-timeout': { type: 'string', default: '25' },
    },
  })
  const { config, host, port } = values
  const apiKey = process.env.RAILTRACE_API_KEY?.trim() || undefined
  if (!config) throw new Error('serve needs --config, such as --config rails.config.mjs')
  if (!/^\d+$/.test(port) || Number(port) > 65_535)
    throw new Error('--port must be from 0 to 65535')
  if (!/^\d{1,5}(?:\.\d+)?$/.test(values['drain-timeout']))
    throw new Error('--drain-timeout must be a number of seconds, such as 25')

  const telemetry = startCommandTelemetry('railtrace')
  const configs = await loadConfigs(config, values.upstream)
  const needsKey = apiKey || configs.some(({ keys }) => keys)
  const isLocal = !needsKey && !values['allow-unauthenticated']
  if (isLocal && !LOOPBACK.test(host)) {
    throw new Error(
      `to listen on "${host}", set RAILTRACE_API_KEY, give every configuration keys, or pass --allow-unauthenticated`,
    )
  }
  const options = {
    apiKey,
    trustBaggage: values['trust-baggage'],
    exposeLog: values['expose-log'],
    recordUser: values['record-user'],
  }
  const handle = createLoggingHandler(configs, options, { onLog: createLog(), isLocal })
  const server = createAdaptorServer({
    fetch: (request, { outgoing }) =>
      handle(request, fromNodeResponse(outgoing as ServerResponse, RESPONSE_ALREADY_SENT)),
  }) as Server
  const drain = prepareDrain(server)
  await once(server.listen(Number(port), host), 'listening').catch((error) => {
    const cause = error.code === 'EADDRINUSE' ? 'the port is in use' : messageOf(error)
    throw new Error(`cannot listen on ${host}:${port}: ${cause}`)
  })
  const stopped = stopSignal()
  const { address, family, port: bound } = server.address() as AddressInfo
  console.log(`Listening on http://${family === 'IPv6' ? `[${address}]` : address}:${bound}`)

  await stopped
  await drain(Number(values['drain-timeout']) * 1000)
  // A closed socket has aborted its request. This waits for that request's spans.
  await Promise.all(configs.map(({ rails }) => rails.close()))
  await telemetry.shutdown()
}

/** Prints each entry as a JSON line. Those of one turn of the event loop share a write. */
function createLog(): (entry: object) => void {
  const lines: string[] = []
  const flush = () => lines.length > 0 && console.log('%s', lines.splice(0).join('\n'))
  process.on('exit', flush)
  return (entry) => {
    if (lines.push(printable(JSON.stringify(entry))) === 1) setImmediate(flush)
  }
}

/** A second SIGTERM or SIGINT ends the process at once. A terminal that closes may send several SIGHUPs, and fails all later writes. */
function stopSignal(): Promise<void> {
  return new Promise((resolve) => {
    const stop = () => {
      process.off('SIGTERM', stop).off('SIGINT', stop)
      resolve()
    }
    process.on('SIGTERM', stop).on('SIGINT', stop).on('SIGHUP', stop)
    process.stdout.removeAllListeners('error').on('error', stop)
    process.stderr.on('error', () => {})
  })
}
