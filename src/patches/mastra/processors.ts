/** Mastra's processors as checks: its guardrails always, and any other when it trips. */
import { context } from '@opentelemetry/api'
import { enterRail } from '../../context/scope.js'
import { type CheckEnding, fromOutcome } from '../../telemetry/check.js'
import { reportFault } from '../../telemetry/errors.js'
import { observe } from '../../telemetry/observe.js'
import { fromError } from '../../telemetry/trace-rail.js'
import { peek } from '../../util/peek.js'
import { asLabel } from '../../verdict/hosted.js'
import { allow, block, type RailType, transform } from '../../verdict/outcome.js'
import { type Inner, listenForInner } from '../nested-check.js'
import type { Untyped } from '../patch.js'
import { type AgentRun, RUN } from './agent-run.js'

const GUARDRAILS = new Set([
  'moderation',
  'pii-detector',
  'prompt-injection-detector',
  'regex-filter',
  'system-prompt-scrubber',
  'language-detector',
])

/** How the reason of a guardrail's tripwire begins when it fails closed. */
const FAILURE = /^[\w ]{1,40} failed(?::| because)/

const HOOKS = new Map<PropertyKey, RailType>([
  ['processInput', 'input'],
  ['processInputStep', 'input'],
  ['processToolResult', 'tool_result'],
  ['processOutputStream', 'output'],
  ['processOutputStep', 'output'],
  ['processOutputResult', 'output'],
])

/** A stand-in for the run's workflow. The processor stays as it is, and is `this` in its own methods. */
export function watchProcessor(processor: Untyped, run: AgentRun): Untyped {
  const name = peek(processor, 'id')
  const hasHooks = [...HOOKS.keys()].some((hook) => peek(processor, hook))
  // Mastra keeps a list of the processors that have state signals, and may compare them.
  if (typeof name !== 'string' || !hasHooks || peek(processor, 'computeStateSignal'))
    return processor
  /** What a stream's processor was given, and has not passed on yet. */
  let held = ''

  /** A guardrail may hold text back for a later part, so a stream is compared as a whole. */
  function hasChanged(args: Untyped, before: string, result: Untyped): boolean {
    if (!('part' in args)) {
      const messages = result?.messages ?? result
      return Array.isArray(messages) && readContents(messages) !== before
    }
    const [given, returned] = [args.part, result].map((part) =>
      part?.type === 'text-delta' ? part.payload.text : '',
    )
    const same = (held + given).startsWith(returned)
    held = same ? (held + given).slice(returned.length) : ''
    return !same
  }

  function watch(hook: (args: Untyped) => unknown, type: RailType, args: Untyped): unknown {
    // The regex filter is called in both directions, whichever its `phase` names.
    const isGuardrail =
      GUARDRAILS.has(name as string) &&
      peek(processor, 'phase') !== (type === 'input' ? 'output' : 'input')
    const check = { name: name as string, type, startTime: performance.now() }
    const thread = args.messages?.[0]?.threadId
    const before = isGuardrail && !('part' in args) ? readContents(args.messages) : ''
    function report(read: () => CheckEnding): void {
      try {
        run.enter(thread)
        run.add(check, read())
      } catch (error) {
        reportFault(error)
      }
    }
    // A guardrail catches the failure of its own agent, and then lets the text through or trips.
    const inner: Inner = {}
    const ctx = isGuardrail
      ? listenForInner(enterRail(run.enter(thread), check.name).setValue(RUN, run), inner)
      : context.active()
    return observe(ctx, () => hook.call(processor, args), {
      onValue(result) {
        if (!isGuardrail) return
        report(() => {
          const outcome = hasChanged(args, before, result) ? transform('') : allow()
          return inner.ending ?? fromOutcome(outcome)
        })
      },
      onError(error: Untyped) {
        if (isTripWire(error) && isGuardrail && FAILURE.test(error.message))
          report(() => ({ ...(inner.ending ?? fromError(error)), stop: true }))
        else if (isTripWire(error))
          report(() => fromOutcome(toBlock(error.options), !error.options?.retry))
        // Mastra logs an error in a stream's processor, and goes on.
        else if (isGuardrail) report(() => fromError(error, !('part' in args)))
      },
    })
  }

  return new Proxy(processor, {
    get(_, key) {
      const value = processor[key]
      const type = HOOKS.get(key)
      if (typeof value !== 'function' || key === 'constructor') return value
      return type ? (args: Untyped) => watch(value, type, args) : value.bind(processor)
    },
    set: (_, key, value) => Reflect.set(processor, key, value),
  })
}

function isTripWire(error: unknown): boolean {
  return error instanceof Error && [error.name, error.constructor.name].includes('TripWire')
}

/** A tripwire's reason often quotes the text, so only the names of the regex filter's rules are kept. */
function toBlock(options: Untyped) {
  const matches: Untyped[] = Array.isArray(options?.metadata?.matches)
    ? options.metadata.matches
    : []
  return block({ metadata: { rules: [...new Set(matches.map((match) => asLabel(match?.rule)))] } })
}

function readContents(messages: Untyped[] = []): string {
  const parts = messages.flatMap(({ content }) => content?.parts ?? [])
  return parts.map((part) => part.text ?? '').join('\n')
}
