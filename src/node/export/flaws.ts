/** What the SDK accepts from an application, but for which a backend would refuse the whole batch. */
import type { Attributes, HrTime } from '@opentelemetry/api'
import type { Item } from './signals.js'

/** OTLP counts nanoseconds since 1970 in 64 bits. */
const MAX_SECONDS = 2 ** 64 / 1e9

/** Why `item` cannot be exported, if it cannot. */
export function findFlaw(item: Item): string | undefined {
  const { name = '', startTime, endTime, hrTime, events = [], links = [] } = item
  if (![startTime, endTime, hrTime].every(isTime) || !events.every(({ time }) => isTime(time)))
    return 'a time is no valid date'
  if (typeof name !== 'string') return 'a name is no string'
  const isLinked = links.every(
    ({ context }) =>
      /^[\da-f]{32}$/i.test(context?.traceId) && /^[\da-f]{16}$/i.test(context.spanId),
  )
  return isLinked ? undefined : 'a link has no valid IDs'
}

function isTime(time: HrTime | undefined): boolean {
  return time === undefined || (time[0] >= 0 && time[0] < MAX_SECONDS && time[1] >= 0)
}

/** `item`, or a view of it in which each number that the serializers would spoil is text. */
export function withSafeNumbers<T extends Item>(item: T): T {
  const { attributes, events = [] } = item
  if (!hasUnsafe(attributes) && !events.some((event) => hasUnsafe(event.attributes))) return item
  return Object.create(item, {
    attributes: { value: mend(attributes) },
    events: { value: events.map((event) => ({ ...event, attributes: mend(event.attributes) })) },
  })
}

/** JSON has no NaN or Infinity, and a whole number is written as a 64-bit integer. */
function isUnsafe(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(isUnsafe)
  return typeof value === 'number' && !(Math.abs(value) < 2 ** 63)
}

function hasUnsafe(attributes: Attributes = {}): boolean {
  for (const key in attributes) if (isUnsafe(attributes[key])) return true
  return false
}

function mend(attributes: Attributes = {}): Attributes {
  const toText = (value: unknown) => (Array.isArray(value) ? value.map(String) : String(value))
  return Object.fromEntries(
    Object.entries(attributes).map(([key, value]) => [
      key,
      isUnsafe(value) ? toText(value) : value,
    ]),
  )
}
