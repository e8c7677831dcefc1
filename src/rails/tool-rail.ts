import { z } from 'zod'
import { loadJsonRepair } from '#libraries'
import { identifiesNobody } from '../detectors/ip.js'
import { type Target, toHost } from '../detectors/targets.js'
import { readDetails } from '../engine/checks/details.js'
import { policyShape } from '../engine/options.js'
import type { Rail, RailInput, RailPolicy } from '../engine/types.js'
import { type Json, parseJson } from '../util/json.js'
import { escapeRegExp } from '../util/text.js'
import { aName, validate } from '../util/validate.js'
import { Fault } from '../verdict/fault.js'
import { allow, ask, block, quotingNothing, type RailOutcome } from '../verdict/outcome.js'
import { listTargets } from './tools/arguments.js'
import { type Argument, readCall } from './tools/call.js'
import { Origins, type ReadTrust, toFinder, toReadable } from './tools/origins.js'
import { askAbout } from './tools/question.js'
import { deriveVersion, toVersion } from './version.js'

/** The options of `toolRail`. In every list, `*` stands for any text, and letter case does not matter. */
export interface ToolRailOptions extends RailPolicy {
  /** Default `tools`. */
  name?: string | undefined
  /** With this, a call of any other tool is blocked. */
  allow?: readonly string[] | undefined
  /** A call of one of these is blocked. */
  deny?: readonly string[] | undefined
  /** By tool: the arguments that say to whom or to what. Each has to be vouched for as a whole. */
  targets?: Readonly<Record<string, readonly string[]>> | undefined
  /** The tools that always ask once the model has read untrusted text. */
  risky?: readonly string[] | undefined
  /** The tools whose results no outsider writes, or one key of their JSON, as in `list_events.guests`. */
  trusted?: readonly string[] | undefined
  /** The values that need no vouching, such as `*@example.com`. */
  known?: readonly string[] | undefined
}

/** A question is about no more targets than this. */
const MAX_OPEN = 20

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

  /** The calls of one reply share their `messages`. */
  const histories = new WeakMap<object, Origins>()

  function decide({ type, text, toolCall, messages, hasHiddenHistory }: RailInput): RailOutcome {
    if (type !== 'tool_call') throw new Fault('RailOutcomeError', 'toolRail belongs under toolCall')
    const tool = toolCall?.function.name.trim() ?? ''
    if (isDenied(tool) || !isAllowed(tool)) return block('this tool is not allowed')
    const json = parseArguments(text)
    if (json === undefined) return ask('the arguments are not JSON, so their targets are not known')

    const { tokens, vouching } = readDetails(text)
    const reveal = (said: string) => tokens?.restoreInProse(said) ?? said
    const before = messages.at(-1)?.role === 'assistant' ? -1 : undefined
    const origins =
      histories.get(messages) ??
      new Origins(vouching?.asRead ?? messages.slice(0, before), readTrust, reveal)
    histories.set(messages, origins)
    if (!origins.hasUntrusted && !hasHiddenHistory) return allow()

    let definition: string | undefined
    const vouched = new Map<string, boolean>()
    function isVouched(target: Target): boolean {
      const key = `${target.kind} ${target.value}`
      const result =
        vouched.get(key) ??
        (isLoopback(target) ||
          isKnown(target) ||
          origins.isVouchedFor(target) ||
          vouching?.has(tool, target) ||
          toFinder(target)((definition ??= toReadable(reveal(vouching?.define(tool) ?? '')))))
      vouched.set(key, result)
      return result
    }
    const isNamed = (name: string) => named.some(([isTool, isOwn]) => isTool(tool) && isOwn(name))
    const open: [Argument, Target][] = []
    for (const { argument, readings, host, opened, mention } of listTargets(
      readCall(tool, json),
      isNamed,
    )) {
      if ((host && isKnown(host)) || readings.some((reading) => reading.every(isVouched))) continue
      const target = readings[0]?.find((each) => !isVouched(each)) as Target
      if (opened && isPublicHost(target) && origins.isListed(opened, target)) continue
      const isHarmless = (word: string) =>
        origins.isField(word) || !(hasHiddenHistory || origins.findSource(target))
      if (mention && isHarmless(mention)) continue
      if (open.push([argument, target]) >= MAX_OPEN) break
    }
    const [first] = open
    if (first) return askAbout(tool, open, origins.findSource(first[1]), isRisky(tool))
    return isRisky(tool)
      ? ask('this tool is risky, and the model has read untrusted text')
      : allow()
  }
  return {
    ...rail,
    version: toVersion(rail, deriveVersion([allowed, deny, targets, risky, trusted, known])),
    asks: true,
    check: (input) => quotingNothing(decide(input)),
  }
}

/** A call that the token limit has cut is judged as a client would repair it. */
function parseArguments(text: string): Json {
  try {
    return parseJson(text.trim() || '{}') ?? JSON.parse(loadJsonRepair().jsonrepair(text))
  } catch {
    return undefined
  }
}

function isLoopback({ kind, value }: Target): boolean {
  return (
    kind === 'host' && /^(?:127(?:\.\d+){3}|0\.0\.0\.0|\[::1\]|(?:.*\.)?localhost)$/.test(value)
  )
}

function isPublicHost({ kind, value }: Target): boolean {
  const isPrivate = /\.(?:local|localdomain|internal|intranet|corp|home|lan|private|arpa)$/.test(
    value,
  )
  return kind === 'host' && value.includes('.') && !isPrivate && !identifiesNobody(value)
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
  const isNumber = toMatcher(entries.map((entry) => entry.replace(/[ ()-]/g, '')))
  const hosts = entries
    .map((entry) => entry.replace(/^https?:\/\/|\/$/gi, ''))
    .filter((entry) => !/[@/]/.test(entry))
  const isHost = toMatcher(
    hosts.map((host) => (host.includes('*') ? host : (toHost(host) ?? host))),
  )
  return ({ kind, value }) => {
    if (kind === 'host') return isHost(value) || isHost(`www.${value}`)
    if (kind === 'iban') return isNumber(value)
    if (kind === 'phone') return isNumber(value) || isNumber(value.replace('+', ''))
    return kind === 'email' || /[@,;]/.test(value) ? isAddress(value) : isValue(value)
  }
}
