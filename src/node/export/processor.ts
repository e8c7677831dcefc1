import { context, ROOT_CONTEXT, TraceFlags } from '@opentelemetry/api'
import type { ReadableSpan, SpanProcessor } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { info, warn, warnOnce } from '../../util/terminal.js'
import { countSpans, Losses } from './losses.js'
import type { Delivery, Sender } from './sender.js'
import { type Queued, SpanQueue } from './span-queue.js'

/** How many batches may be on their way to a backend that took the last one. */
const CONCURRENCY = 8
const BACKOFF_MS = { first: 250, last: 2000, asked: 60_000 }
/** How long a flush waits with no batch getting through. */
const PATIENCE_MS = 2000
/** How long a flush waits for a backend that says when to come back. */
const ASKED_PATIENCE_MS = 5000
const OUTAGE_WARNING_MS = 35_000

/**
 * Batches spans and retries them. It stands in for the SDK's batch processor, which drops the newest
 * spans whatever they are, and any batch that fails. It keeps the process alive only during a flush.
 */
export class ExportProcessor implements SpanProcessor {
  readonly #sender: Sender
  readonly #target: string
  readonly #queue: SpanQueue
  readonly #losses: Losses
  readonly #batchSize: number
  readonly #delayMs = readSetting('OTEL_BSP_SCHEDULE_DELAY', 5000, 0)
  readonly #sending = new Set<{ size: number; isWritten: boolean }>()
  /** Each is told of every answer, until its flush is over. */
  readonly #flushes = new Set<(delivery: Delivery) => void>()
  /** Set from a failure that is being retried until the next success. */
  #outage: { since: number; cause: string; attempts: number; isReported?: boolean } | undefined
  #timer: NodeJS.Timeout | undefined
  #isBackingOff = false
  /** Whether batches are to leave although they are not full. */
  #isDue = false
  #concurrency = 1
  #patienceMs: number
  #hasGivenUp = false
  #isCrashing = false
  #isShutDown = false

  constructor(sender: Sender, target: string, patienceMs = PATIENCE_MS) {
    info(`exporting to ${target}`)
    const capacity = readSetting('OTEL_BSP_MAX_QUEUE_SIZE', 16_384, 1)
    this.#sender = sender
    this.#target = target
    this.#patienceMs = patienceMs
    this.#batchSize = Math.min(capacity, readSetting('OTEL_BSP_MAX_EXPORT_BATCH_SIZE', 512, 1))
    this.#losses = new Losses(target)
    this.#queue = new SpanQueue(capacity, ({ isVital }) => {
      const full = `the queue of ${capacity} is full${isVital ? ' of blocks and rail errors' : ''}`
      this.#losses.add(
        1,
        this.#outage
          ? `${this.#outage.cause}, and ${full}`
          : `${full}; see OTEL_BSP_MAX_QUEUE_SIZE`,
      )
    })
    process.on('exit', this.#onExit).on('uncaughtExceptionMonitor', this.#onCrash)
  }

  onStart(): void {}

  onEnd(span: ReadableSpan): void {
    if (this.#isShutDown || !(span.spanContext().traceFlags & TraceFlags.SAMPLED)) return
    this.#hasGivenUp = false
    this.#queue.add(span)
    this.#pump()
  }

  /** Resolves when all has been sent, or when the backend has taken nothing for a while. */
  forceFlush(): Promise<void> {
    if (this.#queue.length + this.#sending.size === 0) return Promise.resolve()
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout | undefined
      let mayBeAsked = true
      const finish = (hasGivenUp: boolean) => {
        this.#hasGivenUp = hasGivenUp
        this.#flushes.delete(onAnswer)
        clearTimeout(timer)
        resolve()
      }
      const wait = (extraMs = 0) => {
        clearTimeout(timer)
        timer = setTimeout(finish, this.#patienceMs + extraMs, true)
      }
      const onAnswer = (delivery: Delivery) => {
        if (this.#queue.length + this.#sending.size === 0) finish(false)
        else if (delivery.ok) wait()
        else if (
          mayBeAsked &&
          delivery.retryAfterMs &&
          delivery.retryAfterMs <= ASKED_PATIENCE_MS
        ) {
          mayBeAsked = false
          wait(delivery.retryAfterMs)
        }
      }
      this.#flushes.add(onAnswer)
      wait()
      this.#pump()
    })
  }

  async shutdown(): Promise<void> {
    await this.forceFlush()
    this.#isShutDown = true
    process.off('exit', this.#onExit).off('uncaughtExceptionMonitor', this.#onCrash)
    this.#onExit()
    await this.#sender.shutdown()
  }

  #pump(): void {
    if (this.#isBackingOff || this.#isShutDown) return
    const queue = this.#queue
    const isDue = this.#isDue || this.#flushes.size > 0
    while (
      this.#sending.size < this.#concurrency &&
      queue.length >= (isDue ? 1 : this.#batchSize)
    ) {
      const batch = queue.take(this.#batchSize)
      void context.with(sdk.core().suppressTracing(ROOT_CONTEXT), () => this.#send(batch))
    }
    if (queue.length === 0) this.#isDue = false
    else if (!isDue && !this.#timer) this.#pumpAfter(this.#delayMs)
  }

  #pumpAfter(ms: number): void {
    clearTimeout(this.#timer)
    this.#timer = setTimeout(() => {
      this.#timer = undefined
      this.#isBackingOff = false
      this.#isDue = true
      this.#pump()
    }, ms).unref()
  }

  async #send(batch: Queued[]): Promise<void> {
    const sending = { size: batch.length, isWritten: false }
    const spans = batch.map(({ span }) => span)
    const start = performance.now()
    this.#sending.add(sending)
    await spans[0]?.resource.waitForAsyncAttributes?.()
    const delivery = await this.#sender.send(spans, () => (sending.isWritten = true))
    this.#sending.delete(sending)
    if (this.#isShutDown) return
    this.#concurrency = delivery.ok ? CONCURRENCY : 1
    if (delivery.ok) {
      this.#outage = undefined
      this.#patienceMs = Math.max(this.#patienceMs, 1.5 * (performance.now() - start))
      if (delivery.rejected) this.#losses.add(delivery.rejected.count, delivery.rejected.cause)
    } else if (delivery.retry) this.#retry(batch, delivery)
    else this.#losses.add(batch.length, delivery.cause)
    this.#pump()
    for (const onAnswer of this.#flushes) onAnswer(delivery)
  }

  #retry(batch: Queued[], { cause, retryAfterMs = 0 }: Delivery & { ok: false }): void {
    const outage = (this.#outage ??= { since: performance.now(), cause, attempts: 0 })
    outage.cause = cause
    this.#queue.restore(batch)
    if (!outage.isReported && performance.now() - outage.since > OUTAGE_WARNING_MS) {
      outage.isReported = true
      warn(
        `${this.#target} has taken no spans for ${OUTAGE_WARNING_MS / 1000} s (${cause}): still retrying`,
      )
    }
    const backoff = Math.min(BACKOFF_MS.first * 2 ** outage.attempts++, BACKOFF_MS.last)
    this.#isBackingOff = true
    this.#pumpAfter(Math.max(backoff, Math.min(retryAfterMs, BACKOFF_MS.asked)))
  }

  readonly #onCrash = () => {
    this.#isCrashing = true
    // The application may handle the error, and live on.
    setImmediate(() => (this.#isCrashing = false)).unref()
  }

  readonly #onExit = () => {
    const count = (isWritten: boolean) =>
      [...this.#sending].reduce(
        (sum, batch) => sum + (batch.isWritten === isWritten ? batch.size : 0),
        0,
      )
    const [unsent, unanswered] = [this.#queue.length + count(false), count(true)]
    const cause =
      this.#outage?.cause ?? (this.#hasGivenUp ? 'it did not answer in time' : undefined)
    if (cause) this.#losses.add(unsent, cause)
    this.#losses.report()
    if (!cause && unsent > 0) {
      const advice = this.#isCrashing
        ? 'an uncaught exception ended the process; set RAILTRACE_TRACES_FILE to keep such spans'
        : 'await telemetry.shutdown() before process.exit()'
      warn(`dropped ${countSpans(unsent)} at exit: ${advice}`)
    }
    if (unanswered > 0)
      warn(`sent ${countSpans(unanswered)} to ${this.#target}, which had not answered by the end`)
  }
}

function readSetting(name: string, byDefault: number, min: number): number {
  const text = process.env[name]?.trim()
  if (!text) return byDefault
  if (Number.isInteger(Number(text)) && Number(text) >= min && Number(text) < 2 ** 31)
    return Number(text)
  warnOnce(`ignored ${name}: it must be a whole number from ${min}`)
  return byDefault
}
