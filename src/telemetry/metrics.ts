import {
  type Attributes,
  createNoopMeter,
  type Meter,
  type MeterProvider,
  metrics,
} from '@opentelemetry/api'
import { STATUSES, VERDICTS, type Verdict } from '../verdict/status.js'
import type { RailIdentity } from './check.js'
import { reportFault } from './errors.js'
import { createGenAiInstruments } from './gen-ai-metrics.js'
import { createSlicer, type Slice, type Sliced } from './metric-slices.js'
import { ATTR, METRIC, SCOPE_NAME, VERSION } from './names.js'
import { settings } from './settings.js'

export type Instruments = ReturnType<typeof createInstruments>

/** Each rail has four series, so this many rails reach the SDK's default limit for one metric. */
const MAX_RAILS = 500

/** From a regular expression's fraction of a millisecond to a model's minute. */
const SECONDS = [0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60]

function createInstruments(meter: Meter) {
  const histogram = (name: string, description: string) =>
    meter.createHistogram(name, {
      description,
      unit: 's',
      advice: { explicitBucketBoundaries: SECONDS },
    })
  const inRequests = (description: string) => ({ description, unit: '{request}' })
  const verdicts = meter.createCounter(METRIC.railVerdicts, {
    description: 'Verdicts, one for each rail and request',
    unit: '{verdict}',
  })
  const started = new Set<string>()
  const requests = meter.createCounter(METRIC.requests, inRequests('Finished requests'))
  const toSlice = createSlicer()
  const add = (
    count: number,
    { name, type, mode = 'enforce', version }: RailIdentity,
    verdict: Verdict,
    slice: Slice,
  ) =>
    verdicts.add(count, {
      [ATTR.railName]: name,
      [ATTR.railType]: type,
      [ATTR.railVerdict]: verdict,
      [ATTR.railMode]: mode,
      ...(version && { [ATTR.railVersion]: version }),
      ...slice.attributes,
    })

  /** Prometheus sees no increase in a series whose first sample is above zero. */
  function isNew(key: string): boolean {
    return !started.has(key) && started.size < MAX_RAILS && Boolean(started.add(key))
  }

  function startRail(rail: RailIdentity, slice: Slice): void {
    if (!isNew(toKey(rail, slice.key))) return
    for (const verdict of VERDICTS)
      if (verdict !== 'ask' || rail.type === 'tool_call') add(0, rail, verdict, slice)
  }

  function startRequests(operation: unknown, slice: Slice): void {
    if (!isNew(`${operation} ${slice.key}`)) return
    const labels = { [ATTR.operation]: operation as string, ...slice.attributes }
    for (const status of STATUSES) requests.add(0, { ...labels, [ATTR.status]: status })
    requests.add(0, { ...labels, [ATTR.status]: 'blocked', [ATTR.failed]: true })
  }

  return {
    startRail: (rail: RailIdentity, config: string | undefined) =>
      startRail(rail, toSlice({ config })),
    startRequests: (operation: string, config: string | undefined) =>
      startRequests(operation, toSlice({ config })),
    countVerdict(rail: RailIdentity, verdict: Verdict, scope: Sliced): void {
      const slice = toSlice(scope)
      startRail(rail, slice)
      add(1, rail, verdict, slice)
    },
    countRequest(labels: Attributes, hasFailed: boolean, scope: Sliced): void {
      const slice = toSlice(scope)
      if (slice.hasLabels) startRequests(labels[ATTR.operation], slice)
      requests.add(1, { ...labels, ...slice.attributes, ...(hasFailed && { [ATTR.failed]: true }) })
    },
    timeToFirstText: histogram(
      METRIC.timeToFirstText,
      "From a stream's start to the first text that may leave",
    ),
    requestDuration: histogram(METRIC.requestDuration, 'Duration of a request'),
    railDuration: histogram(METRIC.railDuration, 'Duration of one rail check'),
    railTokens: meter.createCounter(METRIC.railTokens, {
      description: 'Tokens of the model calls that a rail made',
      unit: '{token}',
    }),
    monitorSkips: meter.createCounter(METRIC.monitorSkips, {
      description: 'Checks that a monitor skipped, since too many were in flight',
      unit: '{check}',
    }),
    storeOperations: meter.createCounter(METRIC.storeOperations, {
      description: 'Reads of the store and writes to it, by their outcome',
      unit: '{operation}',
    }),
    queueDepth: meter.createUpDownCounter(METRIC.queueDepth, inRequests('Requests waiting')),
    queueActive: meter.createUpDownCounter(METRIC.queueActive, inRequests('Requests running')),
    queueRejections: meter.createCounter(
      METRIC.queueRejections,
      inRequests('Requests refused as busy'),
    ),
    ...createGenAiInstruments(meter),
  }
}

const declaredRails = new Map<string, (instruments: Instruments) => void>()
/** The configurations whose counts of requests wait for a meter. */
const unstarted = new Set<string | undefined>()

export function withConfig(config: string | undefined) {
  return config === undefined ? undefined : { [ATTR.config]: config }
}

function toKey({ name, type, mode, version }: RailIdentity, config: string | undefined): string {
  return `${type} ${mode === 'monitor'} ${name}\n${version}\n${config}`
}

/** Starts a rail's series at zero, now or as soon as there is a meter. */
export function declareRail({ name, type, mode, version }: RailIdentity, config?: string): void {
  const rail = { name, type, mode, version }
  const start = ({ startRail }: Instruments) => startRail(rail, config)
  if (declaredRails.size < MAX_RAILS) declaredRails.set(toKey(rail, config), start)
  measure(currentInstruments(), start)
}

/** The same for the counts of requests, for one meter. */
export function declareRequests(config?: string): void {
  if (unstarted.size < MAX_RAILS) unstarted.add(config)
  measure(currentInstruments(), startUnstarted)
}

function startUnstarted({ startRequests }: Instruments): void {
  for (const config of unstarted) {
    for (const operation of ['generate', 'stream', 'check']) startRequests(operation, config)
    if (config === undefined) startRequests('observe', config)
  }
  unstarted.clear()
}

let cache: { source: Meter | MeterProvider; instruments: Instruments | undefined } | undefined

/** The instruments of the current meter, or `undefined` while nobody collects metrics. */
export function currentInstruments(): Instruments | undefined {
  const { enabled, meter: own } = settings()
  if (!enabled) return undefined
  const source = own ?? metrics.getMeterProvider()
  if (cache?.source !== source) {
    cache = { source, instruments: undefined }
    try {
      const meter = own ?? metrics.getMeter(SCOPE_NAME, VERSION)
      if (meter !== createNoopMeter()) cache.instruments = createInstruments(meter)
      for (const start of [...declaredRails.values(), startUnstarted])
        measure(cache.instruments, start)
    } catch (error) {
      reportFault(error)
    }
  }
  return cache.instruments
}

/** Records to `instruments`, if there are any, and survives their faults. */
export function measure(
  instruments: Instruments | undefined,
  record: (instruments: Instruments) => void,
) {
  try {
    if (instruments) record(instruments)
  } catch (error) {
    reportFault(error)
  }
}
