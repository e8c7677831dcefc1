/** A ClickHouse server, through its HTTP interface. */
import { unescape as unescapePercent } from 'node:querystring'
import type { ClickHouseClient, ClickHouseError } from '@clickhouse/client'
import { messageOf } from '../../../util/terminal.js'
import type { Sql } from './sql.js'

/** A query over a month of traffic may take many minutes. */
const TIMEOUT_MS = 3_600_000

export class ClickHouse {
  /** For messages. It has no credentials. */
  readonly name: string
  readonly #options: { url: string; database: string; username: string; password: string }
  #client: ClickHouseClient | undefined

  constructor(address: string, env: NodeJS.ProcessEnv) {
    const url = URL.canParse(address) ? new URL(address) : undefined
    // An unescaped character in a password can move the rest of it into the path. Messages show the path, so refuse
    // such a URL.
    if (!url?.hostname || url.search || url.hash || !/^\/?[^/@]*\/?$/.test(url.pathname))
      throw new Error(
        '--from must be clickhouse://HOST:PORT/DATABASE. Give the credentials as CLICKHOUSE_USER and CLICKHOUSE_PASSWORD',
      )
    const [scheme, port] = url.protocol === 'clickhouses:' ? ['https', 8443] : ['http', 8123]
    const host = `${url.hostname}:${url.port || port}`
    const database = unescapePercent(url.pathname.replaceAll('/', '')) || 'default'
    this.name = `ClickHouse at ${host}/${database}`
    this.#options = {
      url: `${scheme}://${host}`,
      database,
      username: unescapePercent(url.username) || env.CLICKHOUSE_USER || 'default',
      password: unescapePercent(url.password) || env.CLICKHOUSE_PASSWORD || '',
    }
  }

  /** Whole numbers of 64 bits come as text or as numbers, by the server's version, so a query has to cast them. */
  async *stream<Row>(query: Sql): AsyncGenerator<Row[]> {
    const { createClient, ClickHouseLogLevel } = await import('@clickhouse/client')
    const query_params = {}
    try {
      this.#client ??= createClient({
        ...this.#options,
        application: 'railtrace',
        request_timeout: TIMEOUT_MS,
        use_multipart_params_auto: true,
        log: { level: ClickHouseLogLevel.OFF },
      })
      const result = await this.#client.query({
        query: query.write(query_params),
        query_params,
        format: 'JSONEachRow',
      })
      for await (const rows of result.stream()) yield rows.map((row) => row.json<Row>())
    } catch (error) {
      throw new Error(this.#describe(error))
    }
  }

  async query<Row>(query: Sql): Promise<Row[]> {
    const all: Row[][] = []
    for await (const rows of this.stream<Row>(query)) all.push(rows)
    return all.flat()
  }

  #describe(error: unknown): string {
    const { type, code } = error as Partial<ClickHouseError>
    if (type === 'AUTHENTICATION_FAILED' || type === 'REQUIRED_PASSWORD')
      return `${this.name} refused the user or the password: set CLICKHOUSE_USER and CLICKHOUSE_PASSWORD`
    if (type === 'UNKNOWN_DATABASE') return `${this.name} has no such database`
    if (type === 'UNKNOWN_TABLE' || type === 'UNKNOWN_IDENTIFIER')
      return `${this.name} lacks a table or a column of railtrace's: run collector/clickhouse.sql there`
    if (type === 'ACCESS_DENIED')
      return `${this.name} does not let this user read otel_traces and railtrace_round_trips`
    // A host with two addresses fails with an error that has only a code.
    const cause = (error as Error).message ? messageOf(error) : code
    return `cannot ${type || !code ? 'read' : 'reach'} ${this.name}: ${cause}`
  }
}
