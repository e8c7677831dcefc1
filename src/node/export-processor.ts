import { TraceFlags } from '@opentelemetry/api'
import type { ReadableSpan, SpanExporter, SpanProcessor } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { info, messageOf, warn } from '../util/terminal.js'

/**
 * The SDK's batch processor, with an account of what it loses. Trouble costs one warning when it
 * starts. The spans lost after that are counted, and reported when it is over or the process ends.
 */
export class ExportProcessor implements SpanProcessor {
  readonly #batch: SpanProcessor
  readonly #target: string
  readonly #capacity: number
  readonly #inFlight = new Set<Promise<void>>()
  #queued = 0
  #sending = 0
  #unreported = 0
  #lastLoss: number | undefined

  constructor(exporter: SpanExporter, target: string) {
    const [core, trace] = [sdk.core(), sdk.trace()]
    info(`exporting to ${target}`)
    this.#target = target
    this.#capacity = core.getNumberFromEnv('OTEL_BSP_MAX_QUEUE_SIZE') ?? 2048
    this.#batch = new trace.BatchSpanProcessor({
      maxQueueSize: this.#capacity,
      maxExportBatchSize: core.getNumberFromEnv('OTEL_BSP_MAX_EXPORT_BATCH_SIZE'),
      scheduledDelayMillis: core.getNumberFromEnv('OTEL_BSP_SCHEDULE_DELAY'),
      exportTimeoutMillis: core.getNumberFromEnv('OTEL_BSP_EXPORT_TIMEOUT'),
      exporter: {
        export: (spans, done) => this.#export(exporter, spans, done, core.ExportResultCode.SUCCESS),
        shutdown: () => exporter.shutdown(),
      },
    })
    process.on('exit', this.#onExit)
  }

  onStart(): void {}

  onEnd(span: ReadableSpan): void {
    if (!(span.spanContext().traceFlags & TraceFlags.SAMPLED)) return
    if (this.#queued >= this.#capacity) {
      this.#lose(1, `the queue of ${this.#capacity} is full; see OTEL_BSP_MAX_QUEUE_SIZE`)
      return
    }
    this.#queued++
    this.#batch.onEnd(span)
  }

  /** Unlike the SDK's, this also waits for a batch that was already on its way. */
  async forceFlush(): Promise<void> {
    await Promise.allSettled([this.#batch.forceFlush()])
    await Promise.all(this.#inFlight)
  }

  async shutdown(): Promise<void> {
    await this.forceFlush()
    await Promise.allSettled([this.#batch.shutdown()])
    process.off('exit', this.#onExit)
    this.#report()
  }

  #export(
    exporter: SpanExporter,
    ...[spans, done, success]: [...Parameters<SpanExporter['export']>, number]
  ) {
    this.#queued -= spans.length
    this.#sending += spans.length
    const sent = new Promise<Parameters<typeof done>[0]>((resolve) =>
      exporter.export(spans, resolve),
    )
      .catch((error) => ({ code: success + 1, error }))
      .then((result) => {
        this.#inFlight.delete(sent)
        this.#sending -= spans.length
        if (result.code === success) this.#succeed()
        else this.#lose(spans.length, messageOf(result.error ?? 'the export failed'))
        // Told of a failure, the batch processor starts one more export in parallel each time.
        done({ code: success })
      })
    this.#inFlight.add(sent)
  }

  #lose(count: number, cause: string): void {
    if (this.#lastLoss === undefined)
      warn(`dropped ${spans(count)} on the way to ${this.#target}: ${cause}`)
    else this.#unreported += count
    this.#lastLoss = performance.now()
  }

  /** An overloaded exporter succeeds between drops, so trouble is over only after a quiet while. */
  #succeed(): void {
    if (this.#lastLoss === undefined || performance.now() - this.#lastLoss < 10_000) return
    this.#lastLoss = undefined
    this.#report()
  }

  #report(): void {
    if (this.#unreported > 0)
      warn(
        `dropped ${spans(this.#unreported)} on the way to ${this.#target} since the last warning`,
      )
    this.#unreported = 0
  }

  readonly #onExit = () => {
    this.#report()
    const left = this.#queued + this.#sending
    if (left > 0)
      warn(`dropped ${spans(left)} at exit: await telemetry.shutdown() before process.exit()`)
  }
}

function spans(count: number): string {
  return `${count} span${count === 1 ? '' : 's'}`
}
