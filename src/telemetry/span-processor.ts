import type { Attributes, Context, Span, SpanKind } from '@opentelemetry/api'
import { z } from 'zod'
import { aFunction, validate } from '../util/validate.js'
import { reportFault } from './errors.js'
import { readIdAttributes } from './id-attributes.js'
import { SCOPE_NAME } from './names.js'

/** The part of an SDK span that is read here, so that every line of the SDK fits. */
interface StartedSpan extends Pick<Span, 'setAttribute' | 'spanContext'> {
  readonly name: string
  readonly kind: SpanKind
  readonly attributes: Attributes
  readonly instrumentationScope?: { readonly name: string }
  /** What SDK 1 calls the scope. */
  readonly instrumentationLibrary?: { readonly name: string }
}

/** The options of `RailIdsSpanProcessor`. */
export interface RailIdsSpanProcessorOptions {
  /** Says, as a span starts, whether it gets the IDs. Default: every span does. */
  filter?: ((span: StartedSpan) => boolean) | undefined
}

const optionsSchema = z.strictObject({ filter: aFunction().optional() })

/**
 * Puts the three IDs on other libraries' spans. It copies no other baggage, and leaves alone an
 * attribute that the span started with.
 *
 * @example
 * new NodeSDK({ spanProcessors: [new RailIdsSpanProcessor(), yourBatchProcessor] })
 */
export class RailIdsSpanProcessor {
  readonly #filter: RailIdsSpanProcessorOptions['filter']

  constructor(options: RailIdsSpanProcessorOptions = {}) {
    validate(optionsSchema, options, 'RailIdsSpanProcessor')
    this.#filter = options.filter
  }

  onStart(span: StartedSpan, parent: Context): void {
    try {
      const scope = span.instrumentationScope ?? span.instrumentationLibrary
      if (scope?.name === SCOPE_NAME || (this.#filter && !this.#filter(span))) return
      const ids = readIdAttributes(parent, span.spanContext().traceId)
      for (const [key, id] of Object.entries(ids))
        if (span.attributes[key] === undefined) span.setAttribute(key, id)
    } catch (error) {
      reportFault(error)
    }
  }

  onEnd(): void {}

  async forceFlush(): Promise<void> {}

  async shutdown(): Promise<void> {}
}
