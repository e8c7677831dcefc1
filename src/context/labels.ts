import { context } from '@opentelemetry/api'
import { z } from 'zod'
import { truncate } from '../util/text.js'
import { validate } from '../util/validate.js'
import { currentContext } from './manager.js'
import { getScope, updateScope } from './scope.js'

/** Each takes one of the 128 attributes that the SDK allows a span by default. */
const MAX_LABELS = 32

const labelsSchema = z.record(
  z.string().regex(/^[\p{L}\p{N}_.-]{1,64}$/u),
  z.union([z.string(), z.number(), z.boolean()]).nullish(),
  { error: 'expected names of letters, digits, _, . and -, each with a string, number or boolean' },
)

/**
 * Runs `fn` with labels on railtrace's spans and log events, as `guardrails.label.<name>`. A nested
 * `withLabels` keeps the outer labels. Set a label to `null` to remove it. Labels are never put in
 * baggage, and are on metrics only if `RAILTRACE_METRIC_LABELS` names them.
 *
 * @example
 * await withLabels({ tenant: 'acme' }, () => rails.generate({ messages }))
 */
export function withLabels<T>(
  labels: Readonly<Record<string, string | number | boolean | null | undefined>>,
  fn: () => T,
): T {
  const ctx = currentContext()
  const all = Object.entries({
    ...getScope(ctx).labels,
    ...validate(labelsSchema, labels, 'withLabels'),
  })
  const kept = all.flatMap(([name, value]) =>
    value === undefined || value === null ? [] : [[name, truncate(value)]],
  )
  if (kept.length > MAX_LABELS)
    throw new TypeError(`railtrace: withLabels: expected at most ${MAX_LABELS} labels`)
  return context.with(updateScope(ctx, { labels: Object.fromEntries(kept) }), fn)
}
