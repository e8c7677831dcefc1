import { type Context, createContextKey } from '@opentelemetry/api'
import { joinOrOpenRoundTrip } from '../../context/round-trip.js'
import { adoptThread, enterModel, getScope } from '../../context/scope.js'
import { type CheckEnding, fromOutcome, type RailCheck } from '../../telemetry/check.js'
import { startRailSpan } from '../../telemetry/rail-span.js'
import { Summary, setSummary } from '../../telemetry/summary.js'
import { SummarySpan, type WorkEnding } from '../../telemetry/summary-span.js'
import { block } from '../../verdict/outcome.js'
import { gravity } from '../../verdict/status.js'

const SOURCE = '@mastra/core'

/** The context key of the run that is under way. */
export const RUN = createContextKey('railtrace.mastra.run')

interface Gathered {
  readonly check: RailCheck
  ending: CheckEnding
  endTime: number
}

/** One run of an agent as one round trip. Its span opens at its first check, which may name the thread. */
export class AgentRun {
  /** The context in which the agent runs. */
  readonly inModel: Context
  readonly #opensRoundTrip: boolean
  readonly #start = performance.now()
  /** An output processor is called for each part of a stream. All of that is one check. */
  readonly #gathered = new Map<string, Gathered>()
  readonly #summary: Summary
  #parent: Context
  #span: SummarySpan | undefined
  #hasTripped = false

  constructor(parent: Context) {
    this.#parent = joinOrOpenRoundTrip(parent, 'call')
    this.#opensRoundTrip = this.#parent !== parent
    this.#summary = new Summary(getScope(this.#parent).roundTripId as string)
    this.inModel = enterModel(
      this.#opensRoundTrip ? setSummary(this.#parent, this.#summary) : parent,
    )
  }

  /** The parent of the run's checks. `thread` is for a run whose options name none. */
  enter(thread?: unknown): Context {
    if (this.#span) return this.#span.context
    this.#parent = adoptThread(this.#parent, thread)
    if (!this.#opensRoundTrip) return this.#parent
    this.#span = new SummarySpan(
      { operation: 'observe', startTime: this.#start, summary: this.#summary },
      this.#parent,
    )
    return this.#span.context
  }

  add(check: RailCheck, ending: CheckEnding): void {
    const key = `${check.type} ${check.name}`
    const known = this.#gathered.get(key) ?? { check, ending, endTime: 0 }
    if (ending.stop || gravity(ending.verdict) > gravity(known.ending.verdict))
      known.ending = ending
    known.endTime = performance.now()
    this.#gathered.set(key, known)
    this.#hasTripped ||= ending.verdict === 'block' || ending.stop
    if (ending.stop || check.type !== 'output') this.#record(key, known)
  }

  /** `tripwire` is the run's own account of a block, which may come from a hook that is not watched. */
  end(ending: WorkEnding, tripwire?: { processorId?: string }): void {
    if (tripwire && !this.#hasTripped) {
      this.add({ name: tripwire.processorId ?? 'tripwire', type: 'output' }, fromOutcome(block()))
    }
    for (const [key, gathered] of this.#gathered) this.#record(key, gathered)
    this.enter()
    this.#span?.end(ending)
  }

  #record(key: string, { check, ending, endTime }: Gathered): void {
    this.#gathered.delete(key)
    const startTime = check.startTime ?? endTime
    startRailSpan({ ...check, source: SOURCE, startTime }, this.enter()).end(ending, endTime)
  }
}
