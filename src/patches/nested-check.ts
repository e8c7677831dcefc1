/** How a check that passes through two hooks gives one span: the inner hook tells the outer. */
import { type Context, createContextKey } from '@opentelemetry/api'
import type { CheckEnding } from '../telemetry/check.js'

const INNER = createContextKey('railtrace.inner-check')

export interface Inner {
  ending?: CheckEnding
}

export function listenForInner(ctx: Context, inner: Inner): Context {
  return ctx.setValue(INNER, inner)
}

export function reportToOuter(ctx: Context, ending: CheckEnding): void {
  const inner = ctx.getValue(INNER) as Inner | undefined
  if (inner) inner.ending = ending
}
