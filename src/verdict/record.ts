import type { RailType } from './outcome.js'

/** The tokens of one model call. */
export interface Usage {
  inputTokens?: number | undefined
  outputTokens?: number | undefined
  totalTokens?: number | undefined
  /** The provider's further counts, such as cached tokens, under the provider's own names. */
  details?: Record<string, unknown> | undefined
}

/** When something ran. */
export interface Timing {
  /** Wall-clock epoch seconds. */
  startedAt: number
  /** Wall-clock epoch seconds. */
  finishedAt: number
  /** Seconds on the monotonic clock. */
  duration: number
}

/** One run of a rail, or the main model call. It holds checked text: keep it out of telemetry. */
export interface RailCallRecord extends Partial<Timing> {
  /** The rail's name, or `generation` for the main model call. */
  flow: string
  railType: RailType | 'generation'
  /** False if the rail blocked or broke, whether or not that stopped the request. */
  isSafe: boolean
  /** Whether a model was called. */
  madeCall: boolean
  /** What ran: `check` for a rail; `generate` or `stream` for the model. */
  actionName?: string | undefined
  returnValue?: Readonly<Record<string, unknown>> | undefined
  /** What the model was asked for: `generation` or `judge`. */
  task?: string | undefined
  requestId?: string | undefined
  usage?: Usage | undefined
  llmModelName?: string | undefined
  llmProviderName?: string | undefined
  prompt?: string | undefined
  completion?: string | undefined
  /** What a broken rail threw, or why the run was cancelled. */
  error?: unknown
}

/** Starts both clocks. The returned function reads them. */
export function startTiming(): () => Timing {
  const startedAt = Date.now() / 1000
  const start = performance.now()
  return () => ({
    startedAt,
    finishedAt: Date.now() / 1000,
    duration: (performance.now() - start) / 1000,
  })
}
