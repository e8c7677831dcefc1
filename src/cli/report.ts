import { writeFile } from 'node:fs/promises'
import { parseArgs } from 'node:util'
import { buildOverview } from '../traces/report.js'
import { MAX_LISTED as MAX_ON_PAGE, renderPage } from '../traces/report-page.js'
import { MAX_LISTED, renderReport } from '../traces/report-text.js'
import { hasColour, printable, printJson, warn } from '../util/terminal.js'
import { SOURCE_FLAGS, Sources, toSliceKey, WHERE_FLAG } from './sources.js'

export async function report(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({
    args,
    options: {
      ...SOURCE_FLAGS,
      ...WHERE_FLAG,
      by: { type: 'string', multiple: true },
      require: { type: 'string', multiple: true },
      compare: { type: 'boolean' },
      html: { type: 'string' },
    },
    allowPositionals: true,
  })
  const { json, html } = values
  if (json && html !== undefined) throw new Error('use --json or --html, not both')
  const sources = new Sources(values, positionals)
  if (html !== undefined && sources.reads(html))
    throw new Error(`--html would overwrite ${html}, which holds the traces`)
  const [by, other] = [...new Set(values.by?.map(toSliceKey))]
  if (other !== undefined)
    throw new Error(`--by takes one key: use --by ${by} --where ${other}=VALUE`)
  const require = values.require?.map((rail) => rail.trim())
  const traffic = await sources.open({
    by,
    hasDetails: html !== undefined,
    keepsModels: require !== undefined,
  })

  const overview = await buildOverview(traffic, sources.warnings, {
    limit: json ? Number.POSITIVE_INFINITY : html === undefined ? MAX_LISTED : MAX_ON_PAGE,
    by,
    require,
    compared: sources.compared,
  })
  if (json) printJson(overview.report)
  else if (html !== undefined) {
    await writeFile(
      html,
      await renderPage(overview, traffic, { covers: sources.describe(), toLink: sources.toLink }),
    )
    console.log('%s', `Wrote ${printable(html)}`)
  } else if (overview.report.roundTrips.total === 0)
    console.log('%s', `No round trips in ${printable(sources.describe())}`)
  else console.log('%s', renderReport(overview, hasColour(process.stdout)).trimEnd())
  for (const warning of overview.report.warnings) warn(warning)
  if (overview.report.required?.some(({ missed }) => missed.total > 0)) process.exitCode = 1
}
