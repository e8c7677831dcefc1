import { createNoopMeter, type MeterProvider, type TracerProvider } from '@opentelemetry/api'
import { InstrumentationBase } from '@opentelemetry/instrumentation'
import { z } from 'zod'
import {
  addGivenLibraries,
  applyConfig,
  configShape,
  inCharge,
  type RailsInstrumentationConfig,
} from './config.js'
import { watchLibraries } from './patches/libraries.js'
import { SCOPE_NAME, VERSION } from './telemetry/names.js'
import { validate } from './util/validate.js'

const configSchema = z.strictObject({ ...configShape, enabled: z.boolean().optional() })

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
    inCharge().owner = this
    this.setConfig(config)
    if (config.enabled !== false) this.enable()
  }

  // The base class's hooks miss an `import` unless the application registers this very copy of
  // OpenTelemetry's loader, and they remember one copy of a module. So `watchLibraries` has its own.
  protected init() {}

  override enable(): void {
    inCharge().owner = this
    super.enable()
    this.publish()
    addGivenLibraries(this.getConfig())
    watchLibraries()
  }

  override disable(): void {
    super.disable()
    this.publish()
  }

  override setConfig(config: RailsInstrumentationConfig): void {
    validate(configSchema, config, 'RailsInstrumentation')
    super.setConfig(config)
    this.publish()
    if (this.isEnabled()) addGivenLibraries(config)
  }

  override setTracerProvider(provider: TracerProvider): void {
    super.setTracerProvider(provider)
    this.publish()
  }

  override setMeterProvider(provider: MeterProvider): void {
    super.setMeterProvider(provider)
    this.publish()
  }

  private publish(): void {
    if (inCharge().owner !== this) return
    // The API has no proxy for meters: one taken before the SDK starts would stay a no-op.
    const meter = this.meter === createNoopMeter() ? undefined : this.meter
    applyConfig(this.getConfig(), { enabled: this.isEnabled(), tracer: this.tracer, meter })
  }
}
