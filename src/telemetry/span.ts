import {
  type Attributes,
  type Context,
  type HrTime,
  INVALID_TRACEID,
  type Span,
  SpanKind,
  trace,
} from '@opentelemetry/api'
import { deriveRequestId, ensureRequestId, findRequestId, getScope } from '../context/scope.js'
import { shared } from '../util/shared.js'
import { clockOrigin, toHrTime } from './clock.js'
import { recordError, reportFault } from './errors.js'
import { addSlices } from './id-attributes.js'
import { currentInstruments, type Instruments } from './metrics.js'
import { ATTR } from './names.js'
import { currentTracer, settings } from './settings.js'

/** The three IDs of a check. */
export interface RailIds {
  readonly conversationId?: string | undefined
  readonly roundTripId: string
  readonly requestId: string
}

export interface SpanStart {
  readonly name: string
  readonly attributes: Attributes
  readonly kind?: SpanKind
  /** A reading of `performance.now()`, for work that is known only once it has run. */
  readonly startTime?: number | undefined
}

/** What is known of a span at its end. */
export interface SpanEnd {
  /** What the span's name ends with when names show verdicts. */
  readonly verdict?: string | undefined
  /** Present if the span failed. */
  readonly fault?: { readonly error: unknown } | undefined
}

/**
 * What all of railtrace's spans share: they carry the IDs, they end once, and no fault in a
 * sampler, processor or meter gets past them. IDs and context also work when there is no span.
 */
export abstract class IdSpan<Ending> implements RailIds {
  /** The context for what runs under this span. */
  context: Context
  readonly conversationId: string | undefined
  readonly roundTripId: string
  readonly requestId: string

  readonly #span: Span | undefined
  readonly #name: string
  readonly #origin: number
  readonly #start: number
  #ended = false

  /** `parent` must have a round trip. */
  constructor(
    { name, attributes, kind = SpanKind.INTERNAL, startTime }: SpanStart,
    parent: Context,
  ) {
    const scope = getScope(parent)
    const now = performance.now()
    this.#name = name
    this.#origin = clockOrigin(now)
    this.#start = startTime ?? now
    this.conversationId = scope.conversationId
    this.roundTripId = scope.roundTripId as string
    attributes[ATTR.roundTripId] = scope.roundTripId
    if (scope.conversationId !== undefined) attributes[ATTR.conversationId] = scope.conversationId
    addSlices(attributes, scope)

    let requestId: string | undefined
    let context = parent
    try {
      const options = { kind, attributes, startTime: toHrTime(this.#origin + this.#start) }
      const span = currentTracer()?.startSpan(name, options, parent)
      const traceId = span?.spanContext().traceId
      if (span && traceId !== INVALID_TRACEID) {
        this.#span = span
        context = trace.setSpan(parent, span)
        // Not among the start attributes: a root span's trace ID does not exist before it starts.
        requestId = deriveRequestId(scope, traceId) as string
        span.setAttribute(ATTR.requestId, requestId)
      }
    } catch (error) {
      reportFault(error)
    }
    this.context = requestId === undefined ? ensureRequestId(context) : context
    this.requestId = requestId ?? (findRequestId(this.context) as string)
  }

  /** Sets the last attributes. Called only for a span that records. */
  protected abstract describe(span: Span, ending: Ending): SpanEnd

  /** Records metrics and events. Called whether or not the trace is sampled. */
  protected abstract report(
    ending: Ending,
    instruments: Instruments | undefined,
    seconds: number,
  ): void

  /** Whether anyone will get this span. */
  protected get isKept(): boolean {
    return this.#span?.isRecording() === true && !spanTap().isDiscarded
  }

  get ended(): boolean {
    return this.#ended
  }

  /** Only the first call counts. `endTime` is a reading of `performance.now()`. */
  end(ending: Ending, endTime = performance.now()): void {
    if (this.#ended) return
    this.#ended = true
    try {
      this.report(ending, currentInstruments(), (endTime - this.#start) / 1000)
    } catch (error) {
      reportFault(error)
    }
    try {
      if (this.#span) this.#close(this.#span, ending, toHrTime(this.#origin + endTime))
    } catch (error) {
      reportFault(error)
    }
  }

  #close(span: Span, ending: Ending, time: HrTime): void {
    try {
      if (!span.isRecording()) return
      const { verdict, fault } = this.describe(span, ending)
      if (fault) recordError(span, fault.error, time)
      if (verdict && settings().spanNames === 'verdict')
        span.updateName(`${this.#name}: ${verdict}`)
    } finally {
      span.end(time)
      spanTap().onEnd?.(span)
    }
  }
}

interface SpanTap {
  /** Sees each of railtrace's spans after it has ended, in whatever SDK. */
  onEnd?: (span: Span) => void
  /** Set while railtrace's own SDK runs with no exporter. */
  isDiscarded?: boolean
}

export const spanTap = shared<SpanTap>('span-tap', () => ({}))
