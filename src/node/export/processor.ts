import { isMainThread } from 'node:worker_threads'
import { context, ROOT_CONTEXT, TraceFlags } from '@opentelemetry/api'
import type { ReadableSpan, SpanProcessor } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { info, messageOf, warn, warnOnce } from '../../util/terminal.js'
import { findFlaw, withSafeNumbers } from './flaws.js'
import { Flush } from './flush.js'
import { type LastPost, postBeforeExit, readExitWait } from './last-posts.js'
import { Losses } from './losses.js'
import { ExportQueue, type Queued } from './queue.js'
import type { Delivery, Sender } from './sender.js'
import { readWholeNumber } from './settings.js'
import { describeCount, type Item, type Signal } from './signals.js'
import { countUnsettled } from './workers.js'

/** How many batches may be on their way to a backend that took the last one. */
const CONCURRENCY = 8
const BACKOFF_MS = { first: 250, last: 2000, asked: 600_000 }
/** How long a flush waits with none of its batches answered. */
const PATIENCE_MS = 2000
const OUTAGE_WARNING_MS = 35_000
/** Long enough for a blocked request's other spans to end, and for a burst to share a batch. */
const VITAL_DELAY_MS = 100
/** A worker can end at any time with no chance to flush. */
const WORKER_DELAY_MS = 50

/**
 * Batches spans or log records, and retries them. It stands in for the SDK's batch processors, which
 * drop the newest items whatever they are, and any batch that fails. It keeps the process alive only
 * during a flush.
 */
export class ExportProcessor implements SpanProcessor {
  readonly #signal: Signal
  readonly #sender: Sender
  readonly #target: string
  readonly #queue: ExportQueue
  readonly #losses: Losses
  readonly #batchSize: number
  readonly #delayMs: number
  readonly #sending = new Set<{ batch: Queued[]; isWritten: boolean }>()
  readonly #flushes = new Set<Flush>()
  /** Set from a failure that is being retried until the next answer. */
  #outage: { since: number; cause: string; attempts: number; isReported?: boolean } | undefined
  #timer: NodeJS.Timeout | undefined
  /** The reading of `performance.now()` at which the timer fires. */
  #timerAt = 0
  /** While it backs off: the reading of `performance.now()` at which it sends again. Else 0. */
  #resumeAt = 0
  /** Whether batches are to leave although they are not full. */
  #isDue = false
  #concurrency = 1
  #patienceMs: number
  #hasGivenUp = false
  #hasRemarked = false
  #isCrashing = false
  #isShutDown = false

  constructor(signal: Signal, sender: Sender, target: string, patienceMs = PATIENCE_MS) {
    info(`exporting ${signal.noun}s to ${target}`)
    const read = (name: string, min: number) => readWholeNumber(`${signal.batching}_${name}`, min)
    const capacity = read('MAX_QUEUE_SIZE', 1) ?? 16_384
    this.#signal = signal
    this.#sender = sender
    this.#target = target
    this.#patienceMs = patienceMs
    this.#batchSize = Math.min(capacity, read('MAX_EXPORT_BATCH_SIZE', 1) ?? 512)
    this.#delayMs = read('SCHEDULE_DELAY', 0) ?? (isMainThread ? signal.delayMs : WORKER_DELAY_MS)
    this.#losses = new Losses(signal, target)
    this.#queue = new ExportQueue(capacity, (entry) => {
      const full = `the queue of ${capacity} is full${entry.isVital ? ' of blocks and rail errors' : ''}`
      const advice = `${full}; see ${signal.batching}_MAX_QUEUE_SIZE`
      this.#settle([entry], 1, this.#outage ? `${this.#outage.cause}, and ${full}` : advice)
    })
    process.on('exit', this.#onExit).on('uncaughtExceptionMonitor', this.#onCrash)
  }

  onStart(): void {}

  onEnd(span: ReadableSpan): void {
    if (span.spanContext().traceFlags & TraceFlags.SAMPLED) this.onEmit(span)
  }

  onEmit(given: object): void {
    const item = given as Item
    if (this.#isShutDown) {
      warnOnce(`dropped the ${this.#signal.noun}s that came after shutdown(): call it later`)
      return
    }
    this.#hasGivenUp = false
    countUnsettled(this.#signal, 1)
    const flaw = findFlaw(item)
    if (flaw) this.#losses.add(1, flaw)
    else this.#queue.add(withSafeNumbers(item))
    this.#pump()
  }

  /** Resolves when what had come by now is delivered or lost, or when the backend takes none of it. */
  forceFlush(): Promise<void> {
    const count = this.#queue.length + this.#countSending()
    if (count === 0 || this.#isShutDown) return Promise.resolve(this.#losses.reportIfDue())
    return new Promise((resolve) => {
      const flush = new Flush(this.#queue.nextOrder, count, (hasGivenUp) => {
        this.#hasGivenUp = hasGivenUp
        this.#flushes.delete(flush)
        // The process may be frozen or killed next.
        this.#losses.reportIfDue()
        resolve()
      })
      this.#flushes.add(flush)
      flush.waitFor(this.#patienceMs)
      this.#pump()
    })
  }

  async shutdown(): Promise<void> {
    await this.forceFlush()
    this.abandon()
    await this.#sender.shutdown()
  }

  /** Stops for good, and reports what it still holds as lost. */
  abandon(cause?: string): void {
    if (this.#isShutDown) return
    this.#isShutDown = true
    process.off('exit', this.#onExit).off('uncaughtExceptionMonitor', this.#onCrash)
    const [unsent, unanswered] = [
      this.#queue.length + this.#countSending(false),
      this.#countSending(true),
    ]
    const late = this.#hasGivenUp ? 'it did not answer in time' : undefined
    const advice = this.#isCrashing
      ? 'an uncaught exception ended the process; set RAILTRACE_TRACES_FILE to keep such spans'
      : 'await telemetry.shutdown() before process.exit()'
    const known = this.#outage?.cause ?? cause ?? late
    if (known) this.#losses.add(unsent, known)
    this.#losses.report()
    const describe = (count: number) => describeCount(this.#signal, count)
    if (!known && unsent > 0) warn(`dropped ${describe(unsent)} at exit: ${advice}`)
    if (unanswered > 0)
      warn(`sent ${describe(unanswered)} to ${this.#target}, which had not answered by the end`)
    countUnsettled(this.#signal, -unanswered - (known ? 0 : unsent))
  }

  /** After a flush that has not got through, says what would be lost if the process were killed now. */
  reportWaiting(): void {
    const count = this.#queue.length + this.#countSending()
    this.#losses.report()
    if (count > 0 && (this.#hasGivenUp || this.#flushes.size > 0 || this.#outage))
      warn(
        `${describeCount(this.#signal, count)} had not reached ${this.#target} when the signal went on to the application, and will be lost if the process ends first`,
      )
  }

  #countSending(isWritten?: boolean): number {
    let count = 0
    for (const sending of this.#sending)
      if (sending.isWritten === (isWritten ?? sending.isWritten)) count += sending.batch.length
    return count
  }

  #pump(): void {
    if (this.#resumeAt > 0 || this.#isShutDown) return
    const queue = this.#queue
    while (this.#sending.size < this.#concurrency && queue.length > 0) {
      const urgent = [...this.#flushes].find(({ before }) => queue.hasBefore(before))
      if (!urgent && !this.#isDue && queue.length < this.#batchSize) break
      const batch = queue.take(this.#batchSize, urgent?.before ?? 0)
      void context.with(sdk.core().suppressTracing(ROOT_CONTEXT), () => this.#send(batch))
    }
    if (queue.length === 0) this.#isDue = false
    if (queue.length === 0 || this.#isDue) return
    const delayMs = queue.hasVital ? Math.min(this.#delayMs, VITAL_DELAY_MS) : this.#delayMs
    if (!this.#timer || performance.now() + delayMs < this.#timerAt) this.#pumpAfter(delayMs)
  }

  #pumpAfter(ms: number): void {
    clearTimeout(this.#timer)
    this.#timerAt = performance.now() + ms
    this.#timer = setTimeout(() => {
      this.#timer = undefined
      this.#resumeAt = 0
      this.#isDue = true
      this.#pump()
    }, ms).unref()
  }

  async #send(batch: Queued[]): Promise<void> {
    const sending = { batch, isWritten: false }
    const items = batch.map(({ item }) => item)
    const start = performance.now()
    this.#sending.add(sending)
    let delivery: Delivery
    try {
      await items[0]?.resource.waitForAsyncAttributes?.()
      delivery = await this.#sender.send(items, () => (sending.isWritten = true))
    } catch (error) {
      delivery = { next: 'drop', cause: messageOf(error) }
    }
    this.#sending.delete(sending)
    if (this.#isShutDown) return
    if (delivery.next === 'done')
      this.#patienceMs = Math.max(this.#patienceMs, 1.5 * (performance.now() - start))
    if (delivery.next !== 'split') this.#concurrency = delivery.next === 'done' ? CONCURRENCY : 1
    if (delivery.next === 'retry') this.#retry(batch, delivery.cause, delivery.retryAfterMs)
    else this.#conclude(batch, delivery)
    this.#pump()
  }

  /** For an answer after which this batch is not sent again as it is. */
  #conclude(batch: Queued[], delivery: Delivery): void {
    this.#outage = undefined
    for (const flush of this.#flushes)
      if ((batch[0] as Queued).order < flush.before) flush.waitFor(this.#patienceMs)
    if (delivery.next === 'done') {
      const { rejected = 0, remark } = delivery
      if (remark && rejected === 0 && !this.#hasRemarked) warn(`${this.#target} warns: ${remark}`)
      this.#hasRemarked ||= Boolean(remark) && rejected === 0
      const cause = `it rejected them${remark ? ` (${remark})` : ''}`
      this.#settle(batch, Math.min(rejected, batch.length), cause)
    } else if (delivery.next === 'split' && batch.length > 1) {
      for (const entry of batch) entry.maxBatch = Math.ceil(batch.length / 2)
      this.#isDue = true
      this.#queue.restore(batch)
    } else this.#settle(batch, batch.length, delivery.cause)
  }

  /** These items are done with, and `lost` of them did not arrive. */
  #settle(entries: readonly Queued[], lost: number, cause: string): void {
    this.#losses.add(lost, cause)
    countUnsettled(this.#signal, lost - entries.length)
    for (const flush of this.#flushes) flush.settle(entries)
  }

  #retry(batch: Queued[], cause: string, retryAfterMs = 0): void {
    const outage = (this.#outage ??= { since: performance.now(), cause, attempts: 0 })
    outage.cause = cause
    this.#queue.restore(batch)
    if (!outage.isReported && performance.now() - outage.since > OUTAGE_WARNING_MS) {
      outage.isReported = true
      warn(
        `${this.#target} has taken no ${this.#signal.noun}s for ${OUTAGE_WARNING_MS / 1000} s (${cause}): still retrying`,
      )
    }
    if (retryAfterMs > 0)
      for (const flush of this.#flushes) flush.allowPause(retryAfterMs, this.#patienceMs)
    // With jitter, so that the processes which lost one backend do not all come back at once.
    const backoff =
      Math.min(BACKOFF_MS.first * 2 ** outage.attempts++, BACKOFF_MS.last) * (1 - Math.random() / 2)
    // Another batch may have been told to wait longer.
    const now = performance.now()
    const asked = now + Math.min(retryAfterMs, BACKOFF_MS.asked)
    this.#resumeAt = Math.max(this.#resumeAt, asked, now + backoff)
    this.#pumpAfter(this.#resumeAt - now)
  }

  readonly #onCrash = () => {
    this.#isCrashing = true
    // The application may handle the error, and live on.
    setImmediate(() => (this.#isCrashing = false)).unref()
  }

  readonly #onExit = () => {
    try {
      // A flush that has just given up has had the backend's answer.
      if (!this.#hasGivenUp) this.#sendAtExit()
    } catch (error) {
      warn(`could not send ${this.#signal.noun}s at the exit: ${messageOf(error)}`)
    }
    this.abandon()
  }

  /** If a block, a rail error or a rewrite is waiting, sends the queue and holds the exit for it. */
  #sendAtExit(): void {
    const queue = this.#queue
    for (const sending of this.#sending)
      if (!sending.isWritten && this.#sending.delete(sending)) queue.restore(sending.batch)
    if (!queue.hasVital && !queue.hasRewrite) return
    const batches: Queued[][] = []
    const posts: LastPost[] = []
    // Vital items come first. Most of the wait is kept for the backend.
    for (const until = 0.75 * readExitWait(); queue.length > 0 && readExitWait() > until; ) {
      const batch = queue.take(this.#batchSize, 0)
      try {
        posts.push(this.#sender.toLastPost(batch.map(({ item }) => item)))
        batches.push(batch)
      } catch (error) {
        this.#settle(batch, batch.length, messageOf(error))
      }
    }
    const cause = this.#outage?.cause ?? 'it did not take them before the process ended'
    const areTaken = postBeforeExit(posts)
    for (const [at, batch] of batches.entries())
      this.#settle(batch, areTaken[at] ? 0 : batch.length, cause)
  }
}
