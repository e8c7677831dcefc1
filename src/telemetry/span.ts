import {
  type Attributes,
  type Context,
  INVALID_TRACEID,
  type Span,
  type SpanKind,
  trace,
} from '@opentelemetry/api'
import { ensureRequestId, requestIdFor, requestIdOf, scopeOf } from '../context/scope.js'
import { reportFault } from './errors.js'
import { currentInstruments, type Instruments } from './metrics.js'
import { ATTR } from './names.js'
import { currentTracer } from './settings.js'

/** The three IDs of a check. */
export interface RailIds {
  readonly conversationId?: string | undefined
  readonly roundTripId: string
  readonly requestId: string
}

/**
 * What all of railtrace's spans share: they carry the IDs, they end once, and no fault in a
 * sampler, processor or meter gets past them. IDs and context also work when there is no span.
 */
export abstract class IdSpan<Ending> implements RailIds {
  /** The context for what runs under this span. */
  readonly context: Context
  readonly conversationId: string | undefined
  readonly roundTripId: string
  readonly requestId: string

  readonly #span: Span | undefined
  readonly #instruments = currentInstruments()
  readonly #start = this.#instruments ? performance.now() : 0
  #ended = false

  /** `parent` must have a round trip. */
  constructor(
    name: string,
    kind: SpanKind,
    attributes: Attributes,
    parent: Context,
    startTime?: number,
  ) {
    const scope = scopeOf(parent)
    this.conversationId = scope.conversationId
    this.roundTripId = scope.roundTripId as string
    attributes[ATTR.roundTripId] = scope.roundTripId
    if (scope.conversationId !== undefined) attributes[ATTR.conversationId] = scope.conversationId

    let requestId: string | undefined
    let context = parent
    try {
      const span = currentTracer()?.startSpan(name, { kind, attributes, startTime }, parent)
      const traceId = span?.spanContext().traceId
      if (span && traceId !== INVALID_TRACEID) {
        this.#span = span
        context = trace.setSpan(parent, span)
        // Not among the start attributes: a root span's trace ID does not exist before it starts.
        requestId = requestIdFor(scope, traceId) as string
        span.setAttribute(ATTR.requestId, requestId)
      }
    } catch (error) {
      reportFault(error)
    }
    this.context = requestId === undefined ? ensureRequestId(context) : context
    this.requestId = requestId ?? (requestIdOf(this.context) as string)
  }

  /** Adds what is known at the end. Called only for a span that records. */
  protected abstract describe(span: Span, ending: Ending): void

  /** Records metrics. Called whether or not the trace is sampled. */
  protected measure(_instruments: Instruments, _seconds: number, _ending: Ending): void {}

  /** Only the first call counts. `endTime` is a reading of `performance.now()`. */
  end(ending: Ending, endTime?: number): void {
    if (this.#ended) return
    this.#ended = true
    try {
      try {
        if (this.#span?.isRecording()) this.describe(this.#span, ending)
      } finally {
        this.#span?.end(endTime)
      }
    } catch (error) {
      reportFault(error)
    }
    try {
      if (this.#instruments)
        this.measure(this.#instruments, (performance.now() - this.#start) / 1000, ending)
    } catch (error) {
      reportFault(error)
    }
  }
}
