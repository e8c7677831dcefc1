/** A rail's verdict for a request, as a count and a log event. Sampling removes neither. */
import type { Attributes, Context } from '@opentelemetry/api'
import { type LoggerProvider, logs, SeverityNumber } from '@opentelemetry/api-logs'
import { getScope } from '../context/scope.js'
import { findLoggerProvider } from '../util/otel-globals.js'
import { warn } from '../util/terminal.js'
import { isFault } from '../verdict/fault.js'
import { isSameRail } from '../verdict/status.js'
import { describeEnding, describeRail, type FinishedCheck, type RailIdentity } from './check.js'
import { errorType, reportFault } from './errors.js'
import { addSlices, readIdAttributes } from './id-attributes.js'
import { type Instruments, measure } from './metrics.js'
import { ATTR, SCOPE_NAME, VERDICT_EVENT, VERSION } from './names.js'
import { settings } from './settings.js'

const SEVERITIES = { transform: 'INFO', ask: 'WARN', block: 'WARN', error: 'ERROR' } as const

/** The SDK's two lines keep theirs in different places, and nothing bridges the two. */
export function currentLoggerProvider(): LoggerProvider {
  return (findLoggerProvider() as LoggerProvider | undefined) ?? logs.getLoggerProvider()
}

/**
 * Counts and logs a rail's verdict. `ofTools` are the findings in tools' calls and results: each of this rail's gets a
 * log event of its own.
 */
export function publishVerdict(
  finished: FinishedCheck,
  instruments: Instruments | undefined,
  ofTools: readonly FinishedCheck[] = [],
): void {
  const { verdict } = finished.ending
  if (verdict === 'cancelled') return
  measure(instruments, ({ countVerdict }) =>
    countVerdict(finished.check, verdict, getScope(finished.context)),
  )
  if (verdict === 'allow') return
  const others = ofTools.filter(({ check }) => isSameRail(check, finished.check))
  for (const { check, ending, said, context } of new Set([finished, ...others]))
    emitEvent(VERDICT_EVENT, SEVERITIES[ending.verdict as typeof verdict], context, () => {
      const attributes = describeRail(check)
      describeEnding(
        { setAttribute: (key, value) => (attributes[key] = value) },
        check,
        ending,
        said,
      )
      if ('error' in ending) attributes[ATTR.errorType] = errorType(ending.error)
      return attributes
    })
}

export function emitEvent(
  eventName: string,
  severityText: 'INFO' | 'WARN' | 'ERROR',
  context: Context,
  describe: () => Attributes,
): void {
  if (!settings().enabled) return
  try {
    const logger = currentLoggerProvider().getLogger(SCOPE_NAME, VERSION)
    const severityNumber = SeverityNumber[severityText]
    // Older SDKs have no `enabled`.
    if (logger.enabled?.({ context, severityNumber, eventName }) === false) return
    const attributes = { ...readIdAttributes(context), ...describe() }
    addSlices(attributes, getScope(context))
    logger.emit({ eventName, body: eventName, severityNumber, severityText, context, attributes })
  } catch (error) {
    reportFault(error)
  }
}

const warned = new Set<string>()

/** For a rail whose failure no span shows. It is said once, and never with the error's own message, which may quote the text. */
export function warnOfBroken({ name }: RailIdentity, ending: { error: unknown; stop: boolean }) {
  const { error, stop } = ending
  const key = `${stop} ${name}`
  if (warned.has(key)) return
  warned.add(key)
  const cause = errorType(error) + (isFault(error) ? ` (${error.message})` : '')
  const effect = stop ? 'the request was refused' : 'the text went on without its verdict'
  warn(
    `the rail "${name}" broke with ${cause}, so ${effect}. To see each failure, start Node with --import railtrace/register`,
  )
}
