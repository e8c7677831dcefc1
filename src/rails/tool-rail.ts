import { z } from 'zod'
import { loadJsonRepair } from '#libraries'
import type { Target } from '../detectors/targets.js'
import { readDetails } from '../engine/checks/details.js'
import { policyShape } from '../engine/options.js'
import type { Rail, RailInput, RailPolicy } from '../engine/types.js'
import { type Json, parseJson } from '../util/json.js'
import { aName, validate } from '../util/validate.js'
import { Fault } from '../verdict/fault.js'
import { allow, ask, block, quotingNothing, type RailOutcome } from '../verdict/outcome.js'
import { readCall } from './tools/call.js'
import { flowSchema, toFlowTest } from './tools/flows.js'
import { toKnown, toMatcher, toTrust } from './tools/lists.js'
import { Origins, toFinder, toReadable } from './tools/origins.js'
import { askAbout, describeFlows } from './tools/question.js'
import { listValues, type Value } from './tools/values.js'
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
  /** The only ways in which a result's values may reach an argument, as `railtrace policy` prints them. */
  flows?: readonly string[] | undefined
}

/** Each value costs a search of the conversation, so a call with more is asked about. */
const MAX_VALUES = 200

const names = z.array(z.string().trim().pipe(aName))
const optionsSchema = z.strictObject({
  name: aName.default('tools'),
  allow: names.optional(),
  deny: names.default([]),
  targets: z.record(aName, names).default({}),
  risky: names.default([]),
  trusted: names.default([]),
  known: names.default([]),
  flows: z.array(flowSchema).optional(),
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
    flows,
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
  const isListedFlow = flows && toFlowTest(flows)

  function decide({ type, text, toolCall, messages, hasHiddenHistory }: RailInput): RailOutcome {
    if (type !== 'tool_call') throw new Fault('RailOutcomeError', 'toolRail belongs under toolCall')
    const tool = toolCall?.function.name.trim() ?? ''
    if (isDenied(tool) || !isAllowed(tool)) return block('this tool is not allowed')
    const json = parseArguments(text)
    if (json === undefined) return ask('the arguments are not JSON, so their targets are not known')

    const { tokens, vouching } = readDetails(text)
    const reveal = (said: string) => tokens?.restoreInProse(said) ?? said
    const before = messages.at(-1)?.role === 'assistant' ? -1 : undefined
    const read = vouching?.readings.get(readTrust)
    const origins =
      read?.messages === messages
        ? (read.origins as Origins)
        : new Origins(vouching?.asRead ?? messages.slice(0, before), readTrust, reveal)
    vouching?.readings.set(readTrust, { messages, origins })
    if (!origins.hasUntrusted && !hasHiddenHistory) return allow()

    let definition: string | undefined
    const vouched = new Map<string, boolean>()
    function isVouched(target: Target): boolean {
      const key = `${target.kind} ${target.value}`
      const result =
        vouched.get(key) ??
        (isKnown(target) ||
          origins.isVouchedFor(target) ||
          vouching?.has(tool, target) ||
          toFinder(target)((definition ??= toReadable(reveal(vouching?.define(tool) ?? '')))))
      vouched.set(key, result)
      return result
    }
    const isNamed = (name: string) => named.some(([isTool, isOwn]) => isTool(tool) && isOwn(name))
    const judging = { tool, origins, hasHiddenHistory, isNamed, isKnown, isVouched }
    const values: Value[] = []
    for (const value of listValues(readCall(tool, json), judging))
      if (values.push(value) > MAX_VALUES) break
    const open = values.filter(({ role, flows }) =>
      isListedFlow ? flows.length > 0 && !flows.some(isListedFlow) : role === 'target',
    )
    const metadata = describeFlows(values, open)
    const [first] = open
    if (first) {
      const source = origins.findSource(first.target)
      return askAbout({
        tool,
        open,
        source,
        metadata,
        isRisky: isRisky(tool),
        hasFlows: Boolean(flows),
      })
    }
    if (values.length > MAX_VALUES && (flows || values.at(-1)?.role !== 'plain'))
      return ask({ reason: `the call has more than ${MAX_VALUES} values to trace`, metadata })
    if (isRisky(tool))
      return ask({ reason: 'this tool is risky, and the model has read untrusted text', metadata })
    return allow(metadata && { metadata })
  }
  return {
    ...rail,
    version: toVersion(
      rail,
      deriveVersion([allowed, deny, targets, risky, trusted, known, ...(flows ? [flows] : [])]),
    ),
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
