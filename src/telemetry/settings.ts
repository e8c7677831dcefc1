import { type Meter, type Tracer, type TracerProvider, trace } from '@opentelemetry/api'
import { warnOnce } from '../util/terminal.js'
import type { Redact } from '../verdict/evidence.js'
import { SCOPE_NAME, VERSION } from './names.js'

/** Where telemetry goes and what it may hold. The newest `RailsInstrumentation` supplies it. */
export interface Settings {
  readonly enabled: boolean
  readonly captureContent: boolean
  readonly spanNames: 'plain' | 'verdict'
  readonly redact?: Redact | undefined
  readonly outputInfoKeys?: readonly string[] | undefined
  readonly tracer?: Tracer | undefined
  readonly meter?: Meter | undefined
}

// On the global object, so that an instrumentation also governs other copies of the package.
const SETTINGS = Symbol.for('railtrace.settings')
const shared = globalThis as { [SETTINGS]?: Settings }

const DEFAULTS: Settings = {
  enabled: true,
  get spanNames() {
    return spanNamesFromEnv()
  },
  get captureContent() {
    return captureContentFromEnv()
  },
}

export function settings(): Settings {
  return shared[SETTINGS] ?? DEFAULTS
}

export function publishSettings(next: Settings): void {
  shared[SETTINGS] = next
}

/** Takes JavaScript's spelling and Python's. `EVENT_ONLY` is off: railtrace has only spans. */
export function captureContentFromEnv(): boolean {
  const value = process.env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT
  return value !== undefined && /^\s*(?:true|span_only|span_and_event)\s*$/i.test(value)
}

export function spanNamesFromEnv(): Settings['spanNames'] {
  const value = process.env.RAILTRACE_SPAN_NAMES?.trim().toLowerCase()
  if (value === 'verdict') return value
  if (value && value !== 'plain') warnOnce('ignored RAILTRACE_SPAN_NAMES: use verdict or plain')
  return 'plain'
}

export function listFromEnv(name: string): string[] {
  return process.env[name]?.split(',').map((item) => item.trim()) ?? []
}

let global: { provider: TracerProvider; tracer: Tracer } | undefined

/** Resolved at call time, since the package may be imported before the SDK starts. */
export function currentTracer(): Tracer | undefined {
  const { enabled, tracer } = settings()
  if (!enabled) return undefined
  if (tracer) return tracer
  const provider = trace.getTracerProvider()
  if (global?.provider !== provider) {
    global = { provider, tracer: provider.getTracer(SCOPE_NAME, VERSION) }
  }
  return global.tracer
}
