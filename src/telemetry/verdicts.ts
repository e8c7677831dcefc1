/** A rail's verdict for a request, as a count and a log event. Sampling removes neither. */
import type { Attributes } from '@opentelemetry/api'
import { logs, SeverityNumber } from '@opentelemetry/api-logs'
import { getScope } from '../context/scope.js'
import { describeEnding, describeRail, type FinishedCheck } from './check.js'
import { errorType, reportFault } from './errors.js'
import { readIdAttributes } from './id-attributes.js'
import { type Instruments, measure } from './metrics.js'
import { ATTR, SCOPE_NAME, VERDICT_EVENT, VERSION } from './names.js'
import { settings } from './settings.js'

const SEVERITIES = { transform: 'INFO', block: 'WARN', error: 'ERROR' } as const

export function publishVerdict(
  finished: FinishedCheck,
  instruments: Instruments | undefined,
): void {
  const { check, ending, context } = finished
  const { verdict } = ending
  if (verdict === 'cancelled') return
  measure(instruments, ({ countVerdict }) => countVerdict(check, verdict))
  if (verdict === 'allow' || !settings().enabled) return
  try {
    const logger = logs.getLogger(SCOPE_NAME, VERSION)
    const severityNumber = SeverityNumber[SEVERITIES[verdict]]
    // Older SDKs have no `enabled`.
    if (logger.enabled?.({ context, severityNumber, eventName: VERDICT_EVENT }) === false) return
    const { userId } = getScope(context)
    const attributes: Attributes = { ...readIdAttributes(context), ...describeRail(check) }
    describeEnding({ setAttribute: (key, value) => (attributes[key] = value) }, check, ending)
    if (userId !== undefined) attributes[ATTR.userId] = userId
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
