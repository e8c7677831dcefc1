/** The order in which rails run. A block is left on the exchange; a cancellation is thrown. */
import type { Message } from '../../verdict/messages.js'
import type { RailType } from '../../verdict/outcome.js'
import { Cancellation } from '../cancellation.js'
import type { Exchange } from '../exchange.js'
import type { ConfiguredRail } from '../options.js'
import { type Pass, runRail } from './run-check.js'
import { subjectsOf } from './targets.js'

const NEXT_TICK = Promise.resolve()

export function passOf(
  exchange: Exchange,
  type: RailType,
  messages: Message[],
  turn = 0,
  windowIndex?: number,
): Pass {
  return { exchange, type, messages, turn, cancellation: exchange.cancellation, windowIndex }
}

/** Every rail of the pass's type: those that rewrite, then the rest. */
export function runStage(pass: Pass): Promise<void> | undefined {
  const { rewriting } = pass.exchange.engine.stages[pass.type]
  return rewriting.length === 0
    ? runJudging(pass)
    : inOrder(pass, rewriting).then(() => runJudging(pass))
}

export function runRewriting(pass: Pass): Promise<void> {
  return inOrder(pass, pass.exchange.engine.stages[pass.type].rewriting)
}

export function runJudging(pass: Pass): Promise<void> | undefined {
  const { stages, parallel } = pass.exchange.engine
  const { judging } = stages[pass.type]
  if (judging.length === 0) return undefined
  return parallel && judging.length > 1 ? together(pass, judging) : inOrder(pass, judging)
}

async function inOrder(pass: Pass, rails: readonly ConfiguredRail[]): Promise<void> {
  const { exchange, type, messages, turn } = pass
  for (const rail of rails) {
    for (const subject of subjectsOf(type, messages, rail.scope === 'history' ? 0 : turn)) {
      if (exchange.blocked) return
      if (exchange.cleared?.has(messages[subject.index])) continue
      exchange.cancellation.throwIfCancelled()
      const pending = runRail(pass, rail, subject)
      if (!pending) continue
      // An async rail that waited for nothing has settled by the next tick, and needs no timer.
      await NEXT_TICK
      if (!pending.settled) await pending.inTime()
    }
  }
  exchange.cancellation.throwIfCancelled()
}

async function together(pass: Pass, rails: readonly ConfiguredRail[]): Promise<void> {
  const { exchange } = pass
  const cancellation = new Cancellation()
  const unfollow = cancellation.follow(exchange.cancellation)
  const group = { ...pass, cancellation, together: true }
  const runs = rails.map(async (rail) => {
    await inOrder(group, [rail])
    if (exchange.blocked) cancellation.cancel()
  })
  await Promise.allSettled(runs)
  unfollow()
  exchange.cancellation.throwIfCancelled()
}
