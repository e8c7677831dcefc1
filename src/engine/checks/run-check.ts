/** One run of one rail on one text. */
import { type Context, context } from '@opentelemetry/api'
import type { JsonState } from '../../content/json-text.js'
import { assertUsableRewrite } from '../../content/targets.js'
import { type CheckEnding, fromOutcome } from '../../telemetry/check.js'
import { onAbort } from '../../util/abort.js'
import { Fault, noOutcome } from '../../verdict/fault.js'
import { FAILED_OUTCOME, isOutcome } from '../../verdict/outcome.js'
import type { RailCallRecord } from '../../verdict/record.js'
import { toReturnValue } from '../../verdict/result.js'
import type { ConfiguredRail } from '../options.js'
import type { RailInput } from '../types.js'

/** A rail's input, with what only the built-in rails read. */
export interface CheckInput extends RailInput {
  /** While a log is kept: where a rail that calls a model notes the call. */
  record?: Partial<RailCallRecord> | undefined
  /** In a stream: where a reader of JSON stands at the start of `text`, or `null` if it is no JSON. */
  json?: JsonState | null
}

/** Runs `rail` in `ctx`, within its time, and adds `signal` to its `input`. `stop` says whether its policy would stop the request. */
export async function runCheck(
  rail: ConfiguredRail,
  input: Omit<CheckInput, 'signal'>,
  ctx: Context,
  signal: AbortSignal | undefined,
): Promise<CheckEnding> {
  const enforced = rail.mode === 'enforce'
  const own = new AbortController()
  let timer: NodeJS.Timeout | undefined
  let unfollow: (() => void) | undefined
  try {
    let outcome: unknown = context.with(ctx, rail.check, undefined, withSignal(input, own))
    if (!isOutcome(outcome)) {
      const pending = outcome
      outcome = await new Promise((resolve, reject) => {
        const stop = (reason: unknown) => {
          reject(reason)
          own.abort(reason)
        }
        const { timeoutMs } = rail
        const expire = () => stop(new Fault('RailTimeoutError', `timed out after ${timeoutMs} ms`))
        if (Number.isFinite(timeoutMs)) timer = setTimeout(expire, timeoutMs)
        if (!enforced) timer?.unref()
        unfollow = onAbort(signal, stop)
        Promise.resolve(pending).then(resolve, reject)
      })
    }
    if (!isOutcome(outcome)) throw noOutcome()
    if (outcome.decision === 'transform') {
      if (!rail.rewrites)
        throw new Fault('RailOutcomeError', 'returned transform() without rewrites: true')
      if (outcome.text !== input.text) assertUsableRewrite(input.type, outcome.text as string)
    }
    return fromOutcome(outcome, enforced)
  } catch (error) {
    if (signal?.aborted) return { verdict: 'cancelled', error, stop: false }
    return { verdict: 'error', error, stop: enforced && rail.onError === 'block' }
  } finally {
    clearTimeout(timer)
    unfollow?.()
  }
}

/** Node makes a controller's signal when it is first read. That costs as much as a span, and most rails never do. */
function withSignal(input: Omit<CheckInput, 'signal'>, controller: AbortController): CheckInput {
  const full = input as CheckInput & { [CONTROLLER]: AbortController }
  full[CONTROLLER] = controller
  return Object.defineProperty(full, 'signal', SIGNAL)
}

const CONTROLLER = Symbol('railtrace.controller')
const SIGNAL = {
  enumerable: true,
  get(this: { [CONTROLLER]: AbortController }) {
    return this[CONTROLLER].signal
  },
}

/** What the log says of a check's ending. */
export function toRecord(
  ending: CheckEnding,
): Pick<RailCallRecord, 'isSafe' | 'returnValue' | 'error'> {
  const isSafe = ending.verdict !== 'block' && ending.verdict !== 'error'
  if ('outcome' in ending) return { isSafe, returnValue: toReturnValue(ending.outcome) }
  const { error } = ending
  return isSafe ? { isSafe, error } : { isSafe, error, returnValue: toReturnValue(FAILED_OUTCOME) }
}
