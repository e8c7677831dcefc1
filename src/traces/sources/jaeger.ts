/** Reads Jaeger 1.31 and 2 through `/api/v3`. */
import { unescape as unescapePercent } from 'node:querystring'
import { ATTR } from '../../telemetry/names.js'
import { messageOf } from '../../util/terminal.js'
import { type OnSpan, readSpans } from './otlp-json.js'

const PAGE = 500
/** For a millisecond that alone fills a page, and cannot be split. */
const LARGEST_PAGE = 32_000
const TIMEOUT_MS = 60_000

export interface Search {
  readonly since: number
  readonly until: number
  readonly service: string
  readonly attribute?: readonly [key: string, value: string] | undefined
}

export class Jaeger {
  /** Its address, with no credentials. */
  readonly url: string
  readonly warnings: string[] = []
  /** The IDs of the traces that it has given. */
  readonly traces = new Set<string>()
  readonly #headers = new Headers()
  /** Jaeger 1 answers 400 to a filter in JSON, which Jaeger 2 needs. */
  #takesJson = true
  /** Before 2.19, Jaeger 2 ignores a query's filters and returns every trace. */
  #ignoresFilters = false
  /** The services whose traces have all been read, because the filters were ignored. */
  readonly #readWhole = new Set<string>()

  /** `headers` is a list as in `OTEL_EXPORTER_OTLP_HEADERS`. */
  constructor(address: string, headers = '') {
    if (!URL.canParse(address)) throw new Error('--from is no valid URL')
    const { origin, pathname, username, password } = new URL(address)
    this.url = origin + pathname.replace(/(?:\/search|\/api\/v3)?\/*$/, '')
    if (username)
      this.#headers.set(
        'authorization',
        `Basic ${Buffer.from(unescapePercent(`${username}:${password}`)).toString('base64')}`,
      )
    try {
      for (const pair of headers.split(',').filter((text) => text.trim())) {
        const [, name = '', value = ''] = /^([^=]*)=(.*)$/s.exec(pair) ?? []
        this.#headers.set(name.trim(), unescapePercent(value))
      }
    } catch {
      throw new Error(
        'RAILTRACE_JAEGER_HEADERS must be a list such as authorization=Bearer abc,x-tenant=shop',
      )
    }
  }

  async listServices(): Promise<string[]> {
    const { status, documents } = await this.#get('services')
    if (status !== 200 || documents.length !== 1) throw this.#fault(status)
    // Jaeger traces its own queries, so reading that service would add to it.
    return (documents[0].services ?? []).filter(
      (name: string) => !/^jaeger(?:-query|-all-in-one)?$/.test(name),
    )
  }

  /** An unknown trace is a 404 in Jaeger 2. In Jaeger 1 it is a 500, as a failure of its storage is too. */
  async readTrace(id: string, onSpan: OnSpan): Promise<void> {
    const { status, text, documents } = await this.#get(`traces/${encodeURIComponent(id)}`)
    if (status === 200) this.#read(documents, onSpan)
    else if (status !== 404 && !/trace not found/i.test(text)) throw this.#fault(status)
  }

  /**
   * Reports every span of every matching trace, some more than once. There is no paging, so a full page
   * splits the range. A short one may still be cut, since some stores limit the spans that they read,
   * newest first. So the search goes on into the older part, until a page has no trace but those `seen`.
   */
  async search(search: Search, onSpan: OnSpan, limit = PAGE, seen?: Set<string>): Promise<void> {
    const { since, until, service, attribute } = search
    if (attribute && this.#ignoresFilters) {
      if (this.#readWhole.has(service)) return
      this.#readWhole.add(service)
      return this.search({ since, until, service }, onSpan)
    }
    const [matching, ours] = [new Set<string>(), new Set<string>()]
    // Of each trace, the latest start within the range.
    const starts = new Map<string, number>()
    let spans = 0
    this.#read(await this.#findTraces(search, limit), (span) => {
      const isWithin = span.start >= since && span.start <= until
      starts.set(span.traceId, Math.max(starts.get(span.traceId) ?? 0, isWithin ? span.start : 0))
      spans += Number(isWithin)
      if (ATTR.roundTripId in span.attributes) ours.add(span.traceId)
      if (attribute && String(span.attributes[attribute[0]]) === attribute[1])
        matching.add(span.traceId)
      onSpan(span)
    })
    if (attribute && this.#takesJson && [...ours].some((id) => !matching.has(id))) {
      this.#ignoresFilters = true
      this.warnings.push(
        'this Jaeger ignores filters, so all traces of the period were read. Narrow that with --since',
      )
      return this.search(search, onSpan)
    }
    const times = [...starts.values()].filter(Boolean).sort((a, b) => a - b)
    const isFull = starts.size >= limit

    if (isFull && until - since > 1) {
      // Traffic comes in bursts, so the middle of the page is a better cut than that of the range.
      const middle = Math.ceil(times[times.length >> 1] ?? (since + until) / 2)
      const cut = Math.max(since + 1, Math.min(until - 1, middle))
      await this.search({ ...search, until: cut }, onSpan)
      await this.search({ ...search, since: cut }, onSpan)
    } else if (!isFull && [...starts.keys()].some((id) => !seen?.has(id))) {
      if (seen && search.attribute)
        this.warnings.push("Jaeger's store cuts its searches short, so traces may be missing")
      const older = { ...search, until: Math.min(until, Math.floor(times[0] ?? until) + 1) }
      await this.search(older, onSpan, limit, new Set(starts.keys()))
    } else if (isFull || spans >= limit) {
      if (limit < LARGEST_PAGE) await this.search(search, onSpan, 4 * limit, new Set(starts.keys()))
      else
        this.warnings.push(
          `Jaeger gave only ${starts.size} of the traces of ${service} at ${new Date(until).toISOString()}`,
        )
    }
  }

  async #findTraces(search: Search, limit: number): Promise<object[]> {
    const { since, until, service, attribute } = search
    const query = new URLSearchParams({
      'query.service_name': service,
      'query.start_time_min': new Date(since).toISOString(),
      'query.start_time_max': new Date(until).toISOString(),
      'query.num_traces': String(limit),
    })
    const asJson = attribute && this.#takesJson
    if (asJson) query.set('query.attributes', JSON.stringify(Object.fromEntries([attribute])))
    else if (attribute) query.set(`query.attributes[${attribute[0]}]`, attribute[1])
    const { status, documents } = await this.#get(`traces?${query}`)
    if (status === 400 && asJson) {
      this.#takesJson = false
      return this.#findTraces(search, limit)
    }
    if (status !== 200 && status !== 404) throw this.#fault(status)
    return documents
  }

  #read(documents: { error?: unknown; result?: object }[], onSpan: OnSpan): void {
    const onOwn: OnSpan = (span) => {
      this.traces.add(span.traceId)
      onSpan(span)
    }
    for (const document of documents) {
      if (document.error)
        this.warnings.push('Jaeger broke off an answer with an error, so traces are missing')
      else if (Object.keys(document.result ?? document).length > 0) readSpans(document, onOwn)
    }
  }

  async #get(path: string) {
    const init = {
      headers: this.#headers,
      redirect: 'manual',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    } as const
    const [{ status }, text] = await fetch(`${this.url}/api/v3/${path}`, init)
      .then(async (response) => [response, await response.text()] as const)
      .catch((error) => {
        throw new Error(`cannot reach Jaeger at ${this.url}: ${messageOf(error.cause ?? error)}`)
      })
    try {
      // Jaeger 1 answers with one document for each trace.
      const lines = status === 200 ? text.split(/\n(?=\{)/).filter((line) => line.trim()) : []
      return { status, text, documents: lines.map((line) => JSON.parse(line)) }
    } catch {
      throw new Error(`${this.url} did not answer as Jaeger's /api/v3 does`)
    }
  }

  #fault(status: number): Error {
    const advice = status === 401 || status === 403 ? ': set RAILTRACE_JAEGER_HEADERS' : ''
    const what = status >= 500 ? 'failed: it answered' : 'answered'
    return new Error(`Jaeger's /api/v3 at ${this.url} ${what} ${status}${advice}`)
  }
}
