/** The texts that `railtrace replay` judges again: those that traces hold, and those in files of cases. */
import { z } from 'zod'
import { RoundTrips } from '../../traces/round-trips.js'
import { listRows, listVerdicts } from '../../traces/rows.js'
import type { OtherReaders } from '../../traces/sources/files.js'
import { resembles } from '../../util/misspelt.js'
import { messageOf } from '../../util/terminal.js'
import { aKeyword, firstIssue } from '../../util/validate.js'
import { RAIL_TYPES, type RailType } from '../../verdict/outcome.js'
import { VERDICTS } from '../../verdict/status.js'
import type { Sources } from '../sources.js'
import { type CaseRecord, readCaseFile, readJson } from './case-files.js'

export interface Case {
  /** The request's texts for this rail. Empty if the one that decided was not captured, or any was cut. */
  readonly texts: readonly { text: string; toolName?: string | undefined }[]
  readonly type: RailType
  /** With none, every rail of the type runs. */
  readonly rail?: string | undefined
  readonly was?: string | undefined
  readonly expect?: string | undefined
  readonly config?: string | undefined
  readonly roundTripId?: string | undefined
  readonly line?: number
  readonly file?: string
}

const lineSchema = z.object({
  text: z.string().nullish(),
  type: aKeyword(RAIL_TYPES).nullish(),
  rail: z.string().trim().nullish(),
  verdict: aKeyword(VERDICTS).nullish(),
  expect: aKeyword(['allow', 'block', 'transform', 'ask']).nullish(),
  truncated: z.union([z.boolean(), z.stringbool()]).nullish(),
  roundTripId: z.string().nullish(),
  config: z.string().trim().nullish(),
  tool: z.string().trim().nullish(),
})

/** The other fields of `list`. */
const LISTED = ['time', 'mode', 'reason', 'version', 'conversationId', 'traceId']
const FIELDS = [...Object.keys(lineSchema.shape), ...LISTED]

/** A case may have fields of its own, such as a note. One that was meant as ours must not be ignored. */
function readFields({ fields }: CaseRecord) {
  const own = new Map<string, unknown>()
  const others = fields.filter(([name, value]) => {
    const field = FIELDS.find((each) => each.toLowerCase() === name.trim().toLowerCase())
    if (field && own.has(field)) throw new Error(`it has "${field}" twice`)
    return !field || !own.set(field, value)
  })
  for (const [name, value] of others) {
    const isVerdict =
      /^\s*(?:allow|block|transform|ask)/i.test(String(value)) && String(value).length < 14
    const meant = Object.keys(lineSchema.shape).find((field) =>
      field === 'expect' && (isVerdict || /^\s*expect/i.test(name))
        ? own.get(field) === undefined && value !== undefined
        : field !== 'tool' &&
          !own.has(field) &&
          name[0]?.toLowerCase() === field[0] &&
          resembles(name, field),
    )
    if (meant) throw new Error(`"${name}" is not read: name it "${meant}"`)
  }
  const { data, error } = lineSchema.safeParse(Object.fromEntries(own))
  if (error) throw new Error(firstIssue(error))
  if (typeof data.text !== 'string' && !data.verdict) throw new Error('it has no "text"')
  return data
}

/** `findRail` gives the configuration's own name and type for a rail that a line names. */
export async function readCases(
  sources: Sources,
  findRail: (name: string) => { name: string; type: RailType } | undefined,
): Promise<Case[]> {
  const cases: Case[] = []
  function add(file: string, read: () => CaseRecord[]): void {
    let line: number | undefined
    try {
      for (const record of read()) {
        line = record.line
        const { text, rail, truncated, ...data } = readFields(record)
        const found = rail ? findRail(rail) : undefined
        cases.push({
          texts:
            typeof text === 'string' && !truncated
              ? [{ text, toolName: data.tool ?? undefined }]
              : [],
          type: data.type ?? found?.type ?? 'input',
          rail: found?.name ?? rail ?? undefined,
          was: data.verdict ?? undefined,
          expect: data.expect ?? undefined,
          config: data.config ?? undefined,
          roundTripId: data.roundTripId ?? undefined,
          line,
          file,
        })
      }
    } catch (error) {
      throw new Error(`${file}: ${line ? `line ${line}: ` : ''}${messageOf(error)}`)
    }
  }
  const others: OtherReaders = {
    onFile: (file, bytes) => add(file, () => readCaseFile(bytes)),
    // Among traces there may be an application's own output, which is no case.
    onLine(file, text, line) {
      const isCase = /"(?:expect\w*|text|rail)"\s*:/i.test(text)
      if (isCase) add(file, () => readJson(text, line))
      return isCase
    },
  }

  const trips = new RoundTrips({
    ...sources.filter,
    by: 'config',
    hasDetails: false,
    keepsText: () => true,
  })
  await sources.readAll((span) => trips.add(span), others)
  for (const trip of trips) {
    for (const { ruling } of listVerdicts(trip.rows)) {
      const all = listRows(trip.rows, ruling).flatMap(({ texts = [] }) => texts)
      const texts = all.flatMap(({ text, toolName }) =>
        text === undefined ? [] : { text, toolName },
      )
      const isWhole =
        all.some(({ text, verdict }) => text !== undefined && verdict === ruling.verdict) &&
        !all.some(({ isCut }) => isCut)
      cases.push({
        texts: isWhole ? texts : [],
        type: ruling.type as RailType,
        rail: ruling.name,
        was: ruling.verdict,
        config: trip.group,
        roundTripId: trip.id,
      })
    }
  }
  return cases
}
