import { type Instrumentation, registerInstrumentations } from '@opentelemetry/instrumentation'
import { z } from 'zod'
import {
  addGivenLibraries,
  applyConfig,
  configShape,
  inCharge,
  type RailsInstrumentationConfig,
} from '../config.js'
import { watchLibraries } from '../patches/libraries.js'
import { abandonAll } from '../telemetry/abandoned.js'
import { declareRequests } from '../telemetry/metrics.js'
import { runningMonitors } from '../telemetry/monitors.js'
import { isTaken } from '../util/otel-globals.js'
import { shared } from '../util/shared.js'
import { info, messageOf, warn, warnOnce } from '../util/terminal.js'
import { aName, validate } from '../util/validate.js'
import { hookImportsFor } from './esm-hook.js'
import { startTracesFile } from './export/json-lines.js'
import { watchWorkers } from './export/workers.js'
import { flushGlobalProviders } from './flush.js'
import { startOwnSdk } from './own-sdk.js'

/** The options of `startTelemetry`. The rest comes from the standard `OTEL_` variables. */
export interface TelemetryOptions extends Omit<RailsInstrumentationConfig, 'enabled'> {
  /** Wins over `OTEL_SERVICE_NAME`. An SDK of the application's own keeps its name. */
  serviceName?: string | undefined
  /** Further instrumentations to register. */
  instrumentations?: (Instrumentation | Instrumentation[])[] | undefined
}

/** The running telemetry. Neither method rejects. */
export interface Telemetry {
  /** Sends the spans, metrics and log events that are buffered. */
  flush(): Promise<void>
  /** Flushes, and stops railtrace's SDK for good. An SDK of the application's own keeps running. */
  shutdown(): Promise<void>
}

const optionsSchema = z.strictObject({
  ...configShape,
  serviceName: aName.optional(),
  instrumentations: z
    .array(z.custom((value) => typeof value === 'object', 'expected an instrumentation'))
    .optional(),
})

const state = shared<{ running?: Telemetry; shutDown?: boolean }>('start-up', () => ({}))

/**
 * Traces the supported libraries, and sends railtrace's spans to the application's OpenTelemetry
 * SDK. Until there is one, it runs an SDK of its own, which prints round trips to stderr unless a
 * backend is set. A second call, without options, returns the first one's result.
 *
 * @example
 * const telemetry = startTelemetry({ serviceName: 'support-bot' })
 * await telemetry.flush() // before a serverless function returns
 */
export function startTelemetry(options: TelemetryOptions = {}): Telemetry {
  validate(optionsSchema, options, 'startTelemetry')
  if (state().shutDown) {
    warnOnce(
      'startTelemetry() came after shutdown(), so no more spans are exported: call flush() in place of that shutdown()',
    )
  }
  if (state().running && Object.values(options).some((value) => value !== undefined)) {
    throw new Error(
      'railtrace: startTelemetry: telemetry has started already, so these options cannot apply. Drop `--import railtrace/register`, or the options.',
    )
  }
  return (state().running ??= start(options))
}

function start({ serviceName, instrumentations = [], ...config }: TelemetryOptions): Telemetry {
  if (process.env.OTEL_SDK_DISABLED?.trim().toLowerCase() === 'true') {
    info('did not start, since OTEL_SDK_DISABLED is true')
    return { async flush() {}, async shutdown() {} }
  }
  const all = instrumentations.flat()
  hookImportsFor(all)
  const tracesFile = startTracesFile()
  const reportWorkers = watchWorkers()

  let own: ReturnType<typeof startOwnSdk> | undefined
  if (isTaken('trace')) {
    info("joined the application's OpenTelemetry SDK: spans go to that SDK's exporters")
    registerInstrumentations({ instrumentations: all })
  } else {
    try {
      own = startOwnSdk(serviceName, all, tracesFile, reportWorkers)
    } catch (error) {
      warn(
        `no spans are exported, since the OpenTelemetry SDK did not start (${messageOf(error)}): start your own SDK before railtrace`,
      )
    }
  }
  // Not through a RailsInstrumentation. Constructing one starts OpenTelemetry's `require` hook, which would
  // then remember `http` as unpatched before the application's own instrumentations could ask for it.
  inCharge().owner = config
  applyConfig(config, { enabled: true })
  declareRequests()
  addGivenLibraries(config)
  watchLibraries()

  async function flush() {
    await runningMonitors().settled()
    await Promise.all([own?.flush(), isTaken('trace') && flushGlobalProviders()])
  }
  return {
    flush,
    async shutdown() {
      await runningMonitors().settled()
      abandonAll()
      state().shutDown = !isTaken('trace')
      await (isTaken('trace') ? flush() : own?.stop())
    },
  }
}
