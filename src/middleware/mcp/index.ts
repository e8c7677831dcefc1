import { z } from 'zod'
import { getEngine, withRails } from '../../engine/engine.js'
import type { AnyContext, CheckResult, Rails } from '../../engine/types.js'
import { unawaited } from '../../telemetry/errors.js'
import { declareRequests } from '../../telemetry/metrics.js'
import type { Json } from '../../util/json.js'
import { aFunction, validate } from '../../util/validate.js'
import { Connection, type Transport } from './connection.js'

/** The options of `guardTransport`. */
export interface GuardTransportOptions<Context = AnyContext> {
  /** Says that the other side is yours: the conversation and round-trip IDs go to it, and are taken from it. */
  trusted?: boolean | undefined
  /** Gives the rails' `context` for a request. On a server, `extra` has the transport's `authInfo`. */
  context?:
    | ((request: { method: string; params: Json; extra: Json }) => Context | Promise<Context>)
    | undefined
  /** Gets the verdict once for each request that is checked. */
  onResult?: ((result: CheckResult) => void) | undefined
}

const optionsSchema = z.strictObject({
  trusted: z.boolean().default(false),
  context: aFunction<NonNullable<GuardTransportOptions['context']>>().optional(),
  onResult: aFunction<(result: CheckResult) => unknown>().optional(),
})

/**
 * Guards the transport of an MCP client or server. Tool-call rails get each call. Tool-result rails, and
 * the data rails under `input`, get every text from the server. Use what it returns in place of `transport`.
 *
 * @example
 * await client.connect(guardTransport(new StdioClientTransport({ command: 'my-server' }), rails))
 */
export function guardTransport<T extends Pick<Transport, 'send'>, Context = AnyContext>(
  transport: T,
  rails: Rails<Context>,
  options: GuardTransportOptions<NoInfer<Context>> = {},
): T {
  if (typeof transport?.send !== 'function')
    throw new TypeError('railtrace: guardTransport: expected an MCP transport, and then the rails')
  const engine = withRails(
    getEngine(rails, 'guardTransport'),
    ['tool_call', 'tool_result', 'input'],
    (all, type) => all.filter(({ detection }) => type !== 'input' || detection?.guardsData),
  )
  const { onResult, ...settings } = validate(optionsSchema, options, 'guardTransport')
  declareRequests()
  const connection = new Connection(transport, {
    ...settings,
    engine,
    onResult: onResult && unawaited(onResult, 'the onResult of guardTransport'),
  })

  // The SDKs go by a transport's class and its other members, such as `handleRequest` and `pid`.
  return new Proxy(transport, {
    get(target: Json, key) {
      if (key === 'send') return connection.send
      if (key === 'onmessage' || key === 'onclose') return connection.listeners[key]
      const value = target[key]
      const isMethod = typeof value === 'function' && !/^(?:on|constructor$)/.test(String(key))
      return isMethod ? value.bind(target) : value
    },
    set(target, key, value) {
      if (key !== 'onmessage' && key !== 'onclose') return Reflect.set(target, key, value)
      connection.listen(key, value)
      return true
    },
  })
}
