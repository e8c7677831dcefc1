/** The texts that `railtrace replay` judges again: those that traces hold, and lines of JSON. */
import { z } from 'zod'
import { RoundTrips } from '../../traces/round-trips.js'
import { listVerdicts } from '../../traces/rows.js'
import { isRecord, parseJson } from '../../util/json.js'
import { aKeyword, firstIssue } from '../../util/validate.js'
import { RAIL_TYPES, type RailType } from '../../verdict/outcome.js'
import { VERDICTS } from '../../verdict/status.js'
import type { Sources } from '../sources.js'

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
}

const lineSchema = z.object({
  text: z.string().nullish(),
  type: aKeyword(RAIL_TYPES).nullish(),
  rail: z.string().nullish(),
  verdict: aKeyword(VERDICTS).nullish(),
  expect: aKeyword(['allow', 'block', 'transform']).nullish(),
  truncated: z.boolean().nullish(),
  roundTripId: z.string().nullish(),
  config: z.string().nullish(),
})

/** `findType` gives the type of a rail, for a line that names only the rail. */
export async function readCases(
  sources: Sources,
  findType: (rail: string) => RailType | undefined,
): Promise<Case[]> {
  const cases: Case[] = []
  function readLine(json: string, line: number): boolean {
    const value = parseJson(json)
    if (!isRecord(value) || !('text' in value || 'rail' in value || 'expect' in value)) return false
    const { data, error } = lineSchema.safeParse(value)
    if (error) throw new Error(`line ${line}: ${firstIssue(error)}`)
    const { text, rail, truncated } = data
    cases.push({
      texts: typeof text === 'string' && !truncated ? [{ text }] : [],
      type: data.type ?? (rail ? findType(rail) : undefined) ?? 'input',
      rail: rail ?? undefined,
      was: data.verdict ?? undefined,
      expect: data.expect ?? undefined,
      config: data.config ?? undefined,
      roundTripId: data.roundTripId ?? undefined,
      line,
    })
    return true
  }

  const trips = new RoundTrips({
    ...sources.filter,
    by: 'config',
    hasDetails: false,
    keepsText: () => true,
  })
  await sources.readAll((span) => trips.add(span), readLine)
  for (const trip of trips) {
    for (const { ruling, texts: all = [] } of listVerdicts(trip.rows)) {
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
