/** The rails of one type, with their defaults filled in and in the order in which they run. */
import type { HoldBack } from '../content/cuts.js'
import type { Role } from '../content/message-texts.js'
import { declareRail } from '../telemetry/metrics.js'
import { findUntraced } from '../telemetry/trace-rail.js'
import { warnOfMisspelt } from '../util/misspelt.js'
import { Pending } from '../util/pending.js'
import type { RailType } from '../verdict/outcome.js'
import { railShape } from './options.js'
import type { Detection, Rail } from './types.js'

/** A rail with its defaults filled in. */
export interface ConfiguredRail {
  readonly check: Rail['check']
  /** The checks of a monitor that are under way. */
  readonly running: Pending
  readonly name: string
  readonly detection: Detection | undefined
  readonly roles: readonly Role[]
  readonly contextSize: number | undefined
  readonly version: string | undefined
  readonly capture: Rail['capture']
  readonly rewrites: boolean
  readonly scope: 'turn' | 'history'
  readonly mode: 'enforce' | 'monitor'
  readonly onError: 'block' | 'allow'
  readonly timeoutMs: number
}

/** The rails of one type. */
export interface RailGroups {
  /** In the order in which they run: those that rewrite, the other monitors, and the rest. */
  readonly all: readonly ConfiguredRail[]
  readonly nonRewriting: readonly ConfiguredRail[]
  /** Whether any of them is no monitor. */
  readonly enforces: boolean
  /** Whether any such rail rewrites. */
  readonly rewrites: boolean
  /** Whether any such rail's masks are restored. */
  readonly restores: boolean
}

export function groupRails(type: RailType, sources: readonly Rail[] = []): RailGroups {
  const rails = sources.map((source): ConfiguredRail => {
    const {
      name,
      rewrites = false,
      mode = 'enforce',
      onError = 'block',
      timeoutMs = 30_000,
      roles = ['user'],
      contextSize,
      version,
      capture,
      detection,
    } = source
    // Clients resend old turns as they were typed, so a masking rail has to see them again.
    const scope = source.scope ?? (rewrites ? 'history' : 'turn')
    // The engine opens the span, so a check from `traceRail` runs without its own.
    const check: Rail['check'] = (input) =>
      (findUntraced(source.check) ?? source.check).call(source, input)
    declareRail({ name, type, mode })
    warnOfMisspelt(source, railShape)
    // A reply has had its values restored, and comes back with them in the next request.
    const read = detection?.restores ? [...roles, 'assistant' as const] : roles
    const policy = { scope, mode, onError, timeoutMs, contextSize, roles: read, version, capture }
    return { check, running: new Pending(), name, detection, rewrites, ...policy }
  })
  return toRailGroups(rails)
}

export function toRailGroups(rails: readonly ConfiguredRail[]): RailGroups {
  const enforcing = rails.filter(({ mode }) => mode === 'enforce')
  const monitors = rails.filter(({ mode }) => mode === 'monitor')
  const nonRewriting = [...monitors, ...enforcing].filter((rail) => !rail.rewrites)
  return {
    all: [...captureLast(rails.filter((rail) => rail.rewrites)), ...nonRewriting],
    nonRewriting,
    restores: enforcing.some((rail) => rail.detection?.restores),
    enforces: enforcing.length > 0,
    rewrites: enforcing.some((rail) => rail.rewrites),
  }
}

/** A rail that captures text goes after the masks that follow it, where that changes no verdict. */
function captureLast(rails: ConfiguredRail[]): ConfiguredRail[] {
  const isFree = rails.every(({ detection, mode }) => detection || mode === 'monitor')
  const waits = ({ capture, mode }: ConfiguredRail) => capture && (isFree || mode === 'monitor')
  return [...rails.filter((rail) => !waits(rail)), ...rails.filter(waits)]
}

/** What a stream holds back: the most that any of its rails needs. Monitors count only if they are alone. */
export function findHoldBack({ all, enforces }: RailGroups, contextSize: number): HoldBack {
  const rails = all.filter(({ mode }) => mode === 'enforce' || !enforces)
  return {
    contextSize: Math.max(0, ...rails.map((rail) => rail.contextSize ?? contextSize)),
    findOpen: (text) =>
      Math.min(
        text.length,
        ...rails.map(({ detection }) => detection?.findOpen?.(text) ?? text.length),
      ),
  }
}
