/** A rail's verdict for a request, as a count and a log event. Sampling removes neither. */
import type { Attributes } from '@opentelemetry/api'
import { type LoggerProvider, logs, SeverityNumber } from '@opentelemetry/api-logs'
import { getScope } from '../context/scope.js'
import { findLoggerProvider } from '../util/otel-globals.js'
import { warn } from '../util/terminal.js'
import { isFault } from '../verdict/fault.js'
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

export function publishVerdict(
  finished: FinishedCheck,
  instruments: Instruments | undefined,
): void {
  const { check, ending, said, context } = finished
  const { verdict } = ending
  if (verdict === 'cancelled') return
  measure(instruments, ({ countVerdict }) => countVerdict(check, verdict, getScope(context).config))
  if (verdict === 'allow' || !settings().enabled) return
  try {
    const logger = currentLoggerProvider().getLogger(SCOPE_NAME, VERSION)
    const severityNumber = SeverityNumber[SEVERITIES[verdict]]
    // Older SDKs have no `enabled`.
    if (logger.enabled?.({ context, severityNumber, eventName: VERDICT_EVENT }) === false) return
    const attributes: Attributes = { ...readIdAttributes(context), ...describeRail(check) }
    describeEnding({ setAttribute: (key, value) => (attributes[key] = value) }, check, ending, said)
    addSlices(attributes, getScope(context))
    if ('error' in ending) attributes[ATTR.errorType] = errorType(ending.error)
    logger.emit({
      eventName: VERDICT_EVENT,
      body: VERDICT_EVENT,
      severityNumber,
      severityText: SEVERITIES[verdict],
      context,
      attributes,
    })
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
