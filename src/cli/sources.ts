/** The flags that say where traces are read, and over what time. */
import { fstatSync, statSync } from 'node:fs'
import { GatheredTraffic } from '../traces/gathered-traffic.js'
import { type Options, type RoundTrip, RoundTrips } from '../traces/round-trips.js'
import type { Condition } from '../traces/slices.js'
import { ClickHouse } from '../traces/sources/clickhouse/connection.js'
import { readPeriod } from '../traces/sources/clickhouse/spans.js'
import { CountedTraffic } from '../traces/sources/clickhouse/traffic.js'
import { describeFile, type OtherReaders, readFile } from '../traces/sources/files.js'
import { Jaeger, type Search } from '../traces/sources/jaeger.js'
import type { OnSpan } from '../traces/sources/otlp-json.js'
import { formatTime } from '../traces/text.js'
import type { Traffic } from '../traces/traffic.js'

export const SOURCE_FLAGS = {
  from: { type: 'string', multiple: true },
  since: { type: 'string' },
  until: { type: 'string' },
  service: { type: 'string' },
  json: { type: 'boolean' },
} as const

export const WHERE_FLAG = { where: { type: 'string', multiple: true } } as const

const UNITS: Record<string, number> = {
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
}
const ISO_DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i

interface Flags {
  from?: string[] | undefined
  since?: string | undefined
  until?: string | undefined
  service?: string | undefined
  where?: string[] | undefined
  /** Also reads the equally long period before `since`. */
  compare?: boolean | undefined
  /** Set if the command looks up one ID. ClickHouse has an index for that, and needs no period. */
  isLookup?: boolean
}

export class Sources {
  /** For `RoundTrips`. A file is read whole unless a flag says otherwise. */
  readonly filter: {
    since: number | undefined
    until: number | undefined
    where: Condition[]
  }
  /** With `--compare`: the start of the earlier period, and the start and end of the current one. */
  readonly compared: [number, number, number] | undefined
  readonly jaegers: Jaeger[]
  readonly clickHouse: ClickHouse | undefined
  readonly files: string[]
  readonly #range: { since: number; until: number }
  readonly #warnings: string[] = []

  /** `more` are further files, as a shell makes them of `--from *.jsonl`. */
  constructor(flags: Flags, more: string[]) {
    const { from = [], since, until, service, where = [], compare } = flags
    const given = [...from, ...more]
    const all =
      given.length > 0
        ? given
        : [process.env.RAILTRACE_TRACES_FILE?.trim() || 'http://localhost:16686']
    const isUrl = (source: string) => /^\s*https?:\/\//i.test(source)
    const database = all.find((source) => /^\s*clickhouses?:/i.test(source))
    if (database && all.length > 1) throw new Error('ClickHouse must be the only source')
    this.clickHouse =
      database === undefined ? undefined : new ClickHouse(database.trim(), process.env)
    this.jaegers = all
      .filter(isUrl)
      .map((url) => new Jaeger(url.trim(), process.env.RAILTRACE_JAEGER_HEADERS))
    this.files = [...new Set(all.filter((source) => !isUrl(source) && source !== database))]
    const conditions = [...where, ...(service === undefined ? [] : [`service=${service}`])].map(
      parseCondition,
    )
    this.filter = {
      since: parseTime('since', since),
      until: parseTime('until', until),
      where: conditions,
    }
    const end = this.filter.until ?? Date.now()
    this.#range = { since: this.filter.since ?? end - (UNITS.d as number), until: end }
    if (this.filter.since !== undefined && this.filter.since > end)
      throw new Error(`--since is later than ${until ? '--until' : 'now'}`)
    if (this.clickHouse && !flags.isLookup) Object.assign(this.filter, this.#range)
    if (!compare) return
    if (since === undefined && this.files.length > 0)
      throw new Error('--compare needs --since, such as --since 24h')
    const boundary = this.#range.since
    this.filter.until = end
    this.filter.since = this.#range.since = Math.max(0, 2 * boundary - end)
    this.compared = [this.#range.since, boundary, end]
  }

  get warnings(): string[] {
    return [...new Set([...this.#warnings, ...this.jaegers.flatMap(({ warnings }) => warnings)])]
  }

  async readFiles(onSpan: OnSpan, others?: OtherReaders): Promise<void> {
    for (const file of this.files) this.#warnings.push(...(await readFile(file, onSpan, others)))
  }

  /** Searches every service of each Jaeger, once for each of `attributes`. A round trip may cross services, so none can be left out. */
  async searchJaeger(attributes: Search['attribute'][], onSpan: OnSpan): Promise<void> {
    for (const jaeger of attributes.length > 0 ? this.jaegers : []) {
      const services = await jaeger.listServices()
      for (const service of services)
        for (const attribute of attributes)
          await jaeger.search({ ...this.#range, service, attribute }, onSpan)
    }
  }

  async readAll(onSpan: OnSpan, others?: OtherReaders): Promise<void> {
    await this.readFiles(onSpan, others)
    await this.searchJaeger([undefined], onSpan)
    if (this.clickHouse) await readPeriod(this.clickHouse, this.#range, onSpan)
  }

  async open(given: Options): Promise<Traffic> {
    const options = { ...this.filter, ...given }
    const current = this.compared?.[1] ?? 0
    if (this.clickHouse)
      return CountedTraffic.open(
        this.clickHouse,
        { ...options, ...this.#range, current },
        this.#warnings,
      )
    const trips = new RoundTrips(options)
    await this.readAll((span) => trips.add(span))
    return new GatheredTraffic(trips, current)
  }

  readonly toLink = ({ traceId = '' }: Pick<RoundTrip, 'traceId'>): string | undefined => {
    const jaeger = this.jaegers.find(({ traces }) => traces.has(traceId))
    return jaeger && `${jaeger.url}/trace/${encodeURIComponent(traceId)}`
  }

  /** Whether `path` is one of the files, however it is spelt or linked. */
  reads(path: string): boolean {
    const target = statSync(path, { throwIfNoEntry: false })
    const sources = this.files.map((file) =>
      file === '-' ? fstatSync(0) : statSync(file, { throwIfNoEntry: false }),
    )
    return (
      target?.isFile() === true &&
      sources.some((source) => source?.ino === target.ino && source.dev === target.dev)
    )
  }

  /** Such as `traces.jsonl, at any time`. */
  describe(): string {
    const { since, until } = this.jaegers.length > 0 ? this.#range : this.filter
    const time = [
      since !== undefined && `from ${formatTime(this.compared?.[1] ?? since)}`,
      until !== undefined && `to ${formatTime(until)}`,
    ]
    const places = [
      ...this.files.map(describeFile),
      ...this.jaegers.map(({ url }) => `Jaeger at ${url}`),
      ...(this.clickHouse ? [this.clickHouse.name] : []),
    ]
    const where = this.filter.where.map(([key, value]) => `, where ${key}=${value}`).join('')
    return `${places.join(', ')}${where}, ${time.filter(Boolean).join(' ') || 'at any time'}`
  }
}

function parseCondition(given: string): Condition {
  const [, key, value] = /^\s*([^=]*[^=\s])\s*=(.*)$/s.exec(given) ?? []
  if (key === undefined) throw new Error('--where must be KEY=VALUE, such as --where tenant=acme')
  return [toSliceKey(key), (value as string).trim()]
}

/** railtrace's own keys are taken in any letter case. */
export function toSliceKey(given: string): string {
  return /^\s*(?:model|service|config|user|version)\s*$/i.test(given)
    ? given.trim().toLowerCase()
    : given.trim()
}

/** An age, or an ISO date. A date with no zone is in UTC, as the times that are printed. */
function parseTime(flag: string, given: string | undefined): number | undefined {
  if (given === undefined) return undefined
  const [, count, unit = ''] = /^(\d+(?:\.\d+)?) *([smhdw])$/i.exec(given.trim()) ?? []
  if (count)
    return Math.max(
      0,
      Math.round(Date.now() - Number(count) * (UNITS[unit.toLowerCase()] as number)),
    )
  const [, day = '', clock = '00:00', zone = 'Z'] = ISO_DATE.exec(given.trim()) ?? []
  const time = Date.parse(`${day}T${clock}${zone}`.toUpperCase())
  // `Date` takes 30 February for 2 March.
  if (day && Number.isFinite(time) && new Date(day).toISOString().startsWith(day)) return time
  throw new Error(
    `--${flag} must be an age such as 90m, 24h or 7d, or a date such as 2026-12-24 or 2026-12-24T18:00Z`,
  )
}
