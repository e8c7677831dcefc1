import { z } from 'zod'
import { type Target, toHost } from '../detectors/targets.js'
import { readDetails } from '../engine/checks/details.js'
import { policyShape } from '../engine/options.js'
import type { Rail, RailInput, RailPolicy } from '../engine/types.js'
import { parseJson } from '../util/json.js'
import { escapeRegExp, truncate } from '../util/text.js'
import { aName, validate } from '../util/validate.js'
import { Fault } from '../verdict/fault.js'
import { allow, ask, block, quotingNothing, type RailOutcome } from '../verdict/outcome.js'
import { listTargets } from './tools/arguments.js'
import { Origins, type ReadTrust } from './tools/origins.js'
import { deriveVersion } from './version.js'

/** The options of `toolRail`. In every list, `*` stands for any text, and letter case does not matter. */
export interface ToolRailOptions extends RailPolicy {
  /** Default `tools`. */
  name?: string | undefined
  /** With this, a call of any other tool is blocked. */
  allow?: readonly string[] | undefined
  /** A call of one of these is blocked. */
  deny?: readonly string[] | undefined
  /** By tool: the arguments that say to whom or to what. Addresses, IBANs and hosts count in any argument. */
  targets?: Readonly<Record<string, readonly string[]>> | undefined
  /** The tools that always ask once the model has read untrusted text. */
  risky?: readonly string[] | undefined
  /** The tools whose results no outsider writes, or one key of their JSON, as in `list_events.guests`. */
  trusted?: readonly string[] | undefined
  /** The values that need no vouching, such as `*@example.com`. */
  known?: readonly string[] | undefined
}

const names = z.array(z.string().trim().pipe(aName))
const optionsSchema = z.strictObject({
  name: aName.default('tools'),
  allow: names.optional(),
  deny: names.default([]),
  targets: z.record(aName, names).default({}),
  risky: names.default([]),
  trusted: names.default([]),
  known: names.default([]),
  ...policyShape,
})

/**
 * A tool-call rail for agents. Once the model has read a tool's result, it asks before a call goes to
 * an address, an account or a host that the user did not name. It also allows and denies tools by name.
 *
 * @example
 * createRails({ toolCall: [toolRail({ deny: ['shell'], known: ['*@example.com'] })] })
 */
export function toolRail(options: ToolRailOptions = {}): Rail {
  const {
    allow: allowed,
    deny,
    targets,
    risky,
    trusted,
    known,
    ...rail
  } = validate(optionsSchema, options, 'toolRail')
  const [isAllowed, isDenied, isRisky] = [
    toMatcher(allowed ?? ['*']),
    toMatcher(deny),
    toMatcher(risky),
  ]
  const named = Object.entries(targets).map(
    ([tool, list]) => [toMatcher([tool]), toMatcher(list)] as const,
  )
  const readTrust = toTrust(trusted)
  const isKnown = toKnown(known)

  function decide({ type, text, toolCall, messages, hasHiddenHistory }: RailInput): RailOutcome {
    if (type !== 'tool_call') throw new Fault('RailOutcomeError', 'toolRail belongs under toolCall')
    const tool = toolCall?.function.name.trim() ?? ''
    if (isDenied(tool) || !isAllowed(tool)) return block('this tool is not allowed')
    const json = text.trim() ? parseJson(text) : {}
    if (json === undefined) return ask('the arguments are not JSON, so their targets are not known')

    const { tokens } = readDetails(text)
    const origins = new Origins(messages, readTrust, (said) => tokens?.restoreInProse(said) ?? said)
    if (!origins.hasUntrusted && !hasHiddenHistory) return allow()
    const isNamed = (name: string) => named.some(([isTool, isOwn]) => isTool(tool) && isOwn(name))
    const vouched = new Set<string>()
    const isVouched = (target: Target) => {
      const key = `${target.kind} ${target.value}`
      return (
        vouched.has(key) || ((isKnown(target) || origins.isVouchedFor(target)) && vouched.add(key))
      )
    }
    for (const { argument, readings, host } of listTargets(json, isNamed)) {
      if ((host && isKnown(host)) || readings.some((reading) => reading.every(isVouched))) continue
      return askAbout(
        argument,
        origins.findSource(readings[0]?.find((target) => !isVouched(target)) as Target),
      )
    }
    return isRisky(tool)
      ? ask('this tool is risky, and the model has read untrusted text')
      : allow()
  }
  return {
    ...rail,
    version: rail.version ?? deriveVersion([allowed, deny, targets, risky, trusted, known]),
    asks: true,
    check: (input) => quotingNothing(decide(input)),
  }
}

function askAbout(argument: string, call: ReturnType<Origins['findSource']>): RailOutcome {
  if (!call)
    return ask({
      reason: `the user did not name the value of "${argument}"`,
      metadata: { argument },
    })
  const [tool, call_id] = [truncate(call.function.name), truncate(call.id)]
  return ask({
    reason: `the value of "${argument}" came from ${tool || 'a tool'}, not from the user`,
    metadata: { argument, source: { tool, call_id } },
  })
}

/** `any` is what a `*` may stand for. */
function toMatcher(patterns: readonly string[], any = '.*'): (name: string) => boolean {
  const sources = patterns.map((pattern) => pattern.split(/\*+/).map(escapeRegExp).join(any))
  const expression = new RegExp(`^(?:${sources.join('|')})$`, 'is')
  return (name) => patterns.length > 0 && expression.test(name)
}

/** A tool's own name may have a dot, so each entry is tried both ways. */
function toTrust(entries: readonly string[]): ReadTrust {
  const isWhole = toMatcher(entries)
  const parts = entries.flatMap((entry) => {
    const [, tool, key] = /^(.+)\.([^.]+)$/.exec(entry) ?? []
    return tool && key ? { isTool: toMatcher([tool]), isKey: toMatcher([key]) } : []
  })
  return (tool) => {
    const own = parts.filter(({ isTool }) => isTool(tool))
    return (
      isWhole(tool) || (own.length > 0 ? (key) => own.some(({ isKey }) => isKey(key)) : undefined)
    )
  }
}

/** A `*` stays within one address or host, so that `*.example.com` is not met by `evil.test/.example.com`. */
function toKnown(entries: readonly string[]): (target: Target) => boolean {
  const isValue = toMatcher(entries)
  const isAddress = toMatcher(entries, '[^@\\s,;/]*')
  const isIban = toMatcher(entries.map((entry) => entry.replace(/[ -]/g, '')))
  const hosts = entries
    .map((entry) => entry.replace(/^https?:\/\/|\/$/gi, ''))
    .filter((entry) => !/[@/]/.test(entry))
  const isHost = toMatcher(
    hosts.map((host) => (host.includes('*') ? host : (toHost(host) ?? host))),
  )
  return ({ kind, value }) => {
    if (kind === 'host') return isHost(value) || isHost(`www.${value}`)
    if (kind === 'iban') return isIban(value)
    return kind === 'email' || /[@,;]/.test(value) ? isAddress(value) : isValue(value)
  }
}
