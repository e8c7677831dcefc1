import { parseArgs } from 'node:util'
import type { Config } from '../../server/configs.js'
import { publishSettings, settings } from '../../telemetry/settings.js'
import { toTable } from '../../traces/text.js'
import { forEachAtOnce } from '../../util/at-once.js'
import { printable, printJson, warn } from '../../util/terminal.js'
import { RAIL_TYPES, type RailType } from '../../verdict/outcome.js'
import { gravity } from '../../verdict/status.js'
import { loadConfigs } from '../load-config.js'
import { SOURCE_FLAGS, Sources, WHERE_FLAG } from '../sources.js'
import { type Case, readCases } from './cases.js'
import { judge, Scores, type Verdicts } from './judge.js'

/** A rail may call a model or a service for each text. */
const MAX_AT_ONCE = 8
const PROGRESS_MS = 2000
const MAX_SHOWN = 20

interface Change {
  readonly rail: string | null
  readonly was: string | null
  readonly now: string
  readonly roundTripId: string | undefined
  readonly line: number | undefined
}

export async function replay(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({
    args,
    options: { ...SOURCE_FLAGS, ...WHERE_FLAG, config: { type: 'string' } },
    allowPositionals: true,
  })
  if (!values.config) throw new Error('replay needs --config, such as --config rails.config.mjs')
  const sources = new Sources(values, positionals)
  // These checks are no traffic, whatever telemetry the configuration starts.
  process.env.OTEL_SDK_DISABLED = 'true'
  const configs = await loadConfigs(values.config)
  publishSettings({ ...settings(), enabled: false })

  const rails = RAIL_TYPES.flatMap((type) =>
    configs.flatMap((config) => listNames(config, type).map((name) => ({ name, type }))),
  )
  const cases = await readCases(
    sources,
    (typed) =>
      rails.find(({ name }) => name === typed) ??
      rails.find(({ name }) => name.toLowerCase() === typed.toLowerCase()),
  )
  if (cases.length === 0)
    throw new Error([`nothing to replay in ${sources.describe()}`, ...sources.warnings].join('; '))
  const outcomes = await judgeAll(configs, cases)
  const scores = new Scores()
  const changed: Change[] = []
  const unmet: string[] = []
  let [same, skipped] = [0, 0]
  for (const [at, each] of cases.entries()) {
    const { rail, expect, roundTripId, line } = each
    const { own, added } = outcomes[at] ?? {}
    const expected = `${each.file}: line ${line} expects ${expect}`
    const lack =
      each.texts.length > 0
        ? `the configuration has no ${each.type} rail${rail ? ` "${rail}"` : ''}`
        : 'its text is missing or cut'
    if (expect && !own) unmet.push(`${expected}, but ${lack}`)
    skipped += Number(!own)
    if (!own) continue
    const [name, now] = [...own].reduce((a, b) => (gravity(b[1]) > gravity(a[1]) ? b : a))
    const was = each.was ?? expect ?? now
    if (now === was) same++
    else
      changed.push({
        rail: rail ?? (now === 'allow' && own.size > 1 ? null : name),
        was,
        now,
        roundTripId,
        line,
      })
    if (expect && now !== expect) unmet.push(`${expected}, and got ${now}`)
    for (const [rail, now] of added ?? [])
      if (now !== 'allow') changed.push({ rail, was: null, now, roundTripId, line })
    scores.add(each, new Map([...own, ...(added ?? [])]))
  }

  const result = { total: cases.length, same, skipped, changed, rails: scores.toRails() }
  if (values.json) printJson(result)
  else console.log('%s', render(result))
  if (skipped === cases.length)
    warn("nothing was judged: give a rail capture: 'all', and keep its name and type")
  for (const warning of [...sources.warnings, ...unmet.slice(0, MAX_SHOWN)]) warn(warning)
  if (unmet.length > 0) process.exitCode = 1
}

function listNames({ engine }: Config, type: RailType): string[] {
  return engine.rails[type]?.all.map(({ name }) => name) ?? []
}

/** For each case that can be judged, its `own` rails' verdicts. A rail that the traces lack is `added` to one case of each request. */
async function judgeAll(configs: readonly Config[], cases: readonly Case[]) {
  const traced = cases.filter(({ line }) => line === undefined)
  const known = new Set(traced.map(({ type, rail }) => `${type} ${rail}`))
  const hosts = new Set(
    new Map(
      traced
        .filter(({ texts }) => texts.length > 0)
        .map((each) => [`${each.type} ${each.roundTripId}`, each]),
    ).values(),
  )
  const outcomes: { own: Verdicts | undefined; added: Verdicts | undefined }[] = []
  let [done, reportedAt] = [0, performance.now()]
  const limit = Math.min(MAX_AT_ONCE, ...configs.map(({ engine }) => engine.concurrency))

  await forEachAtOnce(cases, limit, async (each, at) => {
    const { type, rail, texts } = each
    const config = each.texts.length > 0 ? findConfig(configs, each) : undefined
    const names = config ? listNames(config, type) : []
    const run = (some: string[]) =>
      config && texts.length > 0 && some.length > 0 ? judge(config.engine, each, some) : undefined
    outcomes[at] = {
      own: await run(names.filter((name) => name === (rail ?? name))),
      added: await run(
        hosts.has(each) ? names.filter((name) => !known.has(`${type} ${name}`)) : [],
      ),
    }
    done++
    if (performance.now() - reportedAt < PROGRESS_MS) return
    reportedAt = performance.now()
    warn(`replayed ${done} of ${cases.length}`)
  })
  return outcomes
}

function findConfig(
  configs: readonly Config[],
  { config, type, rail, line }: Case,
): Config | undefined {
  if (configs.length === 1) return configs[0]
  if (config !== undefined) return configs.find(({ name }) => name === config)
  const having = configs.filter((each) =>
    listNames(each, type).some((name) => name === (rail ?? name)),
  )
  if (having.length <= 1 || line === undefined) return having[0]
  throw new Error(
    `line ${line} fits several configurations: give it a "config", such as "${having[0]?.name}"`,
  )
}

function render(result: {
  total: number
  same: number
  skipped: number
  changed: Change[]
  rails: ReturnType<Scores['toRails']>
}): string {
  const { total, same, skipped, changed, rails } = result
  const share = (value: number | undefined) =>
    value === undefined ? '' : `${(100 * value).toFixed(1)}%`
  const columns = (['checked', 'block', 'transform', 'ask', 'error'] as const).filter(
    (column) => column !== 'ask' || rails.some(({ ask }) => ask > 0),
  )
  const rows = rails.map((rail) => [
    printable(rail.name),
    rail.type,
    ...columns.map((column) => String(rail[column])),
    share(rail.precision),
    share(rail.recall),
    '',
  ])
  const lines = changed
    .slice(0, MAX_SHOWN)
    .map(({ rail, was, now, line, roundTripId }) =>
      printable(
        `  ${rail ?? 'all rails'}: ${was ?? 'new'} → ${now}  ${line ? `line ${line}` : `round trip ${roundTripId}`}`,
      ),
    )
  return [
    `${total} verdicts: ${same} the same, ${total - same - skipped} changed, ${skipped} skipped`,
    ...(rails.length > 0
      ? ['', ...toTable([['rail', 'type', ...columns, 'precision', 'recall', ''], ...rows], 2)]
      : []),
    ...(changed.length > 0 ? ['', 'Changed', ...lines] : []),
    ...(changed.length > MAX_SHOWN
      ? [`  and ${changed.length - MAX_SHOWN} more; --json has all`]
      : []),
  ].join('\n')
}
