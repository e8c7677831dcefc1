/** One run of one rail on one text. */
import { type Context, context } from '@opentelemetry/api'
import { type CheckEnding, fromOutcome } from '../../telemetry/check.js'
import { onAbort, withSignal } from '../../util/abort.js'
import { parseJson } from '../../util/json.js'
import { Fault, noOutcome } from '../../verdict/fault.js'
import { FAILED_OUTCOME, isOutcome, type RailOutcome } from '../../verdict/outcome.js'
import type { RailCallRecord } from '../../verdict/record.js'
import { toReturnValue } from '../../verdict/result.js'
import type { ConfiguredRail } from '../rail-groups.js'
import type { RailInput } from '../types.js'

/** Runs `rail` in `ctx`, within its time, and adds `signal` to its `input`. `stop` in the ending says whether its policy would stop the request. */
export function runCheck(
  rail: ConfiguredRail,
  input: Omit<RailInput, 'signal'>,
  ctx: Context,
  request: AbortSignal | undefined,
  onEnd: (ending: CheckEnding) => void,
): CheckEnding | Promise<CheckEnding> {
  const enforced = rail.mode === 'enforce'
  const own = new AbortController()
  const fail = (error: unknown): CheckEnding =>
    request?.aborted
      ? { verdict: 'cancelled', error, stop: false }
      : { verdict: 'error', error, stop: enforced && rail.onError === 'block' }
  function read(outcome: unknown): CheckEnding {
    try {
      assertUsable(outcome, rail, input)
      return fromOutcome(outcome, enforced)
    } catch (error) {
      return fail(error)
    }
  }

  let returned: unknown
  let known: CheckEnding | undefined
  try {
    returned = context.with(ctx, rail.check, undefined, withSignal(input, own))
    if (isOutcome(returned)) known = read(returned)
  } catch (error) {
    known = fail(error)
  }
  if (known) {
    onEnd(known)
    return known
  }
  return new Promise((resolve) => {
    let unfollow: (() => void) | undefined
    function end(ending: CheckEnding) {
      if (known) return
      known = ending
      clearTimeout(timer)
      unfollow?.()
      onEnd(ending)
      resolve(ending)
    }
    function giveUp(reason: unknown) {
      end(fail(reason))
      own.abort(reason)
    }
    const expire = () =>
      giveUp(new Fault('RailTimeoutError', `timed out after ${rail.timeoutMs} ms`))
    const timer = Number.isFinite(rail.timeoutMs) ? setTimeout(expire, rail.timeoutMs) : undefined
    if (!enforced) timer?.unref()
    unfollow = onAbort(request, giveUp)
    Promise.resolve(returned).then(
      (outcome) => end(read(outcome)),
      (error) => end(fail(error)),
    )
  })
}

function assertUsable(
  outcome: unknown,
  { rewrites }: ConfiguredRail,
  { type, text }: Omit<RailInput, 'signal'>,
): asserts outcome is RailOutcome {
  if (!isOutcome(outcome)) throw noOutcome()
  if (outcome.decision === 'ask' && type !== 'tool_call')
    throw new Fault('RailOutcomeError', 'returned ask(), which only a tool-call rail may')
  if (outcome.decision !== 'transform') return
  if (!rewrites) throw new Fault('RailOutcomeError', 'returned transform() without rewrites: true')
  if (
    type === 'tool_call' &&
    // A call that was cut off is no JSON, and is masked as plain text.
    parseJson(text.trim() || '{}') !== undefined &&
    outcome.text !== text &&
    parseJson(outcome.text as string) === undefined
  )
    throw new Fault(
      'RailOutcomeError',
      "rewrote a tool call's arguments into something that is not JSON",
    )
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
