import { createNoopMeter, type MeterProvider, type TracerProvider } from '@opentelemetry/api'
import { InstrumentationBase, type InstrumentationConfig } from '@opentelemetry/instrumentation'
import { z } from 'zod'
import { addCopy, LIBRARIES, syncPatches, watchLibraries } from './patches/libraries.js'
import { currentInstruments } from './telemetry/metrics.js'
import { SCOPE_NAME, VERSION } from './telemetry/names.js'
import {
  captureContentFromEnv,
  listFromEnv,
  publishSettings,
  spanNamesFromEnv,
} from './telemetry/settings.js'
import { aFunction, validate } from './util/validate.js'
import type { Redact } from './verdict/evidence.js'

/** The options of `RailsInstrumentation`. */
export interface RailsInstrumentationConfig extends InstrumentationConfig {
  /** Records checked text. Default: `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT`, else off. */
  captureContent?: boolean | undefined
  /** `verdict` ends a span's name with any verdict that is no plain allow. Default: `RAILTRACE_SPAN_NAMES`, else `plain`. */
  spanNames?: 'plain' | 'verdict' | undefined
  /** Changes or drops an evidence value before it is recorded. */
  redact?: Redact | undefined
  /**
   * `false` leaves a library alone. In a bundle, where its loading cannot be seen, give its module.
   * Default: all but those in `RAILTRACE_DISABLED_LIBRARIES`.
   */
  libraries?:
    | {
        [Name in
          | 'openai'
          | '@anthropic-ai/sdk'
          | '@aws-sdk/client-bedrock-runtime'
          | '@mastra/core'
          | '@openai/guardrails'
          | '@openai/agents'
          | 'langchain']?: boolean | object | undefined
      }
    | undefined
  /** Keys of an agents guardrail's `outputInfo` to record although they hold text. Default: `RAILTRACE_OUTPUT_INFO_KEYS`. */
  outputInfoKeys?: readonly string[] | undefined
}

const NAMES = LIBRARIES.map(({ name }) => name)

/** @internal */
export const configShape = {
  captureContent: z.boolean().optional(),
  spanNames: z.enum(['plain', 'verdict']).optional(),
  redact: aFunction().optional(),
  libraries: z
    .partialRecord(
      z.enum(NAMES),
      z.custom(
        (value) => ['boolean', 'object', 'undefined'].includes(typeof value),
        'expected a boolean or the module',
      ),
    )
    .optional(),
  outputInfoKeys: z.array(z.string()).optional(),
}

const configSchema = z.strictObject({ ...configShape, enabled: z.boolean().optional() })

const CURRENT = Symbol.for('railtrace.instrumentation')
const shared = globalThis as { [CURRENT]?: RailsInstrumentation }

/**
 * Traces the checks of the supported libraries, directs railtrace's spans and metrics to a provider,
 * and says what they may hold. Of several, the one constructed or enabled last is in charge.
 *
 * @example
 * new NodeSDK({ instrumentations: [new RailsInstrumentation()] }).start()
 */
export class RailsInstrumentation extends InstrumentationBase<RailsInstrumentationConfig> {
  constructor(config: RailsInstrumentationConfig = {}) {
    // The base class would call `enable()` before this class has its fields.
    super(SCOPE_NAME, VERSION, { ...config, enabled: false })
    shared[CURRENT] = this
    this.setConfig(config)
    if (config.enabled !== false) this.enable()
  }

  // The base class's hooks miss an `import` unless the application registers this very copy of
  // OpenTelemetry's loader, and they remember one copy of a module. So `watchLibraries` has its own.
  protected init() {}

  override enable(): void {
    shared[CURRENT] = this
    super.enable()
    this.publish()
    watchLibraries()
  }

  override disable(): void {
    super.disable()
    this.publish()
  }

  override setConfig(config: RailsInstrumentationConfig): void {
    validate(configSchema, config, 'RailsInstrumentation')
    super.setConfig(config)
    for (const library of LIBRARIES) {
      const given = config.libraries?.[library.name]
      if (typeof given === 'object') addCopy(library, given)
    }
    this.publish()
  }

  override setTracerProvider(provider: TracerProvider): void {
    super.setTracerProvider(provider)
    this.publish()
  }

  override setMeterProvider(provider: MeterProvider): void {
    super.setMeterProvider(provider)
    this.publish()
  }

  private wants(library: string): boolean {
    const asked = (this.getConfig().libraries as Record<string, unknown> | undefined)?.[library]
    return Boolean(
      asked ??
        !listFromEnv('RAILTRACE_DISABLED_LIBRARIES').some((name) => name.toLowerCase() === library),
    )
  }

  private publish(): void {
    if (shared[CURRENT] !== this) return
    const {
      captureContent = captureContentFromEnv(),
      outputInfoKeys = listFromEnv('RAILTRACE_OUTPUT_INFO_KEYS'),
      spanNames = spanNamesFromEnv(),
      redact,
    } = this.getConfig()
    // The API has no proxy for meters: one taken before the SDK starts would stay a no-op.
    const meter = this.meter === createNoopMeter() ? undefined : this.meter
    const enabled = this.isEnabled()
    publishSettings({
      enabled,
      captureContent,
      spanNames,
      outputInfoKeys,
      redact,
      tracer: this.tracer,
      meter,
    })
    // So that the series of the rails that exist start now, and not with their first verdict.
    currentInstruments()
    syncPatches((library) => enabled && this.wants(library))
  }
}
