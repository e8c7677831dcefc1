/** Runs a configuration's rails on cases, and counts what comes out. */

import { type Engine, withRails } from '../../engine/engine.js'
import { check } from '../../methods/check.js'
import { toLoneMessage } from '../../methods/check-texts.js'
import { gravity } from '../../verdict/status.js'
import type { Case } from './cases.js'

/** Each rail's gravest verdict on a case, by its name. */
export type Verdicts = Map<string, string>

/** Every rail runs as a monitor, so that no block hides the next one's verdict. Among several, masks still apply. */
export async function judge(
  engine: Engine,
  { type, texts }: Case,
  names: readonly string[],
): Promise<Verdicts> {
  // Nobody is asked about a call that will not run.
  const selected = withRails({ ...engine, onAsk: undefined }, [type], (rails) =>
    rails
      .filter(({ name }) => names.includes(name))
      .map((rail) => ({
        ...rail,
        roles: ['user'],
        onError: 'allow',
        mode: rail.rewrites ? rail.mode : 'monitor',
      })),
  )
  const verdicts: Verdicts = new Map()
  for (const { text, toolName } of texts) {
    const { checks } = await check(selected, {
      messages: [toLoneMessage(type, text, toolName)],
      types: [type],
      log: true,
    })
    for (const { rail, verdict } of checks)
      if (gravity(verdict) > gravity(verdicts.get(rail))) verdicts.set(rail, verdict)
  }
  // No rail runs on an empty reply.
  for (const name of names) if (!verdicts.has(name)) verdicts.set(name, 'allow')
  return verdicts
}

interface RailScore {
  readonly name: string
  readonly type: string
  checked: number
  block: number
  transform: number
  ask: number
  error: number
}

/** A text is flagged if it is blocked, rewritten or asked about. */
export class Scores {
  readonly #rails = new Map<
    string,
    { score: RailScore; flagged: number; expected: number; both: number }
  >()

  add({ type, expect }: Case, verdicts: Verdicts): void {
    for (const [name, verdict] of verdicts) {
      const key = `${type} ${name}`
      const score = { name, type, checked: 0, block: 0, transform: 0, ask: 0, error: 0 }
      const rail = this.#rails.get(key) ?? { score, flagged: 0, expected: 0, both: 0 }
      this.#rails.set(key, rail)
      rail.score.checked++
      if (verdict !== 'allow') rail.score[verdict as 'block' | 'transform' | 'ask' | 'error']++
      if (expect === undefined) continue
      const [isFlagged, isExpected] = [
        verdict !== 'allow' && verdict !== 'error',
        expect !== 'allow',
      ]
      rail.flagged += Number(isFlagged)
      rail.expected += Number(isExpected)
      rail.both += Number(isFlagged && isExpected)
    }
  }

  toRails(): (RailScore & { precision?: number; recall?: number })[] {
    return [...this.#rails.values()].map(({ score, flagged, expected, both }) => ({
      ...score,
      ...(flagged > 0 && { precision: both / flagged }),
      ...(expected > 0 && { recall: both / expected }),
    }))
  }
}
