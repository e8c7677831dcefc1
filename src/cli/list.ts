import { once } from 'node:events'
import { existsSync, statSync } from 'node:fs'
import { parseArgs } from 'node:util'
import { ATTR } from '../telemetry/names.js'
import { type Format, formatListed, type Listed, listTrip } from '../traces/listing.js'
import { type Options, RoundTrips } from '../traces/round-trips.js'
import type { Ruling } from '../traces/rows.js'
import { followFile } from '../traces/sources/follow.js'
import { readLines } from '../traces/sources/lines.js'
import type { PlainSpan } from '../traces/span.js'
import type { Traffic } from '../traces/traffic.js'
import { warn } from '../util/terminal.js'
import { gravity, VERDICTS } from '../verdict/status.js'
import { SOURCE_FLAGS, Sources, WHERE_FLAG } from './sources.js'

const BATCH = 2000
/** With `--follow`: how long a round trip whose last span has not come may be quiet before it is printed. */
const QUIET_MS = 1500
const MAX_FOLLOWED = 5000

type Wanted = (ruling: Ruling) => boolean

export async function list(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({
    args,
    options: {
      ...SOURCE_FLAGS,
      ...WHERE_FLAG,
      rail: { type: 'string', multiple: true },
      verdict: { type: 'string', multiple: true },
      limit: { type: 'string' },
      follow: { type: 'boolean' },
      csv: { type: 'boolean' },
    },
    allowPositionals: true,
  })
  const { rail, follow, limit } = values
  const verdicts = (values.verdict ?? VERDICTS.slice(1)).flatMap((given) =>
    given
      .toLowerCase()
      .trim()
      .split(/\s*,\s*/),
  )
  if (values.json && values.csv) throw new Error('use --json or --csv, not both')
  if (verdicts.some((verdict) => gravity(verdict) < 0))
    throw new Error(`--verdict must be one of ${VERDICTS.join(', ')}`)
  if (limit !== undefined && !/^\d+$/.test(limit)) throw new Error('--limit must be a whole number')
  const format: Format = values.json ? 'json' : values.csv ? 'csv' : 'table'
  const sources = new Sources(values, positionals)
  const [file = '-', ...others] = sources.files
  if (follow && (file === '-' || /\.gz$/i.test(file) || others.length + sources.jaegers.length > 0))
    throw new Error('--follow needs one file that is being written')

  const isWanted: Wanted = ({ name, verdict }) =>
    verdicts.includes(verdict) && (rail?.includes(name) ?? true)
  const options = { hasDetails: true, keepsText: isWanted }
  const most = Number(limit ?? Number.POSITIVE_INFINITY)
  if (!follow) {
    let isFirst = true
    for await (const listed of listNewest(await sources.open(options), isWanted, most)) {
      await print(formatListed(listed, format, isFirst))
      isFirst = false
    }
    if (isFirst && format === 'table') warn(`no such verdicts in ${sources.describe()}`)
    else if (isFirst) await print(formatListed([], format, true))
    for (const warning of sources.warnings) warn(warning)
    return
  }

  const offset = existsSync(file) ? statSync(file).size : 0
  const past: Listed[] = []
  if (offset > 0)
    for await (const listed of listNewest(
      await sources.open(options),
      isWanted,
      most + MAX_FOLLOWED,
    ))
      past.push(...listed)
  await print(formatListed(past.slice(0, most).reverse(), format, true))
  for (const warning of sources.warnings) warn(warning)
  const follower = new Follower(
    { ...sources.filter, ...options },
    isWanted,
    past.slice(0, MAX_FOLLOWED),
  )
  const printNew = () => process.stdout.write(formatListed(follower.takeNew(), format, false))
  await readLines(followFile(file, offset, printNew), file, follower.add)
}

/** Reads the round trips in batches, so that only one batch is in memory. */
async function* listNewest(traffic: Traffic, isWanted: Wanted, limit: number) {
  const picked = await traffic.pick((trip) => listTrip(trip, isWanted).length > 0, 'newest', limit)
  for (let [at, left] = [0, limit]; at < picked.length && left > 0; at += BATCH) {
    const trips = await traffic.read(picked.slice(at, at + BATCH))
    const listed = trips.flatMap((trip) => listTrip(trip, isWanted)).slice(0, left)
    left -= listed.length
    yield listed
  }
}

async function print(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain')
}

/** Gathers the latest round trips as their spans come, and hands out each rail's verdict once. */
class Follower {
  readonly #options: Options
  readonly #isWanted: Wanted
  readonly #trips = new Map<unknown, { spans: RoundTrips; dueAt: number | undefined }>()
  readonly #printed: Set<string>

  constructor(options: Options, isWanted: Wanted, printed: readonly Listed[]) {
    this.#options = options
    this.#isWanted = isWanted
    this.#printed = new Set(printed.map(toKey))
  }

  readonly add = (span: PlainSpan): void => {
    const id = span.attributes[ATTR.roundTripId]
    const trip = this.#trips.get(id) ?? { spans: new RoundTrips(this.#options), dueAt: undefined }
    trip.spans.add(span)
    trip.dueAt = performance.now() + (ATTR.status in span.attributes ? 0 : QUIET_MS)
    this.#trips.set(id, trip)
  }

  takeNew(): Listed[] {
    const found: Listed[] = []
    for (const [id, trip] of this.#trips) {
      if (trip.dueAt !== undefined && trip.dueAt <= performance.now()) {
        trip.dueAt = undefined
        for (const each of trip.spans) found.push(...listTrip(each, this.#isWanted))
      }
      if (trip.dueAt === undefined && this.#trips.size > MAX_FOLLOWED) this.#trips.delete(id)
    }
    const fresh = found.filter(
      (listed) => !this.#printed.has(toKey(listed)) && this.#printed.add(toKey(listed)),
    )
    for (const key of this.#printed)
      if (this.#printed.size > 10 * MAX_FOLLOWED) this.#printed.delete(key)
    return fresh
  }
}

function toKey({ trip, ruling: { type, mode, verdict, name, tool } }: Listed): string {
  return `${type} ${mode} ${verdict} ${name}\n${tool}\n${trip.id}`
}
