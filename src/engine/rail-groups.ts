/** The rails of one type, with their defaults filled in and in the order in which they run. */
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
  /** Under which its answers are remembered. */
  readonly id: number
  readonly source: Rail
  /** Set on a second run of a rail, which checks only the texts that a rail of the user's has rewritten. */
  readonly isSecondRun?: boolean
  readonly check: Rail['check']
  /** The checks of a monitor that are under way. */
  readonly running: Pending
  readonly name: string
  readonly detection: Detection | undefined
  /** Whether it gets a tool call with tokens in it, and not their values. */
  readonly getsTokens: boolean
  readonly asks: boolean
  /** Whether it is known to send its text nowhere. */
  readonly isLocal: boolean
  readonly roles: readonly Role[] | undefined
  readonly scope: Rail['scope']
  readonly contextSize: number | undefined
  readonly version: string | undefined
  readonly capture: Rail['capture']
  readonly rewrites: boolean
  readonly mode: 'enforce' | 'monitor'
  readonly onError: 'block' | 'allow'
  readonly timeoutMs: number
}

export type RailGroups = ReturnType<typeof toRailGroups>

let railCount = 0

export function configureRails(type: RailType, sources: readonly Rail[] = []): ConfiguredRail[] {
  return sources.map((source): ConfiguredRail => {
    const {
      name,
      rewrites = false,
      mode = 'enforce',
      onError = 'block',
      timeoutMs = 30_000,
    } = source
    const { roles, scope, contextSize, version, capture, detection } = source
    // The engine opens the span, so a check from `traceRail` runs without its own.
    const check: Rail['check'] = (input) =>
      (findUntraced(source.check) ?? source.check).call(source, input)
    declareRail({ name, type, mode, version })
    warnOfMisspelt(source, railShape)
    const getsTokens = source.getsTokens ?? detection?.guardsData ?? false
    const policy = { scope, mode, onError, timeoutMs, contextSize, roles, version, capture }
    return {
      id: railCount++,
      source,
      check,
      running: new Pending(),
      name,
      detection,
      getsTokens,
      asks: source.asks === true,
      isLocal: source.asks === true || detection?.hide !== undefined,
      rewrites,
      ...policy,
    }
  })
}

export function toRailGroups(given: readonly ConfiguredRail[]) {
  const rails = given.filter(({ isSecondRun }) => !isSecondRun)
  const enforcing = rails.filter(({ mode }) => mode === 'enforce')
  const monitors = rails.filter(({ mode }) => mode === 'monitor')
  const rewriting = captureLast(rails.filter((rail) => rail.rewrites))
  const blockers = enforcing.filter((rail) => !rail.rewrites)
  const lastData = blockers.findLastIndex(({ detection }) => detection?.guardsData)
  const hiding = [...rewriting, ...blockers.slice(0, lastData + 1).filter(({ isLocal }) => isLocal)]
  const judging = [...monitors, ...blockers].filter((rail) => !hiding.includes(rail))
  const { local, remote } = splitHiding(hiding)
  const all = [...local, ...remote, ...judging]
  return {
    /** In the order in which they run. */
    all,
    /**
     * The rails that rewrite and the other data rails. `local` are those before the first that may call a service, and
     * `remote` is the rest.
     */
    local,
    remote,
    /** All other rails, with the monitors first. They get the text as the model will get it. */
    judging,
    dataRails: hiding.filter(({ mode, detection }) => mode === 'enforce' && detection?.guardsData),
    /** Whether any of them is no monitor. */
    enforces: enforcing.length > 0,
    /** Whether any such rail rewrites. */
    rewrites: enforcing.some((rail) => rail.rewrites),
    /** Whether any such rail may wait for something outside the process. */
    mayWait: enforcing.some((rail) => !rail.detection?.hide),
  }
}

/** The rails before the first that may call a service, and the rest. */
export function splitAtService(rails: readonly ConfiguredRail[]) {
  const at = rails.findIndex(({ isLocal }) => !isLocal)
  return at === -1 ? ([rails, []] as const) : ([rails.slice(0, at), rails.slice(at)] as const)
}

/**
 * Moves the rails that find secrets before the first rail that may call a service. They run again on a text that such a
 * rail rewrites.
 */
function splitHiding(rails: readonly ConfiguredRail[]) {
  const [local, rest] = splitAtService(rails)
  const isMoved = ({ mode, detection }: ConfiguredRail) =>
    mode === 'enforce' && detection?.findsSecrets
  return {
    local: [...local, ...rest.filter(isMoved)],
    remote: rest.map((rail) =>
      isMoved(rail) ? { ...rail, id: railCount++, isSecondRun: true } : rail,
    ),
  }
}

/** Whether it is a built-in detector that calls none of the user's code. */
export function isBuiltIn({ source, detection }: ConfiguredRail): boolean {
  return detection?.hide !== undefined && source.check === detection.check
}

/** Whether two entries are one rail, or two built-in rails with the same options. A name alone says nothing. */
export function isSameRail(one: ConfiguredRail, other: ConfiguredRail): boolean {
  const policy = ['name', 'mode', 'scope', 'onError'] as const
  return (
    policy.every((key) => one[key] === other[key]) &&
    (one.source === other.source ||
      (isBuiltIn(one) && isBuiltIn(other) && one.detection?.digest === other.detection?.digest))
  )
}

/** A rail that captures text is moved after the rails that mask, if that changes no verdict. */
function captureLast(rails: ConfiguredRail[]): ConfiguredRail[] {
  const isFree = rails.every(({ detection, mode }) => detection || mode === 'monitor')
  const waits = ({ capture, mode }: ConfiguredRail) => capture && (isFree || mode === 'monitor')
  return [...rails.filter((rail) => !waits(rail)), ...rails.filter(waits)]
}
